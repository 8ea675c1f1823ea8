import errno
import json
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from hepqml import InputError
from hepqml.cli import main
from hepqml.run import runner, shipped

PARAMETERS = """
n_qubits: int = 2
widths: list[int] = [2]
rate: float = 0.5
verbose: bool = True
cut: str = "pt>=20"
source: str = "sm"
output_dir: str = "results"
"""
SAVE = """
import pandas as pd
from hepqml.run.results import Results, verbatim
results = Results(output_dir)
results.table(f"table{n_qubits}", pd.DataFrame({"name": [source], "value": [-1.5]}))
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notebook(*sources, name="study", parameters=PARAMETERS, kernel="python3"):
    cells = [new_markdown_cell("# A study\n\n$x^2$"), new_markdown_cell("## Steps")]
    if parameters:
        cells.insert(1, new_code_cell(parameters, metadata={"tags": ["parameters"]}))
    spec = {"name": kernel, "display_name": kernel, "language": "python"}
    cells += map(new_code_cell, sources)
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": spec}), f"{name}.ipynb")
    return f"{name}.ipynb"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("study.ipynb -p n_qubit 4", "n_qubit is not a parameter of study. Did you mean n_qubits?"),
        ("bare.ipynb -p n_qubits 4", "No cell is tagged `parameters`"),
        ("study.ipynb -p n_qubits four", "n_qubits must be int"),
        ("study.ipynb -p n_qubits 2.5", "n_qubits must be int"),
        ("study.ipynb -p widths [2,x]", "widths must be list[int]"),
        ("study.ipynb -p widths 2,500", "Write numbers without commas"),
        ("study.ipynb -p widths (1,000)", "1,000 may be one number or two"),
        ("study.ipynb -p source a.csv -p source b.csv", "-p source is given twice"),
        ("study.ipynb --params a.yaml --params b.yaml", "--params is given twice"),
        ("study.ipynb --scan rate", "needs at least one value"),
        ("study.ipynb --scan rate 1 x", "rate must be float"),
        ("04 -p rules printed", "rules must be"),
        ("99", "no notebook is called '99'"),
        ("absent.ipynb", "there is no notebook"),
        ("broken.ipynb", "not a Jupyter notebook"),
        ("04 --params absent.yaml", "absent.yaml"),
        ("04 --params broken.ipynb", "not valid YAML"),
    ],
)
def test_bad_arguments_stop_the_run_before_a_kernel_starts(arguments, cause, capsys):
    notebook(), notebook(name="bare", parameters=None)
    Path("broken.ipynb").write_text("{[")
    assert main(["run", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("widths", "(4, 6)", [4, 6]),
        ("widths", (4, 6), [4, 6]),
        ("widths", "4", [4]),
        ("widths", np.arange(2), [0, 1]),
        ("widths", "[250,500]", [250, 500]),
        ("n_qubits", "010", 10),
        ("cut", "! (nJets > 0)", "! (nJets > 0)"),
        ("n_qubits", np.int64(4), 4),
        ("rate", "1e-3", 0.001),
        ("verbose", "false", False),
        ("source", Path("a.csv"), "a.csv"),
        ("source", "2024", "2024"),
        ("cut", "pt>=30", "pt>=30"),
    ],
)
def test_values_arrive_as_the_declared_type(name, given, meant):
    (job,) = runner.plan([notebook()], None, {name: given})
    assert json.dumps(job.given) == json.dumps({name: meant})


@pytest.mark.parametrize("path", sorted((shipped.ROOT / "params").glob("*/*.yaml")), ids=str)
def test_every_parameter_file_fits_the_notebooks(path):
    names = [path.stem] if path.parent.name == "paper" else []
    assert any(job.given for job in runner.plan(names, str(path), {}))


def test_the_kernel_is_the_callers_python_and_gets_the_parameters():
    Path("values.yaml").write_bytes(b"\xef\xbb\xbfrate: 2\r\nverbose: true\r\n")
    source = "import sys; open('seen', 'w').write(repr([sys.executable, widths, rate, verbose]))"
    path = notebook(source, kernel="someone-elses-env")
    assert main(f"run {path} --params values.yaml -p widths (4,6) -p verbose false".split()) == 0
    assert Path("seen").read_text() == repr([sys.executable, [4, 6], 2.0, False])


def test_a_failure_names_the_cell_keeps_its_work_and_spares_earlier_results(capsys):
    path = notebook(SAVE, "1 / n_qubits")
    assert main(["run", path]) == 0
    Path("results/study/my_notes.txt").write_text("mine")
    earlier = contents("results/study")

    assert main(["run", path, "-p", "n_qubits", "0"]) == 1
    message = capsys.readouterr().err
    assert 'study failed in cell 5 ("Steps"): ZeroDivisionError: division by zero' in message
    assert "Traceback" not in message
    assert contents("results/study") == earlier
    assert {"table0.csv", "report.html"} <= set(contents("results/study.failed"))

    assert main(["run", path, "-p", "n_qubits", "3"]) == 0
    assert set(contents("results/study")) == {*earlier, "table3.csv"} - {"table2.csv"}
    assert sorted(p.name for p in Path("results").iterdir()) == ["index.html", "study"]


def test_a_report_shows_the_users_text_as_text_and_no_folder(tmp_path):
    name = "=1+1 <script>*x*</script>"
    path = notebook(SAVE, "results.text(verbatim(source))", "print(output_dir, cut)")
    assert main(["run", path, "-p", "source", name, "-p", "cut", "/secret/place/events.csv"]) == 0
    report = Path("results/study/report.html").read_text().replace("<wbr>", "")
    assert report.count("=1+1 &lt;script&gt;*x*&lt;/script&gt;") == 3  # table, prose, provenance
    assert "<msup>" in report
    for private in ("<script", "/secret", str(tmp_path), str(tmp_path.parent)):
        assert private not in report
    assert pd.read_csv("results/study/table2.csv").iloc[0].tolist() == [f"'{name}", -1.5]


def test_parallel_runs_outlive_a_dead_kernel_and_leave_no_process(capsys):
    before = set(psutil.Process().children(recursive=True))
    sources = ["import os; os._exit(1)" if n == 5 else "n_qubits" for n in range(16)]
    paths = [notebook(source, name=f"n{n}") for n, source in enumerate(sources)]
    assert main(["run", *paths, "--jobs", "4"]) == 1
    assert "n5 failed in cell 4" in capsys.readouterr().err
    finished = {path.parent.name for path in Path("results").glob("*/report.html")}
    assert finished == {f"n{n}" for n in range(16) if n != 5} | {"n5.failed"}
    assert set(psutil.Process().children(recursive=True)) <= before


def test_bad_events_give_a_short_error_on_the_command_line(capsys):
    assert main(["run", "04", "-p", "max_events", "300"]) == 1
    message = capsys.readouterr().err.split("hepqml: ")[-1]
    assert message.startswith('04_qsvc failed in cell 7 ("Events"): too few events')
    assert len(message.splitlines()) == 2


def test_init_copies_the_notebooks_and_keeps_edited_ones(capsys):
    assert main(["init", "mine"]) == 0
    edited = Path("mine/notebooks/04_qsvc.ipynb")
    edited.write_text("edited")
    assert main(["init", "mine"]) == 0
    assert edited.read_text() == "edited"
    assert f"Kept your {edited}" in capsys.readouterr().out
    assert Path("mine/params/paper/04_qsvc.yaml").is_file()


def test_init_that_runs_out_of_space_leaves_no_half_copy(monkeypatch):
    def full(source, target):
        Path(target).write_text("{")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", full)
        assert main(["init", "mine"]) == 2
    assert main(["init", "mine"]) == 0
    for path in shipped.notebooks():
        assert Path("mine/notebooks", path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cut: a > 1\nrate: 2\ncut: b > 1", "line 3: cut is given twice"),
        ("options: {key: a, key: b}", "key is given twice"),
        ("cut: ! (nJets > 0)", "Put the whole value in quotes"),
        ("cut: !isnan(x)", "Put the whole value in quotes"),
        ("widths: [500, 2,500]", "2,500 may be one number or two"),
        ("widths: [1,000]", "1,000 may be one number or two"),
        ("widths: 2,500", "widths must be list[int]"),
        ("n_qubits: 1:30", "n_qubits must be int"),
    ],
)
def test_yaml_that_would_be_misread_is_refused(text, cause):
    Path("values.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        runner.plan([notebook()], "values.yaml", {})


def test_yaml_numbers_are_decimal():
    Path("values.yaml").write_text("n_qubits: 010\nrate: 1e-3\nwidths: [08, 1_000]\ncut: '!a'")
    (job,) = runner.plan([notebook()], "values.yaml", {})
    assert job.given == {"n_qubits": 10, "rate": 0.001, "widths": [8, 1000], "cut": "!a"}


def test_an_executed_notebook_runs_again_with_its_values_and_edits():
    out = "a {b} c"
    assert main(["run", notebook(SAVE), "-p", "n_qubits", "7", "--out", out]) == 0
    executed = Path(out, "study/study.ipynb")
    assert ".running" not in executed.read_text()
    executed.write_text(executed.read_text().replace("-1.5", "-2.5"))
    assert main(["run", str(executed), "-p", "source", "x", "--out", out]) == 0
    assert pd.read_csv(f"{out}/study/table7.csv").iloc[0].tolist() == ["x", -2.5]

    executed.unlink()
    assert main(["run", notebook(name="other"), "--out", out]) == 0
    assert "study/report.html" in Path(out, "index.html").read_text()
    assert json.loads(Path(out, "other/summary.json").read_text()) == {"conclusion": ""}


@pytest.mark.parametrize("name", ["index.html", "study/report.html", "study/provenance.json"])
def test_a_file_of_the_users_stops_the_run_before_it_starts(name, capsys):
    Path("results/study").mkdir(parents=True)
    Path("results", name).write_text("{}")
    assert main(["run", notebook("open('ran', 'w')")]) == 2
    assert f"{name} would be replaced" in capsys.readouterr().err
    assert Path("results", name).read_text() == "{}" and not Path("ran").exists()


def test_a_run_whose_table_would_replace_a_file_keeps_both(capsys):
    Path("results/study").mkdir(parents=True)
    Path("results/study/table2.csv").write_text("mine")
    assert main(["run", notebook(SAVE)]) == 1
    assert "table2.csv would be replaced" in capsys.readouterr().err
    assert contents("results/study") == {"table2.csv": b"mine"}
    assert "table2.csv" in contents("results/study.failed")


def test_a_scan_runs_every_combination_and_tabulates_them():
    path = notebook(SAVE, "results.conclude('Done.', auc={'mine': rate / n_qubits})")
    scan = "--scan rate 10 2 --scan n_qubits 0 4 --jobs 2"
    assert main(["run", path, *scan.split()]) == 1
    table = pd.read_csv("results/scan.csv")
    assert table[["rate", "n_qubits"]].to_numpy().tolist() == [[2, 0], [2, 4], [10, 0], [10, 4]]
    np.testing.assert_array_equal(table["auc / mine"], [np.nan, 0.5, np.nan, 2.5])
    assert table.failure.notna().tolist() == [True, False, True, False]
    index = Path("results/index.html").read_text()
    assert "<td>2.5</td>" in index
    assert all(f"{quote(report)}/report.html" in index for report in table.report)


def test_a_scan_repeats_only_what_is_missing_or_has_changed(monkeypatch):
    path = notebook("print(rate, file=open('ran', 'a'), flush=True)")
    monkeypatch.setattr(shipped, "notebooks", lambda: [Path(path)])

    def ran(*rates):
        Path("ran").write_text("")
        assert main(["run", path, "-p", "source", "*.txt:tree", "--scan", "rate", *rates]) == 0
        return Path("ran").read_text().split()

    assert ran("1") == ["1.0"]
    assert ran("1", "2") == ["2.0"]
    Path("events.txt").touch()
    assert ran("2") == ["2.0"]
    monkeypatch.setattr(shipped, "notebooks", list)  # the user's own notebook may read anything
    assert ran("2") == ["2.0"]
