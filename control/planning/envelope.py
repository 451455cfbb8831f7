"""Decides within which temperatures a tank that fermtwin is not commanding may be advised, if at all.

A batch that a person is chilling gets no advice, since any plan of ours would warm it. A batch with no recipe gets
advice only close to the temperature that people keep it at.
"""

from dataclasses import dataclass

import numpy as np

from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.schema.recipe import Recipe
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import SETPOINT, SLOT_H, TEMP

ASSUMED_RANGE_C = 1.0  # With no recipe, advice stays this close to the tank's usual temperature.
STRAYED_C = 1.5  # A tank that is further than this from that temperature was not taken there by our advice.
LIMIT_MARGIN_C = 2.0  # With no recipe, advice never warms a tank to within this of the alarm's limit.
USUAL_AFTER_H = 12.0  # A new temperature becomes the usual one once it has held for this long.
STEADY_C = 1.0  # It must hold to within this.
PITCHED_WARM_H = 12.0  # A tank that is cooled this soon after the pitch was only pitched warm.
CRASHED_C = 8.0  # With no recipe, a tank that is colder than this gets no advice.
BELOW_RECIPE_C = 0.5  # A setpoint this far below the recipe's limit shows that people are chilling the tank.
COOLING_C = 0.2  # A tank is being cooled if it has fallen by more than this in its last three values.
SETPOINT_STANDS_H = 6.0  # A reported setpoint is taken to be in force for this long.


@dataclass
class AdviceEnvelope:
    """Remembers the temperatures at which people have kept one batch."""

    usual_c: float | None = None  # the temperature that it is kept at, where there is no recipe
    was_chilled: bool = False  # so that it is never advised to warm again
    was_within_recipe: bool = False  # before that, a cold tank is one that was pitched cold

    def recipe(self, obs: BatchObservation, temp_c: float) -> Recipe | None:
        """Return the recipe to plan within: the batch's own, an assumed one, or None for no advice."""
        stated, setpoint_c = obs.expected.started.recipe, reported_setpoint_c(obs.series)
        if stated is not None:
            return None if self._is_leaving(stated, obs.series, temp_c, setpoint_c) else stated
        if is_too_warm(obs, temp_c):
            return self._cooling_recipe(obs, temp_c, setpoint_c)
        usual_c = self._follow_usual(obs.series, temp_c, setpoint_c)
        if usual_c is None or temp_c < max(CRASHED_C, obs.expected.limits_c[0]) or _is_cooling(obs.series):
            return None
        return self._assumed_recipe(usual_c, temp_c, obs.expected.limits_c)

    def _is_leaving(self, recipe: Recipe, series: CleanedSeries, temp_c: float, setpoint_c: float | None) -> bool:
        """Return whether people are taking the tank below its recipe."""
        if temp_c >= recipe.min_c - BELOW_RECIPE_C:
            self.was_within_recipe = True
        if not self.was_within_recipe:
            return False
        if setpoint_c is not None:
            return setpoint_c < recipe.min_c - BELOW_RECIPE_C
        return temp_c < recipe.min_c - STRAYED_C or (temp_c < recipe.temp_c and _is_cooling(series))

    def _cooling_recipe(self, obs: BatchObservation, temp_c: float, setpoint_c: float | None) -> Recipe | None:
        """Return a recipe that takes a tank which is too warm back, unless it is meant to be crashed."""
        low_c, high_c = obs.expected.limits_c
        alarm = obs.alerts.active.get("temperature_high")
        meant_c = [self.usual_c, setpoint_c, alarm.finding.target_c if alarm else None]
        known_c = [value_c for value_c in meant_c if value_c is not None]
        target_c = round(min(high_c - LIMIT_MARGIN_C, temp_c - ASSUMED_RANGE_C, *known_c), 1)
        return Recipe(temp_c=target_c, min_c=target_c, max_c=target_c) if target_c >= low_c else None

    def _follow_usual(self, series: CleanedSeries, temp_c: float, setpoint_c: float | None) -> float | None:
        """Update and return the tank's usual temperature, or None while the tank is on its way to another.

        Moves as small as our own are ignored, so that advice which is taken cannot ratchet it.
        """
        recent_c = series.level(TEMP, 6) or temp_c
        if self.usual_c is None:
            self.usual_c = round(recent_c, 1)
        elif max(recent_c, temp_c) > self.usual_c + STRAYED_C:
            # A climb may be a free rise or a runaway. It becomes usual only once it is held, or set.
            is_set = setpoint_c is not None and abs(setpoint_c - temp_c) <= STRAYED_C
            since_h = max(
                USUAL_AFTER_H, *series.ages_h(TEMP)[:2]
            )  # a tank that is sampled less often needs two samples
            if not (is_set or _has_held(series, since_h + SLOT_H)):
                return None
            self.usual_c = round(temp_c if is_set else recent_c, 1)

        heading_for_c = temp_c if setpoint_c is None else min(temp_c, setpoint_c)
        if heading_for_c < self.usual_c - STRAYED_C:
            self.was_chilled = self.was_chilled or series.hours > PITCHED_WARM_H
            if heading_for_c < temp_c - STRAYED_C or not _has_held(series, USUAL_AFTER_H):
                return None
            self.usual_c = round(recent_c, 1)
        return self.usual_c

    def _assumed_recipe(self, usual_c: float, temp_c: float, limits_c: tuple[float, float]) -> Recipe:
        """Return a recipe that stays near both the usual and the present temperature, inside the alarm's limits."""
        low_c, high_c = limits_c
        present_c = round(temp_c, 1)
        min_c = round(max(usual_c, present_c) - ASSUMED_RANGE_C, 1)
        max_c = round(min(usual_c, present_c) + ASSUMED_RANGE_C, 1)
        max_c = min(max_c, np.floor(10 * temp_c) / 10) if self.was_chilled else max(max_c, min_c)
        max_c = min(max_c, max(high_c - LIMIT_MARGIN_C, present_c))
        max_c = max(max_c, low_c)
        min_c = min(max(min_c, low_c), max_c)
        return Recipe(temp_c=min(max(usual_c, min_c), max_c), min_c=min_c, max_c=max_c)


def is_too_warm(obs: BatchObservation, temp_c: float) -> bool:
    return "temperature_high" in obs.alerts.active or temp_c > obs.expected.limits_c[1]


def reported_setpoint_c(series: CleanedSeries) -> float | None:
    setpoints_c = series.values(SETPOINT, SETPOINT_STANDS_H)
    return float(setpoints_c[-1]) if len(setpoints_c) else None


def _has_held(series: CleanedSeries, within_h: float) -> bool:
    return bool(np.ptp(series.values(TEMP, within_h)) < STEADY_C)


def _is_cooling(series: CleanedSeries) -> bool:
    recent_c = series.values(TEMP, 2 + SLOT_H)[-3:]
    return len(recent_c) > 1 and recent_c.max() - recent_c[-1] > COOLING_C
