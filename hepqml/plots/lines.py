"""Curves with their bands, and values with their intervals."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from hepqml.plots.layout import Columns, Where, as_list, draw_panels, groups, page_width, require
from hepqml.plots.style import DASHES, GREY, Keywords, literal, styles_by, text_width, wrapped

FEW = 12  # the most points on a curve that get markers
BAND: Keywords = {"alpha": 0.15, "linewidth": 0}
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
    ax : Axes or list of Axes, optional
        Where to draw, with one Axes for each panel. By default a new figure is made.
    **settings
        `panels` is the column whose values each get a panel, or the two columns for rows and
        columns of panels. `title` is then a template for their values. `per_row`, `height`,
        `sharex` and `sharey` arrange them. The rest, such as `xlabel`, goes to `Axes.set`.

    Examples
    --------
    >>> table = pd.DataFrame({"qubits": [2, 4, 2, 4], "AUC": [0.7, 0.8, 0.75, 0.78]})
    >>> figure = curves(table.assign(model=["a", "a", "b", "b"]), "qubits", "AUC", "model")
    >>> len(figure.axes[0].lines)
    2
    """
    require(table, x, y, by, band, dashes, marks)
    looks, xs = styles_by(table, by, legend), np.sort(table[x].dropna().unique())
    lines = dict(zip(table[dashes].unique(), cycle(DASHES), strict=False)) if dashes else {}
    references = reference if isinstance(reference, dict) else {"": reference}
    scale = settings.pop("xscale", "linear")

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        if scale != "linear":  # before the ticks, which a new scale resets
            ax.set_xscale(scale)
        for key, curve in groups(rows, [*as_list(by), *as_list(dashes)]):
            look = looks[key[: by is not None]] | ({"linestyle": lines[key[-1]]} if dashes else {})
            if not joined:
                look |= {"linestyle": "none"}
            if len(curve) > FEW:
                look |= {"marker": ""} if joined else {"markersize": 2, "alpha": 0.6}
            ax.plot(curve[x], curve[y], **look)
            if band:
                ax.fill_between(curve[x], *bounds(curve, y, band), color=look["color"], **BAND)
            if marks:
                ax.plot(curve[x], curve[marks], "x", color=look["color"])
        for (text, guide), line in zip(references.items(), cycle(DASHES), strict=False):
            if callable(guide):
                ax.plot(xs, guide(xs), linestyle=line, label=literal(text), **GUIDE)
            elif guide is not None:
                ax.axhline(guide, linestyle=line, label=literal(text), **GUIDE)
        explain(ax, marks, lines)
        if pd.api.types.is_numeric_dtype(table[x]) and "xticks" not in settings:
            tick_at(ax, xs)

    return draw_panels(draw, table, ax, **{"xlabel": literal(x), "ylabel": literal(y)} | settings)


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
    marks, legend, ax, **settings
        As for `curves`.
    """
    require(table, x, y, by, band, marks, split := as_list(settings.get("panels")))
    looks, places = styles_by(table, by or y, legend), pd.Index(table[y].unique())
    # Values that share a row of the plot are moved apart.
    crowd = len(looks) if table.duplicated([y, *split]).any() else 1
    shifts = dict(zip(looks, cycle(0.7 * ((np.arange(crowd) + 0.5) / crowd - 0.5)), strict=False))
    names = [wrapped(literal(name), 0.36 * page_width()) for name in places]

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        for key, part in groups(rows, by or y):
            look: Any = looks[key] | ({"label": ""} if by in (None, y) else {}) | {"linestyle": ""}
            at, (low, high) = places.get_indexer(part[y]) + shifts[key], bounds(part, x, band)
            ax.hlines(at, low, high, color=look["color"])
            ax.plot(part[x], at, **look)
            if reference is not None:
                within = ~((low > reference) | (high < reference)).to_numpy()
                ax.plot(part[x][within], at[within], markerfacecolor=ax.get_facecolor(), **look)
            if marks:
                ax.plot(part[marks], at, "x", color=look["color"])
        if reference is not None:
            ax.axvline(reference, **GUIDE)
        explain(ax, marks, {})
        ax.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        ax.xaxis.set_major_locator(MaxNLocator(4 if split else "auto", steps=[1, 2, 5, 10]))

    lines = max(max(name.count("\n") for name in names) + 1.5, 0.8 * crowd)
    size = {"height": 0.5 + 0.135 * lines * len(names), "margin": 0.2 + text_width(names)}
    return draw_panels(draw, table, ax, **{"xlabel": literal(x)} | size | settings)


def explain(ax: Axes, marks: str | None, lines: Keywords) -> None:
    """Add grey entries to the legend for the line styles and the crosses."""
    for value, line in lines.items():
        ax.plot([], [], linestyle=line, color=GREY, label=literal(value))
    if marks:
        ax.plot([], [], "x", color=GREY, label=literal(marks))


def bounds(rows: pd.DataFrame, centre: str, band: Columns) -> tuple[pd.Series, pd.Series]:
    """Return the two edges of a band, from its half-width or its own columns."""
    if len(columns := as_list(band)) == 2:
        return rows[columns[0]], rows[columns[1]]
    half = rows[columns[0]] if columns else 0
    return rows[centre] - half, rows[centre] + half


def tick_at(ax: Axes, xs: np.ndarray) -> None:
    """Put the ticks at the scanned values, if these are few and far enough apart."""
    gaps = np.diff(ax.xaxis.get_transform().transform(xs.astype(float)))
    if len(xs) <= 8 and all(gaps >= gaps.sum() / 12) and all(float(f"{v:.3g}") == v for v in xs):
        ax.set_xticks(xs, [literal(value) for value in xs])
        ax.xaxis.set_minor_locator(NullLocator())
    elif ax.get_xscale() == "linear" and (xs == np.rint(xs)).all():
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
