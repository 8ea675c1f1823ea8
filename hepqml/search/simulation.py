"""Notebook 09: its simulated events, and how they are divided."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hepqml import study
from hepqml.data.events import Events
from hepqml.data.table import spelling
from hepqml.errors import InputError
from hepqml.scrambling import scramble
from hepqml.search.variations import columns_used
from hepqml.study.samples import BACKGROUND, SCRAMBLED, Samples
from hepqml.study.splits import Parts

DEVELOPMENT = ("higgs", "graviton_125", "a_4l", "h0_tautau")  # AnomalyDetector was tuned on these
SHIPPED = (*DEVELOPMENT, "graviton", "higgs_125", "leptoquark", "hplus_taunu")


def load(
    background: Any,
    signals: Sequence[Any] | None,
    spectator: str | None,
    variations: Mapping[str, Any],
    read_options: Mapping[str, Any],
    **options: Any,
) -> Samples:
    """Load the samples, with the spectator and the other columns that variations need in `meta`."""
    signals = list(SHIPPED) * (background == "sm") if signals is None else signals
    read = partial(study.load_samples, background, read_options=read_options, **options)
    samples = read(signals=signals)
    known = [*samples.background.features, *samples.background.meta]

    def lacking(weights: bool) -> list[str]:
        names = [*filter(None, [spectator]), *columns_used(variations, weights)]
        return [name for name in dict.fromkeys(names) if not spelling(name, known)]

    if lacking(False):
        samples = read(signals=signals, meta=lacking(False))
    if lacking(True) != lacking(False):  # factors on the weight are for the background alone
        samples[BACKGROUND] = read(meta=lacking(True)).background
    if spectator is None:
        return samples
    column = spelling(spectator, list(samples.background.features))
    if samples.background.features.shape[1] == 1 and column:
        raise InputError(f"the spectator {spectator} is the only feature")
    for name, events in samples.items() if column else ():
        meta = events.meta.assign(**{spectator: events.features[column]})
        samples[name] = replace(events, features=events.features.drop(columns=column), meta=meta)
    if spectator not in samples.background.meta.select_dtypes("number"):
        raise InputError(f"the spectator {spectator} must be a column of numbers")
    return samples


def divide(samples: Samples, seed: int) -> Parts:
    """Return training, validation and test events. Scrambled ones stand in for a missing signal."""
    sets = study.divide(samples, rng := np.random.default_rng(seed))
    for each in () if samples.signals else sets:
        events = each.background.take(np.arange(len(each.background) // 4))
        each[SCRAMBLED] = replace(events, features=scramble(events.features, random_state=rng))
    return sets


def joined(first: Events, second: Events) -> Events:
    """Join two parts of the background."""
    meta = pd.concat([first.meta, second.meta], ignore_index=True)
    return replace(study.labelled(first, second), labels=None, meta=meta)
