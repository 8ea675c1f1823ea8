import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import rbf_kernel

from hepqml import InputError, QuantumKernel, metrics
from hepqml.metrics import Geometry, Spectrum, geometric_difference
from hepqml.papers.power import row_sum_difference


def kernels(events, seed=0, qubits=5):
    X = np.random.default_rng(seed).uniform(-2, 2, (events, qubits))
    return QuantumKernel()(X), rbf_kernel(X, gamma=0.3), np.sign(X[:, 0])


@pytest.fixture(scope="module")
def quask():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("quask.metrics")


@given(st.integers(2, 70), st.integers(0, 100), st.floats(-5, 1))
def test_g_and_its_training_error_are_equations_f1_and_f2(events, seed, exponent):
    (K1, K2, _), penalty = kernels(events, seed), 10**exponent
    root1, root2 = sqrtm(K1).real, sqrtm(K2).real
    inverse = np.linalg.matrix_power(K2 + penalty * np.eye(events), -2)
    f1 = np.linalg.norm(root1 @ root2 @ inverse @ root2 @ root1, 2) ** 0.5
    f2 = penalty * np.linalg.norm(root1 @ inverse @ root1, 2) ** 0.5
    assert geometric_difference(K1, K2, penalty) == pytest.approx(f1, rel=1e-7)
    assert Geometry(K1, K2).training_error(penalty) == pytest.approx(f2, rel=1e-7)


def test_a_scan_of_lambda_equals_the_single_calls():
    K1, K2, _ = kernels(60)
    single = [geometric_difference(K1, K2, penalty) for penalty in (0, 1e-3, 1)]
    assert type(single[0]) is float
    np.testing.assert_allclose(geometric_difference(K1, K2, [0, 1e-3, 1]), single)
    assert geometric_difference(K1, K1, 0) == pytest.approx(1)


def test_the_measures_match_quasks_where_the_definitions_agree(quask):
    K1, K2, y = kernels(80)
    s, t = metrics.model_complexity(K1, y > 0, 0.01)
    assert s == pytest.approx(quask.calculate_model_complexity(K1, y, 0.01))
    assert t == pytest.approx(quask.calculate_model_complexity_training(K1, y, 0.01))
    assert metrics.target_alignment(K1, y > 0) == pytest.approx(
        quask.calculate_kernel_target_alignment(K1, y)
    )
    assert metrics.effective_dimension(K1) == pytest.approx(
        quask.calculate_approximate_dimension(K1)
    )

    theirs = quask.calculate_geometric_difference(K1, K2)
    assert row_sum_difference(K1, Spectrum(K2), 1e-3) == pytest.approx(theirs)
    assert geometric_difference(K1, K2) < 0.9 * theirs


def test_duplicated_events_leave_the_unregularised_g_as_it_was():
    K1, K2, _ = kernels(50)
    repeated = np.ix_(*[np.r_[:50, :20]] * 2)
    geometry = Geometry(K1[repeated], K2[repeated])
    assert geometry.difference(0) == pytest.approx(geometric_difference(K1, K2, 0))
    penalty = geometry.regularization_for(0.0045)
    assert geometry.training_error(penalty) == pytest.approx(0.0045, rel=1e-4)


def test_the_unit_of_a_kernel_changes_nothing():
    K1, K2, y = kernels(40)
    assert geometric_difference(9 * K1, K2 / 4) == pytest.approx(geometric_difference(K1, K2))
    assert metrics.model_complexity(9 * K1, y) == pytest.approx(metrics.model_complexity(K1, y))
    assert metrics.effective_dimension(9 * np.eye(5)) == pytest.approx(5)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [0, 1, np.inf], [1, 1, 1], [0, 1, None]])
def test_labels_are_two_classes_or_numbers(labels):
    with pytest.raises(InputError, match="the labels must"):
        metrics.target_alignment(np.eye(3), labels)


def test_no_lambda_helps_a_classical_kernel_of_too_low_a_rank():
    K1, _, y = kernels(50)
    assert np.isnan(Geometry(K1, np.outer(y, y)).regularization_for(0.0045))
    assert np.isnan(Geometry(K1, K1).regularization_for(1000))


def test_the_saturating_targets_have_a_gap_in_complexity_of_g_squared():
    K1, K2, _ = kernels(60)
    geometry = Geometry(K1, K2)
    y = geometry.saturating_targets(0.01)
    gap = metrics.model_complexity(K2, y, 0.01).complexity / (y @ np.linalg.solve(K1, y))
    assert gap == pytest.approx(geometry.difference(0.01) ** 2)


@pytest.mark.parametrize(
    ("K1", "K2", "penalty", "cause"),
    [
        (np.eye(3), np.eye(4), 1, "3 and 4 events"),
        (np.ones((3, 2)), np.eye(3), 1, "square"),
        (np.tri(3), np.eye(3), 1, "symmetric"),
        (np.eye(2), [[1, 2], [2, 1]], 1, "has eigenvalue -1"),
        (np.eye(2), [[1, np.nan], [0, 1]], 1, "NaN"),
        ([[1, 2], [2, 1]], np.eye(2), 1, "K_quantum must be positive"),
        ([[1, 1j], [-1j, 1]], np.eye(2), 1, "must be real"),
        (np.eye(2), np.eye(2), "small", "regularization"),
        (np.eye(2), np.eye(2), -1, "regularization"),
    ],
)
def test_bad_input_names_its_cause(K1, K2, penalty, cause):
    with pytest.raises(InputError, match=cause):
        geometric_difference(K1, K2, penalty)
