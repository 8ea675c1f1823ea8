"""General plots. Each takes a table and an optional Axes, and returns the figure."""

from hepqml.plots.devices import qubit_layout
from hepqml.plots.diagrams import circuit
from hepqml.plots.layout import panels
from hepqml.plots.lines import curves, intervals
from hepqml.plots.maps import heat_map, images
from hepqml.plots.search import data_and_simulation
from hepqml.plots.spectra import distributions, steps
from hepqml.plots.style import literal, styles, use_style

__all__ = [
    "circuit",
    "curves",
    "data_and_simulation",
    "distributions",
    "heat_map",
    "images",
    "intervals",
    "literal",
    "panels",
    "qubit_layout",
    "steps",
    "styles",
    "use_style",
]
