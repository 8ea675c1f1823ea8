"""Formats turn bytes into columns. A file's first bytes tell its format, whatever its extension."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from hepqml._support.validation import listed
from hepqml.data.formats.compression import unpacked_text
from hepqml.data.formats.pickles import refusal
from hepqml.data.hints import hint
from hepqml.data.table import Table
from hepqml.errors import InputError

# How a file starts, and the module and function that open it. Each loads on first use.
BINARY = {
    rb"PAR1": "arrow.open_parquet",
    rb"ARROW1": "arrow.open_feather",
    rb"\x89HDF": "hdf5.open_hdf5",
    rb"root\0": "root.open_root",
    rb"\x93NUMPY|PK\x03\x04[\s\S]{26}[^\0]+?\.npy": "npy.open_numpy",
}
LHCO = rb"\s*0[ \t]+\d+[ \t]+\d+\s*\n\s*1[ \t]+[0-6]([ \t]+\S+){7}"
DARK_MACHINES = rb"(?s)[^\n;]*(;[^\n;]*){4}.*?; *(j|b|g|[em][-+])(, *[-+.\deE]+){4}"
TEXT = {  # these may be compressed
    rb"\s*(<[?!][^>]*>\s*)*<LesHouchesEvents": "records.open_lhe",
    rb"\s*HepMC::": "records.open_hepmc",
    rb"([ \t]*(#.*)?\n)*" + LHCO: "records.open_lhco",
    DARK_MACHINES: "records.open_dark_machines",
    rb"": "text.open_text",
}
HEAD = 1 << 17  # characters

# Given the keys in a file, each with a description, it returns the one to read. A key without a
# description is read only when the user asks for it.
Chooser = Callable[[Mapping[str, str]], str]


class NoEvents(InputError):
    """A file is valid but empty, as that of a job in which no event passed."""


def open_table(path: Path, key: str | None, known_keys: Sequence[str], stack: ExitStack) -> Table:
    """`known_keys` are patterns for the key to take in a file with several, if none is given."""
    with path.open("rb") as file:
        start = file.read(256)
    if not (opener := first_match(BINARY, start)):
        with unpacked_text(path) as stream:
            if re.match(rb"\x80[\x02-\x05]", stream.buffer.peek(2)):  # type: ignore[attr-defined]
                raise refusal(
                    "it is a pickle", f"pd.DataFrame(pd.read_pickle({str(path)!r}))", path
                )
            start = stream.read(HEAD).encode()
    if not start:
        raise NoEvents("the file is empty")

    def choose(keys: Mapping[str, str]) -> str:
        if key is not None and (wanted := str(key).strip("/")) in keys:
            return wanted
        keys = {name: what for name, what in keys.items() if what}
        for pattern in (*known_keys, "", ".*") if key is None else ():
            if len(matching := [name for name in keys if re.fullmatch(pattern, name)]) == 1:
                return matching[0]
        if not keys:
            raise InputError("it holds no table")
        found = listed((f"{name or '/'} {what}" for name, what in keys.items()), 12)
        raise InputError(
            f"{'it holds several tables' if key is None else f'there is no key {key}; it holds'}: "
            f"{found}. Choose one as in '{path}:{next(iter(keys)) or '/'}', or with "
            f"{hint('key', next(iter(keys)) or '/')}"
        )

    module, function = (opener or first_match(TEXT, start)).split(".")
    table: Table = getattr(import_module(f"{__name__}.{module}"), function)(path, choose, stack)
    return table


def first_match(signatures: Mapping[bytes, str], start: bytes) -> str:
    return next((name for signature, name in signatures.items() if re.match(signature, start)), "")
