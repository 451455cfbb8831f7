"""Computes the forecaster's inputs at each slot of a cleaned grid.

Training and the service share this code, and it reads only the past. The scales bring each feature near the range -1 to
1. The shipped weights were trained on exactly these features, so changing any number means retraining.
"""

from dataclasses import dataclass

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.profiles.styles import FAMILIES, Family
from fermtwin.twin.series.grid import PH, PLATO, SETPOINT, SLOT_H, SLOTS_PER_DAY, TEMP

# Means over windows of slots, as (slots back, width). An empty window falls back on the last value before it.
_BACK, _WIDTH = np.array(
    [(0, 1), (1, 1), (0, 4), (4, 4), (2, 1), (3, 1), (8, 4), (12, 6), (18, 6), (24, 12), (36, 12), (48, 24), (96, 48)]
).T
_LEVEL = 2  # the window that the others are measured from
# These have one entry for each measured channel: gravity, temperature and pH.
_USUAL = np.array([8.0, 18.0, 4.5])
_SPREAD = np.array([6.0, 6.0, 0.7])
_NOISE = np.array([0.1, 0.3, 0.03])
_COLUMNS = np.arange(3)
SETPOINT_VALID_H = 6.0  # after that, the setpoint is reconstructed from the temperature
MIN_CHANGE_SPAN_H = 12  # so that the noise between close readings does not look like a steep change
SENSOR_SLOTS_PER_DAY = 4  # With this many measured in the last day, a sensor is taken to be reporting.
LASTING_SLOTS = 4  # for which a level must hold to count as the highest or lowest

EMBEDDED_FAMILIES = tuple(family for family in FAMILIES if family != "seltzer")  # Each has a row in a model's file.
ANCHORS = 5  # the four latest windows, and the lowest level so far
_CHANNEL_FEATURES = 9  # besides one trend for each window
_BATCH_FEATURES = 9
FEATURE_COUNT = len(_COLUMNS) * (len(_BACK) + _CHANNEL_FEATURES) + _BATCH_FEATURES


@dataclass(frozen=True)
class Context:
    """What is known of a batch besides its readings. Its repr is part of the checksum that `LstmState` stores."""

    family: Family | None = None
    og_plato: float | None = None
    first_slot: int = 0  # the batch's slot at the top of the grid

    @property
    def style(self) -> int:
        """The family's row in the network's embedding, or 0 if it is unknown."""
        family = "mead" if self.family == "seltzer" else self.family  # Both are sugar and water.
        return 0 if family is None else 1 + EMBEDDED_FAMILIES.index(family)


@dataclass(frozen=True)
class Inputs:
    """The forecaster's inputs for some rows of a grid."""

    features: Array  # (rows, FEATURES)
    anchors: Array  # (rows, 2, ANCHORS): recent gravities and pHs, a mix of which a forecast starts from
    setpoint_c: Array  # (rows,): the one in force, sent or reconstructed


def is_read(grid: Array) -> np.ndarray:
    """Return whether the encoder reads each row of a live grid: all of a sensor's, and only the measured of a person's.

    The features say how long each gap was. Stepping through its empty slots would be most of a hand log's work.
    """
    is_measured = np.isfinite(grid).any(axis=1)
    counts = is_measured.cumsum()
    counts[SLOTS_PER_DAY:] -= counts[:-SLOTS_PER_DAY].copy()
    return is_measured | (counts >= SENSOR_SLOTS_PER_DAY)


