"""Running a study's grid side by side, with progress, and storing each point as it finishes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from hepqml._support.files import replacing
from hepqml._support.store import fingerprint, open_store
from hepqml.parallel import Result, in_parallel


def run_grid(point: Callable[..., pd.DataFrame], *axes: Iterable[Any]) -> pd.DataFrame:
    """The tables that `point` returns for each combination of the axes, in order.

    A stored table is found by a hash of the code, of its place on the axes, and of `point` with
    all the data and settings that it closes over. So `point` must depend on nothing else.
    """
    grid = list(product(*axes))
    folder = open_store(point)
    paths = [folder / f"{fingerprint(at)}.pickle" for at in grid]
    tables = {path: pd.read_pickle(path) for path in paths if path.exists()}
    missing = {path: at for path, at in zip(paths, grid, strict=True) if path not in tables}

    tasks = [partial(lambda path, at: (path, point(*at)), *item) for item in missing.items()]
    finished = in_parallel(tasks, ordered=False)
    for path, table in tqdm(finished, total=len(grid), initial=len(tables), delay=2, leave=False):
        tables[path] = table
        keep(table, path)
    return pd.concat([tables[path] for path in paths], ignore_index=True)


def stored(compute: Callable[[], Result]) -> Result:
    """The same for one piece of work, which has all the cores to itself."""
    path = open_store(compute) / "result.pickle"
    if not path.exists():
        keep(compute(), path)
    return pd.read_pickle(path)  # type: ignore[no-any-return]


def keep(result: object, path: Path) -> None:
    with replacing(path) as scratch:
        pd.to_pickle(result, scratch)
