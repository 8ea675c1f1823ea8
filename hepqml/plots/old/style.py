"""Colours, labels and the grid of panels that all figures share."""

import math
import re
import textwrap

import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 9.0  # inches; a report's column

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLACK, ORANGE, SKY, GREEN = "#000000", "#e69f00", "#56b4e9", "#009e73"
BLUE, VERMILION, PURPLE, GREY = "#0072b2", "#d55e00", "#cc79a7", "#8c8c8c"
SAMPLE_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)

# Each model's colour, line and marker. Quantum models are blue, RBF models warm.
MODEL_STYLES = {
    "QSVC": (BLUE, "-", "o"),
    "QSVC, tuned": (SKY, "-", "D"),
    "QSVC, no entanglement": (PURPLE, "-", "v"),
    "RBF SVC, tuned": (VERMILION, "--", "s"),
    "RBF SVC, γ = 0.5": (ORANGE, "--", "^"),
    "isolation forest": (GREEN, ":", "P"),
    "Mahalanobis distance": (BLACK, ":", "X"),
    "VQC": (BLUE, "-", "o"),
    "VQC, no CNOTs": (PURPLE, "-", "v"),
    "SVM": (ORANGE, "--", "^"),
    "logistic regression": (GREY, ":", "<"),
    "MLP": (GREEN, "-.", ">"),
    "boosted trees": (BLACK, "-.", "*"),
    "VQC, noisy": (SKY, "-.", "D"),
    "exact": (BLUE, "-", "o"),
    "shots only": (BLACK, ":", "v"),
    "noisy": (PURPLE, "-.", "s"),
    "mitigated": (GREEN, "-", "D"),
    "AnomalyDetector": (VERMILION, "--", "s"),
    "AnomalyDetector, quantum": (BLUE, "-", "o"),
    "quantum, no entanglement": (PURPLE, "-", "v"),
    "its RBF twin": (ORANGE, "--", "^"),
    "one-class QSVM": (SKY, "-", "D"),
    "scrambling, QSVC": (BLUE, "-", "o"),
    "scrambling, RBF SVC": (ORANGE, "--", "^"),
    "Gaussian mixture": (GREY, ":", "<"),
    "nearest neighbours": (GREY, ":", ">"),
    "supervised ceiling": (BLACK, "-.", "*"),
    "with awareness": (BLUE, "-", "o"),
    "without awareness": (VERMILION, "--", "s"),
    "autoencoder": (GREEN, "-.", "^"),
    "jet mass": (BLACK, ":", "v"),
}
IN_GEV = re.compile(r"jet mass|HT|MET[po]|MT|LepPt|all\w+(Mass|Pt)|\w+_(PT|Mass|MET|HT)")


def use_style() -> None:
    sns.set_theme(context="paper", style="ticks", font="DejaVu Sans", rc={"legend.frameon": False})


def literal(name: object, width: int = 30) -> str:
    """A user's name as a label: matplotlib reads $...$ as a formula, and hides a leading _."""
    text = textwrap.fill(str(name), width).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def axis_label(feature: str) -> str:
    return literal(feature, 24) + (" [GeV]" if IN_GEV.fullmatch(feature) else "")


def panels(
    count: int, per_row: int, height: float, **sharing: bool | str
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, each `height` inches tall, and room for a legend."""
    columns = max(1, min(count, per_row))
    rows = math.ceil(count / columns)
    width = WIDTH if columns > 1 else 0.65 * WIDTH
    figure = Figure(figsize=(width, rows * height + 0.5), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)  # type: ignore[call-overload]
    for unused in axes[count:]:
        unused.remove()
    sns.despine(figure)
    return figure, axes[:count]


def legend_above(figure: Figure, columns: int = 4) -> None:
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="outside upper center",
        ncols=columns,
        handlelength=2.6,
    )
