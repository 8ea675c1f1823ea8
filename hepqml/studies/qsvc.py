"""Notebook 04: the QSVC and its rivals, over scrambling strengths, widths and training sets."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.svm import SVC

from hepqml.errors import InputError
from hepqml.models.baselines import Forest, Mahalanobis
from hepqml.models.qsvc import QSVC
from hepqml.quantum.feature_map import Entanglement
from hepqml.quantum.kernel import QuantumKernel
from hepqml.scrambling import STRENGTHS, Rules, Strength
from hepqml.studies.grid import run_grid
from hepqml.studies.inputs import Inputs, auc_on
from hepqml.studies.splits import Splits
from hepqml.studies.trials import Design, Trial
from hepqml.studies.verdicts import differences_on, roc_bands, scores_by_model

QUANTUM, QUANTUM_TUNED, SEPARABLE = "QSVC", "QSVC, tuned", "QSVC, no entanglement"
RBF_TUNED, RBF_FIXED = "RBF SVC, tuned", "RBF SVC, γ = 0.5"
FOREST, MAHALANOBIS = "isolation forest", "Mahalanobis distance"
BASELINES = (FOREST, MAHALANOBIS)
MODELS = (QUANTUM, QUANTUM_TUNED, SEPARABLE, RBF_TUNED, RBF_FIXED, *BASELINES)
COMPARISONS = (
    (QUANTUM, RBF_TUNED),
    (QUANTUM, RBF_FIXED),
    (QUANTUM_TUNED, RBF_TUNED),
    (QUANTUM, SEPARABLE),
    (QUANTUM, FOREST),
    (QUANTUM, MAHALANOBIS),
)
CHANCE = "chance"
COLUMNS = (
    *("strength", "training_set", "n_features", "model"),
    *("gamma", "validation_auc", "target", "auc", "scores"),
)
FIXED_RBF_GAMMA = 0.5  # Appendix E


def candidates(
    kernel: QuantumKernel, quantum_gammas: Sequence[float], rbf_gammas: Sequence[float]
) -> dict[str, dict[float, BaseEstimator]]:
    """For each model, the classifiers among which validation chooses, by their gamma."""
    if not quantum_gammas or not rbf_gammas or min(*quantum_gammas, *rbf_gammas) <= 0:
        raise InputError("quantum_gammas and rbf_gammas must each hold positive numbers")

    # A classifier that two models share is one object, and so is fitted once.
    @cache
    def quantum(gamma: float, entanglement: Entanglement) -> QSVC:
        return QSVC(QuantumKernel(gamma, entanglement, kernel.reps))

    rbf = cache(lambda gamma: SVC(gamma=float(gamma)))
    return {
        QUANTUM: {kernel.gamma: quantum(kernel.gamma, kernel.entanglement)},
        QUANTUM_TUNED: {gamma: quantum(gamma, kernel.entanglement) for gamma in quantum_gammas},
        SEPARABLE: {kernel.gamma: quantum(kernel.gamma, "none")},
        RBF_TUNED: {gamma: rbf(gamma) for gamma in rbf_gammas},
        RBF_FIXED: {FIXED_RBF_GAMMA: rbf(FIXED_RBF_GAMMA)},
    }


def designs_for(
    inputs: Inputs, splits: Splits, strengths: Sequence[Strength], rules: Rules, seed: int
) -> dict[Strength, Design]:
    """One design per strength. A multiple of medium that has a name goes by it."""
    if not strengths:
        raise InputError("strengths must hold at least one scrambling strength")
    names: dict[Any, Any] = {factor: name for name, factor in STRENGTHS.items()}
    named = (names.get(strength, strength) for strength in strengths)
    return {strength: Design(inputs, splits, strength, rules, seed) for strength in named}


def scan(
    designs: dict[Strength, Design],
    models: dict[str, dict[float, BaseEstimator]],
    widths: Sequence[int],
) -> pd.DataFrame:
    """One row per strength, width, training set, model and target, with its AUC and scores.

    The kernels go through the steps of `ScramblingDetector`, which they share until the last.
    The two baselines see every feature of the same training events, unscrambled.
    """
    distinct = dict.fromkeys(c for classifiers in models.values() for c in classifiers.values())

    def rows(strength: Strength, number: int) -> Iterator[tuple[Any, ...]]:
        design, trial = designs[strength], designs[strength].trial
        held_out = trial.validation.features, trial.features
        training = design.training(number, width=max(widths))
        angles, *unseen = design.angles(training, max(widths))
        for width in widths:
            fitted = {
                c: clone(c).fit(angles[:, :width], training.labels, training.weights)
                for c in distinct
            }
            tables = [table[:, :width] for table in unseen]
            scorers = {c: Scorer(f.decision_function, *tables) for c, f in fitted.items()}
            for model, classifiers in models.items():
                choices = {gamma: scorers[c] for gamma, c in classifiers.items()}
                yield from (
                    (strength, number, width, model, *row) for row in best_of(choices, trial)
                )
        baselines = Forest(design.training_seed(number)), Mahalanobis()
        for model, detector in zip(BASELINES, baselines, strict=True):
            only = {
                np.nan: Scorer(detector.fit(design.background(number)).anomaly_score, *held_out)
            }
            width = detector.n_features_in_
            yield from ((strength, number, width, model, *row) for row in best_of(only, trial))

    sets = range(next(iter(designs.values())).n_sets)
    return run_grid(lambda *at: pd.DataFrame(rows(*at), columns=COLUMNS), designs, sets)


class Scorer:
    """A model's scores of the validation events, and of the test events only if they are wanted."""

    def __init__(self, score: Callable[[Any], np.ndarray], validation: Any, test: Any) -> None:
        self.validation, self.test = score(validation), cache(lambda: score(test))


