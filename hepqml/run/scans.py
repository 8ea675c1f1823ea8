"""Runs over several values of a parameter: their folders, which are done, and their table."""

import glob
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hepqml._support.files import checksum, file_state
from hepqml.run import shipped
from hepqml.run.parameters import strings
from hepqml.run.report import Page

FIRST_COLUMNS = ["report", "notebook"]


def folder_name(stem: str, scanned: Mapping[str, Any]) -> str:
    """Return a name such as 04_qsvc_gamma=0.5, which no other values share."""
    exact = "".join(f"_{name}={value}" for name, value in scanned.items())
    safe = re.sub(r"[^\w.=+-]+", "-", exact)[:80]
    if safe != exact:
        safe = f"{safe.rstrip('-')}-{hashlib.sha256(exact.encode()).hexdigest()[:6]}"
    return stem + safe


def inputs_hash(notebook: Path, parameters: Mapping[str, Any]) -> str | None:
    """Return a hash of all that a run depends on, or None if that cannot be known.

    It cannot for the user's own notebook or Python file, which may read anything.
    """
    from hepqml._support.store import installation

    is_shipped = checksum(notebook) in map(checksum, shipped.notebooks())
    if not is_shipped or parameters.get("models_file") or not (code := installation()):
        return None
    # A source may be a glob or a folder, and may name a tree after a colon.
    texts = {Path(part).expanduser() for t in strings(parameters) for part in (t, *t.split(":"))}
    named = {*texts, *(Path(m) for t in texts for m in glob.glob(str(t), recursive=True))}  # noqa: PTH207
    named = {path for path in named if os.path.lexists(path) and path != Path()}
    files = sorted(file for path in named for file in (path, *path.rglob("*")) if file.is_file())
    states = [(str(file.absolute()), file_state(file)) for file in files]
    return hashlib.sha256(repr((code, checksum(notebook), parameters, states)).encode()).hexdigest()


def table(pages: list[Page]) -> tuple[list[str], list[dict[str, Any]]]:
    """Return the columns and rows of the scanned runs: their parameters and headline numbers.

    Beside the scanned parameters stands any other that differs between runs of one notebook.
    """
    records = [page.provenance for page in pages]
    shown = [name for record in records for name in record["scanned"]]
    firsts: dict[str, dict[str, Any]] = {}
    for record in records:
        first = firsts.setdefault(record["notebook"], record["parameters"])
        shown += [name for name, value in record["parameters"].items() if value != first.get(name)]
    rows = [
        {"report": page.folder.name, "notebook": record["notebook"]}
        | flattened({k: v for k, v in page.summary.items() if k != "conclusion"})
        | {name: value for name, value in record["parameters"].items() if name in shown}
        | ({"failure": page.failure} if page.failure else {})
        for page, record in zip(pages, records, strict=True)
    ]
    shown = list(dict.fromkeys(shown))

    def place(row: dict[str, Any]) -> list[Any]:
        values = [row.get(name) for name in ("notebook", *shown)]
        return [(0, v) if isinstance(v, int | float) else (1, str(v)) for v in values]

    columns = dict.fromkeys([*FIRST_COLUMNS, *shown, *(name for row in rows for name in row)])
    return list(columns), sorted(rows, key=place)


def flattened(numbers: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in numbers.items():
        nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{name} / ") if nested else {prefix + name: value}
    return flat
