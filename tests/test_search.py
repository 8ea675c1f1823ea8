"""Counting statistics, the test for an excess, and the steps of notebook 09."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom, kstest
from sklearn.metrics import roc_curve

from hepqml import AnomalyDetector, Events, InputError, metrics
from hepqml.studies import search, search_verdict, sensitivity, unblinding
from hepqml.studies.inputs import load_inputs
from hepqml.studies.sculpting import sculpting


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
        if weights == "signed":  # drawn too wide, and weighted back
            scores *= 1.3
            w = np.exp(-(scores**2) / 2 * (1 - 1.3**-2)) * rng.choice([1, -1], 3000, p=[0.9, 0.1])
        if weights == "grouped":
            groups = np.arange(3000) // 3
            scores = scores[groups] + 1e-6 * rng.random(3000)
        found.append(
            metrics.excess_test(rng.normal(size=6000), scores, w, groups, 500, rng).p_value
        )
    assert 0.015 < np.mean(np.array(found) <= 0.05) < 0.085
    assert kstest(found, "uniform").statistic < 0.1


@pytest.mark.parametrize("kind", ["two processes", "log-normal"])
def test_unequal_weights_make_no_discovery(kind):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        scores, w, data = rng.normal(size=2000), rng.lognormal(0, 1, 2000), rng.normal(size=20_000)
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


@pytest.fixture(scope="module")
def study():
    return search.draw_search(
        load_inputs("sm", ["higgs", "leptoquark"], max_events=9000, random_state=0), 2, 0
    )


def test_no_group_is_in_two_sets_and_the_signals_stand_apart(study):
    training = study.training["background"]
    parts = [training.take(rows) for rows in study.training_sets]
    parts += [study.validation["background"], study.test["background"]]
    groups = [set(part.meta.generator_event) for part in parts]
    assert len(set.union(*groups)) == sum(map(len, groups))
    assert study.groups == {"held-out signals": ["leptoquark"], "development signals": ["higgs"]}


def test_more_pile_up_is_flagged_and_a_signal_is_not(study):
    detector = AnomalyDetector(random_state=0).fit(study.training["background"])
    known, data = study.test["background"], study.validation["background"].features

    def look(features):
        scores, found = detector.anomaly_score(known), detector.anomaly_score(features)
        differences = unblinding.bulk_differences(Events(features), found, known, scores)
        return list(differences.feature), metrics.excess_test(
            found, scores, groups=known.groups
        ).significance

    assert look(data) == ([], pytest.approx(0, abs=2.5))
    flagged, significance = look(pd.concat([data, study.test["higgs"].features[:100]]))
    assert (flagged, significance > 5) == ([], True)
    flagged, significance = look(data.assign(nChHad=data.nChHad * 1.4))
    assert ("nChHad" in flagged, significance > 5) == (True, True)


def test_a_slight_change_of_every_feature_is_flagged_by_the_score():
    known, data = np.random.default_rng(0).normal(size=(2, 20_000, 23)) * [[[1]], [[1.02]]]
    pairs = [(Events(pd.DataFrame(x)), (x**2).sum(axis=1)) for x in (data, known)]
    assert unblinding.bulk_differences(*pairs[0], *pairs[1]).feature.tolist() == ["the score"]


def test_the_verdict_needs_a_gain_over_both_rivals_and_a_signal_that_is_found():
    def verdict(auc, over_classical, over_twin):
        gains = {search.CLASSICAL: over_classical, search.TWIN: over_twin, "chance": auc - 0.5}
        rows = [("s", "AUC", search.QUANTUM, n, g, g - 0.01, g + 0.01) for n, g in gains.items()]
        paired = pd.DataFrame(
            rows, columns=["signals", "measure", "first", "second", "difference", "low", "high"]
        )
        return search_verdict.on_quantum(paired)

    assert "helps" in verdict(0.8, 0.05, 0.05)
    assert "no clear gain" in verdict(0.8, 0.05, 0)
    assert "does not help" in verdict(0.8, -0.05, 0.05)
    assert "no better than chance" in verdict(0.49, 0.05, 0.05)


def test_overlap_and_a_failed_calibration_are_warned_of(study):
    events, none = study.test["background"], pd.DataFrame({"feature": []})
    fair, failed = (
        unblinding.calibration(pd.DataFrame({"injected": 0, "p_value": p}))
        for p in (np.linspace(0, 1, 400), np.linspace(0, 0.2, 400))
    )
    assert not search_verdict.warnings(
        none, fair, unblinding.overlap(events, study.training["background"])
    )
    assert "5 of the data" in search_verdict.warnings(
        none, fair, unblinding.overlap(events.take(np.arange(5)), events)
    )
    assert "not calibrated" in search_verdict.warnings(none, failed, 0)


def test_the_odd_event_is_listed_with_its_odd_feature(study):
    training, events = study.training["background"], study.test["background"]
    features = events.features.copy()
    features.loc[7, "nPhoton"] = 5000
    detector, events = (
        AnomalyDetector(random_state=0).fit(training),
        replace(events, features=features),
    )
    scores = detector.anomaly_score(events)
    listing = unblinding.scored(events, scores, events, scores)
    (top,) = unblinding.most_anomalous(detector, events, listing, training, 1).itertuples()
    assert (top.file, top.row) == ("sm", events.meta.row[7])
    assert top.why.startswith("nPhoton = 5000, not ")


def test_the_discoverable_signal_gives_five_sigma():
    assert metrics.asimov_significance(
        sensitivity.discoverable(400, 0.1), 400, 0.1
    ) == pytest.approx(5)


def test_sculpting_tells_a_cut_on_the_variable_from_a_blind_one():
    mass, blind = np.random.default_rng(1).normal(size=(2, 20_000))
    _, distances = sculpting(mass, {"on it": mass, "blind": blind}, np.ones(20_000), 0.1)
    on_it, blind, chance = distances.iloc[:, 1]
    assert on_it > 0.8
    assert blind == pytest.approx(chance, abs=0.02)
