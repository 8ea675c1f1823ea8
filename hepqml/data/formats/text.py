"""CSV and its relatives, read by DuckDB."""

import glob
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hepqml.data.formats import Chooser, NoEvents
from hepqml.data.formats.arrow import from_arrow
from hepqml.data.formats.compression import compression, unpacked, unpacked_text
from hepqml.data.formats.header import read_header
from hepqml.data.table import ROW, Batch, Table
from hepqml.data.values import MISSING
from hepqml.errors import InputError

HEAD_LINES, LONGEST_LINE = 200, 1 << 18
# Left to itself, DuckDB prefers whatever gives the most columns, which a decimal comma does.
DELIMITERS = ";\t|, "
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False}


def open_text(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    with unpacked_text(path) as stream:
        lines = list(islice(iter(lambda: stream.readline(LONGEST_LINE), ""), HEAD_LINES))
        packing = compression(path)[0] if stream.encoding != "utf-16" else "utf-16"
    if any("\0" in line for line in lines):
        raise InputError(
            "it is not text, Parquet, Feather 2, NumPy, HDF5 or ROOT, or it is one of these in a "
            f"compressed file; it begins with {lines[0][:8]!r}"
        )
    if packing == "gzip":
        verify_checksum(path, stack)
    folder = Path(stack.enter_context(TemporaryDirectory()))
    database = stack.enter_context(duckdb.connect(config=OFFLINE))
    delimiter = find_delimiter(database, lines, folder / "sample")
    regular = single_spaced if delimiter == " " else str
    skip, names, numeric, whole, notes = read_header(list(map(regular, lines)), delimiter)
    # DuckDB notices only a gzip file that is truncated, and it miscounts lines inside quotes.
    as_it_is = packing in ("none", "gzip") and all(
        line == regular(line) and not line.count('"') % 2 for line in lines
    )
    types = {f"c{i}": "DOUBLE" if plain else "VARCHAR" for i, plain in enumerate(numeric)}

    @cache
    def tidy_copy() -> Path:
        """Uncompressed, with one kind of line end, and with nothing in its blank rows."""
        blank_rows = 0
        with unpacked_text(path) as stream, (folder / "tidy").open("w", encoding="utf-8") as copy:
            for number, line in enumerate(stream):
                if number < skip:
                    copy.write("\n")
                elif line.strip(f'{delimiter} \t\n"' if len(types) > 1 else None):
                    copy.write(regular(line))
                else:
                    blank_rows += bool(line.strip())
                    # DuckDB would take an empty line in a lone column for a missing value.
                    copy.write("\n" * (len(types) > 1))
        if blank_rows:
            notes.append(f"Rows of empty cells, not counted as events: {blank_rows:,}.")
        return folder / "tidy"

    def batches(source: Path, packed: Any, wanted: Sequence[str], step: int) -> Iterator[Any]:
        with closing(database.cursor()) as cursor:
            relation = cursor.read_csv(
                glob.escape(str(source.absolute())), compression=packed, auto_detect=False,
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
            for rows in batches(path, packing, wanted, step) if as_it_is else ():
                if np.logical_and.reduce([column.is_null() for column in rows.columns]).any():
                    break
                yield rows
                done += len(rows)
            else:
                if as_it_is:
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
            arrays = (integers(rows[i]) if n in whole else rows[i] for i, n in enumerate(wanted))
            batch = dict(zip(wanted, map(from_arrow, arrays), strict=True))
            yield batch | {ROW: np.arange(start, start + len(rows))}
            start += len(rows)

    columns = [name for name in names if name]
    return Table("text", columns, None, read, late_notes=notes, semicolons=delimiter == ";")


def verify_checksum(path: Path, stack: ExitStack) -> None:
    """DuckDB ignores a gzip file's checksum, so a thread checks it while DuckDB reads."""
    pool, stream = stack.enter_context(ThreadPoolExecutor(1)), stack.enter_context(unpacked(path))
    check = pool.submit(lambda: sum(map(len, iter(lambda: stream.read(1 << 20), b""))))
    stack.push(lambda failure, *_: bool(not failure and check.result() < 0))


def single_spaced(line: str) -> str:
    """Put one space between the cells of a table that is aligned with spaces."""
    return " ".join(re.findall(r'"[^"]*"|\S+', line) if '"' in line else line.split()) + "\n"


def integers(text: pa.Array) -> pa.Array:
    """Read text as whole numbers if it can be, with no rounding."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return pc.utf8_trim_whitespace(text).cast(kind)
    return text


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
