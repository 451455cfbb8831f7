"""Turns a batch's log into a training example for the forecaster. Every label comes from the log itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation, median_filter

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.paths import FINISH_WITHIN_PLATO
from fermtwin.twin.forecast.features import Context, make_inputs
from fermtwin.twin.profiles.styles import Family, family_of
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.series.grid import (
    CHANNELS,
    PH,
    PLATO,
    SETPOINT,
    SLOT_H,
    SLOTS_PER_DAY,
    TEMP,
    Series,
    grid_of,
    slot_of,
)
from fermtwin.twin.series.outliers import clean, frozen

MAX_EXAMPLE_SLOTS = 1_400

BY_HAND_SHARE = 0.1  # a log with gravities in fewer of its slots was sampled by hand
BY_HAND_WEIGHT = 0.35  # its errors are larger, and would drown the others
SAMPLE_VALID_H = 3.0  # either side of it

# Forecasts start from every gravity, and at intervals through a gap after one.
MAX_ORIGIN_AGE_SLOTS = 2 * SLOTS_PER_DAY
SENSOR_ORIGIN_STRIDE = 4
BY_HAND_ORIGIN_STRIDE = SLOTS_PER_DAY

# A log has settled if it goes on well after the finish, and its last level is that of a day or two before.
SMOOTHING_SLOTS = 13
FINAL_WINDOW = slice(-24, None)
EARLIER_WINDOW = slice(-96, -60)
SETTLED_AFTER_SLOTS = 72
SETTLED_WITHIN_PLATO = 0.15
# A cold crash is both cold, and well below the first three days.
EXAMPLE_CRASH_BELOW_C = 10
CRASH_DROP_C = 4

# Augmentation imitates what real cellars lack. Each share is of the examples.
CHANNEL_DROPOUT = {PH: 0.3, SETPOINT: 0.75, TEMP: 0.05}
NOISY_SHARE = 0.1
MAX_NOISE = np.array([0.2, 1.0])  # the paper's ±0.2 °P and ±1 °C, at three sigma
FAMILY_KNOWN_SHARE = 0.4
OG_KNOWN_SHARE = 0.4
OG_ERROR_PLATO = 0.15
LATE_SENSOR_SHARE = 0.04  # the batch was announced, and its sensor came later
LATE_START_SHARE = 0.12  # the twin met the batch part of the way through
WHOLE_TAIL_SHARE = 0.08  # a flat tail teaches little, but the state must stay sound through one
TAIL_DAYS = (1, 3)  # that the others keep after the finish


@dataclass(frozen=True)
class Record:
    """One batch to learn from. Forecasts are scored against `truth`, where more is known than was `seen`."""

    seen: Series
    truth: Series | None = None
    family: Family | None = None
    og_plato: float | None = None

    @classmethod
    def of(cls, log: BatchLog) -> Self:
        started = log.started
        return cls(log.arrays(), None, family_of(started.style, started.product), started.og_plato)


@dataclass(frozen=True)
class Example:
    """One batch as the network's inputs and the labels that it is scored on."""

    features: NDArray[np.float16]
    anchors: NDArray[np.float32]
    style: int
    origins: NDArray[np.intp]  # slots worth forecasting from
    truth: NDArray[np.float32]  # (slots, CHANNELS) around each slot's closing hour; may run past the features
    has_ph: NDArray[np.bool_]
    final_plato: float  # NaN unless the log settles
    finish_slot: float  # where it does not, the finish is no earlier than this
    ends_from_slot: float  # earlier origins could not know of the cold crash that ended the batch early
    weight: float


