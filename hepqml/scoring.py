"""`hepqml score`: a saved model over sources of any size, a batch at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from hepqml.data.cut import Cut
from hepqml.data.events import PIXELS
from hepqml.data.layouts import JET
from hepqml.data.pile import Piece, Pile
from hepqml.data.scan import Request, scan
from hepqml.data.sources import resolve
from hepqml.data.table import IMAGE
from hepqml.errors import InputError
from hepqml.files import as_text, replacing
from hepqml.models.base import continuous_score
from hepqml.parallel import in_parallel
from hepqml.validation import listed

SCHEMA = pa.schema({"file": pa.string(), "row": pa.int64(), "score": pa.float64()})
WRITERS = {".csv": CSVWriter, ".parquet": ParquetWriter}
TASK_CELLS, HELD_CELLS = 1 << 19, 1 << 23  # the values in one task, and in memory at once


class Scored(NamedTuple):
    events: int
    removed: int  # by a selection
    filled: int  # scored with a missing value


def scores_of(model: Any, X: Any) -> np.ndarray:
    """A detector's anomaly score, or else a classifier's score for its second class."""
    if isinstance(model, Pipeline) and hasattr(model[-1], "anomaly_score"):
        model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
    if hasattr(model, "anomaly_score"):
        return np.asarray(model.anomaly_score(X))
    if not hasattr(model, "decision_function") and not hasattr(model, "predict_proba"):
        raise InputError(f"a {type(model).__name__} gives no score")
    return continuous_score(model, X)


class Scorer(Pile):
    """Scores events and writes them out, instead of keeping them."""

    keeps_all = False

    def __init__(self, model: Any, names: Sequence[str] | None, write: Callable[..., None]) -> None:
        super().__init__(limit=None, random=None)
        self.model, self.names, self.write = model, names, write
        self.held: list[tuple[str, np.ndarray, np.ndarray]] = []
        self.cells = self.filled = 0

    def add(self, piece: Piece) -> None:
        rows, names = piece.meta["row"], self.names or list(piece.features)
        if IMAGE in piece.extras:
            values = piece.extras[IMAGE].reshape(-1, PIXELS, PIXELS)
            usable = values.any(axis=(1, 2))  # a jet's few particles can all miss its image
            values, rows = values[usable], rows[usable]
        else:
            values = np.array([piece.features[name] for name in names], float).T
            missing = np.isnan(values).any(axis=1)
            self.filled += int(missing.sum())
            takes_nan = (
                isinstance(self.model, Pipeline) or get_tags(self.model).input_tags.allow_nan
            )
            if (wrong := np.isinf(values) if takes_nan else ~np.isfinite(values)).any():
                raise InputError(
                    f"the model cannot score the NaN or infinity in column "
                    f"{listed(np.compress(wrong.any(axis=0), names))}, row "
                    f"{listed(rows[wrong.any(axis=1)])}. Leave such events out with --cut"
                )
        step = max(1, TASK_CELLS // np.prod(values.shape[1:]))
        for first in range(0, len(rows), step):
            self.held.append((piece.file, rows[first : first + step], values[first : first + step]))
        self.size, self.cells = self.size + len(rows), self.cells + values.size
        if self.cells >= HELD_CELLS:
            self.flush()

    def flush(self) -> None:
        tables = (
            v if self.names is None else pd.DataFrame(v, columns=self.names, copy=False)
            for *_, v in self.held
        )
        results = in_parallel([partial(scores_of, self.model, table) for table in tables])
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
    fitted = getattr(model, "vqc", model)
    names = list(fitted.feature_names_in_) if hasattr(fitted, "feature_names_in_") else None
    images = get_tags(model).input_tags.three_d_array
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
    return Scored(scorer.size, removed, scorer.filled)
