"""Numbers and tables for reading, rounded by their uncertainty."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

MOST_DECIMALS = 6
# What a reader sees in place of a column's name in the saved tables.
HEADINGS = {
    "auc": "AUC",
    "difference": "difference (95% interval)",
    "ensemble": "ensemble AUC",
    "n_features": "features",
    "published": "the paper's AUC",
    "validation_auc": "validation AUC",
}


def in_words(items: Iterable[str]) -> str:
    """Join `items` as "a, b and c"."""
    *others, last = [*items] or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def _decimals(uncertainty: float) -> int:
    """Keep one digit of an uncertainty, or two if it starts with 1 or 2, up to three decimals."""
    if not 0 < uncertainty < np.inf:
        return 3
    first = -int(np.floor(np.log10(uncertainty)))
    second = first < 3 and uncertainty * 10.0**first < 3
    return int(np.clip(first + second, 0, MOST_DECIMALS))


def plus_minus(value: float, uncertainty: float) -> str:
    """Write a `value` and its `uncertainty`, both rounded by the latter, which may be NaN.

    The spaces do not break at the end of a line.

    Examples
    --------
    >>> plus_minus(0.91234, 0.0123).split(), plus_minus(0.91234, 0.056).split()
    (['0.912', '±', '0.012'], ['0.91', '±', '0.06'])
    """
    if np.isnan(value):
        return "–"
    places = _decimals(uncertainty)
    error = f"\u00a0±\u00a0{uncertainty:.{places}f}" if round(uncertainty, places) > 0 else ""
    return f"{value:.{places}f}{error}".replace("-", "−")


def interval(gain: Any) -> str:
    """Write the `difference` of a row and its interval, rounded by its width, but not to zero.

    Examples
    --------
    >>> interval(pd.Series({"difference": -0.00082, "low": -0.00141, "high": -0.00023}))
    '−0.0008 (−0.0014 to −0.0002)'
    """
    if np.isnan(values := (gain.difference, gain.low, gain.high)).any():
        return "–"
    places = _decimals((gain.high - gain.low) / 2)
    while places < MOST_DECIMALS and any(end and not round(end, places) for end in values[1:]):
        places += 1
    return "{} ({} to {})".format(*(f"{value:+z.{places}f}".replace("-", "−") for value in values))


def readable(table: pd.DataFrame, across: str | None = None) -> pd.DataFrame:
    """Return a table for reading, in which each number stands with its uncertainty.

    Parameters
    ----------
    table : DataFrame
        As `summarise` or `compare` returns it.
    across : str, optional
        The column, such as "target", whose values each get a column of AUCs.
    """
    if "difference" in table:
        table = table.assign(difference=list(map(interval, table.itertuples())))
    for mean, deviation in (("auc", "std"), ("published", "published_std")):
        if deviation in table:
            table = table.assign(**{mean: list(map(plus_minus, table[mean], table[deviation]))})
    table = table.drop(columns=["low", "high", "std", "published_std"], errors="ignore")
    if across:
        keys = list(table.columns.drop(["auc", across]))
        wide = table.pivot_table("auc", keys, across, aggfunc="first", sort=False)
        table = wide.add_prefix("AUC, ").reset_index().rename_axis(columns=None)
    return table.rename(columns=HEADINGS)


def rounded(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    """Return a `table` for reading, with floats written to this number of significant `digits`."""

    def text(value: float) -> str:
        value = float(f"{value:.{digits}g}")
        places = digits - 1 - np.floor(np.log10(abs(value) or 1))
        return f"{value:,.{int(max(places, 0))}f}".replace("-", "−")

    return table.assign(**table.select_dtypes("float").map(text, na_action="ignore"))
