"""Notebook 03 beside Schuhmacher et al.: the five conclusions of their Appendix D."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from hepqml.data.events import Events
from hepqml.metrics import Difference, paired_auc_difference
from hepqml.run.results import verbatim
from hepqml.studies.ablations import PAPER, QUANTUM, varying
from hepqml.studies.inputs import SCRAMBLED
from hepqml.studies.verdicts import bullets

NEGLIGIBLE = 0.01  # a difference in AUC


def above(threshold: float) -> Callable[[Difference], tuple[bool, bool]]:
    return lambda gain: (gain.low > threshold, gain.high < threshold)


def negligible(gain: Difference) -> tuple[bool, bool]:
    inside = gain.low > -NEGLIGIBLE and gain.high < NEGLIGIBLE
    return inside, gain.low > NEGLIGIBLE or gain.high < -NEGLIGIBLE


def strongest(aucs: pd.Series) -> Any:
    return aucs.idxmax()


# Per step: the claim; the rival, from each other option's lead in validation AUC over the paper's;
# and whether the paper's gain over that rival makes the claim hold, and fail.
CLAIMS: dict[
    str, tuple[str, Callable[[pd.Series], Any], Callable[[Difference], tuple[bool, bool]]]
] = {
    "standardise": ("No standardisation is best", strongest, above(0)),
    "reduce": ("PCA beats selection by trees", strongest, above(0)),
    "normalise": ("Normalising is better than not", lambda _: "none", above(0)),
    "gamma": ("No γ is clearly better than 0.5", strongest, above(-NEGLIGIBLE)),
    "entanglement": ("Entanglement hardly matters", lambda lead: lead.abs().idxmax(), negligible),
}


def claims(runs: pd.DataFrame, test: Events) -> pd.DataFrame:
    """The paper's choice against a rival on scrambled events, averaged over their widths."""
    rows: list[tuple[Any, ...]] = []
    runs = runs[(runs.model == QUANTUM) & (runs.target == SCRAMBLED)]
    for step, (claim, choose, judge) in CLAIMS.items():
        ours = getattr(PAPER, step)
        for size, table in varying(runs, step).groupby("n_train"):
            aucs = table.pivot_table("validation_auc", "n_features", step)
            if aucs.shape[1] < 2:
                rows.append((claim, size, "not tested", None, np.nan, np.nan, np.nan))
                continue
            rival = choose(aucs.drop(columns=ours).sub(aucs[ours], axis=0).mean())
            aucs = aucs.dropna(subset=[rival])
            table = table[table.n_features.isin(aucs.index)].sort_values(
                ["training_set", "n_features"]
            )
            first, second = (
                np.stack(table.scores[table[step] == option].tolist()).reshape(
                    -1, len(aucs), len(test)
                )
                for option in (ours, rival)
            )
            gain = paired_auc_difference(
                np.asarray(test.labels), first, second, test.weights, test.groups
            )
            holds, fails = judge(gain)
            verdict = "holds" if holds else "fails" if fails else "undecided"
            rows.append((claim, size, verdict, f"{ours} − {rival}", *gain))
    columns = ["the paper's conclusion", "events a class", "here", "compared", "difference"]
    return pd.DataFrame(rows, columns=[*columns, "low", "high"])


def conclusion(verdicts: pd.DataFrame, summary: pd.DataFrame) -> str:
    lines = []
    for size, table in verdicts.groupby("events a class"):
        said = table.groupby("here")["the paper's conclusion"].agg(list)
        doubts = "".join(
            f" {verdict.capitalize()}: {'; '.join(f'*{claim}*' for claim in said[verdict])}."
            for verdict in ("fails", "undecided", "not tested")
            if verdict in said
        )
        holding = len(said.get("holds", ()))
        lines.append(
            f"**With {size:,} events a class, {holding} of the paper's {len(table)} conclusions "
            f"hold{'s' * (holding == 1)}.**{doubts}"
        )

    largest = summary[summary.n_train == summary.n_train.max()]
    largest = largest[largest.option != "full"]  # it lacks the widest runs
    means = largest.groupby(["target", "model", "step", "option"]).auc.mean()
    for target in largest.target.unique():
        quantum, classical = (means[target, model] for model in largest.model.unique())
        step, option = quantum.idxmax()
        subject = "Scrambled events" if target == SCRAMBLED else verbatim(target)
        lines.append(
            f"**{subject}**, averaged over the widths: with the paper's choices the QSVC has AUC "
            f"{quantum['reduce', PAPER.reduce]:.3f} and the RBF SVC "
            f"{classical['reduce', PAPER.reduce]:.3f}. In hindsight the best single choice gives "
            f"{quantum.max():.3f} ({step}: {option}) and {classical.max():.3f} "
            "({}: {}).".format(*classical.idxmax())
        )
    return bullets(lines)
