import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import hepqml
from hepqml.cli import main
from hepqml.simulate.generators import INSTALL
from hepqml.simulate.recipes import find_recipe

slow = pytest.mark.slow


def simulate(arguments, out):
    assert main(["simulate", *arguments.split(), "--out", str(out)]) == 0
    return out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sm --events 5", INSTALL),
        ("smm --events 5", "no recipe called 'smm'"),
        ("sm --events 0", "at least 1"),
        ("sm --events 5 --out taken", "exists already"),
        ("sm --events 5 --settings taken", "holds no Pythia settings"),
    ],
)
def test_what_stands_in_the_way_is_named(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HEPQML_GENERATORS", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("! a comment")
    assert main(["simulate", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_users_dijet_signal_shares_the_backgrounds_settings_but_not_its_early_filter(tmp_path):
    (tmp_path / "own.cmnd").write_text("NewGaugeBoson:ffbar2Wprime = on")
    (process,) = find_recipe("dijets_qcd", tmp_path / "own.cmnd").processes
    assert "PartonLevel:MPI = off" in process.settings
    assert process.filters.parton_jet is None


@slow
@pytest.mark.parametrize("name", ["sm", "zbb", "jets_top", "dijets_qcd"])
def test_each_family_goes_through_the_chain_and_repeats_its_shipped_events(name, tmp_path):
    made = pd.read_parquet(simulate(f"{name} --events 20 --seed 0", tmp_path / "new.parquet"))
    load = hepqml.load_jet_images if name.startswith("jets") else hepqml.load_events
    assert len(load(tmp_path / "new.parquet")) == 20
    shipped = pd.read_parquet(load(name).origins[0].path)
    assert made.dtypes.equals(shipped.dtypes)
    columns = [column for column in made if column not in ("image", "weight")]
    assert len(made.merge(shipped, on=columns)) == 20


@slow
def test_a_killed_run_resumes_on_more_cores_with_the_same_events(tmp_path):
    arguments, out = "jets_r2 --events 300 --seed 7", tmp_path / "killed.parquet"
    command = [sys.executable, "-m", "hepqml", "simulate", *arguments.split(), "--out", out]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not (finished := list(tmp_path.glob("*.parts/*.parquet"))):
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGKILL)
    assert not out.exists()
    # Marking a finished batch shows that the second run reads it, and does not make it again.
    batch = pq.read_table(finished[0])
    marked = batch.set_column(
        batch.column_names.index("process"), "process", [["old"] * len(batch)]
    )
    pq.write_table(marked.cast(batch.schema), finished[0])

    resumed = pd.read_parquet(simulate(f"{arguments} --jobs 2", out))
    whole = pd.read_parquet(simulate(arguments, tmp_path / "whole.parquet"))
    assert (resumed.process == "old").sum() == len(batch)
    assert resumed.generator_event.is_unique
    pd.testing.assert_frame_equal(*(table.drop(columns="process") for table in (resumed, whole)))
    assert not list(tmp_path.glob("*.parts"))


@slow
def test_a_users_settings_make_a_signal_under_the_same_selection(tmp_path, sm, capsys):
    settings = tmp_path / "wprime.cmnd"
    lines = ["! A W' of 1 TeV", "NewGaugeBoson:ffbar2Wprime = on", "34:m0 = 1000"]
    settings.write_text("\r\n".join([*lines, "34:onMode = off", "34:onIfAny = 11 13"]))
    out = simulate(f"sm --events 40 --settings {settings}", tmp_path / "wprime.parquet")
    events = hepqml.load_events(out)
    assert list(events.features) == list(sm.features)
    assert events.labels.all()
    assert 500 < np.median(events.features.MT) < 1000

    settings.write_text("NewGaugeBoson:fbar2Wprime = on")
    arguments = f"simulate sm --events 5 --settings {settings} --out {tmp_path / 'x.parquet'}"
    assert main(arguments.split()) == 2
    assert "does not understand the setting 'NewGaugeBoson:fbar2Wprime" in capsys.readouterr().err
