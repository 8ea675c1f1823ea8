"""Any circuit in the engine, against Qiskit, PennyLane and Aer."""

import json
import pickle
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector, library
from qiskit.quantum_info import Pauli, Statevector, random_clifford, random_unitary
from qiskit_aer import AerSimulator
from sklearn.base import clone

from hepqml import QSVC, VQC, CircuitKernel, InputError, circuits, load_model, save_model
from hepqml.metrics import target_alignment
from hepqml.quantum import expectation, gram
from hepqml.quantum.circuit_kernel import alignment
from hepqml.quantum.gates import gate_list
from hepqml.quantum.mps import MatrixProductState
from hepqml.quantum.program import compiled
from hepqml.quantum.statevector import Statevector as WholeStates

STANDARD = {
    name: gate
    for name, gate in library.get_standard_gate_name_mapping().items()
    if name not in ("measure", "reset", "delay")
}
EXPRESSIONS = (
    lambda a, b: a,
    lambda a, b: b,
    lambda a, b: 0.7,
    lambda a, b: 2 * (np.pi - a) * (np.pi - b),
    lambda a, b: a.sin() - b.cos() / (2 + a**2),
    lambda a, b: (a * b).arctan() + (b / 9).arcsin() - (b / 8).arccos() * a.sign(),
    lambda a, b: 2**b + abs(b - a) ** 1.5 - 3 / (b.exp() + 1),
    lambda a, b: (1 + b * b).log() * (b / 7).tan() - a.conjugate() + (1 + a * a) ** b,
)
close = partial(np.testing.assert_allclose, rtol=0, atol=1e-10)


def angles(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, shape)


def random_circuit(seed, n_qubits, n_gates, names=tuple(STANDARD)):
    """Twelve features, so that x[10] follows x[2], and weights that sort before and after x."""
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(n_qubits)
    x, weights = ParameterVector("x", 12), [*ParameterVector("a", 2), Parameter("z")]
    for k, feature in enumerate(x):
        circuit.ry(feature + weights[k % 3], k % n_qubits)
    for name in rng.choice([n for n in names if STANDARD[n].num_qubits <= n_qubits], n_gates):
        gate = STANDARD[name]
        values = [rng.choice(EXPRESSIONS)(rng.choice(x), rng.choice(weights)) for _ in gate.params]
        qubits = rng.permutation(n_qubits)[: gate.num_qubits].tolist()
        circuit.append(gate.base_class(*values) if values else gate, qubits)
    return circuit


def state(circuit, x, weights=()):
    features = {p: x[p.index] for p in circuit.parameters if p.name.startswith("x[")}
    others = [p for p in circuit.parameters if p not in features]
    return Statevector(
        circuit.assign_parameters(features | dict(zip(others, weights, strict=True)))
    )


def fidelities(states):
    return abs(np.conj(states) @ np.transpose(states)) ** 2


def qiskits(circuit, X, weights=()):
    return fidelities([state(circuit, x, weights).data for x in X])


def differences(function, weights, step=1e-3):
    """The gradient from six points, whose error is of the order of step^6."""
    factors = {1: 45, 2: -9, 3: 1}
    return [
        sum(f * (function(weights + k * e) - function(weights - k * e)) for k, f in factors.items())
        / (60 * step)
        for e in step * np.eye(len(weights))
    ]


@pytest.mark.parametrize("name", STANDARD)
def test_every_standard_gate(name):
    circuit, X, w = random_circuit(0, 5, 2, [name]), angles(3, 12), angles(3)
    circuit.compose(random_circuit(1, 5, 0).assign_parameters(circuit.parameters), inplace=True)
    close(CircuitKernel(circuit, w)(X), qiskits(circuit, X, w))


@pytest.mark.parametrize("seed", range(20))
def test_random_circuits_give_qiskits_states_and_kernels(seed):
    n, X, w = 1 + seed % 6, angles(11, 12, seed=seed), angles(3, seed=seed)
    names = ["cx", "rz", "rzz", "cz", "cp", "swap", "h"] if seed % 2 else tuple(STANDARD)
    circuit = random_circuit(seed, n, 30, names)
    expected = np.array([state(circuit, x, w).data for x in X])
    for differentiable in (False, True):
        program = compiled(gate_list(circuit), range(n), differentiable)
        parts, index = program.states(X, w), sum(program.bits(q).astype(int) << q for q in range(n))
        ours = parts[:, 0] + 1j * parts[:, 1]
        close(ours * np.vecdot(ours, expected[:, index])[:, None], expected[:, index])
    kernel = CircuitKernel(circuit, w)
    close(kernel(X), fidelities(expected))
    close(kernel(X[:4], X[2:]), fidelities(expected)[:4, 2:])
    close(qiskits(kernel.circuit(12), X[:2]), fidelities(expected[:2]))


