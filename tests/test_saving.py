"""Saved models, and `hepqml score`."""

import json
import os
import pickle
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import hepqml
from hepqml import InputError, circuits, load_model, save_model, saving, scoring
from hepqml.cli import main
from hepqml.models import anomaly_detector, baselines
from hepqml.models.fitting import score
from hepqml.preprocessing import to_angles
from hepqml.selection import BackwardSelection, RankedComponents

STORED = Path(__file__).with_name("stored") / "models_1"
TABLE = pd.DataFrame(np.sin(np.arange(240.0) ** 2).reshape(60, 4), columns=[*"abcd"])
LABELS = np.where(TABLE.a > 0, "signal", "background")
IMAGES = np.sin(np.arange(60 * 625.0) ** 2).reshape(60, 25, 25) ** 40


def vqc():
    return hepqml.VQC(2, random_state=0)


def scrambling(classifier=None, **options):
    return hepqml.ScramblingDetector(classifier, n_features=2, random_state=0, **options).fit(TABLE)


KINDS = {
    "qsvc": lambda: hepqml.QSVC().fit(TABLE, LABELS),
    "low_rank": lambda: hepqml.QSVC(max_exact=10).fit(TABLE, LABELS),
    "projected": lambda: hepqml.QSVC(hepqml.ProjectedKernel()).fit(TABLE, LABELS),
    "one_class": lambda: hepqml.OneClassQSVM().fit(TABLE),
    "vqc": lambda: vqc().fit(TABLE, LABELS),
    "sbs": lambda: make_pipeline(BackwardSelection(2), MinMaxScaler(), vqc()).fit(TABLE, LABELS),
    "pca": lambda: make_pipeline(RankedComponents(2), vqc()).fit(TABLE, LABELS),
    "scrambling": scrambling,
    "scrambling_trees": lambda: scrambling(
        HistGradientBoostingClassifier(max_iter=3),
        preprocessing=to_angles(2, "standard", "decision tree", "global min-max"),
    ),
    "classical": lambda: hepqml.AnomalyDetector(random_state=0).fit(TABLE),
    "quantum": lambda: hepqml.AnomalyDetector(True, 0).fit(TABLE),
    "cnn": lambda: hepqml.AnomalyAwareCNN(0.5, 0, epochs=1).fit(
        IMAGES, LABELS, anomalies=IMAGES**2
    ),
    "mlp": lambda: hepqml.AnomalyAwareMLP(0.5, 0).fit(TABLE, LABELS, anomalies=3 * TABLE),
    "device_kernel": lambda: hepqml.QSVC(
        hepqml.DeviceKernel(hepqml.QuantumKernel(), "fake_belem", random_state=0)
    ).fit(TABLE[:8], LABELS[:8]),
    "device_vqc": lambda: hepqml.DeviceVQC(vqc().fit(TABLE, LABELS), random_state=0),
}
BASELINES = {
    "twin": lambda: anomaly_detector.RbfTwin(0).fit(TABLE),
    "forest": lambda: baselines.Forest(0).fit(TABLE),
    "mahalanobis": lambda: baselines.Mahalanobis().fit(TABLE),
    "mixture": lambda: baselines.Mixture(0).fit(TABLE),
    "neighbours": lambda: baselines.Neighbours().fit(TABLE),
    "autoencoder": lambda: baselines.Autoencoder(random_state=0).fit(TABLE),
}
CIRCUITS = {
    "cwola": lambda: hepqml.CWoLaClassifier(50, 0).fit(TABLE, LABELS),
    "bare": lambda: hepqml.QSVC(circuits.belis(4)).fit(TABLE, LABELS),
    "trained": lambda: hepqml.QSVC(
        hepqml.CircuitKernel(circuits.reuploading, max_iter=2).fit(TABLE, LABELS)
    ).fit(TABLE, LABELS),
    "detector": lambda: hepqml.AnomalyDetector(kernel=circuits.belis(4)).fit(TABLE),
    "scrambling_kernel": lambda: scrambling(hepqml.QSVC(hepqml.CircuitKernel(circuits.belis))),
    "scrambling_vqc": lambda: scrambling(
        make_pipeline(MinMaxScaler(), hepqml.VQC(circuit=circuits.reuploading, max_epochs=3))
    ),
    "quantum_autoencoder": lambda: hepqml.QuantumAutoencoder(max_iter=3).fit(TABLE),
}
EVERY = KINDS | BASELINES | CIRCUITS


