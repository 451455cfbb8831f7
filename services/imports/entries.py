"""Makes a record's samples, additions and notes match a sheet's rows.

Rows have no names, so each is paired with the entry that it most likely made. A batch may be fed by several sheets,
such as the cellar's and the lab's, so an entry's id names its source, and a sheet changes only the sources that it
evidently continues.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from fermtwin.services.imports.draft import Draft, fields_people_changed, is_corrected_by_person, is_withdrawn_by_person
from fermtwin.services.imports.sameness import Calendar, same_value
from fermtwin.services.imports.sheet import Sheet
from fermtwin.twin.chemistry.lab_calculations import corrected_sample
from fermtwin.twin.record.course import is_move
from fermtwin.twin.record.entries import ENVELOPE, Entry
from fermtwin.twin.schema.events import SAMPLED, BatchEnded, BatchStarted, EntryInput, Sample, Transfer
from fermtwin.twin.schema.outputs import output_id

TYPED_WITHIN = timedelta(hours=1)  # A person may type a row in this long before or after the time in the sheet.
SOURCE_LENGTH = 8
# An import never changes where beer went, since that concerns another batch too.
_NOT_COMPARED = ENVELOPE | {"time", "batch_id", "to_tank_id", "to_batch_id"}
_TIME = TypeAdapter(datetime)

Values = dict[str, Any]


@dataclass(eq=False)
class _Row:
    """A row of the sheet, and the entry that it has been paired with."""

    event: EntryInput
    values: Values
    known: "_Known | None" = None
    is_exact: bool = False


@dataclass(eq=False)
class _Known:
    """An entry of the record, with each time and each set of values that it has had, the latest first."""

    id: str
    entry: Entry
    times: list[datetime]
    versions: list[Values]
    is_paired: bool = False

    @property
    def source(self) -> str:
        """The sheet that it came from. It is empty for an export's entries, which bring ids of their own."""
        words = self.id.split()
        return words[1] if len(words) == 3 and words[0] == "sheet" else ""


def match_entries(draft: Draft, sheet: Sheet, sheet_rows: list[EntryInput]) -> list[tuple[EntryInput, str]]:
    """Amend and withdraw a draft's entries to match a batch's rows. Return the rows that are new, each with an id."""
    rows = [_Row(row, values_of(row)) for row in sheet_rows]
    known = [_known(key, entry) for key, entry in draft.record.entries.items() if _is_a_row(entry.event)]
    sources: list[str] = []
    if known:
        pairing = _Pairing(rows, known, sheet, draft.calendar)
        rows, sources = pairing.rows, pairing.sources
        draft.known_rows += len(sheet_rows) - len(rows)
        for one in pairing.withdrawn_by_people:
            draft.keep(one.entry)
        for row in rows:
            if row.known:
                _amend(draft, row, row.known)
        for one in pairing.deleted():
            if is_corrected_by_person(one.entry):
                draft.keep(one.entry)
            else:
                draft.withdraw(one.id)
    new = [row for row in rows if row.known is None]
    if not new:
        return []
    source = next(filter(None, sources), output_id(new[0].event.time, new[0].values)[:SOURCE_LENGTH])
    batch = draft.record.started.batch_id
    return [
        (row.event, row.event.event_id or entry_id_in(source, batch, row.event.type, row.event.time)) for row in new
    ]


def entry_id_in(source: str, *about: object) -> str:
    """Return the id of an imported entry, which names its source."""
    return f"sheet {source} {output_id(*about)}"


def values_of(event: EntryInput) -> Values:
    return {name: value for name, value in event.__dict__.items() if value is not None and name not in _NOT_COMPARED}


def is_among(event: EntryInput, rows: Sequence[EntryInput], calendar: Calendar) -> bool:
    """Return whether some row has an entry's time and all of its values."""
    values = values_of(event)
    at_its_time = (row for row in rows if row.type == event.type and calendar.same_time(row.time, event.time))
    return any(all(same_value(name, getattr(row, name), values[name]) for name in values) for row in at_its_time)


def without(sample: Sample, names: set[str]) -> Sample | None:
    """Return a sample less some of its values, or None if it then measures nothing."""
    if all(getattr(sample, name) is None for name in SAMPLED if name not in names):
        return None
    emptied: Values = dict.fromkeys(names)
    if "plato" in names:
        emptied |= dict.fromkeys(("wort_correction_factor", "hydrometer_temp_c", "calibration_temp_c"))
    return sample.model_copy(update=emptied)


