"""Notebook 07: emulated AUC against shots and device time, and the best that a budget can buy."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from hepqml.errors import InputError
from hepqml.hardware import mitigation
from hepqml.hardware.backends import is_real
from hepqml.hardware.cost import Pace
from hepqml.hardware.frontends import DeviceKernel, DeviceVQC
from hepqml.studies.grid import run_grid
from hepqml.studies.hardware import KernelStudy, Variational, drawn
from hepqml.studies.inputs import auc_on
from hepqml.studies.supervised import Task

JUDGED = 150  # events a class in each held-out set; more than the experiment itself would score
KEYS = ["model", "backend", "n_train", "shots"]
COLUMNS = [*KEYS, "seconds", "validation_auc", "auc"]


def kernel_scan(
    study: KernelStudy, backends: Sequence[str], sizes: Sequence[int], shots: Sequence[int]
) -> pd.DataFrame:
    """The cost is that of one training matrix and one test matrix of the study's size."""
    trial, width = study.design.trial, study.width
    held = trial.validation, trial.tests["scrambled"]
    rows = [study.first(events, JUDGED) for events in held]

    def point(backend: str, size: int) -> pd.DataFrame:
        device, table = DeviceKernel(study.kernel, backend), []
        rng = np.random.default_rng((study.design.seed, size))
        for problem in study.problems(size):
            unseen = np.vstack([problem.validation[rows[0]], problem.test[rows[1]]])
            chances = [device.expected(X, problem.angles) for X in (problem.angles, unseen)]
            circuits = len(chances[0]) * (len(chances[0]) + 1 + 2 * len(study.test_rows)) // 2
            for count in shots:
                gram, test = (drawn(c, count, rng, symmetric=c is chances[0]) for c in chances)
                aucs = [np.nan] * 2
                with suppress(InputError):  # the diagonal is lost in the noise
                    mean = mitigation.survival(gram.diagonal(), width, count).mean()
                    gram, test = (mitigation.mitigated(K, mean, mean, width) for K in (gram, test))
                    scores = np.split(
                        problem.scores(mitigation.repaired(gram), test), [len(rows[0])]
                    )
                    aucs = [
                        auc_on(e.take(at), s) for e, at, s in zip(held, rows, scores, strict=True)
                    ]
                seconds = Pace.typical(2 * width).estimate(circuits, count).seconds
                table.append(("QSVC", backend, size, count, seconds, *aucs))
        return pd.DataFrame(table, columns=COLUMNS)

    return means(run_grid(point, only_fake(backends, shots), sorted(set(sizes))))


def variational_scan(
    trained: Sequence[Variational],
    task: Task,
    backends: Sequence[str],
    shots: Sequence[int],
    seed: int,
) -> pd.DataFrame:
    """A VQC trains in simulation, so its cost is that of scoring the test events."""
    held, size = (task.validation, task.test), len(task.samples[0]) // 2

    def point(backend: str, number: int) -> pd.DataFrame:
        model, validation, test, _ = trained[number]
        expected = DeviceVQC(model, backend).expected(np.vstack([validation, test]))
        rng, table = np.random.default_rng((seed, number)), []
        for count in shots:
            zeros = np.split(
                drawn((1 + expected) / 2, count, rng, symmetric=False), [len(validation)]
            )
            seconds = Pace.typical(test.shape[1]).estimate(len(test), count).seconds
            table.append(("VQC", backend, size, count, seconds, *map(auc_on, held, zeros)))
        return pd.DataFrame(table, columns=COLUMNS)

    return means(run_grid(point, only_fake(backends, shots), range(len(trained))))


def only_fake(backends: Sequence[str], shots: Sequence[int]) -> Sequence[str]:
    if not backends or any(map(is_real, backends)) or min(shots, default=0) < 1:
        raise InputError(
            "the scan of shots is emulated: give it fake backends, and shots from 1 up"
        )
    return backends


def means(runs: pd.DataFrame) -> pd.DataFrame:
    """Over the training sets. A setting that fails for one of them is left out."""
    table = runs.groupby(KEYS, sort=False, as_index=False).mean(skipna=False)
    return table.dropna().sort_values(["model", "n_train", "shots"], kind="stable")


def best_within(scan: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """For each model and backend, the affordable setting with the best validation AUC."""
    affordable = scan[scan.seconds <= seconds]
    best = affordable.groupby(["model", "backend"], sort=False).validation_auc.idxmax()
    names = {"n_train": "training events a class", "seconds": "QPU seconds", "auc": "AUC"}
    return affordable.loc[best].rename(columns=names | {"validation_auc": "validation AUC"})
