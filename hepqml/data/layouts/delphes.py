"""Features from the tree that Delphes writes."""

from collections.abc import Callable

import awkward as ak
import numpy as np
import pandas as pd

from hepqml._support.validation import listed
from hepqml.data.formats.root import Branches, feature_builder
from hepqml.data.layouts import dilepton as lip
from hepqml.data.layouts import images
from hepqml.data.layouts.single_lepton import FEATURES, particle_flow_features
from hepqml.data.table import Batch, Builder, Table
from hepqml.data.values import element
from hepqml.errors import InputError

ANGLES = {"eta": "Eta", "phi": "Phi"}
PARTICLE_FLOW = ("EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron")
STEP = 1000  # events a batch; with pile-up each has thousands of particles


class Collections(Branches):
    """The reconstructed objects of a range of events, under the field names that builders use."""

    def read(self, branch: str, **leaves: str) -> ak.Array:
        return ak.zip({field: self.leaf(f"{branch}.{leaf}") for field, leaf in leaves.items()})

    def leptons(self) -> ak.Array:
        # The card of Cerri et al. has MuonTight in place of Muon.
        muons = (
            "MuonTight" if "MuonTight.PT" in self.tree and "Muon.PT" not in self.tree else "Muon"
        )
        flavours = [
            ak.with_field(
                self.read(name, pt="PT", charge="Charge", **ANGLES),
                name == "Electron",
                "is_electron",
            )
            for name in ("Electron", muons)
        ]
        return ak.concatenate(flavours, axis=1)

    def met(self) -> ak.Array:
        return self.read("MissingET", pt="MET", phi="Phi")[:, 0]

    def jets(self) -> ak.Array:
        jets = self.read("Jet", pt="PT", mass="Mass", btag="BTag", **ANGLES)
        return ak.with_field(jets, jets.btag > 0, "btag")

    def fat_jets(self) -> ak.Array:
        jets, taus = self.read("FatJet", pt="PT", mass="Mass", **ANGLES), self.leaf("FatJet.Tau[5]")
        for n in range(5):
            jets[f"tau{n + 1}"] = taus[:, :, n]
        return jets

    def tracks(self) -> ak.Array:
        tracks = self.read("EFlowTrack", pt="PT", pid="PID", **ANGLES)
        # Older versions of Delphes do not mark pile-up tracks.
        marked = "EFlowTrack.IsRecoPU" in self.tree
        return ak.with_field(tracks, marked and self.leaf("EFlowTrack.IsRecoPU") == 1, "pileup")

    def towers(self, branch: str) -> ak.Array:
        return self.read(branch, pt="ET", **ANGLES)


def single_lepton(events: Collections) -> pd.DataFrame:
    return particle_flow_features(
        events.leptons(),
        events.met(),
        events.jets(),
        events.tracks(),
        events.towers("EFlowPhoton"),
        events.towers("EFlowNeutralHadron"),
    )


def dilepton(events: Collections) -> pd.DataFrame:
    ht = events.leaf("ScalarHT.HT")[:, 0]
    return lip.dilepton_features(
        events.leptons(), events.met(), events.jets(), events.fat_jets(), ht
    )


BUILDERS: dict[str, Callable[[Collections], pd.DataFrame]] = {
    "single_lepton": single_lepton,
    "dilepton": dilepton,
}


def prepared(table: Table, *needed: str) -> Table:
    """The table with its event weight, if it has these branches."""
    found = dict.fromkeys(name.partition(".")[0] for name in table.names if "." in name)
    if missing := [name for name in needed if not found.keys() & {name, f"{name}Tight"}]:
        raise InputError(
            f"the branches {listed(missing)} are missing; the tree has {listed(found, 20)}. The "
            "layouts of a Delphes file are single_lepton, dilepton, jet and table"
        )
    if not table.has("Event.Weight"):
        return table
    return table.computed("weight", lambda lists: element(lists, 0, "Event.Weight"), "Event.Weight")


def single_lepton_table(table: Table) -> Table:
    builder = feature_builder(Collections, table, single_lepton, FEATURES, STEP)
    return prepared(table, "Electron", "Muon", "MissingET", "Jet", *PARTICLE_FLOW).built(builder)


def dilepton_table(table: Table) -> Table:
    builder = feature_builder(Collections, table, dilepton, lip.FEATURES, 50 * STEP)
    needed = ("Electron", "Muon", "MissingET", "Jet", "FatJet", "ScalarHT")
    return prepared(table, *needed).built(builder)


def jet_table(table: Table) -> Table:
    """Jets are clustered anew, because those in the file have whatever radius its card set."""

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        events = Collections.at(table.tree, batch)
        tracks = events.tracks()
        charged = tracks[~tracks.pileup][["pt", "eta", "phi"]]
        particles = ak.concatenate([charged, *map(events.towers, PARTICLE_FLOW[1:])], axis=1)
        return images.image_columns(particles, cluster=True)

    return prepared(table, *PARTICLE_FLOW).built(
        Builder(build, images.COLUMNS, STEP, clusters=True)
    )
