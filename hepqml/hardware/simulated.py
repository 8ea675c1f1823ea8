"""An experiment on a fake backend or an AerSimulator. Its jobs run at once, on this machine."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import Sampler

from hepqml.hardware.backends import fake_backend, noise_name
from hepqml.hardware.cost import MAX_EXECUTIONS, SPENDING, Budget, Estimate, Timing
from hepqml.hardware.device import Device, Settings
from hepqml.hardware.emulator import Emulator
from hepqml.hardware.experiments import Experiment
from hepqml.hardware.jobs import counts_of
from hepqml.hardware.store import Attempt, Job, digest
from hepqml.hardware.transpiling import layout, parameter_values, transpiled, usable_part
from hepqml.quantum.shots import shot_counts


class SimulatedDevice(Device):
    def __init__(
        self, experiment: Experiment, backend: str | BackendV2, settings: Settings
    ) -> None:
        self.emulate = settings.emulate and not isinstance(backend, AerSimulator)
        self.seed = int(np.random.SeedSequence(settings.random_state).generate_state(1)[0])
        noise = noise_name(backend)
        simulated = {"seed": settings.random_state, "emulate": self.emulate, "noise": noise}
        super().__init__(experiment, backend, settings, simulated=simulated)

    @cached_property
    def backend(self) -> BackendV2:
        return fake_backend(self.given) if isinstance(self.given, str) else self.given

    @cached_property
    def circuit(self) -> QuantumCircuit:
        """Every job runs the first one's routed circuit, or their noise could not be compared."""
        self.store.refresh()
        if routed := self.store.routed():
            return routed
        # Jobs of format 1, which have no attempts, were transpiled as for a real device.
        reproducible = all(job.attempts for job in self.store.done())
        target = usable_part(self.backend.target)
        return transpiled(self.experiment.circuit(), target, self.settings.qubits, reproducible)

    @cached_property
    def emulator(self) -> Emulator:
        return Emulator(self.circuit, self.backend.target)

    @cached_property
    def timing(self) -> Timing:
        return Timing.on(self.backend, self.circuit)

    def estimate(self, rows: np.ndarray) -> Estimate:
        return self.timing.estimate(len(self._unfinished(rows)), self.shots)

    def submit(self, rows: np.ndarray, budget: Budget | None) -> list[Job]:
        if not len(rows := self._unfinished(rows)):
            return []
        # Nothing is lost if a simulation fails, so these jobs are longer than a real device's.
        size = min(self.timing.max_circuits, MAX_EXECUTIONS // self.shots)
        jobs, budget = self._jobs(rows, size), budget or Budget(math.inf)
        with SPENDING:
            self.timing.require(len(rows), self.shots, budget.left, "the budget")
            for job in jobs:
                cost = self.timing.estimate(len(job.rows), self.shots)
                job.attempts.append(Attempt(None, cost.limit, "DONE", usage=cost.seconds))
                budget.charge(job)
        self.store.keep(self.circuit)
        emulated = self._fits(rows)
        exact = self.emulator.probabilities(rows, self.experiment.outcomes()) if emulated else rows
        for number, job in enumerate(jobs):
            part = exact[number * size : (number + 1) * size]
            job.counts = self._drawn(job, part) if emulated else self._sampled(job)
            job.qubits = layout(self.circuit)
            self.store.record(job)
        return []

    def collect(self, rows: np.ndarray, budget: Budget | None, timeout: float) -> np.ndarray:
        self.submit(rows, budget)
        return self.means(rows)

    def expectations(self, rows: np.ndarray) -> np.ndarray:
        if not self._fits(rows):
            return super().expectations(rows)
        outcomes = self.experiment.outcomes()
        return self.emulator.probabilities(rows, outcomes) @ [
            self.experiment.value(o) for o in outcomes
        ]

    def _fits(self, rows: np.ndarray) -> bool:
        suitable = self.emulate and self.emulator.suitable  # else the outcomes may be too many
        return suitable and self.emulator.fits(rows, self.experiment.outcomes())

    def _seed(self, job: Job) -> int:
        """Leave out the weights and the angles' last digits, in which processors differ."""
        circuit = self.experiment.description() | {"weights": None}
        settings = f"{self.seed} {self.shots} {self.name} {circuit}".encode()
        return int(digest(settings + (job.rows.round(2) + 0.0).tobytes()), 16) % 2**31

    def _drawn(self, job: Job, exact: np.ndarray) -> dict[str, Any]:
        drawn = shot_counts(exact, self.shots, np.random.default_rng(self._seed(job)))
        row, column = np.nonzero(drawn)
        outcomes = np.take(self.experiment.outcomes(), column)
        return {"row": row, "outcome": outcomes, "count": drawn[row, column]}

    def _sampled(self, job: Job) -> dict[str, Any]:
        sampler = Sampler(self.backend, {"simulator": {"seed_simulator": self._seed(job)}})
        pub = self.circuit, parameter_values(self.circuit, job.rows)
        return counts_of(job, sampler.run([pub], shots=self.shots).result(), self.shots)
