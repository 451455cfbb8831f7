"""Finds a tank that is not holding the temperature that it was set to, whatever its limits allow."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fermtwin.twin.alerts.observation import CHILLED_BY_C, BatchObservation
from fermtwin.twin.alerts.verdicts import Finding
from fermtwin.twin.schema.outputs import Severity
from fermtwin.twin.series.grid import PLATO, SETPOINT, SLOT_H, TEMP
from fermtwin.twin.wording.phrase import phrase

FAR_C = 2.5  # A tank is away from its setpoint beyond this, which exceeds a deadband and two thermometers' difference.
CLIMBED_C = 1.8  # One that had been holding its setpoint, and is rising from it, is away beyond this.
RUNAWAY_WITHIN_H = 24.0  # It must have held it this lately.
NEAR_C = 1.5  # It is back within this.
RESPONDS_WITHIN_H = 4.0  # A tank is seen to move towards a new setpoint within this long.
TREND_H = 6.0  # Its movement is measured over this long.
MOVING_C = 0.3  # It is moving if it changes by this much in that time, as any working jacket makes it.
SETPOINT_FRESH_H = 48.0  # A setpoint that was reported longer ago than this may have been changed by hand since.
COARSE_STEP_C = 0.25  # A thermometer whose steps are this large hides a slow crash for hours.
COARSE_RESPONDS_WITHIN_H = 12.0  # A tank with such a thermometer is given this long to move.
UNHEATED_FALL_H = 8.0  # An unheated tank sinks towards the cellar's temperature, but not far within this long.
UNKNOWN_JACKET_FALL_H = 24.0  # A tank whose jacket is not stated is at fault if it falls that far within this long.
CRASHED_BELOW_C = 10.0  # A batch with no setpoint has been crashed if it was cooled to below this.
WARM_BEFORE_CRASH_H = 48.0  # It must have been warm for this long first, unlike must or wort that is being chilled.
STORED_BELOW_C = 4.5  # A beer that is first seen this cold was crashed elsewhere.
STORED_H = 24.0  # It must have stayed cold for this long.
FERMENTED_PLATO = 3.0  # A cold batch whose gravity has fallen by less than this is a cold soak, and is meant to warm.
HEAVIEST_BEER_PLATO = 7.0  # That applies only while it is heavier than this.
REWARMED_C = 4.0  # A crashed batch is warned about once it has warmed by this.

_QUICK_FALL_H = {"cooling-only": UNHEATED_FALL_H, None: UNKNOWN_JACKET_FALL_H}


@dataclass(frozen=True)
class Tracking:
    """How a tank has followed its setpoint over the last hours."""

    temps_c: list[float]  # over the trend, oldest first
    setpoints_c: list[float]  # all that were in force in the time that it has had to respond, oldest first
    setpoint_is_fresh: bool

    @classmethod
    def of(cls, obs: BatchObservation, within_h: float = RESPONDS_WITHIN_H) -> Self | None:
        """Return None until both have been known for `within_h` hours, and for a vessel that has no jacket."""
        series, recipe = obs.series, obs.expected.started.recipe
        temp_ages_h, setpoint_ages_h = series.ages_h(TEMP), series.ages_h(SETPOINT)
        if not len(setpoint_ages_h) or (recipe and recipe.jacket == "none"):
            return None
        earlier = temp_ages_h.searchsorted(within_h)
        if earlier == len(temp_ages_h):
            return None
        already_set = setpoint_ages_h.searchsorted(temp_ages_h[earlier])
        if already_set == len(setpoint_ages_h):
            return None
        trend_count = temp_ages_h.searchsorted(max(temp_ages_h[earlier], TREND_H), "right")
        return cls(
            temps_c=series.all_values(TEMP)[-trend_count:].tolist(),
            setpoints_c=series.all_values(SETPOINT)[-already_set - 1 :].tolist(),
            setpoint_is_fresh=bool(setpoint_ages_h[0] <= SETPOINT_FRESH_H),
        )

    @property
    def temp_c(self) -> float:
        return self.temps_c[-1]

    @property
    def setpoint_c(self) -> float:
        return self.setpoints_c[-1]

    @property
    def rise_c(self) -> float:
        return self.temp_c - min(self.temps_c)

    def stays_above(self, temp_c: float) -> bool:
        is_cooling = max(self.temps_c) - self.temp_c >= MOVING_C
        return temp_c > max(self.setpoints_c) + FAR_C and not is_cooling

    def finding(self, severity: Severity, code: str) -> Finding:
        message = phrase(code, temp_c=self.temp_c, setpoint_c=self.setpoint_c)
        return Finding(severity, message, target_c=self.setpoint_c)


def too_warm(obs: BatchObservation, tracking: Tracking | None, lowest_c: float) -> Finding | None:
    """Find a tank that is above its setpoint and not on its way there. `lowest_c` is the lower of its last values."""
    if tracking is None:
        crashed_c = _crash_temp_c(obs)
        if crashed_c is None or lowest_c < crashed_c + REWARMED_C:
            return None
        return Finding("warning", phrase("rewarmed", crashed_c=crashed_c, temp_c=lowest_c), target_c=crashed_c)
    had_held = obs.series.values(TEMP, RUNAWAY_WITHIN_H).min() <= tracking.setpoint_c + CLIMBED_C / 2
    has_climbed = had_held and lowest_c > max(tracking.setpoints_c) + CLIMBED_C
    if not (has_climbed or tracking.stays_above(lowest_c)):
        return None
    step_c = _resolution_c(obs)
    if tracking.temp_c - tracking.temps_c[0] >= max(MOVING_C, 1.5 * step_c):  # a flicker of one step is no rise
        return tracking.finding("critical" if tracking.setpoint_is_fresh else "warning", "rising_from_setpoint")
    if not tracking.stays_above(lowest_c):
        return None
    if step_c >= COARSE_STEP_C:
        longer = Tracking.of(obs, COARSE_RESPONDS_WITHIN_H)
        if longer is None or not longer.stays_above(lowest_c):
            return None
    return tracking.finding("warning", "above_setpoint")


def too_cold(obs: BatchObservation, tracking: Tracking | None, highest_c: float) -> Finding | None:
    """Find a tank that is below its setpoint and should be warming, or that a stuck valve is chilling further."""
    if tracking is None or highest_c >= min(tracking.setpoints_c) - FAR_C or tracking.rise_c >= MOVING_C:
        return None
    recipe = obs.expected.started.recipe
    if fall_h := _QUICK_FALL_H.get(recipe.jacket if recipe else None):
        fell_quickly = obs.series.values(TEMP, fall_h + SLOT_H).max() >= highest_c + FAR_C
        if not fell_quickly:
            return None
    if not tracking.setpoint_is_fresh and "finished" in obs.alerts.active:
        return None  # it is being crashed by hand
    return tracking.finding("warning", "below_setpoint")


def has_come_down(obs: BatchObservation, tracking: Tracking | None, highest_c: float) -> bool:
    """Return whether a tank is near its setpoint again or, with none, near the temperature that it was crashed to."""
    meant_c = tracking.setpoint_c if tracking else _crash_temp_c(obs)
    return meant_c is None or highest_c <= meant_c + NEAR_C


def has_come_up(tracking: Tracking | None, lowest_c: float) -> bool:
    """Return whether a tank is near its setpoint again, or well on its way, since it may have no heating."""
    return tracking is None or lowest_c >= tracking.setpoint_c - FAR_C + 0.5 or tracking.rise_c >= NEAR_C


def _resolution_c(obs: BatchObservation) -> float:
    """Return the smallest change that the tank's thermometer has shown, up to one degree Fahrenheit."""
    steps_c = np.diff(np.unique(obs.series.values(TEMP, obs.hours).round(2)))
    return min(float(steps_c.min()), 1 / 1.8) if len(steps_c) else 0


