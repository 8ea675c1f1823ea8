"""A copied notebook, opened and run in JupyterLab as a user would."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from hepqml.cli import main


@pytest.fixture
def address(tmp_path):
    main(["init", str(tmp_path)])
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("RUNTIME", "CONFIG")}
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.news_url=None"]
    options += ["--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders | path) as server:
        try:
            while not list(tmp_path.glob("RUNTIME/jpserver-*.html")):  # written after the JSON
                assert server.poll() is None
                time.sleep(0.2)
            info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            yield f"{info['url']}lab/tree/notebooks/02_scrambling.ipynb?token={info['token']}"
        finally:
            server.terminate()


@pytest.mark.slow
def test_run_all_cells(address, page, tmp_path):
    page.context.set_offline(False)  # the server is on this machine
    page.goto(address)
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=60_000)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()
    expect(page.get_by_text("| Busy")).to_be_visible(timeout=30_000)
    table, deadline = tmp_path / "notebooks/results/02_scrambling/leak_test.csv", time.time() + 180
    while not table.exists() and time.time() < deadline:
        page.wait_for_timeout(500)
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=60_000)
    assert table.exists()
    assert not page.locator("[data-mime-type='application/vnd.jupyter.error']").count()
