"""What a notebook saves under plain papermill or in Jupyter, and what it leaves alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hepqml import InputError
from hepqml.run.results import Results

OLD, NEW = pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [2]})


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*names, table=OLD, data=(), finish=True):
    results = Results(".")
    results.data(map(Path, data))
    for name in names:
        results.save(name, table)
    if finish:
        results.conclude("Done.")
    return results


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def failure(folder="."):
    return json.loads(Path(folder, "provenance.json").read_text())["failure"]


def test_a_rerun_replaces_nothing_until_it_has_finished():
    run("a", "b", finish=False)
    assert failure()
    run("a", "b")
    earlier = files()
    run("a", "c", table=NEW, finish=False)
    assert earlier.items() <= files().items()
    assert failure() is None and failure("unfinished")

    results = run("a", table=NEW)
    assert {path.name for path in Path().iterdir()} == {"a.csv", "provenance.json", "summary.json"}
    assert pd.read_csv("a.csv").equals(NEW)
    results.save("a", OLD)  # a cell that is run again afterwards
    assert pd.read_csv("a.csv").equals(OLD)


@pytest.mark.parametrize("written_by_us", [False, True])
def test_a_file_that_is_or_has_become_the_users_is_not_replaced(written_by_us):
    if written_by_us:
        run("events")
    Path("events.csv").write_text("mine")
    with pytest.raises(InputError, match=r"events\.csv would be replaced"):
        run("events")
    run("other")
    assert Path("events.csv").read_text() == "mine"


def test_an_earlier_output_that_is_now_an_input_stays():
    run("events")
    with pytest.raises(InputError, match="is an input of this run"):
        run("events", table=NEW, data=["events.csv"])
    run("other", data=["events.csv"])
    assert pd.read_csv("events.csv").equals(OLD)


def test_the_summary_is_plain_json():
    Results(".").conclude("Done.", p_value=np.nan, limits={"a": {"seen": np.float32(2)}}, n=(1, 2))
    assert json.loads(Path("summary.json").read_text()) == {
        "conclusion": "Done.",
        "p_value": None,
        "limits": {"a": {"seen": 2}},
        "n": [1, 2],
    }
