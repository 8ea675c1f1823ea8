"""What every format and layout reduces to: named columns that are read a batch at a time.

A column is either stored in the file, or a formula of other columns. That one idea serves a
layout's new names and features, the entries of a list, and every step of a user's expression.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hepqml._support.validation import listed
from hepqml.data.values import ak, as_lists, plain
from hepqml.errors import InputError

Choice = str | int | None  # a column's name or position; False for none
IMAGE = "image"
BATCH_CELLS = 1 << 20


class NoEvents(InputError):
    """A file is valid but empty, as that of a job in which no event passed."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str  # empty for a step of a calculation, whose values are not kept
    formula: Callable[..., Any] | None = None  # it gets the values of `inputs`
    inputs: Sequence["Column"] = ()
    depth: int = 0  # 1 for lists, 2 for lists of lists, and so on
    opaque: bool = False  # only its values show whether they are numbers, text or lists
    entries: dict[int, "Column"] = field(default_factory=dict, init=False)

    def entry(self, position: int) -> "Column":
        """Return the column of one entry of each list, with NaN where the list is too short."""

        def pick(lists: Any) -> Any:
            return plain(ak.firsts(as_lists(lists, self.name)[:, position : position + 1]))

        new = Column(f"{self.name}[{position}]", pick, [self], max(self.depth - 1, 0), self.opaque)
        return self.entries.setdefault(position, new)

    @cached_property
    def with_placeholders(self) -> "Column":
        """The column as it was before its placeholders became NaN."""
        return Term(self.name, lambda values: values, [self])


class Term(Column):
    """A column that is computed after placeholders have become NaN, as an expression is."""


ROW = Column("row")  # each event's position in its file
ARRAY = Column("\0array", depth=1)  # a table that is one array also gives it whole


def parts(columns: Iterable[Column | None], inside: type = Column) -> list[Column]:
    """Return these columns and all that they are computed from, looking `inside` only one kind."""
    found: dict[Column, None] = {}
    for column in filter(None, columns):
        inner = parts(column.inputs, inside) if isinstance(column, inside) else []
        found |= dict.fromkeys([column, *inner])
    return list(found)


class Batch(dict[Column, Any]):
    """The values of some events. A column with a formula is computed when it is first asked for."""

    def __missing__(self, column: Column) -> Any:
        if not column.formula:
            raise InputError(f"events that fail the layout's selection have no {column.name}")
        values = column.formula(*(self[used] for used in column.inputs))
        if column.name:
            is_constant = getattr(values, "ndim", 0) == 0
            self[column] = values = np.full(self.size, values) if is_constant else values
        return values

    @property
    def size(self) -> int:
        return len(self[ROW])

    def take(self, rows: Any) -> "Batch":
        return Batch({column: values[rows] for column, values in self.items()})


def positional(count: int) -> list[str]:
    return [f"column{i}" for i in range(count)]


def column_names(headings: Iterable[object]) -> list[str]:
    """Names as text. A number, which pandas gives a column that has no name, becomes columnN."""
    texts = (name.decode() if isinstance(name, bytes) else str(name) for name in headings)
    names = [re.sub(r"^(?=\d+$)", "column", " ".join(text.split())) for text in texts]
    if len(set(names)) < len(names):
        twice = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise InputError(f"more than one column is named {listed(twice)}")
    return names


