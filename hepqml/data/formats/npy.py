"""NumPy's .npy and .npz files, read a slice at a time."""

import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from hepqml.data.formats import File
from hepqml.data.formats.arrays import array_table, mapped_rows, table_keys
from hepqml.data.formats.pickles import refusal
from hepqml.data.names import EVENT_WEIGHT, is_weight_like, matches, words
from hepqml.data.table import Table


class StoredArray:
    """`numpy.load` would read the whole of an archive's array."""

    def __init__(self, stream: IO[bytes], path: Path | None = None):
        first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        self.shape, self.by_column, self.dtype = read_header(stream)
        self.stream, self.path, self.start, self.compression = stream, path, stream.tell(), not path
        self.whole = cache(lambda: np.frombuffer(stream.read(), self.dtype))

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.path:  # mapping anew for each slice lets go of the pages of earlier ones
            return mapped_rows(np.load(self.path, mmap_mode="r"), rows)
        if self.by_column:  # a row is scattered over the whole array
            return self.whole().reshape(self.shape, order="F")[rows]
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        self.stream.seek(self.start + start * row_bytes)
        values = np.frombuffer(self.stream.read((stop - start) * row_bytes), self.dtype)
        return values.reshape(stop - start, *self.shape[1:])


def open_numpy(file: File) -> Table:
    if file.packing:
        archive = file.enter_context(ZipFile(file.path))
        streams = {name: file.enter_context(archive.open(name)) for name in archive.namelist()}
        arrays = {name.removesuffix(".npy"): StoredArray(streams[name]) for name in streams}
        refuse_pickles(file.path, arrays)
        return array_table("NumPy", arrays, file.choose(table_keys(arrays)))
    arrays, notes = {"array": (own := StoredArray(file.bytes(), file.path))}, []
    refuse_pickles(file.path, arrays)
    for name, path in companions(file.path) if own.shape[1:] else ():
        other = StoredArray(file.enter_context(path.open("rb")), path)
        fits = other.shape[:1] == own.shape[:1] and other.dtype.kind in "biuf"
        if fits and name not in arrays and not (name == "y" and (other[:1000] % 1).any()):
            arrays[name] = other
            notes.append(f"The column {name} is read from {path.name}.")
        else:
            notes.append(f"{path.name} is not read, as it does not fit these events.")
    return array_table("NumPy", arrays, "array").but(*notes)


def companions(path: Path) -> Iterator[tuple[str, Path]]:
    """Yield the files with an array's labels and weights, and the name of the column in each.

    Those of jets_x.npy or jets.npy are named as jets_y.npy, jets_labels.npy or jets_weights.npy.
    """
    own = words(path.stem)
    swapped = re.sub(r"(?<![^_])(x|features|data|inputs)(?![^_])", "(.+)", own, count=1)
    for other in sorted(set(path.parent.glob("*.npy")) - {path}):
        found = re.fullmatch(f"{swapped}|{own}_(.+)|(.+)_{own}", words(other.stem))
        name = found[found.lastindex] if found and found.lastindex else ""
        if name in ("y", "label", "labels") or is_weight_like(name):
            yield name if is_weight_like(name) else "y", other
        elif matches(EVENT_WEIGHT, other.stem):
            yield other.name, other  # it may belong to another array, so the user will be asked


def refuse_pickles(path: Path, arrays: dict[str, StoredArray]) -> None:
    if not any(array.dtype.hasobject for array in arrays.values()):
        return
    stored, (name, first) = f"np.load({str(path)!r}, allow_pickle=True)", next(iter(arrays.items()))
    stored = f"{{'array': {stored}}}" if first.path else stored
    if not first.shape:  # a dictionary of columns
        raise refusal(path, f"pd.DataFrame({stored}[{name!r}].item())")
    if {array.shape for array in arrays.values()} == {first.shape[:1]}:  # columns, perhaps ragged
        lists = f"{{k: [np.array(x).tolist() for x in v] for k, v in {stored}.items()}}"
        raise refusal(path, f"pd.DataFrame({lists})")
    raise refusal(path, f"{{k: np.array(v.tolist()) for k, v in {stored}.items()}}", ".npz")
