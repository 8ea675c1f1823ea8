"""The compiled loops of `CWoLaClassifier`. A box is a pair of bin edges for each feature."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hepqml._support.jit import njit

PSEUDO_EVENTS = np.float32(1.5)  # added to both counts, so that a few events are weak evidence
STRONG_EVIDENCE = np.float32(8)  # beyond it the evidence is compressed, to keep several boxes
RARE_FRACTION = 0.005  # a box loses one unit of evidence for each such fraction of the events,
MOST_PENALTY = np.float32(8)  # but no more than this


@njit(nogil=True, cache=True)
def digitize(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return bins of shape (features, events). Counting edges is vectorised, unlike a search."""
    bins = np.zeros(values.shape[::-1], np.uint8)
    for feature, row in enumerate(bins):
        for first in range(0, len(row), 1024):
            column, part = values[first : first + 1024, feature].copy(), row[first : first + 1024]
            for edge in edges[feature]:
                for event in range(len(part)):
                    part[event] += column[event] > edge
    return bins


@njit(nogil=True, cache=True)
def bits_below(bins: np.ndarray, n_edges: int) -> np.ndarray:
    """Return, for each feature and edge, words with one bit for each event below that edge."""
    below = np.zeros((len(bins), n_edges, (bins.shape[1] + 63) // 64), np.uint64)
    for feature, row in enumerate(bins):
        for event, number in enumerate(row):
            below[feature, number + 1, event >> 6] |= np.uint64(1) << np.uint64(event & 63)
        for edge in range(1, n_edges):
            below[feature, edge] |= below[feature, edge - 1]
    return below


@njit(nogil=True, cache=True, fastmath=True)
def evidence(observed: np.float32, expected: np.float32, scale: np.float32) -> np.float32:
    """Return Z²/2 for an excess, from the square roots of the counts, whose variance is fixed."""
    excess = np.sqrt(observed + PSEUDO_EVENTS) - np.sqrt(expected + PSEUDO_EVENTS)
    value = scale * max(excess, np.float32(0)) ** 2
    compressed = np.float32(2) * np.sqrt(value * STRONG_EVIDENCE) - STRONG_EVIDENCE
    return compressed if value > STRONG_EVIDENCE else value  # type: ignore[no-any-return]


@njit(nogil=True, cache=True)
def count_inside(
    bins: np.ndarray, target: np.ndarray, weights: np.ndarray, inside: np.ndarray, n_edges: int
) -> np.ndarray:
    """Return each class's weight below each edge, for the events whose bits are set."""
    counts = np.zeros((2, n_edges), np.float32)
    for word, bits in enumerate(inside):
        remaining = bits
        while remaining:
            event = 64 * word + np.int64(trailing_zeros(remaining))
            counts[target[event], bins[event] + 1] += weights[event]
            remaining &= remaining - np.uint64(1)
    for edge in range(1, n_edges):
        counts[0, edge] += counts[0, edge - 1]
        counts[1, edge] += counts[1, edge - 1]
    return counts


@njit(nogil=True, cache=True, fastmath=True)
def best_boxes(
    bins: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    below: np.ndarray,
    log_prior: np.ndarray,
    gumbel: np.ndarray,
    boxes: np.ndarray,
    n_sweeps: int,
) -> np.ndarray:
    """Run a Gibbs chain from each of `boxes`, and replace it with the best box of its chain.

    `below[feature, edge]` has one bit for each event below that edge. The result holds each
    box's log posterior, and its observed and expected counts.
    """
    n_features, n_edges, n_words = below.shape
    everything = below[0, -1]
    uncut = [count_inside(row, target, weights, everything, n_edges) for row in bins]
    ratio = uncut[0][1, -1] / uncut[0][0, -1]
    scale, rarity = np.float32(2 / (1 + ratio)), np.float32(1 / (RARE_FRACTION * uncut[0][1, -1]))
    found, values = np.full((len(boxes), 3), -1e30), np.empty(n_edges, np.float32)
    for chain in range(len(boxes)):
        box = boxes[chain].copy()
        for step in range(n_sweeps * n_features):
            feature = (chain + step) % n_features
            box[feature, 0], box[feature, 1] = 0, n_edges - 1
            inside, others, is_cut = everything.copy(), -log_prior[0, -1], False
            for other, (low, high) in enumerate(box):
                others += log_prior[low, high]
                if high - low < n_edges - 1:
                    is_cut, under, over = True, below[other, low], below[other, high]
                    for word in range(n_words):
                        inside[word] &= over[word] & ~under[word]
            counts = uncut[feature]
            if is_cut:
                counts = count_inside(bins[feature], target, weights, inside, n_edges)
            observed, expected = counts[1], ratio * counts[0]
            # The largest value after Gumbel noise is a draw from the conditional posterior.
            noise = gumbel[37 * (chain * n_sweeps * n_features + step) % (len(gumbel) // 2) :]
            top, chosen = -1e30, 0.0
            for low in range(n_edges - 1):
                for high in range(n_edges):  # a whole row, since that is vectorised
                    events = abs(observed[high] - observed[low])
                    values[high] = evidence(events, abs(expected[high] - expected[low]), scale)
                    values[high] += log_prior[low, high] - min(events * rarity, MOST_PENALTY)
                for high in range(low + 1, n_edges):
                    if values[high] + noise[low * n_edges + high] > top:
                        top, chosen = values[high] + noise[low * n_edges + high], values[high]
                        box[feature, 0], box[feature, 1] = low, high
            if chosen + others > found[chain, 0]:
                low, high = box[feature]
                found[chain, 0], found[chain, 1] = chosen + others, observed[high] - observed[low]
                found[chain, 2] = expected[high] - expected[low]
                boxes[chain] = box
    return found


@njit(nogil=True, cache=True, fastmath=True)
def weighted_membership(bins: np.ndarray, membership: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Sum over boxes the vote times the product over features of membership[feature, bin, box]."""
    scores, terms = np.empty(bins.shape[1]), np.empty_like(votes)
    for event in range(len(scores)):
        for box in range(len(votes)):
            terms[box] = votes[box]
        for feature in range(len(bins)):
            row = membership[feature, bins[feature, event]]
            for box in range(len(votes)):
                terms[box] *= row[box]
        scores[event] = terms.sum()
    return scores
