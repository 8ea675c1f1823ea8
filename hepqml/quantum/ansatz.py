"""The classifier's circuit, of Salgado and Felgueiras, section 2. All else starts from this."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hepqml.quantum.gates import Gate, GateList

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
    def n_features(self) -> int:
        return self.n_qubits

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

    @lru_cache(maxsize=64)  # noqa: B019, for an Ansatz is three small values
    def gate_list(self) -> GateList:
        """Its weights are the angles (phi, theta, omega) of each Rot, by layer and qubit."""
        n = self.n_qubits
        gates: list[Gate] = [("rx", (qubit,), (("x", qubit),)) for qubit in range(n)]
        for layer in range(self.n_layers):
            for qubit in range(n):
                phi, theta, omega = (("w", 3 * (layer * n + qubit) + k) for k in range(3))
                gates.append(("u", (qubit,), (theta, omega, phi)))  # RZ(omega) RY(theta) RZ(phi)
            gates += [("cx", pair, ()) for pair in self.cnots]
        return GateList(n, n, tuple(gates), (0.0,) * 3 * n * self.n_layers)

    def circuit(self, weights: np.ndarray) -> "QuantumCircuit":
        """The Qiskit circuit with these weights, one parameter per feature, and no measurement."""
        return self.gate_list().circuit(weights)

    def qnode(self) -> "QNode":
        """The score as a PennyLane function of (x, weights)."""
        import pennylane as qml

        def score(x: Any, weights: Any) -> Any:
            for qubit in range(self.n_qubits):
                qml.RX(x[..., qubit], qubit)
            for layer in weights:
                for qubit, angles in enumerate(layer):
                    qml.Rot(*angles, wires=qubit)
                for pair in self.cnots:
                    qml.CNOT(pair)
            zs = [qml.Z(qubit) for qubit in self.measured]
            return qml.expval(zs[0] if len(zs) == 1 else qml.sum(*zs) / len(zs))

        return qml.QNode(score, qml.device("default.qubit", wires=self.n_qubits))
