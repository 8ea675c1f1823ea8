"""Notebook 05: the grids of Salgado and Felgueiras, section 6, and further rivals for the VQC."""

import json
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from hepqml.errors import InputError
from hepqml.models.base import continuous_score
from hepqml.models.qsvc import QSVC
from hepqml.models.vqc import VQC
from hepqml.preprocessing import ANGLES
from hepqml.studies.grid import run_grid
from hepqml.studies.inputs import auc_on
from hepqml.studies.qsvc import QUANTUM_TUNED, RBF_TUNED
from hepqml.studies.supervised import Task

SVM, QUANTUM, SEPARABLE = "SVM", "VQC", "VQC, no CNOTs"
LOGISTIC, MLP, TREES = "logistic regression", "MLP", "boosted trees"
ALL = "all features"
# With a large C, libsvm can need hours for a polynomial kernel.
SVC_STEPS, PRELIMINARY_STEPS = 20_000_000, 300_000
BUILDERS: dict[str, Callable[[], Any]] = {
    SVM: partial(SVC, max_iter=SVC_STEPS),
    QUANTUM: VQC,
    SEPARABLE: partial(VQC, entanglement="none"),
    QUANTUM_TUNED: QSVC,
    RBF_TUNED: SVC,
    LOGISTIC: LogisticRegression,
    MLP: partial(MLPClassifier, (16,), solver="lbfgs"),
    TREES: partial(HistGradientBoostingClassifier, max_depth=4, max_bins=32, early_stopping=False),
}
PENALTIES = [1e-4, 1e-3, 0.01, 0.1, 1, 10, 100, 1000]
TABLE_3: list[dict[str, list[Any]]] = [
    {"kernel": ["linear"], "C": PENALTIES},  # it has no gamma
    {"kernel": ["rbf", "poly"], "C": PENALTIES, "gamma": [1e-4, 1e-3, 0.01, 0.1, 1, 10, "scale"]},
]
RIVALS: dict[str, dict[str, list[Any]]] = {
    QUANTUM_TUNED: {"C": [1, 10], "kernel__gamma": [0.1, 0.25, 0.5]},
    RBF_TUNED: {"C": [1, 10], "gamma": [0.01, 0.05, 0.25]},
    LOGISTIC: {},
    MLP: {"alpha": [1, 10]},
}
INPUTS = ["selection", "n_train", "n_features"]
SCORES = ["validation_scores", "scores"]
KEYS = ["model", "settings", *INPUTS]


class Candidate(NamedTuple):
    model: str
    selection: str
    settings: str  # as JSON, by which a table can be grouped


def candidates(model: str, selections: Iterable[str], grid: Any) -> list[Candidate]:
    """One for each selection and each point of a scikit-learn parameter grid."""
    try:
        settings = [
            json.dumps(point, sort_keys=True, default=np.generic.item)
            for point in ParameterGrid(grid)
        ]
    except ValueError as error:
        raise InputError(f"{model}: {error}") from None
    return [Candidate(model, selection, text) for selection in selections for text in settings]


def train(
    task: Task, candidate: Candidate, size: int, width: int, number: int, seed: int, **more: Any
) -> Pipeline:
    """A scaler and a classifier, fitted on the first `width` features of one training sample."""
    classifier = BUILDERS[candidate.model]().set_params(**json.loads(candidate.settings), **more)
    if hasattr(classifier, "random_state"):
        classifier.random_state = int(np.random.default_rng((seed, number)).integers(2**31))
    scaler = MinMaxScaler(ANGLES) if isinstance(classifier, VQC | QSVC) else StandardScaler()
    training, options = task.sample(number, size), {}
    values = scaler.fit_transform(training.features.to_numpy()[:, :width])
    if isinstance(classifier, VQC):
        held = task.validation
        angles = scaler.transform(held.features.to_numpy()[:, :width])
        options["validation"] = angles, held.labels, held.weights
    classifier.fit(values, training.labels, training.weights, **options)
    return make_pipeline(scaler, classifier)


