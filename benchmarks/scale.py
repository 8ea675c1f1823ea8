"""Each estimator at a usual size and at ten times that, and scoring beside scikit-learn.

The shipped background is too small for this, so its events are drawn again and slightly scrambled.
"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.svm import SVC

import hepqml
from benchmarks.timing import heading, row, seconds
from hepqml.metrics import roc_auc
from hepqml.models.fitting import score
from hepqml.models.scrambling_detector import against_scrambled
from hepqml.preprocessing import to_angles

SM = hepqml.load_events("sm")
SIZES = (10_001, 100_000)  # both past the size of an exact SVM


def background(count: int, half: int = 0) -> pd.DataFrame:
    drawn = SM.features[SM.groups % 2 == half].sample(count, replace=True, random_state=0)
    return hepqml.scramble(drawn.reset_index(drop=True), 0.05, random_state=0)


def task(count: int, half: int = 0) -> tuple[np.ndarray, np.ndarray]:
    events = against_scrambled(hepqml.Events(background(count, half)), "medium", "physical", 0)
    return PIPELINE.transform(events.features), np.asarray(events.labels)


def measured(call: Callable[[], object]) -> str:
    """Its time, and the most memory that its arrays held."""
    tracemalloc.start()
    start = time.perf_counter()
    call()
    elapsed, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{elapsed:.2g} s, {peak / 1e6:,.0f} MB"


PIPELINE = to_angles(6).fit(against_scrambled(SM, "medium", "physical", 0).features)
MODELS: dict[str, tuple[Any, Callable[[int], tuple]]] = {
    "`QSVC`": (hepqml.QSVC(), task),
    "`VQC`": (hepqml.VQC(random_state=0), task),
    "`OneClassQSVM`": (hepqml.OneClassQSVM(), lambda n: (PIPELINE.transform(background(n)),)),
    "`ScramblingDetector`": (hepqml.ScramblingDetector(), lambda n: (background(n),)),
    "`AnomalyDetector`": (hepqml.AnomalyDetector(), lambda n: (background(n),)),
    "the same, quantum": (hepqml.AnomalyDetector(True), lambda n: (background(n),)),
}

if __name__ == "__main__":
    heading("model", "fit, 10,000 events", "fit, 100,000", "score, 100 events", "score, 100,000")
    for name, (model, make) in MODELS.items():
        model.fit(*make(300))
        small, large = map(make, SIZES)
        fits = [measured(partial(model.fit, *events)) for events in (small, large)]
        few = seconds(partial(score, model, large[0][:100]), tuple, 5)
        row(name, *fits, f"{1e3 * few:.1f} ms", measured(partial(score, model, large[0])))

    (X, y), (test, truth) = task(2000), task(10_000, half=1)
    quantum, classical = hepqml.QSVC().fit(X, y), SVC(gamma=0.5).fit(X, y)
    aucs = [roc_auc(truth, m.decision_function(test)) for m in (quantum, MODELS["`QSVC`"][0])]
    print(f"\nQSVC's AUC: {aucs[0]:.3f} from 2,000 events and {aucs[1]:.3f} from 100,000")
    million = np.tile(test, (100, 1))
    ours, theirs = (
        seconds(m.decision_function, lambda: (million,), n)
        for m, n in ((quantum, 3), (classical, 1))
    )
    print(f"It scores a million in {ours:.2f} s, {theirs / ours:.0f} times faster than the RBF SVC")
