"""Circuits that are not the papers', beside the fastest peers.

Every call gets new events, after a warm-up that leaves out compiling. Each time is the best of
several, and each peer's result must equal ours.
"""

from collections.abc import Callable

import jax
import numpy as np
import pennylane as qml
import tensorcircuit as tc
from qiskit.circuit.library import efficient_su2, pauli_feature_map, zz_feature_map
from squlearn import Executor
from squlearn.encoding_circuit import QiskitEncodingCircuit
from squlearn.kernel import FidelityKernel

import hepqml
from benchmarks.kernel import Gram, aer, on_angles
from benchmarks.timing import angles, heading, row, seconds
from benchmarks.vqc import labelled
from hepqml import CircuitKernel, circuits
from hepqml.quantum.expectation import evaluator
from hepqml.quantum.gates import gate_list

EPOCHS, LAYERS = 20, 4


def tensorcircuit(qubits: int) -> list[Gram]:
    """The Belis kernel, with the product of the states in JAX and in NumPy. The faster counts."""

    def state(x: jax.Array) -> jax.Array:
        circuit = tc.Circuit(qubits)
        for _ in range(3):
            for q in range(qubits):
                circuit.u(q, theta=np.pi / 2, phi=x[2 * q], lbd=x[2 * q + 1])
            for q in range(qubits - 1):
                circuit.cnot(q, q + 1)
            for q in range(qubits):
                circuit.u(q, theta=x[2 * q], phi=x[2 * q + 1], lbd=0.0)
        return circuit.state()

    def product(vectors: np.ndarray) -> np.ndarray:
        overlaps = vectors.conj() @ vectors.T
        return overlaps.real**2 + overlaps.imag**2

    states, in_jax = jax.jit(jax.vmap(state)), jax.jit(product)
    return [lambda X: np.asarray(in_jax(states(X))), lambda X: product(np.asarray(states(X)))]


def squlearn(qubits: int) -> Gram:
    """Qulacs is given each U gate as three rotations, which are the gates that sQUlearn knows."""
    belis = circuits.belis(2 * qubits)
    circuit = belis.copy_empty_like()
    for gate in belis.data:
        if gate.name == "u":
            (theta, phi, lam), qubit = gate.params, gate.qubits
            circuit.rz(lam, qubit), circuit.ry(theta, qubit), circuit.rz(phi, qubit)
        else:
            circuit.append(gate)
    return FidelityKernel(QiskitEncodingCircuit(circuit), Executor("qulacs")).evaluate


def belis_kernel() -> None:
    heading("qubits", "events", "hepqml", "× TensorCircuit-NG on JAX", "× sQUlearn on Qulacs")
    for qubits, events in ((8, 1000), (12, 400)):
        kernel, X = CircuitKernel(circuits.belis(2 * qubits)), angles(events, 2 * qubits)
        on_jax, on_qulacs = tensorcircuit(qubits), squlearn(qubits)
        for peer, some in (*((peer, X) for peer in on_jax), (on_qulacs, X[:8])):
            np.testing.assert_allclose(peer(some), kernel(some), atol=1e-10)
        ours = on_angles(kernel, events, 2 * qubits, 15)
        fastest = min(on_angles(peer, events, 2 * qubits, 5) for peer in on_jax)
        slow = on_angles(on_qulacs, events, 2 * qubits, 1)
        row(qubits, events, f"{1e3 * ours:.1f} ms", f"{fastest / ours:.1f}", round(slow / ours))


def pennylane(qubits: int) -> Callable[..., jax.Array]:
    """The gradient of the square loss of the re-uploading circuit."""

    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def score(X: jax.Array, weights: jax.Array) -> object:
        for layer in weights.reshape(LAYERS, qubits, 3):
            for q in range(qubits):
                qml.RY(layer[q, 0] * X[:, q] + layer[q, 1], q)
                qml.RZ(layer[q, 2], q)
            for q in range(qubits):
                qml.CNOT([q, (q + 1) % qubits])
        return qml.expval(qml.Z(0))

    return jax.jit(jax.grad(lambda w, X, y: ((y - (score(X, w) + 1) / 2) ** 2).mean()))


def reuploading_epoch() -> None:
    """Ours is a whole fit divided by its epochs. PennyLane's is the gradient alone."""
    heading("qubits", "events", "hepqml", "× PennyLane under `jax.jit`")
    for qubits, events in ((6, 2000), (10, 1000)):
        circuit, gradient = circuits.reuploading(qubits, LAYERS), pennylane(qubits)
        (X, y), w = labelled(events, qubits), angles(1, 3 * LAYERS * qubits)[0]
        loss = evaluator(gate_list(circuit), X).square_loss(
            2.0 * y - 1, np.full(events, 0.25 / events)
        )
        np.testing.assert_allclose(gradient(w, X, y), loss(w)[1], atol=1e-10)

        def fresh(shape: tuple[int, int] = (events, qubits)) -> tuple[np.ndarray, np.ndarray]:
            return labelled(*shape)

        model = hepqml.VQC(max_epochs=EPOCHS, patience=None, circuit=circuit)
        ours = seconds(model.fit, fresh, 3) / EPOCHS
        theirs = seconds(lambda X, y, g=gradient, w=w: g(w, X, y).block_until_ready(), fresh, 3)
        row(qubits, events, f"{1e3 * ours:.1f} ms", round(theirs / ours))


def wide_kernel() -> None:
    kernel = CircuitKernel(zz_feature_map(40, entanglement="linear"))
    theirs = min(aer(kernel, angles(8, 40)) for _ in range(2))
    ours = on_angles(kernel, 500, 40, 3) / (500 * 499 / 2)
    print(
        f"\nQiskit's linear zz_feature_map, 40 qubits, 500 events: {1e6 * ours:.2f} µs a pair, "
        f"{theirs / ours:,.0f} times Aer's matrix product states ({1e3 * theirs:.1f} ms)\n"
    )


def other_circuits() -> None:
    """Each circuit is new to the process, so that its first matrix includes its translation."""
    heading("circuit", "qubits", "first matrix, 200 events", "2,000 events", "ns a pair")
    for name, circuit in {
        "`zz_feature_map`, full": zz_feature_map(8),
        "`pauli_feature_map`, Y and XZ": pauli_feature_map(8, paulis=["Y", "XZ"]),
        "`efficient_su2`": efficient_su2(8),
        "`circuits.reuploading`": circuits.reuploading(8, 6),
        "`circuits.amplitudes`": circuits.amplitudes(256),
        "`circuits.belis`, two layers": circuits.belis(40, 2),
    }.items():
        kernel, features = CircuitKernel(circuit), gate_list(circuit).n_features
        first, large = on_angles(kernel, 200, features, 1), on_angles(kernel, 2000, features, 1)
        row(name, circuit.num_qubits, f"{1e3 * first:.0f} ms", f"{large:.2g} s", round(500 * large))


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    tc.set_backend("jax")
    tc.set_dtype("complex128")
    belis_kernel()
    print()
    reuploading_epoch()
    wide_kernel()
    other_circuits()
