"""The query layer: every read of the cellar by the page, the gateway and the `batch` commands, on either back end.

The twin takes seconds to import, so only the queries that need it do so, and a command starts quickly.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, NamedTuple, TypeVar
from uuid import uuid4

from pydantic import AliasPath, BaseModel, Field
from pydantic_core import from_json

from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.settings import Settings
from fermtwin.services.storage.interface import States, Storage
from fermtwin.services.storage.registry import Registry
from fermtwin.services.storage.results import load_results
from fermtwin.services.storage.topics import REGISTRY, partition_of
from fermtwin.services.stored_settings import with_stored
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.serialization import JOURNAL_PREFIX, STATUS_PREFIX, TANK_PREFIX
from fermtwin.twin.schema.events import Action, BatchStarted, Handover, RecordInput, TankInput, Tick, parse_input
from fermtwin.twin.schema.references import References, load_references
from fermtwin.twin.schema.results import EventResult

if TYPE_CHECKING:
    from fermtwin.control.cellar.arrival import ArrivalTimes
    from fermtwin.control.cellar.cellar import Cellar
    from fermtwin.control.cellar.deliveries import AlertDelivery
    from fermtwin.control.cellar.insight import Insight
    from fermtwin.control.cellar.status import TankStatus
    from fermtwin.services.archive.archive import Archive
    from fermtwin.services.plant.authority import Authority
    from fermtwin.services.storage.partition_status import PartitionStatus
    from fermtwin.services.storage.saved_chillers import ChillerStatus
    from fermtwin.twin.batch.models import Models
    from fermtwin.twin.profiles.scores import CellarScore
    from fermtwin.twin.record.batch_record import BatchRecord

MOST_LISTED_TANKS = 30
CLOCK_STOPPED_AFTER = timedelta(minutes=2)  # A partition whose clock is further off has a backlog, or no worker.

Part = TypeVar("Part", bound=BaseModel)


class BatchSummary(BaseModel):
    """The facts of a running batch. `is_announced` says that a person began it."""

    id: str  # of its record
    started: BatchStarted
    is_announced: bool
    entries: dict[str, object] = Field(exclude=True)

    @property
    def pitch_id(self) -> str:
        return next(iter(self.entries))


class TankSummary(BaseModel):
    """The part of a tank's state that can be read without the twin."""

    batch: BatchSummary | None = Field(default=None, validation_alias=AliasPath("occupancy", "batch", "record"))
    # The archive does not list a batch whose start was withdrawn, but its tank still has it.
    last_departed_id: str | None = Field(
        default=None, validation_alias=AliasPath("occupancy", "departed", -1, 0, "record", "id")
    )
    # These events wait for the clock. A reading among them may have been taken since, by a tick in the journal.
    waiting: list[Annotated[TankInput, Field(discriminator="type")]] = []

    @property
    def announced(self) -> bool:
        return self.batch is not None and self.batch.is_announced


class Trial(NamedTuple):
    """What some events did to a copy of their tank: why any were refused, and the batch that it then held."""

    refusals: list[str]
    batch_id: str | None


class _Occupancy(BaseModel):
    tank_id: str
    batch: object
    emptied: datetime | None
    bookings: list[object] = []