@pytest.mark.parametrize("seed", range(10))
def test_matrix_product_states_of_random_circuits(monkeypatch, seed):
    monkeypatch.setattr(gram, "routes", lambda circuit: [MatrixProductState(circuit)])
    circuit = random_circuit(
        seed, 1 + seed % 5, 10, ["cx", "rzz", "cz", "rxx", "u", "h", "rz", "y"]
    )
    X, w = angles(11, 12), angles(3)
    close(CircuitKernel(circuit, w)(X), qiskits(circuit, X, w))


@pytest.mark.parametrize("seed", range(6))
def test_gradients_of_random_circuits(seed):
    circuit, X, w = random_circuit(seed, 1 + seed % 4, 15), angles(3, 12), angles(3, seed=seed) / 3
    signs, fractions = np.array([1, -1, 1]), np.array([0.25, 0.5, 0.25])

    def square_loss(w):
        scores = [state(circuit, x, w).expectation_value(Pauli("Z"), [0]) for x in X]
        return fractions @ (scores - signs) ** 2

    def aligned(w):  # an event of twice the weight counts as two events
        return target_alignment(qiskits(circuit, X, w)[[0, 1, 1, 2]][:, [0, 1, 1, 2]], [1, 0, 0, 1])

    gates = gate_list(circuit)
    found = {
        square_loss: expectation.States(gates, X).square_loss(signs, fractions)(w),
        aligned: alignment(compiled(gates, None, True), X, signs, fractions, w),
    }
    for function, (value, slope) in found.items():
        close(value, function(w))
        close(slope, differences(function, w))


def nested():
    x, inner, circuit = ParameterVector("x", 4), QuantumCircuit(2), QuantumCircuit(4)
    inner.rx(x[0] * x[3], 0)
    inner.cry(x[1], 0, 1)
    circuit.h(range(4))
    circuit.append(inner.to_gate(), [3, 1])
    circuit.append(inner.to_gate().control(2, ctrl_state=1, annotated=True), [1, 3, 2, 0])
    circuit.unitary(random_unitary(8, seed=0), [2, 0, 3])
    circuit.append(random_clifford(2, seed=0), [1, 2])
    circuit.append(library.QFTGate(3), [0, 1, 2])
    circuit.append(library.PermutationGate([2, 0, 1]), [0, 1, 2])
    for qubit, row in enumerate(np.eye(3, dtype=int).tolist()):  # zeros leave their traces
        circuit.ry(sum(factor * feature for factor, feature in zip(row, x, strict=False)), qubit)
    circuit.barrier()
    circuit.append(inner.inverse().to_instruction(), [0, 2])
    circuit.rz(x[2], 1)
    return circuit


@pytest.mark.parametrize(
    "circuit",
    [
        library.zz_feature_map(11, 1, "circular"),
        library.zz_feature_map(5),
        library.pauli_feature_map(4, paulis=["Y", "XZ", "ZYZ"]),
        library.efficient_su2(3, reps=1),  # no "x", so every parameter is a feature
        library.real_amplitudes(5, reps=2),
        circuits.belis(7),
        nested(),
    ],
)
def test_library_and_nested_circuits(circuit):
    X = angles(3, circuit.num_parameters)
    expected = fidelities([Statevector(circuit.assign_parameters(x)).data for x in X])
    close(CircuitKernel(circuit)(X), expected)
    close(CircuitKernel(circuit.measure_all(inplace=False))(X), expected)


@pytest.mark.parametrize(
    "circuit", [library.zz_feature_map(60, entanglement="linear"), circuits.belis(60)]
)
def test_wide_shallow_circuits_match_aer(circuit):
    X = angles(1, 60) + 0.01 * angles(2, 60, seed=1)  # unrelated events would overlap by nothing
    overlap = circuit.assign_parameters(X[0]).compose(circuit.assign_parameters(X[1]).inverse())
    overlap.save_amplitudes_squared([0])
    aer = AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-30
    )
    (expected,) = aer.run(overlap).result().data()["amplitudes_squared"]
    assert 0.02 < expected < 0.99
    close(CircuitKernel(circuit)(X)[0, 1], expected)


