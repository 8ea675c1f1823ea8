"""What a user may give as a source, resolved into files that each have their options."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from yaml import YAMLError

from hepqml._support.strict_yaml import read_yaml
from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.data.sample_file import shipped_samples
from hepqml.data.table import Choice, column_names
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
    cross_section: float = 0
    fraction: float = 0

    def __post_init__(self) -> None:
        self.columns = None if self.columns is None else column_names(several(self.columns))
        if self.columns == []:
            raise InputError("columns is empty; None takes every feature")
        if self.only_label not in (None, 0, 1):
            raise InputError(f"only_label must be 0 or 1, not {self.only_label!r}")
        self.meta, self.define = several(self.meta or ()), definitions(self.define)


def several(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def definitions(define: Any) -> list[tuple[str, Any]]:
    """Return pairs of a name and an expression, from a dictionary or from texts `name = ...`."""
    items = several(define.items() if isinstance(define, Mapping) else define or ())
    pairs = [item if isinstance(item, tuple) else str(item).split("=", 1) for item in items]
    if wrong := [pair for pair in pairs if len(pair) < 2 or not str(pair[0]).strip()]:
        raise InputError(f"define takes a name and an expression, as in ht=pt1+pt2, not {wrong[0]}")
    return [(str(name).strip(), text) for name, text in pairs]


class Item(NamedTuple):
    """One table to read."""

    path: Path | None
    content: Any  # if it is in memory: Events, a DataFrame or an array
    file: str  # as the user wrote it
    name: str  # with no folder
    options: Options


def resolve(source: Any, options: Options) -> list[list[Item]]:
    """Return the tables of each entry of a list. In a mixture, an entry is one process."""
    parts = []
    for entry in entries(source):
        given = entry if isinstance(entry, Mapping) else {"path": entry}
        own = own_options(given, options)
        parts.append([item for path in entries(given["path"]) for item in items(path, own)])
    if not parts or not all(parts):
        raise InputError("the list of sources is empty")
    if len({(not p[0].options.cross_section, not p[0].options.fraction) for p in parts}) > 1:
        raise InputError("give every entry of a mixture a cross_section, or every one a fraction")
    seen: dict[Any, Item] = {}
    for item in (item for part in parts for item in part):
        same = item.path and (item.path.resolve(), item.options.key, item.options.own_cut)
        if same and seen.setdefault(same, item) is not item:
            raise InputError(f"{item.file} is listed twice, which would repeat its events")
    return parts


def files(source: Any) -> list[Path]:
    """Return the path of each file of a source."""
    return list({item.path: 0 for part in resolve(source, Options()) for item in part if item.path})


def name_of(source: Any) -> str:
    """Return a short name for a source: that of its entry, or of its first file and its tree."""
    names = []
    for item in (item for part in resolve(source, Options()) for item in part):
        origins = item.content.origins if isinstance(item.content, Events) else ()
        stems = [Path(re.split("[/:]", origin.name)[0]).stem for origin in origins or [item]]
        tree = f":{item.options.key}" * bool(item.options.key and item.options.key != "/")
        names += [item.options.name] if item.options.name else [stem + tree for stem in stems]
    first, *others = dict.fromkeys(names)
    return f"{first} and {len(others)} more" if others else first


def entries(source: Any) -> list[Any]:
    """Flatten a list of sources. On the command line, an entry or a list is text in YAML."""
    if isinstance(source, str) and source.startswith(("{", "[")) and source.endswith(("}", "]")):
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


def own_options(entry: Mapping[str, Any], options: Options) -> Options:
    """Return the options of the whole source, changed by those of one entry."""
    if "path" not in entry or entry.keys() - ENTRY_KEYS or entry.keys() >= {*SHARES}:
        raise InputError(
            f"an entry of a list has a path, and may have {', '.join(ENTRY_KEYS[1:-2])}, and "
            f"either a cross_section or a fraction; found {listed(entry, 12)}"
        )
    own = {name: entry[name] for name in OWN_OPTIONS if entry.get(name) is not None}
    # In an entry, a number is the label or weight of every event, and not a column's position.
    label = 1 if own.get("label") is True else number(own.get("label"))
    if label is not None:
        if label not in (-1, 0, 1):
            raise InputError(f"the label of an entry must be 0 or 1, not {own['label']!r}")
        own |= {"label": options.label, "own_label": int(label == 1)}
    if (weight := number(own.get("weight"))) is not None:
        own["weight"] = str(weight)
    for name in entry.keys() & SHARES:
        own[name] = number(entry[name]) or 0
        if not 0 < own[name] < np.inf:
            raise InputError(f"the {name} must be a positive number, not {entry[name]!r}")
    own |= {"own_cut": entry.get("cut"), "name": entry.get("name") and str(entry["name"])}
    return replace(options, define=definitions(entry.get("define")) + options.define, **own)


def number(value: Any) -> float | None:
    """Return the number that a value or a text is. True and False are no numbers."""
    is_number = re.fullmatch(r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", str(value))
    return float(value) if is_number else None


def items(source: Any, options: Options) -> list[Item]:
    kind = type(source)
    if isinstance(source, pd.DataFrame | Events | np.ndarray) or "awkward" in kind.__module__:
        return [Item(None, source, kind.__name__, options.name or kind.__name__, options)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "a source is a shipped sample's name, a path, a glob, a DataFrame, an array or a list "
            f"of them, not {kind.__name__}"
        )
    shipped = shipped_samples()
    if isinstance(source, str) and source in shipped:
        return [Item(shipped[source], None, source, options.name or source, options)]
    found, tree = matching(source), ""
    pattern, _, key = str(source).rpartition(":")
    if not found and pattern:
        found, tree, options = matching(pattern), f":{key}", replace(options, key=key)
    if not found:
        hint = f"; the shipped samples are {', '.join(shipped)}" * str(source).isidentifier()
        raise InputError(f"{source}: no such file{hint}")
    # The files of a data set often have one name, and differ in their folders.
    folder = Path(source).expanduser()
    names = {f: str(f.relative_to(folder.parent if folder.is_dir() else f.parent)) for f in found}
    return [Item(f, None, f"{f}{tree}", options.name or names[f] + tree, options) for f in found]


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
