"""The detectors that need no scrambling, and the kernel machines past their exact size."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.svm import OneClassSVM
from sklearn.utils.estimator_checks import parametrize_with_checks

from hepqml import QSVC, AnomalyDetector, InputError, OneClassQSVM, QuantumKernel, load_events
from hepqml.models import anomaly_detector, low_rank, mixtures
from hepqml.models.baselines import Forest
from hepqml.models.scrambling_detector import against_scrambled
from hepqml.preprocessing import to_angles

X = np.random.default_rng(0).normal(size=(600, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, 0, 2]]
both_kinds = pytest.mark.parametrize("quantum", [False, True])


def test_one_component_is_the_weighted_gaussian():
    w = np.random.default_rng(1).exponential(size=600)
    covariance = np.cov(X.T, aweights=w, ddof=0) + mixtures.FLOOR * np.eye(3)
    expected = multivariate_normal(np.average(X, 0, w), covariance).logpdf(X)
    np.testing.assert_allclose(
        mixtures.mean_log_density([mixtures.fit_mixture(X, w, 1, 0)], X), expected
    )


def test_two_components_are_scikit_learns():
    events = np.vstack([X, X[:200] / 2 + 6])
    theirs = GaussianMixture(2, reg_covar=mixtures.FLOOR, tol=1e-10, random_state=0).fit(events)
    ours = mixtures.fit_mixture(events, np.ones(800), 2, 0)
    np.testing.assert_allclose(
        mixtures.mean_log_density([ours] * 2, events), theirs.score_samples(events), atol=1e-4
    )


def test_the_score_is_a_gaussian_processs_variance():
    twin = anomaly_detector.RbfTwin(0).fit(X[:80])
    training, unseen = (
        twin._angles(twin._standard(e, anomaly_detector.KERNEL_KNEE), twin.gamma_)
        for e in (X[:80], X[80:])
    )
    process = GaussianProcessRegressor(twin.kernel_, alpha=anomaly_detector.NOISE, optimizer=None)
    _, deviation = process.fit(training, np.zeros(80)).predict(unseen, return_std=True)
    np.testing.assert_allclose(twin.anomaly_score(X[80:]), deviation**2, atol=1e-4)


def test_the_quantum_score_comes_from_its_kernel_alone():
    detector = AnomalyDetector(True, 0).fit(X)
    assert type(detector.kernel_) is QuantumKernel
    assert detector.kernel_(detector.landmarks_).mean() == pytest.approx(0.7, abs=0.03)
    detector.kernel_ = lambda X, Y: np.zeros((len(X), len(Y)))
    assert set(detector.anomaly_score(X)) == {1}


@both_kinds
def test_units_do_not_matter_and_far_events_never_look_ordinary(quantum):
    detector, rescaled = (AnomalyDetector(quantum, 0).fit(e) for e in (X, X * [1e6, 1, 1e-6] + 5))
    scores = detector.anomaly_score(X)
    np.testing.assert_allclose(rescaled.anomaly_score(X * [1e6, 1, 1e-6] + 5), scores, atol=1e-5)
    far = np.vstack([np.outer(np.geomspace(15, 1e9, 200), way) for way in (*np.eye(3), [-1, 1, 1])])
    assert detector.anomaly_score(far).min() > np.quantile(scores, 0.999)


@both_kinds
def test_weights_act_and_gaps_take_the_median(quantum):
    events, rare = np.vstack([X, X / 3 + 8]), np.arange(1200) >= 600
    detector = AnomalyDetector(quantum, 0).fit(events, sample_weight=np.where(rare, 1e-5, 1))
    assert roc_auc_score(rare, detector.anomaly_score(events)) > 0.95
    fits = (AnomalyDetector(quantum, 0).fit(*given) for given in ((events, None, 1.0 - rare), (X,)))
    np.testing.assert_allclose(*(fit.anomaly_score(X) for fit in fits), atol=1e-9)
    median = np.quantile(events[:, 1], 0.5, method="lower")
    assert detector.anomaly_score([[0, np.nan, 1]]) == detector.anomaly_score([[0, median, 1]])


@both_kinds
def test_it_beats_the_isolation_forest_on_a_development_signal(sm, quantum):
    first = sm.groups % 8 == 0
    events = pd.concat([sm.features[~first][::8], load_events("a_4l").features])
    labels = np.arange(len(events)) >= len(events) - 1500
    ours, forest = (
        d.fit(sm.take(first)).anomaly_score(events)
        for d in (AnomalyDetector(quantum, 0), Forest(0))
    )
    assert roc_auc_score(labels, ours) > roc_auc_score(labels, forest) + 0.02


def test_the_one_class_svm_is_libsvms_without_its_fault_on_zero_weights():
    kernel, weights = QuantumKernel(), np.r_[0, 0, np.ones(298)]
    theirs = OneClassSVM(kernel=kernel, nu=0.1, tol=1e-5).fit(X[2:300]).decision_function(X[300:])
    ours = OneClassQSVM(nu=0.1).fit(X[:300], sample_weight=weights)
    np.testing.assert_allclose(ours.anomaly_score(X[300:]), -theirs, atol=1e-4)
    assert (ours.predict(X[2:300]) == -1).mean() == pytest.approx(0.1, abs=0.04)


def test_the_low_rank_machines_stay_close_to_the_exact_ones(sm):
    events = against_scrambled(sm.take(np.arange(0, 30_000, 5)), "medium", "physical", 0)
    angles, y = to_angles(6).fit_transform(events.features), events.labels
    weights = np.random.default_rng(0).exponential(size=3000)
    exact, rough = (QSVC(max_exact=n).fit(angles[::2], y[::2], weights) for n in (3000, 2999))
    assert exact.rank_ is None
    assert 100 < rough.rank_ <= low_rank.RANK == len(rough.support_vectors_)
    scores = [model.decision_function(angles[1::2]) for model in (exact, rough)]
    assert abs(np.subtract(*scores)).mean() < 0.02
    assert abs(np.subtract(*(roc_auc_score(y[1::2], s) for s in scores))) < 0.001

    exact, rough = (
        OneClassQSVM(nu=0.05, max_exact=n).fit(angles[y == 0]).anomaly_score(angles)
        for n in (3000, 10)
    )
    assert abs(exact - rough).mean() < 0.03 * exact.std()


@parametrize_with_checks(
    [AnomalyDetector(random_state=0), AnomalyDetector(True, 0), OneClassQSVM()],
    expected_failed_checks=lambda estimator: (
        {}
        if isinstance(estimator, AnomalyDetector)
        else {"check_sample_weight_equivalence_on_dense_data": "as for scikit-learn's own SVMs"}
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_signal_and_bad_settings_are_refused():
    with pytest.raises(InputError, match="background alone"):
        AnomalyDetector().fit(load_events(["sm", "higgs"], max_events=500, random_state=0))
    with pytest.raises(InputError, match="nu must be a number between 0 and 1"):
        OneClassQSVM(nu=2).fit(X)
    with pytest.raises(InputError, match="column b is NaN in every event"):
        AnomalyDetector().fit(pd.DataFrame({"a": X[:, 0], "b": np.nan}))
