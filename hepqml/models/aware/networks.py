"""The networks. They draw on a generator of their own, never on torch's global one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

Shape = tuple[int, ...]  # of one event's inputs: (channels, rows, columns), or (features,)


class Dropout(nn.Module):
    generator: torch.Generator | None = None

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return x
        kept = torch.empty_like(x).uniform_(generator=self.generator) >= self.rate
        return x * kept / (1 - self.rate)


def lean(shape: Shape, n_classes: int) -> list[nn.Module]:
    """A small network for aligned images, which need little convolution."""
    channels, rows, columns = shape
    n_outputs = 32 * ((rows - 5) // 4) * ((columns - 5) // 4)
    return [
        *(nn.Conv2d(channels, 16, 5, stride=2), nn.SiLU()),
        *(nn.Conv2d(16, 32, 3, stride=2), nn.Flatten(), nn.SiLU()),  # faster in this order
        *(nn.Linear(n_outputs, 64), nn.SiLU(), nn.Linear(64, n_classes)),
    ]


def reference(shape: Shape, n_classes: int) -> list[nn.Module]:
    """The network of Khosa et al.'s later study of top and QCD jets (arXiv:2203.03669)."""
    channels, rows, columns = shape
    n_outputs = 40 * ((rows - 4) // 4) * ((columns - 4) // 4)
    return [
        *(nn.Conv2d(channels, 30, 3), nn.ReLU(), nn.Conv2d(30, 30, 3), nn.ReLU()),
        *(nn.MaxPool2d(2), Dropout(0.25)),
        *(nn.Conv2d(30, 40, 3, padding=1), nn.ReLU(), nn.Conv2d(40, 40, 3, padding=1), nn.ReLU()),
        *(nn.MaxPool2d(2), Dropout(0.3), nn.Flatten()),
        *(nn.Linear(n_outputs, 300), nn.ReLU(), nn.Linear(300, n_classes)),
    ]


def dense(shape: Shape, n_classes: int) -> list[nn.Module]:
    hidden = [nn.Linear(shape[0], 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU()]
    return [*hidden, nn.Linear(64, n_classes)]


class Recipe(NamedTuple):
    """A network, and how it is best trained."""

    layers: Callable[[Shape, int], list[nn.Module]]
    epochs: int  # of each of the two runs
    batch_size: int
    learning_rate: float
    anneal: bool  # the rate rises quickly and then falls to zero, in each run

    def build(self, shape: Shape, n_classes: int) -> nn.Module:
        """Return the network, with its weights still to be set."""
        with torch.device("meta"):
            network = nn.Sequential(*self.layers(shape, n_classes))
        return network.to_empty(device="cpu")


RECIPES = {
    "lean": Recipe(lean, 4, 128, 0.01, anneal=True),
    "reference": Recipe(reference, 10, 100, 0.001, anneal=False),
    "dense": Recipe(dense, 8, 128, 0.006, anneal=True),
}


def initialise(network: nn.Module, generator: torch.Generator) -> None:
    for parameter in network.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter, generator=generator)
        else:
            nn.init.zeros_(parameter)
