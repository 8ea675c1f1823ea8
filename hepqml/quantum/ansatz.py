"""The classifier's circuit, of Salgado and Felgueiras, section 2. All else starts from this."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from pennylane import QNode
    from qiskit import QuantumCircuit

Coupling = Literal["ring", "none"]


@dataclass(frozen=True)
class Ansatz:
    n_qubits: int
    n_layers: int
    entanglement: Coupling = "ring"

    @property
    def cnots(self) -> list[tuple[int, int]]:
        """The control and target of each CNOT in a layer (Algorithm 1)."""
        n = self.n_qubits
        if self.entanglement == "none" or n == 1:
            return []
        return [(1, 0)] if n == 2 else [(qubit, (qubit + 1) % n) for qubit in range(n)]

    @property
    def measured(self) -> range:
        """The score is the mean <Z> of these. Without CNOTs the first would see one feature."""
        return range(self.n_qubits if self.entanglement == "none" else 1)

    def gates(self, x: Any, weights: Any) -> Iterator[tuple[str, Any, tuple[int, ...]]]:
        """Each gate's name in PennyLane, its angles and its qubits."""
        for qubit in range(self.n_qubits):
            yield "RX", [x[..., qubit]], (qubit,)
        for layer in weights:
            yield from (("Rot", angles, (qubit,)) for qubit, angles in enumerate(layer))
            yield from (("CNOT", [], pair) for pair in self.cnots)

    def qnode(self) -> "QNode":
        """The score as a PennyLane function of (x, weights)."""
        import pennylane as qml

        def score(x: Any, weights: Any) -> Any:
            for name, angles, wires in self.gates(x, weights):
                getattr(qml, name)(*angles, wires=wires)
            zs = [qml.Z(qubit) for qubit in self.measured]
            return qml.expval(zs[0] if len(zs) == 1 else qml.sum(*zs) / len(zs))

        return qml.QNode(score, qml.device("default.qubit", wires=self.n_qubits))

    def circuit(self, weights: np.ndarray) -> "QuantumCircuit":
        """The Qiskit circuit with these weights, one parameter per feature, and no measurement."""
        from qiskit.circuit import ParameterVector, QuantumCircuit

        circuit = QuantumCircuit(self.n_qubits)
        x = np.array(list(ParameterVector("x", self.n_qubits)), dtype=object)
        for name, angles, qubits in self.gates(x, weights):
            if name == "RX":
                circuit.rx(angles[0].item(), *qubits)
            elif name == "Rot":  # RZ(omega) RY(theta) RZ(phi), which is U up to a phase
                phi, theta, omega = angles
                circuit.u(theta, omega, phi, *qubits)
            else:
                circuit.cx(*qubits)
        return circuit

    @cached_property
    def slots(self) -> np.ndarray:
        """Where each basis state's amplitude lies before each layer, and after the last.

        CNOTs only relabel basis states, so no amplitude need move. Qubit 0 is the lowest bit.
        """
        images = np.arange(2**self.n_qubits)
        for control, target in self.cnots:
            images ^= (images >> control & 1) << target
        slots, sources = [np.arange(len(images))], np.argsort(images)
        for _ in range(self.n_layers):
            slots.append(slots[-1][sources])
        return np.array(slots)

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The score of each basis state."""
        bits = np.arange(2**self.n_qubits)[:, None] >> np.array(self.measured) & 1
        return 1 - 2 * bits.mean(axis=1)
