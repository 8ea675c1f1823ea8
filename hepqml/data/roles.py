"""Which columns of a table are the label, the weight, the features and bookkeeping."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from hepqml._support.validation import listed
from hepqml.data import names as usual
from hepqml.data.expressions import formula
from hepqml.data.hints import hint, quoted
from hepqml.data.names import is_bookkeeping, is_identifier, is_weight_like, matches
from hepqml.data.sources import Options
from hepqml.data.table import IMAGE, Batch, Choice, Column, Table
from hepqml.data.values import CLASSES, depth_of, holds_only, is_list, is_text, lists_error
from hepqml.errors import InputError

ALWAYS_READ = ("process", "generator_event", "split", "file", "row")
MAX_PADDING = 1000


@dataclass(frozen=True)
class Roles:
    label: Column | None
    weight: Column | None
    features: dict[str, Column]
    meta: dict[str, Column]
    lists: dict[str, int]  # columns that would be features but hold lists, with their depth
    notes: list[str]

    def settled(self, batch: Batch, options: Options) -> Self:
        """Use the first values, since in most formats only they show text and lists."""
        depths = {name: depth_of(column.of(batch)) for name, column in self.features.items()}
        lists = self.lists | {name: depth for name, depth in depths.items() if depth}
        flat = {name: column for name, column in self.features.items() if name not in lists}
        text = {n: c for n, c in flat.items() if options.columns is None and is_text(c.of(batch))}
        features = {name: column for name, column in flat.items() if name not in text}
        notes = [f"These columns hold text, and are not features: {listed(text)}."] * bool(text)
        if lists and not options.skip_lists:
            raise lists_error(lists, list(features))
        if lists:
            notes.append(f"Some columns are left out, because {lists_error(lists, list(features))}")
        elif not features:
            raise InputError(f"no column can be a feature; found {listed([*text, *self.meta], 12)}")
        meta = {name: column for name, column in self.meta.items() if not is_list(column.of(batch))}
        if asked := [name for name in options.meta if name not in meta]:
            raise InputError(f"{asked[0]} holds lists; name one entry, such as {asked[0]}[0]")
        weight = self.weight
        if weight and is_list(weight.of(batch)):  # generators put the nominal weight first
            weight = weight._replace(positions=(*weight.positions, 0))
        return replace(
            self, weight=weight, features=features, meta=meta | text, notes=self.notes + notes
        )

    def sentences(self, options: Options) -> list[str]:
        """Say which column was taken for what."""
        said = [f'The column {name} is defined as "{text}".' for name, text in options.define]
        if options.own_label is not None:
            said.append(f"Every event has the label {options.own_label}.")
        elif self.label:
            said.append(f'The label is read from "{self.label}".')
        said.append(f'The weight is "{self.weight}".' if self.weight else "No weight is applied.")
        if options.own_cut:
            said.append(f'Its events must pass the cut "{options.own_cut}".')
        if self.meta and options.columns is None:
            said.append(f"These columns are kept apart from the features: {listed(self.meta, 12)}.")
        return said


def assign_roles(table: Table, options: Options) -> Roles:
    asked = {name: table.column(name) for name in chosen_features(table, options.columns or ())}
    named = set(asked.values())
    free = [name for name in table.names if table.column(name) not in named]
    likely = [name for name in free if holds_classes(table, name)]
    label = table.label if options.label is None else options.label
    if label is None:
        certain = [name for kind in usual.LABELS for name in table.names if matches(kind, name)]
        label = next(iter(certain + likely), False)
    weight = table.weight if options.weight is None else options.weight
    label_column = choose(table, label, "label")
    weight_column = choose(table, usual_weight(table, free) if weight is None else weight, "weight")

    taken = {label_column, weight_column}
    for name, column in asked.items():
        if column in taken or name == IMAGE:
            raise InputError(f"{name} is the label, weight or image, and cannot be a feature")
    # What a label is made from would give it away. A layout's own features stay for a weight.
    makers = (label_column, weight_column if table.features is None else None)
    undecided = table.names if table.features is None else list(table.defined)
    aside = {part.name for column in makers if column for part in column.parts()} & {*table.names}
    aside |= {str(table.label), str(table.weight), *likely, *filter(is_bookkeeping, undecided)}
    aside |= set(table.meta.values())
    offered = () if asked else dict.fromkeys([*(table.features or ()), *undecided])
    names = [name for name in offered if name not in aside]
    lists = {name: table.lists[name] for name in names if name in table.lists}
    features = asked or {name: table.column(name) for name in names if name not in lists}

    shown = {stored: name for name, stored in table.meta.items()}
    meta = {}
    for stored in (name for name in table.names if name not in table.lists):
        name = shown.get(stored, stored)
        name = name.lower() if name.lower() in ALWAYS_READ else name
        wanted = name in ALWAYS_READ or is_identifier(name) or (stored in aside and not asked)
        if wanted and table.column(stored) not in taken:
            meta[name] = table.column(stored)
    meta |= {name: table.column(name) for name in options.meta}
    used = {part.name for part in weight_column.parts()} if weight_column else set()
    unused = [name for name in event_factors(table, free) if name not in used]
    notes = [f"These columns are not applied as weights: {listed(unused)}."] * bool(unused)
    return Roles(label_column, weight_column, features, meta, lists, notes)


def holds_classes(table: Table, name: str) -> bool:
    """Whether a column with a name such as y or truth_label is a label, by its first values."""
    stored = name not in table.defined and matches(usual.LIKELY_LABELS, name)
    return stored and holds_only(table.head(name), CLASSES)


def event_factors(table: Table, names: Sequence[str]) -> list[str]:
    """Return the columns that look like a weight of the event, and not of each jet or lepton."""
    collections = Counter(usual.words(name).partition("_")[0] for name in table.lists)
    return [
        name
        for name in filter(is_weight_like, names)
        if name.removeprefix("n").removesuffix("_size") not in table.lists.keys() - {name}  # counts
        if name not in table.lists
        or collections[usual.words(name).partition("_")[0]] == 1
        or matches("|".join(usual.WEIGHTS), name)
    ]


def usual_weight(table: Table, names: Sequence[str]) -> Choice:
    """Return the column that is certainly the whole weight, or False if none looks like one."""
    factors = event_factors(table, names)
    found: dict[int, list[str]] = {}
    for name in factors:
        # The pattern of a generator's weight is the narrower one, so it is tried first.
        kinds = [rank for rank in (0, 2, 3, 1) if matches(usual.WEIGHTS[rank], name)]
        if kinds and not matches(rf"{usual.CORRECTION}|{usual.TOTAL}", name):
            found.setdefault(kinds[0], []).append(name)
    best = found[min(found)] if found else []
    best = [name for name in best if name not in table.lists] or best
    needed = [n for n in factors if n not in best and not matches(usual.OPTIONAL_FACTOR, n)]
    if len(best) == 1 and (min(found) < 2 or not needed):
        return best[0]
    if not best and not needed:
        return False
    example = best[:1] if len(best) > 1 else (best + needed)[:3]
    product = " * ".join(quoted(name) + "[0]" * table.lists.get(name, 0) for name in example)
    raise InputError(
        f"{listed(best + needed, 12)} may hold weights or scale factors, so say what the event "
        f"weight is. It can be a column or a product, such as {hint('weight', product)}. To read "
        f"the events without weights, use {hint('weight', False)}"
    )


def choose(table: Table, choice: Choice, role: str) -> Column | None:
    """Return the column that a name, a position or an expression stands for."""
    text = str(choice)
    if choice is False or (text.lower() in ("none", "false") and not table.has(text)):
        return None
    if re.fullmatch(r"-?\d+", text):
        if not -len(table.names) <= int(text) < len(table.names):
            raise InputError(f"there is no column {text}: the {len(table.names)} count from 0")
        text = table.names[int(text)]
    return table.find(text) or formula(table, text, role)


def chosen_features(table: Table, columns: Sequence[str]) -> list[str]:
    names = [name for column in columns for name in expanded(table, column)]
    absent = dict.fromkeys(name.partition("[")[0] for name in names if not table.find(name))
    if len(absent) > 1:
        raise InputError(
            f"there is no column {listed(absent, 50)}; the columns are {listed(table.names, 12)}"
        )
    return names


def expanded(table: Table, name: str, most: int = MAX_PADDING) -> list[str]:
    """`pt[:2]` stands for `pt[0]` and `pt[1]`, and a record for each of its fields."""
    if table.find(name):
        return [name]
    if sliced := re.fullmatch(r"(.+?)\[(\d*):(\d+)\](.*)", name):
        start, stop = int(sliced[2] or 0), int(sliced[3])
        if not start < stop <= most:
            raise InputError(f"{name} must give some of an event's first {MAX_PADDING:,} values")
        entries = (f"{sliced[1]}[{i}]{sliced[4]}" for i in range(start, stop))
        return [name for entry in entries for name in expanded(table, entry, most // stop)]
    record = re.sub(r"\[\d+\]", "", name).lower() + "."
    if "[" in name and not any(column.lower().startswith(record) for column in table.names):
        record = record[:-1] + "_"
    fields = [
        column[len(record) :]
        for column in table.names
        if column.lower().startswith(record) and not is_bookkeeping(column[len(record) :])
        if table.lists.get(column, 0) <= name.count("[") or "[" not in name
    ]
    return [f"{name}.{field}" for field in fields] or [name]
