"""Pseudo-experiments without a signal, which test whether the search's p-value is uniform."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

from hepqml._support.store import stored_map
from hepqml.resonance.search import ResonanceSearch


def drifting(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Quark and gluon jets, whose mixture, masses and multiplicities change with the mass."""
    mass = 1.5 + rng.weibull(1.3, size)
    gluon = rng.random(size) < 1.2 / mass
    jet_mass = np.sqrt(mass) * rng.gamma(2 + 1.5 * gluon + 0.3 * mass)
    count = rng.poisson((8 + 6 * gluon) * jet_mass**0.3 + 3 * mass)
    tau = expit(rng.normal(1 + gluon - 0.1 * jet_mass, 0.5 + 0.1 * mass))
    return pd.DataFrame({"mass": mass, "jet_mass": jet_mass, "count": count, "tau": tau})


def following(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Two jets above a threshold in pT. Their ΔR follows the mass, and has a kinematic edge."""
    pt, delta_eta = 300 * (1 + rng.pareto(6, size)), rng.triangular(0, 0, 4, size)
    delta_phi = np.pi - abs(rng.normal(0, 0.15, size))
    mass = pt * np.sqrt(2 * (np.cosh(delta_eta) - np.cos(delta_phi))) * rng.normal(1, 0.03, size)
    light, heavy = np.sort(pt * rng.lognormal(-2, 0.6, (2, size)), axis=0)
    delta_r = np.hypot(delta_eta, delta_phi)
    return pd.DataFrame({"mass": mass, "light": light, "heavy": heavy, "delta_r": delta_r})


def triggered(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """A turn-on that depends on the jet mass, and then a step where a prescale of 3 ends."""
    events = drifting(5 * size, rng)
    fires = events.mass + 0.015 * events.jet_mass + rng.logistic(0, 0.04, len(events)) > 1.9
    return events[fires & ((events.mass > 2.4) | (events.index % 3 == 0))][:size]


BACKGROUNDS: dict[str, Callable[[int, np.random.Generator], pd.DataFrame]] = {
    "features that drift": drifting,
    "ΔR that follows the mass": following,
    "trigger turn-on and step": triggered,
}


def one_p_value(point: tuple[str, int, int]) -> float:
    name, size, seed = point
    rng = np.random.default_rng([seed, size, len(name)])
    return ResonanceSearch("mass", random_state=rng).fit(BACKGROUNDS[name](size, rng)).p_value_


def calibration(n_experiments: int, size: int) -> pd.DataFrame:
    """For each background, how often the global p-value is missing, or below each level."""
    rows = []
    for name in BACKGROUNDS:
        p = np.array(stored_map(one_p_value, [(name, size, n) for n in range(n_experiments)]))
        rates = {f"p < {level}": np.mean(p < level) for level in (0.5, 0.2, 0.05, 0.01)}
        rows.append({"background": name, "no p-value": np.isnan(p).mean()} | rates)
        rows[-1]["smallest p"] = pd.Series(p).min()
    return pd.DataFrame(rows)
