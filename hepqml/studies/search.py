"""Notebook 09: the events of a search, and every detector on the same ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hepqml._support.validation import event_weights
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.anomaly_detector import AnomalyDetector, RbfTwin
from hepqml.models.baselines import Forest, Mixture, Neighbours
from hepqml.models.qsvc import OneClassQSVM
from hepqml.models.scrambling_detector import ScramblingDetector
from hepqml.quantum.kernel import QuantumKernel
from hepqml.scoring import scores_of
from hepqml.scrambling import scramble
from hepqml.splitting import balanced, split, unrelated
from hepqml.studies.grid import run_grid
from hepqml.studies.inputs import BACKGROUND, SCRAMBLED, Inputs, labelled
from hepqml.studies.qsvc import FOREST

CLASSICAL, QUANTUM = "AnomalyDetector", "AnomalyDetector, quantum"
SEPARABLE, TWIN = "quantum, no entanglement", "its RBF twin"
CEILING = "supervised ceiling"
DEVELOPMENT = ("higgs", "graviton_125", "a_4l", "h0_tautau")
SHIPPED = (*DEVELOPMENT, "graviton", "higgs_125", "leptoquark", "hplus_taunu")
BACKGROUND_SHARES, SIGNAL_SHARES = (0.2, 0.4), (0.2, 0.5)  # for validation and for the test
MIN_BACKGROUND, MIN_SIGNAL = 500, 30
MAX_SVM_EVENTS = 4000

# Each from a seed and the number of features.
DETECTORS: dict[str, Callable[[int, int], Any]] = {
    QUANTUM: lambda seed, _: AnomalyDetector(True, seed),
    SEPARABLE: lambda seed, _: AnomalyDetector(True, seed, "none"),
    TWIN: lambda seed, _: RbfTwin(seed),
    CLASSICAL: lambda seed, _: AnomalyDetector(False, seed),
    # With this gamma, the kernel between standardised events is about a half on average.
    "one-class QSVM": lambda _, n: make_pipeline(
        StandardScaler(), OneClassQSVM(QuantumKernel(0.6 / n**0.5))
    ),
    "scrambling, QSVC": lambda seed, n: ScramblingDetector(n_features=min(n, 6), random_state=seed),
    "scrambling, RBF SVC": lambda seed, n: ScramblingDetector(
        SVC(gamma=0.5), n_features=min(n, 6), random_state=seed
    ),
    FOREST: lambda seed, _: Forest(seed),
    "Gaussian mixture": lambda seed, _: Mixture(seed),
    "nearest neighbours": lambda *_: Neighbours(),
}


@dataclass(frozen=True)
class Search:
    """Each set holds the background, and then every signal."""

    training: dict[str, Events]
    validation: dict[str, Events]
    test: dict[str, Events]
    training_sets: list[np.ndarray]  # disjoint parts of the training background
    seed: int

    @property
    def signals(self) -> list[str]:
        return list(self.test)[1:]

    @property
    def groups(self) -> dict[str, list[str]]:
        """The signals on which the detectors were developed flatter them, so they stand apart."""
        if self.signals == [SCRAMBLED]:
            return {"scrambled stand-in for a signal": self.signals}
        known = [s for s in self.signals if s in DEVELOPMENT and self.test[s].origins[0].record]
        others = [name for name in self.signals if name not in known]
        groups = {"held-out signals" if known else "signals": others, "development signals": known}
        return {name: signals for name, signals in groups.items() if signals}

    @property
    def held_out(self) -> Events:
        """All the background that no detector is fitted on."""
        parts = [self.validation[BACKGROUND], self.test[BACKGROUND]]
        meta = pd.concat([part.meta for part in parts], ignore_index=True)
        return replace(labelled(*parts), labels=None, meta=meta)

    def overview(self) -> pd.DataFrame:
        sets = {"training": self.training, "validation": self.validation, "test": self.test}
        counts = {which: {name: len(e) for name, e in each.items()} for which, each in sets.items()}
        return pd.DataFrame(counts).reset_index(names="sample")

    def against(self, signals: Sequence[str]) -> Events:
        """The test background, and these signals as one class in which each weighs the same."""
        return labelled(self.test[BACKGROUND], pooled([self.test[name] for name in signals]))


def pooled(samples: Sequence[Events]) -> Events:
    weights = (event_weights(events.weights, len(events)) for events in samples)
    alike = [replace(e, weights=w / w.sum()) for e, w in zip(samples, weights, strict=True)]
    return reduce(labelled, alike)


def set_aside(inputs: Inputs, spectator: str | None) -> Inputs:
    """With this column moved from the features to `meta`, so that no detector sees it."""
    if spectator is None:
        return inputs
    features, meta = inputs.background.features, inputs.background.meta
    own = [name for name in features if name.lower() == spectator.lower()]
    if not own and spectator in meta.select_dtypes("number"):
        return inputs
    if not 0 < len(own) < features.shape[1]:
        raise InputError(
            f"the spectator {spectator} must be a column of numbers, and not the only one"
        )
    return Inputs(
        {
            name: replace(
                events,
                features=events.features.drop(columns=own),
                meta=events.meta.assign(**{spectator: events.features[own[-1]]}),
            )
            for name, events in inputs.samples.items()
        }
    )


def draw_search(inputs: Inputs, n_sets: int, seed: int) -> Search:
    """With no signals, scrambled copies of each set's background stand in for one."""
    rng, rows = np.random.default_rng(seed), {}
    for name, events in inputs.samples.items():
        least, shares = (
            (MIN_BACKGROUND, BACKGROUND_SHARES)
            if name == BACKGROUND
            else (MIN_SIGNAL, SIGNAL_SHARES)
        )
        if len(events) < least:
            raise InputError(f"too few events: {name} has {len(events):,}, and needs {least}")
        held = split(events.groups, [round(share * len(events)) for share in shares], rng)
        rows[name] = [rng.permutation(unrelated(events.groups, *held)), *held]
    samples = inputs.filled(training=rows[BACKGROUND][0]).samples
    sets = [{name: samples[name].take(at[k]) for name, at in rows.items()} for k in range(3)]
    if not inputs.signals:
        for each in sets:
            events = each[BACKGROUND].take(np.arange(len(each[BACKGROUND]) // 4))
            each[SCRAMBLED] = replace(events, features=scramble(events.features, random_state=rng))

    groups = sets[0][BACKGROUND].groups
    if not 1 <= n_sets <= len(groups) // 20:
        raise InputError(f"{len(groups):,} training events cannot make {n_sets} training sets")
    parts = [np.flatnonzero(groups % n_sets == number) for number in range(n_sets)]
    return Search(sets[0], sets[1], sets[2], parts, seed)


def leaderboard(search: Search) -> pd.DataFrame:
    """One row per detector and training set, with the scores of each test sample."""
    everything = pd.concat([events.features for events in search.test.values()]).to_numpy()
    starts = np.cumsum([len(events) for events in search.test.values()])[:-1]

    def point(name: str, number: int) -> pd.DataFrame:
        seed = int(np.random.default_rng((search.seed, number)).integers(2**31))
        events = search.training[BACKGROUND].take(search.training_sets[number])
        scores = np.split(fitted(name, events, search, seed)(everything), starts)
        return pd.DataFrame(
            [{"model": name, "scores": dict(zip(search.test, scores, strict=True))}]
        )

    return run_grid(point, [*DETECTORS, CEILING], range(len(search.training_sets)))


def fitted(
    name: str, events: Events, search: Search, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    columns = events.features.columns
    if name == CEILING:
        signals = pooled([search.training[signal] for signal in search.signals])
        both = balanced(labelled(events, signals))
        model = HistGradientBoostingClassifier(max_bins=63, early_stopping=False, random_state=seed)
        model.fit(both.features, both.labels, both.weights)
    elif hasattr(model := DETECTORS[name](seed, len(columns)), "steps"):
        model.fit(events.features, oneclassqsvm__sample_weight=events.weights)
    elif isinstance(model, ScramblingDetector):  # libsvm's time grows with the square
        model.fit(events.take(np.arange(len(events))[:MAX_SVM_EVENTS]))
    else:
        model.fit(events)
    return lambda values: scores_of(model, pd.DataFrame(values, columns=columns, copy=False))


def scores_against(runs: pd.DataFrame, signals: Sequence[str]) -> dict[str, np.ndarray]:
    """By model, the scores of `Search.against(signals)` from each training set."""
    return {
        model: np.array(
            [np.concatenate([s[n] for n in (BACKGROUND, *signals)]) for s in each.scores]
        )
        for model, each in runs.groupby("model", sort=False)
    }
