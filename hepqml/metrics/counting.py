"""Counting events above a cut on the score: efficiencies, yields and significance."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from hepqml._support.validation import event_weights
from hepqml.errors import InputError
from hepqml.metrics.roc import class_shares, shares_by_score

MIN_BACKGROUND = 10  # effective events, below which a background estimate is not trusted
CUT_BACKGROUND = 25  # what a chosen cut leaves, so that other events will mostly leave that too


class Count(NamedTuple):
    background: float
    signal: float
    significance: float


def effective_events(weights: ArrayLike) -> float:
    """Kish's number of unweighted events that would give a sum as precisely."""
    values = np.asarray(weights, dtype=float)
    return float(max(values.sum(), 0) ** 2 / (values @ values)) if values.any() else 0.0


def tail_share(
    scores: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """For each score, the share of the background's scores that are at least as high."""
    known = np.asarray(background)
    order = np.argsort(-known)
    above = np.r_[0, event_weights(weights, len(known))[order].cumsum()]
    # Negative weights must not make a higher score look commoner than a lower one.
    shares = np.clip(np.maximum.accumulate(above / above[-1]), 0, 1)
    return shares[np.searchsorted(-known[order], -np.asarray(scores), side="right")]


def signal_efficiency(
    labels: ArrayLike, scores: ArrayLike, rates: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """At these background efficiencies. Events tied at the cut pass in proportion."""
    return efficiency_curve(labels, scores, rates, weights)(1)


def efficiency_curve(
    labels: ArrayLike, scores: ArrayLike, rates: ArrayLike, weights: ArrayLike | None
) -> Callable[[Any], np.ndarray]:
    """`signal_efficiency` as a function of further factors on the weights, as a bootstrap has."""
    is_signal, shares = class_shares(labels, weights)
    *_, rank = shares_by_score(is_signal, shares, scores)
    steps = rank.max() + 2
    places = steps * is_signal + steps - 1 - rank  # by class, and then by falling score

    def curve(factors: Any) -> np.ndarray:
        sums = np.bincount(places, shares * factors, 2 * steps).reshape(2, -1).cumsum(axis=1)
        background, signal = sums / np.where(sums[:, -1:] > 0, sums[:, -1:], np.nan)
        # Negative weights can make the background's efficiency step back.
        return np.clip(
            np.interp(np.asarray(rates), np.maximum.accumulate(background), signal), 0, 1
        )

    return curve


def asimov_significance(
    signal: ArrayLike, background: ArrayLike, uncertainty: float = 0.0
) -> np.ndarray:
    """The median significance of discovery, for a background known to this relative precision.

    Equation 97 of Cowan et al. (arXiv:1007.1727), and with an uncertainty equation 20 of Cowan's
    "Discovery sensitivity for a counting experiment with background uncertainty" (2012). It is
    NaN where the background is not positive, and 0 where the signal is not.
    """
    if not uncertainty >= 0:
        raise InputError(f"the background's uncertainty must be 0 or more, not {uncertainty}")
    s, b = np.maximum(signal, 0), np.where(np.greater(background, 0), background, np.nan)

    def deviance(mean: np.ndarray, excess: np.ndarray) -> np.ndarray:
        """Of a Poisson count from its mean, in a form that survives a tiny excess."""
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
) -> float:
    """The lowest score to keep for the best significance, with CUT_BACKGROUND events left.

    `totals` are the expected numbers of background and signal events before any cut.
    """
    is_signal, shares = class_shares(labels, weights)
    *at_each, rank = shares_by_score(is_signal, shares, scores)
    squares = np.bincount(rank, (shares * ~is_signal) ** 2)
    background, signal, variance = (np.cumsum(v[::-1])[::-1] for v in (*at_each, squares))
    found = asimov_significance(totals[1] * signal, totals[0] * background, uncertainty)
    trusted = (background > 0) & (background**2 >= CUT_BACKGROUND * variance)
    best = np.where(trusted, found, -1).argmax()
    return float(np.unique(scores)[best]) if best else -np.inf


def yields_above(
    cut: float,
    labels: ArrayLike,
    scores: ArrayLike,
    weights: ArrayLike | None,
    totals: Sequence[float],
    uncertainty: float = 0.1,
) -> Count:
    """The expected events with a score of at least `cut`, and their significance.

    That is NaN if fewer than MIN_BACKGROUND effective background events support it.
    """
    (is_signal, shares), kept = class_shares(labels, weights), np.asarray(scores) >= cut
    b, s = np.bincount(is_signal, shares * kept) * totals
    found = (
        asimov_significance(s, b, uncertainty) if supported(shares[kept & ~is_signal]) else np.nan
    )
    return Count(float(b), float(s), float(found))


def supported(weights: ArrayLike, least: float = MIN_BACKGROUND) -> bool:
    return round(effective_events(weights), 6) >= least
