"""Formats turn bytes into columns. A file's first bytes tell its format, whatever its extension."""

import bz2
import gzip
import io
import json
import lzma
import re
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pyarrow as pa

from hepqml._support.validation import listed
from hepqml.data.formats.pickles import refusal
from hepqml.data.hints import hint
from hepqml.data.table import NoEvents, Table
from hepqml.errors import InputError

# How a file starts, and the module and function that open it. Each loads on first use.
BINARY = {
    rb"PAR1": "arrow.open_parquet",
    rb"ARROW1": "arrow.open_feather",
    rb"\x89HDF": "hdf5.open_hdf5",
    rb"root\0": "root.open_root",
    rb"\x93NUMPY|PK\x03\x04[\s\S]{26}[^\0]+?\.npy": "npy.open_numpy",
}
LHCO = r"([ \t]*(#.*)?\n)*\s*0[ \t]+\d+[ \t]+\d+\s*\n\s*1[ \t]+[0-6]([ \t]+\S+){7}"
DARK_MACHINES = r"(?s)[^\n;]*(;[^\n;]*){4}.*?; *([jbg]|[em][-+])(, *[-+.\deE]+){4}"
TEXT = {  # these may be compressed
    r"\s*(<[?!][^>]*>\s*)*<LesHouchesEvents": "records.open_lhe",
    r"\s*HepMC::": "records.open_hepmc",
    LHCO: "records.open_lhco",
    DARK_MACHINES: "records.open_dark_machines",
    r"": "text.open_text",
}
# The key or tree to take in a file that has several, in the files that layouts know.
USUAL_KEYS = ("Delphes", "Events", "HLF", "latent_space.*", "Particles", "", ".*")
HEAD = 1 << 17  # characters


def only_member(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"expected one table in the archive, but it holds {listed(names)}")
        return archive.open(names[0])


def zstd_stream(path: Path) -> IO[bytes]:
    return io.BufferedReader(pa.input_stream(path, "zstd"))


GZIP, ZIP = b"\x1f\x8b", b"PK\3\4"
UNPACKERS: dict[bytes, Any] = {GZIP: gzip.open, ZIP: only_member, b"BZh": bz2.open}
UNPACKERS |= {b"\xfd7zXZ": lzma.open, b"\x28\xb5\x2f\xfd": zstd_stream}


class File(ExitStack):
    """A file that is being read. It closes whatever a format opens for it."""

    def __init__(self, path: Path, key: str | None):
        super().__init__()
        self.path, self.key, self.start = path, key, self.enter_context(path.open("rb")).read(256)
        self.packing = next(filter(self.start.startswith, UNPACKERS), b"")

    def bytes(self) -> Any:
        """Open the file from its start, unpacked if it is compressed."""
        stream = UNPACKERS[self.packing](self.path) if self.packing else self.path.open("rb")
        return self.enter_context(stream)

    def text(self) -> io.TextIOWrapper:
        """Open the file as UTF-8, or as what its byte-order mark says."""
        encoding = json.detect_encoding((stream := self.bytes()).peek(3)[:3])
        return self.enter_context(io.TextIOWrapper(stream, encoding, errors="replace"))

    def table(self) -> Table:
        if not (opener := first_match(BINARY, self.start)):
            if re.match(rb"\x80[\x02-\x05]", self.bytes().read(2)):
                raise refusal(self.path, f"pd.DataFrame(pd.read_pickle({str(self.path)!r}))")
            if not (start := self.text().read(HEAD)):
                raise NoEvents("the file is empty")
            opener = first_match(TEXT, start)
        module, function = opener.split(".")
        return getattr(import_module(f"{__name__}.{module}"), function)(self)

    def choose(self, keys: Mapping[str, str]) -> str:
        """Return the key to read. One without a description is read only on request."""
        if self.key is not None and (wanted := str(self.key).strip("/")) in keys:
            return wanted
        if not (offered := [name for name in keys if keys[name]]):
            raise InputError("it holds no table")
        for pattern in USUAL_KEYS if self.key is None else ():
            if len(matching := [name for name in offered if re.fullmatch(pattern, name)]) == 1:
                return matching[0]
        fault = "it holds several tables" if self.key is None else f"there is no key {self.key}"
        found, first = (f"{name or '/'} {keys[name]}" for name in offered), offered[0] or "/"
        raise InputError(
            f"{fault}; its keys are {listed(found, 12)}. Choose one as in '{self.path}:{first}', "
            f"or with {hint('key', first)}"
        )


def first_match(signatures: Mapping[Any, str], start: Any) -> str:
    return next((name for signature, name in signatures.items() if re.match(signature, start)), "")
