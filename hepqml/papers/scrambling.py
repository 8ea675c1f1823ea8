"""Notebook 02: whether scrambled events obey the rules of real ones, and what they teach."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from hepqml import study
from hepqml.data.events import Events
from hepqml.data.layouts import single_lepton as layout
from hepqml.errors import InputError
from hepqml.models.scrambling_detector import against_scrambled, training_set
from hepqml.scrambling import Rules, Strength, scramble
from hepqml.scrambling.collision import are_collisions
from hepqml.study.samples import SCRAMBLED

MIN_EVENTS = 200  # with fewer, a classifier could not find a leak if there were one
LEAK_STRENGTH, LEAK_AUC = 0.02, 0.6  # so slight a change must be all but invisible
FIGURE_2B = ("HT", "LepPt", "METp", "LepIsoCh", "nJets", "nChHad")
COUNTS = [name for name in layout.FEATURES if name.startswith("n") or name == "bJets"]
CONES, LIMIT = list(layout.ISOLATIONS), layout.MAX_ISOLATION
TOLERANCE = 0.01  # GeV; files hold single precision


def recoil(e: pd.DataFrame) -> pd.Series:
    return np.hypot(e.LepPt + e.METp, e.METo)


# Each takes the scrambled events and their originals, and is true where they obey.
Law = Callable[[pd.DataFrame, pd.DataFrame], Any]
PAPER_LAWS: dict[str, Law] = {
    "lepton + MET is conserved (B6)": lambda e, was: abs(recoil(e) - recoil(was)) < TOLERANCE,
    "lepton pT > 23 GeV": lambda e, _: e.LepPt > layout.MIN_LEPTON_PT,
    "each isolation is in [0, 0.45)": lambda e, _: (e[CONES] >= 0) & (e[CONES] < LIMIT),
    "no more b-jets than jets": lambda e, _: e.bJets <= e.nJets,
    "counts are whole and not negative": lambda e, _: e[COUNTS].round().abs() == e[COUNTS],
}
FURTHER_LAWS: dict[str, Law] = {
    "MT follows from lepton and MET": lambda e, _: (
        abs(e.MT - layout.transverse_mass(e.LepPt, e.METp, e.METo)) < TOLERANCE
    ),
    "the isolations sum to less than 0.45": lambda e, _: e[CONES].sum(axis=1) < LIMIT,
    "empty isolation cones stay empty": lambda e, was: (e[CONES] == 0) | (was[CONES] != 0),
    "HT fits the number of jets": lambda e, _: (
        (layout.MIN_JET_PT * e.nJets <= e.HT) & ((e.HT > 0) == (e.nJets > 0))
    ),
    "the selected lepton is counted": lambda e, _: e.nEle.where(e.LepIsEle == 1, e.nMu) >= 1,
    "only several leptons have a mass": lambda e, _: (
        (e[["nMu", "nEle"]].to_numpy() > 1) | (e[["allMuMass", "allEleMass"]].abs() < TOLERANCE)
    ),
}


def figure_features(features: pd.DataFrame) -> list[str]:
    """Return one or two features of each kind in Appendix B, or else the first six columns."""
    return list(FIGURE_2B if set(FIGURE_2B) <= set(features) else features.columns[:6])


def rule_sets(features: pd.DataFrame, rules: Rules) -> dict[str, Rules]:
    """Return the sets of rules that differ on these features, by name."""
    sets: dict[str, Rules] = {"general": "physical"}
    if are_collisions(features):
        sets = {"paper": "paper", "physical": "physical"}
    return sets if isinstance(rules, str) else sets | {"your": rules}


def violations(
    features: pd.DataFrame, sets: dict[str, Rules], strength: Strength, seed: int
) -> pd.DataFrame:
    """Return the fraction of events that break each law, before and after scrambling."""
    versions = {"unscrambled": features}
    versions |= {f"{name} rules": scramble(features, strength, sets[name], seed) for name in sets}
    whole = features.columns[(features.round() == features).all()]
    laws = PAPER_LAWS | FURTHER_LAWS if are_collisions(features) else {}
    laws["whole numbers stay whole"] = lambda e, _: e[whole].round() == e[whole]
    rows = []
    for name, law in laws.items():
        with suppress(AttributeError, KeyError):  # it needs a column that these events lack
            obey = {v: pd.DataFrame(law(e, features)).all(axis=1) for v, e in versions.items()}
            about = {"law": name, "in the paper": "yes" if name in PAPER_LAWS else "no"}
            rows.append(about | {version: 1 - each.mean() for version, each in obey.items()})
    return pd.DataFrame(rows)


def leak_test(classifier: Any, splits: dict[tuple[str, float], study.Splits]) -> pd.DataFrame:
    """Return the AUC on scrambled events and on each signal, for each (rules, strength)."""
    runs = study.evaluate({"classifier": classifier}, splits, keys := ["rules", "strength"])
    leaks = runs.assign(target=SCRAMBLED, auc=runs.validation_auc).drop_duplicates(keys)
    return pd.concat([leaks, runs]).sort_index(kind="stable")[[*keys, "target", "auc"]].dropna()


def leak_splits(
    training: Events, test: Events, signals: Any, strength: float, rules: Rules, seed: int
) -> study.Splits:
    """Scramble half of each set. Nothing is tuned, so the validation events can test for leaks."""
    if (fewest := min(len(training), len(test))) < MIN_EVENTS:
        raise InputError(f"too few events: the leak test needs {MIN_EVENTS} per set, not {fewest}")
    scrambled = against_scrambled(test, strength, rules, (seed, 1))
    training = training_set(training, strength, rules, (seed, 0))
    return study.Splits([training], scrambled, study.labelled(test, signals) if signals else None)
