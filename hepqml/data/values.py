"""From stored columns to numbers and labels, whatever the format."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from hepqml._support.validation import listed
from hepqml.data.hints import hint, quoted
from hepqml.errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None", "nan", "NaN")
NUMBER = r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+|d[-+]\d+)?|inf(inity)?|nan)"
EXACT = 2**53  # float64 holds every whole number up to here
THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
TRUTH = {"true": "1", "false": "0"}
# Meant as a number, even if it cannot be read as one: 1.234,5 or (3) or 20 GeV, but not 1.5.2018.
NUMBER_LIKE = re.compile(rf"{NUMBER}|true|false|(?!(\d\d?\.){{2}})\W*\d[\d.,'\s]*\W*([kMGT]?eV)?")
CLASSES = {"0": 0, "-1": 0, "false": 0, "b": 0, "bg": 0, "bkg": 0, "background": 0}
CLASSES |= {"1": 1, "true": 1, "s": 1, "sig": 1, "signal": 1}


def is_numeric(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"


def is_list(values: Any) -> bool:
    """Whether each event has a list of values."""
    if values.ndim > 1:
        return True
    return values.dtype == object and any(isinstance(v, list | np.ndarray) for v in values[:100])


def is_wide(values: Any) -> bool:
    """Whether these are whole numbers that float64 would round, as 64-bit event numbers are."""
    if values.dtype == object:
        return infer_dtype(values) == "integer"
    wide_type = is_numeric(values) and values.dtype.kind in "iu" and values.itemsize == 8
    return wide_type and max(values.max(initial=0), -int(values.min(initial=0))) > EXACT


def unmasked(values: Any) -> Any:
    """Return a NumPy array with NaN for each value that is under a NumPy or Awkward mask."""
    values = values if isinstance(values, np.ndarray) else values.to_numpy()
    data = np.ma.getdata(values)
    if not np.ma.is_masked(values):
        return data
    exact = data.dtype.kind not in "biuf" or is_wide(values.compressed())
    return np.where(values.mask, np.nan, data.astype(object if exact else float))


def from_awkward(values: Any) -> Any:
    """Lists stay in Awkward Array, and a flat column becomes a NumPy array."""
    return values if values.ndim > 1 else unmasked(values)


def as_lists(values: Any, name: str) -> Any:
    import awkward as ak

    if not is_list(values):
        raise InputError(f"column {name} has one value for each event, and not a list")
    if getattr(values, "dtype", None) == np.dtype(object):  # pandas marks an absent list with NaN
        return ak.from_iter(None if np.isscalar(entry) else entry for entry in values)
    return ak.Array(values)


def depth_of(values: Any) -> int:
    """Return 0 for a flat column, 1 for lists, 2 for lists of lists, and so on."""
    return as_lists(values, "").ndim - 1 if is_list(values) else 0


def as_text(values: Any) -> pd.Series:
    text = pd.Series(values).astype("str").str.strip()
    return text.mask(text.isin(MISSING))


def is_text(values: Any) -> bool:
    """Whether a column holds words or dates. One with a few words among numbers does not."""
    cells = [] if is_numeric(values) or is_list(values) else as_text(values[:1000]).dropna()
    return len(cells) > 0 and not any(map(NUMBER_LIKE.fullmatch, cells))


def as_numbers(values: Any, name: str, wide: bool = False) -> np.ndarray:
    """Return a numeric array, with NaN for what is missing. Text may have decimal commas.

    With `wide`, Python's integers stay as they are, so that none is rounded.
    """
    if is_list(values):
        raise lists_error({name: depth_of(values)})
    if is_numeric(values) or (wide and is_wide(values)):
        return np.asarray(values)
    text = as_text(values).str.lower().replace(TRUTH).str.replace("−", "-")
    wrong = text.notna() & ~text.str.fullmatch(NUMBER)
    if wrong.any():
        raise InputError(f"column {name} holds {as_text(values)[wrong].iloc[0]!r}, not a number")
    commas, points = (text[text.str.contains(mark, regex=False)] for mark in ",.")
    if len(commas) and len(points):
        raise InputError(
            f"column {name} holds both {commas.iloc[0]} and {points.iloc[0]}, so its decimal mark "
            "is ambiguous; save it without thousands separators"
        )
    text = text.str.replace(",", ".").str.replace("d", "e")
    return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def refuse_thousands(columns: Iterable[Any], semicolons: bool, decimal_comma: bool) -> bool:
    """Refuse numbers such as 1,200, and return whether the file is now known to use decimal commas.

    1,200 is ambiguous unless another number, or a semicolon between the cells, shows that the comma
    is a decimal mark. Then 1.200 is ambiguous.
    """
    texts = [as_text(values) for values in columns if not is_numeric(values)]
    marked = {}
    for mark in ",.":
        found = [text[text.str.contains(mark, regex=False)] for text in texts]
        cells = pd.concat([pd.Series(dtype="str"), *found])
        marked[mark] = cells[cells.str.fullmatch(NUMBER)]
    commas = decimal_comma or len(marked[","]) > 0
    for mark, doubtful in ((",", not semicolons and not decimal_comma), (".", commas)):
        if doubtful and len(marked[mark]) and marked[mark].str.fullmatch(THOUSANDS).all():
            raise InputError(
                f"{marked[mark].iloc[0]} is ambiguous, since its mark may be for decimals or for "
                "thousands. Save the numbers with decimal points and no thousands separators"
            )
    return commas


def as_codes(values: Any) -> pd.Series:
    """Text in which 1, 1.0 and 1,0 are alike."""
    return as_text(values).str.lower().str.replace(r"[.,]0*(e\+0+)?$", "", regex=True)


def holds_only(values: Any, codes: Iterable[str]) -> bool:
    """Whether a column has values, and they are all among these."""
    found = set() if is_list(values) else set(as_codes(pd.unique(values)).dropna())
    return bool(found) and found <= set(codes)


def as_labels(values: Any, name: str, seen: set[str]) -> np.ndarray:
    """Return 0 for background and 1 for signal. `seen` gathers a file's spellings of the two."""
    if is_list(values):
        raise InputError(
            f"the label {name} is a list. Name the signal's entry, as in "
            f"{hint('label', f'{name}[{min(1, len(values[0]) - 1)}]')}"
        )
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    spelt = as_codes(distinct)
    seen.update(spelt.dropna())
    if spelt.isna().any():
        fault = f"some events have no value in the label column {name}"
    elif not seen <= CLASSES.keys() or {"-1", "0"} <= seen:
        fault = (
            f"the label {name} must have two values, such as 0 and 1 or b and s, but has "
            f"{listed(sorted(seen))}"
        )
    else:
        return spelt.map(CLASSES).to_numpy(int)[codes]
    example = "1" if "1" in seen else next(iter(as_text(distinct).dropna()), "1")
    example = example if re.fullmatch(NUMBER, example) else f'"{example}"'
    raise InputError(
        f"{fault}. Say which events are the signal, as in "
        f"{hint('label', f'{quoted(name)} == {example}')}"
    )


def element(values: Any, position: int, name: str) -> Any:
    """Return one entry of each event's list, or NaN where the list is too short."""
    import awkward as ak

    if len(values) == 0 or (is_numeric(values) and np.isnan(values).all()):
        return np.full(len(values), np.nan)
    return from_awkward(ak.firsts(as_lists(values, name)[:, position : position + 1]))


def lists_error(lists: Mapping[str, int], flat: Sequence[str] = ()) -> InputError:
    """`lists` gives the depth of each column that holds lists, and `flat` the other features."""
    name = min(lists, key=lambda name: (not re.search("(?i)pt$", name), lists[name]))
    return InputError(
        f"each event has a list of values in {listed(lists, 20)}. Name the features that you want, "
        "where [:2] gives the first two values of a list, padded with NaN. For example: "
        f"{hint('columns', [*flat[:3], name + '[:2]' * lists[name]])}"
    )
