"""Tables made of arrays: in memory, or in a NumPy or HDF5 file that is read in slices."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from posixpath import basename, commonprefix, dirname
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hepqml._support.threads import in_blocks
from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.data.formats.arrow import arrow_table
from hepqml.data.names import is_bookkeeping, words
from hepqml.data.table import ARRAY, Column, Table, column_names, positional
from hepqml.data.values import ak
from hepqml.errors import InputError

SPLITS = {"train", "val", "valid", "validation", "test"}
Arrays = Mapping[str, Any]  # by their keys in a file; each has a shape and can be sliced


def squeezed(rows: Any) -> Any:
    return rows.reshape(-1) if rows.ndim > 1 and rows.size == len(rows) else rows


class Stored(NamedTuple):
    """A column of an array. Columns of one array share each slice that is read."""

    name: object
    array: Any
    get: Callable[[Any], Any] = squeezed  # takes its values from a slice


def side_by_side(array: Any, names: Iterable[object], field: str | None = None) -> list[Stored]:
    """Return the columns of an array's flattened rows, or of one field of a structured array."""

    def get(position: int, rows: np.ndarray) -> np.ndarray:
        return (rows[field] if field else rows).reshape(len(rows), -1)[:, position]

    return [Stored(name, array, partial(get, i)) for i, name in enumerate(names)]


def sliced_table(format: str, stored: list[Stored], **details: Any) -> Table:
    names, size = column_names(c.name for c in stored), stored[0].array.shape[0] if stored else 0
    found, widths = dict(zip(names, stored, strict=True)), Counter(id(c.array) for c in stored)

    def read(wanted: list[str], step: int) -> Iterator[list[Any]]:
        arrays = {id(found[name].array): found[name].array for name in wanted}
        # A slice has every column of its array, and a view of it would keep them all in memory.
        width = sum(map(widths.__getitem__, arrays))
        few = 2 * len(wanted) < width and ARRAY.name not in wanted
        step = min(step, Table.step(width)) if few else step
        for start in range(0, size, step):
            rows = {key: array[start : start + step] for key, array in arrays.items()}
            views = [found[name].get(rows[id(found[name].array)]) for name in wanted]
            yield [view.copy() for view in views] if few else views

    raw = not any(getattr(column.array, "compression", None) for column in stored)
    columns = [Column(name, opaque=True) for name in names if name != ARRAY.name]
    return Table(format, columns, size, read, raw=raw, **details)


def mapped_rows(whole: Any, rows: slice) -> np.ndarray:
    """Return rows of a `numpy.memmap`. If all are wanted, the cores share the reading of them."""
    if len(part := np.asarray(whole[rows])) < len(whole):
        return part
    values = np.empty_like(part)

    def read(span: slice) -> None:  # this is faster than touching each page of the map
        with open(whole.filename, "rb") as file:  # noqa: PTH123
            file.seek(whole.offset + span.start)
            file.readinto(values.ravel("K").view(np.uint8)[span].data)

    in_blocks(read, values.nbytes, 1 << 23, cost=values.size)
    return values


def memory_table(source: Any) -> Table:
    """Return the table of a DataFrame, a NumPy array, an Awkward array or `Events`."""
    if isinstance(source, Events):
        extras = {"label": source.labels, "weight": source.weights}
        given = {name: values for name, values in extras.items() if values is not None}
        meta = source.meta.drop(columns=[*source.features, *extras], errors="ignore")
        frame = pd.concat([x.reset_index(drop=True) for x in (source.features, meta)], axis=1)
        roles: Any = {name: name in given and name for name in extras} | {"missing": False}
        table = memory_table(frame.assign(**given)).but(**roles)
        return table.but(features=column_names(source.features), meta=column_names(meta))
    if isinstance(source, pd.DataFrame):
        return sliced_table("DataFrame", [Stored(name, x.values) for name, x in source.items()])
    if not isinstance(source, np.ndarray) and source.fields:
        rows = ak.to_arrow_table(ak.to_packed(source), extensionarray=False)
        return arrow_table("Awkward", rows.schema, len(rows), lambda _, step: rows.to_batches(step))
    array = (source if isinstance(source, np.ndarray) else source.to_numpy()).view()
    array.flags.writeable = False  # so that the features are a copy
    return array_table("array", {"array": array}, "array")


