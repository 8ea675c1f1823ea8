"""The arithmetic from features and weights to the entries of the gates, and its derivative.

It is recorded once, as a tape of instructions that each fill one register. Compiled functions then
run the tape on LANES events at a time, forwards for the values and backwards for the gradient.
"""

import math
from typing import Any

import numpy as np

from hepqml._support.jit import helper, inlined
from hepqml.quantum.gates import Angle
from hepqml.quantum.lanes import LANES, conj, numbers, rounded, spread, times

FUNCTIONS = ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "absolute", "sign"]
FUNCTIONS += ["divide", "power"]
# The instructions beside those. HALF_COS fills the next register, a HALF_SIN, as well.
CONSTANT, FEATURE, WEIGHT, MULTIPLY_ADD, HALF_COS, HALF_SIN = range(-6, 0)
ON_EVENT, ON_WEIGHTS = 1, 2  # what a register depends on
ZERO, ONE = 0, 1  # the registers of those constants
# The Taylor coefficients of cos(r) and sin(r) / r, which are exact to 1e-18 up to pi / 2.
TAYLOR = np.array([(-1) ** (k // 2) / math.factorial(k) for k in range(24)]).reshape(-1, 2)

Vector = tuple[int, int]  # the registers of one qubit's two amplitudes


class Tape:
    """Each method records what it needs, unless that is recorded already, and returns registers."""

    def __init__(self, n_features: int, n_weights: int) -> None:
        self.registers: dict[tuple[Any, ...], int] = {}
        self.rows: list[tuple[int, ...]] = []  # the instruction, three operands, the dependence
        self.constants: dict[complex, int] = {}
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
        index = self.constants.setdefault(value, len(self.constants))
        return self._record(CONSTANT, index, ZERO, ZERO, 0)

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

    def transformed(self, vector: Vector, columns: tuple[Vector, ...]) -> Vector:
        (u, v), ((a, c), (b, d)), add = vector, columns, self.multiply_add
        return add(a, u, add(b, v)), add(c, u, add(d, v))

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows that are the same for all events, the other rows, and the constants."""
        rows = np.c_[self.rows, np.arange(len(self.rows))]  # each ends with its own register
        varies = rows[:, 4] & ON_EVENT > 0
        return rows[~varies], rows[varies], np.array(list(self.constants), complex)


@helper
def run(rows: np.ndarray, constants: np.ndarray, values: np.ndarray, room: np.ndarray) -> None:
    """Fill these rows' registers. `values` holds up to LANES events, or the weights as one row."""
    parts = numbers(room)
    for n in range(len(rows)):
        code, a, b, c, _, out = unpack(rows, n)
        if code == MULTIPLY_ADD:
            room[out] = room[a] * room[b] + room[c]
        elif code == HALF_COS:
            phase = _half_phase(room[a])
            room[out], room[out + 1] = phase @ spread(1, 0), phase * spread(0, -1) @ spread(1, 0)
        elif code == CONSTANT:
            room[out] = spread(constants[a].real, constants[a].imag)
        elif code in (FEATURE, WEIGHT):
            for lane in range(LANES):
                parts[out, 0, lane] = values[min(lane, len(values) - 1), a]
        elif code != HALF_SIN:
            for lane in range(LANES):
                parts[out, 0, lane] = _function(code, parts[a, 0, lane], parts[b, 0, lane])[0]


@helper
def run_backwards(rows: np.ndarray, room: np.ndarray, slopes: np.ndarray, gradient: Any) -> None:
    """Pass the derivative by each of these rows' registers to its operands, and then clear it.

    A derivative is held as d/dRe + i d/dIm. For a real register, only its real part counts.
    """
    parts, slope_parts = numbers(room), numbers(slopes)
    for n in range(len(rows) - 1, -1, -1):
        code, a, b, c, dependence, out = unpack(rows, n)
        if not dependence & ON_WEIGHTS:
            continue
        if code == MULTIPLY_ADD:
            slopes[a] += slopes[out] * conj(room[b])
            slopes[b] += slopes[out] * conj(room[a])
            slopes[c] += slopes[out]
        elif code == HALF_COS:
            slopes[a] += times(slopes[out] @ room[out + 1], -0.5)
        elif code == HALF_SIN:
            slopes[a] += times(slopes[out] @ room[out - 1], 0.5)
        elif code == WEIGHT:
            for lane in range(LANES):
                gradient[a] += slope_parts[out, 0, lane]
        else:
            for lane in range(LANES):
                _, by_a, by_b = _function(code, parts[a, 0, lane], parts[b, 0, lane])
                slope_parts[a, 0, lane] += slope_parts[out, 0, lane] * by_a
                slope_parts[b, 0, lane] += slope_parts[out, 0, lane] * by_b
        slopes[out] = spread(0, 0)


@helper
def unpack(rows: np.ndarray, n: int) -> tuple[Any, ...]:
    return rows[n, 0], rows[n, 1], rows[n, 2], rows[n, 3], rows[n, 4], rows[n, 5]


@inlined
def _half_phase(angle: Any) -> Any:
    """exp(i angle / 2), as the square of a Taylor series. The C library would take lane by lane."""
    quarter = angle * spread(0.25, 0.25)  # in both parts, for the cosine and the sine
    r = quarter + times(rounded(times(quarter, 1 / np.pi)), -np.pi)
    series = spread(0, 0)
    for k in range(len(TAYLOR) - 1, -1, -1):
        series = series @ (r @ r) + spread(TAYLOR[k, 0], TAYLOR[k, 1])
    root = series @ (r @ spread(0, 1) + spread(1, 0))
    return root * root


@helper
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
    if code < 10:
        return (abs(a), np.sign(a), 0.0) if code == 8 else (np.sign(a), 0.0, 0.0)
    if code == 10:
        return a / b, 1 / b, -a / b / b
    return a**b, b * a ** (b - 1), a**b * math.log(a) if a else 0.0
