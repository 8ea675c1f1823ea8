"""IBM's rules on time, plans, billing and batches: none may waste money or mix unlike results."""

import json
import logging
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.api.rest.runtime import Runtime
from qiskit_ibm_runtime.api.session import RetrySession

from hepqml import DeviceError, DeviceKernel, InputError, QuantumKernel
from hepqml.hardware import cost
from hepqml.hardware.cost import Budget, Timing

X = np.random.default_rng(0).uniform(-2, 2, (30, 2))
KERNEL, FOUR = QuantumKernel(), X[:4]
SLOW = {"default_rep_delay": 4000, "rep_delay_range": [0, 5000]}  # microseconds, as on ibm_miami


def assert_right(matrix):
    np.testing.assert_allclose(matrix, KERNEL(FOUR), atol=0.03)


def stored(tmp_path, key):
    return [json.loads(path.read_text())[key] for path in sorted(tmp_path.glob("store/*/*.json"))]


def test_a_slow_devices_jobs_are_short_and_its_batches_outlive_them(cloud):
    cloud.configuration |= SLOW
    kernel = DeviceKernel(KERNEL, "ibm_stub", 2000, budget=2000)
    estimate = kernel.estimate(X[:14])
    assert estimate.seconds == pytest.approx(105 * 2000 * 4e-3 + 2 * estimate.jobs, rel=0.01)
    assert len(kernel.submit(X[:14])) == estimate.jobs == 15
    assert set(cloud.states()) == {"Completed"}
    assert max(job["usage"] for job in cloud.jobs.values()) <= 60
    assert cloud.billed > 600
    assert max(cloud.batches) <= 600


def test_a_circuit_that_would_pass_three_hours_is_refused(cloud):
    cloud.configuration |= SLOW
    with pytest.raises(InputError, match="three hours"):
        DeviceKernel(KERNEL, "ibm_stub", 3_000_000, budget=1e6).submit(X[:1])
    assert not cloud.jobs


@given(st.floats(3.5e-4, 5e-3), st.integers(1, 10**5), st.integers(1, 2000))
def test_the_estimate_is_the_sum_of_its_jobs(shot_seconds, shots, circuits):
    timing = Timing(shot_seconds, 500)
    size, estimate = timing.per_job(shots), timing.estimate(circuits, shots)
    sizes = np.diff([*range(0, circuits, size), circuits])
    assert estimate.seconds == pytest.approx(sum(2 + sizes * shots * shot_seconds))
    assert estimate.limit == sum(timing.limit(n, shots) for n in sizes) > estimate.seconds
    assert size == 1 or 2 + size * shots * shot_seconds <= 60
    assert size * shots <= cost.MAX_EXECUTIONS


def test_a_paid_plan_is_used_only_when_it_is_named(cloud, device):
    assert device().estimate(FOUR).plan == "open"
    device().submit(X[:1])
    cloud.offered = [cloud.paid]
    assert device().estimate(FOUR)[-2:] == ("flex", 0)
    for backend in ("ibm_stub", QiskitRuntimeService().backend("ibm_stub")):
        with pytest.raises(InputError, match=r"paid plan 'flex'\. Nothing .* plan='flex'"):
            device(backend=backend).submit(FOUR)
    with pytest.raises(InputError, match="no ibm_stub on the plan 'open'"):
        device(plan="open").submit(FOUR)
    cloud.offered = [cloud.free, cloud.paid]
    assert_right(device(plan="Flex")(FOUR))
    paid_for = [job["instance"] == cloud.paid["crn"] for job in cloud.jobs.values()]
    assert paid_for == [False] + [True] * 5


@pytest.mark.parametrize("saved", [{"instance": "made-up-paid"}, {"plans_preference": ["flex"]}])
def test_the_saved_account_can_name_the_paid_plan(cloud, device, saved):
    cloud.save_account(**saved)
    device().submit(X[:1])
    assert cloud.jobs["job0"]["instance"] == cloud.paid["crn"]


