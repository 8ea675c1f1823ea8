"""Circuits for `CircuitKernel` and `VQC`: from the literature, and from PennyLane.

Each function returns a Qiskit circuit. Its ParameterVector "x" takes the features, and "w" holds
any weights.
"""

from collections.abc import Callable
from math import pi
from typing import TYPE_CHECKING, Any

from hepqml._support.validation import require_whole
from hepqml.quantum.gates import Gate, GateList

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

__all__ = ["amplitudes", "belis", "from_pennylane", "reuploading"]


def belis(n_features: int, reps: int = 3) -> "QuantumCircuit":
    """Return the feature map of Belis et al. (arXiv:2301.10780), with two features on each qubit.

    For a qubit's features a and b, a layer is U(pi/2, a, b), then CNOTs along the chain of qubits,
    and then U(a, b, 0).

    Parameters
    ----------
    n_features : int
        The number of features. If it is odd, the last qubit has b = 0.
    reps : int
        The number of layers.

    Examples
    --------
    >>> belis(16).num_qubits
    8
    """
    require_whole(1, n_features=n_features, reps=reps)
    x = [("x", i) for i in range(n_features)] + [0.0] * (n_features % 2)
    pairs = list(enumerate(zip(x[::2], x[1::2], strict=True)))
    layer: list[Gate] = [("u", (qubit,), (pi / 2, a, b)) for qubit, (a, b) in pairs]
    layer += [("cx", (qubit, qubit + 1), ()) for qubit in range(len(pairs) - 1)]
    layer += [("u", (qubit,), (a, b, 0.0)) for qubit, (a, b) in pairs]
    return _qiskit(GateList(len(pairs), n_features, tuple(layer) * reps))


def reuploading(n_features: int, layers: int = 4) -> "QuantumCircuit":
    """Return a data re-uploading circuit (Pérez-Salinas et al., arXiv:1907.02085).

    A layer applies RY(w0 x + w1) and RZ(w2) to each feature's qubit, and then a ring of CNOTs. The
    weights are in the order of an array of shape (layers, n_features, 3).

    Parameters
    ----------
    n_features : int
        The number of features, and of qubits.
    layers : int
        How often the features are encoded.
    """
    require_whole(1, n_features=n_features, layers=layers)
    gates, qubits = list[Gate](), range(n_features)
    for layer in range(layers):
        for qubit in qubits:
            w = [("w", 3 * (layer * n_features + qubit) + k) for k in range(3)]
            gates.append(("ry", (qubit,), (("add", ("multiply", w[0], ("x", qubit)), w[1]),)))
            gates.append(("rz", (qubit,), (w[2],)))
        gates += [("cx", (q, (q + 1) % n_features), ()) for q in qubits if n_features > 1]
    return _qiskit(GateList(n_features, n_features, tuple(gates), (0.0,) * 3 * layers * n_features))


def amplitudes(n_features: int) -> "QuantumCircuit":
    """Return the amplitude encoding, whose state is the event's features divided by their norm.

    Its kernel is the squared cosine of the angle between two events.

    Parameters
    ----------
    n_features : int
        The number of features. They are padded with zeros to the next power of 2.
    """
    require_whole(1, n_features=n_features)
    qubits = tuple(range(max(1, (int(n_features) - 1).bit_length())))
    gate = "amplitudes", qubits, tuple(("x", i) for i in range(n_features))
    return _qiskit(GateList(len(qubits), n_features, (gate,)))


def from_pennylane(
    function: Callable[..., Any],
    n_features: int,
    weights_shape: int | tuple[int, ...] | None = None,
) -> "QuantumCircuit":
    """Return the Qiskit circuit of a PennyLane function. Wire 0 becomes qubit 0.

    Parameters
    ----------
    function : callable
        A function or QNode of one event, `function(x)` or `function(x, weights)`. It may use
        PennyLane's templates and NumPy's arithmetic. What it returns is ignored.
    n_features : int
        The length of `x`.
    weights_shape : int or tuple of int, optional
        The shape of `weights`. The circuit's weights are that array, flattened.

    Examples
    --------
    >>> import pennylane as qml
    >>> from_pennylane(lambda x: qml.IQPEmbedding(x, wires=range(3)), 3).num_parameters
    3
    """
    from hepqml.quantum.pennylane_circuits import traced

    require_whole(1, n_features=n_features)
    return traced(function, n_features, weights_shape)


def _qiskit(gates: GateList) -> "QuantumCircuit":
    from hepqml.quantum.qiskit_circuits import to_qiskit

    return to_qiskit(gates, bind=False)
