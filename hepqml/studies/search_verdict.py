"""Notebook 09's conclusion."""

import pandas as pd

from hepqml._support.validation import listed
from hepqml.metrics import Excess
from hepqml.run.results import verbatim
from hepqml.studies.qsvc import CHANCE, FOREST
from hepqml.studies.search import CEILING, CLASSICAL, QUANTUM, SEPARABLE, TWIN
from hepqml.studies.verdicts import bullets, gains, interval

QUANTUM_PAIRS = [(QUANTUM, rival) for rival in (CLASSICAL, TWIN, SEPARABLE, CHANCE)]
TITLES = {CLASSICAL: "classical detector", QUANTUM: "quantum one", FOREST: FOREST, CEILING: CEILING}


def pairs(models: list[str]) -> list[tuple[str, str]]:
    return [(model, FOREST) for model in models if model != FOREST] + QUANTUM_PAIRS


def warnings(differences: pd.DataFrame, calibration: pd.DataFrame, overlap: int) -> str:
    """The reasons not to take the data's p-value as it stands."""
    found = []
    if len(differences):
        found.append(
            "**Warning: the data and the background differ in their bulk**, in "
            f"{listed(map(verbatim, differences.feature))}. A change of pile-up or of calibration "
            "does that, and can look like a discovery. Trust no excess until they agree."
        )
    if any(share > level + 3 * error for level, share, error in calibration.to_numpy()[:2]):
        found.append(
            "**Warning: the test is not calibrated on this background**, whose weights are too "
            "uneven or events too few. Its p-values come out too small."
        )
    if overlap:
        found.append(
            f"**Warning: {overlap:,} of the data's events are also in the background**, which "
            "hides an excess."
        )
    return " ".join(found)


def on_quantum(paired: pd.DataFrame) -> str:
    """To help, it must beat both the classical detector and its own twin, and lose to neither."""
    ours = paired[paired["first"] == QUANTUM]
    classical, twin, chance = (ours[ours.second == name] for name in (CLASSICAL, TWIN, CHANCE))
    if chance.low.iloc[0] <= 0:
        return "The quantum detector does no better than chance"
    ahead = (classical.low > 0).any() and (twin.low > 0).any()
    if (classical.high < 0).any() or (twin.high < 0).any():
        return f"The quantum kernel {'both gains and loses' if ahead else 'does not help'}"
    return f"The quantum kernel {'helps' if ahead else 'gives no clear gain'}"


def conclusion(
    board: pd.DataFrame,
    paired: pd.DataFrame,
    calibration: pd.DataFrame,
    excess: Excess | None,
    caution: str,
) -> str:
    """The verdict rests on the first group of signals, which is not that of the development."""
    group = board.signals.iloc[0]
    paired = paired[paired.signals == group]
    measures = {measure: gains(rows) for measure, rows in paired.groupby("measure")}

    def record(rival: str) -> str:
        found = {measure: each[QUANTUM, rival] for measure, each in measures.items()}
        return " and ".join(f"{interval(gain)} in {measure}" for measure, gain in found.items())

    lines = [
        f"**{on_quantum(paired)}** on the {group}. With 95% intervals, it differs from the "
        f"classical `AnomalyDetector` by {record(CLASSICAL)}. From the RBF kernel in the same "
        f"method, it differs by {record(TWIN)}.",
    ]
    efficiency = list(measures)[-1]
    for name, table in board.groupby("signals", sort=False):
        rows = table.set_index("model")
        figures = ", ".join(
            f"{rows.AUC[model]:.3f} and {rows[efficiency][model]:.3f} for the {title}"
            for model, title in TITLES.items()
        )
        lines.append(
            f"**{name.capitalize()}.** The mean AUC and {efficiency} are {figures}. The most "
            f"efficient detector is: {rows[efficiency].drop(CEILING).idxmax()}."
        )
    if len(calibration):
        level, share, error = calibration.iloc[1]
        lines.append(
            f"**The test for an excess** gives p ≤ {level:g} in {share:.1%} of pseudo-experiments "
            f"with no signal, where {level:.0%} ± {error:.1%} is right."
        )
    if excess:
        found = f"**The data** give p = {excess.p_value:.2g}, or {excess.significance:.1f}σ."
        return bullets([f"{found} {caution}".strip(), *lines])
    reason = "none were given as `data`" if len(calibration) else "the test cannot be made here"
    return bullets([*lines, f"**No data were tested**, for {reason}."])
