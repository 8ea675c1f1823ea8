"""One pass over one file: build features, apply the cut, and hand what is wanted to the pile."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from hepqml._support.validation import listed, require_columns
from hepqml.data.cut import Cut
from hepqml.data.events import Events, Origin
from hepqml.data.formats import open_table
from hepqml.data.formats.arrays import frame_table
from hepqml.data.layouts import JET, find_layout, known_keys
from hepqml.data.pile import Piece, Pile
from hepqml.data.roles import Roles, assign_roles, plain
from hepqml.data.sources import Item
from hepqml.data.table import BATCH_CELLS, IMAGE, ROW, Batch, Choice, Column, Table, spelling, take
from hepqml.data.values import as_labels, as_numbers, is_text, refuse_thousands
from hepqml.errors import InputError

PROGRESS_DELAY = 3.0  # seconds
RANK, WEIGHT = "\0rank", "\0weight"  # they travel in a batch as ROW does
IMAGE_STEP = 2000
LARGEST_BATCH = 1 << 26  # cells; a longer read should show progress


@dataclass
class Request:
    label: Choice = None
    weight: Choice = None
    columns: Sequence[str] | None = None
    cut: Cut | None = None
    key: str | None = None
    layout: str | None = None
    images: bool = False
    skip_lists: bool = False  # leave out, with a note, the columns that hold lists
    # Set by the first file, which all others must match.
    first: str = ""
    features: list[str] = field(default_factory=list)
    labelled: bool = False


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """Name the file in any error. Each library has its own for a damaged one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from error.__cause__
    except MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{file}: it cannot be read, and may be damaged or truncated "
            f"({type(error).__name__}: {cause})"
        ) from error


def events_table(events: Events) -> Table:
    extras = {"label": events.labels, "weight": events.weights}
    meta = events.meta.drop(columns=[*events.features, *extras], errors="ignore")
    frame = pd.concat([part.reset_index(drop=True) for part in (events.features, meta)], axis=1)
    table = frame_table(frame.assign(**{n: v for n, v in extras.items() if v is not None}))
    roles = {name: values is not None and name for name, values in extras.items()}
    features = table.names[: events.features.shape[1]]
    return table.but(features=features, meta={name: name for name in meta}, **roles)


def scan(item: Item, label: int | None, request: Request, pile: Pile) -> list[Origin]:
    """Add an item's events to the pile. `label`, if any, is that of all of them."""
    content = item.content
    with blaming(item.file), ExitStack() as stack:
        if isinstance(content, Events):
            reading = Reading(events_table(content), item, label, request, pile)
            reading.run()
            first, *others = content.origins or [Origin(item.name, "table")]
            return [replace(first, removed=first.removed + reading.removed), *others]
        if isinstance(content, Path):
            path, table = content, open_table(content, request.key, known_keys(), stack)
        else:
            path, table = None, frame_table(content)
        layout = find_layout(table, request.layout)
        reading = Reading(layout.apply(table), item, label, request, pile)
        if layout.name == JET and not request.images:
            reading.notes.append("These are jets' mass and pT; load_jet_images gives their images.")
        reading.run()
        notes = (*reading.notes, *table.late_notes)
        described = f"{table.format}, {layout.description}"
        return [
            Origin(item.name, layout.name, path, reading.removed, notes, table.record, described)
        ]


