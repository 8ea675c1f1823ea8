"""The scikit-learn estimators that are trained with Anomaly Awareness."""

from abc import ABC, abstractmethod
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

from hepqml._support.store import fingerprint, open_store
from hepqml._support.validation import require_between, require_whole
from hepqml.errors import InputError
from hepqml.models.aware import pixels
from hepqml.models.aware.networks import RECIPES, Recipe
from hepqml.models.aware.training import HISTORY, Examples, Training, logits_of, running_on
from hepqml.models.base import Classifier, own_weights

SCORING_BLOCK = 16_384


class AnomalyAware(Classifier, ABC):
    """A classifier that learns to give anomalies the same probability for every class.

    Parameters
    ----------
    awareness : lambda, the weight of l2. With 0, the same epochs are run without anomalies.
    random_state : seeds the first weights, the batches and the dropout.
    anomaly_share : how many anomalies are drawn into a batch, per normal event.
    prior_epochs, epochs : of the prior run, and of the run with awareness that follows it.
    batch_size, learning_rate : of Adam. These four are by default what suits the network.
    device : a torch device; by default a GPU if there is one.
    checkpoint : a folder for the state after each epoch, from which a killed fit of the same data
        and settings goes on. By default a fit with a seed uses hepqml's cache.

    Attributes
    ----------
    history_ : per epoch, its `run`, the losses l1 and l2, and the accuracy.
    weights_ : the network's parameters, as NumPy arrays.
    """

    def __init__(
        self,
        awareness: float = 0.5,
        random_state: Any = None,
        anomaly_share: float = 0.5,
        prior_epochs: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        device: str | None = None,
        checkpoint: str | Path | None = None,
    ) -> None:
        self.awareness = awareness
        self.random_state = random_state
        self.anomaly_share = anomaly_share
        self.prior_epochs = prior_epochs
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.checkpoint = checkpoint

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
    ) -> Self:
        """Events of zero or negative weight are left out.

        `validation`, as (X, y) or (X, y, weights), only adds its learning curve to the history.
        """
        values = self._start(X)
        classes, target, weights = self._labels(X, y, sample_weight, len(values))
        (recipe, prior_epochs), used, held = self._recipe(), weights > 0, None
        self._learn_inputs(values[used])
        normal = Examples(self._inputs(values[used]), weights[used], target[used])
        if validation is not None:
            unseen, labels, shares = self._validation(
                validation, classes, lambda X: self._checked(X, "validation images")
            )
            held = Examples(self._inputs(unseen), shares, labels)
        shown = self._anomalies(anomalies, anomaly_weight) if self.awareness else None
        settings = recipe, prior_epochs, self.awareness, self.anomaly_share, normal, shown, held
        training = Training(
            *settings, int(np.random.default_rng(self.random_state).integers(2**62))
        )

        network = recipe.build(normal.inputs.shape[1], len(classes))
        with running_on(self.device) as device:
            self._history = training.run(network, device, self._checkpoint(settings, device))
        self.weights_ = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
        self.classes_, self._prior_epochs = classes, prior_epochs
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
        chances = own_weights(anomalies, weights, len(values))
        if not (used := chances > 0).any():
            raise InputError("every weight of the anomalies is zero or negative")
        return Examples(self._inputs(values[used]), chances[used])

    def _checkpoint(self, settings: object, device: torch.device) -> Path | None:
        seeded = isinstance(self.random_state, Integral)
        if self.checkpoint is None and not seeded:  # two such fits must not become one
            return None
        name = fingerprint((settings, self.random_state, device.type))
        return open_store("networks", self.checkpoint) / f"{name}.pt"

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model may be used on another machine, with other folders and no GPU."""
        local = {"checkpoint": None, "device": None} if hasattr(self, "weights_") else {}
        return dict(super().__getstate__(), **local)

    @property
    def history_(self) -> pd.DataFrame:
        check_is_fitted(self, "weights_")
        table = pd.DataFrame(self._history, columns=HISTORY).astype({"epoch": int})
        table.insert(1, "run", np.where(table.epoch <= self._prior_epochs, "prior", "awareness"))
        return table

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax output, with a column for each of `classes_`."""
        check_is_fitted(self, "weights_")
        values, first = self._checked(X, "images"), self.weights_["0.weight"]
        network = RECIPES[self.network_].build(first.shape[1], len(self.classes_))
        network.load_state_dict({name: torch.tensor(v) for name, v in self.weights_.items()})
        with running_on(self.device) as device:
            network.to(device)
            blocks = np.split(values, range(SCORING_BLOCK, len(values), SCORING_BLOCK))
            logits = torch.cat([logits_of(network, self._inputs(b), device) for b in blocks])
        return np.asarray(softmax(logits.double().numpy(), axis=1))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def anomaly_score(self, X: Any) -> np.ndarray:
        """The entropy of the softmax, from 0 to ln(classes); larger is more anomalous."""
        return entropy(self.predict_proba(X))


def entropy(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(entr(probabilities).sum(axis=-1))


class AnomalyAwareCNN(AnomalyAware):
    """For jet images of shape (N, 25, 25), in any unit of pT. See `AnomalyAware`.

    `network` is "lean", which turns each jet to one pose first, or Khosa et al.'s "reference".
    """

    def __init__(
        self,
        awareness: float = 0.5,
        random_state: Any = None,
        anomaly_share: float = 0.5,
        prior_epochs: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        device: str | None = None,
        checkpoint: str | Path | None = None,
        network: Literal["lean", "reference"] = "lean",
    ) -> None:
        schedule = prior_epochs, epochs, batch_size, learning_rate
        super().__init__(awareness, random_state, anomaly_share, *schedule, device, checkpoint)
        self.network = network

    def _start(self, X: Any) -> np.ndarray:
        if self.network not in ("lean", "reference"):
            raise InputError(f'network must be "lean" or "reference", not {self.network!r}')
        self.network_ = self.network
        return pixels.checked_images(X)

    def _checked(self, X: Any, what: str) -> np.ndarray:
        return pixels.checked_images(X, what)

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return (pixels.aligned if self.network_ == "lean" else pixels.grey_levels)(values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class AnomalyAwareMLP(AnomalyAware):
    """For a table of features, which it standardises itself. See `AnomalyAware`."""

    def _start(self, X: Any) -> np.ndarray:
        self.network_ = "dense"
        return self._features(X, reset=True)

    def _learn_inputs(self, values: np.ndarray) -> None:
        self.scaler_ = StandardScaler().fit(values)

    def _checked(self, X: Any, what: str) -> np.ndarray:
        return self._features(X)

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(self.scaler_.transform(values))  # which tames the long tails
