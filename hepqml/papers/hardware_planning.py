"""Notebook 07: the emulated AUC against shots and QPU time, and the best that a budget can buy."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hepqml import study
from hepqml._support.store import stored_map
from hepqml.errors import InputError
from hepqml.hardware import mitigation
from hepqml.hardware.backends import fake_backend, is_real
from hepqml.hardware.cost import Timing
from hepqml.hardware.frontends import DeviceKernel, DeviceVQC
from hepqml.papers.hardware import reduced, svm_scores
from hepqml.preprocessing import to_angles
from hepqml.quantum.shots import sample_kernel, shot_counts
from hepqml.study.splits import derived_seed

JUDGED = 150  # events per class in each held-out set; more than the experiment itself would score
KEYS = ["model", "backend", "n_train", "shots"]


def kernel_scan(
    device: DeviceKernel, splits: Any, n_features: int, n_test: int, *grid: Sequence[Any]
) -> pd.DataFrame:
    """Scan backends, shots and sizes. The cost is that of one training and one test matrix."""
    (backends, shots, sizes), kernel, seed = grid, device.kernel, device.random_state or 0

    def point(at: tuple[str, int]) -> list[tuple[Any, ...]]:
        emulated, small, rows = DeviceKernel(kernel, at[0]), reduced(splits, at[1], JUDGED), []
        timing = Timing.on(fake_backend(at[0]), circuit := emulated.circuit(n_features))
        for number in range(len(small)):
            X, _, *held_out = study.preprocess(small, number, to_angles(n_features))
            events, training = np.vstack([X, *held_out]), small.tables(number).training
            try:
                expected = np.vstack([emulated.expected(X), emulated.expected(events[len(X) :], X)])
            except InputError:  # too many qubits to emulate
                return []
            for count in shots:
                # The draw takes a row at a time, so it is given the few long ones.
                K, aucs = expected.copy(order="F"), [np.nan] * 2
                sample_kernel(K.T, X, events, count, derived_seed(seed, count))
                with suppress(InputError):  # the diagonal is lost in the noise
                    mean = mitigation.survival(K.diagonal(), circuit.num_clbits, count).mean()
                    K = mitigation.mitigated(K, mean, mean, circuit.num_clbits)
                    gram = mitigation.repaired(K[: len(X)])
                    aucs = held_out_aucs(small, svm_scores(training, X, gram, K[len(X) :]))
                cost = timing.estimate(len(X) * (len(X) + 1 + 4 * n_test) // 2, count)
                rows.append(("QSVC", *at, count, cost.seconds, *aucs, cost.limit))
        return rows

    return scan(point, backends, sorted(set(sizes)), shots)


def vqc_scan(
    pipelines: Sequence[Any], splits: Any, backends: Sequence[str], shots: Sequence[int], seed: int
) -> pd.DataFrame:
    """A VQC is trained in simulation, so its cost is that of scoring the test events."""
    size, events = len(splits.training_sets[0]) // 2, (splits.validation, splits.test)

    def point(at: tuple[str, int]) -> list[tuple[Any, ...]]:
        (backend, number), rows, rng = at, [], np.random.default_rng((seed, at[1]))
        emulated = DeviceVQC(pipelines[number][-1], backend)
        angles = np.vstack([pipelines[number][:-1].transform(each.features) for each in events])
        timing = Timing.on(fake_backend(backend), emulated.circuit())
        try:
            zeros = (1 + emulated.expected(angles)[:, None]) / 2  # the probability of measuring 0
        except InputError:
            return []
        for count in shots:
            aucs = held_out_aucs(splits, shot_counts(zeros, count, rng)[:, 0])
            cost = timing.estimate(len(splits.test), count)
            rows.append(("VQC", backend, size, count, cost.seconds, *aucs, cost.limit))
        return rows

    return scan(point, backends, range(len(pipelines)), shots)


def held_out_aucs(splits: Any, scores: np.ndarray) -> list[float]:
    parts = np.split(scores, [len(splits.validation)])
    return list(map(study.auc, (splits.validation, splits.test), parts))


def scan(point: Any, backends: Sequence[str], others: Any, shots: Sequence[int]) -> pd.DataFrame:
    """Average over the training sets. A setting that fails for one of them is left out."""
    if not backends or any(map(is_real, backends)) or min(shots, default=0) < 1:
        raise InputError("the scan of shots is emulated: it takes fake backends, and shots above 0")
    rows = [row for each in stored_map(point, list(product(backends, others))) for row in each]
    runs = pd.DataFrame(rows, columns=[*KEYS, "seconds", "validation_auc", "auc", "limit"])
    table = runs.groupby(KEYS, sort=False, as_index=False).mean(skipna=False)
    return table.dropna().sort_values(["n_train", "shots"], kind="stable")


def best_within(table: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """For each model and backend, choose the affordable setting with the best validation AUC."""
    affordable = table[table.limit <= seconds].drop(columns="limit")
    best = affordable.groupby(["model", "backend"], sort=False).validation_auc.idxmax()
    names = {"n_train": "training events a class", "seconds": "QPU seconds", "auc": "AUC"}
    return affordable.loc[best].rename(columns=names | {"validation_auc": "validation AUC"})