class CellarQueries:
    """Reads the cellar as it was last saved, so that any process can show any tank, whichever worker serves it."""

    uses_wall_clock = True  # It is false of a stream that is old or sped up, and so brings its own clock.
    models: "Models | None" = None  # Copies of tanks run these, or else the shipped ones.

    def __init__(self, storage: Storage, settings: Settings) -> None:
        self.storage = storage
        self._settings = settings

    @property
    def settings(self) -> Settings:
        """The settings in force, with those that were stored through the page."""
        return with_stored(self._settings, self.read_registry().preferences)

    @property
    def display_units(self) -> DisplayUnits:
        """The units and the time zone in which people read and type values."""
        return DisplayUnits.of(self.settings)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def partition_count(self) -> int:
        return self._stored_partition_count

    def partition_of(self, tank_id: str) -> int:
        return partition_of(tank_id, self.partition_count())

    # The whole cellar.

    def read_registry(self) -> Registry:
        """Return the devices, the users and the stored settings, as they were when this was first asked."""
        return self._stored_registry

    def tank_ids(self) -> list[str]:
        """Return the id of every tank that is in the register, has had a batch, is booked, or has a device."""
        devices = self.read_registry().devices.values()
        with_devices = [tank_id for device in devices for tank_id in device.tanks.values()]
        with_batches = [tank.tank_id for tank in self._occupancies() if tank.batch or tank.emptied or tank.bookings]
        registered = [tank.name for tank in self.read_registry().tanks.values()]
        return sorted({*registered, *with_batches, *with_devices})

    def empty_tank_ids(self) -> list[str]:
        occupied = {tank.tank_id for tank in self._occupancies() if tank.batch}
        return [tank_id for tank_id in self.tank_ids() if tank_id not in occupied]

    def has_clock_fault(self, tank_id: str) -> bool:
        """Return whether a tank's clock has stopped, since the machine's has jumped and nobody has accepted that."""
        alerts = self.storage.checkpoints.load_some(self.partition_of(tank_id), ["alerts"]).get("alerts", b"{}")
        return "clock_fault" in from_json(alerts).get("active", {})

    def partition_statuses(self) -> list["PartitionStatus"]:
        """Return every partition's status, in the order of their numbers, with its alerts in the reader's units."""
        from fermtwin.services.storage.partition_status import PartitionStatus

        checkpoints, units = self.storage.checkpoints, self.display_units.units
        return [PartitionStatus.stored(checkpoints, number).in_units(units) for number in range(self.partition_count())]

    def partition_status_with(self, tank_id: str) -> "PartitionStatus":
        """Return the status of a tank's partition, without its other tanks."""
        from fermtwin.services.storage.partition_status import PartitionStatus

        status = PartitionStatus.stored(self.storage.checkpoints, self.partition_of(tank_id), tank_id)
        return status.in_units(self.display_units.units)

    def chillers(self) -> list["ChillerStatus"]:
        """Return each chiller's setting, latest plan and standing alerts, in the order of their names."""
        from fermtwin.services.storage.saved_chillers import chiller_statuses, saved_chillers

        saved = saved_chillers(self.storage.checkpoints, range(self.partition_count()))
        return chiller_statuses(saved, self.display_units.units)

    def score(self) -> "CellarScore | None":
        """Return how well the cellar's latest ended batches were forecast, or None until one has been scored."""
        from fermtwin.services.storage.partition_status import stored_score

        return stored_score(self.storage.checkpoints)

    def learnt_record_ids(self) -> set[str]:
        """Return the batches whose lessons the cellar holds. This reads its whole memory, which is large."""
        memory = self.storage.checkpoints.load_some(0, ["memory"]).get("memory", b"{}")
        return set(from_json(memory).get("batches", {}))

    def watched_until(self, partition: int, saved_clock: datetime | None) -> datetime | None:
        """Return when a worker was last serving a partition, given the clock in its status or in a tank's copy."""
        return saved_clock and max(saved_clock, self.storage.checkpoints.latest_tick(partition) or saved_clock)

    def authorities(self, tanks: Iterable["TankStatus"], now: datetime) -> dict[str, "Authority"]:
        """Return, for each of these tanks that fermtwin is commanding, whether the plant follows those commands."""
        from fermtwin.services.plant.authority import authorities

        return authorities(tanks, self.storage.values, self.settings, now)

    # One tank.

    def summary(self, tank_id: str) -> TankSummary:
        """Return what a tank holds. A tank that is not known is empty."""
        return self.part_of_tank(tank_id, TankSummary)

    def part_of_tank(self, tank_id: str, part: type[Part]) -> Part:
        """Return those fields of a tank's saved state that a model has, which is much quicker than loading it.

        They lack what its latest readings have done, since those are in its journal.
        """
        key, states = TANK_PREFIX + tank_id, self._states(tank_id)
        if key in states and not states[key].startswith(b'{"v":'):  # It is as release 0.1.0 saved it.
            from fermtwin.control.cellar.migration import from_version_1

            states = from_version_1(states)
        return part.model_validate_json(states.get(key, b"{}"))

    def running_batch(self, tank_id: str) -> BatchStarted:
        """Return the facts of a tank's running batch, or raise an error that lists the tanks which have one."""
        if batch := self.summary(tank_id).batch:
            return batch.started
        others = sorted(tank.tank_id for tank in self._occupancies() if tank.batch)
        listed = f". These have one: {', '.join(others)}" if 0 < len(others) <= MOST_LISTED_TANKS else ""
        raise InputError(f"no batch is running in tank {tank_id}{listed}")

    def load_tank(self, tank_id: str, with_memory: bool = False) -> "Cellar":
        """Return a cellar that holds a copy of this one tank, or is empty if there is no such tank.

        A copy that is to forecast needs the cellar's memory of earlier batches, which is slow to read.
        """
        from fermtwin.control.cellar.cellar import Cellar

        return Cellar.restore(self._states(tank_id, with_memory), self.models)

    def notices(self, tank_id: str) -> "list[AlertDelivery]":
        """Return a tank's alerts, each with who has been told of it and who has answered."""
        cellar = self.load_tank(tank_id)
        return cellar.status(tank_id).notices if cellar.tank(tank_id) else []

    def when(self, tank_id: str, plato: float) -> "ArrivalTimes":
        """Return when a tank's batch will be down to a gravity, or when it was."""
        return self.load_tank(tank_id).when(tank_id, plato)

    def insight(self, record: "BatchRecord") -> "Insight | None":
        """Return what the twin knows of a batch's brand and instruments, or None unless a tank is running it."""
        from fermtwin.control.cellar.insight import Insight

        tank_id = record.stay.tank_id
        tank = self.load_tank(tank_id).tank(tank_id) if record.is_running else None
        return Insight.of(tank.batch) if tank and tank.batch and tank.batch.record.id == record.id else None

    # Any batch, running or ended.

    @cached_property
    def archive(self) -> "Archive":
        """Every batch that the cellar has had, caught up with the log."""
        from fermtwin.services.archive.archive import Archive
        from fermtwin.services.cli.console import progress_bar  # A service has an archive of its own.

        return Archive(self.storage, self._settings.data, self.models, is_in_service=False, progress=progress_bar)

    def brand_bands(self) -> References:
        """Return the bands that the settings name. The file is read each time, since people may edit it."""
        path = self.settings.references
        return load_references(path) if path else References()

    def record(self, record_id: str) -> "BatchRecord | None":
        """Return a copy of a batch's record, with all that its tanks have given it so far."""
        record = self.archive.record(record_id)
        if record is None or self.archive.is_filling:
            for tank_id in self.tank_ids():
                if (batch := self.summary(tank_id).batch) and batch.id == record_id:
                    tank = self.load_tank(tank_id).tank(tank_id)
                    return tank.batch.record if tank and tank.batch else record
        if record and (held := self.copy_in_tank(record)) and held.pitch_id != record.pitch_id:
            # A tank that release 0.1.0 saved knows the pitch by a later start's id, and so does that tank's page.
            record.entries = {held.pitch_id: record.entries.pop(record.pitch_id), **record.entries}
        return record

    def records_in(self, tank_id: str) -> "Sequence[BatchRecord]":
        """Return the records that a tank still has: that of its running batch, and those that left it lately."""
        tank = self.load_tank(tank_id).tank(tank_id)
        return tank.occupancy.records() if tank else []

    def copy_in_tank(self, record: "BatchRecord") -> "BatchRecord | None":
        """Return a batch's record as its last tank has it, if it still does. Release 0.1.0 may have left another id."""
        held = self.records_in(record.stay.tank_id)
        alike = (one for one in held if _identity(one) == _identity(record))
        return next((one for one in held if one.id == record.id), next(alike, None))

    # Events, before and after they are sent.

    def trial(self, tank_id: str, events: Sequence[TankInput]) -> Trial:
        """Try a tank's events on a copy of it, and on copies of the tanks that they send beer to."""
        named = [event.model_copy(update={"event_id": event.event_id or uuid4().hex}) for event in events]
        copies: dict[str, Cellar] = {}
        refusals: list[str] = []
        tick = Tick(time=self.now())
        pending = [(tank_id, named)]
        while pending:
            name, sent = pending.pop(0)
            if name not in copies:
                copies[name] = self.load_tank(name)
                copies[name].serve_only(name.__eq__)
                if all(isinstance(event, RecordInput) for event in events):
                    copies[name].keep_only_records()  # A record takes an entry whatever the forecast is.
            cellar = copies[name]
            runs = [cellar.process_with_results([tick, *sent, tick])]
            # The second tick has refused what is dated far ahead. What is only minutes ahead needs another.
            if awaited := cellar.awaited():
                runs.append(cellar.process_with_results([Tick(time=max(awaited))]))
            event_ids = {event.handover_id if isinstance(event, Handover) else event.event_id for event in sent}
            for run in runs:
                refusals += [one.refusal for one in run.results if one.refusal and one.event_id in event_ids]
                sent_on = [event for event in run.forwarded if isinstance(event, TankInput)]
                pending += [(to, list(group)) for to, group in groupby(sent_on, key=lambda event: event.tank_id)]
        tank = copies[tank_id].tank(tank_id)
        return Trial(refusals, tank.batch.started.batch_id if tank and tank.batch else None)

    def reasons_to_refuse(self, events: Sequence[TankInput]) -> list[str]:
        """Return why the twin would refuse any of these events, which may be for several tanks."""
        reasons = []
        for tank_id in dict.fromkeys(event.tank_id for event in events):
            reasons += self.trial(tank_id, [event for event in events if event.tank_id == tank_id]).refusals
        return reasons

    def results(self, tank_id: str, event_ids: Iterable[str]) -> dict[str, EventResult]:
        """Return, by id, the results that these events have had in the last day. Later queries show what they did.

        An event that goes on to another tank has a result once that tank has given one.
        """
        found = {}
        for event_id, first in self._results_in(tank_id, event_ids).items():
            result: EventResult | None = first
            visited = {tank_id}
            while result and (next_tank_id := result.continues_in):
                result = None if next_tank_id in visited else self._results_in(next_tank_id, [event_id]).get(event_id)
                visited.add(next_tank_id)
            if result:
                found[event_id] = first._replace(refusal=result.refusal)
        return found

    def result(self, tank_id: str, event_id: str) -> EventResult | None:
        return self.results(tank_id, [event_id]).get(event_id)

    def saved_offset(self, partition: int) -> int:
        """Return the offset below which a partition's inputs show in these queries."""
        return self.storage.checkpoints.position(partition).offset

    def tanks_with_pending_actions(self, tank_ids: Iterable[str]) -> list[str]:
        """Return those of the tanks for which a person has sent something that these queries do not show yet."""
        pending = []
        with self.storage.open_partition_reader() as reader:
            for tank_id in tank_ids:
                partition = self.partition_of(tank_id)
                unsaved = reader.inputs_with_key(partition, tank_id.encode(), self.saved_offset(partition))
                if any(map(_is_action, unsaved)) or self._has_action_due(tank_id):
                    pending.append(tank_id)
        return pending

    def _results_in(self, tank_id: str, event_ids: Iterable[str]) -> dict[str, EventResult]:
        return load_results(self.storage.values, tank_id, event_ids, self.saved_offset(self.partition_of(tank_id)))

    def _has_action_due(self, tank_id: str) -> bool:
        """Return whether an action is waiting only for the next tick."""
        now = self.now()
        return any(isinstance(event, Action) and event.time <= now for event in self.summary(tank_id).waiting)

    def _states(self, tank_id: str, with_memory: bool = False) -> States:
        names = [TANK_PREFIX + tank_id, JOURNAL_PREFIX + tank_id, "clock"]
        if with_memory:
            names.append("memory")
        return self.storage.checkpoints.load_some(self.partition_of(tank_id), names)

    def _occupancies(self) -> list[_Occupancy]:
        return [
            _Occupancy.model_validate_json(state)
            for partition in range(self.partition_count())
            for state in self.storage.checkpoints.with_prefix(partition, STATUS_PREFIX).values()
        ]

    @cached_property
    def _stored_partition_count(self) -> int:
        with self.storage.open_writer() as writer:
            return writer.partition_count

    @cached_property
    def _stored_registry(self) -> Registry:
        registry = Registry()
        with self.storage.open_reader([REGISTRY]) as reader:
            registry.apply(reader.drain())
        return registry


def canonical_tank_id(name: str, known: Collection[str]) -> str:
    """Return the id of the known tank that a typed name means, so that fv1 does not become a second tank beside FV1."""
    name = " ".join(name.split())
    if name in known:
        return name
    return next((tank_id for tank_id in known if tank_id.casefold() == name.casefold()), name)


def _identity(record: "BatchRecord") -> tuple[object, ...]:
    return record.started.batch_id, record.started.time, record.stay.until, record.is_withdrawn


def _is_action(value: bytes) -> bool:
    with suppress(InputError):  # The worker will reject it.
        return isinstance(parse_input(value), Action | Handover)
    return False


def clock_has_stopped(watched_until: datetime | None, now: datetime) -> bool:
    """Return whether a partition's clock is out of step with the wall's, so that its saved state may be out of date."""
    return watched_until is None or abs(now - watched_until) > CLOCK_STOPPED_AFTER