def test_the_routes_agree_across_blocks(monkeypatch):
    X, Y, coefficients, results = angles(301, 8), angles(290, 8, seed=1), angles(290), []
    for route in (WholeStates, MatrixProductState):
        monkeypatch.setattr(gram, "routes", lambda circuit, route=route: [route(circuit)])
        kernel = CircuitKernel(circuits.belis)
        results.append((kernel(X), kernel(X, Y), kernel.weighted_sums(X, Y, coefficients)))
    for ours, theirs in zip(*results, strict=True):
        close(ours, theirs)


def test_the_named_circuits_are_as_published():
    x, w, belis, reuploading = angles(4), angles(2, 4, 3), QuantumCircuit(2), QuantumCircuit(4)
    for layer in w:
        belis.u(np.pi / 2, x[0], x[1], 0), belis.u(np.pi / 2, x[2], x[3], 1), belis.cx(0, 1)
        belis.u(x[0], x[1], 0, 0), belis.u(x[2], x[3], 0, 1)
        for q in range(4):
            reuploading.ry(layer[q, 0] * x[q] + layer[q, 1], q), reuploading.rz(layer[q, 2], q)
        reuploading.cx([0, 1, 2, 3], [1, 2, 3, 0])
    close(state(circuits.belis(4, 2), x).data, Statevector(belis).data)
    close(state(circuits.reuploading(4, 2), x, w.ravel()).data, Statevector(reuploading).data)


@pytest.mark.parametrize("n", [1, 2, 3, 8, 23])
def test_amplitudes_are_the_normalised_features(n):
    X = 300 * angles(12, n) * (angles(12, n, seed=1) > 0)  # half of them are zero
    X[:, -1] -= ~X.any(axis=1)
    unit, circuit = X / np.linalg.norm(X, axis=1, keepdims=True), circuits.amplitudes(n)
    close(CircuitKernel(circuit)(X), (unit @ unit.T) ** 2)
    close(state(circuit, X[0]).data[:n], unit[0])
    if n < 20:  # as a device gets it, unrolled before the features are known
        close(state(circuit.decompose(), X[1]).data[:n], unit[1])
    with pytest.raises(InputError, match="amplitudes that are all zero"):
        CircuitKernel(circuit)(0 * X)


def templates(x, w):
    qml.AngleEmbedding(np.tanh(x) * w[0, 0], range(3), rotation="Y")
    qml.IQPEmbedding(x, range(3), n_repeats=2)
    qml.StronglyEntanglingLayers(w, range(3))
    qml.QAOAEmbedding(x, w.reshape(3, 6), range(3))


def operations(x, w):
    qml.BasisState(np.array([1, 0]), [0, 2])
    qml.adjoint(qml.BasicEntanglerLayers)(w[0] - x, [2, 0, 1])
    qml.CRot(*qml.math.sqrt(x**2 + 1), [1, 0]), qml.IsingXY(-x[0], [0, 2]), qml.Barrier([0, 1])
    qml.PauliRot(x @ w[0, 1], "XYZ", [0, 1, 2]), qml.Toffoli([2, 1, 0]), qml.S(0), qml.Y(1)
    qml.ctrl(qml.RY, [1, 2])(qml.math.sin(x[..., 1]), 0), qml.Identity(1), qml.GlobalPhase(x[0])
    qml.ctrl(qml.U3, [2, 0], [0, 1])(x[0], 1, w[0, 0, 0], 1), qml.ctrl(qml.X, [0, 1], [1, 0])(2)
    qml.evolve(qml.X(0) @ qml.Z(2), x[1] * x[2]), qml.TrotterProduct(qml.X(0) + qml.Z(0), x[0], 2)
    qml.QubitUnitary(random_unitary(4, seed=1).data, [0, 1])
    qml.U3(w[1, 2, 2], x[2], 1, 0)  # most of the weights are unused, and must keep their places


def amplitudes(x, w):
    qml.AmplitudeEmbedding(x, [1, 0], pad_with=0.5, normalize=True)
    qml.StronglyEntanglingLayers(w, range(3))
    qml.RX(x[0], 0)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")  # from PennyLane's gradient
