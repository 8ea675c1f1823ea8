"""Parquet, which is also the format of simulated samples, and Feather."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hepqml.data.formats import File
from hepqml.data.sample_file import read_record
from hepqml.data.table import Column, Table, column_names
from hepqml.data.values import ak

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
Batches = Callable[[list[str], int], Iterable[pa.RecordBatch]]


def open_parquet(file: File) -> Table:
    options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
    stored = file.enter_context(pq.ParquetFile(file.path, **options))
    schema, size = stored.schema_arrow, stored.metadata.num_rows
    table = arrow_table("Parquet", schema, size, lambda c, n: stored.iter_batches(n, columns=c))
    if record := read_record(file.path):
        table = table.but(*filter(None, [record.get("stand_in")]), record=record, missing=False)
        return table.computed("label", lambda: record["label"]) if "label" in record else table
    # A partitioned data set keeps some of its columns in the names of its folders, as in year=2018.
    for folder in takewhile(lambda folder: "=" in folder.name, file.path.absolute().parents):
        name, text = map(unquote, folder.name.split("=", 1))
        if not table.has(name):
            value = int(text) if text.isdecimal() else np.nan if text == NULL_PARTITION else text
            table = table.extended(Column(name, partial(np.array, value), opaque=True))
            table.notes.append(f"The column {name} is read from the name of the file's folder.")
    return table


def open_feather(file: File) -> Table:
    source = file.enter_context(pa.OSFile(str(file.path)))
    schema = pa.ipc.open_file(source).schema

    def batches(names: list[str], step: int) -> Iterator[pa.RecordBatch]:
        fields = pa.ipc.IpcReadOptions(included_fields=list(map(schema.get_field_index, names)))
        stored = pa.ipc.open_file(source, options=fields)
        for rows in map(stored.get_batch, range(stored.num_record_batches)):
            yield from (rows.slice(start, step) for start in range(0, len(rows), step))

    return arrow_table("Feather", schema, None, batches)


def arrow_table(format: str, schema: pa.Schema, size: int | None, batches: Batches) -> Table:
    """Each field of a record becomes a column of its own, such as MET.pt."""
    found = [leaf for field in schema for leaf in leaves(field.type, [field.name])]
    names = column_names(".".join(path) for path, _, _ in found)
    paths = {name: path for name, (path, _, _) in zip(names, found, strict=True)}

    def read(wanted: list[str], step: int) -> Iterator[list[Any]]:
        for rows in batches(list(dict.fromkeys(paths[name][0] for name in wanted)), step):
            yield [from_arrow(rows[top], fields) for top, *fields in map(paths.__getitem__, wanted)]

    columns = [Column(n, None, (), *leaf[1:]) for n, leaf in zip(names, found, strict=True)]
    saved_index = (schema.pandas_metadata or {}).get("index_columns", [])
    return Table(format, columns, size, read, meta=[n for n in names if paths[n][0] in saved_index])


def leaves(kind: Any, path: list[str], depth: int = 0) -> list[tuple[list[str], int, bool]]:
    """Return the path to each column inside a type, its depth, and whether it may be text."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in leaves(field.type, [*path, field.name], depth)]
    if hasattr(kind, "value_field"):
        return leaves(kind.value_type, path, depth + 1)
    return [(path, depth, not (pa.types.is_integer(kind) or pa.types.is_floating(kind)))]


def from_arrow(values: pa.Array, fields: Sequence[str] = ()) -> Any:
    values = getattr(values, "storage", values)
    if pa.types.is_struct(values.type):
        return from_arrow(values.flatten()[values.type.get_field_index(fields[0])], fields[1:])
    if pa.types.is_integer(values.type) and values.null_count:
        return pd.arrays.ArrowExtensionArray(values)  # as floats, large ones would be rounded
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if not hasattr(values, "value_lengths"):
        return values.to_pandas().values
    regular = len(values.value_lengths().unique()) == 1 and not values.null_count
    if regular and pa.types.is_primitive(values.type.value_type):
        return values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), -1)
    return ak.from_arrow(values)[tuple(fields)]
