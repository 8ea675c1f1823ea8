"""Stored results: found after a restart, never out of date, and never in a run's way."""

import errno
import importlib
import os
import runpy
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import hepqml
from hepqml._support import store, threads
from hepqml._support.store import stored, stored_map

# The last point fails for as long as its file is missing. Each other gives random bytes.
PROGRAM = """
import operator, os, pathlib, pandas as pd
from functools import partial
from hepqml._support.store import stored_map

table = pd.DataFrame({"x": [1, 2], "name": ["a", "b"]})
points = [partial(os.urandom, 8), partial(table.sample, 40, replace=True)]
first, second, _ = stored_map(operator.call, [*points, pathlib.Path("last").read_text])
print(first.hex(), second.x.tolist())
"""


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("HEPQML_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "work"


def noise(size=16):
    return stored(partial(os.urandom, size))


def test_a_restart_repeats_nothing_until_the_package_changes(tmp_path, work):
    ignored = shutil.ignore_patterns("samples", "__pycache__")
    shutil.copytree(Path(hepqml.__file__).parent, tmp_path / "hepqml", ignore=ignored)

    def run():
        command, one = [sys.executable, "-c", PROGRAM], os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.run(command, cwd=tmp_path, env=one, capture_output=True).stdout

    assert not run()
    finished = {path: path.read_bytes() for path in work.iterdir()}
    assert len(finished) == 2
    (tmp_path / "last").touch()
    first = run()
    assert first and len(list(work.iterdir())) == 3
    assert all(path.read_bytes() == content for path, content in finished.items())
    os.utime(tmp_path / "hepqml/metrics/roc.py", (1e9, 1e9))
    assert run() not in (first, b"")


def test_other_data_or_settings_are_computed_anew():
    data = np.zeros(1000)
    first = store.fingerprint((data, SVC(C=1)))
    assert first and first == store.fingerprint((data.copy(), SVC(C=1)))
    assert first != store.fingerprint((data, SVC(C=2)))
    data[500] = 1e-300
    assert first != store.fingerprint((data, SVC(C=1)))
    assert stored_map(os.urandom, [8, 9]) == stored_map(os.urandom, [9, 10, 8])[::-2]


def test_the_users_code_always_runs(tmp_path, monkeypatch, work):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "scale_helper", raising=False)
    helper, number = tmp_path / "scale_helper.py", tmp_path / "number"
    helper.write_text("def scale(): return 1")
    number.write_text("10")
    (tmp_path / "mine.py").write_text(
        "def model(_):\n import scale_helper, pathlib\n"
        f" return scale_helper.scale() * int(pathlib.Path({str(number)!r}).read_text())"
    )
    model = runpy.run_path(str(tmp_path / "mine.py"))["model"]
    assert stored_map(model, [0]) == [10]
    helper.write_text("def scale(): return 2")
    assert stored_map(model, [0]) == [10]  # the old helper is still loaded
    importlib.reload(sys.modules["scale_helper"])
    assert stored_map(model, [0]) == [20]
    number.write_text("30")
    assert stored_map(model, [0]) == [60]
    assert not work.exists()
    assert store.fingerprint(make_pipeline(FunctionTransformer(model), SVC())) is None
    assert store.fingerprint(make_pipeline(FunctionTransformer(np.log), SVC()))


def test_a_file_that_a_library_is_told_to_read_counts(tmp_path):
    for rows in (1, 2):
        pd.DataFrame({"x": range(rows)}).to_csv(tmp_path / "table.csv")
        assert len(stored(partial(pd.read_csv, str(tmp_path / "table.csv")))) == rows


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-9] + bytes(9)])
def test_a_damaged_entry_is_computed_again(work, damage):
    first = noise()
    assert noise() == first
    (path,) = work.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    second = noise()
    assert len(second) == 16 and second != first and noise() == second


def test_a_full_or_unwritable_cache_stops_nothing(tmp_path, monkeypatch, work):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert stored_map(abs, [-1, -2]) == [1, 2]
    assert not list(work.iterdir())
    (tmp_path / "file").touch()
    monkeypatch.setenv("HEPQML_CACHE", str(tmp_path / "file"))
    assert stored_map(abs, [-1, -2]) == [1, 2]


def test_only_our_own_long_unused_results_are_deleted(work):
    noise(8)
    (old,) = work.iterdir()
    theirs = [work / "thesis", work / ("0" * 32), work / "notes.pickle"]
    theirs[0].mkdir(), theirs[1].mkdir(), theirs[2].touch()
    recent = noise(9)
    for path in (old, *theirs):
        os.utime(path, (0, 0))
    assert noise(9) == recent
    assert not old.exists()
    assert all(path.exists() for path in theirs)


def test_a_grids_points_start_no_threads_of_their_own():
    assert stored_map(lambda _: threads.thread_count(), range(4)) == [1] * 4


def test_an_error_in_any_block_reaches_the_caller():
    def task(rows):
        if rows.start == 7:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        threads.in_blocks(task, 1000, 1, 10**9)


def test_a_library_with_one_thread_does_not_slow_the_others():
    count = "from hepqml._support.threads import thread_count; print(thread_count())"
    program = f"import numpy; {count}; import qiskit_aer; {count}"
    before, after = subprocess.check_output([sys.executable, "-c", program]).split()
    assert before == after
