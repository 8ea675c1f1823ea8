"""The resonance search's speed, or with --sensitivity what it finds (about 15 minutes)."""

import io
import sys
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
from pyBumpHunter import BumpHunter1D

import hepqml
from benchmarks.timing import heading, row, seconds
from hepqml.metrics import bump_hunt
from hepqml.papers import resonance

COLUMNS = ["mjj", *resonance.BENCHMARK_FEATURES]
N_INJECTIONS = 11


def benchmark(signal: str) -> resonance.Injection:
    load = partial(hepqml.load_events, columns=COLUMNS)
    return resonance.Injection(load("dijets_qcd"), load(f"dijets_{signal}"), "mjj")


def improvement(
    injection: resonance.Injection, model: object, amount: float, noise: int, seed: int
) -> float:
    """The significance improvement at 0.1% of the background, with `noise` useless features."""
    weak, _, test = injection.ideal_task(amount, seed)
    rng = np.random.default_rng(seed)
    X, unseen = (np.c_[e.features, rng.normal(size=(len(e), noise))] for e in (weak, test))
    scores = hepqml.study.score(hepqml.study.fit(model, X, weak.labels, random_state=seed), unseen)
    cut = np.quantile(scores[test.labels == 0], 0.999)
    return float(np.mean(scores[test.labels == 1] > cut) / 0.001**0.5)


def sensitivity() -> None:
    heading("signal", "measure", "S/√B", "lower quartile, median, upper quartile")
    for signal in ("two_prong", "three_prong"):
        injection, ours, seeds = benchmark(signal), hepqml.CWoLaClassifier(), range(N_INJECTIONS)
        gain = partial(improvement, injection)
        cases = {
            ("published trees", 1.6): [
                gain(resonance.published_trees(n), 1.6, 0, n) for n in seeds
            ],
            ("CWoLaClassifier", 1.6): [gain(ours, 1.6, 0, n) for n in seeds],
            ("with noise", 1.6): [gain(ours, 1.6, 10, n) for n in seeds],
            ("CWoLaClassifier", 0.65): [gain(ours, 0.65, 0, n) for n in seeds],
        }
        for amount in (1.3, 1.6, 2.2):
            runs = pd.concat(pd.DataFrame(injection.significances(amount, n, 0.75)) for n in seeds)
            cases |= {(name, amount): z for name, z in runs.groupby("search").significance}
        for case, values in cases.items():
            row(signal, *case, np.nanpercentile(values, [25, 50, 75]).round(1))


def peer_hunt(counts: np.ndarray, expected: np.ndarray) -> float:
    hunter = BumpHunter1D(width_min=2, width_max=6, npe=10_000, nworker=1, bins=np.arange(61))
    with redirect_stdout(io.StringIO()):
        hunter.bump_scan(counts, expected, is_hist=True)
    return float(hunter.global_Pval)


def speed() -> None:
    heading("work", "hepqml", "× the peer")
    rng, expected = np.random.default_rng(), 5000 * np.exp(-np.arange(60) / 8)

    def histogram() -> tuple:
        return rng.poisson(expected), expected

    ours = seconds(partial(bump_hunt, widths=range(2, 7)), histogram, 5)
    row(
        "bump hunt, 10,000 toys",
        f"{1e3 * ours:.0f} ms",
        round(seconds(peer_hunt, histogram, 2) / ours),
    )
    injection = benchmark("two_prong")
    weak = injection.ideal_task(1.6, 0)[0]
    ours = seconds(hepqml.CWoLaClassifier().fit, lambda: (weak.features, weak.labels), 3)
    peer = seconds(resonance.published_trees(0).fit, lambda: (weak.features, weak.labels), 1)
    row(f"classifier, {len(weak):,} events", f"{ours:.2f} s", round(peer / ours))
    events = injection.background.features
    for size in (100_000, 400_000):  # resampled and smeared, since copies would count once
        drawn = events.sample(size, replace=True) * rng.normal(1, 0.01, (size, len(COLUMNS)))
        whole = seconds(partial(hepqml.ResonanceSearch("mjj").fit, drawn), tuple, 1)
        row(f"search, {size:,} events", f"{whole:.1f} s", "")


if __name__ == "__main__":
    sensitivity() if "--sensitivity" in sys.argv else speed()
