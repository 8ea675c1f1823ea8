"""One way to fit and score any model, and the faults that must never pass in silence."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM

from hepqml import (
    QSVC,
    AnomalyDetector,
    CircuitKernel,
    Events,
    InputError,
    OneClassQSVM,
    QuantumKernel,
    ScramblingDetector,
    circuits,
    selection,
)
from hepqml.circuits import amplitudes
from hepqml.models.baselines import Mahalanobis, Neighbours
from hepqml.models.fitting import fit, score
from hepqml.models.scrambling_detector import against_scrambled
from hepqml.preprocessing import to_angles
from hepqml.weights import training_weights

RNG = np.random.default_rng(0)
Y = np.arange(400) % 2
X, TEST = RNG.normal(size=(2, 400, 3)) * 0.5 + 0.5 * Y[:, None]
BACKGROUND = RNG.normal(size=(2000, 4)) @ (np.eye(4) + 0.5)
MIXED = np.vstack([BACKGROUND[:200], BACKGROUND[200:400] + 8 * np.eye(4)[0]])
RARE = np.arange(400) >= 200


class Recorder(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y, sample_weight=None, validation=None):
        self.seen_ = X, sample_weight, validation
        return self


def test_weights_validation_and_seeds_reach_the_steps_of_a_nested_pipeline():
    weights = 1.0 + (X[:, 0] > 0)
    inner = make_pipeline("passthrough", Recorder())
    model = make_pipeline(make_pipeline(StandardScaler()), inner)
    fitted = fit(model, X, Y, weights, (TEST, Y, -weights), random_state=7)
    expected = weights * 200 / np.bincount(Y, weights)[Y]
    scaler = StandardScaler().fit(X, sample_weight=expected)
    values, found, held = fitted[1][1].seen_
    np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(values, scaler.transform(X))
    np.testing.assert_allclose(held[0], scaler.transform(TEST))
    np.testing.assert_array_equal(held[2], -weights)
    assert (fitted[1][1].random_state, inner[1].random_state) == (7, None)
    assert fit(Recorder(3), X, Y, random_state=7).random_state == 3


def test_scikit_learns_early_stopping_uses_the_validation_events():
    trees = HistGradientBoostingClassifier(early_stopping=True, max_iter=40)
    steps = [fit(trees, X, Y, validation=(X, y), random_state=0).n_iter_ for y in (Y, 1 - Y)]
    assert steps == [40, 10]


@pytest.mark.parametrize(
    "model", [QSVC(), SVC(), KNeighborsClassifier(25), GridSearchCV(SVC(), {"C": [1]}, cv=2)]
)
def test_a_small_cross_section_changes_nothing(model):
    plain, small = (score(fit(model, X, Y, w), TEST) for w in (None, np.where(Y, 1e-4, 1)))
    np.testing.assert_allclose(small, plain, atol=1e-6)
    assert roc_auc_score(Y, plain) > 0.8


def test_copies_of_an_event_stay_on_one_side_of_a_split_inside_an_estimator(monkeypatch):
    folds, judge = [], selection._aucs_without_each
    monkeypatch.setattr(selection, "_aucs_without_each", lambda *a: folds.append(a) or judge(*a))
    names = 1 + np.arange(400) / 1e4  # each event's weight tells which it is
    selection.BackwardSelection(2).fit(np.tile(X, (3, 1)), np.tile(Y, 3), np.tile(names, 3))
    for _, training, test in folds:
        assert len(training[2]) + len(test[2]) == 1200
        assert not set(training[2]) & set(test[2])

    copies = Events(pd.DataFrame(np.tile(X, (2, 1))))
    scrambled = against_scrambled(copies, "medium", "physical", 0)
    assert set(np.bincount(scrambled.groups)) == {2}


def test_qsvc_balances_the_classes_by_itself():
    plain, small = (QSVC().fit(X, Y, w).decision_function(TEST) for w in (None, 1e-4**Y))
    np.testing.assert_allclose(small, plain, atol=1e-6)


class Distance(BaseEstimator):
    def fit(self, X):
        self.centre_ = X.mean(axis=0)

    def anomaly_score(self, X):
        return abs(X - self.centre_).max(axis=1)


@pytest.mark.parametrize(
    "detector",
    [
        Distance(),
        IsolationForest(),
        OneClassSVM(),
        GaussianMixture(),
        LocalOutlierFactor(novelty=True),
        Mahalanobis(),
        "pyod",
    ],
)
def test_every_detectors_score_grows_with_the_anomaly(detector):
    if detector == "pyod":
        detector = pytest.importorskip("pyod.models.knn").KNN()
    model = fit(make_pipeline(StandardScaler(), detector), BACKGROUND[400:900], random_state=0)
    assert roc_auc_score(RARE, score(model, MIXED)) > 0.9


def test_what_has_no_single_score_is_refused():
    with pytest.raises(InputError, match="3 classes"):
        score(LogisticRegression().fit(X, np.arange(400) % 3), X)
    with pytest.raises(InputError, match="gives no score"):
        score(StandardScaler().fit(X), X)
    with pytest.raises(InputError, match="background alone"):
        fit(IsolationForest(), Events(pd.DataFrame(X), Y))


@given(st.integers(0, 1000), st.floats(0, 0.3))
def test_training_weights_are_never_negative_and_balance_the_classes(seed, negative):
    rng = np.random.default_rng(seed)
    signed = rng.uniform(1, 2, 120) * np.where(np.arange(120) < 120 * negative, -1, 1)
    weights = training_weights(rng.normal(size=(120, 1)).round(), signed, Y[:120])
    assert weights.min() >= 0
    np.testing.assert_allclose(np.bincount(Y[:120], weights), np.count_nonzero(weights) / 2)


def test_resampled_weights_describe_the_signed_distribution():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(20_000, 3))
    signed = np.where(rng.random(20_000) < 0.4 / (1 + np.exp(-3 * values[:, 0])), -1.0, 1)
    edges = [-9, -1, -0.3, 0.3, 1, 9]
    ours, truth, dropped = (
        np.histogram(values[:, 0], edges, weights=w / w.sum())[0]
        for w in (training_weights(values, signed), signed, 1.0 * (signed > 0))
    )
    assert abs(ours - truth).max() < 0.01 < 0.04 < abs(dropped - truth).max()


def cancelled():
    """A background with a cluster, which independent events of negative weight take away again."""
    cluster = np.random.default_rng(2).normal(size=(1000, 4)) * 0.7 + [3.5, -3.5, 0, 0]
    weights = np.repeat([1.0, -1], [2000, 400])
    test = np.vstack([BACKGROUND[:200], cluster[800:]])
    return np.vstack([BACKGROUND[400:], cluster[:800]]), weights, test


@pytest.mark.parametrize(
    "detector",
    [
        AnomalyDetector(),
        AnomalyDetector(True),
        make_pipeline(StandardScaler(), OneClassQSVM(QuantumKernel(0.2), nu=0.1)),
        ScramblingDetector(SVC(), n_features=4),
        Neighbours(),
        GaussianMixture(3),
    ],
)
def test_events_where_negative_weights_cancel_the_background_are_anomalous(detector):
    values, weights, test = cancelled()
    if hasattr(detector, "anomaly_score"):
        model = clone(detector).set_params(**dict.fromkeys({"random_state"} & {*vars(detector)}, 0))
        model.fit(values, sample_weight=weights)
    else:
        model = fit(detector, values, weights=weights, random_state=0)
    assert roc_auc_score(RARE, score(model, test)) > 0.95


def test_negative_weights_count_in_a_classifier():
    signal_like = X[Y == 1] + 0.01
    values, labels = np.vstack([X, *[signal_like] * 4]), np.r_[Y, np.zeros(800, int)]
    weights = np.repeat([1.0, -1], [800, 400])
    scores = QSVC().fit(values, labels, weights).decision_function(TEST)
    assert np.corrcoef(scores, QSVC().fit(X, Y).decision_function(TEST))[0, 1] > 0.97


@pytest.mark.parametrize(
    "detector",
    [
        AnomalyDetector(random_state=0),
        AnomalyDetector(True, 0),
        ScramblingDetector(SVC(), n_features=4, random_state=0),
    ],
)
def test_corrupt_masked_and_placeholder_values_do_as_well_as_nan(detector):
    def scores(value, rows, test_rows=()):
        training, test = BACKGROUND[400:1000].copy(), MIXED.copy()
        training[rows, 0], test[test_rows, 0] = value, value
        return clone(detector).fit(training).anomaly_score(test)

    np.testing.assert_array_equal(scores(-1e6, [5]), scores(np.nan, [5]))
    some = slice(None, None, 12)
    for value in (-9999, 123456.7):
        np.testing.assert_array_equal(scores(value, some, some), scores(np.nan, some, some))
    assert roc_auc_score(RARE, scores(-9999, some, some)) > 0.9

    model, masked = clone(detector).fit(BACKGROUND[:300]), np.ma.masked_greater(MIXED, 5)
    for hidden in (masked, ak.Array(masked.tolist())):
        np.testing.assert_array_equal(
            model.anomaly_score(hidden), model.anomaly_score(masked.filled(np.nan))
        )


def test_a_masked_value_is_an_error_where_nan_is():
    with pytest.raises(InputError, match="NaN or infinity"):
        QSVC().fit(np.ma.masked_greater(X, 1), Y)


@pytest.mark.parametrize(
    "train",
    [
        lambda table: QSVC().fit(table, Y),
        lambda table: AnomalyDetector(random_state=0).fit(table),
        lambda table: make_pipeline(to_angles(2), QSVC()).fit(table, Y),
        lambda table: fit(SVC(), table, Y),
    ],
)
def test_columns_with_numbers_for_names_are_matched_too(train):
    table = pd.DataFrame(X * [1, 2, 0.5], columns=[7, 0, 3])
    model = train(table)
    np.testing.assert_allclose(score(model, table[[0, 3, 7]]), score(model, table))
    np.testing.assert_allclose(score(model, table.to_numpy()), score(model, table))
    with pytest.raises(InputError, match="missing: 3"):
        score(model, table.rename(columns={3: 4}))


class Trained(BaseEstimator):
    def fit(self, X):
        self.gamma_ = 1 / X.var()
        return self

    def __call__(self, X, Y):
        return rbf_kernel(X, Y, gamma=self.gamma_)


def test_a_kernel_keeps_its_state_through_fit_and_clone():
    kernel = Trained().fit(X)
    expected = SVC(gamma=kernel.gamma_).fit(X, Y).decision_function(TEST)
    models = QSVC(kernel).fit(X, Y), fit(make_pipeline(QSVC(kernel)), X, Y)
    kernel.fit(100 * X)  # which changes no model that is already fitted
    for model in models:
        np.testing.assert_allclose(score(model, TEST), expected, atol=1e-5)


@pytest.mark.parametrize("machine", [QSVC, OneClassQSVM])
def test_a_function_and_its_precomputed_matrix_give_the_same_scores(machine):
    weights, labels = np.r_[0, RNG.uniform(1, 2, 399)], Y if machine is QSVC else None
    function = machine(rbf_kernel).fit(X, labels, weights)
    matrix = machine("precomputed").fit(rbf_kernel(X), labels, weights)
    np.testing.assert_allclose(
        score(matrix, rbf_kernel(TEST[:50], X)), score(function, TEST[:50]), atol=1e-4
    )
    with pytest.raises(InputError, match="must be square"):
        machine("precomputed").fit(X, labels)
    with pytest.raises(InputError, match=r"shape \(400, 400\)"):
        machine(lambda X, Y: 1.0).fit(X, labels)


def test_cross_validation_slices_a_precomputed_matrix():
    np.testing.assert_allclose(
        cross_val_score(QSVC("precomputed"), rbf_kernel(X), Y, cv=2),
        cross_val_score(QSVC(rbf_kernel), X, Y, cv=2),
    )


def test_the_anomaly_detector_uses_the_kernel_that_it_is_given():
    detector = AnomalyDetector(kernel=rbf_kernel, random_state=0).fit(BACKGROUND[400:700])
    assert detector.kernel_ is rbf_kernel
    assert rbf_kernel(detector.landmarks_).mean() == pytest.approx(0.7, abs=0.03)
    assert roc_auc_score(RARE, detector.anomaly_score(MIXED)) > 0.99
    with pytest.raises(InputError, match=r"AnomalyDetector\(kernel="):
        AnomalyDetector(QuantumKernel()).fit(X)
    with pytest.raises(InputError, match="must be 1"):
        AnomalyDetector(kernel=lambda X, Y: X @ Y.T).fit(X)


@pytest.mark.parametrize(
    "classifier",
    [KNeighborsClassifier(15), make_pipeline(StandardScaler(), RandomForestClassifier(10))],
)
def test_the_scrambling_detector_takes_any_classifier_with_weights_and_a_seed(classifier):
    values, _, test = cancelled()
    detector = ScramblingDetector(classifier, n_features=4, random_state=0)
    light = np.repeat([1, 1e-6], [1600, 800])
    first, second = (detector.fit(values, None, light).anomaly_score(test) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    unweighted = detector.fit(values).anomaly_score(test)
    assert roc_auc_score(RARE, first) > 0.85 > 0.7 > roc_auc_score(RARE, unweighted)
    with pytest.raises(InputError, match=r"QSVC\(kernel\)"):
        ScramblingDetector(QuantumKernel(), n_features=2).fit(X)


@pytest.mark.parametrize("model", [QSVC(), OneClassQSVM(), QSVC(circuits.belis(2))])
def test_raw_units_are_refused_unless_the_circuit_scales_them(model):
    table = pd.DataFrame({"eta": X[:, 0], "pt": 200 + 100 * X[:, 1]})
    labels = Y if isinstance(model, QSVC) else None
    with pytest.raises(InputError, match=r"column pt spreads.*MinMaxScaler"):
        model.fit(table, labels)
    assert clone(model).set_params(check_angles=False).fit(table, labels).rank_ is None
    scaling = QSVC(QuantumKernel(0.003, "none")).fit(table, Y)
    assert roc_auc_score(Y, scaling.decision_function(table)) > 0.7


def test_a_subclass_of_our_kernel_is_scored_with_its_own_values():
    class Own(QuantumKernel):
        def __call__(self, X, Y=None):
            return rbf_kernel(X, Y, gamma=1)

    model = QSVC().fit(X, Y).set_params(kernel=Own()).fit(X, Y)
    expected = SVC(gamma=1).fit(X, Y).decision_function(TEST)
    np.testing.assert_allclose(model.decision_function(TEST), expected, atol=1e-5)


def test_a_bare_circuit_is_a_kernel_with_qiskits_states():
    circuit = circuits.belis(3)
    states = np.array([Statevector(circuit.assign_parameters(x)).data for x in X[:60]])
    K = abs(states @ states.conj().T) ** 2
    expected = SVC(kernel="precomputed").fit(K[:40, :40], Y[:40]).decision_function(K[40:, :40])
    np.testing.assert_allclose(score(fit(QSVC(circuit), X[:40], Y[:40]), X[40:60]), expected)
    with pytest.raises(InputError, match=r"goes in CircuitKernel"):
        QSVC(circuits.belis).fit(X, Y)


def test_a_model_neither_trains_a_circuits_weights_nor_forgets_them():
    kernel = CircuitKernel(circuits.reuploading(3, 1), max_iter=5)
    assert not hasattr(QSVC(kernel).fit(X, Y).kernel_, "weights_")
    model = fit(make_pipeline(QSVC(kernel.fit(X, Y))), X, Y, random_state=0)
    np.testing.assert_array_equal(model[0].kernel_.weights_, kernel.weights_)


@pytest.mark.parametrize("kernel", [circuits.belis(4), CircuitKernel(circuits.belis, shots=10_000)])
def test_the_detectors_take_a_circuit(kernel):
    for detector in AnomalyDetector(kernel=kernel), ScramblingDetector(QSVC(kernel), n_features=4):
        model = fit(detector, BACKGROUND[400:800], random_state=0)
        used = getattr(model, "classifier_", model).kernel_
        assert used.circuit(4).num_qubits == 2
    model = fit(AnomalyDetector(kernel=kernel), BACKGROUND[400:800], random_state=0)
    assert roc_auc_score(RARE, score(model, MIXED)) > 0.95


@pytest.fixture(scope="module")
def rare_signal():
    y = np.arange(550) % 11 == 0
    return np.random.default_rng(0).normal(size=(550, 4)) + 0.8 * y[:, None], y


def test_repeated_events_do_not_mislead_a_steps_cross_validation(rare_signal):
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), SVC())
    search = fit(GridSearchCV(pipeline, {"svc__gamma": [0.03, 10]}, cv=cv), *rare_signal)
    assert search.best_params_ == {"svc__gamma": 0.03}
    assert isinstance(search.cv, StratifiedKFold)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, RFECV])
def test_wrappers_that_refuse_weights_still_balance_the_classes(rare_signal, wrapper):
    X, y = rare_signal
    assert fit(wrapper(LogisticRegression()), X, y).predict(X[y]).mean() > 0.7


def test_a_rare_value_that_recurs_is_not_anomalous():
    X = np.random.default_rng(0).normal(91, 1, (1000, 2))
    X[:8, 0] = 0
    absent, shifted = AnomalyDetector(random_state=0).fit(X).anomaly_score([[0, 91], [95, 91]])
    assert absent < shifted


def test_a_small_gamma_does_not_excuse_products_of_raw_units(rare_signal):
    X, y = 400 + 100 * rare_signal[0], rare_signal[1]
    with pytest.raises(InputError, match="takes angles"):
        QSVC(QuantumKernel(0.01)).fit(X, y)
    assert QSVC(QuantumKernel(0.005, "none")).fit(X, y).score(X, y) > 0.7


def test_the_anomaly_detector_takes_a_kernel_that_ignores_the_scale(rare_signal):
    assert AnomalyDetector(kernel=amplitudes(4), random_state=0).fit(rare_signal[0]).gamma_ == 1
