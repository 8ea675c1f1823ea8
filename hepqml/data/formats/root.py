"""ROOT trees, as TTree or RNTuple, read by uproot."""

import re
from collections import Counter
from collections.abc import Iterator
from posixpath import basename
from typing import Any

import uproot

from hepqml._support.validation import listed
from hepqml.data.formats import File
from hepqml.data.table import Column, NoEvents, Table
from hepqml.errors import InputError

TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
HEADERS = ("@", "fUniqueID", "fBits")  # what ROOT stores for every object
VECTOR_MEMBER = re.compile(r"f([PEXYZ]|Coordinates)\b")
LIST = "[]"  # stands for a list in the path to a field


def open_root(file: File) -> Table:
    # Given a name, uproot would take a colon in it for the start of a key.
    root = file.enter_context(uproot.open(file.bytes(), array_cache=None))
    if (size := file.path.stat().st_size) < root.file.fEND:
        raise InputError(f"the file is truncated: it has {size:,} of {root.file.fEND:,} bytes")
    classes = root.classnames(cycle=False)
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
    key = file.choose(keys)
    tables = [tree_table(root[name]) for name in trees[key]]

    def read(names: list[str], step: int) -> Iterator[Any]:
        for table in tables:
            if absent := set(names) - table.names.keys():
                raise InputError(f"some of its folders lack the branch {listed(absent)}")
            yield from table.read(names, step)

    return tables[0].but(key=key, size=sum(table.size or 0 for table in tables), read=read)


def tree_table(tree: Any) -> Table:
    """Each field of a record becomes a column of its own, such as MET.pt."""
    if is_ttree := isinstance(tree, uproot.TTree):
        ends = {key: branch for key, branch in tree.iteritems() if not branch.branches}
        counts = Counter(branch.name for branch in ends.values())
        # The members of a split object are named after it too, where they have to be.
        members = [k for k, b in ends.items() if counts[b.name] > 1 or VECTOR_MEMBER.match(b.name)]
        shown = {key: b.name for key, b in ends.items()} | {key: dotted(key) for key in members}
        forms = {key: branch_form(branch) for key, branch in ends.items()}
    else:
        row = tree.to_akform()[0]
        forms, shown = dict(zip(row.fields, row.contents, strict=True)), {}
    columns, paths = [], {}
    unreadable = [key for key, form in forms.items() if form is None or "union[" in str(form.type)]
    for key, form in ((key, form) for key, form in forms.items() if key not in unreadable):
        for path, kind in zip(form.columns(LIST), form.column_types(), strict=True):
            fields = tuple(field for field in path.split(".") if field not in (LIST, ""))
            if not any(field.startswith(HEADERS) for field in fields):
                name = ".".join([shown.get(key, key).rstrip("."), *fields])
                columns.append(Column(name, depth=path.count(LIST), opaque=kind == "string"))
                paths[name] = key, fields

    def read(names: list[str], step: int) -> Iterator[list[Any]]:
        wanted = list(dict.fromkeys(paths[name][0] for name in names))
        # uproot spends time on each branch in each step, which adds up in a wide, flat tree.
        flat = is_ttree and all(forms[key].is_numpy for key in wanted)
        which = {"expressions": wanted} if is_ttree else {"filter_name": wanted.__contains__}
        step, library = (max(step, 20_000), "np") if flat else (step, "ak")
        try:
            for arrays in tree.iterate(**which, step_size=step, library=library, how=dict):
                yield [arrays[key][fields] for key, fields in map(paths.__getitem__, names)]
        except (NotImplementedError, uproot.DeserializationError, TypeError, ValueError) as error:
            bad = [key for key in wanted if is_ttree and branch_form(tree[key], True) is None]
            cause = f"uproot cannot convert the branch {listed(bad or wanted)}"
            raise InputError(f"{cause}; name others in `columns`") from error

    notes = [f"uproot cannot read the branches {listed(shown.get(k, k) for k in unreadable)}."]
    return Table("ROOT", columns, tree.num_entries, read, notes=notes if unreadable else [])


def dotted(path: str) -> str:
    """Join a branch's path with dots, leaving out a parent that its child repeats: Z/fP/fP.fX."""
    return re.sub(r"\.?/", ".", re.sub(r"(?<![^/])([^/]+?)\.?/(?=\1\.)", "", path))


def branch_form(branch: Any, by_reading: bool = False) -> Any:
    """Return the Awkward form of one event's value, or None if uproot cannot convert it."""
    try:
        form = branch.interpretation.awkward_form(branch.file)
        # Only reading shows it for certain. A record is tried, as its fields would be features.
        if by_reading or form.is_record:
            branch.array(entry_stop=1)
    except Exception:  # uproot has many errors for a class that it does not know
        return None
    return form
