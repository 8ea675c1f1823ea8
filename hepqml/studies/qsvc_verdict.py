"""Notebook 04 beside Schuhmacher et al.: their Table I, their claims, and our conclusion."""

import pandas as pd

from hepqml.run.results import verbatim
from hepqml.scrambling import Strength, strength_name
from hepqml.studies.inputs import SCRAMBLED
from hepqml.studies.qsvc import (
    BASELINES,
    CHANCE,
    MODELS,
    QUANTUM,
    QUANTUM_TUNED,
    RBF_FIXED,
    RBF_TUNED,
    SEPARABLE,
    differences,
)
from hepqml.studies.trials import Trial
from hepqml.studies.verdicts import bullets, overall, plus_minus, tally

# Table I: model, strength, features, then (mean, spread) for scrambled, Higgs and graviton events.
TABLE_I = (
    (RBF_TUNED, "low", 8, (0.900, 0.003), (0.939, 0.087), (0.944, 0.086)),
    (RBF_TUNED, "medium", 6, (0.971, 0.003), (0.981, 0.021), (0.986, 0.022)),
    (RBF_TUNED, "high", 6, (0.992, 0.001), (0.987, 0.010), (0.995, 0.006)),
    (QUANTUM, "low", 8, (0.886, 0.006), (0.992, 0.003), (0.997, 0.001)),
    (QUANTUM, "medium", 6, (0.957, 0.006), (0.978, 0.008), (0.997, 0.001)),
    (QUANTUM, "high", 6, (0.981, 0.004), (0.958, 0.021), (0.996, 0.002)),
)
KEYS = ["model", "strength", "n_features"]


def beside_table_1(summary: pd.DataFrame, comparable: bool) -> pd.DataFrame:
    """The published AUCs, and ours at the same widths if our events have the paper's features."""
    published = pd.DataFrame(
        [
            (*row[:3], target, *figures)
            for row in TABLE_I
            for target, figures in zip((SCRAMBLED, "higgs", "graviton"), row[3:], strict=True)
        ],
        columns=[*KEYS, "target", "published", "published_std"],
    )
    ours = summary.astype({"strength": object})[: len(summary) if comparable else 0]
    return published.astype({"strength": object}).merge(ours, how="left", on=[*KEYS, "target"])


def by_target(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A readable table, with one column of "mean ± spread" per target."""
    cells = table.assign(cell=plus_minus(table.auc, table["std"]), target="AUC, " + table.target)
    wide = cells.pivot_table("cell", keys, "target", aggfunc="first", sort=False)
    return wide.reset_index().rename_axis(columns=None).rename(columns={"n_features": "features"})


def readable_table_1(table: pd.DataFrame) -> pd.DataFrame:
    paper = table.assign(source="paper", auc=table.published, std=table.published_std)
    both = pd.concat([paper, table.assign(source="here").dropna(subset="auc")])
    return by_target(both.sort_index(kind="stable"), [*KEYS, "source"])


def claims(best: pd.DataFrame, trials: dict[Strength, Trial]) -> pd.DataFrame:
    """Each claim says that one model's AUC exceeds another's, on some strengths and targets."""
    on_signals = best.target != SCRAMBLED
    statements = (
        ("A QSVC trained on scrambled events finds real signals", QUANTUM, CHANCE, on_signals),
        ("The tuned RBF SVC beats the QSVC on scrambled events", RBF_TUNED, QUANTUM, ~on_signals),
        (
            "At low strength, the QSVC beats the tuned RBF SVC on signals",
            QUANTUM,
            RBF_TUNED,
            on_signals & (best.strength == "low"),
        ),
        ("Fixing γ at 0.5 helps the RBF SVC on signals", RBF_FIXED, RBF_TUNED, on_signals),
        ("With γ = 0.5, the RBF SVC beats the QSVC on signals", RBF_FIXED, QUANTUM, on_signals),
    )
    rows = []
    for claim, first, second, relevant in statements:
        counts = tally(differences(best[relevant], trials, [(first, second)]))
        rows.append((claim, overall(*counts), *counts))
    return pd.DataFrame(rows, columns=["the paper's claim", "here", "for", "against", "undecided"])


def conclusion(summary: pd.DataFrame, paired: pd.DataFrame, focus: Strength) -> str:
    """`summary` and `paired` are at the chosen widths; single figures are at `focus`."""

    def between(first: str, second: str) -> pd.DataFrame:
        return paired[(paired["first"] == first) & (paired.second == second)]

    def record(table: pd.DataFrame) -> str:
        counts = dict(zip(("ahead", "behind", "undecided"), tally(table), strict=True))
        *others, last = (f"{outcome} in {n}" for outcome, n in counts.items() if n)
        return f"{', '.join(others)} and {last}" if others else f"{last} of {len(table)}"

    fixed, tuned = between(QUANTUM, RBF_TUNED), between(QUANTUM_TUNED, RBF_TUNED)
    ahead, behind, _ = tally(pd.concat([fixed, tuned]))
    if ahead and behind:
        verdict = "Neither kernel wins throughout."
    elif ahead or behind:
        verdict = f"Where the two differ, the quantum kernel {'wins' if ahead else 'loses'}."
    else:
        verdict = "The quantum and classical kernels cannot be told apart."
    lines = [
        f"**{verdict}** Of {len(fixed)} comparisons with the tuned RBF SVC (each "
        f"strength on each target, with 95% intervals), the QSVC is {record(fixed)}. "
        f"With its own γ tuned it is {record(tuned)}.",
    ]
    separable = between(QUANTUM, SEPARABLE)
    if separable.difference.any():  # otherwise the QSVC is itself without entanglement
        lines.append(
            f"**Entanglement.** Against the same map without it, the QSVC is {record(separable)}."
        )
    on_signals = paired[(paired["first"] == QUANTUM) & (paired.target != SCRAMBLED)]
    if len(on_signals):
        forest, distance = (record(on_signals[on_signals.second == name]) for name in BASELINES)
        lines.append(
            f"**Plain detectors, on signals.** Against an isolation forest the QSVC is {forest}. "
            f"Against the Mahalanobis distance it is {distance}."
        )
    for target, table in summary[summary.strength == focus].groupby("target", sort=False):
        aucs = table.set_index("model").auc.reindex(MODELS)
        subject = "Scrambled events" if target == SCRAMBLED else verbatim(target)
        lines.append(
            f"**{subject}**, at {strength_name(focus)} strength: AUC {aucs[QUANTUM]:.3f} for "
            f"the QSVC and {aucs[RBF_TUNED]:.3f} for the tuned RBF SVC. The highest is "
            f"{aucs.max():.3f} ({aucs.idxmax()})."
        )
    return bullets(lines)
