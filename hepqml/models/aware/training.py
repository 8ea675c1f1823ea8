"""Algorithm 1 of Khosa's talk: a prior run on l1, then a run on l1 + lambda l2."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, log_softmax
from torch.optim.adam import adam
from tqdm import trange

from hepqml._support.store import Entry
from hepqml._support.threads import openmp_threads, thread_count
from hepqml.errors import InputError
from hepqml.models.aware.networks import Dropout, Recipe, initialise

HISTORY = ("epoch", "l1", "l2", "accuracy", "validation_l1", "validation_accuracy")
BLOCK = 256  # events that are scored at once; more would not fit the processor's cache
ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}


class Examples(NamedTuple):
    inputs: np.ndarray
    weights: np.ndarray
    target: np.ndarray | None = None  # anomalies have none


class State(NamedTuple):
    """A network after some epochs, with all that is needed to train it further."""

    arrays: list[np.ndarray]  # the parameters, then Adam's two moments and step counts for each
    history: list[list[float]]


def classification_loss(
    logits: torch.Tensor, target: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Return l1, the cross-entropy, for weights whose mean over all the events is 1."""
    return (weights * cross_entropy(logits, target, reduction="none")).mean()


def awareness_loss(logits: torch.Tensor) -> torch.Tensor:
    """Return l2, the cross-entropy against the uniform distribution."""
    return -log_softmax(logits, dim=1).mean()


@contextmanager
def running_on(device: str | None) -> Iterator[torch.device]:
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {device!r} cannot be used: {error}") from None
    if chosen.type == "cuda":  # cuDNN's fastest sums have no fixed order
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
    with openmp_threads(min(torch.get_num_threads(), thread_count())):
        yield chosen


def placed(values: np.ndarray, device: torch.device) -> torch.Tensor:
    tensor = torch.as_tensor(values, dtype=torch.float32, device=device)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


@torch.no_grad()
def logits_of(network: nn.Module, inputs: np.ndarray, device: torch.device) -> torch.Tensor:
    blocks = np.split(inputs, range(BLOCK, len(inputs), BLOCK))
    network.eval()
    return torch.cat([network(placed(block, device)) for block in blocks]).cpu()


@torch.no_grad()
def _adam_step(parameters: list[Any], moments: list[Any], rate: float) -> None:
    """Use torch's functional Adam, since its class first imports a compiler, for seconds."""
    first, second, steps = moments
    gradients = [parameter.grad for parameter in parameters]
    options: dict[str, Any] = ADAM | {"fused": True, "amsgrad": False, "maximize": False}
    adam(parameters, gradients, first, second, [], steps, lr=float(rate), **options)


@dataclass(frozen=True)
class Training:
    recipe: Recipe
    prior_epochs: int
    awareness: float
    anomaly_share: float
    normal: Examples
    anomalies: Examples | None
    validation: Examples | None
    seed: int

    def run(
        self, network: nn.Module, device: torch.device, checkpoint: Entry, prior: State | None
    ) -> tuple[np.ndarray, State | None]:
        """Train the network, and return a row of HISTORY per epoch and the prior run's last state.

        Each epoch is seeded by its number. So a run that goes on from a checkpoint, or from a
        `prior` run, repeats the draws of one that was never interrupted.
        """
        initialise(network, torch.Generator().manual_seed(self.seed))
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        parameters = list(network.parameters())
        moments = [[torch.zeros_like(p) for p in parameters] for _ in range(2)]
        moments.append([torch.zeros((), device=device) for _ in parameters])
        live = [tensor.detach() for tensor in chain(parameters, *moments)]
        state, prior = checkpoint.load() or (prior, prior)
        history = list(state.history) if state else []
        for tensor, array in zip(live, state.arrays if state else (), strict=False):
            tensor.copy_(torch.tensor(array))

        normal, last = self.normal, self.prior_epochs + self.recipe.epochs
        tensors = (
            placed(normal.inputs, device),
            torch.tensor(normal.target, device=device),
            placed(normal.weights / normal.weights.mean(), device),
            placed(self.anomalies.inputs if self.anomalies else normal.inputs[:0], device),
        )
        done = len(history)
        for epoch in trange(done, last, initial=done, total=last, delay=3, leave=False):
            losses = self._epoch(network, moments, epoch, *tensors)
            if not math.isfinite(losses[0]):
                raise InputError("the training diverged; lower learning_rate")
            history.append([epoch + 1, *losses, *self._validate(network, device)])
            state = State([tensor.cpu().numpy().copy() for tensor in live], list(history))
            prior = state if epoch < self.prior_epochs else prior
            checkpoint.save((state, prior))
        checkpoint.delete()
        return np.array(history), prior

    def _epoch(
        self, network: nn.Module, moments: list[Any], epoch: int, *tensors: torch.Tensor
    ) -> list[float]:
        inputs, target, weights, anomalies = tensors
        rng, device = np.random.default_rng((self.seed, epoch)), inputs.device
        generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
        for layer in network.train().modules():
            if isinstance(layer, Dropout):
                layer.generator = generator

        n_steps = math.ceil(len(inputs) / self.recipe.batch_size)
        batches = torch.tensor(rng.permutation(len(inputs)), device=device).tensor_split(n_steps)
        drawn = torch.tensor(self._draw_anomalies(epoch, n_steps, rng), device=device)
        sums, parameters = torch.zeros(3, device=device), list(network.parameters())
        for step, (rows, others) in enumerate(zip(batches, drawn, strict=True)):
            logits = network(torch.cat([inputs[rows], anomalies[others]]))
            l1 = classification_loss(logits[: len(rows)], target[rows], weights[rows])
            l2 = awareness_loss(logits[len(rows) :])  # NaN if there are none
            network.zero_grad()
            (l1 + self.awareness * l2 if len(others) else l1).backward()
            _adam_step(parameters, moments, self._rate(epoch + (step + 0.5) / n_steps))
            right = weights[rows] * (logits[: len(rows)].argmax(dim=1) == target[rows])
            sums += len(rows) * torch.stack([l1, l2, right.mean()]).detach()
        return list((sums / len(inputs)).tolist())

    def _draw_anomalies(self, epoch: int, n_steps: int, rng: np.random.Generator) -> np.ndarray:
        """Draw the anomalies of each step, with chances in proportion to their weights."""
        if self.anomalies is None or epoch < self.prior_epochs:
            return np.empty((n_steps, 0), int)
        per_step = math.ceil(self.anomaly_share * len(self.normal.inputs) / n_steps)
        chances = self.anomalies.weights / self.anomalies.weights.sum()
        return rng.choice(len(chances), (n_steps, per_step), p=chances)

    def _rate(self, epochs: float) -> float:
        prior, recipe = self.prior_epochs, self.recipe
        done = epochs / prior if epochs < prior else (epochs - prior) / recipe.epochs
        return recipe.learning_rate * (min(done / 0.1, (1 - done) / 0.9) if recipe.anneal else 1)

    def _validate(self, network: nn.Module, device: torch.device) -> list[float]:
        if self.validation is None:
            return [math.nan] * 2
        inputs, weights, target = self.validation
        logits, scaled = logits_of(network, inputs, device), weights / weights.mean()
        loss = classification_loss(logits, torch.tensor(target), torch.tensor(scaled))
        return [float(loss), float(np.mean(scaled * (logits.argmax(dim=1).numpy() == target)))]
