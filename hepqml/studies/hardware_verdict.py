"""Notebook 07 beside both papers, and our conclusion."""

import numpy as np
import pandas as pd

from hepqml.metrics import Difference
from hepqml.run.results import verbatim
from hepqml.studies.hardware import EXACT, MITIGATED, NOISY, NOISY_VQC, SHOTS, KernelStudy
from hepqml.studies.inputs import auc_on
from hepqml.studies.qsvc import RBF_FIXED
from hepqml.studies.verdicts import (
    Scores,
    bullets,
    difference_on,
    gains,
    interval,
    plus_minus,
    standing,
)
from hepqml.studies.vqc import QUANTUM, SVM

PUBLISHED = "0.870 ± 0.052"  # Table I's last row, on ibm_cairo
SMALL_SAMPLE, IN_ALL = "the small training set", "the device, in all"


def beside_table_1(aucs: pd.DataFrame) -> pd.DataFrame:
    singles = aucs.set_index("sample").drop("ensemble")
    table = pd.DataFrame({"AUC": plus_minus(singles.mean(), singles.std())})
    return table.assign(paper=pd.Series({MITIGATED: PUBLISHED})).reset_index(names="kernel")


def losses(study: KernelStudy, scores: Scores, n_large: int) -> pd.DataFrame:
    """What each step from the full study to the device does to the AUC, with paired intervals."""
    events = study.design.trial.tests["scrambled"]
    small, large = (study.exact_scores(size) for size in (study.n_train, n_large))
    before, after = (np.mean([auc_on(events, s) for s in each]) for each in (large, small))
    rows: list[tuple] = [(SMALL_SAMPLE, before, after, *difference_on(events, small, large))]
    means = {name: np.mean([auc_on(study.test, s) for s in each]) for name, each in scores.items()}
    rows.append(
        ("the small test set, by chance", after, means[EXACT], means[EXACT] - after, np.nan, np.nan)
    )
    for step, first, second in (
        ("a finite number of shots", EXACT, SHOTS),
        ("the device's noise", SHOTS, NOISY),
        ("mitigation", NOISY, MITIGATED),
        (IN_ALL, EXACT, MITIGATED),
    ):
        change = difference_on(study.test, scores[second], scores[first])
        rows.append((step, means[first], means[second], *change))
    return pd.DataFrame(rows, columns=["step", "AUC before", "after", "change", "low", "high"])


def kernel_lines(study: KernelStudy, scores: Scores, steps: pd.DataFrame, where: str) -> list[str]:
    table = steps.set_index("step")
    sample, device = (Difference(*table.loc[s].iloc[2:]) for s in (SMALL_SAMPLE, IN_ALL))
    versus = difference_on(study.test, scores[MITIGATED], scores[RBF_FIXED])
    if sample.high < device.low or device.high < sample.low:
        worse, better = ("small sample", "device")[:: 1 if sample.mean < device.mean else -1]
        verdict = f"the {worse} costs more than the {better}"
    else:
        verdict = "the costs of the small sample and of the device cannot be told apart"
    return [
        f"**For the kernel, {verdict}** ({verbatim(where)}). Training on {study.n_train} events a "
        f"class changes the AUC by {interval(sample)}. Shots and noise, after mitigation, change "
        f"it by {interval(device)}, to {table.after[IN_ALL]:.3f}. That is {standing(versus)} the "
        "RBF kernel."
    ]


def variational_lines(paired: pd.DataFrame, where: str) -> list[str]:
    noise, versus = (gains(paired)[NOISY_VQC, other] for other in (QUANTUM, SVM))
    return [
        f"**For the VQC** ({verbatim(where)}), shots and noise change the AUC by {interval(noise)}."
        f" It is then {standing(versus)} the SVM, by {interval(versus)}."
    ]


def conclusion(lines: list[str], plans: pd.DataFrame, seconds: float) -> str:
    best = plans.loc[plans.groupby("model", sort=False)["validation AUC"].idxmax()]
    options = "; ".join(
        f"the {model} on {verbatim(backend)}, with {size:,} training events a class and {shots:,} "
        f"shots, for an AUC of {auc:.3f}"
        for model, backend, size, shots, _, _, auc in best.to_numpy()
    )
    advice = f"By emulation, {options}." if options else "None of the experiments tried fits."
    return bullets([*lines, f"**The best use of {seconds:,.0f} QPU seconds.** {advice}"])
