"""`BatchRecord`, all that is known of one batch. It belongs to the batch, and moves with it from tank to tank.

The entries are the truth. What follows from them (the course, the samples' tracks and the lab results) is worked out
again after each change, so it does not depend on the order in which they came, or on what was put right on the way.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from fermtwin.twin.chemistry.lab_results import LabResults
from fermtwin.twin.chemistry.mass_balance import MassBalance
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.checks import check_no_transfer_since, check_same_kind, check_within_life, checked_transfer
from fermtwin.twin.record.course import Course, Parent, Stay, empties_tank, gives_portion
from fermtwin.twin.record.entries import Entry, id_of, stated_fields
from fermtwin.twin.record.samples import add_samples, add_samples_again, last_rough_h, remove_samples, sample_values
from fermtwin.twin.record.unclaimed import Unclaimed
from fermtwin.twin.schema.events import (
    Addition,
    Amendment,
    BatchEnded,
    BatchStarted,
    EntryInput,
    Fill,
    Note,
    Reading,
    ReadingStruck,
    RecordInput,
    Sample,
    Transfer,
    Withdrawal,
)
from fermtwin.twin.schema.outputs import output_id
from fermtwin.twin.series.cleaned import LEVEL_WINDOW_H, CleanedSeries
from fermtwin.twin.series.fusion import Merged
from fermtwin.twin.series.grid import SLOT_H, closing_hour, slot_of
from fermtwin.twin.series.history import BY_HAND, UNNAMED, History, Row
from fermtwin.twin.series.validation import ReadingValidator

# Beyond this many entries, the oldest plain samples stay only in the curves, where they can still be struck.
MAX_ENTRIES = 1_000
KEPT_STRIKES = 200
AHEAD_BY = timedelta(minutes=10)  # An amended time may lie this far after the amendment's, by another clock.

_HOUR = timedelta(hours=1)
_LABELS = ("note", "amount", "amount_unit")  # The twin judges by none of these fields.


@dataclass(eq=False)
class BatchRecord:
    """A batch's entries, and its sensors' readings."""

    id: str  # It is unique, which a `batch_id` need not be, and never changes.
    started: BatchStarted  # the facts of the pitch, with the present tank and the time of arrival there
    entries: dict[str, Entry]  # by id, in the order in which they came. The first is the pitch
    is_announced: bool = True  # a person started it, and not a reading
    parents: dict[str, Parent] = field(default_factory=dict)  # by the id of the entry that brought their beer
    strikes: list[ReadingStruck] = field(default_factory=list)  # people's latest, which no import may undo
    revision: int = 0  # It rises with each change to the entries, so that the later of two copies is known.
    history: History = field(default_factory=History)
    validator: ReadingValidator = field(default_factory=ReadingValidator)
    lab: LabResults = field(default_factory=LabResults)
    opening_balance: MassBalance = field(default_factory=MassBalance)  # of additions that have no entries
    before_pitch: Unclaimed = field(default_factory=Unclaimed)  # in case a pitch that was moved is moved back
    unjudged_from_h: float | None = None  # the earliest hour that has changed since the twin last judged it

    def __post_init__(self) -> None:
        self.course = Course.of(self.entries, self.parents, self.opening_balance)
        self._index_entries()

    @classmethod
    def begin(cls, started: BatchStarted, record_id: str | None = None, is_announced: bool = True) -> Self:
        record_id = record_id or output_id("record", started.tank_id, started.batch_id, started.time)
        record = cls(record_id, started, {id_of(started): Entry(started)}, is_announced)
        record.history.arrived_h = record.hours_at(record.stay.since)
        return record

    # What it can be asked.

    @property
    def pitch_id(self) -> str:
        return next(iter(self.entries))

    @property
    def stay(self) -> Stay:
        """Its present stay or, if it has ended, its last."""
        return self.course.stays[-1]

    @property
    def is_withdrawn(self) -> bool:
        """Whether it should never have been: its pitch was withdrawn, or the transfer that split it off."""
        origins = self._origins()
        return any(self.entries[entry_id].is_withdrawn for entry_id in (self.pitch_id, *origins))

    @property
    def is_running(self) -> bool:
        return self.course.ended is None and not self.is_withdrawn

    @property
    def volume_l(self) -> float | None:
        return self.course.volume_l_at()

    @property
    def og_plato(self) -> float | None:
        """Its original gravity as stated, or else as first measured, with all that has been added."""
        pitched_plato = self.started.og_plato or self.series().first_plato
        return None if pitched_plato is None else self.course.balance_at().enriched(pitched_plato)

    def hours_at(self, time: datetime) -> float:
        return (time - self.started.time) / _HOUR

    def time_at(self, hours: float) -> datetime:
        return self.started.time + timedelta(hours=hours)

    def last_stay_in(self, tank_id: str) -> Stay | None:
        return next((stay for stay in reversed(self.course.stays) if stay.tank_id == tank_id), None)

    def is_split_from(self, record_id: str) -> bool:
        return any(self.parents[entry_id].record_id == record_id for entry_id in self._origins())

    def strays_during(self, stay: Stay) -> list[str]:
        """Return the ids of the entries that were made in a tank during another batch's stay, and not in its own."""
        kinds = (Sample, Addition, Fill, Note) if self.is_withdrawn else (Sample, Addition, Fill)
        return [
            entry_id
            for entry_id, entry in self.entries.items()
            if isinstance(entry.event, kinds) and stay.covers(entry.event.time) and entry.event.tank_id == stay.tank_id
            if self.is_withdrawn or not (entry.is_withdrawn or self.counts(entry))
        ]

    def counts(self, entry: Entry) -> bool:
        """Return whether an entry has effect. One that lies outside the batch's life has none, unless it is a note."""
        if entry.is_withdrawn or isinstance(entry.event, Note):
            return not entry.is_withdrawn
        return self.started.time <= entry.event.time <= (self.course.ended or entry.event.time)

    def events(self, from_h: float = -math.inf) -> list[EntryInput]:
        """Return the entries that count, from an hour on, oldest first."""
        since = self.time_at(from_h) if from_h > 0 else None
        found = [entry for entry in self.entries.values() if since is None or entry.event.time >= since]
        return sorted((entry.event for entry in found if self.counts(entry)), key=lambda event: event.time)

    def portions(self) -> dict[str, Transfer]:
        """Return, by entry id, the transfers by which its beer has become or joined other batches."""
        own_since = max((self.entries[key].event.time for key in self._origins()), default=self.started.time)
        return {
            entry_id: event
            for entry_id, entry in self.entries.items()
            if isinstance(event := entry.event, Transfer) and gives_portion(event) and not entry.is_withdrawn
            if entry_id not in self.parents and event.time >= own_since
        }

    def series(self, slot: int | None = None) -> CleanedSeries:
        """Return the measurements up to the close of a slot, or else all of them."""
        slot = max(slot_of(self.history.last_h() or 0) if slot is None else slot, self.history.first_slot)
        return self.series_of(self.history.merged(slot + 1), closing_hour(slot))

    def series_of(self, merged: Merged, hours: float) -> CleanedSeries:
        history, balance = self.history, self.course.balance_at(hours)
        first_plato, first_h = history.forgotten_first_plato, history.forgotten_first_h
        return CleanedSeries(
            merged.grid,
            hours,
            self.started.og_plato,
            first_plato,
            balance.enriched,
            first_h,
            merged.instruments,
            balance.yeast_h,
            merged.disagreement_plato,
        )

    def stated_og_plato(self, hours: float) -> float | None:
        """Return the stated original gravity, with what had been added. A sensor's is too rough for lab work."""
        balance = self.course.balance_at(hours)
        if self.started.og_plato is None or balance.unmeasured:
            return None
        return balance.enriched(self.started.og_plato)

    # What changes it.

    def apply(self, event: RecordInput) -> str | None:
        """Take an event whole, or raise `InputError` and change nothing. Return why any one value was left out.

        A `batch_started` replaces the facts of the pitch.
        """
        match event:
            case Reading():
                check_within_life(self, event.time)
                return self._add_reading(event.sensor_id or UNNAMED, self.hours_at(event.time), event.measured())
            case BatchStarted():
                about = event.model_dump(include={"tank_id", "time", "by", "imported"})
                self._amend(Amendment(**about, entry_id=self.pitch_id, changes=stated_fields(event)))
            case Amendment():
                self._amend(event)
            case Withdrawal():
                self._withdraw(event)
            case ReadingStruck():
                self._strike(event)
            case _:
                return self._enter(event)
        return None

    def take_over(self, entries: dict[str, Entry], parents: dict[str, Parent] | None = None) -> None:
        """Take entries that were made elsewhere: under another batch by mistake, or by a blend."""
        self._commit({key: entry for key, entry in entries.items() if key not in self.entries}, parents)

    def give_up(self, entry_ids: Iterable[str]) -> dict[str, Entry]:
        """Remove entries that belong to another batch, and return them."""
        given = {entry_id: self.entries[entry_id] for entry_id in entry_ids}
        self._commit(dict.fromkeys(given))
        return given

    def claim(self, unclaimed: Unclaimed, stay: Stay) -> None:
        """Take what was measured in a tank during its stay there, and then seemed to belong to no batch."""
        for hours, instrument, values in unclaimed.take_rows(self.started.time, stay):
            with suppress(InputError):  # A sensor too many would have been refused on time as well.
                if instrument in BY_HAND:
                    self._add_values(instrument, hours, values)
                else:
                    self._add_reading(instrument, hours, values)
        self.take_over(unclaimed.take_entries(stay))

    def give_up_readings(self, after_h: float) -> list[Row]:
        """Remove and return what its sensors read after an hour, when it was no longer in their tank."""
        if (self.history.last_h() or 0) <= after_h:
            return []
        rows = [row for row in self.history.rows(self.history.sensors()) if row.hours > after_h]
        self._strike_readings(None, math.nextafter(after_h, math.inf), math.inf)
        return rows

    def forget_measurements(self) -> None:
        """Drop its curves, which may be what made the twin fail. The log and the archive still have them."""
        self.history = History(arrived_h=self.history.arrived_h)
        self.validator = ReadingValidator()
        self.unjudged_from_h = None

    def cut_off(self, hours: float) -> None:
        """Forget what was measured after an hour, since it was dated by a wrong clock."""
        self.give_up_readings(hours)
        later = [key for key, entry in self.entries.items() if self.hours_at(entry.event.time) > hours]
        self.give_up(key for key in later if isinstance(self.entries[key].event, Sample))

    def mark_unjudged(self, from_h: float) -> None:
        if self.unjudged_from_h is None or from_h < self.unjudged_from_h:
            self.unjudged_from_h = max(from_h, 0)

    def mark_judged(self) -> None:
        self.unjudged_from_h = None

    # Entries.

    def _enter(self, event: EntryInput) -> str | None:
        entry_id = id_of(event)
        known = self.entries.get(entry_id)
        if known and not event.relay and not known.is_repeated_by(event):
            entry_id = output_id(entry_id, event.type, event.time)
            known = self.entries.get(entry_id)
        if known:
            if event.event_id is None:  # The same words again are the only way to bring such an entry back.
                self._commit({entry_id: known.amended({}, event)})
            return None
        if not isinstance(event, Note):
            check_within_life(self, event.time)
        if isinstance(event, Transfer):
            event = checked_transfer(self, event)
        if empties_tank(event) and event.time < self.stay.since:
            raise InputError(f"dated before batch {self.started.batch_id} came into this tank")
        self._make_room()
        refusal = sample_values(self, event)[2] if isinstance(event, Sample) else None
        self._commit({entry_id: Entry(event)})
        return refusal

    def _amend(self, event: Amendment) -> None:
        before = self._entry(event.entry_id)
        entry = before.amended(event.changes, event)
        old, new = before.event, entry.event
        if not isinstance(new, BatchStarted | Note | BatchEnded | Transfer) and new.time != old.time:
            check_within_life(self, new.time)
        if new.time > max(event.time, old.time) + AHEAD_BY:
            raise InputError("time: dated in the future")
        if isinstance(old, Transfer) and isinstance(new, Transfer):
            check_same_kind(self, old, new, is_restored=before.is_withdrawn and not event.relay)
        self._commit({event.entry_id: entry})
        if isinstance(new, BatchStarted):
            self.is_announced = True

    def _withdraw(self, event: Withdrawal) -> None:
        entry = self._entry(event.entry_id)
        if event.entry_id in (self.pitch_id, *self._origins()):
            check_no_transfer_since(self, entry.event.time)
        self._commit({event.entry_id: entry.withdrawn(event)})

    def _strike(self, event: ReadingStruck) -> None:
        """Withdraw the samples of a span, and remove its readings."""
        until = event.until or event.reading_time
        from_h, to_h = self.hours_at(event.reading_time), self.hours_at(until)
        found = self._strike_readings(event.sensor_id, from_h, to_h)
        if event.sensor_id is None:
            samples = {
                entry_id: entry.withdrawn(event)
                for entry_id, entry in self.entries.items()
                if isinstance(entry.event, Sample) and event.covers(entry.event.time)
                if not entry.is_withdrawn
            }
            self._commit(samples)
            had_no_entry = [self.history.strike(BY_HAND, from_h, to_h), self.lab.strike(from_h, to_h)]
            if any(had_no_entry):
                self.mark_unjudged(from_h)
            found = found or bool(samples) or any(had_no_entry)
        if not found and not event.relay:
            raise InputError("nothing to strike: the batch has no reading at that time")
        if not event.imported:
            self.strikes = [*self.strikes, event][-KEPT_STRIKES:]
        self.revision += 1

    def _commit(self, changed: dict[str, Entry] | dict[str, None], parents: dict[str, Parent] | None = None) -> None:
        """Replace, add or (with None) remove entries, and work out again all that follows from them."""
        changes = {key: entry for key, entry in changed.items() if entry is not self.entries.get(key)}
        if not changes:
            return
        entries = {key: entry for key, entry in (self.entries | changes).items() if entry is not None}
        pitch = next(iter(entries.values())).event
        assert isinstance(pitch, BatchStarted)
        shift_h = self.hours_at(pitch.time)
        opening = self.opening_balance.since(shift_h) if shift_h else self.opening_balance
        parents = self.parents | (parents or {})
        course = Course.of(entries, parents, opening)  # Nothing has changed if this raises.

        times = [time for key, entry in changes.items() for time in _times_that_matter(self.entries.get(key), entry)]
        from_h = self.hours_at(min(times)) if times else math.inf
        slot_begins_h = slot_of(from_h) * SLOT_H if times else math.inf  # A slot's samples share one median.
        remove_samples(self, slot_begins_h)
        if shift_h or self.history.has_forgotten_too_much:
            remove_samples(self, 0)
            self._count_from(shift_h)
            slot_begins_h = 0
        has_moved = course.stays[-1].tank_id != self.stay.tank_id
        self.entries, self.parents, self.opening_balance, self.course = entries, parents, opening, course
        moved_in = self.stay.since if len(course.stays) > 1 else pitch.moved_in
        self.started = pitch.model_copy(update={"tank_id": self.stay.tank_id, "moved_in": moved_in})
        self.history.arrived_h = self.hours_at(self.stay.since)
        self._index_entries()
        if has_moved:
            self.validator = ReadingValidator()
        if shift_h:
            self.claim(self.before_pitch, Stay(pitch.tank_id, pitch.time))
        if slot_begins_h < math.inf:
            add_samples(self, slot_begins_h)
            self.mark_unjudged(0 if shift_h else from_h)
        self.revision += 1

    def _index_entries(self) -> None:
        """Note the few entries that are looked for at every reading or slot."""
        self._rough_until_h = last_rough_h(self)
        self.judged_notes = [event for event in self.events() if isinstance(event, Note) and event.affects_judgement]

    def _count_from(self, shift_h: float) -> None:
        """Count every hour from a pitch that is `shift_h` later."""
        earlier = [row for row in self.history.rows(self.history.tracks) if row.hours < shift_h]
        self.before_pitch.add_rows(self.started.time, earlier, now=self.started.time)
        self.history = self.history.counted_from(shift_h)
        if shift_h:
            self.lab = self.lab.since(shift_h)
            self.validator = ReadingValidator()

    def _make_room(self) -> None:
        if len(self.entries) < MAX_ENTRIES:
            return
        for entry_id, entry in self.entries.items():
            if isinstance(entry.event, Sample) and entry.event.note is None:
                del self.entries[entry_id]
                return
        raise InputError(f"too many entries: a batch may have {MAX_ENTRIES:,} beside its plain samples")

    def _entry(self, entry_id: str) -> Entry:
        if entry_id not in self.entries:
            raise InputError(f"batch {self.started.batch_id} has no entry with the id {entry_id}")
        return self.entries[entry_id]

    def _origins(self) -> list[str]:
        """Return the ids of the transfers that split it, or its forebears, from other batches."""
        return [entry_id for entry_id, parent in self.parents.items() if not parent.is_blended]

    # Measurements.

    def _add_reading(self, instrument: str, hours: float, values: dict[str, float]) -> str | None:
        refusal = self.validator.check(instrument, hours, values, self.started)
        self._add_values(instrument, hours, values)
        if "plato" in values and hours <= self._rough_until_h and hours <= self.series().first_h + LEVEL_WINDOW_H:
            add_samples_again(self, hours)  # It may be the first gravity, which later samples were worked out from.
        return refusal

    def _add_values(self, instrument: str, hours: float, values: dict[str, float]) -> None:
        if values:
            self.history.add(instrument, hours, values)
            self.mark_unjudged(hours)

    def _strike_readings(self, sensor_id: str | None, from_h: float, to_h: float) -> bool:
        self.validator.strike(sensor_id, from_h, to_h)
        if not self.history.strike([sensor_id] if sensor_id else self.history.sensors(), from_h, to_h):
            return False
        self.mark_unjudged(from_h)
        if self.history.has_forgotten_too_much:
            remove_samples(self, 0)
            self._count_from(0)
            add_samples(self, 0)
        elif from_h <= self._rough_until_h:
            add_samples_again(self, from_h)
        return True


def _times_that_matter(old: Entry | None, new: Entry | None) -> list[datetime]:
    """Return the times from which a change of an entry alters what the twin makes of the batch."""
    events = [entry.event for entry in (old, new) if entry and not entry.is_withdrawn]
    events = [event for event in events if not isinstance(event, Note) or event.affects_judgement]
    unlabelled = [event.model_copy(update=dict.fromkeys(_LABELS)) for event in events]
    if len(events) == 2 and unlabelled[0] == unlabelled[1]:
        return []
    return [event.time for event in events]
