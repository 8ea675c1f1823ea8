import os
import pickle
import subprocess
import sys

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot

from hepqml import InputError, load_events
from hepqml.data.formats.pickles import unpickle


def columns(table):
    return {name: table[name].to_numpy() for name in table}


def write_h5py(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def write_numpy(save, path, *array, **arrays):
    with path.open("wb") as file:
        save(file, *array, **arrays)


def write_rntuple(table, path):
    with uproot.recreate(path) as file:
        file.mkrntuple("events", columns(table))


@pytest.fixture(
    params=[
        "parquet", "fixed", "table", "fixed blosc", "table blosc", "data columns", "MultiIndex",
        "h5py columns", "h5py records", "h5py named matrix", "h5py X and y", "npy records",
        "npz columns", "npz X and y", "TTree", "RNTuple",
    ]
)  # fmt: skip
def saved(request, table, tmp_path, to_hdf, to_root):
    path, matrix = tmp_path / "events: 1.dat", table.to_numpy()
    indexed = table.set_axis(pd.Index(np.arange(40)[::-1] ** 2, name="n"))
    worded = indexed.assign(label=np.where(table.label, "s", "b"), process="W")
    blosc = {"complib": "blosc", "complevel": 5}
    split = {"X": matrix[:, :3], "y": table.label.to_numpy(), "weights": table.weight.to_numpy()}
    {
        "parquet": lambda: worded.to_parquet(path, row_group_size=7),
        "fixed": lambda: to_hdf(worded, path),
        "table": lambda: to_hdf(worded.astype({"label": "category"}), path, format="table"),
        "fixed blosc": lambda: to_hdf(table.astype({"label": bool}), path, **blosc),
        "table blosc": lambda: to_hdf(table.astype({"label": bool}), path, format="t", **blosc),
        "data columns": lambda: to_hdf(worded, path, format="table", data_columns=True),
        "MultiIndex": lambda: to_hdf(indexed.set_index(table.index, append=True), path, format="t"),
        "h5py columns": lambda: write_ordered(path, columns(table)),
        "h5py records": lambda: write_h5py(path, t=table.to_records(index=False)),
        "h5py named matrix": lambda: write_h5py(
            path, t=matrix.astype(">f8"), names=np.array(list(table), "S")
        ),
        "h5py X and y": lambda: write_h5py(path, **split),
        "npy records": lambda: write_numpy(np.save, path, table.to_records()),
        "npz columns": lambda: write_numpy(np.savez, path, **columns(table)),
        "npz X and y": lambda: write_numpy(np.savez_compressed, path, **split),
        "TTree": lambda: to_root(columns(table), path),
        "RNTuple": lambda: write_rntuple(table, path),
    }[request.param]()
    return path


def write_ordered(path, arrays):
    with h5py.File(path, "w") as file:
        file.create_group("all", track_order=True).update(arrays)


def test_every_format_gives_the_same_events(saved, table, assert_reads_as, monkeypatch):
    def load(**options):
        events = load_events(saved, **options)
        if "pt" in events.features:  # HDF5 and RNTuple sort their columns
            assert set(events.features) == {"pt", "eta", "nJets"}
            return load_events(saved, columns=["pt", "eta", "nJets"], **options)
        return events

    assert_reads_as(load())
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 45)
    assert_reads_as(load(max_events=100, random_state=0))
    drawn = load(max_events=9, random_state=3)
    expected = load_events(table, max_events=9, random_state=3)
    np.testing.assert_array_equal(drawn.features, expected.features)


