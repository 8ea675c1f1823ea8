"""Data against simulation, with a ratio panel and an uncertainty band."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepqml.plots.layout import Where, draw_panels, require
from hepqml.plots.spectra import finite_edges
from hepqml.plots.style import GREY, Keywords, literal

SIMULATED: Keywords = {"label": ["simulation", "reweighted simulation"], "linewidth": 1}
SIMULATED |= {"color": ["C1", "C0"], "linestyle": ["--", "-"]}
BAND: Keywords = {"fill": True, "color": "C0", "alpha": 0.25, "linewidth": 0}


def data_and_simulation(table: pd.DataFrame, *, ax: Where = None, **settings: Any) -> Figure:
    """Draw the data over the simulation before and after reweighting, and their ratio.

    Parameters
    ----------
    table : DataFrame
        A row for each bin, with its edges `low` and `high`, which may be infinite, and the events
        in `data`, `before` and `after`, with the `uncertainty` of the last. Data that are NaN are
        not drawn. A column `region` divides the bins into named regions.
    ax, **settings
        As for `curves`. Each Axes must be a subplot, and gives its lower part to the ratio.
    """
    require(table, "low", "high", "data", "before", "after", "uncertainty")
    look: Any = {"ylabel": "events", "height": 3.6, "sharex": False, "sharey": False}
    if several := "panels" in settings:
        look |= {"ylabel": "events, and ratio to the prediction", "height": 2}
    draw = partial(draw_bins, xlabel=settings.pop("xlabel", ""), ylabel="" if several else "ratio")
    return draw_panels(draw, table, ax, **look | settings)


def draw_bins(ax: Axes, rows: pd.DataFrame, **labels: str) -> None:
    import mplhep
    from hist import Hist, axis, intervals

    rows = rows[np.isfinite(rows.low + rows.high) | (rows[["data", "after"]] > 0).any(axis=1)]
    edges = finite_edges(ax, rows, 1 / min(len(rows), 12))
    cells = ax.get_subplotspec().subgridspec(2, 1, height_ratios=(5, 2))  # type: ignore[union-attr]
    ax.set_subplotspec(cells[0])
    ratio = ax.figure.add_subplot(cells[1], sharex=ax)
    data, predicted = (rows[c].where(rows[c] > 0).to_numpy(float) for c in ("data", "after"))
    errors = abs(intervals.poisson_interval(np.nan_to_num(data, nan=1)) - data)
    for panel, unit in ((ax, 1), (ratio, predicted)):
        *simulated, error = rows[["before", "after", "uncertainty"]].to_numpy().T / unit
        histograms: Any = [Hist(axis.Variable(edges, flow=False), data=each) for each in simulated]
        mplhep.histplot(histograms, yerr=False, edges=False, flow="none", ax=panel, **SIMULATED)
        low, high = simulated[1] - error, simulated[1] + error
        panel.stairs(high, edges, baseline=low, label="its uncertainty", **BAND)
        points = (edges[1:] + edges[:-1]) / 2, data / unit, errors / unit
        panel.errorbar(*points, fmt="o", color="k", markersize=2.5, linewidth=0.8, label="data")
    for region, bins in rows.reset_index().groupby("region") if "region" in rows else ():
        ax.axvline(start := edges[bins.index[0]], color=GREY, linewidth=0.8)
        ax.text(start, 0.98, f" {literal(region)}", transform=ax.get_xaxis_transform(), va="top")
    top = np.nanmax(rows[["data", "after", "before"]])
    ax.set(yscale="log", ylim=(0.5, 5 * top), xlim=edges[[0, -1]], xlabel="")
    ax.tick_params(labelbottom=False)
    reach = np.nanmax([0.3, *abs(data / predicted - 1)[predicted >= 10] * 1.3])
    ratio.set(ylim=(max(1 - reach, 0), 1 + reach), **labels)
    ratio.yaxis.set_major_locator(MaxNLocator(2))