@pytest.mark.parametrize("saved", [{"tags": ["ours"]}, {"region": "us-east"}])
def test_a_named_plan_keeps_to_the_saved_accounts_filters(cloud, device, saved):
    other = cloud.paid | {"crn": cloud.paid["crn"].replace("us-east", "eu-de"), "tags": []}
    cloud.instances[0]["tags"] = ["ours"]
    cloud.instances.insert(0, other)
    cloud.offered, cloud.queueing = [other, cloud.paid], True
    cloud.save_account(**saved)
    device(plan="flex").submit(X[:1])
    assert cloud.jobs["job0"]["instance"] == cloud.paid["crn"]


def test_an_instance_that_failed_to_list_its_devices_is_still_searched(
    cloud, device, tmp_path, monkeypatch
):
    device().submit(FOUR)
    shutil.rmtree(tmp_path / "store")
    client = type(cloud.client(None))
    listing = client.list_backends

    def failing(self, *_):
        if self._instance == cloud.free["crn"]:
            raise RequestsApiError("503 Server Error", 503)
        return listing(self)

    monkeypatch.setattr(client, "list_backends", failing)
    assert_right(device(plan="flex")(FOUR))
    assert len(cloud.jobs) == 5


def test_the_time_left_on_the_plan_is_respected(cloud, device):
    cloud.allowance, cloud.queueing, kernel = 45, True, device(budget=1000)
    assert kernel.estimate(FOUR).seconds_left == 45
    kernel.submit(FOUR)
    with pytest.raises(InputError, match="but 5 of the plan 'open' are left"):
        kernel.submit(X[4:6])  # the queued jobs count, though the service has billed nothing
    cloud.finish()
    assert kernel.estimate(X[4:6]).seconds_left == 45 - cloud.billed
    assert len(cloud.jobs) == 5


@pytest.fixture
def server(cloud, monkeypatch):
    """Sending, listing and cancelling jobs go through the runtime's own HTTP session.

    The server accepts each submission, and answers with the next status of `server.answers`.
    It lists its jobs only while `server.listing` is true.
    """
    client = cloud.client(cloud.free["crn"])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if self.path.endswith("/cancel"):
                client.job_cancel(self.path.split("/")[2])
                return self.answer(200, {})
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = (sent[key] for key in ("backend", "params", "tags", "session_id"))
            options = {"max_execution_time": sent["cost"], "private": False}
            job = cloud.accept(cloud.free["crn"], *request, **options)
            return self.answer(next(server.answers, 200), job)

        def do_GET(self):
            tags = parse_qs(urlparse(self.path).query)["tags"] if server.listing else ["none"]
            self.answer(200, client.jobs_get(99, 0, tags))

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    def connect(opened, address):
        assert address == server.server_address
        cloud.connect(opened, address)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        session = RetrySession(f"http://127.0.0.1:{server.server_port}", backoff_factor=0)
        session.trust_env, server.listing = False, True
        api, over_http, usual = Runtime(session), cloud.client(cloud.free["crn"]), cloud.client
        over_http.program_run, over_http.jobs_get = api.program_run, api.jobs_get
        over_http.job_cancel = lambda job_id: api.program_job(job_id).cancel()
        cloud.client = lambda crn: over_http if crn == cloud.free["crn"] else usual(crn)
        monkeypatch.setattr(socket.socket, "connect", connect)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("queueing", [True, False])
def test_a_server_error_makes_no_copy_of_a_job(cloud, server, queueing):
    cloud.queueing, server.answers, budget = queueing, iter([502] * 6), Budget(22)
    kernel = DeviceKernel(KERNEL, "ibm_stub", 4000, budget=budget)
    kernel.submit(FOUR)
    assert len(cloud.jobs) == 1
    cloud.finish()
    assert_right(kernel(FOUR))
    assert budget.spent == cloud.billed == 13


