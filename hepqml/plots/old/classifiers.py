"""Supervised classifiers over their grids and their training samples."""

import json
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepqml.plots.old.curves import WIDTH_LABEL, interval_bar
from hepqml.plots.old.style import (
    BLUE,
    GREY,
    MODEL_STYLES,
    VERMILION,
    legend_above,
    literal,
    panels,
)

SELECTION_STYLES = {"PCA": (BLUE, "o", -0.12), "SBS": (VERMILION, "s", 0.12)}


def selection_grid(summary: pd.DataFrame) -> Figure:
    """Fig. 3 of Salgado and Felgueiras: a column per training size, a row per depth of a VQC."""
    table = summary.assign(layers=[json.loads(s).get("n_layers", 0) for s in summary.settings])
    depths, sizes = table.layers.unique(), table.n_train.unique()
    height = 2.3 if len(depths) == 1 else 1.6
    figure, axes = panels(len(depths) * len(sizes), len(sizes), height, sharex=True, sharey="row")
    for (layers, size), ax in zip(product(depths, sizes), axes, strict=True):
        here = table[(table.layers == layers) & (table.n_train == size)]
        for name, curve in here.groupby("selection"):
            colour, marker, shift = SELECTION_STYLES[name]
            x = curve.n_features + shift
            ax.errorbar(x, curve.auc, curve["std"], color=colour, marker=marker, ms=4, label=name)
            ax.plot(x, curve.ensemble, "x", color=colour, ms=6, label=f"{name}, ensemble")
        ax.set_xticks(here.n_features.unique())
        ax.grid(axis="y", linewidth=0.4)
        if layers == depths[0]:
            ax.set_title(f"{size:,} training events")
        if size == sizes[0]:
            ax.set_ylabel(f"AUC, {layers} layer{'s' if layers > 1 else ''}" if layers else "AUC")
    figure.supxlabel(WIDTH_LABEL, fontsize="medium")
    legend_above(figure)
    return figure


def roc_bands(table: pd.DataFrame, title: str = "") -> Figure:
    """Mean ROC curves, in bands from the worst training sample to the best."""
    figure, (ax,) = panels(1, 1, 3.3)
    for model, curve in table.groupby("model", sort=False):
        colour, line, _ = MODEL_STYLES[model]
        ax.plot(curve.background, curve.signal, color=colour, ls=line, label=model)
        ax.fill_between(curve.background, curve.low, curve.high, color=colour, alpha=0.15, lw=0)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="chance")
    ax.set(xlabel="background efficiency", ylabel="signal efficiency", title=title)
    ax.legend(loc="lower right")
    return figure


def sample_aucs(table: pd.DataFrame, title: str = "") -> Figure:
    """Fig. 4 of Salgado and Felgueiras: each model's mean AUC, its spread and its ensemble's."""
    figure, (ax,) = panels(1, 1, 2.6)
    aucs = table.set_index("sample")
    for x, (model, column) in enumerate(aucs.items()):
        colour, _, marker = MODEL_STYLES[model]
        singles = column.drop("ensemble")
        ax.plot(np.full(len(singles), x - 0.12), singles, ".", color=colour, alpha=0.5)
        ax.errorbar(x, singles.mean(), singles.std(), color=colour, marker=marker, capsize=3)
        ax.plot(x + 0.12, column["ensemble"], "x", color=colour, markersize=7)
    for style, label in ((".", "one sample"), ("o", "mean and deviation"), ("x", "ensemble")):
        ax.plot([], [], style, color=GREY, label=label)
    ax.set_xticks(range(aucs.shape[1]), [literal(model, 16) for model in aucs])
    ax.set(xlim=(-0.6, aucs.shape[1] - 0.4), ylabel="AUC", title=title)
    legend_above(figure)
    return figure


def intervals(table: pd.DataFrame) -> Figure:
    """Paired differences in AUC, each in the colour of the model compared against."""
    figure, (ax,) = panels(1, 1, 0.4 + 0.3 * len(table))
    for y, row in enumerate(table.itertuples()):
        interval_bar(ax, row, y, "o")
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="difference in AUC", ylim=(len(table) - 0.5, -0.5))
    ax.set_yticks(range(len(table)), table["first"] + " − " + table.second)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return figure
