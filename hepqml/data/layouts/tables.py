"""Public data sets that are flat tables. Most are described in tables.yaml."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hepqml.data.expressions import Expression, with_definitions
from hepqml.data.names import is_bookkeeping
from hepqml.data.table import Table, positional
from hepqml.data.values import holds_only

DESCRIBED = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader)


def fits(entry: Mapping[str, Any], table: Table) -> bool:
    if "order" not in entry:
        found = (re.match(entry["has any"], name, re.I) for name in table.names)
        return table.has(*entry["has"]) if "has" in entry else any(found)
    if "shape" in entry:
        return list(table.shape) == entry["shape"]
    name, codes = entry["told by"]
    position = f"column{entry['order'].index(name)}"
    return table.unnamed(len(entry["order"])) and holds_only(table.first_values(position), codes)


def as_described(entry: Mapping[str, Any], table: Table) -> Table:
    names = entry.get("order") or entry.get("has", ())
    table = table.renamed(entry.get("has") or positional(len(names)), names)
    define = entry.get("define", {}).items()
    table = with_definitions(table, [d for d in define if table.has(*Expression(d[1]).names)])
    meta, unwanted = bookkeeping(table), re.compile(entry.get("without", ""), re.I).fullmatch
    features = [name for name in table.names if name not in meta and not unwanted(name)]
    table = table.but(features=features if "without" in entry else entry.get("features"), meta=meta)
    table = table.but(weight=entry["weight"]) if table.has(entry.get("weight", "")) else table
    return table.but(*entry.get("notes", ()), missing=entry.get("missing", table.missing))


def bookkeeping(table: Table) -> list[str]:
    return [name for name in table.names if is_bookkeeping(name) or name in table.meta]


def latent_dijets(table: Table) -> Table:
    names = [f"jet{jet}_z{i}" for jet in "12" for i in range(table.shape[1])]
    return table.renamed(positional(len(names)), names)
