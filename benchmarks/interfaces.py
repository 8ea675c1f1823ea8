"""What users wait for at the command line: help, scoring, and every notebook's quick run.

A cold run has nothing compiled by Numba and no stored result. The second run comes straight after.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import hepqml
from benchmarks.timing import heading, row, seconds
from hepqml.run import shipped

BIN, OUT = Path(sys.executable).parent, shipped.ROOT / "build" / "benchmark"


def wall(*command: object, repeats: int = 1) -> float:
    def call() -> None:
        subprocess.run(list(map(str, command)), check=True, capture_output=True)

    return seconds(call, tuple, repeats)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        folder, notebooks = Path(temporary), shipped.notebooks()
        os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        os.environ.update(NUMBA_CACHE_DIR=f"{folder}/numba", HEPQML_CACHE=f"{folder}/cache")
        heading("notebook", "`hepqml run`, cold", "plain `papermill`, again")
        totals = [0.0, 0.0]
        for path in notebooks:
            cold = wall("hepqml", "run", path.stem, "--out", OUT)
            again = wall("papermill", path, folder / "out.ipynb", "--cwd", folder)
            totals = [totals[0] + cold, totals[1] + again]
            row(path.stem, f"{cold:.0f} s", f"{again:.0f} s")
        row("all", *(f"{total / 60:.1f} min" for total in totals))

        print()
        heading("command", "seconds")
        row("`hepqml --help`", f"{wall('hepqml', '--help', repeats=5):.2f}")
        again = wall("hepqml", "run", "04", "--out", folder / "again", repeats=2)
        row("`hepqml run 04`, again", f"{again:.1f}")
        os.environ["HEPQML_CACHE"] = f"{folder}/empty"
        search = ("--params", shipped.ROOT / "params/examples/search.yaml", "--out", OUT / "data")
        row("`hepqml run 09`, with data", f"{wall('hepqml', 'run', '09', *search):.0f}")
        sm = hepqml.load_events("sm").features
        for count in (1000, 1_000_000, 10_000_000):
            sm.astype("float32").sample(count, replace=True, ignore_index=True).to_parquet(
                folder / "in.parquet"
            )
            model = OUT / "09_search" / "detector.skops"
            time = wall(
                "hepqml", "score", model, folder / "in.parquet", "-o", folder / "out.parquet"
            )
            row(f"`hepqml score`, {count:,} events", f"{time:.1f}")
