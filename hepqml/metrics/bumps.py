"""The inclusive search for a bump in a histogram: BumpHunter (Choudalakis, arXiv:1101.0390)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, pdtr

from hepqml.errors import InputError

TOYS_AT_ONCE = 20_000


class BumpHunt(NamedTuple):
    """The result of `bump_hunt`.

    Attributes
    ----------
    local_p_value
        The Poisson probability of at least the count in the most significant window.
    p_value
        The probability that any window is as significant. It is at least 1 / (n_toys + 1).
    window
        The first bin of the most significant window, and one past its last bin.
    """

    local_p_value: float
    p_value: float
    window: tuple[int, int]


def bump_hunt(
    counts: ArrayLike,
    expected: ArrayLike,
    widths: int | Sequence[int],
    n_toys: int = 10_000,
    random_state: Any = None,
) -> BumpHunt:
    """Find the run of bins with the most significant excess, and its global p-value.

    Parameters
    ----------
    counts
        The observed number of events in each bin.
    expected
        The expected background in each bin, which is taken as exact. Windows in which nothing is
        expected are left out.
    widths
        The numbers of bins in a window. Every position of each width is tried.
    n_toys
        The number of pseudo-experiments for the global p-value.
    random_state
        Their seed.

    Examples
    --------
    >>> bump_hunt([10, 9, 25, 24, 11], [10] * 5, widths=[1, 2, 3], random_state=0).window
    (2, 4)
    """
    observed, mean, sizes = np.asarray(counts, float), np.asarray(expected, float), np.ravel(widths)
    if observed.ndim != 1 or observed.shape != mean.shape:
        raise InputError("counts and expected must each hold one number for every bin")
    if not np.isfinite([observed, mean]).all() or (observed % 1).any() or (observed < 0).any():
        raise InputError("counts must be whole numbers, not sums of weights, and expected finite")
    if (mean < 0).any() or not mean.any() or n_toys < 1:
        raise InputError("expected must not be negative or all zero, and n_toys must be at least 1")
    first, last = np.flatnonzero(mean)[[0, -1]]
    span = last + 1 - first
    if not len(sizes) or not np.isin(sizes, np.arange(1, span + 1)).all():
        raise InputError(f"widths must be whole numbers of bins from 1 to {span}")
    windows = [(low, low + w) for w in sizes.astype(int) for low in range(first, last + 2 - w)]
    low, high = np.array(windows).T
    background = np.array([mean[a:b].sum() for a, b in windows])

    def local_p(events: np.ndarray) -> np.ndarray:
        is_excess = (events > background) & (background > 0)
        return np.where(is_excess, gammainc(np.maximum(events, 1), background), 1.0)

    total = np.r_[0, observed.cumsum()]
    local = local_p(total[high] - total[low])
    best = local.argmin()
    # Bisect for the least count that is as significant in each window. Toys then only compare.
    too_few, enough = np.full(len(low), -1), np.full(len(low), 2**52)
    while (enough - too_few > 1).any():
        middle = (too_few + enough + 1) // 2
        passes = local_p(middle) <= local[best] * (1 + 1e-9)
        too_few, enough = np.where(passes, too_few, middle), np.where(passes, middle, enough)
    rng, as_significant = np.random.default_rng(random_state), 0
    for done in range(0, n_toys, TOYS_AT_ONCE):
        toys = np.zeros((len(mean) + 1, min(TOYS_AT_ONCE, n_toys - done)), np.int64)
        for position, value in enumerate(mean):
            toys[position + 1] = toys[position] + poisson(value, toys.shape[1], rng)
        reached = np.zeros(toys.shape[1], bool)
        for a, b, least in zip(low, high, enough, strict=True):
            reached |= toys[b] - toys[a] >= least
        as_significant += int(reached.sum())
    p_value = (as_significant + 1) / (n_toys + 1)
    return BumpHunt(float(local[best]), p_value, (int(low[best]), int(high[best])))


def poisson(mean: float, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw how often each count occurs, and shuffle. That is faster than a draw for each toy."""
    reach = 8 * mean**0.5 + 20
    counts = np.arange(int(max(mean - reach, 0)), int(mean + reach))
    if len(counts) > size:
        return rng.poisson(mean, size)
    chances = np.diff(pdtr(counts, mean), prepend=0).clip(0)
    return rng.permutation(np.repeat(counts, rng.multinomial(size, chances)))
