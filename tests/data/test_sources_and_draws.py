import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hepqml import InputError, load_events, load_jet_images
from hepqml.data.sample_file import read_record, shipped_samples


@pytest.mark.parametrize("name", shipped_samples())
def test_shipped_samples(name):
    path = shipped_samples()[name]
    stored, record = pd.read_parquet(path), read_record(path)
    if record["family"] == "jet":
        events = load_jet_images(name)
        np.testing.assert_array_equal(events.images.reshape(-1, 625), np.stack(stored.image))
        np.testing.assert_array_equal(events.meta[["mass", "pt"]], stored[["mass", "pt"]])
    else:
        events = load_events(name)
        width = {"single_lepton": 23, "dilepton": 47, "dijet": 10}[record["family"]]
        pd.testing.assert_frame_equal(events.features, stored.iloc[:, :width].astype(float))
    assert set(events.labels) == {record["label"]}
    assert (events.weights is not None) == ("weight" in stored)
    assert list(events.meta.generator_event) == list(stored.generator_event)
    (origin,) = events.origins
    assert (origin.name, origin.record) == (name, record)
    assert origin.notes == ((record["stand_in"],) if record["stand_in"] else ())


def test_a_shipped_sample_needs_no_heavy_library():
    heavy = "{'awkward', 'uproot', 'duckdb', 'h5py', 'fastjet', 'pooch'}"
    code = f"import sys, hepqml; hepqml.load_events('sm'); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


def test_bookkeeping_is_never_a_feature():
    features = ["pt", "mCT", "y", "weighted_eta", "general", "nJets", "event_ht"]
    others = ["EventId", "runNumber", "Event", "mcWeight", "gen_pt", "MC_pt", "index", "Target"]
    others += ["KaggleWeight", "process", "truth_label", "pt_gen", "row"]
    others += ["lumiSection", "subentry", "EventInfo_eventNumber", "evt_wgt", "wt", "y_test"]
    frame = pd.DataFrame(2.5, index=[7, 8], columns=features + others)
    events = load_events(frame.assign(Label=[1, -1], Weight=[2, 3]), weight="Weight")
    assert list(events.features) == features
    assert (list(events.labels), list(events.weights)) == ([1, 0], [2, 3])
    assert list(events.meta.row) == [0, 1]


def test_labels_and_weights_can_be_named_or_ignored(table):
    events = load_events(table.rename(columns={"label": "y"}), weight=False)
    assert (list(events.labels), events.weights) == (list(table.label), None)
    assert list(events.features) == ["pt", "eta", "nJets"]
    events = load_events(table.assign(top=1 - table.label), label="TOP", weight=0)
    assert list(events.labels) == list(1 - table.label)
    assert list(events.features) == ["eta", "nJets"]


@pytest.mark.parametrize("label", [False, "top"])
def test_a_label_that_is_not_used_is_still_no_feature(label, table):
    events = load_events(table.assign(y=table.label, top=1), label=label)
    assert "y" in events.meta
    assert "y" not in events.features


def test_files_join_in_order_with_columns_matched_by_name(table, tmp_path):
    table[20:].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "b.csv", index=False)
    table[:20].to_csv(tmp_path / "a.csv", index=False)
    events = load_events(tmp_path / "*.csv")
    pd.testing.assert_frame_equal(events.features, load_events(table).features)
    assert list(events.meta.file) == [str(tmp_path / f"{n}.csv") for n in "ab" for _ in range(20)]
    assert list(events.meta.row) == [*range(20), *range(20)]
    assert [origin.name for origin in events.origins] == ["a.csv", "b.csv"]

    again = load_events(events, cut="pt > 30", columns=["eta"])
    kept = events.take(events.features.pt.to_numpy() > 30)
    pd.testing.assert_frame_equal(again.meta, kept.meta)
    np.testing.assert_array_equal(again.weights, kept.weights)
    assert sum(origin.removed for origin in again.origins) == 40 - len(kept)


def test_bad_sources_and_options_are_named(table, tmp_path):
    for source, options, message in [
        ([table, table.drop(columns="eta")], {}, "missing: eta"),
        ([table, table.drop(columns="label")], {}, "no labels"),
        (["sm", "sm"], {}, "listed twice"),
        ("smm", {}, "smm: no such file.*sm"),
        (tmp_path / "*.h5", {}, "no such file"),
        (tmp_path, {}, "folder"),
        ([], {}, "empty"),
        (3, {}, "not int"),
        ([{"path": table, "xsec": 1}], {}, "found path, xsec"),
        ([{"path": table, "fraction": -1}], {}, "positive"),
        ([{"path": table, "label": 2}], {}, "0 or 1"),
        ([{"path": table, "label": 1}], {}, "both of its own"),
        ([{"path": table, "fraction": 1}, table], {}, "every entry"),
        (table, {"columns": ["phi"]}, "no column phi.*pt"),
        (table, {"columns": ["label"]}, "cannot be a feature"),
        (table, {"columns": ["pt[:5000]"]}, "first 1,000"),
        (table, {"cut": "m (GeV) x == 1"}, "backticks"),
        (table, {"columns": ["pt[:900][:900]"]}, "first 1,000"),
        (table, {"only_label": 2}, "0 or 1"),
        (table, {"label": 9}, "no column 9"),
        (table, {"layout": "lip"}, "layout lip.*layout table"),
        (table, {"max_events": 0}, "max_events"),
        (table, {"max_events": 5, "random_state": -1}, "random_state"),
    ]:
        with pytest.raises(InputError, match=message):
            load_events(source, **options)


