"""The 23 features of a single-lepton event (Schuhmacher et al., Table II), and their selection."""

import numpy as np
import pandas as pd

from hepqml.data.layouts.momenta import cartesian, delta_r, hardest_first, invariant_mass, total
from hepqml.data.values import Lists, ak

FEATURES = (
    "HT", "METp", "METo", "MT", "nJets", "bJets", "allJetMass", "LepPt", "LepEta", "LepIsoCh",
    "LepIsoGamma", "LepIsoNeu", "LepCharge", "LepIsEle", "nMu", "allMuMass", "allMuPt", "nEle",
    "allEleMass", "allElePt", "nChHad", "nNeuHad", "nPhoton",
)  # fmt: skip
ISOLATIONS = ("LepIsoCh", "LepIsoGamma", "LepIsoNeu")

MIN_LEPTON_PT = 23.0
MAX_ISOLATION = 0.45
MAX_LEPTON_ETA = 2.5  # the edge of the tracker
MIN_JET_PT = 30.0
MAX_JET_ETA = 2.4


def transverse_mass(lepton_pt: np.ndarray, met_p: np.ndarray, met_o: np.ndarray) -> np.ndarray:
    """MT = sqrt(2 pT MET (1 - cos dphi)), from MET's parts along and across the lepton."""
    return np.sqrt(2 * lepton_pt * (np.hypot(met_p, met_o) - met_p))


def summed(objects: Lists) -> tuple[np.ndarray, np.ndarray]:
    """The pT and mass of each event's four-vector sum; both are 0 if there are no objects."""
    px, py, pz, energy = total(cartesian(objects, objects.mass))
    # Rounding would give a lone massless particle a small mass.
    lone, own_mass = ak.num(objects).to_numpy() == 1, ak.sum(objects.mass, axis=1).to_numpy()
    return np.hypot(px, py), np.where(lone, own_mass, invariant_mass(px, py, pz, energy))


def joined_leptons(electrons: Lists, muons: Lists) -> Lists:
    flavours = [ak.with_field(own, own is electrons, "is_electron") for own in (electrons, muons)]
    return ak.with_field(ak.concatenate(flavours, axis=1), 0.0, "mass")


def is_good_lepton(leptons: Lists) -> Lists:
    return (leptons.pt > MIN_LEPTON_PT) & (leptons.isolation < MAX_ISOLATION)


def select_lepton(leptons: Lists) -> tuple[np.ndarray, Lists]:
    """Which events have a hard, isolated lepton, and for those the hardest one.

    Leptons have pt, eta, phi, charge, is_electron and `isolation`, the sum of the three kinds.
    """
    good = leptons[is_good_lepton(leptons)]
    passed = ak.num(good).to_numpy() > 0
    return passed, hardest_first(good[passed])[:, 0]


def kinematic_features(lepton: Lists, met: Lists, jets: Lists, leptons: Lists) -> pd.DataFrame:
    """The 17 features that need no list of particles, for events that `select_lepton` passed.

    `leptons` include the selected lepton; a jet's `btag` is 0 if it has none.
    """
    jets = jets[(jets.pt > MIN_JET_PT) & (abs(jets.eta) < MAX_JET_ETA)]
    lepton_pt = lepton.pt.to_numpy().astype(float)
    rotated = met.pt.to_numpy() * np.exp(1j * (met.phi - lepton.phi).to_numpy().astype(float))
    columns = {
        "HT": ak.sum(jets.pt, axis=1),
        "METp": rotated.real,
        "METo": rotated.imag,
        "MT": transverse_mass(lepton_pt, rotated.real, rotated.imag),
        "nJets": ak.num(jets),
        "bJets": ak.sum(jets.btag > 0, axis=1),
        "allJetMass": summed(jets)[1],
        "LepPt": lepton_pt,
        "LepEta": lepton.eta,
        "LepCharge": lepton.charge,
        "LepIsEle": lepton.is_electron,
    }
    for name, own in (("Mu", ~leptons.is_electron), ("Ele", leptons.is_electron)):
        columns[f"n{name}"] = ak.num(flavour := leptons[own])
        columns[f"all{name}Pt"], columns[f"all{name}Mass"] = summed(flavour)
    return pd.DataFrame({name: np.asarray(values, dtype=float) for name, values in columns.items()})


def particle_flow_features(
    leptons: Lists, met: Lists, jets: Lists, tracks: Lists, photons: Lists, neutrals: Lists
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the positions of the events that pass the selection, and their 23 features.

    Tracks have a `pid`. The thresholds and the caps on the counts are those of Cerri et al.'s
    public files, which apply no pile-up correction to isolations or counts.
    """
    tracks, photons = tracks[tracks.pt > 0.5], photons[photons.pt > 1.0]
    neutrals = neutrals[neutrals.pt > 1.0]
    leptons = leptons[leptons.pt > MIN_LEPTON_PT]
    for name, particles in zip(ISOLATIONS, (tracks, photons, neutrals), strict=True):
        around, other = ak.unzip(ak.cartesian([leptons, particles], nested=True))
        inside = delta_r(around, other) < 0.3
        if particles is tracks:
            inside = inside & ~is_own_track(around, other)
        leptons[name] = ak.sum(other.pt * inside, axis=2) / leptons.pt
    leptons["isolation"] = sum(leptons[name] for name in ISOLATIONS)

    passed, lepton = select_lepton(leptons)
    tracks = tracks[passed]
    chosen = ak.from_regular(lepton[:, np.newaxis])
    others = tracks[is_primary(tracks) & ~is_own_track(lepton, tracks)]

    def flavour(pid: int) -> Lists:
        same = hardest_first(others[abs(others.pid) == pid])[:, :10]
        own = chosen[chosen.is_electron == (pid == 11)]
        return ak.zip({n: ak.concatenate([own[n], same[n]], axis=1) for n in ("pt", "eta", "phi")})

    leptons = joined_leptons(flavour(11), flavour(13))
    table = kinematic_features(lepton, met[passed], jets[passed], leptons)
    for name in ISOLATIONS:
        table[name] = lepton[name].to_numpy()
    hadrons = (abs(tracks.pid) != 11) & (abs(tracks.pid) != 13)
    table["nChHad"] = np.minimum(ak.sum(hadrons, axis=1).to_numpy(), 900)
    table["nNeuHad"] = np.minimum(ak.num(neutrals[passed]).to_numpy(), 400)
    table["nPhoton"] = np.minimum(ak.num(photons[passed]).to_numpy(), 300)
    return np.flatnonzero(passed), table


def is_primary(tracks: Lists) -> Lists:
    """Whether Delphes does not mark a track as pile-up. Its older versions mark none."""
    return tracks.isrecopu != 1 if "isrecopu" in tracks.fields else tracks.pt >= 0


def is_own_track(lepton: Lists, track: Lists) -> Lists:
    """Particle flow may rescale a track's momentum, but it keeps the direction."""
    return (abs(track.pid) == 13 - 2 * lepton.is_electron) & (delta_r(lepton, track) < 1e-3)
