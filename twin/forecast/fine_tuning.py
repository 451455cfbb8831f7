"""Adapts a model to a cellar's own batches, and judges the result on batches that it has not seen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import torch
from scipy.stats import ttest_rel

from fermtwin.twin.errors import InputError
from fermtwin.twin.forecast.examples import Example, Record, make_example
from fermtwin.twin.forecast.losses import make_minibatch, predict
from fermtwin.twin.forecast.model import Model
from fermtwin.twin.forecast.network import SIZES
from fermtwin.twin.forecast.torch_layers import TorchLayers
from fermtwin.twin.forecast.training import fit
from fermtwin.twin.series.grid import SLOTS_PER_DAY

FEWEST_TUNING_BATCHES = 6
FEWEST_HELD_OUT = 3
TUNING_HELD_OUT_SHARE = 0.3
COPIES = 20  # of each batch at most, each hidden and blurred in its own way
MAX_COPIES_IN_ALL = 1_000  # bounds the time that training takes, though every batch is used once
TUNING_EPOCHS = 6
TUNING_LEARNING_RATE = 1.5e-3
MIN_GAIN = 0.02  # the share by which the mean error must fall
MAX_P_VALUE = 0.1  # lenient, since a cellar has few batches to hold out


@dataclass(frozen=True)
class FineTuned:
    """An adapted model, and its error in °P on each held-out batch before and after."""

    model: Model
    trained_on: int
    errors_before: list[float]
    errors_after: list[float]

    @property
    def better(self) -> bool:
        """Whether the model gained by a margin, and on enough of the batches that luck is an unlikely cause."""
        gained = np.mean(self.errors_after) < (1 - MIN_GAIN) * np.mean(self.errors_before)
        return bool(
            gained and ttest_rel(self.errors_after, self.errors_before, alternative="less").pvalue < MAX_P_VALUE
        )


def fine_tune(
    base: Model,
    records: Sequence[Record],
    rehearsal: Callable[[int], Sequence[Example]],
    seed: int,
    progress: Callable[[float], None],
) -> FineTuned:
    """Train a copy of `base` on the earlier records, and test it on the last ones.

    `rehearsal` makes as many simulated examples as there are real ones, so that the model keeps what this cellar has
    not yet shown it, such as a stall.
    """
    network = TorchLayers(SIZES)
    network.load(base.weights)
    usable = []
    for record in records:
        example = make_example(record)
        if example is None:
            continue
        error = _error_plato(network, example)
        if math.isfinite(error):
            usable.append((record, example, error))
    if len(usable) < FEWEST_TUNING_BATCHES:
        raise InputError(
            f"fine-tuning needs {FEWEST_TUNING_BATCHES} batches with gravities over a day or more, to hold some out "
            f"as a test, and these logs have {len(usable)}"
        )
    split = len(usable) - max(round(TUNING_HELD_OUT_SHARE * len(usable)), FEWEST_HELD_OUT)
    rng = np.random.default_rng(seed)
    own = [record for record, _, _ in usable[:split]]
    copies = islice(cycle(own), max(min(COPIES * len(own), MAX_COPIES_IN_ALL), len(own)))
    examples = [example for record in copies if (example := make_example(record, rng))]
    fit(network, [*examples, *rehearsal(len(examples))], TUNING_EPOCHS, TUNING_LEARNING_RATE, seed, progress)
    return FineTuned(
        Model(network.weights(), {"base": base.name, "own_batches": split, "seed": seed}),
        trained_on=split,
        errors_before=[error for _, _, error in usable[split:]],
        errors_after=[_error_plato(network, example) for _, example, _ in usable[split:]],
    )


@torch.no_grad()
def _error_plato(network: TorchLayers, example: Example) -> float:
    """Return gravity's mean error 12 h and a day ahead, until a day after the finish, or NaN if none was measured."""
    origins = example.origins[example.origins <= example.finish_slot + SLOTS_PER_DAY]
    if not len(origins):
        return math.nan
    batch = make_minibatch([example], origins[None], planned=np.zeros((1, len(origins)), bool))
    prediction = predict(network, batch)
    errors = [prediction.plato[:, -1, 1] - batch.plato[:, -1], prediction.outlook[:, 0, 1] - batch.outlook[:, 0]]
    return float(torch.cat(errors).abs().nanmean())
