"""The tables that nbval's run wrote, the stored notebooks, and nbval's own strictness."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from hepqml.run import shipped

REFERENCE = Path(__file__).with_name("reference")
each_notebook = pytest.mark.parametrize("path", shipped.notebooks(), ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@each_notebook
def test_the_tables_match_their_reference_values(path, notebook_results):
    references = sorted((REFERENCE / path.stem).glob("*.csv"))
    assert references
    for reference in references:
        table = pd.read_csv(notebook_results(path.stem) / reference.name)
        pd.testing.assert_frame_equal(table, pd.read_csv(reference), atol=0.003, obj=reference.name)


@each_notebook
def test_each_figure_is_shown_once_and_no_stray_output_is_stored(path):
    cells = code_cells(path)
    outputs = [output for cell in cells for output in cell.outputs]
    assert {output.output_type for output in outputs} == {"display_data"}
    source = "\n".join(cell.source for cell in cells)
    figures = re.findall(r'^( *)results\.figure\(\s*"(\w+)"', source, re.MULTILINE)
    shown = [output.data["text/plain"] for output in outputs if "image/png" in output.data]
    texts = [(condition, f"<figure: {name}>") for condition, name in figures]
    expected = [text for condition, text in texts if not condition or text in shown]
    assert len(shown) == len(set(shown))
    assert [text for text in shown if text in expected] == expected  # a loop may name further ones


@each_notebook
def test_every_figure_and_table_has_a_caption(path):
    nodes = ast.walk(ast.parse("\n".join(cell.source for cell in code_cells(path))))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    shown = [c for c in calls if ast.unparse(c.func) in ("results.table", "results.figure")]
    assert shown
    assert not [ast.unparse(c) for c in shown if "caption" not in {k.arg for k in c.keywords}]


@each_notebook
def test_every_parameter_is_typed_and_the_cells_are_short(path):
    parameters, *steps = code_cells(path)
    assert parameters.metadata.tags == ["parameters"]
    assert {type(node) for node in ast.parse(parameters.source).body} <= {
        ast.AnnAssign,
        ast.ImportFrom,
    }
    assert max(len(cell.source.splitlines()) for cell in steps) <= 25


def test_nbval_ignores_progress_warnings_and_rounding_but_not_a_changed_result(tmp_path):
    noisy = """
import time, warnings, tqdm
warnings.warn("something new")
for _ in tqdm.trange(20, mininterval=0):
    time.sleep(0.002)
print("AUC 0.950 (−0.001 to +0.02) on 3 sets")
"""
    line = "AUC {} ({} to +0.02) on {} sets\n".format
    stored = [line("0.950", "−0.001", 3)] * 8 + [line("0.949", "+0.001", 3)] * 2
    stored += [line("0.954", "−0.001", 3), line("0.950", "−0.001", 4), line("0.950", "below", 3)]
    cells = [
        new_code_cell(noisy, execution_count=1, outputs=[new_output("stream", text=text)])
        for text in stored
    ]
    nbformat.write(new_notebook(cells=cells), tmp_path / "noisy.ipynb")
    shutil.copy(shipped.ROOT / "conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "3 failed, 10 passed" in done.stdout
    assert re.findall(r"FAILED noisy.ipynb::Cell (\d+)", done.stdout) == ["10", "11", "12"]