def scores(kind, model):
    return score(model, (IMAGES if kind == "cnn" else TABLE)[50:] * 1.1)


def tolerance(kind):
    """A device's shots are drawn anew, and a network runs in single precision."""
    return 0.1 if kind.startswith("device") else 1e-5 if kind in ("cnn", "mlp") else 1e-8


@pytest.mark.parametrize("kind", EVERY)
def test_every_estimator_comes_back_with_its_scores(kind, tmp_path):
    model = EVERY[kind]()
    save_model(model, tmp_path / "model", {"run": 7})
    loaded = load_model(tmp_path / "model")
    assert type(loaded) is type(model)
    np.testing.assert_allclose(scores(kind, loaded), scores(kind, model), atol=tolerance(kind))
    info = saving.model_info(tmp_path / "model")
    assert (info["version"], info["provenance"]) == (1, {"run": 7})
    assert info["features"] == (None if kind == "cnn" else [*"abcd"])


@pytest.mark.parametrize("kind", KINDS | BASELINES)
def test_a_model_of_format_1_gives_the_scores_that_it_gave(kind):
    expected = pd.read_csv(STORED / ("scores.csv" if kind in KINDS else "baseline_scores.csv"))[
        kind
    ]
    np.testing.assert_allclose(
        scores(kind, load_model(STORED / f"{kind}.skops")), expected, atol=tolerance(kind)
    )


def test_pickles_from_release_0_1_give_the_scores_that_they_gave():
    for model, expected in pickle.loads(STORED.with_name("release_0_1.pickle").read_bytes()):
        np.testing.assert_allclose(score(model, TABLE), expected, atol=1e-10)


def test_every_trusted_name_is_a_class():
    for module, _, name in (entry.rpartition(".") for entry in saving.TRUSTED):
        assert isinstance(getattr(import_module(module), name), type)


def test_a_file_that_names_a_function_is_not_loaded(tmp_path):
    model = KINDS["qsvc"]()
    model.kernel_ = os.getcwd
    skops.io.dump(model, tmp_path / "model")
    with ZipFile(tmp_path / "model", "a") as archive:
        archive.writestr(saving.HEADER, json.dumps({"format": saving.FORMAT, "version": 1}))
    with pytest.raises(InputError, match=r"not trusted: \w+\.getcwd"):
        load_model(tmp_path / "model")


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model"
    save_model(KINDS["vqc"](), path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="can be saved, and no function"):
        save_model(scrambling(rules={"a": lambda values, *_: values + 1}), path)
    with pytest.raises(InputError, match="only a fitted estimator"):
        save_model(hepqml.QSVC(), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_saving_changes_no_model_and_replaces_no_other_file(tmp_path):
    model, path = CIRCUITS["scrambling_kernel"](), tmp_path / "events.csv"
    save_model(model, tmp_path / "model")
    assert model.classifier.kernel.get_params()["circuit"] is circuits.belis
    path.write_text("pt\n1\n")
    with pytest.raises(InputError, match="did not write it"):
        save_model(model, path)
    assert path.read_text() == "pt\n1\n"


def test_other_damaged_and_newer_files_are_named(tmp_path):
    path, whole = tmp_path / "model", (STORED / "vqc.skops").read_bytes()
    for content in (pickle.dumps(1), whole[:-100], whole[:60] + bytes(200) + whole[260:]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_model(path)
    with ZipFile(path, "w") as archive:
        archive.writestr(saving.HEADER, json.dumps({"format": saving.FORMAT, "version": 2}))
    with pytest.raises(InputError, match="format 2, of a newer hepqml"):
        load_model(path)


@pytest.mark.parametrize("out", ["scores.csv", "scores.parquet"])
def test_scoring_matches_columns_by_name_and_counts_the_rest(out, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scoring, "TASK_CELLS", 28)
    monkeypatch.setattr(scoring, "HELD_CELLS", 50)
    table = TABLE.copy()
    table.loc[3, "b"] = np.nan
    table[[*"dcba"]].assign(extra="text", label=1).rename(columns=str.upper).to_csv(
        "=first.csv", index=False
    )
    TABLE.to_parquet("second.parquet")
    model = STORED / "quantum.skops"
    assert (
        main(["score", str(model), "=first.csv", "second.parquet", "--cut", "a > -0.9", "-o", out])
        == 0
    )

    kept, found = np.flatnonzero(TABLE.a > -0.9), getattr(pd, f"read_{out[7:]}")(out)
    assert list(found) == ["file", "row", "score"]
    assert found.file.unique().tolist() == [
        "'" * out.endswith("csv") + "=first.csv",
        "second.parquet",
    ]
    assert found.row.tolist() == 2 * kept.tolist()
    expected = load_model(model).anomaly_score(pd.concat([table.iloc[kept], TABLE.iloc[kept]]))
    np.testing.assert_allclose(found.score, expected, atol=1e-9)
    assert (
        f"1 of them with missing values filled in; {120 - 2 * len(kept)} failed"
        in capsys.readouterr().out
    )


def test_scoring_sees_through_nested_pipelines(tmp_path):
    inner = make_pipeline(MinMaxScaler(), hepqml.OneClassQSVM())
    model = make_pipeline("passthrough", to_angles(2), inner).fit(TABLE)
    TABLE[[*"dcba"]].to_parquet(tmp_path / "in.parquet")
    scoring.score(model, tmp_path / "in.parquet", tmp_path / "out.csv")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv").score, -model.decision_function(TABLE)
    )


def test_scoring_images(tmp_path):
    model = load_model(STORED / "cnn.skops")
    assert scoring.score(model, "jets_hz", tmp_path / "out.parquet", "pt > 1200").events > 100
    jets = hepqml.load_jet_images("jets_hz", cut="pt > 1200")
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "out.parquet").score, model.anomaly_score(jets), atol=1e-5
    )