@pytest.mark.parametrize("function", [templates, operations, amplitudes])
def test_pennylanes_kernels_scores_and_gradients(function):
    X, w, device = angles(3, 3), angles(2, 3, 3), qml.device("default.qubit", wires=3)
    states = qml.QNode(lambda x, w: (function(x, w), qml.state())[1], device)
    score = qml.QNode(lambda x, w: (function(x, w), qml.expval(qml.Z(0)))[1], device)
    circuit = circuits.from_pennylane(score, 3, w.shape)
    close(CircuitKernel(circuit, w)(X), fidelities([states(x, w) for x in X]))

    value, slope = expectation.States(gate_list(circuit), X[:1]).square_loss(
        np.ones(1), np.ones(1)
    )(w)
    close(value, (score(X[0], w) - 1) ** 2)
    close(slope, qml.grad(lambda w: (score(X[0], w) - 1) ** 2)(qml.numpy.array(w)))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: qml.cond(qml.measure(0), qml.RX)(x[0], 1), "mid-circuit measurement"),
        (lambda x: qml.BitFlip(0.1, 0), "BitFlip"),
        (lambda x: qml.X(0) if x[0] > 0 else None, "cannot apply greater"),
        (lambda x: qml.X(0) if x[0] else None, "same for every event"),
        (lambda x: qml.RX(float(x[0]), 0), "plain number"),
        (lambda x: qml.RX(qml.numpy.array(0.3) * x[0], 0), "pennylane.numpy"),
    ],
)
def test_what_pennylane_cannot_hand_over_is_named(function, cause):
    with pytest.raises(InputError, match=cause):
        circuits.from_pennylane(function, 2)


def spoilt(change):
    circuit = QuantumCircuit(2, 1).compose(library.zz_feature_map(2))
    change(circuit)
    circuit.h(0)
    return circuit


@pytest.mark.parametrize(
    ("circuit", "weights", "n_features", "cause"),
    [
        (spoilt(lambda c: c.measure(0, 0)), None, 2, "mid-circuit measurement, of qubit 0"),
        (spoilt(lambda c: c.reset(1)), None, 2, '"reset"'),
        (spoilt(lambda c: c.if_test((0, 1), QuantumCircuit(1), [0], [])), None, 2, '"if_else"'),
        (spoilt(lambda c: c.rx(c.parameters[0].log(), 0)), None, 2, "not a finite number"),
        (library.zz_feature_map(2), None, 3, "takes 2 features, but the events have 3"),
        (library.efficient_su2(2), None, 2, "takes 16 features"),
        (circuits.reuploading(2), [1, 2], 2, "has 24 weights, not 2"),
        (spoilt(lambda c: c.append(Gate("opaque", 1, []), [0])), None, 2, '"opaque"'),
        (CircuitKernel(circuits.belis), None, 2, "expected a Qiskit circuit"),
        (QuantumCircuit(2), None, 2, "no parameter"),
        (lambda x: qml.RX(x[0], 0), None, 2, "from_pennylane"),
        ("belis", None, 2, "expected a Qiskit circuit"),
        (qml.QNode(qml.state, qml.device("default.qubit")), None, 2, "from_pennylane"),
        (library.zz_feature_map(60), None, 60, r"2\^60 amplitudes .* GB of memory"),
        (library.zz_feature_map(60, 12, "linear"), None, 60, r"dimension 2\^12.* GB of memory"),
    ],
)
def test_a_circuit_that_cannot_run_is_refused_with_the_cause(circuit, weights, n_features, cause):
    with pytest.raises(InputError, match=cause):
        CircuitKernel(circuit, weights)(-np.ones((3, n_features)))


@pytest.fixture(scope="module")
def disc():
    X = angles(600, 2)
    return X, np.hypot(*X.T) < 1.6


