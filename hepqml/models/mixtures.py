"""The mean log-density of many Gaussian mixtures, each fitted to a part of the events."""

from functools import partial

import numpy as np
from sklearn.cluster import kmeans_plusplus

from hepqml._support.tasks import in_parallel

SIZES, REPEATS = (1, 2, 4, 8, 16, 32), 3
EVENTS_PER_DIMENSION = 4  # a mixture is left out if its components would have fewer
MAX_EVENTS = 20_000  # for one mixture
MAX_CELLS = 80_000_000  # events × features², which keeps `quadratic` to 320 MB
STEPS = 20  # stopping early keeps the mixtures different, which their mean gains from
FLOOR = 0.003  # added to each variance; a feature that takes few values would shrink it to nothing


def fit_mixtures(X: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """For standardised features. Each mixture is a matrix, as `from_moments` makes it."""
    count, tasks = min(max(len(X) // 2, 50), MAX_EVENTS, MAX_CELLS // X.shape[1] ** 2), []
    for size in SIZES:
        if size == 1 or count >= EVENTS_PER_DIMENSION * size * (X.shape[1] + 1):
            for rows in (rng.permutation(len(X))[:count] for _ in range(REPEATS)):
                tasks.append(
                    partial(fit_mixture, X[rows], weights[rows], size, int(rng.integers(2**31)))
                )
    return list(in_parallel(tasks))


def fit_mixture(X: np.ndarray, weights: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Expectation-maximisation (Bishop 2006, section 9.2.2). scikit-learn's takes no weights."""
    centres, _ = kmeans_plusplus(X, size, sample_weight=weights, random_state=seed)
    nearest = np.argmax(X @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
    products, shares = quadratic(X), np.eye(size)[nearest].T
    for _ in range(STEPS if size > 1 else 1):
        mixture = from_moments((shares * weights) @ products.T / weights.sum(), X.shape[1])
        terms = mixture @ products
        shares = np.exp(terms - terms.max(axis=0))
        shares /= shares.sum(axis=0)
    return mixture


def quadratic(X: np.ndarray) -> np.ndarray:
    """The products of each two of (1, x), a row for each, in which a log-Gaussian is linear."""
    padded = np.vstack([np.ones(len(X)), X.T])
    return np.concatenate([row * padded[first:] for first, row in enumerate(padded)])


def from_moments(moments: np.ndarray, n: int) -> np.ndarray:
    """Each component's log(share × density) as coefficients of `quadratic`, from its sums."""
    moments, upper = moments[moments[:, 0] > 1e-12], np.triu_indices(n + 1)
    square = np.empty((len(moments), n + 1, n + 1))
    square[:, *upper] = square[:, *upper[::-1]] = moments / moments[:, :1]
    square[:, 1:, 1:] += FLOOR * np.eye(n)
    # These moments have the covariance's determinant, and their inverse gives, as a quadratic
    # form in (1, x), the squared Mahalanobis distance plus 1.
    coefficients = (np.linalg.inv(square) * (np.eye(n + 1) / 2 - 1))[:, *upper]
    norms = np.linalg.slogdet(square)[1] + n * np.log(2 * np.pi)
    coefficients[:, 0] += np.log(moments[:, 0]) + (1 - norms) / 2
    return coefficients


def mean_log_density(mixtures: list[np.ndarray], X: np.ndarray) -> np.ndarray:
    starts, total = np.cumsum([len(mixture) for mixture in mixtures])[:-1], np.zeros(len(X))
    for terms in np.split(np.vstack(mixtures) @ quadratic(X), starts):
        top = terms.max(axis=0)
        total += top + np.log(np.exp(np.maximum(terms - top, -50)).sum(axis=0))
    return total / len(mixtures)
