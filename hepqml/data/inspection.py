"""What `hepqml inspect` shows."""

from collections import Counter
from textwrap import TextWrapper
from typing import Any

import numpy as np

from hepqml._support.validation import listed
from hepqml.data.events import reading_notes
from hepqml.data.load import require_events, streaming
from hepqml.data.sources import Options

MOST_NAMES = 200
TITLE_WIDTH = 10


def describe(source: Any, **options: Any) -> str:
    """Say what a source holds, and what is taken for what. The options are `load_events`'s."""
    scans = streaming(source, Options(skip_lists=True, **options))
    totals, missing = np.zeros(5), Counter[str]()
    meta, weighted, shared = {"file": None}, False, scans[0].shared
    for piece in (piece for scan in scans for piece in scan):
        weights, weighted = piece.weights, weighted or "weight" in piece.extras
        meta |= dict.fromkeys(piece.meta)
        missing.update({name: int(np.isnan(x).sum()) for name, x in piece.features.items()})
        signal = np.sum(piece.extras.get("label", 0))
        totals += len(piece), signal, (weights < 0).sum(), weights.sum(), weights @ weights
    require_events(scans)
    origins = [origin for scan in scans for origin in scan.origins()]
    removed = sum(origin.removed for origin in origins)
    gaps = [f"{name} {count:,}" for name, count in missing.items() if count]
    (events, signal, negative), (weight, squares) = totals[:3].astype(int), totals[3:]
    labels = f"{events - signal:,} background (0), {signal:,} signal (1)"
    summed = f"sum {weight:,.6g}, effective number of events {weight**2 / (squares or 1):,.1f}"
    selection = f", after the selection removed {removed:,}" * bool(removed)
    lines = [
        *(("source", f"{o.name}: {o.description} (layout {o.layout})") for o in origins),
        ("events", f"{events:,}{selection}"),
        ("features", f"{len(shared.features)}: {listed(shared.features, MOST_NAMES)}"),
        ("meta", listed(meta, MOST_NAMES)),
        ("labels", labels if shared.labelled else "none"),
        ("weights", f"{summed}, {negative:,} negative" if weighted else "none"),
        ("missing", f"{missing.total():,} in all: {listed(gaps, MOST_NAMES)}" if gaps else "none"),
    ]
    wrapper = TextWrapper(100, subsequent_indent=" " * TITLE_WIDTH, break_on_hyphens=False)
    wrapped = [wrapper.fill(f"{title:{TITLE_WIDTH}}{text}") for title, text in lines]
    # A note is not wrapped, because it may hold a command to paste.
    notes = reading_notes(origins) if origins[1:] else [*origins[0].roles, *origins[0].notes]
    return "\n".join(wrapped + [f"{'note':{TITLE_WIDTH}}{note}" for note in notes])
