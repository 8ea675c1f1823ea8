"""The arithmetic from features and weights to the entries of the gates, and its derivative.

It is recorded once, as a tape of instructions that each fill one register. Compiled functions then
run the tape on LANES events at a time, forwards for the values and backwards for the gradient.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from hepqml._support.jit import njit
from hepqml.quantum.gates import Angle
from hepqml.quantum.lanes import (
    LANES,
    load,
    multiply,
    multiply_add,
    scale,
    scale_add,
    spread,
    store,
)

FUNCTIONS = ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "absolute", "sign"]
FUNCTIONS += ["divide", "power"]
# The instructions beside those. HALF_COS fills the next register, a HALF_SIN, as well.
CONSTANT, FEATURE, WEIGHT, MULTIPLY_ADD, HALF_COS, HALF_SIN = range(-6, 0)
ON_EVENT, ON_WEIGHTS = 1, 2  # what a register depends on
ZERO, ONE = 0, 1  # the registers of those constants
# The Taylor coefficients of cos(r) and sin(r) / r, highest first: exact to 1e-18 up to pi / 2.
TAYLOR = np.array(
    [[(-1) ** k / math.factorial(2 * k + s) for s in (0, 1)] for k in range(11, -1, -1)]
)
ROUNDER = 1.5 * 2**52  # a sum this large keeps no fraction
PI_REMAINDER = 1.2246467991473532e-16  # pi minus its nearest double

Vector = tuple[int, int]  # the registers of one qubit's two amplitudes


class Tape:
    """Each method records what it needs, unless that is recorded already, and returns registers."""

    def __init__(self, n_features: int, n_weights: int) -> None:
        self.registers: dict[tuple[Any, ...], int] = {}
        self.rows: list[tuple[int, ...]] = []  # the instruction, three operands, the dependence
        self.constants: dict[int, complex] = {}
        self.terms: dict[int, tuple[Angle, int]] = {}
        self.constant(0), self.constant(1)
        self.leaves = {
            "x": [self._record(FEATURE, k, ZERO, ZERO, ON_EVENT) for k in range(n_features)],
            "w": [self._record(WEIGHT, k, ZERO, ZERO, ON_WEIGHTS) for k in range(n_weights)],
        }

    def _record(self, *row: int) -> int:
        if (register := self.registers.setdefault(row, len(self.rows))) == len(self.rows):
            self.rows.append(row)
        return register

    def _operation(self, code: int, a: int, b: int = ZERO, c: int = ZERO) -> int:
        return self._record(code, a, b, c, self.rows[a][4] | self.rows[b][4] | self.rows[c][4])

    def constant(self, value: complex) -> int:
        return self._record(
            CONSTANT, self.constants.setdefault(value, len(self.constants)), 0, 0, 0
        )

    def multiply_add(self, a: int, b: int, c: int = ZERO) -> int:
        if ZERO in (a, b):
            return c
        if ONE in (a, b) and c == ZERO:
            return b if a == ONE else a
        return self._operation(MULTIPLY_ADD, a, b, c)

    def angle(self, angle: Angle) -> int:
        if not isinstance(angle, tuple):
            return self.constant(angle)
        name, *arguments = angle
        if name in self.leaves:
            return self.leaves[name][arguments[0]]
        if id(angle) not in self.terms:  # angles share terms, which are slow to compare by value
            a, b = (*map(self.angle, arguments), ZERO)[:2]
            if name in FUNCTIONS:
                register = self._operation(FUNCTIONS.index(name), a, b)
            elif name == "multiply":
                register = self.multiply_add(a, b)
            else:
                register = self.multiply_add(b, self.constant({"add": 1, "subtract": -1}[name]), a)
            self.terms[id(angle)] = angle, register  # while the angle is kept, its id stays unique
        return self.terms[id(angle)][1]

    def rotated(self, vector: Vector, rotations: list[tuple[str, int]]) -> Vector:
        """Apply exp(-i angle P / 2) for each Pauli matrix P, "x", "y" or "z", and its angle."""
        for axis, angle in rotations:
            cos, sin = self._operation(HALF_COS, angle), self._operation(HALF_SIN, angle)
            first, second = {"x": (-1j, -1j), "y": (1, -1), "z": (-1j, 1j)}[axis]
            shift = cos if axis == "z" else ZERO
            a, b = (self.multiply_add(sin, self.constant(f), shift) for f in (first, second))
            columns = ((a, ZERO), (ZERO, b)) if axis == "z" else ((cos, a), (b, cos))
            vector = self.transformed(vector, columns)
        return vector

    def transformed(self, vector: Vector, columns: tuple[Vector, Vector]) -> Vector:
        (u, v), ((a, c), (b, d)), times = vector, columns, self.multiply_add
        return times(a, u, times(b, v)), times(c, u, times(d, v))

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows that are the same for all events, the other rows, and the constants."""
        rows = np.c_[self.rows, np.arange(len(self.rows))]  # each ends with its own register
        varies = rows[:, 4] & ON_EVENT > 0
        return rows[~varies], rows[varies], np.array(list(self.constants), complex)


