"""Sending an experiment's jobs to IBM's service, finding them again, and reading how they ended."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import count
from typing import Any

import numpy as np
from qiskit.primitives import PrimitiveResult
from qiskit_ibm_runtime import Batch, IBMBackend, QiskitRuntimeService, Sampler, exceptions
from qiskit_ibm_runtime.api.session import PostForcelistRetry
from tqdm import tqdm
from urllib3 import Retry

from hepqml.errors import DeviceError
from hepqml.hardware.account import instances, redacted, service_errors
from hepqml.hardware.store import FAILED, NO_ANSWER, Attempt, Job, JobStore
from hepqml.hardware.transpiling import layout, parameter_values

LONGEST_PAUSE = 15  # seconds between two looks at the queue
RATE_LIMIT_PAUSE, RATE_LIMIT_TRIES = 61, 4
FREE_LIFETIME, PAID_LIFETIME = 600, 8 * 3600  # seconds, from IBM's guide "Run jobs in a batch"
# IBM's error codes for a job that is not valid, and for an outage or an expired batch.
INVALID = r"code (1002|1003|1005|1517|3211)\b"
TEMPORARY = r"code (1000|1004|1006|1008|1010|1011|1012|1217)\b"
RESUME = "Run it again to go on; the jobs that were sent are found again"


class Runtime:
    """One experiment's jobs on the service. It needs no backend to collect them."""

    def __init__(self, service: QiskitRuntimeService, store: JobStore) -> None:
        self.service, self.store = service, store
        self.label = f"hepqml_{store.name}"  # a tag that all jobs of the experiment share
        self.handles: dict[str, Any] = {}  # the runtime's jobs, by id
        self.searched = False

    def synchronise(self, tags: Sequence[str] = ()) -> None:
        """Bring the store up to date with the service. The caller holds the store's lock."""
        self.store.refresh()
        with service_errors(self.service, "look up the jobs of this experiment"):
            # Only jobs of format 1 lack the label, so one search among all jobs is enough.
            for tag in tags or [self.label if self.searched else "hepqml"]:
                self._search(tag)
            self.searched = True
            for job in self.store.jobs.values():
                if job.attempts and not job.attempts[-1].id and job.attempts[-1].active:  # unsent
                    job.attempts.pop()
                    self.store.record(job)
            self._update(self.store.jobs.values())

    def send(self, jobs: list[Job], backend: IBMBackend, free: bool, private: bool) -> None:
        """Send the last attempt of each job, without waiting for any."""
        # A batch's lifetime is on the wall clock, and other work can run between its jobs.
        room = (FREE_LIFETIME if free else PAID_LIFETIME) // 2
        size = max(1, room // max(job.attempts[-1].limit for job in jobs))
        for start in range(0, len(jobs), size):
            with service_errors(self.service, f"send every job. {RESUME}"), Batch(backend) as batch:
                for job in jobs[start : start + size]:
                    self._send(job, batch, private)

    def _send(self, job: Job, batch: Batch, private: bool) -> None:
        """Submit a job. Only the rate limit makes it try again, since that leaves no job behind."""
        attempt, shots = job.attempts[-1], self.store.about["shots"]
        environment = {"job_tags": ["hepqml", job.tag, self.label], "private": private}
        sampler = Sampler(batch, {"environment": environment, "max_execution_time": attempt.limit})
        pubs = [(self.store.circuit, parameter_values(self.store.circuit, job.rows))]
        for tries in count(1):
            attempt.status = NO_ANSWER
            try:
                with without_resending():
                    job.identify(str(sampler.run(pubs, shots=shots).job_id()))
            except exceptions.IBMRuntimeError as error:
                if "Client Error" in str(error):  # it was refused, so there is no job
                    attempt.status = "QUEUED"
                else:
                    self._search(job.tag)
                limited = "429 Client Error" in str(error) and tries < RATE_LIMIT_TRIES
                if not (attempt.id or limited):
                    raise
            finally:
                self.store.record(job)
            if attempt.id:
                return
            time.sleep(RATE_LIMIT_PAUSE)

    def wait(self, jobs: Sequence[Job], timeout: float) -> None:
        """Record each job's counts as it ends, and return when none is queued or running."""
        deadline, name = time.monotonic() + timeout, self.store.about["backend"]
        with tqdm(desc=name, total=len(jobs), unit="job", delay=1, leave=False) as bar:
            for look in count():
                with self.store.locked(), service_errors(self.service, f"follow a job. {RESUME}"):
                    self.store.refresh()
                    self._update(job for job in jobs if job.counts is None)
                    active = [a.status for job in jobs for a in job.attempts if a.active]
                    if not active:
                        self.synchronise()  # the service may list a copy only now
                        break
                summary = ", ".join(f"{n} {state.lower()}" for state, n in Counter(active).items())
                bar.set_postfix_str(summary, refresh=False)
                bar.update(len(jobs) - len(active) - bar.n)
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(
                        f"after {timeout:g} s, the jobs on {name} are: {summary}. They keep their "
                        f"places. {RESUME}"
                    )
                time.sleep(min(0.02 * 1.5 ** min(look, 50), LONGEST_PAUSE, left))

    def _search(self, tag: str) -> None:
        for crn in (instance["crn"] for instance in instances(self.service)):
            for handle in reversed(self.service.jobs(limit=None, job_tags=[tag], instance=crn)):
                if handle.job_id() not in self.handles:
                    self._recover(handle)

    def _recover(self, handle: Any) -> None:
        """Store a job of this experiment. Its inputs give the angles and qubits that ran."""
        store, tag = self.store, next((t for t in handle.tags if t.startswith("hepqml-")), "")
        foreign = any(t.startswith("hepqml_") and t != self.label for t in handle.tags)
        if foreign or store.has_elsewhere(tag) or handle.backend().name != store.about["backend"]:
            return
        job, routed = store.jobs.get(tag), store.routed()
        if not (job and job.qubits and routed):
            items = getattr(handle.inputs.get("quantum_program"), "items", None)
            if isinstance(items, list):  # a private job does not show them
                if not job and store.tag(rows := items[0].circuit_arguments) == tag:
                    job = Job(tag, rows, None)
                if job and handle.status() not in FAILED:  # a failed one may have had other qubits
                    job.qubits = layout(items[0].circuit)
                    if not routed:
                        store.keep(items[0].circuit)
        if job:
            self.handles[handle.job_id()] = handle
            if job.identify(handle.job_id()):
                store.record(job)

    def _update(self, jobs: Iterable[Job]) -> None:
        """Read what has become of each attempt, and cancel those that would waste time."""
        for job in jobs:
            for attempt in job.attempts:
                if attempt.id and (attempt.usage is None or (job.id and job.counts is None)):
                    was_active = attempt.active
                    self._read(job, attempt)
                    if was_active and attempt.limit and attempt.ran_too_long:
                        self._cancel_queued()
            active = [a for a in job.attempts if a.id and a.active]
            active.sort(key=lambda a: (a.status != "RUNNING", a.id))  # every run keeps the same one
            finished = any(attempt.status == "DONE" for attempt in job.attempts)
            for attempt in active[0 if finished else 1 :]:
                self._cancel(job, attempt, "it was an extra copy")

    def _cancel_queued(self) -> None:
        for job in self.store.jobs.values():
            for attempt in (a for a in job.attempts if a.id and a.status == "QUEUED"):
                self._read(job, attempt)
                if attempt.status == "QUEUED":
                    self._cancel(job, attempt, "its time limit would have been too short, too")

    def _cancel(self, job: Job, attempt: Attempt, reason: str) -> None:
        with suppress(exceptions.RuntimeInvalidStateError):  # it has just ended
            self.handles[str(attempt.id)].cancel()
            attempt.reason = f"hepqml cancelled it, because {reason}"
        self._read(job, attempt)

    def _read(self, job: Job, attempt: Attempt) -> None:
        before, id_ = deepcopy(attempt), str(attempt.id)
        try:
            handle = self.handles[id_] = self.handles.get(id_) or self.service.job(id_)
        except exceptions.RuntimeJobNotFound:
            attempt.status = "NOT FOUND" if attempt.active else attempt.status
        else:
            attempt.status = handle.status()
            if attempt.status == "DONE" and job.counts is None:
                self._collect(job, attempt, handle)
            if attempt.status in FAILED and not attempt.reason:
                # error_message() is None for a cancelled job, whatever the service has said.
                reason = handle._reason or handle.error_message() or "no reason was given"
                attempt.reason = redacted(reason.replace(id_, "").strip(), self.service)
            if not attempt.active and attempt.usage is None:
                with suppress(exceptions.IBMRuntimeError):  # until then, its time limit counts
                    usage = handle.metrics().get("usage", {})
                    if usage.get("status", "pending") != "pending":
                        attempt.usage = usage.get("qpu_charge_time_seconds")
        if attempt != before:
            self.store.record(job)

    def _collect(self, job: Job, attempt: Attempt, handle: Any) -> None:
        """A result that cannot be read must not keep the other jobs' results from being read."""
        try:
            if not (result := handle.result()):
                raise DeviceError("the answer was empty")
            job.counts, attempt.reason = counts_of(job, result, self.store.about["shots"]), ""
        except Exception as error:
            attempt.reason = redacted(str(error), self.service)
        else:
            self.store.record(job)  # at once: a private job's result can be read only once


def would_fail_again(job: Job) -> bool:
    """Return whether the service found the job invalid, or twice gave the same lasting error."""
    errors = (a for a in job.attempts if a.status == "ERROR" and not a.ran_too_long)
    reasons = Counter(a.reason for a in errors if a.reason and not re.search(TEMPORARY, a.reason))
    return any(times > 1 or re.search(INVALID, reason) for reason, times in reasons.items())


def explain(jobs: Sequence[Job]) -> str:
    """Say why the worst of these jobs has no counts, what they were billed, and what comes next."""
    job = max(jobs, key=lambda j: (would_fail_again(j), bool(j.id), j.attempts[-1].ran_too_long))
    last = next((a for a in job.attempts if a.id and a.id == job.id), job.attempts[-1])
    costs = [(a.cost, a.usage is None) for each in jobs for a in each.attempts]
    bill = f"{'up to ' * any(open_ for _, open_ in costs)}{sum(cost for cost, _ in costs):,g}"
    force = f"To pay for it again, delete it at IBM and remove {job.tag}.json from the store"
    if last.status == NO_ANSWER:
        what = "The service did not answer when a job was sent, and does not list that job. "
        what += "It is sent again when its circuits are next asked for"
    elif last.status == "NOT FOUND":
        what = f"This account has no job {last.id}; use the account that sent it. {force}"
    elif last.status not in FAILED:
        what = f"The job {last.id} has ended, but no result came ({last.reason}). "
        what += f"Another run asks again. {force}"
    else:
        what = f"The job {last.id} ended as {last.status} ({last.reason}). "
        if would_fail_again(job):
            what += f"It would fail again, so it is not sent again. {force}"
        else:
            what += "It is sent again" + " in shorter jobs, with more time" * last.ran_too_long
            what += " when its circuits are next asked for"
    return f"{what}. The attempts without counts were billed {bill} QPU seconds."


@contextmanager
def without_resending() -> Iterator[None]:
    """Stop the runtime from repeating a POST after a server error: each could make a paid job."""
    usual = PostForcelistRetry.is_retry
    PostForcelistRetry.is_retry = Retry.is_retry
    try:
        yield
    finally:
        PostForcelistRetry.is_retry = usual


def counts_of(job: Job, result: PrimitiveResult, shots: int) -> dict[str, Any]:
    bits = result[0].data.bits
    if bits.shape != (len(job.rows),) or bits.num_shots != shots:
        raise DeviceError(f"the job {job.id} ran other circuits or shots than were asked for")
    counts: dict[str, Any] = {"row": [], "outcome": [], "count": []}
    for row, packed in enumerate(bits.array):
        # BitArray.get_counts would take each of millions of shots through Python.
        found, numbers = np.unique(packed.copy().view(f"V{packed.shape[1]}"), return_counts=True)
        counts["row"] += [row] * len(found)
        counts["outcome"] += [f"{int.from_bytes(bytes(v)):0{bits.num_bits}b}" for v in found]
        counts["count"] += numbers.tolist()
    return counts
