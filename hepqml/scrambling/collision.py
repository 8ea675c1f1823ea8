"""Scrambling the 23 single-lepton features: Schuhmacher et al., Appendix B, and its repairs.

Every function takes `physical`. Without it, the equations apply as printed. With it, scrambled
events also keep the relations between features that hold in every real event.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import Generator

from hepqml.data.layouts.single_lepton import (
    FEATURES,
    ISOLATIONS,
    MAX_ISOLATION,
    MAX_LEPTON_ETA,
    MIN_JET_PT,
    MIN_LEPTON_PT,
    transverse_mass,
)
from hepqml.scrambling.columns import proportional

Columns = dict[str, np.ndarray]

# Table III's medium column. Its other factors (pT, HT, jets, b-jets, leptons) are 1.
PHI_FACTOR = ETA_FACTOR = 0.1
ISOLATION_FACTOR = PARTICLE_FACTOR = 0.5

LEPTON = ("LepPt", "LepEta", "METp", "METo")
# The softest particle, in GeV, that can enter each isolation.
ISOLATION_THRESHOLDS = dict(zip(ISOLATIONS, (0.5, 1.0, 1.0), strict=True))
MAX_DRAWS = 200


def are_collisions(columns: Iterable[object]) -> bool:
    """Whether a table has the paper's features, and not just a column or two of the same name."""
    names = set(columns)
    known = names & set(FEATURES)
    return known == names or names >= set(LEPTON) or 2 * len(known) > len(FEATURES)


def scramble_collisions(
    given: Columns, chosen: Columns, strength: float, physical: bool, rng: Generator
) -> Columns:
    """New values for the 23 features. If LepPt is already `chosen`, the rest follow from it."""
    old = completed(given)
    new: Columns = {name: old[name] for name in ("LepCharge", "LepIsEle")}
    new |= lepton(old, chosen.get("LepPt"), strength, physical, rng)
    new |= isolations(old, new["LepPt"], strength, physical, rng)
    new |= jets(old, strength, physical, rng)
    for flavour in ("Mu", "Ele"):
        new |= lepton_system(old, flavour, new["LepPt"], strength, physical, rng)
    for name in ("nChHad", "nNeuHad", "nPhoton"):
        new[name] = recount(old[name], PARTICLE_FACTOR * strength, rng)
    return new


def completed(given: Columns) -> Columns:
    """With plain values for the features that a table lacks, which constrain the others least."""
    zero = np.zeros(len(next(iter(given.values()))))
    e = dict.fromkeys(FEATURES, zero) | given
    has_jets = e["HT"] + e["allJetMass"] > 0
    e["nJets"] = given.get("nJets", np.maximum(has_jets, e["bJets"]))
    e["HT"] = given.get("HT", 10 * MIN_JET_PT * e["nJets"])
    e["LepPt"] = given.get("LepPt", zero + 2 * MIN_LEPTON_PT)
    e["LepIsEle"] = given.get(
        "LepIsEle", 1.0 * (e["nEle"] + e["allElePt"] > e["nMu"] + e["allMuPt"])
    )
    for flavour, selected in (("Ele", e["LepIsEle"]), ("Mu", 1 - e["LepIsEle"])):
        e[f"n{flavour}"] = given.get(f"n{flavour}", selected)
        e[f"all{flavour}Pt"] = given.get(f"all{flavour}Pt", selected * e["LepPt"])
    return e


def recount(counts: np.ndarray, factor: float, rng: Generator) -> np.ndarray:
    """Equations B9 and B10."""
    return np.rint(proportional(counts, factor, rng))


