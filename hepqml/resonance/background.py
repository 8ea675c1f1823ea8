"""The background of a mass window: bins, features that ignore the mass, and the sideband fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from scipy.special import chdtrc, kl_div, log_ndtr, ndtr, ndtri, owens_t
from scipy.stats import norm, rankdata
from sklearn.ensemble import HistGradientBoostingRegressor

WINDOW_BINS = 3
MIN_BIN_EVENTS = 40
KNOTS = np.array([0.005, 0.03, 0.16, 0.5, 0.84, 0.97, 0.995])  # quantiles that are held fixed
MEDIAN_BINS = 11
# In standard errors. With none, the noise of the running median makes the p-value too small; with
# more, each bin's own fluctuations are removed and the p-value is needlessly large.
FLUCTUATION = 0.35
EXPLAINED = 0.25  # a feature follows the mass if that explains more of its variance than this
REDUNDANT = 0.8  # and it follows the other features if they explain more than this
BLUR = 0.08  # in standard deviations: more than the quantiles of neighbouring bins differ
# Gaussian constraints on the log efficiency, with the mass in window widths.
LOOSE = np.array([10.0, 3, 2, 1])  # its peak, level, slope and curvature: only to keep them finite
LEAST_CURVATURE = 0.015
PEAK_WIDTH = 0.4  # the standard deviation of a resonance, in window widths
NOTABLE, CLEAR = 3.5, 5.0  # local significances
MISFIT = "the sidebands do not follow a smooth curve"
STEP = "the window does not stand above both sidebands, as at a step or a turn-on"


def mass_bins(mass: np.ndarray, width: float) -> np.ndarray:
    """Return each event's bin, or -1 in the sparse high tail.

    With F the fraction of events below a mass, the bins are equal in log((F + 0.1) / (1 - F)). So
    they have equal widths on an exponential spectrum, and equal relative widths on a power law.
    """
    below = (rankdata(mass) - 0.5) / len(mass)
    bins = (np.log((10 * below + 1) / (1 - below)) * WINDOW_BINS / width).astype(int)
    last = np.flatnonzero(np.bincount(bins) >= MIN_BIN_EVENTS).max(initial=-1)
    return np.where(bins <= last, bins, -1)


def normal_scores(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Map a feature to a unit Gaussian. Ties are broken at random, and NaN is highest."""
    shuffled, scores = rng.permutation(len(values)), np.empty(len(values))
    order = shuffled[values[shuffled].argsort(kind="stable")]
    scores[order] = ndtri((np.arange(len(values)) + 0.5) / len(values))
    return scores


def matrix_power(covariance: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * (values.clip(0) + 1e-4) ** power @ vectors.T)


