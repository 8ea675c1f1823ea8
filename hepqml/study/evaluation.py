"""Fitting every model on every training set, and scoring the events that were held out."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from hepqml._support.store import fingerprint, stored_map
from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics import roc_auc
from hepqml.models.fitting import fit, needs_labels, score, seeded
from hepqml.study.splits import Splits

Grids = Mapping[str, Any]  # by model name, what sklearn's ParameterGrid takes
Describe = Callable[[Any], Mapping[str, Any]]


def auc(events: Events, scores: ArrayLike) -> float:
    """Return the weighted AUC.

    Parameters
    ----------
    events : Events
        They give the labels and the weights.
    scores : array
        One score per event.
    """
    return roc_auc(np.asarray(events.labels), scores, events.weights)


class Tables(NamedTuple):
    """The events, their angles or their labels, for each role in the study of a training set."""

    training: Any
    background: Any
    validation: Any
    test: Any


def preprocess(splits: Splits, number: int, preprocessing: Any = None) -> Tables:
    """Fit a transformer on one training set, and apply it to every set.

    Parameters
    ----------
    splits : Splits
        The events.
    number : int
        Which training set, counted from 0.
    preprocessing : scikit-learn transformer, optional
        It is fitted with the labels but without the weights. With None the events are returned.

    Returns
    -------
    tables : named tuple
        The arrays `training`, `background`, `validation` and `test`.
    """
    events = Tables(
        splits.training(number), splits.background(number), splits.validation, splits.test
    )
    if preprocessing is None:
        return events
    return _transform((seeded(preprocessing, splits.training_seed(number)), events))


def _transform(work: tuple[Any, Tables]) -> Tables:
    transformer, events = work
    with naming("the preprocessing"):
        transformer.fit(events.training.features, events.training.labels)
        return Tables(*(e and np.asarray(transformer.transform(e.features)) for e in events))


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Turn an error that bad input can cause into an InputError that says `what` raised it."""
    try:
        yield
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{what}: {error}") from error


class _Candidate(NamedTuple):
    model: Any
    settings: str  # as JSON, by which a table can be grouped
    key: object  # the same for two candidates that are equal


