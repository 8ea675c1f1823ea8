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
    """Return the background's shape after a cut on each score, and how far the cut moved it.

    Parameters
    ----------
    values : array
        The variable, such as a mass, for each background event.
    scores : dict
        By model name, the scores of the same events.
    weights : array
        The events' weights.
    rate : float
        The fraction of the background that each cut keeps.

    Returns
    -------
    shapes : DataFrame
        Normalised histograms. An outer bin that also holds far values has an infinite edge.
    distances : DataFrame
        Jensen-Shannon distances, from 0 to 1. A random cut shows what chance alone gives.
    """
    known = np.isfinite(values)
    ends = np.quantile(values[known], [0.005, 0.995])
    edges = np.histogram_bin_edges(ends, BINS)
    cuts = {name: tail_share(s, s, weights) <= rate for name, s in scores.items()}
    cuts["random cut"] = np.random.default_rng(0).random(len(values)) < rate

    shapes = {}
    for name, kept in ({"no cut": known} | cuts).items():
        rows = kept & known
        counts = np.histogram(np.clip(values[rows], *ends), edges, weights=weights[rows])[0]
        counted = np.maximum(counts, 0)
        shapes[name] = counted / (counted.sum() or np.nan)
    distances = [(name, jensenshannon(shapes["no cut"], shapes[name], base=2)) for name in cuts]
    del shapes["random cut"]
    beyond = [values[known].min() < ends[0], values[known].max() > ends[1]]
    edges[[0, -1]] = np.where(beyond, [-np.inf, np.inf], edges[[0, -1]])
    bins = {"low": edges[:-1], "high": edges[1:]}
    tables = (
        pd.DataFrame({"model": name, "share": shape} | bins) for name, shape in shapes.items()
    )
    return pd.concat(tables), pd.DataFrame(distances, columns=["cut by", "distance from no cut"])
