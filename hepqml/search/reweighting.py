"""Smooth weights that make the simulation agree with the data in the control region.

The logarithm of an event's factor is a sum of piecewise linear functions, one for each feature
that needs it, which are flat beyond the outer knots. Such a sum cannot single out a corner of the
feature space. Its coefficients make the sums of the basis functions agree, up to a Gaussian
penalty. This is raking (Deville and Särndal, JASA 87, 376), and needs only those sums of the data.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from hepqml.search.binning import CONTROL, Binned, Totals

SMOOTHNESS = 0.25  # the usual change of ln(factor) between two knots
LEVEL = 0.003  # a feature that agrees better is left alone: its noise would grow in the tail
STEPS = 40


class Reweighting(NamedTuple):
    sample: Binned  # with the new weights, which are in events of the data
    columns: np.ndarray  # the basis functions in use
    response: np.ndarray  # of their coefficients to their sums over the data
    expected: Totals
    variances: Totals

    def slopes(self, region: int | None = None) -> np.ndarray:
        """Return the slopes in each coefficient of the score's bins, or of a region's cells."""
        sample = self.sample
        rows = slice(None) if region is None else sample.regions[region]
        places = sample.bins[:, None] if region is None else sample.cells[rows]
        starts = np.arange(0, places.size + 1, places.shape[1])
        entries = sample.weights[rows].repeat(places.shape[1]), places.ravel(), starts
        shape = len(places), sample.shape[region is not None]
        return csr_array(entries, shape=shape).T @ sample.basis[rows, self.columns]

    def modes(self) -> np.ndarray:
        """Return independent fluctuations of the coefficients, as the columns of a matrix."""
        rows = self.sample.regions[CONTROL]
        variances = (self.sample.weights + self.sample.variances)[rows]  # the data's, and its own
        values, vectors = np.linalg.eigh(products(self.sample.basis[rows, self.columns], variances))
        return self.response @ vectors * np.sqrt(np.maximum(values, 0))


def products(basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (basis.T * weights.astype(np.float32) @ basis).astype(float)


def disagreeing(sample: Binned, data: Totals, inflation: float) -> np.ndarray:
    """Choose basis functions a feature at a time, by a score test given those chosen before."""
    basis, weights = (a[sample.regions[CONTROL]] for a in (sample.basis, sample.weights))
    gaps = data.moments - weights.astype(np.float32) @ basis
    covariance = products(basis, abs(weights)) + np.diag(sample.owners >= 0)
    left = [np.flatnonzero(sample.owners == feature) for feature in np.unique(sample.owners)]
    chosen = [left.pop(0)]  # the normalisation
    while left:
        last = chosen[-1]
        regression = np.linalg.solve(covariance[np.ix_(last, last)], covariance[last]).T
        gaps, covariance = (
            gaps - regression @ gaps[last],
            covariance - regression @ covariance[last],
        )
        squares = np.array(
            [gaps[c] @ np.linalg.solve(covariance[np.ix_(c, c)], gaps[c]) for c in left]
        )
        sizes = np.array([len(c) for c in left])
        if not (failing := chdtrc(sizes, squares / inflation) < LEVEL).any():
            break
        chosen.append(left.pop(np.where(failing, squares / inflation - sizes, 0).argmax()))
    return np.concatenate(chosen)


def reweight(sample: Binned, data: Totals, columns: np.ndarray | None = None) -> Reweighting:
    """Fit the factors by Newton's method, with these basis functions or else with those needed."""
    rows, n_events = sample.regions[CONTROL], data.moments[0]
    sample = sample.scaled(n_events / sample.weights[rows].sum())
    inflation = 1 + sample.variances[rows].sum() / n_events  # of the variance, by the simulation
    columns = disagreeing(sample, data, inflation) if columns is None else columns
    basis, weights = sample.basis[rows, columns].astype(float), sample.weights[rows]
    penalty, coefficients = (columns > 0) * inflation / SMOOTHNESS**2, np.zeros(len(columns))
    for _ in range(STEPS):
        current = weights * np.exp(basis @ coefficients)
        values, vectors = np.linalg.eigh(basis.T * current @ basis + np.diag(penalty))
        # Negative weights could bend the objective the wrong way.
        response = vectors / np.maximum(abs(values), 1) @ vectors.T
        step = response @ (current @ basis - data.moments[columns] + penalty * coefficients)
        coefficients -= step / max(1, largest := abs(basis @ step).max())
        if largest < 1e-2:  # what is left after this step is about the square of that
            break
    factors = np.exp(sample.basis[:, columns] @ coefficients)
    sample = sample.scaled(factors)
    return Reweighting(sample, columns, response, sample.totals(), sample.totals(sample.variances))
