"""Fit and score any scikit-learn estimator or pipeline, in one way."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature, unwrap
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier, is_outlier_detector
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline

from hepqml._support.validation import (
    in_training_order,
    listed,
    remember_columns,
    require_columns,
    unmasked,
)
from hepqml.data.events import Events, JetImages
from hepqml.errors import InputError
from hepqml.models.base import (
    Estimator,
    groups_of,
    own_weights,
    require_background,
    validation_parts,
)
from hepqml.weights import training_weights, unweighted


def fit(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    validation: Any = None,
    random_state: Any = None,
) -> Any:
    """Fit a clone of any estimator or pipeline, and return it.

    Negative weights are resampled, and the classes are given the same total weight. Every step
    that takes `sample_weight` then gets the weights. If the last step does not, it gets each
    event about as often as its weight says. A step with a `cv` keeps an event's copies in one fold.

    Parameters
    ----------
    model : estimator
        A scikit-learn estimator or a pipeline, which may be nested. It is left unchanged.
    X : Events, JetImages, DataFrame or array
        The training events.
    y : array, optional
        The labels. By default a classifier takes those of X, and a detector takes none.
    weights : array, optional
        The event weights, which may be negative. By default they are those of X.
    validation : Events or tuple, optional
        Events for the steps that stop early, as labelled `Events`, (X, y) or (X, y, weights). They
        pass through the earlier steps, and keep their own weights.
    random_state : int, optional
        The seed for every part of the model that has none.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = [[0.0], [1.0], [4.0], [5.0]], [0, 0, 1, 1]
    >>> model = fit(KNeighborsClassifier(1), X, y, weights=[1, 1, 1e-4, 1e-4])
    >>> score(model, [[0.5], [4.5]])
    array([0., 1.])
    """
    model, data = seeded(model, random_state), features_of(X)
    steps = steps_of(model)
    if y is None and not needs_labels(model):
        require_background(X)
    else:
        y = np.asarray(X.labels if y is None and are_events(X) else y).ravel()
        if len(y) != len(data):
            raise InputError(f"a classifier needs a label for each of the {len(data):,} events")
    weights = training_weights(np.asarray(data), own_weights(X, weights, len(data)), y)
    rows = np.flatnonzero(weights)
    if not takes(steps[-1], "sample_weight"):
        rows, weights = rows[unweighted(weights[rows])], np.ones(len(weights))
    # A split inside a step must keep related events together. The raw features tell them best.
    ours = data.ndim == 2 and any(isinstance(step, Estimator) for step in steps)
    grouped = ours or (data.ndim == 2 and any(map(cross_validates, steps)))
    groups = groups_of(X, data)[rows] if grouped else rows
    meta = pd.DataFrame({"generator_event": groups})
    data = data.iloc[rows] if isinstance(data, pd.DataFrame) else data[rows]
    y, weights = None if y is None else y[rows], weights[rows]
    remember_columns(steps[0], data)
    held = validation_events(validation, data)

    for position, step in enumerate(steps, 1):
        options = fit_options(step, weights, held)
        given = data
        if ours and isinstance(step, Estimator) and np.ndim(data) == 2:
            given = Events(pd.DataFrame(data, copy=False).reset_index(drop=True), meta=meta)
        arguments = (given,) if y is None and not takes(step, "y") else (given, y)
        with grouped_folds(step, groups, y):
            if position == len(steps):
                step.fit(*arguments, **options)
            elif hasattr(step, "fit_transform"):
                data = step.fit_transform(*arguments, **options)
            else:
                data = step.fit(*arguments, **options).transform(data)
        if held and any(validation_argument(later) for later in steps[position:]):
            held = step.transform(held[0]), *held[1:]
    return model


def cross_validates(step: Any) -> bool:
    """Tell whether another library's step makes its own folds, and would take ours instead."""
    cv = getattr(step, "cv", "")
    splits = cv is None or isinstance(cv, Integral) or hasattr(cv, "get_n_splits")
    fits_models = hasattr(step, "estimator") or is_classifier(step) if splits else False
    return fits_models and not isinstance(step, Estimator)


@contextmanager
def grouped_folds(step: Any, groups: np.ndarray, y: Any) -> Iterator[None]:
    """Let the step's `cv` split the groups. Copies in two folds would reward learning by heart."""
    if not cross_validates(step) or len(np.unique(groups)) == len(groups):
        yield
        return
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    given, labels = step.cv, None if y is None else y[first]
    folds = check_cv(given, labels, classifier=y is not None).split(first, labels)
    step.cv = [tuple(np.flatnonzero(np.isin(group, part)) for part in fold) for fold in folds]
    yield
    step.cv = given