def test_scoring_names_what_is_wrong_and_writes_nothing(tmp_path):
    model, path, out = load_model(STORED / "qsvc.skops"), tmp_path / "in.csv", tmp_path / "out.csv"
    for table, target, message in (
        (TABLE[["a", "c"]], out, "no column b, d"),
        (TABLE.mask(TABLE.c[5] == TABLE), out, "column c, row 5"),
        (TABLE, path, "would be overwritten"),
        (TABLE, tmp_path / "out.txt", r"\.parquet or a \.csv"),
    ):
        table.to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            scoring.score(model, path, target)
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_scoring_replaces_earlier_scores_but_no_file_of_the_users(suffix, tmp_path):
    first, second, out = (tmp_path / f"{name}.{suffix}" for name in ("run1", "run2", "out"))
    for path in first, second:
        getattr(TABLE, f"to_{suffix}")(path, index=False)
    command = ["score", str(STORED / "classical.skops"), str(second), "-o"]
    assert [main([*command, str(out)]) for _ in range(2)] == [0, 0]
    edited = getattr(pd, f"read_{suffix}")(out).assign(note="mine")
    getattr(edited, f"to_{suffix}")(out, index=False)
    for path in first, out:  # the first is `-o run*.csv`, with the output's name forgotten
        before = path.read_bytes()
        assert main([*command, str(path)]) == 2
        assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_scoring_carries_identifiers_and_kept_columns_past_an_empty_file(suffix, tmp_path):
    events = TABLE.assign(run=np.int32(7), event=2**60 + np.arange(60), tag="=1+1")
    events.to_parquet(tmp_path / "1.parquet")
    events[:0].to_csv(tmp_path / "2.csv", index=False)
    (tmp_path / "3.csv").touch()
    events.to_csv(tmp_path / "4.csv", index=False)
    out, sources = tmp_path / f"out.{suffix}", sorted(map(str, tmp_path.iterdir()))
    model = str(STORED / "classical.skops")
    assert main(["score", model, *sources, "-o", str(out), "--keep", "tag", "b"]) == 0
    found = getattr(pd, f"read_{suffix}")(out)
    assert list(found) == ["file", "row", "score", "run", "event", "tag", "b"]
    assert found.event.tolist() == 2 * events.event.tolist()
    assert set(found.tag) == {"'" * (suffix == "csv") + "=1+1"}
    np.testing.assert_allclose(found.b, np.tile(TABLE.b, 2))


def test_a_model_without_names_is_never_given_columns_in_two_orders(tmp_path):
    model, out = IsolationForest(random_state=0).fit(TABLE.to_numpy()), tmp_path / "out.csv"
    sources = [tmp_path / "1.csv", tmp_path / "2.csv"]
    TABLE.to_csv(sources[0], index=False)
    TABLE[[*"dcba"]].to_csv(sources[1], index=False)
    with pytest.raises(InputError, match=r"another order.*--columns a b c d"):
        scoring.score(model, sources, out)
    scoring.score(model, sources, out, columns=[*"abcd"])
    expected = -model.decision_function(TABLE.to_numpy())
    np.testing.assert_allclose(pd.read_csv(out).score, np.tile(expected, 2))
