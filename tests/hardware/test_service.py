"""The path to a real device, against a service that drops connections and fails jobs."""

import json
import logging
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from pathlib import Path
from traceback import format_exception
from unittest.mock import Mock

import numpy as np
import pytest
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.utils import validate_isa_circuits
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from hepqml import QSVC, VQC, DeviceError, DeviceKernel, DeviceVQC, InputError, QuantumKernel
from hepqml.hardware import simulated
from hepqml.hardware import store as job_store
from hepqml.hardware.store import JobStore
from hepqml.hardware.transpiling import layout

X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
STORED = Path(__file__).parents[1] / "stored"
KERNEL, FOUR = QuantumKernel(), X[:4]


def assert_right(matrix):
    np.testing.assert_allclose(matrix, KERNEL(FOUR), atol=0.03)


def test_jobs_are_valid_and_all_sent_before_any_wait(cloud):
    cloud.queueing, kernel = True, DeviceKernel(KERNEL, "ibm_stub", budget=300, timeout=0)
    assert kernel.estimate(X[:10])[:4] == (55, 10_000, 4, pytest.approx(8 + 55 * 3.5))
    with pytest.raises(TimeoutError, match="4 queued"):
        kernel(X[:10])
    assert cloud.calls[:6] == ["submit"] * 4 + ["close", "status"]
    assert cloud.jobs["job0"]["limit"] == 75
    programs = [cloud.program(name) for name in cloud.jobs]
    assert [len(p.items[0].circuit_arguments) for p in programs] == [16, 16, 16, 7]
    validate_isa_circuits(
        [programs[0].items[0].circuit], QiskitRuntimeService().backend("ibm_stub").target
    )


def test_nothing_is_sent_without_a_budget_that_covers_it(cloud, device):
    with pytest.raises(InputError, match=r"about 24 QPU seconds\. Nothing is submitted without"):
        device(budget=None)(FOUR)
    with pytest.raises(
        InputError, match=r"up to 40, .* 2,857 shots of each, or 8 circuits, .* 3 e"
    ):
        device(budget=35)(FOUR)
    assert not cloud.calls
    assert_right(device(budget=35, shots=2857)(FOUR))


def test_an_estimate_needs_no_account(cloud, device, tmp_path):
    cloud.account.unlink()
    assert device().estimate(FOUR) == (10, 4000, 5, pytest.approx(24), 40, None, np.inf)
    assert not (tmp_path / "store").exists()
    with pytest.raises(InputError, match="without a budget"):
        device(budget=None)(FOUR)


def test_clones_share_one_budget_and_one_set_of_runs(cloud):
    kernel, y = DeviceKernel(KERNEL, "ibm_stub", 100, budget=15), np.arange(8) % 2
    GridSearchCV(
        QSVC(kernel), {"C": [1, 2, 3, 4]}, cv=[(np.arange(6), np.arange(6, 8))], refit=False
    ).fit(X[:8], y)
    assert len(cloud.jobs) == 2
    with pytest.raises(InputError, match="but 9 of the budget are left"):
        QSVC(kernel).fit(X[10:34], np.arange(24) % 2)


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("error", [RequestsApiError("connection reset"), KeyboardInterrupt()])
def test_a_rerun_sends_only_what_is_missing(cloud, device, moment, error):
    getattr(cloud, moment)[3] = error
    if moment == "after" and isinstance(error, RequestsApiError):
        cloud.before[4] = error  # the third job is found by its tag, and the run goes on
    with pytest.raises((DeviceError, KeyboardInterrupt)):
        device()(FOUR)
    assert len(cloud.jobs) == 2 + (moment == "after")
    assert_right(device(budget=24)(FOUR))
    assert len(cloud.jobs) == 5


@pytest.mark.parametrize("writes", [0, 1, 4, 9, 10, 13])
def test_a_kill_at_any_write_costs_nothing(cloud, device, monkeypatch, writes):
    record, left = JobStore.record, iter(range(writes, -99, -1))

    def dying(store, job):
        if not next(left):
            raise KeyboardInterrupt
        record(store, job)

    monkeypatch.setattr(JobStore, "record", dying)
    with pytest.raises(KeyboardInterrupt):
        device()(FOUR)
    assert_right(device()(FOUR))
    assert len(cloud.jobs) == 5


