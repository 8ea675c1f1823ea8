"""Weights, labels and bookkeeping under the names that experiments give them."""

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest

from hepqml import InputError, load_events
from hepqml.data.events import reading_notes

WEIGHTS = [2.0, -1.0, 0.5, 4.0]
MET = np.array([10.0, 20, 30, 40])


def frame(*names):
    return pd.DataFrame({"met": MET} | dict.fromkeys(names, WEIGHTS))


CERTAIN = """
weight Weights EventWeight evt_wgt totalWeight final_weight fWeight __weight__ sample_weight
genWeight GENWEIGHT mcWeight mc_weight weight_mc weight_mc_NOSYS mcEventWeight Generator_weight
EventInfoAuxDyn.mcEventWeight EventInfo_mcEventWeight ntuple_genWeight nominal.eventweight
"""
DOUBTFUL = """
mc_sf SF lepSF scaleFactor_PILEUP weight_pileup puWeight btagEventWeight w wt w_xsec kfactor
scale1fb sWeight nsig_sw nSig_sw N_bkg_sw lumiwgt KaggleWeight puw kfac trigEff lumiScale w_nominal
"""
BOOKKEEPING = """
nGenJet nGenPart GenMET_pt genjet_pt HTXS_Higgs_pt MET_fiducialGenPt Pileup_nTrueInt Pileup_nPU
LumiBlockNum weight_pileup_UP madHT NumEvents puSysUp met_jesDown LHE_HT Generator_x1
jet1_hadronFlavour
jet1_partonFlavour lep_truthMatched channelNumber mcChannelNumber RandomRunNumber channel process
processID EvtNum RunNum eventNumber DSID bcid sumWeights B_TRUEID B_TRUEP_X B_BKGCAT B_MC_MOTHER_ID
nCandidate totCandidates EventInSequence GpsTime __experiment__ __candidate__ mcPDG B_isSignal
Jet.Flavor ptgen eventType
isContinuumEvent fIndexCollisions fFlagMcMatchRec fRunNumber fOriginMcRec MClepton_px xsec year
lbn SubRun orbitNumber xsec_pb simPt isSim y_pred
"""
HONEST = """
pt mCT mct y W w_pt mt_w W_mass weighted_eta energy_weighted_time general generation nJets event_ht
isSF nSFOS DER_mass_MMC m_sys pt_sys K_MC15TuneV1_ProbNNk Polarity lep_pdgId jet_pileup_id n_up
mass_width fPt fCpa swing running_sum PV_npvs nTracks B_DIRA_OWNPV sphericity
mWT jet1_btagDeepFlavourB lep_flavour
ptcone20_Nonprompt_All_MaxWeightTTVA_pt500 nPhoton lep_trigMatched mCand m_bb MT2 E_miss
mcollinear MCluster_E dR_wt
"""


@pytest.mark.parametrize("name", CERTAIN.split())
def test_usual_weights(name):
    events = load_events(frame(name))
    assert (list(events.features), list(events.weights)) == (["met"], WEIGHTS)
    assert f'The weight is "{name}".' in reading_notes(events.origins)[0]


@pytest.mark.parametrize("name", DOUBTFUL.split())
def test_a_doubtful_weight_is_asked_for_and_is_never_a_feature(name):
    with pytest.raises(InputError, match=f"{name} may hold weights.*weight='{name}'"):
        load_events(frame(name))
    assert list(load_events(frame(name), weight=name).weights) == WEIGHTS
    ignored = load_events(frame(name), weight=False)
    assert (list(ignored.features), ignored.weights, name in ignored.meta) == (["met"], None, True)


def test_scale_factors_beside_a_generators_weight_are_not_dropped():
    factors = frame("mcWeight", "scaleFactor_ELE")
    with pytest.raises(InputError, match=r"weight='mcWeight \* scaleFactor_ELE'"):
        load_events(factors)
    product = load_events(factors, weight="mcWeight * scaleFactor_ELE")
    assert list(product.weights) == [4, 1, 0.25, 16]
    with pytest.raises(InputError, match="weight, totalWeight may hold"):
        load_events(frame("weight", "totalWeight"))
    for name in ("weight", "EventWeight"):  # in many ntuples, these are the generator's weight
        with pytest.raises(InputError, match=rf"weight='{name} \* scaleFactor_ELE'"):
            load_events(frame(name, "scaleFactor_ELE"))
    total = load_events(factors.assign(totalWeight=3.0))
    assert list(total.weights) == [3] * 4
    assert "not applied as weights: mcWeight, scaleFactor_ELE" in total.origins[0].notes[0]


@pytest.mark.parametrize(
    "name", ["mcEventWeights", "EventInfoAuxDyn.mcEventWeights", "Event.Weight"]
)
def test_the_weight_is_the_first_of_a_list(name, tmp_path, to_root):
    lists = ak.Array([[weight, 9.0] for weight in WEIGHTS])
    jets = {"Jet.PT": abs(lists), "Jet.btagSF": abs(lists)}
    path = to_root({"met": MET, name: lists} | jets, tmp_path / "slim.root", "Delphes")
    events = load_events(path, columns=["met", "Jet.PT[0]"])
    assert (events.features.met.sum(), list(events.weights)) == (100, WEIGHTS)
    assert list(load_events(path, columns=["met"], weight=f"{name}[1] / 3").weights) == [3] * 4


