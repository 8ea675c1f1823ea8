"""Anomaly detectors that take raw features, and need no signal."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.utils.validation import check_is_fitted

from hepqml._support.validation import require_one_of
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.base import copied
from hepqml.models.kernels import Kernel, as_kernel, matrix
from hepqml.models.low_rank import Nystroem, blockwise, explained_directions
from hepqml.models.missing import ImputingDetector
from hepqml.models.mixtures import FLOOR, fit_mixtures, mean_log_density

# These were chosen on the signals higgs, graviton_125, a_4l and h0_tautau.
MIXTURE_KNEE, KERNEL_KNEE = 10, 3  # standard deviations, past which a feature is compressed
MEAN_KERNEL = 0.7  # between two background events, which sets gamma
NOISE = 0.1  # the variance of the Gaussian process's noise
WIDEST_TURN = 1.5  # of gamma x. Past pi / 2 a qubit would turn back towards the background.
MIN_GAMMA, MAX_FEATURES = 1e-4, 200


@dataclass(eq=False, repr=False)
class AnomalyDetector(ImputingDetector):
    """A detector that scores how rare an event is in the background. It takes raw features.

    A missing value, or a placeholder such as -9999, takes the median of its column.

    Parameters
    ----------
    quantum : bool
        If False, the score is the mean negative log-density of up to 18 Gaussian mixtures. If True,
        it is the variance of a Gaussian process with a `QuantumKernel`, on one qubit per
        decorrelated feature.
    random_state : int, optional
        The seed of the mixtures, or of the events that approximate the kernel.
    entanglement : {"linear", "none"}
        The entanglement of that `QuantumKernel`, "linear" or "none".
    kernel : kernel, circuit or callable, optional
        A kernel or a circuit for the Gaussian process, which is then used whatever `quantum` is. It
        gets the decorrelated features as angles within ±1.5, and K(x, x) must be 1.

    Attributes
    ----------
    kernel_, rank_
        The Gaussian process's kernel, and the rank to which it is approximated.
    placeholders_ : list of tuples
        The column and the value of each placeholder that was found in training.

    Examples
    --------
    >>> background = np.random.default_rng(0).normal(100, 10, size=(500, 2))
    >>> detector = AnomalyDetector(random_state=0).fit(background)
    >>> usual, rare = detector.anomaly_score([[100, 100], [100, 160]])
    >>> bool(rare > usual)
    True
    """

    quantum: bool = False
    random_state: Any = None
    entanglement: Literal["linear", "none"] = "linear"
    kernel: Any = None

    _scales_angles = False  # for a model that was saved without it

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train on background events. Negative weights are resampled, and `y` is ignored."""
        if not isinstance(self.quantum, int | np.bool_) or self.quantum not in (True, False):
            raise InputError(
                f"quantum must be True or False, not {self.quantum!r}. "
                "Give a kernel or a circuit as AnomalyDetector(kernel=...)"
            )
        values, weights = self._training_values(X, sample_weight)
        if len(values) < 2 or values.shape[1] > MAX_FEATURES:
            raise InputError(
                f"a detector needs two events and at most {MAX_FEATURES} features, not "
                f"{len(values):,} sample(s) of {values.shape[1]}"
            )
        for learnt in ("kernel_", "rank_", "mixtures_"):
            self.__dict__.pop(learnt, None)
        self.mean_ = np.average(values, axis=0, weights=weights)
        spread = np.sqrt(np.average((values - self.mean_) ** 2, axis=0, weights=weights))
        self.scale_ = np.where(np.ptp(values, axis=0) > 0, spread, 1)
        rng = np.random.default_rng(self.random_state)
        if self.quantum or self.kernel is not None:
            self._fit_process(self._standard(values, KERNEL_KNEE), weights, rng)
        else:
            self.mixtures_ = fit_mixtures(self._standard(values, MIXTURE_KNEE), weights, rng)
        return self

    def _standard(self, values: np.ndarray, knee: float) -> np.ndarray:
        offsets = self._filled(values) - self.mean_
        return np.asarray(knee * np.arcsinh(offsets / (knee * self.scale_)))

    def _fit_process(self, standard: np.ndarray, weights: np.ndarray, rng: Any) -> None:
        # Of all whitenings, the symmetric one keeps each qubit closest to its own feature.
        values, vectors = np.linalg.eigh(
            np.atleast_2d(np.cov(standard.T, aweights=weights, ddof=0))
        )
        self.whitening_ = vectors / np.sqrt(values + FLOOR) @ vectors.T
        probe = standard[rng.choice(len(standard), 300, p=weights / weights.sum())]
        self._scales_angles = self.kernel is not None

        def mean_kernel(gamma: float) -> float:
            angles = self._angles(probe, gamma)
            return float(matrix(self._kernel(gamma), angles, angles).mean())

        gamma, some = 1.0, self._angles(probe[:10], 1.0)
        if abs((alike := matrix(self._kernel(gamma), some, some).diagonal().mean()) - 1) > 0.05:
            raise InputError(f"the kernel of two like events must be 1, but it is {alike:.3g}")
        # An amplitude encoding is the same at every scale, and then gamma stays 1.
        if mean_kernel(gamma) < MEAN_KERNEL < mean_kernel(MIN_GAMMA):
            gamma = brentq(lambda g: mean_kernel(g) - MEAN_KERNEL, MIN_GAMMA, 1, xtol=1e-4)
        self.gamma_, self.kernel_ = gamma, self._kernel(gamma)
        angles = self._angles(standard, gamma)
        low_rank = Nystroem(self.kernel_, angles, rng)
        self.directions_ = explained_directions(low_rank, angles, weights, NOISE)
        self.landmarks_, self.rank_ = low_rank.landmarks, self.directions_.shape[1]

    def _kernel(self, gamma: float) -> Kernel:
        from hepqml.quantum.kernel import QuantumKernel  # the classical score needs no compiler

        if self.kernel is not None:
            return copied(as_kernel(self.kernel))  # type: ignore[no-any-return]
        require_one_of(("linear", "none"), entanglement=self.entanglement)
        return QuantumKernel(gamma, self.entanglement)

    def _angles(self, standard: np.ndarray, gamma: float) -> np.ndarray:
        """Whiten the features and compress their tails, so that no event wraps round a qubit."""
        x = WIDEST_TURN / gamma * np.tanh(standard @ self.whitening_ * gamma / WIDEST_TURN)
        if self._scales_angles:  # a given kernel has no gamma of ours
            return np.asarray(gamma * x)
        # Scaled by t, an event turns a qubit by t own + t^2 shared at most, the latter by ZZ gates.
        # Each feature takes its own t: one for all would hide how far out the others are.
        own, padded = gamma * abs(x), np.pad(abs(x), ((0, 0), (1, 1)))
        shared = own * (padded[:, 2:] + padded[:, :-2]) / np.pi
        too_far = (own + np.sqrt(own**2 + 4 * WIDEST_TURN * shared)) / (2 * WIDEST_TURN)
        return np.asarray(x / np.maximum(too_far, 1))

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """Return one number per event. A larger one is more anomalous."""
        check_is_fitted(self)

        def rarity(values: np.ndarray) -> np.ndarray:
            return -mean_log_density(self.mixtures_, self._standard(values, MIXTURE_KNEE))

        def variance(values: np.ndarray) -> np.ndarray:
            angles = self._angles(self._standard(values, KERNEL_KNEE), self.gamma_)
            explained = matrix(self.kernel_, angles, self.landmarks_) @ self.directions_
            return np.asarray(1 - np.vecdot(explained, explained))

        return blockwise(
            rarity if hasattr(self, "mixtures_") else variance, self._features(X), 3000
        )


class RbfTwin(AnomalyDetector):
    """The classical control of `AnomalyDetector(quantum=True)`: its steps with an RBF kernel."""

    quantum = True

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def _kernel(self, gamma: float) -> Kernel:
        from sklearn.gaussian_process.kernels import RBF

        return RBF(0.5**0.5 / gamma)  # type: ignore[no-any-return]  # exp(-(gamma d)^2), as cos^2 begins
