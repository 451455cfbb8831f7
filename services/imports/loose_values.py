"""Matches a sheet's rows with the values that a record has only in its curves, so that they are not entered twice.

Release 0.1.0 imported a row as a reading of no named sensor, and as a sample for its lab results. A row of those that
has since been corrected is struck, and entered again as an entry. Old samples may have no entries either.
"""

from collections import defaultdict
from datetime import datetime, timedelta

from fermtwin.services.imports.draft import Draft, ReadingsDifference
from fermtwin.services.imports.entries import values_of, without
from fermtwin.services.imports.sameness import same_value
from fermtwin.services.imports.sheet import Sheet
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import SAMPLED, EntryInput, Sample
from fermtwin.twin.series.history import BY_HAND, UNNAMED

RELEASE_ID_PREFIX = "row "
_AROUND = timedelta(milliseconds=1)  # A curve keeps hours, which give a time back only nearly.

_Loose = dict[datetime, dict[str, list[float]]]  # by time, and then by field


def rows_not_in_curves(draft: Draft, sheet: Sheet, rows: list[EntryInput]) -> list[EntryInput]:
    """Return a batch's rows less the values that its record has without entries, and strike those that are wrong."""
    record = draft.record
    sampled = {_to_second(entry.event.time) for entry in record.entries.values() if isinstance(entry.event, Sample)}
    by_hand = {time: values for time, values in _loose(record, tuple(BY_HAND)).items() if time not in sampled}
    is_a_sensor = any(track.every_h for track in record.history.tracks.get(UNNAMED, {}).values())
    imported = {} if is_a_sensor else _loose(record, (UNNAMED,))
    for entry_id, entry in record.entries.items():
        if entry_id.startswith(RELEASE_ID_PREFIX) and not entry.revisions:
            fields = imported.setdefault(_to_second(entry.event.time), {})
            fields |= {name: [value] for name, value in values_of(entry.event).items() if name in SAMPLED}
    struck = [strike for strike in record.strikes if strike.sensor_id is None]
    if not (by_hand or imported or struck):
        return rows

    samples = [row for row in rows if isinstance(row, Sample)]
    for time in _wrong_times(draft, sheet, samples, imported):
        exact = min((row.time for row in samples if abs(row.time - time) < timedelta(seconds=1)), default=time)
        draft.strike(min(exact, time) - _AROUND, max(exact, time) + timedelta(seconds=1), None)
        draft.differences.append(ReadingsDifference("removed", 1, time, time))
        del imported[time]

    left: list[EntryInput] = []
    for row in rows:
        rest: EntryInput | None = row
        if isinstance(row, Sample) and row.event_id is None:
            near = [fields for time, fields in (by_hand | imported).items() if draft.calendar.same_time(row.time, time)]
            rest = without(row, {name for fields in near for name in _agreeing(row, fields)})
            was_struck = any(one.reading_time <= row.time <= (one.until or one.reading_time) for one in struck)
            if was_struck and _to_second(row.time) not in sampled:
                draft.differences.append(ReadingsDifference("kept", 1, row.time, row.time))
                continue
        if rest:
            left.append(rest)
        else:
            draft.known_rows += 1
    return left


def _wrong_times(draft: Draft, sheet: Sheet, samples: list[Sample], imported: _Loose) -> list[datetime]:
    """Return the times of the release's rows that the sheet now gives otherwise, or no longer has."""
    since, until = sheet.span
    typed = [
        _to_second(entry.event.time)
        for entry_id, entry in draft.record.entries.items()
        if isinstance(entry.event, Sample) and not entry.is_withdrawn
        if entry.revisions or not entry_id.startswith(RELEASE_ID_PREFIX)
    ]
    unchanged, wrong = 0, []
    for time, fields in imported.items():
        rows = [row for row in samples if draft.calendar.same_time(row.time, time)]
        if all(
            any(same_value(name, value, getattr(row, name)) for row in rows)
            for name in fields.keys() & sheet.sampled_fields
            for value in fields[name]
        ):
            if rows:
                unchanged += 1
        elif (rows or since <= time <= until) and time not in typed:  # A strike would take that sample too.
            wrong.append(time)
    is_same_sheet = unchanged >= len(wrong)
    return sorted(wrong) if is_same_sheet else []


def _loose(record: BatchRecord, instruments: tuple[str, ...]) -> _Loose:
    found: _Loose = {}
    for hours, _, values in record.history.rows(name for name in instruments if name in record.history.tracks):
        for name in values.keys() & SAMPLED:
            found.setdefault(_to_second(record.time_at(hours)), defaultdict(list))[name].append(values[name])
    return found


def _agreeing(row: Sample, fields: dict[str, list[float]]) -> set[str]:
    return {name for name, values in fields.items() if any(same_value(name, getattr(row, name), one) for one in values)}


def _to_second(time: datetime) -> datetime:
    return (time + _AROUND).replace(microsecond=0)
