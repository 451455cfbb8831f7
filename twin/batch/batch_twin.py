"""`BatchTwin`, the model of one running batch. It reads the batch's record, and gives forecasts and alerts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from fermtwin.twin.alerts.news import news
from fermtwin.twin.alerts.notices import Notices
from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.alerts.record import AlertRecord
from fermtwin.twin.alerts.rules.sensors import judge_sensors
from fermtwin.twin.alerts.rules.silence import judge_silence, may_be_silent
from fermtwin.twin.alerts.sampling import DueSample, next_sample
from fermtwin.twin.alerts.states import AlertStates
from fermtwin.twin.alerts.verdicts import Finding, Raise, Verdict
from fermtwin.twin.batch.activity_log import ActivityLog
from fermtwin.twin.batch.estimating import ESTIMATE_EVERY_H, Estimator
from fermtwin.twin.batch.forecasting import ClosedSlot, Forecaster, LimitsAt, NeedsInference
from fermtwin.twin.batch.judgement import LIVE_KINDS, REPORTED_FOR_H, Judgement, Stretch
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.lab_results import LabResults
from fermtwin.twin.chemistry.mass_balance import MassBalance
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError
from fermtwin.twin.estimate.estimate import Arrival, Estimate
from fermtwin.twin.forecast.streaming import LstmState
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.profiles.profile import Profile
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Acknowledgement, BatchStarted, TankInput
from fermtwin.twin.schema.outputs import Alert, Forecast, PlanPoint, output_id
from fermtwin.twin.schema.ranges import RANGES
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO, SLOT_H, closing_hour, slot_of
from fermtwin.twin.series.history import History
from fermtwin.twin.tasks.announcement import judge_tasks, tasks_basis
from fermtwin.twin.tasks.schedule import with_tasks

FRESH_INTERVALS = 3  # A sensor's reading stays fresh for this many of its usual intervals.
SHORTEST_FRESH_H = 1.0  # It stays fresh for at least this long.
LONGEST_FRESH_H = 6.0  # It stays fresh for at most this long.

_ENDED_BY_A_READING = frozenset({"sensor_silent", "sample_due", "sensor_fault", "unit_mismatch"})


class Judged(NamedTuple):
    """What a pass of the rules gave."""

    from_h: float  # the hour from which the record had changed
    forecasts: list[Forecast]  # to publish
    alerts: list[AlertRecord]  # to publish
    with_gravity: list[BatchObservation]  # of the slots that it judged, oldest first
    last: ClosedSlot | None


@dataclass
class BatchTwin:
    """One batch in one tank: its record, and what the LSTM and the alert rules make of it.

    When the clock passes a half-hour slot's end, `close_slot` advances the LSTM by one step, makes a forecast, and
    runs the rules. After any other change to the record, `judge_changes` runs them again from the hour that changed.
    Every method that can change an alert returns those changes.
    """

    record: BatchRecord
    alerts: AlertStates = field(default_factory=AlertStates)
    notices: Notices = field(default_factory=Notices)
    activity_log: ActivityLog = field(default_factory=ActivityLog)
    lstm_state: LstmState = field(default_factory=LstmState)
    now_h: float = 0.0  # the clock, in hours from the pitch
    next_slot: int = 0  # the open slot. Earlier ones have been closed or passed over
    late_judged_h: float | None = None  # the clock's hour when closed slots were last judged again
    restarts: int = 0  # how often this batch's hours have begun again in this tank, which keeps its ids apart
    forecast_until_h: float = 0.0  # the latest hour for which a forecast has been published
    revised_forecasts: int = 0  # how many have been published for such an hour again, which keeps their ids apart
    outlook_due: bool = False  # a gravity has come since the last forecast
    # These are as of the last slot that was judged.
    profile: Profile = field(default_factory=Profile)
    estimate: Estimate | None = None
    due_sample: DueSample | None = None
    is_in_range: bool = False  # whether its latest gravity is one at which it may end
    forecast: Forecast | None = None
    sensor_diagnosis: Finding | None = None

    def __post_init__(self) -> None:
        self._judged_tasks_basis: tuple[int, int] | None = None

    # What it can be asked.

    @property
    def started(self) -> BatchStarted:
        return self.record.started

    @property
    def expected(self) -> Expectations:
        return Expectations(self.started, None, self.profile)

    @property
    def history(self) -> History:
        return self.record.history

    @property
    def lab(self) -> LabResults:
        return self.record.lab

    @property
    def mass_balance(self) -> MassBalance:
        return self.record.course.balance_at()

    @property
    def has_late_changes(self) -> bool:
        """Whether its record has changed in a slot that has already closed."""
        from_h = self.record.unjudged_from_h
        return from_h is not None and slot_of(from_h) < self.next_slot

    def hours_at(self, time: datetime) -> float:
        return self.record.hours_at(time)

    def time_at(self, hours: float) -> datetime:
        return self.record.time_at(hours)

    def header(self, hours: float, *about: str) -> dict[str, Any]:
        """Return the fields that every output has. Its id follows from the batch, the time and what it is `about`."""
        tank_id, batch_id, time = self.started.tank_id, self.started.batch_id, self.time_at(hours)
        if self.restarts:
            about = (*about, f"restart {self.restarts}")
        identity = output_id(tank_id, batch_id, *about, time)
        return {"id": identity, "tank_id": tank_id, "batch_id": batch_id, "time": time, "hours": round(hours, 4)}

    def series(self) -> CleanedSeries:
        """Return every measurement so far, even of a slot that is still open."""
        return self.record.series()

    def diary(self, units: Units) -> list[TankInput | Alert]:
        """Return its entries, its latest alerts and what else people did to it, oldest first."""
        diary = [*self.record.events(), *self.record.strikes, *self.activity_log.worded(units)]
        return sorted(diary, key=lambda one: one.time)

    def is_fresh(self, name: str) -> bool:
        """Return whether a quantity was measured in this tank, lately enough to act on."""
        last_h = self.history.last_h(name)
        if last_h is None or last_h < self.history.arrived_h:
            return False
        slowest_h = max((every_h for _, every_h in self.history.sensor_timings(name)), default=0)
        return self.now_h - last_h <= _fresh_for_h(slowest_h)

    def due_h(self, now_h: float, ending: bool) -> float | None:
        """Return the open slot's closing hour, if that has passed with readings fresh enough to forecast from."""
        hours = closing_hour(self.next_slot)
        has_passed = hours < now_h or (ending and hours == now_h)
        return hours if has_passed and self._has_forecast_at(self.next_slot) else None

    def arrival(self, plato: float) -> Arrival:
        """Return the batch hour at which gravity will come down to a level, or at which it did."""
        series = self.series()
        if self.estimate is None or series.plato is None:
            raise InputError(f"tank {self.started.tank_id} has no forecast, for want of a gravity in the last two days")
        if series.plato <= plato:
            return Arrival(*[series.fell_to_h(plato)] * 3)
        return self.estimate.arrival(plato, series.hours - float(series.ages_h(PLATO)[0]), series.plato)

    def what_if(self, plan: Sequence[PlanPoint], models: Models) -> NeedsInference[Forecast]:
        """Make the latest forecast again, under other setpoints. This changes nothing."""
        tank_id = self.started.tank_id
        if self.forecast is None:
            raise InputError(f"tank {tank_id} has no forecast from gravity and temperature yet")
        slot = slot_of(self.forecast.hours)
        if self._has_gravity_after_a_gap(self.record.series(slot)):
            raise InputError(
                f"tank {tank_id} has no forecast from its latest gravity yet: "
                "try again after the next forecast, which is due within half an hour"
            )
        forecaster = self._forecaster(models, replace(self.lstm_state))
        return forecaster.what_if(slot, plan, self.alerts)

    # What sensors and people do to it.

    def after_reading(self, hours: float, has_gravity: bool) -> list[AlertRecord]:
        """Follow a reading that its record has taken, and return the alerts that it changes at once."""
        self.outlook_due = self.outlook_due or has_gravity
        if self.record.unjudged_from_h is not None and slot_of(hours) > self.next_slot:
            self._open_last_measured_slot()
        if _ENDED_BY_A_READING.isdisjoint(self.alerts.active) and not self.record.validator.suspicious:
            return []
        alerts = self.advance_clock(hours)
        return alerts + self.apply(judge_sensors(self.record.validator, self.sensor_diagnosis, self.now_h))

    def acknowledge(self, event: Acknowledgement) -> list[AlertRecord]:
        record = self.notices.acknowledge(event, self.hours_at(event.time), self.header)
        return [record] if record else []

    def without_measurements(self, now: datetime) -> "BatchTwin":
        """Return this batch with only its entries and its alerts, to go on after an error."""
        self.record.forget_measurements()
        kept = self.record, self.alerts, self.notices, self.activity_log
        return BatchTwin(*kept, now_h=max(self.hours_at(now), 0), restarts=self.restarts + 1)

    # What time does to it.

    def set_clock(self, now_h: float) -> None:
        """Put the clock at an hour without judging anything, as when a saved batch is opened."""
        self.now_h = now_h

    def advance_clock(self, now_h: float) -> list[AlertRecord]:
        """Move the clock on, raise what silence calls for, and clear what a reading has ended."""
        self.now_h = max(self.now_h, now_h)
        alerts = []
        if (basis := tasks_basis(self.record, self.now_h)) != self._judged_tasks_basis:
            self._judged_tasks_basis = basis
            alerts = self.apply(judge_tasks(self.record, self.forecast, self.now_h, self.alerts))
        sample = self.due_sample if self.forecast else next_sample(self.record, None, self.profile.working_days)
        if not may_be_silent(self.history, self.now_h, self.alerts, sample):
            return alerts
        return alerts + self.apply(judge_silence(self.history, self.now_h, self.alerts, sample, self.is_in_range))

    def rewind(self, hours: float) -> None:
        """Put the clock back, and forget what was measured after that hour."""
        self.record.cut_off(hours)
        self.record.mark_unjudged(hours)
        self.now_h = max(hours, 0)
        self.next_slot = max(min(self.next_slot, slot_of(hours)), self.history.first_slot)
        self.forecast_until_h = 0.0
        self.restarts += 1

    def close_slot(self, models: Models, limits_at: LimitsAt) -> NeedsInference[Judged]:
        """Close the open slot: make its forecast, and run every alert rule."""
        slot, from_h = self.next_slot, self.record.unjudged_from_h
        stretch = Stretch.of_one(slot)
        if from_h is not None and slot_of(from_h) < slot:
            stretch = Stretch.since(self.record, self.alerts, slot_of(from_h), slot, REPORTED_FOR_H)
        self.next_slot += 1
        return (yield from self._judge(stretch, self.lstm_state, models, limits_at, publishes=True))

    def judge_changes(self, models: Models, limits_at: LimitsAt, is_by_person: bool) -> NeedsInference[Judged]:
        """Judge the batch again from the hour at which its record has changed.

        A person's entry takes effect at once, so the open slot is then judged too, and the forecast is published.
        """
        self._open_last_measured_slot()
        self.late_judged_h = self.now_h
        self.outlook_due = self.outlook_due or is_by_person
        stretch, last_slot = None, self._last_slot_to_judge(includes_open=is_by_person)
        if last_slot is not None:
            changed_slot, whole_h = slot_of(self.record.unjudged_from_h or 0), 0 if is_by_person else REPORTED_FOR_H
            stretch = Stretch.since(self.record, self.alerts, changed_slot, last_slot, whole_h)
        is_open = last_slot == self.next_slot  # The LSTM will step through that slot again, once it is whole.
        lstm_state = replace(self.lstm_state) if is_open else self.lstm_state
        judged = yield from self._judge(stretch, lstm_state, models, limits_at, publishes=is_by_person)
        return judged._replace(alerts=judged.alerts + self.advance_clock(self.now_h))

    def apply(self, verdicts: Iterable[Verdict]) -> list[AlertRecord]:
        """Apply verdicts on the present, and return the changes of state to publish."""
        records = []
        for verdict in verdicts:
            hours = verdict.hours if isinstance(verdict, Raise) and verdict.hours is not None else self.now_h
            if self.alerts.apply(verdict, hours):
                records += self._publish(verdict, hours)
        return records

    def _judge(
        self, stretch: Stretch | None, lstm_state: LstmState, models: Models, limits_at: LimitsAt, publishes: bool
    ) -> NeedsInference[Judged]:
        record = self.record
        changed_h = math.inf if record.unjudged_from_h is None else record.unjudged_from_h
        first_slot = slot_of(min(changed_h, self.now_h))
        first_slot = max(min(stretch.measured[0], first_slot) if stretch else first_slot, self.history.first_slot)
        from_h = first_slot * SLOT_H if first_slot else -math.inf
        self.profile = self.profile.renewed(self.started, models.memory)
        forecaster = self._forecaster(models, lstm_state)
        record.mark_judged()
        self._judged_tasks_basis = None
        judgement = Judgement(forecaster, limits_at, self.alerts.wound_back(from_h, LIVE_KINDS), from_h)
        yield from judgement.run(stretch)

        last = judgement.last
        self.estimate = last.obs.estimate if last else None
        self.due_sample = next_sample(record, last.obs if last else None, self.profile.working_days)
        self.is_in_range = bool(last and (gravity := last.obs.latest_gravity) and gravity.is_in_range)
        self.sensor_diagnosis = last.sensor_diagnosis if last else None
        if last is None or last.obs.hours < self.now_h:
            judgement.apply(judge_sensors(record.validator, self.sensor_diagnosis, self.now_h), self.now_h)
        forecast = forecaster.to_publish(last, self._is_outlook_due(last.obs, publishes)) if last else None
        if forecast and last:
            forecast = with_tasks(forecast, record, last.obs.series, self.estimate, judgement.alerts)
        forecasts = self._take_forecast(forecast, publishes)
        judgement.apply(judge_tasks(record, self.forecast, self.now_h, judgement.alerts), self.now_h)
        with_gravity = [obs for obs in judgement.observed if obs.gravity]
        return Judged(changed_h, forecasts, self._take_alerts(judgement), with_gravity, last)

    def _forecaster(self, models: Models, lstm_state: LstmState) -> Forecaster:
        """Return a forecaster, which starts from the latest estimate unless the record has changed under that."""
        estimator, changed_h = Estimator(self.record, models, lstm_state), self.record.unjudged_from_h
        if self.estimate and (changed_h is None or changed_h > self.estimate.hours):
            estimator.made[slot_of(self.estimate.hours)] = self.estimate
        return Forecaster(estimator, self.header, self.profile)

    def _is_outlook_due(self, obs: BatchObservation, publishes: bool) -> bool:
        """Return whether a forecast needs an outlook: that of each hand sample does, and a sensor's every six hours."""
        if obs.by_hand:
            return self.outlook_due or obs.gravity is not None
        if obs.series.is_sampled[-1]:
            return True
        # One that has been published for this very slot is being replaced.
        until_h = min(self.forecast_until_h, obs.hours - SLOT_H)
        return publishes and obs.hours // ESTIMATE_EVERY_H > until_h // ESTIMATE_EVERY_H

    def _take_forecast(self, forecast: Forecast | None, publishes: bool) -> list[Forecast]:
        """Make a forecast the batch's own, and return it to be published if it says anything new."""
        before, self.forecast = self.forecast, forecast
        if forecast is None or not publishes:
            return []
        self.outlook_due = False
        if forecast.hours > self.forecast_until_h:
            self.forecast_until_h = forecast.hours
            return [forecast]
        if before and not _says_more(forecast, before):
            self.forecast = before
            return []
        self.revised_forecasts += 1
        identity = self.header(forecast.hours, "forecast", f"revision {self.revised_forecasts}")["id"]
        self.forecast = forecast.model_copy(update={"id": identity})
        return [self.forecast]

    def _take_alerts(self, judgement: Judgement) -> list[AlertRecord]:
        """Make a pass's alerts the batch's own, and return what must be published for the same ones to stand."""
        before, self.alerts, notices = self.alerts, judgement.alerts, self.notices
        if not (judgement.changes or notices.standing or self.alerts.active):
            notices.inherited = None
            return []
        has_arrived = notices.inherited is not None  # Its past has been published in its last tank.
        since_h = math.inf if has_arrived else (self.history.last_h() or 0) - REPORTED_FOR_H
        records: list[AlertRecord] = []
        for verdict, hours in list(news(before, notices.standing, judgement.changes, self.alerts, since_h, self.now_h)):
            records += self._publish(verdict, self.now_h if has_arrived else hours)
        for kind, alert in self.alerts.active.items():
            if kind not in LIVE_KINDS:
                notices.reword(kind, alert.finding.message)
        notices.inherited = None
        return records

    def _publish(self, verdict: Verdict, hours: float) -> list[AlertRecord]:
        hours = min(hours, self.now_h)  # The open slot is judged before its closing hour.
        if isinstance(verdict, Raise):
            record = self.notices.raised(verdict.kind, verdict.finding, hours, self.header)
        elif verdict.kind in self.notices.standing:
            record = self.notices.cleared(verdict.kind, verdict.reason, hours, self.header)
        else:
            return []
        self.activity_log.add(record)
        return [record]

    def _open_last_measured_slot(self) -> None:
        self.next_slot = max(self.next_slot, slot_of(self.history.last_h() or 0), self.history.first_slot)

    def _has_forecast_at(self, slot: int) -> bool:
        """Return whether anything has been measured in or after a slot, or was still fresh when it closed."""
        if (last_h := self.history.last_h()) is None:
            return False
        if slot_of(last_h) >= slot:
            return True
        hours = closing_hour(slot)
        return any(hours - at_h < _fresh_for_h(every_h) for at_h, every_h in self.history.sensor_timings(*RANGES))

    def _last_slot_to_judge(self, includes_open: bool) -> int | None:
        """Return the latest slot that has a forecast, if any has."""
        if (last_h := self.history.last_h()) is None:
            return None
        slot = slot_of(last_h)
        if slot >= self.next_slot and not includes_open:
            slot = self.next_slot - 1
        while slot + 1 < self.next_slot and self._has_forecast_at(slot + 1):
            slot += 1
        return slot if slot >= self.history.first_slot else None

    def _has_gravity_after_a_gap(self, series: CleanedSeries) -> bool:
        """Return whether a sensor's first gravity in hours has come since a series ended, which may lie far from it."""
        newest_h = self.history.last_h("plato") or 0
        known_h = series.hours - float(series.ages_h(PLATO).min(initial=series.hours))
        return newest_h > series.hours and newest_h - known_h > LONGEST_FRESH_H


def _says_more(forecast: Forecast, before: Forecast) -> bool:
    return forecast.model_copy(update={"id": before.id, "outlook": forecast.outlook or before.outlook}) != before


def _fresh_for_h(every_h: float) -> float:
    return min(max(FRESH_INTERVALS * every_h, SHORTEST_FRESH_H), LONGEST_FRESH_H)
