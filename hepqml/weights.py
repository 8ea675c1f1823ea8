"""Event weights for training: none negative, and each class with the same total."""

import numpy as np

from hepqml.errors import InputError


def training_weights(
    values: np.ndarray, weights: np.ndarray, labels: np.ndarray | None = None
) -> np.ndarray:
    """Return weights that are not negative and give each class the same total.

    The mean of those above zero is 1, so that their unit does not act as a regularisation.
    """
    classes = [None] if labels is None else np.unique(labels)
    result = np.zeros(len(weights))
    for label in classes:
        rows = np.flatnonzero((weights != 0) & (labels is None or labels == label))
        which = "" if labels is None else f" of class {label}"
        if not (weights[rows] > 0).any():
            raise InputError(f"every weight{which} is zero or negative")
        if weights[rows].sum() <= 0:
            raise InputError(f"the weights{which} sum to zero or less")
        signed = (weights[rows] < 0).any()
        result[rows] = resampled(values[rows], weights[rows]) if signed else weights[rows]
    count = np.count_nonzero(result)
    for label in classes:
        members = slice(None) if labels is None else labels == label
        result[members] = result[members] * count / len(classes) / result[members].sum()
    return result


def resampled(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Replace signed weights by non-negative ones that describe the same distribution.

    Each weight becomes |w| times the mean sign of the weights at its place in feature space, which
    boosted trees estimate. This is Nachman and Thaler's positive resampling (arXiv:2007.11586).
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    table, sizes = values.reshape(len(values), -1), abs(weights) / abs(weights).mean()
    table = table[:, ~np.isnan(table).all(axis=0)]
    trees = HistGradientBoostingRegressor(min_samples_leaf=10, early_stopping=False, random_state=0)
    mean_sign = trees.fit(table, np.sign(weights), sizes).predict(table)
    # Where the weights cancel, the estimate is zero only within its noise. So the events of lowest
    # mean sign are removed, as far as their weights sum to nothing.
    _, level = np.unique(mean_sign, return_inverse=True)
    remaining = np.minimum.accumulate(np.bincount(level, weights).cumsum()[::-1])[::-1]
    return np.asarray(sizes * np.maximum(mean_sign, 0) * (remaining[level] > 0))


def unweighted(weights: np.ndarray) -> np.ndarray:
    """Return positions that hold each event about as often as its weight, whose mean is 1, says."""
    return np.searchsorted(weights.cumsum(), np.arange(len(weights)) + 0.5)
