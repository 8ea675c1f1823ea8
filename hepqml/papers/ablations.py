"""Notebook 03: each step of the pipeline varied alone (Schuhmacher et al., Appendix D)."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from hepqml import study
from hepqml.models.fitting import steps_of
from hepqml.preprocessing import OPTIONS, to_angles
from hepqml.run.results import verbatim

Setting = dict[str, Any]  # one option for each step
SPREAD_EVENTS = 300  # enough for the spread of a kernel's entries to 1%


def scan(
    models: Mapping[str, Any],
    splits: Mapping[int, study.Splits],
    reference: Setting,
    options: Mapping[str, Sequence[Any]],
    parameters: Mapping[str, Mapping[str, str]],
    counts: Sequence[int],
    max_full: int,
) -> pd.DataFrame:
    """Evaluate the models at the reference setting, and at each that differs from it in one step.

    For a step that is not preprocessing, `parameters` names the parameter that it sets in each
    model. The other models do not take part in that step.
    """
    changes = [{}, *({s: o} for s in reference for o in options[s] if o != reference[s])]
    batches: dict[Any, dict[Any, Pipeline]] = defaultdict(dict)  # they share a reduction
    for number, change in enumerate(changes):
        setting = reference | change
        standardise, reduce, _ = steps = [setting[step] for step in OPTIONS]
        most = max_full if change.get("entanglement") == "full" else max(counts)
        for name, model in models.items():
            own = {step: of[name] for step, of in parameters.items() if name in of}
            if change.keys() <= {*OPTIONS, *own}:
                values = {own[step]: setting[step] for step in setting if step in own}
                # Features that are not normalised are part of this study.
                values |= {key: False for key in model.get_params() if key.endswith("check_angles")}
                last = to_angles(1, *steps)[-1], clone(model).set_params(**values)
                batches[standardise, reduce, most][f"{name}, setting {number}"] = make_pipeline(
                    *last
                )
    tables = [
        study.evaluate(
            batch,
            splits,
            "n_train",
            preprocessing=to_angles(max(counts), standardise, reduce)[:2],
            n_features=[count for count in counts if count <= most],
            describe=spread,
        )
        for (standardise, reduce, most), batch in batches.items()
        if min(counts) <= most
    ]
    runs = pd.concat(tables, ignore_index=True)
    runs[["model", "change"]] = runs.model.str.rsplit(", setting ", n=1, expand=True)
    settings = pd.DataFrame([reference | change for change in changes])
    settings["changed"] = [study.in_words(f"{s}: {o}" for s, o in c.items()) for c in changes]
    runs = runs.astype({"change": int}).join(settings, "change")
    return runs.sort_values(["n_train", "training_set", "change"], kind="stable")


def spread(pipeline: Pipeline) -> dict[str, float]:
    """Return the standard deviation of the off-diagonal entries, for a model with a kernel."""
    if (gram := getattr(steps_of(pipeline)[-1], "gram_", None)) is None:
        return {"spread": np.nan}
    step = max(1, len(gram) // SPREAD_EVENTS)
    thinned = gram[::step, ::step]
    return {"spread": thinned[np.triu_indices(len(thinned), 1)].std()}


def at(runs: pd.DataFrame, setting: Setting, but: str = "") -> pd.DataFrame:
    """Return the runs that have this setting, in every step `but` one."""
    fixed = pd.Series(setting).drop(but, errors="ignore")
    return runs[(runs[fixed.index] == fixed).all(axis=1)]


def summarise(runs: pd.DataFrame, reference: Setting) -> pd.DataFrame:
    """Return the means over the training sets, for each step and option."""
    tables, keys = [], ["step", "option", "model", "n_train", "n_features", "target"]
    for step in reference:
        table = at(runs, reference, step).assign(step=step, option=runs[step])
        table = table.sort_values(step, kind="stable") if step == "gamma" else table
        spreads = table.groupby(keys, sort=False).spread.mean().to_numpy()
        tables.append(study.summarise(table, keys).assign(spread=spreads))
    return pd.concat(tables, ignore_index=True).astype({"option": str})


def as_code(run: pd.Series, steps: Sequence[str], kernel: str, strength: Any, rules: Any) -> str:
    """Return Python that builds the detector of this run, given the code for its kernel."""

    def arguments(names: Sequence[str]) -> str:
        return ", ".join(f"{name}={json.dumps(run[name])}" for name in names)

    if own := [step for step in steps if step not in OPTIONS]:
        kernel += f".set_params({arguments(own)})"
    return f"""import hepqml
from hepqml.preprocessing import to_angles

detector = hepqml.ScramblingDetector(
    hepqml.QSVC({kernel}{", check_angles=False" * (run.normalise == "none")}),
    strength={json.dumps(strength)},
    rules={json.dumps(rules)},
    preprocessing=to_angles({run.n_features}, {arguments(list(OPTIONS))}),
)"""


def claims(
    runs: pd.DataFrame, reference: Setting, statements: Mapping[str, tuple[str, float, float]]
) -> pd.DataFrame:
    """Test claims on one model's runs, averaged over the numbers of features.

    For each step, `statements` has a claim, and the range that it allows for the reference's gain
    over any other option. The option that departs most from it on validation events is tested.
    """
    rows: list[tuple[Any, ...]] = []
    for step, ours in reference.items():
        claim, above, below = statements[step]
        for size, table in at(runs, reference, step).groupby("n_train"):
            aucs = table.pivot_table("validation_auc", "n_features", step)
            if aucs.shape[1] < 2:
                rows.append((claim.format(ours), size, "not tested", None, *[np.nan] * 3))
                continue
            gains = aucs.drop(columns=ours).rsub(aucs[ours], axis=0).mean()
            rival = np.maximum(above - gains, gains - below).idxmax()
            table = table[table.n_features.isin(aucs[rival].dropna().index)]
            gain = study.compare(table.assign(model=table[step]), [(ours, rival)]).iloc[0]
            verdict = study.verdict(gain, above, below)
            rows.append((claim.format(ours), size, verdict, f"{ours} − {rival}", *gain.iloc[-3:]))
    columns = ["the paper's conclusion", "events a class", "here", "compared", "difference"]
    return pd.DataFrame(rows, columns=[*columns, "low", "high"])


def conclusion(verdicts: pd.DataFrame, usual: pd.DataFrame) -> str:
    """Write the conclusion, from the claims and the runs at the reference setting."""
    lines = []
    for size, table in verdicts.groupby("events a class"):
        said = table.groupby("here")["the paper's conclusion"].agg(list)
        doubts = "".join(
            f" {verdict.capitalize()}: {'; '.join(f'*{claim}*' for claim in said[verdict])}."
            for verdict in said.index.drop("holds", errors="ignore")
        )
        holding = len(said.get("holds", ()))
        lines.append(
            f"**With {size:,} training events per class, {holding} of the paper's {len(table)} "
            f"conclusions hold{'s' * (holding == 1)}.**{doubts}"
        )
    for target, table in usual[usual.n_train == size].groupby("target", sort=False):
        lines.append(
            f"**Target: {verbatim(target)}**, with the paper's preprocessing and {size:,} events "
            f"per class, averaged over the numbers of features. {study.outcome(table, table.model)}"
        )
    return study.bullets(lines)
