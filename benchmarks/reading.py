"""Time `load_events` against the library beneath it, and the building of features and images.

    python -m benchmarks.reading [--events N] [--repeats N] [--delphes FILE]

Each library is timed up to a float64 DataFrame that holds only the same columns. Times are the best
of several, taken in turns, with the file in the page cache. `--delphes` times a real file, which
needs the particle-flow branches, besides the synthetic events.
"""

import argparse
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import duckdb
import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import uproot

from benchmarks.timing import seconds
from hepqml import load_events, load_jet_images
from hepqml.data.layouts import dilepton, images, single_lepton

NAMES = [f"column{i}" for i in range(24)]
Reader = Callable[[Path, list[str]], object]


def best_times(tasks: list[Callable[[], object]], repeats: int) -> list[float]:
    rounds = [[seconds(task, tuple, 1) for task in tasks] for _ in range(repeats)]
    return list(np.min(rounds, axis=0))


def only(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A view of some columns would keep all of them in memory."""
    return frame if names == NAMES else frame[names].copy()


def write_tree(frame: pd.DataFrame, path: Path) -> None:
    with uproot.recreate(path) as file:
        tree = file.mktree("events", dict.fromkeys(frame, "float64"))
        for start in range(0, len(frame), 50_000):
            tree.extend({name: frame[name].to_numpy()[start : start + 50_000] for name in frame})


def write_h5py(frame: pd.DataFrame, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["x"] = np.ascontiguousarray(frame)


def read_h5py(path: Path, names: list[str]) -> pd.DataFrame:
    with h5py.File(path) as file:
        return only(pd.DataFrame(file["x"][:], columns=NAMES, copy=False), names)


def read_tree(path: Path, names: list[str]) -> pd.DataFrame:
    with uproot.open(path) as file:
        return file["events"].arrays(names, library="pd")


def read_pandas(path: Path, names: list[str]) -> pd.DataFrame:
    return only(pd.read_hdf(path), names)  # safe here: this script wrote the file


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    duckdb.from_df(frame).write_csv(str(path))


def read_csv(path: Path, names: list[str]) -> pd.DataFrame:
    return duckdb.read_csv(str(path)).select(*names).df()


FORMATS: dict[str, tuple[Callable[[pd.DataFrame, Path], object], Reader]] = {
    "duckdb.csv": (write_csv, read_csv),
    "pyarrow.parquet": (
        pd.DataFrame.to_parquet,
        lambda path, names: pq.read_table(path, columns=names).to_pandas(),
    ),
    "pyarrow.feather": (pd.DataFrame.to_feather, lambda path, names: pd.read_feather(path, names)),
    "numpy.npy": (
        lambda frame, path: np.save(path, np.ascontiguousarray(frame)),
        lambda path, names: only(pd.DataFrame(np.load(path), columns=NAMES, copy=False), names),
    ),
    "h5py.h5": (write_h5py, read_h5py),
    "pandas-fixed-blosc.h5": (
        partial(pd.DataFrame.to_hdf, key="df", complib="blosc", complevel=5),
        read_pandas,
    ),
    "pandas-table.h5": (
        partial(pd.DataFrame.to_hdf, key="df", format="table", index=False),
        read_pandas,
    ),
    "uproot.root": (write_tree, read_tree),
}


def reading(events: int, repeats: int) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(events, len(NAMES))).round(5)
    frame, rows = pd.DataFrame(values, columns=NAMES), []
    for name, (write, read) in FORMATS.items():
        with TemporaryDirectory() as folder:
            path = Path(folder, name)
            write(frame, path)
            for names in (NAMES, NAMES[:4]):
                tasks = [partial(read, path, names), partial(load_events, path, columns=names)]
                assert np.array_equal(tasks[0](), tasks[1]().features)
                theirs, ours = best_times(tasks, repeats)
                rows.append((name, len(names), theirs, ours, ours / theirs))
    return pd.DataFrame(rows, columns=["file", "columns", "library (s)", "hepqml (s)", "ratio"])


def inspecting(repeats: int) -> pd.DataFrame:
    """Time the command `hepqml inspect`, with Python's start, on a tree of 1,000 branches."""
    values = np.random.default_rng(0).normal(size=(1000, 10_000)).astype(np.float32)
    with TemporaryDirectory() as folder:
        with uproot.recreate(path := Path(folder, "wide.root")) as file:
            file.mktree("events", {f"branch{i}": column for i, column in enumerate(values)})
        command = [Path(sys.executable).with_name("hepqml"), "inspect", path]
        times = best_times([partial(subprocess.check_output, command)], min(repeats, 2))
    return pd.DataFrame({"inspect": ["1,000 branches, 10,000 events"], "seconds": times})


def building(repeats: int, delphes: Path | None) -> pd.DataFrame:
    random, events = np.random.default_rng(0), 1000

    def objects(mean: float, pt: float, **constants: object) -> ak.Array:
        counts = 1 + random.poisson(mean - 1, events)
        size = counts.sum()
        fields = {
            "pt": random.exponential(pt, size),
            "eta": random.uniform(-2.5, 2.5, size),
            "phi": random.uniform(-np.pi, np.pi, size),
        }
        return ak.unflatten(ak.zip(fields | constants), counts)

    leptons, met = objects(2, 150, charge=1, is_electron=True), objects(1, 40)[:, 0]
    jets, tracks = objects(5, 80, mass=10.0, btag=True), objects(500, 1, pid=211, isrecopu=0)
    fat_jets, scalars = objects(1, 400, mass=80.0), ak.zip({"ht": ak.sum(jets.pt, axis=1)})
    fat_jets["taus"] = ak.unflatten(np.full((ak.count(fat_jets.pt), 5), 0.1), ak.num(fat_jets))
    towers, constituents = objects(200, 1), objects(60, 10)
    tasks: dict[str, Callable[[], object]] = {
        "23 features, 900 particles an event": partial(
            single_lepton.particle_flow_features, leptons, met, jets, tracks, towers, towers
        ),
        "47 features": partial(dilepton.features, leptons, met, jets, fat_jets, scalars),
        "images of 60 constituents": partial(images.image_columns, constituents, cluster=False),
        "images, clustering 500 particles": partial(images.image_columns, tracks, cluster=True),
    }
    sizes = [events] * len(tasks)
    if delphes:
        tasks["Delphes file to 23 features"] = partial(load_events, delphes)
        tasks["Delphes file to images"] = partial(load_jet_images, delphes)
        with uproot.open(delphes) as file:
            sizes += [file["Delphes"].num_entries] * 2
    rates = np.divide(sizes, best_times(list(tasks.values()), repeats)).round().astype(int)
    return pd.DataFrame({"building": list(tasks), "events/s": rates})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="rows of 24 columns")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--delphes", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "serializing objects with pickle")
    for table in (
        reading(arguments.events, arguments.repeats),
        inspecting(arguments.repeats),
        building(arguments.repeats, arguments.delphes),
    ):
        print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
