"""Collision events as a table of features, with their labels, weights and origin."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

PIXELS = 25  # along each side of a jet image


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


@dataclass(frozen=True, eq=False)
class Events:
    features: pd.DataFrame  # float64; NaN marks a missing value
    labels: np.ndarray | None = None  # 0 for background, 1 for signal
    weights: np.ndarray | None = None
    meta: pd.DataFrame = field(default_factory=pd.DataFrame)  # never features
    origins: tuple[Origin, ...] = ()

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        names = ", ".join(origin.name for origin in self.origins)
        return f"<Events: {len(self):,} x {self.features.shape[1]} features from {names}>"

    def take(self, rows: np.ndarray) -> Self:
        """The events at these positions, or where this mask is true."""
        return replace(
            self,
            features=self.features.iloc[rows].reset_index(drop=True),
            labels=None if self.labels is None else self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            meta=self.meta.iloc[rows].reset_index(drop=True) if len(self.meta) else self.meta,
        )

    @property
    def groups(self) -> np.ndarray:
        """A number that only re-decays of one parton event share. A split keeps each together."""
        alone = np.arange(len(self))
        if "generator_event" not in self.meta:
            return alone
        shared, _ = pd.factorize(self.meta["generator_event"])
        return np.where(shared < 0, len(self) + alone, shared)


@dataclass(frozen=True, eq=False)
class JetImages:
    """The leading jet of each event."""

    images: np.ndarray  # float32 (N, 25, 25): pT in GeV; rows are phi, columns eta
    labels: np.ndarray | None
    weights: np.ndarray | None
    meta: pd.DataFrame  # mass, pt, file, row, and the source's own bookkeeping
    origins: tuple[Origin, ...]

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        names = ", ".join(origin.name for origin in self.origins)
        return f"<JetImages: {len(self):,} from {names}>"
