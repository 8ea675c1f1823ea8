"""What the benchmarks share."""

import time
from collections.abc import Callable

import numpy as np


def seconds(call: Callable[..., object], fresh: Callable[[], tuple], repeats: int) -> float:
    """The best of several calls, each on new arguments that are made outside the timing."""
    times = []
    for _ in range(repeats):
        arguments, start = fresh(), time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def angles(events: int, qubits: int) -> np.ndarray:
    return np.random.default_rng().uniform(-np.pi, np.pi, (events, qubits))


def row(*cells: object) -> None:
    texts = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def heading(*names: str) -> None:
    """Of a Markdown table, as docs/speed.md has them."""
    row(*names)
    print("|---" * len(names) + "|")
