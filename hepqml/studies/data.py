"""Notebook 01: what the samples are made of, and how far single features tell them apart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hepqml._support.validation import event_weights
from hepqml.data.events import Events, Origin
from hepqml.data.layouts.single_lepton import ISOLATIONS
from hepqml.data.load import load_events, load_jet_images
from hepqml.metrics import roc_auc
from hepqml.run.results import verbatim
from hepqml.studies.inputs import Inputs, Samples, labelled
from hepqml.studies.verdicts import bullets

PAPER_MIX = {"W": 0.592, "QCD": 0.338, "Z": 0.067, "ttbar": 0.003}  # section IV A

HARD_SIGNALS = ("higgs_125", "graviton_125", "a_4l", "leptoquark", "h0_tautau", "hplus_taunu")
DILEPTONS = ("zbb", "fcnc")
JETS = ("jets_qcd", "jets_top", "jets_w", "jets_hz", "jets_r2", "jets_r3", "jets_r4")


def load_samples(names: Sequence[str]) -> Samples:
    return Samples({name: load_events(name) for name in names})


def load_jets(names: Sequence[str]) -> tuple[Samples, dict[str, np.ndarray]]:
    """The jets' mass and pT, and each sample's mean image."""
    samples, means = {}, {}
    for name in names:
        jets = load_jet_images(name)
        samples[name] = Events(jets.meta[["mass", "pt"]], origins=jets.origins)
        means[name] = jets.images.mean(axis=0, dtype=float)
    return Samples(samples), means


def selection_edges(inputs: Inputs) -> pd.DataFrame:
    """Where each sample ends in the quantities that are cut on, and a measure of its pile-up."""
    return pd.DataFrame(
        {
            "sample": name,
            "least lepton pT (GeV)": events.features.LepPt.min(),
            "largest isolation sum": events.features[list(ISOLATIONS)].sum(axis=1).max(),
            "least HT per jet (GeV)": (events.features.HT / events.features.nJets).min(),
            "mean nChHad": events.features.nChHad.mean(),
        }
        for name, events in inputs.samples.items()
    )


def generator_records(origins: Sequence[Origin]) -> pd.DataFrame:
    """One row per process of each sample that `hepqml simulate` made."""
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
    """The weighted share of each process, or of each file if the events name no process."""
    by_file = background.meta["file"].astype(str).map(lambda path: Path(path).name)
    process = background.meta.get("process", by_file).astype(object).fillna(by_file)
    events = pd.DataFrame(
        {
            "process": process,
            "weight": event_weights(background.weights, len(background)),
            "group": background.groups,
        }
    )
    mix = events.groupby("process", as_index=False).agg(
        events=("weight", "size"), parton_events=("group", "nunique"), share=("weight", "sum")
    )
    mix["share"] /= mix["share"].sum()
    mix["paper"] = mix["process"].map(PAPER_MIX)
    mix = mix.rename(columns={"parton_events": "parton events", "paper": "share in the paper"})
    return mix.dropna(axis=1, how="all").sort_values("share", ascending=False, ignore_index=True)


def single_feature_aucs(inputs: Inputs) -> pd.DataFrame:
    """The AUC of a cut on each feature, among the events that have it."""
    rows = []
    for name, signal in inputs.signals.items():
        events = labelled(inputs.background, signal)
        labels, weights = np.asarray(events.labels), np.asarray(events.weights)
        for feature, values in events.features.items():
            has = values.notna().to_numpy()
            both = np.bincount(labels[has], weights[has], minlength=2).min() > 0
            auc = roc_auc(labels[has], values[has], weights[has]) if both else np.nan
            rows.append((name, feature, auc))
    return pd.DataFrame(rows, columns=["signal", "feature", "auc"])


def correlations(events: Events) -> pd.DataFrame:
    """Weighted Pearson coefficients, with missing values at the mean. NaN for a constant column."""
    weights = event_weights(events.weights, len(events))
    means = events.features.mul(weights, axis=0).sum() / (events.features.notna().T @ weights)
    varying = events.features.nunique() > 1
    centred = (events.features - means).fillna(0) * varying
    covariance = centred.mul(weights, axis=0).T @ centred
    spread = pd.Series(np.diag(covariance), covariance.index).where(lambda v: v > 0) ** 0.5
    return covariance / np.outer(spread, spread)


def conclusion(inputs: Inputs, aucs: pd.DataFrame, correlation: pd.DataFrame) -> str:
    n_events, n_features = inputs.background.features.shape
    lines = [f"The background has {n_events:,} events of {n_features} features."]
    for name, table in aucs.dropna().groupby("signal", sort=False):
        best = table.loc[(table.auc - 0.5).abs().idxmax()]
        auc, side = (best.auc, "high") if best.auc > 0.5 else (1 - best.auc, "low")
        lines.append(
            f"The best single cut for **{verbatim(name)}** keeps {side} {verbatim(best.feature)}, "
            f"with AUC **{auc:.3f}**. That is the mark for a trained model to beat."
        )
    pairs = correlation.where(np.tri(len(correlation), k=-1, dtype=bool)).stack().dropna()
    if len(pairs):
        first, second = pairs.abs().idxmax()
        lines.append(
            f"The most closely related background features are {verbatim(second)} and "
            f"{verbatim(first)}, with a correlation of {pairs[first, second]:.2f}."
        )
    return bullets(lines)
