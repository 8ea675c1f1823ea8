"""Heat maps and images."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hepqml.data.layouts.images import PIXEL_WIDTH, PIXELS
from hepqml.plots.old.spectra import MAX_PANELS
from hepqml.plots.old.style import WIDTH, literal, panels


def _heat_map(
    table: pd.DataFrame, size: tuple[float, float], label: str, **options: object
) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    shown = table.iloc[:MAX_PANELS, :MAX_PANELS].rename(index=literal, columns=literal)
    ax = sns.heatmap(
        shown,
        cmap="RdBu_r",
        xticklabels=True,
        yticklabels=True,
        linewidths=0.4,
        cbar_kws={"label": label},
        ax=figure.subplots(),
        **options,
    )
    ax.set(xlabel="", ylabel="")
    ax.tick_params(length=0)
    ax.tick_params(axis="y", rotation=0)
    if shown.shape != table.shape:
        ax.set_title(f"the first {MAX_PANELS} features")
    return figure


def correlations(table: pd.DataFrame) -> Figure:
    side = min(3 + 0.14 * len(table), 8)
    return _heat_map(table, (side + 0.8, side), "correlation", vmin=-1, vmax=1)


def single_feature_aucs(table: pd.DataFrame) -> Figure:
    wide = table.pivot_table("auc", "signal", "feature", sort=False)
    return _heat_map(
        wide,
        (WIDTH, 1.3 + 0.35 * len(wide)),
        "AUC",
        vmin=0,
        vmax=1,
        annot=wide.shape[1] <= 28,
        fmt=".2f",
        annot_kws={"size": 6.5},
    )


def gram_matrix(
    gram: np.ndarray, labels: np.ndarray, per_class: int = 50, title: str = ""
) -> Figure:
    """The first events of each class, the background first."""
    plain, scrambled = (np.flatnonzero(labels == label)[:per_class] for label in (0, 1))
    rows = np.concatenate([plain, scrambled])
    figure = Figure(figsize=(4.4, 3.5), layout="constrained")
    ax = sns.heatmap(
        gram[np.ix_(rows, rows)],
        vmin=0,
        vmax=1,
        cmap="mako",
        square=True,
        rasterized=True,
        cbar_kws={"label": "$K(x_i, x_j)$"},
        ax=figure.subplots(),
    )
    for axis, line, turn in ((ax.xaxis, ax.axvline, 0), (ax.yaxis, ax.axhline, 90)):
        middles = [len(plain) / 2, len(plain) + len(scrambled) / 2]
        axis.set_ticks(middles, ["background", "scrambled"], rotation=turn, va="center")
        line(len(plain), color="white", linewidth=1)
    ax.tick_params(length=0, pad=10)
    ax.set_title(title)
    return figure


def mean_images(images: Mapping[str, np.ndarray]) -> Figure:
    half_width = PIXELS * PIXEL_WIDTH / 2
    figure, axes = panels(len(images), 4, 2.0, sharex=True, sharey=True)
    top = max(image.max() for image in images.values())
    norm, edges = LogNorm(top / 1e4, top, clip=True), (-half_width, half_width) * 2
    for (name, image), ax in zip(images.items(), axes, strict=True):
        drawn = ax.imshow(image, norm=norm, cmap="mako", origin="lower", extent=edges)
        ax.set_title(literal(name))
        ax.tick_params(labelbottom=True)
    figure.supxlabel("Δη from the jet axis", fontsize="medium")
    figure.supylabel("Δφ from the jet axis", fontsize="medium")
    figure.colorbar(drawn, ax=axes, label="mean $p_T$ per pixel [GeV]")
    return figure