def test_the_bill_stays_within_the_budget_when_every_answer_is_an_error(cloud, device, server):
    server.answers, cloud.slowness = iter([502] * 30), 2.5
    assert_right(device(budget=40)(FOUR))
    assert len(cloud.jobs) == 5
    assert cloud.billed <= 40


def test_a_job_that_got_no_answer_counts_until_it_is_listed_and_cancelled(cloud, server):
    cloud.queueing, server.answers, server.listing, budget = True, iter([502]), False, Budget(30)
    kernel = DeviceKernel(KERNEL, "ibm_stub", 4000, budget=budget)
    with pytest.raises(DeviceError, match="could not send"):
        kernel.submit(FOUR)
    with pytest.raises(InputError, match="but 8 of the budget are left"):
        kernel.submit(FOUR)
    budget.seconds = 44
    kernel.submit(FOUR)
    assert (cloud.states(), budget.left) == (["Queued"] * 2, 0)
    server.listing = True
    (kept,) = kernel.submit(FOUR)
    assert sorted(cloud.states()) == ["Cancelled", "Queued"]
    assert cloud.jobs[kept]["state"]["status"] == "Queued"
    cloud.finish()
    assert_right(kernel(FOUR))
    assert budget.spent == cloud.billed == 13


def test_a_copy_that_has_already_run_counts_against_the_budget(cloud, server):
    server.answers, server.listing, budget = iter([502]), False, Budget(44)
    kernel = DeviceKernel(KERNEL, "ibm_stub", 4000, budget=budget)
    with pytest.raises(DeviceError, match="could not send"):
        kernel(FOUR)
    assert_right(kernel(FOUR))
    server.listing = True
    assert kernel.usage(2).usage.tolist() == [13, 13]
    assert budget.spent == cloud.billed == 26


def test_a_job_that_was_refused_does_not_count(cloud):
    cloud.before[1] = RequestsApiError("400 Client Error", 400)
    kernel = DeviceKernel(KERNEL, "ibm_stub", 4000, budget=22)
    with pytest.raises(DeviceError, match="could not send"):
        kernel(FOUR)
    assert_right(kernel(FOUR))


def test_two_stores_agree_on_the_copy_that_is_kept(cloud, device, tmp_path):
    """If each kept its own and cancelled the other's, none would be left."""
    cloud.queueing = True
    device().submit(X[:1])
    unlisted = cloud.jobs["job0"]["tags"]
    cloud.jobs["job0"]["tags"] = []
    (other := device(store=tmp_path / "other")).submit(X[:1])
    cloud.jobs["job0"]["tags"] = unlisted
    assert other.submit(X[:1]) == device().submit(X[:1]) == ["job0"]


def test_a_job_in_a_state_that_is_not_final_is_waited_for(cloud, device):
    cloud.queueing, kernel = True, device(timeout=0, budget=(budget := Budget(60)))
    kernel.submit(X[:1])
    cloud.jobs["job0"]["state"] = {"status": "Initializing"}
    with pytest.raises(TimeoutError, match="1 initializing"):
        kernel(X[:1])
    assert budget.spent == cloud.jobs["job0"]["limit"]


def test_a_failure_is_known_whatever_the_order_of_the_events(cloud, device):
    cloud.failure = {"status": "Failed", "reason": "No good", "reason_code": 1002}
    for events in ((X[:1], X[1:2]), (X[1:2], X[:1])):
        with pytest.raises(DeviceError, match="It would fail again"):
            device(mitigate=False)(*events)
    assert len(cloud.jobs) == 1


def test_a_job_that_ran_too_long_is_never_sent_the_same_again(cloud, caplog):
    cloud.slowness, events = 3, X[:8]

    def kernel():
        return DeviceKernel(KERNEL, "ibm_stub", 4000, budget=200)

    with pytest.raises(DeviceError, match=r"RAN TOO LONG.* more time.* billed 68 QPU seconds"):
        kernel()(events)
    with caplog.at_level(logging.WARNING, "hepqml"):
        np.testing.assert_allclose(kernel()(events), KERNEL(events), atol=0.04)
    assert "billed 68 QPU seconds" in caplog.text
    assert cloud.states() == ["Cancelled"] + ["Completed"] * 3


