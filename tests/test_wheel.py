"""What a user of the wheel gets, away from the checkout, as far as the page in a browser."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from page_checks import check_report

from hepqml.data.sample_file import shipped_samples
from hepqml.run import shipped

pytestmark = pytest.mark.slow
SMALL = {
    "train_sizes": [30],
    "sizes": [40, 60, 80],
    "n_features": [2],
    "n_train": 50,
    "n_test": 100,
}
SMALL |= {"n_events": 500, "other_samples": False, "max_events": 3000, "n_training_sets": 2}
SMALL |= {"sample_sizes": [100], "selection_events": 100, "preliminary_size": 40, "layers": [2]}
SMALL |= {"n_images": 300, "jet_options": {"max_events": 300}, "n_seeds": 1, "vqc_test": 50}
SMALL |= {"kernel_sets": 1, "kernel_train": 10, "vqc_sets": 2, "vqc_size": 100}
SMALL |= {"injections": [2.2], "max_train": 200, "n_pseudo_experiments": 20}


def call(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the wheel, and an environment with only what the wheel asks for."""
    folder, uv = tmp_path_factory.mktemp("home"), (sys.executable, "-m", "uv", "--quiet")
    call(*uv, "build", shipped.ROOT, "--out-dir", "dist", cwd=folder)
    call(*uv, "venv", "--python", sys.executable, "env", cwd=folder)
    pins = ("--constraint", shipped.ROOT / "requirements.lock")
    # pip takes a CPU build of torch where one is offered, and uv then leaves it be.
    pip = (sys.executable, "-m", "pip", "--python", "env", "install", "--quiet", "--no-compile")
    call(*pip, *pins, "--no-deps", "torch", cwd=folder)
    call(*uv, "pip", "install", "--python", "env", *pins, *folder.glob("dist/*.whl"), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def reports(home):
    (home / "small.yaml").write_text(json.dumps(SMALL))
    call(home / "env/bin/hepqml", "run", "--params", "small.yaml", "--jobs", "2", cwd=home)
    return home / "results"


def test_the_wheel_carries_notebooks_parameters_and_samples(home):
    with zipfile.ZipFile(next(home.glob("dist/*.whl"))) as wheel:
        names = set(wheel.namelist())
    assert {name.split("/")[0].split("-")[0] for name in names} == {"hepqml"}
    assert {f"hepqml/data/samples/{name}.parquet" for name in shipped_samples()} <= names
    call(home / "env/bin/hepqml", "init", "mine", cwd=home)
    for path in [*shipped.notebooks(), *(shipped.ROOT / "params").rglob("*.yaml")]:
        assert (home / "mine" / path.relative_to(shipped.ROOT)).read_bytes() == path.read_bytes()


def test_plain_papermill_runs_a_notebook_from_any_folder(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(home / "env/bin"), prepend=":")
    notebook = shipped.find_notebook("02")
    call("papermill", notebook, "out.ipynb", "-p", "n_events", "300", cwd=tmp_path)
    assert (tmp_path / "results/02_scrambling/leak_test.csv").is_file()


def test_it_installs_from_a_git_address(home, tmp_path):
    if not (shipped.ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    uv = (sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", home / "env")
    call(*uv, "--no-deps", "--target", ".", f"git+{shipped.ROOT.as_uri()}", cwd=tmp_path)
    # From here, `python -m` finds that copy before the wheel's.
    call(
        home / "env/bin/python", "-m", "hepqml", "run", "02", "-p", "n_events", "300", cwd=tmp_path
    )
    assert (tmp_path / "hepqml/notebooks/02_scrambling.ipynb").is_file()
    assert (tmp_path / "results/02_scrambling/leak_test.csv").is_file()


def test_the_saved_detector_scores_a_sample(home, reports):
    model = reports / "09_search/detector.skops"
    call(home / "env/bin/hepqml", "score", model, "higgs", "-o", "scores.csv", cwd=home)
    assert len((home / "scores.csv").read_text().splitlines()) == 3001


def test_the_index_leads_to_every_report_and_back(reports, page):
    page.goto((reports / "index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    for number, notebook in enumerate(shipped.notebooks()):
        title = page.locator("h2 a").nth(number).inner_text()
        page.locator("h2 a").nth(number).click()
        assert (page.url.split("/")[-2], page.inner_text("h1")) == (notebook.stem, title)
        page.go_back()


@pytest.mark.parametrize("name", [path.stem for path in shipped.notebooks()])
def test_a_report_shows_fully_on_its_own(reports, name, page, tmp_path):
    report, requests = tmp_path / "report.html", []
    shutil.copy(reports / name / "report.html", report)
    assert str(reports.parent) not in report.read_text()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]

    widths = page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)")
    assert len(widths) == len(list((reports / name).glob("*.png")))
    assert min(widths) > 0
    assert all(formula.bounding_box()["width"] > 0 for formula in page.locator("math").all())
    assert not {"$", "\\"} & set(page.inner_text("main"))
    assert page.locator("aside li, aside p").first.bounding_box()["y"] < 800

    targets = page.eval_on_selector_all(
        "a[href^='#']",
        "links => links.map(a => !!document.getElementById(decodeURIComponent(a.hash.slice(1))))",
    )
    assert len(targets) > 3
    assert all(targets)
    assert not page.locator("details pre").first.is_visible()
    for summary in page.locator("summary").all():
        summary.click()
    assert page.locator("details pre").first.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    check_report(page, report)
