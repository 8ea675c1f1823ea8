"""Notebook 06: networks with and without awareness, their rivals, and the talk's claims."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from hepqml import study
from hepqml._support.store import stored_map
from hepqml.errors import InputError
from hepqml.models.aware.estimators import AnomalyAware, entropy
from hepqml.models.aware.pixels import aligned
from hepqml.models.fitting import needs_labels
from hepqml.papers.awareness_samples import Classes
from hepqml.run.results import verbatim
from hepqml.study.evaluation import naming

AWARE, UNAWARE, MASS = "with awareness", "without awareness", "jet mass"
# By unseen signal and then by model, a score for each seed and each row of the events.
Scores = dict[str, dict[str, np.ndarray]]


class Run(NamedTuple):
    """One training: the anomalies that it sees, λ, the number of its seed, and its classes."""

    seen: tuple[str, ...] = ()
    awareness: float = 0.0
    number: int = 0
    n_classes: int = 2


class Fit(NamedTuple):
    run: Run
    history: pd.DataFrame
    outputs: np.ndarray  # the softmax for each row of the events; NaN for training events
    prior_run: Any


def _train(data: Classes, model: AnomalyAware, seed: int, point: tuple[Run, Any]) -> Fit:
    run, prior_run = point
    classes = data.names[: run.n_classes]

    def arrays(names: Sequence[str], which: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        part = data.part(names, which)
        return data.values[part.index], pd.factorize(part["sample"])[0], part.weight.to_numpy()

    model = clone(model).set_params(
        awareness=run.awareness, random_state=study.derived_seed(seed, run.number)
    )
    anomalies, _, weights = arrays(run.seen, "training")
    validation = None if run.seen else arrays(classes, "validation")
    model.fit(*arrays(classes, "training"), anomalies, weights, validation, prior_run)
    held = data.table["set"] != "training"
    outputs = np.full((len(held), len(classes)), np.nan)
    outputs[held] = model.predict_proba(data.values[held])
    return Fit(run, model.history_, outputs, None if run.seen else model.prior_run_)


@dataclass(frozen=True)
class Networks:
    """Trains each network once. Those with the same seed and classes share their prior run."""

    data: Classes
    model: AnomalyAware
    seed: int
    fits: dict[Run, Fit] = field(default_factory=dict)

    def run(self, seen: Iterable[str] = (), awareness: float | None = None, **more: int) -> Run:
        awareness = float(self.model.awareness if awareness is None else awareness)
        return Run(tuple(seen), awareness, **more) if seen and awareness else Run((), 0.0, **more)

    def train(self, runs: Iterable[Run]) -> list[Fit]:
        runs = list(runs)
        plain = {run: run._replace(seen=(), awareness=0.0) for run in runs}
        for wanted in (plain.values(), runs):
            if missing := [run for run in dict.fromkeys(wanted) if run not in self.fits]:
                points = [(r, self.fits[plain[r]].prior_run if r.seen else None) for r in missing]
                found = stored_map(partial(_train, self.data, self.model, self.seed), points)
                self.fits.update(zip(missing, found, strict=True))
        return [self.fits[run] for run in runs]

    def seeds(self, seen: Mapping[str, Iterable[str]], n_seeds: int) -> dict[str, np.ndarray]:
        """For each list of anomalies to be seen, return the outputs of a network per seed."""
        runs = {k: [self.run(kinds, number=n) for n in range(n_seeds)] for k, kinds in seen.items()}
        self.train(run for each in runs.values() for run in each)
        return {k: np.array([fit.outputs for fit in self.train(each)]) for k, each in runs.items()}

    def normal_task(self, outputs: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """Return the runs in which each model's output tells the first two classes apart."""
        events = self.data.labelled(self.data.names[:1], self.data.names[1:2], "test")
        rows = events.features.row
        return study.from_scores(events, {name: o[..., rows, 1] for name, o in outputs.items()})

    def overview(self, fits: Sequence[Fit]) -> pd.DataFrame:
        """Return each fit's AUC between the first two classes, and for finding each anomaly."""
        rows, names = [], self.data.names
        for run, _, outputs, _ in fits:
            row = {"aware of": ", ".join(run.seen) or "nothing", "λ": run.awareness}
            row["normal task"] = self.normal_task({"": outputs}).auc.item()
            for signal in names[run.n_classes :]:
                events = self.data.labelled(names[: run.n_classes], [signal], "test")
                row[signal] = study.auc(events, entropy(outputs[events.features.row]))
            rows.append(row)
        return pd.DataFrame(rows)

    def outputs(self, fits: Sequence[Fit]) -> pd.DataFrame:
        """Return each test event's output for each class, and whether its kind was unseen."""
        test, tables = self.data.part(self.data.names, "test"), []
        for run, _, outputs, _ in fits:
            count = len(run.seen)
            title = f"aware of {count} kind{'s' * (count > 1)}" if count else UNAWARE
            unseen = ~test["sample"].isin([*self.data.names[: run.n_classes], *run.seen])
            columns = {f"p{number}": p for number, p in enumerate(outputs[test.index].T, 1)}
            tables.append(test.assign(network=title, unseen=unseen, **columns))
        return pd.concat(tables, ignore_index=True)

    def leave_one_out(
        self, signals: Sequence[str], n_seeds: int, rivals: Mapping[str, Any]
    ) -> Scores:
        """Score each signal with models that have seen every other kind, but never this one."""
        if not signals or len(self.data.anomalies) < 2 or n_seeds < 1:
            raise InputError("leaving one out needs a seed, a signal to leave out, and one to see")
        aware = self.seeds({signal: self.data.others(signal) for signal in signals}, n_seeds)
        plain = entropy(self.seeds({UNAWARE: ()}, n_seeds)[UNAWARE])
        scores = {signal: {AWARE: entropy(aware[signal]), UNAWARE: plain} for signal in signals}
        # A detector sees no anomalies, so one fit of it serves for every signal.
        tasks = {
            (signal, name): (name, self.data.others(signal) if needs_labels(model) else ())
            for name, model in rivals.items()
            for signal in signals
        }
        points = {task: (*task, rivals[task[0]]) for task in tasks.values()}
        found = stored_map(partial(_rival, self.data, self.seed, n_seeds), points.values())
        for (signal, name), task in tasks.items():
            scores[signal][name] = found[list(points).index(task)]
        for signal in signals if self.data.values.ndim == 3 else ():
            scores[signal][MASS] = mass_window(self.data, signal)[None]
        return scores

    def cost(self, signals: Sequence[str], n_seeds: int) -> pd.DataFrame:
        """Return the AUC of the normal task without and with awareness, over all those networks."""
        aware = self.seeds({signal: self.data.others(signal) for signal in signals}, n_seeds)
        parts = [self.seeds({UNAWARE: ()}, n_seeds), *({AWARE: each} for each in aware.values())]
        runs = pd.concat(map(self.normal_task, parts))
        means = runs.groupby("model").auc.mean()[[UNAWARE, AWARE]].to_dict()
        change = study.compare(runs, AWARE)[["difference", "low", "high"]]
        return change.assign(**means)[[*means, *change]]

    def variety(self, scores: Scores, n_seeds: int) -> pd.DataFrame:
        """Return what awareness of all other kinds gains over awareness of the first one alone."""
        few = self.seeds({signal: self.data.others(signal)[:1] for signal in scores}, n_seeds)
        both = {s: {AWARE: scores[s][AWARE], "one kind": entropy(few[s])} for s in scores}
        gains = compare(self.data, both).query("model == 'one kind'")
        return gains if len(self.data.anomalies) > 2 else gains[:0]  # else they are one network


