"""An experiment's jobs and raw counts, as plain JSON. docs/hardware.md gives the format."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from hepqml._support.files import replacing
from hepqml.errors import InputError

FORMAT, VERSION = "hepqml device job", 1
SAME_WEIGHTS = 1e-4  # radians; far below what shots can resolve


def keys(rows: np.ndarray) -> np.ndarray:
    """A number for each row, which only equal rows share."""
    if not rows.shape[1]:
        return np.zeros(len(rows), np.uint64)
    return pd.util.hash_pandas_object(pd.DataFrame(rows, copy=False), index=False).to_numpy()


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row once, in the order of first appearance, and where each row stands among those."""
    codes = pd.Series(pd.factorize(keys(rows))[0])
    return rows[~codes.duplicated().to_numpy()], codes.to_numpy()


@dataclass(eq=False)
class Job:
    tag: str
    rows: np.ndarray  # the parameters of each circuit
    qubits: list[int]
    id: str | None = None  # None until the service has answered
    failed: list[str] = field(default_factory=list)  # the ids of earlier attempts
    counts: dict[str, Any] | None = None  # equally long lists: row, outcome and count
    handle: Any = field(default=None, repr=False)  # the runtime's job, while this process has it


class Ledger:
    """The jobs of one circuit, backend and number of shots. Without a store, in memory alone."""

    def __init__(self, about: dict[str, Any], store: Path | None) -> None:
        if store and "weights" in about["circuit"]:
            about = next((known for known in experiments_in(store) if alike(known, about)), about)
        self.about, self.jobs = about, dict[str, Job]()
        self.name = digest(json.dumps(about, sort_keys=True).encode())
        self.folder = store and store / self.name

    def tag(self, rows: np.ndarray) -> str:
        """The same circuits always get the same tag, so even a lost store need not be paid for."""
        return f"hepqml-{digest(self.name.encode() + rows.astype('<f8').tobytes())}"

    def locked(self) -> AbstractContextManager[Any]:
        """Two runs at once must not both find a job missing."""
        if not self.folder:
            return nullcontext()
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def refresh(self) -> None:
        for path in sorted(self.folder.glob("hepqml-*.json")) if self.folder else ():
            known = self.jobs.get(path.stem)
            if known is None or known.counts is None:
                job = self.jobs[path.stem] = self._read(path)
                job.handle = known.handle if known and known.id == job.id else None

    def record(self, job: Job) -> None:
        self.jobs[job.tag] = job
        if self.folder:
            stored = {"format": FORMAT, "version": VERSION, "experiment": self.about}
            stored |= {name: value for name, value in vars(job).items() if name != "handle"}
            with replacing(self.folder / f"{job.tag}.json") as scratch:
                scratch.write_text(json.dumps(stored, default=np.ndarray.tolist), encoding="utf-8")

    def _read(self, path: Path) -> Job:
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT or stored["version"] > VERSION:
                raise InputError(f"{path} is in a newer format than this hepqml reads; upgrade it")
            rows = np.array(stored["rows"], float)
            job = Job(
                stored["tag"], rows, *(stored[key] for key in ("qubits", "id", "failed", "counts"))
            )
            if stored["experiment"] != self.about or not job.tag == path.stem == self.tag(rows):
                raise InputError(f"{path} is of another experiment, or was edited; move it away")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({error!r}). Move it away, and its job is looked up by its tag"
            ) from None
        return job


def experiments_in(store: Path) -> Iterator[dict[str, Any]]:
    for folder in sorted(store.glob("*/")):
        with suppress(StopIteration, ValueError, KeyError):  # it is empty, or will be refused
            yield json.loads(next(folder.glob("hepqml-*.json")).read_bytes())["experiment"]


def alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """But for the rounding that training a circuit again on another machine leaves in it."""
    rest = [about | {"circuit": about["circuit"] | {"weights": None}} for about in (first, second)]
    weights = (about["circuit"].get("weights") for about in (first, second))
    return rest[0] == rest[1] and bool(abs(np.subtract(*weights)).max() < SAME_WEIGHTS)


def held(rows: np.ndarray, jobs: Collection[Job]) -> np.ndarray:
    """Whether each row is in one of these jobs."""
    known = keys(np.concatenate([rows[:0], *(job.rows for job in jobs)]))
    return np.asarray(pd.Index(keys(rows)).isin(known))


def outside(rows: np.ndarray, jobs: Collection[Job]) -> np.ndarray:
    return rows[~held(rows, jobs)] if jobs else rows


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
