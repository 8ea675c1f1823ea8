"""Anomaly Awareness: its losses, its estimators, and the window scan."""

from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import torch
import uproot
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from hepqml import (
    AnomalyAwareCNN,
    AnomalyAwareMLP,
    Events,
    InputError,
    load_events,
    load_jet_images,
    load_model,
    save_model,
    study,
)
from hepqml.models.aware import pixels, training
from hepqml.models.aware.networks import RECIPES
from hepqml.papers import awareness, awareness_reach
from hepqml.papers.awareness_samples import load_jets

SHORT = {"epochs": 2, "prior_epochs": np.int64(1), "random_state": 0}


@pytest.fixture(scope="module")
def jets():
    qcd, top, w = (load_jet_images(f"jets_{n}", max_events=300).images for n in ("qcd", "top", "w"))
    return np.concatenate([qcd, top]), np.repeat([0, 1], 300), w


@given(st.integers(2, 5), st.integers(0, 99))
def test_the_losses_are_the_two_cross_entropies(n_classes, seed):
    rng = np.random.default_rng(seed)
    logits, target = rng.normal(0, 3, (20, n_classes)), rng.integers(n_classes, size=20)
    weights, tensor = rng.dirichlet(np.ones(20)) * 20, torch.tensor
    l1 = training.classification_loss(tensor(logits), tensor(target), tensor(weights))
    chances = softmax(logits, axis=1)
    assert l1 == pytest.approx(
        log_loss(target, chances, sample_weight=weights, labels=range(n_classes))
    )
    uniform = torch.full(logits.shape, 1 / n_classes, dtype=torch.float64)
    expected = torch.nn.functional.cross_entropy(tensor(logits), uniform)
    assert training.awareness_loss(tensor(logits)) == pytest.approx(float(expected))


def test_the_reference_network_has_the_published_size():
    layers = 9 * 30 + 30, 9 * 30 * 30 + 30, 9 * 30 * 40 + 40, 9 * 40 * 40 + 40, 1001 * 300, 301 * 2
    assert sum(p.numel() for p in RECIPES["reference"].build((1, 25, 25), 2).parameters()) == sum(
        layers
    )


def test_a_jets_pose_and_scale_do_not_reach_the_network(jets):
    images = jets[0][300:340]
    for moved in (np.rot90(images, axes=(1, 2)), images[:, ::-1], 1000 * images):
        np.testing.assert_allclose(pixels.aligned(moved.copy()), pixels.aligned(images), atol=1e-4)
    assert pixels.aligned(images)[:, 0].sum(axis=(1, 2)) == pytest.approx(4, abs=0.02)


def test_awareness_gathers_anomalies_at_the_centre_of_three_classes():
    rng, y = np.random.default_rng(0), np.arange(1500) % 3
    X = rng.normal(size=(1500, 4)) + 5 * np.eye(4)[y]
    strange = rng.normal(size=(600, 4)) + np.array([5, 0, 0, 5])  # the first class, but for one
    plain, aware = (
        AnomalyAwareMLP(strength, 0).fit(X, np.array([*"abc"])[y], anomalies=strange[:300])
        for strength in (0, 0.5)
    )
    assert aware.predict_proba(strange[300:]).mean(axis=0) == pytest.approx(1 / 3, abs=0.08)
    assert plain.predict_proba(strange[300:])[:, 0].mean() > 0.9
    assert aware.score(X, np.array([*"abc"])[y]) > 0.98
    np.testing.assert_allclose(aware.anomaly_score(X), entropy(aware.predict_proba(X), axis=1))
    history = aware.history_
    assert history.l2.notna().tolist() == (history.run == "awareness").tolist() == [0] * 8 + [1] * 8


