"""Tables made of arrays: in memory, or in a NumPy or HDF5 file that is read in slices."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import PurePosixPath
from posixpath import basename, commonprefix, dirname
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hepqml._support.validation import listed
from hepqml.data.formats import Chooser
from hepqml.data.formats.arrow import arrow_table
from hepqml.data.names import is_bookkeeping, words
from hepqml.data.table import ARRAY, BATCH_CELLS, ROW, Batch, Table, column_names, positional
from hepqml.data.values import unmasked
from hepqml.errors import InputError

SPLITS = {"train", "val", "valid", "validation", "test"}


class Block(NamedTuple):
    """An array that is sliced once for all of its columns."""

    array: Any
    columns: dict[str, Callable[[Any], Any]]  # each takes its values from a slice


def block(array: Any, names: Sequence[str], field: str | None = None) -> Block:
    """Columns from the flattened rows of an array, or of one field of a structured array."""

    def getter(position: int) -> Callable[[np.ndarray], np.ndarray]:
        return lambda rows: (rows[field] if field else rows).reshape(len(rows), -1)[:, position]

    return Block(array, {name: getter(i) for i, name in enumerate(names)})


def block_table(format: str, blocks: Sequence[Block], **details: Any) -> Table:
    size = blocks[0].array.shape[0] if blocks else 0

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        wanted = [(b, [name for name in names if name in b.columns]) for b in blocks]
        # A slice has every column of its array, wanted or not.
        widest = max((len(b.columns) for b, used in wanted if used), default=1)
        if widest > 2 * len(names):
            step = min(step, max(1, BATCH_CELLS // widest))
        for start in range(0, size, step):
            batch: Batch = {ROW: np.arange(start, min(start + step, size))}
            for (array, columns), used in wanted:
                rows = array[start : start + step] if used else None
                for name in used:
                    values = native(columns[name](rows))
                    # A view would keep the unwanted columns in memory.
                    batch[name] = values.copy() if 2 * len(used) < len(columns) else values
            yield batch

    names = column_names(name for b in blocks for name in b.columns if name != ARRAY)
    raw = not any(getattr(b.array, "compression", None) for b in blocks)
    return Table(format, names, size, read, raw=raw, **details)


def native(values: Any) -> Any:
    """Return text for bytes, NaN for what is masked, and this machine's byte order."""
    if not isinstance(values, np.ndarray):
        return values
    values = unmasked(values) if np.ma.isMaskedArray(values) else values
    if values.dtype.kind in "SO" and len(values) and isinstance(values[0], bytes):
        return np.char.decode(values.astype(bytes), errors="replace")
    kind = values.dtype.newbyteorder("=")  # FastJet needs it spelt so, even where "<" is the same
    return values if kind.byteorder == "|" else values.astype(kind, copy=False).view(kind)


def memory_table(source: Any) -> Table:
    """Return the table of a DataFrame, a NumPy array or an Awkward array."""
    if not isinstance(source, pd.DataFrame | np.ndarray) and source.fields:
        import awkward as ak

        rows = ak.to_arrow_table(ak.to_packed(source), extensionarray=False)
        return arrow_table("Awkward", rows.schema, len(rows), lambda _, step: rows.to_batches(step))
    if not isinstance(source, pd.DataFrame):
        array = (source if isinstance(source, np.ndarray) else source.to_numpy()).view()
        array.flags.writeable = False  # so that the features are a copy
        return array_table("array", {"array": array}, lambda keys: next(iter(keys)), {})
    blocks = []
    for name, (_, series) in zip(column_names(source.columns), source.items(), strict=True):
        values = series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
        if series.dtype.kind in "biuf" and not isinstance(values, np.ndarray):
            numbers = series.to_numpy(series.dtype.numpy_dtype, na_value=False)
            values = np.ma.array(numbers, mask=series.isna())
        blocks.append(Block(values, {name: itemgetter(slice(None))}))
    return block_table("DataFrame", blocks)


