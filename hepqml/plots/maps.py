"""Heat maps of tables, and images."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hepqml.plots.layout import Where, draw_panels, page_width, require
from hepqml.plots.style import Keywords, literal, text_width, wrapped, zoom

CELL_TEXT: Keywords = {"size": "x-small", "ha": "center", "va": "center", "in_layout": False}


def heat_map(
    table: pd.DataFrame,
    label: str = "",
    *,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Figure:
    """Draw a table of numbers as coloured cells, with the numbers in them if they fit.

    Parameters
    ----------
    table : DataFrame
        Its index and columns label the cells. Neighbours with the same label form one block, as
        the two classes do in a Gram matrix. Labels that would overlap are thinned out.
    label : str, optional
        The label of the colour bar.
    limits : (float, float), optional
        The ends of a colour scale from blue through white to red, as for correlations.
    ax : Axes, optional
        Where to draw. By default a new figure is made.
    **settings
        Anything that `Axes.set` takes, such as `title`.
    """
    require(table)
    values, font = table.to_numpy(float), mpl.rcParams["font.size"] / 72
    columns, rows = (blocks(names) for names in (table.columns, table.index))
    width = min(page_width(), max(4.6, 2.4 + 0.4 * len(columns)) * zoom())
    across = max(width - zoom() - text_width(rows.index), 1)
    tall = min(across * len(table) / table.shape[1], 0.3 * zoom() * len(table), 7)
    tall = max(tall, min(1.6 * font * len(rows), across))
    height = tall + text_width(columns.index) * (text_width(columns.index) > across / len(columns))
    if ax is not None:
        across, tall = np.divide(ax.bbox.size, ax.figure.dpi) * (0.8, 1)

    def draw(ax: Axes, _: None) -> None:
        scale: Keywords = {"cmap": "RdBu_r", "clim": limits} if limits else {}
        cells = ax.imshow(values, aspect="auto", interpolation="none", **scale)
        ax.figure.colorbar(cells, label=wrapped(label, tall + 0.6), aspect=max(tall / 0.15, 8))
        sides = (ax.xaxis, columns, across, ax.axvline), (ax.yaxis, rows, tall, ax.axhline)
        for axis, sizes, length, line in sides:
            ends, every = sizes.cumsum() - 0.5, int(np.ceil(len(sizes) * font * 0.95 / length))
            axis.set_ticks((ends - sizes / 2)[::every], sizes.index[::every])
            for end in ends[:-1] if sizes.min() > 1 else ():
                line(end, color="white", linewidth=1)
        ax.tick_params(which="both", length=0, labelsize="small", grid_alpha=0)
        ax.tick_params("x", labelrotation=90 * (text_width(columns.index) > across / len(columns)))
        ax.spines[:].set_visible(False)
        if across / table.shape[1] > 2.1 * font and tall / len(table) > font and table.size <= 400:
            dark = cells.to_rgba(values)[..., :3] @ (0.3, 0.6, 0.1) < 0.5
            for y, x in np.argwhere(np.isfinite(values)):
                text = format(values[y, x], "z.2f" if abs(values[y, x]) < 10 else ".3g")
                ax.text(x, y, text.replace("-", "−"), color="w" if dark[y, x] else "k", **CELL_TEXT)

    return draw_panels(draw, None, ax, width=width, **{"height": height / zoom() + 0.2} | settings)


def blocks(names: pd.Index) -> pd.Series:
    """Return the number of cells in each run of equal names, by its label."""
    runs = [(wrapped(literal(name), 1.7 * zoom()), len(list(run))) for name, run in groupby(names)]
    return pd.Series([size for _, size in runs], [label for label, _ in runs])


def images(
    images: Mapping[str, np.ndarray],
    label: str = "",
    *,
    extent: tuple[float, float, float, float] | None = None,
    ax: Where = None,
    **settings: Any,
) -> Figure:
    """Draw images side by side, on one logarithmic colour scale that spans four decades.

    Parameters
    ----------
    images : dict of 2-D arrays
        The images by name, such as each sample's mean jet image. The first row is drawn lowest.
    label : str, optional
        The label of the colour bar.
    extent : (left, right, bottom, top), optional
        The coordinates of the edges. By default the axes count pixels.
    ax : Axes or list of Axes, optional
        Where to draw, with one Axes for each image.
    **settings
        Anything that `Axes.set` takes, such as `xlabel`.
    """
    top = max(np.max(image) for image in images.values())
    norm, drawn = LogNorm(top / 1e4, top, clip=True), []

    def draw(ax: Axes, rows: pd.DataFrame) -> None:
        image = images[rows.name.item()]
        drawn.append(ax.imshow(image, norm=norm, origin="lower", extent=extent))

    figure = draw_panels(draw, pd.DataFrame({"name": list(images)}), ax, panels="name", **settings)
    figure.colorbar(drawn[0], ax=[each.axes for each in drawn], label=label, aspect=30)
    return figure