def test_weights_count_within_a_class_and_the_classes_are_balanced():
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X = rng.choice([-1.0, 1.0], (4000, 1))
    weights = np.where(y, 1e-6 * (2 + X[:, 0]), 1)  # 3 : 1 in the signal, against 1 : 1
    model = AnomalyAwareMLP(0, 0).fit(X, y, weights)
    assert model.predict_proba([[1], [-1]])[:, 1] == pytest.approx([3 / 5, 1 / 3], abs=0.04)
    padded = AnomalyAwareMLP(0, 0).fit(np.r_[X, [[1e6]]], np.r_[y, 0], np.r_[weights, 0])
    np.testing.assert_allclose(padded.predict_proba(X), model.predict_proba(X), atol=1e-5)


def test_negative_weights_cancel_normal_events_and_anomalies():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 0, 0], 600)
    X = np.repeat([-4, 4, 4, 4], 600)[:, None] + rng.normal(size=(2400, 1))
    signs = np.repeat([1, 1, 1, -1], 600)
    strange = np.repeat([0, 4, 4], 600)[:, None] + rng.normal(0, 0.5, (1800, 1))
    model = AnomalyAwareMLP(0.5, 0).fit(X, y, signs, strange, signs[600:])
    # Without the negative events, the first class and the anomalies would each pull this to 0.7.
    assert model.predict_proba([[4]])[0, 1] > 0.9
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.5, abs=0.1)


def test_neither_a_wild_value_nor_the_order_of_columns_matters():
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = pd.DataFrame(rng.normal(size=(2000, 2)) + np.outer(y, [4, 0]), columns=[7, 3])
    X.iloc[0, 0] = -1e9
    model = AnomalyAwareMLP(0.5, 0).fit(X, y, anomalies=X[[3, 7]] + np.array([9, 0]))
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.99
    np.testing.assert_array_equal(model.anomaly_score(X[[3, 7]]), model.anomaly_score(X))


