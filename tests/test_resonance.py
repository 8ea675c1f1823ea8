"""The weakly supervised classifier, the resonance search and the inclusive bump hunt."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import IsolationForest
from sklearn.utils.estimator_checks import parametrize_with_checks

import hepqml
from hepqml import CWoLaClassifier, InputError, ResonanceSearch
from hepqml.metrics import bump_hunt
from hepqml.papers import dijet_toys, resonance
from hepqml.resonance.background import global_log_p, local_tests, mass_bins
from hepqml.resonance.features import decorrelated, normal_scores
from hepqml.resonance.steps import STEP, is_peak


def spectrum(size=10_000, n_signal=0, seed=0, centre=(2, 2)):
    rng = np.random.default_rng(seed)
    events = pd.DataFrame(rng.normal(size=(size, 2)), columns=["a", "b"])
    events["m"] = rng.exponential(100, size)
    events[:n_signal] = rng.normal([*centre, 200], [0.2, 0.2, 10], (n_signal, 3))
    return events


def search(events, **options):
    return ResonanceSearch("m", random_state=0, **options).fit(events)


REPEATS = "a repeated event counts as more evidence, and an event of larger weight does not"


@parametrize_with_checks(
    [CWoLaClassifier(30, random_state=0)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": REPEATS},
)
def test_scikit_learns_common_checks(estimator, check):
    check(estimator)


def test_the_classifier_finds_the_benchmarks_signal_also_among_noise():
    columns = ["mjj", *resonance.BENCHMARK_FEATURES]
    samples = (hepqml.load_events(f"dijets_{n}", columns=columns) for n in ("qcd", "two_prong"))
    weak, _, test = resonance.Injection(*samples, "mjj").ideal_task(2.2, 0)
    rng = np.random.default_rng(0)
    for n_noise in (0, 10):
        X, unseen = (np.c_[e.features, rng.normal(size=(len(e), n_noise))] for e in (weak, test))
        scores = CWoLaClassifier(random_state=0).fit(X, weak.labels).decision_function(unseen)
        cut = np.quantile(scores[test.labels == 0], 0.998)
        assert np.mean(scores[test.labels == 1] > cut) / 0.002**0.5 > 7


def test_the_classifier_sees_an_excess_that_only_the_weights_make():
    X, y = spectrum()[["a", "b"]], np.arange(10_000) % 2
    weights = np.where((X.a > 1.3) & (X.b < -1) & (y == 1), 4, 1)
    model = CWoLaClassifier(200, 0).fit(X, y, weights)
    assert list(model.predict(pd.DataFrame({"a": [2, 2, -2], "b": [-2, 2, -2]}))) == [1, 0, 0]


def test_a_signal_is_found_and_its_events_are_named():
    found = search(spectrum(n_signal=120))
    assert found.significance_ > 5
    assert found.p_value_ == pytest.approx(stats.norm.sf(found.significance_))
    assert found.window_[0] < 200 < found.window_[1]
    assert len(found.selected_) == found.best_.observed
    assert np.mean(found.selected_[:10] < 120) > 0.8


@pytest.mark.parametrize(("n_signal", "centre"), [(100, (3.5, 0)), (600, (2, 2)), (1200, (2, 2))])
def test_a_signal_in_one_feature_or_a_huge_one_is_found(n_signal, centre):
    assert search(spectrum(20_000, n_signal, centre=centre)).significance_ > 5


def test_the_unit_of_the_mass_and_copies_of_events_change_nothing():
    events = spectrum(3000)
    usual = search(events)
    assert search(events.assign(m=1e6 * np.log(events.m))).p_value_ == usual.p_value_
    assert search(pd.concat([events] * 5, ignore_index=True)).p_value_ == usual.p_value_


class Memoriser(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), set(np.asarray(X)[:, 0])
        return self

    def decision_function(self, X):
        assert self.seen_.isdisjoint(np.asarray(X)[:, 0])
        return np.zeros(len(X))


def test_no_event_is_scored_by_a_model_that_trained_on_it():
    assert search(spectrum(3000), classifier=Memoriser()).p_value_ > 0.01


@pytest.mark.parametrize("model", [hepqml.QSVC(), hepqml.VQC(max_epochs=2)])
def test_a_quantum_classifier_runs_the_search(model):
    assert search(spectrum(1500), classifier=model, width=1.5, max_train=50).p_value_ > 0.001


@pytest.mark.parametrize("name", dijet_toys.BACKGROUNDS)
def test_a_background_alone_gives_no_discovery(name):
    assert not min(dijet_toys.one_p_value((name, 10_000, seed)) for seed in range(2)) < 0.003


@pytest.mark.parametrize("seed", [0, 3])
def test_a_step_that_depends_on_the_features_is_named_and_gives_no_p_value(seed):
    found = search(spectrum(60_000, seed=seed).query("m > 100 or a + b > 0"))
    assert np.isnan([found.p_value_, found.significance_]).all()
    assert found.problem_.startswith("for m from")
    assert 60 < found.window_[0] < 130


@pytest.mark.parametrize(
    "trigger",
    [
        "mass > 1150 or jet_mass > 120 or index % 4 == 0",
        "mass + 1.2 * jet_mass - 60 * width > 1080",
    ],
)
def test_a_trigger_that_favours_heavy_jets_gives_no_discovery(trigger):
    events = dijet_toys.drifting(400_000, np.random.default_rng(0)).query(trigger)
    found = ResonanceSearch("mass", random_state=0).fit(events)
    assert found.scan_.apparent_significance.max() > 5
    assert np.isnan(found.p_value_)
    assert found.problem_.endswith(STEP)


def test_only_a_narrow_peak_in_the_number_of_events_passes_the_check_for_steps():
    offsets, widths = np.arange(-8, 9), np.ones(17)
    smooth, rising = 20_000 * np.exp(-offsets / 5), np.exp(offsets / 4)
    thinned = smooth * np.where(offsets <= 1, 0.25, 1)
    cases = {
        "resonance": (0.002 * smooth + 50 * np.exp(-(offsets**2) / 2), smooth),
        "step": (0.002 * smooth * (offsets >= -1) + 1, smooth),
        "hump": (0.005 * smooth * np.exp(-(offsets**2) / 30), smooth),
        "the others are prescaled": (0.001 * smooth * np.minimum(rising, 1), thinned),
    }
    peaks = [name for name, (n, N) in cases.items() if is_peak(n[None], N, offsets, widths, 6)[0]]
    assert peaks == ["resonance"]


def test_the_benchmarks_faint_signal_is_found():
    columns = ["mjj", *resonance.BENCHMARK_FEATURES]
    samples = (hepqml.load_events(f"dijets_{n}", columns=columns) for n in ("qcd", "two_prong"))
    benchmark = resonance.Injection(*samples, "mjj")
    ours, inclusive = benchmark.significances(1.3, 0, 0.75)
    assert ours["significance"] > 4
    assert inclusive["significance"] < 2
    assert resonance.inclusive_hunt(benchmark.events(8, 0).features.mjj, 0).significance > 3


def test_features_lose_their_dependence_on_the_mass():
    rng = np.random.default_rng(0)
    events = dijet_toys.drifting(30_000, rng)
    bins = mass_bins(events.pop("mass").to_numpy(), 0.75)
    scores = np.transpose([normal_scores(column, rng) for column in events.to_numpy().T])
    flat, maps = decorrelated(scores, bins)
    assert np.allclose(maps[5](scores[bins == 5]), flat[bins == 5])
    assert stats.ks_2samp(scores[bins == 5], scores[bins == 14]).statistic.max() > 0.12
    assert stats.ks_2samp(flat[bins == 5], flat[bins == 14]).statistic.max() < 0.06


def test_features_that_follow_the_mass_or_each_other_make_no_false_peak():
    events = dijet_toys.following(100_000, np.random.default_rng(0)).eval("ratio = light / delta_m")
    found = hepqml.ResonanceSearch("mass", random_state=0).fit(events)
    assert found.left_out_ == ["delta_r", "ratio"]
    assert found.p_value_ > 0.01
    with pytest.raises(hepqml.InputError, match=r"every feature \(delta_r\) follows mass"):
        hepqml.ResonanceSearch("mass").fit(events[["mass", "delta_r"]])


def test_the_local_significance_is_a_unit_gaussian_on_a_sloping_efficiency():
    rng, offsets = np.random.default_rng(0), np.arange(-9, 10)
    totals = np.rint(8000 * np.exp(-offsets / 6))
    mean = np.outer([0.001, 0.004, 0.02], totals * np.exp(offsets / 20))
    z = [local_tests(rng.poisson(mean), totals, offsets)[0].significance[2] for _ in range(300)]
    assert abs(np.nanmean(z)) < 0.2
    assert 0.8 < np.nanstd(z) < 1.1


def test_the_global_p_value_bounds_that_of_gaussian_toys_closely():
    z = np.random.default_rng(0).normal(size=(40_000, 10, 5)).cumsum(axis=2)
    toys = np.mean((z / np.sqrt(np.arange(1, 6))).max(axis=(1, 2)) > 3)
    assert 0.97 * toys < np.exp(global_log_p(3, np.full(10, 5))) < 1.2 * toys


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda e: e[:300], {}, "1,000 distinct events"),
        (lambda e: e.assign(m=e.m // 150), {}, "distinct values of m"),
        (lambda e: e.assign(weight=1 + (e.a > 0)), {}, "different weights"),
        (lambda e: e.assign(m=e.m.where(e.a > -2)), {}, "m is missing"),
        (lambda e: e.rename(columns={"m": "mjj"}), {}, "needs the column 'm'"),
        (lambda e: e[["m"]], {}, "one other feature"),
        (lambda e: e.to_numpy(), {}, "DataFrame"),
        (lambda e: e, {"classifier": IsolationForest()}, "needs a classifier"),
        (lambda e: e, {"width": 0}, "width must be"),
    ],
)
def test_what_cannot_be_searched_is_refused(change, options, cause):
    with pytest.raises(InputError, match=cause):
        search(change(spectrum(3000)), **options)


def test_missing_constant_and_rounded_values_give_a_result():
    events = spectrum(n_signal=120)
    awkward = events.assign(m=events.m.round(-1), flat=1.0, gaps=events.a.where(events.m > 150))
    assert search(awkward).significance_ > 3


def test_the_bump_hunt_agrees_with_a_direct_calculation():
    rng, expected = np.random.default_rng(0), 300 * np.exp(-np.arange(20) / 3)
    counts = rng.poisson(expected, (20_001, 20))
    counts[0, 9:11] += 8
    windows = [(low, low + width) for width in (1, 3) for low in range(21 - width)]
    inside = np.array([(low <= np.arange(20)) & (np.arange(20) < high) for low, high in windows])
    local = stats.poisson.sf(counts @ inside.T - 1, inside @ expected)
    hunt = bump_hunt(counts[0], expected, [1, 3], 40_000, 0)
    assert hunt.window == windows[local[0].argmin()]
    assert hunt.local_p_value == pytest.approx(local[0].min())
    assert hunt.p_value == pytest.approx(np.mean(local.min(axis=1) <= local[0].min()), abs=0.012)


@pytest.mark.parametrize(
    ("counts", "expected", "widths"),
    [([1.5, 2], [1, 1], 1), ([1, 2], [1], 1), ([1, 2], [1, -1], 1), ([1, 2], [1, 1], 3)],
)
def test_the_bump_hunt_refuses_what_is_no_histogram(counts, expected, widths):
    with pytest.raises(InputError):
        bump_hunt(counts, expected, widths)
