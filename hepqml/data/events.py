"""Collision events as a table of features, with their labels, weights and origin."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from hepqml._support.validation import listed
from hepqml.data.copies import event_groups

PIXELS = 25  # along each side of the jet images that hepqml makes


@dataclass(frozen=True)
class Origin:
    """One file, shipped sample or DataFrame that events were read from."""

    name: str  # fit for a report: it holds no folder
    layout: str
    path: Path | None = None
    removed: int = 0  # events that failed the layout's selection or the cut
    notes: tuple[str, ...] = ()  # what a reader of the results must know
    record: dict[str, Any] = field(default_factory=dict)  # how `hepqml simulate` made it
    description: str = ""  # the format and the layout, in words
    partial: bool = False  # max_events may have left events out, and their weights with them
    roles: tuple[str, ...] = ()  # sentences that say which column was taken for what


def reading_notes(origins: Iterable[Origin]) -> list[str]:
    """Say in plain text what was taken for what, and what else a reader of the results must know.

    Each line starts with the names of the files that it is true of.
    """
    files: dict[str, dict[str, None]] = {}
    for origin in origins:
        for sentence in (*origin.roles, *origin.notes):
            files.setdefault(sentence, {})[origin.name] = None
    lines: dict[str, list[str]] = {}
    for sentence, names in files.items():
        lines.setdefault(listed(names, 3), []).append(sentence)
    return [f"{names}: {' '.join(sentences)}" for names, sentences in lines.items()]


@dataclass(frozen=True, eq=False)
class Events:
    """Collision events, as `load_events` returns them.

    Parameters
    ----------
    features : pandas.DataFrame
        One row of float64 numbers for each event. NaN marks a missing value.
    labels : ndarray, optional
        0 for background and 1 for signal.
    weights : ndarray, optional
        One weight for each event, which may be negative.
    meta : pandas.DataFrame, optional
        Columns that describe the events but are never features, such as the file, the row and the
        event number.
    origins : tuple of Origin, optional
        For each file: its layout, the number of events removed, and notes on how it was read.

    Examples
    --------
    >>> events = Events(pd.DataFrame({"pt": [31.25, 47.5, 31.25], "eta": [0.3, -1.2, 0.3]}))
    >>> len(events.take(events.features.pt.to_numpy() > 40))
    1
    """

    features: pd.DataFrame
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    meta: pd.DataFrame = field(default_factory=pd.DataFrame)
    origins: tuple[Origin, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        names = listed(origin.name for origin in self.origins)
        return f"<Events: {len(self):,} x {self.features.shape[1]} features from {names}>"

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the events.

        Parameters
        ----------
        rows : ndarray
            The positions of the events to keep, or a mask that is true for them.
        """
        return replace(
            self,
            features=self.features.iloc[rows].reset_index(drop=True),
            labels=None if self.labels is None else self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            meta=self.meta.iloc[rows].reset_index(drop=True) if len(self.meta) else self.meta,
        )

    @property
    def groups(self) -> np.ndarray:
        """One number for each event, shared by events that are not independent.

        These are copies of one event, and re-decays of one parton event. A split into training and
        test events must keep each group together.
        """
        return event_groups(self.features, self.meta)


@dataclass(frozen=True, eq=False)
class JetImages:
    """The leading jet of each event, as `load_jet_images` returns them."""

    images: np.ndarray  # float32 (N, height, width): pT in GeV; rows are phi, columns eta
    labels: np.ndarray | None
    weights: np.ndarray | None
    meta: pd.DataFrame  # mass, pt, file, row, and the source's own bookkeeping
    origins: tuple[Origin, ...]

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"<JetImages: {len(self):,} from {listed(origin.name for origin in self.origins)}>"

    @property
    def groups(self) -> np.ndarray:
        """One number for each jet, as in `Events.groups`. Copies have the same mass and pT."""
        return event_groups(self.meta[["mass", "pt"]], self.meta)
