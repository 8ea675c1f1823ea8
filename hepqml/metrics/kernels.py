"""What kernel matrices can tell before any training (Huang et al., Nature Communications 12, 2631).

Equations F1 to F4 are those of Schuhmacher et al., with K1 the quantum kernel and K2 the classical
one. The norm is the spectral norm. Every matrix is first scaled to a trace of N, its size, as
Huang et al. require. Event weights do not enter.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, eigsh

from hepqml._support.validation import finite_matrix, require_between
from hepqml.errors import InputError
from hepqml.metrics.roc import distinct_labels

SMALL = 30  # up to this size a full decomposition is quicker than Lanczos's method
ROUNDING = 1e-6  # what single precision leaves of symmetry and positivity, relative to the largest


class Spectrum:
    """The eigenvalues of a kernel matrix, in falling order, and its eigenvectors.

    A function that needs them takes this in place of the matrix, so one decomposition serves all.

    Parameters
    ----------
    K : array of shape (N, N)
        A symmetric matrix with no negative eigenvalue.
    """

    def __init__(self, K: ArrayLike) -> None:
        self.matrix = symmetric(K)
        values, vectors = np.linalg.eigh(self.matrix)  # unlike SciPy's, it lets threads run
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
        penalty = np.asarray(regularization)[..., None]
        if penalty.dtype.kind not in "iuf" or not ((penalty >= 0) & (penalty < np.inf)).all():
            raise InputError(f"regularization must be finite and not negative: {regularization!r}")
        total = np.where(self.values > 0, self.values + penalty, 1)
        return np.sqrt(self.values) / total, np.where(self.values > 0, penalty / total, 1)


class Geometry:
    """A quantum kernel in the eigenbasis of a classical one, where a scan of lambda is cheap.

    Parameters
    ----------
    K_quantum : array of shape (N, N), or Spectrum
        The quantum kernel's matrix.
    K_classical : array of shape (N, N), or Spectrum
        The classical kernel's matrix, for the same events.
    """

    def __init__(self, K_quantum: ArrayLike | Spectrum, K_classical: ArrayLike | Spectrum) -> None:
        self.quantum, self.classical = positive(K_quantum), spectrum(K_classical)
        basis = self.classical.vectors
        if basis.shape != self.quantum.shape:
            raise InputError(f"kernels of {len(self.quantum)} and {len(basis)} events do not pair")
        self.rotated = basis.T @ self.quantum @ basis

    def difference(self, regularization: float) -> float:
        """Return g of equation F1, for lambda = `regularization`."""
        return self._norm(self.classical.filters(regularization)[0])[0]

    def training_error(self, regularization: float) -> float:
        """Return g_tra of equation F2, whose last K1 lacks its square root in print."""
        return self._norm(self.classical.filters(regularization)[1])[0]

    def regularization_for(self, training_error: float) -> float:
        """Return the lambda at which g_tra is `training_error`, or NaN if there is none.

        g_tra rises with lambda. It stays above zero if the classical kernel is singular, to
        rounding, in a direction where the quantum kernel is not.
        """
        require_between(0, np.inf, training_error=training_error)
        excess = cache(
            lambda log: np.log(self.training_error(np.exp(log)) / training_error + 1e-300)
        )
        low, high = np.log([10 * self.classical.noise, 1e6 * self.classical.values[0]])
        if excess(low) > 0 or excess(high) < 0:
            return np.nan
        return float(np.exp(brentq(excess, low, high, xtol=1e-6)))

    def saturating_targets(self, regularization: float) -> np.ndarray:
        """Return the values at which s_C = g^2 s_Q: y = sqrt(K1) v, for F1's top eigenvector v."""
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


def positive(K_quantum: ArrayLike | Spectrum) -> np.ndarray:
    """Return a matrix that has no negative eigenvalue. A `Spectrum` has checked that already."""
    if isinstance(K_quantum, Spectrum):
        return K_quantum.matrix
    K = symmetric(K_quantum)
    try:  # far cheaper than the eigenvalues
        np.linalg.cholesky(K + ROUNDING * len(K) * np.eye(len(K)))
    except np.linalg.LinAlgError:
        raise InputError("K_quantum must be positive, but has a negative eigenvalue") from None
    return K


