"""The selections, samples and verdicts of notebook 05."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from hepqml import InputError
from hepqml.metrics import Difference
from hepqml.selection import BackwardSelection, RankedComponents
from hepqml.studies import verdicts, vqc
from hepqml.studies.inputs import load_inputs
from hepqml.studies.supervised import draw_task
from hepqml.studies.yields import expected_events


@pytest.fixture(scope="module")
def inputs():
    return load_inputs("zbb", ["fcnc"])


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


def test_the_papers_sets_are_disjoint_and_balanced(inputs):
    task = draw_task(inputs, 5, [250, 4000], 2000, 0)
    rows = np.concatenate([*task.samples, task.validation_rows, task.test_rows])
    assert len(set(rows)) == len(rows) == 28_000
    sample = task.sample(3, 250)
    assert np.bincount(sample.labels).tolist() == [125, 125]
    np.testing.assert_allclose(np.bincount(sample.labels, sample.weights), 125)
    with pytest.raises(InputError, match=r"background has 14,000, but .* need 14,002"):
        draw_task(inputs, 5, [4000], 2001, 0)


def test_test_events_change_no_selection_and_no_choice(inputs):
    task = draw_task(inputs, 2, [200], 100, 0)
    features = task.events.features.copy()
    features.iloc[task.test_rows] = features.iloc[task.test_rows[::-1]].to_numpy() * 3
    outcomes = []
    for each in (task, replace(task, events=replace(task.events, features=features))):
        reduced, table = each.reduced(RankedComponents(2))
        tried = vqc.candidates(vqc.QUANTUM, ["PCA"], {"n_layers": [1, 3]})
        outcomes.append((table, vqc.best(vqc.scan({"PCA": reduced}, tried, [200], [2], 0))))
    (table, best), (other_table, other) = outcomes
    pd.testing.assert_frame_equal(table, other_table)
    pd.testing.assert_frame_equal(*(runs[["settings", "validation_auc"]] for runs in (best, other)))
    assert best.auc.min() > 0.7 > other.auc.max()


def test_yields_follow_the_weights_the_record_and_the_cut(inputs):
    sums = {name: events.weights.sum() for name, events in inputs.samples.items()}
    assert expected_events(inputs, None, 150) == pytest.approx(sums)
    cut = load_inputs("zbb", [], cut="ScalarHT_HT > 800", max_events=50, random_state=0)
    events = inputs.background
    passing = events.weights[events.features.ScalarHT_HT > 800].sum()
    assert expected_events(cut, None, 300)["background"] == pytest.approx(2 * passing)
    assert expected_events(inputs, [2, 3], 10) == {"background": 2e4, "fcnc": 3e4}
    with pytest.raises(InputError, match="leaves some out"):
        expected_events(cut, "weights", 150)
    both = pd.DataFrame({"x": range(400), "label": np.arange(400) % 2, "weight": 0.01})
    assert expected_events(load_inputs(both, []), "weights", 1) == {
        "background": pytest.approx(2000)
    }
    with pytest.raises(InputError, match="leaves some out"):
        expected_events(load_inputs(both, [], max_events=300), "weights", 1)


def test_a_claim_holds_fails_or_stays_open():
    spans = [Difference(0, *ends) for ends in ((0.01, 0.02), (-0.06, -0.04), (-0.04, 0.01))]
    assert [verdicts.outcome(s) for s in spans] == ["holds", "fails", "undecided"]
    assert [verdicts.within(s, -0.03, 0.03) for s in spans] == ["holds", "fails", "undecided"]
