"""The exact probabilities of a noisy circuit's outcomes, under Aer's noise model for the device.

The gates up to the last that depends on x make a state, rho(x). The measurement, carried back
through the others, is an effect E(y). Then P = Tr[E(y) rho(x)], so N events need 2 N evolutions and
one matrix product, not N^2 simulations. Both are kept as their 4^n real Pauli components, and each
gate, with its noise, as a Pauli transfer matrix.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import ParameterExpression, QuantumCircuit
from qiskit.quantum_info import PTM, SuperOp
from qiskit.transpiler import Target
from qiskit_aer.noise import QuantumError
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from hepqml._support.memory import fits_in_memory
from hepqml._support.threads import in_blocks
from hepqml.hardware.store import distinct
from hepqml.hardware.transpiling import acted_on

MAX_QUBITS = 10
BLOCK_CELLS = 1 << 17
ZERO = np.array([1.0, 0, 0, 1])  # |0><0| = (I + Z) / 2


class Gate(NamedTuple):
    axes: tuple[int, ...]  # its qubits among those in use, the most significant first
    matrix: np.ndarray  # of the gate and its noise; of the noise alone if there is an angle
    angle: ParameterExpression | None = None  # of an RZ that depends on the event


class Emulator:
    def __init__(self, circuit: QuantumCircuit, target: Target) -> None:
        steps = [(i, acted_on(circuit, i)) for i in circuit.data if i.name != "barrier"]
        axis = {qubit: n for n, qubit in enumerate(sorted({q for _, at in steps for q in at}))}
        noise, readout = noise_of({(i.name, at) for i, at in steps}, target)
        self.n_qubits, self.suitable = len(axis), len(axis) <= MAX_QUBITS
        self.readouts: dict[int, tuple[int, np.ndarray]] = {}  # by axis: its bit, and P(read|true)

        gates, fixed = [], {}
        for instruction, at in steps:
            axes = tuple(axis[qubit] for qubit in reversed(at))
            self.suitable &= not self.readouts.keys() & set(axes)
            after = noise.get((instruction.name, at), np.eye(4 ** len(at)))
            if instruction.name == "measure":
                bit = circuit.find_bit(instruction.clbits[0]).index
                self.readouts[axes[0]] = bit, readout.get(at[0], np.eye(2))
            elif instruction.is_parameterized():
                self.suitable &= instruction.name == "rz"
                gates.append(Gate(axes, after, instruction.params[0]))
            else:
                if (key := (instruction.name, *instruction.params)) not in fixed:
                    fixed[key] = PTM(instruction.operation).data.real
                gates.append(Gate(axes, after @ fixed[key]))
        self.first, self.second = halves(gates)
        self.suitable &= not any("y" in vectors(gate) for gate in self.first)
        self.has_y = any(parameter.vector.name == "y" for parameter in circuit.parameters)

    def fits(self, rows: np.ndarray, outcomes: list[str]) -> bool:
        effects = len(distinct(self._split(rows)[1])[0]) * len(outcomes)
        return fits_in_memory(2 * 8 * 4**self.n_qubits * effects)

    def probabilities(self, rows: np.ndarray, outcomes: list[str]) -> np.ndarray:
        """Return the probability of each outcome, for each row of parameters."""
        (xs, x_of), (ys, y_of) = map(distinct, self._split(rows))
        effects = np.empty((len(ys), len(outcomes), 4**self.n_qubits))
        backward = [g._replace(matrix=g.matrix.T) for g in reversed(self.second)]
        for number, outcome in enumerate(outcomes):
            self._evolve(self._effect(outcome), backward, ys, -1, effects[:, number].__setitem__)

        table, flat = (
            np.empty((len(xs), len(ys), len(outcomes))),
            effects.reshape(-1, 4**self.n_qubits),
        )

        def measure(block: slice, states: np.ndarray) -> None:
            table[block] = (states @ flat.T).reshape(table[block].shape)

        self._evolve([ZERO] * self.n_qubits, self.first, xs, 1, measure)
        return np.clip(table[x_of, y_of], 0, 1)

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(rows, [rows.shape[1] // 2 if self.has_y else rows.shape[1]])

    def _effect(self, outcome: str) -> list[np.ndarray]:
        """Return each qubit's operator for reading this outcome, with the readout error."""
        factors = [np.array([1.0, 0, 0, 0])] * self.n_qubits
        for axis, (bit, confusion) in self.readouts.items():
            if_zero, if_one = confusion[:, int(outcome[-1 - bit])]
            factors[axis] = np.array([if_zero + if_one, 0, 0, if_zero - if_one]) / 2
        return factors

    def _evolve(
        self, start: list[np.ndarray], gates: list[Gate], events: np.ndarray, sign: int, then: Any
    ) -> None:
        """Pass each block of events' final components to `then`. A sign of -1 goes backwards."""
        turns = [None if g.angle is None else sign * evaluated(g.angle, events) for g in gates]

        def evolve(block: slice) -> None:
            count = len(events[block])
            # One-qubit gates wait here, and join the next gate that touches the whole state.
            waiting = [np.eye(4)[None]] * self.n_qubits
            state = np.broadcast_to(reduce(np.multiply.outer, start), (count, *[4] * len(start)))
            for gate, angles in zip(gates, turns, strict=True):
                matrix = gate.matrix
                if angles is not None:
                    turn = rz_matrices(angles[block])
                    matrix = matrix @ turn if sign > 0 else turn @ matrix
                matrix = matrix @ reduce(kron, [waiting[axis] for axis in gate.axes])
                for axis in gate.axes:
                    waiting[axis] = matrix if len(gate.axes) == 1 else np.eye(4)[None]
                if len(gate.axes) > 1:
                    state = applied(matrix, gate.axes, state)
            for axis, matrix in enumerate(waiting):
                state = applied(matrix, (axis,), state)
            then(block, state.reshape(count, -1))

        size = 4**self.n_qubits
        in_blocks(evolve, len(events), max(1, BLOCK_CELLS // size), len(events) * size * len(gates))


def noise_of(
    used: set[tuple[str, tuple[int, ...]]], target: Target
) -> tuple[dict[Any, np.ndarray], dict[int, np.ndarray]]:
    """Return Aer's noise channel after each of these gates, and each qubit's readout matrix.

    Aer takes seconds to model a whole device, so it is given only the part in use.
    """
    part = Target(num_qubits=target.num_qubits, qubit_properties=target.qubit_properties)
    for name in {name for name, _ in used}:
        places = {at: target[name].get(at) for gate, at in used if gate == name}
        part.add_instruction(target.operation_from_name(name), places)
    errors = basic_device_gate_errors(target=part)
    channels = {(name, tuple(at)): transfer_matrix(e) for name, at, e in errors}
    return channels, {at[0]: e.probabilities for at, e in basic_device_readout_errors(target=part)}


def transfer_matrix(error: QuantumError) -> np.ndarray:
    """Convert each operation once; Aer's `to_quantumchannel` does it anew for every term."""
    known, total = {}, np.zeros((4**error.num_qubits,) * 2)
    for circuit, probability in zip(error.circuits, error.probabilities, strict=True):
        term = np.eye(len(total))
        for step in circuit.data:
            key = step.name, acted_on(circuit, step), np.array(step.params).tobytes()
            if key not in known:
                alone = circuit.copy_empty_like()
                alone.append(step)
                known[key] = PTM(SuperOp(alone)).data.real
            term = known[key] @ term
        total += probability * term
    return total


def halves(gates: list[Gate]) -> tuple[list[Gate], list[Gate]]:
    """Return the gates that depend on x or must come before one that does, and the rest."""
    first, second, bound = [], [], set[int]()
    for gate in reversed(gates):
        if "x" in vectors(gate) or bound & set(gate.axes):
            bound |= set(gate.axes)
            first.append(gate)
        else:
            second.append(gate)
    return first[::-1], second[::-1]


def vectors(gate: Gate) -> set[str]:
    return set() if gate.angle is None else {p.vector.name for p in gate.angle.parameters}


def evaluated(angle: ParameterExpression, events: np.ndarray) -> np.ndarray:
    parameters = list(angle.parameters)
    values = events[:, [parameter.index for parameter in parameters]].tolist()
    return np.array([angle.bind_all(dict(zip(parameters, row, strict=True))) for row in values])


def rz_matrices(angles: np.ndarray) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(angles), 1, 1))
    matrices[:, 1, 1] = matrices[:, 2, 2] = np.cos(angles)
    matrices[:, 2, 1], matrices[:, 1, 2] = np.sin(angles), -np.sin(angles)
    return matrices


def kron(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = left[:, :, None, :, None] * right[:, None, :, None, :]
    return product.reshape(len(product), left.shape[1] * right.shape[1], -1)


def applied(matrices: np.ndarray, axes: tuple[int, ...], states: np.ndarray) -> np.ndarray:
    places, front = [axis + 1 for axis in axes], range(1, len(axes) + 1)
    moved = np.moveaxis(states, places, front)
    result = matrices @ moved.reshape(len(moved), matrices.shape[-1], -1)
    return np.moveaxis(result.reshape(moved.shape), front, places)
