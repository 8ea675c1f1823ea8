"""What notebook 10 measures of a circuit, against Qiskit and against formulas."""

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector, partial_trace, purity
from sklearn.metrics.pairwise import laplacian_kernel

from hepqml import CircuitKernel, circuits, study
from hepqml.metrics import target_alignment
from hepqml.papers import own_circuit, text
from hepqml.quantum.gates import gate_list

X = np.random.default_rng(0).uniform(-1, 1, (60, 4))
BELIS = gate_list(circuits.belis(4))


@pytest.mark.parametrize("circuit", [circuits.belis(4), zz_feature_map(4)])
def test_the_added_weights_multiply_the_features(circuit):
    gates, factors = own_circuit.trainable(gate_list(circuit)), np.array([0.5, 2, -1, 0.1])
    np.testing.assert_allclose(CircuitKernel(gates)(X), CircuitKernel(circuit)(X), atol=1e-12)
    np.testing.assert_allclose(
        CircuitKernel(gates, factors)(X), CircuitKernel(circuit)(X * factors), atol=1e-12
    )
    assert own_circuit.trainable(gates) is gates


def test_training_raises_the_alignment_of_a_copy_of_the_kernel():
    kernel, labels = CircuitKernel(own_circuit.trainable(BELIS), max_iter=30), X[:, 0] > 0
    trained = study.fit(own_circuit.AlignedQSVC(kernel), X, labels, random_state=0).kernel_
    assert target_alignment(trained(X), labels) > target_alignment(kernel(X), labels) + 0.1


def test_without_entanglement_each_qubit_is_pure_and_no_feature_is_lost():
    def first_qubit(gates):
        state = Statevector(gates.circuit().assign_parameters(X[0]))
        return purity(partial_trace(state, [1])).real

    separable = own_circuit.without_entanglement(BELIS)
    assert first_qubit(BELIS) < 0.99 < first_qubit(separable) == pytest.approx(1)
    assert own_circuit.without_entanglement(separable) is None
    assert own_circuit.without_entanglement(gate_list(circuits.amplitudes(4))) is None


def test_the_shots_needed_make_the_noise_a_tenth_of_the_spread():
    found = own_circuit.concentration(BELIS, X)
    noisy = CircuitKernel(BELIS, shots=round(found["shots"]), random_state=0)
    errors = (noisy(X) - CircuitKernel(BELIS)(X))[np.triu_indices(len(X), 1)]
    assert errors.std() == pytest.approx(found["spread"] / 10, rel=0.1)


def test_a_classical_kernel_is_closest_to_itself():
    found = own_circuit.closest_classical(laplacian_kernel(X, gamma=0.5), X, [0.05, 0.5, 5])
    assert found == {"closest classical kernel": "Laplacian, γ = 0.5", "g": pytest.approx(1, 0.01)}


@pytest.mark.parametrize(
    ("lows", "words"),
    [((0.01, -0.01), "better"), ((-0.03, -0.01), "cannot be told"), ((-0.03, -0.04), "worse")],
)
def test_the_verdict_follows_the_intervals(lows, words):
    paired = pd.DataFrame({"first": ["circuit", "trained circuit"], "second": "RBF", "low": lows})
    paired = paired.assign(difference=paired.low + 0.01, high=paired.low + 0.02)
    tables = dict.fromkeys(["paired", "versus", "losses"], paired.assign(target="signal"))
    numbers = "n_features n_train qubits bandwidth shots_needed geometric_difference N shots"
    values = dict.fromkeys([*numbers.split(), "qpu_seconds"], 1)
    assert words in text("10_conclusion", **tables, **values).split("**")[1]
