"""Lists of particles with pt, eta and phi, from four-vectors, event records and padded arrays."""

import re
from functools import partial
from typing import Any

import numpy as np

from hepqml._support.validation import listed
from hepqml.data.layouts.momenta import invariant_mass, pseudorapidity
from hepqml.data.names import words
from hepqml.data.table import ARRAY, Column, Table
from hepqml.data.values import Lists, ak
from hepqml.errors import InputError

RECORDS = ("LHE", "HepMC", "LHCO", "Dark Machines")
USUAL_FEATURES = "MET MET_phi n_particles pt[0] eta[0] phi[0] pt[1] eta[1] phi[1]"
# Neutrinos, and the usual dark matter: the PDG's range for it, neutralino, gravitino and graviton.
INVISIBLE = (12, 14, 16, *range(51, 61), 1000022, 1000039, 39, 5000039)
# The members of a TLorentzVector, and of the four-vectors of ROOT::Math.
MEMBERS = {"X": "px", "Y": "py", "Z": "pz", "T": "energy", "E": "energy", "M": "mass"}
MEMBERS |= {"Pt": "pt", "Eta": "eta", "Phi": "phi"}
MEMBER = re.compile(rf"(.+?\.)(fP\.|fCoordinates\.|(?=fE$))f({'|'.join(MEMBERS)})")
# The names that files give to the quantities of a padded array.
ALIASES = {"y": "eta", "rapidity": "eta", "e": "energy", "m": "mass", "pdgid": "pid"}


class MissingBranches(InputError):
    """A detector's output has been slimmed, and cannot give a layout's features."""


def collections(table: Table, wanted: dict[str, str]) -> list[Column]:
    """Return a column of records for each prefix of branches, such as Jet_ or Muon.

    Its text lists the fields, as `Eta` or as `pt=ET`. One that ends with ? may be absent.
    """
    columns, absent = [], list[str]()
    for prefix, text in wanted.items():
        fields = re.findall(r"(?:(\w+)=)?([^ ?]+)(\??)", text)
        fields = [field for field in fields if not field[2] or table.has(prefix + field[1])]
        found = {name or leaf.lower(): table.find(prefix + leaf) for name, leaf, _ in fields}
        lacking = [prefix + leaf for _, leaf, _ in fields if not table.find(prefix + leaf)]
        absent += lacking if any(found.values()) else [prefix[:-1]]
        columns.append(Column("", partial(records, [*found]), [*filter(None, found.values())]))
    if absent:
        raise MissingBranches(f"the branches {listed(absent)} are missing; {table.offer(*absent)}")
    return columns


def records(fields: list[str], *values: Any) -> Lists:
    # Parquet allows any value to be null, which would make every selection optional.
    known = (ak.drop_none(ak.from_regular(ak.Array(x))) if x.ndim > 1 else x for x in values)
    return ak.zip(dict(zip(fields, known, strict=True)), depth_limit=2)


def with_kinematics(table: Table, prefix: str, momentum: list[str]) -> Table:
    """Add pt, eta and phi from the columns px, py and pz, and the mass if the energy follows."""
    table = table.computed(f"{prefix}pt", np.hypot, *momentum[:2])
    table = table.computed(f"{prefix}eta", pseudorapidity, *momentum[:3])
    table = table.computed(f"{prefix}phi", np.arctan2, momentum[1], momentum[0])
    return table.computed(f"{prefix}mass", invariant_mass, *momentum) if momentum[3:] else table


def with_four_vectors(table: Table) -> Table:
    """Show each of ROOT's four-vectors as pt, eta, phi and mass, in place of its members."""
    vectors = {name.removesuffix("fP.fX") for name in table.names if name.endswith(".fP.fX")}
    found = [x for x in map(MEMBER.fullmatch, table.names) if x and (x[2] or x[1] in vectors)]
    table = table.renamed([x[0] for x in found], [x[1] + MEMBERS[x[3]] for x in found])
    for prefix in (x[1] for x in found if x[3] == "X"):
        momentum = [*filter(table.has, (prefix + name for name in ("px", "py", "pz", "energy")))]
        table = with_kinematics(table, prefix, momentum).without(*momentum)
    return table


