"""A whole fit of the VQC beside as many gradients of PennyLane under jax.jit, and nothing else."""

import jax
import numpy as np

import hepqml
from benchmarks.timing import angles, heading, row, seconds
from hepqml.quantum.ansatz import Ansatz
from hepqml.quantum.expectation import evaluator

LAYERS = 5


def labelled(events: int, qubits: int) -> tuple[np.ndarray, np.ndarray]:
    X = angles(events, qubits)
    return X, np.sin(X[:, 0]) + np.cos(X[:, 1]) + angles(events, 1)[:, 0] / 3 > 0


def pennylane(events: int, qubits: int) -> float:
    """The seconds of one compiled gradient, which must equal ours."""
    ansatz, (X, y) = Ansatz(qubits, LAYERS), labelled(events, qubits)
    score, weights = ansatz.qnode(), angles(LAYERS * qubits, 3).reshape(LAYERS, qubits, 3)
    gradient = jax.jit(jax.grad(lambda w, X, y: ((y - (score(X, w) + 1) / 2) ** 2).mean()))
    loss = evaluator(ansatz, X).square_loss(2.0 * y - 1, np.full(events, 0.25 / events))
    np.testing.assert_allclose(gradient(weights, X, y), loss(weights)[1], atol=1e-10)
    return seconds(
        lambda: gradient(weights, X, y).block_until_ready(), tuple, 3 if qubits > 6 else 20
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    heading("qubits", "events", "epochs", "hepqml", "× PennyLane under `jax.jit`")
    for qubits, events, epochs in ((5, 4000, 500), (5, 250, 500), (2, 4000, 500), (10, 4000, 20)):
        theirs = pennylane(events, qubits)
        for patience in (None, 20) if (qubits, events) == (5, 4000) else (None,):
            model, data = (
                hepqml.VQC(LAYERS, 0.03, epochs, patience, random_state=0),
                labelled(events, qubits),
            )
            ours = seconds(model.fit, lambda data=data: data, 2 if qubits > 6 else 6)
            ran = f"{model.n_iter_}, stopped early" if patience else epochs
            row(qubits, events, ran, f"{1e3 * ours:,.0f} ms", round(model.n_iter_ * theirs / ours))
