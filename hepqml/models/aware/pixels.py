"""Jet images as a network sees them. Their overall scale is always divided out."""

from typing import Any

import numpy as np

from hepqml._support.jit import njit
from hepqml._support.validation import listed
from hepqml.data.events import PIXELS, JetImages
from hepqml.errors import InputError

SOFTEST = 0.002  # the share of a jet's pT at which the scale turns from linear to logarithmic


def checked_images(images: Any, what: str = "images") -> np.ndarray:
    try:
        values = np.asarray(images.images if isinstance(images, JetImages) else images, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} must be one array of numbers: {error}") from None
    if values.shape[1:] != (PIXELS, PIXELS):
        raise InputError(
            f"the {what} must have the shape (N, {PIXELS}, {PIXELS}), not {values.shape}"
        )
    if not len(values):
        raise InputError(f"the array of {what} is empty")
    low, high = values.min(axis=(1, 2)), values.max(axis=(1, 2))
    faults = {
        "have NaN or infinity": ~np.isfinite(low) | ~np.isfinite(high),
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
    """As Khosa et al. have them: 256 levels of the brightest pixel, and not turned."""
    return np.floor(images / images.max(axis=(1, 2), keepdims=True) * 255)[:, None] / 255


def aligned(images: np.ndarray) -> np.ndarray:
    """Turned and mirrored to one pose, as two channels: the pT's share, and its logarithm."""
    shares = _posed(images)
    return np.stack([4 * shares, np.log1p(shares / SOFTEST) / 2], axis=1)


@njit(cache=True, nogil=True)
def _posed(images: np.ndarray) -> np.ndarray:
    """The centroid in the middle, the principal axis along the columns, the heavier side first."""
    posed, middle = np.zeros_like(images), PIXELS // 2
    for image, out in zip(images, posed):  # noqa: B905 (Numba's zip has no `strict`)
        rows, columns = np.nonzero(image)
        shares = np.array([np.float64(image[rows[i], columns[i]]) for i in range(len(rows))])
        shares /= shares.sum()
        z = columns + 1j * rows
        z -= (shares * z).sum()
        z *= np.exp(-0.5j * np.angle((shares * z * z).sum()))
        x, y = z.real, z.imag
        x = middle + (x if (shares * x * np.abs(x)).sum() >= 0 else -x)
        y = middle + (y if (shares * y * np.abs(y)).sum() >= 0 else -y)
        for i in range(len(shares)):
            # A pixel's pT is shared among the four that it now overlaps.
            left, top = int(np.floor(x[i])), int(np.floor(y[i]))
            for column in range(max(left, 0), min(left + 2, PIXELS)):
                for row in range(max(top, 0), min(top + 2, PIXELS)):
                    out[row, column] += shares[i] * (1 - abs(x[i] - column)) * (1 - abs(y[i] - row))
    return posed
