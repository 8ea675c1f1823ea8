"""Jet images as a network sees them. Their overall scale is always divided out."""

from typing import Any

import numpy as np

from hepqml._support.jit import njit
from hepqml._support.validation import listed, unmasked
from hepqml.data.events import JetImages
from hepqml.errors import InputError

SOFTEST = 0.002  # the fraction of a jet's pT at which the scale turns from linear to logarithmic
SMALLEST = 9  # the pixels along a side that the convolutions need; a smaller image is padded


def checked_images(
    images: Any, what: str = "images", shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """Return the images as float32. `shape` is that of the training images, if there were any."""
    images = images.images if isinstance(images, JetImages) else images
    try:
        values = np.asarray(unmasked(images), np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} must be one array of numbers: {error}") from None
    if values.ndim != 3 or 0 in values.shape[1:]:
        raise InputError(f"the {what} must have the shape (N, rows, columns), not {values.shape}")
    if shape and values.shape[1:] != tuple(shape):
        sizes = (" × ".join(map(str, each)) for each in (values.shape[1:], shape))
        raise InputError(
            "the {} have {} pixels, but the training images have {}".format(what, *sizes)
        )
    if not len(values):
        raise InputError(f"the array of {what} is empty")
    low, high = values.min(axis=(1, 2)), values.max(axis=(1, 2))
    faults = {
        "have a masked pixel, NaN or infinity": ~np.isfinite(low) | ~np.isfinite(high),
        "have negative pixels, which cannot be pT": low < 0,
        "are empty": high == 0,
    }
    for fault, wrong in faults.items():
        if wrong.any():
            raise InputError(
                f"{wrong.sum():,} of {len(values):,} {what} {fault}: "
                f"number {listed(np.flatnonzero(wrong))}"
            )
    return np.ascontiguousarray(values)


def grey_levels(images: np.ndarray) -> np.ndarray:
    """Scale each image to 256 levels of its brightest pixel, as Khosa et al. do."""
    levels = np.floor(images / images.max(axis=(1, 2), keepdims=True) * 255) / 255
    padding = [(0, max(SMALLEST - side, 0)) for side in images.shape[1:]]
    return np.pad(levels, [(0, 0), *padding])[:, None]


def aligned(images: np.ndarray) -> np.ndarray:
    """Centre, rotate and mirror each jet, so that all have the same orientation.

    The result is square, with two channels: each pixel's fraction of the pT, and its logarithm.
    The channels lie last in memory, where torch's convolutions want them.
    """
    side = max(*images.shape[1:], SMALLEST)
    channels = np.zeros((len(images), side, side, 2), np.float32)
    _align(images, channels)
    return channels.transpose(0, 3, 1, 2)


@njit
def _align(images: np.ndarray, channels: np.ndarray) -> None:
    """Put the centroid in the middle, and the principal axis and its heavier end to the right."""
    side = channels.shape[1]
    middle = side // 2
    for image, out in zip(images, channels):  # noqa: B905 (Numba's zip has no `strict`)
        rows, columns = np.nonzero(image)
        fractions = np.array([np.float64(image[rows[i], columns[i]]) for i in range(len(rows))])
        fractions /= fractions.sum()
        z = columns + 1j * rows
        z -= (fractions * z).sum()
        z *= np.exp(-0.5j * np.angle((fractions * z * z).sum()))
        x, y = z.real, z.imag
        x = middle + (x if (fractions * x * np.abs(x)).sum() >= 0 else -x)
        y = middle + (y if (fractions * y * np.abs(y)).sum() >= 0 else -y)
        for i in range(len(fractions)):
            # A pixel's pT is shared among the four that it now overlaps.
            left, top = int(np.floor(x[i])), int(np.floor(y[i]))
            for column in range(max(left, 0), min(left + 2, side)):
                for row in range(max(top, 0), min(top + 2, side)):
                    overlap = (1 - abs(x[i] - column)) * (1 - abs(y[i] - row))
                    out[row, column, 0] += fractions[i] * overlap
        for row in range(side):
            for column in range(side):
                fraction = out[row, column, 0]
                if fraction > 0:
                    out[row, column, 0] = 4 * fraction
                    out[row, column, 1] = np.log1p(fraction / SOFTEST) / 2
