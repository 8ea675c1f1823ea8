"""Kernel methods whose memory grows with the events, and not with their square."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from hepqml._support.memory import require_memory
from hepqml._support.threads import in_blocks
from hepqml.models.kernels import Kernel, matrix

RANK, BLOCK = 1000, 1024
SMOOTHING = (0.3, 0.03)  # the widths over which the hinge is rounded, in turn; the margin is 1


class Nystroem:
    """Features whose dot products approximate a kernel (Williams and Seeger, NeurIPS 2000).

    scikit-learn's version would call the kernel for one pair at a time.
    """

    def __init__(self, kernel: Kernel, X: np.ndarray, rng: np.random.Generator) -> None:
        self.kernel, self.rows = kernel, np.sort(rng.permutation(len(X))[:RANK])
        self.landmarks = X[self.rows]
        values, vectors = np.linalg.eigh(matrix(kernel, self.landmarks, self.landmarks))
        # Shot noise makes some eigenvalues negative, and as many small ones meaningless.
        kept = values > max(1e-9 * values[-1], -values[0])
        self.projection = vectors[:, kept] / np.sqrt(values[kept])

    def features(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(matrix(self.kernel, X, self.landmarks) @ self.projection)

    def all_features(self, X: np.ndarray) -> np.ndarray:
        """Return the features in single precision, which halves their memory."""
        size = 4 * len(X) * self.projection.shape[1]
        require_memory(size, f"a fit to {len(X):,} events", "Use fewer events.")
        table = np.empty((len(X), self.projection.shape[1]), np.float32)
        for first in range(0, len(X), 8 * BLOCK):
            table[first : first + 8 * BLOCK] = self.features(X[first : first + 8 * BLOCK])
        return table


def hinge_minimum(
    features: np.ndarray, signs: np.ndarray, costs: np.ndarray, reward: float = 0.0
) -> tuple[np.ndarray, float]:
    """Find w, b that minimise |w|^2 / 2 + sum(costs hinge(signs (features w + b))) + reward b.

    That is an SVC's primal problem, or with a reward and one sign a one-class SVM's. liblinear
    would take four times the memory of the features, and has no weights for one class.
    """
    # Scaling each unknown by its curvature cuts the steps from thousands to about a hundred.
    squares = np.einsum("ij,ij->j", features, features) * costs.mean()
    scale = 1 / np.sqrt(np.r_[1 + squares, costs.sum()])

    def objective(scaled: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        w, b = np.split(scaled * scale, [-1])
        shortfall = 1 - signs * (features @ w.astype(np.float32) + b)
        slope = np.clip(0.5 + shortfall / width, 0, 1)
        losses = np.where(slope < 1, width * slope**2 / 2, shortfall)
        pulls = costs * signs * slope
        gradient = np.r_[w - pulls.astype(np.float32) @ features, reward - pulls.sum()]
        return w @ w / 2 + costs @ losses + reward * b.item(), gradient * scale

    scaled, options = np.zeros(len(scale)), {"maxiter": 300, "maxcor": 30, "ftol": 1e-7}
    for width in SMOOTHING:
        scaled = minimize(objective, scaled, (width,), "L-BFGS-B", jac=True, options=options).x
    return (scaled * scale)[:-1], float(scaled[-1] * scale[-1])


def explained_directions(
    approximation: Nystroem, X: np.ndarray, weights: np.ndarray, noise: float
) -> np.ndarray:
    """Return D such that a Gaussian process's variance at x is K(x, x) - |K(x, landmarks) D|^2.

    This is the projected process, equation 8.27 of Rasmussen and Williams (2006).
    """
    moments = np.zeros((approximation.projection.shape[1],) * 2)
    for first in range(0, len(X), 4 * BLOCK):
        rows = slice(first, first + 4 * BLOCK)
        features = approximation.features(X[rows]) * np.sqrt(weights[rows, None])
        moments += features.T @ features
    values, vectors = np.linalg.eigh(moments)
    values = np.maximum(values, 0)
    return np.asarray(approximation.projection @ vectors * np.sqrt(values / (values + noise)))


def blockwise(score: Callable[[np.ndarray], np.ndarray], X: np.ndarray, cost: int) -> np.ndarray:
    """Return one score per event, computed on all cores. `cost` is in nanoseconds per event."""
    scores = np.empty(len(X))
    in_blocks(lambda rows: scores.__setitem__(rows, score(X[rows])), len(X), BLOCK, cost * len(X))
    return scores
