"""Reports of a user's own events, with long names, and of a run that failed."""

import pytest
from page_checks import PHONE, check_paper, check_phone, check_report

import hepqml
from hepqml.cli import main

pytestmark = pytest.mark.slow
LONG = "mc20_13TeV_700320_Sh_2211_Zee_maxHTpTV2_BFilter_deriv_DAOD_PHYSLITE"
SMALL = "-p n_train 50 -p n_test 100 -p n_features 2 -p n_training_sets 2"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    paths = {sample: str(folder / f"{LONG}_{sample}.csv") for sample in ("sm", "higgs")}
    for sample, path in paths.items():
        table = hepqml.load_events(sample, max_events=1500).features[["HT", "MT", "LepPt", "METp"]]
        table.add_prefix("AnalysisJetsAuxDyn_calibrated_").to_csv(path, index=False)
    sources = ["-p", "background", paths["sm"], "-p", "signals", paths["higgs"]]
    out = ["--out", str(folder / "results")]
    assert main(["run", "01", "04", *sources, *SMALL.split(), "--jobs", "2", *out]) == 0
    assert main(["run", "04", *sources, "--scan", "n_train", "100000", *out]) == 1
    return folder / "results"


@pytest.mark.parametrize("name", ["01_data", "04_qsvc", "04_qsvc_n_train=100000.failed"])
def test_a_report_fits_paper_and_a_phone(reports, name, page):
    check_report(page, reports / name / "report.html")
    assert LONG in page.inner_text("main")
    assert page.locator("aside.failure").count() == name.endswith("failed")
    page.get_by_text("All reports").click()
    assert page.url == (reports / "index.html").as_uri()


def test_the_index_starts_with_a_short_list(reports, page):
    page.goto((reports / "index.html").as_uri())
    check_paper(page)
    check_phone(page)
    page.evaluate("scrollTo(0, 0)")
    links = page.locator("h1 + ul a")
    assert links.count() == 3
    assert links.last.bounding_box()["y"] < PHONE["height"]
