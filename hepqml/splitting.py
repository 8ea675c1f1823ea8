"""Splits that keep related events together, and classes that weigh the same."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hepqml._support.validation import event_weights
from hepqml.data.events import Events
from hepqml.errors import InputError


def split(groups: np.ndarray, sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """Positions for random, disjoint sets of these sizes. No group is shared between two sets.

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
    """Positions of the events that share no group with any of these sets."""
    return np.flatnonzero(~np.isin(groups, groups[np.concatenate(sets)]))


def halves(groups: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Positions of two random halves that hold every event between them and share no group."""
    (first,) = split(groups, [len(groups) // 2], rng)
    in_first = np.isin(groups, groups[first])
    if in_first.all():
        raise InputError("too few independent events to divide in two")
    return np.flatnonzero(in_first), np.flatnonzero(~in_first)


def held_out(
    groups: np.ndarray, labels: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions of the rest, and of this share of each class: one event at the least."""
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    parts = [r[split(groups[r], [max(1, round(fraction * len(r)))], rng)[0]] for r in classes]
    return unrelated(groups, *parts), np.concatenate(parts)


def balanced(events: Events) -> Events:
    """Those of positive weight, rescaled so that each class sums to half of their number."""
    kept = events.take(event_weights(events.weights, len(events)) > 0)
    weights, labels = event_weights(kept.weights, len(kept)), np.asarray(kept.labels)
    return replace(kept, weights=weights * len(kept) / 2 / np.bincount(labels, weights)[labels])
