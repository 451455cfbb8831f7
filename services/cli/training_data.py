"""Trains the forecaster for the `train` command, on batches from the simulators or from a user's own logs."""

from collections.abc import Sequence

import numpy as np

from fermtwin.services.progress import Advance
from fermtwin.simulators.records import training_records
from fermtwin.twin.forecast.examples import Example, Record, make_example
from fermtwin.twin.forecast.fine_tuning import FineTuned, fine_tune
from fermtwin.twin.forecast.model import Model
from fermtwin.twin.forecast.training import calibrate, fit, new_network
from fermtwin.twin.schema.batch_log import BatchLog

EPOCHS = 5
LEARNING_RATE = 6e-3
CALIBRATION_SHARE = 0.05  # This share of the examples is kept back, to calibrate the forecast's ranges.
SIMULATING_SHARE = 0.1  # Simulating takes about this share of the time, and training the rest.


def train_on_simulation(batches: int, seed: int, progress: Advance) -> Model:
    """Train a new forecaster on this many simulated batches."""
    examples = _simulated_examples(batches, seed, lambda share: progress(SIMULATING_SHARE * share))
    held_out = max(round(CALIBRATION_SHARE * len(examples)), 1)
    network = new_network(seed)
    fit(
        network,
        examples[held_out:],
        EPOCHS,
        LEARNING_RATE,
        seed,
        lambda share: progress((1 - SIMULATING_SHARE) * share),
    )
    calibrate(network, examples[:held_out])
    return Model(network.weights(), {"simulated_batches": batches, "seed": seed})


def train_on_logs(base: Model, logs: Sequence[BatchLog], seed: int, progress: Advance) -> FineTuned:
    """Fine-tune `base` on a cellar's logs, and compare the result with it on the latest of them."""
    records = [Record.of(log) for log in sorted(logs, key=lambda log: log.started.time)]
    return fine_tune(base, records, lambda count: _simulated_examples(count, seed, lambda share: None), seed, progress)


def _simulated_examples(batches: int, seed: int, progress: Advance) -> list[Example]:
    rng = np.random.default_rng(seed)
    examples = []
    for record in training_records(batches, seed):
        progress(1 / batches)
        if example := make_example(record, rng):
            examples.append(example)
    return examples
