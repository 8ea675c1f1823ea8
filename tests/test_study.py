import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.circuit.library import z_feature_map
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hepqml
from hepqml import QSVC, InputError, ScramblingDetector, study
from hepqml._support import store
from hepqml.data.events import reading_notes
from hepqml.metrics import signal_efficiency
from hepqml.models.baselines import Mahalanobis
from hepqml.preprocessing import to_angles
from hepqml.study.claims import against, tally
from hepqml.study.wording import interval, plus_minus


def table(events, shift=0.0, seed=0):
    values = np.random.default_rng(seed).normal(shift, 1, (events, 3))
    return pd.DataFrame(values, columns=list("abc"))


def scrambled(background, signal):
    return study.scrambled_splits(study.load_samples(background, [signal]), 2, 40, 60, "high")


@pytest.fixture(scope="module")
def splits():
    return study.labelled_splits(study.load_samples(table(500), [table(500, 1, 1)]), 3, 60, 100)


def detector_splits(samples, seed):
    _, validation, _ = parts = study.divide(samples, seed)
    splits = study.background_splits(parts, 2, 1000)
    return replace(splits, validation=study.labelled(validation.background, validation.signals))


@pytest.mark.parametrize(
    "draw",
    [
        lambda samples, seed: study.scrambled_splits(samples, 2, 50, 50, seed=seed),
        lambda samples, seed: study.labelled_splits(samples, 2, 50, 50, seed),
        detector_splits,
    ],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_copies_of_an_event_never_straddle_a_split(draw, seed):
    background = pd.concat([table(300)] * 3, ignore_index=True).sample(frac=1, random_state=seed)
    samples = study.load_samples(background, [table(300, 1, 1)])
    splits = draw(samples, seed)
    sets = [splits.validation, splits.test, *splits.training_sets]
    originals = [
        {background.a.iloc[row] for row in events.meta.row[is_background(events)]}
        for events in sets
    ]
    assert min(map(len, originals)) > 10
    assert not any(first & second for first, second in combinations(originals, 2))


def is_background(events):
    names = events.meta.get("target", pd.Series("background", events.meta.index))
    return names.isin(["background", "scrambled"])


def test_scrambled_copies_still_count_as_one_event():
    test = study.scrambled_splits(study.load_samples([table(200)] * 4), 1, 20, 100).test
    assert len(set(test.groups)) == 50


def test_training_sets_that_must_overlap_say_so_and_keep_clear_of_the_test_events():
    splits = study.scrambled_splits(study.load_samples(table(500)), 5, 50, 50)
    assert (splits.overlap, splits.first(30).overlap) == (100 / 300, 30 / 300)
    runs = study.evaluate({"a": SVC(), "b": SVC(gamma=30)}, splits)
    assert study.compare(runs, "a").low[0] < study.compare(runs.assign(overlap=0), "a").low[0]
    with pytest.raises(InputError, match="almost the same"):
        study.scrambled_splits(study.load_samples(table(300)), 2, 50, 50)
    training = {row for events in splits.training_sets for row in events.meta.row}
    assert not training & {*splits.test.meta.row, *splits.validation.meta.row}


def test_no_setting_depends_on_the_test_events_or_the_signal():
    def runs(splits):
        tune = {"SVC": {"gamma": [0.01, 0.3, 30]}}
        return study.evaluate({"SVC": SVC()}, splits, preprocessing=to_angles(3), tune=tune)

    background = table(400)
    background.loc[::7, "a"] = np.nan
    splits = scrambled(background, table(60, 2, 1))
    background.iloc[splits.test.meta.row[is_background(splits.test)]] *= 5
    first, second = runs(splits), runs(scrambled(background, table(60, -1, 2)))
    pd.testing.assert_frame_equal(*(r[["settings", "validation_auc"]] for r in (first, second)))
    assert not np.allclose(first.auc, second.auc)


def test_a_run_has_the_scores_of_a_scrambling_detector():
    background = table(400).assign(weight=np.random.default_rng(1).uniform(0.2, 2, 400))
    splits = scrambled(background, table(60, 2, 1))
    runs = study.evaluate({"QSVC": QSVC()}, splits, preprocessing=to_angles(3), n_features=[2])
    detector = ScramblingDetector(None, "high", "physical", 2, splits.training_seed(1))
    detector.fit(splits.tables(1).background)
    runs = runs[runs.training_set == 1]
    assert len(runs) == 2
    for run in runs.itertuples():
        np.testing.assert_allclose(run.scores, detector.anomaly_score(run.events), atol=1e-9)


def test_tuning_and_scanning_agree_with_scikit_learn(splits):
    grid = {"SVC": {"gamma": [0.001, 0.3, 100]}}
    tuned, scanned = (study.evaluate({"SVC": SVC()}, splits, **{k: grid}) for k in ("tune", "scan"))
    training, found = splits.tables(1).training, []
    for gamma in grid["SVC"]["gamma"]:
        svc = SVC(gamma=gamma).fit(training.features, training.labels)
        held_out = splits.validation, splits.test
        found.append([roc_auc_score(e.labels, svc.decision_function(e.features)) for e in held_out])
    columns = ["validation_auc", "auc"]
    np.testing.assert_allclose(scanned[scanned.training_set == 1][columns], found)
    np.testing.assert_allclose(tuned[tuned.training_set == 1][columns], [max(found)])
    means = scanned.groupby("settings").validation_auc.mean()
    assert set(study.best(scanned, "settings").settings) == {means.idxmax()}


def test_any_estimator_is_seeded_and_scores_signal_higher(splits, monkeypatch):
    monkeypatch.setattr(store, "installation", lambda: None)
    models = {
        "forest": make_pipeline(StandardScaler(), RandomForestClassifier(10)),
        "detector": make_pipeline(PCA(2), IsolationForest(n_estimators=20)),
    }
    first, second = (study.evaluate(models, splits) for _ in range(2))
    assert first.auc.min() > 0.65
    assert first.auc.tolist() == second.auc.tolist()
    assert models["forest"][-1].random_state is None


def test_a_model_that_changes_its_input_harms_no_other(splits):
    plain = {"plain": LogisticRegression()}
    rude = {"rude": make_pipeline(StandardScaler(copy=False), LogisticRegression())}
    for preprocessing in (None, to_angles(2)):
        alone = study.evaluate(plain, splits, preprocessing=preprocessing)
        before = splits.test.features.copy()
        both = study.evaluate(rude | plain, splits, preprocessing=preprocessing)
        np.testing.assert_array_equal(*(list(r.scores[r.model == "plain"]) for r in (alone, both)))
        pd.testing.assert_frame_equal(splits.test.features, before)


def test_shared_work_is_done_once_and_then_comes_from_the_cache(splits, monkeypatch, tmp_path):
    monkeypatch.setenv("HEPQML_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "installation", lambda: "unchanged")
    fits = []
    for kind in (PCA, SVC):
        original = kind.fit
        monkeypatch.setattr(kind, "fit", lambda s, *a, f=original: fits.append(type(s)) or f(s, *a))
    models, tune = {"fixed": SVC(C=2), "tuned": SVC()}, {"tuned": {"C": [1, 2]}}
    options = {"preprocessing": PCA(3), "n_features": [1, 2], "tune": tune}
    first = study.evaluate(models, splits, **options)
    assert (fits.count(PCA), fits.count(SVC)) == (3, 3 * 2 * 2)
    fits.clear()
    assert study.evaluate(models, splits, **options).auc.tolist() == first.auc.tolist()
    assert not fits
    study.evaluate(models | {"new": SVC(C=5)}, splits, **options)
    assert fits == [SVC] * 6


def test_signal_weights_reach_the_aucs():
    # The first half of this signal looks like background, and has no weight.
    signal = pd.concat([table(30, 0, 1).assign(weight=0.0), table(30, 9, 2).assign(weight=2.0)])
    runs = study.evaluate({"distance": Mahalanobis()}, scrambled(table(400), signal))
    assert runs.auc[runs.target != "scrambled"].tolist() == pytest.approx([1, 1])


class Broken(BaseEstimator):
    def fit(self, X, y):
        return self

    def decision_function(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        ({}, {}, "no models"),
        ({"mine": SVC}, {}, "the model mine: a model must be"),
        ({"mine": Broken()}, {}, "the model mine: .* NaN"),
        ({"mine": SVC()}, {"tune": {"yours": {"C": [1]}}}, "yours, which is not among"),
        ({"mine": SVC()}, {"tune": {"mine": {"depth": [1]}}}, "the model mine: .*depth"),
        ({"mine": SVC()}, {"n_features": [4]}, "between 1 and the 3 columns"),
        ({"mine": SVC()}, {"preprocessing": PCA(9)}, "the preprocessing"),
        ({"mine": SVC()}, {"by": "size"}, "`by` must name"),
    ],
)
def test_a_bad_study_names_its_cause(splits, models, options, cause):
    with pytest.raises(InputError, match=cause):
        study.evaluate(models, splits, **options)


def test_a_comparison_is_paired_and_names_no_winner_within_the_error(splits):
    test, noise = splits.test, np.random.default_rng(0).normal(size=(3, 3, 200))
    scores = {"good": 2 * test.labels + noise[0], "twin": 2 * test.labels + noise[1]}
    runs = study.from_scores(test, scores | {"poor": noise[2]})
    gains = study.compare(runs, "good").set_index("second")
    means = runs.groupby("model").auc.mean()
    assert gains.difference["poor"] == pytest.approx(means["good"] - means["poor"])
    assert against(gains.reset_index()) == "not distinguishable from *twin*; ahead of *poor*"
    both = gains.reset_index().assign(second="a")
    assert against(both) == "ahead in 1 and undecided in 1 of 2 comparisons with *a*"
    ties = study.outcome(runs).partition("No model is clearly the best")[2]
    assert ("good" in ties, "twin" in ties, "poor" in ties) == (True, True, False)
    assert study.outcome(runs[runs.model != "twin"]).endswith("The best model is *good*.")
    renamed = study.compare(runs.assign(kind=runs.model, model=""), "good", of="kind")
    pd.testing.assert_frame_equal(renamed.set_index("second"), gains)
    chance = study.compare(runs, [("good", "chance")]).difference.item()
    assert chance == pytest.approx(means["good"] - 0.5)


def test_efficiencies_are_compared_at_a_background_rate(splits):
    test, noise = splits.test, np.random.default_rng(0).normal(size=(2, 3, 200))
    runs = study.from_scores(test, {"good": 2 * test.labels + noise[0], "poor": noise[1]})
    found = [signal_efficiency(test.labels, scores, 0.1) for scores in runs.scores]
    good, poor = np.reshape(found, (2, 3)).mean(axis=1)
    gains = study.compare(runs, [("good", "poor"), ("poor", "chance")], rate=0.1)
    assert gains.difference.tolist() == pytest.approx([good - poor, poor - 0.1])
    assert tally(gains) == (1, 0, 1)
    assert study.roc_bands(runs, [0.1]).signal.tolist() == pytest.approx([good, poor])


def test_runs_on_different_events_are_never_averaged():
    samples = study.load_samples(table(400))
    splits = {strength: study.scrambled_splits(samples, 2, 20, 50, strength) for strength in (1, 4)}
    runs = study.evaluate({"a": SVC(), "b": SVC(C=2)}, splits, "strength")
    assert len(study.compare(runs, "a", by="strength")) == 2
    other = study.evaluate({"b": SVC()}, study.scrambled_splits(samples, 2, 20, 50, seed=1))
    with pytest.raises(InputError, match="different events"):
        study.compare(pd.concat([runs[runs.model == "a"], other]), "a")


@pytest.mark.parametrize(
    ("ends", "limits", "verdict"),
    [
        ([(1, 2), (1, 3)], (), "holds"),
        ([(1, 2), (-3, -1)], (), "mixed"),
        ([(-1, 2), (-3, -1)], (), "fails in part"),
        ([(0, 0)], (), "undecided"),
        ([], (), "not tested"),
        ([(-1, 1)], (-2, 2), "holds"),
        ([(3, 4)], (-2, 2), "fails"),
        ([(np.nan, np.nan)], (), "undecided"),
    ],
)
def test_verdicts(ends, limits, verdict):
    gains = pd.DataFrame(ends, columns=["low", "high"]).assign(difference=0.0)
    assert study.judge("", gains, *limits)["here"] == verdict


@given(st.floats(-1, 1), st.floats(-5, 0))
def test_a_written_interval_is_precise_enough_and_keeps_its_verdict(mean, exponent):
    half = 10**exponent
    gain = pd.Series({"difference": mean, "low": mean - half, "high": mean + half})
    text = interval(gain).replace("−", "-").replace("to", "").replace("(", "").rstrip(")")
    written = pd.Series(map(float, text.split()), gain.index)
    np.testing.assert_allclose(written, gain, atol=0.51 * half)
    if min(abs(gain.low), abs(gain.high)) > 1e-6:
        assert tally(written) == tally(gain)


def test_rounding():
    assert plus_minus(0.9, 0.003).split() == ["0.900", "±", "0.003"]
    assert plus_minus(1234.5, 56).split() == ["1234", "±", "56"]
    assert plus_minus(0.91234, np.nan) == "0.912"
    numbers = pd.DataFrame({"x": [12345.0, 0.0996, np.nan], "n": 123})
    assert study.rounded(numbers).fillna("").to_numpy().tolist() == [
        ["12,000", 123],
        ["0.10", 123],
        ["", 123],
    ]


@pytest.mark.parametrize("values", [[7] * 4, [0, 1, 1, 0], [300, 400, 500, 600], [np.nan, 7, 7, 7]])
def test_a_label_among_the_features_stops_the_study_unless_it_is_named(values):
    background, signal = table(50).assign(kind=0), table(40).assign(kind=values * 10)
    with pytest.raises(InputError, match=r"column kind .* looks like a label"):
        study.load_samples(background, [signal])
    assert (
        "kind"
        in study.load_samples(background, [signal], columns=["a", "kind"]).background.features
    )
    assert "kind" not in study.load_samples(background, [signal], columns=["a"]).background.features


@pytest.mark.parametrize("values", [[0] * 4, [0, 1, 2, 3]])
def test_a_constant_or_a_rare_count_is_no_label(values):
    samples = study.load_samples(table(50).assign(n=0), [table(40).assign(n=values * 10)])
    assert "n" in samples.background.features


def test_equal_weights_never_change_the_sign_of_a_sample():
    events = hepqml.Events(table(3), weights=np.array([1.0, -2, -1]))
    with pytest.raises(InputError, match="signal events sum to zero or less"):
        study.labelled(hepqml.Events(table(3, seed=1)), events, equal=True)


def test_a_signal_with_other_columns_is_refused():
    with pytest.raises(InputError, match="missing: c"):
        study.load_samples(table(50), [table(50).drop(columns="c")])


def test_a_labelled_table_is_divided_and_never_passed_off_as_the_other_class():
    events = table(50).assign(label=np.arange(50) >= 40, run=np.arange(50))
    samples = study.load_samples(events, [events.rename(columns=str.upper)])
    assert list(map(len, samples.values())) == [40, 10]
    with pytest.raises(InputError, match="given as signal, but every event"):
        study.load_samples(events, [events[:30]])
    relabelled = [{"path": events[:30], "label": 1}]
    assert len(study.load_samples(events, [relabelled])["DataFrame"]) == 30


def test_entries_name_their_samples_and_a_rare_signal_is_read_in_full(tmp_path):
    table(3000).assign(label=np.arange(3000) < 25).to_csv(path := tmp_path / "all.csv", index=False)
    signals = [{"path": path, "name": "Z' 1.5 TeV"}, path, path]
    samples = study.load_samples(path, signals, {"define": {"d": "a + b"}}, max_events=100)
    assert {name: len(events) for name, events in samples.items()} == {
        "background": 100,
        "Z' 1.5 TeV": 25,
        "all": 25,
        "all (2)": 25,
    }
    assert list(samples["all"].features) == list("abcd")
    assert "label" in str(reading_notes(samples.origins))


def test_a_models_file_sees_its_edited_helper_and_the_files_that_it_reads(
    splits, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text("from my_helper import Cut\nmodels = {'cut': Cut()}")
    helper = f"""
from pathlib import Path
from sklearn.base import BaseEstimator
class Cut(BaseEstimator):
    def fit(self, X, y): return self
    def decision_function(self, X):
        return X.a * +1 * float(Path({str(tmp_path / "sign")!r}).read_text())
"""

    def auc(code, sign):
        (tmp_path / "my_helper.py").write_text(code)
        (tmp_path / "sign").write_text(sign)
        return study.evaluate(study.load_models(tmp_path / "mine.py").models, splits).auc[0]

    first = auc(helper, "1")
    assert first > 0.7
    assert auc(helper, "-1") == pytest.approx(1 - first)
    assert auc(helper.replace("+1", "-1"), "1") == pytest.approx(1 - first)


def test_two_models_files_each_get_their_own_helper(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for penalty in (1, 2):
        (folder := tmp_path / str(penalty)).mkdir()
        (folder / "my_helper.py").write_text(f"C = {penalty}")
        (folder / "mine.py").write_text(
            "from my_helper import C\nfrom sklearn.svm import SVC\nmodels = {'a': SVC(C=C)}"
        )
        assert penalty == study.load_models(folder / "mine.py").models["a"].C


@pytest.mark.parametrize(
    ("code", "options", "cause"),
    [
        ("model = SVC()", {}, "defines no models and no kernel"),
        ("models = [SVC()]", {}, "must be a dictionary"),
        ("models = {'a': SVC}", {}, "mine.py: a: a model must be"),
        ("models = {'a': SVC()}", {"models": None}, "can use only `kernel`"),
        ("models = {'a': SVC()}", {"models": "detectors"}, "a is a classifier"),
        ("models = {'a': OneClassSVM()}", {"models": "classifiers"}, "a is a detector"),
        ("models = {'QSVC': SVC()}", {}, "QSVC is taken"),
        ("kernel = min", {"kernel": False}, "can use only `models`"),
        ("kernel = 'rbf'", {}, "kernel must be a kernel"),
        ("def kernel(n_features): ...", {}, "goes in CircuitKernel"),
        ("kernel = 1 / 0", {}, "line 2.*ZeroDivisionError"),
    ],
)
def test_a_models_file_that_cannot_be_used_is_refused(tmp_path, code, options, cause):
    (path := tmp_path / "mine.py").write_text(f"from sklearn.svm import *\n{code}")
    with pytest.raises(InputError, match=cause):
        study.load_models(path, **options).added_to({"QSVC": QSVC()})


def test_the_default_numbers_of_features_follow_a_fixed_circuit():
    samples, kernel = study.load_samples(table(20)), hepqml.CircuitKernel(z_feature_map(3))
    assert study.feature_counts(None, samples, [2, 10]) == [2, 3]
    assert study.feature_counts(None, samples, [1, 2], kernel) == [3]
    with pytest.raises(InputError, match=r"does not suit the kernel.*takes 3 features"):
        study.feature_counts([2, 3], samples, kernel=kernel)


def test_sculpting_sees_a_cut_on_the_variable_and_calls_no_zero_an_underflow():
    rng = np.random.default_rng(0)
    values = np.maximum(rng.normal(size=5000), 0)
    scores = {"same": values, "other": rng.normal(size=5000)}
    shapes, distances = study.sculpting(values, scores, np.ones(5000), 0.2)
    same, other, chance = distances.iloc[:, 1]
    assert same > 0.7 > 0.1 > max(other, chance)
    assert (shapes.low.min(), shapes.high.max()) == (0, np.inf)
