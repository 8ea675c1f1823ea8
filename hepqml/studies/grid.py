"""Running a study's grid side by side, with progress, and storing each point as it finishes."""

import hashlib
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from tqdm import tqdm

import hepqml
from hepqml.files import cache_folder, replacing
from hepqml.parallel import in_parallel

KEEP_DAYS = 14


def run_grid(point: Callable[..., pd.DataFrame], *axes: Iterable[Any]) -> pd.DataFrame:
    """The tables that `point` returns for each combination of the axes, in order.

    A stored table is found by a hash of the code, of its place on the axes, and of `point` with
    all the data and settings that it closes over. So `point` must depend on nothing else.
    """
    grid = list(product(*axes))
    folder = open_store(fingerprint((CODE_AT_IMPORT, code(), point)))
    paths = [folder / f"{fingerprint(at)}.pickle" for at in grid]
    tables = {path: pd.read_pickle(path) for path in paths if path.exists()}
    missing = {path: at for path, at in zip(paths, grid, strict=True) if path not in tables}

    tasks = [partial(lambda path, at: (path, point(*at)), *item) for item in missing.items()]
    finished = in_parallel(tasks, ordered=False)
    for path, table in tqdm(finished, total=len(grid), initial=len(tables), delay=2, leave=False):
        tables[path] = table
        with replacing(path) as scratch:
            table.to_pickle(scratch)
    return pd.concat([tables[path] for path in paths], ignore_index=True)


def open_store(name: str) -> Path:
    """One grid's folder. Those that have long gone unused are removed."""
    folder = cache_folder() / "grids" / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.touch()
    for other in folder.parent.iterdir():
        with suppress(FileNotFoundError):  # another run was first
            if time.time() - other.stat().st_mtime > KEEP_DAYS * 86_400:
                shutil.rmtree(other)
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
    sources = set(Path(hepqml.__file__).parent.rglob("*.py"))
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not file.startswith((sys.prefix, sys.base_prefix)):
            sources.add(Path(file))
    libraries = sorted(path.name for entry in sys.path for path in Path(entry).glob("*.dist-info"))
    texts = [path.read_bytes() for path in sorted(sources) if path.is_file()]
    return fingerprint((sys.version, libraries, texts))


# A file that is edited later is not the code that runs, so its new text alone must not be the key.
CODE_AT_IMPORT = code()
