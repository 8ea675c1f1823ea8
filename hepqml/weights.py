"""Event weights for training: none negative, and each class with the same total."""

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

from hepqml.errors import InputError

DIMENSIONS, MAX_TREE_EVENTS = 6, 20_000  # for the coordinates in which events count as near
MAX_NEIGHBOURS = 1_000_000  # that are looked up in one round
ROUNDS = 16  # a negative weight that has met no positive one by then is left out
ROUNDING = 1e-9  # as a fraction of the mean weight


def training_weights(
    values: np.ndarray, weights: np.ndarray, labels: np.ndarray | None = None
) -> np.ndarray:
    """Return weights that are not negative and give each class the same total.

    The mean of those above zero is 1, so that their unit does not act as a regularisation.
    """
    classes = [None] if labels is None else np.unique(labels)
    members = [np.flatnonzero((weights != 0) & (c is None or labels == c)) for c in classes]
    result = np.zeros(len(weights))
    for label, rows in zip(classes, members, strict=True):
        own, which = weights[rows], "" if label is None else f" of class {label}"
        if not (own > 0).any():
            raise InputError(f"every weight{which} is zero or negative")
        if own.sum() <= 0:
            raise InputError(f"the weights{which} sum to zero or less")
        result[rows] = resampled(values[rows], own) if (own < 0).any() else own
    total = np.count_nonzero(result) / len(classes)
    for rows in members:
        result[rows] = result[rows] * total / result[rows].sum()
    return result


def resampled(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cancel each negative weight against the positive weights of the nearest events.

    Every region that holds many events keeps its total weight. The idea is that of cell resampling
    (Andersen and Maier, arXiv:2109.07851).
    """
    weights = weights / abs(weights).mean()
    points, point_of = np.unique(coordinates(values, weights), axis=0, return_inverse=True)
    left = np.bincount(point_of, weights)
    for step in range(1, ROUNDS + 1):
        negative, positive = left < -ROUNDING, left > ROUNDING
        if not (negative.any() and positive.any()):
            break
        count = max(1, min(2**step, positive.sum(), MAX_NEIGHBOURS // negative.sum()))
        _, nearest = KDTree(points[positive]).query(points[negative], range(1, count + 1), eps=1)
        nearest = np.flatnonzero(positive)[nearest]
        # Each asks its neighbours in turn. One that is asked for too much shares out what it has.
        held = left[nearest]
        asked = np.clip(-left[negative, None] - (held.cumsum(axis=1) - held), 0, held)
        demand = np.bincount(nearest.ravel(), asked.ravel(), len(left))
        given = asked * held / np.maximum(demand[nearest], held)
        left[negative] += given.sum(axis=1)
        left -= np.bincount(nearest.ravel(), given.ravel(), len(left))
    before = np.bincount(point_of, np.maximum(weights, 0))
    kept = np.divide(left, before, out=np.zeros(len(left)), where=left > ROUNDING)
    return np.asarray(np.maximum(weights, 0) * kept[point_of])


def coordinates(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the few coordinates on which the sign of the weights depends most, stretched by that.

    In all the features at once, the nearest event would not be near in those that matter.
    """
    from sklearn.tree import DecisionTreeRegressor

    table = np.nan_to_num(np.asarray(values, float).reshape(len(values), -1), nan=-np.inf)
    ranks, signs, sizes = rankdata(table, axis=0), np.sign(weights), abs(weights)
    # The direction from positive to negative events is a candidate too.
    shift = np.subtract(*(np.average(ranks, 0, sizes * (signs == s)) for s in (1, -1)))
    ranks = np.c_[ranks, rankdata((ranks * shift).sum(axis=1))]
    some = np.random.default_rng(0).permutation(len(ranks))[:MAX_TREE_EVENTS]
    tree = DecisionTreeRegressor(max_leaf_nodes=16, min_samples_leaf=10, random_state=0)
    importances = tree.fit(ranks[some], signs[some], sizes[some]).feature_importances_
    best = np.argsort(-importances, kind="stable")[:DIMENSIONS]
    return np.asarray(ranks[:, best] * np.sqrt(importances[best] + 0.01))


def unweighted(weights: np.ndarray) -> np.ndarray:
    """Return positions that hold each event about as often as its weight, whose mean is 1, says."""
    return np.searchsorted(weights.cumsum(), np.arange(len(weights)) + 0.5)
