"""The search in one mass window: train against the sidebands, cut, count, and check."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from hepqml.models.fitting import fit, score
from hepqml.resonance.background import WINDOW_BINS, local_tests
from hepqml.resonance.features import BinMap
from hepqml.resonance.steps import STEP, is_peak

EFFICIENCIES = np.array([0.0003, 0.001, 0.004, 0.02, 0.1])
MIN_EXPECTED = 2  # events in the window after a cut
# The shuffled events are divided here. Each part is scored by a model of all the events before it.
STAGES = np.array([0.15, 0.27, 0.45, 0.7, 1.0])
CHECKED = 3.0  # a larger local significance is checked for a step


@dataclass(frozen=True)
class Window:
    """The events of a window and its sidebands, in random order."""

    centre: int  # the middle bin
    edges: np.ndarray  # of all the mass bins
    rows: np.ndarray  # the events' positions in the user's table
    bins: np.ndarray
    features: pd.DataFrame  # each event is mapped as its own bin needs
    normal_scores: np.ndarray  # the same events before that
    central_map: BinMap

    def search(
        self, model: Any, max_train: int | None
    ) -> tuple[pd.DataFrame, list[pd.DataFrame], list[np.ndarray]]:
        """Return the window's rows of the scan, and each row's spectrum and selected events.

        A model sees only events that come before those it scores. So no fluctuation is both learnt
        and counted, as happens when k folds train each other's models, and the counts are Poisson.
        """
        distance = abs(self.bins - self.centre) - WINDOW_BINS // 2
        inside, beside = distance <= 0, distance > 1  # the bins between hold a signal's tails
        stops, models = (STAGES * len(self.bins)).astype(int), []
        for stop in stops[:-1]:
            classes = [np.flatnonzero(members[:stop])[:max_train] for members in (inside, beside)]
            training = np.sort(np.concatenate(classes))
            models.append(fit(model, self.features.take(training), inside[training].astype(int)))

        tested = slice(stops[0], None)
        numbers, position, totals = np.unique(
            self.bins[tested], return_inverse=True, return_counts=True
        )
        efficiencies = EFFICIENCIES[EFFICIENCIES * inside[tested].sum() >= MIN_EXPECTED]

        def categories(rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            passed = [np.bincount(position, rarity < kept) for kept in efficiencies]
            return np.diff(passed, axis=0, prepend=0).astype(int), totals, numbers - self.centre

        rarity = rarities(models, self.features, stops)
        counts = categories(rarity)
        tests, expected = local_tests(*counts)
        if (highest := tests.significance.max()) > CHECKED:
            same_cut = pd.DataFrame(
                self.central_map(self.normal_scores), columns=list(self.features)
            )
            again, widths = categories(rarities(models, same_cut, stops)), np.diff(self.edges)
            if not is_peak(*again, widths[numbers], highest)[tests.significance.idxmax()]:
                tests["problem"] = STEP
        tests["significance"] = tests.significance.where(tests.problem == "")
        tests.insert(2, "p_value", ndtr(-tests.significance))

        low, high = self.edges[self.centre + np.array([-(WINDOW_BINS // 2), WINDOW_BINS // 2 + 1])]
        cuts = pd.DataFrame({"low": low, "high": high, "efficiency": efficiencies})
        spectrum = {"low": self.edges[numbers], "high": self.edges[numbers + 1], "tested": totals}
        spectra = [
            pd.DataFrame(spectrum | {"observed": observed, "expected": background})
            for observed, background in zip(counts[0].cumsum(axis=0), expected, strict=True)
        ]
        rows, rarity = self.rows[tested][inside[tested]], rarity[inside[tested]]
        ranked = rows[rarity.argsort(kind="stable")]
        return cuts.join(tests), spectra, [ranked[:count] for count in tests.observed]


def rarities(models: list[Any], features: pd.DataFrame, stops: np.ndarray) -> np.ndarray:
    """For each event from the first stop on, the fraction of its part that has a higher score."""
    rarity = np.empty(len(features))
    for model, (start, stop) in zip(models, pairwise(stops), strict=True):
        order = np.argsort(-score(model, features[start:stop]), kind="stable")
        rarity[start + order] = (np.arange(len(order)) + 0.5) / len(order)
    return rarity[stops[0] :]
