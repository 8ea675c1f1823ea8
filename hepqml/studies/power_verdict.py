"""Notebook 08's curves and fits (Fig. 9 of Schuhmacher et al.), and Huang et al.'s flow chart."""

from itertools import compress, product

import numpy as np
import pandas as pd

from hepqml.studies.power import RBF
from hepqml.studies.verdicts import bullets

FIDELITY, PROJECTED = "fidelity", "projected"
G_TUNED, G_CLOSEST = "g (tuned RBF)", "g (closest kernel)"
S_CLASSICAL, S_QUANTUM = "s (tuned RBF)", "s (fidelity)"
POINT = ["N", "n_features"]
NO_LAMBDA = "no λ reaches the target"
# Below these, g is much less than sqrt(N), and the classical and the quantum s than memorising.
THRESHOLDS = np.array([0.1, 0.5, 0.5])
BORDERLINE = 1.3  # a ratio within this factor of its threshold could have gone either way

ADVANTAGE, HARD = "potential quantum advantage", "likely hard to learn"
ENDS = ("classical keeps up", "classical learns it", ADVANTAGE)  # if g, s_C or s_Q is small


def best_rows(table: pd.DataFrame, by: str, keys: list[str], lowest: bool = False) -> pd.DataFrame:
    ordered = table.sort_values(by, ascending=lowest, kind="stable")  # NaN goes last
    return ordered.drop_duplicates(keys).sort_values(keys)


def tuned_rbf(kernels: pd.DataFrame) -> pd.DataFrame:
    """One gamma for each width, so that a curve against N is that of one kernel."""
    rbf = kernels[kernels.kernel.str.startswith(RBF)]
    means = rbf.groupby(["n_features", "kernel"], as_index=False).validation_auc.mean()
    return rbf.merge(best_rows(means, "validation_auc", ["n_features"])[["n_features", "kernel"]])


