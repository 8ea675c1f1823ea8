"""Kernel matrices from either exact route: the choice of route, blocks and memory."""

import numpy as np
import psutil

from hepqml._support.jit import njit
from hepqml._support.threads import in_blocks, thread_count
from hepqml.errors import InputError
from hepqml.quantum.feature_map import FeatureMap
from hepqml.quantum.statevector import Statevector
from hepqml.quantum.transfer_matrix import TransferMatrix

Route = Statevector | TransferMatrix


def gram(feature_map: FeatureMap, X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    """K[i, j] = |<phi(X[i])|phi(Y[j])>|^2 (equation 3). Without Y, one triangle is computed."""
    others = X if Y is None else Y
    n_pairs = len(X) * len(others) // (2 if Y is None else 1)
    n_events = len(X) + (0 if Y is None else len(Y))
    route = choose_route(feature_map, n_events, len(others), n_pairs, 8 * len(X) * len(others))
    columns = prepare(route, others)
    K = np.empty((len(X), len(others)))

    def fill(rows: slice) -> None:
        if Y is None:
            route.fidelities(columns[rows], columns, K[rows], rows.start)
            _mirror(K, rows.start, min(rows.stop, len(K)))
        else:
            route.fidelities(prepare(route, X[rows]), columns, K[rows], 0)

    in_blocks(fill, len(X), route.block, n_pairs * route.pair_cost)
    return K


def weighted_sums(
    feature_map: FeatureMap, X: np.ndarray, Y: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """K(X, Y) @ coefficients, without ever holding the whole matrix."""
    n_pairs = len(X) * len(Y)
    route = choose_route(feature_map, len(X) + len(Y), len(Y), n_pairs, 0)
    columns = prepare(route, Y)
    if isinstance(route, Statevector) and 10 * route.width < min(len(X), 10 * len(Y)):
        # The sum is <phi(x)|M|phi(x)> with M = sum c |phi(y)><phi(y)|. M's eigenvectors and
        # eigenvalues give the same sum, and there are only 2^n of them however long Y is.
        coefficients, vectors = np.linalg.eigh((columns.T * coefficients) @ columns.conj())
        columns = np.ascontiguousarray(vectors.T)
    sums = np.empty(len(X))

    def fill(rows: slice) -> None:
        K = np.empty((len(X[rows]), len(columns)))
        route.fidelities(prepare(route, X[rows]), columns, K, 0)
        sums[rows] = K @ coefficients

    in_blocks(fill, len(X), route.block, n_pairs * route.pair_cost)
    return sums


def choose_route(
    feature_map: FeatureMap, n_events: int, n_held: int, n_pairs: int, result_bytes: int
) -> Route:
    """The fastest route that fits in memory with `n_held` events prepared at once."""
    routes: list[Route] = [Statevector(feature_map)]
    if feature_map.entanglement != "full":
        routes.append(TransferMatrix(feature_map))

    def memory(route: Route) -> int:
        per_thread = route.scratch_bytes + 16 * route.width * (1 + 4 * min(route.block, n_events))
        return result_bytes + 16 * route.width * n_held + thread_count() * per_thread

    free = psutil.virtual_memory().available
    if fitting := [route for route in routes if memory(route) < free]:
        return min(fitting, key=lambda r: n_events * r.event_cost + n_pairs * r.pair_cost)
    if result_bytes > free / 2:
        cause = f"the matrix alone takes {result_bytes / 1e9:,.1f} GB. Use fewer events"
    elif feature_map.entanglement == "full":
        cause = (
            f"full entanglement needs 2^{feature_map.n_qubits} amplitudes for each of {n_held:,} "
            'events. Use fewer features, or entanglement="linear", which runs at any width'
        )
    else:
        cause = f"{feature_map.reps} repetitions are too many on {feature_map.n_qubits} qubits"
    raise InputError(f"this kernel does not fit in the {free / 1e9:.1f} GB of free memory: {cause}")


def prepare(route: Route, X: np.ndarray) -> np.ndarray:
    prepared = np.empty((len(X), route.width), dtype=complex)
    if len(X) <= route.block:
        route.prepare(X, prepared)
    else:
        cost = len(X) * route.event_cost
        in_blocks(lambda rows: route.prepare(X[rows], prepared[rows]), len(X), 256, cost)
    return prepared


@njit(cache=True, nogil=True)
def _mirror(K: np.ndarray, first: int, last: int) -> None:
    """Copy these rows' part of the upper triangle to the lower. States have norm 1 by design."""
    for column in range(first, len(K)):
        for row in range(np.uint64(first), np.uint64(min(last, column))):
            K[np.uint64(column), row] = K[row, np.uint64(column)]
    for row in range(first, last):
        K[row, row] = 1.0
