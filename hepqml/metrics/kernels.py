"""What kernel matrices can tell before any training (Huang et al., Nature Communications 12, 2631).

Equations F1 to F4 are those of Schuhmacher et al., with K1 the quantum kernel and K2 the classical
one. The norm is the spectral norm. Both kernels are taken to have a trace of N, their size.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, eigsh

from hepqml._support.validation import finite_matrix
from hepqml.errors import InputError

SMALL = 30  # up to this size a full decomposition is quicker than Lanczos's method
ROUNDING = 1e-6  # what single precision leaves of symmetry and positivity, relative to the largest


class Spectrum:
    """A kernel matrix's eigenvalues, falling, and its eigenvectors.

    A function that needs them takes this in place of the matrix, so one decomposition serves all.
    """

    def __init__(self, K: ArrayLike) -> None:
        values, vectors = np.linalg.eigh(symmetric(K))  # unlike SciPy's, it lets threads run
        if values[0] < -ROUNDING * abs(values[-1]):
            raise InputError(
                f"a kernel matrix must be positive, but has eigenvalue {values[0]:.3g}"
            )
        # Below this an eigenvalue is rounding, as those from duplicated events are.
        self.noise = max(len(values) * np.finfo(float).eps * values[-1], -values[0])
        self.values = np.where(values > self.noise, values, 0)[::-1]
        self.vectors = np.ascontiguousarray(vectors[:, ::-1])

    def filters(self, regularization: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of sqrt(K) / (K + lambda) and of lambda / (K + lambda), for each lambda.

        At lambda = 0 they are the limits, which a singular K also has.
        """
        penalty = np.asarray(regularization, dtype=float)[..., None]
        if not ((penalty >= 0) & (penalty < np.inf)).all():
            raise InputError(f"regularization must be finite and not negative: {regularization!r}")
        total = np.where(self.values > 0, self.values + penalty, 1)
        return np.sqrt(self.values) / total, np.where(self.values > 0, penalty / total, 1)


class Geometry:
    """A quantum kernel in the eigenbasis of a classical one, where lambda is only a scaling."""

    def __init__(self, K_quantum: ArrayLike, K_classical: ArrayLike | Spectrum) -> None:
        self.quantum, self.classical = symmetric(K_quantum), spectrum(K_classical)
        basis = self.classical.vectors
        if basis.shape != self.quantum.shape:
            raise InputError(f"kernels of {len(self.quantum)} and {len(basis)} events do not pair")
        self.rotated = basis.T @ self.quantum @ basis

    def difference(self, regularization: float) -> float:
        """g_gen of equation F1."""
        return self._norm(self.classical.filters(regularization)[0])[0]

    def training_error(self, regularization: float) -> float:
        """g_tra of equation F2, with the square root that its last K1 lacks in print."""
        return self._norm(self.classical.filters(regularization)[1])[0]

    def regularization_for(self, training_error: float) -> float:
        """The lambda at which g_tra has this value, or NaN if there is none.

        g_tra rises with lambda. It stays above zero if the classical kernel is singular, to
        rounding, in a direction where the quantum kernel is not.
        """
        if not 0 < training_error < np.inf:
            raise InputError(f"the training error must be positive, not {training_error}")
        excess = cache(
            lambda log: np.log(self.training_error(np.exp(log)) / training_error + 1e-300)
        )
        low, high = np.log([10 * self.classical.noise, 1e6 * self.classical.values[0]])
        if excess(low) > 0 or excess(high) < 0:
            return np.nan
        return float(np.exp(brentq(excess, low, high, xtol=1e-6)))

    def saturating_targets(self, regularization: float) -> np.ndarray:
        """The values y = sqrt(K1) v, for the top eigenvector v in F1, at which s_C = g^2 s_Q."""
        scale = self.classical.filters(regularization)[0]
        targets = self.quantum @ (self.classical.vectors @ (scale * self._norm(scale)[1]))
        return np.asarray(targets / targets[np.abs(targets).argmax()])

    def _norm(self, scale: np.ndarray) -> tuple[float, np.ndarray]:
        """The norm of sqrt(K1) D, for D of these eigenvalues, and its right singular vector."""
        n = len(scale)
        if n <= SMALL or not scale.any():
            values, vectors = np.linalg.eigh(scale[:, None] * self.rotated * scale)
        else:
            product = LinearOperator(
                (n, n), lambda x: scale * (self.rotated @ (scale * x)), dtype=float
            )
            start = np.random.default_rng(0).standard_normal(n)
            values, vectors = eigsh(product, 1, which="LA", v0=start, ncv=12, tol=1e-8)
        return float(np.sqrt(max(values[-1], 0))), vectors[:, -1]


class Complexity(NamedTuple):
    complexity: Any  # s_K of equation F3
    training_error: Any  # t_K of equation F4


def geometric_difference(
    K_quantum: ArrayLike, K_classical: ArrayLike | Spectrum, regularization: ArrayLike = 1e-3
) -> Any:
    """g of equation F1: a float, or an array for a list of lambdas, at little more cost."""
    geometry = Geometry(K_quantum, K_classical)
    if np.ndim(regularization):
        return np.vectorize(geometry.difference, otypes=[float])(regularization)
    return geometry.difference(np.asarray(regularization).item())


def model_complexity(
    K: ArrayLike | Spectrum, labels: ArrayLike, regularization: ArrayLike = 1e-3
) -> Complexity:
    """Equations F3 and F4, for one lambda or a list. Two classes count as -1 and +1."""
    kernel = spectrum(K)
    weights = (targets(labels, len(kernel.values)) @ kernel.vectors) ** 2
    return Complexity(*(scale**2 @ weights for scale in kernel.filters(regularization)))


def target_alignment(K: ArrayLike, labels: ArrayLike) -> float:
    """The cosine between K and the ideal kernel y y^T. Two classes count as -1 and +1."""
    matrix = symmetric(K)
    y = targets(labels, len(matrix))
    return float(y @ matrix @ y / (np.linalg.norm(matrix) * (y @ y)))


def effective_dimension(K: ArrayLike | Spectrum) -> float:
    """Huang et al.'s d: the sum over k of the mean of the eigenvalues from the kth on."""
    rising = spectrum(K).values[::-1]
    return float(np.sum(np.cumsum(rising) / np.arange(1, len(rising) + 1)))


def spectrum(K: ArrayLike | Spectrum) -> Spectrum:
    return K if isinstance(K, Spectrum) else Spectrum(K)


def symmetric(K: ArrayLike) -> np.ndarray:
    matrix = finite_matrix(K)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a kernel matrix must be square, not of shape {matrix.shape}")
    if not matrix.trace() > 0 or np.abs(matrix - matrix.T).max() > ROUNDING * matrix.max():
        raise InputError("a kernel matrix must be symmetric, with a positive diagonal")
    return matrix


def targets(labels: ArrayLike, n_events: int) -> np.ndarray:
    classes, index = np.unique(labels, return_inverse=True)
    if index.shape != (n_events,):
        raise InputError(f"expected {n_events:,} labels, one per event, not shape {index.shape}")
    if len(classes) < 2 or (classes != classes).any():
        raise InputError("the labels must differ, and none may be NaN")
    return 2.0 * index - 1 if len(classes) == 2 else np.asarray(labels, dtype=float)
