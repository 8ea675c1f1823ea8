"""The columns inside an Awkward array of records, lists and missing values."""

from collections.abc import Iterator, Sequence
from typing import Any

import awkward as ak
import numpy as np

from hepqml.data.table import ROW, Batch, Table
from hepqml.data.values import from_awkward

HEADERS = ("@", "fUniqueID", "fBits")  # what ROOT stores for every object


def leaves(kind: Any, path: tuple[str, ...] = (), depth: int = 0) -> list[tuple[Any, int]]:
    """Return the path to each column inside a type, with the number of lists around it."""
    if isinstance(kind, ak.types.RecordType):
        fields = zip(kind.fields or map(str, range(len(kind.contents))), kind.contents, strict=True)
        inner = (leaves(t, (*path, n), depth) for n, t in fields if not n.startswith(HEADERS))
        return [leaf for found in inner for leaf in found]
    if kind is None or isinstance(kind, ak.types.UnionType):
        return []
    if not hasattr(kind, "content") or kind.parameter("__array__") in ("string", "bytestring"):
        return [(path, depth)]
    return leaves(kind.content, path, depth + (not isinstance(kind, ak.types.OptionType)))


def awkward_table(array: ak.Array) -> Table:
    found = {".".join(path): (path, depth) for path, depth in leaves(array.type.content)}

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        for start in range(0, len(array), step):
            rows = array[start : start + step]
            batch = {name: from_awkward(rows[found[name][0]]) for name in names}
            yield batch | {ROW: np.arange(start, start + len(rows))}

    lists = {name: depth for name, (_, depth) in found.items() if depth}
    return Table("Awkward Array", list(found), len(array), read, lists=lists)
