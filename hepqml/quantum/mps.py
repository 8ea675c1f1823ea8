"""Overlaps from exact matrix product states, for shallow circuits of any width.

A CNOT or a ZZ rotation is a sum of two terms, one for each value of its first qubit. That value is
a bit in the index of every bond that the gate crosses, so each such gate doubles those bonds.
"""

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from hepqml._support.jit import njit
from hepqml.quantum.engine import Code
from hepqml.quantum.fusion import fused
from hepqml.quantum.gates import GateList
from hepqml.quantum.lanes import LANES, allocate, pack, spread, write_squares
from hepqml.quantum.program import compiled, evaluate, require_finite
from hepqml.quantum.tape import ONE, ZERO


class MatrixProductState:
    """An event is prepared as those entries of its tensors that are not always zero."""

    block = 32

    def __init__(self, circuit: GateList) -> None:
        self.circuit, changes = circuit.without_weights(), [0] * circuit.n_qubits
        for step in compiled(circuit).steps:
            changes[min(step.qubits)] += 1
            changes[max(step.qubits)] -= 1
        self.weights, bonds = (
            circuit.weights,
            [1 << gates for gates in accumulate(changes, initial=0)],
        )
        sites = list(pairwise(bonds))
        entries = sum(2 * left * right for left, right in sites)  # if none is zero
        self.event_bytes, self.scratch_bytes = 16 * entries, 200 * LANES * entries
        self.setup_cost, self.event_cost = 10_000 * entries, 5 * entries
        self.pair_cost = sum(left * right * (left + right) + 20 for left, right in sites)
        self.method = f"matrix product states of bond dimension 2^{max(bonds).bit_length() - 1}"

    @property
    def shape(self) -> tuple[int, int]:
        return 2, len(_tensors(self.circuit)[2])

    def prepare(self, X: np.ndarray, out: np.ndarray) -> None:
        require_finite(evaluate(_tensors(self.circuit)[0], X, self.weights, out).sum())

    def fidelities(self, rows: Any, columns: Any, out: np.ndarray, diagonal: int) -> None:
        _contract(*_tensors(self.circuit)[1:], rows, columns, out, max(0, diagonal))


@lru_cache(maxsize=8)
def _tensors(circuit: GateList) -> tuple[Code, np.ndarray, np.ndarray]:
    """Return the code that computes the entries, and the sites and entries for `_contract`."""
    tape, steps = fused(circuit, None)
    # For each qubit, and each value of its left and right bond, the qubit's two amplitudes.
    tensors = [{(0, 0): (ONE, ZERO)} for _ in range(circuit.n_qubits)]
    bonds, identity = [1] * (circuit.n_qubits + 1), ((ONE, ZERO), (ZERO, ONE))
    for step in steps:
        low, high = min(step.qubits), max(step.qubits)
        (a, c), (b, d) = matrix = tuple(tape.rotated(unit, step.rotations) for unit in identity)
        if low == high:
            terms: dict[int, list[Any]] = {low: [matrix]}
        else:
            projectors = [((ONE, ZERO), (ZERO, ZERO)), ((ZERO, ZERO), (ZERO, ONE))]
            if_set = ((d, b), (c, a)) if step.rotations else identity[::-1]  # RZ(-angle), or X
            terms = {step.qubits[0]: projectors, step.qubits[1]: [matrix, if_set]}
        for qubit in range(low, high + 1):
            left_bit, right_bit = bonds[qubit] * (qubit > low), bonds[qubit + 1] * (qubit < high)
            tensors[qubit] = {
                (left + bit * left_bit, right + bit * right_bit): tape.transformed(vector, term)
                for (left, right), vector in tensors[qubit].items()
                for bit, term in enumerate(terms.get(qubit, [identity] * 2))
            }
        bonds[low + 1 : high + 1] = [2 * bond for bond in bonds[low + 1 : high + 1]]

    entries, sites = list[tuple[int, ...]](), []
    for qubit, tensor in enumerate(tensors):
        first = len(entries)
        for (left, right), vector in tensor.items():
            # Where an entry is read from and added to, as a bra and as a ket, and its register.
            entries += [
                (left, 2 * right + bit, bit * bonds[qubit] + left, right, register)
                for bit, register in enumerate(vector)
                if register != ZERO
            ]
        sites.append((first, len(entries), bonds[qubit], bonds[qubit + 1]))
    table = np.array(entries, np.uint64)  # Numba need not test an unsigned index for its sign
    return Code(*tape.arrays(), table[:, 4].astype(int)), np.array(sites, np.uint64), table


@njit
def _contract(sites: Any, entries: Any, rows: Any, columns: Any, out: Any, start: int) -> None:
    """Carry the overlap so far, a matrix of the two states' bonds, along the chain."""
    size = int(sites[:, 3].max()) ** 2
    # `half` is the overlap with only one of a site's two tensors taken in.
    kets, overlap, half = allocate(columns.shape[2]), allocate(size), allocate(2 * size)
    result = overlap.view(np.float64)
    for first in range(start, len(columns), LANES):
        pack(columns, first, kets)
        for row in range(len(rows)):
            overlap[0] = spread(1, 0)
            for site in range(len(sites)):
                n_left, n_right = sites[site, 2], sites[site, 3]
                for k in range(2 * n_left * n_right):
                    half[k] = spread(0, 0)
                for e in range(sites[site, 0], sites[site, 1]):
                    bra = spread(rows[row, 0, e], -rows[row, 1, e])
                    source, target = entries[e, 0] * n_left, entries[e, 1] * n_left
                    for k in range(n_left):
                        half[target + k] += bra * overlap[source + k]
                for k in range(n_right * n_right):
                    overlap[k] = spread(0, 0)
                for e in range(sites[site, 0], sites[site, 1]):
                    ket, source, target = kets[e], entries[e, 2], entries[e, 3]
                    for k in range(n_right):
                        overlap[target + k * n_right] += ket * half[source + k * (n_left + n_left)]
            write_squares(result, out[row, first:])
