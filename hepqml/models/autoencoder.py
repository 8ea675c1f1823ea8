"""The quantum autoencoder of Romero, Olson and Aspuru-Guzik (arXiv:1612.02806), as a detector."""

from dataclasses import dataclass
from itertools import count, product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from hepqml._support.validation import require_angles, require_between, require_whole
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.base import Detector
from hepqml.quantum.expectation import trainable
from hepqml.quantum.gates import Gate, GateList
from hepqml.quantum.program import Program
from hepqml.quantum.training import batch, train


@dataclass(eq=False, repr=False)
class QuantumAutoencoder(Detector):
    """A circuit that learns to compress background events into a few latent qubits.

    Each feature is an angle, and turns one qubit about y. The encoder is trained to leave all but
    the latent qubits in the state |0>. These others are the trash, and an event is anomalous if it
    leaves them in another state. A layer of the encoder turns each qubit about y, and then
    partly swaps each trash qubit with each latent one.

    Parameters
    ----------
    n_latent : int
        The number of latent qubits, which must be less than the number of features.
    random_state : int, optional
        Seeds the first weights and the batches.
    n_layers : int
        The number of layers.
    learning_rate : float
        The size of a step of Adam.
    max_iter : int
        The number of steps, each on a batch of 256 events.
    check_angles : bool
        Whether to refuse features that spread over many turns, as values in GeV would.

    Attributes
    ----------
    weights_ : array
        The angles of the encoder, with one row for each layer.
    loss_curve_ : array
        The mean anomaly score of each step's batch, before that step.

    Examples
    --------
    >>> background = np.random.default_rng(0).normal(0, 0.2, (500, 3))
    >>> detector = QuantumAutoencoder(random_state=0).fit(background)
    >>> detector.anomaly_score([[0, 0, 0], [2.5, 2.5, 2.5]]).round()
    array([0., 1.])
    """

    n_latent: int = 1
    random_state: Any = None
    n_layers: int = 2
    learning_rate: float = 0.03
    max_iter: int = 200
    check_angles: bool = True

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train on background events, with `sample_weight` or their own. `y` is ignored."""
        require_whole(0, n_latent=self.n_latent)
        require_whole(1, n_layers=self.n_layers, max_iter=self.max_iter)
        require_between(0, np.inf, learning_rate=self.learning_rate)
        angles, weights = self._training_values(X, sample_weight)
        if self.n_latent >= angles.shape[1]:
            raise InputError(
                f"n_latent must be less than the number of features (n_features={angles.shape[1]})"
            )
        if self.check_angles:
            require_angles(angles, getattr(self, "feature_names_in_", None))
        rng = np.random.default_rng(self.random_state)
        n = angles.shape[1]
        start = rng.normal(0, 0.01, (self.n_layers, n + self.n_latent * (n - self.n_latent)))
        start[0, :n] -= np.angle(weights @ np.exp(1j * angles))  # the mean event starts at |0...0>
        program, outcomes = _encoder(n, self.n_latent, self.n_layers)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            rows, fractions = batch(weights, rng)
            factors = np.c_[fractions, 0 * fractions]
            scores, slope = program.expectations(angles[rows], point, outcomes, factors)
            return fractions @ scores, slope

        self.weights_, self.loss_curve_ = train(loss, start, self.learning_rate, self.max_iter)
        self.n_latent_, self.n_iter_ = self.n_latent, self.max_iter
        return self

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """Return the probability that not all the trash qubits are measured as 0."""
        check_is_fitted(self, "weights_")
        program, outcomes = _encoder(self.n_features_in_, self.n_latent_, len(self.weights_))
        return program.expectations(self._features(X), self.weights_, outcomes)[0]


def _encoder(n: int, n_latent: int, layers: int) -> tuple[Program, np.ndarray]:
    """Return the program, and the score of each basis state. The first qubits are the latent.

    Fixed CNOTs would strand the training in local minima. A partial swap (a Givens rotation)
    starts as the identity and moves variance to a latent qubit by degrees.
    """
    gates: list[Gate] = [("ry", (qubit,), (("x", qubit),)) for qubit in range(n)]
    trash, index = range(n_latent, n), count()
    for _ in range(layers):
        gates += [("ry", (qubit,), (("w", next(index)),)) for qubit in range(n)]
        for pair in product(trash, range(n_latent)):
            basis, angle = [("h", pair[:1], ()), ("cx", pair, ())], ("w", next(index))
            gates += [*basis, *(("ry", (qubit,), (angle,)) for qubit in pair), *basis[::-1]]
    program = trainable(GateList(n, n, tuple(gates), (0.0,) * next(index)), trash)
    return program, np.max([program.bits(qubit) for qubit in trash], axis=0)
