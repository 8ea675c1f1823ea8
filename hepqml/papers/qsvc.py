"""Notebook 04: the QSVC against classical models, beside Table I of Schuhmacher et al."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hepqml import study
from hepqml.errors import InputError
from hepqml.papers import published
from hepqml.scrambling import STRENGTHS, Strength

KEYS = ["model", "strength", "n_features"]


def named(strengths: Sequence[Strength]) -> list[Strength]:
    """Return the distinct strengths. A multiple of medium that has a name gets that name."""
    if not strengths:
        raise InputError("strengths must hold at least one scrambling strength")
    names: dict[Any, Any] = {factor: name for name, factor in STRENGTHS.items()}
    return list(dict.fromkeys(names.get(strength, strength) for strength in strengths))


def gamma_of(model: Any) -> dict[str, Any]:
    """Return the gamma of a fitted model or of its kernel, as a column for `study.evaluate`."""
    parameters = model.get_params()
    return {"gamma": parameters.get("kernel__gamma", parameters.get("gamma"))}


def beside_table_1(summary: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the published AUCs with those of `summary` that match, for saving and for reading."""
    keys = dict.fromkeys(["strength"], object)
    table = published("schuhmacher_table_1").astype(keys)
    table = table.merge(summary.astype(keys), how="left", on=[*KEYS, "target"])
    paper = table.assign(source="paper", auc=table.published, std=table.published_std)
    both = pd.concat([paper, table.assign(source="here").dropna(subset="auc")])
    rows = both.sort_index(kind="stable")[[*KEYS, "source", "target", "auc", "std"]]
    return table, study.readable(rows, across="target")


def together(runs: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Compare at every strength and target, with intervals that all hold at 95% (Bonferroni)."""
    count = len(pairs) * runs.groupby(["strength", "target"], sort=False).ngroups
    return study.compare(runs, pairs, "strength", confidence=1 - 0.05 / count)
