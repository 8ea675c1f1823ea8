"""Notebook 06's events: normal classes and kinds of anomaly, as images or as features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hepqml._support.validation import event_weights
from hepqml.data.events import Events, JetImages
from hepqml.data.load import load_jet_images
from hepqml.errors import InputError
from hepqml.splitting import split, unrelated
from hepqml.studies.inputs import Inputs, Samples, sample_name

TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1  # the talk's 70:30, with validation taken from the 70
MIN_EVENTS = 100


class Part(NamedTuple):
    """Events of one population, or of several that weigh the same."""

    values: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    mass: np.ndarray
    labels: np.ndarray  # which of those populations each is from


@dataclass(frozen=True)
class Populations:
    """The first two are the normal classes, and the rest anomalies."""

    sets: dict[str, dict[str, Part]]  # by population; then training, validation and test

    @property
    def normal(self) -> tuple[str, ...]:
        return tuple(self.sets)[:2]

    @property
    def anomalous(self) -> tuple[str, ...]:
        return tuple(self.sets)[2:]

    def joined(self, names: Sequence[str], which: str) -> Part:
        parts = [self.sets[name][which] for name in names]
        alike = [
            p._replace(
                weights=p.weights / p.weights.sum(),
                groups=p.groups * len(parts) + number,
                labels=p.labels + number,
            )
            for number, p in enumerate(parts)
        ]
        return Part(*map(np.concatenate, zip(*alike, strict=True)))

    def overview(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"sample": name, "role": "normal" if name in self.normal else "anomaly"}
            | {which: len(part.values) for which, part in sets.items()}
            for name, sets in self.sets.items()
        )

    @classmethod
    def draw(
        cls, samples: dict[str, tuple[Events, np.ndarray]], size: int, seed: int, exact: bool
    ) -> Self:
        """`size` events of each, or all that it has. `exact` demands them of the normal classes."""
        rng, sets = np.random.default_rng(seed), {}
        for number, (name, (events, values)) in enumerate(samples.items()):
            least = max(size if exact and number < 2 else 0, MIN_EVENTS)
            if min(len(events), size) < least:
                raise InputError(
                    f"too few events: {name} gives {min(len(events), size):,}, "
                    f"but {least:,} are needed"
                )
            chosen = rng.permutation(len(events))[:size]
            groups = events.groups[chosen]
            sizes = [round(share * len(chosen)) for share in (VALIDATION_SHARE, TEST_SHARE)]
            held = split(groups, sizes, rng)
            weights = event_weights(events.weights, len(events))
            mass = np.asarray(events.features.get("mass", np.full(len(events), np.nan)))
            whole = Part(values, weights, events.groups, mass, np.zeros(len(events), int))
            rows = zip(
                ("training", "validation", "test"), (unrelated(groups, *held), *held), strict=True
            )
            sets[name] = {which: Part(*(a[chosen[at]] for a in whole)) for which, at in rows}
        return cls(sets)


def load_jets(
    classes: Sequence[Any], anomalies: Sequence[Any], size: int, seed: int, **options: Any
) -> tuple[Samples, Populations]:
    """Of a source with both labels, the first class takes label 0, and any other label 1."""
    if len(classes) != 2 or not anomalies:
        raise InputError("jets must name two classes, and anomalies at least one kind")
    samples: dict[str, tuple[Events, np.ndarray]] = {}
    loaded: dict[str, JetImages] = {}
    for number, source in enumerate([*classes, *anomalies]):
        if str(source) not in loaded:
            loaded[str(source)] = load_jet_images(source, random_state=seed, **options)
        jets = loaded[str(source)]
        events = Events(jets.meta[["mass", "pt"]], None, jets.weights, jets.meta, jets.origins)
        mixed = jets.labels is not None and len(np.unique(jets.labels)) > 1
        if not mixed and source in [*classes, *anomalies][:number]:
            raise InputError(f"{jets.origins[0].name} is named twice, but does not have two labels")
        rows = np.asarray(jets.labels == min(number, 1)) if mixed else np.ones(len(jets), bool)
        rows &= jets.images.any(axis=(1, 2))  # a jet's few particles can all miss its image
        samples[sample_name(events, samples)] = events.take(rows), jets.images[rows]
    shown = Samples({name: events for name, (events, _) in samples.items()})
    return shown, Populations.draw(samples, size, seed, exact=True)


def from_features(inputs: Inputs, column: str, size: int, seed: int) -> Populations:
    """The normal classes are the background's two commonest values of this column."""
    background = inputs.background
    table = background.features if column in background.features else background.meta
    if column not in table or table[column].nunique() < 2:
        raise InputError(f"the background needs a column {column} with two values, as its classes")
    names = table[column].value_counts().index[:2]
    samples = {str(name): background.take((table[column] == name).to_numpy()) for name in names}
    tables = {
        name: (events, events.features.drop(columns=column, errors="ignore").to_numpy())
        for name, events in (samples | inputs.signals).items()
    }
    drawn = Populations.draw(tables, size, seed, exact=False)
    medians = pd.DataFrame(drawn.joined(drawn.normal, "training").values).median().fillna(0)
    for part in (part for sets in drawn.sets.values() for part in sets.values()):
        np.copyto(part.values, medians, where=np.isnan(part.values))
    return drawn
