"""How often the 95% interval of `paired_auc_difference` holds the true difference."""

import numpy as np
from scipy.special import ndtr

from hepqml.metrics import paired_auc_difference

DISTANCES = (1.2, 0.8)


def coverage(
    n_sets: int,
    scatter: float,
    per_class: int = 200,
    copies: int = 1,
    weight_spread: float = 0.0,
    overlap: float = 0.0,
    experiments: int = 2000,
) -> float:
    """Each model's scores are Gaussian, with the classes d apart, so its AUC is Phi(d / sqrt 2).

    Each training set draws its own d, with the standard deviation `scatter`. The fraction
    `overlap` of that variance is common to the sets.
    """
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(2 * per_class), copies)
    truth = np.subtract(*ndtr(np.array(DISTANCES) / np.sqrt(2 + scatter**2)))
    labels, covered = groups % 2, 0
    for _ in range(experiments):
        scatters = overlap**0.5 * rng.normal(size=(2, 1, 1))
        scatters = scatter * (scatters + (1 - overlap) ** 0.5 * rng.normal(size=(2, n_sets, 1)))
        first, second = (
            labels * (d + own) + rng.normal(size=2 * per_class)[groups]
            for d, own in zip(DISTANCES, scatters, strict=True)
        )
        weights = rng.lognormal(0, weight_spread, len(labels))
        _, low, high = paired_auc_difference(
            labels, first, second, weights, groups, overlap=overlap
        )
        covered += low < truth < high
    return covered / experiments


if __name__ == "__main__":
    for n_sets in (2, 3, 5):
        found = ", ".join(f"{coverage(n_sets, s):.1%}" for s in (0, 0.1, 0.3, 1))
        print(f"{n_sets} training sets, scatter of 0, 0.1, 0.3 and 1: {found}")
    print(
        f"5 training sets that overlap by half, scatter of 0.3: {coverage(5, 0.3, overlap=0.5):.1%}"
    )
    for options in ({}, {"per_class": 10}, {"copies": 4}, {"weight_spread": 1}):
        print(f"1 training set, {options}: {coverage(1, 0, **options):.1%}")
