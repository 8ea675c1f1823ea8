"""Overlaps from whole states: one state for each event, then matrix products. For few qubits."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from hepqml._support.jit import njit
from hepqml.quantum.gates import GateList
from hepqml.quantum.lanes import LANES, allocate, load, scale_add, spread, store
from hepqml.quantum.program import compiled

# The columns and amplitudes of one pass, which stay in the cache, and the rows of one value.
COLUMNS, DEPTH, PANEL = 384, 256, 2 * LANES


class Statevector:
    """An event is prepared as the real part of its state, the imaginary part, and their sum."""

    block, setup_cost = 64, 0

    def __init__(self, circuit: GateList) -> None:
        self.program, self.weights = compiled(circuit), circuit.weights
        self.shape = 3, self.program.size
        self.scratch_bytes = self.program.scratch_bytes + 8 * self.block * (3 * COLUMNS + DEPTH)
        self.event_cost, self.pair_cost = self.program.cost, 2 + self.program.size // 7
        self.method = f"2^{self.program.n_qubits} amplitudes for each event"

    def prepare(self, X: np.ndarray, out: np.ndarray) -> None:
        self.program.states(X, self.weights, out)
        np.add(out[:, 0], out[:, 1], out=out[:, 2])

    def fidelities(self, rows: Any, columns: Any, out: np.ndarray, diagonal: int) -> None:
        _fidelities(rows, columns, out, diagonal)

    def folded(
        self, columns: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return no more states than there are amplitudes, which give the same weighted sums.

        The sum is <phi(x)|M|phi(x)> with M = sum c |phi(y)><phi(y)|. These are M's eigenvectors.
        """
        states = columns[:, 0] + 1j * columns[:, 1]
        values, vectors = np.linalg.eigh((states.T * coefficients) @ states.conj())
        real, imaginary = vectors.T.real, vectors.T.imag
        return np.ascontiguousarray(np.stack([real, imaginary, real + imaginary], axis=1)), values


@njit(cache=True, nogil=True)
def _fidelities(rows: np.ndarray, columns: np.ndarray, out: np.ndarray, diagonal: int) -> None:
    """By Gauss's trick, a complex matrix product takes three real ones, and not four.

    BLAS would copy the columns again for each block of rows, and could not skip the lower triangle.
    """
    size, panels = rows.shape[2], -(-len(rows) // PANEL)
    depth, stride, plane = min(DEPTH, size), 3 * size, min(COLUMNS, len(columns) + 5) * panels
    packed, sums = allocate(panels * depth), allocate(3 * plane)
    bras, kets, flat = rows.reshape(-1), columns.reshape(-1), packed.reshape(-1)
    for first in range(max(0, diagonal), len(columns), COLUMNS):
        count = min(COLUMNS, len(columns) - first)
        for start in range(0, stride, depth):
            part = start // size
            for row in range(len(rows)):
                source = bras[row * stride + start :]
                target = flat[row // PANEL * PANEL * depth + row % PANEL :]
                imaginary, factor = bras[row * stride + size + start % size :], -2.0 * (part == 2)
                for k in range(depth):  # the third part becomes real minus imaginary
                    target[k * PANEL] = source[k] + factor * imaginary[k]
            for column in range(0, count, 6):
                six = kets[(first + column) * stride + start :]
                for panel in range(min(panels, (first + column + 5 - diagonal) // PANEL + 1)):
                    totals = _six_columns(packed, panel * depth, depth, six, stride)
                    for k, total in enumerate(totals):
                        at = part * plane + (column + k) * panels + panel
                        store(sums, at, _add(load(sums, at), 1.0, total) if start % size else total)
        for k in range(count * panels):
            real = _add(load(sums, k), 1.0, load(sums, k + plane))
            other = _add(load(sums, k), -2.0, _add(load(sums, k + 2 * plane), 1.0, real))
            store(sums, k, scale_add(real, real, scale_add(other, other, spread(0.0, 0.0))))
        squares = sums.reshape(-1, panels * PANEL)
        for row in range(len(rows)):
            target = out[row, first:]
            for column in range(count):
                target[column] = squares[column, row]


@njit(inline="always")
def _six_columns(packed: np.ndarray, at: int, depth: int, columns: np.ndarray, stride: int) -> Any:
    """Multiply a panel of rows by six columns. Their sums fill twelve vector registers."""
    last = (len(columns) - 1) // stride * stride  # the last column stands in for any past the end
    i1, i2, i3 = min(stride, last), min(2 * stride, last), min(3 * stride, last)
    i4, i5 = min(4 * stride, last), min(5 * stride, last)
    a = b = c = d = e = f = spread(0.0, 0.0)
    for k in range(depth):
        panel = load(packed, at + k)
        a, b = _add(panel, columns[k], a), _add(panel, columns[np.uint64(i1 + k)], b)
        c, d = (
            _add(panel, columns[np.uint64(i2 + k)], c),
            _add(panel, columns[np.uint64(i3 + k)], d),
        )
        e, f = (
            _add(panel, columns[np.uint64(i4 + k)], e),
            _add(panel, columns[np.uint64(i5 + k)], f),
        )
    return a, b, c, d, e, f


@register_jitable
def _add(values: Any, factor: float, total: Any) -> Any:
    return scale_add(values, spread(factor, factor), total)
