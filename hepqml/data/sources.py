"""What a user may give as a source, resolved into files that each have their options."""

import glob
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.data.sample_file import shipped_samples
from hepqml.data.table import Choice, column_names
from hepqml.data.values import CLASSES
from hepqml.errors import InputError

SHARES = ("cross_section", "fraction")
OWN_OPTIONS = ("key", "layout", "label", "weight", "columns", "missing")
ENTRY_KEYS = ("path", "name", *OWN_OPTIONS, "cut", "define", *SHARES)


@dataclass
class Options:
    """How to read a file. Most are the parameters of `load_events`."""

    label: Choice = None
    weight: Choice = None
    columns: Sequence[str] | None = None
    cut: str | None = None
    key: str | None = None
    layout: str | None = None
    define: Any = None
    missing: Any = None
    meta: Sequence[str] = ()
    only_label: int | None = None
    images: bool = False
    skip_lists: bool = False  # leave out, with a note, the columns that hold lists
    # Only an entry of a list sets these.
    own_cut: str | None = None
    own_label: int | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.columns is not None:
            self.columns = column_names(
                self.columns if is_list_like(self.columns) else [self.columns]
            )
            if not self.columns:
                raise InputError("columns is empty; None takes every feature")
        if self.only_label not in (None, 0, 1):
            raise InputError(f"only_label must be 0 or 1, not {self.only_label!r}")
        self.meta = [self.meta] if isinstance(self.meta, str) else list(self.meta or ())
        self.define = definitions(self.define)


def definitions(define: Any) -> list[tuple[str, Any]]:
    """Return pairs of a name and an expression, from a dictionary or from texts `name = ...`."""
    items = define.items() if isinstance(define, Mapping) else define or []
    pairs = []
    for item in items if is_list_like(items) else [items]:
        name, *rest = item if isinstance(item, tuple) else str(item).split("=", 1)
        if not rest or not str(name).strip():
            raise InputError(
                f"define takes a name and an expression, as in ht=pt1+pt2, not {item!r}"
            )
        pairs.append((str(name).strip(), rest[0]))
    return pairs


class Item(NamedTuple):
    """One table to read."""

    content: Any  # a Path, Events, or a DataFrame or an array in memory
    file: str  # as the user wrote it
    name: str  # with no folder
    options: Options


@dataclass(frozen=True)
class Part:
    """One entry of a list. In a mixture it is one process, in however many files."""

    items: list[Item]
    cross_section: float | None = None
    fraction: float | None = None


def resolve(source: Any, options: Options) -> list[Part]:
    parts = [part(entry, options) for entry in entries(source)]
    if not parts:
        raise InputError("the list of sources is empty")
    if len({(p.cross_section is None, p.fraction is None) for p in parts}) > 1:
        raise InputError("give every entry of a mixture a cross_section, or every one a fraction")
    seen = set()
    for item in (item for p in parts for item in p.items if isinstance(item.content, Path)):
        if (same := (item.content.resolve(), item.options.key, item.options.own_cut)) in seen:
            raise InputError(f"{item.file} is listed twice, which would repeat its events")
        seen.add(same)
    return parts


def files(source: Any) -> list[Path]:
    """Return the path of each file of a source."""
    contents = (item.content for p in resolve(source, Options()) for item in p.items)
    return list(dict.fromkeys(content for content in contents if isinstance(content, Path)))


def name_of(source: Any) -> str:
    """Return a short name for a source: that of its entry, or of its first file and its tree."""
    names = []
    for item in (item for p in resolve(source, Options()) for item in p.items):
        origins = item.content.origins if isinstance(item.content, Events) else ()
        stems = [Path(re.split("[/:]", origin.name)[0]).stem for origin in origins or [item]]
        tree = f":{item.options.key}" * bool(item.options.key and item.options.key != "/")
        names += [item.options.name] if item.options.name else [stem + tree for stem in stems]
    first, *others = dict.fromkeys(names)
    return f"{first} and {len(others)} more" if others else first


