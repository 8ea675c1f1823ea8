"""The kernel and the variational classifier, measured on a device or on its emulation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2
from sklearn.base import BaseEstimator, clone

from hepqml._support.validation import finite_matrix, require_one_of
from hepqml.errors import InputError
from hepqml.hardware import mitigation
from hepqml.hardware.backends import is_real
from hepqml.hardware.cost import Budget, Estimate
from hepqml.hardware.device import Settings
from hepqml.hardware.experiments import Experiment, Overlap, Score
from hepqml.hardware.real import RealDevice
from hepqml.hardware.simulated import SimulatedDevice
from hepqml.quantum.circuit_kernel import CircuitKernel
from hepqml.quantum.gates import GateList, is_circuit
from hepqml.quantum.kernel import fidelity_circuit
from hepqml.quantum.program import gate_angles, require_finite

MAX_CIRCUITS = 5_000_000  # in one call: a day of device time at 50 shots
TIMEOUT = 3600
Device = RealDevice | SimulatedDevice


class OnDevice(BaseEstimator):
    """What `DeviceKernel` and `DeviceVQC` have in common."""

    backend: str | BackendV2
    budget: float | Budget | None
    store: str | Path | None

    @cached_property
    def _shared(self) -> dict[object, Any]:
        """The devices and the budgets, which this object shares with its clones."""
        return {}

    def _device(self, experiment: Experiment) -> Device:
        settings = Settings.checked(**self.get_params(deep=False))
        backend = self.backend if isinstance(self.backend, str) else id(self.backend)
        if (key := repr((experiment.description(), backend, settings))) not in self._shared:
            kind = RealDevice if is_real(self.backend) else SimulatedDevice
            self._shared[key] = kind(experiment, self.backend, settings)
        return cast(Device, self._shared[key])

    def _budget(self) -> Budget | None:
        if self.budget is None or isinstance(self.budget, Budget):
            return self.budget
        # A rehearsal on a fake backend must not use up the real device's budget.
        budget: Budget = self._shared.setdefault(is_real(self.backend), Budget(0))
        budget.seconds = self.budget
        return budget

    def __sklearn_clone__(self) -> Self:
        """Make a clone that shares this object's finished runs and its budget."""
        other = copy(self)
        other.__dict__.update(vars(self), _shared=self._shared)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A real backend's object holds the account's token, so only its name is kept."""
        state = {key: value for key, value in super().__getstate__().items() if key != "_shared"}
        if isinstance(self.backend, IBMBackend | FakeBackendV2):
            state["backend"] = self.backend.name
        return state | {"budget": None, "store": self.store and str(self.store)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Drop the budget, so that no file and no copy in another process can spend it."""
        super().__setstate__(state | {"budget": None})


