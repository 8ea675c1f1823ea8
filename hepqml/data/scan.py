"""One pass over one table: its layout, roles, missing values and cuts, a batch at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from hepqml._support.validation import listed, require_columns
from hepqml.data.events import Events, Origin
from hepqml.data.expressions import formula, with_definitions
from hepqml.data.formats import NoEvents, open_table
from hepqml.data.formats.arrays import memory_table
from hepqml.data.layouts import apply_layout, known_keys
from hepqml.data.missing import Placeholders
from hepqml.data.names import is_identifier
from hepqml.data.reservoir import Piece, Reservoir
from hepqml.data.roles import assign_roles
from hepqml.data.sources import Item
from hepqml.data.table import IMAGE, ROW, Batch, Column, Table, spelling, take
from hepqml.data.values import as_labels, as_numbers, refuse_thousands
from hepqml.errors import InputError

PROGRESS_DELAY = 3.0  # seconds
RANK, LABEL = "\0rank", "\0label"  # they travel in a batch as ROW does
IMAGE_STEP = 2000
LARGEST_BATCH = 1 << 26  # cells; a longer read should show progress


@dataclass
class Shared:
    """What the files of a source have in common. The first sets it, and the others must match."""

    first: str = ""
    features: list[str] = field(default_factory=list)
    labelled: bool = False
    placeholders: dict[Column, set[float]] = field(default_factory=dict)


@contextmanager
def naming_errors(file: str) -> Iterator[None]:
    """Name the file in any error. Each library has its own error for a file that it cannot read."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from error.__cause__
    except MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{file}: it cannot be read ({type(error).__name__}: {cause}). Check that it is not "
            "truncated or corrupted"
        ) from error


def events_table(events: Events) -> Table:
    extras = {"label": events.labels, "weight": events.weights}
    meta = events.meta.drop(columns=[*events.features, *extras], errors="ignore")
    frame = pd.concat([part.reset_index(drop=True) for part in (events.features, meta)], axis=1)
    table = memory_table(frame.assign(**{n: v for n, v in extras.items() if v is not None}))
    roles = {name: values is not None and name for name, values in extras.items()}
    features = table.names[: events.features.shape[1]]
    return table.but(features=features, meta={name: name for name in meta}, missing=False, **roles)


