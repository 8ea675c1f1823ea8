"""Where a text table's header is, if it has one.

DuckDB would take a title for the header, or the first event if its numbers have decimal commas, and
it drops what it takes for a comment, such as a row that begins with #DIV/0!.
"""

import csv
import re
from collections import Counter
from typing import NamedTuple

from hepqml.data.names import is_identifier
from hepqml.data.table import NoEvents, column_names
from hepqml.data.values import MISSING, NUMBER, NUMBER_LIKE
from hepqml.errors import InputError

THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
PLAIN_NUMBER = re.compile(rf"(?!.*d){NUMBER[4:]}", re.A | re.I)  # unlike Fortran's 1D+3
Rows = dict[int, list[str]]  # by the number of the line on which each ends


class Header(NamedTuple):
    lines: int  # above the first event
    names: list[str]  # "" for the empty column that a separator at the end of each row leaves
    kinds: list[type]  # how to read each column
    doubtful: str  # the mark that may separate thousands
    notes: list[str]


def read_header(lines: list[str], delimiter: str) -> Header:
    # numpy.savetxt writes its header as a comment, and ROOT's TTree::ReadFile has pt/F:eta/F.
    lines = [re.sub(r"^#+( +|(?=[a-z]))", "", line) for line in lines]
    if re.fullmatch(r"\w+/[A-Z](:\w+(/[A-Z])?)+\s*", lines[0]):
        lines[0] = re.sub("/[A-Z]", "", lines[0]).replace(":", delimiter)
    reader = csv.reader(lines, delimiter=delimiter)
    numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {end: row for end, row in numbered if any(row)}
    lower = list(rows.values())[len(rows) // 2 :]
    if not any(NUMBER_LIKE.fullmatch(cell) for row in lower for cell in row):
        only_header = len(rows) == 1 and len(lines[0].split()) <= len(lower[0])
        error = NoEvents if only_header else InputError
        raise error(f"no row of numbers was found; it begins with {lines[0].strip()[:80]!r}")
    width = Counter(map(len, lower)).most_common(1)[0][0]
    skip, header = find_header(rows, lower, width)

    data = [row for end, row in rows.items() if end > skip]
    cells = [[row[i] for row in data if row[i:] and row[i] not in MISSING] for i in range(width)]
    if delimiter == " " and len(header) == width - 1 and counts_up(cells[0]):
        header = ["", *header]  # a DataFrame as pandas prints it
    if header and (any(header[width:]) or any(cells[len(header) :])):
        raise InputError(f"the header on line {skip} has {len(header)} cells, but a row {width}")
    if all(is_integer(cell) for column in cells for cell in column):
        if header and all(map(str.isdigit, header)):
            raise InputError(f"line {skip} is ambiguous: a header or an event? Name the columns")
        if not header and skip in rows and (delimiter, width) == (",", 2):
            raise InputError(f"line {skip} is ambiguous: a title, or one column of decimal commas?")

    names = [*header, *[""] * width][:width]
    # pandas leaves the name of each level of its index empty.
    levels = header.index(next(filter(None, header))) if header else 0
    for i in range(levels or (not header and len(data) > 3 and counts_up(cells[0]))):
        names[i] = f"level_{i}" if "index" in names else "index"
    kept = max(i + 1 for i in range(width) if cells[i] or names[i])
    names = column_names(name or i for i, name in enumerate(names[:kept])) + [""] * (width - kept)

    commas = [cell for row in data for cell in row if "," in cell and re.fullmatch(NUMBER, cell)]
    # 1,200 is ambiguous unless another number, or a semicolon between the cells, shows that the
    # comma is a decimal mark. Then 1.200 is ambiguous.
    decimal_comma = any(delimiter == ";" or not re.fullmatch(THOUSANDS, cell) for cell in commas)
    doubtful = "." if decimal_comma else "\0" if delimiter == ";" else ","
    kinds = [column_kind(name, column, commas) for name, column in zip(names, cells, strict=True)]
    titles = sum(end <= skip for end in rows) - bool(header)
    notes = [f"The number of lines above the table, taken for its title, is {titles}."]
    return Header(skip, names, kinds, doubtful, notes if titles else [])


def column_kind(name: str, cells: list[str], commas: list[str]) -> type:
    """Return int for event numbers, which a float might round, and float if DuckDB can read it."""
    named = is_identifier(name) or name.lower() in ("id", "uid")
    if cells and all(map(is_integer, cells)) and (named or max(map(len, cells)) > 9):
        return int
    return float if cells and not commas and all(map(PLAIN_NUMBER.fullmatch, cells)) else str


def find_header(rows: Rows, lower: list[list[str]], width: int) -> tuple[int, list[str]]:
    """Of the rows above the first event, the one that best gives each column a name."""
    numeric = {i for row in lower for i, cell in enumerate(row) if NUMBER_LIKE.fullmatch(cell)}

    def is_event(row: list[str]) -> bool:
        """Even a faulty one, which must be reported rather than passed over."""
        cells = [cell for i, cell in enumerate(row) if i in numeric and cell not in MISSING]
        numbers = [cell for cell in cells if re.fullmatch(NUMBER, cell)]
        # pandas numbers the columns of a frame that has no names.
        if counts_up(numbers) and len(numbers) > (2 if row[0] and numbers == cells else 1):
            return False
        if numbers == cells:
            return bool(cells) or all(cell in MISSING for cell in row)
        return len(row) == width and 2 * len(numbers) > len(cells)

    first = next((end for end, row in rows.items() if is_event(row)), max(rows) + 1)
    used = max(sum(map(bool, row)) for row in lower)
    named = {end: sum(map(bool, row)) for end, row in rows.items() if end < first}
    candidates = [end for end in named if named[end] >= min(used - (not rows[end][0]), 2)]
    if not candidates:
        return first - 1, []
    candidates.sort(key=lambda end: any(map(NUMBER_LIKE.fullmatch, rows[end])))
    best = min(candidates, key=lambda end: abs(named[end] + (not rows[end][0]) - used))
    return best, rows[best]


def counts_up(cells: list[str]) -> bool:
    return bool(cells) and cells == [str(i) for i in range(len(cells))]


def is_integer(cell: str) -> bool:
    return cell.lstrip("-").isdigit()
