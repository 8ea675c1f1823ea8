"""Notebook 04: the QSVC against classical models, beside Table I of Schuhmacher et al."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from hepqml import study
from hepqml.errors import InputError
from hepqml.papers import published
from hepqml.run.results import verbatim
from hepqml.scrambling import STRENGTHS, Strength
from hepqml.study.samples import SCRAMBLED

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
    return table, study.by_target(both.sort_index(kind="stable"), [*KEYS, "source"])


def conclusion(
    runs: pd.DataFrame, main: Sequence[tuple[str, str]], focus: Strength, n_train: int
) -> str:
    """Write the conclusion. The `main` pairs are of a quantum and the tuned classical kernel."""
    count = len(main) * runs.groupby(["strength", "target"], sort=False).ngroups
    ahead, behind, _ = study.tally(study.compare(runs, main, "strength", 1 - 0.05 / count))
    verdict = "The quantum and the tuned classical kernel cannot be told apart."
    if ahead or behind:
        verdict = (
            f"The quantum kernel beats the tuned classical one in {ahead} of {count} comparisons, "
            f"and loses in {behind}."
        )
    lines = [
        f"**{verdict}** This holds for {n_train:,} training events per class, over all strengths "
        "and targets, with 95% confidence for these comparisons together."
    ]
    if runs.training_set.nunique() == 1:
        lines[0] += " There is only one training set, and another could give another result."
    signals, name, rivals = runs[runs.target != SCRAMBLED], main[0][0], defaultdict(list)
    gains = study.compare(signals if len(signals) else runs, name, "strength")
    for rival, table in gains.groupby("second", sort=False):
        rivals[study.record(table)].append(f"*{verbatim(rival)}*")
    records = (f"Against {study.in_words(n)} it is {record}." for record, n in rivals.items())
    subject = "the signals" if len(signals) else "scrambled events"
    lines.append(f"**The {name} on {subject}**, by single intervals. {' '.join(records)}")
    for target, table in runs[runs.strength == focus].groupby("target", sort=False):
        outcome = study.outcome(table, main[0])
        lines.append(f"**Target: {verbatim(target)}**, at strength {focus}. {outcome}")
    return study.bullets(lines)