class Scan:
    """Iterating over it gives what is kept of each batch. The reservoir says what is wanted."""

    table: Table

    def __init__(self, item: Item, shared: Shared, reservoir: Reservoir):
        self.item, self.options, self.shared, self.reservoir = item, item.options, shared, reservoir
        path = item.content if isinstance(item.content, Path) else None
        self.origin = Origin(item.name, "table", path)
        self.seen = self.examined = self.removed = self.other_class = 0
        self.empty = ""  # why the table has no events
        self.settled = self.commas = False  # whether the roles are fixed, and commas mark decimals
        self.spellings: set[str] = set()
        self.classes: set[int] = set()

    def __iter__(self) -> Iterator[Piece]:
        with naming_errors(self.item.file), ExitStack() as stack:
            try:
                self.open(stack)
                yield from self.pieces()
                # These hold the library's view of the file, which is large for a wide tree.
                self.table = self.table.but(read=None, builder=None)
            except NoEvents as error:
                self.empty = f"{self.item.file}: {error}"

    def open(self, stack: ExitStack) -> None:
        content, options = self.item.content, self.options
        if isinstance(content, Path):
            table = open_table(content, options.key, known_keys(), stack)
        else:
            table = events_table(content) if isinstance(content, Events) else memory_table(content)
        require_rows(table, table.size)
        if not isinstance(content, Events):
            table, layout = apply_layout(table, options)
            described = f"{table.format}, {layout.description}"
            self.origin = replace(
                self.origin, layout=layout.name, record=table.record, description=described
            )
        self.table = table = with_definitions(table, options.define)
        self.roles = roles = assign_roles(table, options)
        self.own_cut, self.cut = (
            formula(table, cut, "cut") if cut else None for cut in (options.own_cut, options.cut)
        )
        self.built = set(table.builder.outputs if table.builder else ())
        features, asked = set(roles.features.values()), map(roles.meta.get, options.meta)
        weights = self.stored(roles.weight)
        computed = [c for c in (self.own_cut, self.cut, roles.label) if c and c.expression]
        measured = [
            column
            for column in self.stored(*roles.features.values(), *asked, *computed)
            if column in features
            or not (column in (roles.label, *weights) or is_identifier(column.name))
        ]
        known = self.shared.placeholders
        self.missing = Placeholders(table, measured, weights, options.missing, known)

    def stored(self, *columns: Column | None) -> list[Column]:
        """Return the columns of the file that these are made from."""
        parts = dict.fromkeys(part for column in columns if column for part in column.parts())
        return [part for part in parts if not part.expression and part.name not in self.built]

    def pieces(self) -> Iterator[Piece]:
        table, reservoir, roles = self.table, self.reservoir, self.roles
        builder = table.builder
        columns = (*roles.features.values(), *roles.meta.values(), self.own_cut, self.cut)
        self.names = [column.name for column in self.stored(roles.label, roles.weight, *columns)]
        classes = self.options.only_label not in (None, self.options.own_label)
        filters = bool(self.cut or self.own_cut or classes or (builder and builder.selects))
        # A draw passes over the events that cannot stay, unless they count towards `removed`.
        self.skips = bool(reservoir.random) and (not filters or bool(builder and builder.clusters))
        if builder:
            names, step = [*self.names, *builder.inputs], builder.step
        elif self.options.images:
            names, step = [*self.names, IMAGE], IMAGE_STEP
        else:
            names, step = self.names, table.step(len(self.names))
            if reservoir.keeps_all and not filters:
                # Memory must hold it all anyway. An array read in one batch need not be copied.
                whole = table.raw and (table.size or 0) * len(names) <= LARGEST_BATCH
                step = LARGEST_BATCH if whole else 8 * step
        if not filters:
            step = int(min(step, max(reservoir.room, 1000)))
            if table.size:
                reservoir.expect(table.size)

        batches: Any = table.read(list(dict.fromkeys(names)), step)
        progress = tqdm(
            desc=self.item.name, total=table.size, unit=" events", unit_scale=True,
            delay=PROGRESS_DELAY, leave=False,
        )  # fmt: skip
        with closing(batches), progress:
            for batch in batches:
                self.seen += len(batch[ROW])
                progress.update(len(batch[ROW]))
                if (piece := self.kept(batch)) is not None:
                    yield piece
                if reservoir.room <= 0:
                    break
        require_rows(table, self.seen)

    def kept(self, batch: Batch) -> Piece | None:
        reservoir, size = self.reservoir, len(batch[ROW])
        if self.table.format == "text":
            numbers = [batch[column.name] for column in self.missing.stated]
            self.commas = refuse_thousands(numbers, self.table.semicolons, self.commas)
        self.missing.replace(batch, self.table)
        if reservoir.limit:
            batch[RANK] = reservoir.ranks(size)
        if self.skips:
            rows = np.flatnonzero(batch[RANK] <= reservoir.worst)
            if self.settled and not len(rows):
                return None
            batch = take(batch, rows if len(rows) else np.arange(1))
        selected = self.selected(batch)
        if not self.settled:
            self.settle(selected)
        chosen = passing(selected, self.own_cut)
        passed = passing(chosen, self.cut)
        wanted = self.of_wanted_class(passed)
        stages = [batch, chosen, passed, wanted]
        if len(wanted[ROW]) >= reservoir.room:  # events after the last one wanted do not count
            last = wanted[ROW][int(reservoir.room) - 1]
            stages = [take(stage, stage[ROW] <= last) for stage in stages]
        counts = [len(stage[ROW]) for stage in stages]
        self.examined += counts[0]
        self.removed += counts[0] - counts[2]
        self.other_class += counts[2] - counts[3]
        if reservoir.is_process:
            reservoir.sums += [np.nansum(self.weights(stages[i])) for i in (0, 1, 3)]
        wanted = stages[-1]
        if counts[-1]:
            self.classes |= {wanted[LABEL].min(), wanted[LABEL].max()} if LABEL in wanted else {0}
        if reservoir.random:
            wanted = take(wanted, wanted[RANK] <= reservoir.worst)
        return self.piece(wanted)

    def selected(self, batch: Batch) -> Batch:
        if not (builder := self.table.builder):
            return batch
        rows, built = builder.build(batch)
        unwanted = set(builder.inputs) - set(self.names)
        return take({name: batch[name] for name in batch.keys() - unwanted}, rows) | built

    def of_wanted_class(self, batch: Batch) -> Batch:
        """Add the labels to a batch, and keep the class that `only_label` asks for."""
        label, given, wanted = self.roles.label, self.options.own_label, self.options.only_label
        if given is not None:
            self.spellings.update(pd.unique(label.of(batch)) if label and not self.own_cut else ())
            if len(self.spellings) > 1:
                raise InputError(f"it is given the label {given}, but has both of its own")
            batch[LABEL] = np.full(len(batch[ROW]), given)
        elif label:
            batch[LABEL] = as_labels(label.of(batch), str(label), self.spellings)
        if wanted is None or LABEL not in batch:
            return batch
        return take(batch, batch[LABEL] == wanted)

    def weights(self, batch: Batch) -> np.ndarray:
        if not (weight := self.roles.weight):
            return np.ones(len(batch[ROW]))
        if built := {part.name for part in weight.parts()} & self.built - batch.keys():
            raise InputError(
                f"in a mixture the weight cannot depend on {listed(built)}, which the events that "
                "fail the layout's selection do not have"
            )
        return as_numbers(weight.of(batch), str(weight)).astype(float)

    def piece(self, batch: Batch) -> Piece:
        roles = self.roles
        extras = {name[1:]: batch[name] for name in (RANK, LABEL) if name in batch}
        if roles.weight:
            extras["weight"] = self.weights(batch)
            if len(wrong := batch[ROW][~np.isfinite(extras["weight"])]):
                raise InputError(f"the weight {roles.weight} is not finite in row {listed(wrong)}")
        if self.options.images:
            extras[IMAGE] = batch[IMAGE]
        features = {name: as_numbers(c.of(batch), name) for name, c in roles.features.items()}
        meta = {"row": batch[ROW]} | {name: column.of(batch) for name, column in roles.meta.items()}
        if self.options.name:
            meta.setdefault("process", np.full(len(batch[ROW]), self.options.name, object))
        return Piece(self.item.file, features, meta, extras)

    def settle(self, batch: Batch) -> None:
        """With the first values in hand, fix the roles, and match them to the first file's."""
        shared, roles, self.settled = self.shared, self.roles.settled(batch, self.options), True
        if not isinstance(self.item.content, Events):
            # These two tell where an event is now, whatever its file remembers.
            meta = {f"{n}_in_file" if n in ("file", "row") else n: c for n, c in roles.meta.items()}
            roles = replace(roles, meta=meta)
        labelled = bool(roles.label) or self.options.own_label is not None
        if not shared.first:
            shared.first, shared.labelled = self.item.file, labelled
            shared.features = list(roles.features)
        if labelled != shared.labelled:
            raise InputError(
                f"it has {'labels' if labelled else 'no labels'}, unlike {shared.first}. List "
                "each file as {path: ..., label: 0 or 1}, or ignore all labels with label=False"
            )
        own, exact = list(roles.features), set(shared.features)
        renamed = {
            name if name in exact else spelling(name, shared.features) or name: column
            for name, column in roles.features.items()
        }
        if renamed.keys() != exact or len(own) > len(exact):
            frame = pd.DataFrame(columns=list(renamed) if len(renamed) == len(own) else own)
            require_columns(frame, shared.features, "this file", shared.first)
        self.roles = replace(roles, features=renamed)

    def origins(self, removed: int) -> list[Origin]:
        """Describe what has been read, with this many events removed."""
        if isinstance(self.item.content, Events):
            first, *others = self.item.content.origins or [self.origin]
            return [replace(first, removed=first.removed + removed), *others]
        if not self.settled:
            return [replace(self.origin, notes=("It holds no events.",) * bool(self.empty))]
        notes = [*self.table.notes, *self.roles.notes, *self.table.late_notes]
        if self.skips and self.removed and self.examined < self.seen:
            notes.append(f"The events removed are counted among the {self.examined:,} examined.")
        roles = [] if self.table.record else self.roles.sentences(self.options)
        roles += self.missing.sentences()
        return [replace(self.origin, removed=removed, notes=tuple(notes), roles=tuple(roles))]


def require_rows(table: Table, count: int | None) -> None:
    if count == 0:
        raise NoEvents(f"it holds no events; its columns are {listed(table.names) or 'none'}")


def passing(batch: Batch, cut: Column | None) -> Batch:
    return take(batch, np.flatnonzero(cut.of(batch))) if cut else batch
