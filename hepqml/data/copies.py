"""Finding the events that are copies of one another, from their values alone."""

import numpy as np
import pandas as pd

# A value that so many events share is a category or a default, and identifies no event.
COMMON_FRACTION, COMMON_COUNT = 0.05, 20
DEFAULTS = (0, -1)
LARGEST = np.finfo(np.float32).max


def first_copy(features: pd.DataFrame) -> np.ndarray:
    """Return, for each event, the position of the first event that it is a copy of, or its own.

    Equal rows are copies only if chance cannot explain them. The test is that fewer than half an
    event is expected to have that row by chance, with the features taken as independent. Rows of
    counts and flags fail this test, and rows with a measured quantity pass it.
    """
    own = np.arange(len(features))
    if features.empty:
        return own
    values = np.asarray(features, dtype=float) + 0.0  # the sum turns -0.0 into 0.0
    # A copy may have been saved as float32. With one measured column, rounding would invent copies.
    if (np.nan_to_num(values[:1000], posinf=0, neginf=0) % 1).any(axis=0).sum() > 1:
        values = values.clip(-LARGEST, LARGEST).astype(np.float32).astype(float)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False)
    if hashes.is_unique:
        return own
    _, first, row, repeats = np.unique_all(hashes)
    chance = np.prod([chance_of_value(column, repeats) for column in values[first].T], axis=0)
    return np.where((len(own) * chance < 0.5)[row], first[row], own)


def chance_of_value(column: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Estimate the probability that another event has exactly each of these values.

    `column` has one value for each distinct row, and `repeats` says how often that row occurs.
    """
    levels, level, rows = np.unique(column, return_inverse=True, return_counts=True)
    chance, finite = rows / len(column), np.isfinite(levels)
    if finite.sum() > 1:
        # A wide gap around a value could have held many others, at the column's resolution.
        gaps = np.gradient(levels[finite])
        chance[finite] *= np.diff(levels[finite]).min() / np.maximum(gaps, np.median(gaps))
    common = np.bincount(level, repeats) > max(COMMON_FRACTION * repeats.sum(), COMMON_COUNT)
    return np.where(common | ~finite | np.isin(levels, DEFAULTS), 1.0, chance)[level]


def event_groups(features: pd.DataFrame, meta: pd.DataFrame) -> np.ndarray:
    """Number the events so that copies, and re-decays of one parton event, share a number."""
    groups = own = np.arange(len(features))
    if "generator_event" in meta:
        shared, _ = pd.factorize(meta["generator_event"])
        groups = np.where(shared < 0, len(own) + own, shared)
    if ((first := first_copy(features)) == own).all():
        return groups
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(own)), (groups, groups[first])), shape=(2 * len(own),) * 2)
    return csgraph.connected_components(links, directed=False)[1][groups].astype(int)
