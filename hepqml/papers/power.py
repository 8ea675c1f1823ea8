"""Notebook 08: how far quantum and classical kernels differ (Schuhmacher et al., Appendix F)."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from hepqml import metrics, study
from hepqml._support.store import stored_map
from hepqml.errors import InputError
from hepqml.metrics import Geometry, Spectrum, roc_auc
from hepqml.models.kernels import matrix
from hepqml.preprocessing import to_angles
from hepqml.splitting import split, unrelated

Kernels = dict[str, Callable[..., np.ndarray]]
REGULARIZATIONS = np.geomspace(1e-6, 1e4, 201)
PENALTIES = [1, 10, 100, 1e3, 1e4]  # the values of C in the control, whose labels have no noise


def scan(
    splits: Mapping[int, study.Splits],
    quantum: Kernels,
    classical: Kernels,
    counts: Sequence[int],
    g_tra: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table of kernels and one of pairs, for each size N and number of features."""
    if not classical:
        raise InputError("classical_gammas must hold at least one number")
    angles = {N: study.preprocess(s, 0, to_angles(max(counts))).training for N, s in splits.items()}
    classes = {N: each.tables(0).training.labels for N, each in splits.items()}

    def measure(point: tuple[int, int]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        (N, count), kernels, pairs, spectra = point, [], [], {}
        X, labels, where = angles[N][:, :count], classes[N], {"N": N, "n_features": count}
        for name, kernel in (quantum | classical).items():
            spectrum = Spectrum(gram := matrix(kernel, X, X))
            s, t = metrics.model_complexity(spectrum, labels, REGULARIZATIONS)
            row = {"kernel": name, "s": s, "t": t, "relative_s": relative_complexity(s, t, N)}
            row["alignment"] = metrics.target_alignment(gram, labels)
            kernels.append(where | row | {"dimension": metrics.effective_dimension(spectrum)})
            if name in quantum:
                spectra[name] = spectrum
            for rival in quantum if name in classical else ():
                found = separation(Geometry(spectra[rival], spectrum), g_tra)
                pairs.append(where | {"quantum": rival, "kernel": name} | found)
        return kernels, pairs

    found = stored_map(measure, product(splits, counts))
    kernels, pairs = (pd.DataFrame(chain(*rows)) for rows in zip(*found, strict=True))
    curves = (at_one_lambda(curve) for _, curve in kernels.groupby(["n_features", "kernel"]))
    return pd.concat(curves).sort_index(), pairs


def separation(geometry: Geometry, g_tra: float) -> dict[str, float]:
    """Return g at the lambda that gives this training error. Both are NaN if no lambda does."""
    penalty = geometry.regularization_for(g_tra)
    return {"lambda": penalty, "g": np.nan if np.isnan(penalty) else geometry.difference(penalty)}


def at_one_lambda(curve: pd.DataFrame) -> pd.DataFrame:
    """Take s and t at the lambda that minimises Huang et al.'s bound, sqrt(s / N) + sqrt(t / N).

    The bound is flat, so a lambda for each N would wander, and s with it. One serves all N.
    """
    s, t = (np.stack(curve[name].tolist()) for name in "st")
    best = np.argmin(curve.N.to_numpy() ** -0.5 @ (np.sqrt(s) + np.sqrt(t)))
    return curve.assign(s=s[:, best], t=t[:, best], **{"lambda": REGULARIZATIONS[best]})


def relative_complexity(s: np.ndarray, t: np.ndarray, N: int) -> float:
    """Return s at a training error of N / 2, over that of the identity matrix, which memorises.

    It is about 1 or more for random labels, and NaN if the kernel cannot fit the labels so well.
    """
    return float(np.interp(N / 2, t, s, left=np.nan) / (N * (1 - np.sqrt(0.5)) ** 2))


def row_sum_difference(K_quantum: np.ndarray, K_classical: Spectrum, penalty: float) -> float:
    """Return equation F1 with the largest absolute row sum in place of the spectral norm."""
    quantum = Spectrum(K_quantum)
    root = quantum.vectors * np.sqrt(quantum.values) @ quantum.vectors.T
    half = root @ K_classical.vectors * K_classical.filters(penalty)[0]
    return float(np.sqrt(np.linalg.norm(half @ half.T, np.inf)))


def control(
    angles: Any, groups: Any, quantum: Kernels, classical: Kernels, g_tra: float, seed: int
) -> pd.DataFrame:
    """Test each quantum kernel on labels that saturate its g against the closest classical kernel.

    Half of the events train. A fifth choose C and the classical kernel, and the rest test.
    """
    grams = {name: matrix(kernel, angles, angles) for name, kernel in (quantum | classical).items()}
    sets = split(groups, [len(groups) // 2, len(groups) // 5], np.random.default_rng(seed))
    training, validation, test = *sets, unrelated(groups, *sets)

    def against(name: str) -> list[tuple[float, str, str, np.ndarray]]:
        spectrum, rows = Spectrum(grams[name]), []
        for rival in quantum:
            penalty, g = separation(geometry := Geometry(grams[rival], spectrum), g_tra).values()
            rows += [] if np.isnan(g) else [(g, rival, name, geometry.saturating_targets(penalty))]
        return rows

    def best(names: Iterable[str], labels: np.ndarray) -> tuple[str, np.ndarray]:
        """Tune on the matrices at hand, which `study.evaluate` would compute again for each C."""
        tried = []
        for name, C in product(names, PENALTIES):
            K = grams[name][:, training]
            svc = SVC(kernel="precomputed", C=C).fit(K[training], labels[training])
            tried.append((name, svc.decision_function(K)))
        name, scores = max(tried, key=lambda t: roc_auc(labels[validation], t[1][validation]))
        return name, scores[test]

    found = pd.DataFrame(chain(*stored_map(against, classical)), columns=["g", "q", "c", "targets"])
    closest, rows = found.sort_values("g").drop_duplicates("q").sort_values("q"), []
    for g, name, nearest, targets in closest.itertuples(index=False):
        labels = targets > np.median(targets)
        (_, ours), (rival, theirs) = best([name], labels), best(classical, labels)
        aucs = (roc_auc(labels[test], scores) for scores in (ours, theirs))
        gain = metrics.paired_auc_difference(labels[test], ours, theirs, groups=groups[test])
        rows.append((name, nearest, g, rival, *aucs, *gain))
    columns = ["quantum kernel", "closest kernel", "g", "best classical kernel", "quantum AUC"]
    return pd.DataFrame(rows, columns=[*columns, "classical AUC", "difference", "low", "high"])
