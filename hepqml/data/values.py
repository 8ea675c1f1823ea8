"""From stored columns to numbers and labels, whatever the format."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from hepqml._support.validation import listed
from hepqml.errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "None", "nan", "NaN")
NUMBER = r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?|nan)"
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


def as_text(values: Any) -> pd.Series:
    text = pd.Series(values).astype("str").str.strip()
    return text.mask(text.isin(MISSING))


def first_cells(values: Any) -> list[str]:
    """The start of a column that is not yet numbers, less what is missing."""
    return [] if is_numeric(values) or is_list(values) else list(as_text(values[:1000]).dropna())


def is_text(values: Any) -> bool:
    """Whether a column holds words or dates. One with a few words among numbers does not."""
    cells = first_cells(values)
    return len(cells) > 0 and not any(map(NUMBER_LIKE.fullmatch, cells))


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A numeric array, with NaN for what is missing. Text may have decimal commas."""
    if is_numeric(values):
        return np.asarray(values)
    if is_list(values):
        raise lists_error([name])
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
    return text.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def refuse_thousands(columns: Iterable[Any], commas_are_decimal: bool) -> None:
    """1,200 is ambiguous unless another number shows the comma to be decimal; then 1.200 is."""
    cells = [
        cell for values in columns for cell in first_cells(values) if re.fullmatch(NUMBER, cell)
    ]
    commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
    for marked in ([] if commas_are_decimal else commas, points if commas else []):
        if marked and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked):
            raise InputError(
                f"{marked[0]} is ambiguous: its mark may be for decimals or for thousands; save "
                "the numbers with decimal points and no thousands separators"
            )


def as_codes(values: Any) -> pd.Series:
    """Text in which 1, 1.0 and 1,0 are alike."""
    return as_text(values).str.lower().str.replace(r"[.,]0*(e\+0+)?$", "", regex=True)


def holds_only(values: Any, codes: Iterable[str]) -> bool:
    """Whether a column has values, and they are all among these."""
    found = set() if is_list(values) else set(as_codes(pd.unique(values)).dropna())
    return bool(found) and found <= set(codes)


def as_labels(values: Any, name: str, seen: set[str]) -> np.ndarray:
    """0 for background and 1 for signal. `seen` gathers the spellings met in a file so far."""
    if is_list(values):
        raise InputError(f"the label {name} is a list; give one of its values, such as {name}[1]")
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    spelt = as_codes(distinct)
    if spelt.isna().any():
        raise InputError(f"some events have no value in the label column {name}")
    seen.update(spelt)
    if not seen <= CLASSES.keys() or {"-1", "0"} <= seen:
        raise InputError(
            f"the label {name} must have two values, such as 0 and 1 or b and s, but has "
            f"{listed(sorted(seen))}; keep two with `cut`, or name another `label`"
        )
    return spelt.map(CLASSES).to_numpy(int)[codes]


def element(lists: Any, position: int, name: str) -> np.ndarray:
    """One entry of each event's list, or NaN where the list is too short."""
    import awkward as ak

    if len(lists) == 0:
        return np.empty(0)
    if not is_list(lists):
        raise InputError(f"column {name} has one value an event, so it takes no [{position}]")
    if isinstance(lists, np.ndarray):
        lists = ak.from_iter(lists) if lists.dtype == object else ak.from_numpy(lists)
    entries = ak.firsts(ak.values_astype(lists[:, position : position + 1], float))
    return np.asarray(ak.to_numpy(ak.fill_none(entries, np.nan, axis=0)))


def lists_error(names: list[str]) -> InputError:
    return InputError(
        f"each event has a list of values in {listed(names, 20)}. Name the features in `columns`, "
        f"where {names[0]}[:2] gives the first two values, padded with NaN; on the command "
        f"line, -p columns \"['{names[0]}[:2]', ...]\""
    )
