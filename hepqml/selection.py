"""The two ways in which Salgado and Felgueiras reduce their features (section 5)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import TransformerMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted
from tqdm import trange

from hepqml._support.tasks import in_parallel
from hepqml._support.validation import require_whole
from hepqml.errors import InputError
from hepqml.metrics.roc import auc_scorer, roc_auc
from hepqml.models.base import Estimator, groups_of, own_weights
from hepqml.preprocessing import PrincipalComponents
from hepqml.weights import training_weights

__all__ = ["BackwardSelection", "RankedComponents"]

MAX_DISCRETE_VALUES = 20
FOLDS, BINS = 4, 32


class Selection(TransformerMixin, Estimator, ABC):
    """A transformer that returns the best columns first, so one fit serves any smaller number.

    `aucs_` holds the weighted AUC of each returned column on the training events.
    """

    n_features: int

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        values, labels = self._features(X, reset=True), np.asarray(y)
        require_whole(1, n_features=self.n_features)
        if labels.shape != (len(values),):
            raise InputError(f"there are {len(values):,} events but {labels.size:,} labels")
        if self.n_features > min(values.shape):
            raise InputError(
                f"cannot select {self.n_features} of {values.shape[1]} feature(s) "
                f"from {len(values):,} sample(s)"
            )
        weights = own_weights(X, sample_weight, len(values))
        auc = auc_scorer(labels, weights)
        self._fit(values, np.unique(labels, return_inverse=True)[1], weights, groups_of(X, values))
        self.aucs_ = np.array([auc(column) for column in self._reduce(values).T])
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._reduce(self._features(X))

    @abstractmethod
    def _fit(
        self, values: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> None: ...

    @abstractmethod
    def _reduce(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(eq=False, repr=False)
class RankedComponents(Selection):
    """The principal components with the best AUC. As in the paper, no feature is standardised.

    A component's sign is arbitrary, so each is first turned to have an AUC of at least 0.5.

    Parameters
    ----------
    n_features : int
        How many components to keep.
    """

    n_features: int = 5

    def _fit(
        self, values: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> None:
        pca, auc = PrincipalComponents(svd_solver="full"), auc_scorer(labels, weights)
        gains = np.array([auc(column) for column in pca.fit_transform(values).T]) - 0.5
        self.numbers_ = np.argsort(-abs(gains), kind="stable")[: self.n_features]
        turned = np.where(gains[:, None] < 0, -pca.components_, pca.components_)
        self.mean_, self.components_ = pca.mean_, turned[self.numbers_]

    def _reduce(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.mean_) @ self.components_.T)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"component {number}" for number in self.numbers_], dtype=object)


@dataclass(eq=False, repr=False)
class BackwardSelection(Selection):
    """Drop the feature that a classifier misses least, and repeat until one is left.

    The classifier is one tree of depth 6, judged by its weighted AUC over four folds. The code
    behind the paper boosts such trees at a rate of 1e-5, at which they are all nearly the first.
    Discrete features take part only if there are too few continuous ones.

    Parameters
    ----------
    n_features : int
        How many features to keep.
    random_state : int, optional
        The seed of the folds.
    """

    n_features: int = 5
    random_state: int | None = 0

    def _fit(
        self, values: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> None:
        weights = training_weights(values, weights, labels)
        values, labels, groups, weights = (
            a[weights > 0] for a in (values, labels, groups, weights)
        )
        # One event stands for each group, so that its copies all fall in the same fold.
        firsts = np.sort(np.unique(groups, return_index=True)[1])
        if (fewest := np.bincount(labels[firsts], minlength=2).min()) < FOLDS:
            raise InputError(f"selection needs {FOLDS} events of each class, and one has {fewest}")
        kept = [i for i, v in enumerate(values.T) if len(np.unique(v)) > MAX_DISCRETE_VALUES]
        if len(kept) < self.n_features:
            kept = list(range(values.shape[1]))
        # As in a boosted tree, the cuts fall between quantiles, which halves the time.
        table, dropped = (rankdata(values, axis=0) * BINS // len(values)).astype(np.float32), []
        splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=self.random_state)
        held = (
            np.isin(groups, groups[firsts[r]]) for _, r in splitter.split(firsts, labels[firsts])
        )
        folds = [[(table[r], labels[r], weights[r]) for r in (~test, test)] for test in held]
        for _ in trange(len(kept) - 1, delay=3, leave=False, desc="backward selection"):
            aucs = in_parallel(partial(_aucs_without_each, kept, *fold) for fold in folds)
            dropped.append(kept.pop(np.mean(list(aucs), axis=0).argmax()))
        self.columns_ = np.array(kept + dropped[::-1])[: self.n_features]

    def _reduce(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.columns_]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        numbered = [f"x{column}" for column in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", numbered)
        return np.array(names if input_features is None else input_features, object)[self.columns_]


def _aucs_without_each(kept: list[int], training: Any, test: Any) -> list[float]:
    def tried(columns: list[int]) -> tuple[float, np.ndarray]:
        tree = DecisionTreeClassifier(max_depth=6, min_samples_leaf=20, random_state=0)
        # The checks would take as long as so small a fit.
        tree.fit(training[0][:, columns], *training[1:], check_input=False)
        scores = tree.predict_proba(test[0][:, columns], check_input=False)[:, 1]
        return roc_auc(test[1], scores, test[2]), tree.tree_.feature

    with config_context(skip_parameter_validation=True):
        whole, used = tried(kept)
        # Without a feature that the tree never splits on, it stays the same.
        return [
            tried(kept[:i] + kept[i + 1 :])[0] if i in used else whole for i in range(len(kept))
        ]
