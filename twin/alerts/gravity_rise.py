"""Finds a rise of gravity that only new wort, or sugar that nobody logged, can explain."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from fermtwin.twin.chemistry.mass_balance import MassBalance
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO

RISE_PLATO = 3.0  # Gravity must rise by this, since foam and hops lift a working float by up to 2 °P.
RISE_AFTER_FINISH_PLATO = 1.5  # This is enough in a beer that has been called finished, which has neither.
BACK_PLATO = 0.75  # The rise is over once gravity is this near to its earlier level.
WATER_PLATO = 1.0  # A float that reads this near to zero may be in sanitiser, which is no level to rise from.
FILLING_H = 12.0  # Nothing counts for this long after the first gravity, while the tank is filled.
LOGGED_WITHIN_H = 24.0  # An addition explains a rise for this long, as fruit gives up its sugar slowly.
LASTING_H = 12.0  # A shorter rise or dip is a float that was taken out, or one mistyped sample.
SMOOTHED_VALUES = 9  # A sensor's values are smoothed by a running median of this many.


class Rise(NamedTuple):
    """A rise of gravity from a level at which it had settled."""

    from_plato: float
    plato: float  # the highest that it came to
    has_lasted: bool


def unexplained_rise(
    series: CleanedSeries, mass_balance: MassBalance, by_hand: bool, finished_h: float | None
) -> Rise | None:
    """Return the rise since sugar or wort was last logged, if there is one. It is remembered after it ferments out.

    `finished_h` is when the batch was first called finished.
    """
    plato = series.all_values(PLATO)
    if not np.count_nonzero(plato - np.minimum.accumulate(plato) >= RISE_AFTER_FINISH_PLATO):
        return None
    hours = series.hours - series.ages_h(PLATO)[::-1]
    since_h = max(series.first_h + FILLING_H, series.yeast_h if series.soaked_plato and series.yeast_h else 0)
    if mass_balance.sweetened_h is not None:
        since_h = max(since_h, mass_balance.sweetened_h + LOGGED_WITHIN_H)
    counted = (hours >= since_h) & (np.abs(plato) > WATER_PLATO)
    hours, plato = hours[counted], plato[counted]
    least_plato = np.where(hours > (finished_h or math.inf), RISE_AFTER_FINISH_PLATO, RISE_PLATO)
    if not (plato - np.minimum.accumulate(plato) >= least_plato).any():
        return None

    if not by_hand:
        plato = median_filter(plato, SMOOTHED_VALUES, mode="mirror")
    # The lowest level that gravity has stayed at for a lasting time, up to each value.
    lasting = max(round(LASTING_H / np.median(np.diff(hours))), 2)
    lowest = np.minimum.accumulate(maximum_filter1d(plato, lasting, origin=(lasting - 1) // 2, mode="nearest"))
    risen = plato - lowest >= least_plato
    for start in np.flatnonzero(risen & ~np.append(False, risen[:-1])).tolist():
        if plato[start] - plato[max(start - lasting, 0) : start].min() < least_plato[start] / 2:
            continue  # a sensor that drifts
        back = np.flatnonzero(plato[start:] - lowest[start] < BACK_PLATO)
        end = start + int(back[0]) if len(back) else len(plato)
        has_lasted = bool(hours[end - 1] - hours[start] >= LASTING_H)
        if has_lasted or not len(back):
            return Rise(float(lowest[start]), float(plato[start:end].max()), has_lasted)
    return None
