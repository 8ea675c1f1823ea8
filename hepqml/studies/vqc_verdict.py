"""Notebook 05 beside Salgado and Felgueiras: their tables, their claims, and our conclusion."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hepqml.data.events import Events
from hepqml.metrics import best_cut, yields_above
from hepqml.studies import verdicts
from hepqml.studies.inputs import judged
from hepqml.studies.supervised import Task
from hepqml.studies.verdicts import difference_on, interval, plus_minus, standing
from hepqml.studies.vqc import (
    ALL,
    INPUTS,
    QUANTUM,
    SCORES,
    SEPARABLE,
    SVM,
    TREES,
    best,
    readable,
    summarise,
)

TABLE_1 = {"MET": 0.817, "large-R jet τ1": 0.576, "large-R jet τ3": 0.316}
TABLE_1 |= {"jet 2 pT": 0.313, "jet 1 pT": 0.292}
TABLE_2 = {"component 1": 0.775, "component 3": 0.716, "component 0": 0.688}
TABLE_2 |= {"component 14": 0.630, "component 36": 0.606}
TABLES_3_AND_5 = {
    (SVM, "PCA"): "C = 1000, gamma = 0.001, kernel = rbf",
    (SVM, "SBS"): "C = 1000, gamma = 0.0001, kernel = rbf",
    (QUANTUM, "PCA"): "learning_rate = 0.5",
    (QUANTUM, "SBS"): "learning_rate = 0.5",
}
TABLE_6 = {  # five samples, then their ensemble
    "SVM": (0.90, 0.90, 0.89, 0.86, 0.89, 0.89),
    "VQC": (0.88, 0.87, 0.88, 0.84, 0.86, 0.87),
    "VQC, noisy": (0.87, 0.86, 0.88, 0.84, 0.86, 0.86),
    "VQC, device": (0.88, 0.87, 0.88, 0.83, 0.85, 0.86),
}
COMPATIBLE = 0.03  # the largest gap between SVM and VQC in Table 6, which the paper calls so


def beside(ours: pd.DataFrame, published: Mapping[str, float]) -> pd.DataFrame:
    theirs = pd.DataFrame({"the paper's": list(published), "its AUC": list(published.values())})
    return pd.concat([ours, theirs], axis=1)


def preliminary_winners(chosen: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    counts = runs.groupby(["model", "selection"]).converged.agg(tried="size", converged="sum")
    table = chosen[["model", "selection", "settings", "validation_auc"]]
    table = table.assign(settings=table.settings.map(readable)).join(counts, ["model", "selection"])
    published = [TABLES_3_AND_5[key] for key in zip(table.model, table.selection, strict=True)]
    table = table.rename(columns={"settings": "best", "validation_auc": "validation AUC"})
    return table.assign(**{"the paper's best": published})


def beside_table_6(ours: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rows = ["1", "2", "3", "4", "5", "ensemble"]
    published = pd.DataFrame(TABLE_6, rows)[columns].add_prefix("paper: ")
    return ours.join(published, "sample")


def overview(summary: pd.DataFrame) -> pd.DataFrame:
    table = summary.assign(
        settings=summary.settings.map(readable), auc=plus_minus(summary.auc, summary["std"])
    )
    names = {"n_train": "events", "n_features": "features", "auc": "AUC"}
    return table.drop(columns="std").rename(columns=names)


def with_times(table: pd.DataFrame, field: pd.DataFrame) -> pd.DataFrame:
    seconds = field.groupby("model").seconds.median()
    return table.assign(**{"one fit": table.model.map(1000 * seconds).map("{:,.0f} ms".format)})


def yields(field: pd.DataFrame, task: Task, expected: Mapping[str, float]) -> pd.DataFrame:
    """Each ensemble's expected events above the cut that is best on validation events."""
    totals, rows, validation, test = list(expected.values())[:2], [], task.validation, task.test
    for model, runs in field.groupby("model", sort=False):
        seen, unseen = (np.mean(runs[column].tolist(), axis=0) for column in SCORES)
        cut = best_cut(*judged(validation, seen), totals)
        rows.append((model, *yields_above(cut, *judged(test, unseen), totals)))
    rows.append(("no cut", *yields_above(-np.inf, *judged(test, unseen), totals)))
    return pd.DataFrame(rows, columns=["model", "background", "signal", "significance"])


def claims(runs: pd.DataFrame, test: Events) -> pd.DataFrame:
    """The first two are means over all sizes and widths, the VQC at its best depth for each."""
    tuned, rows = best(runs, ["model", *INPUTS]).sort_values(["sample", *INPUTS]), []
    for model in (SVM, QUANTUM):
        fits = tuned[tuned.model == model]
        scores = np.stack(fits.scores.tolist()).reshape(fits["sample"].nunique(), 2, -1, len(test))
        ensembles = np.broadcast_to(scores.mean(axis=0), scores.shape)
        for claim, pair in (
            ("PCA beats SBS", (scores[:, 0], scores[:, 1])),
            ("An ensemble beats its members", (ensembles, scores)),
        ):
            gain = difference_on(test, *pair)
            alike = np.array_equal(*pair)  # as one sample and its ensemble are
            rows.append(
                (f"{claim} ({model})", "not tested" if alike else verdicts.outcome(gain), *gain)
            )
    winners = verdicts.scores_by_model(best(runs))
    gain = difference_on(test, winners[QUANTUM], winners[SVM])
    claim = f"The best VQC and SVM are compatible, within {COMPATIBLE}"
    rows.append((claim, verdicts.within(gain, -COMPATIBLE, COMPATIBLE), *gain))
    return pd.DataFrame(rows, columns=["the paper's claim", "here", "difference", "low", "high"])


def conclusion(field: pd.DataFrame, paired: pd.DataFrame, verdict: pd.DataFrame, task: Task) -> str:
    summary = summarise(field, task).set_index("model")
    aucs, gains, inputs = summary.auc, verdicts.gains(paired), summary.loc[QUANTUM]
    versus = {rival: gain for (_, rival), gain in gains.items()}
    equals = aucs[summary.selection != ALL]
    return verdicts.bullets(
        [
            f"**The VQC is {standing(versus[SVM])} the SVM.** On the same {inputs.n_features} "
            f"features from {inputs.selection} and {inputs.n_train:,} training events, their AUCs "
            f"are {aucs[QUANTUM]:.3f} and {aucs[SVM]:.3f}, a difference of "
            f"{interval(versus[SVM])} with its 95% interval.",
            f"**Entanglement.** It is {standing(versus[SEPARABLE])} the circuit without CNOTs, "
            f"by {interval(versus[SEPARABLE])}.",
            f"**The field.** The highest AUC on those features is {equals.max():.3f} "
            f"({equals.idxmax()}). Boosted trees on all {summary.n_features[TREES]} features "
            f"reach {aucs[TREES]:.3f}.",
            "**The paper's claims.** "
            + " ".join(f"{claim}: {here}." for claim, here in verdict.iloc[:, :2].to_numpy()),
        ]
    )