def test_training_aligns_the_kernel_on_new_events_and_clones_keep_it(disc):
    (X, y), kernel = disc, CircuitKernel(circuits.reuploading, random_state=0, max_iter=40)
    untrained = kernel(X[300:])
    trained = kernel.fit(X[:300], y[:300])(X[300:])
    assert target_alignment(trained, y[300:]) > target_alignment(untrained, y[300:]) + 0.1
    for copy in (clone(kernel), kernel.storable(2), pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_array_equal(copy(X[300:]), trained)
    close(qiskits(kernel.circuit(2), X[300:303]), trained[:3, :3])
    np.testing.assert_array_equal(clone(kernel).set_params(weights=None)(X[300:]), untrained)


def test_a_trained_kernel_matches_columns_by_name(disc):
    table = pd.DataFrame(disc[0][:30], columns=["a", "b"])
    kernel = CircuitKernel(circuits.reuploading, max_iter=3).fit(table, disc[1][:30])
    close(kernel(table[["b", "a"]]), kernel(disc[0][:30]))


def test_event_weights_count_in_the_alignment(disc):
    X, y = disc[0][:60], disc[1][:60]
    counts, kernel = np.arange(60) % 3, CircuitKernel(circuits.reuploading(2, 2), max_iter=5)
    repeated = clone(kernel).fit(X.repeat(counts, 0), y.repeat(counts))
    np.testing.assert_allclose(
        kernel.fit(X, y, 1e-4 * counts).weights_, repeated.weights_, atol=1e-6
    )


def test_equal_circuits_are_the_same_plain_data():
    first, second = (CircuitKernel(library.zz_feature_map(3)) for _ in range(2))
    assert pickle.dumps(first) == pickle.dumps(second)
    assert b"qiskit" not in pickle.dumps(first)
    assert json.loads(json.dumps(asdict(first.feature_map(3))))["gates"][0] == ["h", [0], []]


def test_a_vqc_trains_a_circuit_that_uploads_the_data_again(disc):
    (X, y), circuit = disc, circuits.reuploading(2)
    model = VQC(patience=None, circuit=circuits.reuploading, random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.9
    expected = [state(circuit, x, model.weights_).expectation_value(Pauli("Z"), [0]) for x in X[:3]]
    close(model.decision_function(X[:3]), expected)
    stored = pickle.dumps(model)
    assert b"reuploading" not in stored
    close(pickle.loads(stored).decision_function(X[:3]), expected)
    with pytest.raises(InputError, match="no weights to train"):
        VQC(circuit=circuits.belis).fit(X, y)


def test_raw_units_are_refused_unless_the_circuit_scales_them(disc):
    (X, y), circuit = disc, circuits.reuploading(2)
    with pytest.raises(InputError, match="column 1 spreads"):
        VQC(circuit=circuit).fit(X * [1, 100], y)
    second = circuit.parameters[-1]
    scaled = circuit.assign_parameters({second: second / 100})
    assert VQC(circuit=scaled, random_state=0).fit(X * [1, 100], y).score(X * [1, 100], y) > 0.9


def test_a_trained_kernel_is_saved_alone_and_keeps_its_order_of_columns(disc, tmp_path):
    X, y = pd.DataFrame(disc[0][:50], columns=["a", "b"]), disc[1][:50]
    kernel = CircuitKernel(circuits.reuploading, max_iter=1).fit(X, y)
    save_model(kernel, tmp_path / "kernel.skops")
    close(load_model(tmp_path / "kernel.skops")(X), kernel(X))
    with pytest.raises(InputError, match="another order"):
        QSVC(kernel).fit(X[["b", "a"]], y)
    with pytest.raises(InputError, match="complex"):
        kernel(1j * X)


def test_gates_that_are_added_after_a_fit_leave_the_model_alone(disc):
    circuit = circuits.belis(2)
    model = QSVC(circuit).fit(*disc)
    before = model.decision_function(disc[0])
    circuit.rx(3 * circuit.parameters[0], 0)
    close(model.decision_function(disc[0]), before)


@pytest.mark.parametrize(("wires", "name"), [((1, 0), "feature"), ((0, 1), "weight")])
def test_a_vqc_refuses_a_circuit_whose_score_cannot_change(disc, wires, name):
    circuit = QuantumCircuit(2)
    circuit.ry(ParameterVector("x", 2)[0], wires[0])
    circuit.ry(Parameter("w"), wires[1])
    with pytest.raises(InputError, match=f"no {name} can affect"):
        VQC(circuit=circuit).fit(*disc)


@pytest.mark.parametrize("maker", [circuits.belis, partial(circuits.belis, reps=1), lambda n: n])
def test_a_function_that_makes_circuits_is_no_kernel(disc, maker):
    with pytest.raises(InputError, match="goes in CircuitKernel"):
        QSVC(maker).fit(*disc)
