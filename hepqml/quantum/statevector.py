"""Overlaps from whole states: one state per event, then one matrix product. For few qubits."""

import numpy as np

from hepqml._support.jit import njit
from hepqml.quantum.feature_map import FeatureMap

COLUMNS = 512  # of one product, so that it is still in the cache when it is squared


class Statevector:
    block = 128
    scratch_bytes = 2 * block * COLUMNS * 8

    def __init__(self, feature_map: FeatureMap) -> None:
        self.map = feature_map
        self.width = 2**feature_map.n_qubits
        # In nanoseconds on one core; only their ratio to the transfer matrix's matters.
        self.event_cost = self.width * (2 + feature_map.n_qubits * (feature_map.reps - 1)) // 2
        self.pair_cost = 1 + self.width // 10

    def prepare(self, X: np.ndarray, out: np.ndarray) -> None:
        """Write each event's state, up to a phase, with qubit 0 as the lowest bit."""
        singles, doubles = self.map.rotations(X)
        _states(np.exp(1j * singles), np.exp(1j * doubles), self.map.pairs, self.map.reps, out)

    def fidelities(
        self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, start: int
    ) -> None:
        # Read as real vectors, a . b = Re <a|b> and (i a) . b = Im <a|b>.
        stacked = np.concatenate([rows, 1j * rows]).view(np.float64)
        for first in range(start, len(columns), COLUMNS):
            parts = stacked @ columns[first : first + COLUMNS].view(np.float64).T
            _squared_modulus(parts, out, first)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _states(
    singles: np.ndarray, doubles: np.ndarray, pairs: np.ndarray, reps: int, out: np.ndarray
) -> None:
    """`singles` and `doubles` are exp(i angle): the phase of a set bit, and of unequal bits."""
    n, size = singles.shape[1], out.shape[1]
    diagonal = np.empty(size, np.complex128)
    factor = np.empty((n, n), np.complex128)
    for event in range(len(out)):
        # As a xor b = a + b - 2ab, a bit has one factor for itself and one per lower set bit.
        for q in range(n):
            for lower in range(q):
                factor[q, lower] = 1
            factor[q, q] = singles[event, q]
        for bond in range(len(pairs)):
            lower, q, phase = pairs[bond, 0], pairs[bond, 1], doubles[event, bond]
            factor[lower, lower] *= phase
            factor[q, q] *= phase
            factor[q, lower] = (phase * phase).conjugate()
        # Each qubit doubles the diagonal, so no entry needs a sine of its own.
        diagonal[0] = 2.0 ** (-n / 2)  # the norm of one layer of Hadamard gates
        for q in range(n):
            upper = diagonal[1 << q :]
            upper[0] = factor[q, q]
            for lower in range(q):
                for k in range(1 << lower):
                    upper[(1 << lower) + k] = upper[k] * factor[q, lower]
            for k in range(1 << q):
                upper[k] *= diagonal[k]

        state = out[event]
        for k in range(size):
            state[k] = diagonal[k]
        for _ in range(reps - 1):
            for q in range(n):  # the Walsh-Hadamard transform
                for first in range(0, size, 2 << q):
                    for k in range(np.uint64(first), np.uint64(first + (1 << q))):
                        other = k + np.uint64(1 << q)
                        state[k], state[other] = state[k] + state[other], state[k] - state[other]
            for k in range(size):
                state[k] *= diagonal[k]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _squared_modulus(parts: np.ndarray, out: np.ndarray, first: int) -> None:
    for row in range(len(out)):
        real, imaginary, target = parts[row], parts[len(out) + row], out[row, first:]
        for k in range(len(real)):
            target[k] = real[k] ** 2 + imaginary[k] ** 2
