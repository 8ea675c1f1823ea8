"""Notebook 09: the tables of a search, and its result in words."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hepqml import study
from hepqml.data.events import Events, reading_notes
from hepqml.errors import InputError
from hepqml.metrics import Template, p_values
from hepqml.run.results import Results, verbatim
from hepqml.saving import save_model
from hepqml.search.binning import CONTROL, REGIONS, VALIDATION
from hepqml.search.inference import NOTICEABLE, SearchResult
from hepqml.search.recorded import keep_highest
from hepqml.study.samples import BACKGROUND, Samples
from hepqml.study.yields import FB_PER_PB

LEVELS = np.array([0.01, 0.05, 0.1, 0.5])
BAND = ("expected −2σ", "expected −1σ", "expected", "expected +1σ", "expected +2σ")


def histograms(result: SearchResult) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return data and simulation in the score's bins, and in each feature's outside the tail."""
    binning, fit = result.binning, result.fit
    totals = result.observed, result.before, fit.expected, fit.variances, *result.effects

    def table(rows: np.ndarray, edges: np.ndarray) -> pd.DataFrame:
        found = pd.DataFrame(rows[:3].T, columns=["data", "before", "after"])
        variance = np.maximum(rows[3] + (rows[4:] ** 2).sum(axis=0), 0)
        return found.assign(uncertainty=np.sqrt(variance), low=edges[:-1], high=edges[1:])

    edges = np.r_[0, -np.log10(binning.rates[-2::-1]), np.inf]
    score = table(np.array([each.bins[::-1] for each in totals]), edges)
    score["region"] = np.repeat(REGIONS, np.diff(binning.starts))[::-1]
    effects = [(up - down) / 2 for up, down in result.shifts.values()]
    whole, in_tail = np.hypot.reduce([result.likelihood.errors, *effects]), score.region == "signal"
    score.loc[in_tail, "uncertainty"] = whole[result.tail][::-1]
    score["data"] = score.data.mask(in_tail & result.blind)

    cells, features = np.array([each.cells[VALIDATION:].sum(axis=0) for each in totals]), {}
    for k, (name, shown) in enumerate(zip(binning.medians.index, binning.shown, strict=True)):
        starts = np.r_[0, np.searchsorted(binning.edges[k], shown) + 1]
        merged = np.add.reduceat(cells[:, binning.cells[k]], starts, axis=1)
        features[name] = table(merged, np.r_[-np.inf, shown, np.inf])
    return score, pd.concat(features, names=["feature"]).reset_index(level=0)


def thresholds(result: SearchResult) -> pd.DataFrame:
    """Return the events above each threshold in the signal region."""
    counts, likelihood = result.fit.expected.bins[result.tail], result.likelihood
    shapes = likelihood.background.counts * np.tri(len(counts), result.fitted.stop)
    local = [likelihood.local_p_value(Template(s)) if result.is_open else np.nan for s in shapes]
    columns = {
        "share of the background": result.binning.rates[result.tail],
        "expected": counts.cumsum(),
        "observed": np.nan if result.blind else result.observed.bins[result.tail].cumsum(),
        "local p-value": local,
    }
    return pd.DataFrame(columns)


def data_luminosity(result: SearchResult, picobarns: Mapping[str, float]) -> float | None:
    """Return the luminosity in 1/fb at which the background gives as many events as the data."""
    known = picobarns.get(BACKGROUND)
    return known and result.fit.expected.bins.sum() / known / FB_PER_PB


def limits(
    result: SearchResult,
    signals: Mapping[str, Events],
    picobarns: Mapping[str, float],
    luminosity: float | None,
    results: Results,
) -> pd.DataFrame:
    """Return each signal's limits, and write its workspace.

    A strength of 1 is the signal's own cross-section, or else one event. pyhf's optimiser fails
    on a strength that is very far from 1, so such a signal is scaled by a power of ten.
    """
    rows = []
    for name, events in signals.items():
        pb = picobarns.get(name, np.nan) if luminosity else np.nan
        n_events = pb * FB_PER_PB * (luminosity or 0) if pb > 0 else 1.0
        if not (signal := result.signal(events, n_events)).counts.any():
            rows.append((name, 1, n_events, pb, *[np.nan] * 6, "no sensitivity"))
            continue
        observed, band, toys = result.likelihood.upper_limit(signal)
        power = np.round(np.log10(band[2]))
        scale = 1.0 if -3 <= power <= 2 or np.isinf(power) else 10.0**power
        workspace = result.likelihood.workspace(
            signal if scale == 1 else result.signal(events, n_events * scale),
            most=min(2 * max(observed, band[-1]) / scale, 1e6),
        )
        file = re.sub(r"[\\/:]", "_", name)
        results.path(f"workspaces/{file}.json").write_text(json.dumps(workspace, indent=1))
        found = np.r_[observed if result.is_open else np.nan, band] / scale
        rows.append(
            (name, scale, n_events * scale, pb * scale, *found, "toys" if toys else "asymptotic")
        )
    columns = ["signal", "scaled by", "events at strength 1", "σ at strength 1 [pb]", "observed"]
    table = pd.DataFrame(rows, columns=[*columns, *BAND, "method"])
    pb = table["σ at strength 1 [pb]"]
    return table.assign(**{f"{c} [pb]": table[c] * pb for c in ("observed", *BAND)})


