"""The diagram of any circuit."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hepqml.plots.layout import axes_for, finish, room
from hepqml.plots.style import GREY, Keywords, literal, zoom

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

CELL = 0.36  # the inches that a gate takes
MAX_ROWS = 4
NAMES = {"measure": "M", "rzz": "ZZ", "rxx": "XX", "ryy": "YY", "sdg": "S†", "tdg": "T†"}


def circuit(circuit: "QuantumCircuit", *, ax: Axes | None = None, **settings: Any) -> Figure:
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
    width = mpl.rcParams["figure.figsize"][0] if ax is None else room(ax)[0]
    fits = max(int(width / CELL / zoom()) - 1, 1)
    rows = min(-(-depth // fits), MAX_ROWS)
    per_row, pitch = min(-(-depth // rows), fits), qubits + 0.6
    figure, (panel,) = axes_for(ax, height=rows * pitch * CELL)
    if ax is None:
        figure.set_figwidth(min(width, max((per_row + 2) * CELL, 3) * zoom()))
    ink, paper = mpl.rcParams["text.color"], panel.get_facecolor()
    centred: Keywords = {"ha": "center", "va": "center", "size": "small", "zorder": 4}
    for row in range(rows):
        panel.hlines([row * pitch + q for q in range(qubits)], -0.7, per_row - 0.3, GREY, lw=0.8)
    for qubit in range(qubits):
        panel.text(-1.1, qubit, "|0⟩", family="DejaVu Sans", **centred)
    colours: Keywords = {"": paper}
    for column, gate, wires in gates:
        row, x = divmod(column, per_row)
        if row >= rows:
            continue
        ys, controls = [row * pitch + wire for wire in wires], getattr(gate, "num_ctrl_qubits", 0)
        if gate.name == "barrier":
            panel.plot([x, x], [min(ys) - 0.4, max(ys) + 0.4], ":", color=GREY)
            continue
        name = gate.base_gate.name if controls else gate.name
        panel.plot([x] * len(ys), ys, "-o", color=ink, linewidth=1, markersize=4)
        if (source := angle_source(gate)) not in colours:
            tint = zip(to_rgb(f"C{len(colours) - 1}"), to_rgb(paper), strict=True)
            colours[source] = tuple(0.3 * own + 0.7 * rest for own, rest in tint)
            panel.fill([], [], color=colours[source], label=literal(f"angles from {source}"))
        for y in ys[controls:]:
            if controls and name == "x":
                panel.plot(x, y, "o", color=ink, markerfacecolor=paper, markersize=10 * zoom())
                panel.plot(x, y, "+", color=ink, markersize=10 * zoom())
            else:
                box: Keywords = {"fc": colours[source], "ec": ink, "lw": 0.7, "zorder": 3}
                panel.add_artist(Rectangle((x - 0.4, y - 0.36), 0.8, 0.72, **box))
                panel.text(x, y, literal(NAMES.get(name, name[:4].capitalize())), **centred)
    panel.set(xlim=(-1.5, per_row), ylim=(rows * pitch - 1, -0.6), xticks=[], yticks=[])
    panel.spines[:].set_visible(False)
    cut = {"xlabel": f"the first {rows * per_row} of {depth} columns of gates"}
    finish(figure, [panel], ax is None, (cut if rows * per_row < depth else {}) | settings)
    return figure


def placed_gates(circuit: "QuantumCircuit") -> list[tuple[int, Any, list[int]]]:
    """Return each gate with its column and qubits."""
    free, gates = [0] * circuit.num_qubits, []
    for gate, wires in opened(circuit, range(circuit.num_qubits)):
        span = slice(min(wires), max(wires) + 1)
        gates.append((column := max(free[span]), gate, wires))
        free[span] = [column + 1] * len(free[span])
    return gates


def opened(circuit: "QuantumCircuit", wires: Sequence[int]) -> Iterator[tuple[Any, list[int]]]:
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
