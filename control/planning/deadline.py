"""`Deadline`, by when a batch's gravity must finish for its tank to be free in time, and how likely that is."""

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from scipy.special import ndtr

from fermtwin.control.planning.free_time import steps_end_h
from fermtwin.control.supervision.recipe_progress import RecipeProgress
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.schema.events import TankBooked
from fermtwin.twin.schema.outputs import Interval
from fermtwin.twin.wording.phrase import phrase

AIMED_SIGMAS = 1.0  # A plan aims to be this many standard deviations early, which is in time five times in six.
AT_RISK_PROBABILITY = 0.5  # A deadline is at risk while it is less likely than this to be met,
SAFE_PROBABILITY = 0.75  # and until it is this likely again.
LEAST_SPREAD = 0.05  # of the log of the hours that are left
_INTERVAL_SIGMAS = 1.645
_LATE_H = 1e5  # a finish after every step of fixed length


@dataclass(frozen=True)
class Deadline:
    """A booking, against one batch's latest forecast. Hours count from that forecast."""

    needed_in_h: float  # until the tank must be empty, from the present
    finish_within_h: float  # which is negative if the recipe's steps alone take too long
    finish_in_h: Interval | None  # at the present temperature, or None if it is not expected to finish
    has_finished: bool

    @classmethod
    def of(cls, twin: BatchTwin, steps: RecipeProgress, booking: TankBooked | None) -> Self | None:
        """Return a batch's deadline, or None if it has no booking or no forecast of gravity."""
        forecast, recipe = twin.forecast, twin.started.recipe
        if booking is None or booking.needed_at is None or forecast is None or forecast.final_plato is None:
            return None
        now_h, finish = forecast.hours, forecast.finish_hours
        needed_h = twin.hours_at(booking.needed_at - timedelta(hours=booking.cleaning_hours))
        due_h = needed_h - (steps_end_h(recipe, steps, _LATE_H, now_h) - _LATE_H)
        has_finished = finish is not None and (finish.median <= now_h or "finished" in twin.alerts.active)
        soonest_h = min(finish.median, now_h) if finish else now_h
        if max(steps_end_h(recipe, steps, soonest_h, now_h), twin.now_h) > needed_h:
            due_h = -math.inf
        elif has_finished:
            due_h = math.inf
        finish_in_h = Interval(**{name: max(hours - now_h, 1) for name, hours in finish}) if finish else None
        return cls(needed_h - max(twin.now_h, now_h), due_h - now_h, finish_in_h, has_finished)

    @property
    def aim_in_h(self) -> float | None:
        """The finish that a plan should aim for, or None once warmth can change nothing."""
        if self.finish_in_h is None or self.has_finished:
            return None
        return max(self.finish_within_h, 0) * math.exp(-AIMED_SIGMAS * self._spread(self.finish_in_h.high))

    def probability(self, soonest_share: float) -> float:
        """Return how likely it is to be met by a plan that takes this share of the forecast's hours."""
        finish = self.finish_in_h
        if finish is None or self.finish_within_h <= 0:
            return 0.0
        margin = math.log(self.finish_within_h / (soonest_share * finish.median))
        return round(float(ndtr(margin / self._spread(finish.high if margin > 0 else finish.low))), 2)

    def _spread(self, edge_h: float) -> float:
        assert self.finish_in_h is not None
        return max(abs(math.log(edge_h / self.finish_in_h.median)) / _INTERVAL_SIGMAS, LEAST_SPREAD)


def judge_deadline(deadline: Deadline | None, probability: float | None) -> list[Verdict]:
    """Return the verdict on `deadline_at_risk`, if the probability is not one at which it stays as it is."""
    if deadline is None or probability is None:
        return [Clear("deadline_at_risk", phrase("no_deadline"))]
    if probability >= SAFE_PROBABILITY:
        return [Clear("deadline_at_risk", phrase("deadline_likely", percent=100 * probability))]
    if probability >= AT_RISK_PROBABILITY:
        return []
    message = phrase("deadline_at_risk", days=max(deadline.needed_in_h, 0) / 24, percent=100 * probability)
    return [Raise("deadline_at_risk", Finding("warning", message))]
