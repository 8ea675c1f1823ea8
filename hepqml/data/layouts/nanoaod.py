"""Features and jet images from CMS NanoAOD."""

from functools import partial

import awkward as ak
import numpy as np
import pandas as pd

from hepqml.data.layouts import images, require_branches
from hepqml.data.layouts.single_lepton import (
    FEATURES,
    delta_r,
    is_good_lepton,
    kinematic_features,
    select_lepton,
)
from hepqml.data.table import Batch, Builder, Table, frame_builder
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


def branches(name: str, *more: str) -> list[str]:
    return [f"{name}_{field}" for field in ("pt", "eta", "phi", *more)]


def collection(events: Batch, name: str, *more: str) -> ak.Array:
    return ak.zip({branch[len(name) + 1 :]: events[branch] for branch in branches(name, *more)})


def single_lepton(batch: Batch, names: list[str], met: str) -> pd.DataFrame:
    # Parquet allows any value to be null, which would make every selection below optional.
    lists = {name: values for name, values in batch.items() if values.ndim > 1}
    events = batch | {name: ak.drop_none(ak.from_regular(ak.Array(v))) for name, v in lists.items()}
    flavours = {}
    for name in ("Electron", "Muon"):
        flavour = collection(events, name, "charge")
        flavour["isolation"] = events[f"{name}_pfRelIso03_all"]
        if "LepIsoCh" in names:
            flavour["LepIsoCh"] = events[f"{name}_pfRelIso03_chg"]
        flavour["is_electron"], flavour["mass"] = name == "Electron", 0.0
        flavours[name] = flavour
    leptons = ak.concatenate(list(flavours.values()), axis=1)
    passed, lepton = select_lepton(leptons)

    jets = collection(events, "Jet", "mass")
    jets["btag"] = "bJets" in names and events["Jet_btagDeepFlavB"] > MIN_BTAG
    # NanoAOD lists each isolated lepton among the jets as well.
    jet, near = ak.unzip(ak.cartesian([jets, leptons[is_good_lepton(leptons)]], nested=True))
    jets = jets[~ak.any(delta_r(jet, near) < JET_RADIUS, axis=2)]

    missing = ak.zip({field: events[f"{met}_{field}"] for field in ("pt", "phi")})
    others = (missing, jets, flavours["Muon"], flavours["Electron"])
    table = kinematic_features(lepton, *(objects[passed] for objects in others))
    if "LepIsoCh" in names:
        table["LepIsoCh"] = lepton["LepIsoCh"].to_numpy()
    return table.set_axis(np.flatnonzero(passed))


def single_lepton_table(table: Table) -> Table:
    lacking = [*NEED_PARTICLES, *(name for name in OPTIONAL if not table.has(*OPTIONAL[name]))]
    names = [name for name in FEATURES if name not in lacking]
    met = next((name for name in METS if table.has(f"{name}_pt")), METS[0])
    features = partial(single_lepton, names=names, met=met)
    leptons = [
        b for name in ("Electron", "Muon") for b in branches(name, "charge", "pfRelIso03_all")
    ]
    optional = [branch for name in OPTIONAL if name in names for branch in OPTIONAL[name]]
    inputs = [*leptons, *branches("Jet", "mass"), f"{met}_pt", f"{met}_phi", *optional]
    # NanoAOD's own nPhoton counts other photons than the feature does.
    return table.but(names=[name for name in table.names if name not in lacking]).built(
        frame_builder(features, names, 100_000, require_branches(table, inputs)),
        f"NanoAOD cannot give {', '.join(lacking)}.",
        "Leptons and jets are those that NanoAOD stores, with no further identification.",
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

    weights = [f"{name}_puppiWeight"] * table.has(f"{name}_puppiWeight")
    inputs = [*branches(name), *weights, "FatJet_pt", f"{links}_jetIdx", f"{links}_{index}"]

    def build(events: Batch) -> tuple[np.ndarray, Batch]:
        particles = collection(events, name)
        # Fat jets are made with PUPPI's weights, which v15 has already applied.
        if weights:
            particles["pt"] = particles.pt * events[f"{name}_puppiWeight"]
        hardest = ak.fill_none(ak.argmax(events["FatJet_pt"], axis=1), -1)
        linked = events[f"{links}_{index}"]
        linked = linked[(events[f"{links}_jetIdx"] == hardest) & (linked >= 0)]
        return images.image_columns(particles[linked], cluster=False)

    note = "The images are of NanoAOD's fat jets, which have R = 0.8 and PUPPI weights."
    return table.built(Builder(build, images.COLUMNS, 5000, require_branches(table, inputs)), note)
