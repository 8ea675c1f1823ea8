"""An executed notebook as one HTML file that needs no network and no scripts."""

import base64
import json
import re
import sys
from contextlib import suppress
from itertools import zip_longest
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
from hepqml.errors import InputError
from hepqml.run.parameters import read_notebook, strings
from hepqml.run.provenance import read_provenance

TEMPLATES = Environment(
    loader=PackageLoader("hepqml.run"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
LONGEST_WORD = 22
CODE_STYLE = HtmlFormatter(style="friendly", nobackground=True)


def mathml(latex: str, options: dict[str, Any]) -> str:
    return convert(latex, display="block" if options["display_mode"] else "inline")


MARKDOWN = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .use(anchors_plugin)
    .use(dollarmath_plugin, renderer=mathml, allow_space=False, double_inline=True)
)


def narrowest(table: str) -> int:
    """Return the width in letters to which an HTML table can be squeezed, so that it fits paper."""
    rows = [re.findall(r"<t[hd]\b.*?>(.*?)</t[hd]>", row, re.S) for row in table.split("<tr")]
    columns = (Markup(" ".join(cells)).striptags() for cells in zip_longest(*rows, fillvalue=""))
    return sum(2 + min(LONGEST_WORD, max(map(len, c.split()), default=0)) for c in columns)


def breakable(table: str) -> Markup:
    """Return the HTML with places to break inside very long words, such as file names."""
    letter = r"(?:&\w+;|&#\w+;|[^\s&])"
    word = re.compile(rf"{letter}{{{LONGEST_WORD}}}(?={letter})")
    cell = r"(<t[hd]\b[^>]*>(?:<code>)?)([^<]+)"
    return Markup(re.sub(cell, lambda m: m[1] + word.sub(r"\g<0><wbr>", m[2]), table))


TEMPLATES.filters.update(narrowest=narrowest, breakable=breakable)


class Page:
    """The parts of one folder's report."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.provenance = read_provenance(folder)
        self.cells: list[Any] = []
        self.summary: dict[str, Any] = {}
        # The index still lists a report whose other files were deleted or damaged.
        with suppress(OSError, InputError):
            notebook = read_notebook(folder / f"{self.provenance['notebook']}.ipynb")
            self.cells = shown_cells(notebook.cells)
        with suppress(OSError, ValueError):
            self.summary = json.loads((folder / "summary.json").read_bytes())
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
        data, metadata = output.get("data", {}), output.get("metadata", {})
        ours, parts = metadata.get("hepqml", {}), TEMPLATES.get_template("parts.html").module
        if not ours.get("in_report", True):
            return Markup()
        label, caption = ours.get("label"), self.private(ours.get("caption", ""))
        if svg := data.get("image/svg+xml"):
            source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
            return Markup(parts.image(source, None, label, caption))  # type: ignore[attr-defined]
        if png := data.get("image/png"):
            source = f"data:image/png;base64,{png.strip()}"
            width = metadata.get("image/png", {}).get("width")
            return Markup(parts.image(source, width, label, caption))  # type: ignore[attr-defined]
        if table := self.private(data.get("text/html", "")):
            return Markup(parts.table(Markup(table), label, caption))  # type: ignore[attr-defined]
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
        shown = Markup().join(self.output(o) for cell in tagged for o in cell.get("outputs", ()))
        return shown or self.markdown(self.summary.get("conclusion", ""))

    @property
    def failure(self) -> str:
        return self.private(self.provenance.get("failure") or "")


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


def write_page(template: str, path: Path, **content: Any) -> None:
    html = TEMPLATES.get_template(template).render(
        code_style=Markup(CODE_STYLE.get_style_defs(".highlight")), **content
    )
    with replacing(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def write_report(folder: Path) -> None:
    page = Page(folder)
    write_page("report.html", folder / "report.html", page=page)
    if not page.summary and not page.failure:  # a notebook that calls no `conclude`
        summary = json.dumps({"conclusion": page.conclusion.striptags()})
        (folder / "summary.json").write_text(summary + "\n", encoding="utf-8")
