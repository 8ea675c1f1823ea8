"""The background and signals that a notebook is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from hepqml._support.validation import event_weights, listed, require_columns
from hepqml.data.events import Events, Origin
from hepqml.data.layouts.single_lepton import FEATURES
from hepqml.data.load import load_events
from hepqml.data.table import spelling
from hepqml.errors import InputError
from hepqml.metrics import effective_events, roc_auc
from hepqml.run.results import verbatim

BACKGROUND, SCRAMBLED = "background", "scrambled"
READ_OPTIONS = ("label", "weight", "key", "layout")


@dataclass(frozen=True)
class Samples:
    """Events under the names that a report gives them."""

    samples: dict[str, Events]

    @property
    def origins(self) -> list[Origin]:
        return [origin for events in self.samples.values() for origin in events.origins]

    @property
    def paths(self) -> list[Path]:
        return [origin.path for origin in self.origins if origin.path]

    def overview(self) -> pd.DataFrame:
        """One row per sample. Unequal weights make the effective number less than the count."""
        rows = []
        for name, events in self.samples.items():
            weights = event_weights(events.weights, len(events))
            rows.append(
                {
                    "sample": name,
                    "source": listed((origin.name for origin in events.origins), 3),
                    "events": len(events),
                    "effective events": round(effective_events(weights)),
                    "removed by selection": sum(origin.removed for origin in events.origins),
                    "missing values": int(events.features.isna().to_numpy().sum()),
                }
            )
        return pd.DataFrame(rows)

    def notes(self) -> str:
        """Markdown that says which events are simulated, and what else their reader must know."""
        simulated = dict.fromkeys(verbatim(o.name) for o in self.origins if o.record)
        lines = [f"These samples are simulated: {', '.join(simulated)}."] if simulated else []
        lines += [f"**{verbatim(o.name)}**: {verbatim(n)}" for o in self.origins for n in o.notes]
        return "\n\n".join(dict.fromkeys(lines))


class Inputs(Samples):
    """A background, and signals with the same columns."""

    @property
    def background(self) -> Events:
        return self.samples[BACKGROUND]

    @property
    def signals(self) -> dict[str, Events]:
        return {name: events for name, events in self.samples.items() if name != BACKGROUND}

    @property
    def has_paper_features(self) -> bool:
        return set(FEATURES) <= set(self.background.features)

    def filled(self, training: np.ndarray) -> Self:
        """Each missing value replaced by its column's median over these background events."""
        medians = self.background.features.iloc[training].quantile(0.5, interpolation="lower")
        if medians.isna().any():
            empty = listed(medians.index[medians.isna()])
            raise InputError(
                f"column {empty} is NaN in every training event; leave it out of `columns`"
            )
        samples = {
            n: replace(e, features=e.features.fillna(medians)) for n, e in self.samples.items()
        }
        return replace(self, samples=samples)


def load_inputs(
    background: Any,
    signals: Sequence[Any],
    read_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Inputs:
    """Of a source with both labels, take label 0 as background and label 1 as signal."""
    read_options = read_options or {}

    def load(source: Any, label: int) -> Events:
        events = load_events(source, **options, **read_options)
        names = listed(origin.name for origin in events.origins)
        # A simulated sample is one process, which can play either part.
        one_process = len(events.origins) == 1 and events.origins[0].record
        if events.labels is not None and not one_process:
            if len(events) and label not in events.labels:
                raise InputError(
                    f"{names} is given as {('background', 'signal')[label]}, but every event read "
                    f"has the label {1 - label}. If so meant, write "
                    f"{{path: ..., label: {label}}}"
                )
            events = events.take(events.labels == label)
        if not event_weights(events.weights, len(events)).sum() > 0:
            raise InputError(f"{names} gives no events, or weights whose sum is not positive")
        return events

    if unknown := read_options.keys() - READ_OPTIONS:
        raise InputError(f"read_options takes {listed(READ_OPTIONS)}, not {listed(unknown)}")
    inputs = Inputs({BACKGROUND: load(background, 0)})
    if inputs.background.features.nunique().max() < 2:
        raise InputError("no feature of the background varies from event to event")
    for source in signals:
        events = load(source, 1)
        name = sample_name(events, {SCRAMBLED, *inputs.samples})
        columns = list(inputs.background.features)
        features = events.features.rename(
            columns={c: spelling(c, columns) or c for c in events.features}
        )
        features = require_columns(features, columns, f"signal {name}", "the background")
        inputs.samples[name] = replace(events, features=features)
    return inputs


def sample_name(events: Events, taken: Collection[str]) -> str:
    stem = Path(events.origins[0].name).stem
    if len(events.origins) > 1:
        stem += f" and {len(events.origins) - 1} more"
    numbered = (f"{stem} ({n})" for n in range(2, len(taken) + 3))
    return stem if stem not in taken else next(name for name in numbered if name not in taken)


def labelled(background: Events, signal: Events) -> Events:
    """Both samples as one, with labels 0 and 1, and with their groups kept apart."""
    parts = (background, signal)
    groups = np.concatenate([2 * events.groups + label for label, events in enumerate(parts)])
    return Events(
        pd.concat([events.features for events in parts], ignore_index=True),
        np.repeat([0, 1], [len(events) for events in parts]),
        np.concatenate([event_weights(events.weights, len(events)) for events in parts]),
        pd.DataFrame({"generator_event": groups}),
    )


def auc_on(events: Events, scores: np.ndarray) -> float:
    return roc_auc(*judged(events, scores))


def judged(events: Events, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The labels, scores and weights, as the metrics take them."""
    return np.asarray(events.labels), scores, events.weights
