"""Grids and scoring on a local Dask cluster of real worker processes."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster, get_worker

import hepqml
from hepqml import scoring
from hepqml._support.store import stored_map
from hepqml.cli import main
from hepqml.parallel import use_cluster

# Dask leaves sockets to the garbage collector when a worker is killed.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def address(cluster):
    # A killed worker takes a while to return, and with only one, joblib would do the work itself.
    cluster.wait_for_workers(2, timeout=120)
    return cluster.scheduler_address


def killer(flag):
    """A function that kills the first worker to call it."""

    def kill():
        get_worker()
        try:
            flag.touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    return kill


def test_a_grid_survives_a_killed_worker(address, tmp_path):
    X = np.random.default_rng(0).uniform(-2, 2, (3000, 3))

    def grid(hook):
        def point(seed):
            hook() if seed == 5 else None
            model = hepqml.VQC(random_state=seed).fit(X, X[:, 0] > X[:, 1])
            return pd.DataFrame({"score": model.decision_function(X[:5]), "process": os.getpid()})

        return pd.concat(stored_map(point, range(12)))

    with use_cluster(address):
        there = grid(killer(tmp_path / "killed"))
    here = grid(lambda: None)
    assert (tmp_path / "killed").exists()
    assert set(here.process) == {os.getpid()} and os.getpid() not in set(there.process)
    np.testing.assert_array_equal(there.score, here.score)


def test_scoring_survives_a_killed_worker(address, sm, tmp_path, monkeypatch):
    detector = hepqml.AnomalyDetector(random_state=0).fit(sm.features[:2000])
    hepqml.save_model(detector, tmp_path / "model")
    kill, score = killer(tmp_path / "killed"), scoring.scores_of_rows
    monkeypatch.setattr(scoring, "TASK_CELLS", 100_000)
    monkeypatch.setattr(scoring, "scores_of_rows", lambda *a, **k: kill() or score(*a, **k))
    out = tmp_path / "scores.parquet"
    assert (
        main(["score", str(tmp_path / "model"), "sm", "-o", str(out), "--scheduler", address]) == 0
    )
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(pd.read_parquet(out).score, detector.anomaly_score(sm), rtol=1e-10)


def test_a_notebook_gives_the_same_tables(address, tmp_path, monkeypatch):
    small = ["run", "04", "-p", "n_train", "50", "-p", "n_test", "100"]
    for name, more in (("here", []), ("there", ["-p", "scheduler", address])):
        monkeypatch.setenv("HEPQML_CACHE", str(tmp_path / name / "cache"))
        assert main([*small, *more, "--out", str(tmp_path / name)]) == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / n / "04_qsvc/runs.csv") for n in ("here", "there"))
    )
