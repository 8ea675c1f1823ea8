"""A classifier's score for a fixed set of events, and the gradient of its square loss."""

from functools import cache
from typing import Any

import numpy as np
from scipy.linalg.blas import dsymv

from hepqml._support.memory import require_memory
from hepqml._support.threads import thread_count
from hepqml.errors import InputError
from hepqml.quantum.ansatz import Ansatz
from hepqml.quantum.gates import GateList
from hepqml.quantum.program import Program, compiled
from hepqml.quantum.tape import ON_EVENT, ON_WEIGHTS
from hepqml.quantum.training import Loss

MAX_QUBITS = 20
MAX_POLYNOMIAL_QUBITS = 10
MAX_MOMENT_QUBITS = 6  # the moments' matrix has 9^n entries
BLOCK = 512  # events, whose moments then stay in the cache
BLOCK_CELLS = 1 << 22  # 32 MB


def trainable(circuit: GateList, measured: range) -> Program:
    """Return the program for these qubits, unless it is too large."""
    program = compiled(circuit, measured, differentiable=True)
    if program.n_qubits > MAX_QUBITS:
        raise InputError(
            f"the score depends on {program.n_qubits} qubits, but a circuit can be trained with at "
            f"most {MAX_QUBITS}. Select some features first"
        )
    what = f"training on {program.n_qubits} qubits"
    require_memory(thread_count() * program.scratch_bytes, what, "Select some features first.")
    return program


def require_trainable(circuit: GateList) -> None:
    """Refuse a circuit whose score is the same for all events, or for all weights."""
    if not circuit.weights:
        raise InputError('the circuit has no weights to train, but only the features "x"')
    program = trainable(circuit, circuit.measured)
    used = [program.tape.rows[angle][4] for step in program.steps for _, angle in step.rotations]
    for kind, name in ((ON_EVENT, "feature"), (ON_WEIGHTS, "weight")):
        if not any(dependence & kind for dependence in used):
            raise InputError(
                f"the score is <Z> of qubit 0, but no {name} can affect that qubit. Add gates that "
                "connect it to the others, or give the number 0 to the qubit that is measured"
            )


def evaluator(ansatz: Ansatz | GateList, X: np.ndarray) -> "States":
    """Return the faster route. The costs are rough nanoseconds for one gradient."""
    if isinstance(ansatz, Ansatz) and (n := ansatz.n_qubits) <= MAX_POLYNOMIAL_QUBITS:
        each = 4 * trainable(ansatz.gate_list(), ansatz.measured).cost
        if 2**n * each + 8**n // 5 + len(X) * 3**n // 8 < len(X) * each:
            return Polynomial(ansatz, X)
    return States(ansatz, X)


def scores(ansatz: Ansatz | GateList, X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each event's score, in memory that does not grow with their number."""
    block = max(1 << 14, BLOCK_CELLS // 3**ansatz.n_qubits)
    parts = np.split(X, range(block, len(X), block))
    return np.concatenate([evaluator(ansatz, part).scores(weights) for part in parts])


class States:
    """One state for each event. This serves any circuit."""

    max_threads: int | None = None

    def __init__(self, ansatz: Ansatz | GateList, X: np.ndarray) -> None:
        self.X, self.program = X, trainable(ansatz.gate_list(), ansatz.measured)
        self.outcomes = 1 - 2 * np.mean([self.program.bits(q) for q in ansatz.measured], axis=0)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return self.program.expectations(self.X, weights, self.outcomes)[0]

    def square_loss(self, targets: np.ndarray, fractions: np.ndarray) -> Loss:
        """Return sum(fractions (score - targets)^2) as a function of the weights."""
        factors = 2 * np.c_[-fractions * targets, fractions]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            values, slope = self.program.expectations(self.X, weights, self.outcomes, factors)
            return fractions @ (values - targets) ** 2, slope

        return loss


class Polynomial(States):
    """The paper's layers do not depend on the event, so they fold into one observable, U† Z U.

    RX(x)|0> is cos(x/2) RX(0)|0> + sin(x/2) RX(pi)|0>. So it is enough to evolve the events whose
    angles are all 0 or pi. The score is then a polynomial in cos², cos sin and sin² of each qubit.
    """

    def __init__(self, ansatz: Ansatz, X: np.ndarray) -> None:
        super().__init__(ansatz, X)
        self.n_qubits, self.terms = ansatz.n_qubits, Monomials(X, 2)
        self.basis = np.pi * (np.arange(2**self.n_qubits)[:, None] >> np.arange(self.n_qubits) & 1)
        self.term_of_entry = _product_index(self.n_qubits, 1)
        if self.n_qubits <= MAX_MOMENT_QUBITS:
            self.max_threads = 1  # on such small matrices, NumPy's and SciPy's threads only compete
        self.signs = np.tile(self.outcomes, (len(self.basis), 2))

    def scores(self, weights: np.ndarray) -> np.ndarray:
        return self.terms.values(self._fold(weights)[0])

    def square_loss(self, targets: np.ndarray, fractions: np.ndarray) -> Loss:
        in_coefficients = self._loss_in_coefficients(targets, fractions)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients, columns, measured = self._fold(weights)
            value, slopes = in_coefficients(coefficients)
            by_column = slopes[self.term_of_entry].dot(measured).reshape(columns.shape)
            return value, self.program.gradient(self.basis, weights, columns, by_column)

        return loss

    def _fold(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The polynomial's coefficients, the columns of U, and those of Z U as real vectors."""
        columns = self.program.states(self.basis, weights)
        flat = columns.reshape(len(columns), -1)
        measured = flat * self.signs
        observable = measured.dot(flat.T)  # for small arrays, quicker than @
        return np.bincount(self.term_of_entry.ravel(), observable.ravel()), columns, measured

    def _loss_in_coefficients(self, targets: np.ndarray, fractions: np.ndarray) -> Loss:
        """Its slopes are doubled, since the coefficients are quadratic in the columns."""
        if self.n_qubits > MAX_MOMENT_QUBITS:

            def from_events(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
                errors = self.terms.values(coefficients) - targets
                return fractions @ errors**2, self.terms.sums(4 * fractions * errors)

            return from_events

        # The loss is quadratic in the coefficients. Given its moments, it needs no events.
        blocks = (slice(first, first + BLOCK) for first in range(0, len(self.X), BLOCK))
        sums: Any = sum(Monomials(self.X[rows], 4).sums(fractions[rows]) for rows in blocks)
        moments = sums[_product_index(self.n_qubits, 2)].T  # symmetric, and now in Fortran's order
        linear, constant = self.terms.sums(fractions * targets), fractions @ targets**2

        def from_moments(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = dsymv(4.0, moments, coefficients, -4.0, linear)  # it reads only one triangle
            return coefficients.dot(slopes) / 4 - coefficients.dot(linear) + constant, slopes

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
        partial = coefficients.reshape(len(self.high), -1).T.dot(self.high)
        return np.asarray(np.einsum("te,te->e", partial, self.low))

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Each monomial's weighted sum over the events."""
        return (self.high @ (self.low * weights).T).ravel()


@cache
def _product_index(n_qubits: int, degree: int) -> np.ndarray:
    """For two monomials of this degree, the index of their product. Their digits add."""
    digits = np.indices((degree + 1,) * n_qubits).reshape(n_qubits, -1)
    rebased = np.ravel_multi_index(tuple(digits), (2 * degree + 1,) * n_qubits)
    return np.add.outer(rebased, rebased)
