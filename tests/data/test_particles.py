"""Records, lists of particles and images."""

import gzip
import lzma
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import uproot

from hepqml import InputError, load_events, load_jet_images
from hepqml.data.inspection import describe

NAN = np.nan
FROM_ROOT = Path(__file__).with_name("root") / "four_vectors.root"


def write(records, path):
    if path.suffix == ".parquet":
        ak.to_parquet(records, path)
    elif path.suffix == ".feather":
        ak.to_feather(records, path)
    else:
        with uproot.recreate(path) as file:
            file.mkrntuple("events", records)
    return path


@pytest.mark.parametrize("suffix", [".parquet", ".feather", ".root"])
def test_records_and_nested_lists(suffix, tmp_path):
    records = ak.Array({
        "MET": [{"pt": 10.0, "phi": 1.0}, {"pt": 20.0, "phi": 2.0}, {"pt": 5.0, "phi": 0.0}],
        "muons": [[{"pt": 30.0, "q": 1}, {"pt": 20.0, "q": -1}], [{"pt": 45.0, "q": 1}], []],
        "tau": [[[0.3, 0.2], [0.5, 0.4]], [], [[0.1]]],
    })  # fmt: skip
    path = write(records, tmp_path / f"t{suffix}")
    columns = ["MET.pt", "muons[:2]", "tau[0][1]", "n"]
    events = load_events(path, columns=columns, define={"n": "len(muons.pt)"})
    assert list(events.features)[1:4] == ["muons[0].pt", "muons[0].q", "muons[1].pt"]
    expected = [[10, 30, 1, 20, -1, 0.2, 2], [20, 45, 1, NAN, NAN, NAN, 1], [5, *[NAN] * 5, 0]]
    np.testing.assert_array_equal(events.features, expected)
    events = load_events(path, columns=["MET"], cut="muons[0].pt > 40 or muons.q[1] < 0")
    assert events.features.to_dict("list") == {"MET.pt": [10, 20], "MET.phi": [1, 2]}
    assert (
        load_events(path, columns=["tau[:2][:2]"], cut="MET.pt > 10").features.isna().all(axis=None)
    )


def test_records_that_a_tree_stores_as_separate_branches(tmp_path, to_root):
    muons = ak.zip({"pt": [[30.0, 20], [45], []], "eta": [[0.5, -1], [1.5], []]})
    path = to_root({"muons": muons}, tmp_path / "t.root")
    features = load_events(path, columns=["muons[:1]"]).features
    assert list(features) == ["muons[0].pt", "muons[0].eta"]
    np.testing.assert_array_equal(features, [[30, 0.5], [45, 1.5], [NAN, NAN]])


def test_roots_four_vectors_become_pt_eta_phi_and_mass(tmp_path):
    lorentz = {"fP": {"fX": 3.0, "fY": 4.0, "fZ": 12.0}, "fE": 85.0}
    math = {"fCoordinates": {"fPt": 5.0, "fEta": 1.0, "fPhi": 2.0, "fM": 3.0}}
    records = ak.Array({"muons": [[lorentz], []], "Z": [lorentz] * 2, "jets": [[math], []]})
    path = write(records, tmp_path / "t.root")
    features = load_events(path, columns=["muons[:1]", "Z", "jets[0]"]).features
    expected = [5, np.arcsinh(12 / 5), np.arctan2(4, 3), 84]
    np.testing.assert_allclose(features.iloc[0], [*expected, *expected, 5, 1, 2, 3])
    assert list(features)[:5] == [*(f"muons[0].{q}" for q in ("pt", "eta", "phi", "mass")), "Z.pt"]


@pytest.mark.parametrize(
    ("tree", "names"),
    [
        ("split", "Z dotted polar cartesian cartesian_m muons[1] jets[1] taus[1] clones[1]"),
        ("whole", "Z polar cartesian muons[1]"),
    ],
)
def test_four_vectors_as_root_itself_writes_them(tree, names):
    for name in names.split():
        features = load_events(FROM_ROOT, key=tree, columns=[name]).features
        fields = [f"{name}.{q}" for q in ("pt", "eta", "phi", "mass")]
        assert set(features) == set(fields)
        expected = [
            [30 + i, 0.5, 1, 91] if i == 0 or "[" not in name else [NAN] * 4 for i in (0, 1, 2)
        ]
        np.testing.assert_allclose(features[fields], expected, 1e-6)


