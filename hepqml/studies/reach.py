"""Notebook 06: a window on the network's output, and the cross-section that it could discover."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hepqml.errors import InputError
from hepqml.metrics.counting import CUT_BACKGROUND, MIN_BACKGROUND
from hepqml.studies.awareness import Fit
from hepqml.studies.populations import Populations

EDGES = np.linspace(0, 1, 41)
WINDOWS = np.array(np.triu_indices(len(EDGES), 1))  # each one's first and last edge
DISCOVERY = 5


def efficiencies(outputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each window: the share of a population, and the effective number of its events."""
    shares = weights / weights.sum()
    below = (
        np.r_[0, np.histogram(outputs, EDGES, weights=w)[0].cumsum()] for w in (shares, shares**2)
    )
    inside, variance = (total[WINDOWS[1]] - total[WINDOWS[0]] for total in below)
    return inside, np.maximum(inside, 0) ** 2 / np.maximum(variance, 1e-15)


def window_scan(
    populations: Populations, fit: Fit, signal: str, cross_sections: Sequence[float], which: str
) -> pd.DataFrame:
    """R = eS / sqrt(sum sigma_B eB) in every window, and the events that support it.

    That is the number of the scarcer class: many top jets say nothing of the QCD in a window.
    """
    if len(cross_sections) != 2 or min(cross_sections) <= 0:
        raise InputError("jet_cross_sections must hold two positive numbers, in fb")
    (*normal, found), counts = zip(
        *(
            efficiencies(getattr(fit, which)[name][:, 1], populations.sets[name][which].weights)
            for name in (*populations.normal, signal)
        ),
        strict=True,
    )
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
    populations: Populations, fits: dict[str, Fit], cross_sections: Sequence[float]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For each signal: the best window of each width on validation events, and the best of all.

    That one is then measured on test events, where it has no R unless they support it too.
    """
    curves, rows = [], []
    for signal, fit in fits.items():
        seen, unseen = (
            window_scan(populations, fit, signal, cross_sections, which)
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
    spans = [f"{row.low:.3f} to {row.high:.3f}" for row in windows.itertuples()]
    return pd.DataFrame(
        {
            "signal": windows.signal,
            "window": spans,
            "signal efficiency": windows.efficiency,
            "background [fb]": windows.background,
            "fewest events of a class": windows.support.round().astype(int),
            "R over that of no window": windows.gain,
            f"σ at {luminosity:,g} /fb [fb]": DISCOVERY / (windows.R * np.sqrt(luminosity)),
        }
    )
