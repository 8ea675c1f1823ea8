"""A network's training, its softmax output, and the reach of a window on that."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepqml.plots.old.style import BLACK, BLUE, GREY, SAMPLE_COLOURS, legend_above, literal, panels

ROLE_LINES = {"normal": "-", "seen": "-", "unseen": "--"}


def sample_colours(names: list[str]) -> dict[str, str]:
    """The two normal classes are grey and black, and each anomaly keeps its colour."""
    return dict(zip(names[2:], cycle(SAMPLE_COLOURS), strict=False)) | dict(
        zip(names, (GREY, BLACK), strict=False)
    )


def learning_curves(history: pd.DataFrame) -> Figure:
    figure, axes = panels(2, 2, 2.4)
    for ax, column, label in zip(
        axes, ("l1", "accuracy"), ("cross-entropy", "accuracy"), strict=True
    ):
        ax.plot(history.epoch, history[column], "-o", color=GREY, ms=3, label="training")
        ax.plot(
            history.epoch,
            history[f"validation_{column}"],
            "-s",
            color=BLUE,
            ms=3,
            label="validation",
        )
        ax.set(xlabel="epoch", ylabel=label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(figure)
    return figure


def softmax_outputs(outputs: pd.DataFrame) -> Figure:
    """A panel per network. The normal classes are filled, and unseen anomalies dashed."""
    names = list(outputs["sample"].unique())
    colours, edges = sample_colours(names), np.linspace(0, 1, 26)
    figure, axes = panels(outputs.title.nunique(), 2, 2.5, sharex=True, sharey=True)
    for (title, rows), ax in zip(outputs.groupby("title", sort=False), axes, strict=True):
        for (name, role), events in rows.groupby(["sample", "role"], sort=False):
            shares = np.histogram(events[1], edges, weights=events.weight)[0]
            style: dict[str, Any] = (
                {"fill": True, "alpha": 0.3} if role == "normal" else {"lw": 1.3}
            )
            ax.stairs(
                shares,
                edges,
                color=colours[name],
                ls=ROLE_LINES[role],
                label=literal(name),
                **style,
            )
        ax.set(title=title, yscale="log", ylim=(2e-3, 1))
    figure.supxlabel(f"softmax output for {literal(names[1])}", fontsize="medium")
    figure.supylabel("share of jets per bin", fontsize="medium")
    legend_above(figure)
    return figure


def simplex(outputs: pd.DataFrame, shown: str, per_sample: int = 500) -> Figure:
    """Three softmax outputs as a point in a triangle, for the normal classes and one anomaly."""
    corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
    colours = sample_colours(list(outputs["sample"].unique()))
    classes = outputs["sample"][outputs.role == "normal"].unique()
    figure, axes = panels(outputs.title.nunique(), 2, 3.6)
    for (title, rows), ax in zip(outputs.groupby("title", sort=False), axes, strict=True):
        ax.fill(*corners.T, facecolor="none", edgecolor=GREY)
        for name in (*classes, shown):
            points = rows[rows["sample"] == name][[0, 1, 2]].to_numpy()[:per_sample] @ corners
            marker, size = ("x", 3) if name == shown else ("o", 2)
            ax.plot(*points.T, marker, ms=size, color=colours[name], alpha=0.6, label=literal(name))
        for name, (x, y) in zip(classes, corners, strict=True):
            ax.text(x, y + (0.04 if y else -0.06), literal(name), ha="center")
        ax.set(aspect="equal", ylim=(-0.1, 1), xlim=(-0.1, 1.1), title=title)
        ax.set_axis_off()
    legend_above(figure)
    return figure


def awareness_scan(table: pd.DataFrame, names: list[str], unseen: str) -> Figure:
    """The AUC of the normal task, and that of finding each anomaly, against lambda."""
    figure, (task, search) = panels(2, 2, 2.5)
    x, colours = range(len(table)), sample_colours(names)
    task.plot(x, table["normal task"], "-o", color=BLACK)
    for name in names[2:]:
        line, note = ("--o", ", unseen") if name == unseen else ("-o", "")
        search.plot(x, table[name], line, color=colours[name], ms=4, label=literal(name) + note)
    for ax, label in ((task, "AUC of the normal task"), (search, "AUC of the anomaly score")):
        ax.set_xticks(x, [f"{value:g}" for value in table["λ"]])
        ax.set(xlabel="λ", ylabel=label)
    legend_above(figure, columns=5)
    return figure


def reach(curves: pd.DataFrame, reaches: pd.DataFrame, names: list[str]) -> Figure:
    figure, (scan, limit) = panels(2, 2, 2.7)
    for name, colour in sample_colours(names).items():
        curve, line = curves[curves.signal == name], reaches[reaches.signal == name]
        if len(curve):
            scan.plot(curve.width, curve.R, ".-", color=colour, label=literal(name))
            limit.plot(line.luminosity, line.cross_section, color=colour)
    scan.set(
        xlabel="width of the window", ylabel=r"best $R$, validation [fb$^{-1/2}$]", xlim=(0, 1.03)
    )
    limit.set(xlabel=r"luminosity [fb$^{-1}$]", ylabel=r"cross-section for $S/\sqrt{B} = 5$ [fb]")
    if len(reaches):
        limit.set(xscale="log", ylim=(0, None))
    legend_above(figure, columns=5)
    return figure
