"""NumPy's .npy and .npz files, read a slice at a time."""

import math
import re
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from hepqml.data.formats import Chooser
from hepqml.data.formats.arrays import array_table
from hepqml.data.formats.pickles import refusal
from hepqml.data.table import Table
from hepqml.errors import InputError


class StoredArray:
    """`numpy.load` would read the whole of an archive's array."""

    def __init__(self, file: IO[bytes], path: Path | None = None):
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        self.shape, self.by_column, self.dtype = read_header(file)
        self.compression = None if path else "zip"
        self.file, self.path, self.start, self.ndim = file, path, file.tell(), len(self.shape)

    @cached_property
    def whole(self) -> np.ndarray:
        self.file.seek(0)
        return npy.read_array(self.file, allow_pickle=False)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        if self.path:
            # Mapping anew for each slice lets go of the pages of earlier ones.
            mode: Any = "r" if stop - start < self.shape[0] else None
            return np.asarray(np.load(self.path, mmap_mode=mode)[rows])
        if self.by_column:
            return self.whole[rows]
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        self.file.seek(self.start + start * row_bytes)
        values = np.frombuffer(self.file.read((stop - start) * row_bytes), self.dtype)
        return values.reshape(stop - start, *self.shape[1:])


def open_numpy(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    file = stack.enter_context(path.open("rb"))
    if file.peek(2).startswith(b"PK"):
        archive = stack.enter_context(ZipFile(file))
        arrays = {
            name.removesuffix(".npy"): StoredArray(stack.enter_context(archive.open(name)))
            for name in archive.namelist()
        }
    else:
        arrays = {"array": StoredArray(file, path)}
    if any(array.dtype.hasobject for array in arrays.values()):
        raise pickle_error(path, arrays)
    beside = next(filter(Path.is_file, label_files(path)), None)
    if "array" in arrays and arrays["array"].ndim > 1 and beside:
        labels = StoredArray(stack.enter_context(beside.open("rb")), beside)
        fits = labels.shape[:1] == arrays["array"].shape[:1] and labels.dtype.kind in "biuf"
        if fits and not (labels[:1000] % 1).any():
            table = array_table("NumPy", arrays | {"y": labels}, choose, {})
            return table.but(f"The column y is read from {beside.name}.")
    return array_table("NumPy", arrays, choose, {})


def label_files(path: Path) -> list[Path]:
    """The labels of jets_x.npy may be in jets_y.npy, and those of jets.npy in jets_labels.npy."""
    stems = [
        re.sub(r"(?i)(?<![a-z])x(?![a-z])(?=[^x]*$)", y, path.stem) for y in ("y", "Y", "labels")
    ]
    stems += [f"{path.stem}_y", f"{path.stem}_labels"]
    return [path.with_stem(stem) for stem in stems if stem != path.stem]


def pickle_error(path: Path, arrays: dict[str, StoredArray]) -> InputError:
    stored = f"np.load({str(path)!r}, allow_pickle=True)"
    stored = f"{{'array': {stored}}}" if next(iter(arrays.values())).path else stored
    shapes, cause = {array.shape for array in arrays.values()}, "it holds pickled objects"
    if shapes == {()}:  # a dictionary of columns
        return refusal(cause, f"pd.DataFrame({stored}[{next(iter(arrays))!r}].item())", path)
    if len(shapes) == 1 and len(shapes.pop()) == 1:  # columns, perhaps of ragged lists
        lists = f"{{k: [np.array(x).tolist() for x in v] for k, v in {stored}.items()}}"
        return refusal(cause, f"pd.DataFrame({lists})", path)
    return refusal(cause, f"{{k: np.array(v.tolist()) for k, v in {stored}.items()}}", path, ".npz")
