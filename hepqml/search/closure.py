"""Do the data agree with the reweighted simulation, and what would make them agree?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from hepqml._support.validation import event_weights
from hepqml.data.events import Events
from hepqml.metrics.counting import MIN_BACKGROUND, effective_events
from hepqml.search.binning import CONTROL, REGIONS, VALIDATION, Binning, Totals, is_discrete
from hepqml.search.reweighting import Reweighting

SCORE = "the score"
LEVEL = 0.01  # for all features together
TOLERANCE = 0.05  # in each bin. With enough events, any simulation differs from the data.
SCALES = np.linspace(0.75, 1.35, 121)
RATE_FACTORS = np.linspace(0.5, 2, 31)
CANDIDATES = 5


def compare(
    binning: Binning, data: Totals, fit: Reweighting, effects: list[Totals], first: int = VALIDATION
) -> pd.DataFrame:
    """Test each feature and the score, in the control region and in each region up to `first`."""
    totals, rows = (data, fit.expected, fit.variances, *effects), []
    unseen = binning.unseen * fit.expected.bins.sum()
    for region in range(CONTROL, first - 1, -1):
        cells = np.array([each.cells[region] for each in totals])
        bins = np.array([each.bins for each in totals])
        if region != CONTROL:  # the fit's noise adds only to events that it has not seen
            modes = fit.modes()
            cells = np.vstack([cells, (fit.slopes(region) @ modes).T])
            bins = np.vstack([bins, (fit.slopes() @ modes).T])
        histograms = [*(cells[:, at] for at in binning.cells), bins[:, binning.bins_of(region)]]
        named = zip([*binning.medians.index, SCORE], histograms, strict=True)
        rows += [(name, *agreement(each, unseen), REGIONS[region]) for name, each in named]
    table = pd.DataFrame(rows, columns=["feature", "largest gap in share", "p-value", "region"])
    table = table.sort_values("p-value", kind="stable", ignore_index=True)
    return table.assign(**{"p-value": np.minimum(table["p-value"] * len(table), 1)})  # Bonferroni


def failing(checks: pd.DataFrame) -> list[str]:
    return list(checks.feature[checks["p-value"] < LEVEL].unique())


def agreement(histograms: np.ndarray, unseen: float) -> tuple[float, float]:
    """Compare two histograms. Return the largest gap between their running sums, and the p-value.

    The rows are the data, the prediction, its variance, and then each nuisance parameter's effect.
    Neighbouring bins are merged until each expects ten events, of the data and of the simulation.
    A surplus of data may stand for heavy events, of weight `unseen`, that a bin lacks by chance.
    """
    observed, expected, variances = histograms[:3]
    starts, events, variance = [0], 0.0, 0.0
    for place, (more, its_variance) in enumerate(
        zip(expected.tolist(), variances.tolist(), strict=True)
    ):
        events, variance = events + more, variance + its_variance
        if events >= MIN_BACKGROUND and events**2 >= MIN_BACKGROUND * variance:
            starts.append(place + 1)
            events = variance = 0
    if len(starts) == 1:
        return 0.0, 1.0
    gap = abs((observed - expected).cumsum()).max() / expected.sum()
    merged = np.add.reduceat(histograms, starts[:-1], 1)
    (n, b, v), shifts = merged[:3], merged[3:]
    b = np.maximum(b, 1)  # negative weights can empty the last bin
    # The data and the simulation both estimate the true mean, and with it the variance.
    noise = b + n * v / b + unseen * np.maximum(n - b, 0)
    covariance = np.diag(noise + (TOLERANCE * b) ** 2) + shifts.T @ shifts
    return float(gap), float(chdtrc(len(n), (n - b) @ np.linalg.solve(covariance, n - b)))


def plausible_changes(
    binning: Binning, background: Events, cells: np.ndarray
) -> Iterator[tuple[str, Events]]:
    """Yield changed simulations, each with its description, that the data would favour.

    A change scales one feature, or the rate of the events above one value of a discrete feature.
    Its size is fitted to the data's histogram of that feature, which is in `cells`. Each of the
    most favoured changes is given at its best size, and two standard deviations further out.
    """
    weights, values = event_weights(background.weights, len(background)), binning.values(background)
    size, fits = effective_events(weights, background.groups), []
    for name, x, edges, place in zip(
        binning.medians.index, values.T, binning.edges, binning.cells, strict=True
    ):
        order = np.argsort(x)
        below = np.r_[0, weights[order].cumsum()]
        factors = RATE_FACTORS if is_discrete(x) else SCALES
        ends = np.r_[-np.inf, edges, np.inf] / (1 if is_discrete(x) else factors[:, None])
        shapes = np.maximum(np.diff(below[np.searchsorted(x[order], ends, side="right")]), 0)
        for least in np.unique(x)[1:] if is_discrete(x) else [None]:
            tried = shapes if least is None else shapes * factors[:, None] ** (ends[1:] > least)
            n, m = cells[place], tried * size / tried.sum(axis=1, keepdims=True)
            # The deviance of two samples from their common shape.
            pooled = (n + m) / (n.sum() + size)
            deviance = 2 * (xlogy(n, n) + xlogy(m, m) - xlogy(n + m, pooled)).sum(axis=1)
            best, allowed = factors[deviance.argmin()], factors[deviance <= deviance.min() + 4]
            gain = deviance[abs(factors - 1).argmin()] - deviance.min()
            fits.append((gain, name, x, least, (best, allowed[-1 if best > 1 else 0])))
    for _, name, x, least, sizes in sorted(fits, key=lambda fit: -fit[0])[:CANDIDATES]:
        for factor in dict.fromkeys(sizes):
            change = f"{round(100 * abs(factor - 1), 1):g}% {'higher' if factor > 1 else 'lower'}"
            if least is None:
                features = background.features.copy()
                features[name] = features[name] * factor
                yield f"{name} is {change}", replace(background, features=features)
            else:
                changed = replace(background, weights=weights * factor ** (x >= least))
                yield f"the rate of events with {name} ≥ {least:g} is {change}", changed
