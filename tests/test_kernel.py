import subprocess
import sys
import tracemalloc
from itertools import combinations, product

import numpy as np
import pandas as pd
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp, Statevector, partial_trace
from qiskit_aer import AerSimulator
from scipy.stats import binom
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from hepqml import QSVC, InputError, ProjectedKernel, QuantumKernel
from hepqml._support import memory
from hepqml.quantum import gram, statevector, transfer_matrix
from hepqml.quantum.kernel import fidelity_circuit
from hepqml.quantum.shots import shot_counts

LAYOUTS = ("none", "linear", "full")
ROUTES = (statevector.Statevector, transfer_matrix.TransferMatrix)


def angles(events, qubits, seed=0):
    return np.random.default_rng(seed).uniform(-np.pi, np.pi, (events, qubits))


def appendix_c(x, gamma, entanglement, reps):
    """Equations C1 to C3 as Pauli evolutions, written without hepqml's description of the map."""
    n = len(x)
    pairs = {"none": [], "linear": [(i, i + 1) for i in range(n - 1)]}
    terms = [("Z", [i], gamma * x[i]) for i in range(n)]
    for i, j in pairs.get(entanglement, combinations(range(n), 2)):
        terms.append(("ZZ", [i, j], gamma * x[i] * x[j] / np.pi))
    evolution = PauliEvolutionGate(SparsePauliOp.from_sparse_list(terms, n), time=-1)
    circuit = QuantumCircuit(n)
    for _ in range(reps):
        circuit.h(range(n))
        circuit.compose(evolution.definition, inplace=True)
    return circuit


def reference(X, Y, *settings):
    left, right = (
        np.array([Statevector(appendix_c(x, *settings)).data for x in Z]) for Z in (X, Y)
    )
    return np.abs(left.conj() @ right.T) ** 2


def force(monkeypatch, route):
    def only(feature_map):
        return [route(feature_map.gate_list() if route is ROUTES[0] else feature_map)]

    monkeypatch.setattr(gram, "routes", only)


@pytest.mark.parametrize("reps", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("route", "entanglement"),
    [(ROUTES[0], layout) for layout in LAYOUTS] + [(ROUTES[1], "none"), (ROUTES[1], "linear")],
)
def test_each_route_matches_qiskit(monkeypatch, route, entanglement, reps):
    force(monkeypatch, route)
    for qubits in (1, 2, 5):
        # Different sets of one size: a test block must not be taken for a symmetric one.
        X, Y, settings = angles(9, qubits), angles(9, qubits, 1), (0.7, entanglement, reps)
        kernel = QuantumKernel(*settings)
        np.testing.assert_allclose(kernel(X, Y), reference(X, Y, *settings), rtol=0, atol=1e-10)
        np.testing.assert_allclose(kernel(X), reference(X, X, *settings), rtol=0, atol=1e-10)


@pytest.mark.parametrize("entanglement", LAYOUTS)
def test_the_circuit_prepares_the_papers_state(entanglement):
    (x,) = angles(1, 11)  # past ten, where x[10] would sort before x[2] as text
    circuit = QuantumKernel(0.4, entanglement, 2).circuit(11).assign_parameters(x)
    expected = Statevector(appendix_c(x, 0.4, entanglement, 2))
    assert abs(Statevector(circuit).inner(expected)) == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("qubits", [47, 101])
def test_wide_kernels_match_aers_matrix_product_states(qubits):
    # Unrelated events this wide overlap by next to nothing, which any code would match.
    X = angles(1, qubits) + 0.04 * angles(3, qubits, 1)
    simulator = AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-30
    )
    K = QuantumKernel()(X)
    for i, j in combinations(range(len(X)), 2):
        forward, backward = (appendix_c(X[k], 0.5, "linear", 2) for k in (i, j))
        overlap = forward.compose(backward.inverse())
        overlap.save_amplitudes_squared([0])
        (expected,) = simulator.run(overlap).result().data()["amplitudes_squared"]
        assert 0.05 < expected < 0.95
        assert K[i, j] == pytest.approx(expected, abs=1e-10)


