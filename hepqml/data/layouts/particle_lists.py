"""Jet images from tables whose rows are lists of particles, or of pixels."""

from collections.abc import Sequence

import awkward as ak
import numpy as np

from hepqml.data.events import PIXELS
from hepqml.data.layouts import images
from hepqml.data.table import IMAGE, Batch, Builder, Table, positional
from hepqml.data.values import as_numbers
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
        pt = np.hypot(px, py)
        particles = jagged(real, pt, np.arcsinh(pz / pt), np.arctan2(py, px))
        return images.image_columns(particles, cluster=False)

    builder = Builder(build, images.COLUMNS, STEP, names, selects=False)
    return table.built(builder, "The images are of the file's own jets, which have R = 0.8.")


def lhc_olympics(table: Table) -> Table:
    """Whole events. The column after the particles, which black boxes lack, is the label."""
    *names, label = positional(3 * LHCO_PARTICLES + 1)

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        pt, eta, phi = matrices(batch, names, 3)
        real = pt > 0
        return images.image_columns(jagged(real, pt[real], eta[real], phi[real]), cluster=True)

    builder = Builder(build, images.COLUMNS, STEP, names, selects=False, clusters=True)
    return table.built(builder, label=label if table.has(label) else None)


def named_lists(table: Table, prefix: str) -> Table:
    """Columns of lists, which are ragged or padded with a pT of zero."""
    names = {field: table.column(prefix + field).name for field in ("pt", "eta", "phi")}

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        lists = {field: ak.from_regular(ak.Array(batch[name])) for field, name in names.items()}
        if not all(ak.all(np.isfinite(values)) for values in lists.values()):
            raise InputError(NOT_FINITE)
        return images.image_columns(ak.zip(lists), cluster=True)

    inputs = list(names.values())
    return table.built(Builder(build, images.COLUMNS, STEP, inputs, selects=False, clusters=True))


def stored_images(table: Table) -> Table:
    """Unless the file has them, a jet's mass and pT are those of its pixels, taken as particles."""
    names = [table.column(IMAGE).name] if table.has(IMAGE) else positional(PIXELS**2)
    own = [name for name in ("mass", "pt") if table.has(name)]
    phi, eta = (np.indices((PIXELS, PIXELS)).reshape(2, -1) - PIXELS // 2) * images.PIXEL_WIDTH
    directions = np.c_[np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)]

    def build(batch: Batch) -> tuple[np.ndarray, Batch]:
        cells = (batch[n] if table.has(IMAGE) else as_numbers(batch[n], n) for n in names)
        columns = np.array([np.asarray(values) for values in cells], np.float32)
        pixels = np.moveaxis(columns, 0, 1).reshape(columns.shape[1], PIXELS**2)
        if not (np.isfinite(pixels) & (pixels >= 0)).all():
            raise InputError("some pixels are negative, NaN or infinite, and so cannot be pT")
        passed = np.flatnonzero(pixels.any(axis=1))
        jets = images.mass_and_pt(*(pixels[passed] @ directions).T)
        jets |= {name: as_numbers(table.column(name).of(batch), name)[passed] for name in own}
        return passed, {IMAGE: pixels[passed]} | jets

    inputs = [*names, *(table.column(name).name for name in own)]
    notes = [] if "mass" in own else ["Each jet's mass is computed from its pixels."]
    meta = {name: stored for name, stored in table.meta.items() if stored not in inputs}
    return table.built(
        Builder(build, images.COLUMNS, STEP, inputs, selects=False), *notes, meta=meta
    )
