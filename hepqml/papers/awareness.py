"""Notebook 06: networks with and without awareness, and their rivals, as runs of a study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hepqml import study
from hepqml._support.store import stored_map
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.aware.estimators import AnomalyAware, entropy
from hepqml.models.aware.pixels import aligned
from hepqml.models.fitting import needs_labels
from hepqml.plots.spectra import fractions
from hepqml.study.samples import Samples
from hepqml.study.splits import Parts, derived_seed

Seen = Mapping[str, Sequence[str]]  # for each signal, the kinds of anomaly that a model is shown


class Run(NamedTuple):
    """One training: the anomalies that it sees, λ, the number of its seed, and its classes."""

    seen: tuple[str, ...] = ()
    awareness: float = 0.0
    number: int = 0
    n_classes: int = 2


class Fit(NamedTuple):
    """A trained network. The features of its samples are its outputs: p1, p2, ... and entropy."""

    run: Run
    history: pd.DataFrame
    prior_run: Any
    validation: Samples
    test: Samples


def _train(parts: Parts, shape: Any, model: AnomalyAware, seed: int, point: Any) -> Fit:
    run, prior_run = point

    def arrays(part: Samples, names: Sequence[str]) -> tuple[Any, Any, Any]:
        events = part.joined(names, [])
        classes = pd.factorize(events.meta.target)[0]
        return events.features.to_numpy().reshape(-1, *shape), classes, events.weights

    def outputs(events: Events) -> Events:
        p = model.predict_proba(events.features.to_numpy().reshape(-1, *shape))
        table = pd.DataFrame(p).rename(columns=lambda k: f"p{k + 1}").assign(entropy=entropy(p))
        return replace(events, features=table)

    seed, classes = derived_seed(seed, run.number), list(parts.test)[: run.n_classes]
    model = clone(model).set_params(awareness=run.awareness, random_state=seed)
    anomalies, _, weights = arrays(parts.training, run.seen) if run.seen else [None] * 3
    validation = None if run.seen else arrays(parts.validation, classes)
    model.fit(*arrays(parts.training, classes), anomalies, weights, validation, prior_run)
    held_out = (Samples({name: outputs(e) for name, e in part.items()}) for part in parts[1:])
    return Fit(run, model.history_, None if run.seen else model.prior_run_, *held_out)


@dataclass(frozen=True)
class Networks:
    """Trains each network once. Those with the same seed and classes share their prior run."""

    parts: Parts
    shape: tuple[int, ...]  # of one event, as the network takes it
    model: AnomalyAware
    seed: int
    fits: dict[Run, Fit] = field(default_factory=dict)

    def run(self, seen: Sequence[str] = (), awareness: float | None = None, **more: int) -> Run:
        awareness = float(self.model.awareness if awareness is None else awareness)
        return Run(tuple(seen), awareness, **more) if seen and awareness else Run((), 0.0, **more)

    def train(self, runs: Iterable[Run]) -> list[Fit]:
        runs, work = list(runs), partial(_train, self.parts, self.shape, self.model, self.seed)
        plain = {run: run._replace(seen=(), awareness=0.0) for run in runs}
        for wanted in (plain.values(), runs):
            if missing := [run for run in dict.fromkeys(wanted) if run not in self.fits]:
                points = [(r, self.fits[plain[r]].prior_run if r.seen else None) for r in missing]
                self.fits.update(zip(missing, stored_map(work, points), strict=True))
        return [self.fits[run] for run in runs]

    def evaluate(self, name: str, seen: Seen, n_seeds: int, target: str = "") -> pd.DataFrame:
        """Test networks that have seen these kinds on each signal, or all on one other `target`."""
        if not seen or n_seeds < 1:
            raise InputError("leaving one out needs a seed, and a signal to leave out")
        runs = {s: [self.run(kinds, number=n) for n in range(n_seeds)] for s, kinds in seen.items()}
        self.train(run for each in runs.values() for run in each)  # all side by side
        return pd.concat(tested(name, self.train(each), target or s) for s, each in runs.items())


def tested(name: str, fits: Sequence[Fit], target: str) -> pd.DataFrame:
    """Return the runs on an anomaly, or on the second class, which is the normal task."""
    classes = list(fits[0].test)[: fits[0].run.n_classes]
    backgrounds, score = (classes[:1], "p2") if target == classes[1] else (classes, "entropy")
    tests = [fit.test.joined(backgrounds, [target]) for fit in fits]
    events = replace(tests[0], features=tests[0].features[[]])
    return study.from_scores(events, {name: [test.features[score] for test in tests]}, target)


def overview(fits: Sequence[Fit]) -> pd.DataFrame:
    """Return each fit's AUC between the first two classes, and for finding each anomaly."""
    names, n_classes = list(fits[0].test), fits[0].run.n_classes
    targets = {"normal task": names[1]} | {name: name for name in names[n_classes:]}
    return pd.DataFrame(
        {"aware of": ", ".join(fit.run.seen) or "nothing", "λ": fit.run.awareness}
        | {column: tested("", [fit], target).auc.item() for column, target in targets.items()}
        for fit in fits
    )


