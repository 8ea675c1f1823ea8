"""Notebook 06's events: two normal classes and some kinds of anomaly, as images or as features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hepqml import study
from hepqml.data.events import Events
from hepqml.data.load import load_jet_images
from hepqml.errors import InputError
from hepqml.splitting import split, unrelated
from hepqml.study.samples import sample_name, weights_of

SETS = ("training", "validation", "test")
HELD_OUT = 0.1, 0.3  # the talk's 70 : 30, with the validation events taken from the 70
MIN_EVENTS = 100


@dataclass(frozen=True, eq=False)
class Classes:
    """The events of all samples in one array. The first two samples are the normal classes.

    `table` gives each event's `sample`, `set`, `weight`, `group` and, for jets, `mass`. The
    weights sum to 1 in each set of each sample, so that all samples count equally.
    """

    values: np.ndarray
    table: pd.DataFrame
    names: tuple[str, ...]

    @property
    def normal(self) -> tuple[str, ...]:
        return self.names[:2]

    @property
    def anomalies(self) -> tuple[str, ...]:
        return self.names[2:]

    def others(self, signal: str) -> tuple[str, ...]:
        return tuple(name for name in self.anomalies if name != signal)

    def part(self, names: Sequence[str], which: str) -> pd.DataFrame:
        """Return the rows of `table` for one set of these samples."""
        return self.table[self.table["sample"].isin(names) & (self.table["set"] == which)]

    def labelled(self, background: Sequence[str], signals: Sequence[str], which: str) -> Events:
        """Return one set of these samples, whose feature `row` points into `values`."""
        part = self.part([*background, *signals], which)
        labels = part["sample"].isin(signals).to_numpy(int)
        meta = pd.DataFrame({"generator_event": part.group.to_numpy()})
        return Events(pd.DataFrame({"row": part.index}), labels, part.weight.to_numpy(), meta)

    def overview(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"sample": name, "role": "normal" if name in self.normal else "anomaly"}
            | {which: len(self.part([name], which)) for which in SETS}
            for name in self.names
        )

    def mean_images(self) -> dict[str, np.ndarray]:
        parts = {name: self.part([name], "training") for name in self.names}
        return {name: np.average(self.values[p.index], 0, p.weight) for name, p in parts.items()}

    @classmethod
    def draw(cls, samples: Mapping[str, tuple[Events, np.ndarray]], size: int, seed: int) -> Self:
        """Draw `size` events of each sample, or all that it has, and divide them into the sets."""
        rng, tables, arrays = np.random.default_rng(seed), [], []
        for number, (name, (events, values)) in enumerate(samples.items()):
            require_events(name, min(len(events), size), MIN_EVENTS)
            chosen, groups = rng.permutation(len(events))[:size], events.groups
            held = split(groups[chosen], [round(f * len(chosen)) for f in HELD_OUT], rng)
            for which, at in zip(SETS, (unrelated(groups[chosen], *held), *held), strict=True):
                rows, weights = chosen[at], weights_of(events)[chosen[at]]
                if weights.sum() <= 0:
                    raise InputError(f"the weights of {name}'s {which} events sum to zero or less")
                about = {"sample": name, "set": which, "weight": weights / weights.sum()}
                table = events.meta.filter(["mass"]).reindex(range(len(events))).iloc[rows]
                tables.append(table.assign(**about, group=groups[rows] * len(samples) + number))
                arrays.append(values[rows])
        return cls(np.concatenate(arrays), pd.concat(tables, ignore_index=True), tuple(samples))


def require_events(name: str, count: int, least: int) -> None:
    if count < least:
        raise InputError(f"too few events: {name} gives {count:,}, but {least:,} are needed")


def load_jets(
    classes: Sequence[Any], anomalies: Sequence[Any], size: int, seed: int, **options: Any
) -> tuple[study.Samples, Classes]:
    """Read the jets. Of a source with labels, the first class takes 0, and any other takes 1."""
    if len(classes) != 2 or len(anomalies) < 2:
        raise InputError("jets must name two classes, and anomalies at least two kinds")
    samples: dict[str, tuple[Events, np.ndarray]] = {}
    for number, source in enumerate([*classes, *anomalies]):
        jets = load_jet_images(source, random_state=seed, only_label=min(number, 1), **options)
        meta = jets.meta.assign(generator_event=jets.groups)
        events = Events(meta[[]], None, jets.weights, meta, jets.origins)
        name = sample_name(source, samples)
        rows = np.flatnonzero(jets.images.any(axis=(1, 2)))  # few particles can all miss the image
        require_events(name, len(rows), size if number < 2 else MIN_EVENTS)
        images = jets.images[rows]
        for other, (_, earlier) in samples.items():
            if images.shape[1:] != earlier.shape[1:]:
                sizes = f"{other} has {earlier.shape[1:]} pixels and {name} has {images.shape[1:]}"
                raise InputError(f"all images must have the same size, but {sizes}")
            if np.array_equal(images[:MIN_EVENTS], earlier[:MIN_EVENTS]):
                raise InputError(f"{other} and {name} are the same jets")
        samples[name] = events.take(rows), images
    shown = study.Samples({name: events for name, (events, _) in samples.items()})
    return shown, Classes.draw(samples, size, seed)


def from_features(samples: study.Samples, column: str, size: int, seed: int) -> Classes:
    """Take the background's two commonest values of this column as the normal classes."""
    background = samples.background
    table = background.features if column in background.features else background.meta
    if column not in table or table[column].nunique() < 2:
        raise InputError(f"the background needs a column {column} with two values, as its classes")
    names = table[column].value_counts().index[:2]
    normal = {str(name): background.take((table[column] == name).to_numpy()) for name in names}
    if shared := normal.keys() & samples.signals.keys():
        raise InputError(f"{min(shared)} is the name of both a normal class and a signal")
    tables = {
        name: (events, events.features.drop(columns=column, errors="ignore").to_numpy())
        for name, events in (normal | samples.signals).items()
    }
    drawn = Classes.draw(tables, size, seed)
    training = drawn.values[drawn.part(drawn.normal, "training").index]
    medians = pd.DataFrame(training).median().fillna(0)
    np.copyto(drawn.values, medians, where=np.isnan(drawn.values))
    return drawn
