"""The variational quantum classifier of Salgado and Felgueiras, section 2."""

from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm import trange

from hepqml._support.validation import require_between, require_whole
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics.roc import auc_scorer
from hepqml.models.base import BinaryClassifier
from hepqml.quantum import expectation
from hepqml.quantum.ansatz import Ansatz, Coupling
from hepqml.splitting import held_out

VALIDATE_EVERY = 5  # epochs
DECAYS, EPSILON = (0.9, 0.99), 1e-8  # Adam's, as in PennyLane, which the paper used


class VQC(BinaryClassifier):
    """RX embedding, then layers of rotations and CNOTs. Inputs are angles, one qubit each.

    Each epoch is one step of Adam on sum(w (y - (<Z> + 1) / 2)^2) / sum(w), over all events.

    Parameters
    ----------
    n_layers, learning_rate, max_epochs : the size of the circuit, of a step and of the training.
    patience : training stops once the best validation AUC is older than this many epochs, and the
        best weights are kept (Algorithm 2). None runs every epoch on all events.
    min_epochs : no early stop comes until after this epoch.
    validation_fraction : the share of each class that is held out, unless `fit` gets `validation`.
    random_state : seeds the first weights and that split.
    entanglement : "ring" is Algorithm 1. "none" has no CNOTs, and scores by the mean <Z> of all
        the qubits.

    Attributes
    ----------
    weights_ : the angles of Rot, of shape (layers, qubits, 3).
    history_ : per epoch, the `loss` before its step and any `validation_auc` after it.
    n_iter_, best_epoch_ : the last epoch, and that of `weights_`.
    """

    def __init__(
        self,
        n_layers: int = 5,
        learning_rate: float = 0.03,
        max_epochs: int = 500,
        patience: int | None = 20,
        min_epochs: int = 60,
        validation_fraction: float = 0.2,
        random_state: Any = None,
        entanglement: Coupling = "ring",
    ) -> None:
        self.n_layers = n_layers
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs
        self.patience = patience
        self.min_epochs = min_epochs
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.entanglement = entanglement

    def fit(
        self,
        X: Events | ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """`validation` is (X, y) or (X, y, weights), whose weights may be negative.

        Training events of zero or negative weight are left out. If a class is too small to
        spare an event for validation, every epoch is run.
        """
        angles = self._features(X, reset=True)
        self._check_settings()
        classes, target, weights = self._labels(X, y, sample_weight, len(angles))
        rng, used = np.random.default_rng(self.random_state), np.flatnonzero(weights > 0)
        start = 0.01 * rng.standard_normal((self.n_layers, angles.shape[1], 3))

        judged = None
        if self.patience is not None and validation is not None:
            judged = self._validation(validation, classes, self._features)
        elif self.patience is not None:
            groups = X.groups[used] if isinstance(X, Events) else np.arange(len(used))
            kept, spare = held_out(groups, target[used], self.validation_fraction, rng)
            if len(np.unique(target[used[kept]])) == 2:
                used, spare = used[kept], used[spare]
                judged = angles[spare], target[spare], weights[spare]

        ansatz = Ansatz(angles.shape[1], self.n_layers, self.entanglement)
        shares = weights[used] / (4 * weights[used].sum())  # y - (Z + 1) / 2 = (±1 - Z) / 2
        loss = expectation.evaluator(ansatz, angles[used]).square_loss(2 * target[used] - 1, shares)
        self._train(ansatz, loss, start, judged)
        self.classes_, self.entanglement_ = classes, self.entanglement
        return self

    def _train(
        self, ansatz: Ansatz, loss: expectation.Loss, weights: np.ndarray, judged: Any
    ) -> None:
        if judged:
            route, auc_of = expectation.evaluator(ansatz, judged[0]), auc_scorer(*judged[1:])
        mean, square = np.zeros((2, *weights.shape))
        rows, best, improved = [], -np.inf, 0
        for epoch in trange(1, self.max_epochs + 1, delay=3, leave=False, unit="epoch"):
            value, slope = loss(weights)
            # Kingma and Ba (arXiv:1412.6980), in the form at the end of their section 2.
            mean += (1 - DECAYS[0]) * (slope - mean)
            square += (1 - DECAYS[1]) * (slope * slope - square)
            rate = self.learning_rate * (1 - DECAYS[1] ** epoch) ** 0.5 / (1 - DECAYS[0] ** epoch)
            weights = weights - rate * mean / (np.sqrt(square) + EPSILON)

            auc = np.nan
            if judged and (epoch % VALIDATE_EVERY == 0 or epoch == self.max_epochs):
                auc = auc_of(route.scores(weights))
            if auc >= best or not judged:  # of two that rank alike, the later has trained more
                self.weights_, self.best_epoch_ = weights, epoch
            if auc > best:
                best, improved = auc, epoch
            rows.append((epoch, value, auc))
            if improved and epoch > max(self.min_epochs, improved + (self.patience or 0)):
                break
        self._history, self.n_iter_ = np.array(rows), len(rows)

    def _check_settings(self) -> None:
        require_whole(1, n_layers=self.n_layers, max_epochs=self.max_epochs)
        require_whole(0, min_epochs=self.min_epochs, patience=self.patience or 0)
        require_between(0, np.inf, learning_rate=self.learning_rate)
        if self.patience is not None:
            require_between(0, 1, validation_fraction=self.validation_fraction)
        if self.entanglement not in get_args(Coupling):
            raise InputError(f'entanglement must be "ring" or "none", not {self.entanglement!r}')
        if self.n_features_in_ > expectation.MAX_QUBITS:
            raise InputError(
                f"{self.n_features_in_} features need as many qubits, and a VQC is simulated for "
                f"at most {expectation.MAX_QUBITS}. Select some features first"
            )

    @property
    def ansatz_(self) -> Ansatz:
        """The fitted circuit's shape. Its `qnode()` is for PennyLane and `circuit` for Qiskit."""
        check_is_fitted(self, "weights_")
        return Ansatz(self.weights_.shape[1], len(self.weights_), self.entanglement_)

    @property
    def history_(self) -> pd.DataFrame:
        check_is_fitted(self, "weights_")
        table = pd.DataFrame(self._history, columns=["epoch", "loss", "validation_auc"])
        return table.astype({"epoch": int})

    def decision_function(self, X: Events | ArrayLike) -> np.ndarray:
        """<Z> of the first qubit, from -1 to 1, and positive for `classes_[1]`."""
        return expectation.scores(self.ansatz_, self._features(X), np.array(self.weights_, float))

    def predict_proba(self, X: Events | ArrayLike) -> np.ndarray:
        """The chances of measuring 1 and 0, which the loss fits to the two classes."""
        second = np.clip((1 + self.decision_function(X)) / 2, 0, 1)
        return np.c_[1 - second, second]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it is periodic in each feature
        return tags