def outputs(fits: Sequence[Fit], edges: np.ndarray | None = None) -> pd.DataFrame:
    """Return each test event's outputs, or their histogram, and whether its kind was unseen."""
    tables = []
    for run, *_, test in fits:
        count, seen = len(run.seen), [*list(test)[: run.n_classes], *run.seen]
        title = f"aware of {count} kind{'s' * (count > 1)}" if count else "without awareness"
        for name, e in test.items():
            rows = e.features if edges is None else fractions(e.features.p2, e.weights, edges)
            tables.append(rows.assign(sample=name, network=title, unseen=name not in seen))
    return pd.concat(tables, ignore_index=True)


def rivals(
    models: Mapping[str, Any], parts: Parts, seen: Seen, n_seeds: int, seed: int
) -> pd.DataFrame:
    """Fit each classifier against the seen anomalies once per seed, and each detector once."""
    normal, arrays = list(parts.test)[:2], FunctionTransformer(np.asarray)

    def splits(kinds: Sequence[str], signals: Sequence[str], n: int) -> study.Splits:
        training, test = parts.training.joined(normal, kinds), parts.test.joined(normal, signals)
        return study.Splits([training] * n, None, test, (seed,))

    tables = []
    for name, model in models.items():
        tasks = [(kinds, [signal], n_seeds) for signal, kinds in seen.items()]
        for task in tasks if needs_labels(model) else [([], list(seen), 1)]:
            tables.append(study.evaluate({name: make_pipeline(arrays, model)}, splits(*task)))
    return pd.concat(tables)


def aligned_pixels(flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the logarithmic channel of flattened images, as the lean network sees it."""
    return aligned(flat.reshape(-1, *shape))[:, 1].reshape(len(flat), -1)


def mass_window(name: str, parts: Parts, signal: str, seen: Sequence[str]) -> pd.DataFrame:
    """Score by nearness to the mass that best finds the seen anomalies, on validation jets."""
    normal = list(parts.test)[:2]
    held, test = parts.validation.joined(normal, seen), parts.test.joined(normal, [signal])
    centres = np.quantile(held.meta.mass, np.linspace(0, 1, 41))  # the ends make one-sided cuts
    centre = max(centres, key=lambda centre: study.auc(held, -abs(held.meta.mass - centre)))
    return study.from_scores(test, {name: -abs(test.meta.mass - centre)}, signal)


def comparison(runs: pd.DataFrame, first: str) -> pd.DataFrame:
    """Return each model's AUC on each signal, and what the `first` model gains on it."""
    gains = study.compare(runs, [(first, name) for name in runs.model.unique()])
    aucs = study.summarise(runs, ["target", "model"])
    table = gains.rename(columns={"second": "model"}).merge(aucs)
    return table[[*aucs, "difference", "low", "high"]].rename(columns={"target": "signal"})
