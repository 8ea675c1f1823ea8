"""A device runs the user's own circuit, or refuses it; and its results do not hang on last bits."""

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector

import hepqml
from hepqml import QSVC, VQC, CircuitKernel, DeviceKernel, DeviceVQC, InputError, QuantumKernel
from hepqml import circuits as named
from hepqml.data.events import Events
from hepqml.hardware.backends import fake_backend
from hepqml.hardware.emulator import Emulator
from hepqml.hardware.experiments import measuring
from hepqml.hardware.transpiling import transpiled, usable_part
from hepqml.papers.hardware import svm_scores
from hepqml.quantum.ansatz import Ansatz

pytestmark = pytest.mark.filterwarnings("ignore:.*no QubitProperties")
X = np.random.default_rng(0).uniform(-1, 1, (40, 12))


def perfect():
    return GenericBackendV2(4, noise_info=False)


def sparse(n_features):
    """Two qubits, a weight, and only the features 2 and 10."""
    x, circuit = ParameterVector("x", n_features), QuantumCircuit(2)
    circuit.ry(2 * x[10], 0)
    circuit.cx(0, 1)
    circuit.rx(x[2] * ParameterVector("w", 1)[0], 1)
    return circuit


def fidelities(circuit, events):
    bound = (circuit.assign_parameters({p: x[p.index] for p in circuit.parameters}) for x in events)
    states = np.array([Statevector(each).data for each in bound])
    return abs(states.conj() @ states.T) ** 2


class OwnCircuit(QuantumKernel):
    def circuit(self, n_features):
        return zz_feature_map(n_features, reps=1)


class OwnValues(QuantumKernel):
    def __call__(self, X, Y=None):
        return super().__call__(X, Y) ** 2


@pytest.mark.parametrize(
    ("kernel", "n_features"),
    [
        (CircuitKernel(named.belis), 4),
        (CircuitKernel(named.amplitudes), 4),
        (CircuitKernel(sparse, weights=[2.5]), 12),
        (OwnCircuit(), 3),
    ],
)
def test_a_kernel_is_measured_with_its_own_circuit(cloud, kernel, n_features):
    events = X[:3, :n_features]
    exact = fidelities(kernel.circuit(n_features), events)
    np.testing.assert_allclose(DeviceKernel(kernel, perfect()).expected(events), exact, atol=1e-9)
    real = DeviceKernel(kernel, "ibm_stub", 4000, budget=20)
    np.testing.assert_allclose(real(events), exact, atol=0.03)
    assert DeviceKernel(kernel, "ibm_stub", 4000).estimate(events).circuits == 0
    assert DeviceKernel(QuantumKernel(), "ibm_stub", 4000).estimate(events[:, :3]).circuits == 6


def test_a_bare_circuit_is_mitigated_on_the_default_device_and_saved(tmp_path):
    """Cairo has both CX and ECR gates, each in one direction only."""
    circuit, events = named.belis(8), X[:12, :8]
    raw, mitigated = (
        abs(DeviceKernel(circuit, mitigate=mode)(events) - CircuitKernel(circuit)(events)).mean()
        for mode in (False, True)
    )
    assert mitigated < raw / 2
    model = QSVC(DeviceKernel(circuit, random_state=0)).fit(events, events[:, 0] > 0)
    hepqml.save_model(model, tmp_path / "model.skops")
    scores = hepqml.load_model(tmp_path / "model.skops").decision_function(X[12:15, :8])
    np.testing.assert_allclose(scores, model.decision_function(X[12:15, :8]), atol=0.1)


def test_other_weights_are_another_experiment(cloud):
    DeviceKernel(CircuitKernel(sparse, [1.0]), "ibm_stub", 10, budget=9).submit(X[:2])
    for weight, circuits in ((1 + 1e-9, 0), (1.01, 3)):
        kernel = DeviceKernel(CircuitKernel(sparse, [weight]), "ibm_stub", 10)
        assert kernel.estimate(X[:2]).circuits == circuits


def test_a_vqc_is_measured_with_its_own_circuit(cloud):
    events = X[:, :3]
    model = VQC(circuit=named.reuploading(3, 2), max_epochs=5, random_state=0)
    exact = model.fit(events, events[:, 0] > 0).decision_function(events[:4])
    np.testing.assert_allclose(DeviceVQC(model, perfect()).expected(events[:4]), exact, atol=1e-5)
    scores = DeviceVQC(model, "ibm_stub", 4000, budget=20).decision_function(events[:4])
    np.testing.assert_allclose(scores, exact, atol=0.05)


