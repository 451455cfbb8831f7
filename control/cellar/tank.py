"""`Tank`, which gives each input to its batch or its supervisor when the clock has reached it, and has them judged."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from fermtwin.control.cellar.bookings import Bookings
from fermtwin.control.cellar.clock import LONGEST_LEAP, TOLERANCE
from fermtwin.control.cellar.journal import Journal, JournalStep
from fermtwin.control.cellar.lifecycle import EndedBatch
from fermtwin.control.cellar.occupancy import Occupancy, Outcome
from fermtwin.control.cellar.relatives import refusal_to_sender
from fermtwin.control.planning.advice import Advice
from fermtwin.control.supervision.supervisor import Supervisor
from fermtwin.twin.alerts.battery import Batteries
from fermtwin.twin.alerts.record import AlertRecord
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.batch.forecasting import LimitsAt, NeedsInference
from fermtwin.twin.batch.lessons import lesson_of
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.course import is_move
from fermtwin.twin.schema.events import (
    Acknowledgement,
    Action,
    Addition,
    Allocation,
    Amendment,
    Approval,
    BatchEnded,
    BatchLearnt,
    BatchStarted,
    ControlInput,
    Correction,
    CrashApproval,
    Decline,
    Delivery,
    Fill,
    Handover,
    ModeSet,
    Note,
    Reading,
    ReadingStruck,
    RecordInput,
    Sample,
    TankBooked,
    TankInput,
    Transfer,
    Withdrawal,
    to_json,
)
from fermtwin.twin.schema.outputs import Forecast, Output, Rejected, Setpoint, output_id
from fermtwin.twin.schema.results import EventResult
from fermtwin.twin.series.grid import closing_hour, slot_of
from fermtwin.twin.wording.phrase import phrase

MAX_WAITING = 100_000  # This many events may wait for the clock: a fortnight of a sensor that reports every 15 s.
REMEMBERED_EVENT_IDS = 200  # An event is dropped as a repeat if its id is among this many of the latest.
LONGEST_SLEEP_H = 1 / 60  # A running batch needs a tick at least this often, to notice silence.
MAX_ERROR_LENGTH = 200
SET_ASIDE = "the tank has been set aside"
AT_ONCE = datetime.min.replace(tzinfo=UTC)  # the time to wake a tank that needs the very next tick


class Forwarded(NamedTuple):
    """An input that one tank has made for another, or for the whole cellar."""

    event: TankInput | BatchLearnt


# What a tank gives out. `Tank.publish` words the alerts and the advice among these.
Result = Forecast | Setpoint | Rejected | AlertRecord | Advice | EventResult | Forwarded | BatchRecord
Emitted = Output | EventResult | Forwarded | BatchRecord  # A `Rejected` with an `event_id` is that event's result too.


class CellarConfig(NamedTuple):
    """What all of a cellar's tanks share."""

    models: Models
    units: Units
    judges: bool = True  # If not, they only keep their batches' records.


