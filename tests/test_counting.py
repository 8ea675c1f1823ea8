"""Counting statistics, and the test for an excess without systematic uncertainties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom, kstest
from sklearn.metrics import roc_curve

from hepqml import InputError, metrics


@given(st.floats(0.5, 1e3), st.floats(0.5, 1e4), st.floats(0.01, 0.5))
def test_the_significance_is_cowans(s, b, uncertainty):
    plain = np.sqrt(2 * ((s + b) * np.log1p(s / b) - s))
    assert metrics.asimov_significance(s, b) == pytest.approx(plain, rel=1e-6)
    v = (uncertainty * b) ** 2
    first = (s + b) * np.log((s + b) * (b + v) / (b * b + (s + b) * v))
    squared = 2 * (first - b * b / v * np.log1p(v * s / (b * (b + v))))
    assert metrics.asimov_significance(s, b, uncertainty) ** 2 == pytest.approx(
        squared, rel=1e-5, abs=1e-10
    )


def test_a_tiny_signal_keeps_its_precision():
    assert metrics.asimov_significance(1e-3, 1e10, 0.1) == pytest.approx(1e-12, rel=1e-6, abs=0)


def test_efficiencies_are_scikit_learns_and_signed_weights_cancel():
    rng = np.random.default_rng(0)
    y, w, rates = rng.random(3000) < 0.3, rng.exponential(size=3000), [0.02, 0.1, 0.5]
    scores = (rng.normal(size=3000) + y).round(1)
    expected = np.interp(rates, *roc_curve(y, scores, sample_weight=w)[:2])
    np.testing.assert_allclose(metrics.signal_efficiency(y, scores, rates, w), expected)

    doubled = [np.r_[a, a[:500], a[:500]] for a in (y, scores)] + [np.r_[w, w[:500], -w[:500]]]
    np.testing.assert_allclose(metrics.signal_efficiency(*doubled[:2], rates, doubled[2]), expected)
    counts = (metrics.yields_above(1, *events, (1e3, 50)) for events in ((y, scores, w), doubled))
    np.testing.assert_allclose(*counts)


def test_no_cut_or_significance_rests_on_a_handful_of_events():
    y, scores = np.arange(1100) >= 1000, np.arange(1100.0)
    assert metrics.best_cut(y, scores, None, (1e3, 10)) in (974, 975)
    assert metrics.yields_above(990, y, scores, None, (1e3, 10)).significance > 0
    assert np.isnan(metrics.yields_above(991, y, scores, None, (1e3, 10)).significance)


def test_p_values_count_ties_and_are_never_zero():
    found = metrics.p_values([0, 2, 2.5, 9], [1, 2, 2, 3])
    np.testing.assert_allclose(found, np.array([5, 4, 2, 1]) / 5)


@pytest.mark.parametrize("weights", ["equal", "signed", "grouped"])
def test_the_test_is_calibrated_with_no_signal(weights):
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        scores, w, groups = rng.normal(size=3000), None, None
        if weights == "signed":
            w = rng.choice([1, -1], 3000, p=[0.9, 0.1])
        if weights == "grouped":
            groups = np.arange(3000) // 3
            scores = scores[groups] + 1e-6 * rng.random(3000)
        found.append(
            metrics.excess_test(rng.normal(size=6000), scores, w, groups, 500, rng).p_value
        )
    assert 0.015 < np.mean(np.array(found) <= 0.05) < 0.085
    assert kstest(found, "uniform").statistic < 0.1


@pytest.mark.parametrize("kind", ["two processes", "log-normal", "too wide"])
def test_unequal_weights_make_no_discovery(kind):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        scores, w, data = rng.normal(size=2000), rng.lognormal(0, 1, 2000), rng.normal(size=20_000)
        if kind == "too wide":  # and weighted back
            scores, w = 1.3 * scores, np.exp(-(scores**2) / 2 * (1.3**2 - 1))
        if kind == "two processes":  # a rare one fills the tail with light events
            scores[1000:] += 2.5
            w, data = np.repeat([0.995, 0.005], 1000), data + 2.5 * (rng.random(20_000) < 0.005)
        found.append(metrics.excess_test(data, scores, w, None, 500, rng))
    assert np.mean([test.p_value <= 0.05 for test in found]) < 0.09
    assert max(test.significance for test in found) < 5


@pytest.mark.parametrize("extra", [12, 80])
def test_a_local_p_value_is_that_of_permuting_the_events(extra):
    background, data = (
        np.arange(1000.0),
        np.r_[np.linspace(-0.5, 998.9, 2000 - extra), [1e4] * extra],
    )
    test = metrics.excess_test(data, background, n_toys=200_000)
    # So many data events lie above the tenth background event, in a random order of them all.
    exact = hypergeom.sf(test.observed[0] - 1, 3000, 2000, test.observed[0] + 9)
    assert test.local[0] == pytest.approx(exact, rel=0.05)
    assert test.local.min() < test.p_value <= 3.05 * test.local.min()


def test_too_little_background_is_an_error():
    with pytest.raises(InputError, match="too few background events"):
        metrics.excess_test([1, 2], np.arange(50))


def test_a_few_heavy_events_with_the_longer_tail_make_no_discovery():
    rng, found = np.random.default_rng(0), []
    weights = np.repeat([0.92 / 6000, 0.08 / 25], [6000, 25])
    for _ in range(200):
        scores = rng.normal(size=6025) + (np.arange(6025) >= 6000)
        data = rng.normal(size=20_000) + (rng.random(20_000) < 0.08)
        found.append(metrics.excess_test(data, scores, weights, None, 2000, rng).significance)
    assert np.mean(np.array(found) > 1.645) < 0.08
    assert np.sum(np.array(found) > 3) <= 1
    assert metrics.excess_test(np.r_[data, [9] * 1500], scores, weights).significance > 5


def test_copies_of_the_background_change_nothing():
    rng = np.random.default_rng(0)
    y, data = np.arange(2000) >= 1500, rng.normal(size=3000)
    scores, copy = rng.normal(size=2000) + 3 * y, np.arange(10_000) % 2000
    once, often = (y, scores, None, (1e4, 30)), (y[copy], scores[copy], None, (1e4, 30), 0.1, copy)
    assert metrics.best_cut(*often) == metrics.best_cut(*once)
    for cut in (2, 3):
        np.testing.assert_allclose(
            metrics.yields_above(cut, *often), metrics.yields_above(cut, *once)
        )
    known, groups = scores[~y], copy[~y[copy]]
    for function in (metrics.p_values, lambda *given: metrics.excess_test(*given).local):
        np.testing.assert_allclose(
            function(data, known[groups], None, groups), function(data, known), atol=0.01
        )
    assert metrics.p_values(99, known[groups], None, groups) == pytest.approx(1 / 1501)


@pytest.mark.parametrize("kind", [np.uint8, np.uint64, np.int8, np.float32, bool])
def test_the_type_of_the_scores_does_not_matter(kind):
    found = metrics.p_values(np.array([0, 1], kind), np.array([0, 0, 0, 1], kind))
    np.testing.assert_allclose(found, [1, 0.4])


LINE, LABELS = np.arange(1000.0), np.arange(1000) % 2


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (metrics.p_values, ([np.nan], LINE), "NaN"),
        (metrics.p_values, ([1], [1, np.nan]), "NaN"),
        (metrics.p_values, (np.ma.array([1, 2], mask=[0, 1]), LINE), "NaN"),
        (metrics.p_values, (["1"], LINE), "real numbers"),
        (metrics.p_values, ([1], []), "one score per event"),
        (metrics.p_values, ([1], [1, 2], [1, -1]), "positive sum"),
        (metrics.excess_test, (LINE[None], LINE), r"not shape \(1, 1000\)"),
        (metrics.excess_test, (LINE, LINE[:, None]), "of the background"),
        (metrics.excess_test, ([], LINE), "of the data"),
        (metrics.excess_test, (LINE, LINE, None, [1, 2]), "1,000 groups"),
        (metrics.excess_test, (LINE, LINE, None, None, 0), "n_toys"),
        (metrics.signal_efficiency, (LABELS, LINE, [0.1, 5]), "one is 5"),
        (metrics.signal_efficiency, (LABELS, LINE, np.nan), "fractions"),
        (metrics.best_cut, (LABELS, LINE, None, (-1, 1)), "totals"),
        (metrics.yields_above, (np.nan, LABELS, LINE, None, (1, 1)), "NaN"),
        (metrics.yields_above, (1, LABELS, LINE[:1], None, (1, 1)), "1,000 scores"),
        (metrics.effective_events, ([1, np.nan],), "NaN"),
        (metrics.asimov_significance, (1, 1, np.inf), "uncertainty"),
    ],
)
def test_bad_input_names_its_cause(function, arguments, cause):
    with pytest.raises(InputError, match=cause):
        function(*arguments)
