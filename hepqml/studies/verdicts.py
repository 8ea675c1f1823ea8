"""What the studies' comparisons and conclusions share."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hepqml.data.events import Events
from hepqml.metrics import Difference, paired_auc_difference, signal_efficiency
from hepqml.studies.inputs import auc_on

Scores = Mapping[str, np.ndarray]  # by model, each of shape (training sets, test events)


def plus_minus(mean: pd.Series, spread: pd.Series) -> pd.Series:
    text = mean.map("{:.3f}".format) + spread.map(lambda s: "" if np.isnan(s) else f" ± {s:.3f}")
    return text.where(mean.notna())


def tally(table: pd.DataFrame) -> tuple[int, int, int]:
    """How many intervals lie above zero, below it, and across it."""
    above, below = int((table.low > 0).sum()), int((table.high < 0).sum())
    return above, below, len(table) - above - below


def outcome(gain: Difference, words: tuple[str, ...] = ("holds", "fails", "undecided")) -> str:
    return words[0] if gain.low > 0 else words[1] if gain.high < 0 else words[2]


def within(gain: Difference, low: float, high: float) -> str:
    if low < gain.low and gain.high < high:
        return "holds"
    return "fails" if gain.low > high or gain.high < low else "undecided"


def overall(agree: int, against: int, undecided: int) -> str:
    """The verdict on a claim that several intervals speak to."""
    if agree and against:
        return "mixed"
    if agree or against:
        return ("holds" if agree else "fails") + (" in part" if undecided else "")
    return "undecided" if undecided else "not tested"


def standing(gain: Difference) -> str:
    return outcome(gain, ("ahead of", "behind", "not distinguishable from"))


def interval(gain: Difference) -> str:
    return f"{gain.mean:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})".replace("-", "−")


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def scores_by_model(runs: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: np.stack(r.scores.tolist()) for name, r in runs.groupby("model", sort=False)}


def difference_on(events: Events, first: ArrayLike, second: ArrayLike) -> Difference:
    labels = np.asarray(events.labels)
    return paired_auc_difference(labels, first, second, events.weights, events.groups)


def differences_on(
    events: Events, scores: Scores, pairs: Iterable[tuple[str, str]]
) -> pd.DataFrame:
    rows = [(*pair, *difference_on(events, *(scores[name] for name in pair))) for pair in pairs]
    return pd.DataFrame(rows, columns=["first", "second", "difference", "low", "high"])


def gains(differences: pd.DataFrame) -> dict[tuple[str, str], Difference]:
    rows = differences.itertuples()
    return {(r.first, r.second): Difference(r.difference, r.low, r.high) for r in rows}


def aucs_by_sample(events: Events, scores: Scores) -> pd.DataFrame:
    """A column per model; a row per training sample, and one for the mean of their scores."""
    aucs = {
        n: [auc_on(events, s) for s in (*each, each.mean(axis=0))] for n, each in scores.items()
    }
    table = pd.DataFrame(aucs)
    table.insert(0, "sample", [*map(str, range(1, len(table))), "ensemble"])
    return table


def roc_bands(events: Events, scores: Scores, rates: np.ndarray | None = None) -> pd.DataFrame:
    """Each model's mean signal efficiency at these background rates, and its extremes."""
    rates, curves = np.linspace(0, 1, 101) ** 2 if rates is None else rates, []
    for model, each in scores.items():
        labels = np.asarray(events.labels)
        found = np.array([signal_efficiency(labels, s, rates, events.weights) for s in each])
        band = {"signal": found.mean(axis=0), "low": found.min(axis=0), "high": found.max(axis=0)}
        curves.append(pd.DataFrame({"model": model, "background": rates} | band))
    return pd.concat(curves, ignore_index=True)