def test_a_class_that_uproot_cannot_convert_costs_only_its_branch():
    shown = describe(FROM_ROOT, key="whole")
    assert "Z.pt" in shown
    assert "uproot cannot read the branches polar_e, cartesian_m, clones" in shown
    with pytest.raises(InputError, match="uproot cannot convert the branch taus; name others"):
        load_events(FROM_ROOT, key="whole", columns=["Z.pt", "taus[:1]"])


def test_a_branch_is_read_by_its_name_and_never_as_a_formula(tmp_path, to_root):
    branches = {name: np.arange(2.0) + i for i, name in enumerate(["a", "a-a", "m (GeV)", "if"])}
    features = load_events(to_root(branches, tmp_path / "t.root")).features
    pd.testing.assert_frame_equal(features, pd.DataFrame(branches))


def test_a_field_of_several_types_costs_only_that_field(tmp_path):
    path = write(ak.Array({"x": [1.0, 2.0], "either": [1.5, "a"]}), tmp_path / "t.root")
    assert list(load_events(path).features) == ["x"]


def test_a_tree_in_many_baskets_and_a_branch_that_uproot_cannot_convert(tmp_path, monkeypatch):
    x = np.arange(100.0)
    lists = ak.unflatten(np.repeat(x, 2), [2] * 100)
    with uproot.recreate(tmp_path / "t.root") as file:
        file.mktree("t", {"x": "float64", "odd": "float64", "v": lists.type.content})
        for rows in np.split(np.arange(100), [7, 8, 60]):
            file["t"].extend({"x": x[rows], "odd": x[rows], "v": lists[rows]})
    known = uproot.TBranch.interpretation.fget
    unknown = uproot.interpretation.identify.UnknownInterpretation("no streamer", "t.root", "odd")
    interpretation = property(lambda branch: unknown if branch.name == "odd" else known(branch))
    monkeypatch.setattr(uproot.TBranch, "interpretation", interpretation)
    monkeypatch.setattr("hepqml.data.table.BATCH_CELLS", 26)
    events = load_events(tmp_path / "t.root", columns=["x", "v[1]"], cut="x >= 0")
    np.testing.assert_array_equal(events.features, np.c_[x, x])
    with pytest.raises(InputError, match=r"no column odd.*uproot cannot read the branches odd"):
        load_events(tmp_path / "t.root", columns=["odd"])


LHE_EVENT = """<event>
 5 1 {weight} 91.0 0.0078 0.118
 2 -1 0 0 501 0 0 0 40 40 0 0 9
 23 2 1 1 0 0 0 0 0 91 91 0 9
 13 1 2 2 0 0 3 4 0 5 0 0 9
 -13 1 2 2 0 0 {pt} 0 0 {pt} 0 0 9
 14 1 2 2 0 0 0 -7 1 7.07 0 0 9
</event>
"""
HEPMC_EVENT = """E {number} 1 4
U MEV MM
W {weight}
P 1 0 11 0 0 40 40 0 4
P 2 1 13 3000 4000 0 5000 0 1
P 3 1 -13 {pt}000 0 0 {pt}000 0 1
P 4 1 14 0 -7000 1000 7070 0 1
"""
LHCO_EVENT = """  0 {number} 0
  1 2 0.000 0.927295 5.00 0.11 -1.0 0.0 0.00 0.0 0.0
  2 2 0.000 0.000 {pt} 0.11 1.0 0.0 0.00 0.0 0.0
  3 6 0.000 -1.570796 7.00 0.00 0.0 0.0 0.00 0.0 0.0
"""
DARK_EVENT = "{number};Z;{weight};7000;-1.570796;m-,5000,5000,0,0.927295;m+,{pt}000,{pt}000,0,0;\n"


