"""The compiled interpreter, which runs any circuit's program on LANES events at a time.

Gradients use the adjoint method of Jones and Gacon (arXiv:2009.02823): the state and the loss's
derivative by it are carried backwards through the gates together.

The array `room` holds the tape's registers, then the state, and then a second array of that size:
a table of phases, or the derivative by the state.
"""

from typing import Any, NamedTuple

import numpy as np

from hepqml._support.jit import njit
from hepqml.quantum.lanes import (
    LANES,
    allocate,
    load,
    multiply,
    multiply_add,
    pack,
    parity,
    scale,
    scale_add,
    spread,
    store,
)
from hepqml.quantum.tape import run, run_backwards, unpack

# Each instruction is its kind, the number of positions that it touches, and four operands.
# GATE applies [[a, -b*], [b, a*]]. TERM and BUTTERFLY make a table of phases, which APPLY applies.
GATE, TERM, BUTTERFLY, APPLY = range(4)


class Code(NamedTuple):
    fixed: np.ndarray  # the tape's rows that are the same for all events
    varying: np.ndarray
    constants: np.ndarray
    instructions: np.ndarray = np.empty((0, 6), int)
    size: int = 1  # of the state


@njit(cache=True, nogil=True)
def values(code: Code, X: Any, weights: Any, wanted: np.ndarray, out: np.ndarray) -> bool:
    """Write the wanted entries of `room` for each event, and return whether all are finite."""
    room, check = _start(code, weights)[0], spread(0.0, 0.0)
    for first in range(0, len(X), LANES):
        _forwards(code, X[first : first + LANES], room)
        for k in range(len(wanted)):
            entry = np.uint64(wanted[k])
            check = scale_add(load(room, entry), spread(0.0, 0.0), check)
            for lane in range(min(LANES, len(X) - first)):
                event = np.uint64(first + lane)
                out[event, 0, k], out[event, 1, k] = room[entry, 0, lane], room[entry, 1, lane]
    store(room, 0, check)
    total = 0.0
    for lane in range(LANES):
        total += room[0, 0, lane]
    return total == 0


@njit(cache=True, nogil=True)
def gradient(code: Code, X: Any, weights: Any, states: Any, by_state: Any) -> np.ndarray:
    room, base = _start(code, weights)
    slopes, result = allocate(base), np.zeros(weights.size)
    for first in range(0, len(X), LANES):
        run(code.varying, code.constants, X[first : first + LANES], room)
        pack(states, first, room[base:])
        pack(by_state, first, room[base + code.size :])
        _backwards(code, room, slopes, result)
    run_backwards(code.fixed, room, slopes, result)
    return result


@njit(cache=True, nogil=True)
def expectations(
    code: Code, X: Any, weights: Any, outcomes: Any, loss: Any, out: Any
) -> np.ndarray:
    (room, base), size = _start(code, weights), code.size
    slopes, result, sums = allocate(base), np.zeros(weights.size), allocate(np.int64(1))
    for first in range(0, len(X), LANES):
        _forwards(code, X[first : first + LANES], room)
        total = spread(0.0, 0.0)
        for k in range(size):
            amplitude = load(room, base + k)
            total = scale_add(scale(amplitude, outcomes[k], outcomes[k]), amplitude, total)
        store(sums, 0, total)
        for lane in range(LANES):
            event, slope = first + lane, 0.0
            if event < len(X):
                out[event] = sums[0, 0, lane] + sums[0, 1, lane]
            if event < len(loss):
                slope = 2 * (loss[event, 0] + loss[event, 1] * out[event])
            sums[0, 0, lane] = sums[0, 1, lane] = slope
        if len(loss):
            for k in range(size):
                measured = scale(load(room, base + k), outcomes[k], outcomes[k])
                store(room, base + size + k, scale_add(measured, load(sums, 0), spread(-0.0, -0.0)))
            _backwards(code, room, slopes, result)
    if len(loss):
        run_backwards(code.fixed, room, slopes, result)
    return result


@njit(inline="always")
def _start(code: Code, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Return `room` with the fixed registers filled, and where in it the state begins."""
    base = len(code.fixed) + len(code.varying)
    room = allocate(base + 2 * code.size)
    run(code.fixed, code.constants, weights, room)
    return room, base


@njit(cache=True)
def _forwards(code: Code, X: np.ndarray, room: np.ndarray) -> None:
    steps, size = code.instructions, code.size
    run(code.varying, code.constants, X, room)
    state, table = room[-2 * size :], room[-size:]
    for k in range(size):
        store(state, k, spread(k == 0, 0.0))
    for n in range(len(steps)):
        kind, count, i, j, mask, flip = unpack(steps, n)
        if kind == GATE:
            a, b = load(room, i), load(room, j)
            for k in range(count // 2):
                _rotate(state, _even(k, mask), flip, a, b)
        elif kind == TERM:
            store(table, mask, load(room, i))
        elif kind == BUTTERFLY:
            for k in range(count - 1, -1, -1):
                low, high = load(table, mask + (k & i)), load(table, mask + count + (k & j))
                store(table, mask + k, multiply(low, high))
                store(table, mask + count + k, multiply(low, scale(high, 1.0, -1.0)))
        else:
            for k in range(count):
                store(state, k, multiply(load(state, k), load(table, k & i)))


@njit(cache=True)
def _backwards(code: Code, room: np.ndarray, slopes: np.ndarray, result: np.ndarray) -> None:
    steps, size = code.instructions, code.size
    state, by_state = room[-2 * size :], room[-size:]
    for n in range(len(steps) - 1, -1, -1):
        _, count, i, j, mask, flip = unpack(steps, n)
        a, b = scale(load(room, i), 1.0, -1.0), scale(load(room, j), -1.0, -1.0)  # the inverse
        by_a, by_b = load(slopes, i), load(slopes, j)
        for k in range(count // 2):
            zero = _even(k, mask)
            u, v = _rotate(state, zero, flip, a, b)
            p, q = load(by_state, zero), load(by_state, zero ^ flip)
            by_a = multiply_add(p, scale(u, 1.0, -1.0), multiply_add(scale(q, 1.0, -1.0), v, by_a))
            by_b = multiply_add(q, scale(u, 1.0, -1.0), multiply_add(scale(p, -1.0, 1.0), v, by_b))
            _rotate(by_state, zero, flip, a, b)
        store(slopes, i, by_a)
        store(slopes, j, by_b)
    run_backwards(code.varying, room, slopes, result)


@njit(inline="always")
def _even(k: int, mask: int) -> int:
    """The k-th position whose parity with the mask is even."""
    lowest = mask & -mask
    position = k + (k & -lowest)  # k with a 0 inserted at the mask's lowest bit
    return position + lowest * parity(position & mask)  # type: ignore[no-any-return]


@njit(inline="always")
def _rotate(state: np.ndarray, zero: int, flip: int, a: Any, b: Any) -> tuple[Any, Any]:
    u, v = load(state, zero), load(state, zero ^ flip)
    upper = multiply_add(a, u, multiply(scale(b, -1.0, 1.0), v))
    lower = multiply_add(b, u, multiply(scale(a, 1.0, -1.0), v))
    store(state, zero, upper)
    store(state, zero ^ flip, lower)
    return upper, lower
