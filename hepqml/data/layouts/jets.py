"""Jet images and dijet features, from tables whose rows are lists of particles or of pixels."""

from collections.abc import Callable, Sequence
from functools import partial

import awkward as ak
import numpy as np

from hepqml.data.events import PIXELS
from hepqml.data.layouts import bookkeeping, dijets, image_shape, images, particle_prefix
from hepqml.data.layouts.particles import pseudorapidity, with_kinematics
from hepqml.data.table import ARRAY, IMAGE, ROW, Batch, Builder, Table, positional
from hepqml.data.values import as_lists, as_numbers
from hepqml.errors import InputError

STEP = 2000  # events a batch
LHCO_PARTICLES = 700
NOT_FINITE = "some particles have NaN or infinite momenta; pad them with zeros"


def matrices(batch: Batch, names: Sequence[str], per_particle: int) -> list[np.ndarray]:
    """One (events, particles) array for each quantity, from interleaved columns."""
    values = np.array([as_numbers(batch[name], name) for name in names])
    if not np.isfinite(values).all():
        raise InputError(NOT_FINITE)
    return [values[i::per_particle].T for i in range(per_particle)]


def jagged(real: np.ndarray, pt: np.ndarray, eta: np.ndarray, phi: np.ndarray) -> ak.Array:
    return ak.unflatten(ak.zip({"pt": pt, "eta": eta, "phi": phi}), real.sum(axis=1))


def top_tagging(table: Table) -> Table:
    count = sum(name.upper().startswith("PX_") for name in table.names)
    names = [table.column(f"P{axis}_{i}").name for i in range(count) for axis in "XYZ"]

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        momenta = matrices(batch, names, 3)
        real = (momenta[0] != 0) | (momenta[1] != 0)
        px, py, pz = (values[real].astype(float) for values in momenta)
        particles = jagged(real, np.hypot(px, py), pseudorapidity(px, py, pz), np.arctan2(py, px))
        return images.image_columns(particles, cluster=False)

    builder = Builder(build, images.COLUMNS, STEP, names, selects=False)
    return table.built(builder, "The images are of the file's own jets, which have R = 0.8.")


def lhc_olympics(
    table: Table, make: Callable[[ak.Array], tuple[np.ndarray, Batch]], outputs: Sequence[str]
) -> Table:
    """Whole events. The column after the particles, which black boxes lack, is the label."""
    *names, label = positional(3 * LHCO_PARTICLES + 1)

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        pt, eta, phi = matrices(batch, names, 3)
        real = pt > 0
        return make(jagged(real, pt[real], eta[real], phi[real]))

    builder = Builder(build, outputs, STEP, names, selects=IMAGE not in outputs, clusters=True)
    return table.built(builder, label=label if table.has(label) else None)


def lhc_olympics_images(table: Table) -> Table:
    return lhc_olympics(table, partial(images.image_columns, cluster=True), images.COLUMNS)


def lhc_olympics_dijets(table: Table) -> Table:
    return lhc_olympics(table, dijets.event_features, dijets.FEATURES + dijets.COUNTS)


def lhc_olympics_pairs(table: Table) -> Table:
    names = [table.column(f"{name}j{jet}").name for jet in "12" for name in dijets.JET_COLUMNS]

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        jets = matrices(batch, names, len(dijets.JET_COLUMNS))
        pairs = dijets.pair_features(dict(zip(dijets.JET_COLUMNS, jets, strict=True)))
        return np.arange(len(batch[ROW])), pairs

    return table.built(Builder(build, dijets.FEATURES, 50 * STEP, names, selects=False))


def particle_lists(table: Table) -> Table:
    """Columns of lists, which are ragged or padded with a pT of zero or NaN."""
    prefix, meta = particle_prefix(table) or "", dict(table.meta) or bookkeeping(table)
    if not table.has(f"{prefix}pt", f"{prefix}eta", f"{prefix}phi"):
        momentum = [table.column(f"{prefix}p{axis}").name for axis in "xyz"]
        table = with_kinematics(table, prefix, momentum)
    names = {field: table.column(prefix + field).name for field in ("pt", "eta", "phi")}

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        lists = {field: ak.from_regular(as_lists(batch[n], n)) for field, n in names.items()}
        filled = {f: ak.fill_none(ak.fill_none(v, [], 0), np.nan) for f, v in lists.items()}
        particles = ak.zip(filled)[filled["pt"] > 0]
        if not ak.all(np.isfinite(particles.pt + particles.eta + particles.phi)):
            raise InputError(NOT_FINITE)
        return images.image_columns(particles, cluster=True)

    builder = Builder(build, images.COLUMNS, STEP, [*names.values()], selects=False, clusters=True)
    return table.built(builder, meta=meta)


def stored_images(table: Table) -> Table:
    """Unless the file has them, a jet's mass and pT are those of its pixels, taken as particles."""
    shape = image_shape(table)
    whole = table.column(IMAGE).name if table.has(IMAGE) else ARRAY if table.shape else None
    names = [whole] if whole else positional(shape[0] * shape[1])
    own = [table.column(name).name for name in ("mass", "pt") if table.has(name)]
    # An image of any size is taken to cover the same area as those that hepqml makes.
    width = images.PIXEL_WIDTH * PIXELS / max(shape)
    phi, eta = (np.indices(shape).reshape(2, -1) - (np.c_[[*shape]] - 1) / 2) * width
    directions = np.c_[np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)]

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        cells = batch[whole] if whole else np.transpose([as_numbers(batch[n], n) for n in names])
        cells = cells.tolist() if getattr(cells, "dtype", None) == np.dtype(object) else cells
        pixels = np.asarray(cells, np.float32).reshape(len(batch[ROW]), -1)
        if not (np.isfinite(pixels) & (pixels >= 0)).all():
            raise InputError("some pixels are negative, NaN or infinite, and so cannot be pT")
        passed = np.flatnonzero(pixels.any(axis=1))
        jets = images.mass_and_pt(*(pixels[passed] @ directions).T)
        jets |= {name.lower(): as_numbers(batch[name], name)[passed] for name in own}
        return passed, {IMAGE: pixels[passed].reshape(-1, *shape)} | jets

    note = f"Each jet's mass is computed from its pixels, taken to be {width:.3g} wide."
    meta = {name: stored for name, stored in table.meta.items() if stored not in own}
    builder = Builder(build, images.COLUMNS, table.step(len(directions)), names + own, False)
    return table.built(builder, *[note] * (not table.has("mass")), meta=meta)
