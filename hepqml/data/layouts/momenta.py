"""The kinematics of particles, which are records with pt, eta, phi and perhaps mass."""

from typing import Any

import numpy as np

from hepqml.data.values import Lists, ak


def cartesian(particles: Lists, mass: Any = 0) -> Lists:
    """Return four-vectors. By default they are massless, as a calorimeter sees them."""
    pt, eta, phi = (ak.values_astype(particles[name], np.float64) for name in ("pt", "eta", "phi"))
    momentum = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta)}
    return ak.zip(momentum | {"E": np.hypot(pt * np.cosh(eta), mass)})


def total(momenta: Lists) -> list[np.ndarray]:
    """Return px, py, pz and the energy of the sum of each list of four-vectors."""
    return [ak.sum(part, axis=1).to_numpy() for part in ak.unzip(momenta)]


@np.errstate(divide="ignore", invalid="ignore")
def pseudorapidity(px: Any, py: Any, pz: Any) -> Any:
    return np.arcsinh(pz / np.hypot(px, py))


def invariant_mass(px: Any, py: Any, pz: Any, energy: Any) -> Any:
    return np.sqrt(np.maximum(energy**2 - px**2 - py**2 - pz**2, 0))


def wrapped(angle: Any) -> Any:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def delta_r(a: Lists, b: Lists) -> Lists:
    return np.hypot(a.eta - b.eta, wrapped(a.phi - b.phi))


def hardest_first(particles: Lists) -> Lists:
    return particles[ak.argsort(particles.pt, axis=1, ascending=False)]
