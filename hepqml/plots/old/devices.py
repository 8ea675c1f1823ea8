"""A device's qubits, and what its time buys."""

from collections.abc import Iterable
from itertools import cycle

import networkx as nx
import pandas as pd
from matplotlib.figure import Figure

from hepqml.plots.old.style import BLUE, GREY, SAMPLE_COLOURS, legend_above, literal, panels


def qubit_layout(couplings: Iterable[tuple[int, int]], used: list[int], title: str) -> Figure:
    """Fig. 10 of Schuhmacher et al.: the qubits in use, among those up to six steps away."""
    graph = nx.Graph(list(couplings))
    graph.add_nodes_from(used)
    graph = graph.subgraph(nx.multi_source_dijkstra_path_length(graph, set(used), cutoff=6))
    figure, (ax,) = panels(1, 1, 2.6)
    places, chosen = nx.kamada_kawai_layout(graph), graph.subgraph(used)
    nx.draw(graph, places, ax, node_size=150, node_color="#e4e4e4", edge_color=GREY)
    nx.draw(
        chosen,
        places,
        ax,
        node_size=190,
        node_color="#cfe8f8",
        edge_color=BLUE,
        edgecolors=BLUE,
        width=2.5,
    )
    nx.draw_networkx_labels(graph, places, ax=ax, font_size=6)
    ax.set_title(literal(title, 80))
    return figure


def shots_scan(scan: pd.DataFrame) -> Figure:
    """A row per model: AUC against shots, and against device time. A line per device and size."""
    figure, axes = panels(2 * scan.model.nunique(), 2, 2.3, sharey="row")
    colours = dict(zip(scan.backend.unique(), cycle(SAMPLE_COLOURS), strict=False))
    for row, (model, table) in enumerate(scan.groupby("model", sort=False)):
        lines = dict(
            zip(sorted(set(table.n_train), reverse=True), cycle(("-", "--", ":")), strict=False)
        )
        pair = axes[2 * row : 2 * row + 2]
        for ax, x, label in zip(pair, ("shots", "seconds"), ("shots", "QPU time [s]"), strict=True):
            for (backend, size), curve in table.groupby(["backend", "n_train"], sort=False):
                ax.plot(curve[x], curve.auc, lines[size], marker=".", color=colours[backend])
            ax.set(xscale="log", xlabel=label, title=f"{model}, emulated")
        for size, line in lines.items() if len(lines) > 1 else ():
            pair[1].plot([], [], line, color=GREY, label=f"{size:,} training events a class")
        pair[0].set_ylabel("AUC")
    for backend, colour in colours.items():
        axes[0].plot([], [], color=colour, label=literal(backend))
    legend_above(figure, columns=2)
    return figure
