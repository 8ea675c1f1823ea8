"""Jet images and dijet features, from tables whose rows are lists of particles or of pixels."""

import math
import re
from typing import Any

import numpy as np

from hepqml.data.events import PIXELS
from hepqml.data.layouts import dijets, images
from hepqml.data.layouts.momenta import invariant_mass, pseudorapidity
from hepqml.data.layouts.particles import with_kinematics
from hepqml.data.table import ARRAY, IMAGE, Column, Table, positional
from hepqml.data.values import Lists, ak, as_lists, as_numbers
from hepqml.errors import InputError

LHCO_PARTICLES = 700
PARTICLE = r"(?i)(|.*(?:part|particle|const|constituent|clus|cluster|cand|pf)s?[_.])(pt|px)"


def interleaved(table: Table, names: list[str], quantities: int = 1) -> Column:
    """Return an array of shape (quantities, events, particles), from columns in turn."""

    def stacked(*columns: Any) -> np.ndarray:
        values = np.array(list(map(as_numbers, columns, names)))
        return values.reshape(-1, quantities, values.shape[1]).transpose(1, 2, 0)

    return Column("", stacked, table.require(names))


def unpadded(*columns: Any) -> Lists:
    """Return particles from lists of pT, eta and phi, which may be padded with a pT of 0 or NaN."""
    lists = (ak.from_regular(as_lists(values, "pt, eta or phi")) for values in columns)
    pt, eta, phi = (ak.fill_none(ak.fill_none(values, [], 0), np.nan) for values in lists)
    particles = ak.zip({"pt": pt, "eta": eta, "phi": phi})[pt > 0]
    if not ak.all(np.isfinite(particles.pt + particles.eta + particles.phi)):
        raise InputError("some particles have NaN or infinite momenta; pad them with zeros")
    return particles


def top_tagging(table: Table) -> Table:
    def build(momenta: np.ndarray) -> Any:
        px, py, pz = momenta[..., momenta.any(axis=(0, 1))].astype(float)
        particles = unpadded(np.hypot(px, py), pseudorapidity(px, py, pz), np.arctan2(py, px))
        return images.image_columns(particles, cluster=False)

    count = sum(name.upper().startswith("PX_") for name in table.names)
    momenta = interleaved(table, [f"P{axis}_{i}" for i in range(count) for axis in "XYZ"], 3)
    note = "The images are of the file's own jets, which have R = 0.8."
    return table.but(note).built(build, [momenta], images.COLUMNS)


def lhc_olympics(table: Table, pairs: bool = False) -> Table:
    """Whole events. The column after the particles, which black boxes lack, is the label."""
    *names, label = positional(3 * LHCO_PARTICLES + 1)
    particles = Column("", lambda values: unpadded(*values), [interleaved(table, names, 3)])
    table = table.but(label=label if table.has(label) else None, clusters=True, selects=pairs)
    if pairs:
        return table.built(dijets.event_features, [particles], dijets.FEATURES + dijets.COUNTS)
    return table.built(images.image_columns, [particles], images.COLUMNS)


def latent_dijets(table: Table) -> Table:
    names = [f"jet{jet}_z{i}" for jet in "12" for i in range(table.shape[1])]
    return table.renamed(positional(len(names)), names)


def lhc_olympics_pairs(table: Table) -> Table:
    names = [f"{name}j{jet}" for jet in "12" for name in dijets.JET_COLUMNS]
    jets = interleaved(table, names, len(dijets.JET_COLUMNS))
    table = table.but(batch=100_000)
    return table.built(lambda x: (slice(None), dijets.pair_features(x)), [jets], dijets.FEATURES)


def particle_prefix(table: Table) -> str | None:
    """Return what the names of a table's lists of particles start with, such as part_."""
    for found in filter(None, (re.fullmatch(PARTICLE, name) for name in table.names)):
        others = ("eta", "phi") if found[2].lower() == "pt" else ("py", "pz")
        if table.has(*(found[1] + n for n in others)) and table.first_values(found[0]).ndim > 1:
            return found[1]
    return None


def particle_lists(table: Table) -> Table:
    prefix = particle_prefix(table) or ""
    if not table.has(*(names := [prefix + name for name in ("pt", "eta", "phi")])):
        table = with_kinematics(table, prefix, [f"{prefix}p{axis}" for axis in "xyz"])
    particles = Column("", unpadded, table.require(names))
    return table.built(images.image_columns, [particles], images.COLUMNS, clusters=True)


def image_shape(table: Table) -> tuple[int, ...]:
    """Return the height and width of a table's images, or nothing if it holds none."""
    width = len(table.names.keys() - {"index", *table.meta})
    shape = table.shape or ((width,) if table.unnamed(width) else ())
    shape = np.shape(table.first_values(IMAGE)[0].tolist()) if table.has(IMAGE) else shape
    sides = tuple(side for side in shape if side > 1)
    if len(sides) == 1 and (side := math.isqrt(sides[0])) ** 2 == sides[0] >= 64:
        return side, side
    return sides if len(sides) == 2 and min(sides) > 4 else ()


def simulated_images(table: Table) -> Table:
    table = table.computed(IMAGE, lambda pixels: pixels.reshape(-1, PIXELS, PIXELS), IMAGE)
    return table.but(features=["mass", "pt"])


def stored_images(table: Table) -> Table:
    """Unless the file has them, a jet's mass and pT are those of its pixels, taken as particles."""
    shape, own = image_shape(table), list(filter(table.has, ("mass", "pt")))
    # An image of any size is taken to cover the same area as those that hepqml makes.
    width = images.PIXEL_WIDTH * PIXELS / max(shape)
    phi, eta = (np.indices(shape).reshape(2, -1) - (np.c_[[*shape]] - 1) / 2) * width
    directions = np.c_[np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)]

    def build(cells: Any, *known: Any) -> Any:
        pixels = np.asarray(cells, np.float32).reshape(-1, len(directions))
        if not (np.isfinite(pixels) & (pixels >= 0)).all():
            raise InputError("some pixels are negative, NaN or infinite, and so cannot be pT")
        passed = np.flatnonzero(pixels.any(axis=1))
        px, py, pz, energy = (pixels[passed] @ directions).T
        jets = {"mass": invariant_mass(px, py, pz, energy), "pt": np.hypot(px, py)}
        jets |= {name: as_numbers(x, name)[passed] for name, x in zip(own, known, strict=True)}
        return passed, {IMAGE: pixels[passed].reshape(-1, *shape)} | jets

    whole = table.find(IMAGE) or (ARRAY if table.shape else None)
    inputs = [whole or interleaved(table, positional(len(phi))), *table.require(own)]
    if "mass" not in own:
        table.notes.append(f"Each jet's mass is from its pixels, taken to be {width:.3g} wide.")
    meta = [name for name in table.meta if name.lower() not in own]
    return table.built(build, inputs, images.COLUMNS, batch=table.step(len(phi)), meta=meta)