@dataclass(eq=False, repr=False)
class DeviceKernel(OnDevice):
    """A quantum kernel that is measured on a device. It is called like one, and works in `QSVC`.

    Parameters
    ----------
    kernel : QuantumKernel, CircuitKernel or circuit
        The kernel whose circuit is run. Its own `shots` are not used.
    backend : str or Qiskit backend
        A name such as "fake_cairo", which is emulated, or "ibm_fez", which is a real device.
    shots : int
        How often the circuit of each pair of events is run.
    mitigate : bool or "per event"
        True corrects the noise with the mean survival probability of the training events
        (Schuhmacher et al., G3 and G4), and "per event" with each one's own. The training matrix
        is then made positive semi-definite. False gives the raw frequencies.
    random_state : int, optional
        Seeds the shots of a fake backend.
    budget : float or Budget, optional
        The most QPU seconds that this object and its clones may be billed for, in all. A real
        device needs one.
    store : path, optional
        The folder of jobs and counts. For a real device it is by default in your data folder.
    qubits : list of int, optional
        The device's qubits to use, in order. By default the transpiler chooses the best.
    emulate : bool
        False runs a fake backend through the runtime's Sampler and Aer, which is slower.
    timeout : float
        The seconds to wait for a real device's jobs. A later call finds them again.
    plan : str, optional
        The IBM plan to bill, such as "pay-as-you-go". A paid plan is used only if it is named
        here or in your saved account.
    private : bool
        True makes IBM delete a job's angles once it has run, and its result once it is read.

    Examples
    --------
    >>> import hepqml
    >>> kernel = DeviceKernel(hepqml.QuantumKernel(), "fake_belem", shots=1000, random_state=0)
    >>> X = [[0.1, 0.5], [0.3, -1.0], [2.0, 0.7]]
    >>> kernel.estimate(X).circuits
    6
    >>> bool(abs(kernel(X) - hepqml.QuantumKernel()(X)).max() < 0.1)
    True
    """

    kernel: Any
    backend: str | BackendV2 = "fake_cairo"
    shots: int = 10_000
    mitigate: bool | Literal["per event"] = True
    random_state: int | None = None
    budget: float | Budget | None = None
    store: str | Path | None = None
    qubits: Sequence[int] | None = None
    emulate: bool = True
    timeout: float = TIMEOUT
    plan: str | None = None
    private: bool = False

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Submit what is missing, wait, and return the matrix. Y holds the training events."""
        return self._matrix(*self._pairs(X, Y))

    def estimate(self, X: ArrayLike, Y: ArrayLike | None = None) -> Estimate:
        """Return what the same call would still cost, and on which plan. Nothing is submitted.

        Without a saved account, it assumes a typical device and names no plan.
        """
        device, pairs = self._pairs(X, Y)
        return device.estimate(pairs.rows)

    def submit(self, X: ArrayLike, Y: ArrayLike | None = None) -> list[str]:
        """Send the jobs without waiting, and return the ids of those under way."""
        device, pairs = self._pairs(X, Y)
        return [str(job.id) for job in device.submit(pairs.rows, self._budget())]

    def expected(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Return the raw frequencies that infinitely many shots would give on a fake backend."""
        device, pairs = self._pairs(X, Y)
        return pairs.unpack(device.expectations(pairs.rows))[0]

    def circuit(self, n_features: int) -> QuantumCircuit:
        """Return the overlap circuit as the device runs it."""
        return self._overlap(n_features).circuit

    def couplings(self, n_features: int) -> list[tuple[int, int]]:
        """Return the pairs of the device's qubits that share a gate."""
        target = self._overlap(n_features).backend.target
        return sorted(at for at in target.qargs or () if at and len(at) == 2)

    def usage(self, n_features: int) -> pd.DataFrame:
        """List this kernel's jobs, with how each ended and the QPU seconds that it was billed."""
        return self._overlap(n_features).usage()

    def bandwidths(self, X: np.ndarray) -> np.ndarray:
        """Return about how many radians a gate turns for one unit of each column."""
        self._overlap(X.shape[1])  # refuses a kernel that has no circuit
        return np.asarray(self._fidelity().bandwidths(X))

    def weighted_sums(self, X: ArrayLike, Y: ArrayLike, coefficients: np.ndarray) -> np.ndarray:
        """Return `self(X, Y) @ coefficients`, without paying for columns whose coefficient is 0."""
        if type(self).__call__ is not DeviceKernel.__call__:
            return np.asarray(self(X, Y) @ coefficients)
        used = np.flatnonzero(coefficients)
        return np.asarray(self._matrix(*self._pairs(X, Y, used)) @ coefficients[used])

    def _fidelity(self) -> Any:
        return CircuitKernel(self.kernel) if is_circuit(self.kernel) else self.kernel

    def _overlap(self, n_features: int) -> Device:
        return self._device(Overlap(fidelity_circuit(self._fidelity(), n_features)))

    def _pairs(
        self, X: ArrayLike, Y: ArrayLike | None, columns: np.ndarray | None = None
    ) -> tuple[Device, "Pairs"]:
        require_one_of((True, False, "per event"), mitigate=self.mitigate)
        device = self._overlap(finite_matrix(X).shape[1])
        circuit, left, right = self._fidelity()._checked(X, Y)
        if isinstance(circuit, GateList):  # the paper's angles are finite if the features are
            require_finite(gate_angles(circuit, np.vstack([left, right])).sum())
        return device, Pairs(left, right, columns, with_diagonal=bool(self.mitigate))

    def _matrix(self, device: Device, pairs: "Pairs") -> np.ndarray:
        raw, diagonal = pairs.unpack(device.collect(pairs.rows, self._budget(), self.timeout))
        if not self.mitigate:
            return raw[:, pairs.columns] if pairs.symmetric else raw
        n_qubits = len(device.experiment.outcomes()[0])
        own = mitigation.survival(diagonal, n_qubits, self.shots)
        if self.mitigate != "per event":
            own = np.full_like(own, own.mean())  # G4
        if pairs.symmetric:
            matrix = mitigation.repaired(mitigation.mitigated(raw, own, own, n_qubits))
            return matrix[:, pairs.columns]
        return mitigation.mitigated(raw, own.mean(), own[pairs.columns], n_qubits)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_params(kernel=clone(self.kernel, safe=False))  # type: ignore[no-any-return]


