"""Notebook 09's conclusion."""

import pandas as pd

from hepqml.metrics import Excess
from hepqml.run.results import verbatim
from hepqml.studies.qsvc import FOREST
from hepqml.studies.search import CEILING, CLASSICAL, QUANTUM, SEPARABLE, TWIN
from hepqml.studies.verdicts import bullets, gains, interval, outcome
from hepqml.validation import listed

QUANTUM_PAIRS = [(QUANTUM, rival) for rival in (CLASSICAL, TWIN, SEPARABLE)]


def pairs(models: list[str]) -> list[tuple[str, str]]:
    return [(model, FOREST) for model in models if model != FOREST] + QUANTUM_PAIRS


def warning(differences: pd.DataFrame) -> str:
    if differences.empty:
        return ""
    return (
        "**Warning: the data and the background differ in their bulk**, in "
        f"{listed(map(verbatim, differences.feature))}. A change of pile-up or of calibration does "
        "that, and can look like a discovery. Trust no excess until they agree."
    )


def conclusion(
    board: pd.DataFrame,
    paired: pd.DataFrame,
    calibration: pd.DataFrame,
    excess: Excess | None,
    caution: str,
) -> str:
    """The verdict rests on the first group of signals, which is not that of the development."""
    group, lines = board.signals.iloc[0], []
    measures = {m: gains(rows) for m, rows in paired[paired.signals == group].groupby("measure")}
    efficiency = list(measures)[-1]

    def record(rival: str) -> str:
        found = {measure: each[QUANTUM, rival] for measure, each in measures.items()}
        words = ("better", "worse", "undecided")
        return "; ".join(f"{interval(g)} in {m}: {outcome(g, words)}" for m, g in found.items())

    versus = [each[QUANTUM, CLASSICAL] for each in measures.values()]
    ahead, behind = any(g.low > 0 for g in versus), any(g.high < 0 for g in versus)
    verdict = "does not help" if behind else "gives no clear gain"
    if ahead:
        verdict = "helps by one measure and hurts by the other" if behind else "helps"
    lines += [
        f"**The quantum kernel {verdict}** on the {group}. Against the best classical detector, "
        f"the quantum one differs by {record(CLASSICAL)}.",
        f"**The kernel alone.** Against the RBF kernel in the same method, by {record(TWIN)}.",
    ]
    for name, table in board.groupby("signals", sort=False):
        rows = table.set_index("model")
        figures = ", ".join(
            f"{rows.AUC[model]:.3f} and {rows[efficiency][model]:.3f} for the {title}"
            for model, title in (
                (CLASSICAL, "classical detector"),
                (QUANTUM, "quantum one"),
                (FOREST, FOREST),
                (CEILING, CEILING),
            )
        )
        lines.append(f"**{name.capitalize()}.** The mean AUC and {efficiency} are {figures}.")
    level, share, error = calibration.iloc[1]
    lines.append(
        f"**The test for an excess** gives p ≤ {level:g} in {share:.1%} of pseudo-experiments with "
        f"no signal, where {level:.0%} ± {error:.1%} is right."
    )
    if excess:
        line = (
            f"**The data** give p = {excess.p_value:.2g}, or {excess.significance:.1f}σ. {caution}"
        )
        lines.insert(0, line.strip())
    return bullets(lines)
