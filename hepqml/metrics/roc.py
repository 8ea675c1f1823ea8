"""ROC curves, the area under them, and the uncertainty of a difference in that area."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from hepqml._support.validation import event_weights, listed
from hepqml.errors import InputError


class Difference(NamedTuple):
    mean: float
    low: float
    high: float


def roc_auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The chance that a signal event outscores a background event, a tie counting half.

    Of the two labels, the later in sorted order is the signal. Negative weights count with their
    sign. They can carry a small sample's estimate past 0 or 1, so the result is clipped.
    """
    return auc_scorer(labels, weights)(scores)


def auc_scorer(labels: ArrayLike, weights: ArrayLike | None) -> Callable[[ArrayLike], float]:
    """`roc_auc` as a function of the scores, for events that are scored many times."""
    is_signal, shares = class_shares(labels, weights)

    def auc(scores: ArrayLike) -> float:
        background, signal, _ = shares_by_score(is_signal, shares, scores)
        return min(max(float(signal @ (np.cumsum(background) - background / 2)), 0.0), 1.0)

    return auc


def roc_curve(
    labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The background and signal efficiencies, from 0 to 1, of a cut at each distinct score."""
    background, signal, _ = shares_by_score(*class_shares(labels, weights), scores)
    return np.cumsum(np.r_[0, background[::-1]]), np.cumsum(np.r_[0, signal[::-1]])


def paired_auc_difference(
    labels: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Difference:
    """The mean of AUC(first) - AUC(second) on the same test events, with its interval.

    Both hold scores of shape (training sets, events), paired by row. The variance is the sum of
    two parts: that between training sets, and that of the finite test set, from DeLong's placement
    values (Biometrics 44, 837) summed within `groups` of related events. The interval is Student's,
    with Welch's degrees of freedom. With one training set it covers the test set alone.
    Any axes between the two, such as numbers of features, are averaged over.
    """
    is_signal, shares = class_shares(labels, weights)
    if np.shape(first) != np.shape(second):
        raise InputError(f"scores of shapes {np.shape(first)} and {np.shape(second)} do not pair")
    ours, theirs = (
        np.apply_along_axis(partial(_placements, is_signal, shares), -1, np.atleast_2d(scores))
        for scores in (first, second)
    )
    gains = (ours - theirs).reshape(len(ours), -1, len(shares)).mean(axis=1)
    differences = gains[:, is_signal] @ shares[is_signal]
    influence = shares * (gains.mean(axis=0) - differences.mean())
    if groups is not None:
        influence = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
    return welch_interval(differences, influence @ influence, confidence)


def welch_interval(
    differences: np.ndarray, test_variance: float, confidence: float = 0.95
) -> Difference:
    """For the mean of one difference per training set, which all share their test events."""
    mean, n_sets = differences.mean(), len(differences)
    training = differences.var(ddof=1) / n_sets if n_sets > 1 else 0.0
    variance = test_variance + training
    freedom = (n_sets - 1) * (variance / training) ** 2 if training else np.inf
    margin = stdtrit(freedom, (1 + confidence) / 2) * np.sqrt(variance)
    return Difference(float(mean), float(mean - margin), float(mean + margin))


def class_shares(labels: ArrayLike, weights: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Which events are signal, and each one's share of its class's weight."""
    classes, index = np.unique(labels, return_inverse=True)
    if len(classes) != 2 or index.ndim != 1 or (classes != classes).any():
        raise InputError(f"an ROC curve needs a list of two classes, but found: {listed(classes)}")
    values = event_weights(weights, len(index))
    totals = np.bincount(index, values)
    if totals.min() <= 0:
        raise InputError(f"the weights of class {classes[totals.argmin()]} sum to {totals.min():g}")
    return index == 1, values / totals[index]


def shares_by_score(
    is_signal: np.ndarray, shares: np.ndarray, scores: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's share at each distinct score, in rising order, and each event's rank."""
    values = np.asarray(scores, dtype=float)
    if values.shape != shares.shape:
        raise InputError(
            f"expected {len(shares):,} scores, one per label, not shape {values.shape}"
        )
    if np.isnan(values).any():
        raise InputError(f"{np.isnan(values).sum():,} scores are NaN")
    _, rank = np.unique(values, return_inverse=True)
    return np.bincount(rank, shares * ~is_signal), np.bincount(rank, shares * is_signal), rank


def _placements(is_signal: np.ndarray, shares: np.ndarray, scores: ArrayLike) -> np.ndarray:
    """For each event, the share of the other class that is ranked the right way round from it."""
    background, signal, rank = shares_by_score(is_signal, shares, scores)
    below, above = np.cumsum(background) - background / 2, 1 - np.cumsum(signal) + signal / 2
    return np.where(is_signal, below[rank], above[rank])