@dataclass
class Tank:
    """One tank, which outlives its batches."""

    v: Literal[2] = 2  # of its stored form. Each tank has one, since checkpoints of different ages are laid together
    occupancy: Occupancy = field(default_factory=Occupancy)
    supervisor: Supervisor = field(default_factory=Supervisor)
    supervised_id: str | None = None  # of the record of the batch that the supervisor is for
    waiting: list[Annotated[TankInput, Field(discriminator="type")]] = field(default_factory=list)  # for the clock
    event_ids: list[str] = field(default_factory=list)
    leapt_to: datetime | None = None  # the time of a reading far ahead, which is believed if the next one agrees
    batteries: Batteries = field(default_factory=Batteries)
    bookings: Bookings = field(default_factory=Bookings)

    def __post_init__(self) -> None:
        self.journal = Journal(None)

    @property
    def batch(self) -> BatchTwin | None:
        return self.occupancy.batch

    @property
    def ended(self) -> EndedBatch | None:
        return self.occupancy.ended

    @property
    def announced(self) -> bool:
        """Whether its batch was started by a person, and not by a reading."""
        return self.batch is not None and self.batch.record.is_announced

    @property
    def is_quarantined(self) -> bool:
        """Whether an internal error has stopped its batch's twin."""
        return (batch := self.occupancy.batch) is not None and "tank_fault" in batch.alerts.active

    @property
    def cooling_basis(self) -> str:
        """A name for all that makes its chiller plan again at once when it changes."""
        batch, bookings = self.batch, [(one.booking_id, one.time) for one in self.bookings.events]
        course = batch and (self.supervisor.allocation_basis(batch), batch.record.course.volume_l_at())
        return output_id(course, bookings) if course or bookings else ""

    def wakes_at(self, judges: bool = True) -> datetime | None:
        """Return when it next needs a tick: for a waiting event, a late measurement, a slot's close or a command."""
        if self.waiting:
            return AT_ONCE
        batch = self.batch
        if batch is None or not judges:
            return None
        if self.is_quarantined:
            return min(batch.notices.snooze_ends(), default=None)
        if batch.has_late_changes:
            return AT_ONCE
        hours = min(batch.now_h + LONGEST_SLEEP_H, closing_hour(slot_of(batch.now_h)))
        return min([batch.time_at(hours), *self.supervisor.deadlines()])

    def change_fingerprint(self) -> tuple[object, ...]:
        """Return all that time can change without causing an output, so that such a change is still checkpointed."""
        return self.batch and self.batch.next_slot, *self.supervisor.change_fingerprint()

    def next_forwarding(self) -> datetime | None:
        """Return when the first waiting event is due that might give rise to events for other tanks."""
        forwarding = (index for index, event in enumerate(self.waiting) if self.occupancy.may_forward(event))
        return min((_due(self.waiting[index], self.waiting[:index]) for index in forwarding), default=None)

    def receive(self, event: TankInput, clock: datetime | None, config: CellarConfig) -> NeedsInference[list[Result]]:
        """Take an event. One that is ahead of `clock`, the latest tick, waits for the next."""
        overruled = self._overrule_armings(event)
        if isinstance(event, Handover):
            # Its sender's clock has reached it. Of the events with its very time, only an emptying comes before it.
            empties = any(isinstance(one, BatchEnded | Transfer) and one.time == event.time for one in self.waiting)
            earlier = yield from self.take_waiting(event.time if empties else event.time - timedelta.resolution, config)
            return [*earlier, *(yield from self._take(event, max(clock or event.time, event.time), config))]
        if clock is None or (event.time <= clock and _due(event, self.waiting) <= clock):
            return [*overruled, *(yield from self._take(event, clock, config))]
        if len(self.waiting) >= MAX_WAITING:
            reason = f"{MAX_WAITING:,} events are already waiting for the clock: is it ticking?"
            return [*overruled, self._rejected(event, reason)]
        self.waiting.append(event)
        return overruled

    def take_waiting(self, until: datetime, config: CellarConfig) -> NeedsInference[list[Result]]:
        """Take the waiting events that are dated up to a time which the clock has reached."""
        results: list[Result] = []
        strikes: list[TankInput] = []
        dated = []
        for event in self.waiting:
            dated.append((_due(event, strikes), event))
            if isinstance(event, ReadingStruck):
                strikes.append(event)
        dated.sort(key=lambda pair: pair[0])
        # They are taken one at a time from the end, so that an exception leaves the rest to be reported.
        self.waiting = [event for _, event in reversed(dated)]
        for _ in takewhile(lambda pair: pair[0] <= until, dated):
            results += yield from self._take(self.waiting.pop(), None, config, has_waited=True)
        self.waiting.reverse()
        return results

    def pass_time(self, clock: datetime, config: CellarConfig, rewind: bool) -> NeedsInference[list[Result]]:
        """Take a tick: the events that waited for it, the slots that it closes, and then the command that is due."""
        results: list[Result] = self._rewind(clock) if rewind else []
        results += yield from self.take_waiting(clock, config)
        still_ahead, self.waiting = self.waiting, []
        for event in still_ahead:
            if event.time <= clock + TOLERANCE:
                self.waiting.append(event)
            else:
                results.append(self._rejected(event, f"dated in the future: the clock says {clock:%Y-%m-%d %H:%M} UTC"))
        results += yield from self._advance(clock, config)
        if config.judges and self.batch and clock >= self.batch.started.time and not self.is_quarantined:
            results += self.supervisor.on_tick(self.batch, clock)
        return [*results, *self._end_snoozes(clock)]

    def note_step(self, clock: datetime | None, event: TankInput | None = None) -> None:
        """Put in the journal an event, or else a tick, that the tank is about to be given."""
        if not self.journal.is_open:
            return
        # A tick may take an action that is waiting. Commands read from the whole state whether it still is.
        if isinstance(event, Reading) or (event is None and all(isinstance(one, Reading) for one in self.waiting)):
            self.journal.add(JournalStep(self.batch.now_h if self.batch else None, clock, event))
        else:
            self.journal.close()

    def replay_journal(self, steps: Iterable[JournalStep], config: CellarConfig) -> NeedsInference[None]:
        """Take the steps of its journal again, after its state has been opened."""
        for now_h, clock, reading in steps:
            if self.batch and now_h is not None:
                self.batch.set_clock(now_h)
            if reading:
                yield from self.receive(reading, clock, config)
            elif clock:
                yield from self.pass_time(clock, config, rewind=False)

    def on_delivery(self, event: Delivery) -> None:
        if self.batch:
            for notice in self.batch.notices.all():
                notice.note_delivery(event)

    def on_log_gap(self) -> list[Result]:
        """Stop commanding, since what is lost may have been a person's "off". An arming that is waiting stops too."""
        reason = "some inputs have been lost: check the batch, and arm it again"
        results: list[Result] = [self._rejected(event, reason) for event in self.waiting if _arms(event)]
        self.waiting = [event for event in self.waiting if not _arms(event)]
        if self.batch and self.supervisor.guard:
            results += self.supervisor.disengage(self.batch, phrase("log_gap"))
        return results

    def quarantine(self, tank_id: str, batch: BatchTwin | None, now: datetime, error: Exception) -> list[Result]:
        """Stop a batch after an exception, keeping only what people said of it. Its readings are then refused."""
        cause = f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH]
        dropped, self.waiting = sorted(self.waiting, key=lambda event: event.time), []
        rejected: list[Result] = [self._rejected(event, SET_ASIDE) for event in dropped]
        self.supervisor = Supervisor(recipe_progress=self.supervisor.recipe_progress)
        if batch is None or not batch.record.is_running or batch.started.tank_id != tank_id:
            self.occupancy.batch = None
            return [*rejected, Rejected.of(f"internal error: {cause}", "", "cellar", tank_id=tank_id, time=now)]
        self.occupancy.batch = batch = batch.without_measurements(now)
        message = phrase("quarantined", error=cause, batch_id=batch.started.batch_id)
        return [*batch.apply([Raise("tank_fault", Finding("critical", message))]), *rejected]

    def results_after_error(self, events: Iterable[TankInput]) -> list[Result]:
        """Return the results of the events that were in hand when an exception stopped the batch."""
        results: list[Result] = []
        for event in events:
            if event.event_id in self.event_ids:
                results += _applied(event)
            elif event.event_id is not None:
                results.append(EventResult(event.tank_id, event.event_id, SET_ASIDE))
        return results

    @staticmethod
    def publish(results: list[Result], units: Units) -> list[Emitted]:
        """Return results as outputs, worded in `units`."""
        return [result.worded(units) if isinstance(result, AlertRecord | Advice) else result for result in results]

    # Inputs.

    def _overrule_armings(self, event: TankInput) -> list[Result]:
        """Reject any waiting arming that was sent before this "off", but is dated after it by a clock that is fast."""
        if not (isinstance(event, ModeSet) and event.disarms) or event.event_id in self.event_ids:
            return []
        overruled = [one for one in self.waiting if _arms(one) and event.time < one.time <= event.time + TOLERANCE]
        self.waiting = [one for one in self.waiting if one not in overruled]
        return [self._rejected(one, f"the mode was set to {event.mode} after this was sent") for one in overruled]

    def _take(
        self, event: TankInput, clock: datetime | None, config: CellarConfig, has_waited: bool = False
    ) -> NeedsInference[list[Result]]:
        if event.event_id is not None and event.event_id in self.event_ids:
            return _applied(event, is_repeat=True)
        if isinstance(event, Allocation):
            return (yield from self._allocate(event, config))
        results: list[Result] = []
        outcome = Outcome(clock or event.time, self.supervisor.recipe_progress)
        try:
            if isinstance(event, Reading):
                self._check_time(event, clock, has_waited)
            if self.is_quarantined and not isinstance(event, _TAKEN_IN_QUARANTINE):
                raise InputError(SET_ASIDE)
            results += yield from self._advance(event.time, config, ending=isinstance(event, BatchEnded))
            if isinstance(event, Reading):  # the plant's switch counts even if the rest is rejected
                results += self.supervisor.on_reading(self.batch, event)
            if isinstance(event, ControlInput):
                results += self._control(event, config)
            elif not self._record(event, outcome):
                return results
            if isinstance(event, Reading) and config.judges:
                outcome.alerts += self._judge_batteries(event)
        except InputError as error:
            # A group's events are in the log twice. A strike that found nothing must not find what followed it.
            if isinstance(event, Action) and event.in_group:
                self._remember(event)
            answers = refusal_to_sender(event) if isinstance(event, RecordInput) else []
            return [*results, *map(Forwarded, answers), self._rejected(event, str(error))]
        results += [*outcome.alerts, *map(Forwarded, outcome.forwarded), *outcome.records]
        if config.judges and not isinstance(event, Reading):
            ended = [record for record in dict.fromkeys(outcome.records) if _has_ever_ended(record)]
            unlearnt = [record for record in ended if not config.models.memory.knows(record.id, record.revision)]
            results += [Forwarded(lesson_of(record, config.models)) for record in unlearnt]
        if not isinstance(event, ControlInput):
            results += yield from self._judge_after(event, config)
        self._remember(event)
        if outcome.refusal:
            return [*results, self._rejected(event, outcome.refusal)]
        return results + _applied(event, continues_in=outcome.continues_in)

    def _allocate(self, event: Allocation, config: CellarConfig) -> NeedsInference[list[Result]]:
        """Take a chiller's plan. Nobody waits for its result, so one that no batch can use is dropped in silence."""
        results = yield from self._advance(event.time, config)
        if self.batch and config.judges and not self.is_quarantined:
            results += self.supervisor.on_allocation(self.batch, event)
        return results

    def _remember(self, event: TankInput) -> None:
        if event.event_id is not None:
            self.event_ids = [*self.event_ids, event.event_id][-REMEMBERED_EVENT_IDS:]

    def _check_time(self, event: Reading, clock: datetime | None, has_waited: bool) -> None:
        """Refuse a reading from a device that has lost the date, which must not begin a batch or carry one off."""
        if self.batch is None:
            is_late = any(record.stay.covers(event.time) for record in self.occupancy.records())
            if clock is not None and clock - event.time > LONGEST_LEAP and not is_late:
                raise InputError(f"too old to start a batch: the clock says {clock:%Y-%m-%d %H:%M} UTC")
            return
        if clock is not None or has_waited:
            return  # The clock has reached it.
        has_leapt = timedelta(hours=self.batch.hours_at(event.time) - self.batch.now_h) > LONGEST_LEAP
        is_confirmed = self.leapt_to is not None and abs(event.time - self.leapt_to) <= LONGEST_LEAP
        self.leapt_to = event.time if has_leapt else None
        if has_leapt and not is_confirmed and self.batch.history.tracks:
            raise InputError(f"dated more than {LONGEST_LEAP.days} days after the tank's last event")

    def _record(self, event: RecordInput | Handover, outcome: Outcome) -> bool:
        """Put an event in its batch's record, and tell the supervisor. Return False for a mere part of a handover."""
        before = self.batch
        recipe = before.started.recipe if before else None
        if isinstance(event, Handover):
            if not self.occupancy.receive(event, outcome):
                return False
        else:
            self.occupancy.apply(event, outcome)
        batch = self.batch
        if batch is None or (batch is before and isinstance(event, Reading)):
            return True
        is_same_batch = batch.record.id == self.supervised_id
        if batch is not before:
            self.batteries = Batteries()
            was_commanding = is_same_batch and self.supervisor.state.commands
            self.supervisor = self.supervisor.successor(outcome.recipe_progress, is_same_batch)
            self.supervised_id = batch.record.id
            if not is_same_batch:
                self.bookings.fill(batch.record.stay.since)
            if was_commanding:
                outcome.alerts += self.supervisor.disengage(batch, phrase("batch_restarted"))
        if before and is_same_batch and batch.started.recipe != recipe:
            outcome.alerts += self.supervisor.change_recipe(batch)
        if isinstance(event, BatchStarted) or getattr(event, "entry_id", None) == batch.record.pitch_id:
            outcome.alerts += batch.apply([Clear("tank_fault", phrase("resumed"))])
        if batch.record in outcome.records:
            self._follow_entry(batch, event)
        return True

    def _follow_entry(self, batch: BatchTwin, event: RecordInput | Handover) -> None:
        """Make a crash that has not begun wait for a new approval after an addition or a failed test."""
        entered = batch.record.entries[event.entry_id].event if isinstance(event, Amendment) else event
        if isinstance(entered, Addition | Fill | Handover) or (isinstance(entered, Sample) and entered.failed_diacetyl):
            self.supervisor.withdraw_crash()

    def _control(self, event: ControlInput, config: CellarConfig) -> list[AlertRecord]:
        batch, alerts = self.batch, []
        if not config.judges:
            return []
        if isinstance(event, TankBooked):
            return self._book(event)
        if batch is None:
            raise InputError("no batch is running in this tank")
        if event.batch_id not in (None, batch.started.batch_id):
            raise InputError(f"batch {event.batch_id} is no longer in this tank")
        if event.time < batch.started.time:
            raise InputError(f"dated before the pitch of batch {batch.started.batch_id}")
        if event.time < batch.record.stay.since and not (isinstance(event, ModeSet) and event.disarms):
            raise InputError(f"dated before batch {batch.started.batch_id} came into this tank")
        match event:
            case Acknowledgement():
                alerts = batch.acknowledge(event)
            case ModeSet():
                alerts = self.supervisor.set_mode(batch, event.mode, event.time, config.units)
            case Approval():
                self.supervisor.approve(batch, event, config.units)
            case Decline():
                self.supervisor.decline(event)
            case CrashApproval():
                self.supervisor.approve_crash(batch, event)
        batch.activity_log.add(event)
        return alerts

    def _book(self, event: TankBooked) -> list[AlertRecord]:
        self.bookings.book(event)
        batch, booking = self.batch, self.bookings.next_at(event.time)
        if batch is None or self.is_quarantined:
            return []
        self.supervisor.advisor.replan()
        if booking and batch.is_fresh("temp_c"):
            return []  # It is judged within half an hour, once a plan has shown how much time warmth can gain.
        return self.supervisor.judge_booking(batch, booking)

    def _rejected(self, event: TankInput, reason: str) -> Rejected:
        batch_id = self.batch.started.batch_id if self.batch else None
        event_id = event.handover_id if isinstance(event, Handover) else event.event_id
        source = f"tank {event.tank_id}"
        return Rejected.of(
            reason, to_json(event), source, event_id, tank_id=event.tank_id, batch_id=batch_id, time=event.time
        )

    # Judging.

    def _advance(self, time: datetime, config: CellarConfig, ending: bool = False) -> NeedsInference[list[Result]]:
        """Bring the batch up to a time, closing each slot that is due. If it is `ending`, one that ends then is too."""
        batch = self.batch
        if batch is None or self.is_quarantined or (now_h := batch.hours_at(time)) < 0:
            return []
        if not config.judges:
            batch.set_clock(max(batch.now_h, now_h))
            return []
        results: list[Result] = []
        if now_h > batch.now_h and batch.has_late_changes:
            results += yield from self._judge_changes(batch, config, is_by_person=False)
        while (closing_h := batch.due_h(now_h, ending)) is not None:
            results += batch.advance_clock(closing_h)
            judged = yield from batch.close_slot(config.models, self._limits_at(batch))
            self.supervisor.on_alerts(judged.alerts)
            assert judged.last is not None
            advice = yield from self.supervisor.on_closed_slot(
                batch, judged.last, self.bookings.next_at(batch.time_at(closing_h))
            )
            results += [*judged.forecasts, *judged.alerts, *advice]
        return [*results, *batch.advance_clock(now_h)]

    def _judge_after(self, event: RecordInput | Handover, config: CellarConfig) -> NeedsInference[list[Result]]:
        """Judge what an event has changed: at once if it is a person's, and a sensor's only if it came late."""
        batch = self.batch
        if batch is None or batch.record.unjudged_from_h is None or self.is_quarantined or not config.judges:
            return []
        if isinstance(event, Reading):
            # The rest of a sensor's backlog waits for the clock to move, so that it is judged together.
            if not batch.has_late_changes or batch.late_judged_h == batch.now_h:
                return []
        elif isinstance(event, Note) and not event.affects_judgement:
            return []
        is_correction = isinstance(event, Correction | BatchStarted)
        return (yield from self._judge_changes(batch, config, not isinstance(event, Reading), is_correction))

    def _judge_changes(
        self, batch: BatchTwin, config: CellarConfig, is_by_person: bool, is_correction: bool = False
    ) -> NeedsInference[list[Result]]:
        """Let the alert rules, and then the recipe, see what has changed. The recipe waits for a slot to close."""
        self.journal.close()  # A judgement depends on the cellar's memory and models, which may change.
        judged = yield from batch.judge_changes(config.models, self._limits_at(batch), is_by_person)
        self.supervisor.on_alerts(judged.alerts)
        alerts = self.supervisor.on_correction(batch, judged) if is_correction else []
        if closed := [obs for obs in judged.with_gravity if slot_of(obs.hours) < batch.next_slot]:
            self.supervisor.follow_recipe(batch, batch.now_h, closed[-1])
        if not batch.is_fresh("temp_c"):  # Otherwise the open slot is about to close.
            alerts += self.supervisor.judge_booking(batch, self.bookings.next_at(batch.time_at(batch.now_h)))
        return [*judged.forecasts, *judged.alerts, *alerts]

    def _judge_batteries(self, reading: Reading) -> list[AlertRecord]:
        batch = self.batch
        if batch is None or reading.time < batch.record.stay.since:
            return []
        return batch.apply(self.batteries.judge(reading, batch.alerts))

    def _end_snoozes(self, clock: datetime) -> list[AlertRecord]:
        if (batch := self.batch) is None or not batch.notices.standing:
            return []
        records = batch.notices.end_snoozes(clock, batch.hours_at(clock), batch.header)
        for record in records:
            batch.activity_log.add(record)
        return records

    def _limits_at(self, batch: BatchTwin) -> LimitsAt:
        return partial(self.supervisor.recipe_progress.alarm_limits_c, batch.started.recipe)

    def _rewind(self, clock: datetime) -> list[Result]:
        """Go back to a time that a person has accepted. What was dated after it came from a wrong clock."""
        if self.batch is None or self.batch.hours_at(clock + TOLERANCE) >= self.batch.now_h:
            return []
        was_commanding = self.supervisor.state.commands
        self.batch.rewind(self.batch.hours_at(clock))
        self.supervisor = Supervisor(recipe_progress=self.supervisor.recipe_progress)
        alerts = self.supervisor.disengage(self.batch, phrase("clock_set_back")) if was_commanding else []
        return [*alerts, self.batch.record]


