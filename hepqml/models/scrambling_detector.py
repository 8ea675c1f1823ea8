"""Anomaly detection by learning to tell background events from scrambled ones."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from hepqml._support.validation import require_whole
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.fitting import classifier_score, fit, needs_labels
from hepqml.models.missing import ImputingDetector
from hepqml.models.qsvc import QSVC
from hepqml.preprocessing import to_angles
from hepqml.scrambling import Rules, Strength, scramble
from hepqml.splitting import balanced, halves


def against_scrambled(background: Events, strength: Strength, rules: Rules, seed: Any) -> Events:
    """Return the events with a random half of them scrambled and labelled 1.

    No scrambled event has its original, a copy or a re-decay of it, in the other half.
    """
    rng, groups = np.random.default_rng(seed), background.groups
    plain, other = halves(groups, rng)
    # Once they are scrambled, copies could no longer be told by their values.
    marked = replace(background, meta=background.meta.assign(generator_event=groups))
    events = marked.take(np.concatenate([plain, other]))
    scrambled = scramble(events.features[len(plain) :], strength, rules, rng)
    features = pd.concat([events.features[: len(plain)], scrambled])
    labels = np.repeat([0, 1], [len(plain), len(other)])
    return Events(features, labels, events.weights, events.meta, events.origins)


def training_set(background: Events, strength: Strength, rules: Rules, seed: Any) -> Events:
    """Return `against_scrambled`, with no negative weight and the classes weighing the same."""
    if background.weights is None:
        return against_scrambled(background, strength, rules, seed)
    positive = balanced(replace(background, labels=None))
    return balanced(against_scrambled(positive, strength, rules, seed))


@dataclass(eq=False, repr=False)
class ScramblingDetector(ImputingDetector):
    """A detector that learns to tell background events from scrambled ones. It takes raw features.

    These are the steps of Schuhmacher et al., Fig. 1: scramble half of the events, take principal
    components, scale them to [-pi, pi], and classify.

    Parameters
    ----------
    classifier : estimator, optional
        Any scikit-learn classifier or pipeline with a continuous score, by default a `QSVC`. For a
        circuit of your own, give `QSVC(kernel)`.
    strength, rules
        As in `hepqml.scramble`.
    n_features : int
        How many principal components the classifier gets.
    random_state : int, optional
        The seed of the scrambling, and of every step that has no seed of its own.
    preprocessing : transformer, optional
        A transformer from features to angles, such as `to_angles` makes, in place of the paper's
        PCA and scaling. It is fitted with the labels, and `n_features` is then unused.

    Attributes
    ----------
    preprocessing_ : transformer
        The fitted pipeline from features to angles.
    classifier_ : estimator
        The fitted classifier.
    """

    _defaults: ClassVar[dict[str, type[BaseEstimator]]] = {"classifier": QSVC}

    classifier: BaseEstimator | None = None
    strength: Strength = "medium"
    rules: Rules = "physical"
    n_features: int = 6
    random_state: Any = None
    preprocessing: BaseEstimator | None = None

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train on background events. Negative weights are resampled, and `y` is ignored."""
        background = self._background(X, sample_weight)
        classifier: Any = QSVC() if self.classifier is None else self.classifier
        if callable(classifier) or not hasattr(classifier, "fit") or not needs_labels(classifier):
            raise InputError(
                f"classifier must be a scikit-learn classifier, not {classifier!r}. "
                "For a kernel or a circuit, give QSVC(kernel)"
            )
        preprocessing = self.preprocessing
        if preprocessing is None:
            self._check_size(*background.features.shape)
            preprocessing = to_angles(self.n_features)

        rng = np.random.default_rng(self.random_state)
        training = training_set(background, self.strength, self.rules, rng)
        # The steps get no names of columns, since they will score plain arrays.
        unnamed = replace(training, features=pd.DataFrame(training.features.to_numpy()))
        steps = Pipeline([("preprocessing", preprocessing), ("classifier", classifier)])
        self.preprocessing_, self.classifier_ = fit(steps, unnamed, random_state=rng)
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
        """Return one number per event. A larger one is more anomalous."""
        check_is_fitted(self)
        angles = self.preprocessing_.transform(self._filled(self._features(X)))
        return classifier_score(self.classifier_, angles)
