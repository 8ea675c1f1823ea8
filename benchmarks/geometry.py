"""The geometric difference beside QuASK, and the projected kernel against its width."""

from functools import partial

import numpy as np
from quask.metrics import calculate_geometric_difference
from sklearn.metrics.pairwise import rbf_kernel

import hepqml
from benchmarks.timing import angles, heading, row, seconds
from hepqml.metrics import geometric_difference

SCAN = np.geomspace(1e-5, 1, 20)


def kernels(events: int) -> tuple[np.ndarray, np.ndarray]:
    X = angles(events, 8) / 3  # about the spread of scaled principal components
    return hepqml.QuantumKernel()(X), rbf_kernel(X, gamma=0.5)


def quask_scan(K1: np.ndarray, K2: np.ndarray) -> list[float]:
    return [calculate_geometric_difference(K1, K2, penalty) for penalty in SCAN]


if __name__ == "__main__":
    heading("events", "values of λ", "hepqml", "× QuASK")
    for events in (200, 1000):
        fresh = partial(kernels, events)
        for count, penalty, peer, repeats in (
            (1, 1e-3, calculate_geometric_difference, 3),
            (len(SCAN), SCAN, quask_scan, 1),
        ):
            ours = seconds(partial(geometric_difference, regularization=penalty), fresh, 5)
            ratio = seconds(peer, fresh, repeats) / ours
            row(events, count, f"{1e3 * ours:.0f} ms", round(ratio))
    for qubits in (10, 100):
        ours = seconds(hepqml.ProjectedKernel(), lambda n=qubits: (angles(2000, n),), 5)
        print(f"The projected kernel, 2,000 events on {qubits} qubits: {1e3 * ours:.0f} ms")
