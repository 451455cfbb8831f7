"""The rules for `gravity_step`: a sudden change of gravity that nothing logged explains, or a new batch's wort."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from fermtwin.twin.alerts.observation import BLOCK_H, MOVED_PLATO, BatchObservation
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.series.grid import PLATO
from fermtwin.twin.wording.phrase import phrase

STEP_PLATO = 1.5  # A step is a change of more than this, which bubbles or cooling do not make in a float.
STEP_LASTED_H = 4.0  # Gravity must have stayed at its new level for this long.
STEP_TAKES_H = 2.0  # A sensor's values in this time before that are neither the old level nor the new one.
SUDDEN_FALL_H = 8.0  # A fall is a step only if the old level was seen this lately.
FEWEST_VALUES = 3  # A sensor needs this many values at each level.
GRAVITY_SETTLES_H = 12.0  # Gravity may step freely for this long after the pitch.
EXPLAINED_H = 24.0  # An addition explains a step for this long.
STEP_STANDS_H = 72.0  # The alert clears by itself after this long.
STEP_RESTS_H = 24.0  # It is not raised for this long after it cleared, or after the pitch.
WORT_REMEMBERED_H = 720.0  # After this long a rise may have left the kept history, and only a person can explain it.


def judge_new_wort(obs: BatchObservation) -> Iterator[Verdict]:
    """Ask which batch this is after a large rise. Until people answer, nothing is finished, advised or commanded."""
    # The rise may also vanish with no new gravity, once a float proves to have been on its way out of the beer.
    if obs.series.plato is None or (obs.gravity is None and not obs.alerts.asks_about_wort):
        return
    if (rise := obs.new_wort) and obs.stage != "soaking":
        message = phrase("new_wort", from_plato=rise.from_plato, plato=rise.plato)
        yield Raise("gravity_step", Finding("warning", message, plato=rise.from_plato, invalidates_readings=True))
    elif obs.alerts.asks_about_wort and obs.hours - obs.alerts.active["gravity_step"].raised_h < WORT_REMEMBERED_H:
        yield Clear("gravity_step", phrase("step_over", plato=obs.gravity.plato if obs.gravity else obs.series.plato))


def judge_step(obs: BatchObservation) -> Iterator[Verdict]:
    """Warn of a smaller step, up or down, and clear the warning when gravity returns or the step is old."""
    if obs.gravity is None or obs.new_wort or obs.alerts.asks_about_wort or obs.stage == "soaking":
        return
    if active := obs.alerts.active.get("gravity_step"):
        from_old_level = obs.series.values(PLATO, STEP_LASTED_H) - (active.finding.plato or 0)
        if obs.hours - active.raised_h > STEP_STANDS_H or np.abs(from_old_level).max() < MOVED_PLATO:
            yield Clear("gravity_step", phrase("step_over", plato=obs.gravity.plato))
    elif obs.hours > obs.alerts.cleared_h.get("gravity_step", 0) + STEP_RESTS_H and (step := _find_step(obs)):
        from_plato, plato = step
        message = phrase("stepped", from_plato=from_plato, plato=plato)
        yield Raise("gravity_step", Finding("warning", message, plato=from_plato))


def _find_step(obs: BatchObservation) -> tuple[float, float] | None:
    """Return the gravity before and after a step that has just lasted long enough, if there is one."""
    series = obs.series
    ages_h = series.ages_h(PLATO)
    earlier = ages_h.searchsorted(STEP_LASTED_H if obs.by_hand else STEP_LASTED_H + STEP_TAKES_H)
    if earlier == len(ages_h):
        return None
    before_ago_h = float(ages_h[earlier])
    before_h = obs.hours - before_ago_h
    added_h = obs.mass_balance.added_h
    if before_h < GRAVITY_SETTLES_H or (added_h is not None and added_h > before_h - EXPLAINED_H):
        return None
    before = series.values(PLATO, BLOCK_H, before_ago_h).tolist()
    after = series.values(PLATO, STEP_LASTED_H).tolist()
    if not obs.by_hand and min(len(before), len(after)) < FEWEST_VALUES:
        return None
    # One sample that was misread as low is no level to rise from.
    from_plato = series.values(PLATO, 2 * BLOCK_H, before_ago_h).max() if obs.by_hand else median(before)
    has_risen = min(after) - from_plato > STEP_PLATO
    # Gravity falls anyway, so a fall is a step only if a sensor shows it to be sudden, and level on both sides.
    is_level = max(before) - min(before) < MOVED_PLATO and max(after) - min(after) < MOVED_PLATO
    is_sudden = is_level and before_ago_h < SUDDEN_FALL_H
    has_dropped = is_sudden and not obs.by_hand and min(before) - max(after) > STEP_PLATO
    if has_risen or has_dropped:
        return median(before), median(after)
    return None
