"""Stored results, found again by a hash of the work, its data and the code that does it.

Work that holds a function or a class of the user's is never stored. Such code can import a helper
or read a file in ways that nothing here can see, so a stored result might be out of date.
"""

import hashlib
import os
import pickle
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import psutil
from tqdm import tqdm

from hepqml._support.files import cache_folder, file_state, replacing
from hepqml._support.tasks import Result, in_parallel

KEEP_DAYS = 14
SUFFIX = ".hepqml-result"  # only files with this ending are ever deleted
PACKAGE = Path(__file__).parents[1]
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


@dataclass(frozen=True)
class Entry:
    """The place of one result. Without a path, nothing is stored and nothing is found."""

    path: Path | None

    def load(self) -> Any:
        """Return the stored value, or None if there is none or it is damaged."""
        if self.path:
            with suppress(OSError):
                content = self.path.read_bytes()
                if hashlib.sha256(content[32:]).digest() == content[:32]:
                    with suppress(OSError):
                        self.path.touch()
                    return pickle.loads(content[32:])
        return None

    def save(self, value: object) -> None:
        """Store the value. A full or read-only disk must not cost the run its result."""
        if self.path:
            content = cloudpickle.dumps(value)
            with suppress(OSError):
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with replacing(self.path) as scratch:
                    scratch.write_bytes(hashlib.sha256(content).digest() + content)

    def delete(self) -> None:
        if self.path:
            with suppress(OSError):
                self.path.unlink()


def entries(
    work: object, points: Iterable[object], folder: str | Path | None = None
) -> list[Entry]:
    """Return an entry for this work at each point, in `folder` or else in the cache."""
    if folder is None:
        prune(folder := cache_folder() / "work")
    shared = (installation(), fingerprint(work))
    keys = [fingerprint((shared, point)) if all(shared) else None for point in points]
    return [Entry(Path(folder).expanduser() / f"{key}{SUFFIX}" if key else None) for key in keys]


def entry(work: object, folder: str | Path | None = None) -> Entry:
    """Return the entry for one piece of work."""
    return entries(work, [()], folder)[0]


def stored(compute: Callable[[], Result]) -> Result:
    """Return `compute()`, from the store if it is there. The work has all the cores to itself."""
    place = entry(compute)
    if (result := place.load()) is None:
        place.save(result := compute())
    return result  # type: ignore[no-any-return]


def stored_map(function: Callable[[Any], Result], points: Iterable[Any]) -> list[Result]:
    """Return `function(point)` for each point. Missing ones run side by side, and are stored.

    `function` must get all that it uses from its point and its closure, for only those are hashed.
    """
    points = list(points)
    places = entries(function, points)
    results = [place.load() for place in places]
    missing = [number for number, result in enumerate(results) if result is None]
    tasks = [partial(lambda n, point: (n, function(point)), n, points[n]) for n in missing]
    finished = in_parallel(tasks, ordered=False) if tasks else iter(())
    for number, result in tqdm(finished, total=len(missing), delay=2, leave=False):
        results[number] = result
        places[number].save(result)
    return results


def prune(folder: Path) -> None:
    for path in folder.glob(f"*{SUFFIX}"):
        with suppress(OSError):  # another run may have been first
            if time.time() - path.stat().st_mtime > KEEP_DAYS * 86_400:
                path.unlink()


class Hasher(cloudpickle.Pickler):
    """Pickles work in order to hash it, and refuses work whose result the hash would not fix."""

    def persistent_id(self, value: object) -> bytes | None:
        match value:
            case str() | Path():
                # By value: a pickle tells whether equal strings are one object, which may vary.
                return repr((value, named_file(value))).encode()
            case np.dtype():
                return repr(value).encode()
            case FunctionType():
                require_installed(value.__globals__.get("__name__"))
            case type():
                require_installed(value.__module__)
            case ModuleType():
                require_installed(value.__name__)
        return None


def require_installed(module: object) -> None:
    """Raise unless the module belongs to hepqml, to Python or to an installed library."""
    top = str(module).partition(".")[0]
    file = Path(getattr(sys.modules.get(top), "__file__", None) or "")
    in_library = {"site-packages", "dist-packages"} & set(file.parts)
    in_python = top in sys.builtin_module_names or file.is_relative_to(STANDARD_LIBRARY)
    if top == "__main__" or not (top == "hepqml" or in_library or in_python):
        raise pickle.PicklingError(f"{module} is the user's own code")


def named_file(name: str | Path) -> tuple[int, int] | None:
    """Return the state of the file of this name, which a library's model may read."""
    with suppress(OSError, ValueError):
        if not Path(name).is_dir():
            return file_state(Path(name))
        # A plain word, such as "data", may only happen to name a folder.
        if isinstance(name, Path) or os.sep in name.strip(os.sep):
            raise pickle.PicklingError(f"anything in {name} may be read")
    return None


def fingerprint(value: object) -> str | None:
    """Return a hash of the value, or None if it holds the user's code or cannot be pickled."""
    digest = hashlib.sha256()
    file = SimpleNamespace(write=digest.update)
    try:
        Hasher(file, protocol=5, buffer_callback=lambda b: digest.update(b.raw())).dump(value)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError):
        return None
    return digest.hexdigest()[:32]


def installation() -> str | None:
    """Return a hash of hepqml and the installed libraries.

    It is None if they changed after this process began, which may then be running the old code.
    """
    own = [p for p in PACKAGE.rglob("*.*") if p.is_file() and "__pycache__" not in p.parts]
    libraries = {path for folder in sys.path for path in Path(folder).glob("*.dist-info")}
    states = [(str(path), path.stat().st_mtime_ns) for path in sorted({*own, *libraries})]
    if max(changed for _, changed in states) > psutil.Process().create_time() * 1e9:
        return None
    return hashlib.sha256(repr((sys.version, states)).encode()).hexdigest()
