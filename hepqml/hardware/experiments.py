"""What is run: one circuit with parameters, and the value that each of its outcomes stands for.

A row of parameters holds those named x, and then any named y. An experiment's `description` is all
that fixes its circuit. Stored counts are found by it, so it never changes. Its `outcomes` are the
bit strings whose value may differ from 0, and `mirrored` gives rows that measure the same thing.
"""

from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit

from hepqml.quantum.ansatz import Ansatz
from hepqml.quantum.feature_map import FeatureMap
from hepqml.quantum.gates import GateList

DECIMALS = 6  # of an angle. Another machine's rounding must not make it another experiment.


def rounded(angles: np.ndarray) -> np.ndarray:
    return np.round(angles, DECIMALS) + 0.0  # which turns -0.0 to 0.0


@dataclass(frozen=True)
class Overlap:
    """U(x), a barrier, and the inverse of U(y). K(x, y) is the probability of all zeros."""

    feature_map: FeatureMap | GateList

    def description(self) -> dict[str, Any]:
        return {"kind": "overlap"} | asdict(self.feature_map)

    def circuit(self) -> QuantumCircuit:
        circuit = self.feature_map.circuit()
        y = ParameterVector("y", self.feature_map.n_features)
        other = circuit.assign_parameters({x: y[x.index] for x in circuit.parameters}).inverse()
        circuit.barrier()
        return measuring(circuit.compose(other), range(circuit.num_qubits))

    def outcomes(self) -> list[str]:
        return ["0" * self.feature_map.n_qubits]

    def value(self, outcome: str) -> float:
        return float("1" not in outcome)

    def mirrored(self, rows: np.ndarray) -> np.ndarray:
        return np.roll(rows, rows.shape[1] // 2, axis=1)  # K(y, x) is K(x, y)


@dataclass(frozen=True, eq=False)
class Score:
    """A trained variational circuit, whose score is the mean Z of the measured qubits."""

    ansatz: Ansatz | GateList
    weights: np.ndarray

    def description(self) -> dict[str, Any]:
        return {"kind": "score"} | asdict(self.ansatz) | {"weights": rounded(self.weights).tolist()}

    def circuit(self) -> QuantumCircuit:
        return measuring(self.ansatz.circuit(rounded(self.weights)), self.ansatz.measured)

    def outcomes(self) -> list[str]:
        return ["".join(bits) for bits in product("01", repeat=len(self.ansatz.measured))]

    def value(self, outcome: str) -> float:
        return 1 - 2 * outcome.count("1") / len(outcome)

    def mirrored(self, rows: np.ndarray) -> np.ndarray:
        return rows


Experiment = Overlap | Score


def measuring(circuit: QuantumCircuit, qubits: range) -> QuantumCircuit:
    circuit.global_phase = 0  # it cannot be measured, and may hold parameters that no gate uses
    circuit.add_register(register := ClassicalRegister(len(qubits), "bits"))
    circuit.measure(qubits, register)
    return circuit
