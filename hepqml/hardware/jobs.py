"""Jobs through the runtime's Sampler, on a real device or in its local mode."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit_ibm_runtime import Batch, IBMBackend, Sampler
from qiskit_ibm_runtime.exceptions import IBMRuntimeError, RuntimeJobNotFound
from tqdm import tqdm

from hepqml.errors import DeviceError
from hepqml.hardware.backends import discreetly, redacted
from hepqml.hardware.cost import Pace
from hepqml.hardware.ledger import Job, Ledger

FAILED = ("ERROR", "CANCELLED")
LONGEST_PAUSE = 15  # seconds between two looks at the queue
RATE_LIMIT_PAUSE, RATE_LIMIT_TRIES = 61, 3
RESUME = "Run it again to go on; no job that was sent is paid for twice"


class Runtime:
    def __init__(self, backend: BackendV2, ledger: Ledger) -> None:
        self.backend, self.ledger = backend, ledger
        self.service = backend.service if isinstance(backend, IBMBackend) else None

    def is_alive(self, job: Job) -> bool:
        """Whether the service has this job, and it has not failed. The ledger learns either."""
        with discreetly(self.service, f"look up the job {job.id or job.tag}"):
            if self.service and job.id and job.handle is None:
                try:
                    job.handle = self.service.job(job.id)
                except RuntimeJobNotFound:
                    raise DeviceError(
                        f"this account has no job {job.id}. Use the one that sent it; or, to pay "
                        f"for it again, remove {job.tag}.json from the store"
                    ) from None
            if job.handle and job.handle.status() not in FAILED:
                return True
            if job.handle:
                self._write_off(job)
            if not self.service:
                return False
            # It may have been accepted, and the answer lost. The service searches one instance.
            tagged = self.service.jobs(
                limit=None, job_tags=[job.tag], instance=self.backend._instance
            )
            alive = [h for h in tagged if h.job_id() not in job.failed and h.status() not in FAILED]
        if alive:
            job.handle, job.id = alive[-1], alive[-1].job_id()
            self.ledger.record(job)
        return bool(alive)

    def _write_off(self, job: Job) -> None:
        job.failed, job.id, job.handle = [*job.failed, str(job.id)], None, None
        self.ledger.record(job)

    def send(
        self,
        jobs: Sequence[Job],
        circuit: QuantumCircuit,
        shots: int,
        pace: Pace,
        seed: Callable[[Job], int],
    ) -> None:
        """All of them in one batch, without waiting for any. Each intent is stored first."""
        for job in jobs:
            self.ledger.record(job)
        with discreetly(self.service, f"submit every job. {RESUME}"), Batch(self.backend) as batch:
            for job in jobs:
                seconds = pace.estimate(len(job.rows), shots).seconds
                options: dict[str, Any] = {
                    "environment": {"job_tags": ["hepqml", job.tag]},
                    "max_execution_time": math.ceil(2 * seconds + 10),  # against a runaway
                }
                if not self.service:
                    options["simulator"] = {"seed_simulator": seed(job)}
                job.handle = patiently(Sampler(batch, options), [(circuit, job.rows)], shots)
                job.id = job.handle.job_id()
                self.ledger.record(job)

    def wait(self, jobs: Sequence[Job], shots: int, timeout: float) -> None:
        """Record each job's counts as it ends. Failures are raised once the others are safe."""
        deadline, waiting, failures = time.monotonic() + timeout, list(jobs), []
        with tqdm(desc=self.backend.name, total=len(jobs), unit="job", delay=1, leave=False) as bar:
            for look in count():
                with discreetly(self.service, f"follow the jobs. {RESUME}"):
                    statuses = {job: job.handle.status() for job in waiting}
                    for job, status in statuses.items():
                        if status == "DONE" and (result := job.handle.result()):
                            job.counts = counts_of(job, result[0].data.bits, shots)
                            self.ledger.record(job)
                        elif status in ("DONE", *FAILED):
                            reason = job.handle.error_message() or f"{status}, with no result"
                            failures.append(f"{job.id}: {reason}")
                            self._write_off(job)
                waiting = [job for job, s in statuses.items() if s not in ("DONE", *FAILED)]
                queue = Counter(statuses[job].lower() for job in waiting)
                summary = ", ".join(f"{number} {status}" for status, number in queue.items())
                bar.set_postfix_str(summary, refresh=False)
                bar.update(len(jobs) - len(waiting) - bar.n)
                if not waiting:
                    break
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(
                        f"after {timeout:g} s, the jobs on {self.backend.name} are: {summary}. "
                        f"They keep their places. {RESUME}"
                    )
                time.sleep(min(0.02 * 1.5 ** min(look, 50), LONGEST_PAUSE, left))
        if failures:
            raise DeviceError(
                f"{len(failures)} of {len(jobs)} jobs failed, and another run submits only those. "
                + redacted(failures[0], self.service)
            )


def patiently(sampler: Sampler, pubs: list[Any], shots: int) -> Any:
    """The service takes only a few jobs a minute. One that it turns away can be sent again."""
    for _ in range(RATE_LIMIT_TRIES):
        try:
            return sampler.run(pubs, shots=shots)
        except IBMRuntimeError as error:
            if "429 Client Error" not in str(error):
                raise
        time.sleep(RATE_LIMIT_PAUSE)
    return sampler.run(pubs, shots=shots)


def counts_of(job: Job, bits: BitArray, shots: int) -> dict[str, Any]:
    if bits.shape != (len(job.rows),) or bits.num_shots != shots:
        raise DeviceError(
            f"the job {job.id} did not run the circuits and shots that were asked for"
        )
    counts: dict[str, Any] = {"row": [], "outcome": [], "count": []}
    for row, packed in enumerate(bits.array):
        # BitArray.get_counts would take each of millions of shots through Python.
        found, numbers = np.unique(packed.copy().view(f"V{packed.shape[1]}"), return_counts=True)
        counts["row"] += [row] * len(found)
        counts["outcome"] += [f"{int.from_bytes(bytes(v)):0{bits.num_bits}b}" for v in found]
        counts["count"] += numbers.tolist()
    return counts
