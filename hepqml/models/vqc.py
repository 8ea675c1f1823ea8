"""The variational quantum classifier of Salgado and Felgueiras, section 2."""

from dataclasses import dataclass, field
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hepqml._support.threads import blas
from hepqml._support.validation import (
    require_angles,
    require_between,
    require_one_of,
    require_whole,
)
from hepqml.data.events import Events
from hepqml.metrics.roc import auc_scorer
from hepqml.models.base import BinaryClassifier, groups_of
from hepqml.quantum import expectation
from hepqml.quantum.ansatz import Ansatz, Coupling
from hepqml.quantum.gates import GateList, gate_list, is_circuit
from hepqml.quantum.program import bandwidths
from hepqml.quantum.training import Loss, adam, progress
from hepqml.splitting import held_out

VALIDATE_EVERY = 5  # epochs


@dataclass(eq=False, repr=False)
class VQC(BinaryClassifier):
    """A circuit whose weights are trained, so that <Z> of its first qubit tells two classes apart.

    The default circuit is the paper's: an RX embedding with one qubit for each feature, and then
    layers of rotations and CNOTs. Its inputs are angles. Each epoch is one step of Adam on
    sum(w (y - (<Z> + 1) / 2)^2) / sum(w) over all events, where both classes weigh the same.

    Parameters
    ----------
    n_layers : int
        The number of layers in the paper's circuit.
    learning_rate : float
        The size of a step.
    max_epochs : int
        The largest number of steps.
    patience : int or None
        Training stops once the best validation AUC is older than this many epochs, and the best
        weights are kept (Algorithm 2). With None, every epoch is run, on all events.
    min_epochs : int
        Training does not stop early until after this epoch.
    validation_fraction : float
        The fraction of each class that is held out, unless `fit` gets `validation`.
    random_state : int, optional
        Seeds the first weights and that split.
    entanglement : {"ring", "none"}
        "ring" is Algorithm 1. "none" has no CNOTs, and its score is the mean <Z> of all the qubits.
    circuit : QuantumCircuit or callable, optional
        Your own circuit, as for `CircuitKernel`. `n_layers` and `entanglement` then have no effect.
    check_angles : bool
        Whether to refuse features that would turn a qubit many times, as values in GeV would.

    Attributes
    ----------
    weights_ : array
        The angles of Rot, of shape (layers, qubits, 3). For your own circuit it is flat, in
        Qiskit's order.
    history_ : DataFrame
        For each epoch, the `loss` before its step and any `validation_auc` after it.
    n_iter_, best_epoch_ : int
        The last epoch, and the epoch of `weights_`.

    Examples
    --------
    >>> from hepqml.circuits import reuploading
    >>> X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    >>> inside = np.hypot(*X.T) < 1.6
    >>> model = VQC(circuit=reuploading, patience=None, random_state=0).fit(X, inside)
    >>> model.score(X, inside) > 0.9
    True
    """

    n_layers: int = 5
    learning_rate: float = 0.03
    max_epochs: int = 500
    patience: int | None = 20
    min_epochs: int = 60
    validation_fraction: float = 0.2
    random_state: Any = None
    entanglement: Coupling = "ring"
    circuit: Any = None
    check_angles: bool = True

    gates_: GateList | None = field(default=None, init=False)  # a saved model may lack it

    def fit(
        self,
        X: Events | ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Train the weights. `validation` is (X, y) or (X, y, weights).

        If a class is too small to spare an event for validation, every epoch is run.
        """
        angles = self._features(X, reset=True)
        self._check_settings()
        classes, target, weights = self._classes(X, y, sample_weight, angles)
        rng, used = np.random.default_rng(self.random_state), np.flatnonzero(weights > 0)
        gates = None if self.circuit is None else gate_list(self.circuit, angles.shape[1])
        if gates:
            expectation.require_trainable(gates)
        shape = len(gates.weights) if gates else (self.n_layers, angles.shape[1], 3)
        start = 0.01 * rng.standard_normal(shape)
        if self.check_angles:
            names = getattr(self, "feature_names_in_", None)
            require_angles(angles[used], names, bandwidths(gates, angles[used]) if gates else 1)

        judged = None
        if self.patience is not None and validation is not None:
            judged = self._validation(validation, classes, self._features)
        elif self.patience is not None:
            groups = groups_of(X, angles)[used]
            kept, spare = held_out(groups, target[used], self.validation_fraction, rng)
            if len(np.unique(target[used[kept]])) == 2:
                used, spare = used[kept], used[spare]
                judged = angles[spare], target[spare], weights[spare]

        ansatz = gates or Ansatz(angles.shape[1], self.n_layers, self.entanglement)
        fractions = weights[used] / (4 * weights[used].sum())  # y - (Z + 1) / 2 = (±1 - Z) / 2
        route = expectation.evaluator(ansatz, angles[used])
        with blas().limit(limits=route.max_threads):
            self._train(ansatz, route.square_loss(2 * target[used] - 1, fractions), start, judged)
        self.classes_, self.entanglement_, self.gates_ = classes, self.entanglement, gates
        return self

    def _train(self, ansatz: Ansatz | GateList, loss: Loss, start: np.ndarray, judged: Any) -> None:
        if judged:
            route, auc_of = expectation.evaluator(ansatz, judged[0]), auc_scorer(*judged[1:])
        rows, best, improved, descent = [], -np.inf, 0, adam(loss, start, self.learning_rate)
        for epoch in progress(self.max_epochs):
            value, weights = next(descent)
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
        require_one_of(get_args(Coupling), entanglement=self.entanglement)

    @property
    def ansatz_(self) -> Ansatz | GateList:
        """The circuit. Its `circuit(weights_)` is for Qiskit, and the paper's has `qnode()` too."""
        check_is_fitted(self, "weights_")
        return self.gates_ or Ansatz(self.weights_.shape[1], len(self.weights_), self.entanglement_)

    @property
    def history_(self) -> pd.DataFrame:
        check_is_fitted(self, "weights_")
        table = pd.DataFrame(self._history, columns=["epoch", "loss", "validation_auc"])
        return table.astype({"epoch": int})

    def decision_function(self, X: Events | ArrayLike) -> np.ndarray:
        """Return <Z> of the first qubit, from -1 to 1, and positive for `classes_[1]`."""
        return expectation.scores(self.ansatz_, self._features(X), np.array(self.weights_, float))

    def predict_proba(self, X: Events | ArrayLike) -> np.ndarray:
        """Return the probabilities of measuring 1 and 0, which the loss fits to the two classes."""
        second = np.clip((1 + self.decision_function(X)) / 2, 0, 1)
        return np.c_[1 - second, second]

    def __getstate__(self) -> dict[str, Any]:
        """A saved model holds its circuit as a list of gates, and never as code."""
        state = dict(super().__getstate__())
        if is_circuit(self.circuit):
            return state | {"circuit": gate_list(self.circuit)}
        return state | {"circuit": self.gates_} if self.circuit and self.gates_ else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it is periodic in each feature
        return tags
