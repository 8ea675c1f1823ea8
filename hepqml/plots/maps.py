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

from hepqml.plots.layout import Where, axes_for, draw_panels, finish, require
from hepqml.plots.style import Keywords, literal, wrapped, zoom


def heat_map(
    table: pd.DataFrame,
    label: str = "",
    *,
    limits: tuple[float, float] | None = None,
    diverging: bool = False,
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
        The ends of the colour scale.
    diverging : bool, default False
        Whether the scale runs from blue through white to red, as for correlations.
    ax : Axes, optional
        Where to draw. By default a new figure is made.
    **settings
        Anything that `Axes.set` takes, such as `title`.
    """
    require(table)
    blocks = [[(k, len(list(run))) for k, run in groupby(names)] for names in table.axes[::-1]]
    font = mpl.rcParams["font.size"] / 72
    longest = [
        min(max(len(literal(name)) for name, _ in axis), 24) * 0.55 * font for axis in blocks
    ]
    width = min(mpl.rcParams["figure.figsize"][0], max(4.6, 2.4 + 0.4 * len(blocks[0])) * zoom())
    across = max(width - zoom() - longest[1], 1)
    turned = longest[0] > across / len(blocks[0])
    tall = min(across * len(table) / table.shape[1], 0.3 * zoom() * len(table), 7)
    tall = max(tall, min(1.6 * font * len(blocks[1]), across))
    figure, (panel,) = axes_for(ax, height=(tall + turned * longest[0]) / zoom() + 0.2)
    if ax is None:
        figure.set_figwidth(width)
    else:
        across, tall = np.divide(panel.bbox.size, figure.dpi) * (0.8, 1)
    values = table.to_numpy(float)
    cells = panel.imshow(
        values, "RdBu_r" if diverging else None, aspect="auto", interpolation="none"
    )
    if limits:
        cells.set_clim(limits)
    figure.colorbar(cells, ax=panel, label=wrapped(label, tall + 0.6), aspect=max(tall / 0.15, 8))
    lines = panel.axvline, panel.axhline
    for axis, runs, length, line in zip(
        (panel.xaxis, panel.yaxis), blocks, (across, tall), lines, strict=True
    ):
        sizes = np.array([size for _, size in runs])
        ends, every = np.cumsum(sizes) - 0.5, int(np.ceil(len(runs) * font * 0.95 / length))
        names = [wrapped(literal(name), 1.7 * zoom()) for name, _ in runs[::every]]
        axis.set_ticks((ends - sizes / 2)[::every], names)
        for end in ends[:-1] if sizes.min() > 1 else ():
            line(end, color="white", linewidth=1)
    panel.tick_params(which="both", length=0, labelsize="small")
    panel.tick_params("x", labelrotation=90 * turned)
    panel.spines[:].set_visible(False)
    panel.grid(False)
    if across / table.shape[1] > 2.1 * font and tall / len(table) > font and values.size <= 400:
        dark = cells.to_rgba(values)[..., :3] @ (0.3, 0.6, 0.1) < 0.5
        for row, column in np.argwhere(np.isfinite(values)):
            value, colour = values[row, column], "white" if dark[row, column] else "black"
            text = (f"{value:z.2f}" if abs(value) < 10 else f"{value:.3g}").replace("-", "−")
            look: Keywords = {"color": colour, "size": "x-small", "ha": "center", "va": "center"}
            panel.text(column, row, text, in_layout=False, **look)
    finish(figure, [panel], ax is None, settings)
    return figure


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

    figure = draw_panels(draw, pd.DataFrame({"name": list(images)}), "name", ax, settings)
    figure.colorbar(drawn[0], ax=[each.axes for each in drawn], label=label, aspect=30)
    return figure
