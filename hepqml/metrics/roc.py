"""ROC curves, the area under them, and the uncertainty of a difference in that area."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from hepqml._support.validation import event_weights, listed, require_between, unmasked
from hepqml.errors import InputError

MIN_INDEPENDENT = 1.5  # effective events per class; Student's factor is then already 165


class Difference(NamedTuple):
    """The `mean` of a difference, and the `low` and `high` ends of its confidence interval."""

    mean: float
    low: float
    high: float


def roc_auc(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return the area under the ROC curve.

    It is the probability that a signal event has a higher score than a background event, where a
    tie counts half.

    Parameters
    ----------
    labels : array of shape (events,)
        Two classes. The later one in sorted order is the signal.
    scores : array of shape (events,)
        A larger score means more signal-like.
    weights : array of shape (events,), optional
        Negative weights count with their sign. They can carry the estimate from a small sample
        past 0 or 1, so the result is clipped.

    Examples
    --------
    >>> roc_auc([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9])
    0.75
    """
    return auc_scorer(labels, weights)(scores)


def auc_scorer(labels: ArrayLike, weights: ArrayLike | None) -> Callable[[ArrayLike], float]:
    """Return `roc_auc` as a function of the scores, for events that are scored many times."""
    is_signal, shares = class_shares(labels, weights)

    def auc(scores: ArrayLike) -> float:
        background, signal, _ = shares_by_score(is_signal, shares, scores)
        return min(max(float(signal @ (np.cumsum(background) - background / 2)), 0.0), 1.0)

    return auc


def roc_curve(
    labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the background and the signal efficiency of a cut at each distinct score.

    Parameters
    ----------
    labels, scores, weights
        As in `roc_auc`.
    """
    background, signal, _ = shares_by_score(*class_shares(labels, weights), scores)
    return np.cumsum(np.r_[0, background[::-1]]), np.cumsum(np.r_[0, signal[::-1]])


def paired_auc_difference(
    labels: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    overlap: float = 0.0,
) -> Difference:
    """Return the mean of AUC(first) - AUC(second) on the same test events, with its interval.

    The interval covers the scatter between training sets, and the finite test set. The variance
    of the latter comes from DeLong's placement values (Biometrics 44, 837). With one training
    set, only the test set is covered.

    Parameters
    ----------
    labels : array of shape (events,)
        As in `roc_auc`.
    first, second : arrays of shape (events,) or (training sets, ..., events)
        The scores of two models, paired by training set. Any axes in between are averaged over.
    weights : array of shape (events,), optional
        As in `roc_auc`.
    groups : array of shape (events,), optional
        Events with the same value are related, and count as one independent event.
    confidence : float
        The probability that the interval holds the true difference.
    overlap : float
        The fraction of its events that a training set shares with another one, on average.
    """
    is_signal, shares = class_shares(labels, weights)
    ours, theirs = np.atleast_2d(real_scores(first), real_scores(second))
    if ours.shape != theirs.shape or not ours.size:
        raise InputError(f"scores of shapes {ours.shape} and {theirs.shape} do not pair")
    groups = np.arange(len(shares)) if groups is None else np.asarray(groups)
    if groups.shape != shares.shape:
        raise InputError(f"expected {len(shares):,} groups, one per label, not {groups.shape}")
    group = np.unique(groups, return_inverse=True, equal_nan=False)[1]
    independent = min(
        1 / np.sum(np.bincount(group, shares * (is_signal == k)) ** 2) for k in (0, 1)
    )
    if independent < MIN_INDEPENDENT:
        raise InputError(
            f"an interval needs two independent events in each class, but the weights and groups "
            f"leave only {independent:.2g} effective ones"
        )

    placements = partial(np.apply_along_axis, partial(_placements, is_signal, shares), -1)
    gains = (placements(ours) - placements(theirs)).reshape(len(ours), -1, len(shares)).mean(axis=1)
    differences = gains[:, is_signal] @ shares[is_signal]
    influence = np.bincount(group, shares * (gains.mean(axis=0) - differences.mean()))
    variance = float(influence @ influence) * independent / (independent - 1)
    gain = mean_interval(differences, variance, confidence, independent - 1, overlap)
    return Difference(*np.clip(gain, -1, 1).tolist())


def mean_interval(
    differences: np.ndarray,
    test_variance: float,
    confidence: float = 0.95,
    test_freedom: float = np.inf,
    overlap: float = 0.0,
) -> Difference:
    """Return the interval for the mean of one difference per training set, on shared test events.

    Each of the two variances gets Student's factor for its own degrees of freedom (Banerjee,
    Sankhya A 23, 359), which covers whatever their ratio is. Welch's single factor
    does not: a few training sets can agree by chance, and are then trusted too much.

    Training sets that overlap scatter less than new ones would. That is corrected as by Nadeau
    and Bengio (Machine Learning 52, 239), with the overlap as their correlation.
    """
    require_between(0, 1, confidence=confidence)
    if not 0 <= overlap < 1:
        raise InputError(f"overlap must be at least 0 and less than 1, not {overlap!r}")
    mean, n_sets, level = differences.mean(), len(differences), (1 + confidence) / 2
    square = stdtrit(test_freedom, level) ** 2 * test_variance
    if n_sets > 1:
        training = differences.var(ddof=1) * (1 / n_sets + overlap / (1 - overlap))
        square += stdtrit(n_sets - 1, level) ** 2 * training
    return Difference(float(mean), float(mean - square**0.5), float(mean + square**0.5))


def class_shares(labels: ArrayLike, weights: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Return which events are signal, and each one's fraction of the weight of its class."""
    classes, index = distinct_labels(labels)
    if len(classes) != 2:
        raise InputError(f"an ROC curve needs a list of two classes, but found: {listed(classes)}")
    values = event_weights(weights, len(index))
    totals = np.bincount(index, values)
    if totals.min() <= 0:
        raise InputError(f"the weights of class {classes[totals.argmin()]} sum to {totals.min():g}")
    return index == 1, values / totals[index]


