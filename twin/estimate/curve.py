"""The curve that gravity follows, in thermal time, which counts days at 20 °C.

After a lag the yeast rises to its peak rate. From there its rate declines hyperbolically, as in Arps's decline curves
(1945), towards the most that it could ferment: its reach. If the sugar runs out first, the curve ends there. So a large
reach gives a sharp end, a reach near 1 a long tail, and one under 1 a batch that stops short.
"""

from collections.abc import Iterable
from copy import copy
from operator import attrgetter
from typing import Self

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.schema.lessons import FittedCurve

# A curve's parameters are the columns of an array.
LOG_FALL_DAYS = 0  # the days that the whole fall would take at the peak rate
LOG_LAG_DAYS = 1  # until it has half of that rate
LOG_RISE = 2  # how long it takes to gather pace, as a share of the lag
LOG_DECLINE = 3  # the inverse of Arps's exponent: a large one declines exponentially, and a small one more slowly
LOG_REACH = 4  # as a share of the fall
ATTENUATION = 5  # apparent, where the sugar runs out
LOWEST_CURVE, HIGHEST_CURVE = np.array([-3, -3, -3, -1.5, -3, 0.02]), np.array([5, 3, 0.3, 3, 2, 1.22])
END_ROUNDING = 0.03  # The corner where the sugar runs out is rounded over this share of the fall.

# Between batches, yeast is faster by this share for each °C, which is a Q10 of 1.8. Yeasts are chosen for their
# temperatures, so that is less than what warming one batch gains: a Q10 of 2.8.
PACE_PER_C, PLANNED_PACE_PER_C = 0.06, 0.103
HOTTEST_C = 34.0  # It gains nothing above this.
DORMANT_BELOW_C = 7.0  # Below this it also goes dormant,
DORMANCY_PER_C = 0.3  # by this share for each °C.

_STORED_PARAMETERS = attrgetter("fall_days", "lag_days", "rise", "decline", "reach", "attenuation")
_NO_CURVE = (np.nan,) * len(LOWEST_CURVE)


class Curves:
    """Any number of curves, whose parameters are the last axis of an array."""

    def __init__(self, parameters: Array) -> None:
        self.attenuation = parameters[..., ATTENUATION]
        fall_days, lag_days, rise, decline, reach = (np.exp(parameters[..., column]) for column in range(ATTENUATION))
        self._peak_per_day, self._lag_days, self._rise_days = 1 / fall_days, lag_days, rise * lag_days
        self._decline, self._reach = decline, reach
        self._scale = self._rise_days / (fall_days * decline * reach)
        self._worked_at_pitch = _softplus(-1 / rise)

    def chosen(self, positions: np.ndarray) -> Self:
        """Return some of a row of curves, with any repeats."""
        chosen = copy(self)
        vars(chosen).update((name, values[positions]) for name, values in vars(self).items())
        return chosen

    def left(self, days: Array) -> tuple[Array, Array]:
        """Return the share of each curve's fall that is left after some thermal days, and its slope per day."""
        rises = (days - self._lag_days) / self._rise_days
        worked = _softplus(rises)
        slowing = 1 + self._scale * np.maximum(worked - self._worked_at_pitch, 0)
        log_reach_left = -self._decline * np.log(slowing)
        sugar = np.exp((1 - self._reach * (1 - np.exp(log_reach_left))) / END_ROUNDING)
        rounded = 1 + sugar
        slope = -self._peak_per_day * np.exp(rises - worked + log_reach_left) / slowing * (sugar / rounded)
        return END_ROUNDING * np.log(rounded), slope


def parameters_of(curves: Iterable[FittedCurve | None]) -> Array:
    """Return stored curves as rows of parameters, with NaN for None."""
    stored = [_STORED_PARAMETERS(curve) if curve else _NO_CURVE for curve in curves]
    parameters = np.array(stored).reshape(-1, len(_NO_CURVE))
    parameters[:, :ATTENUATION] = np.log(parameters[:, :ATTENUATION])
    return parameters


def bounded(parameters: Array) -> Array:
    """Return curves' parameters within their limits. `np.clip` is several times slower on small arrays."""
    return np.minimum(np.maximum(parameters, LOWEST_CURVE), HIGHEST_CURVE)


def pace_at(temp_c: Array, per_c: float = PACE_PER_C) -> Array:
    """Return how many thermal days pass in one day at a temperature."""
    dormancy = DORMANCY_PER_C * np.maximum(DORMANT_BELOW_C - temp_c, 0)
    return np.asarray(np.exp(per_c * (np.minimum(temp_c, HOTTEST_C) - 20) - dormancy))


def _softplus(value: Array) -> Array:
    return np.asarray(np.maximum(value, 0) + np.log(1 + np.exp(-np.abs(value))))
