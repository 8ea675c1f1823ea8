"""The builders against plain event loops."""

import cmath
import math

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

from hepqml import InputError, load_events, load_jet_images
from hepqml.data.layouts.single_lepton import FEATURES

EVENTS = 30


def objects(random, most, pt, least=0, **others):
    counts = random.integers(least, most + 1, EVENTS)
    size = counts.sum()
    fields = {"pt": random.exponential(pt, size), "eta": random.uniform(-2.6, 2.6, size)}
    fields["phi"] = random.uniform(-np.pi, np.pi, size)
    fields |= {name: random.choice(values, size) for name, values in others.items()}
    return ak.unflatten(ak.zip(fields), counts)


def separation(a, b):
    return math.hypot(a["eta"] - b["eta"], math.remainder(a["phi"] - b["phi"], 2 * math.pi))


def total(items, massive=False):
    """pT, eta, phi and mass of a sum."""
    p = np.zeros(4)
    for o in items:
        space = o["pt"] * np.array([math.cos(o["phi"]), math.sin(o["phi"]), math.sinh(o["eta"])])
        p += [*space, math.hypot(*space, o["mass"] if massive else 0)]
    pt, mass = math.hypot(*p[:2]), math.sqrt(max(p[3] ** 2 - p[:3] @ p[:3], 0))
    return {
        "pt": pt,
        "eta": pt and math.asinh(p[2] / pt),
        "phi": math.atan2(p[1], p[0]),
        "mass": mass,
    }


def kinematics(lepton, met, jets, muons, electrons):
    jets = [jet for jet in jets if jet["pt"] > 30 and abs(jet["eta"]) < 2.4]
    angle = met["phi"] - lepton["phi"]
    rotated = cmath.rect(met["pt"], angle)
    row = {"HT": sum(jet["pt"] for jet in jets), "METp": rotated.real, "METo": rotated.imag}
    row["MT"] = math.sqrt(2 * lepton["pt"] * met["pt"] * (1 - math.cos(angle)))
    row |= {"nJets": len(jets), "bJets": sum(jet["btag"] > 0.28 for jet in jets)}
    row |= {"allJetMass": total(jets, True)["mass"], "LepPt": lepton["pt"], "LepEta": lepton["eta"]}
    row |= {"LepCharge": lepton["charge"], "LepIsEle": any(lepton is e for e in electrons)}
    for name, flavour in (("Mu", muons), ("Ele", electrons)):
        row |= {f"n{name}": len(flavour), f"all{name}Pt": total(flavour)["pt"]}
        row[f"all{name}Mass"] = total(flavour)["mass"]
    return row


def assert_features(events, rows, size):
    expected = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    assert 0 < len(expected) < size
    assert list(events.meta.row) == list(expected.index)
    assert list(events.features) == [name for name in FEATURES if name in expected]
    np.testing.assert_allclose(events.features, expected[list(events.features)], 1e-5, 1e-3)
    assert events.origins[0].removed == size - len(expected)


def image(constituents):
    jet = total(constituents)
    phi = [math.remainder(p["phi"] - jet["phi"], 2 * math.pi) for p in constituents]
    eta = [p["eta"] - jet["eta"] for p in constituents]
    edges = (np.arange(26) - 12.5) * 0.087
    return np.histogram2d(phi, eta, [edges, edges], weights=[p["pt"] for p in constituents])[0]


def assert_images(jets, constituents):
    np.testing.assert_allclose(jets.images, list(map(image, constituents)), 1e-5)
    for name in ("pt", "mass"):
        np.testing.assert_allclose(
            jets.meta[name], [total(c)[name] for c in constituents], 1e-5, 1e-3
        )


def hardest_anti_kt_jet(particles):
    def distance(a, b):
        a, b = total(a), total(b)
        for jet in (a, b):  # the algorithm uses rapidity
            jet["eta"] = math.asinh(
                jet["pt"] * math.sinh(jet["eta"]) / math.hypot(jet["pt"], jet["mass"])
            )
        return separation(a, b) ** 2 / max(a["pt"], b["pt"]) ** 2

    clusters, jets = [[particle] for particle in particles], []
    while clusters:
        options = [(total(c)["pt"] ** -2, i, i) for i, c in enumerate(clusters)]
        options += [
            (distance(c, clusters[j]), i, j) for i, c in enumerate(clusters) for j in range(i)
        ]
        _, i, j = min(options)
        if i == j:
            jets.append(clusters.pop(i))
        else:
            clusters[j] += clusters.pop(i)
    return max(jets, key=lambda jet: total(jet)["pt"])