def table_keys(arrays: Arrays) -> dict[str, str]:
    """Describe each table among a file's arrays: one array, or a group of columns of one length."""
    arrays = {key: a for key, a in arrays.items() if a.shape and not holds_names(key, a)}
    # A matrix beside padded particles is one of their lists, unless it is asked for by its key.
    keys = {key: "" for key, array in arrays.items() if array.shape[1:]}
    for group in dict.fromkeys(map(dirname, arrays)):
        members = {key: array for key, array in arrays.items() if dirname(key) == group}
        wide = {key: str(a.shape) for key, a in members.items() if not is_column(key, arrays)}
        if not wide and len({array.shape[0] for array in members.values()}) == 1:
            names = list(map(basename, members))
            only_extras = len(members) < len(arrays) and all(map(is_extra, names))
            keys[group] = "" if only_extras else f"(columns {', '.join(names[:4])})"
        else:
            keys |= wide or {key: str(array.shape) for key, array in members.items()}
    return keys


def array_table(format: str, arrays: Arrays, key: str) -> Table:
    """Return the table at one of the `table_keys`.

    Columns that lie beside an array of features, as y does beside X, are never features.
    """
    group = dirname(key) if key in arrays else key
    others = [name for name, a in arrays.items() if a.shape and not holds_names(name, a)]
    array = arrays[key if key in arrays else next(n for n in others if dirname(n) == group)]
    nearest = {  # of two columns with one name, the one in the deeper group
        basename(name): arrays[name]
        for name in sorted(others, key=lambda name: name.count("/"))
        if belongs(name, key, group) and is_column(name, arrays)
        if arrays[name].shape[:1] == array.shape[:1]
    }
    beside = [Stored(name, column) for name, column in nearest.items()]
    if key not in arrays:
        return sliced_table(format, beside, key=key)
    if not array.shape or 0 in array.shape[1:]:
        raise InputError(f"the array of shape {array.shape} has no columns")

    headings = [x for name, x in getattr(array, "attrs", {}).items() if holds_names(name, x)]
    # HLF takes HLF_Names before Particles_Names.
    for name in sorted(arrays, key=lambda name: -len(commonprefix([name, key]))):
        if holds_names(name, arrays[name]) and dirname(name) == group:
            headings += [] if "class" in basename(name).lower() else [arrays[name][:]]
    # The files of hls4ml list one name too many for the quantities of a particle.
    last = array.shape[2] if len(array.shape) == 3 else 0
    quantities = next((column_names(x[:last]) for x in headings if 0 <= len(x) - last < 2), [])
    meta = column_names(nearest)
    details = {"key": key, "shape": array.shape[1:], "quantities": quantities, "meta": meta}
    table = sliced_table(format, [*own_columns(array, headings), *beside], **details)
    if unused := [name for name in meta if not is_extra(name)]:
        table = table.but(f"These are not features, as they lie beside {key}: {listed(unused)}.")
    return table.but(label="y") if "y" in meta else table


def own_columns(array: Any, headings: list[Any]) -> list[Stored]:
    if not array.dtype.names:
        width = math.prod(array.shape[1:])
        names = next((names for names in headings if len(names) == width), positional(width))
        return [*side_by_side(array, names), Stored(ARRAY.name, array, np.asanyarray)]
    if len(array.shape) > 1:  # a list of records for each event
        return [Stored(field, array, itemgetter(field)) for field in array.dtype.names]
    columns = []
    for field in array.dtype.names:
        names = [f"{field}[{i}]" for i in range(math.prod(array.dtype[field].shape))]
        columns += side_by_side(array, [field] if len(names) == 1 else names, field)
    return columns


def is_column(key: str, arrays: Arrays) -> bool:
    """One-hot labels, variations of a weight and padded particles are lists, and never a table."""
    listing = re.fullmatch(r"(?i)y|labels?|[a-z]*_?weights?", basename(key))
    momenta = (k for k in arrays if k.endswith(("pt", "px")) and arrays[k].shape[1:] > (1,))
    stems = (k[:-2] for k in momenta if dirname(k) == dirname(key))
    particles = (f"{stem}eta" in arrays or f"{stem}py" in arrays for stem in stems)
    flat = math.prod(arrays[key].shape[1:]) == 1
    return bool(listing or flat or any(particles)) and not arrays[key].dtype.names


def is_extra(name: str) -> bool:
    return name.lower() == "y" or is_bookkeeping(name)


def belongs(name: str, key: str, group: str) -> bool:
    """Whether a column goes with the table at a key, which lies in this group.

    From the groups above it, only labels, weights and other bookkeeping do. y_train does not go
    with X_test.
    """
    own, other = (SPLITS.intersection(words(path).split("_")) for path in (key, name))
    above = f"{group}/".startswith(f"{dirname(name)}/".lstrip("/"))
    near = dirname(name) == group or (above and is_extra(basename(name)))
    return near and name != key and not (own and other and own.isdisjoint(other))


def holds_names(key: str, array: Any) -> bool:
    """Whether an array lists the names of another's columns."""
    named = re.search(r"(?i)(names|classes|columns|features)$", key)
    return bool(named and len(getattr(array, "shape", ())) == 1 and array.dtype.kind in "SUO")
