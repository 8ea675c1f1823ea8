"""Notebook 07 on a real device. Its cells run in this process, where the service is the stub."""

import nbformat
import pytest
import yaml

from hepqml import InputError
from hepqml.run import shipped
from hepqml.run.results import Results

FREE_ACCOUNT = yaml.safe_load((shipped.ROOT / "params/examples/free_account.yaml").read_text())
SMALL = {"kernel_backend": "ibm_stub", "vqc_backend": "ibm_stub", "kernel_qubits": 2}
SMALL |= {"vqc_layers": 1, "n_train": 100, "n_test": 100, "shots_scan": [30, 100]}
SMALL |= {"kernel_scan": ["fake_belem"], "vqc_scan": ["fake_belem"]}
OWN = """
import hepqml
from qiskit.circuit import ParameterVector, QuantumCircuit

class Own(hepqml.QuantumKernel):
    def circuit(self, n_features):
        circuit = QuantumCircuit(1)
        for x in ParameterVector("x", n_features):
            circuit.ry(x, 0)
        return circuit

class Squared(hepqml.QuantumKernel):
    def __call__(self, X, Y=None):
        return super().__call__(X, Y) ** 2
"""


@pytest.fixture
def run(cloud, tmp_path, monkeypatch):
    """Runs the cells, up to the one that has the text `until`, and returns their variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Results, "figure", lambda *_, **__: None)
    cells = nbformat.read(shipped.find_notebook("07"), 4).cells
    parameters, *steps = (cell.source for cell in cells if cell.cell_type == "code")

    def run(until="results.conclude(", **changes):
        exec(parameters, names := {})
        last = next(number for number, step in enumerate(steps) if until in step)
        exec("\n".join(steps[: last + 1]), names := names | FREE_ACCOUNT | SMALL | changes)
        return names

    return run


def test_the_kernel_of_a_models_file_is_sent_or_refused(cloud, run, tmp_path):
    cloud.queueing, path = True, tmp_path / "mine.py"
    given = {"models_file": str(path), "max_events": 2000, "vqc_size": 40, "vqc_test": 10}
    path.write_text(f"{OWN}\nkernel = Squared()")
    with pytest.raises(InputError, match="computes its values in another way"):
        run(".submit(", **given)
    assert not cloud.jobs
    path.write_text(f"{OWN}\nkernel = Own(shots=5)")
    names = run(".submit(", **given)
    sent = cloud.program("job0")
    assert (sent.items[0].circuit.num_clbits, sent.shots) == (1, FREE_ACCOUNT["kernel_shots"])
    assert names["kernel"].shots is None  # so the exact kernel that it is compared with is exact


def test_the_scan_is_refused_or_left_out_before_anything_is_sent(cloud, run):
    given = {"max_events": 2000, "vqc_size": 40, "vqc_test": 10}
    with pytest.raises(InputError, match="takes fake backends"):
        run(vqc_scan=["fake_belem", "ibm_stub"], **given)
    wide = {"kernel_backend": "fake_cairo", "kernel_scan": ["fake_cairo"], "kernel_qubits": 11}
    assert set(run("best_within(", **given, **wide)["plans"].model) == {"VQC"}
    assert not cloud.jobs


@pytest.mark.slow
def test_the_free_accounts_example_runs_once_and_fits(cloud, run):
    with pytest.raises(InputError, match=r"need a budget of 5[45]\d QPU seconds, and it is 300"):
        run(budget=300)
    cloud.allowance = 500
    with pytest.raises(InputError, match="the plan 'open' has 500"):
        run()
    cloud.allowance, cloud.configuration["default_rep_delay"] = 600, 450  # the first matrix fits
    with pytest.raises(InputError, match=r"need a budget of 7\d\d QPU seconds"):
        run()
    assert not cloud.jobs
    cloud.configuration["default_rep_delay"] = 250
    first = run()
    assert (
        first["allowance"].spent
        == first["usage"].usage.sum()
        == cloud.billed
        < FREE_ACCOUNT["budget"]
    )
    assert all("measured on ibm" in line for line in first["conclusion"].splitlines()[:2])
    cloud.account.unlink()
    assert run(budget=None)["conclusion"] == first["conclusion"]
    assert len(cloud.jobs) == 9
