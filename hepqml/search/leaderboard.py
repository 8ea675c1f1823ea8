"""Notebook 09: how well each detector finds the benchmark signals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from hepqml import study
from hepqml.data.events import Events
from hepqml.metrics import asimov_significance, best_cut, effective_events, yields_above
from hepqml.metrics.counting import MIN_BACKGROUND, efficiency_curve
from hepqml.metrics.roc import mean_interval
from hepqml.run.results import verbatim
from hepqml.search.simulation import DEVELOPMENT
from hepqml.study.comparison import CHANCE
from hepqml.study.samples import BACKGROUND, SCRAMBLED, Samples, weights_of
from hepqml.study.yields import FB_PER_PB

RATES = np.array([0.1, 0.01, 0.001, 0.0001])
REPLICAS, DISCOVERY = 100, 5


def signal_groups(test: Samples) -> dict[str, list[str]]:
    """Set apart the signals on which the detectors were developed, since those flatter them."""
    if SCRAMBLED in test:
        return {"scrambled stand-in for a signal": [SCRAMBLED]}
    known = [s for s in test.signals if s in DEVELOPMENT and test[s].origins[0].record]
    others = [name for name in test.signals if name not in known]
    groups = {"held-out signals" if known else "signals": others, "development signals": known}
    return {name: signals for name, signals in groups.items() if signals}


def about(test: Samples, n_events: int, n_sets: int) -> str:
    """Say what the leaderboard was trained and tested on."""
    sets = f"each of {n_sets} separate sets of about" if n_sets > 1 else "the same"
    text = (
        f"Every detector is fitted on {sets} {round(n_events / n_sets, -1):,.0f} background events."
    )
    if SCRAMBLED in test:
        return (
            f"{text} No signal was given, so scrambled background events stand in for one. That "
            "flatters the detectors that are trained on such events."
        )
    for group, names in signal_groups(test).items():
        text += f" As {group}, it is tested on {study.in_words(map(verbatim, names))}."
        if group.startswith("development"):
            text += " The settings of AnomalyDetector were chosen on these, which flatters it."
    return text


def pooled(runs: pd.DataFrame, test: Samples) -> pd.DataFrame:
    """Return runs whose targets are the groups of signals, in which each counts the same."""
    tables, n = [], len(test.background)
    for group, names in signal_groups(test).items():
        events = study.labelled(test.background, {name: test[name] for name in names}, equal=True)
        scores = {}
        for model, rows in runs.groupby("model", sort=False):
            parts = [np.array(list(rows.scores[rows.target == name])) for name in names]
            scores[model] = np.hstack([parts[0][:, :n], *(part[:, n:] for part in parts)])
        tables.append(study.from_scores(events, scores, group))
    return pd.concat(tables, ignore_index=True)


def lowest_rate(events: Events) -> float:
    """Return the background efficiency below which too few events are left to trust."""
    count = effective_events(weights_of(events) * (events.labels == 0), events.groups)
    return min(MIN_BACKGROUND / count, 0.1)


def efficiencies(runs: pd.DataFrame, rates: Any, replicas: int) -> dict[str, np.ndarray]:
    """Return each model's efficiencies by training set, bootstrap replica and rate.

    The first replica is the test set itself. The others give each group of test events a random
    weight, which is the same for every model.
    """
    events, found = runs.events.iloc[0], {}
    groups = events.groups
    factors = np.random.default_rng(0).standard_exponential((replicas + 1, groups.max() + 1))
    factors[0], weights = 1, events.weights
    factors = factors[:, groups]
    for model, each in runs.groupby("model", sort=False):
        curves = [efficiency_curve(events.labels, scores, rates, weights) for scores in each.scores]
        found[model] = np.array([[curve(row) for row in factors] for curve in curves])
    return found


def efficiency_name(rate: float) -> str:
    return f"efficiency at {100 * rate:g}%"


def summary(runs: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return each model's mean AUC and efficiencies, with the target in `column`."""
    rows = []
    for target, each in runs.groupby("target", sort=False):
        rates = RATES[lowest_rate(each.events.iloc[0]) <= RATES]
        for model, found in efficiencies(each, rates, 0).items():
            row = {column: target, "model": model, "AUC": each.auc[each.model == model].mean()}
            rows.append(
                row | dict(zip(map(efficiency_name, rates), found.mean((0, 1)), strict=True))
            )
    return pd.DataFrame(rows)


def differences(runs: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Return these pairs' differences in AUC and in efficiency, with 95% intervals."""
    rows = []
    for target, each in runs.groupby("target", sort=False):
        rate = 0.01 if lowest_rate(each.events.iloc[0]) <= 0.01 else 0.1
        found = efficiencies(each, rate, REPLICAS) | {CHANCE: np.array(rate)}
        for auc in study.compare(each, pairs).itertuples():
            gains = found[auc.first] - found[auc.second]
            gain = mean_interval(gains[:, 0], float(np.nanvar(gains[:, 1:].mean(0), ddof=1)))
            rows.append((target, "AUC", *auc[2:]))
            rows.append((target, efficiency_name(rate), auc.first, auc.second, *gain))
    columns = ["signals", "measure", "first", "second", "difference", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the median ROC curves over training sets and replicas, with their 68% bands."""
    tables = []
    for target, each in runs.groupby("target", sort=False):
        rates = np.geomspace(lowest_rate(each.events.iloc[0]), 1, 40)
        for model, found in efficiencies(each, rates, REPLICAS).items():
            low, signal, high = np.quantile(found, [0.16, 0.5, 0.84], axis=(0, 1))
            band = {"background": rates, "low": low, "signal": signal, "high": high}
            tables.append(pd.DataFrame({"target": target, "model": model} | band))
    return pd.concat(tables, ignore_index=True)


def significances(
    detector: Any,
    sets: Sequence[Samples],
    expected: Mapping[str, float],
    luminosity: float,
    uncertainty: float,
) -> pd.DataFrame:
    """Return the yields in the second set of events, above the cut that is best in the first."""
    scores, rows = [{n: study.score(detector, e) for n, e in each.items()} for each in sets], []

    def arguments(which: int, name: str) -> tuple[Any, ...]:
        events, found = study.labelled(sets[which].background, sets[which][name]), scores[which]
        both = np.r_[found[BACKGROUND], found[name]]
        return events.labels, both, events.weights, totals, uncertainty, events.groups

    for name in (name for name in sets[0].signals if name in expected and BACKGROUND in expected):
        totals = expected[BACKGROUND], expected[name]
        b, s, z = yields_above(best_cut(*arguments(0, name)), *arguments(1, name))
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


def findings(
    runs: pd.DataFrame, paired: pd.DataFrame, quantum: str, rivals: Sequence[str]
) -> list[str]:
    """Put the leaderboard in words. The verdict rests on the first group of signals."""
    paired = paired[paired.signals == (group := paired.signals.iloc[0])]
    lines = [f"**{on_quantum(paired, quantum, rivals)}** on the {group}."]
    for rival in rivals:
        rows = paired[(paired["first"] == quantum) & (paired.second == rival)].itertuples()
        gains = study.in_words(f"{study.interval(row)} in {row.measure}" for row in rows)
        lines[0] += f" Its gain over the {rival}, with 95% intervals, is {gains}."
    for group, each in runs.groupby("target", sort=False):
        best = study.leaders(each)
        aucs = each.auc[each.model == best[0]]
        lines.append(
            f"**On the {group}**, the highest mean AUC of a detector is "
            f"{study.plus_minus(aucs.mean(), aucs.std())}. {study.ranking(best)}"
        )
    return lines
