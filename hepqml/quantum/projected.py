"""The projected kernel of Huang et al. (Nature Communications 12, 2631), simulated exactly."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics.pairwise import rbf_kernel

from hepqml._support.memory import require_memory
from hepqml._support.threads import in_blocks, thread_count
from hepqml._support.validation import require_between
from hepqml.errors import InputError
from hepqml.quantum.feature_map import FeatureMap
from hepqml.quantum.gram import ADVICE, Circuit, require_matrix, require_time
from hepqml.quantum.kernel import FeatureMapKernel
from hepqml.quantum.lanes import LANES
from hepqml.quantum.program import compiled

BLOCK_AMPLITUDES = 1 << 16  # 1 MB
MAX_CONE = 19  # qubits, where there are many cones: about 10 ms for each cone and event


@dataclass(eq=False, repr=False)
class ProjectedKernel(FeatureMapKernel):
    """K(x, y) = exp(-sharpness sum_k ||rho_k(x) - rho_k(y)||_F^2), for each qubit's reduced state.

    Unless the entanglement is full, the cost is linear in the number of qubits.

    Parameters
    ----------
    gamma, entanglement, reps
        The settings of the feature map, as in `QuantumKernel`.
    sharpness : float
        A larger value narrows the kernel.
    """

    sharpness: float = 1.0

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the matrix of shape (len(X), len(Y)), or (len(X), len(X)) without Y."""
        require_between(0, np.inf, sharpness=self.sharpness)
        _, rows, columns = self._checked(X, Y)
        require_matrix(len(rows), len(columns))
        vectors = map(self.bloch_vectors, [rows] if columns is rows else [rows, columns])
        # With rho = (1 + r . sigma) / 2, the squared norm of a difference is |r - r'|^2 / 2.
        K = rbf_kernel(*(r.reshape(len(r), -1) for r in vectors), gamma=self.sharpness / 2)
        return np.asarray(K)

    def bloch_vectors(self, X: ArrayLike) -> np.ndarray:
        """Return <X>, <Y> and <Z> of each qubit, of shape (events, qubits, 3)."""
        circuit, angles, _ = self._checked(X, None)
        qubits = range(circuit.n_qubits)
        cones = [
            (cone, list(own)) for cone, own in groupby(qubits, lambda q: light_cone(circuit, q))
        ]
        widest = max(len(cone) for cone, _ in cones)
        what = f"this kernel, in which a qubit's state depends on 2^{widest} amplitudes,"
        require_memory(thread_count() * 80 * LANES << widest, what, ADVICE)
        if widest > MAX_CONE and len(cones) > 1:
            raise InputError(f"{what} is too deep. Use fewer repetitions")
        require_time(len(angles) * len(cones) * widest * self.reps << widest, what)

        vectors = np.empty((len(angles), len(qubits), 3))
        for cone, own in cones:
            part = circuit if cone == qubits else replace(circuit, n_qubits=len(cone))
            seen = angles if cone == qubits else angles[:, cone]
            vectors[:, own] = _bloch_vectors(part, seen, [qubit - cone.start for qubit in own])
        return vectors


def light_cone(circuit: Circuit, qubit: int) -> range:
    """The qubits that can affect this one: along a chain, one more neighbour per repetition."""
    reach = n = circuit.n_qubits
    if isinstance(circuit, FeatureMap):
        reach = {"none": 0, "linear": circuit.reps, "full": n}[circuit.entanglement]
    return range(max(0, qubit - reach), min(n, qubit + reach + 1))


def _bloch_vectors(circuit: Circuit, X: np.ndarray, qubits: list[int]) -> np.ndarray:
    gates, vectors = circuit.gate_list(), np.tile([0.0, 0, 1], (len(X), len(qubits), 1))
    program = compiled(gates, tuple(qubits))

    def fill(rows: slice) -> None:
        parts = program.states(X[rows], gates.weights)
        states = parts[:, 0] + 1j * parts[:, 1]
        for place, qubit in enumerate(qubits):
            if qubit in program.flips:  # otherwise no gate has touched it
                clear = np.flatnonzero(program.bits(qubit) == 0)
                zero, one = states.take(clear, 1), states.take(clear ^ program.flips[qubit], 1)
                coherence, z = 2 * np.vecdot(zero, one), 2 * np.vecdot(zero, zero).real - 1
                vectors[rows, place] = np.c_[coherence.real, coherence.imag, z]

    in_blocks(fill, len(X), max(LANES, BLOCK_AMPLITUDES // program.size), len(X) * program.cost)
    return vectors
