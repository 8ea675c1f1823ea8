"""Lists of sources whose entries have their own options, and sources of many files."""

import numpy as np
import pandas as pd
import pytest
import uproot

from hepqml import InputError, load_events
from hepqml.data.load import stream_events
from hepqml.data.sources import name_of


def write_trees(path, trees):
    with uproot.recreate(path) as file:
        for name, values in trees.items():
            file.mktree(name, {"x": np.array(values, float)})
    return path


def test_two_trees_of_one_file(tmp_path):
    path = write_trees(tmp_path / "two.root", {"sig": [5, 6, 7], "bkg": [1, 2, 3, 4]})
    assert load_events(f"{tmp_path}/*.root:sig").features.x.sum() == 18
    signal = {"path": f"{path}:sig", "label": 1, "weight": 0.5, "define": {"x": "x - 0.5"}}
    typed = f"{{path: '{path}', key: bkg, label: 0, name: top pairs, weight: 2, cut: x > 1}}"
    events = load_events([signal, typed], cut="x < 6")
    assert list(events.features.x) == [4.5, 5.5, 2, 3, 4]
    assert (list(events.labels), list(events.weights)) == ([1, 1, 0, 0, 0], [0.5, 0.5, 2, 2, 2])
    assert [(o.name, o.removed) for o in events.origins] == [("two.root:sig", 1), ("top pairs", 1)]
    assert list(events.meta.process[2:]) == ["top pairs"] * 3
    assert [name_of(s) for s in (signal, typed, path)] == ["two:sig", "top pairs", "two"]
    with pytest.raises(InputError, match="listed twice"):
        load_events([f"{path}:sig", {"path": path, "key": "sig"}])


def test_an_entrys_label_is_a_number_a_column_or_none(table):
    assert load_events([{"path": table, "label": False}]).labels is None
    with pytest.raises(InputError, match="no labels, unlike"):
        load_events([{"path": table[["pt"]], "label": label} for label in (True, False)])
    named = table.rename(columns={"label": "sig"})
    assert list(load_events([{"path": named, "label": "sig"}]).labels) == list(table.label)


def test_one_tree_spread_over_folders(tmp_path):
    trees = {"DF_1/O2cand": [1, 2], "DF_1/O2other": [9], "DF_20/O2cand": [3, 4, 5]}
    path = write_trees(tmp_path / "AO2D.root", trees)
    events = load_events(path, key="O2cand")
    assert (events.features.x.sum(), list(events.meta.row)) == (15, [0, 1, 2, 3, 4])
    assert len(load_events(path, key="DF_1/O2cand")) == 2
    path = write_trees(tmp_path / "samples.root", {"signal/tree": [1], "background/tree": [2]})
    with pytest.raises(InputError, match=r"no key tree.*signal/tree"):
        load_events(path, key="tree")


def test_a_partitioned_data_set(table, tmp_path):
    table.assign(process="W+jets").to_parquet(tmp_path / "set", partition_cols=["label", "process"])
    (tmp_path / "set" / "_SUCCESS").touch()
    assert name_of(tmp_path / "set") == "set"
    expected = table.sort_values("label", kind="stable")
    for source in (tmp_path / "set", tmp_path / "set/**/*.parquet"):
        events = load_events(source)
        np.testing.assert_array_equal(events.features, expected[["pt", "eta", "nJets"]])
        assert (list(events.labels), set(events.meta.process)) == (list(expected.label), {"W+jets"})


def test_a_fraction_counts_after_an_entrys_own_cut_and_a_cross_section_before(table):
    def total(share):
        return load_events([{"path": table, "cut": "nJets > 1", share: 3}]).weights.sum()

    efficiency = table.weight[table.nJets > 1].sum() / table.weight.sum()
    assert (total("fraction"), total("cross_section")) == pytest.approx((3, 3 * efficiency))


def test_events_without_weights_are_not_added_to_weighted_ones():
    plain, weighted = pd.DataFrame({"x": [1.0, 2]}), pd.DataFrame({"x": [3.0], "weight": 1e-4})
    for source in ([plain, weighted], [{"path": [weighted, plain], "cross_section": 2}]):
        with pytest.raises(InputError, match="proportions are unknown"):
            load_events(source)
    for source, weights in [
        ([{"path": plain, "weight": 1}, weighted], [1, 1, 1e-4]),
        ([{"path": plain, "label": 0}, {"path": weighted, "label": 1}], [1, 1, 1e-4]),
        (
            [{"path": plain, "fraction": 0.5}, {"path": weighted, "fraction": 0.5}],
            [0.25, 0.25, 0.5],
        ),
    ]:
        np.testing.assert_allclose(load_events(source).weights, weights)


@pytest.mark.parametrize("seed", [None, 0])
def test_max_events_counts_the_events_of_the_wanted_class(seed):
    frame = pd.DataFrame({"x": np.arange(200_000.0), "label": np.arange(200_000) % 800 == 0})
    events = load_events(frame, only_label=1, max_events=1000, random_state=seed)
    assert (len(events), set(events.labels), events.origins[0].removed) == (250, {1}, 0)
    assert len(load_events(frame, only_label=1, max_events=100, random_state=seed)) == 100
    assert len(load_events("higgs", only_label=0, max_events=100, random_state=seed)) == 100
    with pytest.raises(InputError, match="given as signal, but every event read has the label 0"):
        load_events(frame[1:800], only_label=1, max_events=10, random_state=seed)


def test_an_entry_with_the_other_label_does_not_thin_the_draw():
    frames = [pd.DataFrame({"x": np.arange(size) * 1.0}) for size in (50_000, 300)]
    source = [{"path": frame, "label": label} for label, frame in enumerate(frames)]
    assert len(load_events(source, only_label=1, max_events=500, random_state=0)) == 300


def test_files_without_events_do_not_stop_the_others(table, tmp_path):
    table.to_csv(tmp_path / "b.csv", index=False)
    table[:0].to_csv(tmp_path / "a.csv", index=False)
    table[:0].to_parquet(tmp_path / "c.parquet")
    (tmp_path / "d.csv").touch()
    write_trees(tmp_path / "e.root", {})
    events = load_events(tmp_path / "*")
    assert len(events) == len(table)
    assert [o.name[0] for o in events.origins if "no events" in str(o.notes)] == list("acde")
    assert [len(batch) for batch in stream_events(tmp_path / "*")] == [0, len(table), 0, 0, 0]


def test_batches_add_up_to_the_whole(table, tmp_path, monkeypatch):
    table.assign(run=7, event=np.arange(40), note="a").to_parquet(tmp_path / "t.parquet")
    options = {"columns": ["eta", "pt"], "cut": "nJets > 1", "meta": ["note", "pt"]}
    whole = load_events(tmp_path / "t.parquet", **options)
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 40)
    batches = list(stream_events(tmp_path / "t.parquet", **options))
    assert len(batches) > 3
    assert {len(batch) for batch in stream_events(table, cut="pt < 0")} == {0}
    for part in ("features", "meta"):
        joined = pd.concat([getattr(batch, part) for batch in batches], ignore_index=True)
        pd.testing.assert_frame_equal(joined, getattr(whole, part))
    assert list(whole.meta) == ["file", "row", "run", "event", "note", "pt"]
    assert sum(batch.origins[0].removed for batch in batches) == whole.origins[0].removed > 0
