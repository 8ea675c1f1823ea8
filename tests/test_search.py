"""The search of notebook 09. benchmarks/search.py has its long pseudo-experiments."""

import json

import numpy as np
import pandas as pd
import pyhf
import pytest
from sklearn.covariance import EmpiricalCovariance
from sklearn.ensemble import IsolationForest

import hepqml
from hepqml import Events, InputError, metrics, plots, study
from hepqml.run.results import Results
from hepqml.search import AnomalySearch, leaderboard, report, simulation

JET_SCALE = {"jet scale": {"HT": "HT * 1.03", "METp": "METp * 1.03"}}


@pytest.fixture(scope="module")
def parts():
    """The detector, 9,000 simulated events, the training events, and 15,000 events of data."""
    sm = hepqml.load_events("sm")
    draw = np.random.default_rng(0).random(len(sm))[sm.groups]
    training, background = sm.take(draw < 0.2), sm.take((draw >= 0.2) & (draw < 0.5))
    detector = hepqml.AnomalyDetector(random_state=0).fit(training)
    return detector, background, training, sm.features[draw >= 0.5].reset_index(drop=True)


@pytest.fixture(scope="module")
def search(parts):
    return AnomalySearch(*parts[:2], JET_SCALE, training=parts[2])


@pytest.fixture(scope="module")
def data(parts):
    return parts[3]


@pytest.fixture(scope="module")
def higgs():
    return hepqml.load_events("higgs")


def more_of(data, category, factor):
    return data[data.eval(category) | (np.random.default_rng(0).random(len(data)) < 1 / factor)]


def test_a_signal_is_found_and_its_workspace_repeats_the_limit(search, data, higgs, tmp_path):
    assert search.test(data).significance < 2
    result = search.test(pd.concat([data, higgs.features[:300]]))
    assert (result.withheld, result.explained, result.significance > 5) == ([], False, True)
    assert "jet scale, a background uncertainty of 10%" in report.headline(result)

    signals = {"known": higgs, "tiny/one": higgs, "unknown": higgs}
    table = report.limits(result, signals, {"known": 2, "tiny/one": 1e-9}, 0.1, Results(tmp_path))
    events = table.observed * table["events at strength 1"]
    np.testing.assert_allclose(events, events[0], rtol=0.002)
    np.testing.assert_allclose(table["observed [pb]"], [*events[:2] / 100, np.nan])
    assert 300 < events[0] < 450
    for name, limit in zip(("known", "tiny_one", "unknown"), table.observed, strict=True):
        workspace = pyhf.Workspace(json.loads((tmp_path / f"workspaces/{name}.json").read_text()))
        model = workspace.model()
        assert pyhf.infer.hypotest(limit, workspace.data(model), model) == pytest.approx(0.05, 0.03)


def test_more_pile_up_is_reweighted_and_makes_no_discovery(parts, search, data):
    noise = np.random.default_rng(0).random(len(data))
    busy = data.assign(**{c: np.floor(1.15 * data[c] + noise) for c in ("nChHad", "nNeuHad")})
    result = search.test(busy)
    assert (result.withheld, result.significance < 2) == ([], True)
    assert "nChHad" in report.description(result)
    score, features = report.histograms(result)
    rows = features[features.feature == "nChHad"]
    before, after = (abs(rows.data - rows[c]).sum() for c in ("before", "after"))
    assert after < before / 3
    assert (score.data.sum(), rows.data.sum()) == (
        len(data),
        score.data[score.region != "signal"].sum(),
    )
    assert len(plots.data_and_simulation(score).axes) == 2


def test_a_disagreement_is_withheld_unless_it_is_declared(parts, search, data):
    busy = more_of(data, "nJets >= 2", 2)
    result = search.test(busy)
    assert np.isnan([result.p_value, result.significance]).all()
    assert "nJets" in result.withheld
    assert "withheld" in report.headline(result)
    assert report.thresholds(result)["local p-value"].isna().all()

    declared = AnomalySearch(*parts[:2], {"multijet": {"weight": "1 + (nJets >= 2)"}}).test(busy)
    assert declared.significance < 2
    pull = declared.likelihood.pulls(metrics.Template(np.ones(5))).iloc[0]
    assert (pull.nuisance, pull.pull) == ("multijet", pytest.approx(1, abs=0.5))


class Distance(EmpiricalCovariance):
    def anomaly_score(self, X):
        return self.mahalanobis(X)


@pytest.fixture(scope="module")
def toy():
    """A detector, and a function that draws events. One in 300 is of a rare kind, in the tail."""
    rng = np.random.default_rng(0)

    def draw(count, rare=1 / 300):
        table = pd.DataFrame(rng.normal(size=(count, 3)), columns=list("abc"))
        return table.assign(kind=1.0 * (rng.random(count) < rare))

    return Distance().fit(draw(20_000)), draw


