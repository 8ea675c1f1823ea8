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
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from hepqml import AnomalyAwareCNN, AnomalyAwareMLP, InputError, load_events, load_jet_images
from hepqml.models.aware import pixels, training
from hepqml.models.aware.networks import RECIPES
from hepqml.studies import reach
from hepqml.studies.awareness import Fit, Study
from hepqml.studies.populations import Part, Populations, load_jets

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
    assert sum(p.numel() for p in RECIPES["reference"].build(1, 2).parameters()) == sum(layers)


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


def test_weights_set_the_probabilities():
    X, y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) % 2
    model = AnomalyAwareMLP(0, 0).fit(X, y, 1e-6 * (1 + 3 * y))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.03)
    padded = AnomalyAwareMLP(0, 0).fit(
        np.r_[X, [[1e6, 0]]], np.r_[y, 0], np.r_[1e-6 * (1 + 3 * y), 0]
    )
    np.testing.assert_equal(padded.weights_, model.weights_)


@pytest.mark.parametrize("network", ["lean", "reference"])
def test_a_killed_fit_resumes_to_the_same_weights(jets, network, monkeypatch, tmp_path):
    def fit(awareness=0.5):
        model = AnomalyAwareCNN(awareness, network=network, checkpoint=tmp_path, **SHORT)
        return model.fit(jets[0][::3], jets[1][::3], anomalies=jets[2])

    state, whole = torch.get_rng_state(), fit()
    assert torch.equal(state, torch.get_rng_state())
    epoch, ran = training.Training._epoch, []

    def dying(self, network, optimiser, number, *tensors):
        ran.append(number)
        if ran == [0, 1, 2]:
            raise KeyboardInterrupt
        return epoch(self, network, optimiser, number, *tensors)

    monkeypatch.setattr(training.Training, "_epoch", dying)
    with pytest.raises(KeyboardInterrupt):
        fit()
    other, resumed = fit(awareness=2), fit()
    assert ran == [0, 1, 2, 0, 1, 2, 2]
    np.testing.assert_equal(resumed.weights_, whole.weights_)
    pd.testing.assert_frame_equal(resumed.history_, whole.history_)
    assert not np.allclose(other.weights_["0.weight"], whole.weights_["0.weight"])
    assert not list(tmp_path.rglob("*.pt"))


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
    with pytest.raises(InputError, match=r"shape \(N, 25, 25\), not \(600, 24, 25\)"):
        AnomalyAwareCNN().fit(X[:, 1:], y, anomalies=w)
    with pytest.raises(InputError, match="array of anomalies is empty"):
        AnomalyAwareCNN().fit(X, y, anomalies=w[:0])
    with pytest.raises(InputError, match="needs examples to be aware of"):
        AnomalyAwareCNN().fit(X, y)


def test_a_left_out_signal_never_reaches_its_networks(monkeypatch):
    kinds = ["jets_w", "jets_hz", "jets_r2"]
    _, populations = load_jets(["jets_qcd", "jets_top"], kinds, 100, 0, max_events=100)
    seen, fit = set(), AnomalyAwareCNN.fit

    def spying(self, X, y, weights, anomalies, *others):
        seen.update(image.tobytes() for image in (*X, *anomalies))
        return fit(self, X, y, weights, anomalies, *others)

    monkeypatch.setattr(AnomalyAwareCNN, "fit", spying)
    Study(populations, AnomalyAwareCNN(epochs=1), 0).leave_one_out(["jets_hz"], 1)
    shown = {
        (name, which)
        for name, sets in populations.sets.items()
        for which, part in sets.items()
        if any(image.tobytes() in seen for image in part.values)
    }
    assert shown == {(name, "training") for name in populations.sets if name != "jets_hz"}


def test_a_reach_needs_background_events_in_its_window():
    flat = (np.arange(1000) + 0.5) / 1000

    def windows(test_qcd):
        outputs = {"qcd": flat, "top": flat, "signal": np.full(1000, 0.51)}
        part = Part(flat, np.ones(1000), *[flat] * 3)
        sets = {name: {"validation": part, "test": part} for name in outputs}
        held = (
            {n: np.c_[1 - p, p] for n, p in o.items()}
            for o in (outputs, outputs | {"qcd": test_qcd})
        )
        return reach.best_windows(Populations(sets), {"signal": Fit(None, None, *held)}, [90, 10])[
            1
        ]

    (best,) = windows(flat).itertuples()
    assert (best.low, best.high, best.R) == pytest.approx((0.5, 0.525, 1 / np.sqrt(100 * 0.025)))
    assert reach.against_luminosity(windows(flat), [100]).cross_section.item() == pytest.approx(
        5 / best.R / 10
    )
    assert reach.against_luminosity(windows(flat / 2), [100]).empty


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
