"""Notebook 06: a window on the network's output, and the cross-section that it could discover."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics.counting import CUT_BACKGROUND, MIN_BACKGROUND
from hepqml.papers.awareness import Fit
from hepqml.study.samples import Samples, weights_of

EDGES = np.linspace(0, 1, 41)
WINDOWS = np.array(np.triu_indices(len(EDGES), 1))  # each one's first and last edge
DISCOVERY = 5


def efficiencies(events: Events) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample's efficiency in each window, and the effective number of its events there."""
    fractions = weights_of(events) / weights_of(events).sum()
    sums = (np.histogram(events.features.p2, EDGES, weights=fractions**k)[0] for k in (1, 2))
    inside, variance = (np.diff(np.r_[0, each.cumsum()][WINDOWS], axis=0)[0] for each in sums)
    return inside, np.maximum(inside, 0) ** 2 / np.maximum(variance, 1e-15)


def window_scan(outputs: Samples, signal: str, cross_sections: Sequence[float]) -> pd.DataFrame:
    """Return R = eS / sqrt(sum sigma_B eB) in every window, and the events that support it.

    The support is that of the scarcer class: many top jets say nothing of the QCD in a window.
    """
    scans = (efficiencies(outputs[name]) for name in (*list(outputs)[:2], signal))
    (*normal, found), counts = zip(*scans, strict=True)
    table = pd.DataFrame(EDGES[WINDOWS.T], columns=["low", "high"]).assign(efficiency=found)
    table["background"] = background = np.dot(cross_sections, normal)
    table["support"] = np.min(counts[:2], axis=0).round(6)
    return table.assign(R=found / np.sqrt(np.where(background > 0, background, np.nan)))


def best_windows(
    fits: Mapping[str, Fit], cross_sections: Sequence[float]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each signal's best window of each width on validation events, and its best of all.

    That window is then measured on test events, where it has no R unless they support it too.
    """
    if len(cross_sections) != 2 or min(cross_sections) <= 0:
        raise InputError("jet_cross_sections must hold two positive numbers, in fb")
    curves, rows = [], []
    for signal, fit in fits.items():
        seen, unseen = (window_scan(s, signal, cross_sections) for s in (fit.validation, fit.test))
        seen = seen.assign(signal=signal, width=(seen.high - seen.low).round(3))
        trusted = seen[(seen.support >= CUT_BACKGROUND) | (seen.width == 1)]
        curves.append(trusted.loc[trusted.groupby("width").R.idxmax()])
        best = unseen.loc[trusted.R.idxmax()].to_dict()
        if not (best["support"] >= MIN_BACKGROUND and best["R"] > 0):
            best["R"] = np.nan
        rows.append({"signal": signal} | best | {"gain": best["R"] * np.sqrt(sum(cross_sections))})
    return pd.concat(curves, ignore_index=True), pd.DataFrame(rows)


def reach(windows: pd.DataFrame, luminosities: Sequence[float]) -> pd.DataFrame:
    """S / sqrt(B) = R sigma sqrt(L), so discovery needs sigma = 5 / (R sqrt(L))."""
    table = windows[["signal", "R"]].merge(pd.DataFrame({"luminosity": luminosities}), "cross")
    return table.assign(cross_section=DISCOVERY / (table.R * np.sqrt(table.luminosity)))
