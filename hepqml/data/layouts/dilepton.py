"""The 47 features of the LIP data set, and the selection of Salgado and Felgueiras, section 4."""

from typing import Any

import numpy as np
import pandas as pd

from hepqml.data.layouts.momenta import hardest_first
from hepqml.data.values import Lists, ak

MIN_HT = 500.0
KINEMATICS = ("PT", "Eta", "Phi")
# How many of each object are described, and by what.
OBJECTS = {
    "Lepton": (2, KINEMATICS),
    "Jet": (5, (*KINEMATICS, "Mass", "BTag")),
    "FatJet": (1, (*KINEMATICS, "Mass", *(f"Tau{n}" for n in range(1, 6)))),
}
SLOTS = [f"{name}{i + 1}_{q}" for name, (n, own) in OBJECTS.items() for i in range(n) for q in own]
COUNTS = [f"{name}_Multi" for name in ("Electron", "Muon", "Jet", "FatJet")]
FEATURES = sorted([*SLOTS, *COUNTS, "MissingET_MET", "MissingET_Phi", "ScalarHT_HT"])


def features(leptons: Lists, met: Lists, jets: Lists, fat_jets: Lists, scalars: Lists) -> Any:
    """Return the positions of the selected events, and their features. A missing object's are 0.

    An event needs two leptons, a b-tag among its five hardest jets, a large-R jet and HT > 500 GeV.
    """
    electrons, muons = leptons[leptons.is_electron], leptons[~leptons.is_electron]
    columns = dict(zip(COUNTS, map(ak.num, (electrons, muons, jets, fat_jets)), strict=True))
    columns |= {"MissingET_MET": met.pt, "MissingET_Phi": met.phi, "ScalarHT_HT": scalars.ht}
    jets["btag"] = jets.btag > 0
    for n in range(5):
        fat_jets[f"tau{n + 1}"] = fat_jets.taus[:, :, n]
    for name, objects in (("Lepton", leptons), ("Jet", jets), ("FatJet", fat_jets)):
        count, quantities = OBJECTS[name]
        hardest = ak.pad_none(hardest_first(objects), count, clip=True)
        for quantity in quantities:
            values = ak.fill_none(ak.values_astype(hardest[quantity.lower()], float), 0).to_numpy()
            columns |= {f"{name}{i + 1}_{quantity}": values[:, i] for i in range(count)}
    table = pd.DataFrame({name: np.asarray(columns[name], dtype=float) for name in FEATURES})
    tagged = table.filter(like="_BTag").any(axis=1)
    passed = (ak.num(leptons).to_numpy() >= 2) & tagged & (table.FatJet_Multi >= 1)
    rows = np.flatnonzero(passed & (table.ScalarHT_HT > MIN_HT))
    return rows, table.iloc[rows]