@pytest.mark.parametrize("share", ["cross_section", "fraction"])
@pytest.mark.parametrize("limit", [None, 30])
def test_a_mixture_has_the_right_proportions(share, limit):
    common = pd.DataFrame({"x": np.arange(10.0)})
    rare = pd.DataFrame({"x": np.arange(1000.0) % 20, "weight": np.tile([1.0, 3.0], 500)})
    source = [{"path": common, "label": 0, share: "9e1"}, {"path": rare, "label": 1, share: 10}]
    events = load_events(source, cut="x >= 5", max_events=limit, random_state=0)
    assert len(events) == (limit or 5 + 750)
    efficiency = rare.weight[rare.x >= 5].sum() / rare.weight.sum()
    np.testing.assert_allclose(np.bincount(events.labels, events.weights), [45, 10 * efficiency])


def test_max_events_takes_the_first_or_draws_from_all(monkeypatch):
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 1000)
    frame = pd.DataFrame({"x": np.arange(20_000.0), "label": np.arange(20_000) >= 15_000})
    first = load_events(frame, max_events=700, cut="x % 2 == 1")
    assert list(first.features.x) == list(range(1, 1400, 2))
    assert first.origins[0].removed == 700

    source = [frame[:1000], frame[1000:]]
    drawn, again, other = (load_events(source, max_events=2000, random_state=s) for s in (1, 1, 2))
    assert drawn.features.equals(again.features)
    assert not drawn.features.equals(other.features)
    assert len(drawn) == drawn.features.x.nunique() == 2000
    counts, _ = np.histogram(drawn.features.x, 20, (0, 20_000))
    assert abs(counts - 100).max() < 40  # four standard deviations
    np.testing.assert_array_equal(drawn.labels, drawn.features.x >= 15_000)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.integers(1, 400), min_size=1, max_size=3),
    limit=st.integers(1, 500),
    modulus=st.integers(1, 4),
    seed=st.integers(0, 99),
)
def test_a_draw_keeps_the_lowest_of_one_random_number_an_event(sizes, limit, modulus, seed):
    x = np.arange(sum(sizes))
    frames = [pd.DataFrame({"x": part}) for part in np.split(x, np.cumsum(sizes)[:-1])]
    cut = f"x % {modulus} == 0" if modulus > 1 else None
    events = load_events(frames, cut=cut, max_events=limit, random_state=seed)
    ranked = x[np.argsort(np.random.default_rng(seed).random(len(x)))]
    assert list(events.features.x) == sorted(ranked[ranked % modulus == 0][:limit])
    assert sum(origin.removed for origin in events.origins) == (x % modulus != 0).sum()


@pytest.mark.parametrize(
    "options",
    [{"columns": ["column1"]}, {"cut": "column0 > 1"}, {"max_events": 99, "random_state": 0}],
)
def test_memory_follows_what_is_kept(options, tmp_path):
    with h5py.File(tmp_path / "big.h5", "w") as file:
        file.create_dataset("x", (500_000, 50), "f8")  # 200 MB, never written
    tracemalloc.start()
    load_events(tmp_path / "big.h5", **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40e6


def test_a_long_read_shows_progress(table, monkeypatch, capsys):
    load_events(table)
    assert not capsys.readouterr().err
    monkeypatch.setattr("hepqml.data.scan.PROGRESS_DELAY", 0)
    load_events(table)
    assert "events/s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cut", "query"),
    [
        ("pt > 30 and abs(eta) < 1", None),
        ("20 < pt <= 60 or not nJets == 2", None),
        ("pt > 30 & ~(eta > 0) | nJets in [0, 4]", None),
        ("sqrt(pt) * 2 - eta**2 / 3 > 9 and nJets not in (1, 2)", None),
        ("process != 'Z & jets' and `mass (GeV)` > -1", None),
        ("PT > 30 && !(label) || isnan(eta)", "(pt > 30 and label == 0) or eta != eta"),
        ("pt < 9**9**9**9", "pt == pt"),
    ],
)
def test_cuts_agree_with_pandas(cut, query, table):
    frame = table.assign(process=["W", "Z & jets"] * 20, **{"mass (GeV)": table.eta})
    expected = frame.query(query or cut, engine="python").index
    events = load_events(frame, cut=cut, columns=["nJets"])
    assert list(events.meta.row) == list(expected)
    assert events.origins[0].removed == 40 - len(expected)


@pytest.mark.parametrize(
    "cut",
    [
        "open('ran', 'w')", "__import__('os').mkdir('ran')", "pt.tofile('ran')", "pt.__class__",
        "@table", "[x for x in pt]", "(lambda: 1)()", "(x := 1)", "pt = 3", "pt >", "pt",
        "nJets & 4", "pt > 'a'", "abs(pt, eta) > 1", "phi > 0", "pt > 1; 2",
        "-" * 1500 + "pt", "pt + " * 999,
    ],
    ids=lambda cut: cut[:20],
)  # fmt: skip
def test_a_cut_can_do_nothing_else(cut, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"cut|no column"):
        load_events(table, cut=cut)
    assert not list(tmp_path.iterdir())
