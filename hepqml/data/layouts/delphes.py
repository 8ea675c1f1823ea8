"""Features from the tree that Delphes writes."""

from typing import Any

from hepqml.data.layouts import dilepton, images, single_lepton
from hepqml.data.layouts.particles import collections
from hepqml.data.layouts.single_lepton import joined_leptons
from hepqml.data.table import Builder, Column, Table
from hepqml.data.values import Lists, ak

STEP = 1000  # events a batch; with pile-up each has thousands of particles
PARTICLE_FLOW = {
    "EFlowTrack.": "PT Eta Phi PID IsRecoPU?",
    "EFlowPhoton.": "pt=ET Eta Phi",
    "EFlowNeutralHadron.": "pt=ET Eta Phi",
}


def objects(table: Table, others: dict[str, str]) -> list[Column]:
    """Return the electrons, muons, MET and jets, and then the other collections."""
    # The card of Cerri et al. has MuonTight in place of Muon.
    muon = "MuonTight." if table.has("MuonTight.PT") and not table.has("Muon.PT") else "Muon."
    leptons = dict.fromkeys(("Electron.", muon), "PT Eta Phi Charge")
    wanted = leptons | {"MissingET.": "pt=MET Phi", "Jet.": "PT Eta Phi Mass BTag"}
    return collections(table, wanted | others)


def usual(electrons: Lists, muons: Lists, met: Lists, jets: Lists) -> tuple[Lists, Lists, Lists]:
    return joined_leptons(electrons, muons), met[:, 0], ak.with_field(jets, jets.btag > 0, "btag")


def marked(tracks: Lists) -> Lists:
    """Older versions of Delphes do not mark pile-up tracks."""
    return ak.with_field(tracks, "isrecopu" in tracks.fields and tracks.isrecopu == 1, "pileup")


def single_lepton_table(table: Table) -> Table:
    def build(*found: Lists) -> Any:
        *reconstructed, tracks, photons, neutrals = found
        particles = marked(tracks), photons, neutrals
        return single_lepton.particle_flow_features(*usual(*reconstructed), *particles)

    return table.built(Builder(build, objects(table, PARTICLE_FLOW), single_lepton.FEATURES, STEP))


def dilepton_table(table: Table) -> Table:
    def build(*found: Lists) -> Any:
        *reconstructed, fat_jets, scalars = found
        for n in range(5):
            fat_jets[f"tau{n + 1}"] = fat_jets.taus[:, :, n]
        return dilepton.dilepton_features(*usual(*reconstructed), fat_jets, scalars.ht[:, 0])

    inputs = objects(table, {"FatJet.": "PT Eta Phi Mass taus=Tau[5]", "ScalarHT.": "HT"})
    return table.built(Builder(build, inputs, dilepton.FEATURES, 50 * STEP))


def jet_table(table: Table) -> Table:
    """Jets are clustered anew, because those in the file have whatever radius its card set."""

    def build(tracks: Lists, *towers: Lists) -> Any:
        charged = tracks[~marked(tracks).pileup][["pt", "eta", "phi"]]
        return images.image_columns(ak.concatenate([charged, *towers], axis=1), cluster=True)

    inputs = collections(table, PARTICLE_FLOW)
    return table.built(Builder(build, inputs, images.COLUMNS, STEP, clusters=True))
