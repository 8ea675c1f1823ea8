"""Tell a resonance from the step or turn-on of a trigger that depends on the features.

Such a trigger makes false peaks in two ways. The bins' maps differ across it, so that the cut
changes with the mass. And the fraction of events that pass a cut peaks where all the other events
are lost. So the counts here come from one cut for all masses, and must peak both as a fraction of
all events and as a number of events.
"""

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import kl_div

from hepqml.resonance.background import WINDOW_BINS, combined, local_tests

NEAR_BINS = 8  # the checks use the bins up to this far from the window's centre
# As fractions of the significance. A resonance has about 0.65 and 0.85, and a step about 0.
MIN_PROMINENCE, MIN_PEAK = 0.4, 0.5
# A turn-on makes a broad hump, which is prominent but adds little to a smooth curve.
NARROW, BEYOND_DOUBT = 0.6, 7.0
STEP = "the selected events do not form a peak of their own, as at a trigger's step or turn-on"


def is_peak(
    counts: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
    widths: np.ndarray,
    significance: float,
) -> np.ndarray:
    """Tell for each cut whether these counts support a peak of that significance.

    `widths` are those of the mass bins. The first three arguments are those of `local_tests`.
    """
    near = (abs(offsets) <= NEAR_BINS) & (widths > 0)
    counts, totals, offsets, widths = counts[:, near], totals[near], offsets[near], widths[near]
    log_density = Polynomial.fit(offsets, np.log(totals / widths), 3, w=np.sqrt(totals))
    smooth = widths * np.exp(log_density(offsets))
    peak = local_tests(counts, smooth, offsets)[0].apparent_significance.to_numpy()
    window = abs(offsets) <= WINDOW_BINS // 2
    sides = [excess_over(counts, totals, window, ~window & s) for s in (offsets < 0, offsets > 0)]
    prominence = np.min(sides, axis=0)
    is_narrow = peak > np.minimum(NARROW * prominence, BEYOND_DOUBT)
    is_high = (prominence > MIN_PROMINENCE * significance) & (peak > MIN_PEAK * significance)
    return np.asarray(is_high & is_narrow)


def excess_over(
    counts: np.ndarray, totals: np.ndarray, window: np.ndarray, side: np.ndarray
) -> np.ndarray:
    """The significance of the window's excess above one sideband (Li and Ma, 1983, eq. 17)."""
    parts = np.c_[window, side].astype(float)
    observed, sizes = counts @ parts, totals @ parts
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    deviance = 2 * kl_div(observed, expected).sum(axis=1)
    return combined(np.sign(observed - expected)[:, 0] * np.sqrt(abs(deviance)))
