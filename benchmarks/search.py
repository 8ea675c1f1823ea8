"""Pseudo-experiments for the search: false claims, withheld results, sensitivity and coverage.

    python benchmarks/search.py [EXPERIMENTS [SEED]]

Each experiment divides `sm` by its groups into 9,000 simulated events and 15,000 of data, changes
the data, and runs the whole search. The other 6,000 train the detector, anew after every 20
experiments. The default of 200 for each case takes about 17 minutes on one core.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import hepqml
from hepqml._support.tasks import in_parallel
from hepqml.metrics import excess_test
from hepqml.search import AnomalySearch

JET_SCALE = {"HT": "HT * 1.03", "METp": "METp * 1.03"}
PILE_UP = ["nChHad", "nNeuHad", "nPhoton"]
SCALED_TOGETHER = [
    ["HT", "allJetMass"],
    ["METp", "METo", "MT"],
    ["LepPt", "allMuPt", "allElePt", "allMuMass", "allEleMass", "MT"],
]
CATEGORIES = [
    "nJets == 0",
    "nJets >= 1",
    "nJets >= 2",
    "nJets >= 3",
    "bJets >= 1",
    "LepIsEle == 1",
    "nMu >= 2",
    "nEle >= 2",
    "abs(LepEta) > 1.5",
    "LepPt > 60",
    "MT > 100",
    "LepIsoNeu > 0",
    "nChHad > 280",
]


def reweighted(data, category, factor, rng):
    """Make a category more or less frequent, by removing events."""
    weights = np.where(data.eval(category), factor, 1)
    return data[rng.random(len(data)) * weights.max() < weights]


def mismodelled(data, kind, rng):
    """Return data with a mismodelling of this kind, and of a random size."""
    scale = 1 + rng.choice([-1, 1]) * rng.uniform(0.01, 0.25)
    if kind == "scale":
        choices = [[name] for name in data if data[name].nunique() > 100] + 2 * SCALED_TOGETHER
        return data.assign(**{c: data[c] * scale for c in choices[rng.integers(len(choices))]})
    if kind == "pile-up":
        counts = {c: np.floor(data[c] * scale + rng.random(len(data))) for c in PILE_UP}
        noise = 20 * max(scale - 1, 0) ** 0.5 * rng.normal(size=(2, len(data)))
        return data.assign(**counts, METp=data.METp + noise[0], METo=data.METo + noise[1])
    factor = rng.uniform(0.5, 0.95) if kind == "efficiency" else rng.uniform(1.1, 2.5)
    return reweighted(data, rng.choice(CATEGORIES), factor, rng)


def experiment(detector, pool, higgs, rng, n_toys=5000):
    """Yield each case's name, its search's result, and anything else that it measures."""
    groups = pool.groups
    simulated = rng.random(groups.max() + 1)[groups] < 3 / 8
    background, data = pool.take(simulated), pool.features[~simulated]
    signal = higgs.take(rng.permutation(len(higgs)))

    def searching(variations=None, uncertainty=0.1, events=background):
        search = AnomalySearch(detector, events, variations, uncertainty)
        return lambda data: search.test(data, n_toys=n_toys, random_state=rng)

    plain, bare, declared = searching(), searching(None, 0), searching({"jets": JET_SCALE})
    yield "no mismodelling", plain(data), {}
    yield "the same, no background uncertainty", bare(data), {}
    yield "the same, 1,000 events of data", bare(data.sample(1000, random_state=rng)), {}
    signs = rng.choice([1.0, -1.0], len(background), p=[0.85, 0.15])
    signed = replace(background, weights=signs)
    yield "the same, 15% negative weights", searching(None, 0, signed)(data), {}
    heavy = background.features.nJets.to_numpy() >= 2
    weights = np.where(heavy, 10.0 * (rng.random(len(heavy)) < 0.1), 1)
    uneven = replace(background, weights=weights).take(weights > 0)
    yield "the same, about 25 heavy events", searching(None, 0, uneven)(data), {}

    # With no other uncertainty, a declared one gets no help.
    shifted = data.assign(HT=data.HT * 1.1, METp=data.METp * 1.1)
    test = searching({"jets": {"HT": "HT * 1.1", "METp": "METp * 1.1"}}, 0)
    yield "declared: jet scale +10%", test(shifted), {}
    for category, factor in (("nJets >= 2", 1.5), ("HT > 250", 2)):
        test = searching({"rate": {"weight": f"1 + {factor - 1} * ({category})"}}, 0)
        yield f"declared: {category} × {factor}", test(reweighted(data, category, factor, rng)), {}

    for kind in ("scale", "efficiency", "rate", "pile-up"):
        yield f"undeclared: {kind}", plain(mismodelled(data, kind, rng)), {}

    both = pd.concat([data, signal.features[:300]])
    scores = map(detector.anomaly_score, (both, background))
    without = excess_test(*scores, None, background.groups, 2000).significance
    yield "300 Higgs events", declared(both), {"median Z, statistics only": without}
    for size, n_signal in ((len(data), 50), (1000, 10)):
        parts = data.sample(size, random_state=rng), signal.features[: rng.poisson(n_signal)]
        result = declared(pd.concat(parts).eval("HT = HT * 1.03\nMETp = METp * 1.03"))
        template = result.signal(signal.take(np.arange(1000, len(signal))))
        limit = result.likelihood.upper_limit(template, n_toys=500, random_state=rng)
        covers = not result.is_open or limit.observed >= n_signal
        yield f"limit on {n_signal} Higgs events", result, {"covered": float(covers)}


def batch(seed, count):
    sm, higgs, rng = (
        hepqml.load_events("sm"),
        hepqml.load_events("higgs"),
        np.random.default_rng(seed),
    )
    training = rng.random(sm.groups.max() + 1)[sm.groups] < 0.2
    detector = hepqml.AnomalyDetector(random_state=0).fit(sm.take(training))
    return [
        {"case": case, "p": result.p_value, "Z": result.significance, "explained": result.explained}
        | more
        for _ in range(count)
        for case, result, more in experiment(detector, sm.take(~training), higgs, rng)
    ]


def summary(rows):
    table = pd.DataFrame(rows)
    fractions = {"withheld": table.p.isna(), "p ≤ 0.05": table.p <= 0.05}
    table = table.assign(**fractions, **{f"{z}σ": z <= table.Z for z in (3, 5)})
    cases = table.drop(columns="p").rename(columns={"Z": "median Z"}).groupby("case", sort=False)
    return cases.agg({c: "median" if "median" in c else "mean" for c in cases.first()})


def heavy_events(rng, n_toys=8000):
    """Return `excess_test`'s p-value with no signal, for a random class of a few heavy events."""
    n_light, n_heavy, n_data = (10 ** rng.uniform([3.3, 0.7, 3.5], [4.3, 2.3, 4.7])).astype(int)
    fraction, shift, width = rng.uniform([0.01, 0, 1], [0.3, 2, 2])
    draw = rng.standard_normal if rng.random() < 0.5 else rng.standard_exponential
    background = np.r_[draw(n_light), shift + width * draw(n_heavy)]
    weights = np.repeat([(1 - fraction) / n_light, fraction / n_heavy], [n_light, n_heavy])
    data = np.where(rng.random(n_data) < fraction, shift + width * draw(n_data), draw(n_data))
    try:
        return excess_test(data, background, weights, None, n_toys, rng).p_value
    except hepqml.InputError:  # too few effective events
        return np.nan


if __name__ == "__main__":
    count, seed = map(int, sys.argv[1:] + ["200", "0"][len(sys.argv) - 1 :])
    tasks = [partial(batch, (seed, at), min(20, count - at)) for at in range(0, count, 20)]
    print(summary(row for rows in in_parallel(tasks) for row in rows).round(3).to_string())
    generator = np.random.default_rng(seed)
    p = pd.Series(heavy_events(generator) for _ in range(10 * count)).dropna()
    print(f"excess_test, {len(p)} experiments with a few heavy events:", end=" ")
    print(f"p ≤ 0.05 in {(p <= 0.05).mean():.1%}, and 3σ in {(p <= 0.00135).sum()}")
