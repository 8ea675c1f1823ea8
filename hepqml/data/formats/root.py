"""ROOT trees, as TTree or RNTuple, read by uproot."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from posixpath import basename
from typing import Any

import awkward as ak
import numpy as np
import uproot

from hepqml._support.validation import listed
from hepqml.data.formats import Chooser, NoEvents
from hepqml.data.table import ROW, Batch, Table
from hepqml.data.values import from_awkward
from hepqml.errors import InputError

TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
HEADERS = ("@", "fUniqueID", "fBits")  # what ROOT stores for every object
VECTOR_MEMBER = re.compile(r"f([PEXYZ]|Coordinates)\b")


def open_root(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    # Given a name, uproot would take a colon in it for the start of a key.
    file = stack.enter_context(uproot.open(stack.enter_context(path.open("rb")), array_cache=None))
    if (size := path.stat().st_size) < file.file.fEND:
        raise InputError(f"the file is truncated: it has {size:,} of {file.file.fEND:,} bytes")
    classes = file.classnames(cycle=False)
    trees = {name: [name] for name, kind in classes.items() if kind in TREES}
    if not trees:
        raise NoEvents(f"it holds no tree, but {listed(classes) or 'nothing'}")
    keys = dict.fromkeys(trees, "(tree)")
    # ALICE spreads one tree over folders DF_1, DF_2 and so on. Other folders may hold other
    # samples, so they are joined only on request, and only if their names differ just in a number.
    for name in sorted(set(map(basename, trees)) - trees.keys()):
        parts = [key for key in trees if basename(key) == name]
        if len({re.sub(r"\d+", "", key) for key in parts}) == 1:
            trees[name], keys[name] = parts, ""
            if parts[0].startswith("DF_"):
                keys |= dict.fromkeys(parts, "") | {name: "(tree)"}
    key = choose(keys)
    return chained([tree_table(file[name]).but(key=key) for name in trees[key]])


def chained(tables: list[Table]) -> Table:
    starts = np.cumsum([0, *(table.size or 0 for table in tables)])

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        for table, start in zip(tables, starts, strict=False):
            if absent := set(names) - set(table.names):
                raise InputError(f"some of its folders lack the branch {listed(absent)}")
            for batch in table.read(names, step):
                yield batch | {ROW: batch[ROW] + start}

    return replace(tables[0], size=int(starts[-1]), read=read)


def tree_table(tree: Any) -> Table:
    """Each field of a record becomes a column of its own, such as MET.pt."""
    size = tree.num_entries
    if isinstance(tree, uproot.TTree):
        ends = [branch for branch in tree.itervalues() if not branch.branches]
        counts = Counter(branch.name for branch in ends)
        # The members of a split object are named by their parents too, where they have to be.
        branches = {
            full_name(b) if counts[b.name] > 1 or VECTOR_MEMBER.match(b.name) else b.name: b
            for b in ends
        }
        kinds = {name: branch_type(branch) for name, branch in branches.items()}
    else:
        row = tree.to_akform()[0].type
        kinds = dict(zip(row.fields, row.contents, strict=True))
    columns = {}
    lists: dict[str, int] = {}
    for branch, kind in kinds.items():
        for fields, depth in leaves(kind):
            columns[name := ".".join([branch.rstrip("."), *fields])] = branch, fields
            lists |= {name: depth} if depth else {}

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        wanted = {columns[name][0] for name in names}
        if isinstance(tree, uproot.TTree):
            readers = {branch: slices(branches[branch], step) for branch in wanted}
            parts = ({name: next(readers[name]) for name in wanted} for _ in range(size))
        else:
            parts = tree.iterate(filter_name=wanted.__contains__, step_size=step, how=dict)
        for start in range(0, size, step):
            arrays, batch = next(parts) if names else {}, {}
            for name in names:
                branch, fields = columns[name]
                batch[name] = from_awkward(arrays[branch][fields] if fields else arrays[branch])
            yield batch | {ROW: np.arange(start, min(start + step, size))}

    unreadable = [branch for branch, kind in kinds.items() if kind is None]
    notes = [f"uproot cannot read the branches {listed(unreadable)}."] if unreadable else []
    return Table("ROOT", list(columns), size, read, lists=lists, late_notes=notes)


def full_name(branch: Any) -> str:
    if branch.top_level:
        return str(branch.name)
    parent = branch.parent.name.rstrip(".")
    return f"{full_name(branch.parent).rstrip('.')}.{branch.name.removeprefix(f'{parent}.')}"


def leaves(kind: Any, path: tuple[str, ...] = (), depth: int = 0) -> list[tuple[Any, int]]:
    """Return the path to each column inside an Awkward type, and the number of lists around it."""
    if isinstance(kind, ak.types.RecordType):
        fields = zip(kind.fields or map(str, range(len(kind.contents))), kind.contents, strict=True)
        inner = (leaves(t, (*path, n), depth) for n, t in fields if not n.startswith(HEADERS))
        return [leaf for found in inner for leaf in found]
    if kind is None or isinstance(kind, ak.types.UnionType):
        return []
    if not hasattr(kind, "content") or kind.parameter("__array__") in ("string", "bytestring"):
        return [(path, depth)]
    return leaves(kind.content, path, depth + (not isinstance(kind, ak.types.OptionType)))


def branch_type(branch: Any) -> Any:
    """Return the Awkward type of one event's value, or None if uproot cannot convert it."""
    try:
        return branch.interpretation.awkward_form(branch.file).type
    except Exception:  # uproot has many errors for a class that it does not know
        return None


def slices(branch: Any, step: int) -> Iterator[Any]:
    """Yield so many entries at a time. Whole baskets are read, so that none is unpacked twice."""
    plain = type(branch.interpretation) is uproot.AsDtype and len(branch.member("fLeaves")) == 1
    library, join = ("np", np.concatenate) if plain else ("ak", ak.concatenate)
    edges, stop = np.array(branch.entry_offsets), 0
    values: Any = []
    while True:
        if len(values) < step and stop < edges[-1]:
            start, wanted = stop, min(stop + step - len(values), edges[-1])
            stop = edges[np.searchsorted(edges, wanted)]
            try:
                more = branch.array(entry_start=start, entry_stop=stop, library=library)
            except (NotImplementedError, uproot.DeserializationError, TypeError) as error:
                raise InputError(
                    f"uproot cannot convert the branch {branch.name}; name others in `columns`"
                ) from error
            values = join([values, more]) if len(values) else more
        yield values[:step]
        values = values[step:]
