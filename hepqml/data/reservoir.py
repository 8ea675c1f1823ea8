"""The events kept so far. It never holds many more than were asked for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Piece:
    """What is kept of one batch."""

    file: str
    features: dict[str, Any]
    meta: dict[str, Any]
    extras: dict[str, Any]  # those of label, weight, image and rank that there are

    def __len__(self) -> int:
        return len(self.meta["row"])

    @property
    def weights(self) -> np.ndarray:
        return np.asarray(self.extras["weight"] if "weight" in self.extras else np.ones(len(self)))

    def take(self, rows: np.ndarray) -> "Piece":
        parts = (self.features, self.meta, self.extras)
        return Piece(self.file, *({name: x[rows] for name, x in part.items()} for part in parts))


@dataclass
class Reservoir:
    """Each event gets a rank, and the `limit` lowest stay.

    Random ranks make this a uniform draw that depends on neither the format nor the batch size.
    """

    limit: int | None = None
    random: np.random.Generator | None = None
    streams: bool = False  # the events go on to their user, and none is kept here
    is_process: bool = False  # of a mixture, which needs `sums`
    pieces: list[Piece] = field(default_factory=list)
    size: int = 0
    worst: float = np.inf  # no event of a higher rank can stay
    # Summed weights: of the events examined, those selected, and those that also pass the cut.
    sums: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @property
    def room(self) -> float:
        """How many more events are wanted. A draw needs to see them all."""
        return np.inf if self.limit is None or self.random else self.limit - self.size

    def expect(self, count: int | None) -> None:
        """So many events are about to come, which bounds the ranks that can stay."""
        if self.random and self.limit and count:
            # Ten standard deviations more than are needed lie below the bound.
            self.worst = min(self.worst, (self.limit + 10 * self.limit**0.5 + 100) / count)

    def add(self, piece: Piece) -> None:
        if self.limit and not self.random:
            piece.extras["rank"] = self.size + np.arange(len(piece))
        self.pieces += [piece] if len(piece) else []
        self.size += len(piece)
        if self.limit and self.size > 1.5 * self.limit:
            self.shrink(self.limit)

    def shrink(self, size: int) -> None:
        if self.size <= size:
            return
        ranks = np.concatenate([piece.extras["rank"] for piece in self.pieces])
        self.worst, self.size = np.partition(ranks, size - 1)[size - 1], size
        kept = (piece.take(piece.extras["rank"] <= self.worst) for piece in self.pieces)
        self.pieces = [piece for piece in kept if len(piece)]


def share_out(reservoirs: list[Reservoir], limit: int) -> None:
    """Shrink a mixture's processes to equal sizes. What a small one leaves goes to the rest."""
    for done, reservoir in enumerate(sorted(reservoirs, key=lambda reservoir: reservoir.size)):
        reservoir.shrink(limit // (len(reservoirs) - done))
        limit -= reservoir.size
