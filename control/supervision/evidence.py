"""Judges whether a batch's gravity is good cause to begin a step of its recipe, or shows that it never was."""

import numpy as np

from fermtwin.control.supervision.crash import AGREED_AFTER_H, shows_no_stall
from fermtwin.control.supervision.recipe_progress import gravity_ends
from fermtwin.twin.alerts.gravity_rise import LOGGED_WITHIN_H
from fermtwin.twin.alerts.observation import BLOCK_H, BatchObservation
from fermtwin.twin.schema.recipe import Step
from fermtwin.twin.series.grid import PLATO

STABLE_FALL_PLATO = 0.15  # For a recipe's `stable_hours`, gravity may fall by this.
STABLE_SPREAD_PLATO = 0.3  # It may vary by this.
CONTRADICTS_PLATO = 1.5  # A step is taken back if gravity turns out to be this far short of beginning it.


def allows(obs: BatchObservation, step_before: Step, step: Step) -> bool:
    """Return whether a slot's gravity is good cause to go from one step to the next."""
    gravity = obs.gravity
    assert gravity is not None
    attenuation_percent = gravity.attenuation_percent if gravity.has_started else 0
    if not gravity_ends(step_before, attenuation_percent, is_stable(obs, step_before)) or obs.is_sample_doubted:
        return False
    return step.kind != "crash" or shows_no_stall(gravity, obs, step_before)


def contradicts(obs: BatchObservation, step_before: Step, evidence_h: float) -> bool:
    """Return whether a later slot shows that the gravity which ended a step, at `evidence_h`, was too low to be true.

    The later gravity may be the wrong one instead. So this is False if any gravity from `AGREED_AFTER_H` after the
    first has agreed with that one, or if the estimate finds that the step has ended.
    """
    gravity, added_h = obs.gravity, obs.mass_balance.added_h
    if gravity is None or not step_before.attenuation_percent or obs.hours <= evidence_h:
        return False
    if added_h is not None and added_h > evidence_h - LOGGED_WITHIN_H:
        return False
    ending_plato = gravity.og_plato * (1 - step_before.attenuation_percent / 100)
    latest_plato = obs.series.grid[-1, PLATO] if obs.by_hand else gravity.plato  # A retest is not averaged away.
    if latest_plato <= ending_plato + CONTRADICTS_PLATO:
        return False
    later_plato = obs.series.values(PLATO, max(obs.hours - evidence_h - AGREED_AFTER_H, 0))
    if (later_plato <= ending_plato + CONTRADICTS_PLATO).any() or obs.estimate is None:
        return False
    _, median_plato, _ = obs.estimate.plato_at(np.array([obs.hours]))[0]
    return bool(median_plato > ending_plato)


def is_stable(obs: BatchObservation, step: Step) -> bool:
    """Return whether gravity has held for the step's `stable_hours`. A batch that has stopped short is not stable."""
    if not step.stable_hours or obs.gravity is None or obs.gravity.above_expected_final_plato > 0 or obs.chilled:
        return False
    trend = obs.trend(step.stable_hours + BLOCK_H)
    return trend is not None and trend.spread_plato <= STABLE_SPREAD_PLATO and trend.fall_plato <= STABLE_FALL_PLATO
