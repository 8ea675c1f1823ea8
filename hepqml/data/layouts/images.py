"""Jet images as in Khosa's talk: 25 x 25 pixels of summed pT around the leading jet."""

from typing import Any

import numpy as np
import pandas as pd

from hepqml.data.events import PIXELS
from hepqml.data.layouts.momenta import cartesian, invariant_mass, pseudorapidity, total, wrapped
from hepqml.data.table import IMAGE
from hepqml.data.values import Lists, ak

PIXEL_WIDTH = 0.087
JET_RADIUS = 1.0
COLUMNS = ("mass", "pt", IMAGE)


def anti_kt(momenta: Lists) -> Any:
    """Cluster each event's four-vectors with anti-kt and R = 1."""
    import fastjet

    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, JET_RADIUS)
    return fastjet.ClusterSequence(momenta, definition)


def leading_jet(particles: Lists) -> Lists:
    """The constituents of each event's hardest jet. Particles have pt, eta and phi."""
    clusters = anti_kt(cartesian(particles))
    jets = clusters.inclusive_jets()
    hardest = ak.argmax(jets.px**2 + jets.py**2, axis=1, keepdims=True)
    return particles[ak.flatten(clusters.constituent_index()[hardest], axis=2)]


def jet_images(constituents: Lists) -> tuple[np.ndarray, pd.DataFrame]:
    """One image per list of constituents (rows are phi, columns eta), and its jet's mass and pT."""
    px, py, pz, energy = total(cartesian(constituents))
    jet = np.repeat(np.arange(len(constituents)), ak.num(constituents).to_numpy())
    pt, eta, phi = (ak.flatten(constituents[name]).to_numpy() for name in ("pt", "eta", "phi"))
    dphi, deta = wrapped(phi - np.arctan2(py, px)[jet]), eta - pseudorapidity(px, py, pz)[jet]
    row, column = (np.floor(d / PIXEL_WIDTH + PIXELS / 2).astype(int) for d in (dphi, deta))
    inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < PIXELS)
    pixel = (jet * PIXELS + row) * PIXELS + column
    images = np.bincount(pixel[inside], pt[inside], minlength=len(constituents) * PIXELS**2)
    jets = pd.DataFrame({"mass": invariant_mass(px, py, pz, energy), "pt": np.hypot(px, py)})
    return images.astype(np.float32).reshape(-1, PIXELS, PIXELS), jets


def image_columns(particles: Lists, cluster: bool = True) -> tuple[np.ndarray, Any]:
    """Which events have any particle, and their `COLUMNS`. Unless clustered, each is one jet."""
    particles = particles[particles.pt > 0]
    passed = np.flatnonzero(ak.num(particles).to_numpy())
    if not len(passed):
        return passed, dict.fromkeys(COLUMNS, np.empty(0))
    pixels, jets = jet_images(leading_jet(particles[passed]) if cluster else particles[passed])
    return passed, {IMAGE: pixels, **jets}
