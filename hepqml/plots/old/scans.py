"""Ablations against the number of features, and kernel measures against the number of events."""

from itertools import product

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepqml.plots.old.curves import WIDTH_LABEL, auc_band
from hepqml.plots.old.style import GREY, SAMPLE_COLOURS, legend_above, literal, panels

ORDERED = "flare"  # the colours of a quantity that has an order


def option_colours(table: pd.DataFrame) -> dict[str, object]:
    options = table.option.unique()
    ordered = (table.step == "gamma").all()
    colours = sns.color_palette(ORDERED, len(options)) if ordered else SAMPLE_COLOURS
    return dict(zip(options, colours, strict=False))


def option_curves(ax: Axes, table: pd.DataFrame) -> None:
    """The QSVC solid and with a band; any other model dashed."""
    colours = option_colours(table)
    for (option, model), curve in table.groupby(["option", "model"], sort=False):
        if model == "QSVC":
            auc_band(ax, curve, color=colours[option], marker="o", markersize=3, label=option)
        else:
            ax.plot(curve.n_features, curve.auc, "--", color=colours[option], linewidth=1)
    ax.set_xticks(table.n_features.unique())


def ablation_overview(summary: pd.DataFrame) -> Figure:
    """Fig. 7: one panel per step, for one model, size and target."""
    figure, axes = panels(summary.step.nunique(), 3, 2.7, sharey=True)
    for letter, (step, table), ax in zip(
        "abcde", summary.groupby("step", sort=False), axes, strict=True
    ):
        option_curves(ax, table)
        ax.set(title=f"({letter}) {step}", xlabel=WIDTH_LABEL)
        ax.legend(fontsize="small", ncols=2, loc="lower right", columnspacing=0.8)
    axes[0].set_ylim(summary.auc.min() - 0.17, 1)  # room for the legends
    figure.supylabel("AUC on scrambled events", fontsize="medium")
    return figure


def ablation(summary: pd.DataFrame, step: str) -> Figure:
    """One step's options: a row of panels per training size, and a column per target."""
    table = summary[summary.step == step]
    sizes, targets = table.n_train.unique(), table.target.unique()
    figure, axes = panels(len(sizes) * len(targets), len(targets), 1.9, sharex=True, sharey=True)
    for (size, target), ax in zip(product(sizes, targets), axes, strict=True):
        option_curves(ax, table[(table.n_train == size) & (table.target == target)])
        if size == sizes[0]:
            ax.set_title(literal(target))
        if target == targets[0]:
            ax.set_ylabel(f"AUC, {size:,} a class")
    axes[-1].plot([], [], "--", color=GREY, linewidth=1, label="RBF SVC")
    figure.supxlabel(WIDTH_LABEL, fontsize="medium")
    legend_above(figure, columns=9)
    return figure


def concentration(summary: pd.DataFrame) -> Figure:
    """The spread of the kernel's entries against the width, by gamma and by normalisation."""
    figure, axes = panels(2, 2, 2.6, sharey=True)
    for step, ax in zip(("gamma", "normalise"), axes, strict=True):
        table = (
            summary[summary.step == step]
            .dropna(subset="spread")
            .drop_duplicates(["option", "n_features"])
        )
        colours = option_colours(table)
        for option, curve in table.groupby("option", sort=False):
            ax.plot(curve.n_features, curve.spread, "-o", color=colours[option], label=option)
        ax.set(title=step, xlabel=WIDTH_LABEL, xticks=table.n_features.unique(), yscale="log")
        ax.legend(fontsize="small", ncols=2, loc="lower left")
    axes[0].set_ylabel("spread of the off-diagonal entries")
    return figure


def growth(curves: pd.DataFrame) -> Figure:
    """Fig. 9: each quantity against N with its fit, above the residuals."""
    quantities, widths = curves.quantity.unique(), curves.n_features.unique()
    colours = dict(zip(widths, sns.color_palette(ORDERED, len(widths)), strict=True))
    figure, axes = panels(2 * len(quantities), len(quantities), 2.2, sharex=True)
    for quantity, above, below in zip(quantities, axes, axes[len(quantities) :], strict=False):
        table = curves[curves.quantity == quantity]
        for width, curve in table.groupby("n_features"):
            style = {"color": colours[width], "markersize": 4}
            above.plot(curve.N, curve.value, "o", label=f"{width} features", **style)
            above.plot(curve.N, curve.fit.where(curve.value.notna()), "--", linewidth=1, **style)
            below.plot(curve.N, curve.residual / curve.value, "-o", linewidth=0.8, **style)
        above.set_title(quantity)
        below.axhline(0, color=GREY, linewidth=0.8)
    axes[0].set_ylabel("value, and the paper's fit")
    axes[len(quantities)].set_ylabel("residual / value")
    figure.supxlabel("number of events, N", fontsize="medium")
    legend_above(figure, columns=7)
    return figure
