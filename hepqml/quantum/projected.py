"""The projected kernel of Huang et al. (Nature Communications 12, 2631), simulated exactly."""

from dataclasses import replace
from itertools import groupby
from numbers import Real

import numpy as np
import psutil
from numpy.typing import ArrayLike
from sklearn.metrics.pairwise import rbf_kernel

from hepqml._support.validation import finite_matrix
from hepqml.errors import InputError
from hepqml.quantum.feature_map import Entanglement, FeatureMap
from hepqml.quantum.gram import prepare
from hepqml.quantum.kernel import FeatureMapKernel
from hepqml.quantum.statevector import Statevector

BLOCK_AMPLITUDES = 1 << 18  # 4 MB


class ProjectedKernel(FeatureMapKernel):
    """K(x, y) = exp(-sharpness sum_k ||rho_k(x) - rho_k(y)||_F^2), for each qubit's reduced state.

    `gamma`, `entanglement` and `reps` are the feature map's, as in `QuantumKernel`. Except with
    full entanglement, the cost is linear in the number of qubits.
    """

    def __init__(
        self,
        gamma: float = 0.5,
        entanglement: Entanglement = "linear",
        reps: int = 2,
        sharpness: float = 1.0,
    ) -> None:
        super().__init__(gamma, entanglement, reps)
        self.sharpness = sharpness

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        if not isinstance(self.sharpness, Real) or not 0 < self.sharpness < np.inf:
            raise InputError(f"sharpness must be a positive number, not {self.sharpness!r}")
        sets = [X] if Y is None or Y is X else self._checked(X, Y)[1:]
        vectors = (self.bloch_vectors(angles) for angles in sets)
        # With rho = (1 + r . sigma) / 2, the squared norm of a difference is |r - r'|^2 / 2.
        K = rbf_kernel(*(r.reshape(len(r), -1) for r in vectors), gamma=self.sharpness / 2)
        return np.asarray(K)

    def bloch_vectors(self, X: ArrayLike) -> np.ndarray:
        """<X>, <Y> and <Z> of each qubit, of shape (events, qubits, 3)."""
        angles = finite_matrix(X)
        feature_map = self.feature_map(angles.shape[1])
        vectors = np.empty((*angles.shape, 3))
        cones = groupby(range(angles.shape[1]), lambda qubit: light_cone(feature_map, qubit))
        for cone, group in cones:
            route, qubits = Statevector(replace(feature_map, n_qubits=len(cone))), list(group)
            if 64 * route.width > psutil.virtual_memory().available:
                raise InputError(
                    f"this kernel does not fit in the free memory: each qubit's state depends on "
                    f'2^{len(cone)} amplitudes. Use entanglement="linear" and few repetitions'
                )
            block = max(1, BLOCK_AMPLITUDES // route.width)
            for first in range(0, len(angles), block):
                rows = slice(first, first + block)
                states = prepare(route, angles[rows, cone.start : cone.stop])
                for qubit in qubits:
                    vectors[rows, qubit] = bloch_vector(states, qubit - cone.start)
        return vectors


def light_cone(feature_map: FeatureMap, qubit: int) -> range:
    """The qubits that can affect this one: along a chain, one more neighbour per repetition."""
    n = feature_map.n_qubits
    reach = {"none": 0, "linear": feature_map.reps, "full": n}[feature_map.entanglement]
    return range(max(0, qubit - reach), min(n, qubit + reach + 1))


def bloch_vector(states: np.ndarray, qubit: int) -> np.ndarray:
    split = states.reshape(len(states), -1, 2, 1 << qubit)
    zero, one = (split[:, :, bit].reshape(len(states), -1) for bit in (0, 1))
    coherence = 2 * np.vecdot(zero, one)
    return np.stack([coherence.real, coherence.imag, 2 * np.vecdot(zero, zero).real - 1], axis=1)