def test_an_excess_that_one_rate_would_explain_is_reported_as_that(toy):
    detector, draw = toy
    result = AnomalySearch(detector, Events(draw(60_000)), None, 0).test(draw(60_000, 1.8 / 300))
    assert result.excess.significance > 3
    assert (result.explained, result.significance < 2) == (True, True)
    assert "the rate of events with kind ≥ 1" in report.headline(result)


def test_the_background_uncertainty_and_another_sample_reach_the_test(toy):
    detector, draw = toy
    background, data = Events(draw(30_000)), draw(30_000, 3 / 300)
    other = {"generator": {"up": draw(30_000, 3 / 300), "down": draw(30_000, 0.3 / 300)}}
    bare, wide, varied = (
        AnomalySearch(detector, background, *given).test(data).excess.significance
        for given in ((None, 0), (None, 0.5), (other, 0))
    )
    assert (bare > 6, wide < bare - 2, varied < 2) == (True, True, True)


def test_the_pseudo_experiments_are_calibrated_and_find_a_signal(toy):
    detector, draw = toy
    signs = np.random.default_rng(0).choice([1.0, -1.0], 8000, p=[0.9, 0.1])
    search = AnomalySearch(detector, Events(draw(8000), weights=signs), None, 0)
    experiments = search.pseudo_experiments(8000, 100, Events(draw(500).eval("a = a + 9")))
    assert report.calibration(experiments).iloc[1, 1] <= 0.09
    assert experiments.p_value[experiments.injected == 0].isna().mean() <= 0.05
    assert experiments.significance[experiments.injected == 0.05].median() > 5


def test_a_blind_search_is_the_same_whatever_the_signal_region_holds(
    search, data, higgs, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("hepqml.data.scan.PROGRESS_DELAY", 0)

    def outputs(table):
        result = search.test(table, blind=True, listing=tmp_path / "events.csv")
        limits = report.limits(result, {"h": higgs}, {}, None, results := Results(tmp_path / "out"))
        tables = *report.histograms(result), report.thresholds(result), result.checks, limits
        texts = report.description(result), report.headline(result), report.numbers(result, limits)
        assert (result.data.highest, capsys.readouterr().err) == (None, "")
        workspace = results.path("workspaces/h.json").read_text()
        return [t.round(6).to_csv() for t in tables], str(texts), workspace

    scores = search.binning.score(higgs)
    hidden = higgs.features[scores > search.binning.cuts[1]]
    assert outputs(data) == outputs([pd.concat([data, hidden]), hidden])
    assert not (tmp_path / "events.csv").exists()


@pytest.mark.parametrize("column", ["LepPt", "allMuMass"])
def test_a_file_in_mev_is_refused(search, data, column):
    with pytest.raises(InputError, match=f"column {column} is about 1000 times"):
        search.test([data[:12_000], data[12_000:].assign(**{column: 1000 * data[column]})])


def test_data_with_no_bulk_are_refused(search, data):
    with pytest.raises(InputError, match=r"are in the control region.* most .*in LepPt"):
        search.test(data.assign(LepPt=data.LepPt * 50))


@pytest.mark.parametrize("part", [1, 2])
def test_background_events_among_the_data_are_refused(parts, search, data, part, tmp_path):
    mixed = pd.concat([data[:3000], parts[part].features[:40]])
    mixed.to_csv(tmp_path / "other name.csv", index=False, float_format="%.6g")
    with pytest.raises(InputError, match="are also in the background"):
        search.test(tmp_path / "other name.csv")


def test_events_that_are_equal_by_chance_all_count():
    draw = np.random.default_rng(0).poisson
    training, background, data = (
        pd.DataFrame(draw(9, (6000, 3)), None, list("abc")) for _ in "123"
    )
    detector = IsolationForest(n_estimators=20, random_state=0).fit(training)
    result = AnomalySearch(detector, Events(background.astype(float))).test(data)
    assert (result.observed.bins.sum(), result.significance < 3) == (6000, True)


def test_copies_count_once_in_the_data_and_in_the_background(parts, search, data):
    once, twice = search.test(data), search.test([data, data[::2]])
    assert (twice.data.copies, twice.p_value) == (len(data[::2]), once.p_value)
    copied = parts[1].take(np.arange(5 * len(parts[1])) % len(parts[1]))
    often = AnomalySearch(parts[0], copied, JET_SCALE).test(data)
    np.testing.assert_allclose(often.likelihood.errors, once.likelihood.errors, rtol=0.02)


def test_the_listing_keeps_ids_and_the_odd_event_has_its_odd_feature(parts, search, data, tmp_path):
    table = data.assign(run=1, event=2**60 + np.arange(len(data)), note="=1+1")
    table.loc[9000, "nPhoton"] = 5000
    for name, rows in (("a", table[:7000]), ("b", table[7000:])):
        rows.to_parquet(tmp_path / f"{name}.parquet", index=False)
    result = search.test(str(tmp_path / "*.parquet"), False, tmp_path / "events.csv", ["note"])
    listing = pd.read_csv(tmp_path / "events.csv")
    assert list(listing) == ["file", "row", "run", "event", "note", "score", "p_value"]
    assert (listing.event == table.event).all()
    assert set(listing.note) == {"'=1+1"}
    np.testing.assert_allclose(listing.score, parts[0].anomaly_score(table[list(data)]))
    with pytest.raises(InputError, match="hepqml did not write it"):
        search.test(tmp_path / "a.parquet", listing=tmp_path / "a.parquet")
    search.test([tmp_path / "a.parquet", data[7000:]], listing=tmp_path / "events.csv")
    assert (
        pd.read_csv(tmp_path / "events.csv").count().tolist()
        == [len(data)] * 2 + [7000] * 2 + [len(data)] * 2
    )
    top = report.most_anomalous(parts[0], result.data.highest, parts[2]).iloc[0]
    assert (top.file, top.row, top.event) == ("b.parquet", 2000, 2**60 + 9000)
    assert top.why.startswith("nPhoton = 5000, not ")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"Ht_typo": "HT * 2"}, "neither weight nor a feature"),
        ({"HT": "nothing * 2"}, "nothing"),
        ({"HT": "HT / nJets"}, "NaN or infinite"),
        ({"weight": 0}, "no events"),
        ({"up": {"HT": "HT"}}, "both up and down"),
        (1.03, "must be a sample"),
        ({}, "must be a sample"),
    ],
)
def test_a_bad_variation_is_named(parts, change, cause):
    with pytest.raises(InputError, match=f"variation mine.*{cause}"):
        AnomalySearch(*parts[:2], {"mine": change})


