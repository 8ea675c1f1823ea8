"""The feature map of Schuhmacher et al., Appendix C. Its circuit and evaluators all start here.

|phi(x)> = (U(x) H^n)^reps |0>  (C1),  U(x) = exp(i sum phi_i Z_i + i sum phi_ij Z_i Z_j)  (C2).
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import TYPE_CHECKING, Literal

import numpy as np

from hepqml.quantum.gates import Gate, GateList

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

Entanglement = Literal["none", "linear", "full"]


@dataclass(frozen=True)
class FeatureMap:
    n_qubits: int
    gamma: float
    entanglement: Entanglement
    reps: int

    @property
    def n_features(self) -> int:
        return self.n_qubits

    @cached_property
    def pairs(self) -> np.ndarray:
        """The coupled qubits (i, j), i < j, in the order of their gates."""
        n = self.n_qubits
        if self.entanglement == "full":
            pairs = list(combinations(range(n), 2))
        elif self.entanglement == "linear":
            # The gates commute, so even bonds and then odd ones make two layers (Appendix D 5).
            pairs = [(i, i + 1) for first in (0, 1) for i in range(first, n - 1, 2)]
        else:
            pairs = []
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)

    def rotations(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The RZ angle of each qubit and the RZZ angle of each pair: -2 phi of equation C3."""
        first, second = self.pairs.T
        return -2 * self.gamma * X, -2 * self.gamma / np.pi * X[:, first] * X[:, second]

    def gate_list(self) -> GateList:
        """The factors of the angles are its weights, so that one program serves every gamma."""
        gates = _gates(replace(self, gamma=0.0))
        factors = -2 * self.gamma, -2 * self.gamma / np.pi
        return GateList(self.n_qubits, self.n_qubits, gates, factors)

    def circuit(self) -> "QuantumCircuit":
        return self.gate_list().circuit()


@lru_cache(maxsize=64)
def _gates(feature_map: FeatureMap) -> tuple[Gate, ...]:
    qubits = range(feature_map.n_qubits)
    layer: list[Gate] = [("h", (i,), ()) for i in qubits]
    layer += [("rz", (i,), (("multiply", ("w", 0), ("x", i)),)) for i in qubits]
    for i, j in feature_map.pairs.tolist():
        layer.append(("rzz", (i, j), (("multiply", ("multiply", ("w", 1), ("x", i)), ("x", j)),)))
    return tuple(layer) * feature_map.reps
