"""What a run costs in device time, and how it is divided into jobs."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from threading import Lock
from typing import NamedTuple, Self

from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2

from hepqml.errors import InputError

# From IBM's guides "Job limits" and "Estimate job run time".
MAX_EXECUTIONS, MAX_CONTROL_INSTRUCTIONS = 10_000_000, 26_800_000
CONTROL_INSTRUCTIONS = {"rz": 1, "sx": 2, "x": 2, "measure": 10, "barrier": 0}  # others: 5
INITIALISATION = 50
JOB_SECONDS, SHOT_SECONDS = 2.0, 0.35e-3
MAX_VALUES = 500_000  # parameters in a job: some 6 MB, where uploads of 33 MB have failed


class Estimate(NamedTuple):
    circuits: int
    shots: int  # of each
    jobs: int
    seconds: float  # on the QPU


class Pace(NamedTuple):
    """How long a shot takes, and how many circuits a job can hold."""

    shot_seconds: float
    max_circuits: int

    @classmethod
    def typical(cls, n_parameters: int) -> Self:
        return cls(SHOT_SECONDS, MAX_VALUES // n_parameters)

    @classmethod
    def on(cls, backend: BackendV2, circuit: QuantumCircuit) -> Self:
        """Typical, unless this device or this circuit is slower than that."""
        pace, loads = cls.typical(circuit.num_parameters), Counter[object]()
        for instruction in circuit.data:
            loads.update(
                dict.fromkeys(instruction.qubits, CONTROL_INSTRUCTIONS.get(instruction.name, 5))
            )
        most = MAX_CONTROL_INSTRUCTIONS // (INITIALISATION + max(loads.values()))
        seconds = 0.0
        if hasattr(backend, "configuration") and (
            delay := getattr(backend.configuration(), "default_rep_delay", 0)
        ):
            seconds = delay + circuit.estimate_duration(backend.target)
        return cls(max(pace.shot_seconds, seconds), min(pace.max_circuits, most))

    def per_job(self, shots: int) -> int:
        return min(self.max_circuits, MAX_EXECUTIONS // shots)

    def estimate(self, circuits: int, shots: int) -> Estimate:
        jobs = math.ceil(circuits / self.per_job(shots))
        return Estimate(
            circuits, shots, jobs, jobs * JOB_SECONDS + circuits * shots * self.shot_seconds
        )


SPENDING = Lock()


@dataclass
class Budget:
    """QPU seconds that one or several runs may submit in all."""

    seconds: float
    charges: dict[str, float] = field(default_factory=dict)  # by attempt at a job

    @property
    def spent(self) -> float:
        return sum(self.charges.values())

    def reserve(self, pace: Pace, attempts: Mapping[str, int], shots: int) -> None:
        """Charge for so many circuits before they are sent, for the answer may get lost."""
        with SPENDING:
            new = {name: count for name, count in attempts.items() if name not in self.charges}
            self.require(pace, sum(new.values()), shots)
            self.charges = self.charges | {
                n: pace.estimate(c, shots).seconds for n, c in new.items()
            }

    def require(self, pace: Pace, circuits: int, shots: int) -> None:
        if not isinstance(self.seconds, Real) or not self.seconds >= 0:
            raise InputError(f"budget must be a number of QPU seconds, not {self.seconds!r}")
        left, needed = self.seconds - self.spent, pace.estimate(circuits, shots)
        if needed.seconds <= max(left, 0):
            return

        def most(limit: int, seconds: Callable[[int], float]) -> int:
            return bisect(range(1, limit + 1), left, key=seconds)

        fewer_shots = most(shots, lambda n: pace.estimate(circuits, n).seconds)
        fewer = most(circuits, lambda n: pace.estimate(n, shots).seconds)
        options = [f"{fewer_shots:,} shots of each"] if fewer_shots else []
        if fewer:
            events = (math.isqrt(8 * fewer + 1) - 1) // 2
            options.append(f"{fewer:,} circuits, which is a kernel matrix of {events:,} events")
        raise InputError(
            f"{circuits:,} circuits of {shots:,} shots need about {needed.seconds:,.0f} QPU "
            f"seconds, but {left:,.0f} of the budget are left. Nothing was submitted. "
            f"What would fit: {', or '.join(options) or 'nothing'}"
        )
