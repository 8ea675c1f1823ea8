"""Figures of panels, with shared labels and one legend. Every plot is drawn through here."""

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
from hepqml.plots.style import Keywords, characters, filled, is_number, wrapped, zoom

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


def page_width() -> float:
    return float(mpl.rcParams["figure.figsize"][0])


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
    width = page_width() / zoom()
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


def require(table: pd.DataFrame, *columns: Columns) -> None:
    """Refuse a table that is empty or lacks one of the columns."""
    for name in (name for names in columns for name in as_list(names) if name not in table):
        raise InputError(f"The table has no column {name!r}. It has {list(table)}.")
    if table.empty:
        raise InputError("The table has no rows to plot.")


def as_list(columns: Any) -> list[Any]:
    return [] if columns is None else list(columns) if np.ndim(columns) else [columns]


def groups(table: Any, columns: Columns) -> list[tuple[Any, Any]]:
    """Split a table by some columns, each in order of appearance. With none, it is one group."""
    if not (keys := as_list(columns)):
        return [((), table)]
    require(table, keys)
    parts = table.groupby([table[key].factorize(use_na_sentinel=False)[0] for key in keys])
    return [(tuple(rows[key].iloc[0] for key in keys), rows) for _, rows in parts]


def draw_panels(draw: Callable[[Axes, Any], None], table: Any, ax: Where, **options: Any) -> Figure:
    """Call `draw` with each panel and its rows of the table, and add titles, labels and the legend.

    Beside the options of `curves`, a plot may give the figure's `width`, and the `margin` that the
    labels of its y axis take, in inches.
    """
    split, title, width = (options.pop(key, None) for key in ("panels", "title", "width"))
    keys, parts, margin = as_list(split), groups(table, split), options.pop("margin", 0.6 * zoom())
    usual = table[keys[-1]].nunique() if len(keys) > 1 else 3 if len(parts) in (5, 6, 9) else 4
    usual = min(usual, max(int((page_width() - margin) / 1.3 / zoom()), 1))
    grid: Keywords = {"per_row": usual, "height": None, "sharex": True, "sharey": True}
    grid = {key: options.pop(key, value) for key, value in grid.items()}
    axes = panels(len(parts), **grid)[1] if ax is None else list(np.ravel(np.asarray(ax, object)))
    if len(axes) != len(parts):
        raise InputError(f"This plot has {len(parts)} panels, but ax holds {len(axes)} Axes.")
    figure: Any = axes[0].get_figure(root=True)
    if ax is None and width:
        figure.set_figwidth(min(width, page_width()))

    labels, entries = [options.pop(key, "") for key in ("xlabel", "ylabel")], Keywords()
    for (values, rows), panel in zip(parts, axes, strict=True):
        draw(panel, rows)
        panel.set(**options)
        if text := filled(title, *values) if keys else title:
            free = room(panel)[0] * (1 - margin / figure.get_figwidth()) - 0.1
            panel.set_title(wrapped(text, free), y=1)  # finding y is slow
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if ax is None:
        finish(figure, axes, entries)
    elif entries:
        texts = [wrapped(text, room(axes[0])[0] - 1) for text in entries]
        axes[0].legend(entries.values(), texts, fontsize="small", ncols=1 + (len(texts) > 6))
    setters: list[Any] = [(each.set_xlabel, each.set_ylabel, room(each)) for each in axes]
    if ax is None and len(axes) > 1:
        setters = [(figure.supxlabel, figure.supylabel, figure.get_size_inches())]
    for *pair, lengths in setters:
        for setter, label, length in zip(pair, labels, lengths, strict=True):
            if label:
                setter(wrapped(label, length - 0.6), fontsize=mpl.rcParams["axes.labelsize"])
    return figure


def room(ax: Axes) -> np.ndarray:
    """Return the width and height in inches of a panel's cell, with its labels."""
    if (cell := ax.get_subplotspec()) is None:
        return np.divide(ax.bbox.size, ax.figure.dpi)
    spans = np.array([len(cell.colspan), len(cell.rowspan)]) / cell.get_geometry()[1::-1]
    return np.divide(ax.figure.bbox.size, ax.figure.dpi) * spans


def finish(figure: Figure, axes: list[Axes], entries: Keywords) -> None:
    """Put the legend above a figure of ours, in as many columns as fit, and make room for it."""
    for axis in (axis for ax in axes for axis in (ax.xaxis, ax.yaxis) if axis.get_scale() == "log"):
        if np.ptp(np.log10(axis.get_view_interval())) > 2:
            axis.set_minor_locator(NullLocator())  # they cost more than the rest of a panel
    width, height = figure.get_size_inches()
    texts, rows = [wrapped(text, width - 0.8) for text in entries], 0
    for rows in range(1, len(texts) + 1):
        columns = np.array_split([len(text) + 8 for text in texts], math.ceil(len(texts) / rows))
        if sum(map(max, columns)) <= characters(width) or rows == len(texts):
            figure.legend(entries.values(), texts, loc="outside upper center", ncols=len(columns))
            break
    titles = sum(ax.get_title().count("\n") * room(ax)[0] / width for ax in axes)
    lines = rows + titles + sum(text.count("\n") for text in texts)
    figure.set_figheight(height + lines * mpl.rcParams["font.size"] / 48)