class _Pairing:
    """Pairs rows with entries, by the surest signs first."""

    def __init__(self, rows: list[_Row], known: list[_Known], sheet: Sheet, calendar: Calendar) -> None:
        self.rows = rows
        self.withdrawn_by_people: list[_Known] = []
        self._known = known
        self._sheet = sheet
        self._calendar = calendar
        self._by_day = defaultdict[int, list[_Known]](list)
        for one in sorted(known, key=lambda one: one.entry.is_withdrawn):
            for day in {time.toordinal() for time in one.times}:
                self._by_day[day].append(one)

        by_id = {one.id: one for one in known}
        self._pair(lambda row: (by_id[key] for key in [row.event.event_id] if key in by_id), is_exact=True)
        self._pair(lambda row: (one for one in self._unchanged(row) if one.times[0] == row.event.time), is_exact=True)
        self._pair(self._unchanged, is_exact=True)
        remainders = [row if row.known else self._not_typed_in(row) for row in rows]
        self.rows = [row for row in remainders if row]
        self._pair(self._as_it_once_was, is_exact=True)
        self._pair(self._with_other_date)
        self._pair(self._with_other_values)
        self.sources = self._continued_sources()
        for row in self.rows:
            if row.known and not row.is_exact and row.known.source not in self.sources:
                row.known = None
        self.rows = [row for row in self.rows if row.known or not self._is_in_other_sheet(row)]

    def deleted(self) -> list[_Known]:
        """Return the entries whose rows have gone from the sheet."""
        return [one for one in self._covered() if not one.is_paired and one.source in self.sources]

    def _pair(self, candidates: Callable[[_Row], Iterator[_Known]], is_exact: bool = False) -> None:
        """Give each row that is not yet paired the first of its candidates that is free and of its type."""
        for row in self.rows:
            if row.known is None:
                free = (one for one in candidates(row) if not one.is_paired and one.entry.event.type == row.event.type)
                if found := next(free, None):
                    row.known = found
                    row.is_exact = is_exact
                    found.is_paired = True

    def _near(self, row: _Row) -> Iterator[_Known]:
        day = row.event.time.toordinal()
        for near_day in (day, day - 1, day + 1):
            yield from (one for one in self._by_day.get(near_day, ()) if one.entry.event.type == row.event.type)

    def _at_its_time(self, row: _Row) -> Iterator[_Known]:
        for one in self._near(row):
            if any(self._calendar.same_time(row.event.time, time) for time in one.times):
                yield one

    def _unchanged(self, row: _Row) -> Iterator[_Known]:
        for one in self._near(row):
            is_same = self._calendar.same_time(row.event.time, one.times[0]) and _same(row.values, one.versions[0])
            if is_same and _is_imported(one) and not one.entry.is_withdrawn:
                yield one

    def _as_it_once_was(self, row: _Row) -> Iterator[_Known]:
        for one in self._at_its_time(row):
            if _is_imported(one) and any(_same(row.values, version) for version in one.versions):
                yield one

    def _with_other_date(self, row: _Row) -> Iterator[_Known]:
        """Yield the entries that have the row's values, the nearest in time first."""
        same = [
            one
            for one in self._known
            if not one.is_paired and _is_imported(one) and not one.entry.is_withdrawn
            if any(_same(row.values, version) for version in one.versions)
            if self._is_covered(one) or self._is_lone_stray(one)
        ]
        return iter(sorted(same, key=lambda one: abs(one.times[0] - row.event.time)))

    def _with_other_values(self, row: _Row) -> Iterator[_Known]:
        """Yield the entries at the row's time, the most alike first."""

        def likeness(one: _Known) -> int:
            return sum(same_value(name, value, one.versions[0].get(name)) for name, value in row.values.items())

        at_its_time = [one for one in self._at_its_time(row) if _is_imported(one) and not one.entry.is_withdrawn]
        return iter(sorted(at_its_time, key=likeness, reverse=True))

    def _not_typed_in(self, row: _Row) -> _Row | None:
        """Return what is left of a row without the values that a person has typed in, or has withdrawn."""
        for one in self._near(row):
            is_near = any(
                self._calendar.same_time(row.event.time, time) or abs(row.event.time - time) <= TYPED_WITHIN
                for time in one.times
            )
            if _is_imported(one) or one.is_paired or not is_near:
                continue
            for version in one.versions:
                rest = _less(row, version)
                if rest is not row and one.entry.is_withdrawn and one not in self.withdrawn_by_people:
                    self.withdrawn_by_people.append(one)
                if rest is None:
                    return None
                row = rest
        return row

    def _is_in_other_sheet(self, row: _Row) -> bool:
        others = (one for one in self._at_its_time(row) if one.source not in self.sources and _is_imported(one))
        return any(_less(row, one.versions[0]) is None for one in others if not one.entry.is_withdrawn)

    def _is_covered(self, one: _Known) -> bool:
        since, until = self._sheet.span
        time = one.times[0]
        return since <= time <= until or any(self._calendar.same_time(edge, time) for edge in (since, until))

    def _covered(self) -> list[_Known]:
        return [
            one for one in self._known if _is_imported(one) and not one.entry.is_withdrawn and self._is_covered(one)
        ]

    def _is_lone_stray(self, one: _Known) -> bool:
        """Return whether an entry alone lies beyond its end of the sheet, as a wrong date does and an old week not."""
        is_before = one.times[0] < self._sheet.span[0]
        return not any(
            other is not one and other.source == one.source and (other.times[0] < self._sheet.span[0]) == is_before
            for other in self._known
            if _is_imported(other) and not other.entry.is_withdrawn and not self._is_covered(other)
            if other.entry.event.type == one.entry.event.type
        )

    def _continued_sources(self) -> list[str]:
        """Return the sources of which this sheet is a later version, the largest first.

        It has rows for at least half of such a source's entries in its span, or else it has no other rows.
        """
        recognised = Counter(
            row.known.source
            for row in self.rows
            if row.known and (row.is_exact or row.known.versions[0].keys() & SAMPLED <= self._sheet.sampled_fields)
        )
        covered = Counter(one.source for one in self._covered())
        unchanged = Counter(row.known.source for row in self.rows if row.known and row.is_exact)
        return [
            source
            for source, count in recognised.most_common()
            if 2 * count >= covered[source] or unchanged[source] == len(self.rows)
        ]


