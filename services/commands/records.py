"""Commands for a batch's record by its id, whether a tank still has that batch or only the archive does."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING
from uuid import uuid4

from fermtwin.services.commands.sender import RESULT_TIMEOUT_S, CommandPending, Commands
from fermtwin.services.commands.teaching import teach
from fermtwin.services.queries import CellarQueries
from fermtwin.services.storage.interface import Writer
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.schema.events import (
    MAX_INPUT_BYTES,
    Amendment,
    BatchStarted,
    PastBatch,
    RecordInput,
    Tick,
    Transfer,
    Withdrawal,
    to_json,
)
from fermtwin.twin.schema.results import EventResult

if TYPE_CHECKING:
    from fermtwin.twin.record.batch_record import BatchRecord

ENVELOPE_BYTES = 700  # A `PastBatch` needs at most this much beside its events.
FILL_WAIT_S = 2.0  # An archive that needs longer than this to catch up is still being filled.
CATCH_UP_STEP_S = 0.2  # Other queries get their turn this often while a command waits for the archive.


def change_record(commands: Commands, record_id: str, events: Sequence[RecordInput]) -> list[EventResult]:
    """Send entries and corrections to a batch, and return their results in order, once the archive shows them.

    Each event needs an `event_id`. A correction may name any tank, and so may any event for a running batch.
    """
    queries = commands.queries
    record = queries.record(record_id)
    if record is None:
        require_whole_archive(queries)
        raise InputError(f"there is no batch with the id {record_id}")
    for_tank = _for_its_tank(queries, record, events)
    if for_tank is None:
        return _change_past(commands, record, events)
    results = commands.submit(for_tank)
    queries.archive.catch_up(CATCH_UP_STEP_S)
    return results


def add_history(commands: Commands, record_id: str, events: Iterable[RecordInput]) -> None:
    """Put an ended batch that no tank ever held into the archive. Its events begin with its start."""
    add_histories(commands, [(record_id, events)])


def add_histories(
    commands: Commands,
    histories: Iterable[tuple[str, Iterable[RecordInput]]],
    on_lesson: Callable[[], None] = lambda: None,
) -> None:
    """Do as `add_history` for many batches, of which only one is in memory at a time.

    An event that its record refuses is left out. A batch that is sent twice counts once. The cellar then learns from
    the batches, which is slow, and calls `on_lesson` after each.
    """
    queries = commands.queries
    require_whole_archive(queries)
    endings = []
    with queries.storage.open_writer() as writer:
        for record_id, given in histories:
            events = list(given)
            endings.append((events[-1].time, record_id))
            _send(queries, writer, record_id, events, _last_tank_id(events))
            queries.archive.catch_up(CATCH_UP_STEP_S)
    _await_saved_history(queries)
    teach(queries, [record_id for _, record_id in sorted(endings)], on_lesson)


def require_whole_archive(queries: CellarQueries) -> None:
    """Raise an error while the archive is filling, when a batch that it lacks may well exist."""
    if not wait_for_archive(queries, FILL_WAIT_S):
        raise FermtwinError("the archive is still being filled from the log. Nothing was saved: try again later")


def _for_its_tank(
    queries: CellarQueries, record: "BatchRecord", events: Sequence[RecordInput]
) -> list[RecordInput] | None:
    """Return the events as the batch's last tank must get them, or None if that tank would not give them to it."""
    tank_id = record.stay.tank_id
    held = queries.copy_in_tank(record)
    if held is None:
        return None
    addressed = []
    for event in events:
        update = {"tank_id": tank_id}
        if isinstance(event, Amendment | Withdrawal) and event.entry_id in record.entries.keys() - held.entries.keys():
            return None  # It was made before a transfer by release 0.1.0, which left it behind.
        if not isinstance(event, BatchStarted):
            update["batch_id"] = held.started.batch_id
        addressed.append(event.model_copy(update=update))
    if held.is_running:
        return addressed
    # The tank may be about to forget it, or may give an entry to a later batch of the same name.
    cellar = queries.load_tank(tank_id)
    cellar.keep_only_records()
    cellar.serve_only(lambda other: other == tank_id)
    tick = Tick(time=queries.now())
    changed = cellar.process_with_results([tick, *addressed, tick]).records
    tank = cellar.tank(tank_id)
    is_kept = tank is not None and any(one.id == held.id for one in tank.occupancy.records())
    return addressed if is_kept and (held.id in changed or not changed) else None


def _change_past(commands: Commands, record: "BatchRecord", events: Sequence[RecordInput]) -> list[EventResult]:
    """Judge events on a copy of a record that no tank has any longer, and send those that it accepts as history."""
    from fermtwin.services.archive.assembly import apply_past

    queries = commands.queries
    require_whole_archive(queries)
    shown_pitch_id = record.pitch_id
    record = queries.archive.record(record.id) or record
    tank_id = record.stay.tank_id
    results: list[EventResult] = []
    accepted: list[RecordInput] = []
    for event in events:
        if isinstance(event, Amendment | Withdrawal) and event.entry_id == shown_pitch_id:
            event = event.model_copy(update={"entry_id": record.pitch_id})
        if event.event_id is None:
            raise InputError("each event of a command needs an event_id")
        try:
            refusal = apply_past(record, event)
            accepted.append(event)
        except InputError as error:
            refusal = str(error)
        results.append(EventResult(event.tank_id, event.event_id, refusal))
    if accepted:
        with queries.storage.open_writer() as writer:
            _send(queries, writer, record.id, accepted, tank_id)
        _await_saved_history(queries)
        teach(queries, [record.id])
    return results


def _last_tank_id(history: Sequence[RecordInput]) -> str:
    from fermtwin.twin.record.course import is_move

    if not history or not isinstance(history[0], BatchStarted):
        raise InputError("a batch's history must begin with its start")
    moves = [event for event in history if isinstance(event, Transfer) and is_move(event)]
    return str(moves[-1].to_tank_id) if moves else history[0].tank_id


def _send(queries: CellarQueries, writer: Writer, record_id: str, events: Sequence[RecordInput], tank_id: str) -> None:
    messages = list(_messages(record_id, events, queries.now()))  # None is sent if any event is too large.
    for message in messages:
        writer.send_input(message, queries.partition_of(tank_id))
    writer.flush()


def _messages(record_id: str, events: Sequence[RecordInput], now: datetime) -> Iterator[PastBatch]:
    room = MAX_INPUT_BYTES - ENVELOPE_BYTES
    chunk: list[RecordInput] = []
    used = 0
    for event in events:
        size = len(to_json(event).encode()) + 1
        if size > room:
            raise InputError(f"message too large: {size:,} bytes, and the limit is {room:,}")
        if used + size > room:
            yield PastBatch(time=now, event_id=uuid4().hex, record_id=record_id, events=chunk)
            chunk, used = [], 0
        chunk.append(event)
        used += size
    yield PastBatch(time=now, event_id=uuid4().hex, record_id=record_id, events=chunk)


def _await_saved_history(queries: CellarQueries) -> None:
    if not wait_for_archive(queries, RESULT_TIMEOUT_S):
        raise CommandPending("It is saved, but the archive does not show it yet. It is not lost: do not send it again")


def wait_for_archive(queries: CellarQueries, limit_s: float = math.inf) -> bool:
    """Return whether the archive catches up in time. Outside a service nothing else fills it, so there is no limit."""
    deadline = time.monotonic() + limit_s
    while not queries.archive.catch_up(CATCH_UP_STEP_S):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)  # A query that is waiting then gets the archive's lock.
    return True
