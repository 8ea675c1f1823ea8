"""From a Qiskit circuit to a list of gates, and back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Gate as QiskitGate
from qiskit.circuit import ParameterExpression, ParameterVector, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import TranspilerError
from qiskit.transpiler.passes import HighLevelSynthesis

from hepqml.errors import InputError
from hepqml.quantum.fusion import GATES
from hepqml.quantum.gates import Angle, Gate, GateList, amplitude_gates

STANDARD = get_standard_gate_name_mapping()
IGNORED = ("barrier", "delay", "id", "global_phase")
# NumPy's names for the operations in Qiskit's expressions. RSUB and its like swap the arguments.
BINARY = {"ADD": "add", "SUB": "subtract", "MUL": "multiply", "DIV": "divide", "POW": "power"}
UNARY = {"ASIN": "arcsin", "ACOS": "arccos", "ATAN": "arctan", "ABS": "absolute"}
UNARY |= {name: name.lower() for name in ("SIN", "COS", "TAN", "EXP", "LOG", "SIGN")}
FUNCTIONS = {name: getattr(np, name) for name in (BINARY | UNARY).values()}
FUNCTIONS["sign"] = lambda value: value.sign() if hasattr(value, "sign") else np.sign(value)


class Amplitudes(QiskitGate):
    """Turns |0...0> into its normalised parameters. Qiskit's own such gate takes only numbers."""

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__("amplitudes", max(1, (len(values) - 1).bit_length()), list(values))

    def _define(self) -> None:
        gates = amplitude_gates(tuple(range(self.num_qubits)), tuple(self.params))
        self.definition = _circuit(self.num_qubits, gates, {})


def from_qiskit(circuit: QuantumCircuit) -> GateList:
    """The vector "x" takes the features, and the other parameters are weights."""
    parameters = list(circuit.parameters)
    x = [p for p in parameters if hasattr(p, "vector") and p.vector.name == "x"]
    leaves = {p: ("x", p.index if x else k) for k, p in enumerate(x or parameters)}
    weights = [p for p in parameters if p not in leaves]
    leaves |= {p: ("w", k) for k, p in enumerate(weights)}
    if not parameters:
        raise InputError('the circuit has no parameter for the features; add a ParameterVector "x"')

    gates, measured = list[Gate](), set[int]()
    for name, qubits, angles in _unrolled(circuit, range(circuit.num_qubits)):
        if name == "measure":
            measured.update(qubits)
        elif measured.isdisjoint(qubits):
            gates.append((name, qubits, tuple(_angle(angle, leaves) for angle in angles)))
        else:
            raise InputError(
                f"the circuit has a mid-circuit measurement, of qubit {min(measured & {*qubits})}. "
                "Only unitary circuits can be used, with any measurements at the end"
            )
    n_features = len(x[0].vector) if x else len(parameters)
    # At 0, a weight that scales a feature would hide it, and many gradients would vanish.
    start = np.random.default_rng(0).normal(1, 0.1, len(weights)).round(3)
    return GateList(circuit.num_qubits, n_features, tuple(gates), tuple(start.tolist()))


def _unrolled(circuit: QuantumCircuit, places: Sequence[int]) -> Iterator[Gate]:
    """Replace each instruction by its definition, until the engine knows it."""
    place = dict(zip(circuit.qubits, places, strict=True))
    for step in circuit.data:
        name, qubits = step.name, tuple(place[qubit] for qubit in step.qubits)
        # A user's own gate may have any name, so the name alone does not decide.
        known = name in GATES and step.is_standard_gate()
        if known or name == "measure" or isinstance(step.operation, Amplitudes):
            yield name, qubits, tuple(step.params)
        elif step.is_control_flow() or name == "reset":
            raise InputError(
                f'the circuit has the instruction "{name}", which is no unitary gate. '
                "Only unitary circuits can be used"
            )
        elif name not in IGNORED or getattr(step.operation, "definition", None):
            yield from _unrolled(_definition(step.operation), qubits)


def _definition(operation: Any) -> QuantumCircuit:
    """A Clifford, a permutation or an annotated operation has none, and must be synthesised."""
    try:
        if (definition := getattr(operation, "definition", None)) is not None:
            return definition
        alone = QuantumCircuit(operation.num_qubits, operation.num_clbits)
        alone.append(operation, alone.qubits, alone.clbits)
        definition = HighLevelSynthesis(basis_gates=[*STANDARD], qubits_initially_zero=False)(alone)
        if definition != alone:
            return definition
    except (TranspilerError, TypeError):
        pass
    raise InputError(
        f'the circuit has the instruction "{operation.name}", which Qiskit cannot turn into gates'
    )


def _angle(value: Any, leaves: dict[Any, Angle]) -> Angle:
    """Qiskit's QPY format lists an expression's operations in reverse Polish notation."""
    if isinstance(value, ParameterExpression) and value.parameters:
        # 0 * a + b is also a symbol, whose parameters still include a.
        if value.is_symbol() and len(value.parameters) == 1:
            return leaves[next(iter(value.parameters))]
        stack = list[Angle]()
        for step in value._qpy_replay:
            stack += [_angle(term, leaves) for term in (step.lhs, step.rhs) if term is not None]
            code = str(step.op).removeprefix("OpCode.")
            if code in UNARY:
                stack[-1] = UNARY[code], stack[-1]
            elif code in BINARY:
                stack[-2:] = [(BINARY[code], *stack[-2:])]
            elif code != "CONJ":
                stack[-2:] = [(BINARY[code.removeprefix("R")], stack[-1], stack[-2])]
        return stack.pop()
    if (number := complex(value)).imag:
        raise InputError(f"angles must be real, but one holds the number {number}")
    return number.real


def to_qiskit(gates: GateList, bind: bool) -> QuantumCircuit:
    """The features become the vector "x". The weights are bound, or become the vector "w"."""
    x = ParameterVector("x", gates.n_features)
    w = ParameterVector("w", 0 if bind else len(gates.weights))
    circuit = _circuit(gates.n_qubits, gates.gates, {"x": x, "w": gates.weights if bind else w})
    return keep_parameters(circuit, [*x, *w])


def keep_parameters(circuit: QuantumCircuit, parameters: list[Any]) -> QuantumCircuit:
    """A parameter that no gate uses must still keep its place in Qiskit's order."""
    used = set(circuit.parameters)
    circuit.global_phase += sum(0 * parameter for parameter in parameters if parameter not in used)
    return circuit


def _circuit(n_qubits: int, gates: Sequence[Gate], leaves: dict[str, Any]) -> QuantumCircuit:
    circuit, known = QuantumCircuit(n_qubits), dict[int, Any]()

    def value(angle: Angle) -> Any:
        if not isinstance(angle, tuple):
            return angle
        name, *arguments = angle
        if name in leaves:
            return leaves[name][arguments[0]]
        if id(angle) not in known:  # terms are shared among the angles
            known[id(angle)] = FUNCTIONS[name](*map(value, arguments))
        return known[id(angle)]

    for name, qubits, angles in gates:
        values = list(map(value, angles))
        gate = Amplitudes(values) if name == "amplitudes" else STANDARD[name].base_class(*values)
        circuit.append(gate, qubits, copy=False)
    return circuit
