"""Placeholders: numbers such as -999 that a file holds where a value is missing."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from hepqml._support.threads import in_blocks
from hepqml._support.validation import listed
from hepqml.data.joining import TILE, common_array
from hepqml.data.roles import Roles, sources
from hepqml.data.table import Batch, Column, Table, Term
from hepqml.data.values import ak, as_numbers, is_text, is_wide
from hepqml.errors import InputError

WHOLE_NINES = tuple(1.0 - 10**n for n in range(2, 11))
NINES = (*WHOLE_NINES, -99.9, -99.99, -999.9, -999.99, -9999.9)
ROUND = (-25, -666, -777, -888, -7777, -8888, -(2**31), *(-(10**n) for n in range(2, 13)))
LARGEST_INTEGERS = (2**31 - 1, 2**32 - 1)
HUGE = 1e30  # no measurement is this large, and the largest float32 is a common default
CONTINUOUS = 20  # distinct values
SAMPLE = 1000
ENDS = (np.fmin.reduce, np.fmax.reduce)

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


def extremes(columns: list[np.ndarray]) -> np.ndarray:
    """Return the least and the largest value of each column, leaving out NaN.

    Both come from one pass through memory, a tile at a time, which the cores share.
    """
    matrix, size = common_array(columns), max(map(len, columns), default=0)
    tile = 8 * TILE if matrix is None else TILE
    ends = np.full((size // tile + 1, len(columns), 2), np.nan)

    def of_tile(rows: slice) -> None:
        if matrix is None:
            for own, values in zip(ends[rows.start // tile], columns, strict=True):
                own[:] = [end(values[rows]) for end in ENDS] if rows.start < len(values) else np.nan
            return
        # NumPy is ten times faster along long rows than down each column of an array.
        long_rows = matrix[rows].reshape(-1, np.gcd(len(matrix[rows]), 64) * len(columns))
        ends[rows.start // tile].T[:] = [f(f(long_rows).reshape(-1, len(columns))) for f in ENDS]

    in_blocks(of_tile, size, tile, cost=size * len(columns))
    return np.c_[ENDS[0](ends[..., 0]), ENDS[1](ends[..., 1])]


def placeholders(values: np.ndarray) -> list[float]:
    """Return the numbers that stand for a missing value in one column."""
    found = [v for v in candidates(*extremes([values])[0].tolist()) if verdict(values, v)]
    return found and found + placeholders(without(values, found))


@np.errstate(invalid="ignore")
def without(values: Any, marks: Iterable[float]) -> Any:
    """Return the values, which may be lists, with NaN in place of these placeholders."""
    for value in marks:
        # 0 / 0 is NaN. `numpy.where` takes twice as long, since its branch cannot be predicted.
        kept = ~equals(values, value)
        values = values * kept / kept
    return values


def stated(missing: Any) -> list[float] | None:
    """Read the option `missing`: None to find placeholders, False for none, or their values."""
    if str(missing).lower() in ("none", "false"):
        return None if missing is None else []
    with suppress(TypeError, ValueError):
        return [float(mark) for text in np.ravel(missing) for mark in str(text).split(",")]
    raise InputError(f"missing must be a number, a list of numbers or False, not {missing!r}")


def numbers_in(batch: Batch, column: Column) -> np.ndarray:
    """Return all the numbers of a column, lists joined. Text and 64-bit identifiers have none."""
    values = batch[column]
    values = np.asarray(ak.flatten(values, axis=None)) if values.ndim > 1 else values
    with suppress(InputError):  # whatever needs the column as numbers reports this
        if not is_text(values) and not is_wide(values):
            return as_numbers(values, column.name)
    return np.empty(0)


class Placeholders:
    """Finds the placeholders of a file's columns as it is read, and replaces them with NaN.

    `known` holds those found so far under each column's name, and is shared by a source's files.
    """

    def __init__(self, table: Table, roles: Roles, missing: Any, known: dict[str, set[float]]):
        own = missing if isinstance(missing, Mapping) else {}
        default = stated(table.missing if own or missing is None else missing)
        # A weight of -1 or -25 is real, but one of -999 is not.
        for_weights = [] if default == [] else WHOLE_NINES[1:4]
        self.stated: dict[Column, Any] = dict.fromkeys(sources(roles.weight), for_weights)
        self.stated |= dict.fromkeys(roles.measured, default)
        for name, marks in own.items():
            pattern = re.escape((named := table.column(name)).name) + r"(\[\d+\])*"
            covered = [column for column in self.stated if re.fullmatch(pattern, column.name)]
            if isinstance(named, Term) and not covered:
                raise InputError(f"`missing` must name columns of the file, but {name} is computed")
            self.stated |= dict.fromkeys(covered, stated(marks))
        self.known = known
        self.judged: set[Case] = set()
        self.replaced: dict[float, dict[str, None]] = {}

    def replace(self, batch: Batch, table: Table) -> None:
        columns = [column for column, marks in self.stated.items() if marks != []]
        while columns:  # one placeholder may hide another, as -999 hides -25
            numbers = {column: self.clean(batch, column) for column in columns}
            unstated = {c: x for c, x in numbers.items() if len(x) and self.stated[c] is None}
            columns = self.search(unstated, None if batch.size == table.size else table)

    def clean(self, batch: Batch, column: Column) -> np.ndarray:
        """Replace the placeholders that are known, and return all the column's numbers."""
        numbers = numbers_in(batch, column)
        if len(numbers) and batch[column].ndim == 1:
            batch[column] = numbers
        for value in self.stated[column] or self.known.get(column.name, ()):
            if equals(numbers, value).any():
                self.replaced.setdefault(value, {})[column.name] = None
                batch.setdefault(column.with_placeholders, batch[column])
                batch[column] = without(batch[column], [value])
                numbers = numbers_in(batch, column)
        return numbers

    def search(self, numbers: dict[Column, np.ndarray], whole: Table | None) -> list[Column]:
        """Judge each value that is new, and return the columns that gained a placeholder."""
        verdicts = {
            (column, value): verdict(numbers[column], value)
            for column, ends in zip(numbers, extremes(list(numbers.values())), strict=True)
            for value in candidates(*ends.tolist())
            if (column, value) not in self.judged and equals(numbers[column], value).any()
        }
        self.judged.update(verdicts)
        if whole and (open_cases := [case for case in verdicts if verdicts[case] is None]):
            verdicts |= self.survey(open_cases, whole)
        for column, value in filter(verdicts.get, verdicts):
            self.known.setdefault(column.name, set()).add(value)
        return list(dict.fromkeys(column for column, _ in filter(verdicts.get, verdicts)))

    def survey(self, cases: list[Case], table: Table) -> dict[Case, bool | None]:
        """Judge on a sample from the whole file what one batch cannot settle."""
        samples: dict[Case, list[np.ndarray]] = {case: [] for case in cases}
        for batch in table.batches([column for column, _ in cases]):
            for (column, value), parts in samples.items():
                same = equals(values := self.clean(batch, column), value)
                parts += [values[same][:SAMPLE].copy(), values[~same][:SAMPLE].copy()]
        return {case: verdict(np.concatenate(parts), case[1]) for case, parts in samples.items()}

    def sentences(self) -> list[str]:
        return [
            f"The value {value:.10g} is taken as missing in {listed(names, 12)}."
            for value, names in self.replaced.items()
        ]