def test_a_variation_can_use_columns_that_are_not_features(parts, tmp_path):
    parts[1].features.assign(factor=1.5).to_parquet(path := tmp_path / "mc.parquet")
    variations = {"pile-up": {"weight": "factor"}}
    samples = simulation.load(str(path), ["higgs"], "MT", variations, {}, columns=["HT", "METp"])
    assert list(samples.background.features) == ["HT", "METp"]
    assert {"MT", "factor"} <= set(samples.background.meta)


def test_the_pooled_auc_is_the_mean_over_the_signals_which_stand_apart():
    samples = simulation.load(
        "sm", ["higgs", "leptoquark", "graviton"], None, {}, {}, max_events=2000
    )
    *_, test = parts = simulation.divide(samples, 0)
    splits = study.background_splits(parts, 2, 200)
    assert len(splits.tables(0).background) + len(splits.tables(1).background) == 400
    runs = study.evaluate({"forest": IsolationForest(n_estimators=10)}, splits)
    board = leaderboard.summary(leaderboard.pooled(runs, test), "signals").set_index("signals")
    each = leaderboard.summary(runs, "signal").set_index("signal")
    assert list(board.index) == ["held-out signals", "development signals"]
    for column in ("AUC", "efficiency at 10%"):
        assert board[column].iloc[0] == pytest.approx(
            each[column][["leptoquark", "graviton"]].mean()
        )


def test_the_verdict_needs_a_gain_over_both_rivals_and_a_signal_that_is_found():
    def verdict(auc, over_first, over_second):
        gains = {"a": over_first, "b": over_second, "chance": auc - 0.5}
        rows = [("q", name, gain - 0.01, gain + 0.01) for name, gain in gains.items()]
        paired = pd.DataFrame(rows, columns=["first", "second", "low", "high"])
        return leaderboard.on_quantum(paired, "q", ["a", "b"])

    assert "helps" in verdict(0.8, 0.05, 0.05)
    assert "no clear gain" in verdict(0.8, 0.05, 0)
    assert "does not help" in verdict(0.8, -0.05, 0.05)
    assert "no better than chance" in verdict(0.49, 0.05, 0.05)


def test_the_discoverable_signal_gives_five_sigma():
    needed = leaderboard.discoverable(400, 0.1)
    assert metrics.asimov_significance(needed, 400, 0.1) == pytest.approx(5)


def test_sculpting_tells_a_cut_on_the_variable_from_a_blind_one():
    mass, blind = np.random.default_rng(1).normal(size=(2, 20_000))
    _, distances = study.sculpting(mass, {"on it": mass, "blind": blind}, np.ones(20_000), 0.1)
    on_it, blind, chance = distances.iloc[:, 1]
    assert on_it > 0.8
    assert blind == pytest.approx(chance, abs=0.02)
