"""Features and jet images from CMS NanoAOD."""

from typing import Any

import numpy as np

from hepqml.data.layouts import images, single_lepton
from hepqml.data.layouts.momenta import delta_r
from hepqml.data.layouts.particles import collections
from hepqml.data.table import Table
from hepqml.data.values import Lists, ak

NEED_PARTICLES = ("LepIsoGamma", "LepIsoNeu", "nChHad", "nNeuHad", "nPhoton")
MIN_BTAG = 0.28  # near DeepFlavB's medium working point, which varies with the year
JET_RADIUS = 0.4
METS = ("MET_", "PFMET_", "PuppiMET_")
# The candidates, the table that links them to fat jets, and its index: in PFNano, and in v15.
CANDIDATES = (("PFCands", "FatJetPFCands", "pFCandsIdx"), ("PFCand", "FatJetPFCand", "pfCandIdx"))


def features(electrons: Lists, muons: Lists, jets: Lists, met: Lists) -> Any:
    leptons = single_lepton.joined_leptons(electrons, muons)
    passed, lepton = single_lepton.select_lepton(leptons)
    jets["btag"] = "score" in jets.fields and jets.score > MIN_BTAG
    # NanoAOD lists each isolated lepton among the jets as well.
    pairs = ak.cartesian([jets, leptons[single_lepton.is_good_lepton(leptons)]], nested=True)
    jets = jets[~ak.any(delta_r(*ak.unzip(pairs)) < JET_RADIUS, axis=2)]
    table = single_lepton.kinematic_features(lepton, met[passed], jets[passed], leptons[passed])
    if "charged" in lepton.fields:
        table["LepIsoCh"] = lepton.charged.to_numpy()
    return np.flatnonzero(passed), table


def single_lepton_table(table: Table) -> Table:
    tagged = table.has("Jet_btagDeepFlavB")
    charged = table.has("Electron_pfRelIso03_chg", "Muon_pfRelIso03_chg")
    lacking = [*NEED_PARTICLES, *["bJets"] * (not tagged), *["LepIsoCh"] * (not charged)]
    outputs = [name for name in single_lepton.FEATURES if name not in lacking]
    met = next((prefix for prefix in METS if table.has(f"{prefix}pt")), METS[0])
    lepton = "pt eta phi charge isolation=pfRelIso03_all" + " charged=pfRelIso03_chg" * charged
    jet = "pt eta phi mass score=btagDeepFlavB?"
    inputs = collections(table, {"Electron_": lepton, "Muon_": lepton, "Jet_": jet, met: "pt phi"})
    table.notes.append(f"NanoAOD cannot give {', '.join(lacking)}.")
    note = "Leptons and jets are those that NanoAOD stores, with no further identification."
    # NanoAOD's own nPhoton counts other photons than the feature does.
    table = table.without(*lacking).but(note)
    return table.built(features, inputs, outputs, batch=100_000, selects=True)


def leading_fat_jet(particles: Lists, links: Lists, jets: Lists) -> Any:
    # Fat jets are made with PUPPI's weights, which v15 has already applied.
    if "puppi" in particles.fields:
        particles["pt"] = particles.pt * particles.puppi
    hardest = ak.fill_none(ak.argmax(jets.pt, axis=1), -1)
    members = links.at[(links.jet == hardest) & (links.at >= 0)]
    return images.image_columns(particles[members], cluster=False)


def jet_table(table: Table) -> Table:
    """The leading fat jet's candidates: a file may hold no others, so none is clustered anew."""
    name, links, index = CANDIDATES[table.has("FatJetPFCand_jetIdx")]
    wanted = {f"{name}_": "pt eta phi puppi=puppiWeight?", f"{links}_": f"jet=jetIdx at={index}"}
    inputs = collections(table, wanted | {"FatJet_": "pt"})
    note = "The images are of NanoAOD's fat jets, which have R = 0.8 and PUPPI weights."
    return table.but(note).built(leading_fat_jet, inputs, images.COLUMNS, batch=5000, selects=True)
