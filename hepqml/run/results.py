"""What a notebook shows, it also saves: tables as CSV, figures as PNG and PDF."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from IPython.display import display

from hepqml._support.files import as_text, checksum
from hepqml.run.provenance import FILE, read_provenance, update_provenance
from hepqml.run.publishing import own_files, publish, require_free, seal, withdraw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Results", "verbatim"]
DPI = 144  # a browser shows 96 dots to the inch, so a figure stays sharp when it is enlarged


class Results:
    """The tables, figures and conclusion of one run of a notebook.

    Tables and figures are numbered in the order in which they are shown. If the folder already
    holds results, the new ones gather in its subfolder `unfinished`, and replace them only when
    `conclude` is called. A file that hepqml did not write is never replaced.

    Parameters
    ----------
    folder : str or Path
        Where the results are saved.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = self._current = Path(folder).expanduser()
        self.checksums: dict[Path, dict[str, str]] = {}
        self._numbers: dict[str, dict[str, int]] = {"Table": {}, "Figure": {}}
        require_free(self.folder, [FILE], [])
        if own_files(self.folder):
            withdraw(unfinished := self.folder / "unfinished")
            require_free(unfinished, [FILE], [])
            self._current = unfinished
        seal(self._current, [], failure="The run stopped before its conclusion.")

    def data(self, paths: Iterable[Path]) -> None:
        """Record the checksums of the files that the results rest on, given as `paths`."""
        for path in paths:
            if path not in self.checksums:
                self.checksums[path] = {"file": path.name, "sha256": checksum(path)}
        update_provenance(self._current, data=list(self.checksums.values()))

    def path(self, name: str) -> Path:
        """Return the path at which to write the output file `name`, such as a saved model."""
        for folder in {self.folder, self._current}:
            require_free(folder, [name], list(self.checksums.values()))
        record = read_provenance(self._current)
        record["checksums"].pop(name, None)
        files = sorted({*record["files"], name})
        update_provenance(self._current, files=files, checksums=record["checksums"])
        (self._current / name).parent.mkdir(parents=True, exist_ok=True)
        return self._current / name

    def save(self, name: str, table: pd.DataFrame) -> None:
        """Save `table` in full precision as `name`.csv, without showing it."""
        inert = table.copy()
        for position, kind in enumerate(table.dtypes):
            if kind.kind not in "biuf":
                inert.isetitem(position, table.iloc[:, position].astype(object).map(as_text))
        inert.rename(columns=as_text).to_csv(self.path(f"{name}.csv"), index=False)

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        shown: pd.DataFrame | None = None,
        *,
        caption: str = "",
    ) -> None:
        """Save a table and show it.

        Parameters
        ----------
        name : str
            The name of its file, without the ending.
        table : DataFrame
            What is saved, in full precision.
        shown : DataFrame, optional
            A more readable form, which is shown in its place.
        caption : str
            Plain text that says what to see in the table.
        """
        self.save(name, table)
        html = (table if shown is None else shown).map(as_cell).to_html(index=False, border=0)
        self._show("Table", name, caption, {"text/html": html}, {})

    def figure(self, name: str, figure: "Figure", *, caption: str = "") -> None:
        """Save a figure as PNG and PDF, and show it.

        Parameters
        ----------
        name : str
            The name of its files, without the ending.
        figure : matplotlib Figure
            The figure.
        caption : str
            Plain text that says what to see in the figure. It is also the alternative text.
        """
        from matplotlib import rc_context

        figure.savefig(image := self.path(f"{name}.png"), dpi=DPI)
        figure.set_layout_engine("none")  # laying out is most of the cost, and it is done
        with rc_context({"pdf.fonttype": 42}):  # TrueType, which journals ask for
            figure.savefig(self.path(f"{name}.pdf"))
        shape = {"width": round(96 * figure.get_figwidth()), "alt": caption}
        self._show("Figure", name, caption, {"image/png": image.read_bytes()}, {"image/png": shape})

    def text(self, markdown: str) -> None:
        """Show computed prose, given as `markdown`. Pass the user's names through `verbatim`."""
        if markdown:
            display({"text/markdown": markdown, "text/plain": "<text>"}, raw=True)

    def conclude(self, markdown: str, /, **numbers: Any) -> None:
        """Show the conclusion, write summary.json, and mark the run as finished.

        Parameters
        ----------
        markdown : str
            The conclusion.
        **numbers
            The headline numbers by name. Dictionaries may be nested, and NaN becomes null.
        """
        self.text(markdown)
        summary = json.dumps(as_json({"conclusion": markdown} | numbers), indent=2)
        self.path("summary.json").write_text(summary + "\n", encoding="utf-8")
        seal(self._current, read_provenance(self._current)["files"], failure=None)
        if self._current != self.folder:
            publish(self._current, self.folder)
            self._current = self.folder

    def _show(
        self, kind: str, name: str, caption: str, data: dict[str, Any], metadata: dict[str, Any]
    ) -> None:
        numbers = self._numbers[kind]  # a cell that is run again keeps its number
        label = f"{kind} {numbers.setdefault(name, len(numbers) + 1)}."
        metadata |= {"hepqml": {"label": label, "caption": caption}}
        display(data | {"text/plain": f"<{kind.lower()}: {name}>"}, metadata=metadata, raw=True)
        # Jupyter shows this line. A report sets the caption itself, from the metadata.
        line = {"text/markdown": f"**{label}** {verbatim(caption)}", "text/plain": "<caption>"}
        display(line, metadata={"hepqml": {"in_report": False}}, raw=True)


def verbatim(name: object) -> str:
    """Return Markdown that shows `name` exactly as it is written."""
    return re.sub(r"([\\`*_\[\]<>$&|#~!])", r"\\\1", " ".join(str(name).split()))


def as_cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, float):
        if abs(value) >= 100:
            return f"{value:,.0f}"
        if abs(value) >= 10:
            return f"{value:.1f}"
        return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)


def as_json(value: Any) -> Any:
    match value:
        case Mapping() | pd.Series():
            return {str(key): as_json(item) for key, item in value.items()}
        case np.ndarray() | np.generic():
            return as_json(value.tolist())
        case list() | tuple():
            return [as_json(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