def curves(kernels: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Fig. 9 for the fidelity kernel, with the paper's fits: a sqrt(N) + b for g, a N + b for s."""
    tuned, pairs = tuned_rbf(kernels), pairs[pairs.quantum == FIDELITY]
    quantities = {
        G_TUNED: (pairs.merge(tuned[[*POINT, "kernel"]]), "g", 0.5),
        G_CLOSEST: (best_rows(pairs, "g", POINT, lowest=True), "g", 0.5),
        S_CLASSICAL: (tuned, "s", 1),
        S_QUANTUM: (kernels[kernels.kernel == FIDELITY], "s", 1),
    }
    tables = []
    for quantity, (table, column, power) in quantities.items():
        for _, points in table.groupby("n_features"):
            curve = points[[*POINT, "kernel"]].assign(quantity=quantity, value=points[column])
            known, (a, b, exponent) = curve.dropna(), (np.nan,) * 3
            if len(known) > 2:  # two points would leave no residual
                a, b = np.polyfit(known.N**power, known.value, 1)
                exponent = np.polyfit(np.log(known.N), np.log(known.value), 1)[0]
            fit = a * curve.N**power + b
            tables.append(
                curve.assign(a=a, b=b, exponent=exponent, fit=fit, residual=curve.value - fit)
            )
    return pd.concat(tables, ignore_index=True)


def fits(curves: pd.DataFrame) -> pd.DataFrame:
    """One row per curve. `exponent` is that of a free power law, for comparison with the fit's."""
    table = curves.assign(square=curves.residual**2).groupby(["quantity", "n_features"], sort=False)
    summary = table[["a", "b", "exponent", "square"]].mean()
    summary["rms residual"] = summary.pop("square") ** 0.5
    missed = curves[curves.value.isna()].groupby(["quantity", "n_features"]).N
    summary[f"{NO_LAMBDA} at N"] = missed.agg(lambda sizes: ", ".join(map(str, sizes)))
    return summary.reset_index().rename(columns={"n_features": "features"})


def flow_chart(kernels: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Huang et al.'s Fig. 1 at the largest N, for each quantum kernel and width."""
    N, rows = kernels.N.max(), []
    closest = best_rows(pairs[pairs.N == N], "g", ["quantum", "n_features"], lowest=True)
    for pair in closest.itertuples():
        here = kernels[(kernels.N == N) & (kernels.n_features == pair.n_features)]
        s = here.set_index("kernel").relative_s
        ratios = pair.g / np.sqrt(N), s[pairs.kernel.unique()].min(), s[pair.quantum]
        # The chart as it stands, and with each threshold moved either way.
        shifts = product((1, BORDERLINE, 1 / BORDERLINE), repeat=3)
        ends = [[*compress(ENDS, ratios < THRESHOLDS * shift), HARD][0] for shift in shifts]
        kernel = NO_LAMBDA if np.isnan(pair.g) else pair.kernel
        near = ", ".join(end for end in dict.fromkeys(ends) if end != ends[0]) or None
        rows.append((pair.quantum, pair.n_features, kernel, *ratios, ends[0], near))
    shown = ["g / √N", "classical s", "quantum s"]
    return pd.DataFrame(
        rows, columns=["kernel", "features", "closest kernel", *shown, "verdict", "nearly"]
    )


def held_out(kernels: pd.DataFrame) -> pd.DataFrame:
    """At the largest N and width: the quantum kernels, and the best classical one on validation."""
    last = kernels[
        (kernels.N.max() == kernels.N) & (kernels.n_features == kernels.n_features.max())
    ]
    is_quantum = last.kernel.isin((FIDELITY, PROJECTED))
    table = pd.concat([last[is_quantum], best_rows(last[~is_quantum], "validation_auc", POINT)])
    return table[["kernel", "alignment", "dimension", *table.filter(regex="^AUC, ")]]


def conclusion(
    chart: pd.DataFrame, fitted: pd.DataFrame, aucs: pd.DataFrame, control: pd.DataFrame
) -> str:
    room = chart[chart.verdict == ADVANTAGE]
    if room.nearly.isna().any():
        headline = "leaves room for"
    elif len(room) or chart.nearly.fillna("").str.contains(ADVANTAGE).any():
        headline = "finds no clear room for"
    else:
        headline = "finds no room for"
    outcomes = ", ".join(
        f"*{verdict}* in {n}" for verdict, n in chart.verdict.value_counts().items()
    )
    lines = [
        f"**On the real labels the flow chart {headline} a quantum advantage.** Over "
        f"{len(chart)} pairs of a kernel and a width it ends at {outcomes}."
    ]
    column = aucs.filter(regex="^AUC, ").columns[0]
    fidelity, projected, classical = aucs[column]
    lines.append(
        f"**An SVC finds scrambled events** with AUC {fidelity:.3f} on the fidelity kernel, "
        f"{projected:.3f} on the projected one, and {classical:.3f} on the best classical one "
        f"({aucs.kernel.iloc[-1]}), at the largest size and width."
    )

    exponents = fitted.groupby("quantity").exponent.median()
    growth = (
        f"{exponents[q]:.2f} for {q}" for q in fitted.quantity.unique() if pd.notna(exponents[q])
    )
    if powers := ", ".join(growth):
        lines.append(
            "**Growth with N.** The paper finds a power of 0.5 for g and of 1 for s. The median "
            f"power here is {powers}."
        )
    for name, _, g, _, ours, theirs, gain, low, high in control.itertuples(index=False):
        wins = ours - max(theirs, 0.5) > gain - low  # it must beat chance too
        outcome = "wins" if wins else "loses" if high < 0 else "is not clearly ahead"
        lines.append(
            f"**On labels made to suit it, the {name} kernel {outcome}**: AUC {ours:.3f} against "
            f"{theirs:.3f} for the best classical kernel, with g = {g:.1f}."
        )
    if control.empty:
        lines.append(f"There is no positive control, for {NO_LAMBDA} with any classical kernel.")
    return bullets(lines)
