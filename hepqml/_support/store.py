"""Folders for work in progress, named by a hash of the code, the data and the settings."""

import atexit
import hashlib
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import cloudpickle
import numpy as np
import psutil

from hepqml._support.files import cache_folder

KEEP_DAYS = 14


def open_store(work: object, parent: str | Path | None = None) -> Path:
    """The folder for this work, by default in the cache, from which long unused ones go."""
    usual, name = cache_folder() / "work", fingerprint((code(), work))
    folder = Path(parent or usual).expanduser() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.touch()
    except OSError:
        if parent:
            raise
        return open_store(work, scratch().name)  # a batch node's home is often read-only
    for other in () if parent else usual.glob("*"):
        with suppress(FileNotFoundError):  # another run was first
            if time.time() - other.stat().st_mtime > KEEP_DAYS * 86_400:
                shutil.rmtree(other)
    return folder


@cache
def scratch() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    return folder


class ByValue(cloudpickle.Pickler):
    def persistent_id(self, value: object) -> bytes | None:
        """A pickle tells whether equal strings are one object, which a restart may change."""
        return repr(value).encode() if isinstance(value, str | np.dtype) else None


def fingerprint(value: object) -> str:
    digest = hashlib.sha256()
    ByValue(SimpleNamespace(write=digest.update), protocol=4).dump(value)
    return digest.hexdigest()[:32]


def code() -> str:
    """A hash of hepqml's source, the user's own modules, and the installed libraries' versions."""
    sources = set(Path(__file__).parents[1].rglob("*.py"))
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not file.startswith((sys.prefix, sys.base_prefix)):
            sources.add(Path(file))
    libraries = sorted(path.name for entry in sys.path for path in Path(entry).glob("*.dist-info"))
    files, process = [path for path in sorted(sources) if path.is_file()], psutil.Process()
    # A file that changed after this process began may not be the code that it runs.
    edited = any(path.stat().st_mtime > process.create_time() for path in files)
    texts = [path.read_bytes() for path in files]
    return fingerprint(
        (sys.version, libraries, texts, edited and (process.pid, process.create_time()))
    )
