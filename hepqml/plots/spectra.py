"""Histograms, with labelled bins for the events beyond their range."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepqml.plots.layout import Where, draw_panels, groups, require, room
from hepqml.plots.style import GREY, Keywords, literal, styles_by, wrapped, zoom

BINS, MAX_PANELS, FRACTION = 40, 48, "fraction of events per bin"
FLOW_LABEL: Keywords = {"rotation": 90, "size": "x-small", "ha": "center", "va": "top"}
FILLS: list[Keywords] = [
    {"color": GREY, "fill": True, "alpha": 0.35, "linewidth": 0},
    {"color": GREY, "hatch": "////", "linewidth": 0.6},
]


def steps(
    table: pd.DataFrame,
    y: str,
    by: str | None = None,
    *,
    shaded: Sequence[Any] = (),
    dashed: str | None = None,
    ax: Where = None,
    **settings: Any,
) -> Figure:
    """Draw histograms whose bins are already filled.

    A bin with an infinite edge is shaded, and labelled as underflow or overflow.

    Parameters
    ----------
    table : DataFrame
        A row for each bin of each histogram, in ascending order. Its edges are in the columns
        `low` and `high`.
    y : str
        The column of the bins' contents.
    by : str, optional
        The column that names each histogram.
    shaded : list, optional
        The values of `by` whose histograms are filled or hatched in grey, such as the background.
    dashed : str, optional
        A column that is true for the histograms to be drawn with dashes.
    ax, **settings
        As for `curves`.
    """
    require(table, y, by, ("low", "high"), dashed)
    looks = styles_by(table[~table[by].isin(shaded)] if by else table, by, None)
    thin = 0.85 * mpl.rcParams["lines.linewidth"]
    fills = {(n,): f | {"label": literal(n)} for n, f in zip(shaded, cycle(FILLS), strict=False)}

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        bins = rows.groupby(["low", "high"])[y].any().reset_index()
        bins = bins[bins[y] | np.isfinite(bins.low + bins.high)]
        edges = finite_edges(ax, bins, 1 / 12)
        for key, part in groups(rows, by):
            look: Any = fills.get(key) or looks[key] | {"lw": thin}
            look = look | {"linestyle": "--"} if dashed and part[dashed].all() else look
            values = part.set_index("low")[y].reindex(bins.low).fillna(0)
            ax.stairs(values, edges, **{k: v for k, v in look.items() if k != "marker"})

    return draw_panels(draw, table, ax, **{"ylabel": literal(y)} | settings)


def finite_edges(ax: Axes, bins: pd.DataFrame, fraction: float) -> np.ndarray:
    """Return edges for drawing. An infinite bin gets this fraction of the range, and a label."""
    edges = np.r_[bins.low, bins.high.iloc[-1]]
    known = edges[np.isfinite(edges)]
    (start, end), whole = known[[0, -1]], all(known % 1 == 0.5)
    edges = edges.clip(start - fraction * (end - start), end + fraction * (end - start))
    for flow, span in (("underflow", (edges[0], start)), ("overflow", (end, edges[-1]))):
        if span[0] < span[1]:
            ax.axvspan(*span, color=GREY, alpha=0.12, linewidth=0)
            ax.text(np.mean(span), 0.99, flow, transform=ax.get_xaxis_transform(), **FLOW_LABEL)
    count = int(room(ax)[0] * 1.5 / zoom()) + 1
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 - whole)
    ax.set_xticks([tick for tick in ticks.tick_values(start, end) if start <= tick <= end])
    return edges


def distributions(
    samples: Mapping[str, Any],
    features: Sequence[str] | None = None,
    *,
    units: Mapping[str, str] | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """Draw each feature's histogram in a panel of its own, with the first sample in grey.

    Parameters
    ----------
    samples : dict of Events or DataFrames
        The samples by name. The weights of an `Events` are used.
    features : list of str, optional
        The columns to draw. By default these are the first 48 of the first sample.
    units : dict, optional
        The unit of each feature that has one, such as ``{"HT": "GeV"}``.
    ax, **options
        As for `steps`.
    """
    tables = [s if isinstance(s, pd.DataFrame) else s.features for s in samples.values()]
    names, parts = list(tables[0] if features is None else features), []
    for table in tables:
        require(table, names)
    for feature in names[:MAX_PANELS]:
        edges = bin_edges([table[feature] for table in tables])
        for (name, sample), table in zip(samples.items(), tables, strict=True):
            rows = fractions(table[feature], None if sample is table else sample.weights, edges)
            parts.append(rows.assign(sample=name, feature=feature))
    look: Keywords = {"shaded": list(samples)[:1], "panels": "feature", "title": ""}
    look |= {"sharex": False, "ylabel": FRACTION, "yscale": "log", "ylim": (1e-4, 2)}
    if len(names) > MAX_PANELS:
        look["xlabel"] = f"the first {MAX_PANELS} of {len(names)} features"
    figure = steps(pd.concat(parts), "fraction", "sample", ax=ax, **look | options)
    for panel, feature in zip(figure.axes if ax is None else np.ravel(ax), names, strict=False):
        label = f"{feature} [{units[feature]}]" if units and feature in units else feature
        panel.set_xlabel(wrapped(literal(label), room(panel)[0] - 0.3))
    return figure


def bin_edges(samples: Sequence[pd.Series]) -> np.ndarray:
    """Return bins over the middle 99% of every sample. Whole numbers get bins of whole width."""
    columns = [values[np.isfinite(values)] for values in (s.to_numpy(float) for s in samples)]
    ends = [np.quantile(v, [0, 0.005, 0.995, 1], method="nearest") for v in columns if len(v)]
    ends = ends or [np.zeros(4)]
    (least, low), (high, most) = np.min(ends, axis=0)[:2], np.max(ends, axis=0)[2:]
    # A natural limit, such as zero, is better inside the range than in an underflow bin.
    near = (high - low) / 8
    low, high = least if low - least <= near else low, most if most - high <= near else high
    if low == high or all((v == np.rint(v)).all() for v in columns):
        step = np.ceil((high - low + 1) / BINS)
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    return np.linspace(low, high, BINS + 1)


def fractions(column: pd.Series, weights: Any, edges: np.ndarray) -> pd.DataFrame:
    """Return the fraction of the total weight in each bin, with underflow and overflow."""
    values = column.to_numpy(float)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
    inside = np.histogram(values, edges, weights=weights)[0]
    sums = np.r_[weights[values < edges[0]].sum(), inside, weights[values > edges[-1]].sum()]
    bins = {"low": np.r_[-np.inf, edges], "high": np.r_[edges, np.inf]}
    return pd.DataFrame(bins | {"fraction": sums / weights.sum()})