def test_a_truncated_file_is_named(saved):
    saved.write_bytes(saved.read_bytes()[: saved.stat().st_size // 2])
    with pytest.raises(InputError, match=r"events: 1\.dat: .*truncated"):
        load_events(saved)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_features_are_the_readers_own(order, dtype, tmp_path):
    values = np.random.default_rng(0).random((20, 4)).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", values)
    frame = pd.DataFrame(values.copy(order), copy=False)
    sources = [tmp_path / "a.npy", tmp_path / "a.npz", write_h5py(tmp_path / "a.h5", x=values)]
    for source in [*sources, frame]:
        features = load_events(source).features
        features.iloc[0, 0] = 7.0
        np.testing.assert_array_equal(load_events(source).features, values)
        chosen = load_events(source, columns=["column3", "column1"])
        np.testing.assert_array_equal(chosen.features, values[:, [3, 1]])


@pytest.mark.parametrize("order", "CF")
def test_an_array_that_the_cores_read_in_parts(order, tmp_path):
    values = np.random.default_rng(0).random((400_001, 3)).astype(float, order=order)
    np.save(tmp_path / "a.npy", values)
    for path in (tmp_path / "a.npy", write_h5py(tmp_path / "a.h5", n=1, x=values)):
        np.testing.assert_array_equal(load_events(path).features, values)


def test_several_keys_are_listed_and_one_can_be_chosen(table, tmp_path, to_hdf):
    path = to_hdf(table, tmp_path / "two.h5", key="train")
    to_hdf(table.head(7), path, key="run/test", format="table")
    for key in (None, "valid"):
        with pytest.raises(InputError, match=r"two\.h5.*run/test.*train"):
            load_events(path, key=key)
    assert len(load_events(path, key="/run/test")) == 7

    path = write_h5py(tmp_path / "plain.h5", sig=np.ones((3, 2)), bkg=np.ones((5, 2)))
    with pytest.raises(InputError, match=r"plain\.h5.*bkg \(5, 2\), sig \(3, 2\)"):
        load_events(path)
    assert len(load_events(path, key="bkg")) == 5


def test_a_matrix_of_labels_or_weights_is_not_the_features(table, tmp_path):
    one_hot, path = np.eye(2)[table.label], tmp_path / "t.npz"
    np.savez(path, pt=table.pt, labels=one_hot, pdf_weights=one_hot)
    with pytest.raises(InputError, match=r"labels is a list.*labels\[1\]"):
        load_events(path)
    events = load_events(path, label="labels[1]")
    assert (list(events.features), list(events.labels)) == (["pt"], list(table.label))


def test_a_matrix_takes_its_own_names_and_tells_what_lies_beside_it(tmp_path):
    lists = {"a_names": ["p", "q"], "class_names": ["b", "s"], "x_names": ["pt", "eta"]}
    names = {key: np.array(words, "S") for key, words in lists.items()}
    path = write_h5py(tmp_path / "t.h5", x=np.ones((3, 2)), met=np.ones(3), **names)
    events = load_events(path)
    assert list(events.features) == ["pt", "eta"]
    assert "beside x: met" in events.origins[0].notes[0]


def test_blosc_needs_no_other_import(table, tmp_path, to_hdf):
    path = to_hdf(table, tmp_path / "t.h5", complib="blosc", complevel=9)
    code = (
        "import sys, hepqml; print(len(hepqml.load_events(sys.argv[1])), 'tables' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path]).split() == [b"40", b"False"]


@pytest.mark.parametrize("format", ["fixed", "table"])
def test_dates_text_and_mixed_names_in_pandas_files(format, tmp_path, to_hdf):
    when = pd.to_datetime(["2018-05-01", "2018-05-02"])
    frame = pd.DataFrame({0: [1.5, 2.5], "when": when, "who": ["μ", "e"], "good": [True, False]})
    events = load_events(to_hdf(frame, tmp_path / "t.h5", format=format))
    assert events.features.to_dict("list") == {"column0": [1.5, 2.5], "good": [1, 0]}
    assert list(events.meta.when) == list(when)
    assert list(events.meta.who) == ["μ", "e"]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_file_runs_code(table, tmp_path, to_hdf):
    trap = Trap(tmp_path / "ran")
    in_cells = to_hdf(table.assign(note=[trap] * 40), tmp_path / "cells.h5")
    in_names = to_hdf(table, tmp_path / "names.h5", format="table")
    with h5py.File(in_names, "a") as file:
        file["df"].attrs["non_index_axes"] = np.bytes_(pickle.dumps(trap, 0))
    np.save(tmp_path / "a.npy", np.array([trap, trap]))
    np.savez(tmp_path / "a.npz", np.array([trap, trap]))
    for path in (in_cells, in_names, tmp_path / "a.npy", tmp_path / "a.npz"):
        with pytest.raises(InputError, match="could run code"):
            load_events(path)
    assert not trap.path.exists()


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_plain_pickles_are_read(protocol):
    words = np.array([["a", None], ["é", 1.5]], object, order="F")
    for value in (words, np.arange(6.0).reshape(2, 3).T, [np.int64(3), np.str_("x")]):
        np.testing.assert_array_equal(unpickle(pickle.dumps(value, protocol)), value)


@pytest.mark.parametrize("kind", ["root", "parquet", "h5"])
def test_lists_are_named_or_padded(kind, tmp_path, to_root, to_hdf):
    path, jets = tmp_path / f"t.{kind}", [[50.0, 40.0, 30.0], [], [70.0]]
    frame = pd.DataFrame({"met": [1.0, 2.0, 3.0], "jet_pt": list(map(np.array, jets))})
    if kind == "root":
        to_root({"met": frame.met.to_numpy(), "jet_pt": ak.Array(jets)}, path)
    else:
        frame.to_parquet(path) if kind == "parquet" else to_hdf(frame, path)
    for options in ({}, {"columns": ["jet_pt"]}, {"columns": ["met"], "cut": "jet_pt > 1"}):
        with pytest.raises(InputError, match=r"list of values in jet_pt.*jet_pt\[:2\]"):
            load_events(path, **options)
    padded = load_events(path, columns=["met", "jet_pt[:2]"]).features
    assert list(padded) == ["met", "jet_pt[0]", "jet_pt[1]"]
    np.testing.assert_array_equal(padded, [[1, 50, 40], [2, np.nan, np.nan], [3, 70, np.nan]])
    assert list(load_events(path, columns=["met"], cut="jet_pt[0] > 60").meta.row) == [2]


def test_empty_tables_are_refused(table, tmp_path, to_hdf):
    table.head(0).to_parquet(tmp_path / "t.parquet")
    for source in (tmp_path / "t.parquet", to_hdf(table.head(0), tmp_path / "t.h5"), table.head(0)):
        with pytest.raises(InputError, match="no events"):
            load_events(source)
