"""Detectors side by side, and a test for an excess."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hepqml.plots.old.curves import interval_bar
from hepqml.plots.old.style import BLACK, BLUE, GREY, MODEL_STYLES, legend_above, literal, panels


def leaderboard(paired: pd.DataFrame) -> Figure:
    """Each model's differences from one other: a row per group of signals, a column per measure."""
    height = 0.9 + 0.19 * paired["first"].nunique()
    cells = paired.groupby(["signals", "measure"], sort=False)
    figure, axes = panels(len(cells), 2, height, sharey=True, sharex="col")
    for ((group, measure), rows), ax in zip(cells, axes, strict=True):
        for y, row in enumerate(rows.itertuples()):
            interval_bar(ax, row._replace(second=row.first), y, "o")
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set(
            title=group, xlabel=f"{measure}, less the {row.second}'s", ylim=(len(rows) - 0.5, -0.5)
        )
        ax.set_yticks(range(len(rows)), rows["first"])
        ax.tick_params(labelbottom=True)
        ax.xaxis.set_major_locator(MaxNLocator(5))
    return figure


def efficiency_curves(table: pd.DataFrame, improvement: bool = False) -> Figure:
    """ROC curves, or with `improvement` the factor on S / sqrt(B), in their bands."""
    figure, axes = panels(table.target.nunique(), 4, 2.1, sharex=True, sharey=not improvement)
    for (target, rows), ax in zip(table.groupby("target", sort=False), axes, strict=True):
        for model, curve in rows.groupby("model", sort=False):
            colour, line, _ = MODEL_STYLES[model]
            x, scale = curve.background, np.sqrt(curve.background) if improvement else 1
            ax.plot(x, curve.signal / scale, color=colour, ls=line, label=model)
            ax.fill_between(
                x, curve.low / scale, curve.high / scale, color=colour, alpha=0.15, lw=0
            )
        ax.plot(x, x / scale, color=GREY, linewidth=0.8, label="chance")
        ax.set(title=literal(target), xscale="log", ylim=(0, None))
    figure.supxlabel("background efficiency", fontsize="medium")
    label = r"significance improvement, $\epsilon_S / \sqrt{\epsilon_B}$"
    figure.supylabel(label if improvement else "signal efficiency", fontsize="medium")
    legend_above(figure, columns=5 if len(axes) > 1 else 3)
    return figure


def pseudo_experiments(table: pd.DataFrame, signal: str) -> Figure:
    figure, (null, response) = panels(2, 2, 2.6)
    null.ecdf(table.p_value[table.injected == 0], color=BLUE, label="pseudo-experiments")
    null.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="a calibrated test")
    null.set(title="no signal", xlabel="p-value", ylabel="share with at most that")
    band = table.groupby("injected").significance.quantile([0.16, 0.5, 0.84]).unstack()
    response.plot(band.index, band[0.5], "-o", color=BLUE)
    response.fill_between(band.index, band[0.16], band[0.84], color=BLUE, alpha=0.15, lw=0)
    response.axhline(5, color=BLACK, linestyle=":", linewidth=0.8, label="5σ")
    response.set(
        title=f"with {literal(signal)}", xlabel="its share of the data", ylabel="significance [σ]"
    )
    response.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend_above(figure)
    return figure


def tails(data: np.ndarray, background: np.ndarray, weights: np.ndarray) -> Figure:
    """The p-values of data, beside those of the background scaled to as many events."""
    figure, (ax,) = panels(1, 1, 2.8)
    edges = np.geomspace(min(background.min(), data.min()) * 0.99, 1.01, 13)
    observed = np.histogram(data, edges)[0]
    expected = np.histogram(background, edges, weights=weights / weights.sum() * len(data))[0]
    ax.stairs(expected, edges, color=GREY, fill=True, alpha=0.35, label="background")
    centres = np.sqrt(edges[1:] * edges[:-1])
    ax.errorbar(centres, observed, np.sqrt(observed), fmt="o", color=BLACK, ms=4, label="data")
    ax.set(xscale="log", yscale="log", xlabel="the event's p-value", ylabel="events per bin")
    legend_above(figure)
    return figure