def test_one_job_that_runs_too_long_stops_the_queued_ones(cloud, device):
    cloud.queueing, cloud.slowness, kernel = True, 5, device()
    kernel.submit(FOUR)
    cloud.finish(1)
    assert kernel.usage(2).reason.str.contains("too short").sum() == 4
    cloud.finish()
    assert cloud.billed == 8


@pytest.mark.parametrize(("code", "tries"), [(1517, 1), (9999, 2)])
def test_what_would_fail_again_is_not_sent_again(cloud, device, code, tries):
    cloud.failure = {"status": "Failed", "reason": "No good", "reason_code": code}
    for _ in range(3):
        with pytest.raises(DeviceError, match=f"Error code {code}; No good") as raised:
            device()(X[:1])
    assert "It would fail again" in str(raised.value)
    assert len(cloud.jobs) == tries


def test_an_outage_that_lasts_does_not_block_the_experiment(cloud, device):
    cloud.failure = {"status": "Failed", "reason": "Not available", "reason_code": 1004}
    for _ in range(2):
        with pytest.raises(DeviceError, match="It is sent again"):
            device()(X[:1])
    cloud.failure = None
    assert device()(X[:1]) == pytest.approx(1)


def test_a_cancellations_reason_is_told_and_stored(cloud, device, tmp_path):
    cloud.failure = {"status": "Cancelled", "reason": f"{cloud.free['name']} hit its cost limit"}
    with pytest.raises(DeviceError, match=r"CANCELLED \(\[hidden\] hit its cost limit\)"):
        device()(X[:1])
    assert stored(tmp_path, "attempts")[0][0]["reason"] == "[hidden] hit its cost limit"


@pytest.mark.parametrize("slowness", [1, 2.5, 50])
def test_the_bill_stays_within_the_budget_whatever_the_device_does(cloud, device, slowness):
    cloud.slowness, budget = slowness, Budget(70)
    kernel = device(budget=budget)
    with pytest.raises(InputError, match="of the budget are left"):
        for start in range(0, 30, 3):
            kernel.submit(X[start : start + 3])
    assert 20 < cloud.billed <= 70
    assert kernel.usage(2).usage.sum() == budget.spent == cloud.billed


def test_a_job_counts_with_its_limit_until_its_usage_is_final(cloud, device, tmp_path):
    cloud.settled, budget = False, Budget(60)
    (kernel := device(budget=budget))(FOUR)
    assert budget.spent == sum(job["limit"] for job in cloud.jobs.values()) == 40
    cloud.settled = True
    assert device().usage(2).usage.tolist() == [5] * 5
    assert [attempts[0]["usage"] for attempts in stored(tmp_path, "attempts")] == [5] * 5
    kernel.usage(2)
    assert budget.spent == 25


def test_an_experiment_keeps_its_routed_circuit(cloud, device):
    events, full = np.c_[X, X[:, ::-1]][:, :3], QuantumKernel(entanglement="full")
    device(full, shots=10).submit(events[:1])
    for qubit in cloud.calibration["qubits"]:
        for entry in (entry for entry in qubit if entry["name"] == "readout_error"):
            entry["value"] = 0.1 - entry["value"]
    device(full, shots=10).submit(events[1:2], events[:1])
    first, second = (cloud.program(name).items[0].circuit for name in cloud.jobs)
    assert first == second