_TAKEN_IN_QUARANTINE = (BatchStarted, BatchEnded, Transfer, Amendment, Withdrawal, Acknowledgement, Handover)


def _has_ever_ended(record: BatchRecord) -> bool:
    """Return whether the cellar may have learnt from a record, even if its end has been withdrawn since."""
    events = (entry.event for entry in record.entries.values())
    return any(isinstance(one, BatchEnded) or (isinstance(one, Transfer) and not is_move(one)) for one in events)


def _due(event: TankInput, sent_before: Iterable[TankInput]) -> datetime:
    """Return when to take an event. A measurement that replaces a struck one must not overtake that strike."""
    due = event.time
    for strike in sent_before:
        if isinstance(strike, ReadingStruck) and isinstance(event, Reading | Sample) and strike.covers(event.time):
            due = max(due, strike.time)
    return due


def _applied(event: TankInput, is_repeat: bool = False, continues_in: str | None = None) -> list[Result]:
    """Report that an action was applied. Readings are too many, and are reported only when they are refused."""
    if isinstance(event, Handover):
        return [EventResult(event.tank_id, event.handover_id)]
    if not isinstance(event, Action) or event.event_id is None:
        return []
    return [EventResult(event.tank_id, event.event_id, is_repeat=is_repeat, continues_in=continues_in)]


def _arms(event: TankInput) -> bool:
    """Return whether an event lets fermtwin command its tank."""
    return isinstance(event, Approval) or (isinstance(event, ModeSet) and event.mode == "automatic")
