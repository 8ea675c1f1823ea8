"""ROOT trees, as TTree or RNTuple."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import awkward as ak
import numpy as np
import pandas as pd
import uproot

from hepqml._support.validation import listed
from hepqml.data.formats import Chooser
from hepqml.data.table import ROW, Batch, Builder, Table
from hepqml.errors import InputError

TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


def open_table(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    # Given a name, uproot would take a colon in it for the start of a key.
    file = stack.enter_context(uproot.open(stack.enter_context(path.open("rb")), array_cache=None))
    if (size := path.stat().st_size) < file.file.fEND:
        raise InputError(f"the file is truncated: it has {size:,} of {file.file.fEND:,} bytes")
    classes = file.classnames(cycle=False)
    trees = {name: "(tree)" for name, kind in classes.items() if kind in TREES}
    if not trees:
        raise InputError(f"it holds no tree, but {listed(classes) or 'nothing'}")
    key = choose(trees)
    tree = file[key]
    size = tree.num_entries

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        parts = tree.iterate(filter_name=set(names).__contains__, step_size=step, how=dict)
        for start in range(0, size, step):
            arrays = next(parts) if names else {}
            batch = {name: flat(arrays[name]) for name in names}
            yield batch | {ROW: np.arange(start, min(start + step, size))}

    if isinstance(tree, uproot.TTree):
        names = [branch.name for branch in tree.itervalues() if not branch.branches]
    else:
        names = tree.keys(recursive=False)
    return Table("ROOT", list(dict.fromkeys(names)), size, read, key=key, tree=tree)


def flat(values: ak.Array) -> Any:
    return values if values.ndim > 1 else values.to_numpy()


class Branches:
    """The branches of a range of events, or of the events at `rows` within that range."""

    def __init__(self, tree: Any, start: int | None = None, stop: int | None = None):
        self.tree, self.start, self.stop = tree, start, stop
        self.rows: Any = slice(None)

    @classmethod
    def at(cls, tree: Any, batch: Batch) -> Self:
        entries = batch[ROW]
        branches = cls(tree, int(entries[0]), int(entries[-1]) + 1)
        if len(entries) <= entries[-1] - entries[0]:
            branches.rows = entries - entries[0]
        return branches

    def leaf(self, name: str) -> ak.Array:
        if name not in self.tree:
            family = name.replace(".", "_").split("_")[0]
            found = self.tree.keys(filter_name=f"{family}[._]*", full_paths=False)
            found = found or self.tree.keys(recursive=False)
            raise InputError(f"the branch {name} is missing; found {listed(found, 12)}")
        return self.tree[name].array(entry_start=self.start, entry_stop=self.stop)[self.rows]


def feature_builder(
    kind: type[Branches],
    table: Table,
    features: Callable[[Any], pd.DataFrame],
    names: Sequence[str],
    step: int,
) -> Builder:
    """`features` gives a frame that is indexed by the positions of the events it selects."""

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        frame = features(kind.at(table.tree, batch))
        return frame.index.to_numpy(), {name: frame[name].to_numpy() for name in names}

    return Builder(build, names, step)
