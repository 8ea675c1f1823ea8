"""Pickles could run code. Only those in which pandas keeps the text of an HDF5 file are read."""

import io
import pickle
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from hepqml.errors import InputError

SAVERS = {".parquet": "{0}.to_parquet({1!r})", ".npz": "np.savez({1!r}, **{0})"}


def refusal(path: Path, content: str, suffix: str = ".parquet") -> InputError:
    """`content` is Python for what the pickle holds: a table, or the arrays of an .npz file."""
    out = str(path.with_name(f"{path.stem}_converted{suffix}"))
    program = "import numpy as np, pandas as pd; " + SAVERS[suffix].format(content, out)
    command = shlex.join(["python", "-c", program if '"' in program else program.replace("'", '"')])
    return InputError(
        "it holds a pickle, which could run code when it is read. If you trust the file, convert "
        f"it with this command, and then read {out}:\n{command}"
    )


class Call:
    """Stands in for a constructor of NumPy, which would let a pickle pass off bytes as pointers."""

    def __init__(self, *arguments: Any):
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def from_buffer(data: bytes, kind: Call, shape: Any, order: Any = "C", *_: object) -> np.ndarray:
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    return np.frombuffer(data, dtype).reshape(shape, order=order)  # it refuses objects


def unwrapped(value: Any) -> Any:
    if not isinstance(value, Call):
        return value
    _, shape, kind, by_column, data = value.state
    if isinstance(data, list):
        return np.fromiter(map(unwrapped, data), object).reshape(shape)
    return from_buffer(data, kind, shape, "F" if by_column else "C")


ADMITTED: dict[str, Any] = {
    **dict.fromkeys(("numpy.dtype", "numpy.ndarray", "numpy._reconstruct"), Call),
    "numpy._frombuffer": from_buffer,
    "numpy.scalar": lambda kind, data: from_buffer(data, kind, ()).item(),
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes in old protocols
}


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not (admitted := ADMITTED.get(f"{module.partition('.')[0]}.{name}")):
            raise InputError(f"it holds a pickled {module}.{name}, which could run code")
        # A new function each time, so that a pickle cannot set attributes on a shared one.
        return lambda *arguments: admitted(*arguments)


def unpickle(data: Any) -> Any:
    return unwrapped(PlainUnpickler(io.BytesIO(bytes(data))).load())
