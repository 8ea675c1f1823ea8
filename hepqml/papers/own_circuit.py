"""What notebook 10 measures of a circuit, and the variants that it compares the circuit with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from hepqml.metrics import Geometry, Spectrum
from hepqml.models.qsvc import QSVC
from hepqml.quantum.circuit_kernel import CircuitKernel
from hepqml.quantum.gates import Angle, GateList

RESOLUTION = 0.1  # the shot noise that is allowed, as a fraction of the kernel's spread
TRAINING_ERROR = 0.0045  # g_tra, as in Appendix F of Schuhmacher et al.


class Bandwidth(TransformerMixin, BaseEstimator):
    """Multiplies every angle by `factor`. A smaller factor makes more events look alike."""

    def __init__(self, factor: float = 1.0) -> None:
        self.factor = factor

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.factor * np.asarray(X)


class AlignedQSVC(QSVC):
    """A `QSVC` that first trains its kernel on the same events, by target alignment."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.kernel = clone(self.kernel).fit(X, y, sample_weight)
        return super().fit(X, y, sample_weight)


def trainable(gates: GateList) -> GateList:
    """Return the circuit itself if it has weights, or else with a weight of 1 on each feature."""

    def scaled(angle: Angle) -> Angle:
        if not isinstance(angle, tuple):
            return angle
        return ("multiply", ("w", angle[1]), angle) if angle[0] == "x" else (*map(scaled, angle),)

    if gates.weights:
        return gates
    weighted = tuple((name, on, (*map(scaled, angles),)) for name, on, angles in gates.gates)
    return replace(gates, gates=weighted, weights=(1.0,) * gates.n_features)


def without_entanglement(gates: GateList) -> GateList | None:
    """Return the one-qubit gates, or None if they are all that there is, or miss some feature."""

    def features(angle: Angle) -> Iterator[int]:
        if isinstance(angle, tuple):
            yield from angle[1:] if angle[:1] == ("x",) else (i for a in angle for i in features(a))

    single = tuple(gate for gate in gates.gates if len(gate[1]) == 1)
    before, after = ({*features(tuple(g[2] for g in each))} for each in (gates.gates, single))
    return replace(gates, gates=single) if single != gates.gates and before == after else None


def concentration(gates: GateList, angles: np.ndarray) -> dict[str, float]:
    """Return the mean and the spread of the kernel, and the shots that resolve this spread."""
    values = CircuitKernel(gates)(angles)[np.triu_indices(len(angles), 1)]
    spread = max(values.std(), 1e-12)  # a constant kernel has only rounding errors
    shots = np.mean(values * (1 - values)) / (RESOLUTION * spread) ** 2  # binomial counts
    return {"qubits": gates.n_qubits, "mean": values.mean(), "spread": spread, "shots": shots}


def closest_classical(K: np.ndarray, angles: np.ndarray, gammas: Sequence[float]) -> dict[str, Any]:
    """Return the smallest geometric difference of K from an RBF or a Laplacian kernel."""
    found = {}
    for name, kernel in {"RBF": rbf_kernel, "Laplacian": laplacian_kernel}.items():
        for gamma in gammas:
            geometry = Geometry(K, Spectrum(kernel(angles, gamma=gamma)))
            if not np.isnan(penalty := geometry.regularization_for(TRAINING_ERROR)):
                found[f"{name}, γ = {gamma:g}"] = geometry.difference(penalty)
    closest = min(found, key=found.__getitem__, default=None)
    return {"closest classical kernel": closest, "g": found.get(closest or "", np.nan)}
