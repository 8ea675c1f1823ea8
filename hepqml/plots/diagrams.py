"""The diagram of any circuit."""

from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hepqml.plots.layout import draw_panels, page_width, room
from hepqml.plots.style import GREY, Keywords, literal, zoom

CELL = 0.36  # the inches that a gate takes
MAX_ROWS = 4
CENTRED: Keywords = {"ha": "center", "va": "center", "size": "small", "zorder": 4}
NAMES = {"measure": "M", "rzz": "ZZ", "rxx": "XX", "ryy": "YY", "sdg": "S†", "tdg": "T†"}


def circuit(circuit: Any, *, ax: Axes | None = None, **settings: Any) -> Figure:
    """Draw a Qiskit circuit, with its gates coloured by the parameter vector that sets their angle.

    A long circuit continues on further rows, and is cut off after the fourth.

    Parameters
    ----------
    circuit : QuantumCircuit
        Any circuit. A barrier is drawn as a dotted line.
    ax : Axes, optional
        Where to draw. By default a new figure is made.
    **settings
        Anything that `Axes.set` takes, such as `title`.
    """
    gates, qubits = placed_gates(circuit), circuit.num_qubits
    depth = max((column for column, _, _ in gates), default=0) + 1
    fits = max(int((page_width() if ax is None else room(ax)[0]) / CELL / zoom()) - 1, 1)
    rows = min(-(-depth // fits), MAX_ROWS)
    per_row, pitch = min(-(-depth // rows), fits), qubits + 0.6

    def draw(ax: Axes, _: None) -> None:
        wires = np.add.outer(np.arange(rows) * pitch, range(qubits))
        ax.hlines(wires.ravel(), -0.7, per_row - 0.3, GREY, lw=0.8)
        for qubit in range(qubits):
            ax.text(-1.1, qubit, "|0⟩", family="DejaVu Sans", **CENTRED)
        colours: Keywords = {"": ax.get_facecolor()}
        for column, gate, on in gates:
            if column < rows * per_row:
                draw_gate(ax, gate, column % per_row, wires[column // per_row, on], colours)
        ax.set(xlim=(-1.5, per_row), ylim=(rows * pitch - 1, -0.6), xticks=[], yticks=[])
        ax.spines[:].set_visible(False)

    look: Keywords = {"height": rows * pitch * CELL, "width": max((per_row + 2) * CELL, 3) * zoom()}
    if rows * per_row < depth:
        look["xlabel"] = f"the first {rows * per_row} of {depth} columns of gates"
    return draw_panels(draw, None, ax, **look | settings)


def draw_gate(ax: Axes, gate: Any, x: int, ys: np.ndarray, colours: Keywords) -> None:
    """Draw a gate on the wires at `ys`. A new source of angles is added to `colours`."""
    if gate.name == "barrier":
        ax.plot([x, x], [min(ys) - 0.4, max(ys) + 0.4], ":", color=GREY)
        return
    ink, controls = mpl.rcParams["text.color"], getattr(gate, "num_ctrl_qubits", 0)
    name = gate.base_gate.name if controls else gate.name
    ax.plot([x] * len(ys), ys, "-o", color=ink, linewidth=1, markersize=4)
    if (source := angle_source(gate)) not in colours:
        colours[source] = np.dot((0.3, 0.7), [to_rgb(f"C{len(colours) - 1}"), to_rgb(colours[""])])
        ax.fill([], [], color=colours[source], label=literal(f"angles from {source}"))
    for y in ys[controls:]:
        if controls and name == "x":
            for marker in "o+":
                ax.plot(x, y, marker, color=ink, mfc=colours[""], markersize=10 * zoom())
        else:
            box: Keywords = {"fc": colours[source], "ec": ink, "lw": 0.7, "zorder": 3}
            ax.add_artist(Rectangle((x - 0.4, y - 0.36), 0.8, 0.72, **box))
            ax.text(x, y, literal(NAMES.get(name, name[:4].capitalize())), **CENTRED)


def placed_gates(circuit: Any) -> list[tuple[int, Any, list[int]]]:
    """Return each gate with its column and qubits."""
    free, gates = [0] * circuit.num_qubits, []
    for gate, wires in opened(circuit, range(circuit.num_qubits)):
        span = slice(min(wires), max(wires) + 1)
        gates.append((column := max(free[span]), gate, wires))
        free[span] = [column + 1] * len(free[span])
    return gates


def opened(circuit: Any, wires: Sequence[int]) -> Iterator[tuple[Any, list[int]]]:
    """Yield each gate with its qubits, also from within blocks such as a feature map."""
    for step in circuit.data:
        qubits = [wires[circuit.find_bit(qubit).index] for qubit in step.qubits]
        if not step.is_standard_gate() and getattr(step.operation, "definition", None):
            yield from opened(step.operation.definition, qubits)
        elif qubits:
            yield step.operation, qubits


def angle_source(gate: Any) -> str:
    """Name the parameter vectors on which a gate's angles depend."""
    used = {p for angle in getattr(gate, "params", ()) for p in getattr(angle, "parameters", ())}
    names = {p.vector.name if hasattr(p, "vector") else "parameters" for p in used}
    return " and ".join(sorted(names))
