"""`PartitionReplay`, which runs one partition's inputs through a cellar that only keeps its batches' records."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime

from pydantic import TypeAdapter

from fermtwin.control.cellar.cellar import Cellar
from fermtwin.services.storage.interface import PartitionReader, States
from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.topics import INPUTS, partition_of
from fermtwin.twin.batch.models import Models
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.entries import id_of
from fermtwin.twin.schema.events import (
    Amendment,
    BatchStarted,
    Input,
    PastBatch,
    Reading,
    TankEvent,
    Tick,
    Withdrawal,
    parse_input,
)

MESSAGES_PER_READ = 10_000  # Kafka sends about a megabyte at a time, and what a read leaves of that is wasted.
BYTES_PER_TURN = 100_000  # It keeps a turn short, since a query waits for the turn in progress.

_PLAIN_TICK = re.compile(rb'\{"type":"tick","v":1,"time":"(.{10})T[\d:.]+Z","accepted":false\}')
_PITCH_IDS = TypeAdapter(dict[str, dict[str, str]])
_POSITION, _RESTATED = "archive:position", "archive:restated"


class PartitionReplay:
    """One partition's cellar, and its position in the log. What it forwards is dropped, since a worker logs that."""

    def __init__(self, number: int, partition_count: int, saved: States, models: Models | None) -> None:
        states = dict(saved)
        self.number = number
        self.position = Position.parse(states.pop(_POSITION, b"0 0"))
        self.read_offset = self.position.offset  # It passes the offsets that hold no message, too.
        # By tank, the id of the latest start that restated a pitch, and that of the pitch.
        self._restated = _PITCH_IDS.validate_json(states.pop(_RESTATED, b"{}"))
        self._partition_count = partition_count
        self._unapplied: deque[LogRecord] = deque()
        self._logged: dict[tuple[str, int], list[int]] = {}
        self._cellar = Cellar.restore(states, models) if states else Cellar(models)
        self._cellar.keep_only_records()
        self._cellar.serve_only(self.serves)

    def serves(self, tank_id: str) -> bool:
        return partition_of(tank_id, self._partition_count) == self.number

    def running(self, tank_id: str) -> BatchRecord | None:
        """Return the record of a tank's batch, with its latest readings. It must not be changed."""
        tank = self._cellar.tank(tank_id)
        return tank.batch.record if tank and tank.batch else None

    @property
    def has_unapplied(self) -> bool:
        """Whether it holds inputs that it has read, and has yet to apply."""
        return bool(self._unapplied)

    def is_behind(self, end_offset: int) -> bool:
        return self.has_unapplied or self.read_offset < end_offset

    def checkpoint(self) -> States:
        """Return the states that have changed since the last checkpoint."""
        own = {_POSITION: str(self.position).encode(), _RESTATED: _PITCH_IDS.dump_json(self._restated)}
        return self._cellar.checkpoint() | own

    def take_turn(self, reader: PartitionReader, end_offset: int) -> Iterator[BatchRecord | PastBatch]:
        """Apply the next inputs, and yield the records that they change and the inputs for past batches."""
        pending: list[Input] = []
        for offset, event in self._parsed(self._next_messages(reader, end_offset)):
            if isinstance(event, Reading):
                self._logged.setdefault((event.tank_id, day_of(event.time)), [offset, offset])[1] = offset
            if isinstance(event, PastBatch | BatchStarted | Amendment | Withdrawal):
                # Each of these depends on what came before, and a start may reuse the id of an earlier record.
                yield from self._process(pending)
                pending = []
            if isinstance(event, PastBatch):
                yield event
            elif isinstance(event, BatchStarted):
                yield from self._process([event])
                self._note_start(event)
            elif isinstance(event, Amendment | Withdrawal):
                pending.append(self._with_own_pitch_id(event))
            else:
                pending.append(event)
        yield from self._process(pending)

    def take_logged(self) -> list[tuple[str, int, int, int]]:
        """Return each tank and day that has had readings since the last call, with their first and last offsets."""
        logged, self._logged = self._logged, {}
        return [(tank_id, day, first, last) for (tank_id, day), (first, last) in logged.items()]

    def _process(self, events: list[Input]) -> list[BatchRecord]:
        return list(self._cellar.process_with_results(events).records.values()) if events else []

    def _note_start(self, start: BatchStarted) -> None:
        record = self.running(start.tank_id)
        if record and record.started.batch_id == start.batch_id and record.pitch_id != id_of(start):
            self._restated[start.tank_id] = {id_of(start): record.pitch_id}

    def _with_own_pitch_id(self, event: Amendment | Withdrawal) -> Amendment | Withdrawal:
        """Point a correction at the pitch. A tank that release 0.1.0 saved knows that by the id of its latest start."""
        pitch_id = self._restated.get(event.tank_id, {}).get(event.entry_id)
        record = self.running(event.tank_id)
        if pitch_id is None or (record and event.entry_id in record.entries):
            return event
        return event.model_copy(update={"entry_id": pitch_id})

    def _next_messages(self, reader: PartitionReader, end_offset: int) -> list[LogRecord]:
        if not self._unapplied:
            start = max(self.read_offset, reader.span(INPUTS, self.number).start)
            read = reader.read(INPUTS, self.number, start, MESSAGES_PER_READ, may_skip_ticks=True)
            self._unapplied += _without_idle_ticks(read)
            self.read_offset = self._unapplied[-1].offset + 1 if self._unapplied else end_offset
        messages: list[LogRecord] = []
        size = 0
        while self._unapplied and size < BYTES_PER_TURN:
            messages.append(self._unapplied.popleft())
            size += len(messages[-1].value or b"")
        if messages:
            self.position = Position.after(messages[-1])
        return messages

    def _parsed(self, messages: Sequence[LogRecord]) -> Iterator[tuple[int, Input]]:
        """Yield the inputs that can change a record, with their offsets. The worker has rejected the invalid ones."""
        for message in messages:
            try:
                event = parse_input(message.value or b"")
            except InputError:
                continue
            if isinstance(event, Tick | PastBatch) or (isinstance(event, TankEvent) and self.serves(event.tank_id)):
                yield message.offset, event


def day_of(time: datetime) -> int:
    """Return the number of an event's day, in UTC as its time is."""
    return time.toordinal()


def _without_idle_ticks(messages: Sequence[LogRecord]) -> Iterator[LogRecord]:
    """Leave out each tick that lies between an earlier and a later one of the same day, since it changes nothing."""
    values = [message.value or b"" for message in messages]
    days = [tick[1] if (tick := _PLAIN_TICK.fullmatch(value)) else None for value in values]
    for index, message in enumerate(messages):
        is_inner = 0 < index < len(values) - 1 and days[index] and days[index - 1] == days[index] == days[index + 1]
        if not (is_inner and values[index - 1] <= values[index] <= values[index + 1]):
            yield message
