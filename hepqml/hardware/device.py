"""One experiment on one backend: what is still to run, submitting it, and collecting the counts."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from platformdirs import user_data_path
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator

from hepqml._support.validation import require_whole
from hepqml.errors import InputError
from hepqml.hardware.backends import discreetly, find_backend, is_real
from hepqml.hardware.cost import MAX_EXECUTIONS, Budget, Estimate, Pace
from hepqml.hardware.emulator import Emulator
from hepqml.hardware.experiments import Experiment, rounded
from hepqml.hardware.jobs import Runtime
from hepqml.hardware.ledger import Job, Ledger, digest, distinct, held, keys, outside
from hepqml.hardware.transpiling import layout, transpiled


class Device:
    """Each distinct row of parameters is run once, whichever call first needs it."""

    def __init__(
        self,
        experiment: Experiment,
        backend: str | BackendV2,
        shots: int,
        store: str | Path | None,
        random_state: int | None,
        qubits: Sequence[int] | None,
        emulate: bool,
    ) -> None:
        require_whole(1, shots=shots)
        require_whole(0, random_state=random_state or 0)
        if shots > MAX_EXECUTIONS:
            raise InputError(f"a job holds at most {MAX_EXECUTIONS:,} shots, not {shots:,}")
        self.experiment, self.given, self.shots = experiment, backend, int(shots)
        self.real = is_real(backend)
        self.qubits = None if qubits is None else np.ravel(qubits).tolist()
        self.emulate = emulate and not self.real and not isinstance(backend, AerSimulator)
        self.seed = int(np.random.SeedSequence(random_state).generate_state(1)[0])
        about = {
            "circuit": experiment.description(),
            "backend": backend if isinstance(backend, str) else backend.name,
            "shots": self.shots,
            "qubits": self.qubits,
        }
        if not self.real:
            seed = None if random_state is None else int(random_state)
            about["simulated"] = {
                "seed": seed,
                "emulate": self.emulate,
                "noise": noise_name(backend),
            }
        elif store is None:  # what was paid for is never only in memory
            store = user_data_path("hepqml") / "devices"
        self.ledger = Ledger(about, None if store is None else Path(store).expanduser().absolute())

    @cached_property
    def backend(self) -> BackendV2:
        return find_backend(self.given)

    @cached_property
    def circuit(self) -> QuantumCircuit:
        """As the device runs it. Later jobs keep to the first's qubits, whatever has drifted."""
        self.ledger.refresh()
        sent = (job.qubits for job in self.ledger.jobs.values() if job.id and self.real)
        with discreetly(getattr(self.backend, "service", None), "read the device's calibration"):
            target = self.backend.target
        return transpiled(self.experiment.circuit(), target, next(sent, self.qubits))

    @cached_property
    def emulator(self) -> Emulator:
        return Emulator(self.circuit, self.backend.target)

    @cached_property
    def own_pace(self) -> Pace:
        return Pace.on(self.backend, self.circuit)

    def pace(self, rows: np.ndarray) -> Pace:
        """The device's own, unless that would need an account that has not yet been used."""
        offline = self.real and isinstance(self.given, str) and "backend" not in vars(self)
        return Pace.typical(rows.shape[1]) if offline else self.own_pace

    def estimate(self, rows: np.ndarray) -> Estimate:
        """Of what has not been run or sent before."""
        rows = distinct(self._oriented(rows))[0]
        sent = [job for job in self.ledger.jobs.values() if job.counts or (job.id and self.real)]
        return self.pace(rows).estimate(len(outside(rows, sent)), self.shots)

    def submit(self, rows: np.ndarray, budget: Budget | None) -> list[Job]:
        """Send what is missing or has failed, and return the jobs that are under way."""
        if not len(rows := outside(distinct(self._oriented(rows))[0], self._done())):
            return []
        with self.ledger.locked():
            self.ledger.refresh()
            rows = outside(rows, self._done())
            open_ = [job for job in self.ledger.jobs.values() if job.counts is None]
            begun = [job for job in open_ if len(outside(rows, [job])) < len(rows)]
            self._afford(outside(rows, begun), budget)  # before an account is even asked for

            runtime = Runtime(self.backend, self.ledger)
            under_way = [job for job in begun if runtime.is_alive(job)]
            if not len(rows := outside(rows, under_way)):
                return under_way
            step, qubits = self.own_pace.per_job(self.shots), layout(self.circuit)
            parts = np.split(rows, range(step, len(rows), step))
            planned = [Job(self.ledger.tag(part), part, qubits) for part in parts]
            for job in planned:
                job.failed = self.ledger.jobs.get(job.tag, job).failed
            if fresh := [job for job in planned if not runtime.is_alive(job)]:
                self._run(fresh, runtime, budget)
            return under_way + [job for job in planned if job.counts is None]

    def collect(self, rows: np.ndarray, budget: Budget | None, timeout: float) -> np.ndarray:
        """For each row, the mean over its shots of the outcome's value."""
        if jobs := self.submit(rows := self._oriented(rows), budget):
            Runtime(self.backend, self.ledger).wait(jobs, self.shots, timeout)
        done = sorted(self._done(), key=lambda job: job.tag)
        known = pd.Series(
            np.concatenate([self._means(job) for job in done]),
            keys(np.concatenate([job.rows for job in done])),
        )
        return known[~known.index.duplicated()].loc[keys(rows)].to_numpy()

    def expectations(self, rows: np.ndarray) -> np.ndarray:
        """What `collect` would give with endless shots. Only an emulated device can tell."""
        outcomes = self.experiment.outcomes()
        if not self.emulate or not self.emulator.fits(rows, outcomes):
            raise InputError("only a fake backend, on up to 10 qubits, has exact expectations")
        return self.emulator.chances(rows, outcomes) @ [self.experiment.value(o) for o in outcomes]

    def _oriented(self, rows: np.ndarray) -> np.ndarray:
        """Rounded, and turned round where the ledger has them only that way."""
        self.ledger.refresh()
        rows = rounded(rows)
        if jobs := [job for job in self.ledger.jobs.values() if job.counts or job.id]:
            mirrored = self.experiment.mirrored(rows)
            rows = np.where((held(mirrored, jobs) & ~held(rows, jobs))[:, None], mirrored, rows)
        return rows

    def _done(self) -> list[Job]:
        return [job for job in self.ledger.jobs.values() if job.counts is not None]

    def _afford(self, rows: np.ndarray, budget: Budget | None) -> None:
        if len(rows) and budget:
            budget.require(self.pace(rows), len(rows), self.shots)
        elif len(rows) and self.real:
            seconds = self.pace(rows).estimate(len(rows), self.shots).seconds
            raise InputError(
                f"{self.ledger.about['backend']} is a real device, and this run needs about "
                f"{seconds:,.0f} QPU seconds. Nothing is submitted without a budget; in a "
                "fitted or loaded model, set kernel_.budget"
            )

    def _run(self, jobs: list[Job], runtime: Runtime, budget: Budget | None) -> None:
        def seed(job: Job) -> int:
            """Not from the tag, which another machine's rounding of a VQC's weights changes."""
            circuit = self.experiment.description() | {"weights": None}
            settings = f"{self.seed} {self.shots} {self.ledger.about['backend']} {circuit}"
            return int(digest(settings.encode() + job.rows.tobytes()), 16) % 2**31

        rows = np.concatenate([job.rows for job in jobs])
        if budget:
            attempts = {f"{job.tag} {job.failed}": len(job.rows) for job in jobs}
            budget.reserve(self.own_pace, attempts, self.shots)
        else:
            self._afford(rows, None)
        outcomes = self.experiment.outcomes()
        if not (self.emulate and self.emulator.fits(rows, outcomes)):
            runtime.send(jobs, self.circuit, self.shots, self.own_pace, seed)
            return
        chances = self.emulator.chances(rows, outcomes)
        chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1)
        starts = np.cumsum([len(job.rows) for job in jobs])[:-1]
        for job, part in zip(jobs, np.split(chances, starts), strict=True):
            # NumPy gives the last column what is left: here, all the outcomes that count as 0.
            padded = np.pad(part, ((0, 0), (0, 1)))
            drawn = np.random.default_rng(seed(job)).multinomial(self.shots, padded)[:, :-1]
            row, column = np.nonzero(drawn)
            job.counts = {
                "row": row,
                "outcome": np.take(outcomes, column),
                "count": drawn[row, column],
            }
            self.ledger.record(job)

    def _means(self, job: Job) -> np.ndarray:
        counts: Any = job.counts
        outcomes, which = np.unique(counts["outcome"], return_inverse=True)
        values = np.array([self.experiment.value(outcome) for outcome in outcomes])
        sums = np.bincount(
            np.asarray(counts["row"], int), values[which] * counts["count"], len(job.rows)
        )
        return sums / self.shots


def noise_name(backend: str | BackendV2) -> str | None:
    """Simulators that a user has built can share a name, and differ in their noise."""
    if isinstance(backend, str):
        return None
    errors = []
    if isinstance(backend, AerSimulator) and (model := backend.options.noise_model):
        errors = [error | {"id": None} for error in model.to_dict()["errors"]]
    return digest(f"{backend.target} {backend.target.qubit_properties} {errors}".encode())
