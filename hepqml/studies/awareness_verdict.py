"""Notebook 06 beside Khosa's talk: its claims, and our conclusion."""

import numpy as np
import pandas as pd

from hepqml.metrics import Difference
from hepqml.run.results import verbatim
from hepqml.studies.awareness import AWARE, UNAWARE
from hepqml.studies.verdicts import bullets, interval, overall, plus_minus, tally, within

HARMLESS = 0.02  # a loss of AUC that we still count as none


def by_model(comparison: pd.DataFrame) -> pd.DataFrame:
    """A row per unseen signal and one for their mean; a column of AUCs per model."""
    means = comparison.groupby("model", sort=False, as_index=False).auc.mean()
    table = pd.concat([comparison, means.assign(signal="mean of them all")], ignore_index=True)
    cells = table.assign(cell=plus_minus(table.auc, table["std"]))
    wide = cells.pivot_table("cell", "signal", "model", aggfunc="first", sort=False)
    gains = comparison[comparison.model == UNAWARE][["difference", "low", "high"]].to_numpy()
    texts = [*(interval(Difference(*row)) for row in gains), f"{gains[:, 0].mean():+.3f}"]
    return wide.assign(**{"gain from awareness": texts}).reset_index().rename_axis(columns=None)


def claims(comparison: pd.DataFrame, cost: pd.DataFrame, variety: pd.DataFrame) -> pd.DataFrame:
    change = Difference(*cost.iloc[0, 2:])
    harmless = f"Awareness does not degrade the normal task, by {HARMLESS} or more"
    rows = [(harmless, within(change, -HARMLESS, np.inf), interval(change))]
    for claim, gains in (
        ("It finds anomalies that it has not seen", comparison[comparison.model == UNAWARE]),
        ("More kinds of anomaly make it more robust", variety),
    ):
        better, worse, _ = counts = tally(gains)
        record = f"a gain for {better} of {len(gains)} signals, a loss for {worse}"
        rows.append((claim, overall(*counts), record))
    return pd.DataFrame(rows, columns=["the talk's claim", "here", "change in AUC"])


def conclusion(
    comparison: pd.DataFrame, cost: pd.DataFrame, windows: pd.DataFrame, distances: pd.DataFrame
) -> str:
    means = comparison.groupby("model", sort=False).auc.mean()
    gains = comparison[comparison.model == UNAWARE]
    better, worse, _ = tally(gains)
    rivals = " and ".join(
        f"{auc:.3f} for the {m}" for m, auc in means.drop([AWARE, UNAWARE]).items()
    )
    lines = [
        f"**Awareness helps on {better} of {len(gains)} unseen signals, and hurts on {worse}.** "
        f"Their mean AUC is {means[AWARE]:.3f} with it and {means[UNAWARE]:.3f} without, "
        f"against {rivals}.",
        f"**The normal task** has an AUC of {cost[UNAWARE].item():.3f}, which awareness changes by "
        f"{interval(Difference(*cost.iloc[0, 2:]))}.",
    ]
    if len(quoted := windows.dropna(subset="R")):
        factors = ", ".join(f"{r.gain:.2f} for {verbatim(r.signal)}" for r in quoted.itertuples())
        lines.append(f"**The best window** multiplies S/√B by {factors}.")
    if len(quoted) < len(windows):
        lines.append(f"For {len(windows) - len(quoted)} signals too few events support a reach.")
    moved = distances.set_index("cut by").iloc[:, 0]
    lines.append(
        f"**Sculpting.** The selection moves the background's jet mass by a distance of "
        f"{moved[AWARE]:.2f}, where a random cut gives {moved['random cut']:.2f}."
    )
    return bullets(lines)