@pytest.mark.parametrize("error", [RequestsApiError("503 Server Error", 503), KeyboardInterrupt()])
@pytest.mark.parametrize(
    "request_", ["create_session", "close_session", "jobs_get", "job_get", "job_results"]
)
def test_an_error_in_any_request_costs_nothing(cloud, device, monkeypatch, request_, error):
    """Each round fails a later request of this kind, until the run needs no more of them."""
    client = type(cloud.client(None))
    usual = getattr(client, request_)

    def failing(*given, **options):
        if next(requests) == 0:
            raise error
        return usual(*given, **options)

    monkeypatch.setattr(client, request_, failing)
    for number in count():
        requests, events = count(-number), X[2 * number : 2 * number + 2]
        with suppress(DeviceError, KeyboardInterrupt):
            device(private=True)(events)
        reached, requests = next(requests) > 0, count(1)
        np.testing.assert_allclose(device(private=True)(events), KERNEL(events), atol=0.04)
        assert len(cloud.jobs) == 2 * (number + 1)
        if not reached:
            break
    assert number


def test_private_counts_that_could_not_be_written_are_written_later(cloud, device, monkeypatch):
    (kernel := device(private=True)).submit(X[:1])
    with monkeypatch.context() as full, pytest.raises(OSError, match="No space"):
        full.setattr(job_store, "replacing", Mock(side_effect=OSError("No space left")))
        kernel(X[:1])
    np.testing.assert_array_equal(kernel(X[:1]), device(budget=None)(X[:1]))


def test_a_job_whose_answer_was_lost_is_charged_once(cloud):
    kernel, cloud.after[1] = (
        DeviceKernel(KERNEL, "ibm_stub", 1000, budget=40),
        RequestsApiError("reset"),
    )
    cloud.queueing = True
    assert kernel.submit(X[:12]) == kernel.submit(X[:12]) == ["job0"]
    with pytest.raises(InputError, match="but 1 of the budget are left"):
        kernel.submit(X[20:32])


def test_threads_cannot_overspend(cloud):
    kernel = DeviceKernel(KERNEL, QiskitRuntimeService().backend("ibm_stub"), 100, budget=10)
    cloud.queueing = True

    def submit(gamma):
        with suppress(InputError):
            clone(kernel).set_params(kernel__gamma=gamma).submit(FOUR)

    clone(kernel)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(submit, np.linspace(0.1, 0.6, 6)))
    assert len(cloud.jobs) == 2


@pytest.mark.parametrize("shared", ["object", "store"])
def test_a_second_run_may_start_while_the_first_is_sending(cloud, device, monkeypatch, shared):
    client, first, second = type(cloud.client(None)), device(private=True), []
    create_batch = client.create_session
    other = first if shared == "object" else device(private=True)

    def interrupted(*request, **options):
        if not second:
            second.append(pool.submit(other, FOUR))
            wait(second, timeout=0.5)
        return create_batch(*request, **options)

    monkeypatch.setattr(client, "create_session", interrupted)
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(first(FOUR), second[0].result())
    assert len(cloud.jobs) == 5


def test_a_job_that_the_account_does_not_have_is_named(cloud, device):
    device().submit(FOUR)
    vanished = cloud.jobs.pop("job4")
    with pytest.raises(DeviceError, match=r"no job job4; .* remove hepqml-\w+\.json"):
        device()(FOUR)
    cloud.jobs["job4"] = vanished
    assert_right(device()(FOUR))
    assert len(cloud.jobs) == 5


def test_a_vqc_that_was_trained_again_finds_its_counts(cloud):
    model = VQC(1, random_state=0).fit(X, X[:, 0] > 0)
    DeviceVQC(model, "ibm_stub", 100, budget=5).submit(FOUR)
    for shift, circuits in ((3e-6, 0), (1e-3, 4)):
        model.weights_ = model.weights_ + shift
        assert DeviceVQC(model, "ibm_stub", 100).estimate(FOUR).circuits == circuits


