"""Opening a file as a table. Its first bytes tell its format, whatever its extension."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from re import fullmatch
from zipfile import ZipFile

from hepqml._support.validation import listed
from hepqml.data.table import Table
from hepqml.errors import InputError

# Each module is loaded on first use, with its library.
SIGNATURES = {b"PAR1": "parquet", b"\x89HDF": "hdf5", b"root\0": "root", b"\x93NUMPY": "npy"}

# Given the keys in a file, each with a description, it returns the one to read.
Chooser = Callable[[Mapping[str, str]], str]


def open_table(path: Path, key: str | None, known_keys: Sequence[str], stack: ExitStack) -> Table:
    """`known_keys` are patterns for the key to take in a file with several, if none is given."""
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError("the file is empty")
    module = next((name for magic, name in SIGNATURES.items() if start.startswith(magic)), "text")
    if start.startswith(b"PK\3\4"):
        with ZipFile(path) as archive:
            module = "npy" if all(name.endswith(".npy") for name in archive.namelist()) else module

    def choose(keys: Mapping[str, str]) -> str:
        found = listed((f"{name or '/'} {what}" for name, what in keys.items()), 12) or "nothing"
        if key is not None:
            if (wanted := str(key).strip("/")) not in keys:
                raise InputError(f"there is no key {key}; the file holds {found}")
            return wanted
        for pattern in (*known_keys, "", ".*"):
            matching = [name for name in keys if fullmatch(pattern, name)]
            if len(matching) == 1:
                return matching[0]
        raise InputError(f"expected one table, or a `key` to choose one, but it holds {found}")

    table: Table = import_module(f"{__name__}.{module}").open_table(path, choose, stack)
    return table
