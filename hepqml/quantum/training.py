"""Gradient descent on a circuit's weights."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from tqdm import trange

from hepqml._support.jit import njit

DECAYS, EPSILON = (0.9, 0.99), 1e-8  # Adam's, as in PennyLane, which the VQC's paper used
BATCH = 256  # events

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # from weights to a value and its gradient


def adam(loss: Loss, weights: np.ndarray, rate: float) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the loss before each step, and the weights after it.

    This is Adam (arXiv:1412.6980), in the form at the end of the paper's section 2.
    """
    moments = np.zeros((2, weights.size))
    for step in count(1):
        value, slope = loss(weights)
        corrected = rate * (1 - DECAYS[1] ** step) ** 0.5 / (1 - DECAYS[0] ** step)
        weights = weights.copy()
        _descend(weights.ravel(), slope.ravel(), moments, corrected)
        yield value, weights


@njit
def _descend(weights: np.ndarray, slope: np.ndarray, moments: np.ndarray, rate: float) -> None:
    for k in range(len(weights)):
        moments[0, k] += (1 - DECAYS[0]) * (slope[k] - moments[0, k])
        moments[1, k] += (1 - DECAYS[1]) * (slope[k] * slope[k] - moments[1, k])
        weights[k] -= rate * moments[0, k] / (np.sqrt(moments[1, k]) + EPSILON)


def train(
    loss: Loss, weights: np.ndarray, rate: float, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last weights, and the loss before each step."""
    descent = adam(loss, weights, rate)
    losses, path = zip(*(next(descent) for _ in progress(steps)), strict=True)
    return path[-1], np.array(losses)


def progress(steps: int) -> Iterator[int]:
    """Count from 1, with a progress bar if that takes long."""
    return iter(trange(1, steps + 1, delay=3, leave=False, unit="step"))


def batch(event_weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the events for one step, all if they are few, and their fractions of its weight."""
    fractions = event_weights / event_weights.sum()
    if len(fractions) <= BATCH:
        return np.arange(len(fractions)), fractions
    return rng.choice(len(fractions), BATCH, p=fractions), np.full(BATCH, 1 / BATCH)