def test_one_unentangled_layer_is_a_product_of_cosines_at_any_width():
    X = 0.01 * angles(5, 3000)
    expected = np.prod(np.cos(0.5 * (X[:, None] - X)) ** 2, axis=2)
    np.testing.assert_allclose(QuantumKernel(0.5, "none", 1)(X), expected, rtol=1e-10)


def test_the_routes_agree_across_blocks_and_threads(monkeypatch):
    X, Y, weights, results = angles(701, 7), angles(533, 7, 1), angles(1, 533)[0], []
    for route in ROUTES:
        force(monkeypatch, route)
        kernel = QuantumKernel()
        results.append((kernel(X), kernel(X, Y), kernel.weighted_sums(X, Y, weights)))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-11)


@given(st.integers(1, 40), st.integers(1, 9), st.sampled_from(LAYOUTS), st.floats(-3, 3))
def test_a_gram_matrix_is_symmetric_positive_and_normalised(events, qubits, entanglement, gamma):
    X, kernel = angles(events, qubits, events), QuantumKernel(gamma, entanglement)
    K = kernel(X)
    np.testing.assert_array_equal(K, K.T)
    np.testing.assert_allclose(K, kernel(X, X.copy()), rtol=0, atol=1e-12)
    assert np.linalg.eigvalsh(K).min() > -1e-12


@pytest.mark.parametrize("qubits", [2, 4, 12])
def test_weighted_sums_equal_the_matrix_product(qubits):
    X, Y, weights, kernel = (
        angles(400, qubits),
        angles(60, qubits, 1),
        angles(1, 60)[0],
        QuantumKernel(),
    )
    np.testing.assert_allclose(
        kernel.weighted_sums(X, Y, weights), kernel(X, Y) @ weights, atol=1e-11
    )


def test_each_state_is_prepared_once(monkeypatch):
    prepared, prepare = [], ROUTES[0].prepare
    monkeypatch.setattr(
        ROUTES[0], "prepare", lambda self, X, out: (prepared.append(len(X)), prepare(self, X, out))
    )
    QuantumKernel()(angles(100, 5))
    assert sum(prepared) == 100


@pytest.mark.parametrize("qubits", [4, 10])
def test_the_memory_for_scoring_follows_the_block(qubits):
    X, many = angles(2000, qubits), angles(100_000 if qubits == 4 else 20_000, qubits, 1)
    model = QSVC().fit(X, np.arange(2000) % 2)
    model.decision_function(many[:10])
    tracemalloc.start()
    model.decision_function(many)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * len(many) * len(model.support_) / 8


@pytest.mark.parametrize(
    ("kernel", "shape", "cause"),
    [
        (QuantumKernel(entanglement="full"), (10, 47), r"2\^47 amplitudes"),
        (QuantumKernel(entanglement="full"), (10, 2000), r"2\^2000 amplitudes"),
        (QuantumKernel(), (3_000_000, 2), "matrix of 3,000,000 by 3,000,000 events"),
        (ProjectedKernel(), (3_000_000, 2), "matrix of 3,000,000 by 3,000,000 events"),
        (QuantumKernel(reps=40), (10, 60), "40 repetitions"),
        (QuantumKernel(reps=12), (2, 60), "12 repetitions"),
        (ProjectedKernel(reps=12), (2, 60), r"2\^25 amplitudes"),
        (QuantumKernel(reps=7), (3000, 150), "would take more than"),
    ],
)
def test_what_is_too_large_or_too_slow_is_refused_with_the_reason(kernel, shape, cause):
    with pytest.raises(InputError, match=cause), threadpool_limits(1):
        kernel(np.zeros(shape))


@pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits")
def test_a_limit_on_the_address_space_is_respected():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, before[1]))
    try:
        with pytest.raises(InputError, match=r"3\.2 GB of memory, but only 1\.0 GB"):
            QuantumKernel()(np.zeros((20_000, 2)))
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.parametrize(("controller", "files"), memory.CGROUP_FILES.items())
def test_an_enclosing_cgroups_limit_is_respected(monkeypatch, tmp_path, controller, files):
    (limit, usage, cache), job = files, tmp_path / controller / "job"
    for folder, most in ((job, "900000"), (job / "step", "max")):
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{most}\n"), (folder / usage).write_text("500000\n")
        (folder / "memory.stat").write_text(f"anon 1\n{cache[0]} 20\n{cache[1]} 300\n")
    (tmp_path / "cgroup").write_text(f"5:cpu,cpuacct:/\n0:{controller}:/job/step\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    assert memory.free_memory() == 400_320


@pytest.mark.parametrize(("shots", "p"), [(1, 0.5), (10, 0.3), (100, 0.999), (10_000, 0.5)])
def test_shot_counts_are_binomial_and_ignore_the_last_bit(shots, p):
    draws = [
        shot_counts(np.full((40_000, 2), [q, 1 - q]), shots, np.random.default_rng(0))
        for q in (p, np.nextafter(p, 0), np.nextafter(p, 1))
    ]
    values = np.arange(shots + 1)
    found = np.searchsorted(np.sort(draws[0][:, 0]), values, "right") / 40_000
    assert abs(found - binom.cdf(values, shots, p)).max() < 0.008  # Kolmogorov's 1% level
    assert (draws[0].sum(axis=1) == shots).all()
    np.testing.assert_array_equal(draws[1:], [draws[0]] * 2)


def test_shots_add_independent_binomial_noise_that_belongs_to_the_pair():
    X, kernel = angles(300, 2) / 2, QuantumKernel(shots=200, random_state=0)
    K, exact, pairs = kernel(X), QuantumKernel()(X), np.triu_indices(300, 1)
    pulls = (K - exact)[pairs] / np.sqrt(exact * (1 - exact) / 200 + 1e-9)[pairs]
    assert abs(pulls.mean()) < 0.02
    assert pulls.std() == pytest.approx(1, abs=0.03)
    assert abs(np.corrcoef(pulls[1:], pulls[:-1])[0, 1]) < 0.02
    np.testing.assert_array_equal(K, K.T)
    np.testing.assert_array_equal(K.diagonal(), 1)
    np.testing.assert_array_equal(kernel(X[:9:-1], X[:7]), K[:9:-1, :7])
    np.testing.assert_allclose(kernel.weighted_sums(X, X, X[:, 0]), K @ X[:, 0])
    assert (kernel.set_params(random_state=1)(X) != K).mean() > 0.8


def test_a_subclass_is_never_replaced_by_our_kernel():
    class Squared(QuantumKernel):
        def __call__(self, X, Y=None):
            return super().__call__(X, Y) ** 2

    class Twice(QuantumKernel):
        def circuit(self, n_features):
            return (once := super().circuit(n_features)).compose(once)

    X, coefficients = angles(1100, 3), angles(1, 20)[0]
    expected = {
        Squared(): QuantumKernel()(X, X[:20]) ** 2,
        Twice(): QuantumKernel(reps=4)(X, X[:20]),
    }
    for kernel, K in expected.items():
        np.testing.assert_allclose(kernel(X, X[:20]), K, atol=1e-10)
        sums = kernel.weighted_sums(X, X[:20], coefficients)
        np.testing.assert_allclose(sums, K @ coefficients, atol=1e-10)
    assert len(fidelity_circuit(Twice(), 3).gates) == 32
    with pytest.raises(InputError, match="computes its values in another way"):
        fidelity_circuit(Squared(), 3)


@pytest.mark.parametrize(
    ("settings", "X", "Y", "cause"),
    [
        ({}, [[0.0, np.nan]], None, "NaN or infinity, in column 1"),
        ({}, [1.0, 2.0], None, "table of events"),
        ({}, [["a"]], None, "real numbers"),
        ({}, [[0.0, 1.0]], [[0.0]], "X has 2 features, but Y has 1"),
        ({"entanglement": "ring"}, [[0.0]], None, "entanglement must be"),
        ({"reps": 0}, [[0.0]], None, "reps must be"),
        ({"gamma": "scale"}, [[0.0]], None, "gamma must be"),
    ],
)
def test_bad_input_names_its_cause(settings, X, Y, cause):
    with pytest.raises(InputError, match=cause):
        QuantumKernel(**settings)(X, Y)


def test_dataframes_are_matched_by_column_name():
    X = pd.DataFrame(angles(5, 3), columns=list("abc"))
    np.testing.assert_allclose(QuantumKernel()(X, X[list("cab")]), QuantumKernel()(X), atol=1e-12)


def test_scikit_learns_svc_takes_the_kernel():
    X, test = angles(80, 3), angles(80, 3, 1)
    labels = X[:, 0] > 0
    scores = (
        SVC(kernel=QuantumKernel(), class_weight="balanced").fit(X, labels).decision_function(test)
    )
    np.testing.assert_allclose(scores, QSVC().fit(X, labels).decision_function(test), atol=1e-9)


def test_a_second_process_compiles_nothing_and_loads_only_what_it_needs():
    for qubits in (3, 30):
        QuantumKernel()(np.ones((200, qubits)))
    program = """
import sys, numba, numpy as np, hepqml
with numba.core.event.install_recorder("numba:compile") as recorder:
    for qubits in (3, 30):
        hepqml.QuantumKernel()(np.ones((200, qubits)))
print(len(recorder.buffer), *{"awkward", "pennylane", "qiskit"} & set(sys.modules))

import awkward  # a user's own Numba code still gets its extensions
print(numba.njit(lambda array: array[1][0])(awkward.Array([[], [7]])))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["0", "7"]


@pytest.mark.parametrize("reps", [1, 2, 3])
@pytest.mark.parametrize("entanglement", LAYOUTS)
def test_the_projected_kernel_matches_qiskits_reduced_states(entanglement, reps):
    X = angles(5, 8)  # wider than any of these light cones
    states = (Statevector(appendix_c(x, 0.3, entanglement, reps)) for x in X)
    reduced = np.array(
        [[partial_trace(s, [q for q in range(8) if q != k]).data for k in range(8)] for s in states]
    )
    expected = np.exp(-0.7 * (np.abs(reduced[:, None] - reduced) ** 2).sum(axis=(2, 3, 4)))
    kernel = ProjectedKernel(0.3, entanglement, reps, sharpness=0.7)
    np.testing.assert_allclose(kernel(X), expected, rtol=0, atol=1e-10)
    np.testing.assert_allclose(kernel(X[:2], X[2:]), expected[:2, 2:], rtol=0, atol=1e-10)


def test_the_projected_kernel_runs_wide_unless_fully_entangled():
    (x,) = angles(1, 101)
    circuit = appendix_c(x, 0.5, "linear", 2)
    for qubit, pauli in product((0, 50, 100), "XYZ"):
        circuit.save_expectation_value(SparsePauliOp(pauli), [qubit], label=f"{pauli}{qubit}")
    simulator = AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-30
    )
    data = simulator.run(circuit, shots=1).result().data()
    expected = [[data[f"{pauli}{qubit}"] for pauli in "XYZ"] for qubit in (0, 50, 100)]
    np.testing.assert_allclose(ProjectedKernel().bloch_vectors([x])[0, ::50], expected, atol=1e-10)
    with pytest.raises(InputError, match=r"2\^101 amplitudes"):
        ProjectedKernel(entanglement="full")([x])


def test_a_qsvc_takes_the_projected_kernel():
    X, test = angles(80, 3), angles(1500, 3, 1)
    labels = X[:, 0] > 0
    model = QSVC(ProjectedKernel()).set_params(kernel__sharpness=0.4).fit(X, labels)
    expected = (
        SVC(kernel=ProjectedKernel(sharpness=0.4), class_weight="balanced")
        .fit(X, labels)
        .decision_function(test)
    )
    np.testing.assert_allclose(model.decision_function(test), expected, atol=1e-9)
