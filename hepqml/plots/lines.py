"""Curves with their bands, and values with their intervals."""

from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from hepqml.errors import InputError
from hepqml.plots.layout import Columns, Where, as_list, draw_panels, groups, require
from hepqml.plots.style import CHARACTER, DASHES, GREY, Keywords, filled, literal, styles, wrapped

FEW = 12  # the most points on a curve that get markers
GUIDE: Keywords = {"color": GREY, "linewidth": 0.8, "zorder": 1}


def curves(
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    band: Columns = None,
    dashes: str | None = None,
    marks: str | None = None,
    reference: Any = None,
    joined: bool = True,
    legend: str | None = None,
    panels: Columns = None,
    ax: Where = None,
    **settings: Any,
) -> Figure:
    """Draw one column against another, with a curve for each model.

    Parameters
    ----------
    table : DataFrame
        A row for each point, in the order in which the points are joined.
    x, y : str
        The columns on the two axes.
    by : str, optional
        The column that names each curve and gives it its colour.
    band : str or (str, str), optional
        The column with the half-width of a band, or the columns with its two edges.
    dashes : str, optional
        A second column that separates curves, by their line style.
    marks : str, optional
        A column of further values, which are drawn as crosses.
    reference : float, callable or dict, optional
        A grey line at this height, or along this function of x. A dictionary names one or
        more such lines, as in ``{"chance": lambda x: x}``.
    joined : bool, default True
        Whether lines join the points.
    legend : str, optional
        A template for the values of `by`, such as ``"{} qubits"``.
    panels : str or (str, str), optional
        The column whose values each get a panel, or the columns for rows and columns of panels.
    ax : Axes or list of Axes, optional
        Where to draw, with one Axes for each panel. By default a new figure is made.
    **settings
        Anything that `Axes.set` takes, such as `xlabel` and `yscale`; and `per_row`, `height`,
        `sharex` and `sharey` of `panels`. With panels, `title` is a template for their values.

    Examples
    --------
    >>> table = pd.DataFrame({"qubits": [2, 4, 2, 4], "AUC": [0.7, 0.8, 0.75, 0.78]})
    >>> figure = curves(table.assign(model=["a", "a", "b", "b"]), "qubits", "AUC", "model")
    >>> len(figure.axes[0].lines)
    2
    """
    require(table, x, y, by, band, dashes, marks, panels)
    looks = styles_by(table, by)
    lines = dict(zip(table[dashes].unique(), cycle(DASHES), strict=False)) if dashes else {}
    references = reference if isinstance(reference, dict) else {"": reference}
    xs = np.sort(table[x].dropna().unique())

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        if "xscale" in settings:  # before the ticks, which a new scale resets
            ax.set_xscale(settings["xscale"])
        for name, part in groups(rows, by):
            label = filled(legend, *name) if by else None
            for dash, curve in groups(part, dashes):
                look: Keywords = looks[name] | ({"linestyle": lines[dash[0]]} if dash else {})
                if not joined:
                    look |= {"linestyle": "none"}
                if len(curve) > FEW:
                    look |= {"marker": ""} if joined else {"markersize": 2, "alpha": 0.6}
                ax.plot(curve[x], curve[y], label=label, **look)
                label = None
                if band is not None:
                    edges = bounds(curve, y, band)
                    ax.fill_between(curve[x], *edges, color=look["color"], alpha=0.15, linewidth=0)
                if marks:
                    ax.plot(curve[x], curve[marks], "x", color=look["color"])
        for value, line in lines.items():
            ax.plot([], [], linestyle=line, color=GREY, label=literal(value))
        if marks:
            ax.plot([], [], "x", color=GREY, label=literal(marks))
        for (text, guide), line in zip(references.items(), cycle(DASHES), strict=False):
            if callable(guide):
                ax.plot(xs, guide(xs), linestyle=line, label=literal(text), **GUIDE)
            elif guide is not None:
                ax.axhline(guide, linestyle=line, label=literal(text), **GUIDE)
        if pd.api.types.is_numeric_dtype(table[x]) and "xticks" not in settings:
            tick_at(ax, xs)

    others = {key: value for key, value in settings.items() if key != "xscale"}
    labels = {"xlabel": literal(x), "ylabel": literal(y)}
    return draw_panels(draw, table, panels, ax, labels | others)


