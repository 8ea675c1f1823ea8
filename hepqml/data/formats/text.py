"""CSV and its relatives, read by DuckDB."""

import glob
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hepqml.data.formats import GZIP, File
from hepqml.data.formats.arrow import from_arrow
from hepqml.data.formats.header import THOUSANDS, read_header
from hepqml.data.table import Column, NoEvents, Table
from hepqml.data.values import MISSING, NUMBER, as_text
from hepqml.errors import InputError

HEAD_LINES, LONGEST_LINE = 200, 1 << 18
# Left to itself, DuckDB prefers whatever gives the most columns, which a decimal comma does.
DELIMITERS = ";\t|, "
FAULTS = (duckdb.Error, OSError)  # the second is how Arrow passes on the first


def open_text(file: File) -> Table:
    stream = file.text()
    lines = [line for _ in range(HEAD_LINES) if (line := stream.readline(LONGEST_LINE))]
    if any("\0" in line for line in lines):
        raise InputError(
            "it is not text, Parquet, Feather 2, NumPy, HDF5 or ROOT, or it is one of these in a "
            f"compressed file; it begins with {lines[0][:8]!r}"
        )
    if file.packing == GZIP:
        verify_checksum(file)
    folder = Path(file.enter_context(TemporaryDirectory()))
    database = file.enter_context(duckdb.connect(config={"autoinstall_known_extensions": False}))
    delimiter = find_delimiter(database, lines, folder / "sample")
    regular = single_spaced if delimiter == " " else str
    skip, names, kinds, doubtful, notes = read_header(list(map(regular, lines)), delimiter)
    # DuckDB notices only a gzip file that is truncated, and it miscounts lines inside quotes.
    as_it_is = file.packing in (b"", GZIP) and stream.encoding != "utf-16"
    as_it_is &= all(line == regular(line) and not line.count('"') % 2 for line in lines)
    kind_of = dict(zip(names, kinds, strict=True))
    plain = [name for name in names if kind_of[name] is float]
    types = {f"c{i}": "DOUBLE" if kind is float else "VARCHAR" for i, kind in enumerate(kinds)}

    @cache
    def tidy_copy() -> Path:
        """Uncompressed, with one kind of line end, and with nothing in its blank rows."""
        empty, fillers = 0, f'{delimiter} \t\n"' if len(types) > 1 else None
        with (folder / "tidy").open("w", encoding="utf-8") as copy:
            for number, line in enumerate(file.text()):
                if number >= skip and line.strip(fillers):
                    copy.write(regular(line))
                elif number < skip or fillers:  # in a lone column, DuckDB would see a missing value
                    empty += number >= skip and bool(line.strip())
                    copy.write("\n")
        notes.extend([f"Rows of empty cells, not counted as events: {empty:,}."] if empty else [])
        return folder / "tidy"

    def batches(source: Path, packing: Any, wanted: list[str], step: int) -> Any:
        relation = file.enter_context(database.cursor()).read_csv(
            glob.escape(str(source.absolute())), compression=packing, columns=types, skiprows=skip,
            sep=delimiter, na_values=[*MISSING, *(" " * (delimiter != " "))],
            quotechar='"', escapechar='"', auto_detect=False, header=False, hive_partitioning=False,
        )  # fmt: skip
        return relation.select(*(f"c{names.index(name)}" for name in wanted)).to_arrow_reader(step)

    def arrow_batches(wanted: list[str], step: int) -> Iterator[Any]:
        """From the file as it is, and from its first blank or faulty row on from a tidy copy."""
        done = 0
        if as_it_is:
            with suppress(*FAULTS):
                for rows in batches(file.path, "gzip" if file.packing else "none", wanted, step):
                    if np.logical_and.reduce([column.is_null() for column in rows.columns]).any():
                        break
                    yield rows
                    done += len(rows)
                else:
                    return
        try:
            for rows in batches(tidy_copy(), "none", wanted, step):
                yield from [rows.slice(done)] if len(rows) > done else []
                done = max(done - len(rows), 0)
        except FAULTS as error:
            raise InputError(explained(str(error), names)) from error

    def read(wanted: list[str], step: int) -> Iterator[list[Any]]:
        # A column of numbers shows that a row is not blank, even if the others have gaps.
        witness = [] if float in map(kind_of.get, wanted) else plain[:1]
        for rows in arrow_batches(wanted + witness, step):
            values = [converted(rows[i], kind_of[name]) for i, name in enumerate(wanted)]
            refuse_thousands([x for x in values if x.dtype == "str"], doubtful)
            yield values

    columns = [Column(name, opaque=kind is str) for name, kind in kind_of.items() if name]
    return Table("text", columns, None, read, notes=notes)


