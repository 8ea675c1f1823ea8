"""The `hepqml` command. Each subcommand imports what it needs, so that help appears at once."""

import argparse
import gc
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hepqml._support import GC_THRESHOLD
from hepqml.errors import DeviceError, InputError

SOURCE_OPTIONS = ("cut", "key", "layout", "define", "missing", "columns")


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def run(arguments: argparse.Namespace) -> int:
    from hepqml.run import runner

    values = {name: value for name, (value,) in arguments.parameter.items()}
    jobs = runner.plan(arguments.notebooks, arguments.params, values, arguments.scan)
    for name, unused in {job.notebook.stem: job.unused for job in jobs if job.unused}.items():
        print(f"{name} does not take {', '.join(unused)}", file=sys.stderr)
    failures = runner.run(jobs, arguments.out, arguments.jobs)
    for failure in failures:
        print(f"hepqml: {failure}", file=sys.stderr)
    if arguments.scan:
        print(f"Table: {arguments.out.absolute() / 'scan.csv'}")
    print(f"Reports: {arguments.out.absolute() / 'index.html'}")
    return 1 if failures else 0


def init(arguments: argparse.Namespace) -> int:
    from hepqml.run.shipped import copy_to

    folder = arguments.folder
    for path in copy_to(folder):
        print(f"Kept your {path}")
    print(
        f"The notebooks are in {folder / 'notebooks'} and parameters in {folder / 'params'}.\n"
        f"Run an edited copy by its path: hepqml run {folder / 'notebooks' / '04_qsvc.ipynb'}"
    )
    return 0


def inspect(arguments: argparse.Namespace) -> int:
    from hepqml.data.inspection import describe

    print(describe(arguments.source, **given(arguments, *SOURCE_OPTIONS, "label", "weight")))
    return 0


def fetch(arguments: argparse.Namespace) -> int:
    from hepqml.data import fetch

    if arguments.name is None:
        print(fetch.catalogue())
    else:
        print(*fetch.fetch(arguments.name, arguments.out), sep="\n")
    return 0


def simulate(arguments: argparse.Namespace) -> int:
    from hepqml.simulate.recipes import find_recipe
    from hepqml.simulate.sample import simulate

    recipe = find_recipe(arguments.name, arguments.settings)
    out = arguments.out or Path(
        f"{Path(arguments.settings or arguments.name).stem}_seed{arguments.seed}.parquet"
    )
    record = simulate(recipe, arguments.events, out, arguments.seed, arguments.jobs)
    print(
        f"{arguments.events:,} events, {record['cross_section_pb']:.3g} pb after selection: {out}"
    )
    return 0


def score(arguments: argparse.Namespace) -> int:
    from hepqml.parallel import use_cluster
    from hepqml.saving import load_model
    from hepqml.scoring import score

    model, options = load_model(arguments.model), given(arguments, *SOURCE_OPTIONS, "keep")
    with use_cluster(arguments.scheduler):
        done = score(model, arguments.source, arguments.out, **options)
    filled = f", {done.filled:,} of them with missing values filled in" if done.filled else ""
    print(
        f"Scored {done.events:,} events{filled}; {done.removed:,} failed a selection: "
        f"{arguments.out}"
    )
    return 0


class Once(argparse.Action):
    """Refuses an option that is repeated, of which argparse would keep only the last."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        if self.dest in (seen := vars(namespace).setdefault("_seen", set())):
            raise InputError(f"{option} is given twice")
        seen.add(self.dest)
        setattr(namespace, self.dest, values)


class ByName(argparse.Action):
    """Gathers `OPTION NAME VALUE ...` in a dictionary, and refuses a name that is repeated."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        (name, *rest), gathered = values, getattr(namespace, self.dest)
        if name in gathered:
            raise InputError(
                f"{option} {name} is given twice. For several, write one list: '[a, b]'"
            )
        setattr(namespace, self.dest, gathered | {name: rest})