def scan(
    tasks: Mapping[str, Task],
    tried: Sequence[Candidate],
    sizes: Sequence[int],
    widths: Sequence[int],
    seed: int,
    preliminary: bool = False,
) -> pd.DataFrame:
    """One row per fit. A preliminary grid uses one sample, and never scores the test events."""
    held = {name: (task.validation, task.test) for name, task in tasks.items()}

    def point(candidate: Candidate, size: int, width: int, number: int) -> pd.DataFrame:
        start = time.thread_time()
        limit = {"max_iter": PRELIMINARY_STEPS} if preliminary and candidate.model == SVM else {}
        model = train(tasks[candidate.selection], candidate, size, width, number, seed, **limit)
        row = candidate._asdict() | {"n_train": size, "n_features": width, "sample": number}
        row |= {
            "seconds": time.thread_time() - start,
            "converged": not getattr(model[-1], "fit_status_", 0),
        }
        validation, test = held[candidate.selection]
        scores = continuous_score(model, validation.features.to_numpy()[:, :width])
        row |= {"validation_auc": auc_on(validation, scores)}
        if not preliminary:
            row |= {"validation_scores": scores.astype(np.float32)}
            scores = continuous_score(model, test.features.to_numpy()[:, :width])
            row |= {"auc": auc_on(test, scores), "scores": scores}
        return pd.DataFrame([row])

    numbers = range(1 if preliminary else len(next(iter(tasks.values())).samples))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return run_grid(point, tried, sorted(set(sizes)), widths, numbers)


def best(runs: pd.DataFrame, by: Sequence[str] = ("model",)) -> pd.DataFrame:
    """In each group, the fits of the one choice whose mean validation AUC is highest."""
    means = runs.groupby(KEYS, sort=False).validation_auc.transform("mean")
    winners = runs.loc[means.groupby([runs[name] for name in by], sort=False).idxmax(), KEYS]
    return winners.merge(runs)


def table_4(chosen: pd.DataFrame, layers: Sequence[int]) -> list[Candidate]:
    """Each preliminary winner, and a VQC at each depth."""
    tried = []
    for row in chosen.itertuples():
        grid = {name: [value] for name, value in json.loads(row.settings).items()}
        if row.model == SVM:
            tried += candidates(SVM, [row.selection], grid)
        else:
            tried += candidates(QUANTUM, [row.selection], grid | {"n_layers": sorted(set(layers))})
    return tried


def contest(
    tasks: Mapping[str, Task], whole: Task, runs: pd.DataFrame, rates: Sequence[float], seed: int
) -> pd.DataFrame:
    """Every model on the inputs that suit the SVM and the VQC best together, on validation."""
    tuned = best(runs, ["model", *INPUTS])
    selection, size, width = tuned.groupby(INPUTS, sort=False).validation_auc.mean().idxmax()
    ours = tuned[(tuned[INPUTS] == (selection, size, width)).all(axis=1)]
    # Without CNOTs, more layers would merge into one.
    tried = candidates(SEPARABLE, [selection], {"n_layers": [1], "learning_rate": rates})
    for model, grid in RIVALS.items():
        tried += candidates(model, [selection], grid)
    rivals = scan(tasks, tried, [int(size)], [int(width)], seed)
    trees = candidates(TREES, [ALL], {})
    ceiling = scan({ALL: whole}, trees, [int(size)], [whole.events.features.shape[1]], seed)
    return pd.concat([ours, best(rivals), ceiling], ignore_index=True)


def summarise(runs: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Over the samples: the AUC's mean and deviation, and the AUC of their mean score."""
    test = task.test
    return runs.groupby(KEYS, sort=False, as_index=False).agg(
        auc=("auc", "mean"),
        std=("auc", "std"),
        ensemble=("scores", lambda scores: auc_on(test, np.mean(scores.tolist(), axis=0))),
    )


def readable(settings: str) -> str:
    pairs = json.loads(settings).items()
    return ", ".join(f"{name.rpartition('__')[2]} = {value}" for name, value in pairs) or "default"
