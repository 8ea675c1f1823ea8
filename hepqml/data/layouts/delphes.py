"""Features from the tree that Delphes writes."""

from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np
import pandas as pd

from hepqml.data.layouts import dilepton as lip
from hepqml.data.layouts import images, require_branches
from hepqml.data.layouts.single_lepton import FEATURES, particle_flow_features
from hepqml.data.table import Batch, Builder, Table, frame_builder

ANGLES = {"eta": "Eta", "phi": "Phi"}
PARTICLE_FLOW = ("EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron")
STEP = 1000  # events a batch; with pile-up each has thousands of particles
LEAVES = {
    "Electron": "PT Eta Phi Charge",
    "Muon": "PT Eta Phi Charge",
    "MissingET": "MET Phi",
    "Jet": "PT Eta Phi Mass BTag",
    "FatJet": "PT Eta Phi Mass Tau[5]",
    "ScalarHT": "HT",
    "EFlowTrack": "PT Eta Phi PID",
    "EFlowPhoton": "ET Eta Phi",
    "EFlowNeutralHadron": "ET Eta Phi",
}


def muon_branch(names: Any) -> str:
    """The card of Cerri et al. has MuonTight in place of Muon."""
    return "MuonTight" if "MuonTight.PT" in names and "Muon.PT" not in names else "Muon"


class Collections:
    """The reconstructed objects of a batch or a tree, under the field names that builders use."""

    def __init__(self, branches: Any):
        self.branches = branches

    def leaf(self, name: str) -> ak.Array:
        values = self.branches[name]
        return ak.Array(values) if isinstance(self.branches, dict) else values.array()

    def read(self, branch: str, **leaves: str) -> ak.Array:
        return ak.zip({field: self.leaf(f"{branch}.{leaf}") for field, leaf in leaves.items()})

    def leptons(self) -> ak.Array:
        flavours = [
            ak.with_field(
                self.read(name, pt="PT", charge="Charge", **ANGLES),
                name == "Electron",
                "is_electron",
            )
            for name in ("Electron", muon_branch(self.branches))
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
        marked = "EFlowTrack.IsRecoPU" in self.branches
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


def inputs(table: Table, *collections: str) -> list[str]:
    """Return the branches of these collections. An error names the collections that are absent."""
    names = {name: muon_branch(table.names) if name == "Muon" else name for name in collections}
    leaves = [[f"{names[name]}.{leaf}" for leaf in LEAVES[name].split()] for name in collections]
    absent = [name for name, own in zip(collections, leaves, strict=True) if not table.has(own[0])]
    marks = ["EFlowTrack.IsRecoPU"] * ("EFlowTrack" in names and table.has("EFlowTrack.IsRecoPU"))
    return require_branches(table, absent or [leaf for own in leaves for leaf in own]) + marks


def single_lepton_table(table: Table) -> Table:
    names = inputs(table, "Electron", "Muon", "MissingET", "Jet", *PARTICLE_FLOW)
    return table.built(
        frame_builder(lambda b: single_lepton(Collections(b)), FEATURES, STEP, names)
    )


def dilepton_table(table: Table) -> Table:
    names = inputs(table, "Electron", "Muon", "MissingET", "Jet", "FatJet", "ScalarHT")
    builder = frame_builder(lambda b: dilepton(Collections(b)), lip.FEATURES, 50 * STEP, names)
    return table.built(builder)


def jet_table(table: Table) -> Table:
    """Jets are clustered anew, because those in the file have whatever radius its card set."""

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        events = Collections(batch)
        tracks = events.tracks()
        charged = tracks[~tracks.pileup][["pt", "eta", "phi"]]
        particles = ak.concatenate([charged, *map(events.towers, PARTICLE_FLOW[1:])], axis=1)
        return images.image_columns(particles, cluster=True)

    names = inputs(table, *PARTICLE_FLOW)
    return table.built(Builder(build, images.COLUMNS, STEP, names, clusters=True))
