"""Notebook 06: a window on the network's output, and the cross-section that it could discover."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hepqml.errors import InputError
from hepqml.metrics.counting import CUT_BACKGROUND, MIN_BACKGROUND
from hepqml.papers.awareness_samples import Classes

EDGES = np.linspace(0, 1, 41)
WINDOWS = np.array(np.triu_indices(len(EDGES), 1))  # each one's first and last edge
DISCOVERY = 5


def efficiencies(outputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample's efficiency in each window, and the effective number of its events there."""
    fractions = weights / weights.sum()
    below = (
        np.r_[0, np.histogram(outputs, EDGES, weights=w)[0].cumsum()]
        for w in (fractions, fractions**2)
    )
    inside, variance = (total[WINDOWS[1]] - total[WINDOWS[0]] for total in below)
    return inside, np.maximum(inside, 0) ** 2 / np.maximum(variance, 1e-15)


def window_scan(
    data: Classes, output: np.ndarray, signal: str, cross_sections: Sequence[float], which: str
) -> pd.DataFrame:
    """Return R = eS / sqrt(sum sigma_B eB) in every window, and the events that support it.

    The support is that of the scarcer class: many top jets say nothing of the QCD in a window.
    """
    if len(cross_sections) != 2 or min(cross_sections) <= 0:
        raise InputError("jet_cross_sections must hold two positive numbers, in fb")
    parts = (data.part([name], which) for name in (*data.normal, signal))
    scans = (efficiencies(output[part.index], part.weight.to_numpy()) for part in parts)
    (*normal, found), counts = zip(*scans, strict=True)
    background = np.dot(cross_sections, normal)
    return pd.DataFrame(
        {
            "low": EDGES[WINDOWS[0]],
            "high": EDGES[WINDOWS[1]],
            "efficiency": found,
            "background": background,
            "support": np.min(counts[:2], axis=0).round(6),
            "R": found / np.sqrt(np.where(background > 0, background, np.nan)),
        }
    )


def best_windows(
    data: Classes, outputs: Mapping[str, np.ndarray], cross_sections: Sequence[float]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each signal's best window of each width on validation events, and its best of all.

    That window is then measured on test events, where it has no R unless they support it too.
    """
    curves, rows = [], []
    for signal, output in outputs.items():
        seen, unseen = (
            window_scan(data, output, signal, cross_sections, which)
            for which in ("validation", "test")
        )
        seen = seen.assign(signal=signal, width=(seen.high - seen.low).round(3))
        trusted = seen[(seen.support >= CUT_BACKGROUND) | (seen.width == 1)]
        curves.append(trusted.loc[trusted.groupby("width").R.idxmax()])
        best = unseen.loc[trusted.R.idxmax()].to_dict()
        if not (best["support"] >= MIN_BACKGROUND and best["R"] > 0):
            best["R"] = np.nan
        rows.append({"signal": signal} | best | {"gain": best["R"] * np.sqrt(sum(cross_sections))})
    return pd.concat(curves, ignore_index=True), pd.DataFrame(rows)


def against_luminosity(windows: pd.DataFrame, luminosities: Sequence[float]) -> pd.DataFrame:
    """S / sqrt(B) = R sigma sqrt(L), so discovery needs sigma = 5 / (R sqrt(L))."""
    table = (
        windows[["signal", "R"]].dropna().merge(pd.DataFrame({"luminosity": luminosities}), "cross")
    )
    return table.assign(cross_section=DISCOVERY / (table.R * np.sqrt(table.luminosity)))


def readable(windows: pd.DataFrame, luminosity: float) -> pd.DataFrame:
    needed = DISCOVERY / (windows.R * np.sqrt(luminosity))
    spans = [f"{row.low:.3f} to {row.high:.3f}" for row in windows.itertuples()]
    return pd.DataFrame(
        {
            "signal": windows.signal,
            "window": spans,
            "signal efficiency": windows.efficiency,
            "background [fb]": windows.background,
            "test jets of the scarcer class": windows.support.round().astype(int),
            "gain in S/√B": windows.gain,
            f"reach at {luminosity:,g}/fb [fb]": needed,
        }
    )
