"""`Cellar`, the whole twin as a function of its inputs: events go in, and forecasts, alerts and commands come out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Self

from fermtwin.control.cellar.arrival import ArrivalTimes
from fermtwin.control.cellar.chillers import Chillers
from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.control.cellar.scheduler import EventBatch, run_with_batched_inference
from fermtwin.control.cellar.state import CellarState, catch_up, read_state, write_state
from fermtwin.control.cellar.status import LiveStatus, TankStatus
from fermtwin.control.cellar.tank import AT_ONCE, CellarConfig, Emitted, Forwarded, Tank
from fermtwin.control.cooling.planner import basis_of, is_due, plan_chiller
from fermtwin.twin.alerts.notices import Notice
from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.serialization import JOURNAL_PREFIX
from fermtwin.twin.profiles.scores import CellarScore, cellar_score
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import (
    Acknowledgement,
    BatchLearnt,
    ChillerInput,
    ChillerSet,
    Delivery,
    Event,
    EventGroup,
    Input,
    InputsLost,
    ModelNames,
    PastBatch,
    SettingsChanged,
    TankEvent,
    TankInput,
    Tick,
    to_json,
)
from fermtwin.twin.schema.outputs import CHILLER_KINDS, Forecast, Output, PlanPoint, Rejected
from fermtwin.twin.schema.results import EventResult

MAX_TANKS = 10_000
CHILLERS_CHECKED_EVERY_S = 1_800  # A cellar that has every tank looks for a plan that is due as each half hour closes.

FindModels = Callable[[ModelNames], Models]


class Processed(NamedTuple):
    """What some inputs gave: the outputs to publish, and the results for those who sent the events."""

    outputs: list[Output]
    results: list[EventResult]
    forwarded: list[TankInput | BatchLearnt]  # for the other cellars, to whose logs they must be written
    records: dict[str, BatchRecord]  # by id, those that have changed in more than a running batch's readings


def _no_other_models(names: ModelNames) -> Models:
    raise InputError(f"the models {names.forecaster} and {names.wine} are not at hand")


class Cellar:
    """Runs any number of tanks from one ordered log of inputs. It knows no server and no wall clock.

    The outputs depend on the inputs alone, and not on how they are cut into calls or on a snapshot and a restore in
    between. Tanks affect one another only by transfers, by what their ended batches teach, and through a chiller.
    The service runs one `Cellar` for each partition of its log, and plans the chillers beside them.
    """

    def __init__(self, models: Models | None = None, find_models: FindModels = _no_other_models) -> None:
        """Run `models` until a `settings_changed` names others, which `find_models` is then asked for."""
        self._given_models = self._models = models or Models()
        self._find_models = find_models
        self._state = CellarState()
        self._wakes: dict[str, datetime] = {}  # when each tank that needs the clock next does
        self._changed: set[str] = set()  # the tanks that have changed since the last checkpoint
        self._statuses: dict[str, LiveStatus] = {}  # kept until a tank changes in more than its readings
        self._waiting: set[str] = set()  # the tanks with an event that waits for the clock
        self._forwarding: set[str] = set()  # the tanks with a waiting event that may concern another tank
        self._has_learnt = False  # since the last checkpoint
        self._chillers_changed = False  # likewise
        self._serves: Callable[[str], bool] | None = None  # By default, every tank is this cellar's.
        self._judges = True

    @classmethod
    def restore(
        cls, saved: Mapping[str, bytes], models: Models | None = None, find_models: FindModels = _no_other_models
    ) -> Self:
        """Open a snapshot. This raises `InputError` for a version, an entry or a field that is not known."""
        cellar = cls(models, find_models)
        cellar._state = read_state(saved)
        cellar._models = cellar._models_named(cellar._state.model_names)
        catch_up(cellar._state, saved, cellar._models)
        for tank_id in cellar._state.tanks:
            cellar._reschedule(tank_id)
        return cellar

    def serve_only(self, serves: Callable[[str], bool]) -> None:
        """Say which tanks are this cellar's. What its tanks send to any other is returned, and not delivered."""
        self._serves = serves

    def keep_only_records(self) -> None:
        """Stop forecasting, alerting and commanding, for a cellar that is run only for its batches' records."""
        self._judges = False

    def process(self, events: Iterable[Input]) -> list[Output]:
        """Apply inputs, and return their outputs in the order of the inputs that caused them."""
        events = list(events)
        for event in events:
            if not isinstance(event, Event):
                raise InputError(f"a {type(event).__name__} is not an event: parse_input makes one from JSON")
        return self.process_with_results(events).outputs

    def process_with_results(self, events: Iterable[Input]) -> Processed:
        """Apply inputs as `process` does, and also report on the events that have an `event_id`.

        Each action gets a result, and so does each reading that is refused. An event that waits for the clock gets its
        result in the call that brings its tick.
        """
        processed = Processed([], [], [], {})
        for emitted in self._process(events):
            if isinstance(emitted, EventResult):
                processed.results.append(emitted)
            elif isinstance(emitted, Forwarded):
                processed.forwarded.append(emitted.event)
            elif isinstance(emitted, BatchRecord):
                processed.records[emitted.id] = emitted
            else:
                processed.outputs.append(emitted)
            if isinstance(emitted, Rejected) and emitted.tank_id and emitted.event_id:
                processed.results.append(EventResult(emitted.tank_id, emitted.event_id, emitted.reason))
        return processed

    def what_if(self, tank_id: str, plan: Sequence[PlanPoint]) -> Forecast:
        """Return a tank's latest forecast under another temperature plan, whose `hours` count from the pitch."""
        if not plan:
            raise InputError("a plan needs at least one point")
        batch, models = self._running_batch(tank_id), replace(self._models, memory=self._state.memory)
        [forecast] = run_with_batched_inference([batch.what_if(plan, models)], models.forecaster)
        return forecast

    def when(self, tank_id: str, plato: float) -> ArrivalTimes:
        """Return when a tank's batch will be down to a gravity, or when it was."""
        return ArrivalTimes.of(self._running_batch(tank_id), plato)

    def score(self) -> CellarScore | None:
        """Return how well the latest ended batches were forecast, or None until one has been scored."""
        return cellar_score(self._state.memory.lessons)

    def snapshot(self) -> dict[str, bytes]:
        """Return the whole state, as JSON by key, for `restore`."""
        return write_state(self._state, self._state.tanks, with_memory=True, with_chillers=True)

    def checkpoint(self, whole: bool = False) -> dict[str, bytes]:
        """Return what has changed since the last checkpoint. Laid over one another, they restore the cellar.

        Each tank that has changed has its journal in it, and its whole state only if that is needed.
        """
        changed, self._changed = self._changed, set()
        has_learnt, self._has_learnt = self._has_learnt, False
        chillers_changed, self._chillers_changed = self._chillers_changed, False
        tanks = self._state.tanks if whole else {tank_id: self._state.tanks[tank_id] for tank_id in changed}
        if whole:
            for tank in tanks.values():
                tank.journal.close()
        rewritten = [tank_id for tank_id, tank in tanks.items() if not tank.journal.is_open]
        journals = {JOURNAL_PREFIX + tank_id: tank.journal.save() for tank_id, tank in tanks.items()}
        return journals | write_state(self._state, rewritten, whole or has_learnt, whole or chillers_changed)

    @property
    def models(self) -> Models:
        return self._models

    @property
    def settings(self) -> tuple[Units, ModelNames | None]:
        """The units and the models that the inputs have asked for."""
        return self._state.units, self._state.model_names

    @property
    def now(self) -> datetime | None:
        return self._state.clock.now

    @property
    def has_changed_tanks(self) -> bool:
        """Whether any tank or chiller has changed since the last checkpoint, in more than its time."""
        return bool(self._changed) or self._chillers_changed

    @property
    def chillers(self) -> Chillers:
        return self._state.chillers

    @property
    def tank_count(self) -> int:
        return len(self._state.tanks)

    def awaited(self) -> list[datetime]:
        """Return the times of the events that are waiting for a tick."""
        return [event.time for tank_id in sorted(self._waiting) for event in self._state.tanks[tank_id].waiting]

    def tank(self, tank_id: str) -> Tank | None:
        return self._state.tanks.get(tank_id)

    def status(self, tank_id: str, units: Units | None = None) -> TankStatus:
        """Return a tank at a glance, with its alerts worded in the reader's `units` or else in the cellar's."""
        if units is not None:
            return LiveStatus(tank_id, self._state.tanks[tank_id], units).current()
        if tank_id not in self._statuses:
            self._statuses[tank_id] = LiveStatus(tank_id, self._state.tanks[tank_id], self._state.units)
        return self._statuses[tank_id].current()

    def statuses(self) -> list[TankStatus]:
        return [self.status(tank_id) for tank_id in sorted(self._state.tanks)]

    def notices(self) -> list[AlertDelivery]:
        """Return the active alerts that are about no one tank."""
        return [AlertDelivery.of(notice, self._state.units) for notice in self._own_notices()]

    def _own_notices(self) -> list[Notice]:
        return [*self._state.alerts.active.values(), *self._state.chillers.notices()]

    def _running_batch(self, tank_id: str) -> BatchTwin:
        tank = self.tank(tank_id)
        if tank is None or tank.batch is None:
            raise InputError(f"no batch is running in tank {tank_id}")
        return tank.batch

    def _process(self, events: Iterable[Input]) -> list[Emitted]:
        outputs: list[Emitted] = []
        schedule = self._new_schedule()
        for event in events:
            before = self._state.clock.now
            if self._add_to(schedule, event):
                if not self._may_plan_chillers(event, before):
                    continue
                outputs += self._run(schedule)
            else:  # It acts on the cellar as it is by then, so what is scheduled must run first.
                outputs += self._run(schedule)
                outputs += self._apply_to_cellar(event)
            if self._may_plan_chillers(event, before):
                outputs += self._plan_chillers()
            schedule = self._new_schedule()
        return outputs + self._run(schedule)

    def _add_to(self, schedule: EventBatch, event: Input) -> bool:
        """Schedule an input if it can be, and return whether later ones may be scheduled behind it."""
        if isinstance(event, Acknowledgement) and event.kind in CHILLER_KINDS:
            return False
        if isinstance(event, TankEvent):
            self._add_event(event, schedule)
            tank = self.tank(event.tank_id)
            # What it sends to another tank must be there before the next input is.
            return tank is None or not tank.occupancy.may_forward(event)
        if isinstance(event, Tick) and not self._state.clock.is_set_by(event) and not self._forwarding:
            self._add_tick(event, schedule)
            return True
        return isinstance(event, EventGroup | PastBatch)  # These are for the worker and the archive.

    def _may_plan_chillers(self, event: Input, before: datetime | None) -> bool:
        """Return whether this cellar plans its own chillers, and an input has set one or closed a half hour."""
        now = self._state.clock.now
        if not self._state.chillers.settings or self._serves is not None or not self._judges or now is None:
            return False
        if before is None or isinstance(event, ChillerSet):
            return True
        return before.timestamp() // CHILLERS_CHECKED_EVERY_S != now.timestamp() // CHILLERS_CHECKED_EVERY_S

    def _plan_chillers(self) -> list[Emitted]:
        chillers, now = self._state.chillers, self._state.clock.now
        assert now is not None
        events: list[Input] = []
        for chiller in chillers.in_force():
            tanks = {tank_id: tank for tank_id in chiller.tanks if (tank := self.tank(tank_id))}
            basis = basis_of(chiller, {tank_id: tank.cooling_basis for tank_id, tank in tanks.items()})
            if is_due(last := chillers.plans.get(chiller.chiller_id), basis, now):
                events += plan_chiller(chiller, tanks, last, basis, now)
        return self._process(events)

    def _new_schedule(self) -> EventBatch:
        return EventBatch(
            CellarConfig(replace(self._models, memory=self._state.memory), self._state.units, self._judges)
        )

    def _add_event(self, event: TankInput, schedule: EventBatch) -> None:
        tanks, clock = self._state.tanks, self._state.clock
        if event.tank_id not in tanks:
            if len(tanks) >= MAX_TANKS:
                reason = f"too many tanks: a partition may have {MAX_TANKS:,}"
                rejected = Rejected.of(reason, to_json(event), "cellar", event.event_id, tank_id=event.tank_id)
                schedule.add_outputs([rejected])
                return
            tanks[event.tank_id] = Tank()
        schedule.add_event(event, clock.now if clock.ticking else None)
        if not clock.ticking and clock.follow(event.time):
            schedule.add_tick(event.time)

    def _add_tick(self, tick: Tick, schedule: EventBatch) -> None:
        clock = self._state.clock
        was_believed = clock.tick(tick)
        assert clock.now is not None
        if alerts := self._state.alerts.on_tick(tick.time, was_believed, clock.now):
            schedule.add_outputs([alert.worded(self._state.units) for alert in alerts])
        if was_believed:
            schedule.add_tick(clock.now, rewind=tick.accepted)

    def _run(self, schedule: EventBatch) -> list[Emitted]:
        tank_ids = schedule.affected_tanks(self._wakes)
        works = [schedule.run_tank(name, self._state.tanks[name], self._wakes.get(name)) for name in tank_ids]
        changes = run_with_batched_inference(works, self._models.forecaster)
        for tank_id, has_changed in zip(tank_ids, changes, strict=True):
            if has_changed and self._state.tanks[tank_id].journal.is_open:
                self._mark_journalled(tank_id)
            elif has_changed:
                self._mark_changed(tank_id)
            self._reschedule(tank_id)
        return self._deliver(schedule.outputs())

    def _deliver(self, emitted: list[Emitted]) -> list[Emitted]:
        """Give this cellar's tanks what others have sent them, and return the rest with what comes of that."""
        if not any(isinstance(one, Forwarded) for one in emitted):
            return emitted
        outputs: list[Emitted] = []
        delivered = []
        for one in emitted:
            if not isinstance(one, Forwarded):
                outputs.append(one)
            elif isinstance(one.event, BatchLearnt):
                if self._learn(one.event) and self._serves:
                    outputs.append(one)
            elif self._serves is None or self._serves(one.event.tank_id):
                delivered.append(one.event)
            else:
                outputs.append(one)
        for event in delivered:
            schedule = self._new_schedule()
            self._add_event(event, schedule)
            outputs += self._run(schedule)
        return outputs

    def _learn(self, event: BatchLearnt) -> bool:
        is_news = self._judges and self._state.memory.learn(event)
        self._has_learnt = self._has_learnt or is_news
        return is_news

    def _release_forwarding(self, until: datetime) -> list[Emitted]:
        """Take, oldest first, the waiting events that may concern other tanks, before the tick that they waited for.

        A batch then arrives in its new tank before the entries that were made for it there.
        """
        outputs: list[Emitted] = []
        while True:
            times = {tank_id: self._state.tanks[tank_id].next_forwarding() for tank_id in self._forwarding}
            due = [(time, tank_id) for tank_id, time in times.items() if time is not None and time <= until]
            if not due:
                return outputs
            time, tank_id = min(due)
            schedule = self._new_schedule()
            work = schedule.release(tank_id, self._state.tanks[tank_id], time)
            run_with_batched_inference([work], self._models.forecaster)
            self._mark_changed(tank_id)
            self._reschedule(tank_id)
            outputs += self._deliver(schedule.outputs())

    def _apply_to_cellar(self, event: Input) -> list[Emitted]:
        """Apply an input that is about no one tank. Any other has been scheduled."""
        if isinstance(event, Acknowledgement) and event.kind in CHILLER_KINDS:
            return self._acknowledge_chiller(event)
        if isinstance(event, ChillerInput):
            return self._change_chiller(event)
        if isinstance(event, Tick):
            return self._tick(event)
        if isinstance(event, SettingsChanged):
            return self._change_settings(event)
        if isinstance(event, InputsLost):
            return self._on_inputs_lost(event)
        if isinstance(event, BatchLearnt):
            self._learn(event)
        elif isinstance(event, Delivery):
            self._on_delivery(event)
        return []

    def _change_chiller(self, event: ChillerInput) -> list[Emitted]:
        self._chillers_changed = True
        if isinstance(event, ChillerSet):
            before = self._state.chillers.settings.get(event.chiller_id)
            self._state.chillers.set(event)
            still_cooled = self._state.chillers.settings[event.chiller_id].tanks
            for tank_id in before.tanks if before else ():
                if tank_id not in still_cooled and (tank := self.tank(tank_id)):
                    tank.supervisor.drop_allocation()
                    self._mark_changed(tank_id)
            return []
        return [alert.worded(self._state.units) for alert in self._state.chillers.take_plan(event)]

    def _acknowledge_chiller(self, event: Acknowledgement) -> list[Emitted]:
        try:
            alerts = self._state.chillers.acknowledge(event)
        except InputError as error:
            return [Rejected.of(str(error), to_json(event), "cellar", event.event_id, tank_id=event.tank_id)]
        self._chillers_changed = True
        results = [EventResult(event.tank_id, event.event_id)] if event.event_id else []
        return [*(alert.worded(self._state.units) for alert in alerts), *results]

    def _tick(self, tick: Tick) -> list[Emitted]:
        clock = self._state.clock
        if clock.is_set_by(tick):  # The new time may lie before the one that a tank is waiting for.
            self._wakes |= {tank_id: AT_ONCE for tank_id, tank in self._state.tanks.items() if tank.batch}
        outputs = self._release_forwarding(tick.time) if replace(clock).tick(tick) else []
        schedule = self._new_schedule()
        self._add_tick(tick, schedule)
        return outputs + self._run(schedule)

    def _change_settings(self, event: SettingsChanged) -> list[Emitted]:
        names = event.models or self._state.model_names
        try:
            self._models = self._models_named(names)
        except InputError as error:
            return [Rejected.of(str(error), to_json(event), "cellar", time=event.time)]
        if event.units != self._state.units:
            for tank_id in self._state.tanks:
                self._mark_changed(tank_id)  # so that its status is worded and stored again
        self._state.units, self._state.model_names = event.units, names
        return []

    def _on_inputs_lost(self, event: InputsLost) -> list[Emitted]:
        units = self._state.units
        outputs: list[Emitted] = [alert.worded(units) for alert in self._state.alerts.on_inputs_lost(event)]
        if event.accepted:
            return outputs
        for tank_id, tank in sorted(self._state.tanks.items()):
            before = tank.supervisor.state
            results = tank.on_log_gap()
            if results or tank.supervisor.state is not before:
                outputs += tank.publish(results, units)
                self._mark_changed(tank_id)
                self._reschedule(tank_id)
        return outputs

    def _on_delivery(self, event: Delivery) -> None:
        if event.tank_id is None:
            for notice in self._own_notices():
                notice.note_delivery(event)
            self._chillers_changed = self._chillers_changed or bool(self._state.chillers.notices())
        elif tank := self.tank(event.tank_id):
            tank.on_delivery(event)
            self._mark_changed(event.tank_id)

    def _models_named(self, names: ModelNames | None) -> Models:
        if names is None or names == self._given_models.names:
            return self._given_models
        return self._find_models(names)

    def _mark_changed(self, tank_id: str) -> None:
        self._changed.add(tank_id)
        self._state.tanks[tank_id].journal.close()
        self._statuses.pop(tank_id, None)

    def _mark_journalled(self, tank_id: str) -> None:
        """Note that a tank has changed only by what its journal holds."""
        self._changed.add(tank_id)
        if status := self._statuses.get(tank_id):
            status.has_new_readings = True

    def _reschedule(self, tank_id: str) -> None:
        tank = self._state.tanks[tank_id]
        if tank.waiting:
            self._waiting.add(tank_id)
        else:
            self._waiting.discard(tank_id)
        if tank.waiting and tank.next_forwarding():
            self._forwarding.add(tank_id)
        else:
            self._forwarding.discard(tank_id)
        if wake := tank.wakes_at(self._judges):
            self._wakes[tank_id] = wake
        else:
            self._wakes.pop(tank_id, None)
