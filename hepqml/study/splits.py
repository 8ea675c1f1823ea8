"""The events on which a study trains its models, tunes them and tests them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.scrambling_detector import against_scrambled, training_set
from hepqml.run.results import Results
from hepqml.scrambling import Rules, Strength
from hepqml.splitting import balanced, split, unrelated
from hepqml.study.samples import BACKGROUND, SCRAMBLED, Samples, concatenate, labelled, with_meta

MIN_PER_CLASS = 10
MAX_OVERLAP = 0.95  # beyond this, the scatter between training sets says little about new ones


def derived_seed(*keys: int) -> int:
    """Return a seed that is independent of those for any other keys.

    Parameters
    ----------
    *keys : int
        The study's seed, and for example the number of a training set.
    """
    return int(np.random.default_rng(keys).integers(2**31))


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

    def training(self, number: int) -> Events:
        """Return what a classifier is fitted on: the labelled training set of this `number`."""
        events = self.training_sets[number]
        if self.scrambling:
            return training_set(events, *self.scrambling, self.training_seed(number))
        return events

    def background(self, number: int) -> Events:
        """Return what a detector is fitted on: the unscrambled background of the set `number`."""
        events = self.training_sets[number]
        if not self.scrambling and events.labels is not None:
            events = events.take(events.labels == 0)
        return replace(events, labels=None)

    def pool(self, n_events: int | None = None) -> Events:
        """Return `n_events` labelled training events, or all, from every set, classes balanced."""
        whole = concatenate(self.training_sets)
        pairs = np.arange(len(whole)).reshape(len(self), -1, 2).swapaxes(0, 1)
        return balanced(whole.take(pairs.ravel()[:n_events]))

    def first(self, n_events: int) -> Self:
        """Return these splits with only `n_events` in each training set, both classes together."""
        sets = [events.take(np.arange(len(events))[:n_events]) for events in self.training_sets]
        return replace(self, training_sets=sets)

    def transformed(self, transformer: Any) -> Self:
        """Return these splits with the features that a fitted `transformer` makes of them."""

        def apply(events: Any) -> Any:
            values = np.asarray(transformer.transform(events.features))
            table = pd.DataFrame(values, columns=transformer.get_feature_names_out())
            return replace(events, features=table)

        return replace(
            self,
            training_sets=[apply(events) for events in self.training_sets],
            validation=self.validation and apply(self.validation),
            test=self.test and apply(self.test),
        )

    @property
    def targets(self) -> dict[str, np.ndarray]:
        """For each signal, the positions in `test` of its events and those of the background."""
        if self.test is None:
            return {}
        is_signal = np.asarray(self.test.labels) == 1
        names = np.asarray(self.test.meta.get("target", np.full(len(is_signal), "signal")))
        return {n: np.flatnonzero(~is_signal | (names == n)) for n in pd.unique(names[is_signal])}

    def report(self, results: Results, name: str = "splits") -> None:
        """Show the size and the use of each set in `results`, as the table of this `name`."""
        sharing = "overlapping, since events are few" if self.overlap else "disjoint"
        several = f" ({len(self)} sets, {sharing})" if len(self) > 1 else ""
        rows = [
            (f"training{several}", len(self.training_sets[0]), "fitting"),
            ("validation", len(self.validation or ()), "choosing settings"),
            ("test", len(next(iter(self.targets.values()), ())), "every reported result"),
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
        raise InputError(
            f"a study needs a training set, and {MIN_PER_CLASS} events per class in each set"
        )
    return max(sizes)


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
    try:
        held_out = split(groups, [2 * n_test] * 2, rng)
        pool = unrelated(groups, *held_out)
        sets = [split(groups[pool], [size], rng)[0] for _ in range(n_training_sets)]
    except InputError:
        raise InputError(
            f"too few events: the background has {len(groups):,}, but {size // 2:,} per class for "
            f"training and n_test={n_test} need {size + 4 * n_test:,} independent ones"
        ) from None
    with suppress(InputError):
        sets = split(groups[pool], [size] * n_training_sets, rng)
    used = pool[np.unique(np.concatenate(sets))]

    if n_training_sets > 1 and size > MAX_OVERLAP * len(pool):
        raise InputError(
            f"too few events: {n_training_sets} training sets of {size:,} out of {len(pool):,} "
            "events would be almost the same. Use fewer events per class, or n_training_sets=1"
        )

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
    return Splits(
        [background.take(pool[rows]) for rows in sets],
        validation,
        labelled(plain, targets),
        seed=(seed, 3),
        scrambling=(strength, rules),
        pool_size=len(pool) if len(used) < size * n_training_sets else None,
    )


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
    rng, signal, sets = np.random.default_rng(seed), next(iter(samples.signals)), []
    for name in (BACKGROUND, signal):
        try:
            sets.append(split(samples[name].groups, wanted, rng))
        except InputError:
            raise InputError(
                f"too few events: {name} has {len(samples[name]):,}, but {n_training_sets} "
                f"training sets of {size:,} per class, and {n_test:,} each for validation "
                f"and test, need {sum(wanted):,} independent ones"
            ) from None
    samples = samples.filled(training=np.concatenate(sets[0][2:]))
    events = labelled(samples.background, {signal: samples[signal]})
    validation, test, *training = (
        events.take(np.c_[ours, theirs + len(samples.background)].ravel())
        for ours, theirs in zip(*sets, strict=True)
    )
    return Splits(training, validation, test, (seed,))


def divide(samples: Samples, seed: Any = 0) -> tuple[Samples, Samples, Samples]:
    """Divide every sample into training, validation and test events, and fill missing values.

    The background is divided 40 : 20 : 40, and each signal 30 : 20 : 50.

    Parameters
    ----------
    samples : Samples
        At least 500 background events, and 30 of each signal.
    seed : int or numpy.random.Generator
        Seeds the draws.
    """
    rng, rows = np.random.default_rng(seed), {}
    for name, events in samples.items():
        least, fractions = (500, (0.2, 0.4)) if name == BACKGROUND else (30, (0.2, 0.5))
        if len(events) < least:
            raise InputError(f"too few events: {name} has {len(events):,}, and needs {least}")
        groups = events.groups
        held_out = split(groups, [round(fraction * len(events)) for fraction in fractions], rng)
        rows[name] = [rng.permutation(unrelated(groups, *held_out)), *held_out]
    samples = samples.filled(training=rows[BACKGROUND][0])
    training, validation, test = (
        Samples({name: samples[name].take(at[k]) for name, at in rows.items()}) for k in range(3)
    )
    return training, validation, test


def background_splits(
    training: Samples, test: Samples, n_training_sets: int = 3, seed: int = 0
) -> Splits:
    """Make splits for detectors, which are fitted on disjoint parts of the training background.

    A classifier also gets the training events of all the signals, which count equally. It is
    then a supervised benchmark. There are no validation events, so nothing can be tuned.

    Parameters
    ----------
    training, test : Samples
        As `divide` returns them.
    n_training_sets : int
        The number of parts.
    seed : int
        Seeds the models.
    """
    groups = training.background.groups
    if not 1 <= n_training_sets <= len(groups) // (2 * MIN_PER_CLASS):
        raise InputError(
            f"{len(groups):,} training events cannot make {n_training_sets} training sets"
        )
    parts = (
        training.background.take(groups % n_training_sets == n) for n in range(n_training_sets)
    )
    sets = [labelled(part, training.signals, equal=True) for part in parts]
    return Splits(sets, None, labelled(test.background, test.signals), (seed,))
