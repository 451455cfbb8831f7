"""The commands that change which batch a tank holds: a start, a transfer, an end, and the correction of any entry.

Each of the first three takes the event that a person asked for, and returns the events that it has applied, or raises
the reason why it applied none. Asked again with an `event_id` that it has applied, it does nothing and returns none.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from fermtwin.services.commands.records import change_record
from fermtwin.services.commands.sender import Commands, raise_refusal
from fermtwin.services.processes.attachment import changes_for_brand, with_process
from fermtwin.services.queries import CellarQueries
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.entries import ENVELOPE, stated_fields
from fermtwin.twin.schema.events import Amendment, BatchEnded, BatchStarted, TankInput, Transfer, Withdrawal

if TYPE_CHECKING:
    from fermtwin.twin.record.batch_record import BatchRecord


def start(commands: Commands, asked: BatchStarted, states_time: bool, adopt: bool = False) -> Sequence[TankInput]:
    """Start a batch, unless a person has already announced another in the tank.

    Facts that are not stated stay as they are if the same batch is running or was ended by mistake, or if the batch is
    to `adopt` one that a sensor began. `states_time` says whether the person gave the time of the pitch.
    """

    def decide() -> list[TankInput]:
        tank = commands.queries.summary(asked.tank_id)
        running = tank.batch.started if tank.batch else None
        if running and tank.announced and running.batch_id != asked.batch_id:
            raise _occupied_error(running)
        is_same = running is not None and (adopt or running.batch_id == asked.batch_id)
        known = running if is_same else _start_before_end(commands.queries, tank.last_departed_id, asked)
        if known is None:
            return [with_process(asked, commands.queries.read_registry())]
        stated = {name: value for name, value in asked if value is not None and (name != "time" or states_time)}
        if asked.brand and asked.brand.casefold() != (known.brand or "").casefold():
            stated["reference"] = asked.reference  # The band was the other brand's.
            stated = changes_for_brand(known, asked.brand, commands.queries.read_registry()) | stated
        if tank.batch is None or not (is_same and tank.announced):
            return [BatchStarted.model_validate(_facts(known) | stated)]
        about = asked.model_dump(include={"tank_id", "batch_id", "event_id", "by", "imported"})
        restated = stated_fields(asked.model_copy(update=stated))
        changes = {name: value for name, value in restated.items() if name in stated}
        return [Amendment(**about, time=commands.queries.now(), entry_id=tank.batch.pitch_id, changes=changes)]

    return _run_once(commands, asked, [asked.tank_id], decide)


def transfer(commands: Commands, leaving: Transfer, blends: bool | None = None) -> Sequence[TankInput]:
    """Move a batch, or a volume of it, once copies of both tanks have accepted the move.

    `blends` says whether the person means it to join the batch in the other tank. If it is None, the transfer says so
    itself, by naming that batch.
    """
    queries, tank_id, to_tank_id = commands.queries, leaving.tank_id, leaving.to_tank_id
    if to_tank_id is None:
        raise InputError("say which tank the batch moves to")

    def decide() -> list[TankInput]:
        _require_running(queries, leaving)
        event = leaving if blends is None or to_tank_id == tank_id else _as_meant(queries, leaving, to_tank_id, blends)
        # The other tank would send back a batch that it has no room for, but by then commands to this one have stopped.
        if refusals := queries.trial(tank_id, [event]).refusals:
            is_occupied = blends is False and to_tank_id != tank_id and refusals[0].endswith("end it first")
            raise InputError(refusals[0] + (", or ask for a blend" if is_occupied else ""))
        return [event]

    return _run_once(commands, leaving, [tank_id, to_tank_id], decide)


def end(commands: Commands, asked: BatchEnded) -> Sequence[TankInput]:
    """End a tank's batch."""

    def decide() -> list[TankInput]:
        _require_running(commands.queries, asked)
        return [asked]

    return _run_once(commands, asked, [asked.tank_id], decide)