def test_a_queue_times_out_and_only_failed_jobs_are_sent_again(cloud, device, capsys):
    cloud.queueing = True
    with pytest.raises(TimeoutError, match=r"5 queued\. They keep their places"):
        device(timeout=1.5)(FOUR)
    assert "5 queued" in capsys.readouterr().err
    kernel = device(budget=0)
    assert len(kernel.submit(FOUR)) == 5
    cloud.jobs["job1"]["state"] = {"status": "Cancelled"}
    cloud.finish()
    cloud.queueing, cloud.failure = False, {"status": "Failed"}
    with pytest.raises(InputError, match="2 circuits of 4,000 shots"):
        kernel(FOUR)
    with pytest.raises(DeviceError, match=r"2 circuit\(s\) gave no counts"):
        device()(FOUR)
    cloud.failure = None
    assert_right(device()(FOUR))
    assert len(cloud.jobs) == 7


def test_a_job_turned_away_by_the_rate_limit_is_sent_again(cloud, device):
    cloud.before[2] = RequestsApiError("429 Client Error: Too Many Requests", 429)
    assert_right(device()(FOUR))
    assert len(cloud.jobs) == 5


def test_other_events_circuits_and_shots_are_never_mixed_in(cloud, device):
    device()(FOUR)
    assert device().estimate(FOUR + 1e-12).circuits == 0
    assert device().estimate(X[:5]).circuits == 5
    np.testing.assert_allclose(device(budget=0)(FOUR[::-1])[::-1, ::-1], device()(FOUR))
    assert device().estimate(X[4:7], FOUR).circuits == 12  # and no diagonal
    others = device(shots=4001), device(QuantumKernel(0.6)), device(backend="ibm_other")
    for other in (*others, device(backend="fake_belem"), device(qubits=[3, 4])):
        assert other.estimate(FOUR).circuits == 10
    assert device().estimate(FOUR + 1e-4).circuits == 10


def test_later_jobs_keep_their_qubits_when_the_calibration_drifts(cloud, device, tmp_path):
    def qubits():
        return {tuple(json.loads(p.read_text())["qubits"]) for p in tmp_path.glob("store/*/*.json")}

    device()(FOUR)
    (first,) = qubits()
    cloud.spoil_readout(first[0])
    device()(X[4:5], FOUR)
    assert qubits() == {first}
    device(shots=10).submit(FOUR)
    assert len(qubits()) == 2


def test_stored_counts_need_no_account(cloud, device, tmp_path):
    first, model = device()(FOUR), VQC(1, random_state=0).fit(X, X[:, 0] > 0)
    scores = DeviceVQC(model, "ibm_stub", 4000, budget=30).decision_function(FOUR)
    np.testing.assert_allclose(scores, model.decision_function(FOUR), atol=0.05)
    (tmp_path / "account.json").unlink()
    np.testing.assert_array_equal(device(budget=None)(FOUR), first)
    assert_right(device(budget=None, mitigate="per event")(FOUR))
    np.testing.assert_array_equal(
        DeviceVQC(model, "ibm_stub", 4000).decision_function(FOUR), scores
    )
    with pytest.raises(DeviceError, match="could not reach ibm_stub with your saved account"):
        device()(X[:5])


@pytest.mark.parametrize("name", ["device_1", "device_2"])
def test_a_store_of_each_format_opens(cloud, name):
    store = STORED / name
    expected, kernel = (
        np.load(store / "expected.npz"),
        DeviceKernel(KERNEL, "ibm_stub", 4000, store=store),
    )
    np.testing.assert_allclose(kernel(expected["X"]), expected["matrix"], atol=1e-12)
    model = VQC(1, max_epochs=1).fit(X, X[:, 0] > 0)
    model.weights_ = expected["weights"]
    scores = DeviceVQC(model, "ibm_stub", 4000, store=store).decision_function(expected["X"])
    np.testing.assert_allclose(scores, expected["scores"], atol=1e-12)
    assert not cloud.calls


def test_a_store_of_format_2_keeps_its_circuit_and_its_bill(cloud):
    cloud.account.unlink()
    kernel = DeviceKernel(KERNEL, "ibm_stub", 4000, store=STORED / "device_2")
    assert layout(kernel.circuit(2)) == [1, 2]
    usage = kernel.usage(2)
    assert (list(usage.status), list(usage.usage)) == (["CANCELLED", "DONE"], [0, 13])


