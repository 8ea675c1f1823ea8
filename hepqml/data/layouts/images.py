"""Jet images as in Khosa's talk: 25 x 25 pixels of summed pT around the leading jet."""

from typing import Any

import awkward as ak
import numpy as np
import pandas as pd

from hepqml.data.events import PIXELS
from hepqml.data.table import IMAGE, Batch

PIXEL_WIDTH = 0.087
JET_RADIUS = 1.0
COLUMNS = ("mass", "pt", IMAGE)


def anti_kt(momenta: ak.Array) -> Any:
    """Cluster each event's four-vectors with anti-kt and R = 1."""
    import fastjet

    fastjet._swig.ClusterSequence.set_fastjet_banner_stream(None)
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, JET_RADIUS)
    return fastjet.ClusterSequence(momenta, definition)


def leading_jet(particles: ak.Array) -> ak.Array:
    """The constituents of each event's hardest jet. Particles have pt, eta and phi."""
    clusters = anti_kt(cartesian(particles))
    jets = clusters.inclusive_jets()
    hardest = ak.argmax(jets.px**2 + jets.py**2, axis=1, keepdims=True)
    return particles[ak.flatten(clusters.constituent_index()[hardest], axis=2)]


def cartesian(particles: ak.Array) -> ak.Array:
    """Four-vectors of particles taken as massless, as a calorimeter sees them."""
    pt, eta, phi = (ak.values_astype(particles[name], np.float64) for name in ("pt", "eta", "phi"))
    momentum = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta)}
    return ak.zip(momentum | {"E": pt * np.cosh(eta)})


def mass_and_pt(px: np.ndarray, py: np.ndarray, pz: np.ndarray, energy: np.ndarray) -> Batch:
    pt = np.hypot(px, py)
    return {"mass": np.sqrt(np.maximum(energy**2 - pt**2 - pz**2, 0)), "pt": pt}


def jet_images(constituents: ak.Array) -> tuple[np.ndarray, pd.DataFrame]:
    """One image per list of constituents (rows are phi, columns eta), and its jet's mass and pT."""
    momenta = cartesian(constituents)
    px, py, pz, energy = (ak.sum(momenta[name], axis=1).to_numpy() for name in momenta.fields)
    jets = mass_and_pt(px, py, pz, energy)

    jet = np.repeat(np.arange(len(constituents)), ak.num(constituents).to_numpy())
    pt, eta, phi = (ak.flatten(constituents[name]).to_numpy() for name in ("pt", "eta", "phi"))
    dphi = (phi - np.arctan2(py, px)[jet] + np.pi) % (2 * np.pi) - np.pi
    deta = eta - np.arcsinh(pz[jet] / jets["pt"][jet])
    row, column = (np.floor(d / PIXEL_WIDTH + PIXELS / 2).astype(int) for d in (dphi, deta))
    inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < PIXELS)
    pixel = (jet * PIXELS + row) * PIXELS + column
    images = np.bincount(pixel[inside], pt[inside], minlength=len(constituents) * PIXELS**2)
    shaped = images.astype(np.float32).reshape(-1, PIXELS, PIXELS)
    return shaped, pd.DataFrame(jets)


def image_columns(particles: ak.Array, cluster: bool) -> tuple[np.ndarray, Batch]:
    """Which events have any particle, and their `COLUMNS`. Unless clustered, each is one jet."""
    particles = particles[particles.pt > 0]
    passed = np.flatnonzero(ak.num(particles).to_numpy())
    if not len(passed):
        return passed, {name: np.empty(0) for name in COLUMNS}
    pixels, jets = jet_images(leading_jet(particles[passed]) if cluster else particles[passed])
    return passed, {IMAGE: pixels} | {name: jets[name].to_numpy() for name in jets}
