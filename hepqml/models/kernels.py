"""What a model accepts as its kernel."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np

from hepqml.errors import InputError
from hepqml.quantum.gates import is_circuit

Kernel = Callable[..., np.ndarray]


def is_precomputed(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def as_kernel(given: Any) -> Any:
    """Return a function of (X, Y): the paper's kernel for None, or the kernel of a circuit."""
    # These load the compiler, which a model without a kernel does not need.
    from hepqml.quantum.circuit_kernel import CircuitKernel
    from hepqml.quantum.kernel import QuantumKernel

    if given is None:
        return QuantumKernel()
    if is_circuit(given):
        return CircuitKernel(given)
    try:
        takes_pairs = "n_features" not in signature(given).bind("X", "Y").arguments
    except TypeError:
        takes_pairs = False
    if isinstance(given, type) or not takes_pairs:
        raise InputError(
            "kernel must be a kernel such as QuantumKernel(), a Qiskit circuit, or a function of "
            f"(X, Y), not {given!r}. A function that makes circuits goes in CircuitKernel(...)"
        )
    return given


def matrix(kernel: Kernel, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the kernel matrix, and check it, since the kernel may be any function."""
    values = np.asarray(kernel(X, Y))
    if values.shape != (len(X), len(Y)) or values.dtype.kind not in "fiu":
        raise InputError(
            f"the kernel must return a real matrix of shape {len(X), len(Y)}, with one number per "
            f"pair of events, but it returned {values.dtype} of shape {values.shape}"
        )
    if not np.isfinite(values.sum()):
        raise InputError("the kernel returned NaN or infinity")
    return values
