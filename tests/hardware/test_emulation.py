"""Fake devices: the transpiled circuits, the emulator against Aer, and mitigation."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.utils import validate_isa_circuits
from sklearn.svm import SVC

from hepqml import QSVC, VQC, DeviceKernel, DeviceVQC, InputError, QuantumKernel
from hepqml.hardware import emulator, mitigation, transpiling
from hepqml.hardware.backends import fake_backend
from hepqml.models.scrambling_detector import against_scrambled
from hepqml.preprocessing import to_angles

X = np.random.default_rng(0).uniform(-np.pi, np.pi, (50, 6))
KERNEL = QuantumKernel()


def aers_chances(circuit, values, backend):
    """Aer's density matrix under its model of the whole device, and then the readout."""
    bound = circuit.assign_parameters(values)
    read = {
        i.clbits[0]: bound.find_bit(i.qubits[0]).index for i in bound.get_instructions("measure")
    }
    qubits = [read[bit] for bit in bound.clbits]
    bound.remove_final_measurements()
    bound.save_probabilities(qubits)
    simulator = AerSimulator.from_backend(backend, method="density_matrix")
    chances = simulator.run(bound, shots=1).result().data()["probabilities"]
    errors = simulator.options.noise_model._local_readout_errors
    return chances @ reduce(np.kron, [errors[(q,)].probabilities for q in reversed(qubits)])


@pytest.mark.parametrize(
    ("name", "width", "entanglement"),
    [("fake_cairo", 6, "linear"), ("fake_belem", 4, "full"), ("fake_fractional", 3, "linear")],
)
def test_the_kernel_is_that_of_aers_density_matrix(name, width, entanglement):
    device, (x, y) = DeviceKernel(QuantumKernel(0.2, entanglement), name), X[:2, :width]
    circuit, backend = device.circuit(width), fake_backend(name)
    validate_isa_circuits([circuit], backend.target)
    assert "rzz" not in circuit.count_ops()
    assert device.expected([x], [y]) == pytest.approx(
        aers_chances(circuit, [*x, *y], backend)[0], abs=1e-9
    )


@pytest.mark.parametrize("entanglement", ["ring", "none"])
def test_the_vqc_is_that_of_aers_density_matrix(entanglement):
    model = VQC(2, 0.3, random_state=0, entanglement=entanglement).fit(X[:, :5], X[:, 0] > 0)
    device = DeviceVQC(model, random_state=0)
    chances = aers_chances(device.circuit(), X[0, :5], fake_backend("fake_belem"))
    ones = np.bitwise_count(np.arange(len(chances))) / np.log2(len(chances))
    assert device.expected(X[:1, :5]) == pytest.approx(chances @ (1 - 2 * ones), abs=1e-9)
    np.testing.assert_allclose(
        device.decision_function(X[:, :5]), device.expected(X[:, :5]), atol=0.03
    )


def test_the_runtimes_sampler_agrees_within_shot_noise(tmp_path):
    def device(**more):
        return DeviceKernel(KERNEL, "fake_belem", 50_000, False, random_state=1, **more)

    rows, columns = X[:3, :3] / 3, X[3:6, :3] / 3
    chances = device().expected(rows, columns)
    for emulate in (True, False):
        found = device(emulate=emulate, store=tmp_path)(rows, columns)
        pulls = (found - chances) / np.sqrt(chances * (1 - chances) / 50_000)
        assert 0.3 < np.sqrt(np.mean(pulls**2)) < 1.8
        np.testing.assert_array_equal(device(emulate=emulate)(rows, columns), found)


def test_aer_takes_over_where_the_emulator_does_not_fit(monkeypatch):
    expected = DeviceKernel(KERNEL, "fake_belem").expected(X[:2, :3])
    monkeypatch.setattr(emulator, "MAX_QUBITS", 2)
    device = DeviceKernel(KERNEL, "fake_belem", mitigate=False, random_state=0)
    np.testing.assert_allclose(device(X[:2, :3]), expected, atol=0.02)
    with pytest.raises(InputError, match="has exact expectations"):
        device.expected(X[:2, :3])


@pytest.mark.filterwarnings("ignore:.*no QubitProperties")
@pytest.mark.parametrize("emulate", [True, False])
def test_other_physical_qubits_without_noise_give_the_exact_answer(emulate):
    backend = GenericBackendV2(15, coupling_map=CouplingMap.from_line(15), noise_info=False)
    options = {
        "qubits": np.array([14, 13, 12]),
        "emulate": emulate,
        "random_state": 0,
        "shots": 40_000,
    }
    device, events = DeviceKernel(KERNEL, backend, mitigate=False, **options), X[:3, :3] / 2
    assert transpiling.layout(device.circuit(3)) == [14, 13, 12]
    np.testing.assert_allclose(device(events), KERNEL(events), atol=0.01)
    model = VQC(2, random_state=0).fit(X[:, :3], X[:, 1] > 0)
    scores = DeviceVQC(model, backend, **options).decision_function(events)
    np.testing.assert_allclose(scores, model.decision_function(events), atol=0.02)


