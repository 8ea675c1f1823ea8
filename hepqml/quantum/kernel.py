"""The fidelity kernel of the paper's feature map, and what all kernels of a circuit share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from hepqml._support.validation import finite_matrix, require_columns, require_one_of, require_whole
from hepqml.errors import InputError
from hepqml.quantum.feature_map import Entanglement, FeatureMap
from hepqml.quantum.gates import gate_list
from hepqml.quantum.gram import Circuit, gram, weighted_sums
from hepqml.quantum.program import bandwidths
from hepqml.quantum.shots import sample_kernel

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

BLOCK = 1024  # events


class Kernel(BaseEstimator, ABC):
    """A kernel whose events are the states that a circuit makes of them."""

    @abstractmethod
    def feature_map(self, n_features: int) -> Circuit:
        """Return the circuit for this number of features, as plain data."""

    def circuit(self, n_features: int) -> "QuantumCircuit":
        """Return the Qiskit circuit that prepares |phi(x)>. Its parameters are the vector "x"."""
        return self.feature_map(n_features).circuit()

    def bandwidths(self, X: np.ndarray) -> np.ndarray:
        """Return about how many radians a gate turns for one unit of each column."""
        if type(self).__call__.__module__.split(".")[0] != "hepqml":
            return np.zeros(X.shape[1])  # a subclass may do anything to its events first
        circuit = self._simulated(X.shape[1])
        if isinstance(circuit, FeatureMap):
            factors, (first, second) = np.ones(X.shape[1]), circuit.pairs.T
            sizes = np.median(abs(X), axis=0) / np.pi  # a ZZ gate turns by a product of features
            np.maximum.at(factors, np.r_[first, second], sizes[np.r_[second, first]])
            return 2 * abs(circuit.gamma) * factors
        return bandwidths(circuit, X)

    def _simulated(self, n_features: int) -> Circuit:
        """A subclass with a `circuit` method of its own is simulated with that circuit."""
        if type(self).circuit is Kernel.circuit:
            return self.feature_map(n_features)
        return gate_list(self.circuit, n_features)

    def _checked(self, X: Any, Y: Any) -> tuple[Circuit, np.ndarray, np.ndarray]:
        """Return the circuit and both arrays. They are one array if Y is None or is X."""
        rows = columns = finite_matrix(X)
        if Y is not None and Y is not X:
            named = hasattr(X, "columns") and hasattr(Y, "columns")
            columns = finite_matrix(require_columns(Y, list(X.columns), "Y", "X") if named else Y)
        if rows.shape[1] != columns.shape[1]:
            raise InputError(f"X has {rows.shape[1]} features, but Y has {columns.shape[1]}")
        return self._simulated(rows.shape[1]), rows, columns


class FidelityKernel(Kernel):
    """K(x, y) = |<phi(x)|phi(y)>|^2, exactly or from a number of shots."""

    shots: int | None
    random_state: Any

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the matrix of shape (len(X), len(Y)), or (len(X), len(X)) without Y."""
        circuit, rows, columns = self._checked(X, Y)
        if self.shots is not None:
            require_whole(1, shots=self.shots)
        K = gram(circuit, rows, None if columns is rows else columns)
        if self.shots is not None:
            seed = int(np.random.default_rng(self.random_state).integers(2**63))
            sample_kernel(K, rows, columns, self.shots, seed)
        return K

    def weighted_sums(self, X: Any, Y: Any, coefficients: np.ndarray) -> np.ndarray:
        """Return `self(X, Y) @ coefficients`, in memory that does not grow with len(X)."""
        used = np.flatnonzero(coefficients)
        if self.shots is None and is_fidelity(self):
            circuit, rows, columns = self._checked(X, Y)
            return weighted_sums(circuit, rows, columns[used], coefficients[used])
        others = Y.iloc[used] if hasattr(Y, "iloc") else np.asarray(Y)[used]
        blocks = (X[first : first + BLOCK] for first in range(0, len(X), BLOCK))
        return np.concatenate([self(block, others) @ coefficients[used] for block in blocks])


def is_fidelity(kernel: Any) -> bool:
    """Whether its values are its circuit's fidelities, which a subclass may have changed."""
    return isinstance(kernel, FidelityKernel) and type(kernel).__call__ is FidelityKernel.__call__


def fidelity_circuit(kernel: Any, n_features: int) -> Circuit:
    """Return the circuit whose fidelities are this kernel, for a device to measure."""
    if not is_fidelity(kernel):
        raise InputError(
            f"a device measures the fidelity of a circuit, but {kernel!r} computes its values in "
            "another way. Use a QuantumKernel or a CircuitKernel"
        )
    return kernel._simulated(n_features)  # type: ignore[no-any-return]


@dataclass(eq=False, repr=False)
class FeatureMapKernel(Kernel):
    gamma: float = 0.5
    entanglement: Entanglement = "linear"
    reps: int = 2

    def feature_map(self, n_features: int) -> FeatureMap:
        require_one_of(get_args(Entanglement), entanglement=self.entanglement)
        if not isinstance(self.gamma, Real) or not np.isfinite(self.gamma):
            raise InputError(f"gamma must be a finite number, not {self.gamma!r}")
        require_whole(1, reps=self.reps, n_features=n_features)
        return FeatureMap(int(n_features), float(self.gamma), self.entanglement, int(self.reps))


@dataclass(eq=False, repr=False)
class QuantumKernel(FeatureMapKernel, FidelityKernel):
    """The fidelity kernel |<phi(x)|phi(y)>|^2 of the feature map of Schuhmacher et al.

    Each feature is an angle, best within [-pi, pi], and takes one qubit.

    Parameters
    ----------
    gamma : float
        The bandwidth, which scales every rotation (equation C3). A larger one narrows the kernel.
    entanglement : {"linear", "none", "full"}
        "linear" couples neighbouring qubits and "none" couples no qubits. Both run with any number
        of qubits. "full" couples all pairs, and its cost doubles with each qubit.
    reps : int
        How often the layers of Hadamard gates and rotations are applied.
    shots : int, optional
        The number of measurements from which each value is estimated. By default it is exact.
    random_state : int, optional
        Seeds the shots. With a seed, a pair of events gets the same value in every call.

    Examples
    --------
    >>> QuantumKernel()([[0.0, 1.0], [0.5, 1.0]]).round(2)
    array([[1.  , 0.93],
           [0.93, 1.  ]])
    """

    shots: int | None = None
    random_state: Any = None