@pytest.mark.parametrize("lost", ["nothing", "circuit.qpy", "*", "the service's copy, too"])
def test_a_broken_coupler_stops_the_experiment(cloud, device, tmp_path, lost):
    kernel = device(private=lost.startswith("the service"))
    kernel(FOUR)
    cloud.break_coupler(*stored(tmp_path, "qubits")[0])
    if lost != "nothing":
        for path in list(tmp_path.glob("store/*/*" if lost == "*" else "store/*/circuit.qpy")):
            path.unlink()
        kernel = device()
    with pytest.raises(InputError, match=r"used gate cx on the qubits .* now marks as broken"):
        kernel(X[4:5], FOUR)
    assert len(cloud.jobs) == 5
    assert_right(kernel(FOUR))
    assert_right(device(shots=4001)(FOUR))  # a new experiment goes round it


def test_counts_are_collected_from_a_device_that_has_retired(cloud, device):
    device().submit(FOUR)
    cloud.offered = []
    assert_right(device(budget=None)(FOUR))


@pytest.mark.parametrize("answer", ["empty", 404])
def test_a_finished_job_is_never_written_off(cloud, device, tmp_path, answer):
    device().submit(FOUR)
    cloud.jobs["job0"]["withheld"] = answer
    for _ in range(2):
        with pytest.raises(DeviceError, match=r"job0 has ended, but no result came"):
            device()(FOUR)
    assert sum(map(bool, stored(tmp_path, "counts"))) == 4  # it does not hold up the others
    cloud.jobs["job0"]["withheld"] = False
    assert_right(device()(FOUR))
    assert len(cloud.jobs) == 5


@pytest.mark.parametrize("labelled", [True, False], ids=["format 2", "format 1"])
def test_a_lost_store_that_grew_in_steps_is_recovered_with_its_qubits(
    cloud, device, tmp_path, labelled
):
    device()(FOUR[[2, 0]])
    device(QuantumKernel(0.1)).submit(X[:1])
    first, sent, qubits = device()(FOUR), len(cloud.jobs), stored(tmp_path, "qubits")[0]
    shutil.rmtree(tmp_path / "store")
    for job in cloud.jobs.values():
        job["tags"] = job["tags"][: 2 + labelled]
    cloud.spoil_readout(qubits[0])
    assert device().estimate(FOUR).circuits == 0
    np.testing.assert_array_equal(device(budget=None)(FOUR), first)
    assert len(cloud.jobs) == sent
    device().submit(X[4:5], FOUR)
    assert {tuple(each) for each in stored(tmp_path, "qubits")} == {tuple(qubits)}


@pytest.mark.parametrize("case", ["a feature is ignored", "the first attempt failed"])
def test_recovered_jobs_have_the_qubits_of_their_counts(cloud, device, tmp_path, case):
    x, circuit = ParameterVector("x", 2), QuantumCircuit(1)
    circuit.ry(x[1], 0)
    kernel = circuit if case == "a feature is ignored" else KERNEL
    if kernel is KERNEL:
        cloud.failure = {"status": "Cancelled"}
        device().submit(X[:1])
        cloud.failure = None
        cloud.spoil_readout(stored(tmp_path, "qubits")[0][0])
    device(kernel).submit(X[:1])
    (qubits,) = stored(tmp_path, "qubits")
    shutil.rmtree(tmp_path / "store")
    cloud.spoil_readout(qubits[0])
    device(kernel)(X[:1])
    device(kernel).submit(X[1:2], X[:1])
    assert stored(tmp_path, "qubits") == [qubits] * 2


def test_private_jobs_are_read_once_and_kept_in_the_store(cloud, device, tmp_path):
    device(private=True).submit(FOUR)
    shutil.rmtree(tmp_path / "store")
    first = device(private=True)(FOUR)
    assert [job["private"] and job["withheld"] for job in cloud.jobs.values()] == [True] * 5
    assert stored(tmp_path, "qubits") == [None] * 5  # the service does not tell
    np.testing.assert_array_equal(device(budget=None)(FOUR), first)
    assert_right(first)
    with pytest.raises(InputError, match="which qubits"):
        device(private=True)(X[4:5], FOUR)
    assert len(cloud.jobs) == 5
