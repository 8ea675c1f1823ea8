"""The selections, splits and yields of notebook 05."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from hepqml import VQC, InputError, study
from hepqml.papers import vqc
from hepqml.selection import BackwardSelection, RankedComponents
from hepqml.study import expected_events, load_samples


@pytest.fixture(scope="module")
def samples():
    return load_samples("zbb", ["fcnc"])


def test_backward_selection_keeps_a_pair_that_is_useless_apart():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 6)), columns=[*"abcdef"])
    y = (table.b > 0.3) ^ (table.e > 0)
    table["count"] = y + rng.integers(0, 2, 3000)  # the best alone, but discrete
    selection = BackwardSelection(2).fit(table, y)
    assert set(selection.get_feature_names_out()) == {"b", "e"}
    np.testing.assert_array_equal(
        selection.transform(table), table[selection.get_feature_names_out()]
    )
    assert "count" in BackwardSelection(7).fit(table, y).get_feature_names_out()


def test_weights_decide_which_feature_is_selected():
    rng = np.random.default_rng(0)
    y, first = rng.random(2000) < 0.5, np.arange(2000) < 1000
    X = rng.normal(size=(2000, 2)) + 3 * np.c_[y & first, y & ~first]
    for selection in (BackwardSelection(1), RankedComponents(1)):
        for column, heavy in enumerate((first, ~first)):
            best = selection.fit(X * [1, 30], y, 1 + 50 * heavy).transform(X * [1, 30])[:, 0]
            assert abs(np.corrcoef(best, X[:, column])[0, 1]) > 0.95


def test_components_are_scikit_learns_in_the_order_of_their_auc():
    rng = np.random.default_rng(0)
    y, w = rng.random(1000) < 0.5, rng.exponential(size=1000)
    X = (rng.normal(size=(1000, 4)) + np.outer(y, [0, 0.5, -2, 1])) * [100, 30, 3, 1]
    components = PCA().fit_transform(X)
    aucs = np.array([roc_auc_score(y, c, sample_weight=w) for c in components.T])
    ranked = RankedComponents(3).fit(X, y, w)
    assert ranked.numbers_.tolist() == [2, 3, 1]
    np.testing.assert_allclose(ranked.aucs_, np.maximum(aucs, 1 - aucs)[[2, 3, 1]])
    np.testing.assert_allclose(abs(ranked.transform(X)), abs(components[:, [2, 3, 1]]), atol=1e-8)


def test_the_papers_sets_are_disjoint_and_balanced(samples):
    splits = study.labelled_splits(samples, 5, [125, 2000], 2000, 0)
    parts = *splits.training_sets, splits.validation, splits.test
    events = pd.concat(part.features for part in parts)
    assert len(events.drop_duplicates()) == len(events) == 28_000
    assert np.bincount(splits.first(250).training_sets[3].labels).tolist() == [125, 125]
    with pytest.raises(InputError, match=r"in background .* 14,000 events .* 14,002"):
        study.labelled_splits(samples, 5, 2000, 2001, 0)


def test_test_events_change_no_selection_and_no_choice(samples):
    splits, outcomes = study.labelled_splits(samples, 2, 100, 100, 0), []
    spoilt = replace(splits.test, features=3 * splits.test.features[::-1].reset_index(drop=True))
    models = {"VQC": make_pipeline(MinMaxScaler((-np.pi, np.pi)), VQC())}
    for each in (splits, replace(splits, test=spoilt)):
        reduced, selection = each.selected(RankedComponents(2))
        runs = vqc.scan(models, {"VQC": {"vqc__n_layers": [1, 3]}}, {"PCA": reduced}, [200], [2])
        outcomes.append((vqc.beside_table(2, selection), study.best(runs, "settings")))
    (table, best), (other_table, other) = outcomes
    pd.testing.assert_frame_equal(table, other_table)
    pd.testing.assert_frame_equal(*(runs[["settings", "validation_auc"]] for runs in (best, other)))
    assert best.auc.min() > 0.7 > other.auc.max()

    summary, test = vqc.summarise(best).iloc[0], splits.test
    ensemble = roc_auc_score(test.labels, sum(best.scores), sample_weight=test.weights)
    assert summary.ensemble == pytest.approx(ensemble)
    assert summary.settings in ('{"n_layers": 1}', '{"n_layers": 3}')


def test_yields_follow_the_weights_the_record_and_the_cut(samples):
    sums = {name: events.weights.sum() for name, events in samples.items()}
    assert expected_events(samples, None, 150) == pytest.approx(sums)
    cut = load_samples("zbb", [], cut="ScalarHT_HT > 800", max_events=50, random_state=0)
    events = samples.background
    passing = events.weights[events.features.ScalarHT_HT > 800].sum()
    assert expected_events(cut, None, 300)["background"] == pytest.approx(2 * passing)
    assert expected_events(samples, [2, 3], 10) == {"background": 2e4, "fcnc": 3e4}
    with pytest.raises(InputError, match="leaves some out"):
        expected_events(cut, "weights", 150)
    both = pd.DataFrame({"x": range(400), "label": np.arange(400) % 2, "weight": 0.01})
    assert expected_events(load_samples(both, []), "weights", 1) == {
        "background": pytest.approx(2000)
    }
    with pytest.raises(InputError, match="leaves some out"):
        expected_events(load_samples(both, [], max_events=150), "weights", 1)
