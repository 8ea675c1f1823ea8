"""The background and the signals that a study is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from typing import Any, Self

import numpy as np
import pandas as pd

from hepqml._support.validation import event_weights, listed, require_columns
from hepqml.data.events import Events, Origin, reading_notes
from hepqml.data.load import load_events
from hepqml.data.sources import name_of
from hepqml.data.table import spelling
from hepqml.errors import InputError
from hepqml.metrics import effective_events
from hepqml.run.results import Results, verbatim

BACKGROUND, SCRAMBLED = "background", "scrambled"
Named = Events | Mapping[str, Events]
READ_OPTIONS = ("label", "weight", "key", "layout", "define", "missing")


class Samples(dict[str, Events]):
    """A dictionary of events by sample name.

    Parameters
    ----------
    samples : dict of Events
        The background comes first, and then each signal.
    """

    def __init__(self, samples: Mapping[str, Events] | None = None) -> None:
        super().__init__(samples or {})

    @property
    def background(self) -> Events:
        """The background events."""
        return next(iter(self.values()))

    @property
    def signals(self) -> dict[str, Events]:
        """Every sample except the background."""
        return dict(islice(self.items(), 1, None))

    @property
    def origins(self) -> list[Origin]:
        """The files and shipped samples that the events were read from."""
        return [origin for events in self.values() for origin in events.origins]

    def joined(self, backgrounds: Sequence[str], signals: Sequence[str]) -> Events:
        """Join the samples that `backgrounds` and `signals` name, so that each counts the same."""
        first, second = ({name: self[name] for name in names} for names in (backgrounds, signals))
        return labelled(first, second, equal=True)

    def describe(self, results: Results) -> None:
        """Say in `results` what the events are and how they were read, and record the checksums."""
        results.data(origin.path for origin in self.origins if origin.path)
        lines = [
            f"**{verbatim(o.name)}** is simulated: {verbatim(o.record['description'].rstrip('.'))}."
            for o in self.origins
            if o.record
        ]
        lines += map(verbatim, reading_notes(self.origins))
        results.text("\n".join(f"- {line}" for line in dict.fromkeys(lines)))
        if (columns := self.background.features.columns).inferred_type == "string":  # not pixels
            results.text(f"The features are {verbatim(listed(columns, 30))}.")

    def report(self, results: Results, name: str = "samples") -> None:
        """Show the samples' sizes in `results`, as the table `name`, and `describe` them."""
        overview = pd.DataFrame(
            {
                "sample": sample,
                "source": listed((origin.name for origin in events.origins), 3),
                "events": len(events),
                "effective events": round(effective_events(weights_of(events), events.groups)),
                "removed by selection": sum(origin.removed for origin in events.origins),
                "missing values": int(events.features.isna().to_numpy().sum()),
            }
            for sample, events in self.items()
        )
        caption = (
            "The samples. Unequal weights, and related events such as copies, lower a sample's "
            "statistical power to that of a smaller, independent one: its effective events."
        )
        results.table(name, overview, caption=caption)
        self.describe(results)

    def filled(self, training: np.ndarray) -> Self:
        """Return the samples with each missing value replaced by the median of its column.

        Parameters
        ----------
        training : array of int
            The positions of the background events from which the medians are taken.
        """
        medians = self.background.features.iloc[training].quantile(0.5, interpolation="lower")
        if empty := listed(medians.index[medians.isna()]):
            raise InputError(f"column {empty} has no value in training; leave it out of `columns`")
        gaps = {name: e for name, e in self.items() if e.features.isna().any(axis=None)}
        filled = {name: replace(e, features=e.features.fillna(medians)) for name, e in gaps.items()}
        return type(self)(self | filled)