def about_limits(table: pd.DataFrame, luminosity: float | None, given: bool) -> str:
    """Say what a strength of 1 means."""
    known, lines = table["σ at strength 1 [pb]"].notna(), []
    if known.any():
        reason = "" if given else ", at which the background would give as many events as the data"
        lines.append(f"A strength of 1 is a signal's cross-section at {luminosity:.3g}/fb{reason}.")
    if not known.all():
        lines.append(
            "Where the cross-section or the luminosity is unknown, a strength of 1 is one event."
        )
    if (table["scaled by"] != 1).any():
        lines.append("A signal with a factor beside its name is first multiplied by that factor.")
    return " ".join(lines)


def readable_limits(table: pd.DataFrame) -> pd.DataFrame:
    """Return the limits with two digits, and without the columns that do not apply."""
    text = table.map(lambda v: f"{float(f'{v:.2g}'):,g}" if isinstance(v, float) else v)
    scaled = [f" × 10^{np.log10(scale):.0f}" * (scale != 1) for scale in table["scaled by"]]
    shown = text[["signal", "events at strength 1", "observed", "expected"]].assign(
        signal=table.signal + pd.Series(scaled, dtype=str),
        **{f"±{k}σ": text[BAND[2 - k]] + " to " + text[BAND[2 + k]] for k in (1, 2)},
    )
    shown = shown.join(text[["observed [pb]", "expected [pb]", "method"]])
    return shown.replace(["nan", "nan to nan"], None).dropna(axis=1, how="all")


def calibration(experiments: pd.DataFrame) -> pd.DataFrame:
    """Return how often the experiments without a signal reach each p-value."""
    null = experiments.p_value[experiments.injected == 0]
    columns = {
        "p-value at most": LEVELS,
        "share of experiments": [(null <= level).mean() for level in LEVELS],
        "± by chance": np.sqrt(LEVELS * (1 - LEVELS) / max(len(null), 1)),
    }
    return pd.DataFrame(columns).dropna()


