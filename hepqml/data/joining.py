"""Joining the pieces that were read into one set of events."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import as_strided

from hepqml._support.threads import in_blocks
from hepqml.data.events import PIXELS, Events, JetImages, Origin
from hepqml.data.reservoir import Piece
from hepqml.data.table import IMAGE
from hepqml.data.values import is_wide
from hepqml.errors import InputError

TILE = 8192  # rows copied at a time, so that an array stored by rows stays in the cache


def join_events(pieces: list[Piece], origins: list[Origin], names: list[str]) -> Events:
    if not pieces:
        empty = pd.DataFrame(columns=names, dtype=float)
        return Events(empty, meta=pd.DataFrame(columns=["file", "row"]), origins=tuple(origins))
    labelled = "label" in pieces[0].extras
    labels = np.concatenate([piece.extras["label"] for piece in pieces]) if labelled else None
    weighted = any("weight" in piece.extras for piece in pieces)
    weights = np.concatenate([piece.weights for piece in pieces]) if weighted else None
    meta = {"file": file_column(pieces)}
    for name in dict.fromkeys(name for piece in pieces for name in piece.meta if name != "file"):
        meta[name] = joined([piece.meta.get(name, len(piece)) for piece in pieces])
    features = pd.DataFrame(feature_matrix(pieces, names), columns=names, copy=False)
    return Events(features, labels, weights, pd.DataFrame(meta, copy=False), tuple(origins))


def join_images(pieces: list[Piece], origins: list[Origin], names: list[str]) -> JetImages:
    parts = [piece.extras.pop(IMAGE) for piece in pieces if len(piece)]
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise InputError(f"the files hold images of different sizes: {sorted(shapes)}")
    images = np.concatenate(parts or [np.empty((0, PIXELS, PIXELS))], dtype=np.float32)
    jets = join_events(pieces, origins, names)
    meta = jets.features.join(jets.meta.drop(columns=names, errors="ignore"))
    return JetImages(images, jets.labels, jets.weights, meta, jets.origins)


def file_column(pieces: list[Piece]) -> pd.Categorical:
    # `Events` remember the file of each event. Any other piece has one file for all of them.
    files = [piece.meta.get("file", [piece.file]) for piece in pieces]
    codes, names = pd.factorize(np.concatenate(files, dtype=object))
    counts = [[1] * len(piece) if "file" in piece.meta else [len(piece)] for piece in pieces]
    return pd.Categorical.from_codes(codes, names).repeat(np.concatenate(counts).astype(int))


def joined(parts: list[Any]) -> Any:
    """Join the parts of a column of `meta`. A number stands for so many missing values."""
    if all(isinstance(part, np.ndarray) and part.dtype == parts[0].dtype for part in parts):
        return parts[0] if len(parts) == 1 and parts[0].flags.owndata else np.concatenate(parts)
    # pandas would turn 64-bit event numbers into floats, and round them.
    parts = [np.full(part, np.nan) if isinstance(part, int) else part for part in parts]
    frames = [pd.Series(part, dtype=object if is_wide(part) else None) for part in parts]
    return pd.concat(frames, ignore_index=True)


def feature_matrix(pieces: list[Piece], names: list[str]) -> np.ndarray:
    """The features as float64, letting go of each piece as it is copied."""
    stored = common_array([pieces[0].features[name] for name in names])
    if len(pieces) == 1 and stored is not None:
        return stored.astype(float, copy=not stored.flags.writeable)
    values = np.empty((len(names), sum(map(len, pieces))))
    blocks = np.split(values, np.cumsum([*map(len, pieces)]), axis=1)

    def copy(one: slice) -> None:
        columns, block = [*map(pieces[one.start].features.pop, names)], blocks[one.start]
        tile = block.size + 1 if columns[0].flags.contiguous else TILE
        for low in range(0, block.shape[1], tile):
            np.stack([c[low : low + tile] for c in columns], out=block[:, low : low + tile])

    in_blocks(copy, len(pieces), 1, cost=values.size)
    return values.T


def common_array(columns: list[np.ndarray]) -> np.ndarray | None:
    """The array whose adjacent columns these are, if they are views of one."""
    # Each column's array and layout, and where its first row would begin.
    places = {
        (id(c.base), c.dtype, c.shape, c.strides, c.ctypes.data - i * c.itemsize)
        for i, c in enumerate(columns)
    }
    if len(places) != 1 or (first := columns[0]).base is None:
        return None
    return as_strided(first, (len(first), len(columns)), (*first.strides, first.itemsize))
