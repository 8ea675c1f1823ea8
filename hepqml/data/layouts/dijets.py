"""The features of a pair of large jets, as in the LHC Olympics' studies (arXiv:2109.00546)."""

import numpy as np

from hepqml.data.layouts import images
from hepqml.data.layouts.momenta import cartesian, invariant_mass, pseudorapidity, total, wrapped
from hepqml.data.values import Lists, ak

MIN_LEADING_PT = 1200.0  # GeV
# Jet 1 is the lighter of the two hardest jets, and jet 2 the heavier.
FEATURES = ("mjj", "m1", "delta_m", "tau21_1", "tau21_2", "tau32_1", "tau32_2", "delta_r")
COUNTS = ("n_constituents_1", "n_constituents_2")
JET_COLUMNS = ("px", "py", "pz", "m", "tau1", "tau2", "tau3")


def pair_features(jets: np.ndarray) -> dict[str, np.ndarray]:
    """Return `FEATURES`, from an array of shape (`JET_COLUMNS`, events, 2).

    If the jets' numbers of constituents follow those columns, return `COUNTS` too.
    """
    order = np.argsort(jets[JET_COLUMNS.index("m")], axis=1, kind="stable")
    px, py, pz, mass, *taus = np.take_along_axis(jets, order[None], 2).astype(float).swapaxes(1, 2)
    energy = np.sqrt(px**2 + py**2 + pz**2 + mass**2)
    mjj = invariant_mass(*(part.sum(axis=0) for part in (px, py, pz, energy)))
    eta, phi = pseudorapidity(px, py, pz), np.arctan2(py, px)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A jet of N or fewer particles has tau_N = 0, and its ratio is taken as 0.
        tau21, tau32 = (np.where(taus[n] > 0, taus[n + 1] / taus[n], 0.0) for n in (0, 1))
    delta_r = np.hypot(eta[0] - eta[1], wrapped(phi[0] - phi[1]))
    values = (mjj, mass[0], mass[1] - mass[0], *tau21, *tau32, delta_r)
    counts = np.reshape(taus[3:], (-1, len(mjj)))
    return dict(zip(FEATURES + COUNTS, [*values, *counts], strict=False))


def event_features(particles: Lists) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Which events have two jets and pass the trigger, and their `FEATURES` and `COUNTS`.

    Particles have pt, eta and phi. N-subjettiness has beta = 1 and one-pass kt axes.
    """
    momenta = cartesian(particles)
    clusters = images.anti_kt(momenta)
    found = clusters.inclusive_jets()
    pt = np.hypot(found.px, found.py)
    passed = np.flatnonzero((ak.num(pt) >= 2) & ak.any(pt > MIN_LEADING_PT, axis=1))
    if not len(passed):
        return passed, {name: np.empty(0) for name in FEATURES + COUNTS}
    members = clusters.constituent_index()[ak.argsort(-pt)[:, :2]][passed]
    counts = ak.num(members, axis=2).to_numpy()
    inside = ak.unflatten(ak.flatten(momenta[passed][ak.flatten(members, axis=2)]), counts.ravel())
    px, py, pz, energy = total(inside)
    taus = images.anti_kt(inside).njettiness(njets=[1, 2, 3], R0=1.0)
    jets = [px, py, pz, invariant_mass(px, py, pz, energy), *taus.to_numpy().T, counts.ravel()]
    return passed, pair_features(np.reshape(jets, (len(jets), -1, 2)))
