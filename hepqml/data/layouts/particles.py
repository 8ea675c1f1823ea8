"""Lists of particles with pt, eta and phi, from four-vectors, event records and padded arrays."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from hepqml.data.names import words
from hepqml.data.table import ARRAY, Table

RECORDS = ("LHE", "HepMC", "LHCO", "Dark Machines")
# Neutrinos, and the usual dark matter: the PDG's range for it, neutralino, gravitino and graviton.
INVISIBLE = (12, 14, 16, *range(51, 61), 1000022, 1000039, 39, 5000039)
# The members of ROOT's four-vectors: TLorentzVector, and ROOT::Math's in Cartesian coordinates.
CARTESIAN = (
    ("fP.fX", "fP.fY", "fP.fZ", "fE"),
    tuple(f"fCoordinates.f{axis}" for axis in "XYZT"),
)
CYLINDRICAL = {"fPt": "pt", "fEta": "eta", "fPhi": "phi", "fM": "mass", "fE": "energy"}
# The names that files give to the quantities of a padded array.
ALIASES = {"y": "eta", "rapidity": "eta", "e": "energy", "m": "mass", "pdgid": "pid"}


def with_lists(table: Table, name: str, formula: Callable[..., Any], *inputs: str) -> Table:
    """Add a column that is a formula of others, and holds lists wherever they do."""
    depth = table.lists.get(inputs[0], inputs[0] == ARRAY)
    lists = table.lists | {name: depth} if depth else table.lists
    return table.computed(name, formula, *inputs).but(lists=lists)


@np.errstate(divide="ignore", invalid="ignore")
def pseudorapidity(px: Any, py: Any, pz: Any) -> Any:
    return np.arcsinh(pz / np.hypot(px, py))


def invariant_mass(px: Any, py: Any, pz: Any, energy: Any) -> Any:
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


def with_kinematics(table: Table, prefix: str, momentum: Sequence[str]) -> Table:
    """Add pt, eta and phi from the columns px, py and pz, and the mass if the energy follows."""
    table = with_lists(table, f"{prefix}pt", np.hypot, *momentum[:2])
    table = with_lists(table, f"{prefix}eta", pseudorapidity, *momentum[:3])
    table = with_lists(table, f"{prefix}phi", np.arctan2, momentum[1], momentum[0])
    return with_lists(table, f"{prefix}mass", invariant_mass, *momentum) if momentum[3:] else table


def with_four_vectors(table: Table) -> Table:
    """Show each of ROOT's four-vectors as pt, eta, phi and mass, in place of its members."""
    for members in CARTESIAN:
        for name in [name for name in table.names if name.endswith(f".{members[0]}")]:
            prefix = name.removesuffix(members[0])
            if table.has(*(momentum := [prefix + member for member in members])):
                table = with_kinematics(table, prefix, momentum)
                table = table.but(names=[name for name in table.names if name not in momentum])
    split = [name.split(".fCoordinates.") for name in table.names if ".fCoordinates." in name]
    known = [(vector, member) for vector, member in split if member in CYLINDRICAL]
    old = [f"{vector}.fCoordinates.{member}" for vector, member in known]
    return table.renamed(old, [f"{v}.{CYLINDRICAL[m]}" for v, m in known]) if known else table


def is_invisible(pid: Any) -> Any:
    import awkward as ak

    return ak.unflatten(np.isin(abs(ak.flatten(pid).to_numpy()), INVISIBLE), ak.num(pid))


def event_records(table: Table) -> Table:
    """The lists hold the visible particles. Those that escape the detector make up the MET."""
    import awkward as ak

    def escaping(part: Callable[[np.ndarray], np.ndarray], pid: Any, px: Any, py: Any) -> Any:
        return part(ak.sum((px + 1j * py)[is_invisible(pid)], axis=1).to_numpy())

    def visible(values: Any, pid: Any) -> Any:
        return values[~is_invisible(pid)]

    stored = list(table.lists)
    if "px" in stored:
        for name, part in (("MET", np.abs), ("MET_phi", np.angle)):
            table = table.computed(name, partial(escaping, part), "pid", "px", "py")
        for name in stored:  # pid is the last
            table = table.computed(name, visible, name, "pid")
        table = with_kinematics(table, "", stored[:4])
    table = table.computed("n_particles", lambda pt: ak.num(pt).to_numpy(), "pt")
    leading = [f"{name}[{i}]" for i in range(2) for name in ("pt", "eta", "phi")]
    meta = {name: name for name in ("event", "process") if name in table.names}
    return table.but(features=["MET", "MET_phi", "n_particles", *leading], meta=meta, missing=False)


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
    rows = table.head(ARRAY).reshape(-1, table.shape[1])
    if rows.dtype.kind not in "fi":
        return []
    rows = rows[(rows != rows[:, :1]).any(axis=1) & np.isfinite(rows).all(axis=1)].astype(float)
    if not len(rows):
        return []
    if table.shape[1] == 4:
        for names in (["energy", "px", "py", "pz"], ["px", "py", "pz", "energy"]):
            energy = rows[:, names.index("energy")]
            momentum = np.linalg.norm(np.delete(rows, names.index("energy"), axis=1), axis=1)
            if (energy > 0.999 * momentum).all() and np.median(momentum / energy) > 0.97:
                return names
    last = ["mass" if (rows[:, 3:] % 1).any() else "pid"][: table.shape[1] - 3]
    if wide := table.shape[1] > 4:
        last = [f"quantity{i}" for i in range(3, table.shape[1])]
    for names in (["pt", "eta", "phi"], ["eta", "phi", "pt"]):
        pt, eta, phi = (rows[:, names.index(name)] for name in ("pt", "eta", "phi"))
        angles = abs(eta).max() < 12 and abs(phi).max() < 3 * np.pi
        if pt.min() >= 0 and angles and (eta.min() < 0 or not wide):  # no pixel is negative
            return names + last
    return []


def padded_particles(table: Table) -> Table:
    """The features stay the array's own numbers, and `columns` can ask for pt[:2] instead."""
    names, features = padded_quantities(table), [n for n in table.names if n not in table.meta]

    def lists(position: int, array: np.ndarray) -> Any:
        import awkward as ak

        if "pt" in names:
            real = array[..., names.index("pt")] > 0
        else:
            real = np.hypot(array[..., names.index("px")], array[..., names.index("py")]) > 0
        return ak.unflatten(array[..., position][real].astype(float), real.sum(axis=1))

    for position, name in enumerate(names):
        table = with_lists(table, name, partial(lists, position), ARRAY)
    if "pt" not in names:
        table = with_kinematics(table, "", ("px", "py", "pz"))
    note = f"The values of each particle are taken to be {', '.join(names)}."
    return table.but(note, features=features, meta={n: n for n in table.meta if n not in names})