@pytest.fixture(scope="module")
def delphes(tmp_path_factory):
    random = np.random.default_rng(1)
    event = {name: objects(random, 2, 40, charge=[-1, 1]) for name in ("Electron", "Muon")}
    event["Jet"] = objects(random, 6, 60, mass=[5.0, 9.0], btag=[0, 0, 1])
    event["FatJet"] = objects(random, 2, 300, mass=[80.0, 170.0])
    event["MissingET"] = objects(random, 1, 40, least=1)
    event["EFlowTrack"] = objects(random, 6, 9, pid=[211, -211, 13, 11], isrecopu=[0, 0, 1])
    event |= {name: objects(random, 3, 9) for name in ("EFlowPhoton", "EFlowNeutralHadron")}
    leaves = {"pt": "PT", "btag": "BTag", "pid": "PID", "isrecopu": "IsRecoPU"}
    branches = {}
    for name, items in event.items():
        pt = {"MissingET": "MET", "EFlowPhoton": "ET", "EFlowNeutralHadron": "ET"}.get(name, "PT")
        for field in items.fields:
            branches[f"{name}.{(leaves | {'pt': pt}).get(field, field.title())}"] = items[field]
    taus = ak.flatten(event["FatJet"].pt).to_numpy()[:, None] / np.arange(1000, 6000, 1000)
    branches["FatJet.Tau[5]"] = ak.unflatten(taus.ravel(), 5 * ak.num(event["FatJet"]))
    branches["ScalarHT.HT"] = ak.unflatten(np.linspace(400, 900, EVENTS), [1] * EVENTS)
    branches["Event.Weight"] = ak.unflatten(np.arange(EVENTS) + 1.0, [1] * EVENTS)
    path = tmp_path_factory.mktemp("delphes") / "events.root"
    with uproot.recreate(path) as file:
        file.mktree("Delphes", branches, counter_name=lambda name: f"n{name}".replace("[5]", ""))
    return path, ak.zip(event, depth_limit=1).tolist()


def test_delphes_to_the_23_features(delphes, monkeypatch):
    monkeypatch.setattr("hepqml.data.layouts.delphes.STEP", 17)
    (path, stored), rows = delphes, {}
    for number, event in enumerate(stored):
        tracks = [t for t in event["EFlowTrack"] if t["pt"] > 0.5]
        neutral = [
            [p for p in event[n] if p["pt"] > 1] for n in ("EFlowPhoton", "EFlowNeutralHadron")
        ]

        def isolations(lepton, kinds=(tracks, *neutral)):
            return [
                sum(p["pt"] for p in k if separation(p, lepton) < 0.3) / lepton["pt"] for k in kinds
            ]

        good = [
            x
            for x in event["Electron"] + event["Muon"]
            if x["pt"] > 23 and sum(isolations(x)) < 0.45
        ]
        if good:
            lepton = max(good, key=lambda x: x["pt"])
            flavours = [
                [t for t in tracks if t["pid"] == pid and not t["isrecopu"]]
                + [lepton] * (lepton in event[name])
                for name, pid in (("Muon", 13), ("Electron", 11))
            ]
            row = kinematics(lepton, event["MissingET"][0], event["Jet"], *flavours)
            row |= dict(
                zip(("LepIsoCh", "LepIsoGamma", "LepIsoNeu"), isolations(lepton), strict=True)
            )
            row["nChHad"] = sum(abs(t["pid"]) == 211 for t in tracks)
            rows[number] = row | {"nPhoton": len(neutral[0]), "nNeuHad": len(neutral[1])}
    events = load_events(path)
    assert_features(events, rows, EVENTS)
    assert list(events.weights) == [number + 1 for number in rows]

    # A cross-section is that of the events before the selection; a fraction, after it.
    efficiency = events.weights.sum() / sum(range(1, EVENTS + 1))
    for share, expected in (("cross_section", 2 * efficiency), ("fraction", 2)):
        assert load_events([{"path": path, share: 2}]).weights.sum() == pytest.approx(expected)


def test_delphes_to_the_47_features(delphes):
    path, stored = delphes
    events, selected = load_events(path, layout="dilepton"), []
    for number, event in enumerate(stored):
        leptons, jets, fat = (
            sorted(items, key=lambda o: -o["pt"])
            for items in (event["Electron"] + event["Muon"], event["Jet"], event["FatJet"])
        )
        if len(leptons) > 1 and fat and any(j["btag"] for j in jets[:5]) and number > 5:
            fourth = jets[3]["eta"] if len(jets) > 3 else 0
            selected.append([number, leptons[1]["pt"], fourth, fat[0]["pt"] / 3000, len(jets)])
    shown = events.features[["Lepton2_PT", "Jet4_Eta", "FatJet1_Tau3", "Jet_Multi"]]
    np.testing.assert_allclose(np.c_[events.meta.row, shown], selected)
    assert events.features.shape == (len(selected), 47)


