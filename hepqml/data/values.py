"""From stored values to numbers and labels, whatever the format."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from hepqml._support.validation import listed
from hepqml.data.hints import hint, quoted
from hepqml.errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None", "nan", "NaN")
NUMBER = r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+|d[-+]\d+)?|inf(inity)?|nan)"
EXACT = 2**53  # float64 holds every whole number up to here
# Meant as a number, even if it cannot be read as one: 1.234,5 or (3) or 20 GeV, but not 1.5.2018.
NUMBER_LIKE = re.compile(rf"{NUMBER}|true|false|(?!(\d\d?\.){{2}})\W*\d[\d.,'\s]*\W*([kMGT]?eV)?")
CLASSES = {"0": 0, "-1": 0, "false": 0, "b": 0, "bg": 0, "bkg": 0, "background": 0}
CLASSES |= {"1": 1, "true": 1, "s": 1, "sig": 1, "signal": 1}


class Awkward:
    """The module awkward, which loads on first use because a flat table does not need it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("awkward"), name)


ak = Awkward()
Lists = Any  # an Awkward array, usually with a list for each event


def plain(values: Any) -> Any:
    """Bring any library's array into the form that the rest of this package expects.

    Numbers are a NumPy array in this machine's byte order, with NaN for what was masked. Lists are
    a NumPy or Awkward array with more than one dimension. Anything else counts as text.
    """
    if isinstance(values, pd.api.extensions.ExtensionArray):
        if (kind := getattr(values.dtype, "numpy_dtype", np.dtype(object))).kind not in "biuf":
            return values
        values = np.ma.array(values.to_numpy(kind, na_value=kind.type(0)), mask=values.isna())
    elif not isinstance(values, np.ndarray):
        return values if values.ndim > 1 else plain(values.to_numpy())
    if np.ma.is_masked(values):
        exact = values.dtype.kind not in "biuf" or is_wide(values.compressed())
        return np.where(values.mask, np.nan, values.data.astype(object if exact else float))
    first = values[:100] if values.dtype.kind in "SO" and values.ndim == 1 else ()
    if any(isinstance(cell, bytes) for cell in first):
        return np.char.decode(values.astype(bytes), errors="replace")
    if any(isinstance(cell, list | np.ndarray) for cell in first):
        with suppress(ValueError, TypeError):  # much faster, if all lists have one length
            return np.array(values.tolist(), float)
        return ak.from_iter(None if np.isscalar(cell) else cell for cell in values)
    kind = values.dtype.newbyteorder("=")  # FastJet needs it spelt so, even where "<" is the same
    return np.asarray(values) if kind.byteorder == "|" else np.asarray(values, kind).view(kind)


def is_numeric(values: Any) -> bool:
    return values.ndim == 1 and isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def is_wide(values: Any) -> bool:
    """Whether these are whole numbers that float64 would round, as 64-bit event numbers are."""
    if values.dtype == object:
        return pd.api.types.infer_dtype(values) == "integer"
    wide_type = is_numeric(values) and values.dtype.kind in "iu" and values.itemsize == 8
    return wide_type and max(values.max(initial=0), -int(values.min(initial=0))) > EXACT


def as_text(values: Any) -> pd.Series:
    text = pd.Series(values).astype("str").str.strip()
    return text.mask(text.isin(MISSING))


def is_text(values: Any) -> bool:
    """Whether a column holds words or dates. One with a few words among numbers does not."""
    cells = [] if is_numeric(values) or values.ndim > 1 else as_text(values[:1000]).dropna()
    return len(cells) > 0 and not any(map(NUMBER_LIKE.fullmatch, cells))


def as_numbers(values: Any, name: str, wide: bool = False) -> np.ndarray:
    """Return a numeric array, with NaN for what is missing. Text may have decimal commas.

    With `wide`, Python's integers stay as they are, so that none is rounded.
    """
    if values.ndim > 1:
        entry = f"In an expression, write {quoted(name)}{'[0]' * (values.ndim - 1)}"
        raise InputError(f"{lists_error({name: values.ndim - 1})}. {entry}")
    if is_numeric(values) or (wide and is_wide(values)):
        return np.asarray(values)
    text = as_text(values).str.lower().replace({"true": "1", "false": "0"}).str.replace("−", "-")
    if (wrong := text.notna() & ~text.str.fullmatch(NUMBER)).any():
        raise InputError(f"column {name} holds {as_text(values)[wrong].iloc[0]!r}, not a number")
    commas, points = (text[text.str.contains(mark, regex=False)] for mark in ",.")
    if len(commas) and len(points):
        raise InputError(
            f"column {name} holds both {commas.iloc[0]} and {points.iloc[0]}, so its decimal mark "
            "is ambiguous; save it without thousands separators"
        )
    text = text.str.replace(",", ".").str.replace("d", "e")
    return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def as_codes(values: Any) -> pd.Series:
    """Return text in which 1, 1.0 and 1,0 are alike."""
    return as_text(values).str.lower().str.replace(r"[.,]0*(e\+0+)?$", "", regex=True)


def holds_only(values: Any, codes: Iterable[str]) -> bool:
    """Whether a column has values, and they are all among these."""
    found = set() if values.ndim > 1 else set(as_codes(pd.unique(values)).dropna())
    return bool(found) and found <= set(codes)


def as_labels(values: Any, name: str, seen: set[str]) -> np.ndarray:
    """Return 0 for background and 1 for signal. `seen` gathers a file's spellings of the two."""
    if values.ndim > 1:
        example = hint("label", f"{name}[{min(1, len(values[0]) - 1)}]")
        raise InputError(f"the label {name} is a list. Name the signal's entry, as in {example}")
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    spelt = as_codes(distinct)
    seen.update(spelt.dropna())
    if spelt.isna().any():
        fault = f"some events have no value in the label column {name}"
    elif not seen <= CLASSES.keys() or {"-1", "0"} <= seen:
        fault = f"the label {name} must have two values, such as 0 and 1 or b and s, but has "
        fault += listed(sorted(seen))
    else:
        return spelt.map(CLASSES).to_numpy(int)[codes]
    signal = "1" if "1" in seen else next(iter(as_text(distinct).dropna()), "1")
    signal = signal if re.fullmatch(NUMBER, signal) else f'"{signal}"'
    example = hint("label", f"{quoted(name)} == {signal}")
    raise InputError(f"{fault}. Say which events are the signal, as in {example}")


def as_lists(values: Any, name: str) -> Lists:
    if values.ndim == 1 and not pd.isna(values).all():
        raise InputError(f"column {name} has one value for each event, and not a list")
    return ak.Array(values if values.ndim > 1 else np.empty((len(values), 0)))


def lists_error(lists: Mapping[str, int], flat: Sequence[str] = ()) -> InputError:
    """`lists` gives the depth of each column that holds lists, and `flat` the other features."""
    name = min(lists, key=lambda name: (not re.search("(?i)pt$", name), lists[name]))
    return InputError(
        f"each event has a list of values in {listed(lists, 20)}. Name the features that you want, "
        "where [:2] gives the first two values of a list, padded with NaN. For example: "
        f"{hint('columns', [*flat[:3], name + '[:2]' * lists[name]])}"
    )
