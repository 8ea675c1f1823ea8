"""CSV and its relatives, read by DuckDB."""

import bz2
import glob
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZipFile

import duckdb
import numpy as np
import pyarrow as pa

from hepqml._support.validation import listed
from hepqml.data.formats import Chooser
from hepqml.data.formats.header import read_header
from hepqml.data.formats.parquet import from_arrow
from hepqml.data.table import ROW, Batch, Table
from hepqml.data.values import MISSING
from hepqml.errors import InputError

HEAD_LINES, LONGEST_LINE = 200, 1 << 18
# Left to itself, DuckDB prefers whatever gives the most columns, which a decimal comma does.
DELIMITERS = ";\t|, "
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}


def only_member(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"expected one table in the archive, but it holds {listed(names)}")
        return archive.open(names[0])


# Each with DuckDB's name for it, if DuckDB both reads it and notices when it is truncated.
COMPRESSIONS: dict[bytes, tuple[Callable[[Path], Any], str | None]] = {
    b"\x1f\x8b": (gzip.open, "gzip"),
    b"BZh": (bz2.open, None),
    b"\xfd7zXZ": (lzma.open, None),
    b"\x28\xb5\x2f\xfd": (lambda path: pa.input_stream(path, compression="zstd"), None),
    b"PK\3\4": (only_member, None),
    b"": (lambda path: path.open("rb"), "none"),
}


def open_table(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    with path.open("rb") as file:
        start = file.read(8)
    unpack, compression = next(v for magic, v in COMPRESSIONS.items() if start.startswith(magic))

    def text() -> IO[str]:
        return io.TextIOWrapper(unpack(path), encoding="utf-8-sig", errors="replace")

    with text() as stream:
        lines = list(islice(iter(lambda: stream.readline(LONGEST_LINE), ""), HEAD_LINES))
    if any("\0" in line for line in lines):
        raise InputError(
            f"it is not UTF-8 text, Parquet, NumPy, HDF5 or ROOT; it begins with {start!r}"
        )
    folder = Path(stack.enter_context(TemporaryDirectory()))
    database = stack.enter_context(duckdb.connect(config=OFFLINE))
    delimiter = find_delimiter(database, lines, folder / "sample")
    skip, names, numeric, notes = read_header(lines, delimiter)
    types = {f"c{i}": "DOUBLE" if plain else "VARCHAR" for i, plain in enumerate(numeric)}

    @cache
    def tidy_copy() -> Path:
        """Uncompressed, with one kind of line end, and with nothing in its blank rows."""
        blank_rows = 0
        with text() as stream, (folder / "tidy").open("w", encoding="utf-8") as copy:
            for number, line in enumerate(stream):
                if number < skip:
                    copy.write("\n")
                elif line.strip(f'{delimiter} \t\n"' if len(types) > 1 else None):
                    copy.write(line)
                else:
                    blank_rows += bool(line.strip())
                    # DuckDB would take an empty line in a lone column for a missing value.
                    copy.write("\n" * (len(types) > 1))
        if blank_rows:
            notes.append(f"Rows of empty cells, not counted as events: {blank_rows:,}.")
        return folder / "tidy"

    def batches(source: Path, packing: Any, wanted: Sequence[str], step: int) -> Iterator[Any]:
        with closing(database.cursor()) as cursor:
            relation = cursor.read_csv(
                glob.escape(str(source.absolute())), compression=packing, auto_detect=False,
                header=False, skiprows=skip, sep=delimiter, quotechar='"', escapechar='"',
                columns=types, hive_partitioning=False,
                na_values=[*MISSING, *(" " * (delimiter != " "))],
            )  # fmt: skip
            chosen = ", ".join(f"c{names.index(name)}" for name in wanted)
            yield from relation.project(chosen or "c0").to_arrow_reader(step)

    def arrow_batches(wanted: Sequence[str], step: int) -> Iterator[Any]:
        """From the file as it is, and from its first blank or faulty row on from a tidy copy."""
        done = 0
        try:
            for rows in batches(path, compression, wanted, step) if compression else ():
                if np.logical_and.reduce([column.is_null() for column in rows.columns]).any():
                    break
                yield rows
                done += len(rows)
            else:
                if compression:
                    return
        except (duckdb.Error, OSError):  # the second is how Arrow passes on the first
            pass
        try:
            for rows in batches(tidy_copy(), "none", wanted, step):
                if len(rows) > done:
                    yield rows.slice(done)
                done = max(done - len(rows), 0)
        except (duckdb.Error, OSError) as error:
            raise InputError(explained(str(error), names)) from error

    def read(wanted: Sequence[str], step: int) -> Iterator[Batch]:
        start = 0
        for rows in arrow_batches(wanted, step):
            batch = {name: from_arrow(rows[i]) for i, name in enumerate(wanted)}
            yield batch | {ROW: np.arange(start, start + len(rows))}
            start += len(rows)

    columns = [name for name in names if name]
    return Table("text", columns, None, read, late_notes=notes, semicolons=delimiter == ";")


def find_delimiter(database: duckdb.DuckDBPyConnection, lines: list[str], sample: Path) -> str:
    """That with which DuckDB finds the most columns of numbers, well below any title."""
    filled = [line for line in lines if re.search(r"\w", line)]
    if not filled:
        raise InputError("the file holds only blank lines")
    rows = "".join(filled[max(len(filled) - 20, (len(filled) - 1) * 3 // 4) :])
    query = "SELECT Columns FROM sniff_csv(?, delim=?, nullstr=?, ignore_errors=true, comment='')"

    def numeric_columns(delimiter: str) -> int:
        sample.write_text(rows if delimiter == "," else rows.replace(",", "."), "utf-8")
        [(columns,)] = database.execute(query, [str(sample), delimiter, MISSING]).fetchall()
        return sum(column["type"] != "VARCHAR" for column in columns) * (len(columns) > 1)

    counts = {
        delimiter: numeric_columns(delimiter) for delimiter in DELIMITERS if delimiter in rows
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ","


def explained(message: str, names: list[str]) -> str:
    """DuckDB's account of a faulty line, without its advice on options of its own."""
    line = re.search(r"Line: (\d+)\s+Original Line: ?(.*)\s+(.*)", message)
    if not line:
        return message.partition("\n")[0]
    cause = re.sub(r'"c(\d+)"', lambda found: names[int(found[1])], line[3])
    return f"line {line[1]} is faulty or cut short ({line[2][:60]!r}): {cause[:160]}"
