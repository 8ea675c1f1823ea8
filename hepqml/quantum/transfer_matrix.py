"""Overlaps along a chain of qubits, at a cost linear in its length. Not for the full layout.

In <phi(y)|phi(x)> the two innermost diagonal layers merge, which leaves 2 reps - 1 of them with
Hadamard gates in between. The overlap is then a sum over one bit string per layer. Each bit couples
only to its neighbour on the chain (a ZZ phase) and to the same qubit in the next layer (a Hadamard
sign), so one amplitude per value of a qubit's bits can be carried from qubit to qubit.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hepqml._support.jit import inlined, njit
from hepqml.quantum.feature_map import FeatureMap
from hepqml.quantum.lanes import LANES, allocate, multiply_add, pack, spread, times, write_squares

RESCALE_EVERY = 16  # qubits; the Hadamard gates' norm goes in often enough to prevent overflow


class TransferMatrix:
    block, setup_cost = 32, 0

    def __init__(self, feature_map: FeatureMap) -> None:
        self.map = feature_map
        n, layers = feature_map.n_qubits, 2 * feature_map.reps - 1
        self.shape, self.event_bytes = (2, 2 * n), 32 * n
        self.scratch_bytes = 16 * LANES * (2**layers + 2 * n)
        self.event_cost = 40 * n
        self.pair_cost = 1 + n * layers * 2**layers // 3
        self.method = f"{feature_map.reps} repetitions on {n} qubits"

    def prepare(self, X: np.ndarray, out: np.ndarray) -> None:
        """Write two phases per qubit: for differing from the previous qubit, and for being set."""
        singles, doubles = self.map.rotations(X)
        angles = np.zeros((*X.shape, 2))
        angles[:, self.map.pairs[:, 1], 0] = doubles
        angles[:, :, 1] = singles
        np.cos(angles.reshape(len(X), -1), out=out[:, 0])
        np.sin(angles.reshape(len(X), -1), out=out[:, 1])

    def fidelities(self, rows: Any, columns: Any, out: np.ndarray, diagonal: int) -> None:
        _compiled(self.map.reps)(rows, columns, out, max(0, diagonal))


@cache
def _compiled(reps: int) -> Callable[[np.ndarray, np.ndarray, np.ndarray, int], None]:
    """The sweep for one number of repetitions, whose fixed sizes let its loops unroll."""
    layers = 2 * reps - 1
    size = 1 << layers

    @njit
    def sweep(rows: np.ndarray, columns: np.ndarray, out: np.ndarray, start: int) -> None:
        n = rows.shape[2] // 2
        last_norm = 0.5 ** (reps * (n % RESCALE_EVERY))
        kets, amplitudes = allocate(2 * n), allocate(size)
        result = amplitudes.view(np.float64)
        for first in range(start, len(columns), LANES):
            pack(columns, first, kets)
            for row in range(len(rows)):
                for k in range(size):
                    amplitudes[k] = spread(k == 0, 0)
                for qubit in range(n):
                    x, k = rows[row], 2 * qubit
                    bra = spread(x[0, k], -x[1, k]), spread(x[0, k + 1], -x[1, k + 1])
                    ket = kets[k], kets[k + 1]
                    for layer in range(reps - 1):
                        _advance(amplitudes, size, layer, ket)
                    _advance(amplitudes, size, reps - 1, (ket[0] * bra[0], ket[1] * bra[1]))
                    for layer in range(reps, layers):
                        _advance(amplitudes, size, layer, bra)
                    if qubit % RESCALE_EVERY == RESCALE_EVERY - 1:
                        for k in range(size):
                            amplitudes[k] = times(amplitudes[k], 0.5 ** (reps * RESCALE_EVERY))
                for k in range(1, size):
                    amplitudes[0] += amplitudes[k]
                amplitudes[0] = times(amplitudes[0], last_norm)
                write_squares(result, out[row, first:])

    return sweep


@inlined
def _advance(amplitudes: np.ndarray, size: int, layer: int, phases: tuple[Any, Any]) -> None:
    """Replace one layer's bit, in the amplitudes' index, by that of the next qubit."""
    differing, is_set = phases
    bit = 1 << layer
    for k in range(size // 2):
        clear = k + (k & -bit)  # k with a 0 inserted at `bit`
        u, v = amplitudes[clear], amplitudes[clear + bit]
        # A Hadamard gate gives a minus sign when the bits on both its sides are set.
        phase = times(is_set, -1) if clear & (bit >> 1) else is_set
        amplitudes[clear] = multiply_add(differing, v, u)
        amplitudes[clear + bit] = phase * multiply_add(differing, u, v)