def make_example(record: Record, rng: Generator | None = None) -> Example | None:
    """Return a batch's training example, or None if there is nothing to learn from.

    With `rng`, parts of the log are hidden and blurred as they are in real cellars.
    """
    series = record.truth or record.seen
    if len(record.seen["plato"][0]) < 2:
        return None
    slots = min(slot_of(series["plato"][0].max()) + 1, MAX_EXAMPLE_SLOTS)
    grid = grid_of(record.seen, CHANNELS, slots)
    truth = grid_of(series, CHANNELS, slots, SLOT_H / 2)
    if np.isfinite(truth[:, PLATO]).sum() < 2:
        return None
    _spread_samples(truth[:, PLATO])
    final_plato, finish_slot, ends_from_slot = _ending(truth)
    context = Context(record.family, record.og_plato)
    skipped = 0
    length = slots
    if rng is not None:
        context, skipped = _augment(rng, grid, context, finish_slot)
        if rng.random() >= WHOLE_TAIL_SHARE:
            length = min(slots, int(finish_slot + rng.uniform(*TAIL_DAYS) * SLOTS_PER_DAY))
    grid = clean(grid[skipped:length], frozen(grid[skipped:length]))
    measured = np.isfinite(grid)
    by_hand = not len(grid) or measured[:, PLATO].mean() < BY_HAND_SHARE
    origins = _origins(measured[:, PLATO], BY_HAND_ORIGIN_STRIDE if by_hand else SENSOR_ORIGIN_STRIDE)
    if not len(origins):
        return None
    inputs = make_inputs(grid[: origins[-1] + 1], context)
    return Example(
        features=inputs.features.astype(np.float16),
        anchors=inputs.anchors.astype(np.float32),
        style=context.style,
        origins=origins,
        truth=truth[skipped:].astype(np.float32),
        has_ph=np.maximum.accumulate(measured[:, PH]),
        final_plato=final_plato,
        finish_slot=finish_slot - skipped,
        ends_from_slot=ends_from_slot - skipped,
        weight=BY_HAND_WEIGHT if by_hand else 1.0,
    )


def _origins(has_gravity: NDArray[np.bool_], stride: int) -> NDArray[np.intp]:
    """Return the slots that are worth forecasting from."""
    slots = np.arange(len(has_gravity))
    age = slots - np.maximum.accumulate(np.where(has_gravity, slots, -np.inf))
    return np.flatnonzero(has_gravity | ((age <= MAX_ORIGIN_AGE_SLOTS) & (slots % stride == 0)))


def _interpolated(series: Array) -> Array:
    measured = np.flatnonzero(np.isfinite(series))
    return np.interp(np.arange(len(series)), measured, series[measured]) if len(measured) else series


def _spread_samples(plato: Array) -> None:
    """Let each hand sample stand for the hours around it, in place, since samples are seldom exactly a day apart."""
    measured = np.isfinite(plato)
    if measured.mean() < BY_HAND_SHARE:
        near = binary_dilation(measured, iterations=round(SAMPLE_VALID_H / SLOT_H))
        plato[near] = _interpolated(plato)[near]


def _ending(truth: Array) -> tuple[float, float, float]:
    """Return the final gravity (NaN unless the log settles), the finish's slot, and that of a crash before it or 0."""
    level = median_filter(_interpolated(truth[:, PLATO]), SMOOTHING_SLOTS, mode="mirror")
    last_plato = float(np.median(level[FINAL_WINDOW]))
    finish_slot = int(np.argmax(level <= last_plato + FINISH_WITHIN_PLATO))
    settled = (
        len(level) - finish_slot > SETTLED_AFTER_SLOTS
        and np.median(level[EARLIER_WINDOW]) - last_plato < SETTLED_WITHIN_PLATO
    )
    final_plato = last_plato if settled else np.nan
    temp_c = _interpolated(truth[: finish_slot + 1, TEMP])
    early_c = np.median(temp_c[: 3 * SLOTS_PER_DAY])
    chilled = np.flatnonzero((temp_c < EXAMPLE_CRASH_BELOW_C) & (temp_c < early_c - CRASH_DROP_C))
    crash_slot = chilled[0] if len(chilled) else 0
    return final_plato, finish_slot, crash_slot


def _augment(rng: Generator, grid: Array, context: Context, finish_slot: float) -> tuple[Context, int]:
    """Hide and blur parts of the grid, in place.

    Return what the twin knows of the batch, and how many slots passed before it began to follow it.
    """
    for channel, share in CHANNEL_DROPOUT.items():
        if rng.random() < share:
            grid[:, channel] = np.nan
    if rng.random() < NOISY_SHARE:
        grid[:, : TEMP + 1] += rng.normal(0, rng.random() * MAX_NOISE / 3, (len(grid), 2))
    family = context.family if rng.random() < FAMILY_KNOWN_SHARE else None
    og_plato = None
    if context.og_plato and rng.random() < OG_KNOWN_SHARE:
        og_plato = context.og_plato + rng.normal(0, OG_ERROR_PLATO)
    late_slots = int(rng.random() ** 2 * min(finish_slot, len(grid) / 2))
    if rng.random() < LATE_SENSOR_SHARE:
        grid[:late_slots] = np.nan
    elif rng.random() < LATE_START_SHARE:
        return Context(family, None), late_slots
    return Context(family, og_plato), 0
