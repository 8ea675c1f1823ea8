"""How nbval runs the notebooks, and the fixtures that tests share."""

import shutil
from pathlib import Path

import nbval.plugin
import pytest
from hypothesis import settings

import hepqml

ROOT = Path(__file__).parent
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collectstart(collector):
    if isinstance(collector, nbval.plugin.IPyNbFile):
        collector.skip_compare += ("stderr",)  # progress bars, and the warnings of dependencies
        # Rounding in BLAS moves an SVC's solution a little. test_notebooks.py checks this digit.
        collector.sanitize_patterns[r"(?<=\d\.\d\d)\d\b"] = "_"
        collector.sanitize_patterns[r"[\d,]+ ms\b"] = "_ ms"


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    """Start nbval's kernels in a scratch folder, so that no one's own results are overwritten."""
    start = nbval.plugin.RunningKernel
    session.notebook_folder = folder = session.config._tmp_path_factory.mktemp("notebooks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEPQML_CACHE", str(folder / "cache"))  # no test is served a stored result
        patch.setattr(
            nbval.plugin, "RunningKernel", lambda name, cwd, **k: start(name, str(folder), **k)
        )
        return (yield)


@pytest.fixture
def notebook_results(request):
    """The folder that a notebook wrote when nbval ran it, earlier in this session."""

    def find(name):
        if not any(item.path.name == f"{name}.ipynb" for item in request.session.items):
            pytest.skip(f"notebooks/{name}.ipynb is not part of this run")
        return request.session.notebook_folder / "results" / name

    return find


@pytest.fixture(scope="session")
def sm():
    return hepqml.load_events("sm")


@pytest.fixture(scope="session")
def dijets():
    """The folder of the public latent dijet files, which the repository does not hold."""
    folder = ROOT.parent / "shared" / "data" / "latent"
    if not folder.is_dir():
        pytest.skip("the public dijet files are absent")
    return folder


@pytest.fixture
def page():
    """A laptop's window in Chromium, with no network."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(offline=True, viewport={"width": 1000, "height": 800})