def make_inputs(grid: Array, context: Context, rows: np.ndarray | None = None) -> Inputs:
    """Return the inputs for some rows of a cleaned grid, or for all."""
    if rows is None:
        rows = np.arange(len(grid))
    values = np.ascontiguousarray(grid[:, :SETPOINT])
    measured = np.isfinite(values)
    # For each slot and channel, this is the latest slot that has a value, or -1.
    latest = np.maximum.accumulate(np.where(np.isfinite(grid), np.arange(len(grid))[:, None], -1), axis=0)
    first = measured.argmax(axis=0)
    # Each value is held through the gap after it. The rows before `first` are masked by `known`.
    held = values.take(np.maximum(latest[:, :SETPOINT], first) * len(_COLUMNS) + _COLUMNS)
    held[np.isnan(held)] = 0
    current = latest[rows, :SETPOINT]
    known = current >= 0

    means, roughness = _window_statistics(held, measured, rows)
    level = means[:, _LEVEL]
    previous = np.maximum(latest[np.maximum(current - 1, 0), _COLUMNS], first)
    interval_h = np.maximum(current - previous, 1) * SLOT_H
    change_per_day = (held[rows] - held[previous, _COLUMNS]) * 24 / np.maximum(interval_h, MIN_CHANGE_SPAN_H)
    highest, lowest = (extreme[rows] for extreme in _extremes(held, first))

    per_channel = np.stack(
        [
            known,
            measured[rows],
            np.log1p(np.maximum(rows[:, None] - current, 0) * SLOT_H) / 2,
            np.log1p(interval_h) / 2,
            (level - _USUAL) / _SPREAD,
            np.arcsinh(change_per_day / _NOISE / 4) / 2,
            np.log1p(4 * roughness / _NOISE),
            np.arcsinh((highest - level) / _NOISE / 4) / 2,
            np.arcsinh((level - lowest) / _NOISE / 4),
        ],
        axis=1,
    )
    trends = np.arcsinh((means - level[:, None]) / _NOISE / np.sqrt(1 + _BACK)[:, None])
    per_channel = np.concatenate([per_channel, trends], axis=1) * known[:, None]

    setpoint_slot = latest[rows, SETPOINT]
    sent = (setpoint_slot >= 0) & ((rows - setpoint_slot) * SLOT_H <= SETPOINT_VALID_H)
    setpoint_c = np.where(sent, grid[setpoint_slot, SETPOINT], np.round(2 * level[:, TEMP]) / 2)
    per_batch = [
        sent,
        np.arcsinh(setpoint_c - level[:, TEMP]) * known[:, TEMP],
        *_progress_features(context, rows, level[:, PLATO], highest[:, PLATO], known[:, PLATO]),
    ]
    anchors = np.concatenate([means[:, : ANCHORS - 1], lowest[:, None]], axis=1)
    anchors = anchors[:, :, [PLATO, PH]] * known[:, None, [PLATO, PH]]
    return Inputs(
        features=np.concatenate([per_channel.reshape(len(rows), -1), np.stack(per_batch, axis=1)], axis=1),
        anchors=anchors.transpose(0, 2, 1),
        setpoint_c=np.where(sent | known[:, TEMP], setpoint_c, np.nan),
    )


def _window_statistics(held: Array, measured: np.ndarray, rows: np.ndarray) -> tuple[Array, Array]:
    """Return each row's window means, as (rows, windows, channels), and how noisy its last four hours were."""
    ends = np.maximum(rows[:, None] + 1 - _BACK, 0)
    starts = np.maximum(ends - _WIDTH, 0)
    jitter = np.zeros_like(held)
    jitter[2:] = np.abs(np.diff(held, 2, axis=0))
    sums = np.zeros((len(held) + 1, 3, len(_COLUMNS)))
    np.cumsum(np.stack([measured, held * measured, jitter * measured], axis=1), axis=0, out=sums[1:])
    counts, totals, jitters = np.moveaxis(sums[ends] - sums[starts], 2, 0)
    means = np.where(counts > 0.5, totals / np.maximum(counts, 1), held[np.maximum(ends - 1, 0)])
    recent = slice(_LEVEL, _LEVEL + 2)
    return means, jitters[:, recent].sum(axis=1) / np.maximum(counts[:, recent].sum(axis=1), 1)


def _progress_features(
    context: Context, rows: np.ndarray, plato: Array, highest_plato: Array, has_gravity: np.ndarray
) -> list[Array]:
    """Return the features that say how old the batch is, and how far it has fermented."""
    hours = (context.first_slot + rows + 1) * SLOT_H
    og_plato = np.maximum(context.og_plato or highest_plato, 2) * np.ones(len(rows))
    fallen_plato = (og_plato - plato) * has_gravity
    return [
        np.log1p(np.minimum(hours, 700) / 24),
        np.minimum(hours, 100) / 50,
        np.full(len(rows), context.og_plato is not None),
        (og_plato - 14) / 5 * has_gravity,
        fallen_plato / 8,
        np.clip(2 * fallen_plato / og_plato, -1, 3),
        np.tanh((fallen_plato / og_plato - 0.7) * 6) * has_gravity,  # steepest near where a beer ends
    ]


def _extremes(held: Array, first: Array) -> tuple[Array, Array]:
    """Return the highest and lowest level that has lasted two hours, so that a sensor's first junk leaves no mark."""
    padded = np.concatenate([held[:1]] * (LASTING_SLOTS - 1) + [held])
    window = [padded[shift : shift + len(held)] for shift in range(LASTING_SLOTS)]
    early = np.arange(len(held))[:, None] < first + LASTING_SLOTS - 1
    highest = np.maximum.accumulate(np.where(early, -np.inf, np.minimum.reduce(window)), axis=0)
    lowest = np.minimum.accumulate(np.where(early, np.inf, np.maximum.reduce(window)), axis=0)
    return np.where(early, held, highest), np.where(early, held, lowest)