def _as_json(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else repr(value)


def _candidates(
    models: Mapping[str, Any], tune: Grids, scan: Grids
) -> Iterator[tuple[str, list[_Candidate]]]:
    """For each model and each point of its scan, the candidates among which validation chooses."""
    if not models:
        raise InputError("there are no models to evaluate")
    if unknown := (tune.keys() | scan.keys()) - models.keys():
        raise InputError(f"a grid is given for {listed(unknown)}, which is not among the models")

    def candidate(model: Any, settings: dict[str, Any]) -> _Candidate:
        model = seeded(model, None).set_params(**clone(settings, safe=False))
        text = json.dumps(settings, sort_keys=True, default=_as_json)
        return _Candidate(model, text, fingerprint(model) or id(model))

    for name, model in models.items():
        with naming(f"the model {name}"):
            tuning = ParameterGrid(tune.get(name, {}))
            for scanned in ParameterGrid(scan.get(name, {})):
                yield name, [candidate(model, scanned | tuned) for tuned in tuning]


def _fit_and_score(
    sets: Mapping[Any, tuple[Tables, Tables, int]],
    describe: Describe | None,
    point: tuple[Any, int | None, list[tuple[str, list[_Candidate]]]],
) -> list[dict[str, Any]]:
    """One result for each list of candidates. Only the best on validation sees the test events."""
    where, n_features, batch = point
    tables, truth, seed = sets[where]

    def leading(table: Any) -> Any:
        """A copy, since the tables are shared and a model may change its input in place."""
        if isinstance(table, Events):
            return replace(table, features=table.features.iloc[:, :n_features].copy())
        return table[:, :n_features].copy()

    def validated(model: Any) -> tuple[Any, dict[str, Any]]:
        start = time.thread_time()
        if not needs_labels(model):
            model = fit(model, leading(tables.background), None, truth.background[1], None, seed)
        elif truth.training[0] is None:
            raise InputError("it is a classifier, but the training events have no labels")
        else:
            held = truth.validation and (leading(tables.validation), *truth.validation)
            labels, weights = truth.training
            model = fit(model, leading(tables.training), labels, weights, held, seed)
        result: dict[str, Any] = {"seconds": time.thread_time() - start, "validation_auc": np.nan}
        if truth.validation:
            (labels, weights), scores = truth.validation, score(model, leading(tables.validation))
            result.update(validation_auc=roc_auc(labels, scores, weights), validation_scores=scores)
        return model, result

    @cache
    def tested(key: object) -> dict[str, Any]:
        model, result = fitted[key]
        scores = truth.test and score(model, leading(tables.test))
        return {**result, **(describe(model) if describe else {}), "scores": scores}

    fitted: dict[object, tuple[Any, dict[str, Any]]] = {}
    results = []
    for name, candidates in batch:
        with naming(f"the model {name}"):
            if len(candidates) > 1 and not truth.validation:
                raise InputError("it cannot be tuned, since this study has no validation events")
            fitted |= {c.key: validated(c.model) for c in candidates if c.key not in fitted}
            best = max(candidates, key=lambda c: fitted[c.key][1]["validation_auc"])
            results.append({"model": name, "settings": best.settings} | tested(best.key))
    return results


def evaluate(
    models: Mapping[str, Any],
    splits: Splits | Mapping[Any, Splits],
    by: str | Sequence[str] = (),
    *,
    preprocessing: Any = None,
    n_features: Sequence[int] | None = None,
    tune: Grids | None = None,
    scan: Grids | None = None,
    describe: Describe | None = None,
) -> pd.DataFrame:
    """Fit each model on each training set, and score the test events.

    A classifier is fitted on the labelled training events, and a detector on their background.
    The fits run side by side. Their results are cached, unless a model holds your own code.

    Parameters
    ----------
    models : dict
        scikit-learn estimators or pipelines, by name. They are left unchanged.
    splits : Splits, or dict of Splits
        With a dictionary, the study is made once for each entry.
    by : str, or list of str
        The column that holds the dictionary's keys, or several columns if the keys are tuples.
    preprocessing : scikit-learn transformer, optional
        It is fitted once per training set, and every model gets its output.
    n_features : list of int, optional
        Each model is fitted on this many leading columns, once for each number.
    tune : dict, optional
        Parameter grids by model name. For each training set, validation events choose a point.
    scan : dict, optional
        Parameter grids by model name. Every point is reported.
    describe : function, optional
        It takes a fitted model, and returns a dictionary of further columns.

    Returns
    -------
    runs : DataFrame
        One row per fit and target, with `training_set`, `n_features`, `model`, `settings`,
        `seconds`, `validation_auc`, `target` and `auc`. The columns `events`, `scores` and
        `validation_scores` hold the target's test events and arrays, and `overlap` is that of
        the training sets. `numbers` drops them.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from hepqml import study
    >>> splits = study.labelled_splits(study.load_samples("sm", ["higgs"]), 2, 50, 100)
    >>> runs = study.evaluate({"SVC": SVC()}, splits, tune={"SVC": {"C": [1, 10]}})
    >>> runs[["training_set", "model", "target"]]
       training_set model target
    0             0   SVC  higgs
    1             1   SVC  higgs
    """
    by = [by] if isinstance(by, str) else list(by)
    given = {(): splits} if isinstance(splits, Splits) else splits
    named = {key if isinstance(key, tuple) else (key,): each for key, each in given.items()}
    if {len(key) for key in named} != {len(by)}:
        raise InputError("a dictionary of splits needs entries, and `by` must name their keys")
    rows = list(_candidates(models, tune or {}, scan or {}))
    batches: dict[int, list[int]] = defaultdict(list)
    first_use: dict[object, int] = {}
    for number, (_, candidates) in enumerate(rows):  # a candidate of two models is fitted once
        batches[min(first_use.setdefault(c.key, number) for c in candidates)].append(number)

    places = [(key, number) for key, each in named.items() for number in range(len(each))]
    events = tables = [preprocess(named[key], number) for key, number in places]
    seeds = [named[key].training_seed(number) for key, number in places]
    if preprocessing is not None:
        transformers = [seeded(preprocessing, seed) for seed in seeds]
        tables = stored_map(_transform, zip(transformers, events, strict=True))
    truths = [Tables(*(e and (e.labels, e.weights) for e in each)) for each in events]
    sets = dict(zip(places, zip(tables, truths, seeds, strict=True), strict=True))
    grid = list(
        product(places, dict.fromkeys(n_features) if n_features else [None], batches.values())
    )
    points = [(place, count, [rows[n] for n in batch]) for place, count, batch in grid]
    available = min(map(_n_columns, tables))
    if n_features and not 1 <= min(n_features) <= max(n_features) <= available:
        raise InputError(f"n_features={n_features} must lie between 1 and the {available} columns")

    found: dict[Any, dict[int, dict[str, Any]]] = defaultdict(dict)
    results = stored_map(partial(_fit_and_score, sets, describe), points)
    for (place, count, batch), each in zip(grid, results, strict=True):
        found[place, count or _n_columns(sets[place][0])] |= dict(zip(batch, each, strict=True))
    targets = {key: _targets(each) for key, each in named.items()}
    return pd.DataFrame(
        dict(zip(by, key, strict=True))
        | {"training_set": number, "n_features": count}
        | row
        | {"overlap": named[key].overlap}
        for ((key, number), count), each in found.items()
        for _, result in sorted(each.items())
        for row in _by_target(result, targets[key])
    )


def _n_columns(tables: Tables) -> int:
    return int(getattr(tables.training, "features", tables.training).shape[1])


def _targets(splits: Splits) -> dict[str, tuple[Events, np.ndarray]]:
    return {name: (splits.test.take(at), at) for name, at in splits.targets.items() if splits.test}


def _by_target(
    result: dict[str, Any], targets: dict[str, tuple[Events, np.ndarray]]
) -> Iterator[dict[str, Any]]:
    if not targets:
        yield result
    for target, (events, rows) in targets.items():
        with naming(f"the model {result['model']}"):
            scores = result["scores"][rows]
            found = {"target": target, "auc": auc(events, scores)}
        yield result | found | {"events": events, "scores": scores}


def from_scores(
    events: Events, scores: Mapping[str, ArrayLike], target: str = "signal"
) -> pd.DataFrame:
    """Return a table like that of `evaluate`, for scores that were computed in another way.

    Parameters
    ----------
    events : Events
        The labelled test events.
    scores : dict
        By model name, an array of shape (training sets, events).
    target : str
        The name of the signal.
    """
    return pd.DataFrame(
        {"training_set": number, "model": model, "target": target, "auc": auc(events, row)}
        | {"events": events, "scores": row}
        for model, each in scores.items()
        for number, row in enumerate(np.atleast_2d(each))
    )


def numbers(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the table `runs` without its events, arrays and times, as it is saved."""
    internal = ["events", "scores", "validation_scores", "seconds", "overlap"]
    return runs.drop(columns=internal, errors="ignore")
