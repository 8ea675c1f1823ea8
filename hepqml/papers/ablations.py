"""Notebook 03: each step of the pipeline varied alone (Schuhmacher et al., Appendix D)."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from hepqml import study
from hepqml.models.fitting import steps_of
from hepqml.preprocessing import OPTIONS, to_angles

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
    tables = []
    for change in [{}, *({s: o} for s in reference for o in options[s] if o != reference[s])]:
        setting, pipelines = reference | change, {}
        angles = to_angles(max(counts), *(setting[step] for step in OPTIONS))
        for name, model in models.items():
            own = {step: of[name] for step, of in parameters.items() if name in of}
            values = {own[step]: setting[step] for step in setting if step in own}
            # Features that are not normalised are part of this study.
            values |= {key: False for key in model.get_params() if key.endswith("check_angles")}
            if change.keys() <= {*OPTIONS, *own}:
                pipelines[name] = make_pipeline(angles[-1], clone(model).set_params(**values))
        widths = [n for n in counts if n <= max_full or change.get("entanglement") != "full"]
        if widths:  # the settings that share a reduction find it in the cache
            given = {"preprocessing": angles[:-1], "n_features": widths, "describe": spread}
            runs = study.evaluate(pipelines, splits, "n_train", **given)
            changed = study.in_words(f"{step}: {option}" for step, option in change.items())
            tables.append(runs.assign(**setting, changed=changed))
    runs = pd.concat(tables, ignore_index=True)
    return runs.sort_values(["n_train", "training_set"], kind="stable")


def spread(pipeline: Pipeline) -> dict[str, float]:
    """Return the standard deviation of the off-diagonal entries, for a model with a kernel."""
    if (gram := getattr(steps_of(pipeline)[-1], "gram_", None)) is None:
        return {"spread": np.nan}
    step = max(1, len(gram) // SPREAD_EVENTS)
    thinned = gram[::step, ::step]
    return {"spread": thinned[np.triu_indices(len(thinned), 1)].std()}


def by_step(runs: pd.DataFrame, reference: Setting) -> pd.DataFrame:
    """Return the runs with a `step` and its `option`. Those at the reference serve every step."""
    tables = []
    for step in reference:
        rows = runs[(runs.changed == "none") | (runs[step] != reference[step])]
        rows = rows.sort_values(step, kind="stable") if step == "gamma" else rows
        tables.append(rows.assign(step=step, option=rows[step].astype(str)))
    return pd.concat(tables, ignore_index=True)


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


def judge(runs: pd.DataFrame, ours: str, claim: str, above: float, below: float) -> dict[str, Any]:
    """Test that the gain of our option lies in a range, in the mean over the numbers of features.

    It is compared with the option that departs most from that range on validation events.
    """
    aucs = runs.pivot_table("validation_auc", "n_features", "option")
    if aucs.shape[1] < 2:
        return study.judge(claim, study.compare(runs, [])) | {"compared": None}
    gains = aucs.drop(columns=ours).rsub(aucs[ours], axis=0).mean()
    rival = np.maximum(above - gains, gains - below).idxmax()
    shared = runs[runs.n_features.isin(aucs[rival].dropna().index)]
    gain = study.compare(shared, [(ours, rival)], of="option")
    return study.judge(claim, gain, above, below) | {"compared": f"{ours} − {rival}"}
