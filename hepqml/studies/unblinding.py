"""Notebook 09: looking at data, and checking beforehand that the test can be trusted."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import kolmogorov

from hepqml._support.validation import event_weights, require_whole
from hepqml.data.events import Events
from hepqml.data.load import load_events
from hepqml.errors import InputError
from hepqml.metrics import Excess, effective_events, excess_test, p_values
from hepqml.metrics.counting import tail_share
from hepqml.models.base import Detector
from hepqml.studies.grid import run_grid

LEVELS = (0.01, 0.05, 0.1, 0.5)
INJECTED = (0, 0.002, 0.005, 0.01, 0.02, 0.05)  # shares of the data
TOYS, AT_ONCE = 1000, 25
BULK, BULK_LEVEL = 0.9, 0.01
EXPERIMENTS = ["injected", "p_value", "significance"]
DIFFERENCES = ["feature", "largest gap in share", "p-value"]


def load_data(source: Any, like: Events, read_options: dict[str, Any], cut: str | None) -> Events:
    """Every event counts once, whatever labels or weights its file has. Gaps stay."""
    options: dict[str, Any] = read_options | {"label": False, "weight": False}
    events = load_events(source, columns=list(like.features), cut=cut, **options)
    if not len(events):
        raise InputError("no event of the data passes the selection")
    return events


def pseudo_experiments(
    background: Events,
    scores: np.ndarray,
    signal: Events,
    signal_scores: np.ndarray,
    n_data: int,
    count: int,
    seed: int,
) -> pd.DataFrame:
    """The test's p-values with no signal, `count` times, and with each share of it, fewer times.

    The held-out background stands for the truth. Each experiment draws from it both its data and
    a new background sample, whole groups at a time.
    """
    weights, groups = event_weights(background.weights, len(background)), background.groups
    try:
        excess_test(scores, scores, weights, groups, TOYS)
    except InputError:
        return pd.DataFrame(columns=EXPERIMENTS, dtype=float)
    sources = (scores, weights), (signal_scores, event_weights(signal.weights, len(signal)))

    def point(job: tuple[float, int]) -> pd.DataFrame:
        share, number = job
        rng, rows = np.random.default_rng((seed, INJECTED.index(share), number)), []
        inverses = [inverse_distribution(*source) for source in sources]
        for _ in range(AT_ONCE):
            n_signal = rng.binomial(n_data, share)
            sizes = n_data - n_signal, n_signal
            data = np.concatenate(
                [
                    v[np.searchsorted(c, np.sort(rng.random(n)))]
                    for (v, c), n in zip(inverses, sizes, strict=True)
                ]
            )
            copies = rng.poisson(1, groups.max() + 1)[groups]
            at = np.repeat(np.arange(len(groups)), copies)
            copy = np.arange(len(at)) - np.repeat(copies.cumsum() - copies, copies)
            with suppress(InputError):  # this draw has too few events in the tail
                test = excess_test(
                    data, scores[at], weights[at], groups[at] + len(groups) * copy, TOYS, rng
                )
                rows.append((share, test.p_value, test.significance))
        return pd.DataFrame(rows, columns=EXPERIMENTS, dtype=float)

    require_whole(AT_ONCE, n_pseudo_experiments=count)
    batches = -(-count // AT_ONCE)
    jobs = [(s, n) for s in INJECTED for n in range(max(1, batches // 8) if s else batches)]
    return run_grid(point, jobs)


def inverse_distribution(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores in falling order, and the share of the weight down to each."""
    falling = np.sort(scores)[::-1]
    return falling, tail_share(falling, scores, weights)


def calibration(experiments: pd.DataFrame) -> pd.DataFrame:
    """Empty if the test could not be made, as with scores that take only a few values."""
    null = experiments.p_value[experiments.injected == 0]
    levels = np.array(LEVELS)
    return pd.DataFrame(
        {
            "p-value at most": levels,
            "share of experiments": [(null <= level).mean() for level in levels],
            "± by chance": np.sqrt(levels * (1 - levels) / max(len(null), 1)),
        }
    ).dropna()


def thresholds(test: Excess) -> pd.DataFrame:
    names = "share of the background", "expected", "observed", "local p-value"
    return pd.DataFrame(dict(zip(names, test[2:], strict=True)))


def bulk_differences(
    data: Events, data_scores: np.ndarray, background: Events, scores: np.ndarray
) -> pd.DataFrame:
    """The features in which the data's ordinary events differ from the background's.

    It is Kolmogorov and Smirnov's test, with Bonferroni's bound for the number of features.
    """
    weights = event_weights(background.weights, len(background))
    ours, theirs = (tail_share(s, scores, weights) > 1 - BULK for s in (data_scores, scores))
    if not ours.any():
        return pd.DataFrame([("every one", 1.0, 0.0)], columns=DIFFERENCES)
    count = effective_events(np.bincount(background.groups[theirs], weights[theirs]))
    scale, rows = (1 / count + 1 / ours.sum()) ** -0.5, []
    # The score adds up changes that are too slight to show in any one feature.
    pairs = {name: (data.features[name], values) for name, values in background.features.items()}
    for name, pair in (pairs | {"the score": (data_scores, scores)}).items():
        found, known = np.asarray(pair[0])[ours], np.asarray(pair[1])[theirs]
        places = np.r_[found, known]
        distance = abs(tail_share(places, found) - tail_share(places, known, weights[theirs])).max()
        rows.append((name, distance, min(1, kolmogorov(distance * scale) * (len(pairs) + 1))))
    table = pd.DataFrame(rows, columns=DIFFERENCES)
    return table[table["p-value"] < BULK_LEVEL].sort_values("largest gap in share", ascending=False)


def overlap(data: Events, background: Events) -> int:
    """How many of the data's events are the very rows of the background's files."""
    ours, theirs = (
        pd.MultiIndex.from_arrays(
            [e.meta.file.astype("category").map(os.path.realpath), e.meta.row]
        )
        for e in (data, background)
    )
    return int(ours.isin(theirs).sum())


def scored(
    events: Events, found: np.ndarray, background: Events, scores: np.ndarray
) -> pd.DataFrame:
    where = events.meta[["file", "row"]].astype({"file": str})
    return where.assign(score=found, p_value=p_values(found, scores, background.weights))


def most_anomalous(
    detector: Detector, events: Events, table: pd.DataFrame, training: Events, count: int
) -> pd.DataFrame:
    """The highest scores, and for each the features that lower it most when made ordinary.

    That is their value in the nearest ordinary training event, which keeps to the correlations.
    """
    top, own = table.nlargest(count, "score"), detector.anomaly_score(training)
    names, known = (
        training.features.columns,
        training.features.to_numpy()[own <= np.quantile(own, BULK)],
    )
    scale, reasons = training.features.std().replace(0, 1).to_numpy(), []
    for position, score in top.score.items():
        event = events.features.iloc[position].to_numpy()
        nearest = known[np.argmin((((known - event) / scale) ** 2).sum(axis=1))]
        swapped = pd.DataFrame(np.where(np.eye(len(event)), nearest, event), columns=names)
        drops = np.where(event == nearest, 0, score - detector.anomaly_score(swapped))
        leading = [k for k in np.argsort(-drops)[:3] if drops[k] > max(drops.max() / 5, 0)]
        texts = (f"{names[k]} = {event[k]:.4g}, not {nearest[k]:.4g}" for k in leading)
        reasons.append("; ".join(texts) or "no single feature")
    return top.assign(file=[Path(file).name for file in top.file], why=reasons)
