"""Kernel matrices by the fastest exact route: the choice of route, its limits, and the blocks."""

from typing import Any

import numpy as np

from hepqml._support.jit import njit
from hepqml._support.memory import fits_in_memory, require_memory
from hepqml._support.threads import in_blocks, thread_count
from hepqml.errors import InputError
from hepqml.quantum.feature_map import FeatureMap
from hepqml.quantum.gates import GateList
from hepqml.quantum.mps import MatrixProductState
from hepqml.quantum.program import MAX_QUBITS
from hepqml.quantum.statevector import Statevector
from hepqml.quantum.transfer_matrix import TransferMatrix

# A route's `fidelities` fills the entries that np.triu(out, diagonal) keeps, and perhaps others.
# Its costs are rough nanoseconds on one core: once, for each event, and for each pair.
Route = Statevector | MatrixProductState | TransferMatrix
Circuit = FeatureMap | GateList
MAX_PAIR_COST = 10**7
MAX_HOURS = 1
ADVICE = "Use fewer events or qubits, or a shallower circuit with gates between neighbours only."


def gram(circuit: Circuit, X: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
    """K[i, j] = |<phi(X[i])|phi(Y[j])>|^2 (equation 3). Without Y, one triangle is computed."""
    others = X if Y is None else Y
    n_pairs = len(X) * len(others) // (2 if Y is None else 1)
    n_events = len(X) + (0 if Y is None else len(Y))
    size = require_matrix(len(X), len(others))
    route = choose_route(circuit, n_events, len(others), n_pairs, size)
    columns = prepare(route, others)
    K = np.empty((len(X), len(others)))

    def fill(rows: slice) -> None:
        if Y is None:
            route.fidelities(columns[rows], columns, K[rows], rows.start)
            _mirror(K, rows.start, min(rows.stop, len(K)))
        else:
            route.fidelities(prepare(route, X[rows]), columns, K[rows], -route.block)

    in_blocks(fill, len(X), route.block, n_pairs * route.pair_cost)
    return K


def weighted_sums(circuit: Circuit, X: np.ndarray, Y: np.ndarray, coefficients: Any) -> np.ndarray:
    """K(X, Y) @ coefficients, without ever holding the whole matrix."""
    n_pairs = len(X) * len(Y)
    route = choose_route(circuit, len(X) + len(Y), len(Y), n_pairs, 0)
    columns = prepare(route, Y)
    if isinstance(route, Statevector) and route.program.size < min(len(X) / 10, len(Y)):
        columns, coefficients = route.folded(columns, coefficients)
    sums = np.empty(len(X))

    def fill(rows: slice) -> None:
        K = np.empty((len(X[rows]), len(columns)))
        route.fidelities(prepare(route, X[rows]), columns, K, -route.block)
        sums[rows] = K @ coefficients

    in_blocks(fill, len(X), route.block, n_pairs * route.pair_cost)
    return sums


def require_matrix(n_rows: int, n_columns: int) -> int:
    """Return the bytes of a kernel matrix, which must fit in memory."""
    what = f"the kernel matrix of {n_rows:,} by {n_columns:,} events"
    require_memory(size := 8 * n_rows * n_columns, what, "Use fewer events.")
    return size


def require_time(cost: int, what: str) -> None:
    """Refuse a cost, in nanoseconds on one core, that nobody would knowingly wait for."""
    if cost > (limit := MAX_HOURS * 3600 * 10**9) and cost > limit * thread_count():
        hours = cost // (3600 * 10**9 * thread_count())
        raise InputError(f"{what} would take more than {hours:,} h on this machine. {ADVICE}")


def routes(circuit: Circuit) -> list[Route]:
    if isinstance(circuit, GateList):
        return [Statevector(circuit), MatrixProductState(circuit)]
    chain: list[Route] = [] if circuit.entanglement == "full" else [TransferMatrix(circuit)]
    if circuit.n_qubits <= MAX_QUBITS:
        return [Statevector(circuit.gate_list()), *chain]
    if not chain:
        what = f"a state of 2^{circuit.n_qubits} amplitudes"
        require_memory(16 << circuit.n_qubits, what, ADVICE)
    return chain


def choose_route(circuit: Circuit, n_events: int, n_held: int, n_pairs: int, result: int) -> Route:
    """The fastest route that fits beside `result` bytes, with `n_held` events prepared."""

    def cost(route: Route) -> int:
        return route.setup_cost + n_events * route.event_cost + n_pairs * route.pair_cost

    def memory(route: Route) -> int:
        threads = min(thread_count(), -(-n_events // route.block))
        scratch = route.scratch_bytes + route.event_bytes * min(route.block, n_events)
        return result + route.event_bytes * n_held + threads * scratch

    ranked = sorted(routes(circuit), key=cost)
    route = next((route for route in ranked if fits_in_memory(memory(route))), None)
    route = route or min(ranked, key=memory)
    what = f"this kernel, with {route.method},"
    require_memory(memory(route), what, ADVICE)
    if route.pair_cost > MAX_PAIR_COST and not isinstance(route, Statevector):
        raise InputError(
            f"{what} is too deep: it would take {route.pair_cost / 1e9:.2g} s for each pair of "
            f"events, and {memory(route) / 1e9:.2g} GB of memory. {ADVICE}"
        )
    if result:  # scoring may rightly take long, with a kernel that has proved usable
        require_time(cost(route), what)
    return route


def prepare(route: Route, X: np.ndarray) -> np.ndarray:
    prepared = np.empty((len(X), *route.shape))
    block, cost = max(route.block, 8 * (30_000 // route.event_cost)), len(X) * route.event_cost
    in_blocks(lambda rows: route.prepare(X[rows], prepared[rows]), len(X), block, cost)
    return prepared


@njit
def _mirror(K: np.ndarray, first: int, last: int) -> None:
    """Copy these rows' part of the upper triangle to the lower. States have norm 1 by design."""
    for column in range(first, len(K)):
        for row in range(np.uint64(first), np.uint64(min(last, column))):
            K[np.uint64(column), row] = K[row, np.uint64(column)]
    for row in range(first, last):
        K[row, row] = 1.0
