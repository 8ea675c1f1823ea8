"""A circuit as instructions for the engine, arranged so that they touch few amplitudes.

A CNOT only relabels the basis states, so it moves nothing. Instead each qubit has a mask, whose
parity with an amplitude's position is the qubit's value there, and a flip, which leads to the
position with the other value. Qubits join the state as late as they can, and each doubles it.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import isfinite
from typing import Any

import numpy as np

from hepqml._support.threads import in_blocks
from hepqml.errors import InputError
from hepqml.quantum import engine
from hepqml.quantum.engine import APPLY, BUTTERFLY, GATE, TERM, Code
from hepqml.quantum.fusion import Measured, fused
from hepqml.quantum.gates import GateList
from hepqml.quantum.lanes import LANES
from hepqml.quantum.tape import ONE, ZERO

MAX_QUBITS = 40  # past which no machine holds a whole state


class Program:
    """`measured` is as in `fused`. Only a `differentiable` program has a gradient."""

    def __init__(self, circuit: GateList, measured: Measured, differentiable: bool) -> None:
        self.tape, self.steps = fused(circuit, measured)
        by_coupling = sorted(self.steps, key=lambda step: len(step.qubits) == 1)
        order = dict.fromkeys(qubit for step in by_coupling for qubit in step.qubits)
        self.masks = {qubit: 1 << place for place, qubit in enumerate(order)}
        self.flips, self.n_qubits, self.size = dict(self.masks), len(order), 1 << len(order)
        self.instructions = [] if len(order) > MAX_QUBITS else [*self._instructions(differentiable)]
        # In nanoseconds for an event, and bytes for a thread.
        self.cost = len(self.tape.rows) + sum(row[1] for row in self.instructions) // 2 + self.size
        self.scratch_bytes = 32 * LANES * (len(self.tape.rows) + self.size)

    def _instructions(self, differentiable: bool) -> Iterator[tuple[int, ...]]:
        masks, flips, phases, size = self.masks, self.flips, dict[int, int](), 1
        reach, scheduled = dict(masks), []
        for step in self.steps:  # a step needs the qubits of all the steps that it waits for
            highest = max(reach[qubit] for qubit in step.qubits)
            reach.update(dict.fromkeys(step.qubits, highest))
            scheduled.append((2 * highest, step))

        for new_size, step in sorted(scheduled, key=lambda item: item[0]):
            first, last = step.qubits[0], step.qubits[-1]
            mask = masks[first] ^ masks[last] or masks[first]
            if not step.rotations:
                masks[last], flips[first] = mask, flips[first] ^ flips[last]
            elif step.diagonal and not differentiable:
                phases[mask] = self.tape.rotated((phases.get(mask, ONE), ZERO), step.rotations)[0]
            else:
                if any((other & flips[first]).bit_count() % 2 for other in phases):
                    yield from _diagonal(phases, size)  # they do not commute with this gate
                    phases = {}
                entries = self.tape.rotated((ONE, ZERO), step.rotations)
                yield GATE, new_size, *entries, mask, flips[first]
            size = new_size
        yield from _diagonal(phases, size)

    @cached_property
    def code(self) -> Code:
        state, instructions = len(self.tape.rows) + np.arange(self.size), self.instructions
        return Code(
            *self.tape.arrays(), state, np.array(instructions, int).reshape(-1, 6), self.size
        )

    def bits(self, qubit: int) -> np.ndarray:
        """The value of this qubit at each position of a state."""
        return np.bitwise_count(np.arange(self.size) & self.masks.get(qubit, 0)) % 2.0

    def states(self, X: np.ndarray, weights: Any) -> np.ndarray:
        """Return the real and imaginary parts of the states, of shape (events, 2, size)."""
        return evaluate(self.code, X, weights, np.empty((len(X), 2, self.size)))

    def gradient(self, X: Any, weights: np.ndarray, states: Any, slopes: Any) -> np.ndarray:
        """Return a loss's gradient, from its derivative by each part of the states."""
        flat = engine.gradient(self.code, _plain(X), weights.reshape(1, -1), states, slopes)
        return flat.reshape(weights.shape)  # type: ignore[no-any-return]

    def expectations(
        self, X: Any, weights: Any, outcomes: Any, loss: Any = None
    ) -> tuple[Any, Any]:
        """Return each event's mean outcome m, and the gradient of sum(a m + b m^2 / 2).

        `outcomes` has one number for each position, and `loss` has a row (a, b) for each event.
        """
        if [X.shape[1], weights.size] != [len(leaves) for leaves in self.tape.leaves.values()]:
            raise InputError("the number of features or weights differs from the circuit's")
        X, block = _plain(X), 8 * (1 + 25_000 // (self.cost + 100))
        means, parts = np.empty(len(X)), np.empty((-(-len(X) // block), weights.size))

        def fill(rows: slice) -> None:
            factors = np.empty((0, 2)) if loss is None else loss[rows]
            parts[rows.start // block] = engine.expectations(
                self.code, X[rows], weights.reshape(1, -1), outcomes, factors, means[rows]
            )

        in_blocks(fill, len(X), block, len(X) * self.cost * (1 if loss is None else 4))
        # A fixed order of summing keeps the result the same with any number of threads.
        slope = parts.sum(axis=0).reshape(weights.shape)
        require_finite(means.sum() + slope.sum())
        return means, slope


def compiled(circuit: GateList, measured: Measured = None, differentiable: bool = False) -> Program:
    """Return the circuit's program, which is kept for later calls with any weights."""
    return _compiled(circuit.without_weights(), measured, differentiable)


_compiled = lru_cache(maxsize=64)(Program)


def evaluate(code: Code, X: np.ndarray, weights: Any, out: np.ndarray) -> np.ndarray:
    """Run the engine, and return the wanted registers or amplitudes of each event in `out`."""
    engine.values(code, _plain(X), np.asarray(weights, float).reshape(1, -1), out)
    return out


def _plain(X: np.ndarray) -> np.ndarray:
    """Numba would compile the engine again for an array that is read-only or in another order."""
    return X if X.flags.carray else X.copy()


def require_finite(total: float) -> None:
    if not isfinite(total):
        raise InputError(
            "an angle of the circuit is not a finite number for some events. Look for a division "
            "by zero, a value outside the range of a function, or amplitudes that are all zero"
        )


def gate_angles(circuit: GateList, X: np.ndarray) -> np.ndarray:
    """Return the angle of each rotation for each event, finite or not, without making a state."""
    tape, steps = fused(circuit, range(circuit.n_qubits))
    angles = np.array([ZERO] + [angle for step in steps for _, angle in step.rotations])
    values = np.empty((len(X), 2, len(angles)))
    return evaluate(Code(*tape.arrays(), angles), X, circuit.weights, values)[:, 0]


def bandwidths(circuit: GateList, X: np.ndarray) -> np.ndarray:
    """Return the factor, 1 at most, by which the circuit shrinks each column to make its angles."""
    low, high = np.quantile(X, [0.05, 0.95], axis=0)
    probes: Any = np.where(np.eye(len(low) + 1, len(low), dtype=bool), low, high)
    angles = gate_angles(circuit, probes)  # each column is lowered in turn, and then none
    turned = abs(angles[:-1] - angles[-1]).max(axis=1)
    return np.divide(turned, high - low, out=np.ones(len(low)), where=turned < high - low)


def _diagonal(phases: dict[int, int], size: int) -> Iterator[tuple[int, ...]]:
    """Multiply by each phase where its mask has even parity, and by its conjugate elsewhere."""
    if len(phases) < 3:
        yield from ((GATE, size, phase, ZERO, mask, mask & -mask) for mask, phase in phases.items())
    else:
        yield from _table(phases, 0)
        yield APPLY, size, _span(phases) - 1, 0, 0, 0


def _table(phases: dict[int, int], at: int) -> Iterator[tuple[int, ...]]:
    """Tabulate their product: by one butterfly, from the masks without and with the highest bit."""
    if half := _span(phases) // 2:
        low = {mask: phase for mask, phase in phases.items() if mask < half}
        high = {mask - half: phase for mask, phase in phases.items() if mask >= half}
        yield from _table(low, at)
        yield from _table(high, at + half)
        yield BUTTERFLY, half, _span(low) - 1, _span(high) - 1, at, 0
    else:
        yield TERM, 1, phases.get(0, ONE), 0, at, 0


def _span(phases: dict[int, int]) -> int:
    """The positions after which their product repeats."""
    return 1 << max(phases, default=0).bit_length()
