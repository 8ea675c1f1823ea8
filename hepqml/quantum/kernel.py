"""The exact fidelity kernel, and what all kernels on the feature map share."""

from numbers import Real
from typing import TYPE_CHECKING, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from hepqml._support.validation import finite_matrix, require_columns, require_whole
from hepqml.errors import InputError
from hepqml.quantum.feature_map import Entanglement, FeatureMap
from hepqml.quantum.gram import gram, weighted_sums

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


class FeatureMapKernel(BaseEstimator):
    def __init__(
        self, gamma: float = 0.5, entanglement: Entanglement = "linear", reps: int = 2
    ) -> None:
        self.gamma = gamma
        self.entanglement = entanglement
        self.reps = reps

    def circuit(self, n_features: int) -> "QuantumCircuit":
        """The Qiskit circuit that prepares |phi(x)>, with one parameter per feature."""
        return self.feature_map(n_features).circuit()

    def feature_map(self, n_features: int) -> FeatureMap:
        if self.entanglement not in get_args(Entanglement):
            raise InputError(
                f'entanglement must be "none", "linear" or "full", not {self.entanglement!r}'
            )
        if not isinstance(self.gamma, Real) or not np.isfinite(self.gamma):
            raise InputError(f"gamma must be a finite number, not {self.gamma!r}")
        require_whole(1, reps=self.reps, n_features=n_features)
        return FeatureMap(int(n_features), float(self.gamma), self.entanglement, int(self.reps))

    def _checked(self, X: ArrayLike, Y: ArrayLike) -> tuple[FeatureMap, np.ndarray, np.ndarray]:
        if hasattr(X, "columns") and hasattr(Y, "columns"):
            Y = require_columns(Y, list(X.columns), "Y", "X")
        rows, columns = finite_matrix(X), finite_matrix(Y)
        if rows.shape[1] != columns.shape[1]:
            raise InputError(f"X has {rows.shape[1]} features, but Y has {columns.shape[1]}")
        return self.feature_map(rows.shape[1]), rows, columns


class QuantumKernel(FeatureMapKernel):
    """K(x, y) = |<phi(x)|phi(y)>|^2 for the feature map of Schuhmacher et al., simulated exactly.

    Each feature is an angle, best within [-pi, pi], and takes one qubit.

    Parameters
    ----------
    gamma : scales every rotation (equation C3); larger makes a narrower kernel.
    entanglement : "linear" couples neighbours and "none" no qubits; both run at any width.
        "full" couples all pairs, and its cost doubles with each qubit.
    reps : how often the layers of Hadamard gates and rotations are applied.
    """

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """The matrix of shape (len(X), len(Y)), or (len(X), len(X)) without Y."""
        if Y is None or Y is X:
            angles = finite_matrix(X)
            return gram(self.feature_map(angles.shape[1]), angles)
        return gram(*self._checked(X, Y))

    def weighted_sums(self, X: ArrayLike, Y: ArrayLike, coefficients: np.ndarray) -> np.ndarray:
        """`self(X, Y) @ coefficients`, in memory that does not grow with len(X)."""
        (feature_map, rows, columns), used = self._checked(X, Y), np.flatnonzero(coefficients)
        return weighted_sums(feature_map, rows, columns[used], coefficients[used])
