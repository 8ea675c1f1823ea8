"""A noisy device's emulation, set-up included, beside Aer's density matrices, set-up left out.

Aer's time is that of a sample of the same circuits, scaled to their number.
"""

from collections.abc import Callable

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

import hepqml
from benchmarks.timing import angles, heading, row, seconds
from hepqml.hardware.backends import fake_backend

SAMPLE = 100


def aer(circuit: QuantumCircuit, backend: str, shots: int) -> float:
    simulator = AerSimulator.from_backend(
        fake_backend(backend), method="density_matrix", max_parallel_experiments=0
    )
    values = dict(zip(circuit.parameters, angles(SAMPLE, circuit.num_parameters).T, strict=True))

    def run() -> None:
        assert simulator.run(circuit, shots=shots, parameter_binds=[values]).result().success

    return seconds(run, tuple, 2) / SAMPLE


def from_scratch(call: Callable[[np.ndarray], object], events: int, qubits: int) -> float:
    return seconds(call, lambda: (fake_backend.cache_clear(), angles(events, qubits))[1:], 3)


if __name__ == "__main__":
    kernel, X = hepqml.QuantumKernel(), angles(1000, 5)
    vqc = hepqml.VQC(learning_rate=0.3).fit(X, X[:, 0] > X[:, 1])
    heading("run", "hepqml", "× Aer")
    ours = from_scratch(lambda X: hepqml.DeviceKernel(kernel)(X), 200, 6)
    theirs = aer(hepqml.DeviceKernel(kernel).circuit(6), "fake_cairo", 10_000) * 200 * 201 / 2
    row("kernel, 200 events, 6 qubits, `fake_cairo`", f"{ours:.2f} s", round(theirs / ours))
    ours = from_scratch(lambda X: hepqml.DeviceVQC(vqc).decision_function(X), 4000, 5)
    theirs = aer(hepqml.DeviceVQC(vqc).circuit(), "fake_belem", 20_000) * 4000
    row("VQC, 4,000 events, 5 qubits, `fake_belem`", f"{ours:.2f} s", round(theirs / ours))