def spelling(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `name`, perhaps in another letter case."""
    alike = [name] if name in names else [n for n in names if n.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


@dataclass(frozen=True)
class Table:
    format: str
    columns: Sequence[Column]
    size: int | None  # unknown for a text file
    # Given the names of stored columns and a number of rows, it yields their values in that order.
    read: Callable[[list[str], int], Iterable[Iterable[Any]]]
    key: str = ""  # where in its file the table lies
    shape: tuple[int, ...] = ()  # of one event, if the table is one array
    quantities: Sequence[str] = ()  # the names along that array's last axis, if the file has them
    record: dict[str, Any] = field(default_factory=dict)
    # Tables that are made from this one share its notes, and the format may add one as it reads.
    notes: list[str] = field(default_factory=list)
    raw: bool = False  # its arrays are not compressed, so a copy would cost as much as reading
    # A layout may build features from particles, and reject events: see `built`.
    builder: Column | None = None
    outputs: Sequence[Column] = ()
    batch: int = 2000  # the number of events that it takes at a time
    selects: bool = False  # it rejects a sizeable share of events
    clusters: bool = False  # it is too slow to run on events that a draw would discard
    # What is left out here follows from the columns' names.
    label: Choice = None
    weight: Choice = None
    features: Sequence[str] | None = None
    meta: Collection[str] = ()
    missing: Any = None  # as the option of that name

    @cached_property
    def names(self) -> dict[str, Column]:
        """The columns by name. A later column replaces an earlier one of the same name."""
        return {column.name: column for column in self.columns}

    @property
    def lists(self) -> dict[str, int]:
        return {name: column.depth for name, column in self.names.items() if column.depth}

    def has(self, *names: str) -> bool:
        return all(spelling(name, self.names) for name in names)

    def unnamed(self, *widths: int) -> bool:
        """Whether so many columns are known only by position, and no other may be a feature."""
        own = [name for name in self.names if name != "index" and name not in self.meta]
        return len(own) in widths and own == positional(len(own))

    def find(self, name: str) -> Column | None:
        """Return the column that a user means by `pt`, `PT`, `jet_pt[0]` or `muons[0].pt`."""
        if found := spelling(name, self.names):
            return self.names[found]
        if indexed := re.fullmatch(r"(.+)\[(\d{1,9})\](.*)", name):
            lists = self.find(indexed[1] + indexed[3])
            return lists and lists.entry(int(indexed[2]))
        # A TTree often holds the fields of a record as muons_pt and muons_eta.
        return self.find(name.replace(".", "_")) if "." in name else None

    def column(self, name: str) -> Column:
        return self.require([name])[0]

    def require(self, names: Sequence[str]) -> list[Column]:
        """Return these columns, or name all that are absent."""
        if len(found := [*filter(None, map(self.find, names))]) == len(names):
            return found
        absent = [*{name.partition("[")[0]: None for name in names if not self.find(name)}]
        word = re.compile(rf" {re.escape(absent[0].partition('.')[0])}[,. ]")
        why = "".join(f". {note}" for note in self.notes if word.search(note))
        raise InputError(f"there is no column {listed(absent, 50)}; {self.offer(*absent)}{why}")

    def offer(self, *absent: str) -> str:
        """List the columns for an error message, starting with those that resemble these names."""
        starts = {name[:3].lower() for name in absent}
        likeliest = sorted(self.names, key=lambda name: name[:3].lower() not in starts)
        return f"the columns are {listed(likeliest, 12) or 'none'}"

    def batches(self, columns: Sequence[Column | None], step: int = 0) -> Iterator[Batch]:
        """Read what these columns are computed from, so many rows at a time."""
        stored = [part for part in parts(columns) if type(part) is Column and not part.formula]
        stored, start = stored or parts(self.columns[:1])[-1:], 0
        for arrays in self.read([c.name for c in stored], step or self.step(len(stored))):
            batch = Batch(zip(stored, map(plain, arrays), strict=True))
            batch[ROW] = np.arange(start, start := start + len(batch[stored[0]]))
            yield batch
        if not start:
            raise NoEvents(f"it holds no events; {self.offer()}")

    def head(self, *columns: Column) -> Batch:
        """Read the first events."""
        return next(self.batches(columns, 1000)) if columns else Batch()

    def first_values(self, name: str) -> Any:
        return self.head(column := self.column(name))[column]

    @staticmethod
    def step(width: int) -> int:
        """Return the number of events in a batch of so many columns."""
        return max(BATCH_CELLS // width, 1)

    def but(self, *notes: str, **changes: Any) -> Self:
        self.notes.extend(notes)
        return replace(self, **changes)

    def extended(self, *columns: Column) -> Self:
        return self.but(columns=[*self.columns, *columns])

    def without(self, *names: str) -> Self:
        return self.but(columns=[column for column in self.columns if column.name not in names])

    def renamed(self, old: Sequence[str], new: Sequence[str]) -> Self:
        pairs = zip(self.require(old), new, strict=True)
        aliases = {c: Column(name, lambda x: x, [c], c.depth, c.opaque) for c, name in pairs}
        return self.but(columns=[aliases.get(column, column) for column in self.columns])

    def computed(self, new: str, formula: Callable[..., Any], *inputs: str) -> Self:
        """With one more column, a formula of others. It holds lists if the first of them does."""
        used = self.require(inputs)
        return self.extended(Column(new, formula, used, used[0].depth if used else 0))

    def built(self, build: Any, inputs: Sequence[Column], names: Sequence[str], **how: Any) -> Self:
        """With features that are built from particles. The stored columns can still be named.

        `build` gets the values of `inputs`. It returns the positions of the events that it selects,
        and their values under each of the `names`.
        """
        outputs, features = list(map(Term, names)), [name for name in names if name != IMAGE]
        how |= {"builder": Column("", build, inputs), "outputs": outputs, "features": features}
        return self.extended(*outputs).but(**how)
