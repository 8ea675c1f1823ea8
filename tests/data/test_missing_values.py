import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot

from hepqml import InputError, load_events
from hepqml.data.load import stream_events
from hepqml.data.missing import placeholders

RANDOM, SIZE = np.random.default_rng(0), 5000
COLUMNS = {
    "pt": 25 + RANDOM.exponential(200, SIZE),
    "eta": RANDOM.uniform(-4.7, 4.7, SIZE),
    "score": RANDOM.random(SIZE),
    "pz": RANDOM.laplace(0, 300, SIZE),
    "eta product": RANDOM.normal(0, 2, (2, SIZE)).clip(-4.5, 4.5).prod(axis=0),
    "charge": RANDOM.choice([-1.0, 1.0], SIZE),
    "n": RANDOM.poisson(3, SIZE).astype(float),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("name", "value", "count"),
    [
        ("pt", -999, 2), ("pt", -25, 2), ("pt", -1, 2), ("pt", -99, 4000), ("pt", -999.9, 9),
        ("pt", 99999, 2), ("pt", -1e6, 2), ("pt", -9999, 1), ("eta", -25, 2), ("eta", -10, 2),
        ("eta", 99, 2), ("eta", -777, 2), ("score", -1, 2), ("score", -2, 50), ("pz", -999, 1500),
        ("pz", -999, 50), ("pz", -99, 50), ("pt", -0.999, 2), ("pt", -9999.99, 2), ("n", -888, 2),
        ("n", -(2**31), 2), ("score", -9.9, 2),
        ("eta product", -25, 4000), ("eta", -9, 1000),
        ("charge", -99, 2), ("n", -999, 2), ("n", 999, 2), ("eta", float(np.finfo("f4").min), 2),
    ],
)  # fmt: skip
def test_placeholders_are_missing(name, value, count, dtype):
    values = COLUMNS[name].astype(dtype)
    values[:count] = value
    found = load_events(pd.DataFrame({"x": values})).features.x
    np.testing.assert_array_equal(found, np.where(np.arange(SIZE) < count, np.nan, values))


HONEST = COLUMNS | {
    "particle codes": RANDOM.choice([-2212, -211, -13, -11, 11, 13, 22], SIZE),
    "only negative codes": RANDOM.choice([-211, 22, 130], SIZE),
    "no jet, no HT": COLUMNS["pt"] * (COLUMNS["n"] > 1),
    "clipped": COLUMNS["pz"].clip(-100, 1000),
    "whole numbers": COLUMNS["pz"].round(),
    "rounded": COLUMNS["eta"].round(1),
    "cosine": np.cos(COLUMNS["eta"]).round(2),
    "scaled to one": 2 * COLUMNS["pt"] * (COLUMNS["n"] > 5) / COLUMNS["pt"].max() - 1,
    "scaled counts": np.minimum(COLUMNS["n"], 3) / 1.5 - 1,
    "tag": RANDOM.choice([-1, 0, 1], SIZE),
    "stations": RANDOM.choice([-100.0, 0, 100], SIZE),
    "mass points": RANDOM.choice([100.0, 1000, 10000], SIZE),
    "beam energy": np.full(SIZE, 6500.0),
    "a copied outlier": np.r_[COLUMNS["eta"], [-731.4] * 5],
    "once": np.r_[COLUMNS["eta"], -25],
    "clipped score": np.tanh(COLUMNS["eta"]).clip(-0.999, 0.999),
    "few": np.array([-1, -1, 0.5, 2.5]),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_values_that_recur_are_kept(name):
    assert placeholders(HONEST[name]) == []


@pytest.mark.parametrize("row", [0, 8191, 20_010])
def test_every_row_of_a_large_array_is_searched(row, tmp_path):
    values = RANDOM.normal(size=(20_011, 3))
    values[row, 1] = -999
    assert np.argwhere(load_events(values).features.isna()).tolist() == [[row, 1]]
    values[:2, 2], values[-2:, 2] = -999, -25
    np.save(tmp_path / "rows.npy", values)
    np.save(tmp_path / "columns.npy", np.asfortranarray(values))
    np.save(tmp_path / "swapped.npy", values.astype(">f8"))
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["x"] = values
    for path in tmp_path.iterdir():
        expected = np.where(values > -20, values, np.nan)
        np.testing.assert_array_equal(load_events(path).features, expected)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "rows.npy").read_bytes()[:-8])
    with pytest.raises(InputError, match="truncated"):
        load_events(tmp_path / "cut.npy")


def test_a_column_may_have_several():
    assert sorted(placeholders(np.r_[COLUMNS["pt"], [-999, -25, -1] * 2])) == [-999, -25, -1]
    assert sorted(placeholders(np.r_[COLUMNS["pt"], [-999, -998] * 9])) == [-999, -998]
    assert placeholders(np.r_[COLUMNS["n"], [2**32 - 1] * 2]) == [2**32 - 1]


