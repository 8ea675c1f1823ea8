"""Slide a mass window, train a classifier against its sidebands, cut, and count."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp
from sklearn.base import BaseEstimator

from hepqml._support.tasks import in_parallel
from hepqml._support.validation import listed
from hepqml.data.events import Events
from hepqml.data.load import load_events
from hepqml.errors import InputError
from hepqml.models.cwola import CWoLaClassifier
from hepqml.models.fitting import needs_labels, seeded
from hepqml.resonance.background import CLEAR, MIN_BIN_EVENTS, WINDOW_BINS, global_log_p, mass_bins
from hepqml.resonance.features import blurred, decorrelated, normal_scores, usable_features
from hepqml.resonance.steps import NEAR_BINS, STEP
from hepqml.resonance.window import Window

SIDEBAND_BINS, MIN_SIDEBAND_BINS = 12, 3
MIN_EVENTS = 1000
N_CHAINS = 600  # of the default classifier; more do not raise the significance
NOTABLE = 3.5  # a larger local excess without a background withholds the global p-value


@dataclass(eq=False, repr=False)
class ResonanceSearch(BaseEstimator):
    """Search data for a resonance whose events also differ in their other features.

    In each mass window, a classifier learns to tell the window's events from those of its
    sidebands. A cut on its score then keeps the most unusual events. Without a signal, the fraction
    that passes is a smooth function of the mass, which the sidebands measure. No simulation is
    used, and no event is scored by a model that was trained on it.

    Parameters
    ----------
    mass
        The name of the column to scan, in any unit. The other features go to the classifier.
    classifier
        Any scikit-learn classifier or pipeline; by default a `CWoLaClassifier`. It gets the
        features as unit Gaussians, which are also valid angles for a quantum model.
    random_state
        The seed for the order of the events and for the classifier.
    width
        The size of a window. On a falling spectrum, the number of events per unit of mass drops by
        a factor of about exp(width) across it. Lower it for a narrow resonance.
    max_train
        The most events of each class that the classifier is trained on. Set it for a classifier
        that is slow on many events.

    Attributes
    ----------
    p_value_, significance_
        The global p-value for all windows and cuts, and its value in standard deviations. Both are
        NaN if the largest excess has no reliable background.
    window_
        The lowest and highest mass of the most significant window.
    problem_
        Where and why the background could not be described, or "" if there is a p-value.
    left_out_
        The features that were not used, because they follow the mass or the other features so
        closely that they would make false peaks.
    scan_
        A table with a row for each window and cut.
    best_
        The row of `scan_` that `window_` refers to.
    spectrum_
        For that row, the mass bins with their `tested`, `observed` and `expected` events.
    selected_
        The positions of the events in that window that pass its cut, highest score first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> events = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["a", "b"])
    >>> events["m"] = rng.exponential(100, 20_000)
    >>> events[:120] = rng.normal([2, 2, 200], [0.2, 0.2, 10], (120, 3))
    >>> search = ResonanceSearch("m", random_state=0).fit(events)
    >>> search.significance_ > 5 and search.window_[0] < 200 < search.window_[1]
    True
    """

    mass: str
    classifier: Any = None
    random_state: Any = None
    _: KW_ONLY
    width: float = 0.75
    max_train: int | None = None

    def fit(self, events: Events | pd.DataFrame) -> Self:
        """Run the search on `events`. Labels are ignored, and copies of an event count once."""
        if not 0.05 <= self.width <= 1.5 or (self.max_train is not None and self.max_train < 20):
            raise InputError("width must be from 0.05 to 1.5, and max_train at least 20")
        if self.classifier is not None and not needs_labels(seeded(self.classifier, None)):
            raise InputError(f"the search needs a classifier, but {self.classifier!r} is not one")
        rng = np.random.default_rng(self.random_state)
        table, rows = countable(events, self.mass)
        rows = rng.permutation(rows)
        mass = table[self.mass].to_numpy()[rows]
        bins = mass_bins(mass, self.width)
        rows, mass, bins = (array[bins >= 0] for array in (rows, mass, bins))
        centres = window_centres(bins)
        if not centres:
            raise InputError(
                f"{len(table):,} events with {table[self.mass].nunique():,} distinct values of "
                f"{self.mass} are too few to fill a window of width {self.width} and its sidebands"
            )
        features = table.drop(columns=self.mass)
        scores = np.transpose(
            [normal_scores(column, rng) for column in features.to_numpy()[rows].T]
        )
        usable = usable_features(scores, bins)
        self.left_out_, names = list(features.columns[~usable]), features.columns[usable]
        if not usable.any():
            raise InputError(
                f"every feature ({listed(self.left_out_)}) follows {self.mass} closely, and would "
                f"make false peaks. Define features that do not, such as ratios to {self.mass}"
            )
        scores = blurred(scores[:, usable], rng)
        flat, maps = decorrelated(scores, bins)
        edges = pd.Series(mass).groupby(bins).min().reindex(range(bins.max() + 2))
        edges = edges.bfill().fillna(mass.max()).to_numpy()
        model = CWoLaClassifier(N_CHAINS) if self.classifier is None else self.classifier

        def task(centre: int) -> partial[Any]:
            near = abs(bins - centre) <= WINDOW_BINS // 2 + SIDEBAND_BINS
            table, unflattened = pd.DataFrame(flat[near], columns=names), scores[near]
            window = Window(centre, edges, rows[near], bins[near], table, unflattened, maps[centre])
            return partial(window.search, seeded(model, rng), self.max_train)

        tables, spectra, selections = zip(*in_parallel(map(task, centres)), strict=True)
        self.scan_ = pd.concat(tables, ignore_index=True)
        best, self.problem_ = most_significant(self.scan_, self.mass)
        self.best_ = self.scan_.loc[best]
        self.window_ = float(self.best_.low), float(self.best_.high)
        self.spectrum_ = [spectrum for cuts in spectra for spectrum in cuts][best]
        self.selected_ = [selected for cuts in selections for selected in cuts][best]
        log_p = global_log_p(self.best_.significance, np.array([len(cuts) for cuts in tables]))
        self.p_value_, self.significance_ = (
            float(np.exp(log_p)),
            float(-ndtri_exp(min(log_p, -1e-6))),
        )
        return self


def countable(events: Events | pd.DataFrame, mass: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the features, and the positions of the events that are independent of each other."""
    if not isinstance(events, Events | pd.DataFrame):
        raise InputError("the search needs Events or a DataFrame, whose columns have names")
    events = events if isinstance(events, Events) else load_events(events)
    table, weights = events.features, events.weights
    if mass not in table or table.shape[1] < 2:
        raise InputError(
            f"the search needs the column {mass!r} and at least one other feature, but the "
            f"features are {listed(table.columns)}"
        )
    if weights is not None and not np.allclose(weights, abs(weights[:1]), atol=0):
        raise InputError(
            "the search counts events, so it cannot use events of different weights. If their "
            "weights can be ignored, load them with weight=False"
        )
    if unusable := (~np.isfinite(table[mass])).sum():
        raise InputError(f"{mass} is missing for {unusable:,} events; remove them with a cut")
    rows = np.sort(np.unique(events.groups, return_index=True)[1])
    if len(rows) < MIN_EVENTS:
        raise InputError(f"the search needs {MIN_EVENTS:,} distinct events, but has {len(rows):,}")
    return table, rows


