"""HDF5 as h5py and pandas write it. `pandas.read_hdf` would run any code pickled in the file."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers blosc and the other filters)
import numpy as np
import pandas as pd

from hepqml.data.formats import Chooser, NoEvents
from hepqml.data.formats.arrays import Block, array_table, block, block_table, native
from hepqml.data.formats.pickles import unpickle
from hepqml.data.table import Table, column_names
from hepqml.errors import InputError

CHUNK_CACHE = 64 << 20  # bytes: enough that no chunk is decompressed for two batches


class Verbatim(h5py.Dataset):
    """Slices of rows as they are stored. h5py cannot convert the booleans that PyTables writes."""

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        part = self.id.get_space()
        part.select_hyperslab((start, *[0] * (self.ndim - 1)), values.shape)
        self.id.read(h5py.h5s.create_simple(values.shape), part, values, self.id.get_type())
        return values


def sliceable(node: h5py.Dataset) -> h5py.Dataset:
    plain = not node.dtype.hasobject and node.dtype.itemsize == node.id.get_type().get_size()
    return Verbatim(node.id, readonly=True) if plain and node.dtype.kind in "uV" else node


def open_hdf5(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    file = stack.enter_context(h5py.File(path, "r", rdcc_nbytes=CHUNK_CACHE))
    arrays: dict[str, Any] = {}
    frames: dict[str, Callable[[], Table]] = {}

    def visit(key: str, node: Any) -> None:
        if key.startswith(tuple(f"{frame}/" for frame in frames)):
            return
        if isinstance(node, h5py.Dataset):
            arrays[key] = sliceable(node)
        elif "pandas_type" in node.attrs:
            frames[key] = partial(pandas_table, node, key)

    file.visititems(visit)
    return array_table("HDF5", arrays, choose, frames)


def pandas_table(group: h5py.Group, key: str) -> Table:
    kind = group.attrs["pandas_type"].decode()
    if kind == "frame_table":
        blocks, order = [table_block(group)], unpickle(group.attrs["non_index_axes"])[0][1]
    elif kind == "frame" and "axis0" in group:
        if "shape" in group["block0_values"].attrs:  # pandas stores a dummy for an empty array
            raise NoEvents(f"the frame {key} holds no events")
        blocks = [fixed_block(group, f"block{i}") for i in range(group.attrs["nblocks"])]
        order = fixed_names(group["axis0"])
    else:
        raise InputError(f"{key} is a pandas {kind}; expected a frame with one row of column names")
    table = block_table("HDF5 (pandas)", blocks, key=key)
    names = column_names(order)
    # The table format stores the levels of a MultiIndex as columns.
    levels = group.attrs.get("levels")
    index = column_names(unpickle(levels)) if isinstance(levels, bytes) else []
    return table.but(names=names, meta={name: name for name in index})


def fixed_names(node: h5py.Dataset) -> Any:
    return unpickle(node[0]) if node.dtype == object else node[:]


class Pickled:
    """A block of text. It is one pickle, which is opened only if one of its columns is wanted."""

    def __init__(self, node: h5py.Dataset, size: int):
        self.node, self.shape = node, (size,)

    @cached_property
    def values(self) -> np.ndarray:
        return np.asarray(unpickle(self.node[0]))

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.values[rows]


def fixed_block(group: h5py.Group, name: str) -> Block:
    array = sliceable(group[f"{name}_values"])
    names = column_names(fixed_names(group[f"{name}_items"]))
    kind = array.attrs.get("value_type", b"").decode()
    if array.dtype == object:
        index = group.get("axis1", group.get("axis1_label0"))
        array = Pickled(array, len(fixed_names(index) if index.dtype == object else index))
    return Block(array, restored(block(array, names), kind))


def table_block(group: h5py.Group) -> Block:
    array = sliceable(group["table"])
    columns: dict[str, Callable[[Any], Any]] = {}
    for field in array.dtype.names[1:]:  # the first is the index
        names = column_names(unpickle(array.attrs[f"{field}_kind"]))
        kind = array.attrs[f"{field}_dtype"].decode()
        categories = None
        if array.attrs.get(f"{field}_meta") == b"category":
            # pandas stores no categories for a column whose values are all missing.
            stored = group.get(f"meta/{field}/meta/table")
            categories = [] if stored is None else native(stored["values"])
        columns |= restored(block(array, names, field), kind, categories)
    return Block(array, columns)


def restored(stored: Block, kind: str, categories: Any = None) -> dict[str, Callable[[Any], Any]]:
    """pandas stores dates and categories as integers, which must not pass for numbers."""

    def restore(get: Callable[[Any], Any], rows: np.ndarray) -> Any:
        if categories is not None:
            return pd.Categorical.from_codes(get(rows), categories)
        unit = re.search(r"\[(\w+)", kind)
        return get(rows).astype(f"datetime64[{unit[1] if unit else 'ns'}]")

    if categories is None and not kind.startswith("datetime64"):
        return stored.columns
    return {name: partial(restore, get) for name, get in stored.columns.items()}
