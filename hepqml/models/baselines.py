"""Classical detectors that need only the background, as baselines for the others."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from hepqml.data.events import Events
from hepqml.models.base import Detector
from hepqml.weights import unweighted

__all__ = ["Autoencoder", "Forest", "Mahalanobis", "Mixture", "Neighbours"]

AUTOENCODER_EPOCHS = 30


class Baseline(Detector):
    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        self._fit(*self._training_values(X, sample_weight))
        return self

    @abstractmethod
    def _fit(self, values: np.ndarray, weights: np.ndarray) -> None: ...


@dataclass(eq=False, repr=False)
class Forest(Baseline):
    """scikit-learn's isolation forest, with its default settings and the seed `random_state`."""

    random_state: Any = None

    def _fit(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.forest_ = IsolationForest(random_state=self.random_state)
        self.forest_.fit(values, sample_weight=weights if np.ptp(weights) else None)

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        return -self.forest_.score_samples(self._features(X))


class Mahalanobis(Baseline):
    """The squared distance from the background's mean, in units of its covariance."""

    def _fit(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.mean_ = np.average(values, axis=0, weights=weights)
        # Standardising first keeps the pseudo-inverse from discarding columns with small units.
        self.scale_ = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        covariance = np.atleast_2d(
            np.cov((values - self.mean_) / self.scale_, rowvar=False, aweights=weights)
        )
        self.precision_ = np.linalg.pinv(covariance, rcond=1e-10, hermitian=True)

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        offsets = (self._features(X) - self.mean_) / self.scale_
        return np.sum(offsets @ self.precision_ * offsets, axis=1)


@dataclass(eq=False, repr=False)
class Mixture(Baseline):
    """scikit-learn's Gaussian mixture of four components, on standardised features.

    `random_state` seeds the start of its fit.
    """

    random_state: Any = None

    def _fit(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.scaler_ = StandardScaler().fit(values, sample_weight=weights)
        self.mixture_ = GaussianMixture(4, max_iter=1000, random_state=self.random_state)
        self.mixture_.fit(self.scaler_.transform(values[unweighted(weights)]))

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        return -self.mixture_.score_samples(self.scaler_.transform(self._features(X)))


class Neighbours(Baseline):
    """The mean distance to the ten nearest background events, in standardised features."""

    def _fit(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.scaler_ = StandardScaler().fit(values, sample_weight=weights)
        self.index_ = NearestNeighbors(n_neighbors=min(10, len(values)), algorithm="brute")
        self.index_.fit(self.scaler_.transform(values[unweighted(weights)]))

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        distances, _ = self.index_.kneighbors(self.scaler_.transform(self._features(X)))
        return np.asarray(distances.mean(axis=1))


@dataclass(eq=False, repr=False)
class Autoencoder(Baseline):
    """The squared error of a network that has learnt to rebuild the background from 8 numbers.

    With `standardise`, each feature is first divided by its standard deviation. `random_state`
    seeds the network.
    """

    standardise: bool = True
    random_state: Any = None

    def _fit(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.scaler_ = StandardScaler(with_std=self.standardise).fit(values)
        inputs = self._inputs(values)
        self.network_ = MLPRegressor(
            hidden_layer_sizes=(64, 8, 64),
            learning_rate_init=0.003,
            random_state=self.random_state,
        )
        for _ in range(AUTOENCODER_EPOCHS):
            self.network_.partial_fit(inputs, inputs, weights)

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.arcsinh(self.scaler_.transform(values)))

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        inputs = self._inputs(self._features(X))
        return np.sum((self.network_.predict(inputs) - inputs) ** 2, axis=1)
