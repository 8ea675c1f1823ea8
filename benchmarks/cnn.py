"""The default CNN beside a plain torch loop on the reference network, on the same jets."""

import time

import numpy as np
import torch
from torch import nn

import hepqml
from benchmarks.timing import heading, row
from hepqml.metrics import roc_auc
from hepqml.models.aware import networks, pixels

PER_CLASS, TRAINING, EPOCHS = 6000, 4200, 20


def plain_loop(X: np.ndarray, y: np.ndarray, test: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the seconds of training, and the test jets' scores."""
    torch.manual_seed(0)
    layers = networks.reference((1, *X.shape[1:]), 2)
    network = nn.Sequential(*(nn.Dropout(x.rate) if hasattr(x, "rate") else x for x in layers))
    optimiser, start = torch.optim.Adam(network.parameters()), time.perf_counter()
    inputs, target = torch.tensor(pixels.grey_levels(X)), torch.tensor(y)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(X)).split(100):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), target[rows]).backward()
            optimiser.step()
    elapsed = time.perf_counter() - start
    with torch.no_grad():
        outputs = network.eval()(torch.tensor(pixels.grey_levels(test))).softmax(1)
    return elapsed, outputs[:, 1].numpy()


if __name__ == "__main__":
    qcd, top, w = (
        hepqml.load_jet_images(f"jets_{name}", max_events=PER_CLASS, random_state=1).images
        for name in ("qcd", "top", "w")
    )
    X, test = (
        np.concatenate([qcd[at], top[at]]) for at in (slice(TRAINING), slice(TRAINING, None))
    )
    y, truth = (np.repeat([0, 1], len(images) // 2) for images in (X, test))
    theirs, scores = plain_loop(X, y, test)
    heading("training", "seconds", "test AUC", "× the plain loop")
    row(
        "a plain loop on the reference network",
        f"{theirs:.0f}",
        f"{roc_auc(truth, scores):.3f}",
        "",
    )
    hepqml.AnomalyAwareCNN(0, epochs=1).fit(X[::100], y[::100])
    for awareness in (0, 0.5):
        model, start = hepqml.AnomalyAwareCNN(awareness, 0, device="cpu"), time.perf_counter()
        model.fit(X, y, anomalies=w)
        ours, auc = time.perf_counter() - start, roc_auc(truth, model.predict_proba(test)[:, 1])
        row(f"`AnomalyAwareCNN({awareness})`", f"{ours:.1f}", f"{auc:.3f}", round(theirs / ours))
