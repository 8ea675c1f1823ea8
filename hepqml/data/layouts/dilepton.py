"""The 47 features of the LIP data set, and the selection of Salgado and Felgueiras, section 4."""

import awkward as ak
import numpy as np
import pandas as pd

MIN_HT = 500.0
LEADING_JETS = 5
KINEMATICS = ("PT", "Eta", "Phi")
# How many of each object are described, and by what.
OBJECTS = {
    "Lepton": (2, KINEMATICS),
    "Jet": (LEADING_JETS, (*KINEMATICS, "Mass", "BTag")),
    "FatJet": (1, (*KINEMATICS, "Mass", *(f"Tau{n}" for n in range(1, 6)))),
}
FEATURES = sorted(
    [
        f"{name}{i + 1}_{q}"
        for name, (count, qs) in OBJECTS.items()
        for i in range(count)
        for q in qs
    ]
    + [f"{name}_Multi" for name in ("Electron", "Muon", "Jet", "FatJet")]
    + ["MissingET_MET", "MissingET_Phi", "ScalarHT_HT"]
)


def leading(objects: ak.Array, count: int) -> ak.Array:
    """The `count` hardest objects of each event, padded with None."""
    ordered = objects[ak.argsort(objects.pt, axis=1, ascending=False)]
    return ak.pad_none(ordered, count, clip=True)


def dilepton_features(
    leptons: ak.Array, met: ak.Array, jets: ak.Array, fat_jets: ak.Array, ht: ak.Array
) -> pd.DataFrame:
    """The features, indexed by the position of each selected event. A missing object's are 0.

    An event needs two leptons, a b-tag among its five hardest jets, a large-R jet and HT > 500 GeV.
    """
    columns = {
        "Electron_Multi": ak.sum(leptons.is_electron, axis=1),
        "Muon_Multi": ak.sum(~leptons.is_electron, axis=1),
        "Jet_Multi": ak.num(jets),
        "FatJet_Multi": ak.num(fat_jets),
        "MissingET_MET": met.pt,
        "MissingET_Phi": met.phi,
        "ScalarHT_HT": ht,
    }
    for name, objects in (("Lepton", leptons), ("Jet", jets), ("FatJet", fat_jets)):
        count, quantities = OBJECTS[name]
        hardest = leading(objects, count)
        for quantity in quantities:
            values = ak.fill_none(ak.values_astype(hardest[quantity.lower()], float), 0).to_numpy()
            columns |= {f"{name}{i + 1}_{quantity}": values[:, i] for i in range(count)}
    table = pd.DataFrame({name: np.asarray(columns[name], dtype=float) for name in FEATURES})
    return table[
        (table.Electron_Multi + table.Muon_Multi >= 2)
        & (table.filter(like="_BTag").sum(axis=1) >= 1)
        & (table.FatJet_Multi >= 1)
        & (table.ScalarHT_HT > MIN_HT)
    ]