@njit(cache=True, error_model="numpy")
def run(rows: np.ndarray, constants: np.ndarray, values: np.ndarray, room: np.ndarray) -> None:
    """Fill these rows' registers. `values` holds up to LANES events, or the weights as one row."""
    for n in range(len(rows)):
        code, a, b, c, _, out = unpack(rows, n)
        if code == MULTIPLY_ADD:
            store(room, out, multiply_add(load(room, a), load(room, b), load(room, c)))
        elif code == HALF_COS:
            phase = _half_phase(load(room, a))
            store(room, out, scale(phase, 1.0, 0.0))
            store(room, out + 1, scale(multiply(phase, spread(0.0, -1.0)), 1.0, 0.0))
        elif code == CONSTANT:
            store(room, out, spread(constants[a].real, constants[a].imag))
        elif code == WEIGHT:
            store(room, out, spread(values[0, a], 0.0))
        elif code == FEATURE:
            for lane in range(LANES):
                room[out, 0, lane] = values[min(lane, len(values) - 1), a]
        elif code != HALF_SIN:
            for lane in range(LANES):
                room[out, 0, lane] = _function(code, room[a, 0, lane], room[b, 0, lane])[0]


@njit(cache=True, error_model="numpy")
def run_backwards(rows: np.ndarray, room: np.ndarray, slopes: np.ndarray, gradient: Any) -> None:
    """Pass the derivative by each of these rows' registers to its operands, and then clear it.

    A derivative is held as d/dRe + i d/dIm. For a real register, only its real part counts.
    """
    for n in range(len(rows) - 1, -1, -1):
        code, a, b, c, dependence, out = unpack(rows, n)
        if not dependence & ON_WEIGHTS:
            continue
        slope = load(slopes, out)
        if code == MULTIPLY_ADD:
            _accumulate(slopes, a, slope, scale(load(room, b), 1.0, -1.0))
            _accumulate(slopes, b, slope, scale(load(room, a), 1.0, -1.0))
            store(slopes, c, scale_add(slope, spread(1.0, 1.0), load(slopes, c)))
        elif code == HALF_COS:
            _accumulate(slopes, a, slope, scale(load(room, out + 1), -0.5, 0.0))
        elif code == HALF_SIN:
            _accumulate(slopes, a, slope, scale(load(room, out - 1), 0.5, 0.0))
        else:
            for lane in range(LANES):
                if code == WEIGHT:
                    gradient[a] += slopes[out, 0, lane]
                else:
                    _, by_a, by_b = _function(code, room[a, 0, lane], room[b, 0, lane])
                    slopes[a, 0, lane] += slopes[out, 0, lane] * by_a
                    slopes[b, 0, lane] += slopes[out, 0, lane] * by_b
        store(slopes, out, spread(0.0, 0.0))


@register_jitable
def unpack(rows: np.ndarray, n: int) -> tuple[int, ...]:
    return rows[n, 0], rows[n, 1], rows[n, 2], rows[n, 3], rows[n, 4], rows[n, 5]


@njit(inline="always")
def _accumulate(room: np.ndarray, index: int, a: Any, b: Any) -> None:
    store(room, index, multiply_add(a, b, load(room, index)))


@njit(inline="always")
def _half_phase(angle: Any) -> Any:
    """exp(i angle / 2), as the square of a Taylor series. The C library would take lane by lane."""
    quarter = multiply(angle, spread(0.25, 0.25))  # in both parts, for the cosine and the sine
    turns = scale_add(quarter, spread(1 / np.pi, 1 / np.pi), spread(ROUNDER, ROUNDER))
    turns = scale_add(turns, spread(1.0, 1.0), spread(-ROUNDER, -ROUNDER))
    r = scale_add(turns, spread(-np.pi, -np.pi), quarter)
    r = scale_add(turns, spread(-PI_REMAINDER, -PI_REMAINDER), r)
    square, series = scale_add(r, r, spread(-0.0, -0.0)), spread(TAYLOR[0, 0], TAYLOR[0, 1])
    for k in range(1, len(TAYLOR)):
        series = scale_add(series, square, spread(TAYLOR[k, 0], TAYLOR[k, 1]))
    root = scale_add(series, scale_add(r, spread(0.0, 1.0), spread(1.0, 0.0)), spread(-0.0, -0.0))
    return multiply(root, root)


@njit(cache=True, error_model="numpy")
def _function(code: int, a: float, b: float) -> tuple[float, float, float]:
    """The value of FUNCTIONS[code], and its derivatives by a and b."""
    if code < 3:
        sin, cos = math.sin(a), math.cos(a)
        return ((sin, cos, 0.0), (cos, -sin, 0.0), (sin / cos, 1 / (cos * cos), 0.0))[code]
    if code < 5:
        angle, slope = math.asin(a), 1 / math.sqrt(1 - a * a)
        return (angle, slope, 0.0) if code == 3 else (np.pi / 2 - angle, -slope, 0.0)
    if code == 5:
        return math.atan(a), 1 / (1 + a * a), 0.0
    if code < 8:
        return (math.exp(a), math.exp(a), 0.0) if code == 6 else (math.log(a), 1 / a, 0.0)
    if code < 11:
        return ((abs(a), np.sign(a), 0.0), (np.sign(a), 0.0, 0.0), (a / b, 1 / b, -a / b / b))[
            code - 8
        ]
    return a**b, b * a ** (b - 1), a**b * math.log(a) if a else 0.0