def score(model: Any, X: Any) -> np.ndarray:
    """Return one number per event, which is larger the more signal-like the event is.

    For a detector of hepqml, scikit-learn or PyOD, that means more anomalous. For a classifier, it
    means more like the second of its two classes.

    Parameters
    ----------
    model : estimator
        A fitted estimator or pipeline.
    X : Events, JetImages, DataFrame or array
        The events. The columns of a DataFrame are matched by name.
    """
    *transformers, last = steps_of(model)
    data = in_training_order(steps_of(model)[0], features_of(X))
    for transformer in transformers:
        data = transformer.transform(data)
    if hasattr(last, "best_estimator_"):  # a search over parameters
        return score(last.best_estimator_, data)
    if hasattr(last, "anomaly_score"):
        return np.asarray(last.anomaly_score(data))
    if hasattr(last, "decision_scores_"):  # PyOD's convention: larger is more anomalous
        return np.asarray(last.decision_function(data))
    outliers = isinstance(last, BaseEstimator) and is_outlier_detector(last)
    if outliers or (hasattr(last, "score_samples") and not needs_labels(last)):
        # In scikit-learn's convention, a larger score is more normal.
        return -np.asarray(scoring_method(last, "decision_function", "score_samples")(data))
    return classifier_score(last, data)


def classifier_score(classifier: Any, X: Any) -> np.ndarray:
    """Return a score that is larger for the second of a classifier's two classes."""
    if len(classes := getattr(classifier, "classes_", (0, 1))) != 2:
        raise InputError(
            f"a classifier of {len(classes)} classes ({listed(classes)}) has no single score. "
            "Train it on two classes, background and signal"
        )
    scores = np.asarray(scoring_method(classifier, "decision_function", "predict_proba")(X))
    return scores if scores.ndim == 1 else scores[:, -1]


def scoring_method(model: Any, *names: str) -> Any:
    for name in names:
        if hasattr(model, name):
            return getattr(model, name)
    raise InputError(f"a {type(model).__name__} gives no score, as it lacks {' and '.join(names)}")


def needs_labels(model: Any) -> bool:
    """Tell a classifier, which is fitted with labels, from a detector, which is not."""
    last = steps_of(model)[-1]
    if isinstance(last, BaseEstimator) and is_classifier(last):
        return True
    if hasattr(last, "anomaly_score"):
        return False
    arguments = list(signature(last.fit).parameters.values())[1:2]
    return any(a.default is a.empty and a.kind is a.POSITIONAL_OR_KEYWORD for a in arguments)


def steps_of(model: Any) -> list[Any]:
    """Return the estimators of a pipeline, however it is nested, or else the model alone."""
    if not isinstance(model, Pipeline):
        return [model]
    return [
        s for _, step in model.steps if step not in (None, "passthrough") for s in steps_of(step)
    ]


def feature_names(model: Any) -> list[Any] | None:
    """Return the names of the columns that the model was fitted on, if it knows them."""
    names = getattr(steps_of(model)[0], "feature_names_in_", None)
    return None if names is None else list(names)


def are_events(X: Any) -> bool:
    return isinstance(X, Events | JetImages)


def features_of(X: Any) -> Any:
    """Return a DataFrame or an array, which any estimator takes."""
    if are_events(X):
        return X.features if isinstance(X, Events) else X.images
    return X if isinstance(X, pd.DataFrame) else np.asarray(unmasked(X))


def seeded(model: Any, random_state: Any) -> Any:
    """Return a clone in which every `random_state` that was None is set."""
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise InputError(
            f"a model must be a scikit-learn estimator, such as SVC(), not {model!r}. A class of "
            "your own must have a fit method, and inherit from sklearn.base.BaseEstimator"
        )
    model = clone(model)
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    if random_state is None or not unseeded:
        return model
    if not isinstance(random_state, Integral):
        random_state = np.random.default_rng(random_state).integers(2**31)
    model.set_params(**dict.fromkeys(unseeded, int(random_state)))
    return model


def takes(step: Any, name: str) -> bool:
    """Tell whether `step.fit` takes this argument, or hands it on to an estimator that does."""
    parameters = signature(step.fit).parameters
    hands_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if name in parameters or not hands_on or getattr(step, "estimator", None) is None:
        return name in parameters
    # Many of scikit-learn's wrappers refuse all such arguments, unless metadata routing is set up.
    refuses = "_raise_for_params" in unwrap(step.fit).__code__.co_names
    return not refuses and takes(step.estimator, name)


def validation_events(given: Any, training: Any) -> tuple[Any, ...] | None:
    """Return (features, labels, weights), or None."""
    if given is None:
        return None
    X, y, weights = validation_parts(given)
    data = features_of(X)
    if isinstance(data, pd.DataFrame) and isinstance(training, pd.DataFrame):
        data = require_columns(data, list(training.columns), "validation", "the training events")
    return data, y, own_weights(X, weights, len(data))


def validation_argument(step: Any) -> str | None:
    """Return the name under which `step.fit` takes validation events: ours or scikit-learn's."""
    if takes(step, "X_val") and getattr(step, "early_stopping", None) is True:
        return "X_val"
    return "validation" if takes(step, "validation") else None


def fit_options(step: Any, weights: np.ndarray, held: tuple[Any, ...] | None) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if not np.allclose(weights, 1) and takes(step, "sample_weight"):
        options["sample_weight"] = weights
    if held and validation_argument(step) == "validation":
        options["validation"] = held
    elif held and validation_argument(step):
        X, y, signed = held
        balanced = training_weights(np.asarray(X), signed, np.asarray(y))
        options |= {"X_val": X, "y_val": y, "sample_weight_val": balanced}
    return options
