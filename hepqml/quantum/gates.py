"""The plain list of gates that stands for any circuit in simulation, saved models and job tags."""

import json
import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hepqml.errors import InputError

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

# A number, a feature ("x", index), a weight ("w", index), or a NumPy function's name and its
# arguments, as in ("multiply", 2.0, ("x", 0)).
Angle = Any
Gate = tuple[str, tuple[int, ...], tuple[Angle, ...]]  # its name in Qiskit, qubits and angles
EXPECTED = (
    "expected a Qiskit circuit (hepqml.circuits.from_pennylane makes one), or a function of the "
    "number of features that returns one"
)


@dataclass(frozen=True)
class GateList:
    """A circuit as numbers and names alone, with the present values of its weights."""

    n_qubits: int
    n_features: int
    gates: tuple[Gate, ...]
    weights: tuple[float, ...] = ()

    measured = range(1)  # a classifier's score is <Z> of the first qubit

    def gate_list(self) -> Self:
        """Return itself, as `FeatureMap` and `Ansatz` return theirs."""
        return self

    def with_weights(self, weights: ArrayLike) -> Self:
        values = np.ravel(weights).astype(float)
        if len(values) != len(self.weights):
            raise InputError(f"the circuit has {len(self.weights)} weights, not {len(values)}")
        if not np.isfinite(values).all():
            raise InputError("the circuit's weights must be finite numbers")
        return replace(self, weights=tuple(values.tolist()))

    def without_weights(self) -> Self:
        return replace(self, weights=(0.0,) * len(self.weights))

    def circuit(self, weights: ArrayLike | None = None) -> "QuantumCircuit":
        """Return the Qiskit circuit with its weights bound, and the features as the vector "x"."""
        from hepqml.quantum.qiskit_circuits import to_qiskit

        return to_qiskit(self if weights is None else self.with_weights(weights), bind=True)

    def __getstate__(self) -> dict[str, str]:
        """One string, because skops would store every number as an object of its own."""
        return {"json": json.dumps(vars(self))}

    def __setstate__(self, state: dict[str, str]) -> None:
        vars(self).update({key: _tuples(item) for key, item in json.loads(state["json"]).items()})


def _tuples(item: Any) -> Any:
    return tuple(map(_tuples, item)) if isinstance(item, list) else item


def is_circuit(candidate: Any) -> bool:
    """Whether this is a Qiskit circuit or a `GateList`. It does not load Qiskit."""
    qiskit_circuit = getattr(sys.modules.get("qiskit"), "QuantumCircuit", GateList)
    return isinstance(candidate, (GateList, qiskit_circuit))


def gate_list(circuit: Any, n_features: int | None = None) -> GateList:
    """Return the gates of a circuit, or of a function's circuit for this number of features."""
    # A QNode, which has a device, and a kernel can be called too.
    if callable(circuit) and not (hasattr(circuit, "device") or hasattr(circuit, "get_params")):
        try:
            circuit = circuit(n_features)
        except (TypeError, IndexError) as error:
            raise InputError(f"{EXPECTED}, but given {n_features} it raised {error!r}") from error
    if not is_circuit(circuit):
        raise InputError(f"{EXPECTED}, but got {type(circuit).__name__}")
    if not isinstance(circuit, GateList):
        from hepqml.quantum.qiskit_circuits import from_qiskit

        circuit = from_qiskit(circuit)
    if n_features not in (None, circuit.n_features):
        raise InputError(
            f"the circuit takes {circuit.n_features} features, but the events have {n_features}. "
            'Its features are the ParameterVector "x", or all its parameters if it has no "x"'
        )
    return circuit  # type: ignore[no-any-return]


def amplitude_gates(qubits: tuple[int, ...], values: tuple[Angle, ...]) -> list[Gate]:
    """Return the gates that turn |0...0> into the normalised values, padded with zeros.

    They are the uniformly controlled rotations of Möttönen et al. (quant-ph/0407010). A branch's
    angle divides its norm between its two halves.
    """
    signed: list[Angle] = [*values, *[0.0] * (2 ** len(qubits) - len(values))]
    squares, gates = [("multiply", value, value) for value in signed], list[Gate]()
    for level, target in enumerate(qubits):
        squares = [("add", *pair) for pair in zip(squares[::2], squares[1::2], strict=True)]
        norms, controls = [("power", square, 0.5) for square in squares], qubits[level + 1 :]
        # A branch without amplitude may take any angle. A whole event of zeros has no state.
        divisors = [("add", norm, _is_zero(norm)) for norm in norms] if controls else norms
        angles = list(map(_polar_angle, signed[::2], signed[1::2], divisors))
        for bit in range(len(controls)):  # the Walsh-Hadamard transform
            angles = [
                (
                    "subtract" if k >> bit & 1 else "add",
                    angles[k & ~(1 << bit)],
                    angles[k | 1 << bit],
                )
                for k in range(len(angles))
            ]
        layer = list[Gate]()
        for k in range(len(angles)):  # in the order of the Gray code
            layer.append(("ry", (target,), (("multiply", 2 / len(angles), angles[k ^ k >> 1]),)))
            changed = min((k ^ k + 1).bit_length(), len(controls)) - 1
            layer += [("cx", (controls[changed], target), ())] if controls else []
        signed, gates = norms, layer + gates
    return gates


def _polar_angle(x: Angle, y: Angle, radius: Angle) -> Angle:
    """arctan2(y, x) by the half-angle formula, since Qiskit's expressions have no arctan2."""
    half = ("arctan", ("divide", x, ("add", radius, ("absolute", y))))
    side = ("add", ("sign", y), _is_zero(y))
    return ("multiply", side, ("subtract", np.pi / 2, ("multiply", 2.0, half)))


def _is_zero(value: Angle) -> Angle:
    return ("subtract", 1.0, ("absolute", ("sign", value)))