def event_records(table: Table) -> Table:
    """The lists hold the visible particles. Those that escape the detector make up the MET."""

    def is_invisible(pid: Lists) -> Lists:
        return ak.unflatten(np.isin(abs(ak.flatten(pid).to_numpy()), INVISIBLE), ak.num(pid))

    def escaping(hidden: Lists, px: Lists, py: Lists) -> np.ndarray:
        return ak.sum((px + 1j * py)[hidden], axis=1).to_numpy()

    if table.has("px"):
        hidden = Column("hidden", is_invisible, table.require(["pid"]))
        met = Column("", escaping, [hidden, *table.require(["px", "py"])])
        seen = [Column(n, lambda x, h: x[~h], [table.names[n], hidden], 1) for n in table.lists]
        table = table.extended(*seen, Column("MET", abs, [met]), Column("MET_phi", np.angle, [met]))
        table = with_kinematics(table, "", ["px", "py", "pz", "energy"])
    count = Column("n_particles", lambda pt: ak.num(pt).to_numpy(), table.require(["pt"]))
    return table.extended(count).but(features=USUAL_FEATURES.split(), missing=False)


def padded_quantities(table: Table) -> list[str]:
    """Return the names along the last axis of an array of particles, or none if it is not one.

    Where the file has no names, the values show which of the usual orders it has.
    """
    names = [re.sub(r"^j_1_|_", "", words(name)) for name in table.quantities]
    names = [ALIASES.get(name, name) for name in names]
    if {*names} >= {"pt", "eta", "phi"} or {*names} >= {"px", "py", "pz"}:
        return names
    if len(table.shape) != 2 or table.shape[1] < 3:
        return []
    rows = table.head(ARRAY)[ARRAY].reshape(-1, table.shape[1])
    rows = rows.astype(float) if rows.dtype.kind in "fi" else np.empty((0, 1))
    if not len(rows := rows[(rows != rows[:, :1]).any(axis=1) & np.isfinite(rows).all(axis=1)]):
        return []
    if table.shape[1] == 4:
        for names in (["energy", "px", "py", "pz"], ["px", "py", "pz", "energy"]):
            energy = rows[:, names.index("energy")]
            momentum = np.linalg.norm(np.delete(rows, names.index("energy"), axis=1), axis=1)
            if (energy > 0.999 * momentum).all() and np.median(momentum / energy) > 0.97:
                return names
    last = [f"quantity{i}" for i in range(3, table.shape[1])]
    last = ["mass" if (rows[:, 3] % 1).any() else "pid"] if len(last) == 1 else last
    for names in (["pt", "eta", "phi"], ["eta", "phi", "pt"]):
        pt, eta, phi = (rows[:, names.index(name)] for name in ("pt", "eta", "phi"))
        angles = abs(eta).max() < 12 and abs(phi).max() < 3 * np.pi
        if pt.min() >= 0 and angles and (eta.min() < 0 or len(last) < 2):  # no pixel is negative
            return names + last
    return []


def padded_particles(table: Table) -> Table:
    """The features stay the array's own numbers, and `columns` can ask for pt[:2] instead."""
    names, features = padded_quantities(table), [n for n in table.names if n not in table.meta]

    def lists(position: int, array: np.ndarray) -> Lists:
        own = dict(zip(names, np.moveaxis(array, -1, 0), strict=True))
        real = (own["pt"] if "pt" in own else np.hypot(own["px"], own["py"])) > 0
        return ak.unflatten(array[..., position][real].astype(float), real.sum(axis=1))

    table = table.extended(*(Column(n, partial(lists, i), [ARRAY], 1) for i, n in enumerate(names)))
    table = table if "pt" in names else with_kinematics(table, "", ["px", "py", "pz"])
    note = f"The values of each particle are taken to be {', '.join(names)}."
    return table.but(note, features=features, meta=[n for n in table.meta if n not in names])