def test_delphes_to_images(delphes, capfd):
    path, stored = delphes
    particles = [
        [t for t in e["EFlowTrack"] if not t["isrecopu"]]
        + e["EFlowPhoton"]
        + e["EFlowNeutralHadron"]
        for e in stored
    ]
    assert_images(load_jet_images(path), [hardest_anti_kt_jet(p) for p in particles if p])
    assert not capfd.readouterr().out


def nanoaod_rows(path, met):
    with uproot.open(path) as file:
        tree = file["Events"]

        def read(name, **others):
            fields = {"pt": "pt", "phi": "phi"} | others
            return ak.zip({k: tree[f"{name}_{v}"].array() for k, v in fields.items()}).tolist()

        extras = {"eta": "eta", "charge": "charge", "all": "pfRelIso03_all", "ch": "pfRelIso03_chg"}
        all_jets = read("Jet", eta="eta", mass="mass", btag="btagDeepFlavB")
        stored = [read("Muon", **extras), read("Electron", **extras), read(met), all_jets]
    rows = {}
    for number, (muons, electrons, missing, jets) in enumerate(zip(*stored, strict=True)):
        if good := [x for x in electrons + muons if x["pt"] > 23 and x["all"] < 0.45]:
            lepton = max(good, key=lambda x: x["pt"])
            jets = [jet for jet in jets if all(separation(jet, x) >= 0.4 for x in good)]
            rows[number] = kinematics(lepton, missing, jets, muons, electrons)
            rows[number]["LepIsoCh"] = lepton["ch"]
    return rows, len(all_jets)