@pytest.mark.parametrize("kernel", [OwnValues(), hepqml.ProjectedKernel(), np.inner])
def test_a_kernel_that_is_not_a_circuits_fidelity_is_refused(cloud, kernel):
    device, events = DeviceKernel(kernel, "ibm_stub", 10, budget=99), X[:4, :2]
    for call in (device, device.estimate, lambda X: QSVC(device).fit(X, [0, 1, 0, 1])):
        with pytest.raises(InputError, match="computes its values in another way"):
            call(events)
    assert not cloud.jobs


def test_a_vqc_with_its_own_score_is_refused():
    class Flipped(VQC):
        def decision_function(self, X):
            return -super().decision_function(X)

    class Both(VQC):
        ansatz_ = VQC.ansatz_

        def decision_function(self, X):
            return super().decision_function(X) ** 3

    for kind in (Flipped, Both):
        model = kind(1, max_epochs=1).fit(X[:, :2], X[:, 0] > 0)
        with pytest.raises(InputError, match=f"{kind.__name__} has a decision_function of its"):
            DeviceVQC(model).decision_function(X[:, :2])


def test_raw_units_are_refused_before_they_are_paid_for(cloud):
    device = DeviceKernel(QuantumKernel(), "ibm_stub", 10, budget=99)
    with pytest.raises(InputError, match="Scale the features"):
        QSVC(device).fit(500 * X[:, :2], X[:, 0] > 0)
    assert not cloud.jobs


@pytest.mark.parametrize("backend", ["ibm_stub", "fake_belem"])
def test_an_angle_that_is_not_finite_is_refused(cloud, backend):
    x, circuit = ParameterVector("x", 1), QuantumCircuit(1)
    circuit.ry(x[0].arcsin() + ParameterVector("w", 1)[0], 0)
    model = VQC(circuit=circuit, max_epochs=1).fit(X[:, :1], X[:, 0] > 0)
    options = {"backend": backend, "shots": 10, "budget": 99}
    kernel, classifier = DeviceKernel(circuit, **options), DeviceVQC(model, **options)
    for call in (kernel, lambda Y: kernel(X[:2, :1], Y), classifier.decision_function):
        with pytest.raises(InputError, match="not a finite number"):
            call([[0.5], [2.0]])
    assert not cloud.jobs


def nudged(values, size=1e-15):
    return values * (1 + size * np.random.default_rng(1).standard_normal(np.shape(values)))


@pytest.mark.parametrize("backend", ["fake_belem", "fake_cairo"])
def test_the_transpiled_noise_does_not_depend_on_last_bits(backend):
    """With Qiskit's usual synthesis, these probabilities differ by 0.001."""
    target = usable_part(fake_backend(backend).target)
    weights = np.random.default_rng(0).uniform(-3, 3, (3, 5, 3))

    def probabilities(weights):
        circuit = measuring(Ansatz(5, 3).circuit(weights), range(1))
        routed = transpiled(circuit, target, None, reproducible=True)
        return Emulator(routed, target).probabilities(X[:, :5], ["0"])

    np.testing.assert_allclose(probabilities(nudged(weights)), probabilities(weights), atol=1e-10)


def test_counts_and_the_svms_scores_do_not_depend_on_last_bits(monkeypatch):
    events, labels = X[:, :3], (X[:, 0] * X[:, 1] > 0).astype(int)
    training = Events(pd.DataFrame(events), labels)

    def measured(events, seed=0):
        return DeviceKernel(QuantumKernel(), "fake_belem", 1000, random_state=seed)(events)

    first, exact = measured(events), Emulator.probabilities
    assert abs(measured(events, seed=1) - first).max() > 0.01  # the comparison can fail
    monkeypatch.setattr(Emulator, "probabilities", lambda *given: nudged(exact(*given), 1e-12))
    np.testing.assert_array_equal(measured(nudged(events)), first)
    scores = [svm_scores(training, events, K, first) for K in (first, nudged(first, 1e-7))]
    np.testing.assert_allclose(*scores, atol=1e-5)
