import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from benchmarks.intervals import coverage
from hepqml import InputError
from hepqml.metrics import paired_auc_difference, roc_auc, roc_curve

SEEDS = st.integers(0, 10**6)


def tied_scores(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(60) % 2
    return labels, np.round(labels + rng.standard_normal(60)), rng.uniform(0.1, 3, 60)


@given(SEEDS)
def test_auc_and_curve_match_scikit_learn(seed):
    labels, scores, weights = tied_scores(seed)
    expected = sklearn_metrics.roc_auc_score(labels, scores, sample_weight=weights)
    assert roc_auc(labels, scores, weights) == pytest.approx(expected, abs=1e-12)
    *curve, _ = sklearn_metrics.roc_curve(
        labels, scores, sample_weight=weights, drop_intermediate=False
    )
    np.testing.assert_allclose(roc_curve(labels, scores, weights), curve, atol=1e-12)


@given(SEEDS)
def test_negative_and_zero_weights_count_with_their_sign(seed):
    labels, scores, weights = tied_scores(seed)
    weights[:6] *= [-0.3, -0.3, -0.3, -0.3, 0, 0]
    signal, background = labels == 1, labels == 0
    wins = (1 + np.sign(scores[signal, None] - scores[background])) / 2
    expected = np.average(wins, weights=np.outer(weights[signal], weights[background]))
    assert roc_auc(labels, scores, weights) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("weights", "auc"), [([1, 1, -0.5, 1], 1), ([1, -0.5, 1, 1], 1)])
def test_negative_weights_never_take_the_auc_out_of_range(weights, auc):
    labels, scores = [0, 0, 1, 1], np.array([0.1, 0.6, 0.5, 0.9])
    assert roc_auc(labels, scores, weights) == auc
    assert roc_auc(labels, -scores, weights) == 1 - auc


@pytest.mark.parametrize(
    ("labels", "scores", "weights", "cause"),
    [
        ([1, 1], [0, 1], None, "two classes"),
        ([0, 1, 2], [0, 1, 2], None, "two classes"),
        ([0, 1], [0, np.nan], None, "1 scores are NaN"),
        ([0, np.nan], [0, 1], None, "no NaN"),
        (["b", None], [0, 1], None, "none missing"),
        (np.ma.array([0, 1, 1], mask=[0, 0, 1]), [0, 1, 2], None, "no NaN"),
        ([0, 1], np.ma.array([0, 1], mask=[0, 1]), None, "1 scores are NaN"),
        ([0, 1], [0, 1j], None, "real numbers"),
        ([0, 1], ["10", "9"], None, "real numbers"),
        ([0, 1], [[0, 1]], None, "expected 2 scores"),
        ([0, 1], [0, 1, 2], None, "expected 2 scores"),
        ([0, 1], [0, 1], [1, 0], "weights of class 1 sum to 0"),
        ([0, 1], [0, 1], [1, np.nan], "1 weights are NaN"),
    ],
)
def test_bad_input_names_its_cause(labels, scores, weights, cause):
    with pytest.raises(InputError, match=cause):
        roc_auc(labels, scores, weights)


@pytest.mark.parametrize(
    ("scores", "options", "cause"),
    [
        (np.ones((0, 4)), {}, "do not pair"),
        ([[0, 1, 2, 3], [0, 1]], {}, "real numbers"),
        ([0, 1, 2, 3], {"confidence": 95}, "confidence must be"),
        ([0, 1, 2, 3], {"groups": [0, 1]}, "expected 4 groups"),
        ([0, 1, 2, 3], {"groups": [0, 0, 1, 2]}, "two independent events"),
        ([0, 1, 2, 3], {"weights": [1, 1, 1, 1000]}, "two independent events"),
    ],
)
def test_a_difference_refuses_what_gives_no_interval(scores, options, cause):
    with pytest.raises(InputError, match=cause):
        paired_auc_difference([0, 0, 1, 1], scores, scores, **options)


@pytest.mark.parametrize(
    ("n_sets", "scatter", "copies", "most"),
    [(1, 0, 4, 0.97), (2, 0.5, 1, 0.98), (2, 0.25, 1, 0.995), (5, 0.15, 1, 0.99)],
)
def test_the_interval_covers_the_true_difference(n_sets, scatter, copies, most):
    assert 0.935 < coverage(n_sets, scatter, copies=copies, experiments=600) < most


def test_training_sets_that_overlap_widen_the_interval_enough():
    assert 0.935 < coverage(5, 0.5, per_class=50, overlap=0.6, experiments=600) < 0.985


def test_a_paired_difference_averages_over_further_axes():
    labels = np.arange(50) % 2
    first, second = np.random.default_rng(0).normal(labels, 1, (2, 3, 4, 50))
    aucs = np.apply_along_axis(lambda scores: roc_auc(labels, scores), -1, [first, second])
    assert paired_auc_difference(labels, first, second).mean == pytest.approx(
        np.subtract(*aucs).mean()
    )
