"""Notebook 06's samples: two normal classes and then the anomalies, as images or as features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hepqml.data.events import Events
from hepqml.data.load import load_jet_images
from hepqml.errors import InputError
from hepqml.study.samples import Samples, sample_name, with_meta

COMPARED = 100  # the first images, by which a source that is named twice is recognised


class Grouped(Events):
    """Events whose groups are on record, so that their many features need not be compared."""

    @property
    def groups(self) -> np.ndarray:
        return pd.factorize(self.meta.generator_event)[0]


def load_jets(
    classes: Sequence[Any], anomalies: Sequence[Any], size: int, **options: Any
) -> tuple[Samples, tuple[int, ...]]:
    """Return samples whose features are the pixels, and the shape of an image.

    Of a source with labels, the first class takes label 0, and any other takes label 1.
    """
    if len(classes) != 2 or len(anomalies) < 2:
        raise InputError("jets must name two classes, and anomalies at least two kinds")
    samples, shapes = Samples(), {}
    for number, source in enumerate([*classes, *anomalies]):
        jets = load_jet_images(source, only_label=min(number, 1), **options)
        name, meta = sample_name(source, samples), jets.meta.assign(generator_event=jets.groups)
        pixels = pd.DataFrame(jets.images.reshape(len(jets), -1), copy=False)
        hit = np.flatnonzero(jets.images.any(axis=(1, 2)))  # a few particles can all miss the image
        events = Grouped(pixels, None, jets.weights, meta, jets.origins).take(hit)
        if number < 2 and len(events) < size:
            raise InputError(f"too few events: {name} gives {len(events):,}, and needs {size:,}")
        for other, earlier in samples.items():
            if events.features[:COMPARED].equals(earlier.features[:COMPARED]):
                raise InputError(f"{other} and {name} are the same jets")
        samples[name], shapes[name] = events, jets.images.shape[1:]
    if len(set(shapes.values())) > 1:
        raise InputError(f"all images must have the same size, but their pixels are {shapes}")
    return samples, shapes[name]


def with_classes(samples: Samples, column: str) -> Samples:
    """Take the background's two commonest values of this column as the normal classes."""
    if len(samples.signals) < 2:
        raise InputError("leaving one out needs at least two table_signals")
    background = samples.background
    table = background.features if column in background.features else background.meta
    if column not in table or table[column].nunique() < 2:
        raise InputError(f"the background needs a column {column} with two values, as its classes")
    names = table[column].value_counts().index[:2]
    normal = {str(name): background.take((table[column] == name).to_numpy()) for name in names}
    if shared := normal.keys() & samples.signals.keys():
        raise InputError(f"{min(shared)} is the name of both a normal class and a signal")

    def without_column(events: Events) -> Events:
        features = events.features.drop(columns=column, errors="ignore")
        return replace(with_meta(events, generator_event=events.groups), features=features)

    return Samples({name: without_column(e) for name, e in (normal | samples.signals).items()})
