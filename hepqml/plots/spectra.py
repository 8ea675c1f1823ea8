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

from hepqml.plots.layout import Columns, Where, as_list, draw_panels, groups, require, room
from hepqml.plots.lines import styles_by
from hepqml.plots.style import GREY, Keywords, filled, literal, wrapped, zoom

MAX_PANELS = 48
EDGES = ["low", "high"]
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
    legend: str | None = None,
    panels: Columns = None,
    ax: Where = None,
    **settings: Any,
) -> Figure:
    """Draw histograms whose bins are already filled.

    A bin with an infinite edge is drawn apart, and labelled as underflow or overflow.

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
    legend, panels, ax, **settings
        As for `curves`.
    """
    require(table, y, by, EDGES, dashed, panels)
    looks = styles_by(table[~table[by].isin(shaded)] if by else table, by)
    fills = {(name,): fill for name, fill in zip(shaded, cycle(FILLS), strict=False)}

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        finite = [edge for edge in rows[EDGES].to_numpy().flat if np.isfinite(edge)]
        start, end = min(finite), max(finite)
        wide, gap = (end - start) / 12, (end - start) / 40
        flows = {
            "underflow": (start - gap - wide, start - gap),
            "overflow": (end + gap, end + gap + wide),
        }
        used = set()
        for name, part in groups(rows, by):
            low, high, values = (part[column].to_numpy(float) for column in (*EDGES, y))
            values, inside = np.nan_to_num(values), np.isfinite(low) & np.isfinite(high)
            look = fills.get(name) or {key: looks[name][key] for key in ("color", "linestyle")}
            if name in looks:
                look["linewidth"] = 0.85 * mpl.rcParams["lines.linewidth"]
                look["linestyle"] = "--" if dashed and part[dashed].all() else look["linestyle"]
            label = filled(legend, *name) if by else None
            ax.stairs(values[inside], [*low[inside], high[inside][-1]], label=label, **look)
            for flow, beyond in zip(flows, (np.isinf(low), np.isinf(high)), strict=True):
                if values[beyond].any():
                    ax.stairs([values[beyond].sum()], flows[flow], **look)
                    used.add(flow)
        for flow in sorted(used):
            ax.axvspan(*flows[flow], color=GREY, alpha=0.12, linewidth=0)
            place: Keywords = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": "top"}
            ax.text(np.mean(flows[flow]), 0.99, flow, rotation=90, size="x-small", **place)
        whole = all(edge % 1 == 0.5 for edge in finite)
        ticks = MaxNLocator(
            int(room(ax)[0] * 1.5 / zoom()) + 1,
            steps=[1, 2, 5, 10],
            integer=whole,
            min_n_ticks=2 - whole,
        )
        ax.set_xticks([tick for tick in ticks.tick_values(start, end) if start <= tick <= end])

    return draw_panels(draw, table, panels, ax, {"ylabel": literal(y)} | settings)


def histograms(
    table: pd.DataFrame,
    x: str,
    by: str | None = None,
    *,
    weight: str | None = None,
    bins: int | Sequence[float] = 40,
    **options: Any,
) -> Figure:
    """Draw the fraction of each sample's events in each bin of a column.

    Parameters
    ----------
    table : DataFrame
        A row for each event.
    x : str
        The column to bin. Events that lack a value count in the total, but are in no bin.
    by : str, optional
        The column that names each event's sample.
    weight : str, optional
        The column of the events' weights.
    bins : int or array, default 40
        The edges of the bins, or their number over the middle 99% of every sample.
    **options
        `shaded`, `dashed`, `panels`, `ax` and the other options of `steps`.
    """
    keys = [*as_list(by), *as_list(options.get("panels")), *as_list(options.get("dashed"))]
    require(table, x, weight, keys)
    parts = groups(table, keys)
    edges = bin_edges([rows[x] for _, rows in parts], bins)
    binned = pd.concat(
        fractions(rows[x], rows.get(weight), edges).assign(**dict(zip(keys, names, strict=True)))
        for names, rows in parts
    )
    labels: Keywords = {"xlabel": literal(x), "ylabel": "fraction of events per bin"}
    return steps(binned, "fraction", by, **labels | options)


def distributions(
    samples: Mapping[str, Any],
    features: Sequence[str] | None = None,
    *,
    units: Mapping[str, str] | None = None,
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
    **options
        `per_row`, `ax` and the other options of `steps`.
    """
    tables = [s if isinstance(s, pd.DataFrame) else s.features for s in samples.values()]
    names, parts = list(tables[0] if features is None else features), []
    for feature in names[:MAX_PANELS]:
        for table in tables:
            require(table, [feature])
        edges = bin_edges([table[feature] for table in tables], 40)
        for (name, sample), table in zip(samples.items(), tables, strict=True):
            rows = fractions(table[feature], None if sample is table else sample.weights, edges)
            parts.append(rows.assign(sample=name, feature=feature))
    defaults: Keywords = {"shaded": list(samples)[:1], "sharex": False, "title": ""}
    defaults |= {"ylabel": "fraction of events per bin", "yscale": "log", "ylim": (1e-4, 2)}
    if len(names) > MAX_PANELS:
        defaults["xlabel"] = f"the first {MAX_PANELS} of {len(names)} features"
    figure = steps(pd.concat(parts), "fraction", "sample", panels="feature", **defaults | options)
    axes = figure.axes if options.get("ax") is None else np.ravel(options["ax"])
    for ax, feature in zip(axes, names, strict=False):
        label = f"{feature} [{units[feature]}]" if units and feature in units else feature
        ax.set_xlabel(wrapped(literal(label), room(ax)[0] - 0.3))
    return figure


def bin_edges(samples: Sequence[pd.Series], bins: Any) -> np.ndarray:
    """Return bins over the middle 99% of every sample. Whole numbers get bins of whole width."""
    if np.ndim(bins):
        return np.asarray(bins, float)
    columns = [values[np.isfinite(values)] for values in (s.to_numpy(float) for s in samples)]
    ends = [np.quantile(v, [0, 0.005, 0.995, 1], method="nearest") for v in columns if len(v)]
    ends = ends or [np.zeros(4)]
    (least, low), (high, most) = np.min(ends, axis=0)[:2], np.max(ends, axis=0)[2:]
    # A natural limit, such as zero, is better inside the range than in an underflow bin.
    near = (high - low) / 8
    low, high = least if low - least <= near else low, most if most - high <= near else high
    if low == high or all((v == np.rint(v)).all() for v in columns):
        step = np.ceil((high - low + 1) / bins)
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    return np.linspace(low, high, bins + 1)


def fractions(column: pd.Series, weights: Any, edges: np.ndarray) -> pd.DataFrame:
    """Return the fraction of the total weight in each bin, with underflow and overflow."""
    values = column.to_numpy(float)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
    inside = np.histogram(values, edges, weights=weights)[0]
    sums = np.r_[weights[values < edges[0]].sum(), inside, weights[values > edges[-1]].sum()]
    bins = {"low": np.r_[-np.inf, edges], "high": np.r_[edges, np.inf]}
    return pd.DataFrame(bins | {"fraction": sums / weights.sum()})
