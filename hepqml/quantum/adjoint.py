"""States carried through the ansatz's layers, and the gradient from carrying them back.

The method is that of Jones and Gacon (arXiv:2009.02823). LANES states travel side by side.
"""

from typing import Any

import numpy as np

from hepqml._support.jit import njit
from hepqml.quantum.lanes import LANES, allocate, load, multiply, multiply_add, spread, store


@njit(cache=True, nogil=True)
def evolve(states: np.ndarray, weights: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The states, one to a row, after the layers. `slots` are those of the `Ansatz`."""
    gates, size = _gates(weights), states.shape[1]
    final, kets = np.empty_like(states), allocate(size)
    for first in range(0, len(states), LANES):
        _pack(states[first : first + LANES], slots[0], kets)
        for layer, qubit in np.ndindex(weights.shape[:2]):
            a, b, c, d = _spread(gates[layer, qubit])
            for k in range(size // 2):
                zero, one = _pair(slots[layer], k, qubit)
                _apply(kets, zero, one, (a, b, c, d))
        for lane, state in enumerate(final[first : first + LANES]):
            for k, slot in enumerate(slots[-1]):
                state[k] = complex(kets[slot, 0, lane], kets[slot, 1, lane])
    return final


@njit(cache=True, nogil=True)
def gradient(
    final: np.ndarray, duals: np.ndarray, weights: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """The derivative of 2 Re sum(duals * final) by each weight, with `duals` held fixed."""
    layers, qubits, _ = weights.shape
    gates, size = _gates(weights), final.shape[1]
    inverses = gates.conj()
    kets, bras, sums = allocate(size), allocate(size), allocate(4 * layers * qubits)
    for first in range(0, len(final), LANES):
        _pack(final[first : first + LANES], slots[-1], kets)
        _pack(duals[first : first + LANES], slots[-1], bras)
        for gate in range(layers * qubits - 1, -1, -1):
            layer, qubit = divmod(gate, qubits)
            a, b, c, d = _spread(gates[layer, qubit])
            e, f, g, h = _spread(inverses[layer, qubit])
            s0, s1 = load(sums, 4 * gate), load(sums, 4 * gate + 1)
            s2, s3 = load(sums, 4 * gate + 2), load(sums, 4 * gate + 3)
            for k in range(size // 2):
                zero, one = _pair(slots[layer], k, qubit)
                u, v = _apply(kets, zero, one, (e, g, f, h))
                p, q = load(bras, zero), load(bras, one)
                s0, s1 = multiply_add(p, u, s0), multiply_add(p, v, s1)
                s2, s3 = multiply_add(q, u, s2), multiply_add(q, v, s3)
                _apply(bras, zero, one, (a, c, b, d))
            for entry, total in enumerate((s0, s1, s2, s3)):
                store(sums, 4 * gate + entry, total)

    # `sums` holds the derivative by each gate's entries. Of Rot itself, that by theta is half
    # the gate at theta + pi; those by phi and omega multiply its columns and rows by -+ i / 2.
    result = np.empty_like(weights)
    for layer, qubit in np.ndindex(layers, qubits):
        entries = sums[4 * (layer * qubits + qubit) :]
        w, x, y, z = _total(entries[0]), _total(entries[1]), _total(entries[2]), _total(entries[3])
        a, b, c, d = gates[layer, qubit]
        phi, theta, omega = weights[layer, qubit]
        e, f, g, h = _rot(phi, theta + np.pi, omega)
        result[layer, qubit, 0] = (a * w - b * x + c * y - d * z).imag
        result[layer, qubit, 1] = (e * w + f * x + g * y + h * z).real
        result[layer, qubit, 2] = (a * w + b * x - c * y - d * z).imag
    return result


@njit(cache=True)
def _rot(phi: float, theta: float, omega: float) -> tuple[complex, complex, complex, complex]:
    """The entries of RZ(omega) RY(theta) RZ(phi), row by row."""
    a = np.exp(-0.5j * (phi + omega)) * np.cos(theta / 2)
    c = np.exp(-0.5j * (phi - omega)) * np.sin(theta / 2)
    return a, -c.conjugate(), c, a.conjugate()


@njit(cache=True)
def _gates(weights: np.ndarray) -> np.ndarray:
    gates = np.empty((*weights.shape[:2], 4), np.complex128)
    for layer, qubit in np.ndindex(weights.shape[:2]):
        phi, theta, omega = weights[layer, qubit]
        for index, entry in enumerate(_rot(phi, theta, omega)):
            gates[layer, qubit, index] = entry
    return gates


@njit(cache=True)
def _pack(states: np.ndarray, slots: np.ndarray, room: np.ndarray) -> None:
    for lane in range(LANES):
        for k, slot in enumerate(slots):
            amplitude = states[lane, k] if lane < len(states) else 0j
            room[slot, 0, lane], room[slot, 1, lane] = amplitude.real, amplitude.imag


@njit(cache=True)
def _total(lanes: np.ndarray) -> complex:
    total = 0j
    for lane in range(LANES):
        total += complex(lanes[0, lane], lanes[1, lane])
    return total


@njit(cache=True)
def _spread(gate: np.ndarray) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = gate[0], gate[1], gate[2], gate[3]
    upper = spread(a.real, a.imag), spread(b.real, b.imag)
    return (*upper, spread(c.real, c.imag), spread(d.real, d.imag))


@njit(inline="always")
def _pair(slots: np.ndarray, k: int, qubit: int) -> tuple[int, int]:
    """The slots of the k-th two basis states that differ only in this qubit."""
    clear = k + (k & -(1 << qubit))
    return slots[np.uint64(clear)], slots[np.uint64(clear + (1 << qubit))]


@njit(inline="always")
def _apply(room: np.ndarray, zero: int, one: int, gate: tuple[Any, ...]) -> tuple[Any, Any]:
    u, v = load(room, zero), load(room, one)
    upper = multiply_add(gate[0], u, multiply(gate[1], v))
    lower = multiply_add(gate[2], u, multiply(gate[3], v))
    store(room, zero, upper)
    store(room, one, lower)
    return upper, lower
