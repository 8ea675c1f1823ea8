"""Counting events above a cut on the score: efficiencies, yields and significance."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from hepqml._support.validation import event_weights
from hepqml.errors import InputError
from hepqml.metrics.roc import class_shares, real_scores, shares_by_score

MIN_BACKGROUND = 10  # effective events, below which a background estimate is not trusted
CUT_BACKGROUND = 25  # a chosen cut leaves so many, so that it leaves enough of another sample too


class Count(NamedTuple):
    """The expected events above a cut, and their significance."""

    background: float
    signal: float
    significance: float


def event_scores(scores: ArrayLike, whose: str) -> np.ndarray:
    """Return the scores as floats, of which there must be one per event."""
    found = real_scores(scores)
    if found.ndim != 1 or not found.size:
        raise InputError(f"expected one score per event of the {whose}, not shape {found.shape}")
    return found


def group_numbers(groups: ArrayLike | None, n_events: int) -> np.ndarray:
    """Number the groups from 0. With None, each event is a group of its own."""
    if groups is None:
        return np.arange(n_events)
    if np.shape(groups) != (n_events,):
        raise InputError(f"expected {n_events:,} groups, one per event, not {np.shape(groups)}")
    return np.unique(groups, return_inverse=True)[1]


def effective_events(weights: ArrayLike, groups: ArrayLike | None = None) -> float:
    """Return the number of unweighted events that would give as precise a sum, (Σw)² / Σw².

    Parameters
    ----------
    weights : array of shape (events,)
        The event weights, of either sign.
    groups : array of shape (events,), optional
        Events with the same number, such as copies, count as one heavier event.

    Examples
    --------
    >>> effective_events([1, 1, 1, 1]), effective_events([1, 1, 1, 1], groups=[0, 0, 1, 1])
    (4.0, 2.0)
    """
    count = np.size(weights)
    sums = np.bincount(group_numbers(groups, count), event_weights(weights, count))
    if not sums.any():
        return 0.0
    sums = sums / abs(sums).max()  # the squares of tiny weights would underflow
    return float(max(sums.sum(), 0) ** 2 / (sums @ sums))


def tail_share(
    scores: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """For each score, return the fraction of the background that scores at least as high."""
    known = event_scores(background, "background")
    order = np.argsort(-known)
    above = np.r_[0, event_weights(weights, len(known))[order].cumsum()]
    if above[-1] <= 0:
        raise InputError(f"the background's weights must have a positive sum, not {above[-1]:g}")
    # Negative weights must not make a higher score look more common than a lower one.
    shares = np.clip(np.maximum.accumulate(above / above[-1]), 0, 1)
    return shares[np.searchsorted(-known[order], -real_scores(scores), side="right")]


def signal_efficiency(
    labels: ArrayLike, scores: ArrayLike, rates: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """Return the fraction of the signal that passes at each background efficiency.

    Events that are tied at the cut pass in proportion.

    Parameters
    ----------
    labels : array of shape (events,)
        0 for background and 1 for signal.
    scores : array of shape (events,)
        A larger score is more signal-like.
    rates : float or array
        The fractions of the background that pass, from 0 to 1.
    weights : array of shape (events,), optional
        The event weights, of either sign.

    Examples
    --------
    >>> signal_efficiency([0, 0, 1, 1], [0.1, 0.6, 0.5, 0.9], [0.25, 0.75])
    array([0.5, 1. ])
    """
    return efficiency_curve(labels, scores, rates, weights)(1)


def efficiency_curve(
    labels: ArrayLike, scores: ArrayLike, rates: ArrayLike, weights: ArrayLike | None
) -> Callable[[Any], np.ndarray]:
    """Return `signal_efficiency` as a function of factors on the weights, for a bootstrap."""
    wanted = np.asarray(rates, dtype=float)
    if (wrong := ~((wanted >= 0) & (wanted <= 1))).any():
        raise InputError(f"rates are fractions from 0 to 1, but one is {wanted[wrong][0]:g}")
    is_signal, shares = class_shares(labels, weights)
    *_, rank = shares_by_score(is_signal, shares, scores)
    steps = rank.max() + 2
    places = steps * is_signal + steps - 1 - rank  # by class, and then by falling score

    def curve(factors: Any) -> np.ndarray:
        sums = np.bincount(places, shares * factors, 2 * steps).reshape(2, -1).cumsum(axis=1)
        background, signal = sums / np.where(sums[:, -1:] > 0, sums[:, -1:], np.nan)
        # Negative weights can make the background's efficiency step back.
        return np.clip(np.interp(wanted, np.maximum.accumulate(background), signal), 0, 1)

    return curve


def asimov_significance(
    signal: ArrayLike, background: ArrayLike, uncertainty: float = 0.0
) -> np.ndarray:
    """Return the median significance of a discovery in a counting experiment.

    This is equation 97 of Cowan et al. (arXiv:1007.1727), and with an uncertainty equation 20 of
    Cowan's "Discovery sensitivity for a counting experiment with background uncertainty" (2012).
    It is NaN where the background is not positive, and 0 where the signal is not.

    Parameters
    ----------
    signal, background : float or array
        The expected numbers of events.
    uncertainty : float, default 0
        The background's relative uncertainty.

    Examples
    --------
    >>> print(asimov_significance(50, 100).round(2), asimov_significance(50, 100, 0.1).round(2))
    4.65 3.17
    """
    if not 0 <= uncertainty < np.inf:
        raise InputError(f"the background's uncertainty must be 0 or more, not {uncertainty}")
    s = np.maximum(np.asarray(signal, dtype=float), 0)
    b = np.where(np.greater(background, 0), background, np.nan)

    def deviance(mean: np.ndarray, excess: np.ndarray) -> np.ndarray:
        """Return the deviance of a Poisson count, in a form that is precise for a tiny excess."""
        r = excess / mean
        return mean * np.where(abs(r) < 1e-4, r * r * (1 - r / 3), 2 * (xlogy(1 + r, 1 + r) - r))

    if not uncertainty:
        return np.sqrt(deviance(b, s))
    # The uncertainty acts as a control region of m events, and a fit shares the excess with it.
    m = uncertainty**-2
    moved = s * m / (b + m)
    return np.sqrt(deviance(b + s - moved, moved) + deviance(m + moved, -moved))


def best_cut(
    labels: ArrayLike,
    scores: ArrayLike,
    weights: ArrayLike | None,
    totals: Sequence[float],
    uncertainty: float = 0.1,
    groups: ArrayLike | None = None,
) -> float:
    """Return the most significant cut on the score that leaves 25 effective background events.

    Parameters
    ----------
    labels, scores, weights
        As for `signal_efficiency`.
    totals : (float, float)
        The expected numbers of background and signal events before any cut.
    uncertainty : float, default 0.1
        The background's relative uncertainty.
    groups : array of shape (events,), optional
        As for `effective_events`.
    """
    is_signal, shares = class_shares(labels, weights)
    *at_each, rank = shares_by_score(is_signal, shares, scores)
    # Going down in score, each event raises the square of its group's sum.
    group = group_numbers(groups, len(rank))
    order = np.lexsort((-rank, group))
    added = (shares * ~is_signal)[order]
    before = added.cumsum() - added
    before -= before[np.searchsorted(group[order], group[order])]
    squares = np.bincount(rank[order], added * (added + 2 * before))
    background, signal, variance = (np.cumsum(v[::-1])[::-1] for v in (*at_each, squares))
    b, s = two_yields(totals)
    found = asimov_significance(s * signal, b * background, uncertainty)
    trusted = (background > 0) & (background**2 >= CUT_BACKGROUND * variance * (1 - 1e-9))
    best = np.where(trusted, found, -1).argmax()
    return float(np.unique(scores)[best]) if best else -np.inf


def yields_above(
    cut: float,
    labels: ArrayLike,
    scores: ArrayLike,
    weights: ArrayLike | None,
    totals: Sequence[float],
    uncertainty: float = 0.1,
    groups: ArrayLike | None = None,
) -> Count:
    """Return the expected background and signal above a cut, and their significance.

    The significance is NaN if fewer than ten effective background events pass.

    Parameters
    ----------
    cut : float
        The lowest score that passes.
    labels, scores, weights, totals, uncertainty, groups
        As for `best_cut`.
    """
    is_signal, shares = class_shares(labels, weights)
    shares_by_score(is_signal, shares, scores)  # refuses scores that do not match the labels
    passing = shares * (real_scores(scores) >= real_scores(cut))
    b, s = np.bincount(is_signal, passing) * two_yields(totals)
    trusted = supported(passing * ~is_signal, groups=groups)
    found = asimov_significance(s, b, uncertainty) if trusted else np.nan
    return Count(float(b), float(s), float(found))


def two_yields(totals: Sequence[float]) -> np.ndarray:
    found = np.asarray(totals, dtype=float)
    if found.shape != (2,) or not (0 < found[0] < np.inf and 0 <= found[1] < np.inf):
        raise InputError(f"totals must be the yields of background and signal, not {totals}")
    return found


def supported(
    weights: ArrayLike, least: float = MIN_BACKGROUND, groups: ArrayLike | None = None
) -> bool:
    return round(effective_events(weights, groups), 6) >= least
