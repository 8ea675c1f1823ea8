"""Gradient descent on a circuit's weights."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from tqdm import trange

DECAYS, EPSILON = (0.9, 0.99), 1e-8  # Adam's, as in PennyLane, which the VQC's paper used
BATCH = 256  # events

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # from weights to a value and its gradient


def adam(loss: Loss, weights: np.ndarray, rate: float) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the loss before each step, and the weights after it.

    This is Adam (arXiv:1412.6980), in the form at the end of the paper's section 2.
    """
    mean, square = np.zeros((2, *weights.shape))
    for step in count(1):
        value, slope = loss(weights)
        mean += (1 - DECAYS[0]) * (slope - mean)
        square += (1 - DECAYS[1]) * (slope * slope - square)
        corrected = rate * (1 - DECAYS[1] ** step) ** 0.5 / (1 - DECAYS[0] ** step)
        weights = weights - corrected * mean / (np.sqrt(square) + EPSILON)
        yield value, weights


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
