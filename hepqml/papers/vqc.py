"""Notebook 05: the grids and tables of Salgado and Felgueiras, section 6."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import FunctionTransformer

from hepqml import study
from hepqml.metrics import asimov_significance
from hepqml.models.fitting import steps_of
from hepqml.papers import published
from hepqml.quantum.ansatz import Ansatz
from hepqml.quantum.qiskit_circuits import to_qiskit
from hepqml.study.yields import above_best_cut

INPUTS = ["selection", "n_train", "n_features"]
KEYS = ["model", "settings", *INPUTS]
Selections = Mapping[str, study.Splits]  # the same events, with the features of each selection


def beside_table(number: int, selection: Any) -> pd.DataFrame:
    """Return the features of a fitted selection and their AUCs, beside the paper's table."""
    ours = pd.DataFrame({"feature": selection.get_feature_names_out(), "AUC": selection.aucs_})
    return pd.concat([ours, published(f"salgado_table{number}")], axis=1)


def circuit(n_qubits: int, n_layers: int) -> Any:
    """Return the paper's circuit for Qiskit, with its weights left as parameters."""
    return to_qiskit(Ansatz(n_qubits, n_layers).gate_list(), bind=False)


def converged(model: Any) -> dict[str, bool]:
    return {"converged": not getattr(steps_of(model)[-1], "fit_status_", 0)}


def scan(
    models: Mapping[str, Any],
    grids: Mapping[str, Any],
    selections: Selections,
    sizes: Sequence[int],
    widths: Sequence[int] | None,
) -> pd.DataFrame:
    """Fit each model all over its grid, for each selection, size and number of features."""
    splits = {(k, n): each.first(n) for k, each in selections.items() for n in sorted({*sizes})}
    arrays = FunctionTransformer(np.ascontiguousarray)  # checking a table costs as much as a fit
    given: Any = {"preprocessing": arrays, "n_features": widths, "describe": converged}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return study.evaluate(models, splits, INPUTS[:2], scan=grids, **given)


def with_chosen(chosen: pd.DataFrame, selection: str, more: Mapping[str, Any]) -> dict[str, Any]:
    """Return grids that fix each model's chosen settings, and scan `more` of them."""
    return {
        row.model: {name: [value] for name, value in json.loads(row.settings).items()}
        | more.get(row.model, {})
        for row in chosen[chosen.selection == selection].itertuples()
    }


def saved(runs: pd.DataFrame, *keep: str) -> pd.DataFrame:
    """Return the runs without arrays, and with settings that do not name their pipeline step."""
    table = runs.rename(columns={"training_set": "sample"})
    table["settings"] = [re.sub(r'"[^"]+?__', '"', text) for text in table.settings]
    keys = ["model", "selection", "settings", "n_train", "n_features", "sample"]
    table = table.filter([*keys, "seconds", "converged", "validation_auc", "auc", *keep])
    table = table.sort_values(keys[3:], kind="stable")
    order = table.groupby(keys[:3], sort=False).ngroup()
    return table.iloc[np.lexsort([order, pd.factorize(table.model)[0]])]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the mean AUC over the training sets, its deviation, and the AUC of the mean score."""
    runs = saved(runs, "scores", "events", "target")
    return study.summarise(runs, KEYS).assign(ensemble=study.ensembles(runs, KEYS).auc)


def in_words(settings: str) -> str:
    pairs = json.loads(settings).items()
    return ", ".join(f"{name.rpartition('__')[2]} = {value}" for name, value in pairs) or "as given"


def readable(summary: pd.DataFrame) -> pd.DataFrame:
    table = study.readable(summary.assign(settings=summary.settings.map(in_words)))
    return table.rename(columns={"n_train": "training events"})


def beside_tables_3_and_5(chosen: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "selection"]
    counts = runs.groupby(keys).converged.agg(tried="size", converged="sum")
    ours = {"best": chosen.settings.map(in_words), "validation AUC": chosen.validation_auc}
    table = chosen[keys].assign(**ours).join(counts, keys).sort_values(keys)
    return table.merge(published("salgado_tables3_and_5"), "left", keys)


def table_6(runs: pd.DataFrame, papers: Sequence[str] = ()) -> pd.DataFrame:
    """Return the AUC for each training set and for the ensemble, and these columns of Table 6."""
    both = pd.concat([runs.assign(training_set=runs.training_set + 1), study.ensembles(runs)])
    both["sample"] = both.training_set.astype(str)
    ours = both.pivot_table("auc", "sample", "model", sort=False)
    theirs = published("salgado_table6").set_index("sample")[list(papers)].add_prefix("paper: ")
    return ours.join(theirs).rename_axis(columns=None).reset_index()


def yields(runs: pd.DataFrame, splits: study.Splits, totals: Sequence[float]) -> pd.DataFrame:
    """Return each ensemble's expected events above the cut that is best on validation events."""
    rows: list[Any] = []
    for run in study.ensembles(runs).itertuples():
        seen, unseen = (splits.validation, run.validation_scores), (run.events, run.scores)
        rows.append((run.model, *above_best_cut(seen, unseen, totals)))
    rows.append(("no cut", *totals, float(asimov_significance(totals[1], totals[0], 0.1))))
    return pd.DataFrame(rows, columns=["model", "background", "signal", "significance"])
