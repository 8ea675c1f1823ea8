"""Is the data's share of high scores more than the background's? Only the shapes are compared."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtri
from scipy.stats import betabinom

from hepqml._support.validation import event_weights
from hepqml.errors import InputError
from hepqml.metrics.counting import MIN_BACKGROUND, effective_events, tail_share

RATES = (0.001, 0.003, 0.01, 0.03, 0.1)  # of the background, above each threshold that is tried
FEW_TOYS = 10


class Excess(NamedTuple):
    p_value: float  # of an excess as striking at any of the thresholds
    significance: float
    rates: np.ndarray  # and for each threshold:
    expected: np.ndarray
    observed: np.ndarray
    local: np.ndarray  # its own p-value


def p_values(
    scores: ArrayLike, background: ArrayLike, weights: ArrayLike | None = None
) -> np.ndarray:
    """Each event's chance of so high a score, if it is background. None is below 1 / (N + 1)."""
    count = effective_events(event_weights(weights, np.size(background)))
    return (1 + count * tail_share(scores, background, weights)) / (1 + count)


def excess_test(
    data: ArrayLike,
    background: ArrayLike,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_toys: int = 20_000,
    random_state: Any = 0,
) -> Excess:
    """From the scores of data, and of background events that the detector was not fitted on.

    Given a finite background sample, the true shares between its thresholds follow a Dirichlet
    distribution; exactly so without weights or ties. Toys draw such shares, and then data. The
    p-value is the share of toys whose smallest local p-value is as small as the data's. Where
    toys run out, it is Bonferroni's bound.
    """
    found, known = np.asarray(data, dtype=float), np.asarray(background, dtype=float)
    if not found.size or np.isnan(found).any() or np.isnan(known).any():
        raise InputError("a test for an excess needs data, and scores that are not NaN")
    cuts, shares, counts = thresholds(known, event_weights(weights, len(known)), groups)
    observed = (found >= cuts[:, None]).sum(axis=1)

    rng = np.random.default_rng(random_state)
    # Each bin is a gamma variable with its mean and variance. The last has one more event, as
    # N events divide a line into N + 1 parts.
    truths = rng.gamma(
        counts + (np.arange(len(counts)) == len(cuts)), shares / counts, (n_toys, len(counts))
    )
    toys = rng.multinomial(len(found), truths / truths.sum(axis=1, keepdims=True)).cumsum(axis=1)
    tried = np.vstack([observed, toys[:, :-1]]).T
    local = np.array([1 - np.searchsorted(np.sort(row), row) / len(row) for row in tried])
    p_value, own = np.mean(local.min(axis=0) <= local[:, 0].min()), local[:, 0]

    rates, variances = shares.cumsum()[:-1], (shares**2 / counts).cumsum()[:-1]
    if own.min() * n_toys < FEW_TOYS:
        for k in np.flatnonzero(own * n_toys < FEW_TOYS):
            above, more = rates[k] ** 2 / variances[k], np.arange(observed[k], len(found) + 1)
            own[k] = np.exp(
                logsumexp(betabinom.logpmf(more, len(found), above, above / rates[k] - above + 1))
            )
        p_value = np.clip(len(cuts) * own.min(), 1e-300, 1)
    significance = max(0.0, -float(ndtri(p_value)))
    return Excess(float(p_value), significance, rates, rates * len(found), observed, own)


def thresholds(
    scores: np.ndarray, weights: np.ndarray, groups: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Falling cuts, and the share and effective events above the first, between, and below."""
    rates, weights = tail_share(scores, scores, weights), weights / weights.sum()
    group = np.arange(len(scores)) if groups is None else np.unique(groups, return_inverse=True)[1]
    cuts, bins, ceiling = list[float](), [], np.inf
    # A tail of light events may lack heavy ones only by chance. So a bin counts for no more events
    # than it would hold of the weight that makes up most of the sum.
    typical = weights @ weights / abs(weights).sum()

    def down_to(low: float) -> tuple[float, float]:
        inside = (scores >= low) & (scores < ceiling)
        sums = np.bincount(group[inside], weights[inside])
        return sums.sum(), round(min(effective_events(sums), sums.sum() / typical), 6)

    for rate in RATES:
        cut = scores[rates <= rate * (1 + 1e-9)].min(initial=np.inf)
        if (found := down_to(cut))[1] >= MIN_BACKGROUND:
            cuts.append(ceiling := cut)
            bins.append(found)
    if not cuts:
        raise InputError(
            f"too few background events to test for an excess: {MIN_BACKGROUND} effective ones "
            f"must lie in the highest {RATES[-1]:.0%}"
        )
    shares, counts = np.transpose([*bins, down_to(-np.inf)])
    return np.array(cuts), shares, counts