def both(event):
    return event.format(number=1, weight=2.0, pt=40) + event.format(number=2, weight=-1.0, pt=50)


RECORDS = {
    "LHE": '<LesHouchesEvents version="3.0">\n<header>\n'
    + "<!-- a line of the banner -->\n" * 300
    + "</header>\n<init>\n2212 2212 6500 6500 0 0 0 0 -4 1\n1.5 0.1 2.0 1\n</init>\n"
    + f"{both(LHE_EVENT)}</LesHouchesEvents>\n",
    "HepMC": "\nHepMC::Version 3.02.06\nHepMC::Asciiv3-START_EVENT_LISTING\nW Weight\n"
    + f"{both(HEPMC_EVENT)}HepMC::Asciiv3-END_EVENT_LISTING\n",
    "LHCO": f"## banner\n  #  typ  eta  phi  pt  jmas  ntrk  btag  had/em\n{both(LHCO_EVENT)}",
    "LHCO with no header": both(LHCO_EVENT),
    "Dark Machines": both(DARK_EVENT),
}
SAVED = {
    "plain": bytes,
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", True),
    "Windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("format", RECORDS)
def test_event_records_give_visible_particles_in_gev(format, saved, tmp_path):
    (path := tmp_path / "events").write_bytes(SAVED[saved](RECORDS[format].encode()))
    events = load_events(path, columns=["pt[:3]", "phi[1]", "MET", "MET_phi", "n_particles"])
    expected = [[pt, 5, NAN, np.arctan2(4, 3), 7, -np.pi / 2, 2] for pt in (40, 50)]
    np.testing.assert_allclose(events.features, expected, 1e-6)
    assert events.weights is None if "LHCO" in format else list(events.weights) == [2, -1]
    if saved == "plain":
        np.testing.assert_allclose(load_jet_images(path).images.sum(axis=(1, 2)), [45, 55])
        assert list(load_events(path, cut="pt[0] > 45").features["pt[0]"]) == [50]


@pytest.mark.parametrize("format", RECORDS)
def test_faulty_event_records_are_refused(format, tmp_path):
    text = RECORDS[format]
    cut_short = text[: text.rindex("50") - 1] + "5"
    for faulty in (cut_short, cut_short + "\n" + "x" * 9 + "\n" + text[text.rindex("\n", 0, -1) :]):
        (tmp_path / "events").write_text(faulty)
        with pytest.raises(InputError, match=r"truncated|faulty"):
            load_events(tmp_path / "events")


JETS = np.array([
    [[300, 0.1, 1.0, 211], [200, 0.2, 1.1, 22], [0, 0, 0, 0]],
    [[250, -0.5, 4.0, -211], [150, -0.4, 4.1, 22], [100, -0.6, 3.9, 130]],
])  # fmt: skip


@pytest.mark.parametrize(
    "form", ["beside", "npz", "E first", "E last", "named", "records", "arrays", "px lists"]
)
def test_padded_particles(form, tmp_path):
    pt, eta, phi, _ = np.moveaxis(JETS, 2, 0)
    momenta = pt * np.array([np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)])
    arrays = {
        "beside": {},
        "npz": {"X": JETS},
        "E first": {"X": np.stack(np.roll(momenta, 1, 0), 2)},
        "E last": {"X": np.stack(momenta, 2)},
        "named": {"X": JETS[..., ::-1], "names": np.array(["pdgId", "Phi", "Eta", "Pt"], "S")},
        "records": {"X": np.rec.fromarrays([pt, eta, phi], names="pt,eta,phi")},
        "arrays": {"clus_pt": pt, "clus_eta": eta, "clus_phi": phi},
        "px lists": {f"part_p{axis}": values for axis, values in zip("xyz", momenta, strict=False)},
    }[form] | {"y": np.array([0.0, 1])}
    path = tmp_path / "jets_x.npy"
    if form == "beside":
        np.save(path, JETS), np.save(tmp_path / "jets_y.npy", arrays["y"])
    elif form == "npz":
        np.savez(path := tmp_path / "jets.npz", **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    jets = load_jet_images(path)
    reference = load_jet_images(ak.Array({"pt": pt, "eta": eta, "phi": phi}))
    np.testing.assert_allclose(jets.images, reference.images, 1e-6)
    np.testing.assert_allclose(jets.images.sum(axis=(1, 2)), 500)
    assert list(jets.labels) == [0, 1]
    if jets.origins[0].description.count("padded"):
        features = load_events(path, columns=["pt[1:3]"]).features
        np.testing.assert_allclose(features, [[200, NAN], [150, 100]])


@pytest.mark.parametrize("shape", [(40, 40), (1, 32, 32), (33, 33, 1), (20, 30), (400,), (25, 25)])
def test_images_of_any_size(shape, tmp_path):
    images = np.random.default_rng(0).random((3, *shape), "f4")
    np.savez(tmp_path / "a.npz", images=images, pt=[1.0, 2, 3])
    pd.DataFrame({"image": images.tolist(), "pt": [1.0, 2, 3]}).to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        jets = load_jet_images(path, cut="pt > 1")
        np.testing.assert_array_equal(jets.images, images[1:].reshape(jets.images.shape))
        assert jets.images.shape[1:] == (
            (20, 20) if shape == (400,) else np.squeeze(images[0]).shape
        )
    if shape != (25, 25):
        with pytest.raises(InputError, match="different sizes"):
            load_jet_images([path, "jets_w"], label=False, weight=False, max_events=5)


def test_a_padded_array_with_many_quantities(tmp_path):
    particles = np.zeros((2, 30, 7))
    particles[:, :2] = [[300, -0.1, 0.2, 1, 0, 0, 1], [200, 0.2, 0.3, 0, 1, 0, 1]]
    np.save(tmp_path / "jets.npy", particles)
    images = load_jet_images(tmp_path / "jets.npy").images
    assert (images.shape, list(images.sum(axis=(1, 2)))) == ((2, 25, 25), [500, 500])


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("0 1 0\n1 4 1 1 45 0 0 0 0 0 0\n2 6 0 1 35 0 0 0 0 0 0\n", "utf-16"),
        ("1; toy; 0.5; 35000; 0.5; j, 90000, 45000, 0.9, -2.5;\n", "utf-8"),
    ],
)
def test_event_records_as_other_programs_save_them(text, encoding, tmp_path):
    (tmp_path / "events").write_text(text, encoding)
    assert load_events(tmp_path / "events").features[["pt[0]", "MET"]].values.tolist() == [[45, 35]]


