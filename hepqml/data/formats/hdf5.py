"""HDF5 as h5py and pandas write it. `pandas.read_hdf` would run any code pickled in the file."""

import re
from functools import cache, partial
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (registers blosc and the other filters)
import numpy as np
import pandas as pd

from hepqml.data.formats import File, arrays
from hepqml.data.formats.arrays import Stored, array_table, side_by_side, table_keys
from hepqml.data.formats.pickles import unpickle
from hepqml.data.table import NoEvents, Table, column_names
from hepqml.data.values import plain
from hepqml.errors import InputError

CHUNK_CACHE = 64 << 20  # bytes: enough that no chunk is decompressed for two batches


class Dataset(h5py.Dataset):
    """Gives slices of rows as they are stored, wherever NumPy has a type for them."""

    def __getitem__(self, rows: Any) -> np.ndarray:
        kind, offset, dtype = self.id.get_type(), self.id.get_offset(), self.dtype
        if offset and dtype.kind == "f" and kind == h5py.h5t.py_create(dtype):
            whole = np.memmap(self.file.filename, dtype, "r", offset, self.shape)
            return arrays.mapped_rows(whole, rows)
        if dtype.kind not in "uV" or dtype.hasobject or dtype.itemsize != kind.get_size():
            return super().__getitem__(rows)
        # h5py cannot convert the booleans that PyTables writes.
        start, stop, _ = rows.indices(len(self))
        values, part = np.empty((stop - start, *self.shape[1:]), dtype), self.id.get_space()
        part.select_hyperslab((start, *[0] * (self.ndim - 1)), values.shape)
        self.id.read(h5py.h5s.create_simple(values.shape), part, values, kind)
        return values


def open_hdf5(file: File) -> Table:
    root = file.enter_context(h5py.File(file.path, "r", rdcc_nbytes=CHUNK_CACHE))
    nodes: dict[str, Any] = {}
    root.visititems(nodes.__setitem__)
    frames = tuple(f"{key}/" for key, node in nodes.items() if "pandas_type" in node.attrs)
    nodes = {key: node for key, node in nodes.items() if not key.startswith(frames)}
    found = {key: Dataset(node.id) for key, node in nodes.items() if isinstance(node, h5py.Dataset)}
    key = file.choose({k: "(pandas)" for k in nodes if f"{k}/" in frames} | table_keys(found))
    return pandas_table(root[key], key) if f"{key}/" in frames else array_table("HDF5", found, key)


def pandas_table(group: h5py.Group, key: str) -> Table:
    kind = group.attrs["pandas_type"].decode()
    if kind == "frame_table":
        stored, order = table_columns(group), unpickle(group.attrs["non_index_axes"])[0][1]
    elif kind == "frame" and "axis0" in group:
        if "shape" in group["block0_values"].attrs:  # pandas stores a dummy for an empty array
            raise NoEvents(f"the frame {key} holds no events")
        stored = [c for i in range(group.attrs["nblocks"]) for c in fixed_columns(group, i)]
        order = fixed_names(group["axis0"])
    else:
        raise InputError(f"{key} is a pandas {kind}; expected a frame with one row of column names")
    # The table format stores the levels of a MultiIndex as columns.
    levels = group.attrs.get("levels")
    index = column_names(unpickle(levels)) if isinstance(levels, bytes) else []
    table = arrays.sliced_table("HDF5 (pandas)", stored, key=key, meta=index)
    return table.but(columns=[table.names[name] for name in column_names(order)])


def fixed_names(node: h5py.Dataset) -> Any:
    return unpickle(node[0]) if node.dtype == object else node[:]


def fixed_columns(group: h5py.Group, i: int) -> list[Stored]:
    node, names = Dataset(group[f"block{i}_values"].id), fixed_names(group[f"block{i}_items"])
    if node.dtype != object:
        return [restored(c, node.attrs.get("value_type", b"")) for c in side_by_side(node, names)]
    # A block of text is one pickle, which is opened only if one of its columns is wanted.
    index = group.get("axis1", group.get("axis1_label0"))
    rows = np.arange(len(fixed_names(index) if index.dtype == object else index))
    text = cache(lambda: np.asarray(unpickle(node[0])).reshape(len(rows), -1))
    return [Stored(n, rows, partial(lambda k, x: text()[x, k], k)) for k, n in enumerate(names)]


def table_columns(group: h5py.Group) -> list[Stored]:
    array, columns = Dataset(group["table"].id), []
    for field in array.dtype.names[1:]:  # the first is the index
        categories = None
        if array.attrs.get(f"{field}_meta") == b"category":
            # pandas stores no categories for a column whose values are all missing.
            stored = group.get(f"meta/{field}/meta/table")
            categories = [] if stored is None else plain(stored["values"])
        own = side_by_side(array, unpickle(array.attrs[f"{field}_kind"]), field)
        columns += [restored(column, array.attrs[f"{field}_dtype"], categories) for column in own]
    return columns


def restored(column: Stored, kind: bytes, categories: Any = None) -> Stored:
    """pandas stores dates and categories as integers, which must not pass for numbers."""
    if categories is not None:
        return column._replace(get=lambda x: pd.Categorical.from_codes(column.get(x), categories))
    if date := re.match(r"datetime64\[?(\w*)", kind.decode()):
        return column._replace(get=lambda x: column.get(x).astype(f"M8[{date[1] or 'ns'}]"))
    return column
