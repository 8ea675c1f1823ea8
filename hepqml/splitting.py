"""Splits that keep related events together, and classes that weigh the same."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hepqml._support.validation import event_weights
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.weights import training_weights

__all__ = ["halves"]


def split(groups: np.ndarray, sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Return the positions of random sets of these sizes. No two sets share a group.

    Where a set ends inside a group, the rest of that group goes unused.
    """
    names, group = np.unique(groups, return_inverse=True)
    rank = rng.permutation(len(names))[group]
    order = np.argsort(rank, kind="stable")
    ranks, sets, start = rank[order], [], 0
    for size in sizes:
        if start + size > len(order):
            raise InputError(f"{len(order):,} events are too few for sets of {sum(sizes):,} in all")
        sets.append(order[start : start + size])
        start = int(np.searchsorted(ranks, ranks[start + size - 1], side="right"))
    return sets


def unrelated(groups: np.ndarray, *sets: np.ndarray) -> np.ndarray:
    """Return the positions of the events that share no group with any of these sets."""
    return np.flatnonzero(~np.isin(groups, groups[np.concatenate(sets)]))


def halves(groups: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of two random halves, which hold every event and share no group.

    `groups` has a number for each event, as `Events.groups` does. `rng` is a NumPy generator.
    """
    (first,) = split(groups, [len(groups) // 2], rng)
    in_first = np.isin(groups, groups[first])
    if in_first.all():
        raise InputError("too few independent events to divide in two")
    return np.flatnonzero(in_first), np.flatnonzero(~in_first)


def held_out(
    groups: np.ndarray, labels: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Hold out this fraction of each class. Return the positions of the rest, and of that part."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    parts = [r[split(groups[r], [max(1, round(fraction * len(r)))], rng)[0]] for r in classes]
    return unrelated(groups, *parts), np.concatenate(parts)


def balanced(events: Events) -> Events:
    """Return the events with `training_weights`, and without those whose weight is then zero."""
    given = event_weights(events.weights, len(events))
    weights = training_weights(events.features.to_numpy(), given, events.labels)
    return replace(events, weights=weights).take(weights > 0)
