"""The page that lists a folder's reports, and the table of its scans."""

import csv
from pathlib import Path
from typing import Any

from hepqml._support.files import as_text, replacing, require_replaceable
from hepqml.run import scans
from hepqml.run.provenance import read_provenance
from hepqml.run.report import Page, write_page

INDEX, SCAN = "index.html", "scan.csv"


def is_our_index(path: Path) -> bool:
    return b"<title>hepqml reports</title>" in path.read_bytes()


def is_our_table(path: Path) -> bool:
    return path.read_bytes().startswith(",".join(scans.FIRST_COLUMNS).encode())


def require_free_index(out: Path, scan: bool) -> None:
    require_replaceable(out / INDEX, is_our_index)
    if scan:
        require_replaceable(out / SCAN, is_our_table)


def write_index(out: Path) -> None:
    """List every report in `out`, those of earlier runs too."""
    folders = (path.parent for path in sorted(out.glob("[!.]*/report.html")))
    pages = [Page(folder) for folder in folders if "notebook" in read_provenance(folder)]
    columns, rows = scans.table([page for page in pages if page.provenance.get("scanned")])
    require_free_index(out, scan=bool(rows))
    if rows:
        write_table(out / SCAN, columns, rows)
    write_page("index.html", out / INDEX, pages=pages, columns=columns[2:], rows=rows)


def write_table(path: Path, columns: list[str], rows: list[dict[str, Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
        csv.writer(file).writerows(map(as_text, line) for line in lines)
