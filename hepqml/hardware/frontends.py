"""The kernel and the variational classifier, measured on a device or on its emulation."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2
from sklearn.base import BaseEstimator, clone

from hepqml._support.validation import require_between
from hepqml.errors import InputError
from hepqml.hardware import mitigation
from hepqml.hardware.backends import is_real
from hepqml.hardware.cost import Budget, Estimate
from hepqml.hardware.device import Device
from hepqml.hardware.experiments import Experiment, Overlap, Score
from hepqml.quantum.kernel import QuantumKernel

MAX_CIRCUITS = 5_000_000  # in one call: a day of device time at 50 shots
TIMEOUT = 3600


@dataclass
class Memory:
    """What copies of one object share: the runs so far, and the seconds spent on them."""

    devices: dict[str, Device] = field(default_factory=dict)
    budgets: dict[bool, Budget] = field(default_factory=dict)  # for real devices, and for fake


class OnDevice(BaseEstimator):
    backend: str | BackendV2
    shots: int
    budget: float | Budget | None
    store: str | Path | None
    random_state: int | None
    qubits: Sequence[int] | None
    emulate: bool
    timeout: float

    @property
    def _memory(self) -> Memory:
        if not hasattr(self, "_shared"):
            self._shared = Memory()
        return self._shared

    def _device(self, experiment: Experiment) -> Device:
        if self.timeout != 0:
            require_between(0, np.inf, timeout=self.timeout)
        settings = self.shots, self.store, self.random_state, self.qubits, self.emulate
        backend = self.backend if isinstance(self.backend, str) else id(self.backend)
        key, devices = repr((experiment.description(), backend, settings)), self._memory.devices
        if key not in devices:
            devices[key] = Device(experiment, self.backend, *settings)
        return devices[key]

    def _budget(self) -> Budget | None:
        if self.budget is None or isinstance(self.budget, Budget):
            return self.budget
        budget = self._memory.budgets.setdefault(is_real(self.backend), Budget(0))
        budget.seconds = self.budget
        return budget

    def __sklearn_clone__(self) -> Self:
        """A clone neither pays again for what this one has run, nor gets a budget of its own."""
        twin = copy(self)
        twin.__dict__.update(vars(self), _shared=self._memory)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A real backend's object holds the account's token, so only its name is kept."""
        state = {key: value for key, value in super().__getstate__().items() if key != "_shared"}
        if isinstance(self.backend, IBMBackend | FakeBackendV2):
            state["backend"] = self.backend.name
        return state | {"budget": None, "store": self.store and str(self.store)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """No file, and no copy in another process, brings the right to spend."""
        super().__setstate__(state | {"budget": None})


class DeviceKernel(OnDevice):
    """A `QuantumKernel` estimated from shots. It is called in the same way, and works in `QSVC`.

    Parameters
    ----------
    backend : a name such as "fake_cairo" or "ibm_fez", or a Qiskit backend.
    shots : per pair of events.
    mitigate : True applies G3 with the mean survival probability of the training events (G4), and
        "per event" with each one's own. The training matrix is then made positive semi-definite.
        False gives the raw frequencies.
    random_state : seeds the shots of a fake backend.
    budget : the QPU seconds that this object and its clones may submit in all. A real device
        needs one.
    store : the folder of jobs and counts. For a real device it is by default in the user's data.
    qubits : the device's qubits to use, in order; by default its best chain.
    emulate : False takes a fake backend through the runtime's Sampler and Aer, which is slower.
    timeout : the seconds to wait for jobs. A later call finds them again.
    """

    def __init__(
        self,
        kernel: QuantumKernel,
        backend: str | BackendV2 = "fake_cairo",
        shots: int = 10_000,
        mitigate: bool | Literal["per event"] = True,
        random_state: int | None = None,
        budget: float | Budget | None = None,
        store: str | Path | None = None,
        qubits: Sequence[int] | None = None,
        emulate: bool = True,
        timeout: float = TIMEOUT,
    ) -> None:
        self.kernel = kernel
        self.backend = backend
        self.shots = shots
        self.mitigate = mitigate
        self.random_state = random_state
        self.budget = budget
        self.store = store
        self.qubits = qubits
        self.emulate = emulate
        self.timeout = timeout

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """Submit what is missing, wait, and return the matrix. Y holds the training events."""
        return self._matrix(*self._pairs(X, Y))

    def estimate(self, X: ArrayLike, Y: ArrayLike | None = None) -> Estimate:
        """What the same call would still cost. It submits nothing, and needs no account."""
        device, pairs = self._pairs(X, Y)
        return device.estimate(pairs.rows)

    def submit(self, X: ArrayLike, Y: ArrayLike | None = None) -> list[str]:
        """Send the jobs without waiting, and return the ids of those under way."""
        device, pairs = self._pairs(X, Y)
        return [str(job.id) for job in device.submit(pairs.rows, self._budget())]

    def expected(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        """The raw frequencies that endless shots would give on a fake backend."""
        device, pairs = self._pairs(X, Y)
        return pairs.unpack(device.expectations(pairs.rows))[0]

    def circuit(self, n_features: int) -> QuantumCircuit:
        """The overlap circuit as the device runs it."""
        return self._device(Overlap(self.kernel.feature_map(n_features))).circuit

    def couplings(self, n_features: int) -> list[tuple[int, int]]:
        """The pairs of the device's qubits that share a gate."""
        target = self._device(Overlap(self.kernel.feature_map(n_features))).backend.target
        return sorted(at for at in target.qargs or () if at and len(at) == 2)

    def weighted_sums(self, X: ArrayLike, Y: ArrayLike, coefficients: np.ndarray) -> np.ndarray:
        """`self(X, Y) @ coefficients`, without paying for the columns whose coefficient is 0."""
        used = np.flatnonzero(coefficients)
        return np.asarray(self._matrix(*self._pairs(X, Y, used)) @ coefficients[used])

    def _pairs(
        self, X: ArrayLike, Y: ArrayLike | None, columns: np.ndarray | None = None
    ) -> tuple[Device, "Pairs"]:
        if not isinstance(self.kernel, QuantumKernel):
            raise InputError(f"DeviceKernel needs a QuantumKernel, not {self.kernel!r}")
        if self.mitigate not in (True, False, "per event"):
            raise InputError(f'mitigate must be True, False or "per event", not {self.mitigate!r}')
        feature_map, left, right = self.kernel._checked(X, X if Y is None else Y)
        pairs = Pairs(left, right, columns, with_diagonal=bool(self.mitigate))
        return self._device(Overlap(feature_map)), pairs

    def _matrix(self, device: Device, pairs: "Pairs") -> np.ndarray:
        raw, diagonal = pairs.unpack(device.collect(pairs.rows, self._budget(), self.timeout))
        if not self.mitigate:
            return raw[:, pairs.columns] if pairs.symmetric else raw
        n_qubits = pairs.rows.shape[1] // 2
        own = mitigation.survival(diagonal, n_qubits, self.shots)
        if self.mitigate != "per event":
            own = np.full_like(own, own.mean())  # G4
        if pairs.symmetric:
            return mitigation.repaired(mitigation.mitigated(raw, own, own, n_qubits))[
                :, pairs.columns
            ]
        return mitigation.mitigated(raw, own.mean(), own[pairs.columns], n_qubits)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_params(kernel=clone(self.kernel))  # type: ignore[no-any-return]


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
        """The matrix, and K(y, y) of each training event."""
        matrix, count = np.empty(self.shape), len(self.places[0])
        matrix[self.places] = values[:count]
        if not self.symmetric:
            return matrix, values[count:]
        matrix.T[self.places] = values
        return matrix, matrix.diagonal()


class DeviceVQC(OnDevice):
    """A fitted `VQC` whose score is estimated from shots. The rest is as in `DeviceKernel`."""

    def __init__(
        self,
        vqc: Any,
        backend: str | BackendV2 = "fake_belem",
        shots: int = 20_000,
        budget: float | Budget | None = None,
        store: str | Path | None = None,
        random_state: int | None = None,
        qubits: Sequence[int] | None = None,
        emulate: bool = True,
        timeout: float = TIMEOUT,
    ) -> None:
        self.vqc = vqc
        self.backend = backend
        self.shots = shots
        self.budget = budget
        self.store = store
        self.random_state = random_state
        self.qubits = qubits
        self.emulate = emulate
        self.timeout = timeout

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Does nothing, for the VQC comes fitted. A scikit-learn pipeline asks for it."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.vqc, "weights_")

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.asarray(self.vqc.feature_names_in_)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        return self._score().collect(self._rows(X), self._budget(), self.timeout)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return np.asarray(self.vqc.classes_[(self.decision_function(X) > 0).astype(int)])

    def estimate(self, X: ArrayLike) -> Estimate:
        return self._score().estimate(self._rows(X))

    def submit(self, X: ArrayLike) -> list[str]:
        return [str(job.id) for job in self._score().submit(self._rows(X), self._budget())]

    def expected(self, X: ArrayLike) -> np.ndarray:
        return self._score().expectations(self._rows(X))

    def circuit(self) -> QuantumCircuit:
        return self._score().circuit

    def _score(self) -> Device:
        if not hasattr(self.vqc, "weights_") or not hasattr(self.vqc, "ansatz_"):
            raise InputError(f"DeviceVQC needs a VQC that is fitted, not {self.vqc!r}")
        return self._device(Score(self.vqc.ansatz_, np.asarray(self.vqc.weights_)))

    def _rows(self, X: ArrayLike) -> np.ndarray:
        rows: np.ndarray = self.vqc._features(X)
        require_few(len(rows))
        return rows


def require_few(circuits: int) -> None:
    if circuits > MAX_CIRCUITS:
        raise InputError(f"this needs {circuits:,} circuits, and one call takes {MAX_CIRCUITS:,}")
