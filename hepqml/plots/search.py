"""Data against simulation, with a ratio panel and an uncertainty band."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepqml.plots.layout import Columns, Where, draw_panels, require
from hepqml.plots.style import GREY, literal


def data_and_simulation(
    table: pd.DataFrame, *, panels: Columns = None, ax: Where = None, **settings: Any
) -> Figure:
    """Draw the data over the simulation before and after reweighting, and their ratio.

    Parameters
    ----------
    table : DataFrame
        A row for each bin, with its edges `low` and `high`, which may be infinite, and the events
        in `data`, `before` and `after`, with the `uncertainty` of the last. Data that are NaN are
        not drawn. A column `region` divides the bins into named regions.
    panels, ax, **settings
        As for `curves`. Each Axes must be a subplot, and gives its lower part to the ratio.
    """
    require(table, "low", "high", "data", "before", "after", "uncertainty", panels)
    draw = partial(draw_bins, xlabel=settings.pop("xlabel", ""), ylabel="" if panels else "ratio")
    ylabel = "events, and ratio to the prediction" if panels else "events"
    defaults = {"ylabel": ylabel, "sharex": False, "sharey": False}
    return draw_panels(draw, table, panels, ax, defaults | settings, 2.0 if panels else 3.6)


def draw_bins(ax: Axes, rows: pd.DataFrame, **labels: str) -> None:
    import mplhep
    from hist import Hist, axis, intervals

    rows = rows[np.isfinite(rows.low + rows.high) | (rows[["data", "after"]] > 0).any(axis=1)]
    edges = np.r_[rows.low, rows.high.iloc[-1]]
    place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "va": "top"}
    width = np.median(np.diff(edges[np.isfinite(edges)]))
    for flow, end, inner, side in (("underflow", 0, 1, -1), ("overflow", -1, -2, 1)):
        if np.isinf(edges[end]):
            edges[end] = edges[inner] + side * width
            look: dict[str, Any] = place | {
                "rotation": 90,
                "size": "x-small",
                "color": GREY,
                "ha": "center",
            }
            ax.text(edges[end] - side * width / 2, 0.98, flow, **look)

    cells = ax.get_subplotspec().subgridspec(2, 1, height_ratios=(5, 2))  # type: ignore[union-attr]
    ax.set_subplotspec(cells[0])
    ratio = ax.figure.add_subplot(cells[1], sharex=ax)
    data, predicted = (rows[c].where(rows[c] > 0).to_numpy(float) for c in ("data", "after"))
    errors = abs(intervals.poisson_interval(np.nan_to_num(data, nan=1)) - data)
    for panel, unit in ((ax, 1), (ratio, predicted)):
        before, after, error = (
            rows[c].to_numpy() / unit for c in ("before", "after", "uncertainty")
        )
        mplhep.histplot(
            [Hist(axis.Variable(edges, flow=False), data=values) for values in (before, after)],
            label=["simulation", "reweighted simulation"],
            color=["C1", "C0"],
            linestyle=["--", "-"],
            linewidth=1,
            yerr=False,
            edges=False,
            flow="none",
            ax=panel,
        )
        band = {"baseline": after - error, "fill": True, "color": "C0", "alpha": 0.25, "lw": 0}
        panel.stairs(after + error, edges, label="its uncertainty", **band)
        points = (edges[1:] + edges[:-1]) / 2, data / unit, errors / unit
        panel.errorbar(*points, fmt="o", color="k", markersize=2.5, linewidth=0.8, label="data")
    for region, bins in rows.reset_index().groupby("region") if "region" in rows else ():
        ax.axvline(start := edges[bins.index[0]], color=GREY, linewidth=0.8)
        ax.text(start, 0.98, f" {literal(region)}", **place)
    top = np.nanmax(rows[["data", "after", "before"]])
    ax.set(yscale="log", ylim=(0.5, 5 * top), xlim=edges[[0, -1]], xlabel="")
    ax.tick_params(labelbottom=False)
    reach = np.nanmax([0.3, *abs(data / predicted - 1)[predicted >= 10] * 1.3])
    ratio.set(ylim=(max(1 - reach, 0), 1 + reach), **labels)
    ratio.yaxis.set_major_locator(MaxNLocator(2))
