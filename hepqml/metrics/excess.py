"""Do the data have more high scores than the background? Only the shapes are compared."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtri
from scipy.stats import betabinom

from hepqml._support.validation import event_weights, require_whole
from hepqml.errors import InputError
from hepqml.metrics.counting import (
    MIN_BACKGROUND,
    effective_events,
    event_scores,
    group_numbers,
    tail_share,
)

RATES = (0.001, 0.003, 0.01, 0.03, 0.1)  # of the background, above each threshold that is tried
FEW_TOYS = 10  # a p-value that rests on fewer is replaced by a bound


class Excess(NamedTuple):
    """The result of `excess_test`.

    `p_value` and `significance` are global. For each threshold, `rates` is the fraction of the
    background above it, `expected` and `observed` count the data above it, and `local` is its own
    p-value.
    """

    p_value: float
    significance: float
    rates: np.ndarray
    expected: np.ndarray
    observed: np.ndarray
    local: np.ndarray


class ScoreBins(NamedTuple):
    """Falling cuts, and the background above the first, between each two, and below the last."""

    cuts: np.ndarray
    shares: np.ndarray
    counts: np.ndarray  # effective events
    unseen: float  # the share that a heavy event would add, had it fallen into the first bin


def p_values(
    scores: ArrayLike,
    background: ArrayLike,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> np.ndarray:
    """Return each event's chance of so high a score, if it is background.

    No p-value is below 1 / (N + 1), for N effective background events.

    Parameters
    ----------
    scores : float or array
        The scores of the events in question. A larger score is more anomalous.
    background : array of shape (events,)
        The scores of background events that the detector was not fitted on.
    weights, groups : array of shape (events,), optional
        The weights of the background events, and a number that related ones share.

    Examples
    --------
    >>> p_values([2.5, 9], [1, 2, 2, 3])
    array([0.4, 0.2])
    """
    shares = tail_share(scores, background, weights)
    count = effective_events(event_weights(weights, np.size(background)), groups)
    return (1 + count * shares) / (1 + count)


def significance_of(p_value: float) -> float:
    """Return the one-sided Gaussian significance, or 0 for a deficit."""
    return max(0.0, -float(ndtri(p_value)))


def excess_test(
    data: ArrayLike,
    background: ArrayLike,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_toys: int = 20_000,
    random_state: Any = 0,
) -> Excess:
    """Test whether the data have too many high scores, with statistical uncertainties only.

    Given a finite background sample, the true fractions between its thresholds follow a Dirichlet
    distribution; exactly so without weights or ties. Toys draw such fractions, and then data. The
    p-value is the fraction of toys whose smallest local p-value is as small as the data's. Where
    the toys run out, it is Bonferroni's bound. `hepqml.search` adds systematic uncertainties.

    Parameters
    ----------
    data : array of shape (data events,)
        The scores of the data. A larger score is more anomalous.
    background, weights, groups
        As for `p_values`.
    n_toys : int, default 20,000
        The number of toys.
    random_state : int or Generator, default 0
        Seeds the toys.

    Examples
    --------
    >>> background, data = np.random.default_rng(0).normal(size=(2, 10_000))
    >>> excess_test(np.r_[data, np.full(100, 5.0)], background).significance > 5
    True
    """
    found, known = event_scores(data, "data"), event_scores(background, "background")
    require_whole(10 * FEW_TOYS, n_toys=n_toys)
    cuts, shares, counts, unseen = score_bins(known, weights, groups, RATES)
    observed = (found >= cuts[:, None]).sum(axis=1)

    rng = np.random.default_rng(random_state)
    # Each bin is a gamma variable with its mean and variance. The last has one more event, as
    # N events divide a line into N + 1 parts.
    truths = rng.gamma(
        counts + (np.arange(len(counts)) == len(cuts)), shares / counts, (n_toys, len(counts))
    )
    if unseen:
        truths[:, 0] += rng.exponential(unseen, n_toys)
    toys = rng.multinomial(len(found), truths / truths.sum(axis=1, keepdims=True)).cumsum(axis=1)
    tried = np.vstack([observed, toys[:, :-1]]).T
    local = np.array([1 - np.searchsorted(np.sort(row), row) / len(row) for row in tried])
    p_value, own = np.mean(local.min(axis=0) <= local[:, 0].min()), local[:, 0]

    rates, variances = shares.cumsum()[:-1], (shares**2 / counts).cumsum()[:-1]
    if own.min() * n_toys < FEW_TOYS:
        for k in np.flatnonzero(own * n_toys < FEW_TOYS):
            # Far out, the heaviest events decide how fast the probability falls.
            weight = max(variances[k] / rates[k], unseen)
            above, below = (rates[k] + unseen) / weight, (1 - rates[k]) / weight + 1
            more = np.arange(observed[k], len(found) + 1)
            tail = np.exp(logsumexp(betabinom.logpmf(more, len(found), above, below)))
            own[k] = min(tail, FEW_TOYS / n_toys)
        p_value = np.clip(len(cuts) * own.min(), 1e-300, 1)
    return Excess(
        float(p_value), significance_of(p_value), rates, rates * len(found), observed, own
    )


def score_bins(
    scores: np.ndarray, weights: ArrayLike | None, groups: ArrayLike | None, rates: Sequence[float]
) -> ScoreBins:
    """Cut at each of these background efficiencies, unless that leaves too few events in a bin.

    A tail of light events may lack heavy ones only by chance. As in the interval of Fay and Feuer
    (Statistics in Medicine 16, 791), one of its events may therefore be the sample's heaviest.
    """
    above, shares = tail_share(scores, scores, weights), event_weights(weights, len(scores))
    shares, group = shares / shares.sum(), group_numbers(groups, len(scores))
    # Copies have the same group and the same score, and are one heavy event.
    _, event = np.unique(group + len(group) * group_numbers(above, len(group)), return_inverse=True)
    merged = abs(np.bincount(event, shares))[event]
    cuts, bins, ceiling = list[float](), [], np.inf

    def down_to(low: float) -> tuple[float, float]:
        inside = (scores >= low) & ((scores < ceiling) | (not cuts))
        count = effective_events(shares[inside], group[inside])
        return shares[inside].sum(), round(count, 6)

    for rate in rates:
        passing = scores[above <= rate * (1 + 1e-9)]
        if passing.size and (found := down_to(passing.min()))[1] >= MIN_BACKGROUND:
            cuts.append(ceiling := passing.min())
            bins.append(found)
    if not cuts:
        raise InputError(
            f"too few background events to test for an excess: {MIN_BACKGROUND} effective ones "
            f"must lie in the highest {rates[-1]:.0%}"
        )
    first = scores >= cuts[0]
    usual = np.average(merged[first], weights=abs(shares[first]))
    unseen = merged.max() - usual if merged.max() > usual * (1 + 1e-9) else 0.0
    shares, counts = np.transpose([*bins, down_to(-np.inf)])
    return ScoreBins(np.array(cuts), shares, counts, float(unseen))
