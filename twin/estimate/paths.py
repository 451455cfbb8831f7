"""Runs a batch's curves on into the future, as whole paths of gravity, and weighs them by what the LSTM foresees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import PLANNED_PACE_PER_C, pace_at
from fermtwin.twin.estimate.draws import FLOAT, NOISE_DEGREES_OF_FREEDOM, PATHS, choose, draws
from fermtwin.twin.estimate.filters import FilterBank, Wander
from fermtwin.twin.estimate.gravities import Gravities
from fermtwin.twin.schema.outputs import PlanPoint, setpoint_at

OUTLOOK_DAYS = 42
# The paths are followed to these days ahead, and interpolated in between.
KNOT_DAYS = np.array([0, 0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 6, 7, 9, 11, 14, 17, 21, 26, 33, OUTLOOK_DAYS])
_KNOT_STEPS_DAYS = np.diff(KNOT_DAYS)
FINISH_WITHIN_PLATO = 0.3  # of its final gravity, a batch counts as finished
SETTLED_PLATO_PER_DAY = 0.05  # Gravity has settled once it falls more slowly than this.
FINISH_SCALE_H = 24.0  # The hours until a finish are kept as log(1 + hours / this).
OFFSET_WANDERS_FOR_DAYS = 7.0

FORESEEN_DAYS = 0.5  # A sensor's paths pass through the LSTM's gravity this far ahead,
FORESEEN_WIDTH_IN_SPREADS = 4.7  # whose interval is taken to be this many standard deviations wide.
WEIGHED_DAYS = (2, 4)  # They are weighed by how near they come to its gravities on these days.
T_QUANTILE_95 = 2.13  # of Student's t, with the degrees of freedom of the noise
DOUBTED_SHARE = 0.3  # of the paths keep their places whatever it says, since it has seen only simulations


@dataclass(frozen=True)
class Foresight:
    """What the LSTM foresees of a batch that has a sensor. Each is the 5th, 50th and 95th percentile."""

    now_plato: float  # only the median
    plato: list[float]  # in 12 hours
    later_plato: list[list[float]]  # on each of `WEIGHED_DAYS`
    final_plato: list[float]
    finish: list[float]


class Paths(NamedTuple):
    """A batch's possible futures. Each array of gravities has a row for each knot, and a column for each path."""

    ahead_days: Array
    plato: Array
    noise_plato: Array  # of a measurement

    def measured_plato(self) -> Array:
        return self.plato + self.noise_plato * draws().noise

    def ends(self) -> Array:
        """Return a row of the gravities at which the paths settle, and a row of when they come near to those."""
        days, plato, paths = self.ahead_days, self.plato, np.arange(PATHS)
        is_falling = plato[:-1] - plato[1:] > (SETTLED_PLATO_PER_DAY * (days[1:] - days[:-1])).astype(FLOAT)[:, None]
        settled = (is_falling * np.arange(1, len(days), dtype=np.uint8)[:, None]).max(axis=0)  # after its last fall
        final_plato = plato[settled, paths]
        above = plato - (final_plato + FINISH_WITHIN_PLATO)
        after = (above <= 0).argmax(axis=0)
        before = np.maximum(after - 1, 0)
        share = above[before, paths] / np.maximum(above[before, paths] - above[after, paths], 1e-9)
        left_h = 24 * (days[before] + np.minimum(np.maximum(share, 0), 1) * (days[after] - days[before]))
        return np.array([final_plato, np.log1p(left_h / FINISH_SCALE_H)])