def window_centres(bins: np.ndarray) -> list[int]:
    """The middle bins of the windows that have enough filled bins on each side."""
    filled, half = np.flatnonzero(np.bincount(bins) >= MIN_BIN_EVENTS), WINDOW_BINS // 2
    distances = filled[:, None] - filled
    in_sideband = (abs(distances) > half) & (abs(distances) <= NEAR_BINS)
    below, above = ((in_sideband & side).sum(axis=1) for side in (distances > 0, distances < 0))
    return list(filled[np.minimum(below, above) >= MIN_SIDEBAND_BINS])


def most_significant(scan: pd.DataFrame, mass: str) -> tuple[int, str]:
    """Return the row to report, and the reason if that row has no significance."""
    doubtful = scan[scan.problem != ""]
    if scan.significance.notna().any():
        best = scan.loc[scan.significance.idxmax()]
        if best.significance > CLEAR:  # it stands, unless it is the fringe of a step
            apart = np.maximum(doubtful.low - best.high, best.low - doubtful.high)
            doubtful = doubtful[(doubtful.problem == STEP) & (apart <= best.high - best.low)]
        if not doubtful.apparent_significance.max() > max(best.apparent_significance, NOTABLE):
            return best.name, ""
    row = scan.loc[doubtful.apparent_significance.idxmax()]
    return row.name, f"for {mass} from {row.low:.4g} to {row.high:.4g}, {row.problem}"
