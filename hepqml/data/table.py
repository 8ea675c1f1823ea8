"""What every format and layout reduces to: named columns that are read a batch at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from hepqml._support.validation import listed
from hepqml.data.values import element
from hepqml.errors import InputError

Batch = dict[Any, Any]  # columns of equal length, and ROW
Choice = str | int | None  # a column's name or position; False for none
ROW = "\0row"  # each event's position in its file; no real column has this name
ARRAY = "\0array"  # a table that is one array gives it whole under this name
STORED = "\0stored"  # with a column, the key of its values before placeholders became NaN
IMAGE = "image"
BATCH_CELLS = 1 << 20


def take(batch: Batch, rows: Any) -> Batch:
    return {name: values[rows] for name, values in batch.items()}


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


def spelling(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that is `name`, perhaps in another letter case."""
    alike = [name] if name in names else [n for n in names if n.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


class Column(NamedTuple):
    """A stored or a computed column, or one entry of each of its lists."""

    name: str
    positions: tuple[int, ...] = ()  # one for each level of the lists
    expression: Any = None
    inputs: tuple[tuple[str, "Column"], ...] = ()  # under the names that the expression uses

    def __str__(self) -> str:
        return self.name + "".join(f"[{position}]" for position in self.positions)

    @property
    def key(self) -> Any:
        """Where a batch holds its values, once they are known."""
        return self if self.positions or self.expression else self.name

    def of(self, batch: Batch, stored: bool = False) -> Any:
        """Return its values in a batch. With `stored`, they keep their placeholders."""
        if stored and (STORED, self) in batch:
            return batch[STORED, self]
        if self.key not in batch:
            if self.positions:
                lists = self._replace(positions=self.positions[:-1])
                batch[self] = element(lists.of(batch), self.positions[-1], str(lists))
            elif self.expression:
                inputs = {name: partial(column.of, batch) for name, column in self.inputs}
                batch[self] = self.expression(inputs, len(batch[ROW]))
        return batch[self.key]

    def parts(self) -> list["Column"]:
        """Return this column, and every column that it is computed from."""
        return list(dict.fromkeys([self, *(p for _, used in self.inputs for p in used.parts())]))


class Builder(NamedTuple):
    """Makes columns from particles, and may reject events."""

    # Given a batch of `inputs`: the positions of the events that pass, and their `outputs`.
    build: Callable[[Batch], tuple[np.ndarray, Batch]]
    outputs: Sequence[str]
    step: int  # events a batch
    inputs: Sequence[str] = ()
    selects: bool = True  # it rejects a sizeable share of events
    clusters: bool = False  # too slow to run on events that a draw would discard


def frame_builder(
    features: Callable[[Batch], Any], outputs: Sequence[str], step: int, inputs: Sequence[str]
) -> Builder:
    """`features` gives a DataFrame that is indexed by the positions of the events it selects."""

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        frame = features(batch)
        return frame.index.to_numpy(), {name: frame[name].to_numpy() for name in outputs}

    return Builder(build, outputs, step, inputs)


@dataclass(frozen=True)
class Table:
    format: str
    names: list[str]
    size: int | None  # unknown for a text file
    read: Callable[[Sequence[str], int], Iterator[Batch]]  # these columns, so many rows at a time
    key: str = ""  # where in its file the table lies
    shape: tuple[int, ...] = ()  # of one event, if the table is one array
    quantities: Sequence[str] = ()  # the names along that array's last axis, if the file has them
    lists: dict[str, int] = field(default_factory=dict)  # the depth of those known to hold lists
    record: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    late_notes: list[str] = field(default_factory=list)  # filled while it is read
    # What is left out here follows from the columns' names.
    label: Choice = None
    weight: Choice = None
    features: Sequence[str] | None = None
    meta: Mapping[str, str] = field(default_factory=dict)  # name in Events.meta: column
    missing: Any = None  # as the option of that name
    defined: dict[str, Column] = field(default_factory=dict)
    raw: bool = False  # its arrays are not compressed, so a copy would cost as much as reading
    semicolons: bool = False  # they separate the cells, so a comma marks decimals
    builder: Builder | None = None

    @cached_property
    def by_lower_case(self) -> dict[str, list[str]]:
        return {k: list(g) for k, g in groupby(sorted(self.names, key=str.lower), str.lower)}

    def has(self, *names: str) -> bool:
        return all(spelling(name, self.by_lower_case.get(name.lower(), ())) for name in names)

    def unnamed(self, *widths: int) -> bool:
        """Whether so many columns are known only by position, and no other may be a feature."""
        own = [name for name in self.names if name not in ("index", *self.meta)]
        return len(own) in widths and own == positional(len(own))

    def head(self, name: str) -> Any:
        """The first values of a column."""
        return next(self.read([name], 1000), {name: np.empty(0)})[name]

    def step(self, width: int) -> int:
        """Return the number of events in a batch of so many columns."""
        return max(BATCH_CELLS // max(width, 1), 1)

    def find(self, name: str) -> Column | None:
        """Return the column that a user means by `pt`, `PT`, `jet_pt[0]` or `muons[0].pt`."""
        positions: tuple[int, ...] = ()
        while not (found := spelling(name, self.by_lower_case.get(name.lower(), ()))):
            if not (indexed := re.fullmatch(r"(.+)\[(\d{1,9})\](.*)", name)):
                if "." not in name:
                    return None
                # A TTree often holds the fields of a record as muons_pt and muons_eta.
                name = name.replace(".", "_")
                continue
            name, positions = indexed[1] + indexed[3], (int(indexed[2]), *positions)
        return self.defined.get(found, Column(found))._replace(positions=positions)

    def column(self, name: str) -> Column:
        if found := self.find(name):
            return found
        likeliest = sorted(self.names, key=lambda n: n[:3].lower() != name[:3].lower())
        notes = (*self.notes, *self.late_notes)
        why = "".join(f". {note}" for note in notes if name in re.split(r"[,.]?(?: |$)", note))
        raise InputError(f"there is no column {name}; the columns are {listed(likeliest, 12)}{why}")

    def but(self, *notes: str, **changes: Any) -> Self:
        return replace(self, notes=[*self.notes, *notes], **changes)

    def renamed(self, old: Sequence[str], new: Sequence[str]) -> Self:
        stored = {to: self.column(name).name for name, to in zip(old, new, strict=True)}
        shown = {name: to for to, name in stored.items()}

        def read(names: Sequence[str], step: int) -> Iterator[Batch]:
            for batch in self.read([stored.get(name, name) for name in names], step):
                yield {shown.get(name, name): values for name, values in batch.items()}

        lists = {shown.get(name, name): depth for name, depth in self.lists.items()}
        return replace(self, names=[shown.get(n, n) for n in self.names], lists=lists, read=read)

    def computed(self, new: str, formula: Callable[..., Any], *inputs: str) -> Self:
        """With one more column, which is a formula of others. It may give a constant."""

        def read(names: Sequence[str], step: int) -> Iterator[Batch]:
            needed = [name for name in names if name != new] + list(inputs) * (new in names)
            for batch in self.read(list(dict.fromkeys(needed)), step):
                if new in names:
                    values = formula(*(batch[name] for name in inputs))
                    batch[new] = np.full(len(batch[ROW]), values) if np.isscalar(values) else values
                yield batch

        return replace(self, names=list(dict.fromkeys([*self.names, new])), read=read)

    def built(self, builder: Builder, *notes: str, **changes: Any) -> Self:
        """With the builder's outputs as its features. The stored columns can still be named."""
        names = list(dict.fromkeys([*self.names, *builder.outputs]))
        features = [name for name in builder.outputs if name != IMAGE]
        lists = {name: depth for name, depth in self.lists.items() if name not in builder.outputs}
        changes |= {"names": names, "features": features, "lists": lists, "builder": builder}
        return self.but(*notes, **changes)
