"""Gives a batch's rows for an export: its entries as they now stand, and its sensors' readings from every tank.

A record keeps most readings only as half-hour medians, so the readings themselves are read back from the log. The
record decides which of them count, and stands in for any that the log no longer has.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import count

from fermtwin.services.archive.archive import Archive
from fermtwin.services.archive.projection import LoggedDay
from fermtwin.services.archive.replay import MESSAGES_PER_READ, day_of
from fermtwin.services.presentation.batch_csv import csv_lines
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.storage.interface import PartitionReader, Storage
from fermtwin.services.storage.topics import INPUTS
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Reading, RecordInput, Sample, parse_input
from fermtwin.twin.series.grid import SLOT_H
from fermtwin.twin.series.history import SAMPLES, UNNAMED, Row
from fermtwin.twin.series.track import OLDER_EVERY_H
from fermtwin.twin.series.validation import ReadingValidator

SAME_TIME_H = 1e-7  # Hours that were counted from another pitch differ by rounding.


def exported_lines(
    archive: Archive, storage: Storage, record_ids: Iterable[str], display: DisplayUnits
) -> Iterator[str]:
    """Yield the lines of some batches' CSV, with one record and one day's readings in memory at a time."""
    with storage.open_partition_reader() as reader:
        records = filter(None, map(archive.record, record_ids))
        yield from csv_lines((_batch_events(archive, reader, record) for record in records), display)


def _batch_events(archive: Archive, reader: PartitionReader, record: BatchRecord) -> Iterator[RecordInput]:
    """Yield a batch's pitch, and then all else in time order."""
    pitch, *entries = [
        _as_exported(record, entry_id)
        for entry_id, entry in record.entries.items()
        if entry_id == record.pitch_id or record.counts(entry)
    ]
    yield pitch
    logged = (one for day in archive.logged_days(record) for one in _logged_readings(reader, day))
    given = heapq.merge(logged, sorted(archive.past_readings(record.id), key=_time), key=_time)
    by_hand = sorted([*entries, *_samples_without_entries(record)], key=_time)
    yield from heapq.merge(_readings(record, given), by_hand, key=_time)


def _as_exported(record: BatchRecord, entry_id: str) -> RecordInput:
    """Return an entry with its id. One that was passed on after a split names the tank in which it was made."""
    event = record.entries[entry_id].event
    tank_id = record.course.tank_at(event.time) if event.relay else None
    return event.model_copy(update={"event_id": entry_id, "tank_id": tank_id or event.tank_id})


def _logged_readings(reader: PartitionReader, day: LoggedDay) -> list[Reading]:
    """Return what a tank's sensors read on one day of a stay, in time order."""
    key = day.stay.tank_id.encode()
    readings = []
    start = max(day.offsets.start, reader.span(INPUTS, day.partition).start)
    while start < day.offsets.stop:
        messages = reader.read(INPUTS, day.partition, start, min(day.offsets.stop - start, MESSAGES_PER_READ))
        for message in messages:
            if message.key in (key, None) and message.value and b'"tank_id"' in message.value:
                with suppress(InputError):
                    readings.append(parse_input(message.value))
        start = messages[-1].offset + 1 if messages else day.offsets.stop
    own = [one for one in readings if isinstance(one, Reading) and one.tank_id == day.stay.tank_id]
    return sorted((one for one in own if day_of(one.time) == day.day and day.stay.covers(one.time)), key=_time)