def best_of(
    scorers: dict[float, Scorer], trial: Trial
) -> Iterator[tuple[float, float, str, float, np.ndarray]]:
    """Choose gamma on the scrambled validation events, and only then score each target."""
    aucs = {gamma: auc_on(trial.validation, scorer.validation) for gamma, scorer in scorers.items()}
    gamma = max(aucs, key=aucs.__getitem__)
    scores = scorers[gamma].test()
    for target, auc in trial.aucs(scores).items():
        yield gamma, aucs[gamma], target, auc, scores[trial.rows[target]]


def at_best_width(results: pd.DataFrame) -> pd.DataFrame:
    """For each strength, the kernels at the one width that suits the tuned ones best on validation.

    With a width each, a difference between two kernels could come from their inputs instead.
    """
    tuned = results[results.model.isin((QUANTUM_TUNED, RBF_TUNED))]
    means = tuned.groupby(["strength", "n_features"], sort=False).validation_auc.mean()
    widths = dict(means.groupby("strength", sort=False).idxmax().tolist())
    chosen = results.n_features == results.strength.map(widths)
    return results[chosen | results.model.isin(BASELINES)]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """The mean AUC and its standard deviation over the training sets."""
    keys = ["strength", "model", "n_features", "target"]
    return results.groupby(keys, sort=False, as_index=False).auc.agg(auc="mean", std="std")


def differences(
    results: pd.DataFrame,
    trials: dict[Strength, Trial],
    comparisons: Sequence[tuple[str, str]] = COMPARISONS,
) -> pd.DataFrame:
    """Paired differences in AUC with 95% intervals, for results at one width per model."""
    tables = []
    for (strength, target), runs in results.groupby(["strength", "target"], sort=False):
        scores = scores_by_model(runs)
        scores[CHANCE] = np.zeros_like(scores[QUANTUM])
        tables.append(differences_on(trials[strength].tests[target], scores, comparisons))
        tables[-1].insert(0, "strength", strength)
        tables[-1].insert(1, "target", target)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["low", "high"])


def roc_curves(results: pd.DataFrame, trial: Trial) -> pd.DataFrame:
    """Mean signal efficiency over the training sets, down to ten background events."""
    curves = []
    for target, runs in results.groupby("target", sort=False):
        events = trial.tests[target]
        rates = np.geomspace(min(10 / np.sum(events.labels == 0), 0.1), 1, 60)
        curves.append(roc_bands(events, scores_by_model(runs), rates))
        curves[-1].insert(0, "target", target)
    return pd.concat(curves, ignore_index=True)
