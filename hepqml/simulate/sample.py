"""A whole sample: batches until there are enough events, then the mix and its record."""

import hashlib
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import Parallel, delayed
from tqdm import tqdm

from hepqml.data.sample_file import read_record, write_sample
from hepqml.errors import InputError
from hepqml.simulate.batch import make_batch
from hepqml.simulate.generators import STOCK_CARDS, Generators, card_changes
from hepqml.simulate.recipes import BEAMS, LUMINOSITY, Process, Recipe

MAX_PYTHIA_SEED = 900_000_000
MAX_EMPTY_BATCHES = 6


def simulate(
    recipe: Recipe, events: int, out: Path, seed: int = 1, jobs: int = 1
) -> dict[str, Any]:
    """Write `events` selected events to `out`, and return their record.

    Finished batches wait in a folder beside `out`, so the same call resumes an interrupted run.
    The events depend on the recipe and the seed, but not on `jobs` or on interruptions.
    """
    if events < 1 or jobs < 1 or seed < 0:
        raise InputError("events and jobs must be at least 1, and the seed must not be negative")
    if out.exists():
        raise InputError(f"{out} exists already; remove it or choose another name")
    generators = Generators.find()
    parts = out.with_name(out.name + ".parts")
    record: dict[str, Any] = {
        "description": recipe.description,
        "family": recipe.family,
        "label": recipe.label,
        "stand_in": recipe.stand_in,
        "generators": generators.versions(),
        "detector": None,
        "seed": seed,
    }
    if recipe.family in STOCK_CARDS:
        record["detector"] = {
            "card": STOCK_CARDS[recipe.family],
            "changes": card_changes(recipe.family),
        }
    identity = repr([record[key] for key in ("family", "generators", "detector", "seed")])
    # Rounding the running total makes the shares add up to `events`.
    totals = np.rint(events * np.cumsum([0, *(p.fraction for p in recipe.processes)])).astype(int)

    tables, records = [], []
    with tqdm(total=events, unit=" events", desc=out.stem, smoothing=0) as progress:
        if recipe.family == "single_lepton":
            progress.set_postfix_str("pile-up library")
            generators.pileup()
        for process, wanted in zip(recipe.processes, np.diff(totals).tolist(), strict=True):
            if wanted:
                progress.set_postfix_str(process.name)
                paths = run_batches(
                    generators, recipe, process, identity, wanted, parts, jobs, progress
                )
                table = pa.concat_tables([t for t in map(pq.read_table, paths) if len(t)])
                tables.append(table.slice(0, wanted))
                records.append(process_record(process, wanted, len(table), paths))

    record |= {"processes": records, "cross_section_pb": sum(r["selected_pb"] for r in records)}
    sample = pa.concat_tables(tables).take(np.random.default_rng(seed).permutation(events))
    if recipe.family == "dilepton":
        weight = record["cross_section_pb"] * LUMINOSITY / events
        sample = sample.append_column("weight", pa.array(np.full(events, weight)))
    write_sample(sample, record, out)
    shutil.rmtree(parts)
    return record


def run_batches(
    generators: Generators,
    recipe: Recipe,
    process: Process,
    identity: str,
    wanted: int,
    parts: Path,
    jobs: int,
    progress: tqdm,
) -> list[Path]:
    """The files of the fewest leading batches that hold `wanted` events."""

    def plan(number: int) -> tuple[int, int, Path]:
        name = hashlib.sha256(repr((identity, process, number)).encode()).hexdigest()[:16]
        # Batches grow, so that a few events come quickly and many waste little on start-up.
        size = min(50 << number, 5000 if recipe.family == "dijet" else 800)
        return 1 + int(name, 16) % MAX_PYTHIA_SEED, size, parts / f"{name}.parquet"

    paths: list[Path] = []
    selected = 0
    while selected < wanted:
        ahead = [plan(len(paths) + offset) for offset in range(jobs)]
        path = ahead[0][2]
        if not path.exists():
            Parallel(n_jobs=jobs)(
                delayed(make_batch)(generators, recipe.family, process, *batch)
                for batch in ahead
                if not batch[2].exists()
            )
        paths.append(path)
        found = pq.read_metadata(path).num_rows
        progress.update(min(found, wanted - selected))
        selected += found
        if not selected and len(paths) == MAX_EMPTY_BATCHES:
            raise InputError(f"no {process.name} event passes the {recipe.family} selection")
    return paths


def process_record(
    process: Process, events: int, selected: int, paths: list[Path]
) -> dict[str, Any]:
    batches = [read_record(path) for path in paths]
    tried = [batch["tried"] for batch in batches]
    generated = process.branching * np.average([b["cross_section"] for b in batches], weights=tried)
    efficiency = selected / sum(tried)
    return asdict(process) | {
        "settings": [*BEAMS, *process.settings],
        "events": events,
        "generated_pb": generated,
        "efficiency": efficiency,
        "selected_pb": generated * efficiency,
    }
