"""What the intervals of a comparison say: verdicts on claims, and the best model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hepqml.run.results import Results, verbatim
from hepqml.study.comparison import compare, summarise
from hepqml.study.wording import in_words, interval, plus_minus


def tally(differences: Any, above: float = 0, below: float = np.inf) -> tuple[int, int, int]:
    """Count the intervals that lie between the limits, outside them, and across one of them."""
    low, high = np.atleast_1d(differences.low, differences.high)
    agree, against = (above < low) & (high < below), (high < above) | (below < low)
    return int(agree.sum()), int(against.sum()), int((~agree & ~against).sum())


def judge(
    claim: str, differences: pd.DataFrame, above: float = 0, below: float = np.inf
) -> dict[str, Any]:
    """Test a claim on differences in AUC, and return a row for a table of claims.

    Parameters
    ----------
    claim : str
        The claim in words.
    differences : DataFrame
        As `compare` returns it.
    above, below : float
        The claim is that each difference lies between these. By default, that it is positive.

    Returns
    -------
    row : dict
        `here` is "holds" or "fails" (perhaps "in part"), "mixed", "undecided" or "not tested".
        `for`, `against` and `undecided` count the intervals, and `change in AUC` puts them in
        words. If there is just one, the row also has its `difference`, `low` and `high`.

    Examples
    --------
    >>> judge("It helps", pd.DataFrame({"low": [0.01, -0.01], "high": [0.03, 0.02]}))["here"]
    'holds in part'
    """
    agree, against, undecided = tally(differences, above, below)
    verdict = "undecided" if undecided else "not tested"
    if agree and against:
        verdict = "mixed"
    elif agree or against:
        verdict = ("holds" if agree else "fails") + (" in part" if undecided else "")
    counts = {"for": agree, "against": against, "undecided": undecided}
    sides = in_words(f"{count} {side}" for side, count in counts.items() if count)
    evidence = {
        "change in AUC": f"{len(differences)} intervals: {sides}" if len(differences) else "–"
    }
    if len(differences) == 1:
        gain = differences.iloc[0]
        evidence = {"change in AUC": interval(gain), **gain[["difference", "low", "high"]]}
    return {"claim": claim, "here": verdict} | counts | evidence


def report_claims(
    results: Results, claims: Iterable[dict[str, Any]], heading: str, columns: Sequence[str]
) -> pd.DataFrame:
    """Show the table of claims in a report, and return it.

    Parameters
    ----------
    results : Results
        The report.
    claims : list of dict
        Rows from `judge`. A row that is repeated is shown once. Keys that you add are shown too.
    heading : str
        The heading of the claims' own column.
    columns : list of str
        The further columns that are saved.
    """
    table = pd.DataFrame(claims).drop_duplicates()
    saved = table.reindex(columns=["claim", *columns]).rename(columns={"claim": heading})
    numbers = ["for", "against", "undecided", "difference", "low", "high"]
    names = {"claim": heading, "events a class": "events per class"}
    shown = table.drop(columns=numbers, errors="ignore").rename(columns=names)
    caption = (
        "Each claim is tested by differences in AUC. A difference counts for or against it only if "
        "the whole 95% interval does. A claim holds in part if some count for it and none against."
    )
    results.table("claims", saved, shown, caption=caption)
    return table


def standing(differences: Any) -> str:
    """Return "ahead of" or the like for one interval, and count the outcomes of several."""
    if sum(counts := tally(differences)) == 1:
        return ("ahead of", "behind", "not distinguishable from")[counts.index(1)]
    outcomes = zip(("ahead", "behind", "undecided"), counts, strict=True)
    record = in_words(f"{outcome} in {count}" for outcome, count in outcomes if count)
    return f"{record} of {sum(counts)} comparisons with"


def emphasised(names: Iterable[str]) -> str:
    return in_words(f"*{verbatim(name)}*" for name in names)


def against(differences: pd.DataFrame) -> str:
    """Say how one model stands against each other: "ahead of *a* and *b*; behind *c*"."""
    standings = differences.groupby("second", sort=False).apply(standing)
    alike = standings.groupby(standings, sort=False)
    return "; ".join(f"{words} {emphasised(rivals.index)}" for words, rivals in alike)


def outcome(runs: pd.DataFrame, quoted: Iterable[str] = ()) -> str:
    """Write Markdown that gives the best model's AUC, and names a winner only if there is one.

    Parameters
    ----------
    runs : DataFrame
        Runs on one set of test events. Several runs on one training set are averaged.
    quoted : list of str
        Further models whose AUC is given.
    """
    aucs = summarise(summarise(runs, ["model", "training_set"]), "model").set_index("model")
    top, *others = aucs.auc.sort_index().sort_values(ascending=False, kind="stable").index
    names = dict.fromkeys([*quoted, top])
    figures = in_words(f"{plus_minus(*aucs.loc[name])} for {emphasised([name])}" for name in names)
    gains = compare(runs, [(top, other) for other in others])
    ranking = f"The best model is {emphasised([top])}."
    if len(close := gains.second[gains.low <= 0]):
        ties = f"{emphasised(close)} cannot be told apart from {emphasised([top])}"
        ranking = f"No model is clearly the best: {ties}."
    return f"The AUC is {figures}. {ranking}"
