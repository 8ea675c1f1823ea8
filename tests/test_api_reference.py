"""Every public name explains itself and its parameters, and the reference builds from that."""

import inspect
import re
from importlib import import_module

import pytest

from docs import api

each_module = pytest.mark.parametrize("name", api.public_modules())


def undocumented(thing):
    """The parameters that the docstring neither lists nor mentions in backticks."""
    if not (text := inspect.getdoc(thing)):
        return ["no docstring"]
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    headings = " ".join(re.findall(r"^([\w*, ]+?)(?: :.*)?\n    ", text, re.MULTILINE))
    named = {*re.findall(r"\w+", headings), *re.findall(r"`\*{0,2}(\w+)", text)}
    return [name for name in inspect.signature(thing).parameters if name not in named]


@each_module
def test_every_public_name_documents_its_parameters(name):
    module = import_module(name)
    things = {public: getattr(module, public) for public in module.__all__}
    gaps = {public: undocumented(thing) for public, thing in things.items() if callable(thing)}
    assert not {public: missing for public, missing in gaps.items() if missing}


@pytest.mark.slow
def test_the_reference_has_every_public_name(tmp_path):
    api.build(tmp_path)
    for name in api.public_modules():
        module, page = import_module(name), tmp_path / f"{name.replace('.', '/')}.html"
        assert f'{name.replace(".", "/")}.html"' in (tmp_path / "index.html").read_text()
        public = (n for n in module.__all__ if not inspect.ismodule(getattr(module, n)))
        assert not [n for n in public if f'id="{n}"' not in page.read_text()]
