"""The events on which a study trains its models, tunes them and tests them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hepqml._support.store import stored
from hepqml._support.validation import require_whole
from hepqml.data.events import Events
from hepqml.errors import InputError, naming
from hepqml.models.fitting import fit
from hepqml.models.scrambling_detector import against_scrambled, training_set
from hepqml.run.results import Results
from hepqml.scrambling import Rules, Strength
from hepqml.splitting import balanced, split, unrelated
from hepqml.study.samples import BACKGROUND, SCRAMBLED, Samples, concatenate, labelled, with_meta

MIN_PER_CLASS = 10
MAX_OVERLAP = 0.95  # beyond this, the scatter between training sets says little about new ones


def derived_seed(*keys: int) -> int:
    """Return a seed that is independent of those for any other keys."""
    return int(np.random.default_rng(keys).integers(2**31))


class Tables(NamedTuple):
    """The events or their angles, for each role in the study of one training set."""

    training: Any
    background: Any
    validation: Any
    test: Any


@dataclass(frozen=True, eq=False)
class Splits:
    """Training sets, validation events and test events, which every model of a study shares.

    `scrambled_splits`, `labelled_splits` and `background_splits` draw them from samples.

    Parameters
    ----------
    training_sets : list of Events
        Each model is fitted once on each. They have labels 0 and 1, or are background alone.
    validation : Events or None
        Labelled events on which settings are chosen.
    test : Events or None
        Labelled events on which results are measured. Each signal that `meta["target"]` names
        (see `labelled`) is a target, and is tested against the background on its own.
    seed : tuple of int
        The seed of each training set is derived from these numbers and its own.
    scrambling : (strength, rules), optional
        If given, a classifier is trained to find the scrambled half of each training set.
    pool_size : int, optional
        If the training sets share events, the number of events from which each was drawn.
    """

    training_sets: Sequence[Events]
    validation: Events | None
    test: Events | None
    seed: tuple[int, ...] = (0,)
    scrambling: tuple[Strength, Rules] | None = None
    pool_size: int | None = None

    def __len__(self) -> int:
        return len(self.training_sets)

    @property
    def overlap(self) -> float:
        """The fraction of its events that a training set shares with another one, on average."""
        return len(self.training_sets[0]) / self.pool_size if self.pool_size else 0.0

    def training_seed(self, number: int) -> int:
        """Return the seed for the training set of this `number`, counted from 0."""
        return derived_seed(*self.seed, number)

    def tables(self, number: int) -> Tables:
        """Return the events of each role, for the training set of this `number`.

        A classifier is fitted on the labelled `training`, and a detector on the unscrambled
        `background` of the same set.
        """
        training = background = self.training_sets[number]
        if self.scrambling:
            training = training_set(background, *self.scrambling, self.training_seed(number))
        elif training.labels is not None:
            background = training.take(training.labels == 0)
        return Tables(training, replace(background, labels=None), self.validation, self.test)

    def first(self, n_events: int) -> Self:
        """Return these splits with only `n_events` in each training set, both classes together."""
        sets = [events.take(np.arange(len(events))[:n_events]) for events in self.training_sets]
        return replace(self, training_sets=sets)

    def selected(self, selection: Any, n_events: int | None = None) -> tuple[Self, Any]:
        """Return these splits with the features of a supervised `selection`, and that selection.

        It is fitted once, on `n_events` or all of the events of every labelled training set.
        """
        whole = concatenate(self.training_sets)
        pairs = np.arange(len(whole)).reshape(len(self), -1, 2).swapaxes(0, 1)
        pool = balanced(whole.take(pairs.ravel()[:n_events]))
        fitted = stored(lambda: fit(selection, pool, pool.labels))

        def apply(events: Any) -> Any:
            values, names = fitted.transform(events.features), fitted.get_feature_names_out()
            return replace(events, features=pd.DataFrame(np.asarray(values), columns=names))

        held_out = {"validation": apply(self.validation), "test": apply(self.test)}
        return replace(self, training_sets=[*map(apply, self.training_sets)], **held_out), fitted

    @cached_property
    def targets(self) -> dict[str, tuple[Events, np.ndarray]]:
        """For each signal, its test events with the background's, and their positions in `test`."""
        if self.test is None:
            return {}
        is_signal = np.asarray(self.test.labels) == 1
        names = np.asarray(self.test.meta.get("target", np.full(len(is_signal), "signal")))
        rows = {n: np.flatnonzero(~is_signal | (names == n)) for n in pd.unique(names[is_signal])}
        return {name: (self.test.take(at), at) for name, at in rows.items()}

    def report(self, results: Results, name: str = "splits") -> None:
        """Show the size and the use of each set in `results`, as the table of this `name`."""
        sharing = "overlapping, since events are few" if self.overlap else "disjoint"
        several = f" ({len(self)} sets, {sharing})" if len(self) > 1 else ""
        first_target, _ = next(iter(self.targets.values()), ((), ()))
        rows = [
            (f"training{several}", len(self.training_sets[0]), "fitting"),
            ("validation", len(self.validation or ()), "choosing settings"),
            ("test", len(first_target), "every reported result"),
        ]
        shown = pd.DataFrame(rows, columns=["set", "events, both classes", "used for"])
        column, classes = ("background events", 1) if self.scrambling else ("events a class", 2)
        saved = shown.set_axis(["set", column, "used for"], axis=1)
        saved[column] //= classes
        caption = (
            "How the events are divided. Related events, such as copies, are never in two of the "
            "three roles. A missing value is replaced by its median in the training background."
        )
        results.table(name, saved, shown, caption=caption)


