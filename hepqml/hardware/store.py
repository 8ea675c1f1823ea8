"""An experiment's jobs and raw counts, as plain JSON. docs/hardware.md gives the format."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from qiskit import qpy
from qiskit.circuit import QuantumCircuit

from hepqml._support.files import replacing
from hepqml.errors import InputError

FORMAT, VERSION = "hepqml device job", 2
SAME_WEIGHTS = 1e-4  # radians; far below what shots can resolve
NO_ANSWER = "NO ANSWER"  # the service may have made a job of this request, and may bill it
FAILED = ("ERROR", "CANCELLED", NO_ANSWER)


@dataclass
class Attempt:
    """One job on the service. Its record is written before it is sent."""

    id: str | None  # None until the service has answered
    limit: int = 0  # QPU seconds; 0 if it is not known
    status: str = "QUEUED"
    reason: str = ""  # for failing, or for giving no counts
    usage: float | None = None  # the QPU seconds billed, once the service has settled them

    @property
    def active(self) -> bool:
        """The runtime passes on a status that it does not know, and takes it as not final."""
        return self.status not in (*FAILED, "DONE", "NOT FOUND")

    @property
    def cost(self) -> float:
        return self.limit if self.usage is None else self.usage

    @property
    def ran_too_long(self) -> bool:
        return bool(re.search("code 1305|ran too long", self.reason, re.IGNORECASE))


@dataclass(eq=False)
class Job:
    """Some circuits that run together, and every attempt to run them."""

    tag: str
    rows: np.ndarray  # the parameters of each circuit
    qubits: list[int] | None  # None if a recovered job does not tell
    attempts: list[Attempt] = field(default_factory=list)
    counts: dict[str, Any] | None = None  # equally long lists: row, outcome and count

    @property
    def id(self) -> str | None:
        """The service's id of the attempt that has not failed."""
        return next((a.id for a in self.attempts if a.status not in FAILED), None)

    def identify(self, id_: str) -> bool:
        """Give an id to the last attempt that has none, or to a copy. Return whether it is new."""
        if id_ in (attempt.id for attempt in self.attempts):
            return False
        if nameless := [attempt for attempt in self.attempts if attempt.id is None]:
            nameless[-1].id, nameless[-1].status = id_, "QUEUED"
        else:
            self.attempts.append(Attempt(id_, self.attempts[-1].limit if self.attempts else 0))
        return True


