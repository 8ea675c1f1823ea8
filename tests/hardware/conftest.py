"""IBM's service in memory. The runtime's own service, batch, Sampler and jobs run on top of it.

Only its HTTP client is replaced, by one with the same calls and answers. No socket is opened.
"""

import json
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
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from hepqml.hardware import jobs


@cache
def snapshot(name):
    return Path(FakeBelemV2.dirname, name).read_text()


class Cloud:
    """The device ibm_stub has Belem's layout and calibration, but runs without noise."""

    token, name = "made-up-token", "made-up-instance"
    _instance = "crn:v1:bluemix:public:quantum-computing:us-east:a/0000:1111::"

    def __init__(self):
        self.jobs, self.calls, self.state, self.usage = {}, [], "Completed", {}
        self.before, self.after = {}, {}  # what the n-th submission raises, around its acceptance
        self.attempts, self.calibration = 0, json.loads(snapshot(FakeBelemV2.props_filename))

    def list_backends(self, *_):
        return [{"name": "ibm_stub"}]

    def backend_configuration(self, backend_name, **_):
        return json.loads(snapshot(FakeBelemV2.conf_filename)) | {"backend_name": backend_name}

    def backend_properties(self, name, **_):
        return json.loads(json.dumps(self.calibration))

    def backend_status(self, name):
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return status | {"backend_name": name, "backend_version": "1"}

    def cloud_usage(self):
        return dict(self.usage)

    def create_session(self, backend, instance, max_time, mode):
        return {"id": f"{mode}-{len(self.jobs)}"}

    def close_session(self, session_id):
        self.calls.append("close")

    def program_run(self, backend_name, params, job_tags, session_id, **options):
        self.attempts += 1
        if error := self.before.get(self.attempts):
            raise error
        job = {"id": f"job{len(self.jobs)}", "backend": backend_name, "tags": job_tags}
        job |= {"program": {"id": options["program_id"]}, "session_id": session_id}
        job["limit"] = options["max_execution_time"]
        self.jobs[job["id"]] = job | {"params": params, "state": {"status": self.state}}
        self.calls.append("submit")
        if error := self.after.get(self.attempts):
            raise error
        return job

    def job_get(self, job_id, **_):
        self.calls.append("status")
        if job_id not in self.jobs:
            raise RequestsApiError("404 Client Error", 404)
        return self.jobs[job_id]

    def jobs_get(self, limit, skip, job_tags, **_):
        found = [job for job in reversed(self.jobs.values()) if set(job_tags) <= set(job["tags"])]
        return {"jobs": found[skip : skip + limit], "count": len(found)}

    def program(self, job_id):
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
        return converter.decoder(converter.model.model_validate(self.jobs[job_id]["params"]))[0]

    def job_results(self, job_id):
        job = self.jobs[job_id]
        if job["state"]["status"] != "Completed":
            return ""
        options = SimulatorOptions(seed_simulator=int(job_id[3:]))
        (item,) = run_quantum_program(AerSimulator(), self.program(job_id), options)
        results = {name: CompressedTensorModel.from_numpy(np.array(item[name])) for name in item}
        return QuantumProgramResultModel(
            data=[{"results": results, "metadata": {}}],
            metadata={"chunk_timing": []},
            **{
                name: job["params"]["quantum_program"][name]
                for name in ("passthrough_data", "semantic_role")
            },
        ).model_dump_json()

    def finish(self):
        for job in self.jobs.values():
            job["state"] = {"status": "Completed"}


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """With a saved account that names no instance, so that the runtime logs the ones it finds."""
    cloud = Cloud()
    account = {"channel": "ibm_quantum_platform", "token": cloud.token}
    instance = {"crn": cloud._instance, "name": cloud.name, "plan": "open", "tags": []}
    (tmp_path / "account.json").write_text(json.dumps({"default-ibm-quantum-platform": account}))
    monkeypatch.setattr(
        management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(tmp_path / "account.json")
    )
    monkeypatch.delenv("QISKIT_IBM_TOKEN", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(Account, "list_instances", lambda _: [instance | {"pricing_type": "free"}])
    monkeypatch.setattr(qiskit_runtime_service, "RuntimeClient", lambda _: cloud)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a socket was opened"))
    monkeypatch.setattr(jobs, "RATE_LIMIT_PAUSE", 0)
    original = qiskit_runtime_service.QiskitRuntimeService._get_or_create_cloud_client

    def one_client(service, crn):
        service._api_clients[crn] = cloud
        original(service, crn)

    monkeypatch.setattr(
        qiskit_runtime_service.QiskitRuntimeService, "_get_or_create_cloud_client", one_client
    )
    return cloud