def test_a_placeholder_equals_its_own_number_and_is_no_measurement_in_a_label():
    frame = pd.DataFrame({"pt": [-999, 40, -999, 80], "other": [-999, 40, -999, 1.5]})
    for cut, rows in {
        "pt != -999": [1, 3], "-999 == pt": [0, 2], "pt not in [-999, 40]": [3], "pt == other": [1],
    }.items():  # fmt: skip
        assert list(load_events(frame, cut=cut).meta.row) == rows
    assert list(load_events(frame, label="pt < 50").labels) == [0, 1, 0, 0]
    assert list(load_events(frame, define={"ok": "pt != -999"}).features.ok) == [0, 1, 0, 1]


def test_a_placeholder_fails_a_cut_and_can_be_stated_or_denied():
    frame = pd.DataFrame({"pt": [-25, 40, -25, 80], "eta": [-25, 1.5, -25, 0], "n": [0, 1, 0, 1]})
    events = load_events(frame, columns=["n"], cut="pt < 50")
    assert list(events.meta.row) == [1]
    assert "The value -25 is taken as missing in pt." in events.origins[0].roles
    assert list(load_events(frame, define={"x": "pt + 1"}).features.x.isna()) == [1, 0, 1, 0]
    for missing, counts in [
        (None, [2, 2, 0]), (False, [0, 0, 0]), ("none", [0, 0, 0]), (0, [0, 1, 2]),
        ("-25,80", [3, 2, 0]), ({"eta": [-25, 0], "pt": False}, [0, 3, 0]), ({"n": 0}, [2, 2, 2]),
    ]:  # fmt: skip
        assert list(load_events(frame, missing=missing).features.isna().sum()) == counts


def test_missing_names_the_columns_of_the_file():
    frame = pd.DataFrame({"pt": [0.0, 4e4]})
    events = load_events(frame, define={"pt": "pt / 1000"}, missing={"pt": 0})
    np.testing.assert_array_equal(events.features.pt, [np.nan, 40])
    with pytest.raises(InputError, match="gev is computed"):
        load_events(frame, define={"gev": "pt / 1000"}, missing={"gev": 0})


def test_labels_and_weights_of_minus_one_are_not_missing():
    weights = np.where(COLUMNS["charge"] < 0, -1, COLUMNS["score"])
    frame = pd.DataFrame({"x": COLUMNS["pt"], "label": COLUMNS["charge"], "weight": weights})
    events = load_events(frame, cut="label == -1 and weight < 5", missing=-1)
    assert set(events.weights) == {-1}
    assert len(load_events(frame, cut="weight < 5")) == SIZE
    with pytest.raises(InputError, match="weight is not finite in row 0"):
        load_events(frame.assign(weight=-999.0))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_result_does_not_depend_on_the_batches(suffix, tmp_path, monkeypatch):
    frame = pd.DataFrame({name: COLUMNS[name] for name in ("pt", "eta", "score")}).round(5)
    expected = frame.copy()
    for rows, name, value in (([5, 4900], "pt", -25), (range(3000), "score", -1)):
        frame.loc[rows, name], expected.loc[rows, name] = value, np.nan
    frame.loc[7, "eta"] = expected.loc[7, "eta"] = -25
    path = tmp_path / f"t.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 3000)
    pd.testing.assert_frame_equal(load_events(path, max_events=10).features, expected[:10])
    batches = [events.features for events in stream_events(path)]
    assert len(batches) > 1
    pd.testing.assert_frame_equal(pd.concat(batches, ignore_index=True), expected)


def test_placeholders_inside_lists():
    events = load_events(
        ak.Array({"pt": [[50.0, -999], [30, 20], [-999, -999]]}),
        columns=["pt[1]", "ht"],
        define={"ht": "sum(pt)"},
    )
    np.testing.assert_array_equal(events.features, [[np.nan, 50], [20, 50], [np.nan, 0]])


def test_a_value_under_a_mask_is_missing(tmp_path):
    masked = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    records = ak.Array({"a": [1, 3], "b": [None, 4]})
    with uproot.recreate(tmp_path / "t.root") as file:
        file.mkrntuple("events", records)
    ak.to_parquet(records, tmp_path / "t.parquet")
    nullable = pd.DataFrame({"a": [1, 3], "b": pd.array([None, 4], "Int64")})
    for source in (masked, ak.Array(masked), records, nullable, *tmp_path.iterdir()):
        np.testing.assert_array_equal(load_events(source).features, [[1, np.nan], [3, 4]])


def test_a_categorical_column_with_no_values(tmp_path, to_hdf):
    frame = pd.DataFrame({"x": [1.0, 2.0], "tag": pd.Categorical([np.nan, np.nan])})
    assert load_events(to_hdf(frame, tmp_path / "t.h5", format="table")).features.tag.isna().all()
