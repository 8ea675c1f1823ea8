"""Notebook 01: what the samples are made of, and how far single features tell them apart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hepqml import study
from hepqml.data.events import Events, Origin
from hepqml.data.layouts.single_lepton import FEATURES
from hepqml.papers import published, text
from hepqml.study.samples import weights_of

UNITS = {name: "GeV" for name in FEATURES if name.endswith(("Pt", "Mass", "T", "METp", "METo"))}


def has_paper_features(samples: study.Samples) -> bool:
    """Tell whether the events have the 23 features of Schuhmacher et al."""
    return set(FEATURES) <= set(samples.background.features)


def about_features(samples: study.Samples) -> str:
    """Return a short description of the paper's features, if the events have them."""
    return text("features") if has_paper_features(samples) else ""


def generator_records(origins: Sequence[Origin]) -> pd.DataFrame:
    """Return one row per process of each sample that `hepqml simulate` made."""
    columns = ["sample", "process", "events", "efficiency", "selected σ (pb)", "made with", "seed"]
    rows = []
    for origin in origins:
        for process in origin.record.get("processes", ()):
            versions = origin.record["generators"]
            programs = f"Pythia {versions['pythia8']}"
            if origin.record["detector"]:
                programs += f", Delphes {versions['delphes']}"
            figures = (process[key] for key in ("name", "events", "efficiency", "selected_pb"))
            rows.append((origin.name, *figures, programs, origin.record["seed"]))
    return pd.DataFrame(rows, columns=columns)


def process_mix(background: Events) -> pd.DataFrame:
    """Return the weighted fraction of each process, or of each file if no process is named."""
    by_file = background.meta["file"].astype(str).map(lambda path: Path(path).name)
    process = background.meta.get("process", by_file).astype(object).fillna(by_file)
    events = pd.DataFrame({"weight": weights_of(background), "group": background.groups})
    mix = events.groupby(process.rename("process")).agg(
        events=("weight", "size"), **{"parton events": ("group", "nunique")}
    )
    mix["share"] = events.weight.groupby(process).sum() / events.weight.sum()
    mix["share in the paper"] = published("schuhmacher_processes").set_index("process").fraction
    return mix.dropna(axis=1, how="all").sort_values("share", ascending=False).reset_index()


def single_feature_aucs(samples: study.Samples) -> pd.DataFrame:
    """Return the AUC of a cut on each feature, among the events that have it."""
    rows = []
    for name, signal in samples.signals.items():
        events = study.labelled(samples.background, signal)
        for feature, values in events.features.items():
            known = Events(values.to_frame(), events.labels, events.weights).take(values.notna())
            both = np.bincount(np.asarray(known.labels), known.weights, minlength=2).min() > 0
            rows.append((name, feature, study.auc(known, values.dropna()) if both else np.nan))
    return pd.DataFrame(rows, columns=["signal", "feature", "auc"])


def correlations(events: Events) -> pd.DataFrame:
    """Return weighted Pearson coefficients, with missing values at the mean. A constant has NaN."""
    weights = weights_of(events)
    means = events.features.mul(weights, axis=0).sum() / (events.features.notna().T @ weights)
    centred = (events.features - means).fillna(0) * (events.features.nunique() > 1)
    covariance = centred.mul(weights, axis=0).T @ centred
    spread = pd.Series(np.diag(covariance), covariance.index).where(lambda v: v > 0) ** 0.5
    return covariance / np.outer(spread, spread)


def best_cuts(aucs: pd.DataFrame) -> pd.DataFrame:
    """Return each signal's best single feature, and the `side` of it that a cut keeps."""
    cuts = aucs.dropna().assign(side=lambda known: np.where(known.auc > 0.5, "high", "low"))
    cuts["auc"] = 0.5 + abs(cuts.auc - 0.5)
    return cuts.loc[cuts.groupby("signal", sort=False).auc.idxmax()]


def closest_pair(correlation: pd.DataFrame) -> pd.Series:
    """Return the correlation of the two most closely related features, if there are two."""
    pairs = correlation.where(np.tri(len(correlation), k=-1, dtype=bool)).stack().dropna()
    return pairs.sort_values(key=abs, ascending=False)[:1]