def load_samples(
    background: Any,
    signals: Sequence[Any] = (),
    read_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Samples:
    """Read a background and its signals, and check that they have the same features.

    A feature that gives the label away is an error, unless `columns` names it.

    Parameters
    ----------
    background : source
        Anything that `hepqml.load_events` reads. If it has labels, label 0 is taken.
    signals : list of sources
        One source for each signal. If it has labels, label 1 is taken.
    read_options : dict, optional
        `label`, `weight`, `key`, `layout`, `define` and `missing`, as a notebook receives them.
    **options
        Further options of `hepqml.load_events`, such as `columns`, `cut` and `max_events`.

    Examples
    --------
    >>> list(load_samples("sm", ["higgs"], max_events=500))
    ['background', 'higgs']
    """
    if unknown := (read_options or {}).keys() - READ_OPTIONS:
        raise InputError(f"read_options takes {listed(READ_OPTIONS)}, not {listed(unknown)}")
    if not isinstance(signals, list | tuple):
        raise InputError("signals must be a list, with one source for each signal")
    options |= read_options or {}
    samples = Samples({BACKGROUND: _load_class(background, 0, options)})
    columns = list(samples.background.features)
    if samples.background.features.nunique().max() < 2:
        raise InputError("no feature of the background varies from event to event")
    for source in signals:
        events = _load_class(source, 1, options)
        name = sample_name(source, {SCRAMBLED, *samples})
        features = events.features.rename(columns=lambda c: spelling(c, columns) or c)
        features = require_columns(features, columns, f"signal {name}", "the background")
        if not options.get("columns"):
            _refuse_labels(samples.background.features, features, name)
        samples[name] = replace(events, features=features)
    return samples


def _load_class(source: Any, label: int, options: Mapping[str, Any]) -> Events:
    events = load_events(source, only_label=label, **options)
    if not weights_of(events).sum() > 0:
        raise InputError(f"{name_of(source)} gives no events, or weights whose sum is not positive")
    return events


def _refuse_labels(background: pd.DataFrame, signal: pd.DataFrame, name: str) -> None:
    """Stop if a column is constant in the background, and marks the events of this signal."""
    for column in background.columns[background.min() == background.max()]:
        constant, values = background[column].min(), signal[column].dropna()
        differs = values != constant
        if differs.any() and (differs.all() or values.nunique() <= 2):
            raise InputError(
                f"column {column} is always {constant:g} in the background, but not in the signal "
                f"{name}, so it looks like a label. Give `columns` without it, or name it in "
                "`columns` if it really is a measured feature"
            )


def sample_name(source: Any, taken: Collection[str]) -> str:
    """Name a sample after its source, with a number if that name is taken."""
    stem = name_of(source)
    numbered = (f"{stem} ({n})" for n in range(2, len(taken) + 3))
    return stem if stem not in taken else next(name for name in numbered if name not in taken)


def weights_of(events: Events) -> np.ndarray:
    return event_weights(events.weights, len(events))


def with_meta(events: Events, **columns: Any) -> Events:
    return replace(events, meta=events.meta.reindex(range(len(events))).assign(**columns))


def concatenate(parts: Sequence[Events]) -> Events:
    """Join labelled parts of one sample, whose `generator_event` numbers therefore agree."""
    return Events(
        pd.concat([events.features for events in parts], ignore_index=True),
        np.concatenate([np.asarray(events.labels) for events in parts]),
        np.concatenate([weights_of(events) for events in parts]),
        pd.concat([events.meta for events in parts], ignore_index=True),
    )


def labelled(background: Named, signals: Named, equal: bool = False) -> Events:
    """Join backgrounds, with label 0, and signals, with label 1.

    Parameters
    ----------
    background, signals : Events, or dict of Events by name
        Each event's sample is named in `meta["target"]`.
    equal : bool
        Whether to scale the weights of each sample to a sum of 1, so that all count the same.
    """
    parts: list[Events] = []
    for label, (given, usual) in enumerate([(background, BACKGROUND), (signals, "signal")]):
        for name, events in ({usual: given} if isinstance(given, Events) else given).items():
            groups = events.groups + 2 * sum(map(len, parts))  # no two samples share a group
            meta = with_meta(events, generator_event=groups, target=name).meta
            if not (total := weights_of(events).sum() if equal else 1) > 0:
                raise InputError(f"the weights of these {name} events sum to zero or less")
            weights = weights_of(events) / total
            parts.append(Events(events.features, np.full(len(events), label), weights, meta))
    return concatenate(parts)


def feature_counts(
    n_features: Sequence[int] | None, samples: Samples, default: Any = (), kernel: Any = None
) -> list[int]:
    """Return the numbers of features to scan, in rising order.

    Parameters
    ----------
    n_features : list of int, or None
        The numbers that were asked for. None may exceed the number of columns.
    samples : Samples
        The events.
    default : list of int
        Used if `n_features` is None, and lowered where the events have fewer columns.
    kernel : kernel, optional
        If its circuit takes only some numbers of features, the default is limited to those,
        and any other number is an error.
    """
    n_columns = samples.background.features.shape[1]

    def objection(count: int) -> str:
        try:
            if callable(getattr(kernel, "circuit", None)):
                kernel.circuit(count)
        except InputError as error:
            return str(error)
        return ""

    if n_features is None:
        usual = [min(count, n_columns) for count in default]
        others = islice(filterfalse(objection, range(1, n_columns + 1)), 1)
        n_features = [*filterfalse(objection, usual)] or [*others] or usual
    if not n_features or min(n_features) < 1 or max(n_features) > n_columns:
        raise InputError(f"n_features={n_features} must lie between 1 and the {n_columns} columns")
    for reason in filter(None, map(objection, n_features)):
        raise InputError(f"n_features={n_features} does not suit the kernel: {reason}")
    return sorted(set(n_features))
