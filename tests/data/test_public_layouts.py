from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

from hepqml import load_events
from hepqml.data.layouts.dilepton import FEATURES as DILEPTON
from hepqml.data.layouts.single_lepton import FEATURES

EXAMPLES = Path(__file__).parents[2] / "params" / "examples"


@pytest.fixture(scope="module")
def sm():
    return load_events("sm", max_events=3000).features


def write_cerri(sm, path, names_key="HLF_Names", sphericity=False):
    raw = sm.rename(columns={"METp": "MET", "METo": "DPhiMETLep"})
    raw = raw.assign(MET=np.hypot(sm.METp, sm.METo), DPhiMETLep=np.arctan2(sm.METo, sm.METp))
    raw.insert(0, "EvtId", np.arange(len(sm)))
    if sphericity:
        raw.insert(5, "SPH", 0.3)
    with h5py.File(path, "w") as file:
        file.create_dataset("HLF", data=raw, compression="gzip")
        file[names_key] = np.array(list(raw), "S")
        file.create_dataset("Particles", (len(sm), 1621, 20), "f8")
        file["Particles_Names"] = np.array([f"p{i}" for i in range(20)], "S")


def write_cms(sm, path):
    table = sm.assign(MET=np.hypot(sm.METp, sm.METo))
    order = [0, 6, 4, 5, 7, 8, 12, 9, 11, 10, 23, 2, 1, 3, 14, 16, 15, 17, 19, 18, 21, 20, 22]
    with h5py.File(path, "w") as file:
        file["data"], file["n_tot"] = table.iloc[:, order], 1000


def lip_frame(label):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 47)), columns=DILEPTON)
    if label == "signal":
        frame = frame.assign(Jet6_PT=1.0, Jet10_Eta=1.0, MissingET_Eta=1.0)
    frame = frame.assign(gen_xsec=np.arange(30) + 1.0, gen_label=label, gen_n_btags=2)
    sample = "Zbb" if label == "bkg" else "fcnc"
    return frame.assign(gen_split=["train", "val", "test"] * 10, gen_sample=sample, gen_decay1=None)


@pytest.mark.parametrize("variant", [{}, {"names_key": "HLF_names", "sphericity": True}])
def test_cerri_hdf5(variant, sm, tmp_path):
    write_cerri(sm, tmp_path / "w.h5", **variant)
    events = load_events(tmp_path / "w.h5")
    pd.testing.assert_frame_equal(events.features, sm, atol=1e-10)
    assert list(events.meta) == ["file", "row", "EvtId"]
    assert len(load_events(tmp_path / "w.h5", cut="METp > 0", columns=["HT"])) == sum(sm.METp > 0)


def test_the_two_nameless_orders_are_told_apart(sm, tmp_path):
    np.save(tmp_path / "cerri.npy", sm)
    pd.testing.assert_frame_equal(load_events(tmp_path / "cerri.npy").features, sm)
    write_cms(sm, tmp_path / "data.hdf5")
    pd.testing.assert_frame_equal(
        load_events(tmp_path / "data.hdf5").features, sm.assign(LepIsEle=0.0)
    )
    np.save(tmp_path / "other.npy", np.random.default_rng(0).random((9, 23)))
    assert load_events(tmp_path / "other.npy").origins[0].layout == "table"


def test_the_23_features_keep_their_names_in_any_case(sm):
    assert tuple(load_events(sm.rename(columns=str.lower)).features) == FEATURES


@pytest.mark.parametrize("format", ["fixed", "table"])
def test_lip(format, tmp_path, to_hdf):
    frames = {label: lip_frame(label).fillna("") for label in ("bkg", "signal")}
    paths = [to_hdf(frame, tmp_path / f"{n}.h5", format=format) for n, frame in frames.items()]
    events, both = load_events(paths), pd.concat(frames.values(), ignore_index=True)
    pd.testing.assert_frame_equal(events.features, both[DILEPTON])
    assert list(events.labels) == [0] * 30 + [1] * 30
    assert list(events.weights) == list(both.gen_xsec)
    assert list(events.meta.split) == list(both.gen_split)
    assert len(load_events(paths, cut="split == 'test' and gen_sample == 'Zbb'")) == 10


@pytest.mark.parametrize("name", ["cerri", "cms_open_data", "lip"])
def test_example_parameters_load(name, sm, tmp_path, monkeypatch, to_hdf):
    monkeypatch.chdir(tmp_path)
    example = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())
    for label, source in [
        ("bkg", example["background"]),
        *(("signal", s) for s in example["signals"]),
    ]:
        for entry in source if isinstance(source, list) else [source]:
            path = Path((entry["path"] if isinstance(entry, dict) else entry).replace("*", "0"))
            path.parent.mkdir(parents=True, exist_ok=True)
            if name == "lip":
                frame = lip_frame(label).assign(ScalarHT_HT=600, Muon_Multi=2, Jet1_BTag=1)
                to_hdf(frame, path)
            else:
                (write_cerri if name == "cerri" else write_cms)(sm, path)
        events = load_events(source, columns=example.get("columns"), cut=example.get("cut"))
        assert len(events) > 0
        assert {origin.layout for origin in events.origins} == {name}