def correct(commands: Commands, record: "BatchRecord", correction: Amendment | Withdrawal) -> "BatchRecord":
    """Amend, withdraw or restore an entry of any batch. Return the changed record, or raise why it was refused."""
    entry = record.entries.get(correction.entry_id)
    if correction.entry_id in record.parents or (entry and isinstance(entry.event, Transfer)):
        _try_first(commands.queries, record, correction)
    if isinstance(correction, Amendment) and "brand" in correction.changes:
        correction = _with_process_of_brand(commands.queries, record.started, correction)
    raise_refusal(change_record(commands, record.id, [correction]))
    return commands.queries.record(record.id) or record


def _with_process_of_brand(queries: CellarQueries, known: BatchStarted, correction: Amendment) -> Amendment:
    """Return a correction of a batch's brand that also gives it that brand's process."""
    brand = correction.changes["brand"]
    recipe = changes_for_brand(known, brand if isinstance(brand, str) else None, queries.read_registry())
    return correction.model_copy(update={"changes": to_jsonable_python(recipe) | correction.changes})


def _start_before_end(queries: CellarQueries, record_id: str | None, asked: BatchStarted) -> BatchStarted | None:
    """Return the facts of a tank's last batch, if a start would bring that back. After a move, the tank keeps them."""
    from fermtwin.control.cellar.lifecycle import starts_again

    record = queries.record(record_id) if record_id else None
    if record is None or record.is_withdrawn or record.course.ended is None or len(record.course.stays) > 1:
        return None
    return record.started if starts_again(asked, record.started, record.course.ended) else None


def _try_first(queries: CellarQueries, record: "BatchRecord", correction: Amendment | Withdrawal) -> None:
    """Refuse a change to a transfer that the other tank would refuse, since by then this one would have changed."""
    tank_id = record.stay.tank_id
    if any(correction.entry_id in held.entries for held in queries.records_in(tank_id)):
        addressed = correction.model_copy(update={"tank_id": tank_id, "batch_id": record.started.batch_id})
        if refusals := queries.trial(tank_id, [addressed]).refusals:
            raise InputError(refusals[0])


def _run_once(
    commands: Commands, asked: TankInput, tank_ids: list[str], decide: Callable[[], list[TankInput]]
) -> Sequence[TankInput]:
    """Run a command unless it has a result already, since its checks would fail on what its first try did."""
    events: list[TankInput] = []

    def decide_once() -> list[TankInput]:
        if first := commands.queries.result(asked.tank_id, asked.event_id or ""):
            raise_refusal([first])
        else:
            events.extend(decide())
        return events

    raise_refusal(commands.run(tank_ids, decide_once))
    return events


def _require_running(queries: CellarQueries, event: Transfer | BatchEnded) -> None:
    """Refuse to empty a tank of a batch that has left it. The tank would pass that on to wherever the batch is now."""
    batch = queries.summary(event.tank_id).batch
    if event.batch_id is None:
        queries.running_batch(event.tank_id)
    elif batch is None or batch.started.batch_id != event.batch_id:
        raise InputError(f"batch {event.batch_id} is no longer in this tank")


def _as_meant(queries: CellarQueries, leaving: Transfer, to_tank_id: str, blends: bool) -> Transfer:
    """Return a transfer that names the other tank's batch if it is a blend, and refuse one that does by chance."""
    there = queries.summary(to_tank_id).batch
    if blends and there is None:
        raise InputError(f"{to_tank_id} is empty, so there is nothing to blend into")
    if blends and there:
        if leaving.to_batch_id not in (None, there.started.batch_id):
            raise InputError(f"a blend keeps the name {there.started.batch_id}, so give it no other")
        return leaving.model_copy(update={"to_batch_id": there.started.batch_id})
    if there and leaving.to_batch_id == there.started.batch_id:
        raise InputError(f"{_occupied_error(there.started)}, or ask for a blend")
    return leaving


def _facts(started: BatchStarted) -> dict[str, Any]:
    """Return the fields that describe the batch, without those that belong to this one event."""
    return {name: value for name, value in started if name not in ENVELOPE - {"tank_id"}}


def _occupied_error(started: BatchStarted) -> InputError:
    return InputError(f"batch {started.batch_id} is still running in {started.tank_id}: end it first")