def _largest(n_training_sets: int, n_train: int | Sequence[int], n_test: int) -> int:
    """Check the sizes of a study, and return the events per class in its largest training set."""
    sizes: list[int] = np.atleast_1d(n_train).tolist() or [0]
    if n_training_sets < 1 or min(n_test, *sizes) < MIN_PER_CLASS:
        raise InputError(f"a study needs a training set, and {MIN_PER_CLASS} events per class")
    return max(sizes)


def _split(name: str, groups: np.ndarray, sizes: list[int], rng: Any) -> list[np.ndarray]:
    with naming(f"too few events in {name} for the training, validation and test sets"):
        return split(groups, sizes, rng)


def scrambled_splits(
    samples: Samples,
    n_training_sets: int = 3,
    n_train: int | Sequence[int] = 400,
    n_test: int = 1000,
    strength: Strength = "medium",
    rules: Rules = "physical",
    seed: int = 0,
) -> Splits:
    """Draw splits in which classifiers learn to tell background from scrambled background.

    Half of each set is scrambled, so no scrambled event has its original in the other class.
    The targets are "scrambled" and each signal. Signals are used only in the test.

    Parameters
    ----------
    samples : Samples
        The background, and any signals.
    n_training_sets : int
        The sets overlap only if there are too few events for disjoint ones.
    n_train : int, or list of int
        The events per class in each training set. Of a list the largest is drawn, and
        `Splits.first` gives the others.
    n_test : int
        The events per class in the validation set, and in the test set.
    strength, rules
        As in `hepqml.scramble`. They do not change which events are drawn.
    seed : int
        Seeds the draws, the scrambling and the models.
    """
    size = 2 * _largest(n_training_sets, n_train, n_test)
    rng, groups = np.random.default_rng(seed), samples.background.groups
    held_out = _split(BACKGROUND, groups, [2 * n_test] * 2, rng)
    pool = unrelated(groups, *held_out)
    left = f"the rest of the {BACKGROUND}"
    sets = [_split(left, groups[pool], [size], rng)[0] for _ in range(n_training_sets)]
    with suppress(InputError):
        sets = split(groups[pool], [size] * n_training_sets, rng)
    used = pool[np.unique(np.concatenate(sets))]

    if n_training_sets > 1 and size > MAX_OVERLAP * len(pool):
        problem = f"training sets of {size:,} out of {len(pool):,} events would be almost the same"
        raise InputError(f"too few events: {problem}. Use smaller ones, or n_training_sets=1")

    samples = samples.filled(training=used)
    # Scrambling makes copies of an event differ, so their groups are recorded first.
    background = with_meta(samples.background, generator_event=groups)
    validation, test = (
        against_scrambled(background.take(rows), strength, rules, (seed, number))
        for number, rows in enumerate(held_out, 1)
    )
    plain, scrambled = (test.take(np.flatnonzero(test.labels == label)) for label in (0, 1))
    rng, targets = np.random.default_rng((seed, 0)), {SCRAMBLED: scrambled}
    for name, events in samples.signals.items():
        targets[name] = events.take(rng.permutation(len(events))[:n_test])
    training = [background.take(pool[rows]) for rows in sets]
    shared = len(pool) if len(used) < size * n_training_sets else None
    test = labelled(plain, targets)
    return Splits(training, validation, test, (seed, 3), (strength, rules), pool_size=shared)


