"""IBM's service in memory. The runtime's own service, batch, Sampler and jobs run on top of it.

Only its HTTP client is replaced, by one with the same calls and answers. It keeps the rules of
IBM's guides: time limits, billing, the lifetime of a batch, instances, and private jobs.
"""

import json
import math
import socket
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import QuantumProgramResultModel
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import qiskit_runtime_service
from qiskit_ibm_runtime.accounts import management
from qiskit_ibm_runtime.accounts.account import Account
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeBelemV2
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.json import RuntimeDecoder
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from hepqml import DeviceKernel, QuantumKernel
from hepqml.hardware import cost, jobs

CRN = "crn:v1:bluemix:public:quantum-computing:us-east:a/0000:{}::"
FREE = {"crn": CRN.format(1111), "name": "made-up-instance", "plan": "open", "pricing_type": "free"}
PAID = {"crn": CRN.format(2222), "name": "made-up-paid", "plan": "flex", "pricing_type": "paid"}
LIFETIMES = {FREE["crn"]: 600, PAID["crn"]: 8 * 3600}


@cache
def snapshot(name):
    return Path(FakeBelemV2.dirname, name).read_text()


class Cloud:
    """The device ibm_stub has Belem's layout and calibration, but runs without noise."""

    token, free, paid = "made-up-token", FREE, PAID

    def __init__(self, account):
        self.account, self.jobs, self.calls, self.attempts = account, {}, [], 0
        self.calibration = json.loads(snapshot(FakeBelemV2.props_filename))
        self.configuration = json.loads(snapshot(FakeBelemV2.conf_filename))
        self.queueing = False  # whether jobs wait for finish()
        self.before, self.after = {}, {}  # what the n-th submission raises, around its acceptance
        self.failure = None  # the state in which every job ends
        self.offered = [FREE, PAID]  # the instances that have the device
        self.allowance, self.settled = None, True  # the plan's seconds; whether usage is final
        self.slowness, self.batches = 1, []  # the seconds that each batch has been alive
        self.save_account()

    def save_account(self, **more):
        account = {"channel": "ibm_quantum_platform", "token": self.token} | more
        self.account.write_text(json.dumps({"default-ibm-quantum-platform": account}))

    @property
    def billed(self):
        return sum(job["usage"] for job in self.jobs.values())

    def states(self):
        return [job["state"]["status"] for job in self.jobs.values()]

    def program(self, job_id):
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
        return converter.decoder(converter.model.model_validate(self.jobs[job_id]["params"]))[0]

    def break_coupler(self, *pair):
        for gate in self.calibration["gates"]:
            if sorted(gate["qubits"]) == sorted(pair):
                gate["parameters"][0] |= {"name": "gate_error", "value": 1}

    def spoil_readout(self, qubit):
        for entry in self.calibration["qubits"][qubit]:
            entry["value"] = 0.4 if entry["name"] == "readout_error" else entry["value"]

    def finish(self, count=None):
        for job in [j for j in self.jobs.values() if j["state"]["status"] == "Queued"][:count]:
            program = self.program(job["id"])
            executions = program.shots * len(program.items[0].circuit_arguments)
            delay = self.configuration["default_rep_delay"] * 1e-6
            seconds = math.ceil(2 + executions * (delay + 1e-5) * self.slowness)
            limit, batch = min(job["limit"] or math.inf, 3 * 3600), int(job["session_id"])
            if self.failure:
                job["state"] = self.failure
            elif self.batches[batch] >= LIFETIMES[job["instance"]]:
                job["state"] = {"status": "Failed", "reason": "Closed", "reason_code": 1217}
            elif seconds > limit:
                state = {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}
                job |= {"state": state, "usage": limit}
            else:
                job |= {"state": {"status": "Completed"}, "usage": seconds}
            self.batches[batch] += 2 * job["usage"]  # other users' jobs run in between

    def accept(self, instance, backend_name, params, job_tags, session_id, **options):
        job = {"id": f"job{len(self.jobs)}", "backend": backend_name, "tags": job_tags}
        job |= {"program": {"id": "executor"}, "session_id": session_id, "instance": instance}
        job |= {"limit": options["max_execution_time"], "private": options["private"]}
        self.jobs[job["id"]] = job | {"params": params, "state": {"status": "Queued"}, "usage": 0}
        self.calls.append("submit")
        if not self.queueing:
            self.finish()
        return job


