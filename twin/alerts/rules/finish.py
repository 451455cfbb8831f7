"""The rule for `finished`: gravity has held in its expected range, and the estimate agrees that it will stay.

A lag phase, a silent sensor or a cold crash is never evidence of a finish.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fermtwin.twin.alerts.observation import BLOCK_H, BatchObservation, Gravity, GravityTrend
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.series.grid import PLATO, SLOT_H, TEMP
from fermtwin.twin.wording.phrase import Phrase, phrase

STEADY_AGAIN_H = 78.0  # Gravity must hold for this long after a dry hop or a false finish, when it may creep.
STEADY_CREEPING_H = 120.0  # It must hold for this long while its earlier batches still had more to fall.
STEADY_SHARE_OF_FALL = 0.36  # A slow batch has a slow tail, and must hold for this share of the time that it fell.
STEADY_FALL_PLATO = 0.11  # Gravity that holds falls by no more than this.
STEADY_SPREAD_PLATO = 0.27  # It also varies by no more than this, which is one step of a coarse float.
STILL_TO_FALL_PLATO = 0.4  # The estimate must find a further fall of this unlikely,
FALLING_PROBABILITY = 0.15  # which means no more likely than this,
FALLING_WITHIN_H = 504.0  # within this long.
FALLEN_STANDARD_ERRORS = 3.0  # Hand samples show a fall once it is this many times their standard error.
RISEN_PLATO = 1.5  # A smaller rise is the sensor's, unless it takes the batch out of its expected range.


def judge_finish(obs: BatchObservation) -> Iterator[Verdict]:
    gravity = obs.gravity
    if finished := obs.alerts.active.get("finished"):
        yield from _judge_finished(finished.finding, gravity, obs)
        return
    if not (gravity and gravity.has_started and gravity.is_in_range) or obs.alerts.readings_invalid:
        return
    if obs.chilled or obs.said_stage == "crashing":
        return
    trend = obs.trend(steady_h(obs))
    if trend and _has_held(trend, obs) and _will_stay(gravity, obs):
        style = obs.expected.style_at_finish(gravity.og_plato, gravity.plato)
        held_h, check = trend.hours + obs.block_h, phrase(style.confirm)
        message = phrase("finished", plato=gravity.plato, hours=held_h, extent=gravity.extent, check=check)
        to_test = ("diacetyl",) if style.tests_diacetyl else ()
        yield Raise("finished", Finding("info", message, plato=gravity.plato, quantities=to_test))


def _judge_finished(finding: Finding, gravity: Gravity | None, obs: BatchObservation) -> Iterator[Verdict]:
    """Take a finish back if gravity moves, and stop asking for a diacetyl test once the beer has been crashed."""
    change_plato = (obs.series.level(PLATO, 2 * BLOCK_H) or 0) - (finding.plato or 0)
    if obs.series.disagreement_plato is not None:
        yield Clear("finished", phrase("sample_against_finish"))
    elif gravity and change_plato > (RISEN_PLATO if gravity.is_in_range else obs.deadband_plato):
        yield Clear("finished", phrase("risen_since_finish", plato=change_plato))
    elif gravity and round(-change_plato, 3) > _fallen_after_plato(obs):
        yield Clear("finished", phrase("fallen_since_finish", plato=-change_plato))
    elif finding.quantities and obs.chilled:
        message = Phrase(finding.message.code, {**finding.message.values, "check": phrase("confirm_crashed")})
        yield Raise("finished", replace(finding, message=message, quantities=()))


def _fallen_after_plato(obs: BatchObservation) -> float:
    """Return the fall that takes a finish back. It is smaller for hand samples, which do not wander as floats do."""
    if not obs.by_hand or obs.chilled:
        return obs.deadband_plato
    return min(round(FALLEN_STANDARD_ERRORS * float(obs.series.gravity_noise_plato()[-1]), 3), obs.deadband_plato)


def steady_h(obs: BatchObservation) -> float:
    """Return how long this batch's gravity must hold before it counts as steady."""
    style_h = obs.expected.style.steady_h
    if obs.hours < obs.expected.profile.falls_until_h:
        return STEADY_CREEPING_H
    if obs.mass_balance.hopped_h is not None or "finished" in obs.alerts.cleared_h:
        return STEADY_AGAIN_H * style_h / 24
    if obs.by_hand:
        return obs.expected.style.samples_agree_h
    series = obs.series
    top_plato, now_plato = series.first_plato or 0, series.plato or 0
    falling = np.flatnonzero(
        np.abs(series.grid[:, PLATO] - (top_plato + now_plato) / 2) < 0.45 * (top_plato - now_plato)
    )
    falling_h = SLOT_H * float(np.ptp(falling)) if len(falling) else 0
    return max(style_h * obs.temperature_time_factor, min(STEADY_SHARE_OF_FALL * falling_h, STEADY_AGAIN_H))


def _has_held(trend: GravityTrend, obs: BatchObservation) -> bool:
    if TEMP in obs.sensed and not len(obs.series.values(TEMP, BLOCK_H)):
        return False  # with its probe silent, the tank may have been crashed
    if not obs.by_hand and _samples_fall(obs, trend.hours + BLOCK_H):
        return False
    return trend.fall_plato <= STEADY_FALL_PLATO and trend.spread_plato <= STEADY_SPREAD_PLATO


def _samples_fall(obs: BatchObservation, within_h: float) -> bool:
    """Return whether a tank's hand samples have fallen in the last hours, whatever its sensor shows.

    The merged series cannot tell, since each sample shifts the sensor's whole past, which stays as level as it was.
    """
    for one in obs.series.instruments:
        if one.kind == "sensor":
            continue
        latest = one.values[-round(within_h / SLOT_H) :]
        latest = latest[np.isfinite(latest)]
        if len(latest) and round(latest[0] - latest[-1], 3) > FALLEN_STANDARD_ERRORS * one.noise:
            return True
    return False


def _will_stay(gravity: Gravity, obs: BatchObservation) -> bool:
    """Return whether the estimate, which can tell a slow tail or a coarse instrument from an end, expects no more."""
    if obs.estimate is None:
        return False
    staying = obs.estimate.probability_above(gravity.plato - STILL_TO_FALL_PLATO, obs.hours + FALLING_WITHIN_H)
    return 1 - staying <= FALLING_PROBABILITY