def labelled_splits(
    samples: Samples,
    n_training_sets: int = 3,
    n_train: int | Sequence[int] = 400,
    n_test: int = 1000,
    seed: int = 0,
) -> Splits:
    """Draw disjoint splits in which classifiers learn the background against the first signal.

    The classes alternate in each set, so `Splits.first` gives smaller sets of the same kind.

    Parameters
    ----------
    samples : Samples
        The background, and at least one signal.
    n_training_sets : int
        The number of training sets.
    n_train : int, or list of int
        The events per class in each training set. Of a list the largest is drawn.
    n_test : int
        The events per class in the validation set, and in the test set.
    seed : int
        Seeds the draws and the models.
    """
    if not samples.signals:
        raise InputError("this study is supervised, so it needs a signal")
    size = _largest(n_training_sets, n_train, n_test)
    wanted = [n_test, n_test, *[size] * n_training_sets]
    rng, signal = np.random.default_rng(seed), next(iter(samples.signals))
    sets = [_split(name, samples[name].groups, wanted, rng) for name in (BACKGROUND, signal)]
    samples = samples.filled(training=np.concatenate(sets[0][2:]))
    events = labelled(samples.background, {signal: samples[signal]})
    validation, test, *training = (
        events.take(np.c_[ours, theirs + len(samples.background)].ravel())
        for ours, theirs in zip(*sets, strict=True)
    )
    return Splits(training, validation, test, (seed,))


class Parts(NamedTuple):
    """Every sample, divided into three parts."""

    training: Samples
    validation: Samples
    test: Samples

    def overview(self) -> pd.DataFrame:
        """Return the number of events in each part of each sample."""
        counts = [{name: len(events) for name, events in part.items()} for part in self]
        return pd.DataFrame(counts, list(self._fields)).T.reset_index(names="sample")


def divide(
    samples: Samples, seed: Any = 0, held_out: Sequence[float] = (), size: int | None = None
) -> Parts:
    """Divide every sample into training, validation and test events, and fill missing values.

    Parameters
    ----------
    samples : Samples
        The events.
    seed : int or numpy.random.Generator
        Seeds the draws.
    held_out : (float, float), optional
        The fractions for validation and for the test. By default they are 0.2 and 0.4 of the
        background, which then needs 500 events, and 0.2 and 0.5 of each signal, which needs 30.
    size : int, optional
        The most events that are drawn from each sample.

    Returns
    -------
    parts : named tuple
        The Samples `training`, `validation` and `test`. `overview()` counts their events.
    """
    rng, rows = np.random.default_rng(seed), {}
    for name, events in samples.items():
        least, fractions = (500, (0.2, 0.4)) if name == BACKGROUND else (30, (0.2, 0.5))
        drawn = np.arange(len(events)) if size is None else rng.permutation(len(events))[:size]
        if len(drawn) < least:
            raise InputError(f"too few events: {name} gives {len(drawn):,}, and needs {least}")
        groups = events.groups[drawn]
        held = _split(name, groups, [round(f * len(drawn)) for f in held_out or fractions], rng)
        rest = unrelated(groups, *held)  # in random order, so that its first events are a sample
        rows[name] = [drawn[at] for at in (rng.permutation(rest) if size is None else rest, *held)]
    samples = samples.filled(training=next(iter(rows.values()))[0])
    return Parts(*(Samples({n: samples[n].take(rows[n][k]) for n in rows}) for k in range(3)))


def background_splits(parts: Parts, n_training_sets: int, n_train: int, seed: int = 0) -> Splits:
    """Make splits for detectors, which are fitted on disjoint parts of the training background.

    A classifier also gets the training events of all the signals, which count equally. It is
    then a supervised benchmark. There are no validation events, so nothing can be tuned.

    Parameters
    ----------
    parts : named tuple
        As `divide` returns it.
    n_training_sets, n_train : int
        The number of training sets, and the most background events that they have on average.
    seed : int
        Seeds the models.
    """
    require_whole(1, n_train=n_train, n_training_sets=n_training_sets)
    training, _, test = parts
    size = min(len(training.background), n_train * n_training_sets)
    pool = training.background.take(np.arange(size))
    if len(pool) < 2 * MIN_PER_CLASS * n_training_sets:
        raise InputError(f"{len(pool):,} events cannot make {n_training_sets} training sets")
    backgrounds = (pool.take(pool.groups % n_training_sets == n) for n in range(n_training_sets))
    sets = [labelled(each, training.signals, equal=True) for each in backgrounds]
    return Splits(sets, None, labelled(test.background, test.signals), (seed,))