class Reading:
    """The state of one pass."""

    def __init__(self, table: Table, item: Item, label: int | None, request: Request, pile: Pile):
        self.table, self.item, self.label = table, item, label
        self.request, self.pile = request, pile
        self.roles = assign_roles(table, request.label, request.weight, request.columns)
        self.cut = {name: table.column(name) for name in (request.cut.names if request.cut else ())}
        self.notes = list(table.notes)
        self.examined = self.removed = 0
        self.settled = False
        self.spellings: set[str] = set()
        builder = table.builder
        self.filters = bool(request.cut or (builder and builder.selects))
        # A draw passes over the events that cannot stay, unless they count towards `removed`.
        self.skips = bool(pile.random) and (not self.filters or bool(builder and builder.clusters))

    def run(self) -> None:
        table, pile, roles, builder = self.table, self.pile, self.roles, self.table.builder
        columns = [roles.label, roles.weight, *roles.features.values(), *roles.meta.values()]
        names = [column.name for column in (*columns, *self.cut.values()) if column]
        if builder:
            names = [name for name in names if name not in builder.outputs] + list(builder.inputs)
            step = builder.step
        elif self.request.images:
            names, step = [*names, IMAGE], IMAGE_STEP
        else:
            cells = BATCH_CELLS
            if pile.keeps_all and not self.filters:
                # Memory must hold it all anyway. An array read in one batch need not be copied.
                whole = table.raw and (table.size or 0) * len(names) <= LARGEST_BATCH
                cells = LARGEST_BATCH if whole else 8 * BATCH_CELLS
            step = max(cells // max(len(names), 1), 1)
        if not self.filters:
            step = int(min(step, max(pile.room, 200)))
            if table.size:
                pile.expect(table.size)

        seen = 0
        batches: Any = table.read(list(dict.fromkeys(names)), step)
        progress = tqdm(
            desc=self.item.name, total=table.size, unit=" events", unit_scale=True,
            delay=PROGRESS_DELAY, leave=False,
        )  # fmt: skip
        with closing(batches), progress:
            for batch in batches:
                seen += len(batch[ROW])
                progress.update(len(batch[ROW]))
                self.keep(batch)
                if pile.room <= 0:
                    break
        if not seen:
            raise InputError(f"it holds no events; its columns are {listed(table.names) or 'none'}")
        if self.skips and self.removed and self.examined < seen:
            self.notes.append(
                f"The events removed are of the {self.examined:,} that were examined."
            )

    def keep(self, batch: Batch) -> None:
        pile, roles = self.pile, self.roles
        if not self.settled and not self.table.builder:
            self.settle(batch)
        if pile.limit:
            batch[RANK] = pile.ranks(len(batch[ROW]))
        if self.skips:
            batch = take(batch, np.flatnonzero(batch[RANK] <= pile.worst))
            if not len(batch[ROW]):
                return
        if roles.weight:
            batch[WEIGHT] = as_numbers(roles.weight.of(batch), roles.weight.name).astype(float)
        selected = self.selected(batch)
        stages = [batch, selected, self.passing(selected)]
        if len(stages[-1][ROW]) >= pile.room:  # events after the last one wanted do not count
            last = stages[-1][ROW][int(pile.room) - 1]
            stages = [take(stage, stage[ROW] <= last) for stage in stages]
        counts = [len(stage[ROW]) for stage in stages]
        self.examined += counts[0]
        self.removed += counts[0] - counts[-1]
        pile.sums += [np.nansum(stage[WEIGHT]) for stage in stages] if roles.weight else counts

        kept = take(stages[-1], stages[-1][RANK] <= pile.worst) if pile.random else stages[-1]
        if len(kept[ROW]):
            pile.add(self.piece(kept))

    def selected(self, batch: Batch) -> Batch:
        if not (builder := self.table.builder):
            return batch
        rows, built = builder.build(batch)
        stored = {name: batch[name] for name in batch.keys() - builder.inputs}
        batch = take(stored, rows) | built
        if not self.settled:
            self.settle(batch)
        return batch

    def passing(self, batch: Batch) -> Batch:
        if not self.request.cut:
            return batch
        columns = {name: self.values(column, batch) for name, column in self.cut.items()}
        return take(batch, np.flatnonzero(self.request.cut(columns, len(batch[ROW]))))

    def values(self, column: Column, batch: Batch) -> Any:
        values, missing = column.of(batch), self.table.missing
        if missing is None or column == self.roles.label or is_text(values):
            return values
        numbers = as_numbers(values, column.name)
        return np.where(numbers == missing, np.nan, numbers)

    def piece(self, batch: Batch) -> Piece:
        roles = self.roles
        extras = {name[1:]: batch[name] for name in (RANK, WEIGHT) if name in batch}
        if roles.weight and len(wrong := batch[ROW][~np.isfinite(batch[WEIGHT])]):
            raise InputError(f"the weight {roles.weight.name} is not finite in row {listed(wrong)}")
        features = {n: as_numbers(self.values(c, batch), n) for n, c in roles.features.items()}
        meta = {"row": batch[ROW]} | {name: column.of(batch) for name, column in roles.meta.items()}
        if roles.label:
            extras["label"] = as_labels(roles.label.of(batch), roles.label.name, self.spellings)
        if self.label is not None:
            if len(self.spellings) > 1:
                raise InputError(f"it is given the label {self.label}, but has both of its own")
            extras["label"] = np.full(len(batch[ROW]), self.label)
        if self.request.images:
            extras[IMAGE] = batch[IMAGE]
        return Piece(self.item.file, features, meta, extras)

    def settle(self, batch: Batch) -> None:
        """With the first values in hand, fix the roles, and match them to the first file's."""
        request, roles, self.settled = self.request, self.roles, True
        if request.columns is None:
            roles, notes = roles.without_text(batch, request.skip_lists)
            self.notes += notes
        numbers = [c.of(batch) for c in (*roles.features.values(), roles.weight) if c]
        refuse_thousands(numbers, self.table.semicolons)
        if not isinstance(self.item.content, Events):
            # These two tell where an event is now, whatever its file remembers.
            meta = {f"{n}_in_file" if n in ("file", "row") else n: c for n, c in roles.meta.items()}
            roles = replace(roles, meta=meta)
            if unused := [name for name in meta if "weight" in plain(name)]:
                self.notes.append(f"Not applied as weights: {listed(unused)}.")
        labelled = bool(roles.label) or self.label is not None
        if not request.first:
            request.first, request.labelled = self.item.file, labelled
            request.features = list(roles.features)
        if labelled != request.labelled:
            raise InputError(
                f"it has {'labels' if labelled else 'no labels'}, unlike {request.first}; list "
                "each file as {path, label}, or ignore labels with label=False"
            )
        self.roles = matched(roles, request)


def matched(roles: Roles, request: Request) -> Roles:
    own = list(roles.features)
    renamed = {spelling(name, request.features) or name: roles.features[name] for name in own}
    frame = pd.DataFrame(columns=list(renamed) if len(renamed) == len(own) else own)
    require_columns(frame, request.features, "this file", request.first)
    return replace(roles, features=renamed)
