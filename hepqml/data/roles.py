"""Which columns of a table are the label, the weight, the features and bookkeeping."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from hepqml._support.validation import listed
from hepqml.data import names as usual
from hepqml.data.expressions import formula
from hepqml.data.hints import hint, quoted
from hepqml.data.names import is_bookkeeping, is_identifier, is_weight_like, matches
from hepqml.data.sources import Options
from hepqml.data.table import IMAGE, Choice, Column, Table, Term, parts
from hepqml.data.values import CLASSES, as_labels, as_numbers, holds_only, is_text, lists_error
from hepqml.errors import InputError

ALWAYS_READ = ("process", "generator_event", "split", "file", "row")
MAX_PADDING = 1000


class Roles(NamedTuple):
    label: Column | None  # 0 or 1
    weight: Column | None
    features: dict[str, Column]
    meta: dict[str, Column]
    cuts: list[Column | None]  # an entry's own, that of the whole source, and `only_label`
    measured: list[Column]  # the file's columns that may hold placeholders


def assign_roles(table: Table, options: Options) -> Roles:
    names = [name for column in options.columns or () for name in expanded(table, column)]
    asked = dict(zip(names, table.require(names), strict=True))
    named = set(asked.values())
    free = [name for name, column in table.names.items() if column not in named]
    likely = [name for name in free if holds_classes(table, name)]
    certain = (name for kind in usual.LABELS for name in table.names if matches(kind, name))
    label = choose(table, [options.label, table.label, *certain, *likely], "label")
    given, factors = [options.weight, table.weight], event_factors(table, free)
    weight = choose(table, given if given != [None] * 2 else usual_weight(factors), "weight")
    if wrong := [name for name in asked if asked[name] in (label, weight) or name == IMAGE]:
        raise InputError(f"{wrong[0]} is the label, weight or image, and cannot be a feature")
    if unused := [column.name for column in factors if column not in parts([weight])]:
        table.notes.append(f"These columns are not applied as weights: {listed(unused)}.")

    # What a label is made from would give it away. A layout's own features stay for a weight.
    makers = parts([label, weight if table.features is None else None])
    defined = [table.column(name).name for name, _ in options.define]
    undecided = [*table.names] if table.features is None else defined
    aside = {*(column.name for column in makers), table.label, table.weight, *table.meta}
    # The output of a detector has hundreds of columns of truth, which are read only on request.
    others = undecided if table.selects else table.names.keys() - set(table.features or ())
    aside |= {*likely, *filter(is_bookkeeping, others)}
    offered = () if asked else (*(table.features or ()), *undecided)
    features = {name: table.column(name) for name in offered if name not in aside}
    meta = {}
    for name, column in table.names.items():
        shown = name.lower() if name.lower() in ALWAYS_READ else name
        wanted = shown in ALWAYS_READ or is_identifier(name) or (name in aside and not asked)
        if wanted and column not in (label, weight):
            meta[shown] = column
    meta |= {name: table.column(name) for name in options.meta}

    depths, words = kinds(table, [*filter(None, [weight]), *features.values(), *meta.values()])
    lists = {name: depths[column] for name, column in features.items() if depths[column]}
    if text := {name: column for name, column in features.items() if column in words}:
        table.notes.append(f"These columns hold text, and are not features: {listed(text)}.")
    features = asked or {n: c for n, c in features.items() if n not in lists and n not in text}
    if lists and not options.skip_lists:
        raise lists_error(lists, [*features])
    if lists:
        table.notes.append(f"Some columns are left out, because {lists_error(lists, [*features])}")
    elif not features:
        raise InputError(f"no column can be a feature; found {listed([*text, *meta], 12)}")
    if wrong := [name for name in options.meta if depths[meta[name]]]:
        raise InputError(f"{wrong[0]} holds lists; name one entry, such as {wrong[0]}[0]")
    meta = {name: column for name, column in meta.items() if not depths[column]} | text
    if weight:
        own = weight.entry(0) if depths[weight] else weight  # generators put the nominal one first
        weight = Term(own.name, lambda values: as_numbers(values, own.name).astype(float), [own])

    cuts = [formula(table, cut, "cut") if cut else None for cut in (options.own_cut, options.cut)]
    used, exempt = sources(*map(meta.get, options.meta), *cuts, label), [label, *sources(weight)]
    measured = [c for c in used if c not in exempt and not is_identifier(c.name)]
    measured += sources(*features.values())
    label, only = classes(label, options), options.only_label
    selects = only not in (None, options.own_label)
    cuts += [Term("only_label", lambda x: x == only, [label]) if label and selects else None]
    return Roles(label, weight, features, meta, cuts, measured)


def kinds(table: Table, columns: list[Column]) -> tuple[dict[Column, int], set[Column]]:
    """Return the depth of each column's lists, and the columns that hold text."""
    first = table.head(*(opaque := [c for c in columns if c.opaque and not c.depth]))
    depths = {c: c.depth for c in columns} | {c: first[c].ndim - 1 for c in opaque}
    return depths, {column for column in opaque if is_text(first[column])}