@pytest.fixture
def v15():
    random = np.random.default_rng(2)
    isolation = {"pfRelIso03_all": [0.1, 0.3, 0.6], "pfRelIso03_chg": [0.0, 0.05]}
    event = {
        name: objects(random, 2, 40, charge=[-1, 1], **isolation) for name in ("Electron", "Muon")
    }
    event["Jet"] = objects(random, 9, 60, mass=[5.0, 9.0], btagDeepFlavB=[0.1, 0.9])
    event["PFMET"] = objects(random, 1, 40, least=1)[:, 0]
    event["FatJet"] = objects(random, 2, 300)
    event["PFCand"] = objects(random, 9, 20, least=4)
    counts = 3 * ak.num(event["FatJet"]).to_numpy()
    links = [[(i // 3, i % 3 + i // 3) for i in range(count)] for count in counts]
    event["FatJetPFCand"] = ak.Array([[{"jetIdx": j, "pfCandIdx": i} for j, i in e] for e in links])
    branches = {f"{name}_{f}": items[f] for name, items in event.items() for f in items.fields}
    flat = dict.fromkeys(("run", "luminosityBlock", "event", "nMuon"), np.arange(EVENTS))
    return branches | flat | {"genWeight": np.linspace(-1, 5, EVENTS)}, event


def test_nanoaod_v15(v15, tmp_path, to_root):
    branches, event = v15
    path = to_root(branches | {"nPhoton": np.ones(EVENTS)}, tmp_path / "nano.root", "Events")
    with pytest.raises(InputError, match=r"no column nPhoton.*NanoAOD cannot give"):
        load_events(path, columns=["HT", "nPhoton"])
    events = load_events(path)
    assert_features(events, *nanoaod_rows(path, "PFMET"))
    np.testing.assert_array_equal(events.weights, branches["genWeight"][events.meta.row])
    assert "LepIsoGamma, LepIsoNeu, nChHad, nNeuHad, nPhoton" in events.origins[0].notes[0]

    stored = zip(event["FatJet"].pt.tolist(), event["PFCand"].tolist(), strict=True)
    assert_images(load_jet_images(path), [c[np.argmax(pt) :][:3] for pt, c in stored if pt])

    del branches["Jet_btagDeepFlavB"]
    assert "bJets" in load_events(to_root(branches, path, "Events")).origins[0].notes[0]
    del branches["Muon_eta"]
    with pytest.raises(InputError, match=r"nano\.root: the branches Muon_eta are missing.*Muon_pt"):
        load_events(to_root(branches, path, "Events"))


@pytest.mark.parametrize("writer", ["awkward", "pandas"])
def test_nanoaod_in_parquet_equals_that_in_root(writer, v15, tmp_path, to_root):
    records, path = ak.Array(v15[0]), tmp_path / "nano.parquet"
    if writer == "awkward":
        ak.to_parquet(records, path)
    else:
        pd.DataFrame(records.tolist()).to_parquet(path)
    tree = to_root(v15[0], tmp_path / "nano.root", "Events")
    found, expected = (load_events(source, cut="PFMET_pt > 5") for source in (path, tree))
    pd.testing.assert_frame_equal(found.features, expected.features)
    np.testing.assert_array_equal(found.weights, expected.weights)
    np.testing.assert_array_equal(load_jet_images(path).images, load_jet_images(tree).images)


def test_a_batch_in_which_no_event_passes(v15, tmp_path, to_root):
    branches, _ = v15
    branches |= {name: branches[name] * 1e-3 for name in ("Muon_pt", "Electron_pt")}
    branches["PFCand_pt"] = branches["PFCand_pt"] * 0
    path = to_root(branches, tmp_path / "nano.root", "Events")
    events = load_events(path, cut="HT > 0")
    assert (events.features.shape, events.origins[0].removed) == ((0, 18), EVENTS)
    assert load_jet_images(path).images.shape == (0, 25, 25)


@pytest.mark.parametrize("name", ["nanoAOD_2015_CMS_Open_Data_ttbar", "nano_dy", "nano_dimuon"])
def test_real_nanoaod(name, real):
    path = real(f"nanoaod/{name}.root")
    events = load_events(path)
    assert_features(events, *nanoaod_rows(path, "MET"))
    assert (events.weights is None) == (name == "nano_dimuon")


def test_real_pfnano_jets_have_the_stored_momentum(real):
    path = real("nanoaod/pfnano.root")
    with uproot.open(path) as file:
        stored = file["Events"].arrays(["FatJet_pt", "FatJet_rawFactor"])
    uncorrected = (stored.FatJet_pt * (1 - stored.FatJet_rawFactor))[:, 0]
    np.testing.assert_allclose(load_jet_images(path).meta.pt, uncorrected, rtol=3e-3)


def test_real_delphes_file_without_leptons(real):
    path = real("delphes/uproot-issue513.root")
    with pytest.raises(InputError, match=r"issue513.*Electron, Muon, MissingET are missing"):
        load_events(path)
    assert load_jet_images(path).images.shape == (10, 25, 25)


def test_real_tree_with_jagged_branches(real):
    events = load_events(real("tables/uproot-HZZ.root"), columns=["NJet", "Jet_Px[:2]"])
    assert (len(events), events.weights.sum()) == (2421, pytest.approx(16.9225, abs=1e-4))
    np.testing.assert_array_equal(events.features["Jet_Px[1]"].isna(), events.features.NJet < 2)


def test_lhc_olympics_events(tmp_path, to_hdf):
    particles = objects(np.random.default_rng(3), 9, 100, least=1).tolist()
    values = np.zeros((EVENTS, 2101))
    for row, event in zip(values, particles, strict=True):
        row[: 3 * len(event)] = [p[name] for p in event for name in ("pt", "eta", "phi")]
    values[20:, -1] = 1
    path = to_hdf(pd.DataFrame(values), tmp_path / "lhco.h5", complib="blosc", complevel=1)
    jets = load_jet_images(path)
    assert_images(jets, list(map(hardest_anti_kt_jet, particles)))
    np.testing.assert_array_equal(jets.labels, values[:, -1])

    drawn = load_jet_images(path, cut="pt > 150", max_events=8, random_state=0)
    assert len(drawn) == 8
    assert drawn.meta.pt.min() > 150
    np.testing.assert_array_equal(drawn.images, jets.images[drawn.meta.row])
    np.testing.assert_array_equal(drawn.labels, jets.labels[drawn.meta.row])
    assert load_jet_images(pd.DataFrame(values[:, :-1])).labels is None


def test_top_tagging(tmp_path, to_hdf):
    particles = objects(np.random.default_rng(4), 9, 100, least=1)
    particles["eta"], particles["phi"] = particles.eta / 5, particles.phi / 6 + 3
    values = np.zeros((EVENTS, 200, 4))
    for row, event in zip(values, particles.tolist(), strict=True):
        for i, (pt, eta, phi) in enumerate(map(dict.values, event)):
            row[i] = pt * np.array([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])
    names = [f"{name}_{i}" for i in range(200) for name in ("E", "PX", "PY", "PZ")]
    frame = pd.DataFrame(values.reshape(EVENTS, -1), columns=names)
    frame = frame.assign(truthE=1.0, ttv=0, is_signal_new=np.arange(EVENTS) % 2)
    jets = load_jet_images(to_hdf(frame, tmp_path / "val.h5", key="table", format="table"))
    assert_images(jets, particles.tolist())
    assert list(jets.labels) == list(frame.is_signal_new)
