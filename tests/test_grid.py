"""Stored grids: killed, restarted, and never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hepqml
from hepqml._support import store, threads
from hepqml.studies.grid import run_grid

PROGRAM = """
import os, sys, time, pandas as pd, helper
from hepqml.studies.grid import run_grid

def grid(data):
    def point(number):
        if number == 5 and os.environ.get("KILL"):
            time.sleep(1)
            os._exit(9)
        os.write(1, f"{number} ".encode())
        return pd.DataFrame({"value": [data.x.sum() * number * helper.factor()]})
    return run_grid(point, range(6))

if os.environ.get("EDIT"):
    with open("helper.py", "w") as file:
        file.write("def factor(): return 3")
print("total", grid(pd.DataFrame({"x": [1, 2], "name": ["a", "b"]})).value.sum())
"""


def test_a_restart_repeats_nothing_until_the_code_changes(tmp_path):
    ignored = shutil.ignore_patterns("samples")
    shutil.copytree(Path(hepqml.__file__).parent, tmp_path / "hepqml", ignore=ignored)
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text("def factor(): return 1")

    def run(**variables):
        for path in tmp_path.rglob("*.py"):
            os.utime(path, (0, 0))
        environment = os.environ | variables | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "program.py"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        computed, _, total = done.stdout.partition("total")
        return "".join(sorted(computed.split())), total.strip()

    assert run(KILL="1") == ("01234", "")
    assert run() == ("5", "45")
    (tmp_path / "helper.py").write_text("def factor(): return 2")
    assert run() == ("012345", "90")
    with (tmp_path / "hepqml/metrics/roc.py").open("a") as file:
        file.write("# edited\n")
    assert run() == ("012345", "90")
    assert run(EDIT="1") == ("012345", "90")  # the old code ran, beside the new file
    assert run() == ("012345", "135")


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HEPQML_CACHE", str(tmp_path / "file"))
    assert run_grid(lambda n: pd.DataFrame({"n": [n]}), range(3)).n.tolist() == [0, 1, 2]


def test_other_data_or_settings_are_computed_anew():
    def stamps(data, setting, axis):
        def point(number):
            return pd.DataFrame(
                {"stamp": [np.random.default_rng().random() + data.sum() * setting]}
            )

        return run_grid(point, axis).stamp.tolist()

    data = np.zeros(1000)
    first = stamps(data, 1, [0, 1])
    assert stamps(data.copy(), 1, [1, 2, 0])[::2] == first[::-1]
    assert not set(first) & set(stamps(data, 2, [0, 1]))
    data[500] = 1e-300
    assert not set(first) & set(stamps(data, 1, [0, 1]))


def test_only_long_unused_work_is_removed():
    old, recent = store.open_store("old"), store.open_store("recent")
    os.utime(old, (0, 0))
    store.open_store("new")
    assert recent.exists()
    assert not old.exists()


def test_a_grids_points_start_no_threads_of_their_own():
    counts = run_grid(lambda _: pd.DataFrame({"n": [threads.thread_count()]}), range(4))
    assert counts.n.tolist() == [1] * 4


def test_an_error_in_any_block_reaches_the_caller():
    def task(rows):
        if rows.start == 7:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        threads.in_blocks(task, 1000, 1, 10**9)
