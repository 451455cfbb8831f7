"""Decides whether a person's approval of a cold crash is valid, and when it lets the crash begin.

A crash stops the yeast for good, so the approval is judged afresh until the crash has begun.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from fermtwin.twin.alerts.observation import BatchObservation, Gravity
from fermtwin.twin.alerts.sampling import SAMPLE_AFTER_H
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.remarks import Remarks
from fermtwin.twin.schema.events import CrashApproval
from fermtwin.twin.schema.outputs import AlertKind
from fermtwin.twin.schema.recipe import Step

STALLS: tuple[AlertKind, ...] = ("late_start", "sluggish", "stuck")
LAG_H = 24.0  # A batch that has not started may be crashed only this soon, when none is called late to start.
AGREED_AFTER_H = 12.0  # A gravity is borne out by another that agrees with it at least this much later.
BRISK_PLATO_PER_DAY = 1.0  # A batch with sugar left may be crashed while it falls this fast, as no sluggish one does.


@dataclass(frozen=True)
class ApprovedCrash:
    """A person's approval of a batch's crash."""

    approval: CrashApproval
    was_due: bool = False  # it was approved when it was already due, and not in advance

    @classmethod
    def accept(cls, twin: BatchTwin, approval: CrashApproval, is_due: bool) -> Self:
        """Return the approved crash, or raise the reason why it cannot be approved."""
        recipe = twin.started.recipe
        if recipe is None or not recipe.steps or recipe.steps[-1].kind != "crash":
            raise InputError("this batch's recipe has no crash")
        crash = cls(approval, is_due)
        if crash._needs_test(twin):
            # Diacetyl is made while sugar falls, so an earlier test proves nothing.
            finish = twin.forecast.finish_hours if twin.forecast else None
            if finish is None or not twin.lab.valid("diacetyl_passed", twin.mass_balance, since_h=finish.median):
                raise InputError("gravity cannot tell diacetyl: enter a test passed since the finish, or waive it")
        if not crash.still_holds(twin):
            raise InputError("the batch has changed since that approval")
        return crash

    def still_holds(self, twin: BatchTwin) -> bool:
        """Return False after an addition, a failed or struck test, a stall, or a finish that was taken back."""
        news_h = [twin.mass_balance.added_h, twin.alerts.cleared_h.get("finished")]
        news_h += [alert.raised_h for kind, alert in twin.alerts.active.items() if kind in STALLS]
        if (test := twin.lab.latest("diacetyl_passed")) and not test.value:
            news_h.append(test.hours)
        approved_h = twin.hours_at(self.approval.time)
        if any(hours is not None and hours > approved_h for hours in news_h):
            return False
        return not self._needs_test(twin) or bool(twin.lab.valid("diacetyl_passed", twin.mass_balance))

    def may_begin(self, twin: BatchTwin, obs: BatchObservation | None, last_step: Step) -> bool:
        """Return whether the crash may begin if `last_step`, the step before it, is over.

        One that was approved in advance waits for a gravity measured since, in `obs`, because a sample that is yet
        to be entered may show a stall. A finished beer needs none if it was approved as such, or is no longer sampled.
        """
        last_gravity_h = twin.history.last_h("plato")
        if self.was_due or last_gravity_h is None:
            return True
        if twin.alerts.readings_invalid:
            return False
        if finished := twin.alerts.active.get("finished"):
            was_approved_as_finished = finished.raised_h <= twin.hours_at(self.approval.time)
            if was_approved_as_finished or twin.now_h - last_gravity_h > SAMPLE_AFTER_H:
                return True
        return obs is not None and obs.gravity is not None and shows_no_stall(obs.gravity, obs, last_step)

    def _needs_test(self, twin: BatchTwin) -> bool:
        return not self.approval.waive_diacetyl and twin.expected.style.tests_diacetyl


def shows_no_stall(gravity: Gravity, obs: BatchObservation, last_step: Step) -> bool:
    """Return whether a batch is in its expected range, where its recipe asks for the crash, or plainly at work.

    It is False until a stall has been over for `AGREED_AFTER_H`, since the gravity that ended it may be mistyped.
    """
    ends_h = [obs.alerts.cleared_h[kind] for kind in ("stuck", "sluggish") if kind in obs.alerts.cleared_h]
    if any(0 <= obs.hours - end_h < AGREED_AFTER_H for end_h in ends_h):
        return False
    if gravity.above_expected_final_plato <= 0:
        return True
    if last_step.attenuation_percent and gravity.attenuation_percent >= last_step.attenuation_percent:
        return True
    if not gravity.has_started:
        return obs.hours < LAG_H
    return (obs.forecast.rate_plato_per_day or 0) >= BRISK_PLATO_PER_DAY


def is_crash_logged_since(twin: BatchTwin, time: datetime) -> bool:
    """Return whether a person has logged a crash, or set that stage, at or after a time."""
    remarks = Remarks.of(twin.record, twin.now_h)
    return remarks.stage == "crashing" and remarks.stage_h >= twin.hours_at(time)
