"""One pass over one table: its layout, roles, missing values and cuts, a batch at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from hepqml._support.validation import listed, require_columns
from hepqml.data.events import Events, Origin
from hepqml.data.expressions import with_definitions
from hepqml.data.formats import File
from hepqml.data.formats.arrays import memory_table
from hepqml.data.layouts import apply_layout
from hepqml.data.missing import Placeholders
from hepqml.data.reservoir import Piece, Reservoir
from hepqml.data.roles import Roles, assign_roles, sentences
from hepqml.data.sources import Item
from hepqml.data.table import IMAGE, ROW, Batch, Column, NoEvents, Table, parts, spelling
from hepqml.data.values import as_numbers
from hepqml.errors import InputError

PROGRESS_DELAY = 3.0  # seconds
RANK = Column("rank")  # it travels in a batch as ROW does
LARGEST_BATCH = 1 << 26  # cells; a longer read should show progress


@dataclass
class Shared:
    """What the files of a source have in common. The first sets it, and the others must match."""

    first: str = ""
    features: list[str] = field(default_factory=list)
    labelled: bool = False
    placeholders: dict[str, set[float]] = field(default_factory=dict)

    def match(self, file: str, roles: Roles) -> dict[str, Column]:
        """Return a file's features, under the names as the first file spells them."""
        names, labelled = list(roles.features), bool(roles.label)
        if not self.first:
            self.first, self.features, self.labelled = file, names, labelled
        if labelled != self.labelled:
            raise InputError(
                f"it has {'labels' if labelled else 'no labels'}, unlike {self.first}. List "
                "each file as {path: ..., label: 0 or 1}, or ignore all labels with label=False"
            )
        if names != self.features:
            spelt = [spelling(name, self.features) or name for name in names]
            names = spelt if len(set(spelt)) == len(names) else names
            require_columns(pd.DataFrame(columns=names), self.features, "this file", self.first)
        return dict(zip(names, roles.features.values(), strict=True))


