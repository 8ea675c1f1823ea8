"""Missing values, placeholders and corrupt values, for the detectors that take raw features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from hepqml.data.events import Events
from hepqml.data.missing import equals, placeholders, without
from hepqml.errors import InputError
from hepqml.models.base import Detector

GAP = 10  # how many times farther from the centre than all other values a corrupt value lies
LARGE = 999  # such a value is a placeholder if it recurs, even in many events
MAX_CORRUPT = 0.01  # as a fraction of the events; more of them are a part of the background


class ImputingDetector(Detector):
    """A detector that gives a missing value the median of its column.

    A placeholder of the training events, such as -9999, is missing wherever it appears. A corrupt
    value is missing in training only, where it would set the scale of its column.
    """

    # These defaults serve a model that was saved without the attributes.
    placeholders_: Sequence[tuple[int, float]] = ()
    medians_: Any = np.nan

    def _background(self, X: Any, sample_weight: ArrayLike | None) -> Events:
        events = super()._background(X, sample_weight)
        values, self.placeholders_ = events.features.to_numpy(copy=True), []
        for number, column in enumerate(values.T):
            if np.isnan(column).all():
                raise InputError(f"column {events.features.columns[number]} is NaN in every event")
            far, counts = np.unique(column[far_apart(column)], return_counts=True)
            found = {*placeholders(column), *far[(counts > 1) & (abs(far) >= LARGE)].tolist()}
            column[:] = without(column, found)
            if (corrupt := far_apart(column)).mean() <= MAX_CORRUPT:
                # One that recurs would be absent from the model, but common in the background.
                far, counts = np.unique(column[corrupt], return_counts=True)
                found.update(far[counts > 1].tolist())
                column[corrupt] = np.nan
            self.placeholders_ += [(number, value) for value in sorted(found)]
        self.medians_ = np.nanquantile(values, 0.5, axis=0, method="lower")
        filled = pd.DataFrame(self._filled(values), columns=events.features.columns)
        return replace(events, features=filled)

    def _filled(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        for column, value in self.placeholders_:
            missing[:, column] |= equals(values[:, column], value)
        return np.where(missing, self.medians_, values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def far_apart(column: np.ndarray) -> np.ndarray:
    """Mark the values that a wide gap separates from most of the column's distinct values."""
    distinct = np.unique(column[~np.isnan(column)])
    middle = len(distinct) // 2
    distances = np.sort(abs(distinct - distinct[middle]))[max(middle, 1) :]
    before_gaps = distances[:-1][distances[1:] > GAP * distances[:-1]]
    return np.asarray(abs(column - distinct[middle]) > before_gaps.min(initial=np.inf))
