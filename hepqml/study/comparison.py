"""Summaries of a table of runs, and paired comparisons between its models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics.counting import efficiency_curve
from hepqml.metrics.roc import mean_interval, paired_auc_difference
from hepqml.study.evaluation import auc

CHANCE, REPLICAS = "chance", 100
Columns = str | Sequence[str]


def _names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _groups(runs: pd.DataFrame, by: Columns) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for key, group in runs.groupby(_names(by), sort=False, dropna=False) if by else [((), runs)]:
        yield dict(zip(_names(by), key, strict=True)), group


def shared_events(runs: pd.DataFrame) -> Events:
    """Return the test events of `runs`, which must all have been tested on the same ones."""
    first, *others = {id(events): events for events in runs.events}.values()
    # Two selections of features describe the same events, so the features cannot be compared.
    for other in others:
        rows = (events.meta.filter(["file", "row"]) for events in (first, other))
        if not (np.array_equal(*rows) and np.array_equal(first.labels, other.labels)):
            raise InputError("these runs were tested on different events; separate them with `by`")
    return first  # type: ignore[no-any-return]


def _efficiencies(runs: pd.DataFrame, rates: Any, replicas: int) -> np.ndarray:
    """Return signal efficiencies by run, bootstrap replica and background efficiency.

    The first replica is the test set itself. The others give each group of test events a random
    weight, which is the same for every run.
    """
    groups, rng = (events := shared_events(runs)).groups, np.random.default_rng(0)
    factors = rng.standard_exponential((replicas + 1, groups.max() + 1))[:, groups]
    factors[0], labels = 1, np.asarray(events.labels)
    curves = (efficiency_curve(labels, scores, rates, events.weights) for scores in runs.scores)
    return np.array([list(map(curve, factors)) for curve in curves])


def best(runs: pd.DataFrame, among: Columns, by: Columns = "model") -> pd.DataFrame:
    """Keep the runs of the choice that has the highest mean AUC on validation events.

    Parameters
    ----------
    runs : DataFrame
        As `evaluate` returns it.
    among : str, or list of str
        The columns that make up a choice, such as "n_features".
    by : str, or list of str
        A separate choice is made for each value of these columns.
    """
    kept = []
    for _, group in _groups(runs, by):
        choices = (choice for _, choice in _groups(group, among))
        kept.append(max(choices, key=lambda choice: choice.validation_auc.mean()))
    return pd.concat(kept)


def summarise(runs: pd.DataFrame, by: Columns = ("model", "n_features", "target")) -> pd.DataFrame:
    """Return the mean `auc` over the training sets, and its standard deviation `std`.

    Parameters
    ----------
    runs : DataFrame
        As `evaluate` returns it.
    by : str, or list of str
        There is one row for each value of these columns.
    """
    return runs.groupby(_names(by), sort=False, as_index=False).auc.agg(auc="mean", std="std")


def compare(
    runs: pd.DataFrame,
    pairs: str | Sequence[tuple[str, str]],
    by: Columns = (),
    confidence: float = 0.95,
    of: str = "model",
    rate: float | None = None,
) -> pd.DataFrame:
    """Return paired differences in AUC between models, with their intervals, for each target.

    An interval covers the choice of training set and the finite number of test events.

    Parameters
    ----------
    runs : DataFrame
        As `evaluate` returns it. Several runs of one model on one training set are averaged.
    pairs : str, or list of pairs of str
        The model to compare with every other one, or the pairs. "chance" is a random guess.
    by : str, or list of str
        A separate comparison is made for each value of these columns, such as "n_features".
    confidence : float
        That of each interval. With 1 - 0.05 / n, n intervals hold together at 95% or more.
    of : str
        The column whose values are compared, if these are not the models.
    rate : float, optional
        Compare the signal efficiency at this background efficiency, in place of the AUC. The
        test events' part of the interval then comes from a bootstrap.

    Returns
    -------
    differences : DataFrame
        The columns of `by`, then `target`, `first`, `second`, `difference`, `low` and `high`.
        A positive difference means that the first model is ahead.
    """
    keys, rows = [*_names(by), "target"], []
    for key, group in _groups(runs, keys):
        events, overlap = shared_events(group), group.overlap.max()
        truth = events.weights, events.groups, confidence, overlap
        if rate is not None:
            group = group.assign(scores=list(_efficiencies(group, rate, REPLICAS)))
        values = {  # each of shape (training sets, runs on each, events or replicas)
            name: np.array([list(one) for _, one in each.groupby("training_set").scores])
            for name, each in group.groupby(of, sort=False)
        }
        for pair in [(pairs, n) for n in values if n != pairs] if isinstance(pairs, str) else pairs:
            if unknown := listed(set(pair) - {*values, CHANCE}):
                raise InputError(f"there are no runs of {unknown}, only of {listed(values)}")
            # A baseline that takes no part in a scan stands against each of its points.
            first, second = np.broadcast_arrays(*(values.get(name, rate or 0.0) for name in pair))
            if rate is not None:
                gains = (first - second).mean(axis=1)
                variance = float(np.nanvar(gains[:, 1:].mean(axis=0), ddof=1))
                gain = mean_interval(gains[:, 0], variance, confidence, overlap=overlap)
            else:
                gain = paired_auc_difference(np.asarray(events.labels), first, second, *truth)
            rows.append((*key.values(), *pair, *gain))
    return pd.DataFrame(rows, columns=[*keys, "first", "second", "difference", "low", "high"])


def ensembles(runs: pd.DataFrame, by: Columns = "model") -> pd.DataFrame:
    """Return runs that score each event by the mean over the training sets.

    Parameters
    ----------
    runs : DataFrame
        As `evaluate` returns it.
    by : str, or list of str
        There is one run for each value of these columns, and for each target.
    """
    rows = []
    for key, each in _groups(runs, [*_names(by), "target"]):
        events = shared_events(each)
        means = {name: np.mean(list(each[name]), axis=0) for name in each.filter(like="scores")}
        found = {"training_set": "ensemble", "auc": auc(events, means["scores"]), "events": events}
        rows.append(key | found | means | {"overlap": 0.0})
    return pd.DataFrame(rows)


def roc_bands(runs: pd.DataFrame, rates: Any = None, bootstrap: bool = False) -> pd.DataFrame:
    """Return ROC curves: the mean signal efficiency over the training sets, and its extremes.

    Parameters
    ----------
    runs : DataFrame
        As `evaluate` returns it.
    rates : array, optional
        The background efficiencies at which the curves are taken. By default they span 0 to 1.
    bootstrap : bool
        Give the median and the central 68% over the training sets and resampled test events.

    Returns
    -------
    curves : DataFrame
        With the columns `target`, `model`, `background`, `signal`, `low` and `high`.
    """
    rates, curves = np.linspace(0, 1, 101) ** 2 if rates is None else rates, []
    for target, group in _groups(runs, "target"):
        found = _efficiencies(group, rates, REPLICAS * bootstrap)
        for model in group.model.unique():
            own = np.vstack(found[(group.model == model).to_numpy()])
            low, median, high = np.quantile(own, [0.16, 0.5, 0.84] if bootstrap else [0, 0.5, 1], 0)
            band = {"signal": median if bootstrap else own.mean(axis=0), "low": low, "high": high}
            curves.append(pd.DataFrame(target | {"model": model, "background": rates} | band))
    return pd.concat(curves, ignore_index=True)
