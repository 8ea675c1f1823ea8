"""Any list of gates, reduced to as few as possible of three kinds of step.

The steps are a run of rotations on one qubit, a CNOT, and a ZZ rotation. Global phases are dropped.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from math import pi
from typing import Any, NamedTuple

from hepqml.quantum.gates import Gate, GateList, amplitude_gates
from hepqml.quantum.tape import ON_EVENT, Tape

# The gates that need not be unrolled. Those on one qubit give the axis and angle of each rotation.
ROTATIONS: dict[str, Callable[..., list[tuple[str, Any]]]] = {
    "h": lambda: [("z", pi), ("y", pi / 2)],
    "x": lambda: [("x", pi)],
    "p": lambda angle: [("z", angle)],
    "rx": lambda angle: [("x", angle)],
    "ry": lambda angle: [("y", angle)],
    "rz": lambda angle: [("z", angle)],
    "u": lambda theta, phi, lam: [("z", lam), ("y", theta), ("z", phi)],
}
GATES = (*ROTATIONS, "cx", "cz", "rzz")
Measured = range | tuple[int, ...] | None


class Step(NamedTuple):
    qubits: tuple[int, ...]
    rotations: list[tuple[str, int]]  # axes, and the registers of their angles; none for a CNOT

    @property
    def diagonal(self) -> bool:
        return {axis for axis, _ in self.rotations} == {"z"}


def fused(circuit: GateList, measured: Measured) -> tuple[Tape, list[Step]]:
    """Return the steps that affect the measured qubits, or with None the overlap of two events."""
    tape = Tape(circuit.n_features, len(circuit.weights))
    steps, history = dict[int, Step](), defaultdict[int, list[int]](list)
    for number, step in enumerate(_steps(circuit.gates, tape)):
        first, last = history[step.qubits[0]], history[step.qubits[-1]]
        previous = steps[last[-1]] if last else Step((), [])
        alone = len(previous.qubits) == 1
        repeated = len(last) > 1 and first[-1:] == [last[-2]] and steps[last[-2]] == step
        if alone and len(step.qubits) == 1:
            previous.rotations.extend(step.rotations)
        elif alone and previous.diagonal and repeated and not step.rotations:
            steps[first[-1]] = Step(step.qubits, steps.pop(last.pop()).rotations)  # CX RZ CX is RZZ
        else:
            steps[number] = step
            for qubit in step.qubits:
                history[qubit].append(number)

    # A gate outside the light cone changes nothing. In an overlap, a fixed last gate cancels.
    kept, cone = [], set(measured or ())
    for step in reversed(steps.values()):
        varies = any(tape.rows[angle][4] & ON_EVENT for _, angle in step.rotations)
        if cone.intersection(step.qubits) or (measured is None and varies):
            kept.append(step)
            cone.update(step.qubits)
    return tape, kept[::-1]


def _steps(gates: Iterable[Gate], tape: Tape) -> Iterator[Step]:
    for name, qubits, angles in gates:
        if name == "amplitudes":
            yield from _steps(amplitude_gates(qubits, angles), tape)
        elif name == "cz":
            quarters = [("rz", (qubit,), (pi / 2,)) for qubit in qubits]
            yield from _steps([*quarters, ("rzz", qubits, (-pi / 2,))], tape)
        elif name == "cx":
            yield Step(qubits, [])
        else:
            turns = ROTATIONS["rz" if name == "rzz" else name](*angles)
            if rotations := [(axis, tape.angle(angle)) for axis, angle in turns if angle != 0]:
                yield Step(qubits, rotations)
