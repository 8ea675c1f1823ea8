"""Notebook 07: both papers' runs on a device, what they cost, and what lowers their AUC."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from hepqml import study
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.hardware.backends import is_real
from hepqml.hardware.cost import Estimate
from hepqml.quantum.shots import sample_kernel
from hepqml.study.samples import weights_of
from hepqml.weights import training_weights

# With the usual tolerance, the solver's answer would depend on the last bits of the kernel.
TOLERANCE = 1e-9
Kernel = Callable[..., np.ndarray]


def provenance(backend: str) -> str:
    return f"measured on {backend}" if is_real(backend) else f"emulated for {backend}"


def reduced(splits: study.Splits, n_train: int, n_test: int) -> study.Splits:
    """Keep so many events per class in each training set, and in each held-out set."""

    def first(events: Any) -> Any:
        return events.take(np.hstack([np.flatnonzero(events.labels == k)[:n_test] for k in (0, 1)]))

    held_out = {"validation": first(splits.validation), "test": first(splits.test)}
    return replace(splits.first(2 * n_train), **held_out)


def with_shots(kernel: Kernel, shots: int, seed: int) -> Kernel:
    """Return the kernel as a perfect device would measure it with so many shots."""

    def measured(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
        sample_kernel(matrix := np.array(kernel(X, Y)), X, Y, shots, seed)
        return matrix

    return measured


def svm_scores(
    training: Events, angles: np.ndarray, gram: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    """Fit an SVC to the training matrix, and score the events of a matrix against it."""
    weights = training_weights(angles, weights_of(training), training.labels)
    used, svc = np.flatnonzero(weights), SVC(kernel="precomputed", tol=TOLERANCE)
    svc.fit(gram[np.ix_(used, used)], np.asarray(training.labels)[used], weights[used])
    return np.asarray(svc.decision_function(unseen[:, used]))


def evaluate(kernels: Mapping[str, Kernel], splits: Any, angles: Sequence[Any]) -> pd.DataFrame:
    """Like `study.evaluate`, but in this process and with no cache, since a device may be paid."""
    sets = [(splits.tables(n).training, X.training, X.test) for n, X in enumerate(angles)]
    scores = {
        name: [svm_scores(events, X, kernel(X, X), kernel(test, X)) for events, X, test in sets]
        for name, kernel in kernels.items()
    }
    return study.from_scores(splits.test, scores, "few events").assign(overlap=splits.overlap)


def costs(estimates: Mapping[tuple[str, str], Sequence[Estimate]]) -> pd.DataFrame:
    """Add up the estimates of each experiment and backend."""
    sums = {"circuits": "sum", "shots": "first", "jobs": "sum", "seconds": "sum", "limit": "sum"}
    parts = pd.concat(map(pd.DataFrame, estimates.values()), keys=estimates)
    parts["unasked"] = parts.plan.isna() & (parts.circuits > 0)
    groups = parts.rename_axis(["experiment", "backend", None]).groupby(level=[0, 1], sort=False)
    table = groups.agg(sums | {"plan": "first", "seconds_left": "min", "unasked": "any"})
    table.insert(4, "hours", table.seconds / 3600)
    return table.reset_index().rename(columns={"seconds": "QPU seconds"})


def require_affordable(table: pd.DataFrame, budget: float | None) -> None:
    """Check that the whole notebook fits the budget and the plan, before any part is sent."""
    real = table[table.backend.map(is_real)]
    if (needed := real.limit.sum()) > (budget or 0):
        given = "none is given" if budget is None else f"it is {budget:,.0f}"
        problem = f"they need a budget of {needed:,} QPU seconds, and {given}"
    elif real.unasked.any():
        problem = "your saved account does not reach the device"
    elif (short := real[real.groupby("plan").limit.transform("sum") > real.seconds_left]).size:
        problem = (
            f"they need {needed:,} QPU seconds, and the plan {short.plan.iloc[0]!r} has "
            f"{short.seconds_left.iloc[0]:,.0f}. A paid plan has none until `plan` names it"
        )
    else:
        return
    raise InputError(f"nothing was submitted for the runs on a real device, because {problem}")


def losses(runs: pd.DataFrame, steps: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """Return the change in AUC from one model to another, for each step.

    A step between two targets, which are different test events, has no interval.
    """
    rows, aucs = [], runs.groupby("model").auc.mean()
    for step, (before, after) in steps.items():
        pair, change = runs[runs.model.isin([before, after])], {}
        if pair.target.nunique() == 1:
            change = study.compare(pair, [(after, before)]).loc[0, ["low", "high"]]
        means = {"AUC before": aucs[before], "after": aucs[after]}
        rows.append({"step": step, **means, "difference": aucs[after] - aucs[before], **change})
    return pd.DataFrame(rows)