def redraw(
    old: np.ndarray,
    draw: Callable[[np.ndarray], np.ndarray],
    allowed: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Draw from the old values until `allowed(new, old)`. Events lie along the last axis.

    An event that fails MAX_DRAWS times, as one far outside the selection would, stays as it was.
    """
    new, waiting = old.copy(), np.arange(old.shape[-1])
    for _ in range(MAX_DRAWS):
        before = old.take(waiting, axis=-1)
        after = draw(before)
        done = allowed(after, before)
        new[..., waiting[done]] = after.compress(done, axis=-1)
        waiting = waiting[~done]
        if not len(waiting):
            break
    return new


def borrow(values: np.ndarray, needy: np.ndarray, donors: np.ndarray, rng: Generator) -> np.ndarray:
    """`values`, with those of the needy events taken from random donors."""
    filled = values.copy()
    if donors.any():
        filled[needy] = rng.choice(values[donors], needy.sum())
    return filled


def lepton(
    old: Columns, pt: np.ndarray | None, strength: float, physical: bool, rng: Generator
) -> Columns:
    if pt is None:
        pt = redraw(  # equation B4
            old["LepPt"],
            lambda pt: pt * (1 + strength * rng.standard_normal(len(pt))),
            lambda pt, _: pt > MIN_LEPTON_PT,
        )
    phi = PHI_FACTOR * strength * rng.standard_normal(len(pt))
    eta_width, max_eta = ETA_FACTOR * strength * old["LepEta"].std(), np.inf
    if physical:
        max_eta = MAX_LEPTON_ETA
    eta = redraw(
        old["LepEta"],
        lambda eta: eta + eta_width * rng.standard_normal(len(eta)),
        lambda eta, before: np.abs(eta) <= np.maximum(max_eta, np.abs(before)),
    )
    # Equation B6: lepton plus MET stays the same vector, seen from the lepton's new direction.
    along, across, cos, sin = old["METp"] + old["LepPt"], old["METo"], np.cos(phi), np.sin(phi)
    new = {
        "LepPt": pt,
        "LepEta": eta,
        "METp": along * cos + across * sin - pt,
        "METo": across * cos - along * sin,
        "MT": old["MT"],
    }
    if physical:
        # Replacing MT, not adding its change, would leak if a file defines it otherwise.
        before, after = (transverse_mass(e["LepPt"], e["METp"], e["METo"]) for e in (old, new))
        new["MT"] = np.abs(old["MT"] + after - before)
    return new


def isolations(
    old: Columns, pt: np.ndarray, strength: float, physical: bool, rng: Generator
) -> Columns:
    """Equation B8. In real events many cones are exactly empty, and the cut is on the sum."""
    values = np.array([old[name] for name in ISOLATIONS])
    widths = ISOLATION_FACTOR * strength * values.std(axis=1, keepdims=True)

    def draw(before: np.ndarray) -> np.ndarray:
        after = np.abs(before + widths * rng.standard_normal(before.shape))
        return after * (before > 0) if physical else after

    combine = np.sum if physical else np.max
    drawn = redraw(values, draw, lambda after, _: combine(after, axis=0) < MAX_ISOLATION)
    if physical:
        for name, before, after in zip(ISOLATIONS, values, drawn, strict=True):
            # Too little pT for one particle means an empty cone, unless the file has such values.
            least = np.min(
                before * old["LepPt"], where=before > 0, initial=ISOLATION_THRESHOLDS[name]
            )
            after[(after * pt < least) & (after != before)] = 0
    return dict(zip(ISOLATIONS, drawn, strict=True))


def jets(old: Columns, strength: float, physical: bool, rng: Generator) -> Columns:
    """Equations B1 and B9. Real jets each exceed the threshold, and their mass scales with HT."""

    def draw(before: np.ndarray) -> np.ndarray:
        counts = (recount(n, strength, rng) for n in before[1:])
        return np.array([proportional(before[0], strength, rng), *counts])

    def allowed(after: np.ndarray, before: np.ndarray) -> np.ndarray:
        ht, n, b = after
        if not physical:
            return b <= n
        threshold = np.minimum(MIN_JET_PT, before[0] / np.maximum(before[1], 1))
        return (b <= n) & (ht >= threshold * n) & ((n > 0) == (before[1] > 0))

    ht, n, b = redraw(np.array([old["HT"], old["nJets"], old["bJets"]]), draw, allowed)
    mass = old["allJetMass"]
    if physical:
        ratio = np.divide(mass, old["HT"], out=np.zeros(len(ht)), where=old["HT"] > 0)
        # One jet is far lighter for its HT than several are.
        one, several = old["nJets"] == 1, old["nJets"] > 1
        fewer = borrow(ratio, several & (n == 1), one, rng)
        mass = ht * np.where(one, borrow(ratio, one & (n > 1), several, rng), fewer)
    return {"HT": ht, "nJets": n, "bJets": b, "allJetMass": mass}


def lepton_system(
    old: Columns, flavour: str, pt: np.ndarray, strength: float, physical: bool, rng: Generator
) -> Columns:
    """The number, summed pT and mass of all muons or all electrons: equations B7 and B10."""
    names = f"n{flavour}", f"all{flavour}Pt", f"all{flavour}Mass"
    before, total, mass = (old[name] for name in names)
    selected = old["LepIsEle"] == (flavour == "Ele")
    rest = total - selected * old["LepPt"]
    if not physical:
        drawn = recount(before, strength, rng), rest + selected * pt, mass
        return dict(zip(names, drawn, strict=True))

    # Leptons do not vanish: that would change MET, and the selected one must be counted.
    n = redraw(before, lambda n: recount(n, strength, rng), lambda n, was: (n > 0) == (was > 0))
    # A lepton that gains company takes it from an event like it. The mass squared of a pair is
    # proportional to either pT.
    source = np.arange(len(n))
    for kind in (selected, ~selected):
        source = borrow(source, kind & (before == 1) & (n > 1), kind & (before > 1), rng)
    n = np.where(before[source] > 1, n, before)
    mass = mass[source] * np.where(selected, np.sqrt(pt / old["LepPt"][source]), 1)
    total = np.abs(rest[source] + selected * pt)
    alone = (n == 1) & (before > 1)
    return dict(zip(names, (n, np.where(alone & selected, pt, total), mass * ~alone), strict=True))
