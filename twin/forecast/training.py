"""Fits the network to examples that the caller supplies, and calibrates its intervals on others."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.random import Generator

from fermtwin.twin.forecast.examples import Example
from fermtwin.twin.forecast.losses import Minibatch, loss, make_minibatch, predict
from fermtwin.twin.forecast.muon import Muon
from fermtwin.twin.forecast.network import HIDDEN, LAYERS, SIZES
from fermtwin.twin.forecast.torch_layers import TorchLayers

MINIBATCH = 32
ORIGINS = 40  # per example and pass
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # three times as fast
SIMULATED_COVERAGE = 0.93  # real tanks hold surprises that simulated ones lack, so 90 % needs a margin
PLANNED_SHARE = 0.5  # the other origins meet setpoint changes unannounced, as the service does
LENGTH_JITTER = (0.9, 1.1)  # so that minibatches differ from pass to pass
WARM_UP_SHARE = 0.02  # of the steps, over which the learning rate rises
MAX_GRADIENT_NORM = 1.0
MUON_MIN_SIDE = 32  # Muon suits only full matrices
ADAM_BETAS = (0.9, 0.98)


@torch.no_grad()
def new_network(seed: int) -> TorchLayers:
    """Return an untrained forecaster."""
    torch.manual_seed(seed)
    network = TorchLayers(SIZES)
    network.weight("style.weight").normal_(std=0.3)
    for layer in range(LAYERS):  # The forget and input gates start with memories of hours to days.
        bias = network.weight(f"encoder.bias_hh_l{layer}")
        bias[HIDDEN : 2 * HIDDEN] = torch.linspace(0, 4, HIDDEN)
        bias[:HIDDEN] = -torch.linspace(0, 2, HIDDEN)
    return network


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Round tiny floats to zero, since gradients that fade through weeks of steps would be slow to multiply."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def fit(
    network: TorchLayers,
    examples: Sequence[Example],
    epochs: int,
    learning_rate: float,
    seed: int,
    progress: Callable[[float], None] = lambda share: None,
) -> None:
    """Train the network in place, with a learning rate that warms up briefly and then decays linearly.

    `progress` is called with each share of the work as it is done.
    """
    torch.set_num_threads(1)  # The weights must not depend on the number of cores.
    rng = np.random.default_rng(seed)
    total = epochs * math.ceil(len(examples) / MINIBATCH)
    optimisers = _optimisers(network)
    step = 0
    for _ in range(epochs):
        for batch in _minibatches(examples, rng, PLANNED_SHARE):
            network.zero_grad()
            with torch.autocast("cpu", enabled=HAS_BFLOAT16):
                prediction = predict(network, batch)
            loss(prediction, batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            schedule = min((step + 1) / (WARM_UP_SHARE * total), 1 - step / total)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = learning_rate * schedule
                optimiser.step()
            step += 1
            progress(1 / total)


def _optimisers(network: TorchLayers) -> list[torch.optim.Optimizer]:
    """Return Muon for the large matrices and Adam for the rest, which beats the paper's Adam alone in the same time."""
    matrices = [weight for weight in network.parameters() if weight.dim() == 2 and min(weight.shape) >= MUON_MIN_SIDE]
    others = [weight for weight in network.parameters() if not any(weight is matrix for matrix in matrices)]
    return [
        Muon(matrices),
        torch.optim.Adam(others, betas=ADAM_BETAS),
    ]


@torch.no_grad()
def calibrate(network: TorchLayers, held_out: Sequence[Example]) -> None:
    """Scale each step's interval until it holds enough of the held-out truths (split conformal calibration)."""
    ratios: list[list[torch.Tensor]] = [[], [], []]
    for batch in _minibatches(held_out, np.random.default_rng(0), planned_share=0):
        prediction = predict(network, batch)
        for found, quantiles, truth in zip(ratios, prediction[:3], (batch.plato, batch.ph, batch.outlook), strict=True):
            low, median, high = quantiles.unbind(dim=-1)
            found.append(torch.maximum((median - truth) / (median - low), (truth - median) / (high - median)))
    for channel, found in enumerate(ratios):
        needed = torch.cat(found).nanquantile(SIMULATED_COVERAGE, dim=0)
        network.weight("widening")[channel, : len(needed), 0] *= needed.nan_to_num(1.0)


def _minibatches(examples: Sequence[Example], rng: Generator, planned_share: float) -> Iterator[Minibatch]:
    """Yield one pass over the examples. Those of like length go together, which wastes little on padding."""
    order = np.argsort([len(example.features) * rng.uniform(*LENGTH_JITTER) for example in examples])
    for start in rng.permutation(np.arange(0, len(examples), MINIBATCH)):
        chosen = [examples[index] for index in order[start : start + MINIBATCH]]
        origins = np.stack([rng.choice(example.origins, ORIGINS) for example in chosen])
        yield make_minibatch(chosen, origins, rng.random(origins.shape) < planned_share)
