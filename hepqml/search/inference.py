"""The background model for one set of data: its checks, its likelihood and what follows from it."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from hepqml._support.validation import listed, require_between
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.metrics.excess import significance_of
from hepqml.metrics.likelihood import Discovery, Likelihood, Shifts, Template
from hepqml.search.binning import CONTROL, SIGNAL, VALIDATION, Binned, Totals
from hepqml.search.closure import TOLERANCE, compare, failing, plausible_changes
from hepqml.search.recorded import Recorded
from hepqml.search.reweighting import Reweighting, reweight

if TYPE_CHECKING:
    from hepqml.search.anomaly_search import AnomalySearch

NORMALISATION, NON_CLOSURE, SIGNAL_SIZE = "background uncertainty", "non-closure", "signal sample"
MIN_CONTROL = 20  # events of the data
NEGLIGIBLE = 0.005  # of a bin's background
NOTICEABLE, EXPLAINED = 2.5, 2  # standard deviations


class Explanation(NamedTuple):
    """A plausible change of the simulation, and the excess that is left after it."""

    change: str
    test: Discovery


class SearchResult:
    """What `AnomalySearch.test` found.

    Parameters
    ----------
    search, data, samples, blind, **toys
        These are supplied by `AnomalySearch.test`.

    Attributes
    ----------
    withheld : list of str
        The features in which the data and the simulation disagree outside the signal region. If
        there are any, there is no p-value.
    checks : DataFrame
        The comparison of each feature in the control and validation regions.
    non_closure : float
        The relative excess of the data over the prediction in the validation region.
    likelihood : hepqml.metrics.Likelihood
        The model of the signal and validation regions. Where there is no p-value, its data are
        the expected ones.
    """

    def __init__(
        self,
        search: "AnomalySearch",
        data: Recorded,
        samples: Mapping[str | None, list[Binned]],
        blind: bool = False,
        **toys: Any,
    ) -> None:
        self.search, self.data, self.blind, self.toys = search, data, blind, toys
        self.binning, self.observed, self.raw = search.binning, data.totals, samples[None][0]
        self.tail, self.fitted = self.binning.bins_of(SIGNAL), slice(self.binning.starts[CONTROL])
        self._in_tail = np.arange(self.fitted.stop) < self.tail.stop
        self._require_control_events()
        self.before = reweight(self.raw, self.observed, np.array([0])).expected  # only normalised
        self.fit = reweight(self.raw, self.observed)
        # Each variation is reweighted too, so that only what the data do not correct remains.
        self.varied = {
            name: [reweight(side, self.observed, self.fit.columns).expected for side in pair]
            for name, pair in samples.items()
            if name is not None
        }
        self.effects = [half_difference(self.fit.expected, *pair) for pair in self.varied.values()]
        self.checks = compare(self.binning, self.observed, self.fit, self.effects)
        self.withheld = failing(self.checks)
        self.is_open = not (blind or self.withheld)
        found, expected = (
            totals.bins[self.binning.bins_of(VALIDATION)].sum()
            for totals in (self.observed, self.fit.expected)
        )
        self.non_closure = float(found / expected - 1)
        self.shifts = self._shifts()
        self.likelihood = self._likelihood(self.fit)

    def _require_control_events(self) -> None:
        if (found := self.observed.moments[0]) >= MIN_CONTROL:
            return
        ours, theirs = (
            t.cells.sum(0) / (t.bins.sum() or 1) for t in (self.observed, self.raw.totals())
        )
        gaps = [abs(ours - theirs)[place].sum() for place in self.binning.cells]
        worst = pd.Series(gaps, self.binning.medians.index).nlargest(3).index
        raise InputError(
            f"only {found:.0f} events of the data are in the control region, which holds most of "
            f"the background, and a search needs {MIN_CONTROL}."
            + f" The data differ most from the background in {listed(worst)}."
            * bool(ours.any())
        )

    def _shifts(self) -> Shifts:
        """Return each nuisance parameter's effect on the background in the fitted bins."""
        nominal, shifts = self.fit.expected.bins[self.fitted], {}
        for name, pair in self.varied.items():
            shifts[name] = shift(nominal, *(side.bins[self.fitted] for side in pair))
        sizes = {NORMALISATION: self.search.background_uncertainty, NON_CLOSURE: self.non_closure}
        for name, size in sizes.items():
            if size:
                shifts[name] = shift(nominal, nominal * (1 + abs(size) * self._in_tail))
        if len(self.fit.columns) > 1:  # nothing proves that the factors also hold in the tail
            shifts["reweighting, undone"] = shift(
                nominal, np.where(self._in_tail, self.before.bins[self.fitted], nominal)
            )
        noise = self.fit.slopes()[self.fitted] @ self.fit.modes()
        vectors, values, _ = np.linalg.svd(noise, full_matrices=False)
        for number, effect in enumerate((vectors * np.copysign(values, vectors[0])).T, 1):
            if (abs(effect) > NEGLIGIBLE * nominal).any():
                shifts[f"reweighting, noise {number}"] = effect, -effect
        return shifts

    def _likelihood(self, fit: Reweighting, cautious: bool = False) -> Likelihood:
        """Build the likelihood. A `cautious` one adds to each bin the heavy event it may lack."""
        counts, variances = fit.expected.bins[self.fitted], fit.variances.bins[self.fitted]
        if min(counts.min(), variances.min()) <= 0:
            raise InputError("too few background events are left in the signal region")
        unseen = self.binning.unseen * fit.expected.bins.sum()
        # The validation region constrains the variations, but no better than it had to agree.
        variances = variances + unseen**2 + (TOLERANCE * counts * ~self._in_tail) ** 2
        return Likelihood(
            self.observed.bins[self.fitted] if self.is_open else counts,
            Template(counts + cautious * unseen * self._in_tail, self.shifts),
            np.sqrt(variances),
            [*self.varied, NORMALISATION],
            self.tail.stop,
        )

    @cached_property
    def excess(self) -> Discovery:
        """The test against the simulation as it is given, before any explanation is tried."""
        if not self.is_open:
            return Discovery(np.nan, np.nan)
        return self._likelihood(self.fit, cautious=True).excess(**self.toys)

    @cached_property
    def explanation(self) -> Explanation | None:
        """For an excess of 2.5σ or more, the plausible change that leaves the least of it.

        A change counts only if every feature then agrees with the data, in all three regions.
        """
        if not self.excess.significance >= NOTICEABLE:
            return None
        found, cells = [], self.observed.cells.sum(axis=0)
        for change, events in plausible_changes(self.binning, self.search.background, cells):
            with suppress(InputError):  # a change that empties a bin explains no excess
                fit = reweight(self.binning(events, groups=self.search.groups), self.observed)
                if not failing(compare(self.binning, self.observed, fit, self.effects, SIGNAL)):
                    test = self._likelihood(fit, cautious=True).excess(**self.toys)
                    found.append(Explanation(change, test))
        return max(found, key=lambda each: each.test.p_value, default=None)

    @property
    def explained(self) -> bool:
        """Whether that change leaves less than 2σ."""
        return self.explanation is not None and self.explanation.test.significance < EXPLAINED

    @property
    def p_value(self) -> float:
        """The global p-value, after the explanation if there is one. NaN if blind or withheld."""
        return (self.explanation.test if self.explanation and self.explained else self.excess)[0]

    @property
    def significance(self) -> float:
        """The same in standard deviations."""
        return np.nan if np.isnan(self.p_value) else significance_of(self.p_value)

    def signal(self, events: Events, expected: float = 1) -> Template:
        """Return a signal's events in the bins of `likelihood`.

        Those in the control region raise the predicted background, and that rise is subtracted.
        Variations that shift columns apply to the signal too.

        Parameters
        ----------
        events : Events
            The simulated signal.
        expected : float, default 1
            Its number of events in the data at a strength of 1, in all regions together.
        """
        require_between(0, np.inf, expected=expected)
        nominal, varied = self.search.signal_samples(events)
        response, scale = self.fit.slopes() @ self.fit.response, expected / nominal.weights.sum()

        def counts(sample: Binned) -> np.ndarray:
            totals = sample.totals()
            found = totals.bins - response @ totals.moments[self.fit.columns]
            return np.maximum(found[self.fitted], 0) * scale

        own = counts(nominal)
        shifts = {name: shift(own, *map(counts, pair)) for name, pair in varied.items()}
        if own.any():
            error = np.sqrt(nominal.variances[: nominal.regions[CONTROL].start].sum()) * scale
            shifts[SIGNAL_SIZE] = shift(own, own * (1 + error / own.sum()))
        return Template(own, shifts)


def half_difference(nominal: Totals, up: Totals, down: Totals | None = None) -> Totals:
    """Return the mean effect of one standard deviation."""
    return Totals(*((a - b) / (2 if down else 1) for a, b in zip(up, down or nominal, strict=True)))


def shift(
    nominal: np.ndarray, up: np.ndarray, down: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the changes at +1 and -1. A rise is mirrored by its ratio, which leaves events."""
    change = up - nominal
    if down is None:
        return change, -change * np.divide(nominal, up, out=np.ones(len(up)), where=change > 0)
    return change, down - nominal
