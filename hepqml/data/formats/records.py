"""Text files that list each event's particles: LHE, HepMC, LHCO and the Dark Machines format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import awkward as ak
import numpy as np

from hepqml.data.formats import File
from hepqml.data.table import Column, Table
from hepqml.errors import InputError

STEP = 2000  # events a batch; one may have thousands of particles
GEV = 1000.0  # in MeV
MOMENTA = "px py pz energy pid"
LHCO_MET = 6
# As in the PDG's numbering. A jet that is not b-tagged counts as a gluon.
DARK_MACHINES = {"j": 21, "b": 5, "g": 22, "e-": 11, "e+": -11, "m-": 13, "m+": -13}

Event = tuple[Sequence[Any], Any]  # its own values, and a row of values for each particle
Reader = Callable[[], Iterable[Event]]


def record_table(kind: str, events: Reader, own: str, each: str, size: int | None = None) -> Table:
    """`own` and `each` name the values. The particles become lists, in order of falling pT."""
    scalars, fields = own.split(), each.split()

    def read(names: list[str], step: int) -> Iterator[list[Any]]:
        remaining, count = iter(events()), 0
        while some := list(islice(remaining, min(step, STEP))):
            values, particles = zip(*some, strict=True)
            rows = np.concatenate([np.reshape(rows, (-1, len(fields))) for rows in particles])
            flat = ak.zip(dict(zip(fields, rows.T, strict=True)))
            lists = ak.unflatten(flat, list(map(len, particles)))
            order = ak.argsort(-(lists.pt if "pt" in fields else np.hypot(lists.px, lists.py)))
            columns = dict(zip(scalars, map(np.array, zip(*values, strict=True)), strict=True))
            yield [columns[name] if name in columns else lists[name][order] for name in names]
            count += len(some)
        if size not in (None, count):  # the libraries stop at a faulty event without an error
            raise InputError(f"event {count + 1:,} of {size:,} is faulty")

    return Table(kind, [*map(Column, scalars), *(Column(f, depth=1) for f in fields)], size, read)


def count_events(file: File, first: bytes, last: bytes) -> int:
    """Count the lines that start an event. `last` is the mark that ends a complete file."""
    count, ending, stream = 0, b"", file.bytes()
    while block := stream.read(1 << 22) + stream.readline():
        count += len(re.findall(rb"[\r\n]" + first, b"\n" + block))
        ending = (ending + block[-(1 << 16) :])[-(1 << 16) :]
    if last not in ending:
        raise InputError(f"the file is truncated: it does not end with {last.decode()}")
    return count


def open_lhe(file: File) -> Table:
    import pylhe

    def events() -> Iterator[Event]:
        for event in pylhe.LHEFile.frombuffer(file.bytes(), with_attributes=False).events:
            final = [(p.px, p.py, p.pz, p.e, p.id) for p in event.particles if p.status == 1]
            yield (event.eventinfo.pid, event.eventinfo.weight), final

    size = count_events(file, rb"[ \t]*<event[\s>]", b"</LesHouchesEvents>")
    return record_table("LHE", events, "process weight", MOMENTA, size)


def open_hepmc(file: File) -> Table:
    import pyhepmc

    def events() -> Iterator[Event]:
        version = "hepmc3" if "Asciiv3" in file.text().read(256) else "hepmc2"
        for event in file.enter_context(pyhepmc.open(file.bytes(), format=version)):
            event.set_units(pyhepmc.Units.GEV, pyhepmc.Units.MM)
            each = event.numpy.particles
            rows = np.c_[each.px, each.py, each.pz, each.e, each.pid]
            yield (event.event_number, next(iter(event.weights), 1.0)), rows[each.status == 1]

    size = count_events(file, b"E ", b"END_EVENT_LISTING")
    return record_table("HepMC", events, "event weight", MOMENTA, size)


def numbered_lines(file: File, parse: Callable[[str], Any]) -> Iterator[Any]:
    """Parse each line that is neither blank nor a comment."""
    for number, line in enumerate(map(str.strip, file.text()), 1):
        try:
            yield from [parse(line)] if line and not line.startswith("#") else []
        except (ValueError, KeyError):
            raise InputError(f"line {number} is faulty or cut short: {line[:60]!r}") from None


def open_lhco(file: File) -> Table:
    """A line numbered 0 starts an event, and one of type 6, the missing energy, ends it."""

    def parse(line: str) -> list[float]:
        values = list(map(float, line.split()))
        if len(values) < (2 if values[0] == 0 else 9):
            raise ValueError
        return values

    def events() -> Iterator[Event]:
        lines = numbered_lines(file, parse)
        for first in lines:
            objects = []
            while (line := next(lines, [0]))[0] and line[1] != LHCO_MET:
                objects.append(line[1:9])
            if first[0] or not line[0]:
                raise InputError(f"event {first[1]:.0f} is faulty or truncated: it has no MET")
            yield (int(first[1]), line[4], line[3]), objects

    each = "type eta phi pt mass n_tracks btag had_em"
    return record_table("LHCO", events, "event MET MET_phi", each)


def open_dark_machines(file: File) -> Table:
    """A line is `event;process;weight;MET;MET phi;` and then `kind,E,pT,eta,phi;` (2105.14027)."""

    def parse(line: str) -> Event:
        event, process, weight, met, phi, *objects = line.rstrip(";").split(";")
        rows = [
            (DARK_MACHINES[kind.strip()], float(e) / GEV, float(pt) / GEV, float(eta), float(angle))
            for kind, e, pt, eta, angle in (text.split(",") for text in objects)
        ]
        return (int(event), process, float(weight), float(met) / GEV, float(phi)), rows

    own, each = "event process weight MET MET_phi", "pid energy pt eta phi"
    return record_table("Dark Machines", lambda: numbered_lines(file, parse), own, each)
