"""Notebook 08's curves and fits (Fig. 9 of Schuhmacher et al.), and Huang et al.'s flow chart."""

from itertools import compress, product

import numpy as np
import pandas as pd

POINT = ["N", "n_features"]
NO_LAMBDA = "no λ reaches the target"
# Below these, g is much less than sqrt(N), and the classical and the quantum s than memorising.
THRESHOLDS = np.array([0.1, 0.5, 0.5])
BORDERLINE = 1.3  # a ratio within this factor of its threshold could have gone either way

ADVANTAGE, HARD = "potential quantum advantage", "likely hard to learn"
ENDS = ("classical keeps up", "classical learns it", ADVANTAGE)  # if g, s_C or s_Q is small


def closest(pairs: pd.DataFrame) -> pd.DataFrame:
    """Keep the classical kernel with the smallest g at each point. NaN counts as the largest."""
    keys = ["quantum", *POINT]
    return pairs.sort_values("g", kind="stable").drop_duplicates(keys).sort_values(keys)


def curves(own: pd.DataFrame, tuned: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return Fig. 9 with the paper's fits: a sqrt(N) + b for g, and a N + b for s.

    `own` and `tuned` are the rows of one quantum kernel and of the tuned RBF kernel.
    """
    name = own.kernel.iloc[0]
    pairs = pairs[pairs.quantum == name]
    quantities = {
        "g (tuned RBF)": (pairs.merge(tuned[[*POINT, "kernel"]]), "g", 0.5),
        "g (closest kernel)": (closest(pairs), "g", 0.5),
        "s (tuned RBF)": (tuned, "s", 1),
        f"s ({name})": (own, "s", 1),
    }
    tables = []
    for quantity, (table, column, power) in quantities.items():
        for _, points in table.groupby("n_features"):
            curve = points[[*POINT, "kernel"]].assign(quantity=quantity, value=points[column])
            known, (a, b, exponent) = curve.dropna(), (np.nan,) * 3
            if len(known) > 2:  # two points would leave no residual
                a, b = np.polyfit(known.N**power, known.value, 1)
                exponent = np.polyfit(np.log(known.N), np.log(known.value), 1)[0]
            curve = curve.assign(a=a, b=b, exponent=exponent, fit=a * curve.N**power + b)
            tables.append(curve.assign(residual=curve.value - curve.fit))
    return pd.concat(tables, ignore_index=True)


def fits(curves: pd.DataFrame) -> pd.DataFrame:
    """Return one row per curve. `exponent` is that of a free power law."""
    table = curves.assign(square=curves.residual**2).groupby(["quantity", "n_features"], sort=False)
    summary = table[["a", "b", "exponent", "square"]].mean()
    summary["rms residual"] = summary.pop("square") ** 0.5
    missed = curves[curves.value.isna()].groupby(["quantity", "n_features"]).N
    summary[f"{NO_LAMBDA} at N"] = missed.agg(lambda sizes: ", ".join(map(str, sizes)))
    return summary.reset_index().rename(columns={"n_features": "features"})


def verdicts(kernels: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Follow Huang et al.'s Fig. 1 at the largest N, for each quantum kernel and feature count."""
    N, rows = kernels.N.max(), []
    for pair in closest(pairs[pairs.N == N]).itertuples():
        here = kernels[(kernels.N == N) & (kernels.n_features == pair.n_features)]
        s = here.set_index("kernel").relative_s
        ratios = pair.g / np.sqrt(N), s[pairs.kernel.unique()].min(), s[pair.quantum]
        # The chart as it stands, and with each threshold moved either way.
        shifts = product((1, BORDERLINE, 1 / BORDERLINE), repeat=3)
        ends = [[*compress(ENDS, ratios < THRESHOLDS * shift), HARD][0] for shift in shifts]
        kernel = NO_LAMBDA if np.isnan(pair.g) else pair.kernel
        near = ", ".join(end for end in dict.fromkeys(ends) if end != ends[0]) or None
        rows.append((pair.quantum, pair.n_features, kernel, *ratios, ends[0], near))
    shown = ["g / √N", "classical s", "quantum s", "verdict", "nearly"]
    return pd.DataFrame(rows, columns=["kernel", "features", "closest kernel", *shown])


def room(chart: pd.DataFrame) -> str:
    """Say whether the chart leaves room for an advantage, even if a threshold moves."""
    reached = chart[chart.verdict == ADVANTAGE]
    if reached.nearly.isna().any():
        return "leaves room"
    near = len(reached) or chart.nearly.fillna("").str.contains(ADVANTAGE).any()
    return "finds no clear room" if near else "finds no room"
