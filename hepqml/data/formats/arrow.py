"""Parquet, which is also the format of simulated samples, and Feather."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hepqml.data.formats import Chooser
from hepqml.data.sample_file import read_record
from hepqml.data.table import ROW, Batch, Table, column_names
from hepqml.data.values import unmasked

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    file = stack.enter_context(
        pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
    )
    table = arrow_table(
        "Parquet",
        file.schema_arrow,
        file.metadata.num_rows,
        lambda names, step: file.iter_batches(step, columns=names),
    )
    if record := read_record(path):
        table = table.but(*filter(None, [record.get("stand_in")]), record=record)
        return table.computed("label", lambda: record["label"]) if "label" in record else table
    # A partitioned data set keeps some of its columns in the names of its folders, as in year=2018.
    for folder in takewhile(lambda name: "=" in name, (p.name for p in path.absolute().parents)):
        name, text = folder.split("=", 1)
        if not table.has(name):
            table = table.computed(name, partial(parsed, text))
            table = table.but(f"The column {name} is read from the name of the file's folder.")
    return table


def parsed(text: str) -> Any:
    """Return the value in the name of a partition's folder. Text may still be read as a number."""
    return int(text) if text.isdecimal() else np.nan if text == NULL_PARTITION else unquote(text)


def open_feather(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    source = stack.enter_context(pa.OSFile(str(path)))
    schema = pa.ipc.open_file(source).schema

    def batches(names: list[str], step: int) -> Iterator[pa.RecordBatch]:
        fields = pa.ipc.IpcReadOptions(included_fields=list(map(schema.get_field_index, names)))
        file = pa.ipc.open_file(source, options=fields)
        for rows in map(file.get_batch, range(file.num_record_batches)):
            yield from (rows.slice(start, step) for start in range(0, len(rows), step))

    return arrow_table("Feather", schema, None, batches)


def arrow_table(
    format: str,
    schema: pa.Schema,
    size: int | None,
    batches: Callable[[list[str], int], Iterable[pa.RecordBatch]],
) -> Table:
    """Each field of a record becomes a column of its own, such as MET.pt."""
    depths = {path: depth for field in schema for path, depth in leaves(field.type, (field.name,))}
    paths = dict(zip(column_names(map(".".join, depths)), depths, strict=True))

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        start = 0
        for rows in batches(list(dict.fromkeys(paths[name][0] for name in names)), step):
            batch = {name: from_arrow(rows[paths[name][0]], paths[name][1:]) for name in names}
            yield batch | {ROW: np.arange(start, start + len(rows))}
            start += len(rows)

    saved_index = (schema.pandas_metadata or {}).get("index_columns", [])
    meta = {name: name for name, path in paths.items() if path[0] in saved_index}
    lists = {name: depths[path] for name, path in paths.items() if depths[path]}
    return Table(format, list(paths), size, read, meta=meta, lists=lists)


def leaves(kind: Any, path: tuple[str, ...], depth: int = 0) -> list[tuple[tuple[str, ...], int]]:
    """Return the path to each column inside a type, with the number of lists around it."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in leaves(field.type, (*path, field.name), depth)]
    if hasattr(kind, "value_field"):
        return leaves(kind.value_type, path, depth + 1)
    return [(path, depth)]


def from_arrow(values: pa.Array, fields: Sequence[str] = ()) -> Any:
    values = getattr(values, "storage", values)
    if pa.types.is_integer(values.type) and values.null_count:
        mask = values.is_null().to_numpy(zero_copy_only=False)
        return unmasked(np.ma.array(values.fill_null(0).to_numpy(), mask=mask))
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_struct(values.type):
        return from_arrow(values.flatten()[values.type.get_field_index(fields[0])], fields[1:])
    if not hasattr(values, "value_lengths"):
        series = values.to_pandas()
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
    regular = len(values.value_lengths().unique()) == 1 and not values.null_count
    if regular and pa.types.is_primitive(values.type.value_type):
        return values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), -1)
    import awkward as ak

    return ak.from_arrow(values)[tuple(fields)]
