"""Notebook 09: how well each detector finds the benchmark signals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from hepqml import study
from hepqml.metrics import asimov_significance, effective_events
from hepqml.metrics.counting import MIN_BACKGROUND
from hepqml.search.simulation import DEVELOPMENT
from hepqml.study.comparison import CHANCE
from hepqml.study.samples import BACKGROUND, SCRAMBLED, Samples, weights_of
from hepqml.study.yields import FB_PER_PB, above_best_cut

RATES = np.array([0.1, 0.01, 0.001, 0.0001])
DISCOVERY = 5


def signal_groups(test: Samples) -> dict[str, list[str]]:
    """Set apart the signals on which the detectors were developed, since those flatter them."""
    if SCRAMBLED in test:
        return {"scrambled stand-in for a signal": [SCRAMBLED]}
    known = [s for s in test.signals if s in DEVELOPMENT and test[s].origins[0].record]
    others = [name for name in test.signals if name not in known]
    groups = {"held-out signals" if known else "signals": others, "development signals": known}
    return {name: signals for name, signals in groups.items() if signals}


def pooled(runs: pd.DataFrame, test: Samples) -> pd.DataFrame:
    """Return runs whose targets are the groups of signals, in which each counts the same."""
    tables, n = [], len(test.background)
    for group, names in signal_groups(test).items():
        events = test.joined([BACKGROUND], names)
        scores = {}
        for model, rows in runs.groupby("model", sort=False):
            parts = [np.array(list(rows.scores[rows.target == name])) for name in names]
            scores[model] = np.hstack([parts[0][:, :n], *(part[:, n:] for part in parts)])
        tables.append(study.from_scores(events, scores, group))
    return pd.concat(tables, ignore_index=True)


def lowest_rate(runs: pd.DataFrame) -> float:
    """Return the background efficiency below which too few test events are left to trust."""
    events = runs.events.iloc[0]
    count = effective_events(weights_of(events) * (events.labels == 0), events.groups)
    return min(MIN_BACKGROUND / count, 0.1)


def efficiency_name(rate: float) -> str:
    return f"efficiency at {100 * rate:g}%"


def summary(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return each model's mean AUC and efficiencies, with the target in `column`."""
    keys, rates = ["target", "model"], RATES[lowest_rate(runs) <= RATES]
    found = study.roc_bands(runs, rates).pivot_table("signal", keys, "background", sort=False)
    found.insert(0, "AUC", runs.groupby(keys).auc.mean())
    names = {rate: efficiency_name(rate) for rate in rates}
    return found.reset_index().rename(columns=names | {"target": column}).rename_axis(columns=None)


def differences(runs: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Return these pairs' differences in AUC and in efficiency, with 95% intervals."""
    rate = 0.01 if lowest_rate(runs) <= 0.01 else 0.1
    measures = {"AUC": None, efficiency_name(rate): rate}
    tables = {name: study.compare(runs, pairs, rate=rate) for name, rate in measures.items()}
    table = pd.concat(tables, names=["measure", None]).sort_index(level=1, sort_remaining=False)
    table = table.reset_index("measure").set_index("target")
    return table.reset_index(names="signals")


def significances(
    detector: Any,
    sets: Sequence[Samples],
    expected: Mapping[str, float],
    luminosity: float,
    uncertainty: float,
) -> pd.DataFrame:
    """Return the yields in the second set of events, above the cut that is best in the first."""
    scores, rows = [{n: study.score(detector, e) for n, e in each.items()} for each in sets], []
    for name in (name for name in sets[0].signals if name in expected and BACKGROUND in expected):
        totals = expected[BACKGROUND], expected[name]
        seen, unseen = (
            (each.joined([BACKGROUND], [name]), np.r_[found[BACKGROUND], found[name]])
            for each, found in zip(sets, scores, strict=True)
        )
        b, s, z = above_best_cut(seen, unseen, totals, uncertainty)
        plain = float(asimov_significance(totals[1], totals[0], uncertainty))
        needed = discoverable(b, uncertainty) * totals[1] / s if z > 0 else np.nan
        rows.append((name, b, s, z, plain, needed / luminosity / FB_PER_PB))
    columns = ["signal", "background events", "signal events", "Z", "Z with no cut"]
    return pd.DataFrame(rows, columns=[*columns, "σ for Z = 5 [pb]"])


def discoverable(background: float, uncertainty: float) -> float:
    """Return the signal events that would give 5σ above so many background events."""

    def beyond(exponent: float) -> float:
        return float(asimov_significance(10**exponent, background, uncertainty) - DISCOVERY)

    return float(10 ** brentq(beyond, -6, 18)) if beyond(18) > 0 else np.nan


def on_quantum(paired: pd.DataFrame, quantum: str, rivals: Sequence[str]) -> str:
    """Judge the quantum detector. To help, it must beat every rival and lose to none."""
    ours = paired[paired["first"] == quantum]
    gains = [ours[ours.second == name] for name in rivals]
    if ours[ours.second == CHANCE].low.iloc[0] <= 0:
        return "The quantum detector does no better than chance"
    ahead = all((gain.low > 0).any() for gain in gains)
    if any((gain.high < 0).any() for gain in gains):
        return f"The quantum kernel {'both gains and loses' if ahead else 'does not help'}"
    return f"The quantum kernel {'helps' if ahead else 'gives no clear gain'}"