def _crash_temp_c(obs: BatchObservation) -> float | None:
    """Return the temperature that the batch was last crashed to, unless it was warmed for something to be added."""
    series = obs.series
    temps_c = series.grid[:, TEMP]
    [cold] = (temps_c < CRASHED_BELOW_C).nonzero()
    if not len(cold):
        return None
    [warm] = (temps_c[: cold[-1]] >= CRASHED_BELOW_C).nonzero()
    spell = cold[cold > warm[-1]] if len(warm) else cold  # the slots of the last cold spell
    crashed_c = round(float(np.sort(temps_c[spell])[len(spell) // 4]), 1)  # the lower quartile

    last_cold_slot = spell[temps_c[spell] <= crashed_c + NEAR_C][-1]
    cold_ago_h = (len(temps_c) - 1 - int(last_cold_slot)) * SLOT_H
    if (obs.mass_balance.added_h or -math.inf) > obs.hours - cold_ago_h - RESPONDS_WITHIN_H:
        return None
    gravities = series.values(PLATO, len(temps_c) * SLOT_H, cold_ago_h)
    if len(gravities) and np.ptp(gravities) < FERMENTED_PLATO and gravities[-1] > HEAVIEST_BEER_PLATO:
        return None

    coldest_slot = spell[np.argmin(temps_c[spell])]
    warmer = np.flatnonzero(temps_c[:coldest_slot] >= crashed_c + CHILLED_BY_C)
    if len(warmer) and (warmer[-1] - warmer[0]) * SLOT_H >= WARM_BEFORE_CRASH_H:
        return crashed_c
    may_be_must = obs.expected.style.product == "wine" and not len(gravities)
    is_stored = crashed_c <= STORED_BELOW_C and (spell[-1] - spell[0]) * SLOT_H >= STORED_H
    return crashed_c if is_stored and not may_be_must else None