def _rival(data: Classes, seed: int, n_seeds: int, point: tuple[str, Any, Any]) -> np.ndarray:
    """Fit a classifier against the seen anomalies once per seed, or else a detector once."""
    (name, seen, model), flat = point, data.values.reshape(len(data.values), -1)
    events, test = data.labelled(data.normal, seen, "training"), data.table["set"] == "test"
    training = flat[events.features.row], events.labels if seen else None, events.weights
    scores = np.full((n_seeds if seen else 1, len(flat)), np.nan)
    with naming(f"the model {name}"):
        for number, row in enumerate(scores):
            row[test] = study.score(study.fit(model, *training, None, seed + number), flat[test])
    return scores


def aligned_pixels(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the logarithmic channel of flattened images, as the lean network sees it."""
    return aligned(flat.reshape(-1, *shape))[:, 1].reshape(len(flat), -1)


def mass_window(data: Classes, signal: str) -> np.ndarray:
    """Score by nearness to the mass that best finds the other anomalies, on validation jets."""
    events = data.labelled(data.normal, data.others(signal), "validation")
    masses = data.table.mass.to_numpy()
    held = masses[events.features.row]
    centres = np.quantile(held, np.linspace(0, 1, 41))  # at either end, this is a one-sided cut
    return -abs(masses - max(centres, key=lambda centre: study.auc(events, -abs(held - centre))))


def compare(data: Classes, scores: Scores) -> pd.DataFrame:
    """Return each model's AUC on each unseen signal, and what awareness gains on that model."""
    tables = []
    for signal, models in scores.items():
        events = data.labelled(data.normal, [signal], "test")
        tested = {name: each[:, events.features.row] for name, each in models.items()}
        runs = study.from_scores(events, tested, signal)
        gains = study.compare(runs, [(AWARE, name) for name in models])
        summary = study.summarise(runs, ["target", "model"]).rename(columns={"target": "signal"})
        tables.append(summary.join(gains[["difference", "low", "high"]]))
    return pd.concat(tables, ignore_index=True)


def learning_curves(history: pd.DataFrame) -> pd.DataFrame:
    curves = history.melt("epoch", ["l1", "validation_l1", "accuracy", "validation_accuracy"])
    return curves.assign(
        jets=np.where(curves.variable.str.startswith("validation"), "validation", "training"),
        quantity=np.where(curves.variable.str.endswith("l1"), "cross-entropy", "accuracy"),
    )


def by_model(comparison: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each unseen signal, and a column of AUCs for each model."""
    gains = [study.interval(row) for row in comparison[comparison.model == UNAWARE].itertuples()]
    table = study.by_target(comparison, ["signal"], across="model")
    return table.assign(**{"gain from awareness (95% interval)": gains})


def conclusion(
    comparison: pd.DataFrame, cost: pd.DataFrame, windows: pd.DataFrame, distances: pd.DataFrame
) -> str:
    models = dict(list(comparison.groupby("model", sort=False)))
    aware, plain = models.pop(AWARE), models.pop(UNAWARE)
    better, worse, _ = study.tally(plain)
    lines = [
        f"**Awareness helps on {better} of {len(plain)} unseen signals, and hurts on {worse}.** "
        f"Their mean AUC is {aware.auc.mean():.2f} with it, and {plain.auc.mean():.2f} without.",
        *(
            f"**Against {verbatim(name)}**, whose mean AUC is {rows.auc.mean():.2f}, the network "
            f"with awareness is {study.record(rows)}."
            for name, rows in models.items()
        ),
        f"**The normal task** has an AUC of {cost[UNAWARE].item():.3f}. Awareness changes it by "
        f"{study.interval(cost.iloc[0])}, with a 95% interval.",
    ]
    if len(quoted := windows.dropna(subset="R")):
        factors = (f"{row.gain:.1f} for {verbatim(row.signal)}" for row in quoted.itertuples())
        lines.append(f"**The best window** multiplies S/√B by {study.in_words(factors)}.")
    if missing := [verbatim(name) for name in windows.signal[windows.R.isna()]]:
        lines.append(f"For {study.in_words(missing)}, too few jets support a reach.")
    moved = distances.set_index("cut by").iloc[:, 0]
    lines.append(
        f"**Sculpting.** The cut with awareness moves the background's jet mass by a distance of "
        f"{moved[AWARE]:.2f}, where a random cut gives {moved['random cut']:.2f}."
    )
    return study.bullets(lines)
