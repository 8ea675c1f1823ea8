"""From events to angles: the steps of Schuhmacher et al., Fig. 6, as a scikit-learn pipeline."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted, validate_data

from hepqml._support.validation import in_training_order, remember_columns, require_one_of, unmasked
from hepqml.errors import InputError

__all__ = ["to_angles"]

ANGLES = (-np.pi, np.pi)


class PrincipalComponents(PCA):
    """PCA in which a component of no variance is exactly zero.

    A constant or repeated column leaves one that is only rounding, which the next step would
    stretch to a full turn.
    """

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        super().fit(unmasked(X))
        remember_columns(self, X)
        rounding = self.n_samples_ * np.finfo(float).eps * self.singular_values_[0]
        self.components_[self.singular_values_ <= rounding] = 0
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(super().transform(in_training_order(self, unmasked(X))))

    def fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        return np.asarray(self.fit(X).transform(X))


def checked(transformer: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """Return X as an array, with the columns that the transformer was fitted on."""
    check_is_fitted(transformer)
    ordered = in_training_order(transformer, unmasked(X))
    return np.asarray(validate_data(transformer, ordered, reset=False))


@dataclass(eq=False, repr=False)
class TopFeatures(TransformerMixin, BaseEstimator):
    """The columns that a tree model finds most important, the best first."""

    estimator: BaseEstimator
    n_features: int = 1

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        values, labels = validate_data(self, unmasked(X), y)
        remember_columns(self, X)
        if not 1 <= self.n_features <= values.shape[1]:
            raise InputError(f"cannot select {self.n_features} of {values.shape[1]} feature(s)")
        trees = clone(self.estimator).fit(values, labels, sample_weight=sample_weight)
        importances = trees.feature_importances_
        self.columns_ = np.argsort(-importances, kind="stable")[: self.n_features]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(checked(self, X)[:, self.columns_])


class GlobalMinMaxScaler(TransformerMixin, BaseEstimator):
    """One shift and scale that take all columns to [-pi, pi], and keep their relative spreads."""

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        self.scaler_ = MinMaxScaler(ANGLES).fit(validate_data(self, unmasked(X)).reshape(-1, 1))
        remember_columns(self, X)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        values = checked(self, X)
        return np.asarray(self.scaler_.transform(values.reshape(-1, 1)).reshape(values.shape))


TREES = {
    "decision tree": DecisionTreeClassifier,
    "gradient boosting": GradientBoostingClassifier,
    "random forest": RandomForestClassifier,
}
STANDARDISERS = {"none": None, "standard": StandardScaler(), "min-max": MinMaxScaler((-1, 1))}
NORMALISERS = STANDARDISERS | {
    "min-max": MinMaxScaler(ANGLES),
    "global min-max": GlobalMinMaxScaler(),
}
OPTIONS = {
    "standardise": (*STANDARDISERS,),
    "reduce": ("PCA", *TREES),
    "normalise": (*NORMALISERS,),
}


def to_angles(
    n_features: int,
    standardise: str = "none",
    reduce: str = "PCA",
    normalise: str = "min-max",
    random_state: int | None = 0,
) -> Pipeline:
    """Return a pipeline from features to angles, as in Appendix D of Schuhmacher et al.

    The defaults are the paper's choices.

    Parameters
    ----------
    n_features : int
        How many angles come out.
    standardise : str
        The first step, which is "none", "standard" or "min-max".
    reduce : str
        "PCA", or selection by a "decision tree", "gradient boosting" or a "random forest". The
        trees need labels in `fit`.
    normalise : str
        The last step. "min-max" takes each column to [-pi, pi], and "global min-max" all of them
        together. The others are "standard" and "none".
    random_state : int, optional
        The seed of the trees.

    Examples
    --------
    >>> to_angles(1).fit_transform([[100.0, 5.0], [300.0, 7.0]]).round(2).ravel()
    array([-3.14,  3.14])
    """
    require_one_of(OPTIONS["standardise"], standardise=standardise)
    require_one_of(OPTIONS["reduce"], reduce=reduce)
    require_one_of(OPTIONS["normalise"], normalise=normalise)
    if reduce == "PCA":
        reducer = PrincipalComponents(n_features, svd_solver="full")
    else:
        reducer = TopFeatures(TREES[reduce](random_state=random_state), n_features)
    steps = (STANDARDISERS[standardise], reducer, NORMALISERS[normalise])
    return clone(
        Pipeline([(name, step or "passthrough") for name, step in zip(OPTIONS, steps, strict=True)])
    )
