"""Notebook 05: the grids, tables and claims of Salgado and Felgueiras, section 6."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import FunctionTransformer

from hepqml import study
from hepqml._support.store import stored
from hepqml.metrics import best_cut, yields_above
from hepqml.models.fitting import steps_of
from hepqml.papers import published
from hepqml.quantum.ansatz import Ansatz
from hepqml.quantum.qiskit_circuits import to_qiskit
from hepqml.run.results import verbatim

INPUTS = ["selection", "n_train", "n_features"]
KEYS = ["model", "settings", *INPUTS]
COMPATIBLE = 0.03  # the largest gap between SVM and VQC in Table 6, which the paper calls so
Selections = Mapping[str, study.Splits]  # the same events, with the features of each selection


def select(
    splits: study.Splits, selection: Any, table: str, n_events: int | None = None
) -> tuple[study.Splits, pd.DataFrame]:
    """Fit a selection on training events. Return its features, and their AUCs beside a table's."""
    events = splits.pool(n_events)
    fitted = stored(lambda: study.fit(selection, events, events.labels))
    ours = pd.DataFrame({"feature": fitted.get_feature_names_out(), "AUC": fitted.aucs_})
    return splits.transformed(fitted), pd.concat([ours, published(f"salgado_{table}")], axis=1)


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
    splits = {
        (name, n): each.first(n) for name, each in selections.items() for n in sorted({*sizes})
    }
    arrays = FunctionTransformer(np.ascontiguousarray)  # checking a table costs as much as a fit
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return study.evaluate(
            models,
            splits,
            INPUTS[:2],
            preprocessing=arrays,
            n_features=widths,
            scan=grids,
            describe=converged,
        )


def preliminary(selections: Selections) -> Selections:
    """Keep one training set, and withhold the test events."""
    return {
        name: replace(splits, training_sets=splits.training_sets[:1], test=None)
        for name, splits in selections.items()
    }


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
    events = runs.events.iloc[0]
    groups = saved(runs, "scores").groupby(KEYS, sort=False, as_index=False)
    ensemble = "scores", lambda scores: study.auc(events, np.mean(list(scores), axis=0))
    return groups.agg(auc=("auc", "mean"), std=("auc", "std"), ensemble=ensemble)


def in_words(settings: str) -> str:
    pairs = json.loads(settings).items()
    return ", ".join(f"{name.rpartition('__')[2]} = {value}" for name, value in pairs) or "as given"


def readable(summary: pd.DataFrame) -> pd.DataFrame:
    aucs = list(map(study.plus_minus, summary.auc, summary["std"]))
    table = summary.assign(settings=summary.settings.map(in_words), auc=aucs).drop(columns="std")
    names = {"n_train": "training events", "n_features": "features", "auc": "AUC"}
    return table.rename(columns=names | {"ensemble": "ensemble AUC"})


def beside_tables_3_and_5(chosen: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "selection"]
    counts = runs.groupby(keys).converged.agg(tried="size", converged="sum")
    ours = {"best": chosen.settings.map(in_words), "validation AUC": chosen.validation_auc}
    table = chosen[keys].assign(**ours).join(counts, keys).sort_values(keys)
    return table.merge(published("salgado_tables3_and_5"), "left", keys)


def beside_table_6(ours: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Add these columns of the paper's Table 6 to a table from `study.aucs_by_training_set`."""
    theirs = published("salgado_table6").set_index("sample")[columns]
    return ours.join(theirs.add_prefix("paper: "), "sample")


def yields(runs: pd.DataFrame, splits: study.Splits, totals: Sequence[float]) -> pd.DataFrame:
    """Return each ensemble's expected events above the cut that is best on validation events."""

    def judged(events: Any) -> dict[str, Any]:
        return {"labels": events.labels, "weights": events.weights, "groups": events.groups}

    validation, test, rows = splits.validation, runs.events.iloc[0], []
    for model, each in runs.groupby("model", sort=False):
        seen, unseen = (np.mean(list(each[c]), axis=0) for c in ("validation_scores", "scores"))
        cut = best_cut(scores=seen, totals=totals, **judged(validation))
        rows.append((model, *yields_above(cut, scores=unseen, totals=totals, **judged(test))))
    rows.append(("no cut", *yields_above(-np.inf, scores=unseen, totals=totals, **judged(test))))
    return pd.DataFrame(rows, columns=["model", "background", "signal", "significance"])


def claims(tuned: pd.DataFrame, winners: pd.DataFrame) -> pd.DataFrame:
    """Test the claims. `tuned` has the best settings at every point, `winners` the best points."""
    test, rows = tuned.events.iloc[0], []
    for model, runs in tuned.sort_values(INPUTS).groupby("model"):
        scores = study.scores_of(runs)
        ensembles = np.broadcast_to(scores.mean(axis=0), scores.shape)
        pairs = {
            "PCA beats SBS": [study.scores_of(runs[runs.selection == s]) for s in ("PCA", "SBS")],
            "An ensemble beats its members": [ensembles, scores],
        }
        for claim, (first, second) in pairs.items():
            gain = study.difference(test, first, second)
            alike = np.array_equal(first, second)  # as one training set and its ensemble are
            rows.append(
                (f"{claim} ({model})", "not tested" if alike else study.verdict(gain), *gain)
            )
    gap = study.compare(winners, [("VQC", "SVM")]).iloc[0]
    claim = f"The best VQC and SVM are compatible, within {COMPATIBLE}"
    verdict = study.verdict(gap, -COMPATIBLE, COMPATIBLE)
    rows.append((claim, verdict, gap.difference, gap.low, gap.high))
    return pd.DataFrame(rows, columns=["the paper's claim", "here", "difference", "low", "high"])


def conclusion(
    runs: pd.DataFrame, comparison: pd.DataFrame, paired: pd.DataFrame, verdicts: pd.DataFrame
) -> str:
    """`runs` are those on the same few features, and `comparison` summarises every model."""
    summary = comparison.set_index("model")
    aucs = {name: study.plus_minus(row.auc, row["std"]) for name, row in summary.iterrows()}
    inputs, gains = summary.loc["VQC"], {row.second: row for row in paired.itertuples()}
    features = f"{inputs.n_features} feature{'s' * int(inputs.n_features > 1)}"
    lines = [
        f"**The VQC is {study.standing(gains['SVM'])} the SVM** when both get the same "
        f"{features} from {inputs.selection} and {inputs.n_train:,} training "
        f"events. Their AUCs are {aucs['VQC']} and {aucs['SVM']}. The difference, with its 95% "
        f"interval, is {study.interval(gains.pop('SVM'))}."
    ]
    outcomes: dict[str, list[str]] = {}
    for name, gain in gains.items():
        more = "" if name in set(runs.model) else f" on all {summary.n_features[name]} features"
        rival = f"*{verbatim(name)}*{more} (AUC {aucs[name]})"
        outcomes.setdefault(study.standing(gain), []).append(rival)
    lines += [
        f"The VQC is **{words}** {study.in_words(names)}." for words, names in outcomes.items()
    ]
    lines.append(f"**On the same features.** {study.outcome(runs, [])}")
    said = (f"{verbatim(claim)}: {here}." for claim, here, *_ in verdicts.to_numpy())
    lines.append(f"**The paper's claims.** {' '.join(said)}")
    return study.bullets(lines)