class Pairs:
    """The circuits of one matrix: a triangle if X is Y, or else a rectangle and Y's diagonal."""

    def __init__(
        self, X: np.ndarray, Y: np.ndarray, columns: np.ndarray | None, with_diagonal: bool
    ) -> None:
        self.symmetric = np.array_equal(X, Y)
        self.columns = np.arange(len(Y)) if columns is None else columns
        self.shape = len(X), len(Y) if self.symmetric else len(self.columns)
        require_few(len(X) * (len(X) + 1) // 2 if self.symmetric else len(X) * len(self.columns))
        self.places = (
            np.triu_indices(len(X))
            if self.symmetric
            else tuple(np.indices(self.shape).reshape(2, -1))
        )
        others = Y if self.symmetric else Y[self.columns]
        self.rows = np.hstack([X[self.places[0]], others[self.places[1]]])
        if with_diagonal and not self.symmetric:
            self.rows = np.vstack([self.rows, np.hstack([Y, Y])])

    def unpack(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix, and K(y, y) of each training event."""
        matrix, count = np.empty(self.shape), len(self.places[0])
        matrix[self.places] = values[:count]
        if not self.symmetric:
            return matrix, values[count:]
        matrix.T[self.places] = values
        return matrix, matrix.diagonal()


@dataclass(eq=False, repr=False)
class DeviceVQC(OnDevice):
    """A fitted `VQC` whose scores are measured on a device.

    Parameters
    ----------
    vqc : VQC
        The fitted classifier, with the paper's circuit or your own.
    shots : int
        How often each event's circuit is run.
    backend, budget, store, random_state, qubits, emulate, timeout, plan, private
        As in `DeviceKernel`.
    """

    vqc: Any
    backend: str | BackendV2 = "fake_belem"
    shots: int = 20_000
    budget: float | Budget | None = None
    store: str | Path | None = None
    random_state: int | None = None
    qubits: Sequence[int] | None = None
    emulate: bool = True
    timeout: float = TIMEOUT
    plan: str | None = None
    private: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Do nothing, because the VQC is already fitted. A scikit-learn pipeline needs this."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.vqc, "weights_")

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.asarray(self.vqc.feature_names_in_)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Submit what is missing, wait, and return each event's measured score."""
        return self._score().collect(self._rows(X), self._budget(), self.timeout)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each event's class, by the sign of its measured score."""
        return np.asarray(self.vqc.classes_[(self.decision_function(X) > 0).astype(int)])

    def estimate(self, X: ArrayLike) -> Estimate:
        """Return what scoring these events would still cost. Nothing is submitted."""
        return self._score().estimate(self._rows(X))

    def submit(self, X: ArrayLike) -> list[str]:
        """Send the jobs without waiting, and return the ids of those under way."""
        return [str(job.id) for job in self._score().submit(self._rows(X), self._budget())]

    def expected(self, X: ArrayLike) -> np.ndarray:
        """Return the scores that infinitely many shots would give on a fake backend."""
        return self._score().expectations(self._rows(X))

    def circuit(self) -> QuantumCircuit:
        """Return the classifier's circuit as the device runs it."""
        return self._score().circuit

    def usage(self) -> pd.DataFrame:
        """List this model's jobs, with how each ended and the QPU seconds that it was billed."""
        return self._score().usage()

    def _score(self) -> Device:
        if not hasattr(self.vqc, "weights_") or not hasattr(self.vqc, "ansatz_"):
            raise InputError(f"DeviceVQC needs a VQC that is fitted, not {self.vqc!r}")
        kind: Any = type(self.vqc)
        base = next((each for each in kind.__mro__[::-1] if "ansatz_" in vars(each)), None)
        if base is None or kind.decision_function is not base.decision_function:
            raise InputError(
                f"{kind.__name__} has a decision_function of its own, which a device cannot "
                "run. To run another circuit, use VQC(circuit=...)"
            )
        return self._device(Score(self.vqc.ansatz_, np.asarray(self.vqc.weights_)))

    def _rows(self, X: ArrayLike) -> np.ndarray:
        rows: np.ndarray = self.vqc._features(X)
        require_few(len(rows))
        if isinstance(circuit := self.vqc.ansatz_, GateList):
            require_finite(gate_angles(circuit.with_weights(self.vqc.weights_), rows).sum())
        return rows


def require_few(circuits: int) -> None:
    if circuits > MAX_CIRCUITS:
        raise InputError(f"this needs {circuits:,} circuits, and one call takes {MAX_CIRCUITS:,}")
