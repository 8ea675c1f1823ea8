"""Reading the data a batch at a time. Nothing else sees single events of the data."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.special import pdtrc

from hepqml._support.files import as_text, replacing, require_replaceable
from hepqml._support.validation import listed
from hepqml.data.copies import chance_of_value
from hepqml.data.events import Events, Origin
from hepqml.data.names import is_identifier
from hepqml.data.table import spelling
from hepqml.errors import InputError
from hepqml.metrics.excess import p_values
from hepqml.search.binning import VALIDATION, Binning, Totals, summed

REFERENCE = 20_000  # simulated events, from which the chance of equal rows is estimated
WRONG_UNITS = (1e-6, 1e-3, 1e3, 1e6)


class Recorded(NamedTuple):
    totals: Totals
    copies: int = 0  # events that were read before, and were not counted again
    highest: Events | None = None  # the highest scores; `meta` has each one's score and p-value
    origins: tuple[Origin, ...] = ()  # one for each batch


def read_data(
    batches: Iterable[Events],
    binning: Binning,
    held_out: Events,
    simulated: pd.DataFrame,
    blind: bool,
    listing: Path | None,
    meta: Sequence[str],
    n_listed: int,
) -> Recorded:
    """Sum the batches into the bins, and write each event's score and p-value to `listing`."""
    copies, sizes = Copies(simulated), typical_sizes(simulated)
    totals, n_copies, highest, origins = list[Totals](), 0, None, list[Origin]()
    groups, columns = held_out.groups, list[str]()
    with ExitStack() as stack:
        file = listing and not blind and stack.enter_context(new_listing(listing))
        if blind:  # a progress bar would show the number of all events
            stack.enter_context(redirect_stderr(io.StringIO()))
        for batch in batches:
            origins += batch.origins
            if not len(batch):
                continue
            require_same_units(batch, sizes)
            scores, keys = binning.score(batch), copies.keys_of(batch)
            if blind:  # nothing below ever sees these events
                allowed = scores < binning.cuts[binning.starts[VALIDATION] - 1]
                batch, scores, keys = batch.take(allowed), scores[allowed], keys[allowed]
            first = ~copies.repeated(batch, keys)
            n_copies += int((~first).sum())
            counted = replace(batch, weights=first.astype(float))
            totals = [summed([*totals, binning(counted, scores, np.arange(len(batch))).totals()])]
            if not blind:
                chances = p_values(scores, binning.scores, held_out.weights, groups)
                # The first file decides the columns, so that all rows of the listing have the same.
                names = ["file", "row", *filter(is_identifier, batch.meta), *meta]
                columns = columns or list(
                    dict.fromkeys(spelling(n, [*batch.meta]) or n for n in names)
                )
                rows = batch.meta.reindex(columns=columns).assign(score=scores, p_value=chances)
                batch = replace(batch, meta=rows)
                highest = keep_highest(highest, batch.take(first), n_listed)
            if file:
                write_rows(batch.meta, file)
    if not totals:
        raise InputError("no event of the data passes the selection")
    return Recorded(totals[0], n_copies, highest, tuple(origins))


def keep_highest(kept: Events | None, batch: Events, count: int) -> Events:
    parts = [e.take(e.meta.score.nlargest(count).index) for e in (kept, batch) if e is not None]
    features = pd.concat([e.features for e in parts], ignore_index=True)
    meta = pd.concat([e.meta.astype({"file": str}) for e in parts], ignore_index=True)
    return Events(features, meta=meta).take(meta.score.nlargest(count).index)


@contextmanager
def new_listing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that, once complete, replaces an earlier listing and nothing else."""

    def is_listing(path: Path) -> object:
        with path.open("rb") as file:
            return re.fullmatch(rb'"file","row",.*"score","p_value"\n', file.readline(10_000))

    require_replaceable(path, is_listing)
    with replacing(path) as scratch, scratch.open("wb") as file:
        yield file


def write_rows(table: pd.DataFrame, file: BinaryIO) -> None:
    texts = {c: table[c].map(as_text) for c in table if table[c].dtype.kind not in "biuf"}
    rows = pa.Table.from_pandas(table.assign(**texts).rename(columns=as_text), preserve_index=False)
    csv.write_csv(rows, file, csv.WriteOptions(include_header=not file.tell()))


def typical_sizes(features: pd.DataFrame) -> pd.DataFrame:
    """Return each feature's quartiles, without signs and zeros, or NaN if it has few values."""
    sizes = features[:: len(features) // 4000 + 1].abs().replace(0, np.nan)
    return sizes.quantile([0.25, 0.5, 0.75]).where(sizes.count() >= 10, axis=1)


def require_same_units(batch: Events, simulated: pd.DataFrame) -> None:
    """Refuse a file in MeV. In other files' company it would look just like a signal."""
    ratios = typical_sizes(batch.features) / simulated
    for factor in WRONG_UNITS:
        if (wrong := ((ratios > factor / 3) & (ratios < factor * 3)).all()).any():
            raise InputError(
                f"in the data ({listed(o.name for o in batch.origins)}), column "
                f"{listed(ratios.columns[wrong])} is about {factor:g} times as large as in the "
                "background, so its unit must differ. Convert it with `define`"
            )


class Copies:
    """Finds data events that are also in the simulation, or that have been read before."""

    def __init__(self, simulated: pd.DataFrame) -> None:
        self.reference = rounded(simulated)
        self.simulated, self.seen = np.unique(hashed(self.reference)), np.empty(0, np.uint64)

    def chance(self, batch: Events, rows: np.ndarray) -> np.ndarray:
        """Return the probability that another event equals each of these by chance."""
        values = np.vstack([rounded(batch.features[rows]), self.reference[:REFERENCE]])
        _, first, row = np.unique(hashed(values), return_index=True, return_inverse=True)
        chances = [chance_of_value(column, np.ones(len(first))) for column in values[first].T]
        return np.prod(chances, axis=0)[row[: rows.sum()]]

    def keys_of(self, batch: Events) -> np.ndarray:
        """Return a key for each event, unless some are also in the simulation."""
        keys = hashed(rounded(batch.features))
        if (shared := among(keys, self.simulated)).any():
            chances = self.chance(batch, shared) * len(self.simulated)
            rare = chances[chances < 1e-3]
            if len(rare) and pdtrc(len(rare) - 1, rare.mean() * len(batch)) < 1e-6:
                raise InputError(
                    f"at least {len(rare):,} events of the data "
                    f"({listed(o.name for o in batch.origins)}) are also in the background, which "
                    "would hide an excess. Give separate events to each"
                )
        return keys

    def repeated(self, batch: Events, keys: np.ndarray) -> np.ndarray:
        """Tell which events are copies of earlier ones, and remember the others."""
        again = pd.Index(keys).duplicated() | among(keys, self.seen)
        new = np.sort(keys[~again])
        self.seen = np.insert(self.seen, np.searchsorted(self.seen, new), new)
        if again.any():
            again[again] = self.chance(batch, again) * len(self.seen) < 1e-3
        return again


def rounded(features: pd.DataFrame) -> np.ndarray:
    """Keep 16 significant bits, which single precision and most text files also keep."""
    fraction, exponent = np.frexp(features.to_numpy(float))
    return np.ldexp(np.rint(fraction * 2**16), exponent - 16) + 0.0  # the sum turns -0.0 into 0.0


def hashed(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False).to_numpy()


def among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Tell which keys are in a sorted array. Looking them up in order keeps it in the cache."""
    wanted, inverse = np.unique(keys, return_inverse=True)
    return (np.searchsorted(ordered, wanted) < np.searchsorted(ordered, wanted, "right"))[inverse]
