"""Notebook 09: how well each detector finds the signals, beyond the AUC."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from hepqml.data.events import Events
from hepqml.metrics import Difference, asimov_significance, best_cut, effective_events, yields_above
from hepqml.metrics.counting import MIN_BACKGROUND, efficiency_curve
from hepqml.metrics.roc import welch_interval
from hepqml.models.base import Detector
from hepqml.studies.inputs import BACKGROUND, auc_on, judged, labelled
from hepqml.studies.qsvc import CHANCE, FOREST
from hepqml.studies.reach import DISCOVERY
from hepqml.studies.search import Search, scores_against
from hepqml.studies.verdicts import difference_on
from hepqml.studies.yields import FB_PER_PB

RATES = np.array([0.1, 0.01, 0.001, 0.0001])
REPLICAS = 100


def lowest_rate(events: Events) -> float:
    """The background efficiency at which too few events are left to trust."""
    return min(
        MIN_BACKGROUND / effective_events(np.asarray(events.weights)[events.labels == 0]), 0.1
    )


def replicas(events: Events, scores: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Efficiencies by training set, replica and rate. The first replica is the sample itself.

    The others give each group of test events a random weight, the same for every model.
    """
    groups = events.groups
    factors = np.random.default_rng(0).standard_exponential((REPLICAS + 1, groups.max() + 1))
    factors[0] = 1
    curves = [efficiency_curve(np.asarray(events.labels), s, rates, events.weights) for s in scores]
    return np.array([[curve(row) for curve in curves] for row in factors[:, groups]]).swapaxes(0, 1)


def paired(first: np.ndarray, second: np.ndarray) -> Difference:
    """From two models' replicas of one number, as `paired_auc_difference` does for the AUC."""
    gains = first - second
    return welch_interval(gains[:, 0], np.nanvar(gains[:, 1:].mean(axis=0), ddof=1))


def compare(
    search: Search, runs: pd.DataFrame, pairs: Sequence[tuple[str, str]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each group of signals: every model's means over them, and these pairs' differences."""
    board, differences = [], []
    for group, signals in search.groups.items():
        events, scores = search.against(signals), scores_against(runs, signals)
        rates = RATES[lowest_rate(events) <= RATES]
        main = min(1, len(rates) - 1)  # 1%, if there is enough background
        with_chance = scores | {CHANCE: np.zeros_like(scores[FOREST])}
        found = {model: replicas(events, each, rates) for model, each in with_chance.items()}
        for model, each in scores.items():
            means = dict(
                zip(map(efficiency_name, rates), found[model][:, 0].mean(axis=0), strict=True)
            )
            auc = np.mean([auc_on(events, s) for s in each])
            board.append({"signals": group, "model": model, "AUC": auc} | means)
        for pair in pairs:
            gains = {
                "AUC": difference_on(events, *(with_chance[model] for model in pair)),
                efficiency_name(rates[main]): paired(*(found[model][..., main] for model in pair)),
            }
            differences += [(group, measure, *pair, *gain) for measure, gain in gains.items()]
    columns = ["signals", "measure", "first", "second", "difference", "low", "high"]
    return pd.DataFrame(board), pd.DataFrame(differences, columns=columns)


def efficiency_name(rate: float) -> str:
    return f"efficiency at {100 * rate:g}%"


def by_signal(search: Search, runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for signal in search.signals:
        events = search.against([signal])
        rates, labels = RATES[lowest_rate(events) <= RATES], np.asarray(events.labels)
        for model, each in scores_against(runs, [signal]).items():
            found = np.mean(
                [efficiency_curve(labels, s, rates, events.weights)(1) for s in each], axis=0
            )
            row = {
                "signal": signal,
                "model": model,
                "AUC": np.mean([auc_on(events, s) for s in each]),
            }
            rows.append(row | dict(zip(map(efficiency_name, rates), found, strict=True)))
    return pd.DataFrame(rows)


def curves(search: Search, runs: pd.DataFrame, models: Sequence[str]) -> pd.DataFrame:
    """Each signal's efficiency: the median over training sets and replicas, and a 68% band."""
    tables = []
    for signal in search.signals:
        events, scores = search.against([signal]), scores_against(runs, [signal])
        rates = np.geomspace(lowest_rate(events), 1, 40)
        for model in models:
            found = replicas(events, scores[model], rates).reshape(-1, len(rates))
            band = dict(
                zip(
                    ("low", "signal", "high"),
                    np.quantile(found, [0.16, 0.5, 0.84], axis=0),
                    strict=True,
                )
            )
            tables.append(
                pd.DataFrame({"target": signal, "model": model, "background": rates} | band)
            )
    return pd.concat(tables, ignore_index=True)


def significances(
    search: Search,
    detector: Detector,
    expected: Mapping[str, float],
    luminosity: float,
    uncertainty: float,
) -> pd.DataFrame:
    """For each signal of known cross-section: the yields above the cut that validation chooses."""
    sets, rows = (search.validation, search.test), []
    scores = [{name: detector.anomaly_score(e) for name, e in each.items()} for each in sets]
    for signal in (name for name in search.signals if name in expected):
        totals = expected[BACKGROUND], expected[signal]
        seen, unseen = (
            judged(labelled(each[BACKGROUND], each[signal]), np.r_[s[BACKGROUND], s[signal]])
            for each, s in zip(sets, scores, strict=True)
        )
        b, s, z = yields_above(best_cut(*seen, totals, uncertainty), *unseen, totals, uncertainty)
        plain = float(asimov_significance(totals[1], totals[0], uncertainty))
        limit = discoverable(b, uncertainty) * totals[1] / s if z > 0 else np.nan
        rows.append((signal, b, s, z, plain, limit / luminosity / FB_PER_PB))
    columns = ["signal", "background events", "signal events", "Z", "Z with no cut"]
    return pd.DataFrame(rows, columns=[*columns, "σ for Z = 5 [pb]"])


def discoverable(background: float, uncertainty: float) -> float:
    """The signal events that would give a discovery above so many of the background."""

    def beyond(exponent: float) -> float:
        return float(asimov_significance(10**exponent, background, uncertainty) - DISCOVERY)

    return float(10 ** brentq(beyond, -6, 18)) if beyond(18) > 0 else np.nan
