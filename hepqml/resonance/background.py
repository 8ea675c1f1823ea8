"""The background of a mass window: the bins, the sideband fit, and the significance."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, kl_div, log_ndtr, ndtr, owens_t
from scipy.stats import rankdata

WINDOW_BINS = 3
MIN_BIN_EVENTS = 40
# Gaussian constraints on the log efficiency, with the mass in window widths.
LOOSE = np.array([10.0, 3, 2, 1])  # its peak, level, slope and curvature: only to keep them finite
LEAST_CURVATURE = 0.015
PEAK_WIDTH = 0.4  # the standard deviation of a resonance, in window widths
CLEAR = 5.0  # a local significance
MISFIT = "the sidebands do not follow a smooth curve"


def mass_bins(mass: np.ndarray, width: float) -> np.ndarray:
    """Return each event's bin, or -1 in the sparse high tail.

    With F the fraction of events below a mass, the bins are equal in log((F + 0.1) / (1 - F)). So
    they have equal widths on an exponential spectrum, and equal relative widths on a power law.
    """
    below = (rankdata(mass) - 0.5) / len(mass)
    bins = (np.log((10 * below + 1) / (1 - below)) * WINDOW_BINS / width).astype(int)
    last = np.flatnonzero(np.bincount(bins) >= MIN_BIN_EVENTS).max(initial=-1)
    return np.where(bins <= last, bins, -1)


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
    significance = apparent / np.where(misfit, np.sqrt(chi2 / freedom).clip(max=2), 1)
    table = {
        "observed": passed[:, window].sum(axis=1),
        "expected": background[:, window].sum(axis=1),
        "significance": significance,
        "apparent_significance": apparent,
        "problem": np.where(misfit & (significance < CLEAR), MISFIT, ""),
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
