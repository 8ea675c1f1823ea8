"""Summaries of a table of runs, and paired comparisons between its models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics import Difference, paired_auc_difference, signal_efficiency
from hepqml.run.results import verbatim
from hepqml.study.claims import in_words, plus_minus, ranking
from hepqml.study.evaluation import auc

CHANCE = "chance"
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
        if not (other.meta.equals(first.meta) and np.array_equal(other.labels, first.labels)):
            raise InputError("these runs were tested on different events; separate them with `by`")
    return first  # type: ignore[no-any-return]


def scores_of(runs: pd.DataFrame) -> np.ndarray:
    """Return the scores of `runs` as an array of shape (training sets, runs of each, events)."""
    return np.array([list(each) for _, each in runs.groupby("training_set").scores])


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


def difference(
    events: Events,
    first: ArrayLike,
    second: ArrayLike,
    overlap: float = 0.0,
    confidence: float = 0.95,
) -> Difference:
    """Return `hepqml.metrics.paired_auc_difference`, with the weights and groups of the events.

    Parameters
    ----------
    events : Events
        The labelled test events.
    first, second : arrays of shape (training sets, ..., events)
        The scores of two models.
    overlap : float
        That of the training sets, as `Splits.overlap` gives it.
    confidence : float
        The probability that the interval holds the true difference.
    """
    labels = np.asarray(events.labels)
    return paired_auc_difference(
        labels, first, second, events.weights, events.groups, confidence, overlap
    )


def compare(
    runs: pd.DataFrame,
    pairs: str | Sequence[tuple[str, str]],
    by: Columns = (),
    confidence: float = 0.95,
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

    Returns
    -------
    differences : DataFrame
        The columns of `by`, then `target`, `first`, `second`, `difference`, `low` and `high`.
        A positive difference means that the first model is ahead.
    """
    keys, rows = [*_names(by), "target"], []
    for key, group in _groups(runs, keys):
        events, overlap = shared_events(group), np.max(group.get("overlap", 0.0))
        scores = {name: scores_of(each) for name, each in group.groupby("model", sort=False)}
        for pair in [(pairs, n) for n in scores if n != pairs] if isinstance(pairs, str) else pairs:
            if unknown := set(pair) - {*scores, CHANCE}:
                raise InputError(
                    f"there are no runs of {listed(unknown)}, only of {listed(scores)}"
                )
            # A baseline that takes no part in a scan stands against each of its points.
            first, second = np.broadcast_arrays(*(scores.get(name, 0.0) for name in pair))
            rows.append(
                (*key.values(), *pair, *difference(events, first, second, overlap, confidence))
            )
    return pd.DataFrame(rows, columns=[*keys, "first", "second", "difference", "low", "high"])


def leaders(runs: pd.DataFrame) -> list[str]:
    """Return the model with the highest mean AUC, and then those that it does not clearly beat.

    Parameters
    ----------
    runs : DataFrame
        Runs on one set of test events.
    """
    top, *others = (
        runs.groupby("model").auc.mean().sort_values(ascending=False, kind="stable").index
    )
    gains = compare(runs, [(top, other) for other in others])
    return [top, *gains.second[gains.low <= 0]]


def outcome(runs: pd.DataFrame, quoted: Sequence[str]) -> str:
    """Write two sentences: the AUC of some models and of the best, and whether that one wins.

    Parameters
    ----------
    runs : DataFrame
        Runs on one set of test events. Several runs on one training set are averaged.
    quoted : list of str
        The models whose AUC is given, even if they are not the best.
    """
    aucs = summarise(summarise(runs, ["model", "training_set"]), "model").set_index("model")
    top = leaders(runs)
    names = dict.fromkeys([*quoted, top[0]])
    figures = (f"{plus_minus(*aucs.loc[name])} for *{verbatim(name)}*" for name in names)
    return f"The AUC is {in_words(figures)}. {ranking(top)}"


def aucs_by_training_set(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each model's AUC for each training set, and for the mean of its scores over them.

    Parameters
    ----------
    runs : DataFrame
        One run per model and training set, all on one set of test events.
    """
    events, table = shared_events(runs), pd.DataFrame()
    for model, each in runs.groupby("model", sort=False):
        table[model] = [*each.auc, auc(events, np.mean(list(each.scores), axis=0))]
    table.insert(0, "sample", [*map(str, range(1, len(table))), "ensemble"])
    return table


def roc_bands(runs: pd.DataFrame, rates: ArrayLike | None = None) -> pd.DataFrame:
    """Return ROC curves: the mean signal efficiency over the training sets, and its extremes.

    Parameters
    ----------
    runs : DataFrame
        As `evaluate` returns it.
    rates : array, optional
        The background efficiencies at which the curves are taken. By default they span 0 to 1.

    Returns
    -------
    curves : DataFrame
        With the columns `target`, `model`, `background`, `signal`, `low` and `high`.
    """
    rates, curves = np.linspace(0, 1, 101) ** 2 if rates is None else rates, []
    by_target = pd.concat(each for _, each in _groups(runs, "target"))
    for key, each in _groups(by_target, ["target", "model"]):
        events = shared_events(each)
        labels = np.asarray(events.labels)
        found = np.array([signal_efficiency(labels, s, rates, events.weights) for s in each.scores])
        band = {"signal": found.mean(axis=0), "low": found.min(axis=0), "high": found.max(axis=0)}
        curves.append(pd.DataFrame(key | {"background": rates} | band))
    return pd.concat(curves, ignore_index=True)
