"""The distributions of features."""

from collections.abc import Mapping, Sequence
from itertools import chain, cycle

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from hepqml._support.validation import event_weights
from hepqml.data.events import Events
from hepqml.plots.old.style import (
    GREY,
    MODEL_STYLES,
    SAMPLE_COLOURS,
    axis_label,
    legend_above,
    literal,
    panels,
)

MAX_PANELS = 48
BINS = 40


def distributions(
    samples: Mapping[str, Events], features: Sequence[str] | None = None, per_row: int = 4
) -> Figure:
    """The weighted share of each sample per bin. The first sample is filled in grey."""
    names = list(next(iter(samples.values())).features if features is None else features)
    figure, axes = panels(min(len(names), MAX_PANELS), per_row, 6.4 / per_row, sharey=True)
    for feature, ax in zip(names, axes, strict=False):
        columns = [events.features[feature].to_numpy() for events in samples.values()]
        edges = bin_edges([values[np.isfinite(values)] for values in columns])
        centres = (edges[1:] + edges[:-1]) / 2
        colours = chain([GREY], cycle(SAMPLE_COLOURS))
        for (name, events), values, colour in zip(samples.items(), columns, colours, strict=False):
            weights, has = event_weights(events.weights, len(events)), ~np.isnan(values)
            inside = np.clip(values[has], centres[0], centres[-1])
            shares, _ = np.histogram(inside, edges, weights=weights[has] / weights.sum())
            sns.histplot(
                x=centres,
                weights=shares,
                bins=list(edges),
                element="step",
                fill=colour == GREY,
                color=colour,
                alpha=0.35 if colour == GREY else 1,
                linewidth=1.1,
                label=literal(name),
                ax=ax,
            )
        ax.set(xlabel=axis_label(feature), ylabel="", yscale="log", ylim=(1e-4, 1.5))
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=bool(edges[1] - edges[0] >= 1)))
        ax.yaxis.set(major_locator=LogLocator(100), minor_locator=NullLocator())
    figure.supylabel("share of events per bin", fontsize="medium")
    if len(names) > MAX_PANELS:
        figure.supxlabel(f"the first {MAX_PANELS} of {len(names)} features", fontsize="medium")
    legend_above(figure)
    return figure


def bin_edges(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Bins over the middle 99% of every sample. Whole numbers get bins of whole width."""
    ranges = [np.quantile(v, [0.005, 0.995], method="nearest") for v in columns if len(v)]
    low, high = (np.min(ranges), np.max(ranges)) if ranges else (0, 0)
    if low == high or all((v == np.rint(v)).all() for v in columns):
        step = np.ceil((high - low + 1) / BINS)
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    return np.linspace(low, high, BINS + 1)


def sculpted(shapes: pd.DataFrame, label: str) -> Figure:
    """A variable's distribution in the background, before and after each model's cut."""
    figure, (ax,) = panels(1, 1, 2.8)
    for model, shape in shapes.groupby("model", sort=False):
        edges = [*shape.low, shape.high.iloc[-1]]
        if model in MODEL_STYLES:
            colour, line, _ = MODEL_STYLES[model]
            ax.stairs(shape.share.fillna(0), edges, color=colour, ls=line, lw=1.3, label=model)
        else:
            ax.stairs(shape.share, edges, color=GREY, fill=True, alpha=0.35, label=model)
    ax.set(xlabel=axis_label(label), ylabel="share of events per bin")
    legend_above(figure, columns=3)
    return figure