def classes(label: Column | None, options: Options) -> Column | None:
    """Return the column of 0 and 1: an entry's own label, or the file's in any spelling."""
    given, seen = options.own_label, set[str]()
    if given is None:
        return label and Term(label.name, partial(as_labels, name=label.name, seen=seen), [label])

    def constant(*own: Any) -> int:
        seen.update(*map(pd.unique, own))
        if len(seen) > 1:
            raise InputError(f"it is given the label {given}, but has both of its own")
        return given

    return Term(str(given), constant, [label] if label and not options.own_cut else [])


def sentences(roles: Roles, options: Options) -> list[str]:
    """Say which column was taken for what."""
    said = [f'The column {name} is defined as "{text}".' for name, text in options.define]
    if options.own_label is not None:
        said.append(f"Every event has the label {options.own_label}.")
    elif roles.label:
        said.append(f'The label is read from "{roles.label.name}".')
    said += [f'The weight is "{roles.weight.name}".' if roles.weight else "No weight is applied."]
    if options.own_cut:
        said.append(f'Its events must pass the cut "{options.own_cut}".')
    if roles.meta and options.columns is None:
        said.append(f"These columns are kept apart from the features: {listed(roles.meta, 12)}.")
    return said


def sources(*columns: Column | None) -> list[Column]:
    """Return the columns of the file and its layout that expressions are computed from."""
    return [column for column in parts(columns, inside=Term) if not isinstance(column, Term)]


def holds_classes(table: Table, name: str) -> bool:
    """Whether a column with a name such as y or truth_label is a label, by its first values."""
    stored = matches(usual.LIKELY_LABELS, name) and not isinstance(table.names[name], Term)
    return stored and holds_only(table.first_values(name), CLASSES)


def event_factors(table: Table, names: Sequence[str]) -> list[Column]:
    """Return the columns that look like a weight of the event, and not of each jet or lepton."""
    owners = {name: usual.words(name).partition("_")[0] for name in table.lists}
    counts = {count for name in owners for count in (f"n{name}", f"{name}_size")}
    found = [name for name in names if is_weight_like(name) and name not in counts]
    shared = {name for name in found if [*owners.values()].count(owners.get(name, "\0")) > 1}
    return [table.names[n] for n in found if n not in shared or matches(usual.EVENT_WEIGHT, n)]


def usual_weight(factors: list[Column]) -> list[str]:
    """Return the column that is certainly the whole weight, or none if none looks like one."""
    depths = {column.name: column.depth for column in factors}
    needed = [name for name in depths if not matches(usual.OPTIONAL_FACTOR, name)]
    best = [name for name in depths if matches(usual.EVENT_WEIGHT, name)]
    best = [name for name in best if not matches(f"{usual.CORRECTION}|{usual.TOTAL}", name)]
    best = [name for name in best if matches(usual.PLAIN_WEIGHT, name)] or best
    best = [name for name in best if name in needed] or best
    best = [name for name in best if not depths[name]] or best
    others = [name for name in needed if name not in best]
    if len(best) < 2 and (not others or any(matches(usual.FULL_WEIGHT, name) for name in best)):
        return best
    example = best[:1] if len(best) > 1 else (best + others)[:3]
    product = " * ".join(quoted(name) + "[0]" * depths[name] for name in example)
    raise InputError(
        f"{listed(best + others, 12)} may hold weights or scale factors, so say what the event "
        f"weight is. It can be a column or a product, such as {hint('weight', product)}. To read "
        f"the events without weights, use {hint('weight', False)}"
    )


def choose(table: Table, choices: Sequence[Choice], role: str) -> Column | None:
    """Return the column for the first choice that is made: a name, a position or an expression."""
    choice = next((choice for choice in choices if choice is not None), False)
    text = str(choice)
    if choice is False or (text.lower() in ("none", "false") and not table.has(text)):
        return None
    if re.fullmatch(r"-?\d+", text):
        if not -len(table.names) <= int(text) < len(table.names):
            raise InputError(f"there is no column {text}: the {len(table.names)} count from 0")
        text = list(table.names)[int(text)]
    # A lone word names a column. As an expression, True would replace every value with 1.
    return table.column(text) if text.isalpha() or table.find(text) else formula(table, text, role)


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
    inside = {n[len(record) :]: c for n, c in table.names.items() if n.lower().startswith(record)}
    fields = [n for n, c in inside.items() if "[" not in name or c.depth <= name.count("[")]
    return [f"{name}.{field}" for field in fields if not is_bookkeeping(field)] or [name]
