"""The default style, each name's colour, and users' text as labels."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from numbers import Real
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.rcsetup import cycler

from hepqml.errors import InputError

CHARACTER = 0.6  # the mean width of a character, in units of the font size
Keywords = dict[str, Any]
GREY = "#8c8c8c"
MARKERS = "os^Dv<>PX"
PLAIN: Keywords = {"color": "C0", "marker": MARKERS[0], "linestyle": "-"}
DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (9, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (1, 4)))
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000", "#56b4e9")
DEFAULTS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.figsize": (8.5, 4.8),
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # TrueType, as journals ask
}

# For each name drawn so far: the kind of thing that it names, and its place in the colour cycle.
_places: dict[Any, tuple[str, int]] = {}


def use_style(width: float | None = None) -> None:
    """Start a report: apply hepqml's style, and forget which colour each name had.

    A setting that your matplotlibrc or style sheet has changed is left as it is.

    Parameters
    ----------
    width : float, optional
        The width of the figures in inches, such as 3.4 for a journal column.
    """
    for key, value in DEFAULTS.items():
        framed = "spines" in key and mpl.rcParams["xtick.top"]  # such ticks need a frame
        if mpl.rcParams[key] == mpl.rcParamsDefault[key] and not framed:
            mpl.rcParams[key] = value
    if width is not None:
        mpl.rcParams["figure.figsize"] = width, 0.75 * width
    _places.clear()


def styles(names: Iterable[Any], kind: str = "model") -> dict[Any, Keywords]:
    """Return the colour, marker and line style of each name, as keywords for `Axes.plot`.

    A new name takes a free colour of matplotlib's colour cycle, and keeps it in later figures.
    Names that share a colour differ in their dashes. Numbers are coloured in order from the
    default colour map.

    Parameters
    ----------
    names : iterable
        The names in one figure. They may repeat.
    kind : str, default "model"
        What they name. Each kind starts at the beginning of the cycle. New names that are drawn
        with a known one are of its kind.

    Examples
    --------
    >>> styles(["my tree", "my circuit"])["my circuit"] == styles(["my circuit"])["my circuit"]
    True
    """
    names = list(dict.fromkeys(names))
    if len(names) > 1 and all(is_number(name) for name in names):
        shades = mpl.colormaps[mpl.rcParams["image.cmap"]](np.linspace(0, 0.85, len(names)))
        return {n: PLAIN | {"color": tuple(c)} for n, c in zip(sorted(names), shades, strict=True)}
    kind = next((_places[name][0] for name in names if name in _places), kind)
    cycle = list(mpl.rcParams["axes.prop_cycle"])
    for name in names:
        if name not in _places:
            here = Counter(_places[other][1] % len(cycle) for other in names if other in _places)
            taken = {place for other, place in _places.values() if other == kind}
            free = set(range(len(_places) + len(cycle))) - taken
            _places[name] = kind, min(free, key=lambda place: (here[place % len(cycle)], place))
    found, uses = {}, Counter[int]()
    for name in names:
        place = _places[name][1]
        entry = place % len(cycle)
        dashes, marker = DASHES[uses[entry] % len(DASHES)], MARKERS[place % len(MARKERS)]
        found[name] = {"color": GREY, "marker": marker, "linestyle": dashes} | cycle[entry]
        uses[entry] += 1
    return found


def styles_by(table: Any, by: str | None, legend: str | None) -> dict[tuple, Keywords]:
    """Return the style and the label of each group that `groups` makes of the table."""
    if by is None:
        return {(): PLAIN}
    if table[by].isna().any():
        raise InputError(f"The column {by!r} names what is drawn, but some of its cells are empty.")
    return {(n,): look | {"label": filled(legend, n)} for n, look in styles(table[by], by).items()}


def literal(name: object) -> str:
    """Return a label that matplotlib shows as it is written, and not as a formula.

    Parameters
    ----------
    name : object
        A user's text, such as the name of a model or a column, or a number.
    """
    if is_number(name):
        return f"{name:,.10g}"
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # a legend hides a leading underscore


def filled(template: str | None, *values: Any) -> str:
    """Put values into the braces of a template, or else join them with commas."""
    texts = [literal(value) for value in values]
    return ", ".join(texts) if template is None else template.format(*texts)


def zoom() -> float:
    """Return the factor by which panels grow, so that a style with large letters still fits."""
    return max(float(mpl.rcParams["font.size"]) / 10, 1)


def characters(inches: float) -> int:
    """Estimate how many characters of the default size fit in a length."""
    return max(int(inches * 72 / (CHARACTER * mpl.rcParams["font.size"])), 6)


def text_width(labels: Iterable[str]) -> float:
    """Estimate the width in inches of the longest line in these labels."""
    longest = max(len(line) for label in labels for line in label.split("\n"))
    return float(longest * CHARACTER * mpl.rcParams["font.size"] / 72)


def wrapped(text: str, inches: float) -> str:
    """Break a label into at most three lines of a given length. One with a formula stays whole."""
    if "$" in text.replace(r"\$", ""):
        return text
    width, plain = characters(inches), text.replace(r"\$", "$")
    lines = [part for line in plain.split("\n") for part in textwrap.wrap(line, width)]
    if len(lines) > 3:  # the middle goes, since file names differ at their ends
        lines = [lines[0], lines[1][: width - 1] + "…", plain[-width:].replace("\n", " ")]
    return "\n".join(lines).replace("$", r"\$")


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
