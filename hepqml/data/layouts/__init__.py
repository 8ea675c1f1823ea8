"""Layouts turn columns into physics. This module says how each is recognised."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hepqml.data.expressions import Expression, with_definitions
from hepqml.data.layouts import delphes, jets, nanoaod, particles
from hepqml.data.sources import Options
from hepqml.data.table import Table, positional
from hepqml.data.values import holds_only, lists_error
from hepqml.errors import InputError

JET = "jet"  # the name of every layout that gives images
TABLES = yaml.load(Path(__file__).with_name("tables.yaml").read_bytes(), yaml.CSafeLoader)


class Layout(NamedTuple):
    name: str
    description: str
    matches: Callable[[Table], object]
    apply: Callable[[Table], Table] = lambda table: table


def described(entry: dict[str, Any]) -> Layout:
    """Return the layout of an entry of tables.yaml, which explains the keys."""
    order, has = entry.get("order", []), entry.get("has", [])

    def matches(table: Table) -> bool:
        if "told by" in entry:
            column, codes = f"column{order.index(entry['told by'][0])}", entry["told by"][1]
            return table.unnamed(len(order)) and holds_only(table.first_values(column), codes)
        if "has any" in entry:
            return any(re.match(entry["has any"], name, re.I) for name in table.names)
        return table.has(*has) if has else list(table.shape) == entry["shape"]

    def apply(table: Table) -> Table:
        table = table.renamed(has or positional(len(order)), has or order)
        define = [d for d in entry.get("define", {}).items() if table.has(*Expression(d[1]).names)]
        table = with_definitions(table, define)
        roles = {name: entry[name] for name in ("features", "missing") if name in entry}
        meta = [*table.meta, *filter(re.compile(entry.get("meta", "")).fullmatch, table.names)]
        weight = entry["weight"] if table.has(entry.get("weight", "")) else None
        return table.but(*entry.get("notes", ()), meta=meta, weight=weight, **roles)

    return Layout(entry["name"], entry["description"], matches, apply)


def is_delphes(table: Table) -> bool:
    return not table.lists.keys().isdisjoint(("Jet.PT", "EFlowTrack.PT", "Muon.PT"))


def is_nanoaod(table: Table) -> bool:
    objects = ("Muon_pt", "Electron_pt", "Jet_pt", "FatJet_pt")
    return table.has("luminosityBlock") and not table.lists.keys().isdisjoint(objects)


# A file takes the first that matches, unless the user names another.
LAYOUTS = [
    Layout("single_lepton", "Delphes, to the 23 features", is_delphes, delphes.single_lepton_table),
    Layout("dilepton", "Delphes, to the 47 features", is_delphes, delphes.dilepton_table),
    Layout(JET, "Delphes, to jet images", is_delphes, delphes.jet_table),
    Layout("single_lepton", "NanoAOD, to some of the 23 features", is_nanoaod,
           nanoaod.single_lepton_table),
    Layout(JET, "PFNano, to jet images", is_nanoaod, nanoaod.jet_table),
    Layout(JET, "simulated jet images", lambda t: t.record.get("family") == JET,
           jets.simulated_images),
    Layout(JET, "top tagging", lambda t: t.has("E_0", "PX_0", "PY_0", "PZ_0", "PZ_1"),
           jets.top_tagging),
    Layout(JET, "LHC Olympics events", lambda t: t.unnamed(2100, 2101), jets.lhc_olympics),
    Layout("particles", "lists of particles", lambda t: t.format in particles.RECORDS,
           particles.event_records),
    *map(described, TABLES),
    Layout("latent_dijets", "latent-space dijets",
           lambda t: t.key.startswith("latent_space") and len(t.shape) == 2 == t.shape[0],
           jets.latent_dijets),
    Layout("particles", "a padded array of particles", particles.padded_quantities,
           particles.padded_particles),
    Layout("table", "a plain table", lambda t: True),
    # These are reached only by their names.
    Layout("dijet", "LHC Olympics features, to those of two jets",
           lambda t: t.has("pxj1", "mj1", "tau3j2"), jets.lhc_olympics_pairs),
    Layout("dijet", "LHC Olympics events, to the features of two jets",
           lambda t: t.unnamed(2100, 2101), partial(jets.lhc_olympics, pairs=True)),
    Layout(JET, "lists of particles, to jet images", lambda t: t.format in particles.RECORDS,
           lambda t: jets.particle_lists(particles.event_records(t))),
    Layout(JET, "a padded array of particles, to jet images", particles.padded_quantities,
           lambda t: jets.particle_lists(particles.padded_particles(t))),
    Layout(JET, "lists of particles, to jet images", lambda t: jets.particle_prefix(t) is not None,
           jets.particle_lists),
    Layout(JET, "an array of images", jets.image_shape, jets.stored_images),
]  # fmt: skip


def apply_layout(table: Table, options: Options) -> tuple[Table, Layout]:
    """Return the table as its layout describes it, and that layout."""
    table, name = particles.with_four_vectors(table), JET if options.images else options.layout
    for layout in (x for x in LAYOUTS if name in (None, x.name) and x.matches(table)):
        if layout.name == JET and not options.images:
            table.notes.append("These are the jets' mass and pT, without their images.")
        try:
            return layout.apply(table), layout
        except particles.MissingBranches as error:
            if name:
                raise
            if not (options.columns or options.skip_lists):
                raise InputError(f"{error}. As a plain table, {lists_error(table.lists)}") from None
            # The user names the branches that are left, or wants to see them.
            return apply_layout(table, replace(options, layout="table"))
    possible = list(dict.fromkeys(layout.name for layout in LAYOUTS if layout.matches(table)))
    wanted = "images, nor particles to make them from" if name == JET else f"the layout {name}"
    others = f"it can be read with the layout {' or '.join(possible)}"
    raise InputError(f"it does not have {wanted}; {table.offer()}, and {others}")
