import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import hepqml
from hepqml import QSVC, InputError, QuantumKernel, ScramblingDetector
from hepqml.metrics import roc_auc
from hepqml.models.baselines import Mahalanobis
from hepqml.models.scrambling_detector import against_scrambled
from hepqml.preprocessing import GlobalMinMaxScaler, TopFeatures, to_angles

EXEMPTIONS = {
    QSVC: {
        "check_sample_weight_equivalence_on_dense_data": "weights are scaled to a mean of 1, so "
        "that their unit is no second C; repeating an event does change the total penalty",
    },
}


@parametrize_with_checks(
    [
        QSVC(),
        ScramblingDetector(n_features=1, random_state=0),
        GlobalMinMaxScaler(),
        TopFeatures(DecisionTreeRegressor(random_state=0)),
    ],
    expected_failed_checks=lambda estimator: EXEMPTIONS.get(type(estimator), {}),
)
def test_scikit_learns_common_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def task():
    """Training angles, their labels, and test angles."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (400, 3))
    return X[:200], (X[:200, 0] + 0.4 * rng.standard_normal(200) > 0).astype(int), X[200:]


def scores(task, labels=None, weights=None):
    X, y, test = task
    return QSVC().fit(X, y if labels is None else labels, weights).decision_function(test)


def stacked(background, signal):
    labels = np.repeat([0, 1], [len(background), len(signal)])
    return labels, pd.concat([background, signal])


def test_a_scan_of_c_and_a_look_at_the_matrix_evaluate_the_kernel_once(task, monkeypatch):
    X, y, test = task
    calls, evaluate = [], QuantumKernel.__call__
    monkeypatch.setattr(QuantumKernel, "__call__", lambda *a: calls.append(1) or evaluate(*a))
    model = QSVC().fit(X, y)
    assert model.gram_.shape == (200, 200)
    for C in (0.01, 0.1, 1, 10, 100):
        model.set_params(C=C).fit(X, y)
    assert len(calls) == 1
    fresh = QSVC(C=100).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(test), fresh.decision_function(test))


@pytest.mark.parametrize("change", [{"gamma": 0.2}, {"entanglement": "full"}, {"reps": 1}])
def test_nested_parameters_reach_the_kernel(task, change):
    X, y, test = task
    nested = {f"kernel__{name}": value for name, value in change.items()}
    expected = QSVC(QuantumKernel(**change)).fit(X, y).decision_function(test)
    assert np.abs(expected - scores(task)).max() > 0.01
    for model in (QSVC(), QSVC(QuantumKernel()).fit(X, y), clone(QSVC(QuantumKernel()))):
        np.testing.assert_array_equal(
            model.set_params(**nested).fit(X, y).decision_function(test), expected
        )


def test_a_parallel_grid_search_tells_the_kernels_apart(task):
    X, y, _ = task
    grid = {"kernel__gamma": [0.2, 8.0]}
    search = GridSearchCV(QSVC(), grid, scoring="roc_auc", n_jobs=2, cv=3).fit(X, y)
    wide, narrow = search.cv_results_["mean_test_score"]
    assert wide > 0.9 > 0.8 > narrow


def test_cross_validation_in_a_pipeline(task):
    X, y, _ = task
    ours, theirs = (
        cross_val_score(make_pipeline(to_angles(3), model), X, y, scoring="roc_auc", cv=3)
        for model in (QSVC(), SVC(kernel=QuantumKernel(), class_weight="balanced"))
    )
    np.testing.assert_allclose(ours, theirs)


def test_a_pickle_scores_the_same_in_a_new_process(task):
    X, _, test = task
    detector = pickle.loads(pickle.dumps(ScramblingDetector(n_features=3))).fit(X)
    program = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); "
        "pickle.dump(model.anomaly_score(X), sys.stdout.buffer)"
    )
    answer = subprocess.check_output(
        [sys.executable, "-c", program], input=pickle.dumps((detector, test))
    )
    np.testing.assert_allclose(pickle.loads(answer), detector.anomaly_score(test), atol=1e-12)


@pytest.mark.parametrize("rows", [[0], range(0, 200, 10)])
def test_a_weight_of_zero_is_the_same_as_leaving_the_event_out(task, rows):
    X, y, test = task
    weights = np.random.default_rng(1).uniform(0.5, 2, 200)
    weights[rows] = 0
    kept = weights > 0
    np.testing.assert_array_equal(
        scores(task, weights=weights), scores((X[kept], y[kept], test), weights=weights[kept])
    )
    model = QSVC().fit(X, y, weights)
    np.testing.assert_array_equal(X[model.support_], model.support_vectors_)
    detector = ScramblingDetector(n_features=3, random_state=0)
    np.testing.assert_array_equal(
        detector.fit(X, sample_weight=weights).anomaly_score(test),
        detector.fit(X[kept], sample_weight=weights[kept]).anomaly_score(test),
    )


def test_weights_act_as_in_libsvm_whatever_their_unit(task):
    X, y, test = task
    weights = np.where(X[:, 1] > 0, 1.8, 0.2)
    weights *= 100 / np.bincount(y, weights)[y]
    expected = SVC(kernel=QuantumKernel()).fit(X, y, weights).decision_function(test)
    np.testing.assert_allclose(scores(task, weights=1e-9 * weights), expected, atol=5e-3)
    assert np.abs(expected - scores(task)).max() > 0.2
    events = hepqml.Events(pd.DataFrame(X), y, weights)
    np.testing.assert_allclose(QSVC().fit(events, y).decision_function(test), expected, atol=5e-3)


@pytest.mark.parametrize("names", [(-1, 1), (False, True), ("background", "signal")])
def test_any_spelling_of_the_labels_gives_the_same_scores(task, names):
    X, y, test = task
    labels = np.array(names)[y]
    np.testing.assert_array_equal(scores(task, labels), scores(task))
    expected = np.array(names)[(scores(task) > 0).astype(int)]
    np.testing.assert_array_equal(QSVC().fit(X, labels).predict(test), expected)


def test_bad_input_names_its_cause(task):
    X, y, _ = task
    table = pd.DataFrame(X, columns=list("abc"))
    detector = ScramblingDetector(n_features=2).fit(table)
    for cause, attempt in {
        "every weight of class 1 is zero": lambda: QSVC().fit(X, y, 1.0 - y),
        "only one class": lambda: QSVC().fit(X, 0 * y),
        "200 events but 199 labels": lambda: QSVC().fit(X, y[1:]),
        "NaN or infinity, in column b": lambda: QSVC().fit(table.assign(b=np.nan), y),
        "more components than the events have columns": lambda: ScramblingDetector().fit(X),
        "fitted on background alone": lambda: detector.fit(hepqml.Events(table, y)),
        "too few events": lambda: ScramblingDetector(n_features=2).fit(X[:3]),
        "missing: c; extra: d": lambda: detector.anomaly_score(table.rename(columns={"c": "d"})),
    }.items():
        with pytest.raises(InputError, match=cause):
            attempt()


def test_a_score_depends_on_neither_column_order_nor_the_other_events(sm):
    detector = ScramblingDetector(random_state=0).fit(sm.features[:400])
    test = sm.features[400:1400]
    alone = detector.anomaly_score(test[test.columns[::-1]][:5])
    np.testing.assert_allclose(alone, detector.anomaly_score(test)[:5], atol=1e-9)


def test_no_scrambled_event_has_a_relative_in_the_background_class(sm):
    events = against_scrambled(sm, "medium", "physical", 0)
    plain, scrambled = (set(events.meta.generator_event[events.labels == k]) for k in (0, 1))
    assert sm.meta.generator_event.duplicated().any()
    assert not plain & scrambled
    assert events.labels.mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("classifier", [None, RandomForestClassifier(30)])
def test_a_seeded_detector_repeats_itself_and_finds_the_higgs(sm, classifier):
    labels, test = stacked(sm.features[-500:], hepqml.load_events("higgs").features[:500])
    first, second = (
        ScramblingDetector(classifier, random_state=1).fit(sm.features[:1000]).anomaly_score(test)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert roc_auc(labels, first) > 0.85


def test_the_detector_finds_the_graviton_in_the_public_dijets(dijets):
    qcd = hepqml.load_events(dijets / "latentrep_QCD_sig.h5", max_events=4000).features
    graviton = hepqml.load_events(dijets / "latentrep_RSGraviton_WW_NA_35.h5", max_events=2000)
    labels, test = stacked(qcd[2000:], graviton.features)
    detector = ScramblingDetector(strength="high", n_features=10, random_state=0).fit(qcd[:2000])
    assert roc_auc(labels, detector.anomaly_score(test)) >= 0.99


def test_the_mahalanobis_distance_matches_scikit_learns_in_any_units(task):
    X, _, test = task
    expected = EmpiricalCovariance().fit(X).mahalanobis(test) * 199 / 200
    units = np.array([1e-8, 1, 1e8])
    np.testing.assert_allclose(Mahalanobis().fit(X * units).anomaly_score(test * units), expected)