def _is_a_row(event: EntryInput) -> bool:
    if isinstance(event, Transfer):
        return event.volume_l is not None and not is_move(event)
    return not isinstance(event, BatchStarted | BatchEnded)


def _is_imported(one: _Known) -> bool:
    """Return whether an entry still follows a sheet. One that a person has withdrawn is theirs."""
    return bool(one.entry.event.imported) and not is_withdrawn_by_person(one.entry)


def _known(entry_id: str, entry: Entry) -> _Known:
    times, versions = [entry.event.time], [values_of(entry.event)]
    for revision in reversed(entry.revisions):
        before = {name: old for name, (old, _) in revision.changes.items()}
        if "time" in before:
            times.append(_TIME.validate_python(before.pop("time")))
        versions.append({name: value for name, value in (versions[-1] | before).items() if value is not None})
    if isinstance(entry.event, Sample) and entry.event.corrected_plato != entry.event.plato:
        versions.append(values_of(corrected_sample(entry.event)))  # A sheet may have the corrected gravity.
    return _Known(entry_id, entry, times, versions)


def _same(one: Values, other: Values) -> bool:
    return one.keys() == other.keys() and all(same_value(name, value, other[name]) for name, value in one.items())


def _less(row: _Row, values: Values) -> _Row | None:
    """Return a row less what another entry says too, or None if nothing is left. Two gravities are two samples."""
    agreed = {name for name, value in row.values.items() if same_value(name, value, values.get(name))}
    if not isinstance(row.event, Sample):
        return None if agreed == row.values.keys() else row
    agreed &= set(SAMPLED)
    if not agreed or ("plato" in row.values and "plato" in values and "plato" not in agreed):
        return row
    rest = without(row.event, agreed)
    return _Row(rest, values_of(rest)) if rest else None


def _amend(draft: Draft, row: _Row, known: _Known) -> None:
    """Give an entry its row's values, except in the fields that a person has changed."""
    entry, present = known.entry, known.versions[0]
    if is_withdrawn_by_person(entry):
        draft.keep(entry)
        return
    differing = {
        name: row.values.get(name)
        for name in row.values | present
        if not same_value(name, row.values.get(name), present.get(name))
    }
    if not draft.calendar.same_time(row.event.time, entry.event.time):
        differing["time"] = draft.time_for(row.event)
    theirs = fields_people_changed(entry)
    if kept := {name: value for name, value in differing.items() if name in theirs}:
        draft.keep(entry, kept)
    changes = {name: value for name, value in differing.items() if name not in theirs}
    if changes or entry.is_withdrawn:
        draft.amend(known.id, changes)
    else:
        draft.known_rows += 1