class Client:
    """What one instance sees of the cloud."""

    def __init__(self, cloud, instance):
        self.cloud, self._instance = cloud, instance

    def list_backends(self, *_):
        return [{"name": "ibm_stub"} for i in self.cloud.offered if i["crn"] == self._instance]

    def backend_configuration(self, backend_name, **_):
        if not self.cloud.offered:
            raise RequestsApiError("404 Client Error", 404)
        return json.loads(json.dumps(self.cloud.configuration)) | {"backend_name": backend_name}

    def backend_properties(self, name, **_):
        return json.loads(json.dumps(self.cloud.calibration))

    def backend_status(self, name):
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return status | {"backend_name": name, "backend_version": "1"}

    def cloud_usage(self):
        if self.cloud.allowance is None or self._instance != FREE["crn"]:
            return {}
        limit, used = self.cloud.allowance, self.cloud.billed
        usage = {"usage_limit_seconds": limit, "usage_consumed_seconds": used}
        return usage | {"usage_limit_reached": used >= limit}

    def create_session(self, backend, instance, max_time, mode):
        assert mode == "batch"
        self.cloud.batches.append(0)
        return {"id": str(len(self.cloud.batches) - 1)}

    def close_session(self, session_id):
        self.cloud.calls.append("close")

    def program_run(self, **request):
        self.cloud.attempts += 1
        if error := self.cloud.before.get(self.cloud.attempts):
            raise error
        job = self.cloud.accept(self._instance, **request)
        if error := self.cloud.after.get(self.cloud.attempts):
            raise error
        return job

    def _job(self, job_id):
        if self.cloud.jobs.get(job_id, {}).get("instance") != self._instance:
            raise RequestsApiError("404 Client Error", 404)
        return self.cloud.jobs[job_id]

    def job_get(self, job_id, exclude_params=True):
        self.cloud.calls.append("status")
        job = self._job(job_id)
        hidden = {"params": {}} if exclude_params or job["private"] else {}
        return json.loads(json.dumps(job | hidden), cls=RuntimeDecoder)

    def jobs_get(self, limit, skip, job_tags, **_):
        ours = [job for job in self.cloud.jobs.values() if job["instance"] == self._instance]
        found = [job | {"params": {}} for job in ours[::-1] if set(job_tags) <= set(job["tags"])]
        return {"jobs": found[skip : skip + limit], "count": len(found)}

    def job_cancel(self, job_id):
        if (job := self._job(job_id))["state"]["status"] not in ("Queued", "Running"):
            raise RequestsApiError("409 Client Error", 409)
        job["state"] = {"status": "Cancelled"}

    def job_metadata(self, job_id):
        status = "complete" if self.cloud.settled else "pending"
        seconds = self._job(job_id)["usage"] * self.cloud.settled
        return {"usage": {"qpu_charge_time_seconds": seconds, "status": status}}

    def job_results(self, job_id):
        job = self._job(job_id)
        if job.get("withheld") == 404:
            raise RequestsApiError("404 Client Error", 404)
        if job["state"]["status"] != "Completed" or job.get("withheld"):
            return ""
        job["withheld"] = job["private"]
        options = SimulatorOptions(seed_simulator=int(job_id[3:]))
        (item,) = run_quantum_program(AerSimulator(), self.cloud.program(job_id), options)
        results = {name: CompressedTensorModel.from_numpy(np.array(item[name])) for name in item}
        return QuantumProgramResultModel(
            data=[{"results": results, "metadata": {}}],
            metadata={"chunk_timing": []},
            **{
                name: job["params"]["quantum_program"][name]
                for name in ("passthrough_data", "semantic_role")
            },
        ).model_dump_json()


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """With a saved account that names no instance, so that the runtime logs the ones it finds."""
    cloud = Cloud(tmp_path / "account.json")
    cloud.client = lambda instance: Client(cloud, instance)
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(cloud.account))
    monkeypatch.delenv("QISKIT_IBM_TOKEN", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    cloud.instances = [instance | {"tags": []} for instance in (PAID, FREE)]
    monkeypatch.setattr(Account, "list_instances", lambda _: cloud.instances)
    monkeypatch.setattr(qiskit_runtime_service, "RuntimeClient", lambda p: cloud.client(p.instance))
    cloud.connect = socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a socket was opened"))
    monkeypatch.setattr(jobs, "RATE_LIMIT_PAUSE", 0)
    return cloud


@pytest.fixture
def device(cloud, tmp_path, monkeypatch):
    """Makes objects that share a store, as separate runs would. Four events need five jobs."""
    monkeypatch.setattr(cost, "MAX_VALUES", 8)
    usual = {"backend": "ibm_stub", "shots": 4000, "budget": 60, "store": tmp_path / "store"}
    return lambda kernel=None, **changes: DeviceKernel(kernel or QuantumKernel(), **usual | changes)
