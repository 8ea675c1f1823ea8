"""Reading events from wherever a user keeps them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided
from pandas.api.types import is_list_like, union_categoricals

from hepqml.data.cut import Cut
from hepqml.data.events import PIXELS, Events, JetImages, Origin
from hepqml.data.layouts import JET
from hepqml.data.pile import Piece, Pile, share_out
from hepqml.data.scan import Request, scan
from hepqml.data.sources import Part, resolve
from hepqml.data.table import IMAGE, Choice, column_names
from hepqml.errors import InputError

TILE = 8192  # rows copied at a time, so that an array stored by rows stays in the cache
Seed = int | np.random.Generator | None


def load_events(
    source: Any,
    label: Choice = None,
    weight: Choice = None,
    columns: Sequence[str] | None = None,
    cut: str | None = None,
    key: str | None = None,
    layout: str | None = None,
    max_events: int | None = None,
    random_state: Seed = None,
) -> Events:
    """Read events as a table of features. docs/own-data.md lists the formats and layouts.

    Args:
        source: a shipped sample's name, a path, a glob, a DataFrame, `Events`, or a list of them.
            A list of `{path, label, cross_section or fraction}` is mixed by weighting its events.
        label, weight: a column's name or position, or False for none. By default a known layout
            or a column so named supplies them.
        columns: the features to read. `jet_pt[:2]` pads a list to its first two values.
        cut: an expression on columns, such as `"HT > 100 and abs(LepEta) < 1.4"`.
        key: the HDF5 key or ROOT tree, in a file with several.
        layout: how to read a file that allows several. Delphes gives "single_lepton" (the 23
            features) or "dilepton" (the 47); "table" takes any file's columns as they are.
        max_events: keep only so many: the first, or with a `random_state` a draw from them all.
    """
    if columns is not None:
        columns = column_names(columns if is_list_like(columns) else [columns])
        if not columns:
            raise InputError("columns is empty; None takes every feature")
    request = Request(label, weight, columns, Cut(cut) if cut else None, key, layout)
    return assemble(*gather(source, request, max_events, random_state), request.features)


def load_jet_images(
    source: Any,
    label: Choice = None,
    weight: Choice = None,
    cut: str | None = None,
    key: str | None = None,
    max_events: int | None = None,
    random_state: Seed = None,
) -> JetImages:
    """Read one image an event, of its leading jet. The options are those of `load_events`.

    There is no cut on the jet unless one is given, such as `"pt > 750 and mass > 50"`.
    """
    request = Request(label, weight, None, Cut(cut) if cut else None, key, JET, images=True)
    pieces, origins = gather(source, request, max_events, random_state)
    parts = [piece.extras.pop(IMAGE).reshape(-1, PIXELS, PIXELS) for piece in pieces]
    images = np.concatenate([np.empty((0, PIXELS, PIXELS)), *parts], dtype=np.float32)
    jets = assemble(pieces, origins, request.features)
    meta = jets.features.join(jets.meta.drop(columns=request.features, errors="ignore"))
    return JetImages(images, jets.labels, jets.weights, meta, jets.origins)


def gather(
    source: Any, request: Request, limit: int | None, random_state: Seed
) -> tuple[list[Piece], list[Origin]]:
    parts = resolve(source)
    mixture = bool(parts[0].cross_section or parts[0].fraction)
    least = len(parts) if mixture else 1
    if limit is not None and (not isinstance(limit, Integral) or limit < least):
        raise InputError(f"max_events must be a whole number of at least {least}, not {limit!r}")
    try:
        random = np.random.default_rng(random_state) if limit and random_state is not None else None
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a whole number from 0, not {random_state!r}"
        ) from None

    piles = [Pile(limit, random) for _ in range(least)]
    origins: list[Origin] = []
    for part, pile in zip(parts, piles if mixture else piles * len(parts), strict=True):
        for item in part.items:
            if pile.room > 0:
                origins += scan(item, part.label, request, pile)
    if limit:
        share_out(piles, limit)
    if mixture:
        for part, pile in zip(parts, piles, strict=True):
            normalise(part, pile)
    elif limit and piles[0].size >= limit:
        origins = [replace(origin, partial=True) for origin in origins]
    pieces = [piece for pile in piles for piece in pile.pieces]
    if len({"weight" in piece.extras for piece in pieces}) > 1:
        note = "Some of the files joined here have no weights; their events count as 1."
        origins[0] = replace(origins[0], notes=(*origins[0].notes, note))
    return pieces, origins


def normalise(part: Part, pile: Pile) -> None:
    """Scale a process's weights so that they sum to what is left of its share.

    A cross-section is that of all events in the files, and a fraction that of the selected ones.
    """
    if not pile.pieces:
        return
    examined, selected, passed = pile.sums
    kept = sum(piece.weights.sum() for piece in pile.pieces)
    if min(examined, selected, passed, kept) <= 0:
        raise InputError(f"{part.items[0].file}: the sum of its weights is not positive")
    share = part.cross_section / examined if part.cross_section else part.fraction / selected
    for piece in pile.pieces:
        piece.extras["weight"] = piece.weights * (share * passed / kept)


def assemble(pieces: list[Piece], origins: list[Origin], names: list[str]) -> Events:
    if not pieces:
        empty = pd.DataFrame(columns=names, dtype=float)
        return Events(empty, meta=pd.DataFrame(columns=["file", "row"]), origins=tuple(origins))
    labelled = "label" in pieces[0].extras
    labels = np.concatenate([piece.extras["label"] for piece in pieces]) if labelled else None
    weighted = any("weight" in piece.extras for piece in pieces)
    weights = np.concatenate([piece.weights for piece in pieces]) if weighted else None

    runs = groupby(pieces, lambda piece: (piece.file, piece.meta.keys()))
    tables = [meta_table(list(run)) for _, run in runs]
    files = union_categoricals([table.pop("file") for table in tables])
    meta = pd.concat(tables, ignore_index=True)
    meta.insert(0, "file", files)

    features = pd.DataFrame(feature_matrix(pieces, names), columns=names, copy=False)
    return Events(features, labels, weights, meta, tuple(origins))


def meta_table(pieces: list[Piece]) -> pd.DataFrame:
    """The bookkeeping of one file. A DataFrame for each piece would cost as much as a fast read."""

    def joined(parts: list[Any]) -> Any:
        if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
            return np.concatenate(parts)
        return pd.concat(map(pd.Series, parts), ignore_index=True)

    columns = {name: joined([piece.meta[name] for piece in pieces]) for name in pieces[0].meta}
    codes = np.zeros(len(columns["row"]), np.int8)
    own = pd.Categorical.from_codes(codes, pd.Index([pieces[0].file]), validate=False)
    return pd.DataFrame(columns | {"file": pd.Categorical(columns.get("file", own))}, copy=False)


def feature_matrix(pieces: list[Piece], names: list[str]) -> np.ndarray:
    """The features as float64, letting go of each piece as it is copied."""
    if (
        len(pieces) == 1
        and (stored := common_array([pieces[0].features[n] for n in names])) is not None
    ):
        return stored.astype(float, copy=not stored.flags.writeable)
    starts = np.cumsum([0, *map(len, pieces)])
    values = np.empty((len(names), starts[-1]))

    def copy(piece: Piece, start: int) -> None:
        columns = [piece.features.pop(name) for name in names]
        tile = len(piece) if all(column.flags.contiguous for column in columns) else TILE
        for low in range(0, len(piece), tile):
            high = min(low + tile, len(piece))
            for row, column in zip(values[:, start + low : start + high], columns, strict=True):
                row[:] = column[low:high]

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:  # memory limits it past that
        list(pool.map(copy, pieces, starts))
    return values.T


def common_array(columns: list[np.ndarray]) -> np.ndarray | None:
    """The array whose adjacent columns these are, if they are views of one."""
    first = columns[0]
    for i, column in enumerate(columns):
        alike = column.base is first.base is not None and column.dtype == first.dtype
        if not alike or column.strides != first.strides:
            return None
        if column.ctypes.data != first.ctypes.data + i * first.itemsize:
            return None
    return as_strided(first, (len(first), len(columns)), (*first.strides, first.itemsize))
