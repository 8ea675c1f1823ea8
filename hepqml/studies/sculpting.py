"""What a cut on a score does to the background's distribution of another variable."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.spatial.distance import jensenshannon

from hepqml.metrics.counting import tail_share

BINS = 20


def sculpting(
    values: np.ndarray, scores: Mapping[str, np.ndarray], weights: np.ndarray, rate: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The shapes before and after each model keeps this share, and how far they moved.

    That is the Jensen-Shannon distance, from 0 to 1. A random cut shows what chance gives.
    """
    known = np.isfinite(values)
    ends = np.quantile(values[known], [0.005, 0.995])
    edges = np.histogram_bin_edges(ends, BINS)
    cuts = {name: tail_share(s, s, weights) <= rate for name, s in scores.items()}
    cuts["random cut"] = np.random.default_rng(0).random(len(values)) < rate

    shapes = {}
    for name, kept in ({"no cut": known} | cuts).items():
        counts = np.histogram(
            np.clip(values[kept & known], *ends), edges, weights=weights[kept & known]
        )
        counted = np.maximum(counts[0], 0)
        shapes[name] = counted / (counted.sum() or np.nan)
    distances = [(name, jensenshannon(shapes["no cut"], shapes[name], base=2)) for name in cuts]
    del shapes["random cut"]
    bins = {"low": edges[:-1], "high": edges[1:]}
    tables = (
        pd.DataFrame({"model": name, "share": shape} | bins) for name, shape in shapes.items()
    )
    return pd.concat(tables), pd.DataFrame(distances, columns=["cut by", "distance from no cut"])
