"""`hepqml score`: a saved model over sources of any size, a batch at a time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter
from sklearn.utils import get_tags

from hepqml._support.files import as_text, replacing
from hepqml._support.validation import listed
from hepqml.data.cut import Cut
from hepqml.data.events import PIXELS
from hepqml.data.layouts import JET
from hepqml.data.pile import Piece, Pile
from hepqml.data.scan import Request, scan
from hepqml.data.sources import resolve
from hepqml.data.table import IMAGE
from hepqml.errors import InputError
from hepqml.models.base import continuous_score, feature_names, steps_of
from hepqml.parallel import in_parallel

SCHEMA = pa.schema({"file": pa.string(), "row": pa.int64(), "score": pa.float64()})
WRITERS = {".csv": CSVWriter, ".parquet": ParquetWriter}
TASK_CELLS, HELD_CELLS = 1 << 19, 1 << 23  # the values in one task, and in memory at once


class Scored(NamedTuple):
    events: int
    removed: int  # by a selection
    filled: int  # scored with a missing value


def scores_of(model: Any, X: Any) -> np.ndarray:
    """A detector's anomaly score, or else a classifier's score for its second class."""
    *transformers, model = steps_of(model)
    for transformer in transformers:
        X = transformer.transform(X)
    if hasattr(model, "anomaly_score"):
        return np.asarray(model.anomaly_score(X))
    if not hasattr(model, "decision_function") and not hasattr(model, "predict_proba"):
        raise InputError(f"a {type(model).__name__} gives no score")
    return continuous_score(model, X)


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


class Scorer(Pile):
    """Scores events and writes them out, instead of keeping them."""

    keeps_all = False

    def __init__(self, model: Any, names: list[str] | None, write: Callable[..., None]) -> None:
        super().__init__(limit=None, random=None)
        self.model, self.names, self.write = model, names, write
        self.held: list[tuple[str, np.ndarray, np.ndarray]] = []
        self.cells = self.filled = self.blank = 0

    def add(self, piece: Piece) -> None:
        rows = piece.meta["row"]
        names = self.columns = self.names or list(piece.features)
        if IMAGE in piece.extras:
            values = piece.extras[IMAGE].reshape(-1, PIXELS, PIXELS)
            usable = values.any(axis=(1, 2))  # a jet's few particles can all miss its image
            values, rows = values[usable], rows[usable]
            self.blank += int((~usable).sum())
        else:
            values = np.array([piece.features[name] for name in names], float).T
            self.filled += int(np.isnan(values).any(axis=1).sum())
        step = max(1, TASK_CELLS // np.prod(values.shape[1:]))
        for first in range(0, len(rows), step):
            self.held.append((piece.file, rows[first : first + step], values[first : first + step]))
        self.size, self.cells = self.size + len(rows), self.cells + values.size
        if self.cells >= HELD_CELLS:
            self.flush()

    def flush(self) -> None:
        tasks = (
            partial(scores_of_rows, self.model, *held, self.columns, named=bool(self.names))
            for held in self.held
        )
        results = in_parallel(tasks)
        for (file, rows, _), scores in zip(self.held, results, strict=True):
            self.write(file, rows, scores)
        self.held, self.cells = [], 0


def score(model: Any, source: Any, out: Path, cut: str | None = None, **options: Any) -> Scored:
    """Write the file, row and score of each event. The options are `key` and `layout`."""
    if (suffix := out.suffix.lower()) not in WRITERS:
        raise InputError(f"the scores go to a .parquet or a .csv file, not to {out.name}")
    items = [item for part in resolve(source) for item in part.items]
    if any(isinstance(i.content, Path) and i.content.resolve() == out.resolve() for i in items):
        raise InputError(f"{out} is one of the sources, and would be overwritten")
    names, images = feature_names(model), get_tags(steps_of(model)[0]).input_tags.three_d_array
    options |= {"layout": JET, "images": True} if images else {"columns": names}
    if names or images:  # otherwise a label must still be told from the features
        options |= {"label": False, "weight": False}
    request = Request(cut=Cut(cut) if cut else None, **options)

    with replacing(out) as scratch, WRITERS[suffix](scratch, SCHEMA) as writer:

        def write(file: str, rows: np.ndarray, scores: np.ndarray) -> None:
            files = pa.repeat(as_text(file) if suffix == ".csv" else file, len(rows))
            writer.write_table(pa.table([files, rows, scores], schema=SCHEMA))

        scorer = Scorer(model, names, write)
        removed = sum(
            origin.removed for item in items for origin in scan(item, None, request, scorer)
        )
        scorer.flush()
    return Scored(scorer.size, removed + scorer.blank, scorer.filled)