def responses(experiments: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the distribution of p-values with no signal, and the significance with a signal."""
    found = experiments.p_value[experiments.injected == 0].fillna(1).sort_values()
    null = {
        "p-value": found,
        "fraction with at most this p-value": found.rank(method="max", pct=True),
    }
    band = experiments.groupby(100 * experiments.injected).significance.quantile([0.16, 0.5, 0.84])
    response = band.unstack().set_axis(["low", "significance [σ]", "high"], axis=1).dropna()
    return pd.DataFrame(null), response.reset_index(names="signal in the data [%]")


def saved(detector: Any, path: Path, record: dict[str, Any]) -> str:
    """Save the detector, and say so. One that holds the user's own code cannot be saved."""
    try:
        save_model(detector, path, record)
    except InputError:
        return "It is not saved, because a model file cannot hold your own classes or functions."
    return f"It is saved as `{path.name}`."


def highest(detector: Any, test: Samples, held_out: Events, count: int) -> Events:
    """Return the test background's most anomalous events, with their scores and p-values."""
    scores, known = (study.score(detector, events) for events in (test.background, held_out))
    chances = p_values(scores, known, held_out.weights, held_out.groups)
    meta = test.background.meta[["file", "row"]].assign(score=scores, p_value=chances)
    return keep_highest(None, replace(test.background, meta=meta), count)


def most_anomalous(detector: Any, events: Events, training: Events) -> pd.DataFrame:
    """Return the `meta` of these events, and the features that make each one anomalous.

    Those are the features that lower its score most when they take their value from the nearest
    ordinary training event, which keeps to the correlations.
    """
    own, names, reasons = study.score(detector, training), training.features.columns, []
    ordinary = training.features.to_numpy()[own <= np.quantile(own, 0.9)]
    scale = training.features.std().replace(0, 1).to_numpy()
    filled = events.features.fillna(training.features.quantile(0.5, interpolation="lower"))
    for event, score in zip(filled.to_numpy(), events.meta.score, strict=True):
        nearest = ordinary[np.argmin((((ordinary - event) / scale) ** 2).sum(axis=1))]
        swapped = pd.DataFrame(np.where(np.eye(len(event)), nearest, event), columns=names)
        drops = np.where(event == nearest, 0, score - study.score(detector, swapped))
        leading = [k for k in np.argsort(-drops)[:3] if drops[k] > max(drops.max() / 5, 0)]
        texts = (f"{names[k]} = {event[k]:.4g}, not {nearest[k]:.4g}" for k in leading)
        reasons.append("; ".join(texts) or "no single feature")
    return events.meta.assign(file=[Path(file).name for file in events.meta.file], why=reasons)


def description(result: SearchResult) -> str:
    """Say what was read, and what was reweighted."""
    binning, copies = result.binning, result.data.copies
    sizes = [result.observed.bins[binning.bins_of(r)].sum() for r in (CONTROL, VALIDATION)]
    names = binning.medians.index[np.unique(result.raw.owners[result.fit.columns[1:]])]
    tail, beyond = 100 * binning.rates[np.array(binning.starts[1:3]) - 1]
    sentences = [
        f"Here the signal region holds {tail:.1f}% of the simulation, and the validation region "
        f"{beyond - tail:.1f}%.",
        f"The data have {sizes[0]:,.0f} events in the control region, and {sizes[1]:,.0f} in the "
        "validation region.",
        f"The signal region has {result.observed.bins[result.tail].sum():,.0f}."
        * (not result.blind),
        f"Another {copies:,} were copies of earlier events, and were not counted." * bool(copies),
        f"The simulation was reweighted in {study.in_words(map(verbatim, names))}."
        if len(names)
        else "No feature differs clearly in the control region, so none was reweighted.",
        f"The validation region has {1 + result.non_closure:.2f} times the predicted events.",
    ]
    # A note on how the data were read may count their events.
    notes = reading_notes([*result.search.origins, *result.data.origins * (not result.blind)])
    return "\n\n".join([" ".join(filter(None, sentences)), *map(verbatim, notes)])


def headline(result: SearchResult) -> str:
    """State the result, and what it rests on."""
    if result.withheld:
        return (
            "**The significance is withheld.** Outside the signal region, the data disagree with "
            f"the reweighted simulation in {study.in_words(map(verbatim, result.withheld))}. An "
            "excess could not be told from that disagreement. Correct the simulation, or declare "
            "the cause in `variations`."
        )
    parts = [f"the variation {verbatim(name)}" for name in result.varied]
    if size := result.search.background_uncertainty:
        parts.append(f"a background uncertainty of {100 * size:g}%")
    parts += [f"a non-closure of {abs(result.non_closure):.0%}", "the reweighting"]
    included = study.in_words([*parts, "the finite size of the simulation"])
    if result.blind:
        return (
            "**The search is blind.** The data agree with the reweighted simulation outside the "
            f"signal region. The expected results include {included}."
        )
    figure = f"a global p-value of {result.p_value:.2g}, or {result.significance:.1f}σ"
    text = f"**The data give {figure}.**"
    if result.explanation and result.explained:
        text = (
            "**The data show an excess that a mismodelling would explain.** If in the data "
            f"{verbatim(result.explanation.change)} than the simulation says, what remains is "
            f"{figure}. Without that change it would be {result.excess.significance:.1f}σ."
        )
    elif result.explanation:
        text += (
            " No plausible change of one feature's scale or one category's rate explains it, but "
            f"only {result.explanation.test.significance:.1f}σ would remain if in the data "
            f"{verbatim(result.explanation.change)} than the simulation says."
        )
    elif result.significance >= NOTICEABLE:
        text += " No plausible change of one feature's scale or one category's rate explains it."
    undeclared = "" if result.varied else " No `variations` were declared."
    return f"{text} This includes {included}.{undeclared}"


def numbers(result: SearchResult | None, table: pd.DataFrame | None) -> dict[str, Any]:
    """Return the headline numbers of the search, for summary.json."""
    if result is None:
        return {}
    found = {
        row["signal"]: {
            "observed": row["observed"],
            "expected": row["expected"],
            "expected_band": [row[name] for name in BAND],
            "scaled_by": row["scaled by"],
            "events_at_strength_1": row["events at strength 1"],
            "observed_pb": row["observed [pb]"],
            "expected_pb": row["expected [pb]"],
        }
        for row in ([] if table is None else table.to_dict("records"))
    }
    return {
        "p_value": result.p_value,
        "significance": result.significance,
        "blind": result.blind,
        "withheld": result.withheld,
        "explained_by": result.explanation.change
        if result.explanation and result.explained
        else None,
        "non_closure": result.non_closure,
        "limits": found,
    }
