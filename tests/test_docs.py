"""The manual's examples run, its links lead somewhere, and it names every parameter."""

import re
import shlex

import numpy as np
import pytest

import hepqml
from hepqml import cli
from hepqml.data.layouts import Layout
from hepqml.run import runner, shipped
from hepqml.run.parameters import declared_parameters

PAGES = [shipped.ROOT / "README.md", *sorted((shipped.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages(condition=bool):
    return pytest.mark.parametrize(
        "page", list(filter(condition, PAGES)), ids=lambda page: page.name
    )


# Those of hardware.md run against the stub service, in tests/hardware.
@pages(lambda page: blocks(page, "python") and page.stem != "hardware")
def test_the_python_examples_run(page, sm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ttbar").mkdir()
    sm.features[:3000].to_parquet("ttbar/1.parquet")
    np.save("images.npy", hepqml.load_jet_images("jets_top", max_events=20).images)
    exec("\n".join(blocks(page, "python")), names := {"hepqml": hepqml, "Layout": Layout})
    assert len(names) > 3


@pages(lambda page: "hepqml " in "".join(blocks(page, "(?:sh|bash)")))
def test_the_commands_and_their_parameters_exist(page):
    lines = "".join(blocks(page, "(?:sh|bash)")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line.split("&&")[0], comments=True) for line in lines]
    for arguments in (cli.parser().parse_args(c[1:]) for c in commands if c[:1] == ["hepqml"]):
        if arguments.action is cli.run and not "".join(arguments.notebooks).endswith(".ipynb"):
            params = arguments.params if arguments.params == "paper" else None
            given = {name: value for name, (value,) in arguments.parameter.items()}
            assert runner.plan(arguments.notebooks, params, given, arguments.scan)


@pages()
def test_links_lead_to_files_and_headings(page):
    for path, _, anchor in (
        t.partition("#") for t in re.findall(r"\]\((?!http)(.+?)\)", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_parameter_and_public_name_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = {name for path in shipped.notebooks() for name in declared_parameters(path)}
    assert not {name for name in names if f"`{name}`" not in manual}
    assert not [name for name in (*hepqml.__all__, *hepqml.metrics.__all__) if name not in manual]