def distinct_labels(labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and the position of each event's label among them."""
    try:
        classes, index = np.unique(np.asarray(unmasked(labels)), return_inverse=True)
    except (TypeError, ValueError):
        raise InputError(
            "the labels must all be numbers or all be text, with none missing"
        ) from None
    if index.ndim != 1 or (classes != classes).any():
        raise InputError(f"expected one label per event and no NaN, in shape {index.shape}")
    return classes, index


def real_scores(scores: ArrayLike) -> np.ndarray:
    """Return the scores as floats, without the silent conversion of text or complex numbers."""
    try:
        values = np.asarray(unmasked(scores))
        values = values.astype(float, casting="unsafe" if values.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"scores must be real numbers: {error}") from None
    if np.isnan(values).any():
        raise InputError(f"{np.isnan(values).sum():,} scores are NaN")
    return values


def shares_by_score(
    is_signal: np.ndarray, shares: np.ndarray, scores: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each class's fraction at each distinct score, rising, and each event's rank."""
    values = real_scores(scores)
    if values.shape != shares.shape:
        raise InputError(
            f"expected {len(shares):,} scores, one per label, not shape {values.shape}"
        )
    _, rank = np.unique(values, return_inverse=True)
    return np.bincount(rank, shares * ~is_signal), np.bincount(rank, shares * is_signal), rank


def _placements(is_signal: np.ndarray, shares: np.ndarray, scores: ArrayLike) -> np.ndarray:
    """Return the fraction of the other class that is on the correct side of each event."""
    background, signal, rank = shares_by_score(is_signal, shares, scores)
    below, above = np.cumsum(background) - background / 2, 1 - np.cumsum(signal) + signal / 2
    return np.where(is_signal, below[rank], above[rank])