class _KeptPoints:
    """What a record has kept of its sensors, as rows that lose each value for which a reading is found."""

    def __init__(self, record: BatchRecord) -> None:
        self._record = record
        self.rows = record.history.rows(record.history.sensors())
        self._by_track: dict[tuple[str, str], list[Row]] = {}
        for row in self.rows:
            for name in row.values:
                self._by_track.setdefault((row.instrument, name), []).append(row)

    def claim(self, reading: Reading, name: str) -> bool:
        """Return whether the record counts one value of a reading, as itself or in a median."""
        sensor, hours = reading.sensor_id or UNNAMED, self._record.hours_at(reading.time)
        rows = self._by_track.get((sensor, name), [])
        if not rows:
            return False
        after = bisect_left(rows, hours, key=lambda row: row.hours)
        nearest = min(rows[max(after - 1, 0) : after + 1], key=lambda row: abs(row.hours - hours))
        track = self._record.history.tracks[sensor][name]
        position = bisect_left(track.hours, nearest.hours)
        if position < len(track.hours) and track.hours[position] == nearest.hours:
            within_h = 0.0
        elif any(one.sensor_id in (None, sensor) and one.covers(reading.time) for one in self._record.strikes):
            return False
        else:
            within_h = OLDER_EVERY_H if hours < track.first_slot * SLOT_H else SLOT_H / 2
        if abs(nearest.hours - hours) > within_h + SAME_TIME_H:
            return False
        if within_h == 0 and nearest.values.get(name) != getattr(reading, name):
            return False  # It was struck, and another value was sent for the same time.
        nearest.values.pop(name, None)
        return True


def _readings(record: BatchRecord, given: Iterable[Reading]) -> Iterator[Reading]:
    """Yield, in time order, the values of the given readings that count, and the record's own where none was given."""
    kept, order = _KeptPoints(record), count()
    pending: list[tuple[float, int, Row | Reading]] = [(row.hours, next(order), row) for row in kept.rows]

    def release(until_h: float) -> Iterator[Reading]:
        while pending and pending[0][0] < until_h:
            one = heapq.heappop(pending)[2]
            if isinstance(one, Reading):
                yield one
            elif one.values:
                sensor_id = None if one.instrument == UNNAMED else one.instrument
                yield Reading.model_validate({**_place(record, one.hours), "sensor_id": sensor_id, **one.values})

    for reading in _believed(record, given):
        hours = record.hours_at(reading.time)
        yield from release(hours - OLDER_EVERY_H)  # No later reading can claim those.
        left_out = [name for name in reading.measured() if not kept.claim(reading, name)]
        counted = reading.model_copy(update=dict.fromkeys(left_out)) if left_out else reading
        if counted.measured():
            heapq.heappush(pending, (hours, next(order), counted))
    yield from release(float("inf"))


def _believed(record: BatchRecord, readings: Iterable[Reading]) -> Iterator[Reading]:
    """Yield each reading once, without the values that its tank refused."""
    validators: dict[str, ReadingValidator] = {}
    time = None
    seen: set[object] = set()
    for reading in readings:
        if reading.time != time:
            time, seen = reading.time, set()
        values = reading.measured()
        identity = (reading.sensor_id, *values.items())
        if identity in seen:
            continue
        seen.add(identity)
        validator = validators.setdefault(reading.tank_id, ReadingValidator())
        validator.check(reading.sensor_id or UNNAMED, record.hours_at(reading.time), values, record.started)
        refused = reading.measured().keys() - values.keys()
        yield reading.model_copy(update=dict.fromkeys(refused)) if refused else reading


def _samples_without_entries(record: BatchRecord) -> Iterator[Sample]:
    """Yield the oldest samples of a batch with so many that they are only in its curves."""
    if SAMPLES not in record.history.tracks:
        return
    entered_h = sorted(record.hours_at(one.time) for one in record.events() if isinstance(one, Sample))
    for row in record.history.rows([SAMPLES]):
        next_entered = bisect_left(entered_h, row.hours - SLOT_H / 2 - SAME_TIME_H)
        if next_entered == len(entered_h) or entered_h[next_entered] > row.hours + SLOT_H / 2 + SAME_TIME_H:
            yield Sample.model_validate(_place(record, row.hours) | row.values)


def _place(record: BatchRecord, hours: float) -> dict[str, object]:
    time = record.time_at(hours)
    stays = record.course.stays
    return {"time": time, "tank_id": next((stay for stay in reversed(stays) if stay.since <= time), stays[0]).tank_id}


def _time(event: RecordInput) -> datetime:
    return event.time
