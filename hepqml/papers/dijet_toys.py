"""Pseudo-experiments without a signal, which test whether the search's p-value is uniform."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from hepqml._support.store import stored_map
from hepqml.data.load import load_events
from hepqml.resonance.search import ResonanceSearch


def drifting(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """A power law in GeV. The features' scales, shapes and correlations change with the mass."""
    mass = 800 * (1 + rng.pareto(4.5, size))
    x, (first, second) = np.log(mass / 800), rng.normal(size=(2, size))
    jet_mass = 0.4 * mass**0.75 * np.exp((0.55 - 0.1 * np.tanh(x)) * first)
    width = np.exp(0.3 * (np.tanh(x - 0.3) * first + second) - 0.25 * x)
    tracks = rng.negative_binomial(12, 12 / (12 + 22 * width + 9 * x))
    features = {"jet_mass": jet_mass, "width": width, "tracks": tracks}
    return pd.DataFrame({"mass": mass, **features, "tau": rng.beta(4 + 2 * x, 3)})


def following(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Two central jets above a threshold in pT. Their ΔR follows the mass, up to a sharp edge."""
    pt = 500 + rng.gamma(0.9, 130, size)
    eta = 2.4 * (2 * rng.beta(2.5, 2.5, (2, size)) - 1)
    balance, delta_phi = rng.beta(12, 1.2, size), np.pi * rng.beta(25, 1, size)
    mass = pt * np.sqrt(2 * balance * (np.cosh(eta[0] - eta[1]) - np.cos(delta_phi)))
    light, heavy = np.sort(pt * rng.beta(1.8, 9, (2, size)), axis=0)
    features = {"light": light, "delta_m": heavy - light, "balance": balance}
    return pd.DataFrame({"mass": mass, **features, "delta_r": np.hypot(np.ptp(eta, 0), delta_phi)})


def turning_on(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """A trigger on the mass that turns on slowly, and earlier for heavy and unbalanced jets."""
    events = following(5 * size, rng)
    measured = events.eval("mass + 0.8 * light + 0.5 * delta_m - 300 * balance")
    return events[measured + rng.logistic(0, 35, len(events)) > 1200][:size]


def prescaled(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """Below a step in the mass, only a two-prong jet or one event in three passes the trigger."""
    events = drifting(4 * size, rng)
    return events[(events.mass > 1050) | (events.tau < 0.4) | (events.index % 3 == 0)][:size]


def simulated(size: int, rng: np.random.Generator) -> pd.DataFrame:
    """A random part of the shipped QCD dijets, with all their features. The parts overlap."""
    events = load_events("dijets_qcd").features.rename(columns={"mjj": "mass"})
    return events.sample(min(size, len(events)), random_state=rng)


BACKGROUNDS: dict[str, Callable[[int, np.random.Generator], pd.DataFrame]] = {
    "features that drift with the mass": drifting,
    "ΔR that follows the mass": following,
    "simulated QCD dijets, ten features": simulated,
    "a trigger's turn-on": turning_on,
    "a trigger's step": prescaled,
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
