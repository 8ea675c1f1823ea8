"""Pickles could run code. Only those in which pandas keeps the text of an HDF5 file are read."""

import io
import pickle
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from hepqml.errors import InputError


def refusal(cause: str, content: str, path: Path, suffix: str = ".parquet") -> InputError:
    """`content` is Python for what the pickle holds: a table, or the arrays of an .npz file."""
    out = str(path.with_name(f"{path.stem}_converted{suffix}"))
    if suffix == ".npz":
        program = f"import numpy as np; np.savez({out!r}, **{content})"
    else:
        program = f"import numpy as np, pandas as pd; {content}.to_parquet({out!r})"
    command = shlex.join(["python", "-c", program if '"' in program else program.replace("'", '"')])
    return InputError(
        f"{cause}, which could run code when it is read. If you trust the file, convert it with "
        f"this command, and then read {out}:\n{command}"
    )


# NumPy's own constructors would let a pickle pass off bytes as pointers; these replace them.


class Dtype:
    def __init__(self, code: str, *_: object):
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def from_buffer(data: bytes, kind: Dtype, shape: Any, order: Any = "C", *_: object) -> np.ndarray:
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order)  # it refuses objects


class Array:
    values = np.empty(0)

    def __init__(self, *_: object):
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, by_column, data = state
        if isinstance(data, list):
            self.values = np.fromiter(map(unwrapped, data), object).reshape(shape)
        else:
            self.values = from_buffer(data, kind, shape, "F" if by_column else "C")


def unwrapped(value: Any) -> Any:
    return value.values if isinstance(value, Array) else value


ADMITTED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): Dtype,
    ("numpy", "ndarray"): Array,
    ("numpy", "_reconstruct"): Array,
    ("numpy", "_frombuffer"): from_buffer,
    ("numpy", "scalar"): lambda kind, data: from_buffer(data, kind, ()).item(),
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),  # bytes in old protocols
}


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        admitted = ADMITTED.get((module.partition(".")[0], name))
        if admitted is None:
            raise InputError(
                f"it holds a pickled {module}.{name}, which could run code; only plain "
                "containers, strings and NumPy arrays are read"
            )
        # A new function each time, so that a pickle cannot set attributes on a shared one.
        return lambda *arguments: admitted(*arguments)


def unpickle(data: Any) -> Any:
    return unwrapped(PlainUnpickler(io.BytesIO(bytes(data))).load())
