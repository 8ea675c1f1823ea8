"""Notebook 07: both papers' device runs, and what each of their handicaps costs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from qiskit.circuit import QuantumCircuit
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.hardware.backends import is_real
from hepqml.hardware.cost import Estimate
from hepqml.hardware.frontends import DeviceKernel, DeviceVQC
from hepqml.hardware.transpiling import layout
from hepqml.models.base import continuous_score
from hepqml.quantum.kernel import QuantumKernel
from hepqml.studies import vqc
from hepqml.studies.qsvc import FIXED_RBF_GAMMA, RBF_FIXED
from hepqml.studies.supervised import Task
from hepqml.studies.trials import Design

EXACT, SHOTS, NOISY, MITIGATED = "exact", "shots only", "noisy", "mitigated"
NOISY_VQC = "VQC, noisy"
# Tables 3 and 5 of Salgado and Felgueiras, for PCA.
PAPER_SVM, PAPER_RATE = {"C": [1000], "gamma": [0.001]}, 0.5


def provenance(backend: str) -> str:
    return f"measured on {backend}" if is_real(backend) else f"emulated: {backend}"


class Problem(NamedTuple):
    """One training set, with the held-out events as its own pipeline makes them into angles."""

    training: Events
    angles: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def scores(self, gram: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """Of an SVC, from the training matrix and that of some other events against it."""
        svc = SVC(kernel="precomputed").fit(gram, self.training.labels, self.training.weights)
        return np.asarray(svc.decision_function(unseen))


@dataclass(frozen=True)
class KernelStudy:
    design: Design
    kernel: QuantumKernel
    width: int
    n_train: int
    n_test: int

    def problems(self, per_class: int | None = None) -> Iterator[Problem]:
        for number in range(self.design.n_sets):
            training = self.design.training(number, per_class or self.n_train, self.width)
            yield Problem(training, *self.design.angles(training, self.width))

    def first(self, events: Events, per_class: int) -> np.ndarray:
        """The positions of so many of each class."""
        return np.concatenate([np.flatnonzero(events.labels == k)[:per_class] for k in (0, 1)])

    @property
    def test_rows(self) -> np.ndarray:
        return self.first(self.design.trial.tests["scrambled"], self.n_test)

    @property
    def test(self) -> Events:
        return self.design.trial.tests["scrambled"].take(self.test_rows)

    def calls(self) -> list[tuple[np.ndarray, ...]]:
        """The arguments of every matrix that the device must measure."""
        pairs = ((p.test[self.test_rows], p.angles) for p in self.problems())
        return [call for test, training in pairs for call in ((training,), (test, training))]

    def scores(self, device: DeviceKernel) -> dict[str, np.ndarray]:
        """By kernel, the test events' scores from each training set."""
        rng, raw = np.random.default_rng(self.design.seed), clone(device).set_params(mitigate=False)

        def sampled(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
            return drawn(self.kernel(X, Y), device.shots, rng, symmetric=X is Y)

        kernels = {
            RBF_FIXED: rbf,
            EXACT: self.kernel,
            SHOTS: sampled,
            NOISY: raw,
            MITIGATED: device,
        }
        problems, rows = list(self.problems()), self.test_rows
        return {
            name: np.array(
                [p.scores(k(p.angles, p.angles), k(p.test[rows], p.angles)) for p in problems]
            )
            for name, k in kernels.items()
        }

    def exact_scores(self, per_class: int) -> np.ndarray:
        """Those of all the held-out test events, after training on so many."""
        kernel = self.kernel
        return np.array(
            [p.scores(kernel(p.angles), kernel(p.test, p.angles)) for p in self.problems(per_class)]
        )

    def estimate(self, device: DeviceKernel) -> list[Estimate]:
        """A test matrix reuses the diagonal of its training matrix."""
        raw = clone(device).set_params(mitigate=False)
        return [raw.estimate(*call) for call in self.calls()]


def rbf(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    return np.asarray(rbf_kernel(X, Y, gamma=FIXED_RBF_GAMMA))


def drawn(chances: np.ndarray, shots: int, rng: np.random.Generator, symmetric: bool) -> np.ndarray:
    """The frequencies of so many shots. A training matrix measures each pair once."""
    frequencies = rng.binomial(shots, np.clip(chances, 0, 1)) / shots
    return np.triu(frequencies) + np.triu(frequencies, 1).T if symmetric else frequencies


class Variational(NamedTuple):
    """One training sample's VQC, with the held-out events as its angles, and the SVM's scores."""

    model: Any
    validation: np.ndarray
    test: np.ndarray
    svm_scores: np.ndarray


def train_variational(task: Task, size: int, n_layers: int, seed: int) -> list[Variational]:
    """As the paper's section 7 has them, on every feature of this task."""
    width, trained = task.events.features.shape[1], []
    validation, test = (events.features.to_numpy() for events in (task.validation, task.test))
    grid = {"n_layers": [n_layers], "learning_rate": [PAPER_RATE]}
    tried = [*vqc.candidates(vqc.QUANTUM, [""], grid), *vqc.candidates(vqc.SVM, [""], PAPER_SVM)]
    for number in range(len(task.samples)):
        (scaler, model), svm = (vqc.train(task, c, size, width, number, seed) for c in tried)
        angles = scaler.transform(validation), scaler.transform(test)
        trained.append(Variational(model, *angles, continuous_score(svm, test)))
    return trained


def variational_scores(
    trained: Sequence[Variational], devices: Sequence[DeviceVQC]
) -> dict[str, np.ndarray]:
    pairs = list(zip(trained, devices, strict=True))
    return {
        vqc.SVM: np.array([t.svm_scores for t in trained]),
        vqc.QUANTUM: np.array([t.model.decision_function(t.test) for t in trained]),
        NOISY_VQC: np.array([device.decision_function(t.test) for t, device in pairs]),
    }


def costs(estimates: Mapping[tuple[str, str], Sequence[Estimate]]) -> pd.DataFrame:
    """By experiment and backend, the sum of these estimates."""
    rows = []
    for (name, backend), parts in estimates.items():
        circuits, _, jobs, seconds = np.sum(parts, axis=0).tolist()
        rows.append(
            (name, backend, int(circuits), parts[0].shots, int(jobs), seconds, seconds / 3600)
        )
    columns = ["experiment", "backend", "circuits", "shots", "jobs", "QPU seconds", "hours"]
    return pd.DataFrame(rows, columns=columns)


def require_affordable(table: pd.DataFrame, budget: float | None) -> None:
    """The whole notebook must fit, before any part of it is sent."""
    seconds = table["QPU seconds"][table.backend.map(is_real)].sum()
    if seconds > (budget or 0):
        given = "none is given" if budget is None else f"it is {budget:,.0f}"
        fitting = f" About {budget / seconds:.2%} of the shots would fit." if budget else ""
        raise InputError(
            f"the real device's runs need a budget of {np.ceil(seconds):,.0f} QPU seconds, and "
            f"{given}. Nothing was submitted.{fitting}"
        )


def circuit_summary(circuits: Mapping[tuple[str, str], QuantumCircuit]) -> pd.DataFrame:
    def is_pair(instruction: Any) -> bool:
        return instruction.name != "barrier" and len(instruction.qubits) == 2

    return pd.DataFrame(
        {
            "experiment": name,
            "backend": backend,
            "qubits": " ".join(map(str, layout(circuit))),
            "depth": circuit.depth(),
            "two-qubit gates": sum(map(is_pair, circuit.data)),
            "their depth": circuit.depth(is_pair),
        }
        for (name, backend), circuit in circuits.items()
    )


def kernel_errors(exact: np.ndarray, device: DeviceKernel, angles: np.ndarray) -> pd.DataFrame:
    """How far the measured training matrix lies from the exact one, off its diagonal."""
    modes = {"none": False, "the mean λ (G4)": True, "each event's λ (G2)": "per event"}
    matrices = {n: clone(device).set_params(mitigate=mode)(angles) for n, mode in modes.items()}
    upper = np.triu_indices(len(exact), 1)
    return pd.DataFrame(
        {
            "mitigation": name,
            "mean diagonal": K.diagonal().mean(),
            "mean error": abs(K - exact)[upper].mean(),
        }
        for name, K in matrices.items()
    )
