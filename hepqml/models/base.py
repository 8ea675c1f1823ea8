"""What the estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from hepqml._support.validation import (
    event_weights,
    in_training_order,
    listed,
    remember_columns,
    require_finite,
    unmasked,
)
from hepqml.data.events import Events, JetImages
from hepqml.errors import InputError
from hepqml.quantum.gates import is_circuit
from hepqml.weights import training_weights


def own_weights(X: Any, weights: ArrayLike | None, n_events: int) -> np.ndarray:
    """Return `weights`, or the weights of X if it is an `Events`, or else ones."""
    brought = X.weights if isinstance(X, Events | JetImages) else None
    return event_weights(brought if weights is None else weights, n_events)


def validation_parts(given: Any) -> tuple[Any, ...]:
    """Return the events, the labels and any weights that are given for validation."""
    parts = (given, given.labels) if isinstance(given, Events | JetImages) else given
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise InputError("validation must be labelled events, (X, y) or (X, y, weights)")
    return (*parts, None)[:3]


def groups_of(X: Any, values: np.ndarray) -> np.ndarray:
    """Return a number that copies and re-decays of an event share. A split keeps them together."""
    if isinstance(X, Events):
        return X.groups
    if isinstance(values, np.ndarray) and values.dtype == float and abs(values).max() < 1e30:
        sums = values.astype(np.float32).astype(float).sum(axis=1)
        if len(np.unique(sums)) == len(sums):  # then there are no copies, even in single precision
            return np.arange(len(sums))
    return Events(pd.DataFrame(values).select_dtypes(["number", "bool"])).groups


def require_background(X: Any) -> None:
    if isinstance(X, Events | JetImages) and X.labels is not None and len(np.unique(X.labels)) > 1:
        raise InputError(
            "a detector is fitted on background alone, but these events have both labels; "
            "pass events.take(events.labels == 0)"
        )


def copied(kernel: Any) -> Any:
    """Return a copy that keeps what the kernel has learnt, which `clone` would forget."""
    if not hasattr(kernel, "get_params"):
        # The user may go on adding gates to a circuit, which must not change a fitted model.
        return deepcopy(kernel) if is_circuit(kernel) else kernel
    copy = clone(kernel)
    vars(copy).update({name: copied(value) for name, value in vars(kernel).items()})
    return copy


class Estimator(BaseEstimator):
    # The class that stands in for each parameter that is left as None.
    _defaults: ClassVar[dict[str, type[BaseEstimator]]] = {}
    kernel: Any  # only some estimators have one

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, but `kernel__gamma` also works while `kernel` is left at None."""
        for name, default in self._defaults.items():
            nested = any(key.startswith(f"{name}__") for key in params)
            if nested and params.get(name, getattr(self, name)) is None:
                params[name] = default()
        super().set_params(**params)
        return self

    def __sklearn_clone__(self) -> Self:
        """A model uses its kernel as it is given, so a clone keeps the kernel's training."""
        copy: Self = super().__sklearn_clone__()
        if "kernel" in vars(self):
            copy.kernel = copied(self.kernel)
        return copy

    def _features(self, X: Any, reset: bool = False) -> np.ndarray:
        """Return X as finite float64. After `fit`, a DataFrame's columns are matched by name."""
        X = X.features if isinstance(X, Events) else unmasked(X)
        if reset:
            remember_columns(self, X)
        else:
            X = in_training_order(self, X)
        try:
            values: np.ndarray = validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        gaps = self.__sklearn_tags__().input_tags.allow_nan
        require_finite(values, getattr(X, "columns", None), gaps)
        return values


class Detector(Estimator, ABC):
    """An estimator that is fitted on background alone."""

    @abstractmethod
    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """Return one number per event. A larger one is more anomalous."""

    def score_samples(self, X: Events | ArrayLike) -> np.ndarray:
        """Return the negated anomaly score, as scikit-learn's outlier detectors do."""
        return -self.anomaly_score(X)

    def _training_values(
        self, X: Any, sample_weight: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training events as an array, and positive weights whose mean is 1."""
        background = self._background(X, sample_weight)
        return background.features.to_numpy(), np.asarray(background.weights)

    def _background(self, X: Any, sample_weight: ArrayLike | None) -> Events:
        """Return the training events that have a weight."""
        values, weights = self._weighted(X, sample_weight)
        table = pd.DataFrame(values, columns=getattr(self, "feature_names_in_", None))
        events = replace(X, features=table) if isinstance(X, Events) else Events(table)
        return replace(events, weights=weights).take(weights > 0)

    def _weighted(self, X: Any, sample_weight: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """Return all the events as an array, and their `training_weights`."""
        require_background(X)
        values = self._features(X, reset=True)
        return values, training_weights(values, own_weights(X, sample_weight, len(values)))


class Classifier(ClassifierMixin, Estimator):
    def _classes(
        self, X: Any, y: ArrayLike | None, sample_weight: ArrayLike | None, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the classes, each event's position among them, and its weight for training."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        if len(labels) != len(values):
            raise InputError(f"there are {len(values):,} events but {len(labels):,} labels")
        classes, target = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise InputError(
                f"training needs two classes, but there is only one class: {classes[0]}"
            )
        if len(classes) > 2 and isinstance(self, BinaryClassifier):
            raise InputError(f"Only binary classification is supported. Found {listed(classes)}.")
        weights = own_weights(X, sample_weight, len(values))
        return classes, target, training_weights(values, weights, labels)

    def _validation(
        self, given: Any, classes: np.ndarray, checked: Callable[[Any], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Turn (X, y) or (X, y, weights) into values, positions among `classes`, and weights."""
        X, y, weights = validation_parts(given)
        values, labels = checked(X), np.asarray(y).ravel()
        if len(labels) != len(values):
            raise InputError(f"validation has {len(values):,} events but {len(labels):,} labels")
        if set(labels) != set(classes):
            raise InputError(
                f"validation has the classes {listed(np.unique(labels))}, "
                f"but training has {listed(classes)}"
            )
        return values, np.searchsorted(classes, labels), own_weights(X, weights, len(values))


class BinaryClassifier(Classifier):
    def predict(self, X: Events | ArrayLike) -> np.ndarray:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
