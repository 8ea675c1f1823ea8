"""The compiled interpreter, which runs any circuit's program on LANES events at a time.

Gradients use the adjoint method of Jones and Gacon (arXiv:2009.02823): the state and the loss's
derivative by it are carried backwards through the gates together.

The array `room` holds the tape's registers, then the state, and then a second array of that size:
a table of phases, or the derivative by the state.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from hepqml._support.jit import helper, inlined, njit
from hepqml.quantum.lanes import LANES, allocate, conj, multiply_add, numbers, pack, spread, times
from hepqml.quantum.tape import run, run_backwards, unpack

# Each instruction is its kind, the number of positions that it touches, and four operands.
# GATE applies [[a, -b*], [b, a*]]. TERM and BUTTERFLY make a table of phases, which APPLY applies.
GATE, TERM, BUTTERFLY, APPLY = range(4)
TILE = 128  # entries of `room`, which stay in the cache while each lane is copied out


class Code(NamedTuple):
    fixed: np.ndarray  # the tape's rows that are the same for all events
    varying: np.ndarray
    constants: np.ndarray
    wanted: np.ndarray  # the entries of `room` that `values` returns
    instructions: np.ndarray = np.empty((0, 6), int)
    size: int = 1  # of the state


@njit
def values(code: Code, X: Any, weights: Any, out: np.ndarray) -> None:
    """Write the real and imaginary parts of the wanted entries of `room`, for each event."""
    room = _start(code, weights)[0]
    parts = numbers(room)
    for first in range(0, len(X), LANES):
        _forwards(code, X[first : first + LANES], room)
        # Rows that lie a power of 2 apart would evict each other if written side by side.
        for start in range(0, len(code.wanted), TILE):
            wanted = code.wanted[start : start + TILE]
            for lane in range(min(LANES, len(X) - first)):
                real, imaginary = out[first + lane, 0, start:], out[first + lane, 1, start:]
                for k in range(len(wanted)):
                    at = np.uint64(wanted[k])
                    real[k], imaginary[k] = parts[at, 0, lane], parts[at, 1, lane]


@njit
def gradient(code: Code, X: Any, weights: Any, states: Any, by_state: Any) -> np.ndarray:
    """Return a loss's gradient, from its derivative by each part of the states."""
    room, base = _start(code, weights)
    slopes, result = allocate(base), np.zeros(weights.size)
    for first in range(0, len(X), LANES):
        run(code.varying, code.constants, X[first : first + LANES], room)
        pack(states, first, room[base:])
        pack(by_state, first, room[base + code.size :])
        _backwards(code, room, slopes, result)
    run_backwards(code.fixed, room, slopes, result)
    return result


@njit
def expectations(code: Code, X: Any, weights: Any, outcomes: Any, loss: Any, out: Any) -> Any:
    """Write each event's mean outcome. Unless `loss` is empty, return its gradient."""
    room, base = _start(code, weights)
    slopes, result, total = allocate(base), np.zeros(weights.size), allocate(np.int64(1))
    state, by_state, parts = room[base:], room[base + code.size :], numbers(total)[0]
    for first in range(0, len(X), LANES):
        _forwards(code, X[first : first + LANES], room)
        total[0] = spread(0, 0)
        for k in range(code.size):
            total[0] += times(state[k] @ state[k], outcomes[k])
        for lane in range(min(LANES, len(X) - first)):
            out[first + lane] = parts[0, lane] + parts[1, lane]
        if len(loss):
            for lane in range(LANES):
                at = first + lane
                slope = 2 * (loss[at, 0] + loss[at, 1] * out[at]) if at < len(X) else 0
                parts[0, lane] = parts[1, lane] = slope
            for k in range(code.size):
                by_state[k] = times(state[k] @ total[0], outcomes[k])
            _backwards(code, room, slopes, result)
    run_backwards(code.fixed, room, slopes, result)
    return result


@inlined
def _start(code: Code, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Return `room` with the fixed registers filled, and where in it the state begins."""
    base = len(code.fixed) + len(code.varying)
    room = allocate(base + 2 * code.size)
    run(code.fixed, code.constants, weights, room)
    return room, base


@helper
def _forwards(code: Code, X: np.ndarray, room: np.ndarray) -> None:
    run(code.varying, code.constants, X, room)
    state, table = room[-2 * code.size :], room[-code.size :]
    for k in range(code.size):
        state[k] = spread(k == 0, 0)
    for n in range(len(code.instructions)):
        kind, count, i, j, mask, flip = unpack(code.instructions, n)
        if kind == GATE:
            a, b = room[i], room[j]
            for k in range(count // 2):
                zero, one = _pair(k, mask, flip)
                state[zero], state[one] = _rotated(a, b, state[zero], state[one])
        elif kind == TERM:
            table[mask] = room[i]
        elif kind == BUTTERFLY:
            for k in range(count - 1, -1, -1):
                low, high = table[mask + (k & i)], table[mask + count + (k & j)]
                table[mask + k], table[mask + count + k] = low * high, low * conj(high)
        else:
            for k in range(count):
                state[k] *= table[k & i]


@helper
def _backwards(code: Code, room: np.ndarray, slopes: np.ndarray, result: np.ndarray) -> None:
    state, by_state = room[-2 * code.size :], room[-code.size :]
    for n in range(len(code.instructions) - 1, -1, -1):
        _, count, i, j, mask, flip = unpack(code.instructions, n)
        a, b, by_a, by_b = conj(room[i]), times(room[j], -1), slopes[i], slopes[j]  # the inverse
        for k in range(count // 2):
            zero, one = _pair(k, mask, flip)
            u, v = _rotated(a, b, state[zero], state[one])
            p, q = by_state[zero], by_state[one]
            state[zero], state[one] = u, v
            by_a = multiply_add(p, conj(u), multiply_add(conj(q), v, by_a))
            by_b = multiply_add(q, conj(u), multiply_add(p @ spread(-1, 1), v, by_b))
            by_state[zero], by_state[one] = _rotated(a, b, p, q)
        slopes[i], slopes[j] = by_a, by_b
    run_backwards(code.varying, room, slopes, result)


@helper
def _pair(k: int, mask: int, flip: int) -> tuple[Any, Any]:
    """The k-th position whose parity with the mask is even, and its partner."""
    lowest = mask & -mask
    position = k + (k & -lowest)  # k with a 0 inserted at the mask's lowest bit
    position += lowest * (_bit_count(position & mask) & 1)
    return np.uint64(position), np.uint64(position ^ flip)


@intrinsic
def _bit_count(_typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _, given: builder.ctpop(*given)


@inlined
def _rotated(a: Any, b: Any, u: Any, v: Any) -> tuple[Any, Any]:
    return multiply_add(a, u, b @ spread(-1, 1) * v), multiply_add(b, u, conj(a) * v)
