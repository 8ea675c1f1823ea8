"""The file that holds a simulated sample: Parquet, with the record of its making as metadata."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hepqml._support.files import replacing
from hepqml.data.events import Events

RECORD_KEY = b"hepqml"
SHIPPED = Path(__file__).with_name("samples")


def shipped_samples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.parquet"))}


def is_simulated(content: object) -> bool:
    """Whether a source is one sample that `hepqml simulate` made, as a file or as `Events`."""
    if isinstance(content, Events):
        return len(content.origins) == 1 and bool(content.origins[0].record)
    try:
        return isinstance(content, Path) and bool(read_record(content))
    except (OSError, pa.ArrowException):
        return False


def write_sample(table: pa.Table, record: dict[str, Any], path: Path) -> None:
    with replacing(path) as scratch:
        described = table.replace_schema_metadata({RECORD_KEY: json.dumps(record)})
        pq.write_table(described, scratch, compression="zstd", compression_level=19)


def read_record(path: Path) -> dict[str, Any]:
    """The record, which is empty for a Parquet file that `hepqml simulate` did not write."""
    record: dict[str, Any] = json.loads((pq.read_schema(path).metadata or {}).get(RECORD_KEY, "{}"))
    return record
