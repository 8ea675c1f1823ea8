"""From a PennyLane function to a Qiskit circuit, by calling it once with symbols for numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
from autoray import register_backend
from numpy.lib.mixins import NDArrayOperatorsMixin
from qiskit.circuit import ParameterVector, QuantumCircuit

from hepqml.errors import InputError
from hepqml.quantum.qiskit_circuits import FUNCTIONS, Amplitudes, keep_parameters

NAMES = {"RX": "rx", "RY": "ry", "RZ": "rz", "PhaseShift": "p", "Hadamard": "h", "PauliX": "x"}
NAMES |= {"CNOT": "cx", "CZ": "cz", "IsingZZ": "rzz"}
UFUNCS: dict[str, Callable[..., Any]] = FUNCTIONS | {
    "conjugate": lambda a: a,
    "negative": lambda a: -a,
    "square": lambda a: a * a,
    "sqrt": lambda a: a**0.5,
    "tanh": lambda a: a.sign() * (2 / (1 + (-2 * abs(a)).exp()) - 1),
    "log1p": lambda a: (1 + a).log(),
}


class Symbol(NDArrayOperatorsMixin):
    """A Qiskit expression that NumPy and PennyLane take for a number, and that refuses a test."""

    def __init__(self, expression: Any) -> None:
        self.expression = expression

    def __array_ufunc__(self, ufunc: np.ufunc, _method: str, *inputs: Any, **_: Any) -> Any:
        if any(np.ndim(term) for term in inputs):
            return ufunc(*(np.array(term, object) for term in inputs))
        if ufunc.__name__ not in UFUNCS:
            raise InputError(f"a circuit cannot apply {ufunc.__name__} to a feature or a weight")
        return Symbol(UFUNCS[ufunc.__name__](*map(_value, inputs)))

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: Any) -> Any:
        """A symbol is close to no number, so that AmplitudeEmbedding normalises it."""
        return function is not np.allclose and function._implementation(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """For an array of objects, NumPy calls the method that has the function's name."""
        if isinstance(ufunc := getattr(np, name, None), np.ufunc):
            return lambda *others: ufunc(self, *others)
        raise AttributeError(name)

    def __float__(self) -> float:
        raise InputError(
            "the function tests a feature or a weight, or turns it into a plain number. Its gates "
            "must be the same for every event, and its arithmetic must be NumPy's"
        )

    __bool__ = __int__ = __float__  # type: ignore[assignment]


register_backend(Symbol, "numpy")  # for qml.math


def traced(function: Any, n_features: int, weights_shape: Any) -> QuantumCircuit:
    shapes = {"x": n_features} | ({} if weights_shape is None else {"w": weights_shape})
    arguments, parameters = [np.empty(shape, object) for shape in shapes.values()], []
    for name, array in zip(shapes, arguments, strict=True):
        parameters += (vector := ParameterVector(name, array.size))
        array.flat[:] = list(map(Symbol, vector))
    is_qnode = isinstance(function, qml.QNode)
    script = qml.tape.make_qscript(function.func if is_qnode else function)(*arguments)

    # Wires that are numbers keep them. Others follow the device's order, or their first use.
    wires = list((is_qnode and function.device.wires) or script.wires)
    if all(isinstance(wire, int | np.integer) and wire >= 0 for wire in wires):
        wires = list(range(max(wires, default=0) + 1))
    return keep_parameters(_circuit(script.operations, wires), parameters)


def _circuit(operations: list[Any], wires: list[Any]) -> QuantumCircuit:
    circuit, waiting = QuantumCircuit(len(wires)), operations[::-1]
    while waiting:
        operation = waiting.pop()
        qubits = [wires.index(wire) for wire in operation.wires]
        if operation.name in NAMES:
            getattr(circuit, NAMES[operation.name])(*map(_value, operation.data), *qubits)
        elif isinstance(operation, qml.GlobalPhase):  # it matters under a control
            circuit.global_phase -= _value(operation.data[0])
        elif isinstance(operation, qml.StatePrep) and operation.data[0].dtype == object:
            circuit.append(Amplitudes(list(map(_value, operation.data[0]))), qubits[::-1])
        elif operation.name.startswith("C(") and operation.base.wires:  # PennyLane needs numbers
            base = _circuit([operation.base], list(operation.base.wires)).to_gate()
            state = "".join(str(int(value)) for value in reversed(operation.control_values))
            circuit.append(base.control(len(state), ctrl_state=state, annotated=False), qubits)
        elif operation.has_decomposition:
            waiting += reversed(operation.decomposition())
        else:
            raise InputError(
                f"the circuit has the operation {operation.name}, which is a mid-circuit "
                "measurement or a noise channel, or has no decomposition into gates"
            )
    return circuit


def _value(term: Any) -> Any:
    if (term := np.asarray(term, object).item()) is NotImplemented:
        raise InputError("the function's constants must come from numpy, not from pennylane.numpy")
    return term.expression if isinstance(term, Symbol) else np.asarray(term).item()
