"""What a user may give as a source, resolved into files in a stable order."""

import glob
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.data.sample_file import shipped_samples
from hepqml.data.values import CLASSES
from hepqml.errors import InputError

SHARES = ("cross_section", "fraction")


class Item(NamedTuple):
    content: Path | pd.DataFrame | Events
    file: str  # as the user wrote it
    name: str  # with no folder


@dataclass(frozen=True)
class Part:
    """One entry of a list. In a mixture it is one process, in however many files."""

    items: list[Item]
    label: int | None = None
    cross_section: float | None = None
    fraction: float | None = None


def resolve(source: Any) -> list[Part]:
    entries = source if isinstance(source, list | tuple) else [source]
    parts = [part(entry) if isinstance(entry, Mapping) else Part(items(entry)) for entry in entries]
    if not parts or not all(p.items for p in parts):
        raise InputError("the list of sources is empty")
    if len({(p.cross_section is None, p.fraction is None) for p in parts}) > 1:
        raise InputError("give every entry of a mixture a cross_section, or every one a fraction")
    seen = set()
    for path in (item.content for p in parts for item in p.items if isinstance(item.content, Path)):
        if path.resolve() in seen:
            raise InputError(f"{path} is listed twice, which would repeat its events")
        seen.add(path.resolve())
    return parts


def part(entry: Mapping[str, Any]) -> Part:
    if (
        "path" not in entry
        or entry.keys() - {"path", "label", *SHARES}
        or entry.keys() >= {*SHARES}
    ):
        raise InputError(
            "an entry of a mixture has a path, and may have a label and either a cross_section or "
            f"a fraction; found {listed(entry)}"
        )
    found = items(entry["path"])
    where = listed(item.file for item in found)
    label = entry.get("label")
    if label is not None and (label := CLASSES.get(str(label).lower().removesuffix(".0"))) is None:
        raise InputError(f"{where}: its label must be 0 or 1, not {entry['label']!r}")
    shares = {}
    for name in entry.keys() & SHARES:
        try:
            shares[name] = float(entry[name])  # YAML reads 1e5 as text
        except (TypeError, ValueError):
            shares[name] = math.nan
        if not 0 < shares[name] < math.inf:
            raise InputError(f"{where}: its {name} must be a positive number, not {entry[name]!r}")
    return Part(found, label, **shares)


def items(source: Any) -> list[Item]:
    if isinstance(source, list | tuple):
        return [item for one in source for item in items(one)]
    if isinstance(source, pd.DataFrame | Events):
        return [Item(source, type(source).__name__, type(source).__name__)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "a source is a shipped sample's name, a path, a glob, a DataFrame or a list of them, "
            f"not {type(source).__name__}"
        )
    shipped = shipped_samples()
    if isinstance(source, str) and source in shipped:
        return [Item(shipped[source], source, source)]
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(
            f"{source} is a folder; name its files with a glob, such as {path / '*.h5'}"
        )
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if files := sorted(match for match in matches if match.is_file()):
        return [Item(file, str(file), file.name) for file in files]
    hint = f"; the shipped samples are {', '.join(shipped)}" if str(source).isidentifier() else ""
    raise InputError(f"{source}: no such file{hint}")