def source_options(option: Callable[..., object]) -> None:
    option(
        "source",
        nargs="+",
        metavar="SOURCE",
        help="a shipped sample, a path, a glob, file.root:tree, or '{path: ..., cut: ...}'",
    )
    option("--cut", help="keep the events that pass this expression, such as 'HT > 100'")
    option("--key", help="the HDF5 key or the ROOT tree to read")
    option("--layout", help="how to read a file that allows several layouts")
    option("--define", action="append", metavar="NAME=EXPRESSION", help="make a new column")
    option("--missing", metavar="VALUES", help="what marks a missing value, such as -999, or none")
    option("--columns", nargs="+", action="extend", metavar="NAME", help="the features, in order")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="hepqml",
        description="Quantum and classical machine learning for new-physics searches at the LHC.",
    )
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Callable[[argparse.Namespace], int], summary: str) -> Callable[..., object]:
        sub = commands.add_parser(action.__name__, help=summary, description=summary)
        sub.set_defaults(action=action)
        sub.register("action", None, Once)
        # argparse would take the values -1e3 and -999,-99 for options.
        sub._negative_number_matcher = re.compile(r"-\.?\d")
        return sub.add_argument

    option = command(run, "run notebooks and write their reports")
    option("notebooks", nargs="*", metavar="NOTEBOOK", help="04, 04_qsvc or a path; default: all")
    option("--params", metavar="paper|FILE", help="the papers' sizes, or a YAML file of parameters")
    option(
        "-p",
        dest="parameter",
        nargs=2,
        action=ByName,
        default={},
        metavar=("NAME", "VALUE"),
        help="set one parameter; a list is written '[a, b]'",
    )
    option(
        "--scan",
        nargs="+",
        action=ByName,
        default={},
        metavar=("NAME", "VALUE"),
        help="run once for each value; several scans run every combination",
    )
    option("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    option("--jobs", type=int, default=1, metavar="N", help="notebooks to run at once")

    option = command(init, "copy the notebooks and parameter files, to edit them")
    option("folder", type=Path, metavar="DIR")

    option = command(inspect, "show what a source of events holds")
    source_options(option)
    option("--label", help="the column or expression that is 1 for signal, or none")
    option("--weight", help="the column or expression of the event weights, or none")

    option = command(score, "score events with a saved model")
    option("model", type=Path, metavar="MODEL", help="from notebook 09 or hepqml.save_model")
    source_options(option)
    option("-o", "--out", type=Path, required=True, metavar="FILE", help="a .parquet or .csv file")
    option("--keep", nargs="+", action="extend", metavar="NAME", help="copy these columns too")
    option("--scheduler", metavar="ADDRESS", help="score on the Dask cluster at this address")

    option = command(fetch, "download a public data set")
    option("name", nargs="?", metavar="NAME", help="leave it out to list the data sets")
    option("--out", type=Path, metavar="DIR", help="default: your cache folder")

    option = command(simulate, "make more events with Pythia and Delphes")
    option("name", metavar="NAME", help="the shipped sample whose recipe is used")
    option("--events", type=int, required=True, metavar="N", help="how many, after the selection")
    option(
        "--settings",
        type=Path,
        metavar="FILE",
        help="your own Pythia settings, to be run with NAME's detector and selection",
    )
    option("--seed", type=int, default=1, help="default: 1; the shipped samples have 0")
    option("--jobs", type=int, default=1, metavar="N", help="cores to use")
    option("--out", type=Path, metavar="FILE", help="default: NAME_seedSEED.parquet")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parser().parse_args(argv)
        return int(arguments.action(arguments))
    except (InputError, DeviceError, OSError) as error:
        print(f"hepqml: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("hepqml: interrupted", file=sys.stderr)
        return 130


def command_line() -> int:
    """Run `main` as a process of its own, which can spare itself some work."""
    gc.set_threshold(GC_THRESHOLD)
    # With JupyterLab installed, jsonschema would take a second to load this check, which is unused.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]
    status = main()
    gc.freeze()  # and at the exit there is nothing to collect for
    return status
