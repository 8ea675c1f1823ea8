"""Notebook 06: networks trained with and without awareness, and how they score each population."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics import roc_auc
from hepqml.models.aware.estimators import AnomalyAware, entropy
from hepqml.models.aware.pixels import aligned
from hepqml.models.baselines import Autoencoder
from hepqml.studies.grid import run_grid, stored
from hepqml.studies.inputs import auc_on
from hepqml.studies.populations import Part, Populations
from hepqml.studies.verdicts import difference_on

AWARE, UNAWARE = "with awareness", "without awareness"
AUTOENCODER, MASS = "autoencoder", "jet mass"
Scorer = Callable[[str], np.ndarray]  # from a population's name to its test events' scores


class Run(NamedTuple):
    classes: tuple[str, ...]
    seen: tuple[str, ...]
    awareness: float
    seed: int


@dataclass(frozen=True)
class Fit:
    """What a trained network makes of each population."""

    run: Run
    history: pd.DataFrame
    validation: dict[str, np.ndarray]  # softmax outputs
    test: dict[str, np.ndarray]

    def score(self, name: str) -> np.ndarray:
        return entropy(self.test[name])


@dataclass(frozen=True)
class Study:
    populations: Populations
    model: AnomalyAware
    seed: int

    def run(
        self,
        seen: Iterable[str] = (),
        awareness: float | None = None,
        number: int = 0,
        third_class: Iterable[str] = (),
    ) -> Run:
        """One training, as its normal classes, the anomalies that it sees, lambda and its seed."""
        awareness = self.model.awareness if awareness is None else awareness
        seen = tuple(seen) if awareness else ()
        seed = int(np.random.default_rng((self.seed, number)).integers(2**31))
        return Run(
            (*self.populations.normal, *third_class), seen, float(awareness * bool(seen)), seed
        )

    def fit(self, *runs: Run) -> list[Fit]:
        def point(run: Run) -> pd.DataFrame:
            normal, held = (populations.joined(run.classes, w) for w in ("training", "validation"))
            others = populations.joined(run.seen or run.classes, "training")
            fitted = clone(model).set_params(awareness=run.awareness, random_state=run.seed)
            validation = held.values, held.labels, held.weights
            fitted.fit(
                normal.values,
                normal.labels,
                normal.weights,
                others.values,
                others.weights,
                validation,
            )
            outputs = (
                {
                    name: fitted.predict_proba(s[which].values)
                    for name, s in populations.sets.items()
                }
                for which in ("validation", "test")
            )
            return pd.DataFrame({"fit": [Fit(run, fitted.history_, *outputs)]})

        populations, model = self.populations, self.model
        return list(run_grid(point, runs).fit)

    def task(self, fit: Fit) -> tuple[Events, np.ndarray]:
        """The test events of the first two classes, and the network's output for the second."""
        normal = self.populations.normal
        scores = np.concatenate([fit.test[name][:, 1] for name in normal])
        return as_events(self.populations.joined(normal, "test")), scores

    def search(self, signal: str, classes: Sequence[str] = ()) -> tuple[Events, list[str]]:
        """Test events of equal weights of the normal classes, and then of this signal."""
        names = [*(classes or self.populations.normal), signal]
        part = self.populations.joined(names, "test")
        return as_events(part._replace(labels=part.labels // (len(names) - 1))), names

    def overview(self, fits: Sequence[Fit]) -> pd.DataFrame:
        """For each fit: the AUC between its first two classes, and that of finding each anomaly."""
        rows = []
        for fit in fits:
            events, scores = self.task(fit)
            row = {"aware of": ", ".join(fit.run.seen) or "nothing", "λ": fit.run.awareness}
            row["normal task"] = auc_on(events, scores)
            for signal in (name for name in fit.test if name not in fit.run.classes):
                events, names = self.search(signal, fit.run.classes)
                row[signal] = auc_on(events, gathered(fit.score, names))
            rows.append(row)
        return pd.DataFrame(rows)

    def others(self, signal: str) -> list[str]:
        return [name for name in self.populations.anomalous if name != signal]

    def leave_one_out(
        self, signals: Sequence[str], n_seeds: int
    ) -> dict[str, dict[str, list[Fit]]]:
        """By signal and model, a fit per seed. The aware ones have seen every other anomaly."""
        if not signals or not self.others(signals[0]) or n_seeds < 1:
            raise InputError("leaving one out needs a seed, a signal to leave out, and one to see")
        seen = [[], *map(self.others, signals)]
        fits = self.fit(*(self.run(kinds, number=n) for kinds in seen for n in range(n_seeds)))
        plain, *aware = (fits[first : first + n_seeds] for first in range(0, len(fits), n_seeds))
        return {s: {AWARE: own, UNAWARE: plain} for s, own in zip(signals, aware, strict=True)}

    def rivals(self, signals: Sequence[str]) -> dict[str, dict[str, Scorer]]:
        """By signal, the scores of an autoencoder and, for jets, of a window on their mass."""
        sets, normal = (
            self.populations.sets,
            self.populations.joined(self.populations.normal, "training"),
        )
        are_jets, seed = normal.values.ndim == 3, self.seed

        def flat(values: np.ndarray) -> np.ndarray:
            return aligned(values)[:, 1].reshape(len(values), -1) if are_jets else values

        def errors() -> dict[str, np.ndarray]:
            model = Autoencoder(standardise=not are_jets, random_state=seed)
            model.fit(flat(normal.values), sample_weight=normal.weights)
            return {n: model.anomaly_score(flat(each["test"].values)) for n, each in sets.items()}

        found = {AUTOENCODER: stored(errors).__getitem__}
        return {s: found | ({MASS: self.mass_window(s)} if are_jets else {}) for s in signals}

    def mass_window(self, signal: str) -> Scorer:
        """Nearness to the mass that best finds the other anomalies, on validation events."""
        populations = self.populations
        parts = [
            populations.joined(n, "validation") for n in (populations.normal, self.others(signal))
        ]
        mass, weights = (
            np.concatenate([getattr(p, a) for p in parts]) for a in ("mass", "weights")
        )
        labels = np.arange(len(mass)) >= len(parts[0].mass)
        centres = np.quantile(mass, np.linspace(0, 1, 41))  # at either end, a one-sided cut
        centre = max(centres, key=lambda c: roc_auc(labels, -abs(mass - c), weights))
        return lambda name: -abs(populations.sets[name]["test"].mass - centre)

    def compare(
        self, fits: dict[str, dict[str, list[Fit]]], rivals: dict[str, dict[str, Scorer]]
    ) -> pd.DataFrame:
        """By unseen signal and model: the AUC over the seeds, and what awareness gains on it."""
        rows = []
        for signal, networks in fits.items():
            events, names = self.search(signal)
            scores = {m: [gathered(f.score, names) for f in each] for m, each in networks.items()}
            for model, scorer in rivals[signal].items():
                scores[model] = [gathered(scorer, names)] * len(scores[AWARE])
            for model, each in scores.items():
                aucs = pd.Series([auc_on(events, s) for s in each])
                spread = aucs.std() if model in networks else np.nan
                gain = difference_on(events, scores[AWARE], each)
                rows.append((signal, model, aucs.mean(), spread, *gain))
        columns = ["signal", "model", "auc", "std", "difference", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    def cost(self, fits: dict[str, dict[str, list[Fit]]]) -> pd.DataFrame:
        """The AUC of the normal task without and with awareness, over all of those fits."""
        plain, aware = (
            np.array([[self.task(f)[1] for f in each[model]] for each in fits.values()]).swapaxes(
                0, 1
            )
            for model in (UNAWARE, AWARE)
        )
        events = as_events(self.populations.joined(self.populations.normal, "test"))
        auc = np.mean([auc_on(events, scores) for scores in plain[:, 0]])
        change = difference_on(events, aware, plain)
        columns = [UNAWARE, AWARE, "difference", "low", "high"]
        return pd.DataFrame([(auc, auc + change.mean, *change)], columns=columns)

    def variety(self, fits: dict[str, dict[str, list[Fit]]]) -> pd.DataFrame:
        """What those fits gain on each signal, over fits that have seen only one kind."""
        rows = []
        for signal, networks in fits.items():
            many, one = networks[AWARE], self.others(signal)[:1]
            few = self.fit(*(self.run(one, number=n) for n in range(len(many))))
            events, names = self.search(signal)
            first, second = ([gathered(f.score, names) for f in each] for each in (many, few))
            rows.append(difference_on(events, first, second))
        return pd.DataFrame(rows)

    def outputs(self, fits: Sequence[Fit]) -> pd.DataFrame:
        """Each test event's softmax output, with the part that its population played."""
        tables = []
        for fit in fits:
            kinds = len(fit.run.seen)
            title = f"aware of {kinds} kind{'s' if kinds > 1 else ''}" if kinds else UNAWARE
            for name, probabilities in fit.test.items():
                role = (
                    "normal"
                    if name in fit.run.classes
                    else "seen"
                    if name in fit.run.seen
                    else "unseen"
                )
                weights = self.populations.sets[name]["test"].weights
                about = {
                    "title": title,
                    "sample": name,
                    "role": role,
                    "weight": weights / weights.sum(),
                }
                tables.append(pd.DataFrame(probabilities).assign(**about))
        return pd.concat(tables, ignore_index=True)


def gathered(scorer: Scorer, names: Sequence[str]) -> np.ndarray:
    return np.concatenate([scorer(name) for name in names])


def as_events(part: Part) -> Events:
    groups = pd.DataFrame({"generator_event": part.groups})
    return Events(pd.DataFrame({"mass": part.mass}), part.labels, part.weights, groups)
