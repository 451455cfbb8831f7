"""The half-hour grid on which all of a batch's measurements are kept.

Slot `i` holds what was read after hour i/2 and up to hour (i+1)/2, and closes then.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.ranges import RANGES

SLOT_H = 0.5
SLOTS_PER_DAY = round(24 / SLOT_H)
# A grid is an array of shape (slots, channels), with NaN where nothing was measured.
CHANNELS = ("plato", "temp_c", "ph", "setpoint_c")
PLATO, TEMP, PH, SETPOINT = range(len(CHANNELS))

Series = Mapping[str, tuple[Array, Array]]  # field: hours from the pitch, and values


def slot_of(hours: float) -> int:
    """Return the slot that holds a batch hour. A reading at the very pitch joins the first slot."""
    return math.ceil(hours / SLOT_H) - 1 if hours > 0 else 0


def closing_hour(slot: int) -> float:
    return (slot + 1) * SLOT_H


def empty_grid(slots: int) -> Array:
    grid = np.empty((slots, len(CHANNELS)))
    grid.fill(np.nan)
    return grid


def measured_slots(column: Array) -> NDArray[np.intp]:
    """Return the rows in which a grid's column has a value."""
    return np.isfinite(column).nonzero()[0]


def grid_of(series: Series, names: Sequence[str], slots: int, early_h: float = 0.0) -> Array:
    """Return a grid with a column for each name, without the values that are out of range.

    Each value is counted as if it had been measured `early_h` sooner.
    """
    grid = np.full((slots, len(names)), np.nan)
    for column, name in enumerate(names):
        if name in series:
            hours, values = series[name]
            possible = (values >= RANGES[name][0]) & (values <= RANGES[name][1])
            grid[:, column] = _slot_medians(hours[possible] - early_h, values[possible], slots)
    return grid


def _slot_medians(hours: Array, values: Array, slots: int) -> Array:
    """Return the median of each slot's values, or NaN. One sort serves all the slots."""
    index = np.maximum(np.ceil(hours / SLOT_H).astype(int) - 1, 0)
    kept = (index < slots) & (hours >= 0) & np.isfinite(values)
    index, values = index[kept], values[kept]
    ordered = values[np.lexsort((values, index))]
    counts = np.bincount(index, minlength=slots)
    first = np.cumsum(counts) - counts
    filled = counts > 0
    medians = np.full(slots, np.nan)
    medians[filled] = (ordered[(first + (counts - 1) // 2)[filled]] + ordered[(first + counts // 2)[filled]]) / 2
    return medians