class Futures:
    """A batch's curves, followed through its gravities, and ready to be run on under any temperatures."""

    def __init__(self, curves: Array, seen: Gravities, foresight: Foresight | None, days: float) -> None:
        """The paths will run for `days`, which must reach the last of `WEIGHED_DAYS`."""
        self._seen, self._pace = seen, float(pace_at(np.array(seen.temp_c)))
        bank = FilterBank(curves, seen)
        begins_days = FORESEEN_DAYS if foresight else 0.0
        since_days = seen.now_days - float(seen.days[-1])
        since_thermal_days = seen.now_thermal_days - float(seen.thermal_days[-1])
        bank.predict(since_days + begins_days, since_thermal_days + self._pace * begins_days)
        if foresight:
            low, median, high = foresight.plato
            bank.update(median, (high - low) / FORESEEN_WIDTH_IN_SPREADS, 0)
        self._states, self._wander = bank.draw_states(), bank.wander
        self._knots = slice(int(KNOT_DAYS.searchsorted(begins_days)), int(KNOT_DAYS.searchsorted(days)) + 1)
        self._ahead_days = KNOT_DAYS[self._knots]
        self._foresight = foresight

    def paths(self, plan: Sequence[PlanPoint]) -> Paths:
        """Return the paths under a plan or, with none, at the latest temperature. Only their speed differs."""
        paths = unplanned = self._run(np.ones(len(KNOT_DAYS) - 1))
        if plan:
            middles_h = 24 * (self._seen.now_days + (KNOT_DAYS[1:] + KNOT_DAYS[:-1]) / 2)
            temps_c = np.array([self._seen.temp_c, *(setpoint_at(plan, hours) for hours in middles_h)])
            paces = pace_at(temps_c, PLANNED_PACE_PER_C)
            paths = self._run(paces[1:] / paces[0])
        if self._foresight is None:
            return paths
        chosen = choose(_agreement(self._ahead_days, unplanned.plato, self._foresight))
        # They were drawn from 12 hours ahead, and all come from the present gravity.
        rows = [0, *range(len(self._ahead_days))]
        plato, noise_plato = paths.plato[rows].take(chosen, axis=1), paths.noise_plato[rows].take(chosen, axis=1)
        plato[0] = self._foresight.now_plato
        return Paths(np.append(0, self._ahead_days), plato, noise_plato)

    def _run(self, speeds: Array) -> Paths:
        """Run the paths on, at so many times their present speed between each knot and the next."""
        states, wander, seen, ahead_days = self._states, self._wander, self._seen, self._ahead_days
        skipped, last = self._knots.start, self._knots.stop - 1
        step_days = self._pace * _KNOT_STEPS_DAYS * speeds
        head_start_days = float((step_days - self._pace * _KNOT_STEPS_DAYS)[:skipped].sum())
        kept, wandered = _wandering(wander._replace(offset_plato=0), skipped, last)
        gained_days = step_days[skipped:last, None].astype(FLOAT) * np.exp(kept * states.log_pace + wandered)
        # This matrix sums the steps before each knot, several times as fast as `cumsum` does.
        progress_days = np.tri(len(ahead_days), len(gained_days), -1, FLOAT) @ gained_days
        left, slope = states.curves.left(progress_days + (states.progress_days + head_start_days))
        fall_plato = states.top_plato * states.curves.attenuation
        plato = states.top_plato - fall_plato * (1 - left) + states.offset_plato
        variance = (
            float(seen.noise_plato[-1]) ** 2 + wander.misfit_plato**2 + (fall_plato * slope * seen.timing_days) ** 2
        )
        wandering_days = np.minimum(ahead_days - ahead_days[0], OFFSET_WANDERS_FOR_DAYS, dtype=FLOAT)
        return Paths(ahead_days, plato, np.sqrt(variance + wander.offset_plato**2 * wandering_days[:, None]))


@cache
def _wandering(wander: Wander, skipped: int, last: int) -> tuple[Array, Array]:
    """Return the share of a path's log pace that is left in each step, and what chance has added to it by then."""
    kept, wandered = [], []
    kept_share, log_pace = 1.0, np.zeros(PATHS)
    for days, (progress_draw, pace_draw) in zip(_KNOT_STEPS_DAYS[skipped:last].tolist(), draws().steps, strict=False):
        lasting_share, pace_variance = wander.pace_after(days)
        kept_share *= lasting_share
        log_pace = lasting_share * log_pace + math.sqrt(pace_variance) * pace_draw
        kept.append([kept_share])
        # The wander of its progress changes only its speed, since a ferment cannot go back.
        wandered.append(log_pace + wander.progress_days * progress_draw)
    return np.array(kept, FLOAT), np.array(wandered, FLOAT)


def _agreement(ahead_days: Array, plato: Array, foresight: Foresight) -> Array:
    """Return a weight for each path, by how likely the LSTM finds it."""
    log_weights = np.zeros(PATHS)
    for day, (low, median, high) in zip(WEIGHED_DAYS, foresight.later_plato, strict=True):
        miss = plato[ahead_days.searchsorted(day)] - median
        spread = np.where(miss < 0, median - low, high - median) / T_QUANTILE_95 + 0.03
        log_weights -= (NOISE_DEGREES_OF_FREEDOM + 1) / 2 * np.log(1 + (miss / spread) ** 2 / NOISE_DEGREES_OF_FREEDOM)
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(DOUBTED_SHARE + (1 - DOUBTED_SHARE) * weights / weights.mean())