def test_a_store_of_format_1_grows_on_its_own_qubits(cloud, tmp_path):
    store = shutil.copytree(STORED / "device_1", tmp_path / "store")
    events = np.vstack([np.load(store / "expected.npz")["X"], X[9]])
    matrix = DeviceKernel(KERNEL, "ibm_stub", 4000, budget=20, store=store)(events)
    np.testing.assert_allclose(matrix, KERNEL(events), atol=0.03)
    (item,) = cloud.program(*cloud.jobs).items
    assert (len(item.circuit_arguments), layout(item.circuit)) == (5, [1, 2])


def test_an_emulated_store_grows_with_the_noise_of_its_first_jobs(tmp_path, monkeypatch):
    """Transpiled as for a new store, this circuit has a diagonal that is higher by 0.02."""
    store = shutil.copytree(STORED / "device_1_emulated", tmp_path / "store")
    full = QuantumKernel(entanglement="full")

    def diagonal(shift):
        kernel = DeviceKernel(full, "fake_cairo", 10**6, False, 0, store=store)
        return kernel(FOUR.reshape(2, 4) + shift).diagonal()

    assert diagonal(0).tolist() == [0.499668, 0.53576]
    np.testing.assert_allclose(diagonal(1e-3), diagonal(0), atol=0.01)
    monkeypatch.delattr(simulated, "transpiled")  # another version of Qiskit may route otherwise
    np.testing.assert_allclose(diagonal(2e-3), diagonal(0), atol=0.01)


def test_unfinished_jobs_of_format_1_are_not_paid_for_again(cloud, device, tmp_path):
    """The first was written off after an empty answer, and the second never got its id."""
    device().submit(FOUR)
    for number, path in enumerate(tmp_path.glob("store/*/*.json")):
        job = json.loads(path.read_text())
        id_ = job.pop("attempts")[0]["id"]
        cloud.jobs[id_]["tags"].pop()
        job |= {"version": 1, "id": id_ if number > 1 else None, "failed": [id_] * (number == 0)}
        path.write_text(json.dumps(job))
    assert_right(device(budget=None)(FOUR))
    assert len(cloud.jobs) == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "newer format"),
        ('"shots": 4000', '"shots": 400', "another experiment"),
        ('"counts"', "", "damaged"),
    ],
)
def test_a_changed_file_is_refused(cloud, device, tmp_path, old, new, message):
    device()(X[:1])
    (path,) = tmp_path.glob("store/*/*.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        device()(X[:1])


def test_the_account_reaches_no_log_warning_error_store_or_pickle(
    cloud, device, tmp_path, monkeypatch
):
    secrets, logged = (cloud.token, cloud.free["name"], "0000:1111", "0000%3A1111"), []
    handler = logging.Handler()
    handler.emit = lambda record: logged.append(record.getMessage())
    logging.getLogger("qiskit_ibm_runtime").addHandler(handler)
    try:
        backend = QiskitRuntimeService().backend("ibm_stub")
        assert cloud.free["name"] in "".join(logged)  # left alone, the runtime does log it
        logged.clear()
        # The plan runs out after the check, so the runtime warns with a link to the instance.
        monkeypatch.setattr(
            type(cloud.client(None)), "cloud_usage", lambda _: {"usage_limit_reached": cloud.billed}
        )
        cloud.before[2] = RequestsApiError(f"{cloud.token} on {cloud.free}")
        with (
            pytest.warns(UserWarning, match="no more time") as warned,
            pytest.raises(DeviceError) as raised,
        ):
            device()(FOUR)
    finally:
        logging.getLogger("qiskit_ibm_runtime").removeHandler(handler)
    kept = pickle.dumps(device(backend=backend))
    files = [path.read_text() for path in tmp_path.glob("store/*/*.json")]
    shown = str(
        [logged, [str(w.message) for w in warned], format_exception(raised.value), files, kept]
    )
    assert files
    assert not [secret for secret in secrets if secret in shown]
    assert pickle.loads(kept).budget is None


def test_the_manuals_examples_run(cloud, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (
        (Path(__file__).parents[2] / "docs" / "hardware.md")
        .read_text()
        .replace("ibm_fez", "ibm_stub")
    )
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert abs(names["gram"] - KERNEL(names["X"])).mean() < 0.03
    assert len(cloud.jobs) == 1
