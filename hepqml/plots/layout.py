"""Figures of panels, with shared labels and one legend."""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from hepqml.errors import InputError
from hepqml.plots.style import characters, filled, is_number, wrapped, zoom

NARROWEST, WIDEST = 1.65, 5.6  # a panel's width in inches
SAVING: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42}
SAVING |= {"figure.autolayout": False, "figure.constrained_layout.use": False}
Columns = str | Sequence[str] | None
Where = Axes | Sequence[Axes] | None


class PaperFigure(Figure):
    """A figure that embeds TrueType fonts in any style, and that Jupyter shows without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # With a layout engine, even an idle one, matplotlib would draw the whole figure twice.
        if (engine := self.get_layout_engine()) is not None:
            usual, dpi = self.dpi, kwargs.get("dpi", "figure")
            self.dpi = dpi if is_number(dpi) else usual  # the width of text depends on it
            engine.execute(self)
            self.dpi = usual
        with mpl.rc_context(SAVING):
            self.set_layout_engine(None)
            try:
                super().savefig(*args, **kwargs)
            finally:
                self.set_layout_engine(engine)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def panels(
    count: int = 1, per_row: int = 3, height: float | None = None, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its empty panels, in which any of the plots can draw.

    The figure is at most as wide as matplotlib's ``figure.figsize``.

    Parameters
    ----------
    count : int, default 1
        The number of panels.
    per_row : int, default 3
        The most panels in a row. A narrow figure has fewer.
    height : float, optional
        The height of a row in inches. It grows with a font size above 10 points.
    **sharing
        `sharex` and `sharey`, as for `Figure.subplots`.
    """
    width = mpl.rcParams["figure.figsize"][0] / zoom()
    columns = max(1, min(count, per_row, int(width / NARROWEST)))
    if columns < min(count, per_row):  # the rows and columns are no longer those asked for
        sharing = {axis: shared is True for axis, shared in sharing.items()}
    rows, width = math.ceil(count / columns), min(width, columns * WIDEST)
    height = height or min(max(0.7 * width / columns, 1.45), 2.9 if count == 1 else 2.3)
    figure = PaperFigure(
        figsize=(width * zoom(), (rows * height + 0.4) * zoom()), layout="constrained"
    )
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for place in range(count, len(axes)):
        axes[place].remove()
        axes[place - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def axes_for(ax: Where, count: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    """Return the user's Axes and their figure, or else new panels."""
    if ax is None:
        return panels(count, **options)
    axes = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(axes) != count:
        raise InputError(f"This plot has {count} panels, but ax holds {len(axes)} Axes.")
    return axes[0].get_figure(root=True), axes


def require(table: pd.DataFrame, *columns: Columns) -> None:
    """Refuse a table that is empty or lacks one of the columns."""
    for name in (name for names in columns for name in as_list(names)):
        if name not in table:
            raise InputError(f"The table has no column {name!r}. It has {list(table)}.")
    if table.empty:
        raise InputError("The table has no rows to plot.")


def as_list(columns: Any) -> list[Any]:
    return [] if columns is None else list(columns) if np.ndim(columns) else [columns]


def groups(table: pd.DataFrame, columns: Columns) -> list[tuple[Any, pd.DataFrame]]:
    """Split a table by some columns, in order of appearance. With none, it is one group."""
    keys = as_list(columns)
    return list(table.groupby(keys, sort=False, dropna=False)) if keys else [((), table)]


def draw_panels(
    draw: Callable[[Axes, pd.DataFrame], None],
    table: pd.DataFrame,
    split: Columns,
    ax: Where,
    settings: dict[str, Any],
    height: float | None = None,
    margin: float = 0,
) -> Figure:
    """Call `draw` for each panel's rows of the table, and add titles, labels and the legend.

    `margin` is the width in inches that the labels of the y axis take in a row of panels.
    """
    keys, settings = as_list(split), dict(settings)
    order = {key: {value: n for n, value in enumerate(table[key].unique())} for key in keys}
    parts = groups(table, keys)
    parts.sort(key=lambda part: [order[k].get(v, -1) for k, v in zip(keys, part[0], strict=True)])
    usual = len(order[keys[-1]]) if len(keys) > 1 else 3 if len(parts) in (5, 6, 9) else 4
    margin = margin or 0.6 * zoom()
    usual = min(usual, max(int((mpl.rcParams["figure.figsize"][0] - margin) / 1.3 / zoom()), 1))
    options = {"per_row": usual, "height": height, "sharex": True, "sharey": True}
    figure, axes = axes_for(ax, len(parts), **{k: settings.pop(k, v) for k, v in options.items()})
    title = settings.pop("title", None)
    for (values, rows), panel in zip(parts, axes, strict=True):
        draw(panel, rows)
        if keys or title:
            text = filled(title, *values) if keys else title
            width = room(panel)[0] * (1 - margin / figure.get_figwidth()) - 0.1
            panel.set_title(wrapped(text, width), y=1)  # finding y is slow
    if ax is None:  # long titles must not take the panels' height
        lines = sum(panel.get_title().count("\n") for panel in axes) / min(usual, len(axes))
        figure.set_figheight(figure.get_figheight() + 0.15 * lines * zoom())
    finish(figure, axes, ax is None, settings)
    return figure


def room(ax: Axes) -> np.ndarray:
    """Return the width and height in inches of a panel's cell, with its labels."""
    if (cell := ax.get_subplotspec()) is None:
        return np.divide(ax.bbox.size, ax.figure.dpi)
    spans = np.array([len(cell.colspan), len(cell.rowspan)]) / cell.get_geometry()[1::-1]
    return np.divide(ax.figure.bbox.size, ax.figure.dpi) * spans


def finish(figure: Figure, axes: list[Axes], ours: bool, settings: dict[str, Any]) -> None:
    """Apply the settings of `Axes.set`. A figure of ours gets shared labels and one legend."""
    settings = dict(settings)
    labels = settings.pop("xlabel", ""), settings.pop("ylabel", "")
    entries: dict[str, Any] = {}
    for ax in axes:
        ax.set(**settings)
        entries |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            if ours and axis.get_scale() == "log" and high > 100 * low:
                axis.set_minor_locator(NullLocator())  # they cost more than the rest of a panel
    if entries and ours:
        legend_above(figure, entries)
    elif entries:
        texts = [wrapped(text, room(axes[0])[0] - 1) for text in entries]
        axes[0].legend(entries.values(), texts, fontsize="small", ncols=1 + (len(texts) > 6))
    setters: list[Any] = [(ax.set_xlabel, ax.set_ylabel, room(ax)) for ax in axes]
    if ours and len(axes) > 1:
        setters = [(figure.supxlabel, figure.supylabel, figure.get_size_inches())]
    for *pair, lengths in setters:
        for setter, label, length in zip(pair, labels, lengths, strict=True):
            if label:
                setter(wrapped(label, length - 0.6), fontsize=mpl.rcParams["axes.labelsize"])


def legend_above(figure: Figure, entries: dict[str, Any]) -> None:
    """Put a legend above the panels, in as many columns as fit, and make the figure taller."""
    width, height = figure.get_size_inches()
    texts = [wrapped(text, width - 0.8) for text in entries]
    for rows in range(1, len(texts) + 1):
        columns = np.array_split([len(text) + 8 for text in texts], math.ceil(len(texts) / rows))
        if sum(map(max, columns)) <= characters(width):
            break
    figure.legend(entries.values(), texts, loc="outside upper center", ncols=len(columns))
    lines = rows + sum(text.count("\n") for text in texts)
    figure.set_size_inches(width, height + lines * mpl.rcParams["font.size"] / 48)