def test_a_users_own_simulators_are_kept_apart(tmp_path):
    noise, events = NoiseModel(), X[:2, :2]
    noise.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    clean, noisy = (
        DeviceKernel(KERNEL, AerSimulator(noise_model=model), mitigate=False, store=tmp_path)(
            events
        )
        for model in (None, noise)
    )
    np.testing.assert_allclose(clean, KERNEL(events), atol=0.03)
    np.testing.assert_allclose(noisy.diagonal(), 0.81, atol=0.03)


def test_the_overlap_is_a_chain_in_two_layers_with_a_barrier():
    circuit = DeviceKernel(KERNEL).circuit(6)
    pairs = [i for i in circuit.data if len(i.qubits) == 2]
    assert (len(pairs), circuit.count_ops()["barrier"]) == (2 * 2 * 5 * 2, 1)
    assert circuit.depth(lambda i: len(i.qubits) == 2) == 2 * 2 * 2 * 2


def test_validation_catches_what_local_mode_would_run():
    circuit = QuantumCircuit(5)
    circuit.cx(0, 4)
    broken = transpiling.missing_gate(circuit, fake_backend("fake_belem").target)
    assert broken == "gate cx on the qubits (0, 4)"


def test_mitigation_halves_the_error_on_cairo(sm):
    events = against_scrambled(sm.take(np.arange(0, 30_000, 150)), "medium", "physical", 0)
    angles = to_angles(6).fit_transform(events.features)
    device = DeviceKernel(KERNEL, random_state=0)
    for events in ((angles[::2],), (angles[1::2], angles[::2])):
        raw, mean, own = (
            abs(device.set_params(mitigate=mode)(*events) - KERNEL(*events)).mean()
            for mode in (False, True, "per event")
        )
        assert max(mean, own) < raw / 2


@given(st.integers(0, 99))
def test_g2_and_g3_undo_depolarisation(seed):
    exact, survival = KERNEL(X[:8, :3]), np.random.default_rng(seed).uniform(0.3, 1, 8)
    both = np.outer(survival, survival)
    noisy = both * exact + (1 - both) / 8  # G1, once for each half of the circuit
    found = mitigation.survival(noisy.diagonal(), 3, 10**6)
    np.testing.assert_allclose(found, survival)
    np.testing.assert_allclose(mitigation.mitigated(noisy, found, found, 3), exact, atol=1e-12)


def test_a_test_matrix_takes_the_training_runs_survival():
    device = DeviceKernel(KERNEL, "fake_belem", 500, mitigate=False, random_state=0)
    training, test = X[:20, :2], X[20:30, :2]
    survival = np.sqrt((device(training).diagonal() - 0.25) / 0.75).mean()
    expected = np.clip((device(test, training) - 0.25 * (1 - survival**2)) / survival**2, 0, 1)
    np.testing.assert_allclose(device.set_params(mitigate=True)(test, training), expected)

    y = training[:, 0] > 0
    svc = SVC(kernel="precomputed").fit(device(training), y)
    scores = QSVC(device).fit(training, y).decision_function(test)
    np.testing.assert_allclose(scores, svc.decision_function(expected), atol=1e-9)


def test_repair_leaves_a_valid_matrix_and_mends_a_noisy_one():
    valid = 0.3 + 0.7 * np.eye(6)
    np.testing.assert_array_equal(mitigation.repaired(valid), valid)
    events = np.vstack([X[:45], X[:5]])[:, :3]
    device = DeviceKernel(KERNEL, "fake_belem", 100, mitigate=False, random_state=0)
    assert np.linalg.eigvalsh(device(events))[0] < -0.1
    mended = device.set_params(mitigate=True)(events)
    assert mended.dtype == float
    assert np.linalg.eigvalsh(mended)[0] > -1e-12
    np.testing.assert_allclose(mended.diagonal(), 1)
    scores = [
        QSVC(k).fit(events, events[:, 0] > 0).decision_function(events) for k in (device, KERNEL)
    ]
    assert np.corrcoef(scores)[0, 1] > 0.9


def test_a_diagonal_at_the_noise_floor_is_an_error():
    with pytest.raises(InputError, match="noise floor of 1/32"):
        DeviceKernel(QuantumKernel(0.5, "full", 8), "fake_belem", 300, random_state=0)(X[:3, :5])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "fake_kairo"}, "closest names are fake_cairo"),
        ({"backend": "cairo"}, "starts with fake_ or ibm_"),
        ({"backend": "fake_belem"}, "needs 6 qubits, and the device has 5"),
        ({"shots": 0}, "shots must be a whole number"),
        ({"qubits": [0, 1]}, "qubits must name 6"),
        ({"mitigate": "yes"}, "mitigate must be"),
        ({"budget": 5}, "Nothing was submitted"),
        ({"budget": "ten"}, "budget must be a number"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        DeviceKernel(KERNEL, **settings)(X[:2])
