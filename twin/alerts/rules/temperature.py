"""The rules for `temperature_high` and `temperature_low`: a tank past its limits, or forecast to pass them.

A tank that is inside its limits but away from its setpoint raises the same alerts, by the tests in `setpoint`.
"""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from fermtwin.twin.alerts.limits import LimitAlarm, Recent, Side
from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.alerts.rules.setpoint import Tracking, has_come_down, has_come_up, too_cold, too_warm
from fermtwin.twin.alerts.stages import may_be_cold
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.estimate.curve import ATTENUATION
from fermtwin.twin.estimate.usual_curves import usual_curve
from fermtwin.twin.series.grid import PLATO, SETPOINT, SLOT_H, TEMP
from fermtwin.twin.wording.phrase import phrase

LIMIT_DEADBAND_C = 0.5  # The temperature must lie this far past a limit to raise the alert, and inside it to clear it.
DELAY_H = 1.0  # A sensor's must do so for this long.
LIMITS_APPLY_FROM_H = 2.0  # The limits do not apply for this long after the pitch.
PULLED_IN_H = 6.0  # Until this hour, wort that was pitched too warm or too cold may still be on its way in.
RISING_C = 0.1  # A tank is still rising if it has gained more than this in two hours.
HOTTEST_SOURING_C = 46.0  # Lactic bacteria may sour a wort at up to this, before its yeast goes in.
FREEZING_C = -3.0  # This is the lower limit of a batch that may be crashed.
ABOVE_USUAL_C = 1.6  # With no setpoint, a fermenting tank is too warm this far above its brand's warmest.
RUNAWAY_C = 1.5  # A tank is running away when it is, or will be, this far past its setpoint or its limit.
RUNAWAY_H = 4.0  # Its climb is measured over this long.
INSULATED_C_PER_PLATO = 1.2  # Fermentation warms a perfectly insulated tank by this for each °P.
UNCOOLED_C_PER_PLATO = 1.05  # It warms a large vessel with no cooling by this, less two days' losses.

_ALARM = LimitAlarm(TEMP, DELAY_H, LIMIT_DEADBAND_C)


def judge_temperature(obs: BatchObservation) -> Iterator[Verdict]:
    series = obs.series
    if not series.has(TEMP):
        return
    now_c = peak_c = float(series.grid[-1, TEMP])
    if obs.expected.is_uncooled(series.og_plato) and series.plato is not None:
        peak_c = uncooled_peak_c(obs, now_c)
    if peak_c > max(obs.expected.limits_c[1] + RUNAWAY_C, now_c) and _peak_is_news(obs, now_c):
        yield Raise("temperature_high", Finding("warning", phrase("will_peak", temp_c=now_c, peak_c=peak_c)))
    if obs.hours < LIMITS_APPLY_FROM_H or (recent := _ALARM.recent(obs)) is None:
        return
    limits_c = _limits_c(obs, recent)
    side = _ALARM.side(recent, repeat(limits_c))
    if obs.hours <= PULLED_IN_H:
        moved_c = now_c - series.values(TEMP, PULLED_IN_H)[0]
        is_coming_in = moved_c <= -LIMIT_DEADBAND_C if side == "above" else moved_c >= LIMIT_DEADBAND_C
        side = "near" if is_coming_in and side != "inside" else side
    tracking = Tracking.of(obs)
    yield from _judge_high(obs, recent, side, limits_c[1], tracking, peak_c)
    yield from _judge_low(obs, recent, side, limits_c[0], tracking)


def fermentable_plato(obs: BatchObservation) -> float:
    """Return the fall of gravity that the whole batch is expected to make, and to warm it by."""
    og_plato, expected = max(obs.series.og_plato or 0, 1), obs.expected
    return og_plato * min(float(usual_curve(expected.style.curve, expected, og_plato)[0][ATTENUATION]), 1)


def uncooled_peak_c(obs: BatchObservation, now_c: float) -> float:
    """Return the temperature at which a vessel with no cooling will peak.

    It is counted from the temperature at the last gravity, since what has fermented after that has already warmed it.
    """
    series, og_plato = obs.series, obs.series.og_plato or 0
    at_last_gravity_c = series.interpolated(TEMP, series.ages_h(PLATO).min(initial=series.hours))
    left_plato = fermentable_plato(obs) - og_plato + (series.plato or og_plato)
    return max(min(now_c, at_last_gravity_c or now_c) + UNCOOLED_C_PER_PLATO * left_plato, now_c)


def _limits_c(obs: BatchObservation, recent: Recent) -> tuple[float, float]:
    """Return the limits of the batch's stage. A soak or a crash may be as cold as people like, short of freezing."""
    low_c, high_c = obs.expected.limits_c
    if low_c <= min(recent.values) and max(recent.values) <= high_c:
        return low_c, high_c
    if obs.stage == "soaking":
        is_soured = obs.expected.style.soaks_above_c < HOTTEST_SOURING_C
        return min(low_c, FREEZING_C), max(high_c, HOTTEST_SOURING_C) if is_soured else high_c
    return (min(low_c, FREEZING_C), high_c) if may_be_cold(obs) else (low_c, high_c)


