"""AUCs, their differences and ROC curves."""

from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from hepqml.plots.old.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    MODEL_STYLES,
    legend_above,
    literal,
    panels,
)
from hepqml.scrambling import strength_name

RULE_STYLES = {"paper": (BLACK, "--s"), "your": (BLUE, "-^")}
WIDTH_LABEL = "number of features (qubits)"


def auc_band(ax: Axes, curve: pd.DataFrame, **style: Any) -> None:
    """The mean AUC against the width, in a band of one standard deviation."""
    ax.plot(curve.n_features, curve.auc, **style)
    band = curve.auc - curve["std"], np.minimum(curve.auc + curve["std"], 1)
    ax.fill_between(curve.n_features, *band, color=style["color"], alpha=0.15, linewidth=0)
    ax.grid(axis="y", linewidth=0.4)


def leak_test(table: pd.DataFrame, limit: tuple[float, float]) -> Figure:
    """AUC against strength for each target. `limit` is the leak test's strength and its AUC."""
    figure, axes = panels(table.target.nunique(), 3, 2.6, sharey=True)
    for (target, rows), ax in zip(table.groupby("target", sort=False), axes, strict=True):
        for rules, curve in rows.groupby("rules", sort=False):
            colour, line = RULE_STYLES.get(rules, (GREEN, "-o"))
            ax.plot(curve.strength, curve.auc, line, color=colour, label=f"{rules} rules")
        ax.axhline(0.5, color=GREY, linewidth=0.8)
        ax.set(title=literal(target), xscale="log", xlabel="strength, as a multiple of medium")
        ax.set_xticks(curve.strength, [f"{s:g}" for s in curve.strength])
        ax.xaxis.set_minor_locator(NullLocator())
    axes[0].plot(
        *limit, "_", color=GREY, markersize=14, markeredgewidth=2, label="limit of the leak test"
    )
    figure.supylabel("AUC of a boosted tree", fontsize="medium")
    legend_above(figure)
    return figure


def auc_against_width(summary: pd.DataFrame, models: Sequence[str]) -> Figure:
    """A row of panels per target and a column per strength; bands span the training sets."""
    targets, strengths = summary.target.unique(), summary.strength.unique()
    figure, axes = panels(
        len(targets) * len(strengths), len(strengths), 1.9, sharex=True, sharey="row"
    )
    for (target, strength), ax in zip(product(targets, strengths), axes, strict=True):
        here = summary[(summary.target == target) & (summary.strength == strength)]
        for model in models:
            colour, line, marker = MODEL_STYLES[model]
            curve = here[here.model == model]
            auc_band(ax, curve, color=colour, ls=line, marker=marker, label=model)
        ax.set_xticks(curve.n_features)
        if target == targets[0]:
            ax.set_title(f"{strength_name(strength)} strength")
        if strength == strengths[0]:
            ax.set_ylabel(f"AUC, {literal(target, 18)}")
    figure.supxlabel(WIDTH_LABEL, fontsize="medium")
    legend_above(figure)
    return figure


def roc_curves(table: pd.DataFrame) -> Figure:
    figure, axes = panels(table.target.nunique(), 3, 2.9, sharey=True)
    for (target, rows), ax in zip(table.groupby("target", sort=False), axes, strict=True):
        for model, curve in rows.groupby("model", sort=False):
            colour, line, _ = MODEL_STYLES[model]
            ax.plot(curve.background, curve.signal, color=colour, ls=line, label=model)
        ax.plot(curve.background, curve.background, color=GREY, linewidth=0.8, label="chance")
        ax.set(title=literal(target), xscale="log", xlabel="background efficiency", ylim=(0, 1.02))
    figure.supylabel("signal efficiency", fontsize="medium")
    legend_above(figure)
    return figure


def interval_bar(ax: Axes, row: Any, y: float, marker: str) -> None:
    """A difference and its interval. The marker is hollow if that includes zero."""
    colour = MODEL_STYLES[row.second][0]
    ax.plot([row.low, row.high], [y, y], color=colour)
    face = colour if row.low > 0 or row.high < 0 else "white"
    ax.plot(row.difference, y, marker, color=colour, markerfacecolor=face)


def paired_differences(table: pd.DataFrame) -> Figure:
    """One interval per comparison and strength, in the colour of the model compared against."""
    pairs = list(dict.fromkeys(zip(table["first"], table.second, strict=True)))
    strengths = list(table.strength.unique())
    markers = dict(zip(strengths, cycle("vo^sDP"), strict=False))
    figure, axes = panels(
        table.target.nunique(), 3, 0.8 + 0.15 * len(pairs) * len(strengths), sharey=True
    )
    for (target, rows), ax in zip(table.groupby("target", sort=False), axes, strict=True):
        for row in rows.itertuples():
            offset = (
                (strengths.index(row.strength) - (len(strengths) - 1) / 2) * 0.7 / len(strengths)
            )
            y = pairs.index((row.first, row.second)) + offset
            interval_bar(ax, row, y, markers[row.strength])
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set(title=literal(target), xlabel="difference in AUC", ylim=(len(pairs) - 0.5, -0.5))
        ax.set_yticks(range(len(pairs)), [f"{first}\n− {second}" for first, second in pairs])
        ax.xaxis.set_major_locator(MaxNLocator(4))
    for strength, marker in markers.items():
        axes[0].plot([], [], marker, color=GREY, label=f"{strength_name(strength)} strength")
    legend_above(figure)
    return figure
