"""Turns finished logs into the stream of events that a live cellar would have sent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from fermtwin.twin.schema.base import MAX_NAME_LENGTH
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.events import Addition, BatchEnded, BatchStarted, Fill, Input, Note, TankInput, Tick
from fermtwin.twin.schema.references import Reference, References
from fermtwin.twin.series.grid import closing_hour, slot_of

if TYPE_CHECKING:
    from fermtwin.twin.batch.models import Models
    from fermtwin.twin.record.batch_record import BatchRecord

TICK_AFTER = timedelta(hours=1)  # A tick is due when the events have run this far ahead of the clock.
LONGEST_TICK = timedelta(days=7)  # A gap is crossed in steps of this, well short of a jump that the clock would doubt.
SUFFIX_LENGTH = 10  # This much of a tank's name is kept free for a suffix such as " (2)".


def events_of(logs: Sequence[BatchLog]) -> list[Input]:
    """Return all the events, ticks included, that a `Cellar` needs to replay these batches."""
    return list(with_ticks(tank_events(separated(logs))))


def records_of(events: Sequence[Input]) -> dict[str, "BatchRecord"]:
    """Return the batches' records that some events leave, by id, without forecasting or judging anything."""
    from fermtwin.control import Cellar

    cellar = Cellar()
    cellar.keep_only_records()
    return cellar.process_with_results(events).records


def with_lessons(events: Sequence[Input], models: "Models") -> list[Input]:
    """Return the events with what each batch teaches after its end.

    Partitions that replay years in seconds drift apart, so a worker's own lessons would reach the others too late.
    """
    from fermtwin.twin.batch.lessons import lessons_in_turn

    records = records_of(events)
    lessons = {
        (records[one.record_id].stay.tank_id, one.time): one for one in lessons_in_turn(records.values(), models)
    }
    taught: list[Input] = []
    for event in events:
        taught.append(event)
        if isinstance(event, BatchEnded) and (lesson := lessons.get((event.tank_id, event.time))):
            taught.append(lesson)
    return taught


def fair_bands(logs: Sequence[BatchLog], bands: References) -> list[Reference | None]:
    """Return each batch's band, or None unless all of these batches that it was fitted on had ended by the pitch.

    A band that was fitted on a batch, or on a later one, would tell the twin what it is being asked to forecast.
    """
    by_brand = defaultdict(list)
    for log in logs:
        by_brand[(log.started.brand or "").casefold()].append(log)
    known_after: dict[str, datetime] = {}
    for brand, band in bands.brands.items():
        fitted = by_brand[brand.casefold()]
        if brand in bands.fitted_on:
            labels = set(bands.fitted_on[brand])
            fitted = [log for log in fitted if log.label in labels]
        elif len(fitted) < band.batches:  # An older file names no batches, but these are too few to be all of them.
            fitted = []
        if fitted:
            known_after[brand.casefold()] = max(map(_end, fitted))

    def band_of(started: BatchStarted) -> Reference | None:
        after = known_after.get((started.brand or "").casefold())
        return bands.of(started.brand) if after is None or after < started.time else None

    return [band_of(log.started) for log in logs]


def separated(logs: Sequence[BatchLog]) -> list[BatchLog]:
    """Return the batches oldest first, moving any whose tank is still in use to a tank of its own.

    A batch that was transferred is played in its first tank from start to end.
    """
    result = []
    busy_until: dict[str, datetime] = {}
    for log in sorted(logs, key=lambda log: log.started.time):
        name = log.started.tank_id
        tank_id = name
        copy = 1
        while tank_id in busy_until and busy_until[tank_id] >= log.started.time:
            copy += 1
            tank_id = f"{name[: MAX_NAME_LENGTH - SUFFIX_LENGTH]} ({copy})"
        busy_until[tank_id] = _end(log)
        stays_put = tank_id == name and not log.is_record and log.last_tank_id == name
        result.append(log if stays_put else log.moved_to(tank_id))
    return result


def tank_events(logs: Sequence[BatchLog]) -> list[TankInput]:
    """Return all the batches' events, oldest first. The logs must not overlap in any tank."""
    events: list[TankInput] = []
    for log in logs:
        # An addition comes before the gravity in its row, so that the rise is expected.
        events += [
            log.started,
            *_played_entries(log),
            *log.measurements,
            BatchEnded(tank_id=log.started.tank_id, time=_end(log)),
        ]
    return sorted(events, key=lambda event: event.time)


def _played_entries(log: BatchLog) -> list[Addition | Fill | Note]:
    return [entry for entry in log.entries if isinstance(entry, Addition | Fill | Note)]


def _end(log: BatchLog) -> datetime:
    """Return the time at which the log's last half-hour slot closes, or that of its last addition or note."""
    pitch = log.started.time
    last_h = (log.last_time - pitch) / timedelta(hours=1)
    closes = pitch + timedelta(hours=closing_hour(slot_of(last_h)))
    return max([closes, *(entry.time for entry in _played_entries(log))])


def with_ticks(events: Iterable[TankInput]) -> Iterator[Input]:
    """Yield the events with clock ticks between them, taken from the events' own times.

    Each tick follows the events that it lets through, as on a live stream.
    """
    clock: datetime | None = None
    previous_time: datetime | None = None
    for event in events:
        if clock is None:
            clock = event.time
            yield Tick(time=clock)
        if previous_time is not None and previous_time > clock and event.time - clock > TICK_AFTER:
            clock = previous_time
            yield Tick(time=clock)
        while event.time - clock > LONGEST_TICK:
            clock += LONGEST_TICK
            yield Tick(time=clock)
        previous_time = event.time
        yield event
    if previous_time is not None:
        yield Tick(time=previous_time)