def array_table(
    format: str,
    arrays: Mapping[str, Any],
    choose: Chooser,
    frames: Mapping[str, Callable[[], Table]],
) -> Table:
    """The table at a key of a file: a frame, an array, or a group of columns of equal length.

    Columns that lie beside an array of features, as y does beside X, are never features.
    """
    arrays = {key: array for key, array in arrays.items() if array.shape}
    headings = {key: arrays.pop(key) for key in list(arrays) if holds_names(key, arrays[key])}
    keys = dict.fromkeys(frames, "(pandas)")
    # Arrays such as part_pt, part_eta and part_phi are padded lists of particles, and one table.
    padded = {dirname(k) for k in arrays if {f"{k[:-2]}eta", f"{k[:-2]}py"} & arrays.keys() - {k}}

    def is_column(key: str, array: Any) -> bool:
        """One-hot labels and variations of a weight are a column of lists, never a table."""
        listing = re.fullmatch(r"(?i)y|labels?|[a-z]*_?weights?", basename(key))
        flat = math.prod(array.shape[1:]) == 1
        return bool(listing or flat or dirname(key) in padded) and not array.dtype.names

    for group in dict.fromkeys(map(dirname, arrays)):
        members = {key: array for key, array in arrays.items() if dirname(key) == group}
        wide = {key: str(a.shape) for key, a in members.items() if not is_column(key, a)}
        if not wide and len({array.shape[0] for array in members.values()}) == 1:
            names = list(map(basename, members))
            only_extras = len(members) < len(arrays) and all(map(is_extra, names))
            keys[group] = "" if only_extras else f"(columns {', '.join(names[:4])})"
        else:
            keys |= wide or {key: str(array.shape) for key, array in members.items()}
    key = choose(keys)
    if key in frames:
        return frames[key]()

    group = dirname(key) if key in arrays else key
    array = arrays.get(key, next(a for name, a in arrays.items() if dirname(name) == group))
    nearest = {  # of two columns with one name, the one in the deeper group
        basename(name): column
        for name, column in sorted(arrays.items(), key=lambda item: item[0].count("/"))
        if belongs(name, key, group) and is_column(name, column)
        if column.shape[0] == array.shape[0]
    }
    beside = [Block(a, dict.fromkeys(column_names([n]), squeezed)) for n, a in nearest.items()]
    if key not in arrays:
        return block_table(format, beside, key=key)
    meta = {name: name for b in beside for name in b.columns}
    near = [
        value for name, value in getattr(array, "attrs", {}).items() if holds_names(name, value)
    ]
    # HLF takes HLF_Names before Particles_Names.
    for name in sorted(headings, key=lambda name: -len(commonprefix([name, key]))):
        if dirname(name) == dirname(key) and "class" not in basename(name).lower():
            near.append(headings[name])
    main, quantities = Block(array, {}), []
    for field in array.dtype.names or [None]:
        width = math.prod(array.dtype[field].shape if field else array.shape[1:])
        if field and len(array.shape) > 1:  # a list of records for each event
            main.columns[field] = itemgetter(field)
        elif field:
            names = [field] if width == 1 else [f"{field}[{i}]" for i in range(width)]
            main.columns.update(block(array, column_names(names), field).columns)
        elif width:
            names = next((n[:] for n in near if n.shape == (width,)), positional(width))
            main = Block(array, block(array, column_names(names)).columns | {ARRAY: np.asanyarray})
    if not main.columns:
        raise InputError(f"the array of shape {array.shape} has no columns")
    if len(array.shape) == 3:  # the files of hls4ml list one name too many
        last = array.shape[2]
        quantities = next((column_names(n[:last]) for n in near if 0 <= n.shape[0] - last < 2), [])
    details = {"key": key, "shape": array.shape[1:], "quantities": quantities, "meta": meta}
    table = block_table(format, [main, *beside], **details)
    if unused := [name for name in meta if not is_extra(name)]:
        table = table.but(f"These are not features, as they lie beside {key}: {listed(unused)}.")
    return table.but(label="y") if "y" in meta else table


def is_extra(name: str) -> bool:
    return name.lower() == "y" or is_bookkeeping(name)


def belongs(name: str, key: str, group: str) -> bool:
    """Whether a column goes with the table at a key, which lies in this group.

    From the groups above it, only labels, weights and other bookkeeping do. y_train does not go
    with X_test.
    """
    own, other = (SPLITS.intersection(words(path).split("_")) for path in (key, name))
    above = PurePosixPath(group).is_relative_to(dirname(name))
    near = dirname(name) == group or (above and is_extra(basename(name)))
    return near and name != key and not (own and other and own.isdisjoint(other))


def squeezed(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(-1) if rows.size == len(rows) else rows


def holds_names(key: str, array: Any) -> bool:
    """Whether an array lists the names of another's columns."""
    named = re.search(r"(?i)(names|classes|columns|features)$", key)
    return bool(named and getattr(array, "ndim", 0) == 1 and array.dtype.kind in "SUO")
