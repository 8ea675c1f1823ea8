"""A device's qubits and their couplings."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure

from hepqml.plots.layout import Where, draw_panels
from hepqml.plots.style import styles


def qubit_layout(
    couplings: Iterable[tuple[int, int]], used: Sequence[int], ax: Where = None, **settings: Any
) -> Figure:
    """Draw the qubits in use, among those of the device that are up to six couplings away.

    Parameters
    ----------
    couplings : list of pairs of int
        The qubits that share a two-qubit gate, as `DeviceKernel.couplings` returns them.
    used : list of int
        The qubits to highlight.
    ax : Axes, optional
        Where to draw.
    **settings
        Passed to `Axes.set`, such as `title`.
    """
    import networkx as nx

    graph = nx.Graph(list(couplings))
    graph.add_nodes_from(used)
    graph = graph.subgraph(nx.multi_source_dijkstra_path_length(graph, set(used), cutoff=6))
    places, colour = nx.kamada_kawai_layout(graph), styles(["in use"])["in use"]["color"]
    outline = {"edge_color": colour, "edgecolors": colour, "width": 2.5, "linewidths": 2}

    def draw(ax: Any, _: None) -> None:
        nx.draw(graph, places, ax, node_size=150, node_color="0.9", edge_color="0.6")
        nx.draw(graph.subgraph(used), places, ax, node_size=210, node_color="white", **outline)
        nx.draw_networkx_labels(graph, places, ax=ax, font_size=6)

    return draw_panels(draw, None, ax, **settings)
