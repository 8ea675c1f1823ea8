"""The scikit-learn estimators that are trained with Anomaly Awareness."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.special import entr, softmax
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hepqml._support.store import Entry, entry, fingerprint
from hepqml._support.validation import require_between, require_one_of, require_whole
from hepqml.errors import InputError
from hepqml.models.aware import pixels
from hepqml.models.aware.networks import RECIPES, Recipe
from hepqml.models.aware.training import HISTORY, Examples, Training, logits_of, running_on
from hepqml.models.base import Classifier, own_weights
from hepqml.weights import training_weights

SCORING_BLOCK = 4096
OUTLYING = 50  # interquartile ranges from the median


@dataclass(eq=False, repr=False)
class AnomalyAware(Classifier, ABC):
    """A classifier that learns to give anomalies the same probability for every class."""

    awareness: float = 0.5
    random_state: Any = None
    anomaly_share: float = 0.5
    prior_epochs: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    device: str | None = None
    checkpoint: str | Path | None = None

    @abstractmethod
    def _start(self, X: Any) -> np.ndarray:
        """Check the training events, and set `network_`."""

    def _learn_inputs(self, values: np.ndarray) -> None:
        """Set whatever `_inputs` needs."""

    @abstractmethod
    def _checked(self, X: Any, what: str) -> np.ndarray: ...

    @abstractmethod
    def _inputs(self, values: np.ndarray) -> np.ndarray: ...

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        anomalies: Any = None,
        anomaly_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
        prior_run: Any = None,
    ) -> Self:
        """Train on the normal classes alone, and then with the anomalies as well.

        Parameters
        ----------
        X : array, DataFrame, Events or JetImages
            The events of the normal classes.
        y : array
            Their classes, of which there are two or more.
        sample_weight : array, optional
            Their weights, by default those of X. Negative weights are resampled, and every class
            is given the same total weight.
        anomalies : like X
            The events to be aware of. They are needed unless `awareness` is 0.
        anomaly_weight : array, optional
            Their weights, by default their own.
        validation : (X, y) or (X, y, weights), optional
            Events that only add their learning curve to `history_`.
        prior_run : optional
            The `prior_run_` of a fit with the same normal events, seed and schedule. The result
            is the same without it, but the prior run is then repeated.
        """
        values = self._start(X)
        classes, target, weights = self._classes(X, y, sample_weight, values)
        (recipe, prior_epochs), used, held = self._recipe(), weights > 0, None
        values, weights, target = values[used], weights[used], target[used]
        seed = int(np.random.default_rng(self.random_state).integers(2**62))
        # Without a seed, the key still finds the checkpoint in a folder that the user has named.
        known = None if self.random_state is None else seed
        key = fingerprint((recipe, prior_epochs, known, values, weights, target))
        prior_key, prior = prior_run or (key, None)
        if prior_key != key:
            raise InputError("prior_run comes from a fit with other events, settings or seed")
        self._learn_inputs(values)
        normal = Examples(self._inputs(values), weights, target)
        if validation is not None:
            unseen, labels, signed = self._validation(
                validation, classes, lambda X: self._checked(X, "validation images")
            )
            balanced = signed / np.bincount(labels, signed)[labels]
            held = Examples(self._inputs(unseen), balanced, labels)
        shown = self._anomalies(anomalies, anomaly_weight) if self.awareness else None
        strength = self.awareness, self.anomaly_share
        training = Training(recipe, prior_epochs, *strength, normal, shown, held, seed)

        network = recipe.build(normal.inputs.shape[1:], len(classes))
        with running_on(self.device) as device:
            checkpoint = self._checkpoint((key, strength, shown, held, device.type))
            self._history, prior = training.run(network, device, checkpoint, prior)
        self.weights_ = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
        self.classes_, self._prior_epochs, self.prior_run_ = classes, prior_epochs, (key, prior)
        return self

    def _recipe(self) -> tuple[Recipe, int]:
        usual = RECIPES[self.network_]
        given = {name: getattr(self, name) for name in ("epochs", "batch_size", "learning_rate")}
        recipe = usual._replace(**{name: v for name, v in given.items() if v is not None})
        prior_epochs = recipe.epochs if self.prior_epochs is None else self.prior_epochs
        require_whole(1, epochs=recipe.epochs, batch_size=recipe.batch_size)
        require_whole(0, prior_epochs=prior_epochs)
        require_between(0, np.inf, learning_rate=recipe.learning_rate)
        if self.awareness != 0:
            require_between(0, np.inf, awareness=self.awareness, anomaly_share=self.anomaly_share)
        return recipe, prior_epochs

    def _anomalies(self, anomalies: Any, weights: ArrayLike | None) -> Examples:
        if anomalies is None:
            raise InputError(
                f"awareness={self.awareness} needs examples to be aware of: pass anomalies= to "
                "fit, or set awareness=0"
            )
        values = self._checked(anomalies, "anomalies")
        chances = training_weights(values, own_weights(anomalies, weights, len(values)))
        return Examples(self._inputs(values[chances > 0]), chances[chances > 0])

    def _checkpoint(self, work: object) -> Entry:
        if self.checkpoint:  # a folder that cannot be made must not fail in silence
            Path(self.checkpoint).expanduser().mkdir(mode=0o700, parents=True, exist_ok=True)
        seeded = isinstance(self.random_state, Integral)
        return entry(work, self.checkpoint) if seeded or self.checkpoint else Entry(None)

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model may be used on another machine, with other folders and no GPU."""
        local = {"checkpoint": None, "device": None} if hasattr(self, "weights_") else {}
        state = dict(super().__getstate__(), **local)
        state.pop("prior_run_", None)
        return state

    @property
    def history_(self) -> pd.DataFrame:
        """The losses and the accuracy after each epoch."""
        check_is_fitted(self, "weights_")
        table = pd.DataFrame(self._history, columns=HISTORY).astype({"epoch": int})
        table.insert(1, "run", np.where(table.epoch <= self._prior_epochs, "prior", "awareness"))
        return table

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the softmax output for the events `X`, with a column for each of `classes_`."""
        check_is_fitted(self, "weights_")
        values = self._checked(X, "images")
        shape = self._inputs(values[:1]).shape[1:]
        network = RECIPES[self.network_].build(shape, len(self.classes_))
        network.load_state_dict({name: torch.tensor(v) for name, v in self.weights_.items()})
        with running_on(self.device) as device:
            network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            blocks = np.split(values, range(SCORING_BLOCK, len(values), SCORING_BLOCK))
            logits = torch.cat([logits_of(network, self._inputs(b), device) for b in blocks])
        return np.asarray(softmax(logits.double().numpy(), axis=1))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each of the events `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def anomaly_score(self, X: Any) -> np.ndarray:
        """Return the entropy of the output for the events `X`. Larger is more anomalous."""
        return entropy(self.predict_proba(X))


def entropy(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(entr(probabilities).sum(axis=-1))


@dataclass(eq=False, repr=False)
class AnomalyAwareCNN(AnomalyAware):
    """A convolutional network for jet images, trained with Anomaly Awareness.

    The images may have any size, with square pixels, and any unit of transverse momentum.

    Parameters
    ----------
    awareness : float, default 0.5
        λ, the weight of the anomalies' loss. With 0, the same epochs are run without anomalies.
    random_state : int, optional
        Seeds the initial weights, the batches and the dropout.
    anomaly_share : float, default 0.5
        The number of anomalies that are drawn into a batch, per normal event.
    prior_epochs, epochs : int, optional
        The lengths of the prior run, and of the run with awareness that follows it.
    batch_size : int, optional
        The number of normal events in a batch.
    learning_rate : float, optional
        That of Adam. By default it is chosen to suit the network, like the epochs and the batch.
    device : str, optional
        A torch device. By default it is a GPU if there is one.
    checkpoint : path, optional
        A folder for the state after each epoch. A fit that was killed goes on from there, if its
        events and settings are the same. By default, a fit with a seed uses hepqml's cache.
    network : {"lean", "reference"}, default "lean"
        A small network, for which each jet is first rotated, or the network of Khosa et al.

    Attributes
    ----------
    history_ : DataFrame
        For each epoch, its `run`, the losses `l1` and `l2`, and the accuracy.
    weights_ : dict
        The network's parameters, as NumPy arrays.
    prior_run_ : object
        The state after the prior run, for `fit(prior_run=...)`. It is not saved with the model.
    image_shape_ : (int, int)
        The rows and columns of the training images.
    """

    network: Literal["lean", "reference"] = "lean"

    image_shape_ = (25, 25)  # of the saved models that do not state theirs

    def _start(self, X: Any) -> np.ndarray:
        require_one_of(("lean", "reference"), network=self.network)
        self.network_ = self.network
        values = pixels.checked_images(X)
        self.image_shape_ = values.shape[1:]
        return values

    def _checked(self, X: Any, what: str) -> np.ndarray:
        return pixels.checked_images(X, what, self.image_shape_)

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return (pixels.aligned if self.network_ == "lean" else pixels.grey_levels)(values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class AnomalyAwareMLP(AnomalyAware):
    """A dense network for a table of features, trained with Anomaly Awareness.

    It standardises the features itself.

    Parameters
    ----------
    awareness : float, default 0.5
        λ, the weight of the anomalies' loss. With 0, the same epochs are run without anomalies.
    random_state : int, optional
        Seeds the initial weights, the batches and the dropout.
    anomaly_share : float, default 0.5
        The number of anomalies that are drawn into a batch, per normal event.
    prior_epochs, epochs : int, optional
        The lengths of the prior run, and of the run with awareness that follows it.
    batch_size : int, optional
        The number of normal events in a batch.
    learning_rate : float, optional
        That of Adam. By default it is chosen to suit the network, like the epochs and the batch.
    device : str, optional
        A torch device. By default it is a GPU if there is one.
    checkpoint : path, optional
        A folder for the state after each epoch. A fit that was killed goes on from there, if its
        events and settings are the same. By default, a fit with a seed uses hepqml's cache.

    Attributes
    ----------
    history_ : DataFrame
        For each epoch, its `run`, the losses `l1` and `l2`, and the accuracy.
    weights_ : dict
        The network's parameters, as NumPy arrays.
    prior_run_ : object
        The state after the prior run, for `fit(prior_run=...)`. It is not saved with the model.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(600, 2)) + [[-3, 0], [3, 0], [3, 6]] * 200
    >>> y = np.arange(600) % 3
    >>> model = AnomalyAwareMLP(random_state=0).fit(X[y < 2], y[y < 2], anomalies=X[y == 2])
    >>> model.anomaly_score([[3, 0], [3, 6]]).argmax().item()
    1
    """

    def _start(self, X: Any) -> np.ndarray:
        self.network_ = "dense"
        return self._features(X, reset=True)

    def _learn_inputs(self, values: np.ndarray) -> None:
        # One wild value must not set the scale of its column.
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        wild = (abs(values - median) > OUTLYING * (high - low)) & (high > low)
        self.scaler_ = StandardScaler().fit(np.where(wild, np.nan, values))

    def _checked(self, X: Any, what: str) -> np.ndarray:
        return self._features(X)

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(self.scaler_.transform(values))  # which tames the long tails