def usable_features(scores: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Tell which features, given as normal scores, follow neither the mass nor the other features.

    One that does confines the events to a thin surface, which `decorrelated` puts in another place
    in each mass bin. A classifier then recognises the bin, and so makes a false peak.
    """
    usable = np.array(pd.DataFrame(scores).groupby(bins).transform("mean").var() < EXPLAINED)
    training, test = np.array_split(scores[:8000], 2)
    trees = HistGradientBoostingRegressor(learning_rate=0.3, max_iter=40, max_bins=63)
    for column in np.flatnonzero(usable)[::-1]:
        others = usable & (np.arange(len(usable)) != column)
        if others.any():
            trees.fit(training[:, others], training[:, column])
            usable[column] = trees.score(test[:, others], test[:, column]) < REDUNDANT
    return usable


def decorrelated(scores: np.ndarray, bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make the normal scores unit Gaussians with the same correlations in every mass bin.

    Each bin's quantiles and correlations are kept close to a running median over its neighbours,
    which follows a drift or a step but ignores a narrow peak. That moves a sharp edge, such as
    that of two ordered masses, a little differently in each bin. So noise first blurs such edges.
    """
    scores = (scores + rng.normal(0, BLUR, scores.shape)) / np.hypot(1, BLUR)
    members = [np.flatnonzero(bins == number) for number in np.unique(bins)]

    def limited(per_bin: list[np.ndarray], errors: Any) -> np.ndarray:
        medians = median_filter(per_bin, (MEDIAN_BINS, 1, 1), mode="nearest")
        allowed = FLUCTUATION * errors / np.sqrt([[[len(rows)]] for rows in members])
        return np.asarray(np.clip(per_bin, medians - allowed, medians + allowed))

    errors = np.sqrt(KNOTS * (1 - KNOTS)) / norm.pdf(ndtri(KNOTS))  # of a quantile, for one event
    knots = limited([np.quantile(scores[r], KNOTS, axis=0) for r in members], errors[:, None])
    for rows, quantiles in zip(members, np.sort(knots, axis=1), strict=True):
        for column, (values, points) in enumerate(zip(scores[rows].T, quantiles.T, strict=True)):
            beyond = (values - values.clip(points[0], points[-1])) / (points.std() / 2 + 1e-12)
            scores[rows, column] = np.interp(values, points, ndtri(KNOTS)) + np.arcsinh(beyond)
    overall = scores.T @ scores / len(scores)
    matrices = [scores[rows].T @ scores[rows] / len(rows) for rows in members]
    for rows, own in zip(members, limited(matrices, 1), strict=True):
        trust = len(rows) / (len(rows) + 10 * len(overall))  # a small bin's matrix is noisy
        whitening = matrix_power(trust * own + (1 - trust) * overall, -0.5)
        scores[rows] = scores[rows] @ whitening @ matrix_power(overall, 0.5)
    return scores


def fit_counts(
    design: np.ndarray, counts: np.ndarray, flat: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit flat * exp(design @ beta) to each row of Poisson counts; return beta and the deviance."""
    beta = np.zeros((len(counts), design.shape[1]))
    for _ in range(100):  # Newton's method, with limited steps
        mean = flat * np.exp(beta @ design.T)
        hessian = design.T * mean[:, None] @ design + np.eye(design.shape[1]) * precision[..., None]
        gradient = (counts - mean) @ design - precision * beta
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if abs(step).max() < 1e-6:
            break
        beta += step / np.maximum(abs(step).max(axis=1, keepdims=True), 1)
    return beta, 2 * kl_div(counts, mean).sum(axis=1) + (beta**2 * precision).sum(axis=1)


def excess_over(
    counts: np.ndarray, totals: np.ndarray, window: np.ndarray, side: np.ndarray
) -> np.ndarray:
    """The significance of the window's excess above one sideband (Li and Ma, 1983, eq. 17)."""
    parts = np.c_[window, side].astype(float)
    observed, sizes = counts @ parts, totals @ parts
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    deviance = 2 * kl_div(observed, expected).sum(axis=1)
    return np.asarray(np.sign(observed - expected)[:, 0] * np.sqrt(abs(deviance)))


def combined(significances: np.ndarray) -> np.ndarray:
    """Combine the first one, two, three ... independent significances (Stouffer's method)."""
    return np.asarray(significances.cumsum() / np.sqrt(np.arange(len(significances)) + 1))


def prior_widths(design: np.ndarray, counts: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """How large each coefficient may be. The more an efficiency drifts, the more it may bend."""
    level, bent = (fit_counts(design[:, :n], counts, flat, LOOSE[:n] ** -2)[1] for n in (2, 4))
    x = design[:, 2]
    spread = flat @ x**2 - (flat @ x) ** 2 / flat.sum(axis=1)
    slope = np.sqrt((level - bent - 4).clip(0) / spread)  # beyond what chance would give
    # A tight cut has too few events to show its drift, which is at least that of a looser one.
    curvature = np.hypot(LEAST_CURVATURE, np.maximum.accumulate(slope[::-1])[::-1])
    return np.c_[np.tile(LOOSE[:3], (len(counts), 1)), np.outer(curvature, [1, 1 / 5, 1 / 25])]


def local_tests(
    counts: np.ndarray, totals: np.ndarray, offsets: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Test one window for a peak after each cut. Also return the background in each bin.

    `totals` has the events in each bin, and `offsets` its distance from the window's centre.
    `counts` has a row for each category of the score, the highest first. A cut keeps the first
    few categories. In each, the log efficiency is a parabola, and the significance is the root of
    the likelihood ratio for a peak above it (Cowan et al., arXiv:1007.1727, eq. 52).
    """
    window, x = abs(offsets) <= WINDOW_BINS // 2, offsets / WINDOW_BINS
    design = np.c_[np.exp(-((x / PEAK_WIDTH) ** 2) / 2), np.vander(x, 5, increasing=True)]
    flat = counts.sum(axis=1, keepdims=True) * totals / totals.sum()
    precision = prior_widths(design, counts, flat) ** -2.0
    beta, with_peak = fit_counts(design, counts, flat, precision)
    _, without = fit_counts(design[:, 1:], counts, flat, precision[:, 1:])
    apparent = combined(np.sign(beta[:, 0]) * np.sqrt(abs(without - with_peak)))
    background = (flat * np.exp(beta[:, 1:] @ design[:, 1:].T)).cumsum(axis=0)
    fitted, passed = (flat * np.exp(beta @ design.T)).cumsum(axis=0), counts.cumsum(axis=0)

    chi2, freedom = 2 * kl_div(passed, fitted)[:, ~window].sum(axis=1), np.sum(~window) - 2
    chi2 = np.maximum.accumulate(chi2)  # a looser cut inherits the misfit of what it contains
    misfit = chdtrc(freedom, chi2) < 1e-3
    # The tails of a large signal spoil the fit too, but its peak stands far above the misfit.
    significance = apparent / np.where(misfit, np.sqrt(chi2 / freedom), 1)
    sides = [combined(excess_over(counts, totals, window, ~window & s)) for s in (x < 0, x > 0)]
    is_step = (apparent > NOTABLE) & (np.min(sides, axis=0) < 0.45 * significance)
    problem = np.select([is_step, misfit & (significance < CLEAR)], [STEP, MISFIT], "")
    significance[problem != ""] = np.nan
    table = {
        "observed": passed[:, window].sum(axis=1),
        "expected": background[:, window].sum(axis=1),
        "p_value": ndtr(-significance),
        "significance": significance,
        "apparent_significance": apparent,
        "problem": problem,
    }
    return pd.DataFrame(table), background


def global_log_p(significance: float, n_cuts: np.ndarray) -> float:
    """The log probability that any cut of any window is as significant. Both steps are cautious.

    A window's cuts are correlated as in `combined`, and get Hunter's bound (J. Appl. Prob. 13,
    597). The windows, which have `n_cuts` cuts each, are then taken as independent.
    """
    if significance > 8:  # the correlations no longer matter, and p may underflow
        return float(np.log(n_cuts.sum()) + log_ndtr(-significance))
    before = np.arange(1, n_cuts.max())
    correlation = np.sqrt(before / (before + 1))
    crossings = 2 * owens_t(significance, np.sqrt((1 - correlation) / (1 + correlation)))
    per_window = np.cumsum([ndtr(-significance), *crossings])[n_cuts - 1].clip(max=0.999)
    return float(np.log(-np.expm1(np.log1p(-per_window).sum())))
