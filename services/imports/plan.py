"""Works out, without writing anything, the events that make the cellar match a sheet, in an order that tanks accept."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from fermtwin.services.commands.records import require_whole_archive
from fermtwin.services.imports import life
from fermtwin.services.imports.draft import Draft, belongs_to_import, is_withdrawn_by_person
from fermtwin.services.imports.entries import entry_id_in, is_among, match_entries
from fermtwin.services.imports.finding import earlier_imports, find_records, history_ids
from fermtwin.services.imports.loose_values import rows_not_in_curves
from fermtwin.services.imports.preview import Choice, Preview
from fermtwin.services.imports.readings import NewReadings, match_readings
from fermtwin.services.imports.sameness import Calendar
from fermtwin.services.imports.sheet import Sheet, SheetBatch
from fermtwin.services.processes.attachment import with_process
from fermtwin.services.progress import Advance
from fermtwin.services.queries import CellarQueries
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import BatchStarted, EntryInput, Note, RecordInput, Transfer, parse_input, to_json
from fermtwin.twin.schema.outputs import output_id


@dataclass(frozen=True)
class Step:
    """The events for one batch: its entries and corrections, then its readings, and then any end."""

    kind: Literal["history", "start", "change"]
    record_id: str
    packed: bytes  # Events take some 2 kB each as objects, and a sheet may have very many.
    readings: NewReadings
    ending: Sequence[RecordInput]
    is_running: bool  # while its readings are entered

    @property
    def event_count(self) -> int:
        return len(zlib.decompress(self.packed).splitlines()) + len(self.readings) + len(self.ending)

    def events(self) -> Iterator[RecordInput]:
        for line in zlib.decompress(self.packed).splitlines():
            event = parse_input(line)
            assert isinstance(event, RecordInput)
            yield event


@dataclass
class Plan:
    """What an import would do: in steps for `apply`, and in words for a person."""

    preview: Preview
    steps: list[Step] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """A short text that differs between any two plans that would do different things."""
        digest = hashlib.sha256()
        for step in self.steps:
            # An end's time is left out, since it may follow a sensor that is still reporting.
            ending = f"{len(step.ending)} ends".encode()
            digest.update(b"".join([step.record_id.encode(), step.packed, step.readings.positions.tobytes(), ending]))
        return digest.hexdigest()[:32]


class _Presence(NamedTuple):
    """A sheet's batch in one of its tanks. These sort so that the tank's latest batch comes last."""

    until: datetime
    since: datetime
    position: int


def plan_import(
    queries: CellarQueries,
    sheet: Sheet,
    calendar: Calendar,
    by: str | None,
    tank_id: str | None = None,
    is_running: Mapping[str, bool] = {},
    advance: Advance = lambda share: None,
) -> Plan:
    """Plan the import of a sheet or, with a `tank_id`, of that tank's part of it.

    `is_running` holds a person's answers to the preview's choices, by their keys. `advance` is given each share
    of the work as it is done.
    """
    require_whole_archive(queries)
    return _Planner(queries, sheet, _batches_of(sheet, tank_id), calendar, by, is_running).plan(advance)


def _batches_of(sheet: Sheet, tank_id: str | None) -> list[SheetBatch]:
    if tank_id is None:
        if sheet.batches and not any(batch.names_its_tank or batch.is_named for batch in sheet.batches):
            raise InputError("this log names no tanks: give --tank, or name their column with --column tank_id=HEADER")
        return sheet.batches
    if any(batch.names_its_tank for batch in sheet.batches):
        if batches := [batch for batch in sheet.batches if tank_id in batch.tank_ids]:
            return batches
        raise InputError(f"This log has no batch in {tank_id}")
    if len(sheet.batches) > 1:
        raise InputError("This log has several batches, and no tanks")
    return [batch.placed_in(tank_id) for batch in sheet.batches]


def _share_a_pitch(batch: SheetBatch, other: SheetBatch) -> bool:
    """Return whether two batches of an export are parts of one split, and so were in their first tank together."""
    pitch_id = batch.log.started.event_id
    return pitch_id is not None and pitch_id == other.log.started.event_id


class _Planner:
    """Plans one batch after another, and keeps track of what each tank would hold by then."""

    def __init__(
        self,
        queries: CellarQueries,
        sheet: Sheet,
        batches: list[SheetBatch],
        calendar: Calendar,
        by: str | None,
        answers: Mapping[str, bool],
    ) -> None:
        self._queries = queries
        self._sheet = sheet
        self._batches = batches
        self._calendar = calendar
        self._by = by
        self._answers = answers
        self._plan = Plan(Preview.of(sheet, queries.display_units, calendar.now))
        self._brand_bands = queries.brand_bands()
        self._occupants: dict[str, BatchRecord | None] = {}  # by tank, once the steps so far are done
        self._unplanned: set[str] = set()  # the ids of the records whose turn is still to come
        self._presences = defaultdict[str, list[_Presence]](list)
        for position, batch in enumerate(batches):
            times = [batch.log.started.time, *(move.time for move in batch.moves)]
            for tank_id, since, until in zip(batch.tank_ids, times, [*times[1:], batch.last_time], strict=True):
                self._presences[tank_id].append(_Presence(until, since, position))

    def plan(self, advance: Advance) -> Plan:
        """Plan the batches that leave a tank before those that come into it."""
        found = find_records(self._queries, self._batches)
        self._unplanned = {known.record_id for known in found.values()}

        def turn(position: int) -> tuple[bool, bool, datetime]:
            batch = self._batches[position]
            stays = not (batch.end or self._next_arrival(position, batch.tank_ids[-1], batch.last_time))
            return position not in found, stays, batch.arrived if position in found else batch.log.started.time

        for position in sorted(range(len(self._batches)), key=turn):
            record = self._record_of(position, found[position].record_id if position in found else None)
            if record is None:
                self._plan_new(position)
            elif record.is_withdrawn:
                self._plan.preview.leave_out(self._batches[position], "a person has withdrawn it", verb="kept")
            else:
                self._unplanned.discard(record.id)
                self._plan_known(position, record)
            advance(1 / len(self._batches))
        return self._plan

    def _record_of(self, position: int, record_id: str | None) -> BatchRecord | None:
        if record_id:
            return self._queries.record(record_id)
        for record in earlier_imports(self._queries, self._batches[position]):
            pitch = record.entries[record.pitch_id]
            was_replaced = record.is_withdrawn and not is_withdrawn_by_person(pitch)
            if pitch.event.imported and record.id not in self._unplanned and not was_replaced:
                return record
        return None

    # A batch that the cellar lacks.

    def _plan_new(self, position: int, is_running: bool | None = None) -> None:
        batch = self._batches[position]
        if is_running is None:
            is_running = self._decide_whether_running(position)
        started = batch.log.started
        if not is_running:
            record_id = next(key for key in history_ids(batch) if self._queries.archive.record(key) is None)
            draft = Draft.begin(started, self._calendar, self._by, record_id)
            self._add_rows(draft, batch, batch.moves)
            self._add_step("history", draft, batch, ends=max(batch.last_time, (batch.end or started).time))
            return
        tank_id = batch.tank_ids[-1]
        if not batch.names_its_tank:
            self._plan.preview.leave_out(batch, "it names no tank. Start it in its tank, and import again")
        elif reason := self._make_room(tank_id, batch.arrived):
            self._plan.preview.leave_out(batch, reason)
        else:
            started = started.model_copy(update={"reference": self._brand_bands.of(started.brand)})
            started = with_process(started, self._queries.read_registry())
            moves = batch.moves
            notes: list[EntryInput] = []
            if moves and not self._can_pass_through(batch):
                text = f"Came from {', '.join(batch.tank_ids[:-1])}"
                note_id = entry_id_in("moves", batch.batch_id, tank_id, batch.arrived)  # No sheet's rows replace it.
                notes, moves = [Note(tank_id=tank_id, time=batch.arrived, note=text, event_id=note_id)], []
                started = started.model_copy(update={"tank_id": tank_id, "moved_in": batch.arrived})
            draft = Draft.begin(started, self._calendar, self._by)
            self._add_rows(draft, batch, [*moves, *notes])
            self._add_step("start", draft, batch)

    def _can_pass_through(self, batch: SheetBatch) -> bool:
        """Return whether a new batch can be started in its first tank, and be moved on from there.

        Those of a split cannot, since they share their first entries' ids, which a tank takes only once.
        """
        is_split = any(_share_a_pitch(batch, other) for other in self._batches if other is not batch)
        return not is_split and not any(self._occupant(tank_id) for tank_id in batch.tank_ids[:-1])

    def _decide_whether_running(self, position: int, has_ended: bool = False) -> bool:
        """Judge whether a batch is still in its tank, and offer the choice where the sheet leaves it open."""
        batch = self._batches[position]
        tank_id = batch.tank_ids[-1]
        if batch.end or (batch.names_its_tank and self._next_arrival(position, tank_id, batch.last_time)):
            return False
        is_running = not has_ended and self._calendar.now - batch.last_time <= life.longest_rest(batch)
        if batch.names_its_tank:
            later, _ = self._queries.archive.search(tank_id=tank_id, since=batch.last_time, limit=1)
            occupant = self._occupant(tank_id)
            has_later_occupant = occupant is not None and occupant.stay.since > batch.last_time
            if has_later_occupant or any(known.pitched > batch.last_time for known in later):
                return False
        elif not is_running:
            return False
        key = output_id(batch.batch_id, tank_id, batch.log.started.time)
        is_running = self._answers.get(key, is_running)
        self._plan.preview.choices.append(Choice.of(key, batch, is_running, self._plan.preview))
        return is_running

    # A batch that the cellar has.

    def _plan_known(self, position: int, record: BatchRecord) -> None:
        batch, draft = self._batches[position], Draft(record, self._calendar, self._by)
        if (end_id := life.imported_end_id(record)) and self._reopens(position, draft, end_id):
            return
        was_in = record.stay.tank_id if record.is_running else None
        may_move_pitch = life.may_move_pitch(draft, batch)
        life.match_facts(draft, batch)
        life.extend_life(draft, batch)
        self._take_back_wrong_move(draft, batch)
        rows = rows_not_in_curves(draft, self._sheet, batch.rows())
        new_rows = match_entries(draft, self._sheet, rows)
        life.match_later_pitch(draft, batch, may_move_pitch)
        self._enter(draft, new_rows, self._new_moves(draft, batch))
        if was_in:
            self._occupants[was_in] = None
        self._add_step("change", draft, batch, self._end_of(position, draft) if draft.record.is_running else None)

    def _reopens(self, position: int, draft: Draft, end_id: str) -> bool:
        """Take back the end that an import gave a batch which is running after all. Return whether it starts anew.

        A tank cannot take a batch back from the archive, so it must, and may only if the sheet has all of it.
        """
        batch, record = self._batches[position], draft.record
        ended = record.entries[end_id].event.time
        tank_id = record.stay.tank_id
        if not batch.names_its_tank:
            return False
        self._withdraw_misnamed(batch, ended)
        if batch.end or self._occupant(batch.tank_ids[-1]):
            return False
        is_held = any(held.id == record.id for held in self._queries.records_in(tank_id))
        can_return = is_held and not self._occupant(tank_id)
        is_all_imported = all(map(belongs_to_import, record.entries.values()))
        is_all_in_sheet = is_all_imported and batch.log.started.time <= record.started.time
        if not can_return and not is_all_in_sheet:
            return False
        has_no_later_row = batch.last_time <= ended or self._calendar.same_time(batch.last_time, ended)
        if not self._decide_whether_running(position, has_ended=has_no_later_row):
            return False
        if can_return:
            draft.withdraw(end_id)
            return False
        if not draft.withdraw(record.pitch_id):
            return False
        self._add_step("change", draft)
        self._plan_new(position, is_running=True)
        return True

    def _withdraw_misnamed(self, batch: SheetBatch, ended: datetime) -> None:
        """Undo what an import made of a batch's later rows while they had a wrong name: a new batch, or a move."""
        tank_id = batch.tank_ids[-1]
        occupant = self._occupant(tank_id)
        if occupant is None or occupant.stay.since < ended:
            return
        if occupant.id in self._unplanned or any(one.batch_id == occupant.started.batch_id for one in self._batches):
            return
        stays = occupant.course.stays
        if len(stays) > 1 and self._occupant(stays[-2].tank_id):
            return
        entry_ids = self._misnamed_entry_ids(occupant, batch)
        draft = Draft(occupant, self._calendar, self._by)
        if entry_ids and all(draft.withdraw(entry_id) for entry_id in entry_ids):
            self._occupants[tank_id] = None
            self._add_step("change", draft)

    def _misnamed_entry_ids(self, occupant: BatchRecord, batch: SheetBatch) -> list[str]:
        """Return a record's entries in a batch's last tank, if an import made them all from that batch's own rows.

        The pitch or the move comes last. Withdrawn sooner, it would leave the rows for the returning batch to claim.
        """
        made_here = {
            entry_id: entry
            for entry_id, entry in occupant.entries.items()
            if batch.tank_ids[-1] in (entry.event.tank_id, getattr(entry.event, "to_tank_id", None))
            if entry.event.time >= occupant.stay.since and not entry.is_withdrawn
        }
        arrival_ids = [key for key, entry in made_here.items() if isinstance(entry.event, BatchStarted | Transfer)]
        row_ids = [key for key in made_here if key not in arrival_ids]
        if len(arrival_ids) != 1 or not row_ids or not all(map(belongs_to_import, made_here.values())):
            return []
        rows = batch.rows()
        if not all(is_among(made_here[key].event, rows, self._calendar) for key in row_ids):
            return []
        return [*row_ids, *arrival_ids]

    def _end_of(self, position: int, draft: Draft) -> datetime | None:
        """Return when a running batch ended, if the sheet says so or has another batch in its tank after it."""
        batch, record = self._batches[position], draft.record
        if batch.end:
            return max(batch.end.time, batch.last_time, draft.last_measured())
        last_entered = max(batch.last_time, *(event.time for event in record.events() if event.type != "note"))
        if arrival := self._next_arrival(position, record.stay.tank_id, last_entered):
            return max(last_entered, min(draft.last_measured(), arrival))
        return None

    def _take_back_wrong_move(self, draft: Draft, batch: SheetBatch) -> None:
        """Withdraw an imported move to a tank that the sheet no longer names, though it has rows from after it."""
        record = draft.record
        if not batch.names_its_tank or record.stay.tank_id in batch.tank_ids or len(record.course.stays) < 2:
            return
        if record.is_running and self._occupant(record.course.stays[-2].tank_id):
            return
        is_covered = batch.first_time <= record.stay.since <= batch.last_time
        if not is_covered or record.course.stays[-2].tank_id not in batch.tank_ids:
            return
        for entry_id, entry in record.entries.items():
            is_last_move = isinstance(entry.event, Transfer) and entry.event.time == record.stay.since
            if is_last_move and belongs_to_import(entry) and not entry.is_withdrawn:
                draft.withdraw(entry_id)

    def _new_moves(self, draft: Draft, batch: SheetBatch) -> list[Transfer]:
        """Return the moves that take a batch on to the sheet's last tank, and make room there."""
        record, tank_id = draft.record, batch.tank_ids[-1]
        if not batch.names_its_tank or tank_id == record.stay.tank_id:
            return []
        since = record.stay.since
        moves = [move for move in batch.moves if move.time > since and move.to_tank_id != record.stay.tank_id]
        if not moves and not record.last_stay_in(tank_id) and batch.last_time >= since:
            # The sheet has only the new tank: it is of this week, or it gives every row the batch's present tank.
            entered = max(event.time for event in record.events() if event.type not in ("note", "batch_ended"))
            time = max(entered, batch.first_time if batch.first_time > entered else batch.last_time)
            moves = [Transfer(tank_id=record.stay.tank_id, to_tank_id=tank_id, time=time)]
        if not moves or (record.course.ended and moves[-1].time > record.course.ended):
            return []
        for entry in record.entries.values():
            is_same_move = isinstance(entry.event, Transfer) and entry.event.to_tank_id == tank_id
            if is_same_move and is_withdrawn_by_person(entry):
                draft.keep(entry)
                return []
        if not record.is_running:
            return moves
        if reason := self._make_room(tank_id, moves[-1].time):
            draft.leave_out(moves[-1], reason)
            return []
        return [move for move in moves if move.to_tank_id and not self._occupant(move.to_tank_id)]

    # Rows and steps.

    def _add_rows(self, draft: Draft, batch: SheetBatch, others: Sequence[EntryInput]) -> None:
        self._enter(draft, match_entries(draft, self._sheet, batch.rows()), others)

    @staticmethod
    def _enter(draft: Draft, rows: list[tuple[EntryInput, str]], others: Sequence[EntryInput]) -> None:
        """Add rows and moves in the order of their times, so that each row is entered in the tank that it names."""
        named = [
            (row, row.event_id or output_id(row.type, draft.record.id, row.time, draft.calendar.now)) for row in others
        ]
        for row, entry_id in sorted(named + rows, key=lambda pair: pair[0].time):
            draft.add(row, entry_id)

    def _add_step(
        self,
        kind: Literal["history", "start", "change"],
        draft: Draft,
        batch: SheetBatch | None = None,
        ends: datetime | None = None,
    ) -> None:
        readings = match_readings(draft, batch.readings(), batch.log.is_record) if batch else NewReadings()
        is_running = draft.record.is_running and kind != "history"
        before_end = len(draft.events)
        has_ended = ends is not None and life.end_batch(draft, ends, batch.end if batch else None)
        if is_running:
            self._occupants[draft.record.stay.tank_id] = None if has_ended else draft.record
        self._plan.preview.add(draft, is_history=kind == "history")
        if draft.events or len(readings):
            packed = zlib.compress("\n".join(map(to_json, draft.events[:before_end])).encode(), level=1)
            self._plan.steps.append(
                Step(kind, draft.record.id, packed, readings, draft.events[before_end:], is_running)
            )

    # Tanks.

    def _next_arrival(self, position: int, tank_id: str, last_time: datetime) -> datetime | None:
        """Return when the sheet's next batch came into a tank, if one was there after this one's last row."""
        own = _Presence(last_time, self._batches[position].arrived, position)
        later = [
            other
            for other in self._presences[tank_id]
            if other.position != position and other > own
            if not _share_a_pitch(self._batches[position], self._batches[other.position]) or other.since > own.since
        ]
        return min((other.since for other in later), default=None)

    def _occupant(self, tank_id: str) -> BatchRecord | None:
        if tank_id not in self._occupants:
            running = self._queries.summary(tank_id).batch
            self._occupants[tank_id] = self._queries.record(running.id) if running else None
        return self._occupants[tank_id]

    def _make_room(self, tank_id: str, arrival: datetime) -> str | None:
        """End the batch that a tank held before another came, or return why it cannot be ended."""
        record = self._occupant(tank_id)
        if record is None:
            return None
        reason = f"{tank_id} holds batch {record.started.batch_id}. End that first"
        entered = max(event.time for event in record.events() if event.type != "note")
        if record.id in self._unplanned or entered > arrival or record.stay.since >= arrival:
            return reason
        draft = Draft(record, self._calendar, self._by)
        self._add_step("change", draft, ends=min(draft.last_measured(), arrival))
        return reason if self._occupant(tank_id) else None
