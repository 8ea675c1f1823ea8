"""The best detectors that we have: raw features in, and no signal needed."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.gaussian_process.kernels import RBF
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.base import Detector
from hepqml.models.low_rank import Kernel, Nystroem, blockwise, explained_directions
from hepqml.models.mixtures import FLOOR, fit_mixtures, mean_log_density
from hepqml.quantum.feature_map import Entanglement
from hepqml.quantum.kernel import QuantumKernel

# These were chosen on the signals higgs, graviton_125, a_4l and h0_tautau.
MIXTURE_KNEE, KERNEL_KNEE = 10, 3  # standard deviations, past which a feature is compressed
MEAN_KERNEL = 0.7  # between two background events, which sets gamma
NOISE = 0.1  # the variance of the Gaussian process's noise
WIDEST_TURN = 1.5  # of gamma x. Past pi / 2 a qubit would turn back towards the background.
MAX_FEATURES = 200


class AnomalyDetector(Detector):
    """Scores how rare an event is in the background. A missing value takes its column's median.

    Parameters
    ----------
    quantum : if False, the score is the mean negative log-density of up to 18 Gaussian mixtures.
        If True, it is the variance of a Gaussian process with a `QuantumKernel`, on one qubit per
        decorrelated feature.
    random_state : seeds the mixtures, or the choice of the events that stand for the kernel.
    entanglement : that of the quantum kernel, "linear" or "none".

    Attributes
    ----------
    kernel_, rank_ : with `quantum`, the kernel, and the rank to which it is approximated.
    """

    def __init__(
        self, quantum: bool = False, random_state: Any = None, entanglement: Entanglement = "linear"
    ) -> None:
        self.quantum = quantum
        self.random_state = random_state
        self.entanglement = entanglement

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train on background events. Those of zero or negative weight are left out."""
        values, weights = self._training_values(X, sample_weight)
        if len(values) < 2 or values.shape[1] > MAX_FEATURES:
            raise InputError(
                f"a detector needs two events and at most {MAX_FEATURES} features, not "
                f"{len(values):,} sample(s) of {values.shape[1]}"
            )
        for learnt in ("kernel_", "rank_", "mixtures_"):
            self.__dict__.pop(learnt, None)
        self._learn_scales(values, weights)
        rng = np.random.default_rng(self.random_state)
        if self.quantum:
            self._fit_process(self._standard(values, KERNEL_KNEE), weights, rng)
        else:
            self.mixtures_ = fit_mixtures(self._standard(values, MIXTURE_KNEE), weights, rng)
        return self

    def _learn_scales(self, values: np.ndarray, weights: np.ndarray) -> None:
        if (empty := np.isnan(values).all(axis=0)).any():
            names = getattr(self, "feature_names_in_", np.arange(len(empty)))
            raise InputError(f"column {names[empty][0]} is NaN in every event")
        self.medians_ = np.nanquantile(values, 0.5, axis=0, method="lower")
        filled = np.where(np.isnan(values), self.medians_, values)
        self.mean_ = np.average(filled, axis=0, weights=weights)
        spread = np.sqrt(np.average((filled - self.mean_) ** 2, axis=0, weights=weights))
        self.scale_ = np.where(np.ptp(filled, axis=0) > 0, spread, 1)

    def _standard(self, values: np.ndarray, knee: float) -> np.ndarray:
        filled = np.where(np.isnan(values), self.medians_, values)
        return np.asarray(knee * np.arcsinh((filled - self.mean_) / (knee * self.scale_)))

    def _fit_process(self, standard: np.ndarray, weights: np.ndarray, rng: Any) -> None:
        # Of all whitenings, the symmetric one keeps each qubit closest to its own feature.
        values, vectors = np.linalg.eigh(
            np.atleast_2d(np.cov(standard.T, aweights=weights, ddof=0))
        )
        self.whitening_ = vectors / np.sqrt(values + FLOOR) @ vectors.T
        probe = standard[rng.choice(len(standard), 300, p=weights / weights.sum())]

        def excess(gamma: float) -> float:
            return float(self._kernel(gamma)(self._angles(probe, gamma)).mean() - MEAN_KERNEL)

        self.gamma_ = brentq(excess, 1e-4, 1, xtol=1e-4) if excess(1) < 0 else 1.0
        angles, self.kernel_ = self._angles(standard, self.gamma_), self._kernel(self.gamma_)
        low_rank = Nystroem(self.kernel_, angles, rng)
        self.directions_ = explained_directions(low_rank, angles, weights, NOISE)
        self.landmarks_, self.rank_ = low_rank.landmarks, self.directions_.shape[1]

    def _kernel(self, gamma: float) -> Kernel:
        if self.entanglement not in ("linear", "none"):
            raise InputError(f'entanglement must be "linear" or "none", not {self.entanglement!r}')
        return QuantumKernel(gamma, self.entanglement)

    def _angles(self, standard: np.ndarray, gamma: float) -> np.ndarray:
        """Decorrelated, and drawn in so far that no event can pass for an ordinary one."""
        x = WIDEST_TURN / gamma * np.tanh(standard @ self.whitening_ * gamma / WIDEST_TURN)
        # Scaled by t, an event turns a qubit by t own + t^2 shared at most, the latter by ZZ gates.
        # Each feature takes its own t: one for all would hide how far out the others are.
        own, padded = gamma * abs(x), np.pad(abs(x), ((0, 0), (1, 1)))
        shared = own * (padded[:, 2:] + padded[:, :-2]) / np.pi
        too_far = (own + np.sqrt(own**2 + 4 * WIDEST_TURN * shared)) / (2 * WIDEST_TURN)
        return np.asarray(x / np.maximum(too_far, 1))

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """One number per event; larger is more anomalous."""
        check_is_fitted(self)

        def rarity(values: np.ndarray) -> np.ndarray:
            return -mean_log_density(self.mixtures_, self._standard(values, MIXTURE_KNEE))

        def variance(values: np.ndarray) -> np.ndarray:
            angles = self._angles(self._standard(values, KERNEL_KNEE), self.gamma_)
            explained = self.kernel_(angles, self.landmarks_) @ self.directions_
            return np.asarray(1 - np.vecdot(explained, explained))

        return blockwise(
            rarity if hasattr(self, "mixtures_") else variance, self._features(X), 3000
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class RbfTwin(AnomalyDetector):
    """`AnomalyDetector(quantum=True)` in every step, but with the RBF kernel."""

    quantum = True

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def _kernel(self, gamma: float) -> Kernel:
        return RBF(0.5**0.5 / gamma)  # type: ignore[no-any-return]  # exp(-(gamma d)^2), as cos^2 begins
