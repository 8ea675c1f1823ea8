"""`hepqml score`: a saved model over sources of any size, a batch at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter, read_schema
from sklearn.utils import get_tags

from hepqml._support.files import as_text, replacing, require_replaceable
from hepqml._support.tasks import in_parallel
from hepqml._support.validation import listed
from hepqml.data.events import Events, JetImages
from hepqml.data.load import stream_events
from hepqml.data.names import is_identifier
from hepqml.data.sources import files
from hepqml.errors import InputError
from hepqml.models.fitting import feature_names, steps_of
from hepqml.models.fitting import score as scores_of

SCHEMA = pa.schema({"file": pa.string(), "row": pa.int64(), "score": pa.float64()})
WRITERS = {".csv": CSVWriter, ".parquet": ParquetWriter}
TASK_CELLS, HELD_CELLS = 1 << 19, 1 << 23  # the values in one task, and in memory at once


class Scored(NamedTuple):
    events: int
    removed: int  # by a selection
    filled: int  # scored with a missing value


class Output(ExitStack):
    """The file of scores. The first events fix its columns and their types."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.suffix = path, path.suffix.lower()
        self.writer: Any = None

    def write(self, file: str, meta: dict[str, Any], scores: np.ndarray) -> None:
        columns = {"file": pa.repeat(file, len(scores)), "row": meta["row"], "score": scores}
        table = pa.table(columns | {name: widened(meta[name]) for name in meta if name != "row"})
        if self.suffix == ".csv":
            table = pa.table({as_text(n): spreadsheet_safe(table[n]) for n in table.column_names})
        if self.writer is None:
            self.open(pa.schema([*SCHEMA, *list(table.schema)[len(SCHEMA) :]]))
        absent, present = pa.nulls(len(table)), table.column_names
        table = pa.table({n: table[n] if n in present else absent for n in self.schema.names})
        try:
            self.writer.write_table(table.cast(self.schema))
        except pa.ArrowInvalid as error:
            raise InputError(f"{file}: a kept column changes its type ({error})") from None

    def open(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.writer = self.enter_context(WRITERS[self.suffix](self.path, schema))


def widened(values: Any) -> pa.Array:
    """Return a column in a type that holds the same column of any other file too."""
    column = pa.array(values, from_pandas=True)
    if pa.types.is_integer(column.type) and column.type != pa.uint64():
        return column.cast(pa.int64())
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def spreadsheet_safe(column: pa.ChunkedArray) -> Any:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    coded = column.combine_chunks().dictionary_encode()
    return pa.array(map(as_text, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def holds_scores(path: Path) -> bool:
    """Tell whether `score` wrote this file. A table that pandas saved again is the user's."""
    try:
        schema = read_schema(path)
    except pa.ArrowInvalid:
        with path.open("rb") as file:
            return file.readline(1000).startswith(b'"file","row","score"')
    return schema.names[: len(SCHEMA)] == SCHEMA.names and not schema.metadata


def scores_of_rows(
    model: Any, file: str, rows: np.ndarray, values: np.ndarray, columns: list[str], named: bool
) -> np.ndarray:
    try:
        return scores_of(
            model, pd.DataFrame(values, columns=columns, copy=False) if named else values
        )
    except ValueError as error:
        cause = str(error)
        if values.ndim == 2 and (wrong := ~np.isfinite(values)).any():
            names = listed(np.compress(wrong.any(axis=0), columns))
            cause = (
                f"there is NaN or infinity in column {names}, row "
                f"{listed(rows[wrong.any(axis=1)])}. Leave such events out with --cut"
            )
        raise InputError(f"the model cannot score {file}: {cause}") from None


class Scorer:
    """Scores events and writes them out, instead of keeping them."""

    def __init__(self, model: Any, names: Any, keep: Sequence[str], output: Output) -> None:
        self.model, self.columns, self.keep, self.output = model, names, keep, output
        self.ordered = bool(names)
        self.held: list[tuple[str, dict[str, Any], np.ndarray]] = []
        self.size = self.cells = self.filled = self.removed = 0

    def add(self, events: Events | JetImages) -> None:
        self.removed += events.origins[0].removed
        if not len(events):
            return
        if isinstance(events, JetImages):
            usable = events.images.any(axis=(1, 2))  # a jet's few particles can all miss its image
            self.removed += int((~usable).sum())
            values, table, self.columns = events.images[usable], events.meta[usable], []
        else:
            values, table = events.features[self.order(events)].to_numpy(), events.meta
            self.filled += int(np.isnan(values).any(axis=1).sum())
        kept = ["row", *filter(is_identifier, table), *self.keep]
        step = max(1, TASK_CELLS // int(np.prod(values.shape[1:])))
        for rows in (slice(first, first + step) for first in range(0, len(values), step)):
            meta = {name: table[name].iloc[rows] for name in kept}
            self.held.append((table["file"].iloc[0], meta, values[rows]))
        self.size, self.cells = self.size + len(values), self.cells + values.size
        if self.cells >= HELD_CELLS:
            self.flush()

    def order(self, events: Events) -> list[str]:
        """Return the features in the model's order. Without names, all files must agree on it."""
        found = list(events.features)
        numbers = getattr(steps_of(self.model)[0], "_numbered_columns", [])
        if not self.ordered and set(found) == set(numbers):
            self.columns, self.ordered = numbers, True
        self.columns = self.columns or found
        if not self.ordered and found != self.columns:
            raise InputError(
                f"{events.meta['file'].iloc[0]}: "
                "its columns are in another order than those of the first file, and the model was "
                "fitted without names. Give the order that it was fitted on, as in --columns "
                f"{' '.join(self.columns)}"
            )
        return list(self.columns)

    def flush(self) -> None:
        named = bool(feature_names(self.model))
        results = in_parallel(
            partial(scores_of_rows, self.model, file, meta["row"], values, self.columns, named)
            for file, meta, values in self.held
        )
        for (file, meta, _), scores in zip(self.held, results, strict=True):
            self.output.write(file, meta, scores)
        self.held, self.cells = [], 0


def score(
    model: Any,
    source: Any,
    out: Path,
    cut: str | None = None,
    keep: Sequence[str] = (),
    columns: list[str] | None = None,
    **options: Any,
) -> Scored:
    """Write each event's file, row and score, its run and event numbers, and the columns `keep`.

    `columns` are the features of a model that was fitted without names, in its order. The other
    options are those of `load_events`, such as `key` and `layout`.
    """
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"the scores go to a .parquet or a .csv file, not to {out.name}")
    if out.resolve() in [path.resolve() for path in files(source)]:
        raise InputError(f"{out} is one of the sources, and would be overwritten")
    require_replaceable(out, holds_scores)
    names, images = feature_names(model), get_tags(steps_of(model)[0]).input_tags.three_d_array
    if columns and (names or images):
        raise InputError("this model knows its features, so it does not take --columns")
    if taken := set(keep) & set(SCHEMA.names):
        raise InputError(f"the output has a column {listed(taken)} of its own, so none can be kept")
    names = names or columns
    options |= {"images": True} if images else {"columns": names}
    options |= {"cut": cut, "meta": keep, "weight": False}
    if names or images:  # otherwise a label must still be told from the features
        options["label"] = False

    with replacing(out) as scratch, Output(scratch) as output:
        scorer = Scorer(model, names, keep, output)
        for events in stream_events(source, **options):
            scorer.add(events)
        scorer.flush()
        if output.writer is None:
            output.open(SCHEMA)
    return Scored(scorer.size, scorer.removed, scorer.filled)
