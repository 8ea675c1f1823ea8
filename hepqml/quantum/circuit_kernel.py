"""The fidelity kernel of any circuit, and its training by target alignment."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hepqml._support.memory import require_memory
from hepqml._support.validation import (
    event_weights,
    finite_matrix,
    listed,
    require_between,
    require_columns,
    require_whole,
)
from hepqml.errors import InputError
from hepqml.quantum.gates import GateList, gate_list, is_circuit
from hepqml.quantum.gram import Circuit
from hepqml.quantum.kernel import FidelityKernel, is_fidelity
from hepqml.quantum.program import Program, compiled, require_finite
from hepqml.quantum.training import BATCH, batch, train
from hepqml.weights import training_weights


class CircuitKernel(FidelityKernel):
    """The fidelity kernel |<phi(x)|phi(y)>|^2 of any circuit.

    A model uses the kernel as it is given. Only the kernel's own `fit` trains it, and a clone keeps
    the trained weights.

    Parameters
    ----------
    circuit : QuantumCircuit or callable
        A Qiskit circuit, or a function that returns one for a number of features. Its
        ParameterVector "x" takes the features, and all its other parameters are weights. If it has
        no "x", every parameter is a feature.
    weights : array, optional
        The values of the weights, in Qiskit's order, and the start of `fit`. By default they are
        close to 1, and the same for every kernel.
    shots : int, optional
        The number of measurements from which each value is estimated. By default it is exact.
    random_state : int, optional
        Seeds the shots, and the batches of `fit`.
    learning_rate : float
        The size of a step of Adam in `fit`.
    max_iter : int
        The number of those steps.

    Attributes
    ----------
    weights_ : array
        The trained weights.
    alignments_ : array
        The target alignment of each step's batch of events, before that step.

    Examples
    --------
    >>> from qiskit.circuit.library import zz_feature_map
    >>> kernel = CircuitKernel(zz_feature_map(60, entanglement="linear"))
    >>> kernel(np.ones((5, 60))).shape
    (5, 5)
    """

    _names: Sequence[object] = ()  # of the columns that `fit` saw
    _n_features: int | None = None

    def __init__(
        self,
        circuit: Any,
        weights: ArrayLike | None = None,
        shots: int | None = None,
        random_state: Any = None,
        learning_rate: float = 0.03,
        max_iter: int = 100,
    ) -> None:
        self.circuit = circuit  # type: ignore[method-assign]
        self.weights = weights
        self.shots = shots
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.max_iter = max_iter

    def __setattr__(self, name: str, value: Any) -> None:
        """`circuit` names a method, so the parameter of that name is kept as `_circuit`."""
        if name in ("circuit", "weights"):
            self.__dict__.pop("weights_", None)  # they were trained for the old setting
        super().__setattr__("_circuit" if name == "circuit" else name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep), circuit=self._circuit)

    def feature_map(self, n_features: int) -> GateList:
        gates, weights = (
            gate_list(self._circuit, n_features),
            getattr(self, "weights_", self.weights),
        )
        return gates if weights is None else gates.with_weights(weights)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the weights, so that the exact kernel aligns with two classes of equal weight.

        Parameters
        ----------
        X : array, DataFrame or Events
            The training events.
        y : array
            The label of each event.
        sample_weight : array, optional
            The weight of each event. By default an `Events` brings its own.
        """
        require_whole(1, max_iter=self.max_iter)
        require_between(0, np.inf, learning_rate=self.learning_rate)
        if hasattr(X, "features") and not hasattr(X, "columns"):
            X, sample_weight = X.features, X.weights if sample_weight is None else sample_weight
        values, labels = finite_matrix(X), np.ravel(y)
        classes, target = np.unique(labels, return_inverse=True)
        if len(classes) != 2 or len(labels) != len(values):
            raise InputError(
                f"training needs one label for each of the {len(values):,} events and two classes, "
                f"but there are {len(labels):,} labels of {len(classes)} classes"
            )
        if not is_fidelity(self) or type(self).circuit is not CircuitKernel.circuit:
            raise InputError("fit cannot train a subclass with its own __call__ or circuit method")
        weights = training_weights(values, event_weights(sample_weight, len(values)), labels)
        gates = gate_list(self._circuit, values.shape[1])
        start = gates if self.weights is None else gates.with_weights(self.weights)
        program, rng = compiled(gates, None, True), np.random.default_rng(self.random_state)
        what, size = f"training a kernel on {program.n_qubits} qubits", min(BATCH, len(values))
        require_memory(program.scratch_bytes + 80 * size * program.size, what, "Use fewer qubits.")

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            rows, fractions = batch(weights, rng)
            value, slope = alignment(program, values[rows], 2 * target[rows] - 1, fractions, point)
            return -value, -slope

        self.weights_, losses = train(
            loss, np.array(start.weights), self.learning_rate, self.max_iter
        )
        self.alignments_, self._names = -losses, list(getattr(X, "columns", []))
        self._n_features = values.shape[1]
        return self

    def _checked(self, X: Any, Y: Any) -> tuple[Circuit, np.ndarray, np.ndarray]:
        """Trained weights belong to the columns that `fit` saw, in whatever order they now come."""
        if hasattr(self, "weights_") and self._names and hasattr(X, "columns"):
            X = require_columns(X, self._names, "X", "the training events")
        return super()._checked(X, Y)

    def require_order(self, names: Sequence[object]) -> None:
        """Refuse a model's columns if they are those of `fit` in another order."""
        if hasattr(self, "weights_") and {*names} == {*self._names} and [*names] != self._names:
            raise InputError(
                f"the kernel was trained on the columns {listed(self._names)}, but the model has "
                "them in another order. Fit both on the same order"
            )

    def storable(self, n_features: int | None) -> Self:
        """Return a copy that holds no code, but only the gates for this number of features."""
        plain = self.__sklearn_clone__()
        plain._circuit = gate_list(self._circuit, n_features or self._n_features)
        return plain

    def __sklearn_clone__(self) -> Self:
        clone = object.__new__(type(self))
        clone.__dict__.update(vars(self))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """Qiskit gives its parameters random identifiers, so equal circuits would pickle apart."""
        plain = gate_list(self._circuit) if is_circuit(self._circuit) else self._circuit
        return dict(super().__getstate__(), _circuit=plain)


def alignment(
    program: Program, X: np.ndarray, signs: np.ndarray, fractions: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the cosine between K and y y^T, with weighted events, and its gradient.

    That is the target alignment of Cristianini et al. (NeurIPS 2001): <K, y y^T> / (|K| |y y^T|).
    """
    parts = program.states(X, weights)
    states = parts[:, 0] + 1j * parts[:, 1]
    overlaps = states @ states.conj().T
    K, pairs = overlaps.real**2 + overlaps.imag**2, np.outer(fractions, fractions)
    ideal, norm = np.outer(signs, signs), np.sqrt(np.sum(pairs * K * K))
    value = np.sum(pairs * ideal * K) / norm
    require_finite(value)
    by_entry = pairs * (ideal - value * K / norm) / norm
    by_state = 4 * (by_entry * overlaps) @ states
    return value, program.gradient(X, weights, parts, np.stack([by_state.real, by_state.imag], 1))
