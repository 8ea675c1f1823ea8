"""Notebook 04: the QSVC against classical models, beside Table I of Schuhmacher et al."""

from collections.abc import Mapping, Sequence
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


def claims(statements: Mapping[str, tuple[str, str, pd.DataFrame]]) -> pd.DataFrame:
    """Test claims that a first model beats a second, for each strength and target of some runs."""
    rows = []
    for claim, (first, second, runs) in statements.items():
        gains = study.compare(runs, [(first, second)], by="strength")
        rows.append((claim, study.verdict(gains), *study.tally(gains)))
    return pd.DataFrame(rows, columns=["the paper's claim", "here", "for", "against", "undecided"])


def conclusion(
    paired: pd.DataFrame, main: Sequence[tuple[str, str]], runs: pd.DataFrame, n_train: int
) -> str:
    """Write the conclusion from the `main` quantum-classical pairs, and one strength's `runs`."""
    gains = dict(list(paired.groupby(["first", "second"], sort=False)))
    ahead, behind, _ = study.tally(pd.concat([gains[pair] for pair in main]))
    if ahead and behind:
        verdict = "Neither the quantum nor the tuned classical kernel wins throughout."
    elif ahead or behind:
        verdict = (
            "Where it differs from the tuned classical kernel, the quantum kernel "
            f"{'wins' if ahead else 'loses'}."
        )
    else:
        verdict = "The quantum and the tuned classical kernel cannot be told apart."
    lines = [
        f"**{verdict}** The models were trained on {n_train:,} events per class. Each comparison "
        "below is one strength on one target, with a 95% interval."
    ]
    for (first, second), table in gains.items():
        kinds = table.target.where(table.target == SCRAMBLED, "signal")
        records = (f"on {k} events, {study.record(t)}" for k, t in table.groupby(kinds, sort=False))
        lines.append(f"*{verbatim(first)}* against *{verbatim(second)}*: {'; '.join(records)}.")
    for target, table in runs.groupby("target", sort=False):
        aucs = study.summarise(table, "model").set_index("model")
        leaders = study.leaders(table)
        figures = (
            f"{study.plus_minus(*aucs.loc[name])} for *{verbatim(name)}*"
            for name in dict.fromkeys([*main[0], leaders[0]])
        )
        lines.append(
            f"**On {verbatim(target)} events**, at strength {table.strength.iloc[0]}, the AUC is "
            f"{study.in_words(figures)}. {study.ranking(leaders)}"
        )
    return study.bullets(lines)
