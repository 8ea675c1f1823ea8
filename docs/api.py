"""Builds the API reference with pdoc. A module is public if it lists its names in `__all__`."""

import sys
from importlib import import_module
from pathlib import Path

import pdoc

import hepqml


def public_modules() -> list[str]:
    package = Path(hepqml.__file__).parent
    files = (path for path in package.rglob("*.py") if "\n__all__ = " in path.read_text())
    names = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in files)
    return sorted(name.removesuffix(".__init__") for name in names if "_support" not in name)


def build(folder: Path) -> None:
    for name in hepqml.__all__:
        getattr(hepqml, name)  # pdoc sees only the names that have been loaded
    modules = {name: pdoc.doc.Module(import_module(name)) for name in public_modules()}
    pdoc.render.configure(docformat="numpy", show_source=False, search=False)
    # With a root module, pdoc's index would lead straight there, and list none of the others.
    index = pdoc.render.env.get_template("index.html.jinja2")
    pages = {"index": index.render(all_modules=modules, root_module_name=None)}
    pages |= {name: pdoc.render.html_module(module, modules) for name, module in modules.items()}
    for name, html in pages.items():
        path = folder / f"{name.replace('.', '/')}.html"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, encoding="utf-8")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
