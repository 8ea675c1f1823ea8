"""An experiment on a real IBM device: the checks that come before anything is paid for."""

import logging
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
from platformdirs import user_data_path
from qiskit.circuit import QuantumCircuit
from qiskit_ibm_runtime import IBMBackend

from hepqml.errors import DeviceError, InputError
from hepqml.hardware.account import Plan, find_device, open_service, plan_of, service_errors
from hepqml.hardware.cost import MAX_SECONDS, SPENDING, Budget, Estimate, Timing
from hepqml.hardware.device import Device, Settings
from hepqml.hardware.experiments import Experiment
from hepqml.hardware.jobs import Runtime, explain, would_fail_again
from hepqml.hardware.store import Attempt, Job, holding, outside
from hepqml.hardware.transpiling import layout, missing_gate, transpiled, usable_part


class RealDevice(Device):
    def __init__(
        self, experiment: Experiment, backend: str | IBMBackend, settings: Settings
    ) -> None:
        # What was paid for is never kept only in memory.
        store = settings.store or user_data_path("hepqml") / "devices"
        super().__init__(experiment, backend, settings._replace(store=store))

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime(open_service(self.given), self.store)

    @cached_property
    def backend(self) -> IBMBackend:
        given, plan = self.given, self.settings.plan
        return find_device(self.runtime.service, given, plan) if isinstance(given, str) else given

    @property
    def circuit(self) -> QuantumCircuit:
        """Every job runs the first one's routed circuit, or their noise could not be compared."""
        self.store.refresh()
        if routed := self.store.routed():
            return routed
        with service_errors(self.runtime.service, "read the device's calibration"):
            target = self.backend.target
        # If only the qubits of the earlier jobs are known, route as if every gate still worked.
        earlier = next((job.qubits for job in self.store.sent() if job.qubits), None)
        target, qubits = usable_part(target, bool(earlier)), earlier or self.settings.qubits
        return transpiled(self.experiment.circuit(), target, qubits, reproducible=False)

    def estimate(self, rows: np.ndarray) -> Estimate:
        """Return the cost of the rows that have not been run or sent before."""
        with suppress(DeviceError):  # without an account, IBM's rule of thumb must do
            if len(self._unfinished(rows)):
                self._synchronise()
            if len(missing := self._missing(rows)):
                _, timing, plan = self._conditions()
                estimate, left = timing.estimate(len(missing), self.shots), plan.seconds_left
                return estimate._replace(plan=plan.name, seconds_left=left if plan.allowed else 0)
        return Timing.typical(rows.shape[1]).estimate(len(self._missing(rows)), self.shots)

    def submit(self, rows: np.ndarray, budget: Budget | None) -> list[Job]:
        """Send what is missing or has failed, and return the jobs that are under way."""
        if not len(self._unfinished(rows)):
            return []
        with self.store.locked():
            try:
                self.runtime.synchronise()
            except DeviceError:
                if len(missing := self._missing(rows)):  # a short budget is the plainer error
                    self._require_budget(Timing.typical(rows.shape[1]), len(missing), budget)
                raise
            self._send(self._missing(rows), budget)
        return holding(self._unfinished(rows), self.store.sent())

    def collect(self, rows: np.ndarray, budget: Budget | None, timeout: float) -> np.ndarray:
        if jobs := self.submit(rows, budget):
            self.runtime.wait(jobs, timeout)
        if len(left := self._unfinished(rows)):
            raise DeviceError(
                f"{len(left):,} circuit(s) gave no counts. {explain(self._tried(left))}"
            )
        return self.means(rows)

    def usage(self) -> pd.DataFrame:
        if super().usage().usage.isna().any():
            with suppress(DeviceError):  # without an account, the usage stays unknown
                self._synchronise()
        return super().usage()

    def _synchronise(self) -> None:
        runtime = self.runtime  # first, so that no folder is made without an account
        with self.store.locked():
            runtime.synchronise()

    def _missing(self, rows: np.ndarray) -> np.ndarray:
        return outside(self._unfinished(rows), self.store.sent())

    def _tried(self, rows: np.ndarray) -> list[Job]:
        rows = np.vstack([rows, self.experiment.mirrored(rows)])
        return holding(rows, [job for job in self.store.jobs.values() if job.attempts])

    def _conditions(self) -> tuple[QuantumCircuit, Timing, Plan]:
        """Return the circuit, its timing and the plan, as they are now."""
        with service_errors(self.runtime.service, "read the device's calibration"):
            self.backend.refresh()
        circuit, plan = self.circuit, plan_of(self.backend, self.settings.plan)
        if gate := missing_gate(circuit, usable_part(self.backend.target)):
            raise InputError(
                f"the earlier jobs of this experiment used {gate}, which {self.name} now marks as "
                "broken. Another route would have other noise, so nothing was submitted. Wait "
                "until it works again, or choose other `qubits` to measure everything afresh"
            )
        timing = Timing.on(self.backend, circuit).after(self.store.jobs.values(), self.shots)
        # The service counts a job only as it runs.
        queued = sum(a.limit for j in self.store.sent() for a in j.attempts if a.active)
        return circuit, timing, plan._replace(seconds_left=max(0, plan.seconds_left - queued))

    def _send(self, rows: np.ndarray, budget: Budget | None) -> None:
        if not len(rows):
            return
        if any(map(would_fail_again, failed := self._tried(rows))):
            raise DeviceError(f"nothing was submitted. {explain(failed)}")
        circuit, timing, plan = self._conditions()
        jobs = self._jobs(rows, timing.per_job(self.shots))
        # The service may have these very jobs, with inputs that it does not show.
        self.store.jobs |= {job.tag: job for job in jobs}
        self.runtime.synchronise([job.tag for job in jobs])
        if len(fewer := self._missing(rows)) < len(rows):
            self._send(fewer, budget)
            return
        if not (self.settings.qubits or all(job.qubits for job in self.store.sent())):
            raise InputError(
                "the earlier jobs of this experiment were private and are not in this store, so "
                "IBM does not tell on which qubits they ran. Other qubits have other noise, so "
                "nothing was submitted. Use the store that sent them, or choose `qubits` to "
                "measure everything afresh"
            )
        if failed:
            logging.getLogger("hepqml").warning(explain(failed))
        with SPENDING:
            budget = self._require_budget(timing, len(rows), budget)
            self._require_plan(timing, len(rows), plan)
            self.store.keep(circuit)
            for job in jobs:
                job.qubits = layout(circuit)
                job.attempts.append(Attempt(None, timing.limit(len(job.rows), self.shots)))
                budget.charge(job)
                self.store.record(job)
        self.runtime.send(jobs, self.backend, plan.free, self.settings.private)

    def _require_budget(self, timing: Timing, circuits: int, budget: Budget | None) -> Budget:
        if budget is None:
            needed = timing.estimate(circuits, self.shots)
            raise InputError(
                f"{self.name} is a real device, and this run needs about {needed.seconds:,.0f} QPU "
                f"seconds. Nothing is submitted without a budget, here of {needed.limit:,} or "
                "more. In a fitted or loaded model, set kernel_.budget"
            ) from None
        timing.require(circuits, self.shots, budget.left, "the budget")
        return budget

    def _require_plan(self, timing: Timing, circuits: int, plan: Plan) -> None:
        if not plan.allowed:
            raise InputError(
                f"your account reaches {self.name} through the paid plan {plan.name!r}. Nothing "
                f"was submitted. To pay for this run, pass plan={plan.name!r}"
            )
        timing.require(circuits, self.shots, plan.seconds_left, f"the plan {plan.name!r}")
        if timing.limit(1, self.shots) > MAX_SECONDS:
            raise InputError(
                f"one circuit of {self.shots:,} shots could run past the three hours after which "
                "IBM cancels a job. Nothing was submitted. Use fewer shots"
            )