def entries(source: Any) -> list[Any]:
    """Flatten a list of sources. On the command line, an entry or a list is text in YAML."""
    if isinstance(source, str) and source.startswith(("{", "[")) and source.endswith(("}", "]")):
        from yaml import YAMLError

        from hepqml._support.strict_yaml import read_yaml

        try:
            source = read_yaml(source)
        except YAMLError:
            raise InputError(
                f"{source} is not valid YAML. Put quotes around each value that has brackets, "
                "commas or a leading *, as in {path: '*.root', weight: 'w[0]'}"
            ) from None
    if isinstance(source, list | tuple):
        return [entry for one in source for entry in entries(one)]
    return [source]


def part(entry: Any, options: Options) -> Part:
    if not isinstance(entry, Mapping):
        return Part(items(entry, options))
    if "path" not in entry or entry.keys() - ENTRY_KEYS or entry.keys() >= {*SHARES}:
        raise InputError(
            f"an entry of a list has a path, and may have {', '.join(ENTRY_KEYS[1:-2])}, and "
            f"either a cross_section or a fraction; found {listed(entry, 12)}"
        )
    own = {name: entry[name] for name in OWN_OPTIONS if entry.get(name) is not None}
    # In an entry, a number is the label or weight of every event, and not a column's position.
    if (label := CLASSES.get(str(own.get("label")).lower().removesuffix(".0"))) is not None:
        del own["label"]
    elif isinstance(own.get("label"), Real):
        raise InputError(f"the label of an entry must be 0 or 1, not {own['label']!r}")
    if isinstance(own.get("weight"), Real) and own["weight"] is not False:
        own["weight"] = str(float(own["weight"]))
    own |= {"define": definitions(entry.get("define")) + options.define, "own_label": label}
    own |= {"own_cut": entry.get("cut"), "name": entry.get("name") and str(entry["name"])}
    found = [
        item for path in entries(entry["path"]) for item in items(path, replace(options, **own))
    ]
    if not found:
        raise InputError("the list of paths in an entry is empty")
    shares = {}
    for name in entry.keys() & SHARES:
        try:
            shares[name] = float(entry[name])  # YAML reads 1e5 as text
        except (TypeError, ValueError):
            shares[name] = math.nan
        if not 0 < shares[name] < math.inf:
            raise InputError(
                f"{found[0].file}: its {name} must be a positive number, not {entry[name]!r}"
            )
    return Part(found, **shares)


def items(source: Any, options: Options) -> list[Item]:
    kind = type(source)
    if isinstance(source, pd.DataFrame | Events | np.ndarray) or "awkward" in kind.__module__:
        return [Item(source, kind.__name__, options.name or kind.__name__, options)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "a source is a shipped sample's name, a path, a glob, a DataFrame, an array or a list "
            f"of them, not {kind.__name__}"
        )
    shipped = shipped_samples()
    if isinstance(source, str) and source in shipped:
        return [Item(shipped[source], source, options.name or source, options)]
    found = matching(source)
    pattern, colon, key = str(source).rpartition(":")
    if not found and pattern and (found := matching(pattern)):
        options = replace(options, key=key)
    else:
        colon = key = ""
    if not found:
        hint = f"; the shipped samples are {', '.join(shipped)}" * str(source).isidentifier()
        raise InputError(f"{source}: no such file{hint}")
    # The files of a data set often have one name, and differ in their folders.
    folder = Path(source).expanduser()
    names = (f.relative_to(folder.parent) if folder.is_dir() else f.name for f in found)
    return [
        Item(file, f"{file}{colon}{key}", options.name or f"{name}{colon}{key}", options)
        for file, name in zip(found, names, strict=True)
    ]


def matching(pattern: str | os.PathLike[str]) -> list[Path]:
    """Return the files that a path or a glob names. A folder is a Parquet data set."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        inside = [file for file in sorted(path.rglob("[!._]*")) if file.is_file()]
        if parquet := [file for file in inside if file.suffix in (".parquet", ".parq", ".pq")]:
            return parquet
        example = inside[0].with_name(f"*{inside[0].suffix}") if inside else path / "*.root"
        raise InputError(f"{pattern} is a folder; name its files with a glob, such as '{example}'")
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return sorted(match for match in matches if match.is_file())
