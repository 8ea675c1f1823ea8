"""Placeholders: numbers such as -999 that a file holds where a value is missing."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hepqml._support.threads import in_blocks
from hepqml._support.validation import listed
from hepqml.data.joining import TILE, common_array
from hepqml.data.table import ROW, STORED, Batch, Column, Table
from hepqml.data.values import as_lists, as_numbers, is_list, is_text, is_wide
from hepqml.errors import InputError

WHOLE_NINES = tuple(1.0 - 10**n for n in range(2, 11))
NINES = (*WHOLE_NINES, -99.9, -99.99, -999.9, -999.99, -9999.9)
ROUND = (-25, -666, -777, -888, -7777, -8888, -(2**31), *(-(10**n) for n in range(2, 13)))
LARGEST_INTEGERS = (2**31 - 1, 2**32 - 1)
HUGE = 1e30  # no measurement is this large, and the largest float32 is a common default
CONTINUOUS = 20  # distinct values
SAMPLE = 1000
ENDS = (np.fmin, np.fmax)

Case = tuple[Column, float]  # a value that may be a placeholder, and its column


@np.errstate(over="ignore")
def equals(values: np.ndarray, value: float) -> np.ndarray:
    """Also where the value has been through float32, which changes -999.9."""
    rounded = float(np.float32(value))
    return values == value if rounded == value else (values == value) | (values == rounded)


def candidates(low: float, high: float) -> list[float]:
    """Return the values that may be placeholders, in a column that runs from `low` to `high`."""
    found = [value for value in WHOLE_NINES if low <= value <= high]
    # Nines keep their digits when MeV become GeV, or a number passes through float32.
    if low < 0 and re.match(r"-9\.9+0*e", nines := f"{low:e}"):
        found += [float(nines)] * (float(nines) not in found)
    elif -np.inf < low < 0 and low % 1 == 0 and not equals(np.array(found), low).any():
        found.append(low)
    return found + [high] * (HUGE <= high < np.inf or -high in NINES or high in LARGEST_INTEGERS)


@np.errstate(over="ignore")
def verdict(values: np.ndarray, value: float) -> bool | None:
    """Whether a value recurs and stands apart from the others; None if they are too few to tell.

    The less usual the value is as a placeholder, the more is asked. A -1 must not be a charge, nor
    a -211 a particle's code, so such a value counts only in a column that is continuous.
    """
    same = equals(values, value)
    if not (count := int(np.count_nonzero(same))):
        return False

    low, high = sorted((0.5 * value, 1.5 * value))
    near = values[(values > low) & (values < high) & ~same]
    if value in NINES or abs(value) >= HUGE:
        # These may lie among the values of a wide column, as a spike, or beside a second code such
        # as -998. No measurement is -999.
        levels, repeats = np.unique(near, return_counts=True)
        codes = count > 1 and len(near) > 1 and (abs(levels - value) <= 2).all()
        apart = count > 2 * len(near) or count > 10 * repeats.max() or codes
        certain = (value <= -999 or value >= HUGE) and count < len(values)
        return bool(apart) and (count > 1 or certain or None)
    # Many events at -25 may have a few real values at -20. A clipped column has no such gap.
    nearest = np.count_nonzero(abs(near - value) < 0.1 * abs(value))
    beyond_a_gap = abs(value) >= 9 and count > 10 * len(near) and count > 100 * nearest
    if (len(near) and not beyond_a_gap) or (values == -value).any():
        return False
    others = values[~same & np.isfinite(values)][:SAMPLE]
    fractional, continuous = (others % 1).any(), len(np.unique(others)) > CONTINUOUS
    usual = value in ROUND or value >= 999 or (fractional and value in (-9, -10, 99))
    if usual or (fractional and continuous):
        return count > 1 or None
    return None if len(others) <= 5 * CONTINUOUS else False


def extremes(columns: list[np.ndarray]) -> list[tuple[float, float]]:
    """Return the least and the largest value of each column, leaving out NaN."""
    matrix = common_array(columns) if columns else None
    if matrix is None or len(columns) == 1:
        return [(float(np.fmin.reduce(c)), float(np.fmax.reduce(c))) for c in columns]

    # For an array that is stored by rows, this is ten times faster than a pass for each column.
    ends: list[list[np.ndarray]] = []

    def of_tile(rows: slice) -> None:
        long_rows = matrix[rows].reshape(-1, math.gcd(len(matrix[rows]), 64) * len(columns))
        ends.append([end.reduce(end.reduce(long_rows).reshape(-1, len(columns))) for end in ENDS])

    in_blocks(of_tile, len(matrix), TILE, cost=matrix.size)
    return list(
        zip(*(end.reduce(np.vstack(ends, dtype=float)).tolist() for end in ENDS), strict=True)
    )


def placeholders(values: np.ndarray) -> list[float]:
    """Return the numbers that stand for a missing value in one column."""
    if not len(values):
        return []
    found = [value for value in candidates(*extremes([values])[0]) if verdict(values, value)]
    return found and found + placeholders(without(values, found))


def without(values: np.ndarray, marks: Iterable[float]) -> np.ndarray:
    """Return the values with NaN in place of these placeholders."""
    for value in marks:
        values = blanked(values, equals(values, value))
    return values


@np.errstate(invalid="ignore")
def blanked(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """0 / 0 is NaN. `numpy.where` takes twice as long, since its branch cannot be predicted."""
    kept = np.multiply(values, ~where, dtype=np.result_type(values, 1.0))
    return np.divide(kept, ~where, out=kept)


def stated(missing: Any) -> list[float] | None:
    """Read the option `missing`: None to find placeholders, False for none, or their values."""
    if missing is None:
        return None
    if str(missing).lower() in ("none", "false"):
        return []
    try:
        return [float(mark) for text in np.ravel(missing) for mark in str(text).split(",")]
    except (TypeError, ValueError):
        raise InputError(
            f"missing must be a number, a list of numbers or False, not {missing!r}"
        ) from None


def numbers_in(column: Column, batch: Batch) -> np.ndarray | None:
    """Return all the numbers of a column, lists joined. Text and 64-bit identifiers have none."""
    values = column.of(batch)
    if is_list(values):
        import awkward as ak

        values = np.asarray(ak.flatten(as_lists(values, column.name), axis=None))
    try:
        values = None if is_text(values) else as_numbers(values, column.name, wide=True)
    except InputError:  # whatever needs the column as numbers reports this
        return None
    return None if values is None or not len(values) or is_wide(values) else values


class Placeholders:
    """Finds the placeholders of a file's columns as it is read, and replaces them with NaN.

    `known` holds those of each column so far, and is shared by the files of a source.
    """

    def __init__(
        self,
        table: Table,
        columns: list[Column],
        weights: list[Column],
        missing: Any,
        known: dict[Column, set[float]],
    ):
        self.known = known
        own = missing if isinstance(missing, Mapping) else {}
        default = stated(table.missing if own or missing is None else missing)
        # A weight of -1 or -25 is real, but one of -999 is not.
        for_weights = [] if default == [] else WHOLE_NINES[1:4]
        self.stated: dict[Column, Any] = dict.fromkeys(weights, for_weights)
        self.stated |= dict.fromkeys(columns, default)
        for name, marks in own.items():
            named = table.column(name)
            covered = [c for c in self.stated if named in (c, Column(c.name))]
            self.stated |= dict.fromkeys(covered, stated(marks))
        self.judged: set[Case] = set()
        self.replaced: dict[float, dict[str, None]] = {}

    def replace(self, batch: Batch, table: Table) -> None:
        rest = None if len(batch[ROW]) == table.size else table
        found = {c: numbers_in(c, batch) for c, marks in self.stated.items() if marks != []}
        numbers = {column: values for column, values in found.items() if values is not None}
        changed = numbers
        while changed:
            changed = {c: self.cleaned(c, values) for c, values in changed.items()}
            numbers |= changed
            unstated = {c: values for c, values in changed.items() if self.stated[c] is None}
            changed = {c: numbers[c] for c in self.search(unstated, rest)}
        for column, values in numbers.items():
            if not is_list(column.of(batch)):
                if values is not found[column]:
                    batch[STORED, column] = found[column]
                batch[column.key] = values
                continue
            import awkward as ak

            for value in self.stated[column] or self.known.get(column, ()):
                lists = as_lists(column.of(batch), column.name)
                batch[column.key] = ak.where(equals(lists, value), np.nan, lists)

    def cleaned(self, column: Column, values: np.ndarray) -> np.ndarray:
        for value in self.stated[column] or self.known.get(column, ()):
            if (same := equals(values, value)).any():
                self.replaced.setdefault(value, {})[str(column)] = None
                values = blanked(values, same)
        return values

    def search(self, numbers: dict[Column, np.ndarray], rest: Table | None) -> set[Column]:
        """Judge each value that is new, and return the columns that gained a placeholder."""
        verdicts = {
            (column, value): verdict(numbers[column], value)
            for column, ends in zip(numbers, extremes(list(numbers.values())), strict=True)
            for value in candidates(*ends)
            if (column, value) not in self.judged
        }
        self.judged |= {case for case in verdicts if equals(numbers[case[0]], case[1]).any()}
        if rest and (open_cases := [k for k, v in verdicts.items() if v is None]):
            verdicts |= self.survey(open_cases, rest)
        found = [case for case, is_placeholder in verdicts.items() if is_placeholder]
        for column, value in found:
            self.known.setdefault(column, set()).add(value)
        return {column for column, _ in found}

    def survey(self, cases: list[Case], table: Table) -> dict[Case, bool | None]:
        """Judge on a sample from the whole file what one batch cannot settle."""
        samples: dict[Case, list[np.ndarray]] = {case: [] for case in cases}
        names = list({column.name for column, _ in cases})
        for batch in table.read(names, table.step(len(names))):
            for (column, value), parts in samples.items():
                if (values := numbers_in(column, batch)) is not None:
                    values = self.cleaned(column, values)
                    same = equals(values, value)
                    parts += [values[same][:SAMPLE], values[~same][:SAMPLE]]
        return {case: verdict(np.concatenate(parts), case[1]) for case, parts in samples.items()}

    def sentences(self) -> list[str]:
        return [
            f"The value {value:.10g} is taken as missing in {listed(names, 12)}."
            for value, names in self.replaced.items()
        ]