class Complexity(NamedTuple):
    complexity: Any  # s_K of equation F3
    training_error: Any  # t_K of equation F4


def geometric_difference(
    K_quantum: ArrayLike, K_classical: ArrayLike | Spectrum, regularization: ArrayLike = 1e-3
) -> Any:
    """Return the geometric difference g of equation F1.

    For any labels, a classical model need be at most g^2 times as complex as the quantum one.

    Parameters
    ----------
    K_quantum, K_classical
        As in `Geometry`.
    regularization : float, or list of float
        Lambda. A list gives an array, at little more cost.

    Examples
    --------
    >>> round(geometric_difference(np.eye(2), [[1, 0.75], [0.75, 1]], 0), 6)
    2.0
    """
    geometry = Geometry(K_quantum, K_classical)
    if np.ndim(regularization):
        return np.vectorize(geometry.difference, otypes=[float])(regularization)
    return geometry.difference(np.asarray(regularization).item())


def model_complexity(
    K: ArrayLike | Spectrum, labels: ArrayLike, regularization: ArrayLike = 1e-3
) -> Complexity:
    """Return the model complexity s and the training error t of equations F3 and F4.

    Parameters
    ----------
    K : array of shape (N, N), or Spectrum
        The kernel matrix.
    labels : array of shape (N,)
        Two classes, which count as -1 and +1, or real values to regress on.
    regularization : float, or list of float
        Lambda. A list gives arrays.
    """
    kernel = spectrum(K)
    weights = (targets(labels, len(kernel.values)) @ kernel.vectors) ** 2
    return Complexity(*(scale**2 @ weights for scale in kernel.filters(regularization)))


def target_alignment(K: ArrayLike, labels: ArrayLike) -> float:
    """Return the cosine between a kernel matrix and the ideal one, y y^T.

    Parameters
    ----------
    K : array of shape (N, N)
        The kernel matrix.
    labels : array of shape (N,)
        As in `model_complexity`.
    """
    matrix = symmetric(K)
    y = targets(labels, len(matrix))
    return float(y @ matrix @ y / (np.linalg.norm(matrix) * (y @ y)))


def effective_dimension(K: ArrayLike | Spectrum) -> float:
    """Return Huang et al.'s d: the sum over k of the mean of the eigenvalues from the kth on.

    Parameters
    ----------
    K : array of shape (N, N), or Spectrum
        The kernel matrix.
    """
    rising = spectrum(K).values[::-1]
    return float(np.sum(np.cumsum(rising) / np.arange(1, len(rising) + 1)))


def spectrum(K: ArrayLike | Spectrum) -> Spectrum:
    return K if isinstance(K, Spectrum) else Spectrum(K)


def symmetric(K: ArrayLike) -> np.ndarray:
    if np.iscomplexobj(K):
        raise InputError(
            "a kernel matrix must be real; a fidelity is the overlap's squared modulus"
        )
    matrix = finite_matrix(K)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a kernel matrix must be square, not of shape {matrix.shape}")
    if not matrix.trace() > 0 or np.abs(matrix - matrix.T).max() > ROUNDING * matrix.max():
        raise InputError("a kernel matrix must be symmetric, with a positive diagonal")
    return np.asarray(matrix * (len(matrix) / matrix.trace()))


def targets(labels: ArrayLike, n_events: int) -> np.ndarray:
    classes, index = distinct_labels(labels)
    if index.shape != (n_events,):
        raise InputError(f"expected {n_events:,} labels, one per event, not shape {index.shape}")
    if len(classes) == 2:
        return 2.0 * index - 1
    if len(classes) < 2 or classes.dtype.kind not in "iuf" or not np.isfinite(classes).all():
        raise InputError("the labels must be two classes, or finite numbers that differ")
    return np.asarray(classes[index], dtype=float)
