"""What a notebook shows, it also saves: tables as CSV, figures as PNG and PDF."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import display

from hepqml._support.files import as_text
from hepqml.run.provenance import update_provenance, versions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.checksums: dict[Path, dict[str, str]] = {}

    def data(self, paths: Iterable[Path]) -> None:
        """Record the files that the results rest on."""
        for path in paths:
            if path not in self.checksums:
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                self.checksums[path] = {"file": path.name, "sha256": digest}
        update_provenance(self.folder, data=list(self.checksums.values()), versions=versions())

    def path(self, name: str) -> Path:
        """Where to write another output file."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def conclude(self, markdown: str, **numbers: Any) -> None:
        """Show the conclusion, and write it to summary.json with the headline numbers."""
        self.text(markdown)
        pd.Series({"conclusion": markdown, **numbers}).to_json(self.path("summary.json"))

    def save(self, name: str, table: pd.DataFrame) -> None:
        inert = table.map(as_text).rename(columns=as_text)
        inert.to_csv(self.folder / f"{name}.csv", index=False)

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        shown: pd.DataFrame | None = None,
        *,
        caption: str = "",
    ) -> None:
        """Save `table` in full precision, and show it, or else the more readable `shown`."""
        self.save(name, table)
        text = (table if shown is None else shown).map(as_cell)
        html = text.to_html(index=False, border=0)
        display({"text/html": html, "text/plain": f"<table: {name}>"}, raw=True)

    def figure(self, name: str, figure: "Figure", *, caption: str = "") -> None:
        image = self.folder / f"{name}.png"
        figure.savefig(image, dpi=130)
        figure.set_layout_engine("none")  # laying out is most of the cost, and it is done
        figure.savefig(image.with_suffix(".pdf"))
        display({"image/png": image.read_bytes(), "text/plain": f"<figure: {name}>"}, raw=True)

    def text(self, markdown: str) -> None:
        """Show computed prose. Pass the user's names through `verbatim` first."""
        if markdown:
            display({"text/markdown": markdown, "text/plain": "<text>"}, raw=True)


def verbatim(name: object) -> str:
    """Markdown that shows a name as it is written."""
    return re.sub(r"([\\`*_\[\]<>$&|#~!])", r"\\\1", " ".join(str(name).split()))


def as_cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        if abs(value) >= 100:
            return f"{value:,.0f}"
        if abs(value) >= 10:
            return f"{value:.1f}"
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
