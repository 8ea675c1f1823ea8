"""The kernel matrix beside its peers, and in its other shapes.

Every call gets events that no cache has seen, after a warm-up that leaves out compiling. Each time
is the best of several, and each peer's matrix must equal ours.
"""

import time
from collections.abc import Callable
from itertools import combinations

import numpy as np
import pennylane as qml
from qiskit_aer import AerSimulator
from squlearn import Executor
from squlearn.encoding_circuit import QiskitEncodingCircuit
from squlearn.kernel import FidelityKernel

import hepqml
from benchmarks.timing import angles, heading, row, seconds

Gram = Callable[[np.ndarray], np.ndarray]
KERNEL = hepqml.QuantumKernel()


def on_angles(call: Gram, events: int, qubits: int, repeats: int) -> float:
    return seconds(call, lambda: (angles(events, qubits),), repeats)


def squlearn(qubits: int) -> Gram:
    circuit = QiskitEncodingCircuit(KERNEL.circuit(qubits).decompose("rzz"))
    return FidelityKernel(circuit, Executor("qulacs")).evaluate


def pennylane(qubits: int) -> Gram:
    feature_map = KERNEL.feature_map(qubits)

    @qml.qnode(qml.device("default.qubit", wires=qubits), diff_method=None)
    def states(singles: np.ndarray, doubles: np.ndarray) -> object:
        for _ in range(KERNEL.reps):
            for wire in range(qubits):
                qml.Hadamard(wire)
                qml.RZ(singles[:, wire], wire)
            for bond, wires in enumerate(feature_map.pairs.tolist()):
                qml.IsingZZ(doubles[:, bond], wires)
        return qml.state()

    def gram(X: np.ndarray) -> np.ndarray:
        vectors = states(*feature_map.rotations(X))
        return np.abs(vectors.conj() @ vectors.T) ** 2

    return gram


def aer(kernel: hepqml.QuantumKernel | hepqml.CircuitKernel, X: np.ndarray) -> float:
    """Aer's own time per pair, which leaves out building the circuits."""
    circuit, overlaps = kernel.circuit(X.shape[1]), []
    for x, y in combinations(X, 2):
        overlap = circuit.assign_parameters(x).compose(circuit.assign_parameters(y).inverse())
        overlap.save_amplitudes_squared([0])
        overlaps.append(overlap)
    simulator = AerSimulator(method="matrix_product_state", max_parallel_experiments=0)
    start = time.perf_counter()
    result = simulator.run(overlaps, shots=1).result()
    elapsed = time.perf_counter() - start
    values = [result.data(i)["amplitudes_squared"][0] for i in range(len(overlaps))]
    np.testing.assert_allclose(values, kernel(X)[np.triu_indices(len(X), 1)], atol=1e-8)
    return elapsed / len(overlaps)


def against_peers() -> None:
    heading("qubits", "events", "hepqml", "× sQUlearn on Qulacs", "× PennyLane")
    for qubits, events in ((6, 50), (6, 1000), (10, 1000), (14, 300)):
        peers, X = (squlearn(qubits), pennylane(qubits)), angles(8, qubits)
        for peer in peers:
            np.testing.assert_allclose(peer(X), KERNEL(X), atol=1e-10)
        ours = on_angles(KERNEL, events, qubits, 100)
        ratios = (round(on_angles(peer, events, qubits, 2) / ours) for peer in peers)
        row(qubits, events, f"{1e3 * ours:.2f} ms", *ratios)

    ours = on_angles(KERNEL, 2000, 47, 5) / (2000 * 1999 / 2)
    theirs = min(aer(KERNEL, angles(10, 47)) for _ in range(2))
    print(
        f"\n47 qubits, 2,000 events: {1e9 * ours:.0f} ns a pair, {theirs / ours:,.0f} times "
        f"Aer's matrix product states ({1e3 * theirs:.1f} ms)"
    )
    # Per qubit and pair: 38 complex multiply-adds of 8 operations, less the 14 additions of zero.
    rate = 47 * (38 * 8 - 14 * 2) / ours
    product = 2 * 3000**3 / on_angles(lambda X: X @ X, 3000, 3000, 3)
    print(f"That is {rate / 1e9:.0f} GFLOP/s; NumPy's matrix product does {product / 1e9:.0f}\n")


def other_shapes() -> None:
    full, deep = hepqml.QuantumKernel(entanglement="full"), hepqml.QuantumKernel(reps=3)
    heading("kernel", "qubits", "matrix", "seconds", "ns a pair")
    for name, kernel, qubits, rows, columns in (
        ("linear", KERNEL, 6, 10_000, None),
        ("linear", KERNEL, 165, 3200, None),
        ("linear", KERNEL, 6, 20_000, 500),
        ("linear", KERNEL, 23, 20_000, 500),
        ("full", full, 6, 1000, None),
        ("full", full, 12, 1000, None),
        ("three repetitions", deep, 6, 1000, None),
        ("three repetitions", deep, 47, 1000, None),
    ):
        events = angles(rows, qubits), columns and angles(columns, qubits)
        kernel(events[0][:300])
        time = seconds(kernel, lambda events=events: events, 1 if qubits > 100 else 4)
        pairs = rows * (columns or (rows + 1) / 2)
        row(
            name,
            qubits,
            f"{rows:,} × {columns or rows:,}",
            f"{time:.2g}",
            round(1e9 * time / pairs),
        )

    projected = (on_angles(hepqml.ProjectedKernel(), 2000, qubits, 3) for qubits in (10, 100))
    print(
        "\nThe projected kernel of 2,000 events, on 10 and 100 qubits: {:.2g} and {:.2g} s".format(
            *projected
        )
    )

    million = hepqml.load_events("sm").features.sample(1_000_000, replace=True, ignore_index=True)
    print(f"\nScrambling a million events: {seconds(hepqml.scramble, lambda: (million,), 3):.2g} s")


if __name__ == "__main__":
    against_peers()
    other_shapes()
