"""An executed notebook as one HTML file that needs no network and no scripts."""

import base64
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markupsafe import Markup
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from hepqml._support.files import replacing
from hepqml.run.parameters import read_notebook
from hepqml.run.provenance import read_provenance

TEMPLATES = Environment(
    loader=PackageLoader("hepqml.run"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
CODE_STYLE = HtmlFormatter(style="friendly", nobackground=True)


def mathml(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


MARKDOWN = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .use(anchors_plugin)
    .use(dollarmath_plugin, renderer=mathml, allow_space=False, double_inline=True)
)


class Page:
    """The parts of one folder's report."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.provenance = read_provenance(folder)
        cells = read_notebook(folder / f"{self.provenance['notebook']}.ipynb").cells
        self.cells = shown_cells(cells)
        given = (Path(text).parent for text in strings(self.provenance["parameters"]))
        places = {folder.absolute(), Path.cwd(), Path.home(), Path(sys.prefix)}
        places |= {
            path for path in given if path.is_absolute() or path.parts[:1] in (("..",), ("~",))
        }
        self.places = sorted((str(p) for p in places if p != p.parent), key=len, reverse=True)

    def private(self, text: str) -> str:
        """The text without this machine's folders."""
        for place in self.places:
            text = text.replace(f"{place}/", "").replace(place, "…")
        return text

    def markdown(self, text: str) -> Markup:
        return Markup(MARKDOWN.render(self.private(text)))

    def code(self, source: str) -> Markup:
        return Markup(highlight(self.private(source), PythonLexer(), CODE_STYLE))

    def output(self, output: Any) -> Markup:
        data = output.get("data", {})
        if "image/png" in data:
            image = Markup('<figure><img alt="{}" src="data:image/png;base64,{}"></figure>')
            return image.format(data.get("text/plain", "").strip("<>"), data["image/png"].strip())
        if "image/svg+xml" in data:
            encoded = base64.b64encode(data["image/svg+xml"].encode()).decode()
            return Markup('<figure><img src="data:image/svg+xml;base64,{}"></figure>').format(
                encoded
            )
        if "text/html" in data:
            return Markup(f'<div class="table">{self.private(data["text/html"])}</div>')
        if prose := data.get("text/markdown") or data.get("text/latex"):
            return self.markdown(prose)
        # Warnings, progress and tracebacks stay in the executed notebook.
        text = output.text if output.get("name") == "stdout" else data.get("text/plain")
        return Markup("<pre>{}</pre>").format(self.private(text)) if text else Markup()

    def headings(self, tag: str) -> list[tuple[str, str]]:
        """The anchor and text of each heading of one level."""
        prose = "\n\n".join(cell.source for cell in self.cells if cell.cell_type == "markdown")
        tokens = MARKDOWN.parse(prose)
        return [
            (str(token.attrGet("id")), tokens[index + 1].content)
            for index, token in enumerate(tokens)
            if token.type == "heading_open" and token.tag == tag
        ]

    @property
    def title(self) -> str:
        return next((text for _, text in self.headings("h1")), self.provenance["notebook"])

    @property
    def conclusion(self) -> Markup:
        tagged = (cell for cell in self.cells if "conclusion" in cell.metadata.get("tags", ()))
        return Markup().join(self.output(o) for cell in tagged for o in cell.get("outputs", ()))


def shown_cells(cells: list[Any]) -> list[Any]:
    """Without papermill's additions, and without `optional` prose whose code then shows nothing."""
    hidden = set()
    for number, cell in enumerate(cells):
        tags = cell.metadata.get("tags", ())
        if "injected-parameters" in tags or "papermill-error-cell-tag" in tags:
            hidden.add(number)
        elif "optional" in tags and not any(c.get("outputs") for c in cells[number : number + 2]):
            hidden |= {number, number + 1}
    return [cell for number, cell in enumerate(cells) if number not in hidden]


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def write_page(template: str, path: Path, **content: Any) -> None:
    html = TEMPLATES.get_template(template).render(
        code_style=Markup(CODE_STYLE.get_style_defs(".highlight")), **content
    )
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def write_report(folder: Path) -> None:
    write_page("report.html", folder / "report.html", page=Page(folder))


def write_index(out: Path) -> None:
    """List every report in `out`, those of earlier runs too."""
    folders = (path.parent for path in sorted(out.glob("[!.]*/report.html")))
    pages = [Page(folder) for folder in folders if "notebook" in read_provenance(folder)]
    write_page("index.html", out / "index.html", pages=pages)
