"""Sends a plan's events in small pieces, so that an import needs little memory and holds up no other tank.

An import that is cut short leaves whole pieces behind, and importing the sheet again adds the rest.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial
from itertools import chain, groupby, islice
from typing import TypeVar
from uuid import uuid4

from fermtwin.services.commands.locks import locked
from fermtwin.services.commands.records import add_histories, change_record, wait_for_archive
from fermtwin.services.commands.sender import CommandPending, Commands, raise_refusal
from fermtwin.services.imports.plan import Plan, Step
from fermtwin.services.progress import Advance
from fermtwin.services.queries import CellarQueries
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.interface import Writer
from fermtwin.twin.errors import InputError
from fermtwin.twin.profiles.memory import USED_BATCHES
from fermtwin.twin.schema.events import Addition, BatchStarted, Note, Reading, RecordInput, Sample, TankInput, Transfer

ENTRIES_AT_ONCE = 25  # A tank judges its batch again after each one.
READINGS_AT_ONCE = 2_000
SPAN_AT_ONCE = timedelta(days=5)  # of readings, since a tank judges each half hour of them
HISTORY_AT_ONCE = 20_000
EVENTS_PER_LESSON = 100  # Learning from an ended batch takes about as long as sending this many events.
_IMPORT_LOCK = "the records, by an import,"  # It is no tank's name, and completes the sentence of a lock's error.

Item = TypeVar("Item")


def one_import_at_a_time(queries: CellarQueries) -> AbstractContextManager[object]:
    """Keep other imports away between the making of a plan and its end."""
    return locked(queries.storage.values, [_IMPORT_LOCK])


def work_in(plan: Plan) -> int:
    """Return how much there is to do, counted in events, for a bar of progress."""
    lessons = min(sum(step.kind == "history" for step in plan.steps), USED_BATCHES)
    return sum(step.event_count for step in plan.steps) + EVENTS_PER_LESSON * lessons


def apply_plan(plan: Plan, queries: CellarQueries, writer: Writer, advance: Advance = lambda count: None) -> list[str]:
    """Send a plan's events, and return the reasons for any that were refused. One batch's trouble stops no other.

    `advance` counts up to the plan's `work_in`.
    """
    try:
        return _apply_steps(plan.steps, Commands(queries, writer), writer, advance)
    except (StorageError, CommandPending) as error:
        cause = error if isinstance(error, StorageError) else "no worker has answered in time"
        raise StorageError(f"the import was cut short ({cause}). Import the file again to add the rest") from None


def _apply_steps(steps: list[Step], commands: Commands, writer: Writer, advance: Advance) -> list[str]:
    refusals = []
    for step in steps:
        try:
            if step.kind != "history":
                refusals += _apply_step(step, commands, writer, advance)
        except InputError as error:
            refusals.append(str(error))
    if histories := [step for step in steps if step.kind == "history"]:
        pieces = (piece for step in histories for piece in _pieces_of_history(step, advance))
        add_histories(commands, pieces, on_lesson=partial(advance, EVENTS_PER_LESSON))
    return refusals


def _pieces_of_history(step: Step, advance: Advance) -> Iterator[tuple[str, list[RecordInput]]]:
    """Yield an ended batch in pieces. Each repeats its start and its moves, which tell where it is stored."""
    entries = list(step.events())
    course = [event for event in entries if isinstance(event, BatchStarted | Transfer)]
    rest: Iterator[RecordInput] = chain(step.readings, step.ending)
    for number, piece in enumerate(_pieces(rest, HISTORY_AT_ONCE)):
        opening = entries if number == 0 else course
        yield step.record_id, [*opening, *piece]
        advance(len(piece))
    advance(len(entries))


def _apply_step(step: Step, commands: Commands, writer: Writer, advance: Advance) -> list[str]:
    events = step.events()
    refusals = []
    if step.kind == "start":
        _start(commands, next(events))
    for piece in _pieces_of_entries(events):
        refusals += _change(commands, step, piece)
        advance(len(piece))
    for readings in _pieces_of_readings(step.readings.newest_early() if step.is_running else step.readings):
        if step.is_running:
            _send_readings(commands, writer, readings)
        else:  # A record may refuse a sensor's doubtful reading, which the person need not be told.
            change_record(commands, step.record_id, list(map(_with_id, readings)))
        advance(len(readings))
    if step.ending:
        refusals += _change(commands, step, list(step.ending))
    return refusals


def _start(commands: Commands, started: RecordInput) -> None:
    assert isinstance(started, BatchStarted)

    def decide() -> list[TankInput]:
        if running := commands.queries.summary(started.tank_id).batch:  # A start would end it.
            held = running.started.batch_id
            raise InputError(f"batch {started.batch_id} is left out, since {started.tank_id} now holds batch {held}")
        return [started]

    raise_refusal(commands.run([started.tank_id], decide))


def _change(commands: Commands, step: Step, events: list[RecordInput]) -> list[str]:
    results = change_record(commands, step.record_id, events)
    return [
        f"Batch {event.batch_id}, {commands.queries.display_units.moment(event.time)}: {result.refusal}"
        for event, result in zip(events, results, strict=True)
        if result.refusal
    ]


def _send_readings(commands: Commands, writer: Writer, readings: list[Reading]) -> None:
    """Write some readings, and wait until the tank and the archive have them. Only the last needs an id for that."""
    *earlier, last = readings
    if last.time > commands.queries.now():  # The tank keeps it until its time has come.
        writer.write(readings)
    else:
        writer.write(earlier)
        commands.submit([_with_id(last)])
    wait_for_archive(commands.queries)  # Other commands are refused while it is far behind.


def _with_id(reading: Reading) -> Reading:
    return reading.model_copy(update={"event_id": uuid4().hex})


def _pieces_of_entries(events: Iterable[RecordInput]) -> Iterator[list[RecordInput]]:
    """Yield events in pieces. Any that may move or rename the batch goes alone, since later ones are sent after it."""
    for is_plain, group in groupby(events, key=lambda event: isinstance(event, Sample | Addition | Note)):
        yield from _pieces(group, ENTRIES_AT_ONCE if is_plain else 1)


def _pieces_of_readings(readings: Iterable[Reading]) -> Iterator[list[Reading]]:
    for _, group in groupby(readings, key=lambda reading: reading.time.timestamp() // SPAN_AT_ONCE.total_seconds()):
        yield from _pieces(group, READINGS_AT_ONCE)


def _pieces(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while piece := list(islice(remaining, size)):
        yield piece
