"""The circuits of the kernel and of the variational classifier."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from hepqml.plots.old.style import BLACK, GREY, WIDTH

if TYPE_CHECKING:
    from pennylane import QNode
    from qiskit import QuantumCircuit

GATES = {"h": ("H", "white"), "rz": ("Z", "#cfe8f8"), "rzz": ("ZZ", "#fbe3b3")}
Column = tuple[str, list[list[int]]]  # gates of one kind, by the qubits that each acts on


def overlap_circuit(feature_map: "QuantumCircuit") -> Figure:
    """Fig. 3a of Schuhmacher et al.: the gates of U(x), those of its inverse, and measurements."""
    forward, qubits = gate_columns(feature_map), range(feature_map.num_qubits)
    half, end = len(forward), 2 * len(forward) + 2
    figure = Figure(figsize=(WIDTH, 0.7 + 0.5 * len(qubits)), layout="constrained")
    ax = figure.subplots()
    ax.set(xlim=(-1, end + 1), ylim=(len(qubits) - 0.5, -1.2))
    ax.set_axis_off()
    ax.hlines(qubits, 0, end, color=GREY, linewidth=1)

    def box(x: float, qubit: int, text: str, face: str, edge: str = BLACK) -> None:
        frame = {"boxstyle": "round,pad=0.35", "facecolor": face, "edgecolor": edge, "lw": 0.8}
        ax.text(x, qubit, text, ha="center", va="center", size=min(9, 200 / end), bbox=frame)

    halves = (("$U(x)$", 1, forward), (r"$U^\dagger(y)$", half + 1.5, forward[::-1]))
    for title, start, columns in halves:
        ax.plot([start - 0.4, start + half - 0.6], [-0.6] * 2, color=BLACK, linewidth=0.8)
        ax.text(start + (half - 1) / 2, -0.7, title, ha="center", va="bottom", size=11)
        for offset, (name, gates) in enumerate(columns):
            for gate in gates:
                ax.plot([start + offset] * len(gate), gate, color=BLACK, linewidth=1)
                for qubit in gate:
                    box(start + offset, qubit, *GATES[name])
    for qubit in qubits:
        box(-0.2, qubit, r"$|0\rangle$", "white", "white")
        box(end, qubit, "0 ?", "#e4e4e4")
    return figure


def gate_columns(circuit: "QuantumCircuit") -> list[Column]:
    columns: list[Column] = []
    for instruction in circuit.data:
        gate = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        if columns and columns[-1][0] == instruction.name and max(columns[-1][1][-1]) < min(gate):
            columns[-1][1].append(gate)
        else:
            columns.append((instruction.name, [gate]))
    return columns


def variational_circuit(qnode: "QNode", n_qubits: int, n_layers: int) -> Figure:
    """Fig. 2 of Salgado and Felgueiras, drawn by PennyLane."""
    import pennylane as qml

    figure = FigureCanvasAgg(Figure()).figure  # PennyLane measures its labels
    draw = qml.draw_mpl(qnode, fig=figure, fontsize=9)
    draw(np.zeros(n_qubits), np.zeros((n_layers, n_qubits, 3)))
    figure.set_size_inches(figure.get_size_inches() * 0.55)
    return figure