def refuse_thousands(texts: list[Any], mark: str) -> None:
    """Refuse the numbers that have this mark, if in all of them it might separate thousands."""
    found = (text[text.str.contains(mark, regex=False)] for text in map(as_text, texts))
    numbers = [some[some.str.fullmatch(NUMBER)] for some in found]
    if any(map(len, numbers)) and (marked := pd.concat(numbers)).str.fullmatch(THOUSANDS).all():
        raise InputError(
            f"{marked.iloc[0]} is ambiguous, since its mark may be for decimals or for thousands. "
            "Save the numbers with decimal points and no thousands separators"
        )


def verify_checksum(file: File) -> None:
    """DuckDB ignores a gzip file's checksum, so a thread checks it while DuckDB reads."""
    pool, stream = file.enter_context(ThreadPoolExecutor(1)), file.bytes()
    check = pool.submit(lambda: sum(map(len, iter(lambda: stream.read(1 << 20), b""))))
    file.push(lambda failure, *_: bool(not failure and check.result() < 0))


def single_spaced(line: str) -> str:
    """Put one space between the cells of a table that is aligned with spaces."""
    return " ".join(re.findall(r'"[^"]*"|\S+', line) if '"' in line else line.split()) + "\n"


def converted(cells: pa.Array, kind: type) -> Any:
    """Event numbers are read as text, and become whole numbers if they can, with no rounding."""
    for whole in (pa.int64(), pa.uint64()) if kind is int else ():
        with suppress(pa.ArrowInvalid):
            return from_arrow(pc.utf8_trim_whitespace(cells).cast(whole))
    return from_arrow(cells)


def find_delimiter(database: duckdb.DuckDBPyConnection, lines: list[str], sample: Path) -> str:
    """That with which DuckDB finds the most columns of numbers, well below any title."""
    filled = [line for line in lines if re.search(r"\w", line)]
    if not filled:
        raise NoEvents("the file holds only blank lines")
    rows = filled[max(len(filled) - 20, (len(filled) - 1) * 3 // 4) :]
    query = "SELECT Columns FROM sniff_csv(?, delim=?, nullstr=?, ignore_errors=true, comment='')"

    def numeric_columns(delimiter: str) -> int:
        text = "".join(map(single_spaced, rows) if delimiter == " " else rows)
        text = re.sub(r"(?<=\d)[dD](?=[-+]\d)", "e", text)
        sample.write_text(text if delimiter == "," else text.replace(",", "."), "utf-8")
        [(columns,)] = database.execute(query, [str(sample), delimiter, MISSING]).fetchall()
        return sum(column["type"] != "VARCHAR" for column in columns) * (len(columns) > 1)

    counts = {mark: numeric_columns(mark) for mark in DELIMITERS if mark in "".join(rows)}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","


def explained(message: str, names: list[str]) -> str:
    """DuckDB's account of a faulty line, without its advice on options of its own."""
    line = re.search(r"Line: (\d+)\s+Original Line: ?(.*)\s+(.*)", message)
    if not line:
        return message.partition("\n")[0]
    cause = re.sub(r'"c(\d+)"', lambda found: names[int(found[1])], line[3])
    return f"line {line[1]} is faulty or cut short ({line[2][:60]!r}): {cause[:160]}"