def test_atlas_higgs(tmp_path):
    (tmp_path / "a.csv").write_text(
        "EventId,DER_mass_MMC,PRI_jet_num,PRI_jet_leading_pt,Weight,Label,KaggleSet,KaggleWeight\n"
        "100000,138.47,2,67.4,0.0008,s,t,0.002\n100001,-999.0,0,-999.0,0.68,b,t,2.2\n"
    )
    events = load_events(tmp_path / "a.csv")
    np.testing.assert_array_equal(events.features, [[138.47, 2, 67.4], [np.nan, 0, np.nan]])
    assert (list(events.labels), list(events.weights)) == ([1, 0], [0.0008, 0.68])
    assert len(load_events(tmp_path / "a.csv", cut="DER_mass_MMC < 200 and Label != 'x'")) == 1
    assert load_events(pd.DataFrame({"x": [-999.0]})).features.x[0] == -999


@pytest.mark.parametrize(("width", "last"), [(28, "m_wwbb"), (18, "cos_theta_r1")])
def test_uci_with_no_header(width, last, tmp_path):
    values = np.c_[np.arange(12) % 2, np.random.default_rng(0).random((12, width))]
    np.savetxt(tmp_path / "u.csv.gz", values, delimiter=",")
    events = load_events(tmp_path / "u.csv.gz")
    np.testing.assert_array_equal(np.c_[events.labels, events.features], values)
    assert events.features.columns[-1] == last
    assert load_events(tmp_path / "u.csv.gz", layout="table").labels is None
    pd.DataFrame(values).to_csv(tmp_path / "u.csv", sep=";", decimal=",")
    pd.testing.assert_frame_equal(load_events(tmp_path / "u.csv").features, events.features)


def test_adc2021(tmp_path):
    particles = np.random.default_rng(0).random((6, 19, 4))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["Particles"], file["EvtId"] = particles, np.arange(6)
        file["Particles_Names"] = np.array(["Pt", "Eta", "Phi", "Class"], "S")
        file["Particles_Classes"] = np.array(["MET", "e", "mu", "jet"], "S")
    features = load_events(tmp_path / "a.h5").features
    np.testing.assert_array_equal(features, particles[:, :, :3].reshape(6, 57))
    np.testing.assert_array_equal(features.muon1_eta, particles[:, 5, 1])


def test_lhc_olympics_features(tmp_path, to_hdf):
    names = [f"{q}j{j}" for j in "12" for q in ("px", "py", "pz", "m", "tau1", "tau2", "tau3")]
    frame = pd.DataFrame(np.random.default_rng(0).random((4, 14)), columns=names)
    events = load_events(to_hdf(frame.assign(label=[0.0, 0, 1, 1]), tmp_path / "f.h5"))
    pd.testing.assert_frame_equal(events.features, frame)
    assert list(events.labels) == [0, 0, 1, 1]


def test_latent_dijets(tmp_path):
    latent = np.random.default_rng(0).random((5, 2, 4), "f4")
    with h5py.File(tmp_path / "l.h5", "w") as file:
        file["latent_space_NA_35"], file["jets"] = latent, np.ones((5, 2, 3))
    features = load_events(tmp_path / "l.h5").features
    assert features.shape == (5, 8)
    np.testing.assert_array_equal(features.jet2_z1, latent[:, 1, 1])


def test_real_latent_dijets(real):
    path = real("latent/latentrep_QCD_sig.h5")
    with h5py.File(path) as file:
        expected = file["latent_space"][:].reshape(-1, 16)
    np.testing.assert_array_equal(load_events(path).features, expected)


@pytest.mark.parametrize(
    ("name", "others"), [("higgs.csv", ["label"]), ("Zmumu_Run2011A.csv", ["Run", "Event"])]
)
def test_real_tables(name, others, real):
    path = real(f"tables/{name}")
    expected = pd.read_csv(path).drop(columns=others).astype(float)
    pd.testing.assert_frame_equal(load_events(path).features, expected)


def test_lhc_olympics_as_the_features_of_two_jets():
    # Two back-to-back jets of mass 100 and 300 GeV, each with a pT of 1,500 GeV.
    jets = {"j1": [1500, 0, 0, 300, 0.5, 0.2, 0.1], "j2": [-1500, 0, 0, 100, 0.4, 0.3, 0.3]}
    quantities = ("px", "py", "pz", "m", "tau1", "tau2", "tau3")
    row = {q + j: [v] for j in jets for q, v in zip(quantities, jets[j], strict=True)}
    events = load_events(pd.DataFrame(row | {"label": [1]}), layout="dijet")
    mjj = np.hypot(1500, 300) + np.hypot(1500, 100)
    np.testing.assert_allclose(events.features, [[mjj, 100, 200, 0.75, 0.4, 1, 0.5, np.pi]])
    assert list(events.labels) == [1]

    particles = np.zeros((2, 2101))
    particles[0, :6], particles[1, :6] = [1500, 0, 0, 1500, 0, np.pi], [900, 0, 0, 900, 0, np.pi]
    events = load_events(pd.DataFrame(particles), layout="dijet")
    assert (list(events.features.mjj.round()), events.origins[0].removed) == ([3000], 1)
