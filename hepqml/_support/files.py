"""Where hepqml keeps its own files, and how it writes files safely."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from platformdirs import user_cache_path

from hepqml.errors import InputError


def cache_folder() -> Path:
    """Return the folder for what can be made again."""
    return Path(os.environ.get("HEPQML_CACHE") or user_cache_path("hepqml")).expanduser()


def require_replaceable(path: Path, is_ours: Callable[[Path], object]) -> None:
    """Stop if writing to `path` would destroy something that hepqml did not write."""
    if path.exists() and (path.is_dir() or (path.stat().st_size and not is_ours(path))):
        raise InputError(
            f"{path} would be replaced, but hepqml did not write it, or it was edited since. "
            "Move that file, or send the output somewhere else"
        )


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: Path) -> tuple[int, int]:
    """Return what changes with a file's content, without reading it."""
    state = path.stat()
    return state.st_size, state.st_ctime_ns


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds, so none is half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


def as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
