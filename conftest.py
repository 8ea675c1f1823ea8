"""How nbval runs the notebooks, and the fixtures that tests share."""

import re
import shutil
from decimal import Decimal
from pathlib import Path

import nbval.plugin
import pytest
from hypothesis import settings

import hepqml

ROOT = Path(__file__).parent
NUMBER = re.compile(r"([-+−]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
collect_ignore = ["hepqml/__main__.py", "hepqml/simulate/pythia_worker.py"]  # programs, not modules
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collectstart(collector):
    if isinstance(collector, nbval.plugin.IPyNbFile):
        collector.skip_compare += ("stderr",)  # progress bars, and the warnings of dependencies
        collector.sanitize_patterns[r"[\d,]+ ms\b"] = "_ ms"


def agree(new, stored):
    """Whether two texts differ by no more than another processor's rounding can make them.

    That moves a solver's result by up to 0.003, and can carry any number across the boundary at
    which its last digit is rounded. Words and small counts must be equal.
    """
    new, stored = NUMBER.split(new), NUMBER.split(stored)
    if new[::2] != stored[::2]:
        return False
    for texts in zip(new[1::2], stored[1::2], strict=True):
        a, b = (Decimal(text.replace("−", "-").replace(",", "")) for text in texts)
        digit = Decimal(10) ** max(a.as_tuple().exponent, b.as_tuple().exponent)
        if digit >= 1:
            allowed = digit if abs(b) >= 100 else 0
        else:
            allowed = max(digit, Decimal("0.003") if digit >= Decimal("0.001") else abs(b) / 10)
        if abs(a - b) > allowed:
            return False
    return True


def compare_outputs(cell, test, ref, exactly=nbval.plugin.IPyNbCell.compare_outputs):
    def text(outputs):
        parts = [output.get("data") or {output.name: output.text} for output in outputs]
        kept = (v for part in parts for k, v in part.items() if k not in cell.parent.skip_compare)
        return cell.sanitize("\n".join(map(str, kept)))

    return agree(text(test), text(ref)) or exactly(cell, test, ref)  # which shows the difference


nbval.plugin.IPyNbCell.compare_outputs = compare_outputs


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
