"""Verdicts from intervals, and numbers in words, rounded by their uncertainty."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hepqml.run.results import verbatim

MOST_DECIMALS = 6


def tally(differences: Any, above: float = 0, below: float = np.inf) -> tuple[int, int, int]:
    """Count the intervals that support a claim, that contradict it, and that do neither.

    Parameters
    ----------
    differences : DataFrame or Difference
        Anything with `low` and `high`, such as the table from `compare`.
    above, below : float
        The claim is that the difference lies between these. By default, that it is positive.
    """
    low, high = np.atleast_1d(differences.low, differences.high)
    agree, against = (above < low) & (high < below), (high < above) | (below < low)
    return int(agree.sum()), int(against.sum()), int((~agree & ~against).sum())


def verdict(differences: Any, above: float = 0, below: float = np.inf) -> str:
    """Say whether a claim "holds" or "fails" (perhaps "in part"), or is "mixed" or "undecided".

    Without any interval, it is "not tested".

    Parameters
    ----------
    differences, above, below
        As in `tally`.

    Examples
    --------
    >>> verdict(pd.DataFrame({"low": [0.01, -0.01], "high": [0.03, 0.02]}))
    'holds in part'
    """
    agree, against, undecided = tally(differences, above, below)
    if agree and against:
        return "mixed"
    if agree or against:
        return ("holds" if agree else "fails") + (" in part" if undecided else "")
    return "undecided" if undecided else "not tested"


def standing(gain: Any) -> str:
    """Return "ahead of", "behind" or "not distinguishable from", for the interval `gain`."""
    return ("ahead of", "behind", "not distinguishable from")[tally(gain).index(1)]


def record(differences: pd.DataFrame) -> str:
    """Put a table of `differences` in words: "ahead in 2 and behind in 1 of 3 comparisons"."""
    outcomes = zip(("ahead", "behind", "undecided"), tally(differences), strict=True)
    counts = in_words(f"{outcome} in {count}" for outcome, count in outcomes if count)
    return f"{counts} of {len(differences)} comparison{'s' * (len(differences) != 1)}"


def in_words(items: Iterable[str]) -> str:
    """Join `items` as "a, b and c"."""
    *others, last = [*items] or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def bullets(lines: Iterable[str]) -> str:
    """Join `lines` as a Markdown list."""
    return "\n".join(f"- {line}" for line in lines)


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
    """Write a difference and its interval, rounded by its width. No end is rounded to zero.

    Parameters
    ----------
    gain : Difference
        It may also be a row of the table from `compare`.

    Examples
    --------
    >>> from hepqml.metrics import Difference
    >>> interval(Difference(-0.00082, -0.00141, -0.00023))
    '−0.0008 (−0.0014 to −0.0002)'
    """
    values = gain.difference if hasattr(gain, "difference") else gain.mean, gain.low, gain.high
    if np.isnan(values).any():
        return "–"
    places = _decimals((gain.high - gain.low) / 2)
    while places < MOST_DECIMALS and any(end and not round(end, places) for end in values[1:]):
        places += 1
    mean, low, high = (f"{value:+z.{places}f}".replace("-", "−") for value in values)
    return f"{mean} ({low} to {high})"


def with_intervals(differences: pd.DataFrame) -> pd.DataFrame:
    """Return a table of `differences` for reading, with one rounded column in place of three."""
    texts = [interval(row) for row in differences.itertuples()]
    others = differences.drop(columns=["difference", "low", "high"])
    return others.assign(**{"difference (95% interval)": texts})


def by_target(summary: pd.DataFrame, keys: Sequence[str], across: str = "target") -> pd.DataFrame:
    """Return a summary for reading, with one column of "mean ± standard deviation" per target.

    Parameters
    ----------
    summary : DataFrame
        As `summarise` returns it.
    keys : list of str
        The columns that name a row.
    across : str
        The column whose values each get a column, if these are not the targets.
    """
    cells = summary.assign(cell=list(map(plus_minus, summary.auc, summary["std"])))
    wide = cells.pivot_table("cell", list(keys), across, aggfunc="first", sort=False)
    table = wide.add_prefix("AUC, ").reset_index().rename_axis(columns=None)
    return table.rename(columns={"n_features": "features"})


def ranking(names: Sequence[str]) -> str:
    """Write a sentence that names a winner only if `names`, from `leaders`, has just one."""
    top, *others = (f"*{verbatim(name)}*" for name in names)
    if not others:
        return f"The best model is {top}."
    return f"No model is clearly the best: {in_words(others)} cannot be told apart from {top}."


def rounded(table: pd.DataFrame, digits: int = 2) -> pd.DataFrame:
    """Return a `table` for reading, with floats written to this number of significant `digits`."""

    def text(value: float) -> str:
        value = float(f"{value:.{digits}g}")
        places = digits - 1 - np.floor(np.log10(abs(value) or 1))
        return f"{value:,.{int(max(places, 0))}f}".replace("-", "−")

    return table.assign(**table.select_dtypes("float").map(text, na_action="ignore"))
