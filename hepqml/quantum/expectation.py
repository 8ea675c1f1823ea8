"""The ansatz's score for a fixed set of events, and the gradient of its square loss. Both exact.

RX(x)|0> is cos(x/2)|0> - i sin(x/2)|1>. With the phases -i moved into the circuit, an event's
state is a real vector of monomials in those cosines and sines.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from hepqml._support.threads import in_blocks
from hepqml.quantum.adjoint import evolve, gradient
from hepqml.quantum.ansatz import Ansatz
from hepqml.quantum.lanes import LANES

MAX_QUBITS = 20
MAX_POLYNOMIAL_QUBITS = 10
MAX_MOMENT_QUBITS = 6  # the moments' matrix has 9^n entries
BLOCK_CELLS = 1 << 22  # 32 MB

# From the weights to sum(shares * (score - targets)^2) and its gradient.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def evaluator(ansatz: Ansatz, X: np.ndarray) -> "Polynomial | States":
    """Whichever route evolves fewer states."""
    few_qubits = ansatz.n_qubits <= MAX_POLYNOMIAL_QUBITS and 2 ** (ansatz.n_qubits + 1) <= len(X)
    return (Polynomial if few_qubits else States)(ansatz, X)


def scores(ansatz: Ansatz, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each event's score, in memory that does not grow with their number."""
    block = max(1 << 14, BLOCK_CELLS // 3**ansatz.n_qubits)
    parts = np.split(X, range(block, len(X), block))
    return np.concatenate([evaluator(ansatz, part).scores(weights) for part in parts])


class States:
    """One state per event, for many qubits or few events."""

    def __init__(self, ansatz: Ansatz, X: np.ndarray) -> None:
        self.ansatz, self.halves = ansatz, Monomials(X, 1)
        self.phases = _phases(ansatz.n_qubits)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return self._each_block(weights, lambda *_: None)

    def square_loss(self, targets: np.ndarray, shares: np.ndarray) -> Loss:
        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            parts = {}

            def go_back(rows: slice, final: np.ndarray, values: np.ndarray) -> None:
                slopes = 2 * shares[rows] * (values - targets[rows])
                duals = np.outer(slopes, self.ansatz.outcomes) * final.conj()
                parts[rows.start] = gradient(final, duals, weights, self.ansatz.slots)

            errors = self._each_block(weights, go_back) - targets
            # A fixed order of summing keeps the result the same with any number of threads.
            return shares @ errors**2, np.sum([parts[first] for first in sorted(parts)], axis=0)

        return loss

    def _each_block(
        self, weights: np.ndarray, then: Callable[[slice, np.ndarray, np.ndarray], None]
    ) -> np.ndarray:
        high, low = self.halves.high.T, self.halves.low.T
        values, size = np.empty(len(low)), len(self.phases)

        def fill(rows: slice) -> None:
            states = (high[rows, :, None] * low[rows, None]).reshape(-1, size) * self.phases
            final = evolve(np.ascontiguousarray(states), weights, self.ansatz.slots)
            values[rows] = np.vecdot(final, final * self.ansatz.outcomes).real
            then(rows, final, values[rows])

        cost = len(low) * size * weights.size // 10
        in_blocks(fill, len(low), max(LANES, (1 << 15) // size), cost)
        return values


class Polynomial:
    """The layers do not depend on the event, so they fold into one observable, O = U† Z U.

    The score <x|O|x> is then a polynomial with three terms a qubit: cos², cos sin and sin².
    """

    def __init__(self, ansatz: Ansatz, X: np.ndarray) -> None:
        self.ansatz, self.X, self.terms = ansatz, X, Monomials(X, 2)
        self.basis = np.diag(_phases(ansatz.n_qubits))
        self.term_of_entry = _product_index(ansatz.n_qubits, 1)
        self.signs = np.repeat(ansatz.outcomes, 2)  # for real and imaginary parts, side by side

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return self.terms.values(self._fold(weights)[0])

    def square_loss(self, targets: np.ndarray, shares: np.ndarray) -> Loss:
        in_coefficients = self._loss_in_coefficients(targets, shares)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients, columns, measured = self._fold(weights)
            value, slopes = in_coefficients(coefficients)
            duals = (slopes[self.term_of_entry] @ measured).view(complex).conj()
            return value, gradient(columns, duals, weights, self.ansatz.slots)

        return loss

    def _fold(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The polynomial's coefficients, the columns of U, and those of Z U as real vectors."""
        columns = evolve(self.basis, weights, self.ansatz.slots)
        measured = columns.view(float) * self.signs
        observable = measured @ columns.view(float).T
        return np.bincount(self.term_of_entry.ravel(), observable.ravel()), columns, measured

    def _loss_in_coefficients(self, targets: np.ndarray, shares: np.ndarray) -> Loss:
        if self.ansatz.n_qubits > MAX_MOMENT_QUBITS:

            def from_events(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
                errors = self.terms.values(coefficients) - targets
                return shares @ errors**2, self.terms.sums(2 * shares * errors)

            return from_events

        # The loss is quadratic in the coefficients. Given its moments, it needs no events.
        moments = Monomials(self.X, 4).sums(shares)[_product_index(self.ansatz.n_qubits, 2)]
        linear, constant = self.terms.sums(shares * targets), shares @ targets**2

        def from_moments(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            half = moments @ coefficients - linear
            return coefficients @ (half - linear) + constant, 2 * half

        return from_moments


class Monomials:
    """Every product over the qubits of cos(x/2)^(degree - k) sin(x/2)^k, for each event.

    A product's index has the digits k. It is kept as two factors, of half the qubits each.
    """

    def __init__(self, X: np.ndarray, degree: int) -> None:
        halved = np.ascontiguousarray(X.T) / 2
        cos, sin = np.cos(halved), np.sin(halved)
        powers = np.ones((degree + 1, *halved.shape))
        for k in range(degree):
            powers[: k + 1] *= cos
            powers[k + 1 :] *= sin

        def product(qubits: range) -> np.ndarray:
            table = np.ones((1, len(X)))
            for qubit in qubits:
                table = (powers[:, qubit, None] * table).reshape(-1, len(X))
            return table

        middle = X.shape[1] // 2
        self.low, self.high = product(range(middle)), product(range(middle, X.shape[1]))

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        """The polynomial with these coefficients, at each event."""
        partial = coefficients.reshape(len(self.high), -1).T @ self.high
        return np.asarray(np.einsum("te,te->e", partial, self.low))

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Each monomial's weighted sum over the events."""
        return (self.high @ (self.low * weights).T).ravel()


def _phases(n_qubits: int) -> np.ndarray:
    return np.array([1, -1j, -1, 1j])[np.bitwise_count(np.arange(2**n_qubits)) % 4]


@cache
def _product_index(n_qubits: int, degree: int) -> np.ndarray:
    """For two monomials of this degree, the index of their product. Their digits add."""
    digits = np.indices((degree + 1,) * n_qubits).reshape(n_qubits, -1)
    rebased = np.ravel_multi_index(tuple(digits), (2 * degree + 1,) * n_qubits)
    return np.add.outer(rebased, rebased)
