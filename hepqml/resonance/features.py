"""Features that ignore the mass, so that a cut on them makes no false peak."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from scipy.special import ndtri
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingRegressor

from hepqml._support.threads import openmp_threads

KNOTS = np.array([0.005, 0.03, 0.16, 0.5, 0.84, 0.97, 0.995])  # quantiles that are held fixed
MEDIAN_BINS = 11
# In standard errors. With none, the noise of the running median makes the p-value too small; with
# more, each bin's own fluctuations are removed and the p-value is needlessly large.
FLUCTUATION = 0.2
EXPLAINED = 0.25  # a feature follows the mass if that explains more of its variance than this
REDUNDANT = 0.8  # and it follows the other features if they explain more than this
BLUR = 0.06  # in standard deviations: more than the quantiles of neighbouring bins differ


def normal_scores(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Map a feature to a unit Gaussian. Ties are broken at random, and NaN is highest."""
    shuffled, scores = rng.permutation(len(values)), np.empty(len(values))
    order = shuffled[values[shuffled].argsort(kind="stable")]
    scores[order] = ndtri((np.arange(len(values)) + 0.5) / len(values))
    return scores


def matrix_power(covariance: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * (values.clip(0) + 1e-4) ** power @ vectors.T)


def usable_features(scores: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Tell which features, given as normal scores, follow neither the mass nor the other features.

    One that does confines the events to a thin surface, which `decorrelated` puts in another place
    in each mass bin. A classifier then recognises the bin, and so makes a false peak.
    """
    usable = np.array(pd.DataFrame(scores).groupby(bins).transform("mean").var() < EXPLAINED)
    training, test = np.array_split(scores[:8000], 2)
    trees = HistGradientBoostingRegressor(learning_rate=0.3, max_iter=40, max_bins=63)
    for column in np.flatnonzero(usable)[::-1]:
        others = usable & (np.arange(len(usable)) != column)
        if others.any():
            with openmp_threads(1):  # more gain nothing here, and stall on a busy machine
                trees.fit(training[:, others], training[:, column])
                usable[column] = trees.score(test[:, others], test[:, column]) < REDUNDANT
    return usable


def blurred(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur sharp edges, as of two ordered masses, which each bin's map would move differently."""
    return np.asarray((scores + rng.normal(0, BLUR, scores.shape)) / np.hypot(1, BLUR))


class BinMap(NamedTuple):
    """The map that takes one mass bin's normal scores to features that ignore the mass."""

    knots: np.ndarray  # the bin's quantiles, with a column for each feature
    matrix: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        columns = []
        for values, points in zip(scores.T, self.knots.T, strict=True):
            beyond = (values - values.clip(points[0], points[-1])) / (points.std() / 2 + 1e-12)
            columns.append(np.interp(values, points, ndtri(KNOTS)) + np.arcsinh(beyond))
        return np.asarray(np.transpose(columns) @ self.matrix)


def decorrelated(scores: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, dict[int, BinMap]]:
    """Make the normal scores unit Gaussians with the same correlations in every mass bin.

    Each bin's quantiles and correlations are kept close to a running median over its neighbours,
    which follows a drift or a step but ignores a narrow peak. Also return each bin's map.
    """
    members = pd.Series(bins).groupby(bins).indices
    sizes = np.array([len(rows) for rows in members.values()])[:, None, None]

    def limited(per_bin: list[np.ndarray], errors: Any) -> np.ndarray:
        medians = median_filter(per_bin, (MEDIAN_BINS, 1, 1), mode="nearest")
        allowed = FLUCTUATION * errors / np.sqrt(sizes)
        return np.asarray(np.clip(per_bin, medians - allowed, medians + allowed))

    parts, identity = [scores[rows] for rows in members.values()], np.eye(scores.shape[1])
    errors = np.sqrt(KNOTS * (1 - KNOTS)) / norm.pdf(ndtri(KNOTS))  # of a quantile, for one event
    knots = np.sort(limited([np.quantile(p, KNOTS, axis=0) for p in parts], errors[:, None]), 1)
    parts = [BinMap(own, identity)(part) for own, part in zip(knots, parts, strict=True)]
    matrices = [part.T @ part / len(part) for part in parts]
    overall = np.average(matrices, axis=0, weights=sizes.ravel())
    trust = sizes / (sizes + 10 * len(overall))  # a small bin's matrix is noisy
    matrices = trust * limited(matrices, 1) + (1 - trust) * overall
    flat, maps, correlating = np.empty_like(scores), {}, matrix_power(overall, 0.5)
    for (number, rows), own, part, matrix in zip(
        members.items(), knots, parts, matrices, strict=True
    ):
        maps[number] = BinMap(own, matrix_power(matrix, -0.5) @ correlating)
        flat[rows] = part @ maps[number].matrix
    return flat, maps
