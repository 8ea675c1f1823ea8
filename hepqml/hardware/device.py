"""What real and simulated devices share: an experiment's jobs, and the means of its counts."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from qiskit.providers import BackendV2

from hepqml._support.validation import require_between, require_whole
from hepqml.errors import InputError
from hepqml.hardware.cost import MAX_EXECUTIONS
from hepqml.hardware.experiments import Experiment, rounded
from hepqml.hardware.store import Attempt, Job, JobStore, distinct, held, keys, outside


class Settings(NamedTuple):
    """The arguments of `DeviceKernel` and `DeviceVQC` that say how circuits run."""

    shots: int
    store: Path | None
    qubits: list[int] | None
    random_state: int | None
    emulate: bool
    plan: str | None
    private: bool

    @classmethod
    def checked(cls, **given: Any) -> Self:
        shots, store, qubits, seed, emulate, plan, private = (given[name] for name in cls._fields)
        require_whole(1, shots=shots)
        require_whole(0, random_state=seed or 0)
        if given["timeout"] != 0:
            require_between(0, np.inf, timeout=given["timeout"])
        if shots > MAX_EXECUTIONS:
            raise InputError(f"a job holds at most {MAX_EXECUTIONS:,} shots, not {shots:,}")
        store = None if store is None else Path(store).expanduser().absolute()
        qubits = None if qubits is None else np.ravel(qubits).tolist()
        seed, plan = None if seed is None else int(seed), plan and str(plan).lower()
        return cls(int(shots), store, qubits, seed, bool(emulate), plan, bool(private))


class Device:
    """Each distinct row of parameters is run once, by whichever call first needs it."""

    def __init__(
        self, experiment: Experiment, backend: str | BackendV2, settings: Settings, **about: Any
    ) -> None:
        self.experiment, self.settings, self.shots = experiment, settings, settings.shots
        self.given, self.name = backend, backend if isinstance(backend, str) else backend.name
        about |= {"circuit": experiment.description(), "backend": self.name}
        about |= {"shots": self.shots, "qubits": settings.qubits}
        self.store = JobStore(about, settings.store)

    def means(self, rows: np.ndarray) -> np.ndarray:
        """Return the mean outcome of each row's shots. All of the rows must have been run."""
        rows, done = self._oriented(rows), sorted(self.store.done(), key=lambda job: job.tag)
        known = pd.Series(
            np.concatenate([self._means(job) for job in done]),
            keys(np.concatenate([job.rows for job in done])),
        )
        return known[~known.index.duplicated()].loc[keys(rows)].to_numpy()

    def expectations(self, rows: np.ndarray) -> np.ndarray:
        """Return what `collect` would give with infinitely many shots."""
        raise InputError("only a fake backend, on up to 10 qubits, has exact expectations")

    def usage(self) -> pd.DataFrame:
        self.store.refresh()
        rows = [
            {"tag": job.tag, "circuits": len(job.rows)} | asdict(attempt)
            for job in self.store.jobs.values()
            for attempt in job.attempts
        ]
        columns = ["tag", "circuits", *(field.name for field in fields(Attempt))]
        return pd.DataFrame(rows, columns=columns).astype({"usage": float})

    def _oriented(self, rows: np.ndarray) -> np.ndarray:
        """Round the rows, and mirror those that the store has only the other way round."""
        rows = rounded(rows)
        if jobs := self.store.sent():
            mirrored = self.experiment.mirrored(rows)
            rows = np.where((held(mirrored, jobs) & ~held(rows, jobs))[:, None], mirrored, rows)
        return rows

    def _unfinished(self, rows: np.ndarray) -> np.ndarray:
        """Return the distinct rows that have no counts yet."""
        self.store.refresh()
        return outside(distinct(self._oriented(rows))[0], self.store.done())

    def _jobs(self, rows: np.ndarray, size: int) -> list[Job]:
        """Divide the rows among jobs. One that was tried before keeps its history."""
        parts = [rows[start : start + size] for start in range(0, len(rows), size)]
        jobs = [Job(self.store.tag(part), part, None) for part in parts]
        return [self.store.jobs.get(job.tag, job) for job in jobs]

    def _means(self, job: Job) -> np.ndarray:
        counts: Any = job.counts
        outcomes, which = np.unique(counts["outcome"], return_inverse=True)
        values = np.array([self.experiment.value(outcome) for outcome in outcomes])
        sums = np.bincount(
            np.asarray(counts["row"], int), values[which] * counts["count"], len(job.rows)
        )
        return sums / self.shots
