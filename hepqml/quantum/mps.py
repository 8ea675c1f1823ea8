"""Overlaps from exact matrix product states, for shallow circuits of any width.

A CNOT or a ZZ rotation is a sum of two terms, one for each value of its first qubit. That value is
a bit in the index of every bond that the gate crosses, so each such gate doubles those bonds.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from hepqml._support.jit import njit
from hepqml.quantum.engine import Code
from hepqml.quantum.fusion import fused
from hepqml.quantum.gates import GateList
from hepqml.quantum.lanes import (
    LANES,
    allocate,
    load,
    multiply_add,
    pack,
    spread,
    store,
    write_squares,
)
from hepqml.quantum.program import compiled, evaluate
from hepqml.quantum.tape import ONE, ZERO


class MatrixProductState:
    """An event is prepared as those entries of its tensors that are not always zero."""

    block = 32

    def __init__(self, circuit: GateList) -> None:
        self.circuit, bonds = circuit, [1] * (circuit.n_qubits + 1)
        for step in compiled(circuit).steps:
            for bond in range(min(step.qubits), max(step.qubits)):
                bonds[bond + 1] *= 2
        sites = list(pairwise(bonds))
        entries = sum(2 * left * right for left, right in sites)  # if none is zero
        self.shape, self.scratch_bytes = (2, entries), 200 * LANES * entries
        self.setup_cost, self.event_cost = 10_000 * entries, 5 * entries
        self.pair_cost = sum(left * right * (left + right) // 2 + 3 for left, right in sites)
        self.method = f"matrix product states of bond dimension 2^{max(bonds).bit_length() - 1}"

    def prepare(self, X: np.ndarray, out: np.ndarray) -> None:
        code, wanted, _ = _tensors(self.circuit.without_weights())
        evaluate(code, X, self.circuit.weights, wanted, out)

    def fidelities(self, rows: Any, columns: Any, out: np.ndarray, diagonal: int) -> None:
        sites, entries = _tensors(self.circuit.without_weights())[2]
        _contract(sites, entries, rows, columns, out, max(0, diagonal))


@lru_cache(maxsize=8)
def _tensors(circuit: GateList) -> tuple[Code, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Return the tape, the registers of the entries, and the sites and indices for `_contract`."""
    tape, steps = fused(circuit, None)
    # For each qubit, and each value of its left and right bond, the qubit's two amplitudes.
    tensors = [{(0, 0): (ONE, ZERO)} for _ in range(circuit.n_qubits)]
    bonds, identity = [1] * (circuit.n_qubits + 1), ((ONE, ZERO), (ZERO, ONE))
    for step in steps:
        low, high = min(step.qubits), max(step.qubits)
        (a, c), (b, d) = matrix = tuple(tape.rotated(unit, step.rotations) for unit in identity)
        if low == high:
            terms = {low: [matrix]}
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

    entries, sites = [], []
    for qubit, tensor in enumerate(tensors):
        first = len(entries)
        for (left, right), vector in tensor.items():
            entries += [(left, bit, right, at) for bit, at in enumerate(vector) if at != ZERO]
        sites.append((first, len(entries), bonds[qubit], bonds[qubit + 1]))
    table = np.array(entries)
    return Code(*tape.arrays()), table[:, 3].copy(), (np.array(sites), table)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _contract(sites: Any, entries: Any, rows: Any, columns: Any, out: Any, start: int) -> None:
    """Carry the overlap so far, a matrix of the two states' bonds, along the chain."""
    widest = 1
    for site in range(len(sites)):
        widest = max(widest, sites[site, 3])
    kets, overlap = allocate(columns.shape[2]), allocate(widest * widest)
    half = allocate(2 * widest * widest)  # the overlap with one of the two tensors taken in
    for first in range(start, len(columns), LANES):
        pack(columns, first, kets)
        for row in range(len(rows)):
            store(overlap, 0, spread(1.0, 0.0))
            for site in range(len(sites)):
                n_left, n_right = sites[site, 2], sites[site, 3]
                span = range(np.uint64(sites[site, 0]), np.uint64(sites[site, 1]))
                for k in range(2 * n_left * n_right):
                    store(half, k, spread(0.0, 0.0))
                for e in span:
                    bra = spread(rows[row, 0, e], -rows[row, 1, e])
                    source, target = (
                        entries[e, 0] * n_left,
                        (2 * entries[e, 2] + entries[e, 1]) * n_left,
                    )
                    for k in range(n_left):
                        term = multiply_add(bra, load(overlap, source + k), load(half, target + k))
                        store(half, target + k, term)
                for k in range(n_right * n_right):
                    store(overlap, k, spread(0.0, 0.0))
                for e in span:
                    ket, source = load(kets, e), entries[e, 1] * n_left + entries[e, 0]
                    for k in range(n_right):
                        target = k * n_right + entries[e, 2]
                        term = multiply_add(
                            ket, load(half, source + 2 * k * n_left), load(overlap, target)
                        )
                        store(overlap, target, term)
            write_squares(overlap, out[row, first:])
