"""Notebook 02: whether scrambled events obey the rules of real ones, and what they teach."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from hepqml.data.events import Events
from hepqml.data.layouts.single_lepton import (
    FEATURES,
    ISOLATIONS,
    MAX_ISOLATION,
    MIN_JET_PT,
    MIN_LEPTON_PT,
    transverse_mass,
)
from hepqml.errors import InputError
from hepqml.models.scrambling_detector import against_scrambled, training_set
from hepqml.run.results import verbatim
from hepqml.scrambling import Rules, Strength, scramble
from hepqml.scrambling.collision import are_collisions
from hepqml.studies.grid import run_grid
from hepqml.studies.inputs import SCRAMBLED, auc_on, labelled
from hepqml.studies.verdicts import bullets

TITLES = {
    "paper": "The rules as printed",
    "physical": "The physical rules",
    "general": "The general rules",
    "your": "Your rules",
}
MIN_EVENTS = 200  # with fewer, the tree could not find a leak if there were one
LEAK_STRENGTH, LEAK_AUC = 0.02, 0.6  # so slight a change must be all but invisible
FIGURE_2B = ("HT", "LepPt", "METp", "LepIsoCh", "nJets", "nChHad")
COUNTS = [name for name in FEATURES if name.startswith("n") or name == "bJets"]
TOLERANCE = 0.01  # GeV; files hold single precision


def selected_flavour(e: pd.DataFrame, electron: str, muon: str) -> pd.Series:
    return e[electron].where(e.LepIsEle == 1, e[muon])


def recoil(e: pd.DataFrame) -> pd.Series:
    return np.hypot(e.LepPt + e.METp, e.METo)


# Each takes the scrambled events and their originals, and says which events obey.
Law = Callable[[pd.DataFrame, pd.DataFrame], pd.Series]
PAPER_LAWS: dict[str, Law] = {
    "lepton + MET is conserved (B6)": lambda e, was: (recoil(e) - recoil(was)).abs() < TOLERANCE,
    "lepton pT > 23 GeV": lambda e, _: e.LepPt > MIN_LEPTON_PT,
    "each isolation is in [0, 0.45)": lambda e, _: (
        (e[list(ISOLATIONS)] >= 0) & (e[list(ISOLATIONS)] < MAX_ISOLATION)
    ).all(axis=1),
    "no more b-jets than jets": lambda e, _: e.bJets <= e.nJets,
    "counts are whole and not negative": lambda e, _: (e[COUNTS].round().abs() == e[COUNTS]).all(
        axis=1
    ),
}
FURTHER_LAWS: dict[str, Law] = {
    "MT follows from lepton and MET": lambda e, _: (
        (e.MT - transverse_mass(e.LepPt, e.METp, e.METo)).abs() < TOLERANCE
    ),
    "the isolations sum to less than 0.45": lambda e, _: (
        e[list(ISOLATIONS)].sum(axis=1) < MAX_ISOLATION
    ),
    "empty isolation cones stay empty": lambda e, was: (
        (e[list(ISOLATIONS)] == 0) | (was[list(ISOLATIONS)] != 0)
    ).all(axis=1),
    "HT fits the number of jets": lambda e, _: (
        (MIN_JET_PT * e.nJets <= e.HT) & ((e.HT > 0) == (e.nJets > 0))
    ),
    "the selected lepton is counted": lambda e, _: selected_flavour(e, "nEle", "nMu") >= 1,
    "only several leptons have a mass": lambda e, _: (
        ((e.nMu > 1) | (e.allMuMass.abs() < TOLERANCE))
        & ((e.nEle > 1) | (e.allEleMass.abs() < TOLERANCE))
    ),
}


def figure_features(features: pd.DataFrame) -> list[str]:
    """One or two of each kind in Appendix B, or else the first six columns."""
    return list(FIGURE_2B if set(FIGURE_2B) <= set(features) else features.columns[:6])


def rule_sets(features: pd.DataFrame, rules: Rules) -> dict[str, Rules]:
    """The sets of rules that differ on these features, by name."""
    sets: dict[str, Rules] = {"general": "physical"}
    if are_collisions(features):
        sets = {"paper": "paper", "physical": "physical"}
    return sets if isinstance(rules, str) else sets | {"your": rules}


def violations(
    features: pd.DataFrame, sets: dict[str, Rules], strength: Strength, seed: int
) -> pd.DataFrame:
    """The share of events that break each law, before scrambling and after each set of rules."""
    versions = {"unscrambled": features}
    versions |= {f"{name} rules": scramble(features, strength, sets[name], seed) for name in sets}
    whole = features.columns[(features.round() == features).all()]
    laws: dict[str, Law] = {}
    for name, law in (PAPER_LAWS | FURTHER_LAWS).items() if are_collisions(features) else ():
        with suppress(AttributeError, KeyError):  # it needs a column that these events lack
            law(features, features)
            laws[name] = law
    laws["whole numbers stay whole"] = lambda e, _: (e[whole].round() == e[whole]).all(axis=1)
    return pd.DataFrame(
        {"law": name, "in the paper": "yes" if name in PAPER_LAWS else "no"}
        | {version: 1 - law(events, features).mean() for version, events in versions.items()}
        for name, law in laws.items()
    )


def leak_test(
    training: Events,
    test: Events,
    signals: dict[str, Events],
    sets: dict[str, Rules],
    factors: Sequence[float],
    seed: int,
) -> pd.DataFrame:
    """The AUC of a boosted tree that sees every feature, for each set of rules and strength."""
    if min(len(training), len(test)) < MIN_EVENTS:
        raise InputError(
            f"too few events: the leak test needs {MIN_EVENTS} for training and as many for "
            f"testing, but has {len(training)} and {len(test)}"
        )

    def point(name: str, factor: float) -> pd.DataFrame:
        rules = sets[name]
        lessons = training_set(training, factor, rules, (seed, 0))
        tree = HistGradientBoostingClassifier(early_stopping=False, random_state=seed)
        tree.fit(lessons.features, lessons.labels, lessons.weights)
        targets = {SCRAMBLED: against_scrambled(test, factor, rules, (seed, 1))}
        targets |= {target: labelled(test, signal) for target, signal in signals.items()}
        aucs = [auc_on(e, tree.decision_function(e.features)) for e in targets.values()]
        return pd.DataFrame(
            {"rules": name, "strength": factor, "target": list(targets), "auc": aucs}
        )

    return run_grid(point, sets, sorted({LEAK_STRENGTH, *factors}))


def conclusion(laws: pd.DataFrame, leaks: pd.DataFrame) -> str:
    lines = []
    for rules in leaks.rules.unique():
        broken = (laws[f"{rules} rules"] > laws["unscrambled"]).sum()
        aucs = leaks[leaks.rules == rules].set_index(["strength", "target"]).auc
        slight = aucs[LEAK_STRENGTH, SCRAMBLED]
        line = (
            f"**{TITLES[rules]} {'leak' if slight >= LEAK_AUC else 'pass the leak test'}.** "
            f"At {LEAK_STRENGTH:.0%} of medium strength a boosted tree finds scrambled events with "
            f"AUC {slight:.3f}, where the limit is {LEAK_AUC}. "
            f"Laws broken: {broken} of {len(laws)}."
        )
        strength = min(aucs.index.levels[0], key=lambda factor: abs(factor - 1))
        if found := [
            f"{verbatim(n)} at {a:.3f}" for n, a in aucs[strength].items() if n != SCRAMBLED
        ]:
            line += f" Trained at {strength:g} × medium, the tree finds {', '.join(found)}."
        lines.append(line)
    if "general" in leaks.rules.to_numpy():
        lines.append("These are not the paper's features, so its equations do not apply to them.")
    return bullets(lines)
