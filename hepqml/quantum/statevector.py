"""Overlaps from whole states: one state for each event, then matrix products. For few qubits."""

from typing import Any

import numpy as np

from hepqml._support.jit import inlined, njit
from hepqml.quantum.gates import GateList
from hepqml.quantum.lanes import LANES, allocate, spread, times
from hepqml.quantum.program import compiled, evaluate, require_finite

# The columns and amplitudes of one pass, which stay in the cache, and the rows of one value.
COLUMNS, FEW_COLUMNS, DEPTH, PANEL = 384, 24, 256, 2 * LANES


class Statevector:
    """An event is prepared as the real part of its state, the imaginary part, and their sum."""

    block, setup_cost = 64, 0

    def __init__(self, circuit: GateList) -> None:
        self.program, self.weights = compiled(circuit), circuit.weights
        self.shape, self.event_bytes = (3, self.program.size), 24 * self.program.size
        self.scratch_bytes = self.program.scratch_bytes + 8 * self.block * (3 * COLUMNS + DEPTH)
        self.event_cost, self.pair_cost = self.program.cost, 2 + self.program.size // 7
        self.method = f"2^{self.program.n_qubits} amplitudes for each event"

    def prepare(self, X: np.ndarray, out: np.ndarray) -> None:
        evaluate(self.program.code, X, self.weights, out)
        require_finite(out[:, 0, 0].sum())  # a gate spreads NaN to every amplitude
        np.add(out[:, 0], out[:, 1], out=out[:, 2])

    def fidelities(self, rows: Any, columns: Any, out: np.ndarray, diagonal: int) -> None:
        _fidelities(rows, columns, out, diagonal)

    def folded(self, columns: Any, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return no more states than there are amplitudes, which give the same weighted sums.

        The sum is <phi(x)|M|phi(x)> with M = sum c |phi(y)><phi(y)|. These are M's eigenvectors.
        """
        states = columns[:, 0] + 1j * columns[:, 1]
        values, vectors = np.linalg.eigh((states.T * coefficients) @ states.conj())
        real, imaginary = vectors.T.real, vectors.T.imag
        return np.ascontiguousarray(np.stack([real, imaginary, real + imaginary], axis=1)), values


@njit
def _fidelities(rows: np.ndarray, columns: np.ndarray, out: np.ndarray, diagonal: int) -> None:
    """By Gauss's trick, a complex matrix product takes three real ones, and not four.

    BLAS would copy the columns again for each block of rows, and could not skip the lower triangle.
    """
    size, panels = rows.shape[2], -(-len(rows) // PANEL)
    depth, stride, begin = min(DEPTH, size), 3 * size, max(0, diagonal)
    # Short rows are packed only once. Long ones are packed for each pass, so those passes are wide.
    short = size == depth
    width = min(FEW_COLUMNS if short else COLUMNS, len(columns) + 5)
    plane, kets = width * panels, columns.reshape(-1)
    packed, sums = allocate(panels * (stride if short else depth)), allocate(3 * plane)
    for first in range(begin, len(columns), width):
        count = min(width, len(columns) - first)
        for start in range(0, stride, depth):
            part, bras = start // size, packed[short * start * panels :]
            if first == begin or not short:
                _pack(rows, start, depth, bras)
            for column in range(0, count, 6):
                six = kets[(first + column) * stride + start :]
                for panel in range(min(panels, (first + column + 5 - diagonal) // PANEL + 1)):
                    totals = _six_columns(bras, panel * depth, depth, six, stride)
                    for k, total in enumerate(totals):
                        at = part * plane + (column + k) * panels + panel
                        sums[at] = sums[at] + total if start % size else total
        for k in range(count * panels):
            real = sums[k] + sums[k + plane]
            imaginary_part = sums[k + 2 * plane] + real + times(sums[k], -2)
            sums[k] = real @ real + imaginary_part @ imaginary_part
        squares = sums.view(np.float64).reshape(-1, panels * PANEL)
        for row in range(len(rows)):
            target = out[row, first:]
            for column in range(count):
                target[column] = squares[column, row]


@inlined
def _pack(rows: np.ndarray, start: int, depth: int, packed: np.ndarray) -> None:
    """Put a stretch of each row into its lane. The third part becomes real minus imaginary."""
    size, flat, lanes = rows.shape[2], rows.reshape(len(rows), -1), packed.view(np.float64)
    factor = -2.0 * (start >= 2 * size)
    for row in range(len(rows)):
        source, imaginary = flat[row, start:], flat[row, size + start % size :]
        target = lanes[row // PANEL * PANEL * depth + row % PANEL :]
        for k in range(depth):
            target[k * PANEL] = source[k] + factor * imaginary[k]


@inlined
def _six_columns(packed: np.ndarray, at: int, depth: int, columns: np.ndarray, stride: int) -> Any:
    """Multiply a panel of rows by six columns. Their sums fill twelve vector registers."""
    last = (len(columns) - 1) // stride * stride  # the last column stands in for any past the end
    i1, i2, i3 = min(stride, last), min(2 * stride, last), min(3 * stride, last)
    i4, i5 = min(4 * stride, last), min(5 * stride, last)
    a = b = c = d = e = f = spread(0, 0)
    for k in range(depth):
        rows = packed[np.uint64(at + k)]
        a += times(rows, columns[k])
        b += times(rows, columns[np.uint64(i1 + k)])
        c += times(rows, columns[np.uint64(i2 + k)])
        d += times(rows, columns[np.uint64(i3 + k)])
        e += times(rows, columns[np.uint64(i4 + k)])
        f += times(rows, columns[np.uint64(i5 + k)])
    return a, b, c, d, e, f