def test_truth_and_bookkeeping_go_to_meta_unless_asked_for():
    table = pd.DataFrame(2.5, [0, 1], BOOKKEEPING.split() + HONEST.split())
    events = load_events(table)
    assert list(events.features) == HONEST.split()
    assert list(events.meta)[2:] == BOOKKEEPING.split()
    asked = load_events(table, columns=["nGenJet", "pt"], meta=["madHT"])
    assert list(asked.features) == ["nGenJet", "pt"]
    assert {"madHT", "eventNumber", "RunNum", "LumiBlockNum"} < set(asked.meta)


@pytest.mark.parametrize("name", ["truth_label", "y_true", "fIsSignal", "isSignal", "y_train"])
def test_usual_labels(name):
    assert list(load_events(frame().assign(**{name: [0, 1, 1, 0]})).labels) == [0, 1, 1, 0]


def test_each_array_takes_its_own_labels(tmp_path):
    X, y = np.arange(8.0).reshape(4, 2), np.array([0, 1, 1, 0])
    np.savez(tmp_path / "t.npz", X_train=X, y_train=y, X_test=X, y_test=1 - y)
    assert list(load_events(tmp_path / "t.npz", key="X_train").labels) == [0, 1, 1, 0]
    assert list(load_events(tmp_path / "t.npz", key="X_test").labels) == [1, 0, 0, 1]
    np.savez(tmp_path / "t.npz", X_train=X, y_train=y, X_test=X)
    assert load_events(tmp_path / "t.npz", key="X_test").labels is None
    for features, labels in (("X_val", "Y_val"), ("jets", "jets_labels")):
        np.save(tmp_path / features, X)
        np.save(tmp_path / labels, y)
        assert list(load_events(tmp_path / f"{features}.npy").labels) == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("features", "weights"),
    [
        ("X", "weights"), ("X_train", "sample_weight_train"), ("top_x", "top_mcWeight"),
        ("jets", "jets_weights"), ("jets", "weights_jets"), ("features", "event_weights"),
    ],
)  # fmt: skip
def test_weights_in_a_file_beside_an_array(features, weights, tmp_path):
    np.save(tmp_path / features, np.c_[MET, MET])
    np.save(tmp_path / weights, WEIGHTS)
    if features not in ("X", "features"):  # those would claim any weights in their folder
        np.save(tmp_path / "qcd_weights_test", MET)
    events = load_events(tmp_path / f"{features}.npy")
    assert (list(events.weights), events.features.shape) == (WEIGHTS, (4, 2))
    assert f"is read from {weights}.npy" in reading_notes(events.origins)[0]


@pytest.mark.parametrize(
    ("features", "weights", "column"), [("X_val", "w_val", "w"), ("top", "weights", "weights.npy")]
)
def test_a_file_that_may_hold_an_arrays_weights_is_asked_for(features, weights, column, tmp_path):
    np.save(path := tmp_path / f"{features}.npy", np.c_[MET, MET])
    np.save(tmp_path / weights, WEIGHTS)
    with pytest.raises(InputError, match=f"{column} may hold weights.*weight='{column}'"):
        load_events(path)
    assert list(load_events(path, weight=column).weights) == WEIGHTS
    np.save(tmp_path / weights, WEIGHTS[:3])
    assert f"{weights}.npy is not read" in load_events(path).origins[0].notes[0]


@pytest.mark.parametrize("features", [{"jets/X": np.c_[MET, MET]}, {"jets/met": MET}])
def test_labels_and_weights_in_the_group_above(features, tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(features | {"labels": [0, 1, 1, 0], "weights": WEIGHTS})
    events = load_events(tmp_path / "t.h5")
    assert (list(events.labels), list(events.weights)) == ([0, 1, 1, 0], WEIGHTS)
    assert set(events.features.sum()) == {100}


def test_what_a_label_or_weight_is_made_from_is_no_feature():
    table = frame().assign(kind=[4, 5, 5, 1], factor=WEIGHTS, **{"class": list("gghh")})
    events = load_events(table, define={"b": "kind == 5"}, label="b", weight="2 * factor")
    assert (list(events.features), list(events.labels)) == (["met"], [0, 1, 1, 0])
    assert list(events.weights) == [4, -2, 1, 8]
    assert list(load_events(table, label="class == 'g'").labels) == [1, 1, 0, 0]


def test_real_physlite(real):
    path = real("atlas/PHYSLITE_example.root")
    events = load_events(path, columns=["AnalysisJetsAuxDyn.pt[:2]"])
    assert events.weights.sum() == pytest.approx(1.245369e9, rel=1e-6)
    assert (len(events), (events.weights < 0).sum()) == (100, 22)


@pytest.mark.parametrize("option", [{"weight": True}, {"label": True}, {"weight": "true"}])
def test_true_does_not_replace_a_files_own_values_with_ones(option):
    with pytest.raises(InputError, match=r"there is no column [Tt]rue"):
        load_events(frame("weight"), **option)


def test_true_in_an_entry_is_a_label_but_no_weight():
    assert list(load_events({"path": frame(), "label": True}).labels) == [1] * 4
    with pytest.raises(InputError, match="there is no column True"):
        load_events({"path": frame("weight"), "weight": True})
