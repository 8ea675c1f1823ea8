"""Reading a file that may be compressed."""

import bz2
import gzip
import io
import json
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import pyarrow as pa

from hepqml._support.validation import listed
from hepqml.errors import InputError


def only_member(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"expected one table in the archive, but it holds {listed(names)}")
        return archive.open(names[0])


OPENERS: dict[bytes, tuple[str, Callable[[Path], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh": ("bzip2", bz2.open),
    b"\xfd7zXZ": ("xz", lzma.open),
    b"\x28\xb5\x2f\xfd": ("zstd", lambda path: io.BufferedReader(pa.input_stream(path, "zstd"))),
    b"PK\3\4": ("zip", only_member),
    b"": ("none", lambda path: path.open("rb")),
}


def compression(path: Path) -> tuple[str, Callable[[Path], Any]]:
    """Return the name of a file's compression, and the function that opens it."""
    with path.open("rb") as file:
        start = file.read(8)
    return next(opener for magic, opener in OPENERS.items() if start.startswith(magic))


def unpacked(path: Path) -> Any:
    return compression(path)[1](path)


def unpacked_text(path: Path) -> io.TextIOWrapper:
    """Open a file as UTF-8, or as what its byte-order mark says."""
    stream = unpacked(path)
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(3)[:3]), errors="replace")
