"""The file that holds a simulated sample: Parquet, with the record of its making as metadata."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hepqml._support.files import replacing

RECORD_KEY = b"hepqml"
SHIPPED = Path(__file__).with_name("samples")


def shipped_samples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.parquet"))}


def write_sample(table: pa.Table, record: dict[str, Any], path: Path) -> None:
    with replacing(path) as scratch:
        described = table.replace_schema_metadata({RECORD_KEY: json.dumps(record)})
        pq.write_table(described, scratch, compression="zstd", compression_level=19)


def read_record(path: Path) -> dict[str, Any]:
    """The record, which is empty for a Parquet file that `hepqml simulate` did not write."""
    record: dict[str, Any] = json.loads((pq.read_schema(path).metadata or {}).get(RECORD_KEY, "{}"))
    return record
