"""What a run costs in QPU time, how it is divided into jobs, and the budget that bounds it."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from numbers import Real
from threading import RLock
from typing import NamedTuple, Self

from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2

from hepqml.errors import InputError
from hepqml.hardware.store import Job

# From IBM's guides "Job limits", "Workload usage" and "Maximum execution time".
MAX_EXECUTIONS, MAX_CONTROL_INSTRUCTIONS = 10_000_000, 26_800_000
CONTROL_INSTRUCTIONS = {"rz": 1, "sx": 2, "x": 2, "measure": 10, "barrier": 0}  # others: 5
INITIALISATION = 50
JOB_SECONDS, SHOT_SECONDS, MAX_SECONDS = 2.0, 0.35e-3, 3 * 3600
MAX_VALUES = 500_000  # parameters in a job: some 6 MB, where uploads of 33 MB have failed
USUAL_SECONDS = 60  # of a job. A failed one is billed, and shorter ones add much overhead.
MARGIN = 1.25  # of a job's time limit over its estimate
SPENDING = RLock()  # held from checking a budget to charging it


class Estimate(NamedTuple):
    """The cost of the circuits that have not been run or sent yet.

    Parameters
    ----------
    circuits, shots, jobs : int
        The number of circuits, the shots for each, and the number of jobs that would hold them.
    seconds : float
        The expected QPU time.
    limit : int
        The sum of the jobs' time limits, which the budget and the plan must cover.
    plan : str or None
        The plan that would be billed. It is None for a simulator, and without an account.
    seconds_left : float
        The time that is left on that plan. It is 0 for a paid plan that was not named.
    """

    circuits: int
    shots: int
    jobs: int
    seconds: float
    limit: int
    plan: str | None = None
    seconds_left: float = math.inf


class Timing(NamedTuple):
    """How long a shot takes, and how many circuits a job can hold."""

    shot_seconds: float
    max_circuits: int
    slowdown: float = 1.0

    @classmethod
    def typical(cls, n_parameters: int) -> Self:
        return cls(SHOT_SECONDS, MAX_VALUES // n_parameters)

    @classmethod
    def on(cls, backend: BackendV2, circuit: QuantumCircuit) -> Self:
        """Return the typical timing, unless this device or this circuit is slower than that."""
        timing, loads = cls.typical(circuit.num_parameters), Counter[object]()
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
        return cls(max(timing.shot_seconds, seconds), min(timing.max_circuits, most))

    def after(self, jobs: Iterable[Job], shots: int) -> Self:
        """Assume that any job that ran too long would have needed twice the time that it had."""
        slowdowns = [
            2 * max(MARGIN, max(a.limit, a.cost) / self.seconds(len(job.rows), shots))
            for job in jobs
            for a in job.attempts
            if a.ran_too_long
        ]
        return self._replace(slowdown=max(slowdowns, default=1.0))

    def seconds(self, circuits: int, shots: int) -> float:
        """Return the expected QPU time of one job."""
        return self.slowdown * (JOB_SECONDS + circuits * shots * self.shot_seconds)

    def limit(self, circuits: int, shots: int) -> int:
        """Return the QPU time at which the service is told to stop one job."""
        return math.ceil(MARGIN * self.seconds(circuits, shots) + JOB_SECONDS)

    def per_job(self, shots: int) -> int:
        in_time = int((USUAL_SECONDS - JOB_SECONDS) / (self.slowdown * shots * self.shot_seconds))
        return max(1, min(in_time, self.max_circuits))

    def estimate(self, circuits: int, shots: int) -> Estimate:
        full, rest = divmod(circuits, size := self.per_job(shots))
        seconds = full * self.seconds(size, shots) + bool(rest) * self.seconds(rest, shots)
        limit = full * self.limit(size, shots) + bool(rest) * self.limit(rest, shots)
        return Estimate(circuits, shots, full + bool(rest), seconds, limit)

    def require(self, circuits: int, shots: int, left: float, source: str) -> None:
        """Raise an InputError, which says what would fit, if the bill could exceed `left`."""
        if (needed := self.estimate(circuits, shots)).limit <= max(left, 0):
            return

        def most(top: int, estimate: Callable[[int], Estimate]) -> int:
            return bisect(range(1, top + 1), left, key=lambda n: estimate(n).limit)

        fewer_shots = most(shots, lambda n: self.estimate(circuits, n))
        options = [f"{fewer_shots:,} shots of each"] if fewer_shots else []
        if fewer := most(circuits, lambda n: self.estimate(n, shots)):
            events = (math.isqrt(8 * fewer + 1) - 1) // 2
            options.append(f"{fewer:,} circuits, which is a kernel matrix of {events:,} events")
        raise InputError(
            f"{circuits:,} circuits of {shots:,} shots need about {needed.seconds:,.0f} QPU "
            f"seconds and may be billed up to {needed.limit:,}, but {max(left, 0):,.0f} of "
            f"{source} are left. Nothing was submitted. What would fit: "
            f"{', or '.join(options) or 'nothing'}"
        )


@dataclass
class Budget:
    """The most QPU seconds that one or several runs may be billed for, in all.

    A job counts with its time limit until the service reports its usage, and then with that.

    Parameters
    ----------
    seconds : float
        The size of the budget. Give one `Budget` to several device objects to share it.
    """

    seconds: float
    # For each job, the position of the first attempt that this budget pays for.
    _first: dict[Job, int] = field(default_factory=dict, init=False, repr=False)

    @property
    def spent(self) -> float:
        """The seconds that have been billed, or that may still be."""
        return sum(a.cost for job, first in list(self._first.items()) for a in job.attempts[first:])

    @property
    def left(self) -> float:
        """The seconds that further jobs may use."""
        if not isinstance(self.seconds, Real) or not self.seconds >= 0:
            raise InputError(f"budget must be a number of QPU seconds, not {self.seconds!r}")
        return self.seconds - self.spent

    def charge(self, job: Job) -> None:
        """Count the latest attempt at this job, and any later one."""
        self._first.setdefault(job, len(job.attempts) - 1)
