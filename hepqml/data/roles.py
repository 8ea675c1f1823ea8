"""Which columns of a table are the label, the weight, features and bookkeeping."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from hepqml._support.validation import listed
from hepqml.data.table import IMAGE, Batch, Choice, Column, Table, spelling
from hepqml.data.values import CLASSES, holds_only, is_list, is_text, lists_error
from hepqml.errors import InputError

# In order of preference, and as `plain` spells them.
LABELS = ("label", "labels", "issignal", "issignalnew", "issig", "target", "class", "signal")
WEIGHTS = (
    "weight", "weights", "eventweight", "evtweight", "totalweight", "sampleweight", "genweight",
    "mcweight", "wgt",
)  # fmt: skip
BOOKKEEPING = re.compile(
    r"(event|evt|run|lumi|entry|row|file|sample|process|dataset|mcchannel|channel)"
    r"(id|idx|index|no|nr|nb|num|number|name|block)|.*(event|run)number|i?(event|evt)|run"
    r"|lumi(nosity)?(block|sec|section)|lumi|bunchcrossing|(sub|rdf)?entry|row|file|sample|process"
    r"|dataset|dsid|u?id|idx|index|level\d|unnamed\d+|split|fold|seed|kaggleset|pthat|xsec|xsection"
    r"|crosssection|scale1fb|y(true|train|val|test)|is(data|mc|bkg|background|anomaly)|.*labels?"
    r"|.*weight(?!ed).*|.*wgt.*|(event|evt|mc)?wt"
    r"|(gen(?!eral)|truth|lhe|scalefactor).*"
)
# The contransverse mass, mCT, is a feature.
GENERATOR = re.compile(r"(?i)mc_.*|mc[a-z]{5}.*|true_.*|.*_(gen|mc|truth|true)")
ALWAYS_READ = ("process", "generator_event", "split", "file", "row")
MAX_PADDING = 1000


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_bookkeeping(name: str) -> bool:
    short = plain(name)
    return bool(
        short in LABELS + WEIGHTS or BOOKKEEPING.fullmatch(short) or GENERATOR.fullmatch(name)
    )


@dataclass(frozen=True)
class Roles:
    label: Column | None
    weight: Column | None
    features: dict[str, Column]
    meta: dict[str, Column]

    def without_text(self, batch: Batch, skip_lists: bool) -> tuple[Self, list[str]]:
        """Only a column's values show that it cannot be a feature. Also returns notes."""
        lists = [name for name, column in self.features.items() if is_list(column.of(batch))]
        if lists and not skip_lists:
            raise lists_error(lists)
        flat = {name: column for name, column in self.features.items() if name not in lists}
        text = {name: column for name, column in flat.items() if is_text(column.of(batch))}
        features = {name: column for name, column in flat.items() if name not in text}
        if not features and not lists:
            raise InputError(f"no column can be a feature; found {listed([*text, *self.meta], 12)}")
        meta = {name: column for name, column in self.meta.items() if not is_list(column.of(batch))}
        notes = [f"Not features, because they hold text: {listed(text)}."] if text else []
        if lists:
            notes.append(f"Left out, because {lists_error(lists)}.")
        return replace(self, features=features, meta=meta | text), notes


def assign_roles(
    table: Table, label: Choice, weight: Choice, columns: Sequence[str] | None
) -> Roles:
    # The name y is also that of a rapidity.
    y = None if table.builder else spelling("y", table.names)
    y = y if y and holds_only(table.head(y), CLASSES) else None
    label = table.label if label is None else label
    label_column = choose(table, label, LABELS)
    if label is None and not label_column and y:
        label_column = Column(y)
    weight_column = choose(table, table.weight if weight is None else weight, WEIGHTS)
    taken = {label_column, weight_column}

    meta = {name: Column(stored) for name, stored in table.meta.items()}
    names = table.features
    if names is None:
        others = [name for name in table.names if Column(name) not in meta.values()]
        own = (table.label, table.weight, y)  # no features, even if ignored or replaced
        meta |= {name: Column(name) for name in others if name in own or is_bookkeeping(name)}
        names = [name for name in others if name not in meta]
    meta = {
        name.lower() if name.lower() in ALWAYS_READ else name: column
        for name, column in meta.items()
        if column not in taken and (columns is None or name.lower() in ALWAYS_READ)
    }
    if columns is None:
        features = {name: Column(name) for name in names if Column(name) not in taken}
    else:
        stems = dict.fromkeys(name.partition("[")[0] for name in columns if not table.has(name))
        if len(missing := [name for name in stems if not table.has(name)]) > 1:
            raise InputError(
                f"there is no column {listed(missing, 50)}; the columns are "
                f"{listed(table.names, 12)}"
            )
        features = {name: table.column(name) for name in expanded(columns)}
        for name, column in features.items():
            if column in taken or name == IMAGE:
                raise InputError(f"{name} is the label, weight or image, and cannot be a feature")
    return Roles(label_column, weight_column, features, meta)


def choose(table: Table, choice: Choice, usual: Sequence[str]) -> Column | None:
    if choice is False:
        return None
    if choice is None:
        by_plain_name = {plain(name): name for name in reversed(table.names)}
        return next((Column(by_plain_name[name]) for name in usual if name in by_plain_name), None)
    if not re.fullmatch(r"-?\d+", str(choice)):
        return table.column(str(choice))
    if not -len(table.names) <= int(choice) < len(table.names):
        raise InputError(f"there is no column {choice}: the {len(table.names)} count from 0")
    return Column(table.names[int(choice)])


def expanded(columns: Sequence[str]) -> list[str]:
    """`jet_pt[:2]` stands for `jet_pt[0]` and `jet_pt[1]`."""
    names = []
    for name in columns:
        if sliced := re.fullmatch(r"(.+)\[(\d*):(\d+)\]", name):
            start, stop = int(sliced[2] or 0), int(sliced[3])
            if not start < stop <= MAX_PADDING:
                raise InputError(f"{name} must give some of a list's first {MAX_PADDING:,} values")
            names += [f"{sliced[1]}[{i}]" for i in range(start, stop)]
        else:
            names.append(name)
    return names
