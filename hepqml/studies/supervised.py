"""Labelled events for a supervised study: disjoint training samples, validation and test sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.selection import Selection
from hepqml.splitting import balanced, split
from hepqml.studies.grid import stored
from hepqml.studies.inputs import BACKGROUND, Inputs, labelled
from hepqml.studies.splits import MIN_PER_CLASS


@dataclass(frozen=True)
class Task:
    """In each set the two classes alternate, so its start is a smaller set of the same kind."""

    events: Events
    samples: list[np.ndarray]
    validation_rows: np.ndarray
    test_rows: np.ndarray

    @property
    def validation(self) -> Events:
        return self.events.take(self.validation_rows)

    @property
    def test(self) -> Events:
        return self.events.take(self.test_rows)

    def sample(self, number: int, size: int | None = None) -> Events:
        """Events to train on. Each class's weights sum to half their number."""
        return balanced(self.events.take(self.samples[number][:size]))

    def pool(self, size: int | None = None) -> Events:
        """The same for all the training samples together, which give equal parts of it."""
        pairs = np.stack([rows.reshape(-1, 2) for rows in self.samples], axis=1)
        return balanced(self.events.take(pairs.ravel()[:size]))

    def reduced(self, selection: Selection, size: int | None = None) -> tuple[Self, pd.DataFrame]:
        """With the features that `selection` finds in training events, and each one's AUC there."""

        events = self.pool(size)
        fitted = stored(
            lambda: clone(selection).fit(events.features, events.labels, events.weights)
        )
        names = fitted.get_feature_names_out()
        features = pd.DataFrame(fitted.transform(self.events.features), columns=names)
        table = pd.DataFrame({"feature": names, "AUC": fitted.aucs_})
        return replace(self, events=replace(self.events, features=features)), table

    def overview(self) -> pd.DataFrame:
        rows = [
            (f"training ({len(self.samples)} disjoint samples)", self.samples[0], "fitting"),
            ("validation", self.validation_rows, "stopping, and choosing settings"),
            ("test", self.test_rows, "every reported figure"),
        ]
        table = pd.DataFrame(rows, columns=["set", "events a class", "used for"])
        return table.assign(**{"events a class": [len(row[1]) // 2 for row in rows]})


def draw_task(inputs: Inputs, n_samples: int, sizes: Sequence[int], n_test: int, seed: Any) -> Task:
    """The background against the first signal. `sizes` count both classes, `n_test` one."""
    if not inputs.signals:
        raise InputError("this study is supervised, so it needs a signal")
    if n_samples < 1 or min(min(sizes, default=0) // 2, n_test) < MIN_PER_CLASS:
        raise InputError(
            f"a study needs a training sample, and {MIN_PER_CLASS} events a class in each set"
        )
    wanted = [n_test, n_test, *[(max(sizes) + 1) // 2] * n_samples]
    rng, names, sets = np.random.default_rng(seed), (BACKGROUND, next(iter(inputs.signals))), []
    for name in names:
        try:
            sets.append(split(inputs.samples[name].groups, wanted, rng))
        except InputError:
            raise InputError(
                f"too few events: {name} has {len(inputs.samples[name]):,}, but {n_samples} "
                f"training samples of {wanted[-1]:,} a class, and {n_test:,} each for validation "
                f"and test, need {sum(wanted):,} independent ones"
            ) from None
    filled = inputs.filled(training=np.concatenate(sets[0][2:]))
    background, signal = (filled.samples[name] for name in names)
    validation, test, *samples = (
        np.c_[ours, theirs + len(background)].ravel() for ours, theirs in zip(*sets, strict=True)
    )
    return Task(labelled(background, signal), samples, validation, test)
