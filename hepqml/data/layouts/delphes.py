"""Features from the tree that Delphes writes."""

from typing import Any

from hepqml.data.layouts import dilepton, images, single_lepton
from hepqml.data.layouts.particles import collections
from hepqml.data.table import Column, Table
from hepqml.data.values import Lists, ak

STEP = 1000  # events a batch; with pile-up each has thousands of particles
TOWERS = dict.fromkeys(("EFlowPhoton.", "EFlowNeutralHadron."), "pt=ET Eta Phi")
PARTICLE_FLOW = {"EFlowTrack.": "PT Eta Phi PID IsRecoPU?"} | TOWERS


def objects(table: Table, others: dict[str, str]) -> list[Column]:
    """Return the leptons, the MET and the jets, and then the other collections."""
    # The card of Cerri et al. has MuonTight in place of Muon.
    muon = "MuonTight." if table.has("MuonTight.PT") and not table.has("Muon.PT") else "Muon."
    wanted = dict.fromkeys(("Electron.", muon), "PT Eta Phi Charge")
    wanted |= {"MissingET.": "pt=MET[0] phi=Phi[0]", "Jet.": "PT Eta Phi Mass BTag"}
    electrons, muons, *rest = collections(table, wanted | others)
    return [Column("", single_lepton.joined_leptons, [electrons, muons]), *rest]


def single_lepton_table(table: Table) -> Table:
    build, inputs = single_lepton.particle_flow_features, objects(table, PARTICLE_FLOW)
    return table.built(build, inputs, single_lepton.FEATURES, batch=STEP, selects=True)


def dilepton_table(table: Table) -> Table:
    inputs = objects(table, {"FatJet.": "PT Eta Phi Mass taus=Tau[5]", "ScalarHT.": "ht=HT[0]"})
    return table.built(dilepton.features, inputs, dilepton.FEATURES, batch=50 * STEP, selects=True)


def jet_table(table: Table) -> Table:
    """Jets are clustered anew, because those in the file have whatever radius its card set."""

    def build(tracks: Lists, *towers: Lists) -> Any:
        charged = tracks[single_lepton.is_primary(tracks)][["pt", "eta", "phi"]]
        return images.image_columns(ak.concatenate([charged, *towers], axis=1))

    inputs = collections(table, PARTICLE_FLOW)
    return table.built(build, inputs, images.COLUMNS, batch=STEP, selects=True, clusters=True)
