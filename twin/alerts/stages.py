"""Works out a batch's stage from its measurements, from what was added, and from what people have said."""

from typing import TYPE_CHECKING

import numpy as np

from fermtwin.twin.schema.outputs import Stage
from fermtwin.twin.series.grid import SLOT_H, TEMP

if TYPE_CHECKING:
    from fermtwin.twin.alerts.observation import BatchObservation

LONGEST_SOAK_H = 240.0  # A soak lasts for at most this long.
CHILLED_WITHIN_H = 36.0  # A must is chilled to its soak within this long of its first temperature.
REST_BY_C = 2.0  # A beer is resting once it is this much warmer than while its first sugars went.
REST_FROM_SHARE = 0.55  # It must have made this share of its fall.
STILL_COOLING_C = 1.0  # A crash goes on while the tank has cooled by this in a day.
NEARLY_FINAL_PLATO = 0.5  # A batch with a recipe may be crashed once the forecast leaves less than this to fall.
FERMENTED_BY_H = 96.0  # A batch with no gravity and no recipe may be crashed after this hour.


def stage_of(obs: "BatchObservation") -> Stage:
    """Return a batch's stage. One that a person has set holds until the measurements show a later one."""
    said, gravity = obs.said_stage, obs.latest_gravity
    has_finished = "finished" in obs.alerts.active
    if obs.chilled and may_be_cold(obs):
        return "crashing" if said != "conditioning" and _is_cooling(obs) else "conditioning"
    if said in ("resting", "crashing", "conditioning"):
        return said
    if has_finished:
        return "resting" if obs.expected.style.tests_diacetyl else "conditioning"
    if gravity and gravity.has_started:
        return "resting" if said != "fermenting" and _is_warmed_to_rest(obs) else "fermenting"
    if said == "fermenting":
        return said
    may_soak = obs.mass_balance.yeast_h is None and obs.hours <= LONGEST_SOAK_H
    if may_soak and (said == "soaking" or (said is None and _is_at_soak(obs))):
        return "soaking"
    has_only_temperatures = gravity is None and obs.hours > obs.expected.style.starts_within_h
    return "fermenting" if has_only_temperatures or (gravity and not gravity.saw_wort) else "lag"


def soaked_until_h(obs: "BatchObservation") -> float:
    """Return the hour from which its yeast has had to start: when that went in, or the soak was over, or else 0."""
    series, style = obs.series, obs.expected.style
    if obs.mass_balance.yeast_h is not None:
        return obs.mass_balance.yeast_h
    if obs.expected.started.pitch_rate is not None and obs.remarks.stage is None:
        return 0.0
    temps_c = series.grid[:, TEMP]
    at_soak = np.flatnonzero((temps_c < style.soaks_below_c) | (temps_c > style.soaks_above_c))
    if not len(at_soak):
        return 0.0
    return min(series.hours - SLOT_H * float(len(temps_c) - 1 - at_soak[-1]), LONGEST_SOAK_H)


def _is_at_soak(obs: "BatchObservation") -> bool:
    """Return whether it is at a soak's temperature, and went there at once. A tank that strays there later has not."""
    series, style, recipe = obs.series, obs.expected.style, obs.expected.started.recipe
    if obs.expected.started.pitch_rate is not None:  # Its yeast is in. A strain alone may only be planned.
        return False
    temp_c = series.latest(TEMP, 48)
    if temp_c is None or (recipe and recipe.min_c <= temp_c <= recipe.max_c):
        return False
    first_c = series.values(TEMP, CHILLED_WITHIN_H, max(float(series.ages_h(TEMP)[-1]) + SLOT_H - CHILLED_WITHIN_H, 0))
    if temp_c > style.soaks_above_c:
        return bool(first_c[0] > style.soaks_above_c)
    return bool(max(temp_c, first_c.min()) < style.soaks_below_c)


def may_be_cold(obs: "BatchObservation") -> bool:
    """Return whether cold is no fault: people say so, it has finished, or it has fermented as far as it should."""
    said = obs.said_stage
    if said in ("crashing", "conditioning") or "finished" in obs.alerts.active or "finished" in obs.alerts.cleared_h:
        return True
    gravity, recipe = obs.latest_gravity, obs.expected.started.recipe
    if said == "fermenting":
        return False
    if gravity is None:
        return obs.hours > FERMENTED_BY_H and recipe is None and said != "soaking" and not _is_at_soak(obs)
    if not gravity.saw_wort:
        return True
    if recipe is None:
        return gravity.is_near_range
    if recipe.attenuation_percent and gravity.attenuation_percent >= recipe.attenuation_percent - 1:
        return True  # as when a sweet wine is stopped at its target
    final = obs.forecast.final_plato if gravity.is_in_range else None
    return final is not None and gravity.plato - final.low < NEARLY_FINAL_PLATO


def _is_cooling(obs: "BatchObservation") -> bool:
    now_c, before_c = obs.series.latest(TEMP, 48), obs.series.interpolated(TEMP, 24)
    return now_c is not None and before_c is not None and before_c - now_c > STILL_COOLING_C


def _is_warmed_to_rest(obs: "BatchObservation") -> bool:
    gravity, temp_c = obs.latest_gravity, obs.series.latest(TEMP, 48)
    if not (gravity and obs.expected.style.tests_diacetyl) or temp_c is None or obs.working_c is None:
        return False
    fallen_share = (gravity.og_plato - gravity.plato) / max(gravity.og_plato - gravity.expected_final_plato, 0.1)
    return fallen_share >= REST_FROM_SHARE and temp_c >= obs.working_c + REST_BY_C
