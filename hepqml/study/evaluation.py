"""Fitting every model on every training set, and scoring the events that were held out."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from hepqml._support.store import fingerprint, stored_map
from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.errors import InputError, naming
from hepqml.metrics import roc_auc
from hepqml.models.fitting import features_of, fit, needs_labels, score, seeded
from hepqml.run.results import as_json
from hepqml.study.splits import Splits, Tables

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


def preprocess(splits: Splits, number: int, preprocessing: Any) -> Tables:
    """Fit a transformer on one training set, and apply it to every set.

    Parameters
    ----------
    splits : Splits
        The events.
    number : int
        Which training set, counted from 0.
    preprocessing : scikit-learn transformer
        It is fitted with the labels but without the weights.

    Returns
    -------
    tables : named tuple
        The arrays `training`, `background`, `validation` and `test`.
    """
    return _transform((seeded(preprocessing, splits.training_seed(number)), splits.tables(number)))


def _transform(work: tuple[Any, Tables]) -> Tables:
    transformer, events = work
    with naming("the preprocessing"):
        transformer.fit(events.training.features, events.training.labels)
        return Tables(*(e and np.asarray(transformer.transform(e.features)) for e in events))


@dataclass(frozen=True)
class _Candidate:
    key: object  # the same for two models that are equal, which are then fitted only once
    model: Any = field(compare=False)
    settings: str = field(compare=False)  # as JSON, by which a table can be grouped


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
        text = json.dumps(settings, sort_keys=True, default=as_json)
        return _Candidate(fingerprint(model) or id(model), model, text)

    for name, model in models.items():
        with naming(f"the model {name}"):
            tuning = ParameterGrid(tune.get(name, {}))
            for scanned in ParameterGrid(scan.get(name, {})):
                yield name, [candidate(model, scanned | tuned) for tuned in tuning]


def _fit_and_score(sets: Mapping[Any, Any], describe: Describe | None, point: Any) -> list[Any]:
    """One result for each list of candidates. Only the best on validation sees the test events."""
    place, n_features, batch = point
    (training, background, validation, test), seed = sets[place]

    def leading(X: Any, *labels_and_weights: Any) -> tuple[Any, ...]:
        """A copy, since the tables are shared and a model may change its input in place."""
        if isinstance(X, Events):
            return replace(X, features=X.features.iloc[:, :n_features].copy()), *labels_and_weights
        return X[:, :n_features].copy(), *labels_and_weights

    @cache
    def validated(candidate: _Candidate) -> tuple[Any, dict[str, Any]]:
        start, supervised = time.thread_time(), needs_labels(candidate.model)
        X, labels, weights = leading(*training if supervised else background)
        held = leading(*validation) if validation and supervised else None
        model = fit(candidate.model, X, labels, weights, held, seed)
        result: dict[str, Any] = {"seconds": time.thread_time() - start, "validation_auc": np.nan}
        if validation:
            X, labels, weights = leading(*validation)
            scores = score(model, X)
            result.update(validation_auc=roc_auc(labels, scores, weights), validation_scores=scores)
        return model, result

    @cache
    def tested(candidate: _Candidate) -> dict[str, Any]:
        model, result = validated(candidate)
        scores = test and score(model, leading(*test)[0])
        return {**result, **(describe(model) if describe else {}), "scores": scores}

    results = []
    for name, candidates in batch:
        with naming(f"the model {name}"):
            if len(candidates) > 1 and not validation:
                raise InputError("it cannot be tuned, since this study has no validation events")
            best = max(candidates, key=lambda candidate: validated(candidate)[1]["validation_auc"])
            results.append({"model": name, "settings": best.settings} | tested(best))
    return results


def _training_sets(named: Mapping[Any, Splits], preprocessing: Any) -> dict[Any, Any]:
    """For each training set: the (X, labels, weights) of each role, and the seed."""
    places = [(key, number) for key, each in named.items() for number in range(len(each))]
    events = inputs = [named[key].tables(number) for key, number in places]
    seeds = [named[key].training_seed(number) for key, number in places]
    if preprocessing is not None:
        transformers = [seeded(preprocessing, seed) for seed in seeds]
        inputs = stored_map(_transform, zip(transformers, events, strict=True))
    return {
        place: ([e and (X, e.labels, e.weights) for X, e in zip(*roles, strict=True)], seed)
        for place, seed, *roles in zip(places, seeds, inputs, events, strict=True)
    }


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
        the training sets.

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
    first_use: dict[_Candidate, int] = {}
    for row, (_, candidates) in enumerate(rows):  # rows that share a candidate run together
        batches[min(first_use.setdefault(each, row) for each in candidates)].append(row)

    sets = _training_sets(named, preprocessing)
    widths = {place: features_of(roles[0][0]).shape[1] for place, (roles, _) in sets.items()}
    if not all(1 <= count <= (most := min(widths.values())) for count in n_features or ()):
        raise InputError(f"n_features={n_features} must lie between 1 and the {most} columns")
    scanned = [(p, count) for p in sets for count in dict.fromkeys(n_features or [widths[p]])]
    grid = list(product(scanned, batches.values()))
    points = [(*where, [rows[row] for row in batch]) for where, batch in grid]
    results = stored_map(partial(_fit_and_score, sets, describe), points)
    found = {
        (where, row): result
        for (where, batch), each in zip(grid, results, strict=True)
        for row, result in zip(batch, each, strict=True)
    }

    runs = []
    for ((key, number), count), row in product(scanned, range(len(rows))):
        run = dict(zip(by, key, strict=True)) | {"training_set": number, "n_features": count}
        run |= found[((key, number), count), row] | {"overlap": named[key].overlap}
        with naming(f"the model {run['model']}"):
            targets = named[key].targets.items()
            runs += [run | _run(name, e, run["scores"][at]) for name, (e, at) in targets] or [run]
    return pd.DataFrame(runs)


def _run(target: str, events: Events, scores: np.ndarray) -> dict[str, Any]:
    return {"target": target, "auc": auc(events, scores), "events": events, "scores": scores}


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
        {"training_set": number, "model": model, "overlap": 0.0} | _run(target, events, row)
        for model, each in scores.items()
        for number, row in enumerate(np.atleast_2d(each))
    )