class Scan:
    """Iterating over it gives what is kept of each batch. The reservoir says what is wanted."""

    def __init__(self, item: Item, shared: Shared, reservoir: Reservoir):
        self.item, self.options, self.shared, self.reservoir = item, item.options, shared, reservoir
        self.origin = Origin(item.name, "table", item.path)
        self.seen = self.examined = self.removed = 0
        self.empty = ""  # why the table has no events
        self.classes: set[int] = set()

    def __iter__(self) -> Iterator[Piece]:
        try:
            with ExitStack() as stack:
                yield from self.pieces(self.open(stack))
        except NoEvents as error:
            self.empty = f"{self.item.file}: {error}"
        except InputError as error:
            raise InputError(f"{self.item.file}: {error}") from error.__cause__
        except MemoryError:
            raise
        except Exception as error:  # each library has its own error for a file that it cannot read
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
            advice = "Check that it is not truncated or corrupted"
            raise InputError(f"{self.item.file}: it cannot be read ({cause}). {advice}") from error

    def open(self, stack: ExitStack) -> Table:
        content, options = self.item.content, self.options
        if self.item.path:
            table = stack.enter_context(File(self.item.path, options.key)).table()
        else:
            table = memory_table(content)
        if table.size == 0:
            raise NoEvents(f"it holds no events; {table.offer()}")
        if not isinstance(content, Events):
            table, layout = apply_layout(table, options)
            known, text = self.origin, f"{table.format}, {layout.description}"
            self.origin = replace(known, layout=layout.name, record=table.record, description=text)
        return with_definitions(table, options.define)

    def pieces(self, table: Table) -> Iterator[Piece]:
        reservoir = self.reservoir
        self.roles = roles = assign_roles(table, self.options)
        self.notes = table.notes
        self.missing = Placeholders(table, roles, self.options.missing, self.shared.placeholders)
        image = table.column(IMAGE) if self.options.images else None
        extras = {"label": roles.label, "weight": roles.weight, IMAGE: image}
        used = [*extras.values(), *roles.features.values(), *roles.meta.values(), *roles.cuts]
        needed = [ROW, RANK, *parts(used), *(column.with_placeholders for column in roles.measured)]
        filters = any(roles.cuts) or table.selects
        # A draw passes over the events that cannot stay, unless they count towards `removed`.
        skips = reservoir.random and (not filters or table.clusters)
        width = len(roles.features) + len(roles.meta) + 1
        step = table.batch if table.builder or image else table.step(width)
        if not (reservoir.limit or reservoir.streams or filters or table.builder or image):
            # Memory must hold it all anyway. An array read in one batch need not be copied.
            step = LARGEST_BATCH // width if table.raw else 8 * step
        if not filters:
            step = int(min(step, max(reservoir.room, 1000)))
            reservoir.expect(table.size)

        batches: Any = table.batches([*used, table.builder], step)
        with closing(batches), progress_bar(desc=self.item.name, total=table.size) as progress:
            for batch in batches:
                names = self.shared.match(self.item.file, roles)
                self.seen += batch.size
                progress.update(batch.size)
                self.missing.replace(batch, table)
                if reservoir.random:
                    batch[RANK], extras["rank"] = reservoir.random.random(batch.size), RANK
                if skips:
                    batch = batch.take(np.flatnonzero(batch[RANK] <= reservoir.worst))
                if batch.size:
                    kept = self.kept(batch, selected(batch, table, needed))
                    yield self.piece(kept, names, extras)
                if reservoir.room <= 0:
                    break

    def kept(self, batch: Batch, selected: Batch) -> Batch:
        """Apply the cuts, and count what each removes."""
        reservoir, label, weight = self.reservoir, self.roles.label, self.roles.weight
        *stages, wanted = batch, *accumulate(self.roles.cuts, passing, initial=selected)
        if wanted.size >= reservoir.room:  # events after the last one wanted do not count
            last = wanted[ROW][int(reservoir.room) - 1]
            *stages, wanted = (stage.take(stage[ROW] <= last) for stage in (*stages, wanted))
        batch, _, chosen, passed = stages
        self.examined += batch.size
        self.removed += batch.size - passed.size
        if reservoir.is_process:
            counted = (batch, chosen, wanted)
            reservoir.sums += [np.nansum(x[weight]) if weight else x.size for x in counted]
        if wanted.size:
            self.classes |= {wanted[label].min(), wanted[label].max()} if label else {0}
        return wanted.take(wanted[RANK] <= reservoir.worst) if reservoir.random else wanted

    def piece(self, batch: Batch, names: dict[str, Column], extras: dict[str, Any]) -> Piece:
        roles, weight = self.roles, self.roles.weight
        if weight and (rows := listed(batch[ROW][~np.isfinite(batch[weight])])):
            raise InputError(f"the weight {weight.name} is not finite in row {rows}")
        features = {name: as_numbers(batch[column], name) for name, column in names.items()}
        # These two tell where an event is now, whatever its file remembers. `Events` know better.
        taken = () if isinstance(self.item.content, Events) else ("file", "row")
        meta = {name + "_in_file" * (name in taken): batch[c] for name, c in roles.meta.items()}
        if self.options.name:
            meta.setdefault("process", np.full(batch.size, self.options.name, object))
        values = {name: batch[column] for name, column in extras.items() if column}
        return Piece(self.item.file, features, {"row": batch[ROW]} | meta, values)

    def origins(self) -> list[Origin]:
        """Describe what has been read."""
        if isinstance(self.item.content, Events):
            first, *others = self.item.content.origins or [self.origin]
            return [replace(first, removed=first.removed + self.removed), *others]
        if not self.seen:
            return [replace(self.origin, notes=("It holds no events.",))]
        notes = tuple(self.notes)
        if self.reservoir.random and self.removed and self.examined < self.seen:
            notes += (f"The events removed are counted among the {self.examined:,} examined.",)
        roles = [] if self.origin.record else sentences(self.roles, self.options)
        roles += self.missing.sentences()
        return [replace(self.origin, removed=self.removed, notes=notes, roles=tuple(roles))]


def progress_bar(**about: Any) -> Any:
    return tqdm(unit=" events", unit_scale=True, delay=PROGRESS_DELAY, leave=False, **about)


def selected(batch: Batch, table: Table, needed: list[Column]) -> Batch:
    """Return the events that pass the layout's selection, with the columns that it builds."""
    if not table.builder:
        return batch
    rows, built = batch[table.builder]
    others = Batch({column: batch[column] for column in needed if column in batch})
    outputs = {column: np.asarray(built[column.name]) for column in table.outputs}
    return Batch(others.take(rows) | outputs)


def passing(batch: Batch, cut: Column | None) -> Batch:
    return batch.take(np.flatnonzero(batch[cut])) if cut else batch