def intervals(
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    band: Columns = ("low", "high"),
    marks: str | None = None,
    reference: float | None = None,
    legend: str | None = None,
    panels: Columns = None,
    ax: Where = None,
    **settings: Any,
) -> Figure:
    """Draw values with their intervals, in a named row each.

    Parameters
    ----------
    table : DataFrame
        A row for each value.
    x : str
        The column of the values.
    y : str
        The column that names each row of the plot. It also gives the colours, unless `by` does.
    by : str, optional
        The column that tells apart several values in a row of the plot.
    band : str or (str, str), default ("low", "high")
        The column with the half-width of each interval, or the columns with its two ends.
    reference : float, optional
        A grey line at this value. A marker is hollow if its interval includes the value.
    marks, legend, panels, ax, **settings
        As for `curves`.
    """
    require(table, x, y, by, band, marks, panels)
    looks = styles_by(table, by or y)
    places = {name: place for place, name in enumerate(table[y].unique())}
    # Values that share a row of the plot are moved apart.
    crowded = table.duplicated([y, *as_list(panels)]).any()
    shifts = (np.arange(len(looks)) - (len(looks) - 1) / 2) * 0.7 / len(looks) * crowded
    shift = dict(zip(looks, shifts, strict=True))
    names = [wrapped(literal(name), 0.36 * mpl.rcParams["figure.figsize"][0]) for name in places]

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        for name, part in groups(rows, by or y):
            look: Keywords = looks[name] | {"linestyle": "none"}
            at = np.array([places[row] for row in part[y]]) + shift[name]
            low, high = bounds(part, x, band) if band is not None else (part[x], part[x])
            ax.hlines(at, low, high, color=look["color"])
            label = filled(legend, *name) if by and by != y else None
            ax.plot(part[x], at, label=label, **look)
            if reference is not None:
                within = ~((low > reference) | (high < reference)).to_numpy()
                ax.plot(part[x][within], at[within], markerfacecolor=ax.get_facecolor(), **look)
            if marks:
                ax.plot(part[marks], at, "x", color=look["color"])
        if marks:
            ax.plot([], [], "x", color=GREY, label=literal(marks))
        if reference is not None:
            ax.axvline(reference, **GUIDE)
        ax.set_yticks(range(len(names)), names)
        ax.set_ylim(len(names) - 0.5, -0.5)
        ax.xaxis.set_major_locator(MaxNLocator(4 if panels else "auto", steps=[1, 2, 5, 10]))

    lines = max(max(name.count("\n") for name in names) + 1.5, 0.8 * len(looks) * crowded)
    height = 0.5 + 0.135 * lines * len(names)
    longest = max(len(line) for name in names for line in name.split("\n"))
    margin = 0.2 + longest * CHARACTER * mpl.rcParams["font.size"] / 72
    return draw_panels(draw, table, panels, ax, {"xlabel": literal(x)} | settings, height, margin)


def styles_by(table: pd.DataFrame, by: str | None) -> dict[tuple, Keywords]:
    """Return the style of each group that `groups` makes of the table."""
    if by is None:
        return {(): {"color": "C0", "marker": "o", "linestyle": "-"}}
    if table[by].isna().any():
        raise InputError(f"The column {by!r} names what is drawn, but some of its cells are empty.")
    return {(name,): look for name, look in styles(table[by], by).items()}


def bounds(rows: pd.DataFrame, centre: str, band: Columns) -> tuple[pd.Series, pd.Series]:
    """Return the two edges of a band, from its half-width or its own columns."""
    if len(columns := as_list(band)) == 1:
        return rows[centre] - rows[columns[0]], rows[centre] + rows[columns[0]]
    return rows[columns[0]], rows[columns[1]]


def tick_at(ax: Axes, xs: np.ndarray) -> None:
    """Put the ticks at the scanned values, if these are few and far enough apart."""
    gaps = np.diff(ax.xaxis.get_transform().transform(xs.astype(float)))
    if len(xs) <= 8 and all(gaps >= gaps.sum() / 12) and all(float(f"{v:.3g}") == v for v in xs):
        ax.set_xticks(xs, [literal(value) for value in xs])
        ax.xaxis.set_minor_locator(NullLocator())
    elif ax.get_xscale() == "linear" and (xs == np.rint(xs)).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