def _judge_high(
    obs: BatchObservation, recent: Recent, side: Side, limit_c: float, tracking: Tracking | None, peak_c: float
) -> Iterator[Verdict]:
    now_c, lowest_c, highest_c = recent.latest, min(recent.values), max(recent.values)
    usual_c = None if tracking else _warmest_usual_c(obs)
    if side == "above":
        code = "above_limit_uncooled" if obs.expected.is_uncooled(obs.series.og_plato) else "above_limit"
        yield Raise("temperature_high", Finding("critical", phrase(code, temp_c=now_c, limit_c=limit_c)))
    elif (within_h := _overheats_within_h(obs, now_c, limit_c)) is not None:
        message = phrase("will_overheat", temp_c=now_c, limit_c=limit_c, hours=within_h)
        yield Raise("temperature_high", Finding("critical", message))
    elif finding := too_warm(obs, tracking, lowest_c):
        yield Raise("temperature_high", finding)
    elif usual_c is not None and lowest_c > usual_c + ABOVE_USUAL_C and _is_rising(obs, now_c):
        message = phrase("above_usual", temp_c=now_c, usual_c=usual_c)
        yield Raise("temperature_high", Finding("warning", message, target_c=usual_c))
    elif active := obs.alerts.active.get("temperature_high"):
        # A critical alert is about the present, and ends with it whatever the peak may be.
        ahead_c = now_c if active.finding.severity == "critical" else peak_c
        is_inside = max(highest_c, ahead_c) <= min(
            limit_c, math.inf if usual_c is None else usual_c + ABOVE_USUAL_C / 2
        )
        if is_inside and not _is_rising(obs, now_c) and has_come_down(obs, tracking, highest_c):
            yield Clear("temperature_high", phrase("temperature_back", temp_c=now_c))


def _judge_low(
    obs: BatchObservation, recent: Recent, side: Side, limit_c: float, tracking: Tracking | None
) -> Iterator[Verdict]:
    lowest_c = min(recent.values)
    if side == "below":
        yield Raise("temperature_low", Finding("warning", phrase("below_limit", temp_c=recent.latest, limit_c=limit_c)))
    elif finding := too_cold(obs, tracking, max(recent.values)):
        yield Raise("temperature_low", finding)
    elif "temperature_low" in obs.alerts.active:
        # Only a setpoint or a person can show that a tank below its usual limit is where it was meant to be.
        is_inside = lowest_c >= (limit_c if tracking or obs.said_stage else obs.expected.limits_c[0])
        if is_inside and has_come_up(tracking, lowest_c):
            yield Clear("temperature_low", phrase("temperature_back", temp_c=recent.latest))


def _is_rising(obs: BatchObservation, now_c: float) -> bool:
    return now_c > (obs.series.level(TEMP, 1, 2) or now_c) + RISING_C


def _warmest_usual_c(obs: BatchObservation) -> float | None:
    """Return how warm its brand's batches have fermented, for a tank with a sensor that is not being rested."""
    usual_c = obs.expected.profile.temp_c
    is_watched = TEMP in obs.sensed and obs.hours > PULLED_IN_H and "temperature_high" not in obs.remarks.normal_h
    if usual_c is None or not is_watched or len(obs.series.values(SETPOINT, obs.hours)):
        return None
    return usual_c[1] if obs.stage in ("lag", "fermenting") else None


def _peak_is_news(obs: BatchObservation, now_c: float) -> bool:
    """Return whether to warn of a peak. After one alert it must be warming, since a stalled wash keeps its sugar."""
    if "temperature_high" not in obs.alerts.cleared_h:
        return True
    return now_c > (obs.series.interpolated(TEMP, 2) or now_c) + RISING_C


def _overheats_within_h(obs: BatchObservation, now_c: float, limit_c: float) -> float | None:
    """Return how soon a tank that is climbing away from its setpoint will pass its limit, if it will within 12 h.

    It is taken to go on warming by as much for each °P as it has been. With no setpoint to go by, the climb may be
    a free rise that the thermostat will stop.
    """
    series = obs.series
    setpoints_c = series.values(SETPOINT, RUNAWAY_H).tolist()
    if not setpoints_c or now_c < max(setpoints_c) + RUNAWAY_C:
        return None
    before_c, before_plato = series.level(TEMP, 1, RUNAWAY_H), series.level(PLATO, 1, RUNAWAY_H)
    if before_c is None or before_plato is None or now_c - before_c < LIMIT_DEADBAND_C:
        return None
    if (ahead := obs.forecast.plato) is None:
        return None
    fallen_plato = max(before_plato - ahead.median[0], 0.1)
    warming_c_per_plato = min((now_c - before_c) / fallen_plato, INSULATED_C_PER_PLATO)
    course_c = now_c + warming_c_per_plato * (ahead.median[0] - np.array(ahead.high))  # by the slowest likely fall
    if course_c.max() <= limit_c + LIMIT_DEADBAND_C:
        return None
    return max(SLOT_H * float(np.argmax(course_c > limit_c)), 1)