@pytest.mark.parametrize("network", ["lean", "reference"])
@pytest.mark.parametrize("shape", [(5, 5), (12, 19), (40, 40)])
def test_images_of_any_size_are_learnt_and_saved(network, shape, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = rng.random((120, *shape)) * (rng.random((120, *shape)) < 0.1) / np.prod(shape)
    X[:, 2, 1], X[:, 2, 4] = 1, y  # one prong or two
    model = AnomalyAwareCNN(0, network=network, batch_size=8, **SHORT).fit(X[:80], y[:80])
    assert roc_auc_score(y[80:], model.predict_proba(X[80:])[:, 1]) > 0.95
    save_model(model, tmp_path / "cnn.skops")
    opened = load_model(tmp_path / "cnn.skops")
    np.testing.assert_array_equal(opened.anomaly_score(X), model.anomaly_score(X))
    with pytest.raises(
        InputError, match=f"25 × 25 pixels, but the training images have {shape[0]}"
    ):
        opened.predict(np.ones((1, 25, 25)))


def test_a_shared_prior_run_changes_nothing(jets):
    X, y, w = jets
    prior_run = AnomalyAwareCNN(0, **SHORT).fit(X, y).prior_run_
    model = AnomalyAwareCNN(**SHORT)
    alone = model.fit(X, y, anomalies=w).weights_
    np.testing.assert_equal(model.fit(X, y, anomalies=w, prior_run=prior_run).weights_, alone)
    with pytest.raises(InputError, match="other events, settings or seed"):
        model.fit(X, 1 - y, anomalies=w, prior_run=prior_run)


@pytest.mark.parametrize("network", ["lean", "reference"])
def test_a_killed_fit_resumes_to_the_same_weights(jets, network, monkeypatch, tmp_path):
    def fit(awareness=0.5):
        model = AnomalyAwareCNN(awareness, network=network, checkpoint=tmp_path, **SHORT)
        return model.fit(jets[0][::3], jets[1][::3], anomalies=jets[2])

    state, whole = torch.get_rng_state(), fit()
    assert torch.equal(state, torch.get_rng_state())
    epoch, ran = training.Training._epoch, []

    def dying(self, network, moments, number, *tensors):
        ran.append(number)
        if ran == [0, 1, 2]:
            raise KeyboardInterrupt
        return epoch(self, network, moments, number, *tensors)

    monkeypatch.setattr(training.Training, "_epoch", dying)
    with pytest.raises(KeyboardInterrupt):
        fit()
    other, resumed = fit(awareness=2), fit()
    assert ran == [0, 1, 2, 0, 1, 2, 2]
    np.testing.assert_equal(resumed.weights_, whole.weights_)
    pd.testing.assert_frame_equal(resumed.history_, whole.history_)
    assert not np.allclose(other.weights_["0.weight"], whole.weights_["0.weight"])
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("network", ["lean", "reference"])
def test_a_gpu_repeats_itself_and_its_model_runs_on_a_cpu(jets, network):
    X, y, w = jets
    first, second = (AnomalyAwareCNN(network=network, **SHORT).fit(X, y, anomalies=w) for _ in "12")
    assert torch.cuda.max_memory_allocated()
    np.testing.assert_equal(first.weights_, second.weights_)
    on_cpu = second.set_params(device="cpu").predict_proba(X)
    np.testing.assert_allclose(first.predict_proba(X), on_cpu, atol=2e-3)


def test_it_cross_validates_on_images(jets):
    model = AnomalyAwareCNN(0, 0, batch_size=32)
    assert cross_val_score(model, *jets[:2], scoring="roc_auc", cv=2).min() > 0.75


@parametrize_with_checks(
    [AnomalyAwareMLP(0, 0, epochs=3, batch_size=32)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other batches"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_bad_images_and_missing_anomalies_are_named(jets):
    X, y, w = jets
    faults = {"NaN or infinity: number 3": np.nan, "are empty: number 3": 0, "negative pixels": -1}
    for message, factor in faults.items():
        with pytest.raises(InputError, match=message):
            AnomalyAwareCNN().fit(
                X * np.where(np.arange(600) == 3, factor, 1)[:, None, None], y, anomalies=w
            )
    with pytest.raises(InputError, match="masked pixel"):
        AnomalyAwareCNN().fit(np.ma.masked_greater(X, 500), y, anomalies=w)
    with pytest.raises(InputError, match=r"shape \(N, rows, columns\), not \(600, 25\)"):
        AnomalyAwareCNN().fit(X[:, 1], y, anomalies=w)
    with pytest.raises(InputError, match="anomalies have 25 × 25 pixels, but the training"):
        AnomalyAwareCNN().fit(X[:, 1:], y, anomalies=w)
    with pytest.raises(InputError, match="array of anomalies is empty"):
        AnomalyAwareCNN().fit(X, y, anomalies=w[:0])
    with pytest.raises(InputError, match="needs examples to be aware of"):
        AnomalyAwareCNN().fit(X, y)


def divided_jets(*kinds):
    samples, _ = load_jets(["jets_qcd", "jets_top"], kinds, 100, max_events=100, random_state=0)
    return study.divide(samples, 0, (0.1, 0.3), 100)


def test_a_left_out_signal_never_reaches_its_models(monkeypatch):
    parts, kinds = divided_jets("jets_w", "jets_hz", "jets_r2"), {"jets_hz": ["jets_w", "jets_r2"]}
    seen, fit = {"network": set(), "own": set()}, AnomalyAwareCNN.fit

    def spying(self, X, y, weights, anomalies, *others):
        shown = () if anomalies is None else anomalies
        seen["network"].update(image.tobytes() for image in (*X, *shown))
        return fit(self, X, y, weights, anomalies, *others)

    class Own(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen["own"].update(row.tobytes() for row in X)
            return super().fit(X / 1000, y, sample_weight)

    monkeypatch.setattr(AnomalyAwareCNN, "fit", spying)
    networks = awareness.Networks(parts, (25, 25), AnomalyAwareCNN(epochs=1), 0)
    own = awareness.rivals({"mine": Own()}, parts, kinds, 1, 0)
    runs = pd.concat([networks.evaluate("aware", kinds, 1), own])
    allowed = (events for name, events in parts.training.items() if name != "jets_hz")
    pixels = {row.tobytes() for events in allowed for row in events.features.to_numpy()}
    assert seen["network"] == seen["own"] == pixels

    table = awareness.comparison(runs, "aware").set_index("model")
    auc = roc_auc_score(np.arange(90) >= 60, own.scores.item())
    assert table.auc["mine"] == pytest.approx(auc)
    assert table.difference["mine"] == pytest.approx(table.auc["aware"] - auc)


def test_a_users_classifier_is_fitted_once_per_seed():
    parts, kinds = divided_jets("jets_w", "jets_hz"), {"jets_hz": ["jets_w"]}
    assert awareness.rivals({"mine": ExtraTreeClassifier()}, parts, kinds, 2, 0).auc.std() > 0


def test_a_reach_needs_background_events_in_its_window():
    flat = (np.arange(1000) + 0.5) / 1000

    def outputs(qcd):
        samples = {"qcd": qcd, "top": flat, "signal": [0.51] * 1000}
        return {name: Events(pd.DataFrame({"p2": p2})) for name, p2 in samples.items()}

    def windows(test_qcd):
        fit = awareness.Fit(None, None, None, outputs(flat), outputs(test_qcd))
        return awareness_reach.best_windows({"signal": fit}, [90, 10])[1]

    (best,) = windows(flat).itertuples()
    assert (best.low, best.high, best.R) == pytest.approx((0.5, 0.525, 1 / np.sqrt(100 * 0.025)))
    reach = awareness_reach.reach(windows(flat), [100]).cross_section.item()
    assert reach == pytest.approx(5 / best.R / 10)
    assert awareness_reach.reach(windows(flat / 2), [100]).cross_section.isna().all()


def test_stored_images_and_lists_of_particles_are_read(tmp_path):
    shipped = load_jet_images("jets_top", max_events=200)
    np.savez(tmp_path / "images.npz", X=shipped.images[..., None], label=np.arange(200) % 2)
    stored = load_jet_images(tmp_path / "images.npz")
    np.testing.assert_array_equal(stored.images, shipped.images)
    assert stored.labels.sum() == 100
    assert np.median(stored.meta.mass / shipped.meta.mass) == pytest.approx(1, abs=0.05)
    assert load_events(tmp_path / "images.npz").features.shape == (200, 625)

    given = {"mass": np.arange(200.0), "pt": np.ones(200)}
    np.savez(tmp_path / "more.npz", images=shipped.images, **given)
    pd.DataFrame(given | {"image": list(shipped.images.reshape(200, -1))}).to_parquet(
        tmp_path / "more.parquet"
    )
    with uproot.recreate(tmp_path / "more.root") as file:
        file.mktree("jets", given | {"image": shipped.images})
    for path in tmp_path.glob("more.*"):
        found = load_jet_images(path, cut="mass >= 150")
        np.testing.assert_array_equal(found.images, shipped.images[150:])
        assert found.meta.mass.tolist() == list(range(150, 200))

    lists = {
        "pt": [[300, 100], [], [50.0]],
        "eta": [[0, 0], [], [1.0]],
        "phi": [[0, 0.35], [], [3.0]],
    }
    ak.to_parquet(
        ak.Array({f"part_{n}": v for n, v in lists.items()}),
        tmp_path / "jets.parquet",
        extensionarray=False,
    )
    built = load_jet_images(tmp_path / "jets.parquet")
    assert built.meta.row.tolist() == [0, 2]
    assert (built.images[0, 11, 12], built.images[0, 15, 12], built.images[1, 12, 12]) == (
        300,
        100,
        50,
    )


def test_the_quick_run_meets_its_targets(notebook_results):
    folder = Path(notebook_results("06_anomaly_awareness"))
    cost = pd.read_csv(folder / "cost.csv").iloc[0]
    assert cost["without awareness"] > 0.9
    assert cost.difference > -0.02
    gains = pd.read_csv(folder / "leave_one_out.csv").query("model == 'without awareness'")
    assert gains.difference.mean() > 0.02
