"""`finished`. A lag phase, silence or a cold crash is never evidence of it."""

from collections.abc import Iterator

import numpy as np

from fermtwin.twin.alerts.book import Change, Finding
from fermtwin.twin.alerts.evidence import BLOCK_H, Evidence, Gravity, Stretch
from fermtwin.twin.grid import PLATO, SLOT_H, TEMP

STEADY_H = 24.0  # at 20 °C, and longer when colder
STEADY_BY_HAND_H = 48.0  # two mornings apart
STEADY_AGAIN_H = 78.0  # after a dry hop or a false finish, when it may creep by 0.1 °P a day
STEADY_PLATO = 0.1  # a day
RISEN_PLATO = 1.5  # less is a sensor, unless it takes the batch out of its expected range


def finish_changes(seen: Evidence) -> Iterator[Change]:
    if (gravity := seen.gravity) is None:
        return
    if finished := seen.book.standing.get("finished"):
        moved = (seen.progress.level(PLATO, 2 * BLOCK_H) or 0) - (finished.plato or 0)
        if not -seen.deadband_plato <= moved <= (RISEN_PLATO if gravity.short_plato <= 0 else seen.deadband_plato):
            way = f"{'risen' if moved > 0 else 'fallen'} by {seen.say.gravity_change(abs(moved))}"
            yield Change("finished", seen.hours, f"Gravity has {way}: do not count on it being finished.")
    elif gravity.began and gravity.short_plato <= 0 and not (seen.book.blind or seen.chilled):
        stretch = seen.stretch(steady_h(seen))
        if stretch and _is_over(stretch, gravity, seen):
            yield Change("finished", seen.hours, _finished(stretch, gravity, seen))


def steady_h(seen: Evidence) -> float:
    """How long gravity must hold. A cold or slow batch has a slow tail, and needs longer."""
    if seen.expected.product == "wash":
        return STEADY_H / 2
    if seen.journal.hopped_h is not None or "finished" in seen.book.cleared_h:
        return STEADY_AGAIN_H
    if seen.by_hand:
        return STEADY_BY_HAND_H
    top, now = seen.progress.top_plato or 0, seen.progress.plato or 0
    falling = np.flatnonzero(np.abs(seen.progress.grid[:, PLATO] - (top + now) / 2) < 0.45 * (top - now))
    falling_h = (falling[-1] - falling[0]) * SLOT_H if len(falling) else 0
    return max(STEADY_H * seen.coldness, min(0.36 * falling_h, 42))


def _is_over(stretch: Stretch, gravity: Gravity, seen: Evidence) -> bool:
    """Steady readings, and a forecast that agrees: it can tell a slow tail or a pause from an end."""
    final = seen.forecast.final_plato
    days = 1 if stretch.hours > STEADY_BY_HAND_H else max(stretch.hours / 24, 1)
    if TEMP in seen.sensed and not len(seen.progress.values(TEMP, BLOCK_H)):  # it may have been crashed
        return False
    if final is None or stretch.fall_plato > days * STEADY_PLATO or stretch.spread_plato > 0.27:
        return False
    # After a dry hop the forecast's low edge is widened by rule, and the longer wait takes its place.
    doubt_plato = gravity.plato - final.low if seen.journal.hopped_h is None else 0
    return gravity.plato - final.median <= 0.25 and doubt_plato <= (1.2 if seen.by_hand else 0.9)


def _finished(stretch: Stretch, gravity: Gravity, seen: Evidence) -> Finding:
    held = f"{seen.say.gravity(gravity.plato)} for {stretch.hours + BLOCK_H * (not seen.by_hand):.0f} h"
    advice = {
        "wine": "Confirm residual sugar before racking or adding sulphite.",
        "wash": "Confirm the gravity by hand before charging the still.",
    }.get(seen.expected.product or "", "Confirm with a sample, and test for diacetyl before you crash or package it.")
    message = f"Looks finished: gravity has held at {held}, {gravity.standing}."
    return Finding("info", message, advice, gravity.plato)
