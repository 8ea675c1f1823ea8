"""Features and jet images from CMS NanoAOD."""

from functools import partial

import awkward as ak
import numpy as np
import pandas as pd

from hepqml.data.formats.root import Branches, feature_builder
from hepqml.data.layouts import images
from hepqml.data.layouts.single_lepton import (
    FEATURES,
    delta_r,
    is_good_lepton,
    kinematic_features,
    select_lepton,
)
from hepqml.data.table import Batch, Builder, Table
from hepqml.errors import InputError

NEED_PARTICLES = ("LepIsoGamma", "LepIsoNeu", "nChHad", "nNeuHad", "nPhoton")
OPTIONAL = {
    "bJets": ("Jet_btagDeepFlavB",),
    "LepIsoCh": ("Electron_pfRelIso03_chg", "Muon_pfRelIso03_chg"),
}
MIN_BTAG = 0.28  # near DeepFlavB's medium working point, which varies with the year
JET_RADIUS = 0.4
METS = ("MET", "PFMET", "PuppiMET")
# The candidates, the table that links them to fat jets, and its index: in PFNano, and in v15.
CANDIDATES = (("PFCands", "FatJetPFCands", "pFCandsIdx"), ("PFCand", "FatJetPFCand", "pfCandIdx"))


def collection(events: Branches, name: str, *more: str) -> ak.Array:
    return ak.zip({field: events.leaf(f"{name}_{field}") for field in ("pt", "eta", "phi", *more)})


def single_lepton(events: Branches, names: list[str], met: str) -> pd.DataFrame:
    flavours = {}
    for name in ("Electron", "Muon"):
        flavour = collection(events, name, "charge")
        flavour["isolation"] = events.leaf(f"{name}_pfRelIso03_all")
        if "LepIsoCh" in names:
            flavour["LepIsoCh"] = events.leaf(f"{name}_pfRelIso03_chg")
        flavour["is_electron"], flavour["mass"] = name == "Electron", 0.0
        flavours[name] = flavour
    leptons = ak.concatenate(list(flavours.values()), axis=1)
    passed, lepton = select_lepton(leptons)

    jets = collection(events, "Jet", "mass")
    jets["btag"] = "bJets" in names and events.leaf("Jet_btagDeepFlavB") > MIN_BTAG
    # NanoAOD lists each isolated lepton among the jets as well.
    jet, near = ak.unzip(ak.cartesian([jets, leptons[is_good_lepton(leptons)]], nested=True))
    jets = jets[~ak.any(delta_r(jet, near) < JET_RADIUS, axis=2)]

    missing = ak.zip({field: events.leaf(f"{met}_{field}") for field in ("pt", "phi")})
    others = (missing, jets, flavours["Muon"], flavours["Electron"])
    table = kinematic_features(lepton, *(objects[passed] for objects in others))
    if "LepIsoCh" in names:
        table["LepIsoCh"] = lepton["LepIsoCh"].to_numpy()
    return table.set_axis(np.flatnonzero(passed))


def identifiers(table: Table) -> dict[str, str]:
    return {name: name for name in ("run", "luminosityBlock", "event") if name in table.names}


def single_lepton_table(table: Table) -> Table:
    lacking = [*NEED_PARTICLES, *(name for name in OPTIONAL if not table.has(*OPTIONAL[name]))]
    names = [name for name in FEATURES if name not in lacking]
    met = next((name for name in METS if table.has(f"{name}_pt")), METS[0])
    features = partial(single_lepton, names=names, met=met)
    # NanoAOD's own nPhoton counts other photons than the feature does.
    return table.but(names=[name for name in table.names if name not in lacking]).built(
        feature_builder(Branches, table, features, names, step=100_000),
        f"NanoAOD cannot give {', '.join(lacking)}.",
        "Leptons and jets are those that NanoAOD stores, with no further identification.",
        meta=identifiers(table),
    )


def jet_table(table: Table) -> Table:
    """The leading fat jet's candidates: a file may hold no others, so none is clustered anew."""
    found = [names for names in CANDIDATES if table.has(f"{names[1]}_jetIdx")]
    if not found:
        raise InputError(
            "jet images need the branches PFCands and FatJetPFCands (PFCand and FatJetPFCand in "
            "v15), but this is NanoAOD with no particle-flow candidates"
        )
    name, links, index = found[0]

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        events = Branches.at(table.tree, batch)
        particles = collection(events, name)
        # Fat jets are made with PUPPI's weights, which v15 has already applied.
        if table.has(f"{name}_puppiWeight"):
            particles["pt"] = particles.pt * events.leaf(f"{name}_puppiWeight")
        hardest = ak.fill_none(ak.argmax(events.leaf("FatJet_pt"), axis=1), -1)
        linked = events.leaf(f"{links}_{index}")
        linked = linked[(events.leaf(f"{links}_jetIdx") == hardest) & (linked >= 0)]
        return images.image_columns(particles[linked], cluster=False)

    note = "The images are of NanoAOD's fat jets, which have R = 0.8 and PUPPI weights."
    return table.built(Builder(build, images.COLUMNS, step=5000), note, meta=identifiers(table))
