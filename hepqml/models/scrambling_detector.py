"""Anomaly detection by learning to tell background events from scrambled ones."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from hepqml._support.validation import require_whole
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.base import Detector, continuous_score
from hepqml.models.qsvc import QSVC
from hepqml.preprocessing import to_angles
from hepqml.scrambling import Rules, Strength, scramble
from hepqml.splitting import balanced, halves


def against_scrambled(background: Events, strength: Strength, rules: Rules, seed: Any) -> Events:
    """The events with a random half of them scrambled and labelled 1.

    No scrambled event has its original, or a re-decay of it, in the other half.
    """
    rng = np.random.default_rng(seed)
    plain, other = halves(background.groups, rng)
    events = background.take(np.concatenate([plain, other]))
    scrambled = scramble(events.features[len(plain) :], strength, rules, rng)
    features = pd.concat([events.features[: len(plain)], scrambled])
    labels = np.repeat([0, 1], [len(plain), len(other)])
    return Events(features, labels, events.weights, events.meta, events.origins)


def training_set(background: Events, strength: Strength, rules: Rules, seed: Any) -> Events:
    """`against_scrambled` for the events of positive weight, with the classes weighing the same."""
    if background.weights is None:
        return against_scrambled(background, strength, rules, seed)
    positive = background.take(background.weights > 0)
    return balanced(against_scrambled(positive, strength, rules, seed))


class ScramblingDetector(Detector):
    """The pipeline of Schuhmacher et al., Fig. 1: scramble, PCA, scale to [-pi, pi], classify.

    Parameters
    ----------
    classifier : any scikit-learn classifier with a continuous score; by default a `QSVC`.
    strength, rules : as in `hepqml.scramble`.
    n_features : how many principal components, and so qubits, the classifier gets.
    random_state : seeds the scrambling, and the classifier if it has no seed of its own.
    preprocessing : a transformer from features to angles, such as `to_angles` makes, in place of
        the paper's PCA and scaling. It is fitted with the labels, and `n_features` is then unused.

    Attributes
    ----------
    preprocessing_ : the fitted pipeline from features to angles.
    classifier_ : the fitted classifier.
    """

    _defaults: ClassVar[dict[str, type[BaseEstimator]]] = {"classifier": QSVC}

    def __init__(
        self,
        classifier: BaseEstimator | None = None,
        strength: Strength = "medium",
        rules: Rules = "physical",
        n_features: int = 6,
        random_state: Any = None,
        preprocessing: BaseEstimator | None = None,
    ) -> None:
        self.classifier = classifier
        self.strength = strength
        self.rules = rules
        self.n_features = n_features
        self.random_state = random_state
        self.preprocessing = preprocessing

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train on background events, half of them scrambled. `y` is ignored.

        `Events` bring their weights, and their re-decays stay together. Events of zero or negative
        weight are left out; the other weights act on the classifier, with the classes balanced.
        """
        background = self._background(X, sample_weight)
        if self.preprocessing is None:
            self._check_size(*background.features.shape)

        rng = np.random.default_rng(self.random_state)
        training = training_set(background, self.strength, self.rules, rng)
        preprocessing = (
            to_angles(self.n_features) if self.preprocessing is None else clone(self.preprocessing)
        )
        angles = preprocessing.fit_transform(training.features.to_numpy(), training.labels)
        classifier: BaseEstimator = QSVC() if self.classifier is None else clone(self.classifier)
        if classifier.get_params().get("random_state", 0) is None:
            classifier.set_params(random_state=int(rng.integers(2**31)))
        weighting = {} if training.weights is None else {"sample_weight": training.weights}
        self.classifier_ = classifier.fit(angles, training.labels, **weighting)
        self.preprocessing_ = preprocessing
        return self

    def _check_size(self, n_events: int, n_columns: int) -> None:
        require_whole(1, n_features=self.n_features)
        if self.n_features > n_columns:
            raise InputError(
                f"n_features={self.n_features} asks for more components than the events have "
                f"columns ({n_columns} feature(s))"
            )
        if n_events < (least := max(6, self.n_features + 1)):
            raise InputError(
                f"too few events: {n_events} sample(s), and at least {least} are needed"
            )

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """One number per event; larger is more anomalous."""
        check_is_fitted(self)
        angles = self.preprocessing_.transform(self._features(X))
        return continuous_score(self.classifier_, angles)