def test_a_jets_own_pt_and_eta_are_no_padded_particles(tmp_path):
    images = np.random.default_rng(0).random((3, 25, 25), "f4")
    beside = {"pt": [1.0, 2, 3], "eta": [0.1, 0.2, 0.3], "y": [0, 1, 0]}
    np.savez(tmp_path / "images.npz", images=images, **beside)
    jets = load_jet_images(tmp_path / "images.npz")
    np.testing.assert_array_equal(jets.images, images)
    assert (list(jets.meta.pt), list(jets.meta.eta)) == (beside["pt"], beside["eta"])
    np.savez(tmp_path / "features.npz", X=images[:, 0], **beside)
    np.testing.assert_array_equal(load_events(tmp_path / "features.npz").features, images[:, 0])


def test_a_matrix_beside_padded_particles_is_read_by_its_key(tmp_path):
    X, lists = np.arange(6.0).reshape(3, 2), np.ones((3, 5))
    np.savez(tmp_path / "a.npz", X=X, y=[0, 1, 0], pt=lists, eta=0 * lists, phi=0 * lists)
    events = load_events(tmp_path / "a.npz", key="X")
    assert (events.features.to_numpy().tolist(), list(events.labels)) == (X.tolist(), [0, 1, 0])
    np.testing.assert_allclose(load_jet_images(tmp_path / "a.npz").meta.pt, 5)