class JobStore:
    """The jobs of one circuit, backend and number of shots. Without a folder, only in memory."""

    def __init__(self, about: dict[str, Any], root: Path | None) -> None:
        about = json.loads(json.dumps(about))  # as it will be read back
        if root and about["circuit"].get("weights"):
            about = next((known for known in experiments_in(root) if alike(known, about)), about)
        self.about, self.jobs = about, dict[str, Job]()
        self.name = digest(json.dumps(about, sort_keys=True).encode())
        self.folder = root and root / self.name
        self.circuit: QuantumCircuit | None = None
        self._unwritten: set[Job] = set()  # the jobs whose last write was cut short
        self._in_use = RLock()  # clones in several threads share this object

    def tag(self, rows: np.ndarray) -> str:
        """The same circuits always get the same tag, so a job is recognised without the store."""
        return f"hepqml-{digest(self.name.encode() + rows.astype('<f8').tobytes())}"

    def has_elsewhere(self, tag: str) -> bool:
        """Return whether the store has a job of this tag, but for another experiment."""
        root = self.folder.parent if self.folder and tag not in self.jobs else None
        return bool(root and any(root.glob(f"*/{tag}.json")))

    def done(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.counts is not None]

    def sent(self) -> list[Job]:
        """Return the jobs that are done or under way."""
        return [job for job in self.jobs.values() if job.counts is not None or job.id]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two runs at once must not both find a job missing."""
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
        with self._in_use, FileLock(self.folder / ".lock") if self.folder else nullcontext():
            yield

    def routed(self) -> QuantumCircuit | None:
        """Return the routed circuit of the jobs that were sent, if it is stored."""
        if not (self.folder and self.sent()):
            return None
        if self.circuit is None:
            # If the file is missing or damaged, the circuit is fetched from the service again.
            with suppress(Exception), (self.folder / "circuit.qpy").open("rb") as file:
                (self.circuit,) = qpy.load(file)
        return self.circuit

    def keep(self, circuit: QuantumCircuit) -> None:
        self.circuit = circuit
        if self.folder:
            with replacing(self.folder / "circuit.qpy") as scratch, scratch.open("wb") as file:
                qpy.dump(circuit, file)

    def refresh(self) -> None:
        """Read what other runs have written. Jobs change in place, since budgets refer to them."""
        with self._in_use:
            self.circuit = None
            for job in [job for job in self._unwritten if job.counts is not None]:
                self.record(job)  # these may be the only copy of its counts
            for path in sorted(self.folder.glob("hepqml-*.json")) if self.folder else ():
                if path.stem not in self.jobs or self.jobs[path.stem].counts is None:
                    job = self._read(path)
                    vars(self.jobs.setdefault(job.tag, job)).update(vars(job))

    def record(self, job: Job) -> None:
        self.jobs[job.tag] = job
        if self.folder:
            self._unwritten.add(job)
            stored = {"format": FORMAT, "version": VERSION, "experiment": self.about} | asdict(job)
            with replacing(self.folder / f"{job.tag}.json") as scratch:
                scratch.write_text(json.dumps(stored, default=np.ndarray.tolist), encoding="utf-8")
            self._unwritten.discard(job)

    def _read(self, path: Path) -> Job:
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT or stored["version"] > VERSION:
                raise InputError(f"{path} is in a newer format than this hepqml reads; upgrade it")
            rows = np.array(stored["rows"], float)
            job = Job(stored["tag"], rows, stored["qubits"], attempts_in(stored), stored["counts"])
            if stored["experiment"] != self.about or not job.tag == path.stem == self.tag(rows):
                raise InputError(f"{path} is of another experiment, or was edited; move it away")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({error!r}). Move it away, and its job is looked up by its tag"
            ) from None
        return job


def attempts_in(stored: dict[str, Any]) -> list[Attempt]:
    """Format 1 kept only the ids. The rest is read from the service when it is next asked."""
    if stored["version"] > 1:
        return [Attempt(**attempt) for attempt in stored["attempts"]]
    last = Attempt(stored["id"], status="DONE" if stored["counts"] else "QUEUED")
    return [Attempt(id_, status="ERROR") for id_ in stored["failed"]] + [last] * bool(last.id)


def experiments_in(root: Path) -> Iterator[dict[str, Any]]:
    for folder in sorted(root.glob("*/")):
        with suppress(StopIteration, ValueError, KeyError):  # it is empty, or will be refused
            yield json.loads(next(folder.glob("hepqml-*.json")).read_bytes())["experiment"]


def alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Compare two experiments, allowing for the rounding of training on another machine."""
    rest = [about | {"circuit": about["circuit"] | {"weights": None}} for about in (first, second)]
    weights = (about["circuit"].get("weights") for about in (first, second))
    return rest[0] == rest[1] and bool(abs(np.subtract(*weights)).max() < SAME_WEIGHTS)


def keys(rows: np.ndarray) -> np.ndarray:
    """Return a number for each row, which only equal rows share."""
    if not rows.shape[1]:
        return np.zeros(len(rows), np.uint64)
    return pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False).to_numpy()


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row once, in the order of first appearance, and each row's place among those."""
    codes = pd.Series(pd.factorize(keys(rows))[0])
    return rows[~codes.duplicated().to_numpy()], codes.to_numpy()


def held(rows: np.ndarray, jobs: Collection[Job]) -> np.ndarray:
    """Return whether each row is in one of these jobs."""
    known = keys(np.concatenate([rows[:0], *(job.rows for job in jobs)]))
    return np.asarray(pd.Index(keys(rows)).isin(known))


def outside(rows: np.ndarray, jobs: Collection[Job]) -> np.ndarray:
    return rows[~held(rows, jobs)] if jobs else rows


def holding(rows: np.ndarray, jobs: Collection[Job]) -> list[Job]:
    """Return those of the jobs that have one of these rows."""
    wanted = set(keys(rows).tolist()) if jobs else set()
    return [job for job in jobs if not wanted.isdisjoint(keys(job.rows).tolist())]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
