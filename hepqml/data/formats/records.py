"""Text files that list each event's particles: LHE, HepMC, LHCO and the Dark Machines format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hepqml.data.formats import Chooser
from hepqml.data.formats.compression import unpacked, unpacked_text
from hepqml.data.table import ROW, Batch, Table
from hepqml.errors import InputError

STEP = 2000  # events a batch; one may have thousands of particles
GEV = 1000.0  # in MeV
MOMENTA = ("px", "py", "pz", "energy", "pid")
LHCO = ("type", "eta", "phi", "pt", "mass", "n_tracks", "btag", "had_em")
LHCO_MET = 6
# As in the PDG's numbering. A jet that is not b-tagged counts as a gluon.
DARK_MACHINES = {"j": 21, "b": 5, "g": 22, "e-": 11, "e+": -11, "m-": 13, "m+": -13}

Event = tuple[Sequence[Any], Any]  # its own values, and a row of values for each particle


def record_table(
    format: str,
    events: Callable[[], Iterable[Event]],
    scalars: Sequence[str],
    fields: Sequence[str],
    size: int | None = None,
) -> Table:
    """Each field becomes a column of lists, with the particles in order of falling pT."""

    def read(names: Sequence[str], step: int) -> Iterator[Batch]:
        remaining, start = iter(events()), 0
        while some := list(islice(remaining, min(step, STEP))):
            own, particles = zip(*some, strict=True)
            rows = np.concatenate([np.reshape(rows, (-1, len(fields))) for rows in particles])
            flat = ak.zip(dict(zip(fields, rows.T, strict=True)))
            lists = ak.unflatten(flat, list(map(len, particles)))
            pt = lists.pt if "pt" in fields else np.hypot(lists.px, lists.py)
            batch = dict(zip(fields, ak.unzip(lists[ak.argsort(-pt)]), strict=True))
            batch |= dict(zip(scalars, map(np.array, zip(*own, strict=True)), strict=True))
            yield {name: batch[name] for name in names} | {ROW: start + np.arange(len(some))}
            start += len(some)
        if size not in (None, start):  # the libraries stop at a faulty event without an error
            raise InputError(f"event {start + 1:,} of {size:,} is faulty")

    return Table(format, [*scalars, *fields], size, read, lists=dict.fromkeys(fields, 1))


def count_events(path: Path, first: bytes, last: bytes) -> int:
    """Count the lines that start an event. `last` is the mark that ends a complete file."""
    count, ending = 0, b""
    with unpacked(path) as stream:
        while block := stream.read(1 << 22) + stream.readline():
            count += len(re.findall(rb"[\r\n]" + first, b"\n" + block))
            ending = (ending + block[-(1 << 16) :])[-(1 << 16) :]
    if last not in ending:
        raise InputError(f"the file is truncated: it does not end with {last.decode()}")
    return count


def open_lhe(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    import pylhe

    def events() -> Iterator[Event]:
        stream = stack.enter_context(unpacked(path))
        for event in pylhe.LHEFile.frombuffer(stream, with_attributes=False).events:
            final = [(p.px, p.py, p.pz, p.e, p.id) for p in event.particles if p.status == 1]
            yield (event.eventinfo.pid, event.eventinfo.weight), final

    size = count_events(path, rb"[ \t]*<event[\s>]", b"</LesHouchesEvents>")
    return record_table("LHE", events, ("process", "weight"), MOMENTA, size)


def open_hepmc(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    import pyhepmc

    def events() -> Iterator[Event]:
        with unpacked_text(path) as text:
            version = "hepmc3" if "Asciiv3" in text.read(256) else "hepmc2"
        with unpacked(path) as stream, pyhepmc.open(stream, format=version) as file:
            for event in file:
                event.set_units(pyhepmc.Units.GEV, pyhepmc.Units.MM)
                each = event.numpy.particles
                rows = np.c_[each.px, each.py, each.pz, each.e, each.pid]
                yield (event.event_number, next(iter(event.weights), 1.0)), rows[each.status == 1]

    size = count_events(path, b"E ", b"END_EVENT_LISTING")
    return record_table("HepMC", events, ("event", "weight"), MOMENTA, size)


def numbered_lines(path: Path, parse: Callable[[str], Any]) -> Iterator[Any]:
    """Parse each line that is neither blank nor a comment."""
    with unpacked_text(path) as text:
        for number, line in enumerate(map(str.strip, text), 1):
            try:
                yield from [parse(line)] if line and not line.startswith("#") else []
            except (ValueError, KeyError):
                raise InputError(f"line {number} is faulty or cut short: {line[:60]!r}") from None


def open_lhco(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    """A line numbered 0 starts an event, and one of type 6, the missing energy, ends it."""

    def parse(line: str) -> list[float]:
        values = list(map(float, line.split()))
        if len(values) < (2 if values[0] == 0 else 1 + len(LHCO)):
            raise ValueError
        return values

    def events() -> Iterator[Event]:
        lines = numbered_lines(path, parse)
        for first in lines:
            objects = []
            while (line := next(lines, [0]))[0] and line[1] != LHCO_MET:
                objects.append(line[1 : 1 + len(LHCO)])
            if first[0] or not line[0]:
                raise InputError(f"event {first[1]:.0f} is faulty or truncated: it has no MET")
            yield (int(first[1]), line[4], line[3]), objects

    return record_table("LHCO", events, ("event", "MET", "MET_phi"), LHCO)


def open_dark_machines(path: Path, choose: Chooser, stack: ExitStack) -> Table:
    """A line is `event;process;weight;MET;MET phi;` and then `kind,E,pT,eta,phi;` (2105.14027)."""

    def parse(line: str) -> Event:
        event, process, weight, met, phi, *objects = line.rstrip(";").split(";")
        rows = [
            (DARK_MACHINES[kind.strip()], float(e) / GEV, float(pt) / GEV, float(eta), float(angle))
            for kind, e, pt, eta, angle in (text.split(",") for text in objects)
        ]
        return (int(event), process, float(weight), float(met) / GEV, float(phi)), rows

    scalars = ("event", "process", "weight", "MET", "MET_phi")
    fields = ("pid", "energy", "pt", "eta", "phi")
    return record_table("Dark Machines", lambda: numbered_lines(path, parse), scalars, fields)
