"""The regions of a search, and events sorted into its bins."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hepqml._support.validation import event_weights, require_columns
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics.counting import MIN_BACKGROUND, effective_events, event_scores
from hepqml.metrics.excess import score_bins
from hepqml.models.fitting import score

SIGNAL, VALIDATION, CONTROL = range(3)
REGIONS = ("signal", "validation", "control")
RATES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6)  # the edges of the score's bins
TAIL, BULK = 0.01, 0.1  # the background above the validation region, and above the control region
KNOTS = (0.002, 0.1, 0.5, 0.9, 0.98, 0.998)  # quantiles, between which the reweighting is linear
EVEN_BINS, FEW_VALUES = 16, 12


class Totals(NamedTuple):
    """All that a search needs of a sample. The totals of two batches add up."""

    bins: np.ndarray  # by bin of the score, the highest first
    cells: np.ndarray  # by region, the histograms of all features end to end
    moments: np.ndarray  # the sums of the reweighting's basis functions in the control region


def summed(parts: Iterable[Totals]) -> Totals:
    return Totals(*(np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Binned:
    """Events in the order of their score bins, so that each region is a slice."""

    weights: np.ndarray
    variances: np.ndarray  # each one's part in the variance of a sum, which its group raises
    groups: np.ndarray
    bins: np.ndarray
    cells: np.ndarray
    basis: np.ndarray
    owners: np.ndarray  # the feature of each basis function, or -1 for the constant
    regions: tuple[slice, ...]
    shape: tuple[int, int]  # the numbers of score bins and of cells

    def totals(self, weights: np.ndarray | None = None) -> Totals:
        """Sum these weights, or else the events' own."""
        w = self.weights if weights is None else weights
        cells = [
            np.bincount(self.cells[r].ravel(), w[r].repeat(self.cells.shape[1]), self.shape[1])
            for r in self.regions
        ]
        moments = np.einsum("i,ij", w[self.regions[CONTROL]], self.basis[self.regions[CONTROL]])
        bins = np.bincount(self.bins, w, self.shape[0])
        return Totals(bins, np.array(cells, float), moments)

    def scaled(self, factors: Any) -> Self:
        """Return the same events with their weights multiplied."""
        return replace(self, weights=self.weights * factors, variances=self.variances * factors**2)

    def repeated(self, counts: np.ndarray) -> Self:
        """Return a sample in which each group was drawn so many times, independently."""
        times = counts[self.groups % len(counts)]
        return replace(self, weights=self.weights * times, variances=self.variances * times)


class Binning:
    """The bins of the score and of each feature, which the simulation alone decides."""

    def __init__(self, detector: Any, background: Events) -> None:
        self.detector = detector
        self.medians = background.features.quantile(0.5, interpolation="lower").fillna(0)
        self.scores = self.score(background)
        weights, groups = event_weights(background.weights, len(background)), background.groups
        # The highest bin, where a signal stands out most, is as narrow as the sample allows.
        narrowest = np.geomspace(0.8, 2, 6) * MIN_BACKGROUND / effective_events(weights, groups)
        rates = sorted([*RATES, *narrowest[narrowest < TAIL / 2]])
        found = score_bins(self.scores, weights, groups, rates)
        self.cuts, self.unseen, self.rates = found.cuts, found.unseen, found.shares.cumsum()
        # A small sample has fewer bins, and the regions then reach further into the bulk.
        tail = max(1, int((self.rates < TAIL * 1.01).sum()))
        bulk = max(tail + 1, int((self.rates < BULK * 1.01).sum()))
        if bulk > len(self.cuts) or self.rates[bulk - 1] > 0.5:
            raise InputError(
                "too few background events for a search: the signal and validation regions each "
                "need ten effective ones, with different scores"
            )
        self.starts = 0, tail, bulk, len(self.rates)

        columns = self.values(background).T
        self.knots = [np.unique(np.quantile(x, KNOTS, method="lower")) for x in columns]
        self.owners = np.r_[-1, np.arange(len(columns)).repeat([len(k) - 1 for k in self.knots])]
        self.shown = [even_edges(x) for x in columns]
        # The checks need fine bins where the events are, and the figures need even ones.
        self.edges = [
            even if is_discrete(x) else np.union1d(even, np.quantile(x, np.arange(1, 8) / 8))
            for x, even in zip(columns, self.shown, strict=True)
        ]
        offsets = np.cumsum([0, *(len(edges) + 1 for edges in self.edges)])
        self.cells = [slice(*pair) for pair in pairwise(offsets)]

    def bins_of(self, region: int) -> slice:
        return slice(self.starts[region], self.starts[region + 1])

    def values(self, events: Events) -> np.ndarray:
        """Return the features, with the simulation's median for each missing value."""
        table = require_columns(events.features, self.medians.index, "a sample", "the background")
        values = table.to_numpy(float)
        return np.where(np.isnan(values), self.medians.to_numpy(), values)

    def score(self, events: Events) -> np.ndarray:
        table = pd.DataFrame(self.values(events), columns=self.medians.index, copy=False)
        return event_scores(score(self.detector, table), "sample")

    def __call__(
        self, events: Events, scores: np.ndarray | None = None, groups: Any = None
    ) -> Binned:
        """Bin the events. Their `scores` and `groups` can be given, if they are known."""
        bins = np.searchsorted(-self.cuts, -(self.score(events) if scores is None else scores))
        order = np.argsort(bins, kind="stable")
        bins, columns = bins[order], np.ascontiguousarray(self.values(events)[order].T)
        weights = event_weights(events.weights, len(events))[order]
        groups = (events.groups if groups is None else groups)[order]
        regions = tuple(slice(*pair) for pair in pairwise(np.searchsorted(bins, self.starts)))
        together = [np.bincount(groups[r], weights[r])[groups[r]] for r in regions]
        cells = [
            np.searchsorted(edges, x).astype(np.int32) + np.int32(place.start)
            for x, edges, place in zip(columns, self.edges, self.cells, strict=True)
        ]
        ramps = [
            np.clip((x - low) / (high - low), 0, 1)
            for x, knots in zip(columns, self.knots, strict=True)
            for low, high in pairwise(knots)
        ]
        basis = np.array([np.ones(len(bins)), *ramps], np.float32).T
        variances, places = weights * np.concatenate(together), np.array(cells).T.copy()
        shape = len(self.rates), self.cells[-1].stop
        return Binned(weights, variances, groups, bins, places, basis, self.owners, regions, shape)


def is_discrete(values: np.ndarray) -> bool:
    return len(np.unique(values)) <= FEW_VALUES


def even_edges(values: np.ndarray) -> np.ndarray:
    """Return the edges of a histogram that also has an underflow and an overflow bin."""
    if is_discrete(values):
        known = np.unique(values)
        gap = np.diff(known).min() if len(known) > 1 else 1
        return np.r_[known[0] - gap / 2, (known[1:] + known[:-1]) / 2, known[-1] + gap / 2]
    low, high = np.quantile(values, [0.0005, 0.9995])
    low, high = (low, high) if low < high else (values.min(), values.max())
    if (values == np.rint(values)).all():  # each bin holds as many whole numbers as the next
        width = np.ceil((high - low + 1) / EVEN_BINS)
        return np.arange(np.floor(low) - 0.5, high + width, width)
    return np.linspace(np.nextafter(low, -np.inf), high, EVEN_BINS + 1)
