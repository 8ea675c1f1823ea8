"""What notebook 10 measures of a circuit, and the variants that it compares the circuit with."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from hepqml import study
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


def conclusion(paired: pd.DataFrame, control: str, losses: pd.DataFrame, more: list[str]) -> str:
    """Judge the circuit against the classical `control`, and list the evidence."""
    against = paired[paired.second == control]
    ahead, behind, _ = study.tally(against)
    verdict = f"The circuit cannot be told apart from the {control}, so it shows no gain here."
    if ahead:
        winner = against["first"][against.low > 0].iloc[0]
        verdict = f"The {winner} does better than the {control} here, when it is simulated exactly."
    elif behind == len(against):
        verdict = f"The circuit does worse than the {control} here."
    lines = [
        f"The {row.first} is {study.standing(row)} the {row.second}: {study.interval(row)}."
        for row in paired.itertuples()
    ]
    lost = "; ".join(losses["first"][losses.high < 0])
    noise = f"In the smaller study of noise, the AUC is clearly lower with: {lost}."
    if not lost:
        noise = "In the smaller study of noise, no loss of AUC is beyond its uncertainty."
    return (
        f"**{verdict}** The {control} is the classical control, with a Gaussian kernel, and the ZZ "
        "map is the circuit of Schuhmacher et al. The measure is the area under the ROC curve "
        "(AUC), for which 0.5 is chance and 1 is perfect. These are its differences, with 95% "
        "intervals:\n\n"
        f"{study.bullets(lines)}\n\n{' '.join(more)} {noise}"
    )
