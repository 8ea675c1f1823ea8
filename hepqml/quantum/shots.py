"""The counts that a finite number of shots gives, drawn alike on every processor.

NumPy's binomial and multinomial draws take a varying amount of random numbers, so the last bit of
one probability can change every later count. Here each count takes exactly one uniform number.
"""

import math
from typing import Any

import numpy as np

from hepqml._support.jit import njit


def shot_counts(probabilities: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """Draw multinomial counts. Each row holds exclusive outcomes, which sum to 1 or less."""
    uniforms, counts = rng.random(probabilities.shape), np.empty(probabilities.shape, np.int64)
    left, remaining = np.full(len(counts), shots), np.ones(len(counts))
    for outcome, probability in enumerate(probabilities.T):
        conditional = probability / np.maximum(remaining, 1e-12)
        counts[:, outcome] = _binomials(conditional, left, uniforms[:, outcome].copy())
        left, remaining = left - counts[:, outcome], remaining - probability
    return counts


def sample_kernel(K: np.ndarray, X: np.ndarray, Y: np.ndarray, shots: int, seed: int) -> None:
    """Replace each entry of K(X, Y) by the frequency of that many shots.

    The draw depends only on the seed and the two events. So the matrix is symmetric, and an
    event's score does not depend on which other events are scored with it.
    """
    keys, trials = [], np.full(len(Y), shots)
    for events in (X, Y):
        key: Any = np.full(len(events), seed, np.uint64)
        # Single precision hides the last bits, in which processors differ. Adding 0 removes -0.
        for column in (events.T.astype(np.float32) + 0).view(np.uint32):
            key = _mixed(key ^ column)
        keys.append(key)
    for row, key in zip(K, keys[0], strict=True):
        row[:] = _binomials(row, trials, (_mixed(key + keys[1]) >> 11) / 2.0**53) / shots


def _mixed(key: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64 (Steele, Lea and Flood, OOPSLA 2014)."""
    key = key + 0x9E3779B97F4A7C15
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9
    key = (key ^ key >> 27) * 0x94D049BB133111EB
    return np.asarray(key ^ key >> 31)


@njit
def _binomials(probabilities: np.ndarray, trials: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Subtract each count's probability, from the mean outwards, until the uniform is spent."""
    counts = np.empty(len(trials), np.int64)
    for i in range(len(trials)):
        n, p = trials[i], min(max(probabilities[i], 1e-300), 1 - 1e-16)
        # Any start is exact. An offset of 0 or 1/2 would put round probabilities on an edge.
        counts[i] = low = high = int(n * p + 0.4142)
        choices = math.lgamma(n + 1) - math.lgamma(low + 1) - math.lgamma(n - low + 1)
        below = above = math.exp(choices + low * math.log(p) + (n - low) * math.log1p(-p))
        left, odds = uniforms[i] - above, p / (1 - p)
        while left > 0 and above + below > 1e-20:
            above *= (n - high) * odds / (high + 1)
            below *= low / ((n - low + 1) * odds)
            low, high = low - 1, high + 1
            if left <= above + below:
                counts[i] = high if left <= above else low
            left -= above + below
    return counts
