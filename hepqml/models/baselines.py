"""Classical detectors that need only the background, to set the scale for the others."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import IsolationForest
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

from hepqml.data.events import Events
from hepqml.models.base import Estimator

AUTOENCODER_EPOCHS = 30


class Baseline(Estimator, ABC):
    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        background = self._background(X, sample_weight)
        self._fit(background.features.to_numpy(), background.weights)
        return self

    @abstractmethod
    def _fit(self, values: np.ndarray, weights: np.ndarray | None) -> None: ...


class Forest(Baseline):
    """scikit-learn's isolation forest, with its default settings."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def _fit(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        self.forest_ = IsolationForest(random_state=self.random_state).fit(
            values, sample_weight=weights
        )

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        return -self.forest_.score_samples(self._features(X))


class Mahalanobis(Baseline):
    """The squared distance from the background's mean, in units of its covariance."""

    def _fit(self, values: np.ndarray, weights: np.ndarray | None) -> None:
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


class Autoencoder(Baseline):
    """The squared error of a network that has learnt to rebuild the background from 8 numbers."""

    def __init__(self, standardise: bool = True, random_state: Any = None) -> None:
        self.standardise = standardise
        self.random_state = random_state

    def _fit(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        self.scaler_ = StandardScaler(with_std=self.standardise).fit(values)
        inputs = self._inputs(values)
        self.network_ = MLPRegressor(
            hidden_layer_sizes=(64, 8, 64),
            learning_rate_init=0.003,
            random_state=self.random_state,
        )
        for _ in range(AUTOENCODER_EPOCHS):
            self.network_.partial_fit(
                inputs, inputs, None if weights is None else weights / weights.mean()
            )

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(self.scaler_.transform(values)).astype(np.float32)

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        inputs = self._inputs(self._features(X))
        return np.sum((self.network_.predict(inputs) - inputs) ** 2, axis=1, dtype=float)
