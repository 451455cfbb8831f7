"""Sorts one table's rows by batch, and records the rows that cannot be used."""

import re
from collections import defaultdict
from itertools import chain, compress, pairwise
from typing import get_args

import numpy as np

from fermtwin.twin.errors import InputError
from fermtwin.twin.logs.batches import BatchPart, EntryRow, Rows
from fermtwin.twin.logs.columns import MEASURED, key_of
from fermtwin.twin.logs.entries import addition_in, generation_in, note_in, pitch_rate_in
from fermtwin.twin.logs.measures import read_measures
from fermtwin.twin.logs.mixed_batches import why_mixed
from fermtwin.twin.logs.options import LogOptions
from fermtwin.twin.logs.rejections import OVERLONG, Rejections
from fermtwin.twin.logs.table import Table
from fermtwin.twin.logs.timeline import TimeColumns, Timeline
from fermtwin.twin.schema.base import MAX_NAME_LENGTH
from fermtwin.twin.schema.events import Addition, BatchEnded, Note
from fermtwin.twin.schema.recipe import Product

_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")  # A program that takes batch 1960 for a number writes 1960.0.
_ENDED = {"completed", "complete", "packaged", "archived", "closed", "ended", "dumped"}
_RUNNING = {"inprogress", "active", "fermenting", "conditioning", "lagering"}


class Sheet:
    """One table of a log, with its times and values read, from which `parts` gives each batch's rows."""

    def __init__(self, table: Table, rejections: Rejections, batch_id: str, options: LogOptions) -> None:
        """Read the table. `batch_id` is used if it has no batch column."""
        self._table = table
        self._rejections = rejections
        self._reject = rejections.add
        self._batch_id = batch_id
        self._rows = self._rows_by_batch()
        time_columns = TimeColumns(table, options)
        self._timelines = {ids: time_columns.timeline(rows) for ids, rows in self._rows.items()}
        self._by_hand = time_columns.kept_by_hand(list(self._timelines.values()))
        batch_times = [timeline.times for timeline in self._timelines.values()]
        self._measures = read_measures(table, options, self._by_hand, batch_times)
        self._has_time_of_day = time_columns.has_time_of_day()
        # An empty `--column device=` is the user's word that differing rows are one batch.
        self._shares_a_tank = options.columns.get("device") == ""
        self._has_entries = bool(table.notes or table.columns.keys() & {"addition", "addition_kind"})
        # "Completed" may be said of a task. It is said of the batch in a column that calls other batches running.
        statuses = set(table.columns["status"].cells) if "status" in table.columns else set()
        self._has_batch_status = any(key_of(status) in _RUNNING for status in statuses)

    def parts(self) -> list[BatchPart]:
        """Return what the sheet holds of each batch, or raise `InputError` if it holds nothing usable.

        Rows that mix several batches are rejected.
        """
        mixed = {ids: reason for ids in self._rows if (reason := self._why_mixed(self._timelines[ids]))}
        parts = [part for ids in self._rows if ids not in mixed and (part := self._part(*ids))]
        if not parts and mixed:
            raise InputError(next(iter(mixed.values())))
        if not parts:
            raise self._rejections.no_readings_error()
        for (tank_id, batch_id), reason in mixed.items():
            for row in filter(self._holds_anything, self._rows[tank_id, batch_id]):
                self._reject(row, reason, tank_id=tank_id, batch_id=batch_id)
        return parts

    def ignored_columns(self) -> list[str]:
        """Return the headers of the columns that nothing is taken from."""
        columns = self._table.columns
        unused = set(self._table.ignored)
        if "status" in columns and not self._has_batch_status:
            unused.add(columns["status"].header)
        if "by" in columns and not self._has_entries:
            unused.add(columns["by"].header)
        return [header for header in self._table.headers if header in unused]

    def _holds_anything(self, row: int) -> bool:
        """Return whether the row holds a measurement or an entry. A heading does not, and needs no rejection."""
        table = self._table
        return any(table.cell(field, row) for field in (*MEASURED, "addition")) or note_in(table, row) is not None

    def _rows_by_batch(self) -> dict[tuple[str, str], list[int]]:
        """Return the row numbers by tank and batch, rejecting the rows that cannot be assigned to one."""
        batches = self._names("batch_id", self._batch_id)
        tanks = self._names("tank_id", "")
        tanks_of = defaultdict(set)
        for batch, tank in zip(batches, tanks, strict=True):
            if tank:
                tanks_of[batch].add(tank)
        grouped = defaultdict(list)
        for row, (batch, tank) in enumerate(zip(batches, tanks, strict=True)):
            if not tank and len(tanks_of[batch]) <= 1:
                tank = next(iter(tanks_of[batch]), batch)
            if row in self._table.overlong:
                self._reject(row, OVERLONG)
            elif batch and tank and max(len(batch), len(tank)) <= MAX_NAME_LENGTH:
                grouped[tank, batch].append(row)
            elif self._holds_anything(row):
                self._reject(row, f"the row needs a batch and a tank, named in 1 to {MAX_NAME_LENGTH} characters")
        return grouped

    def _names(self, field: str, default: str) -> list[str]:
        """Return each row's tank or batch name. FV1 and fv1 are one tank, under the spelling that comes first."""
        if field not in self._table.columns:
            return [default] * len(self._table.lines)
        spellings: dict[str, str] = {}
        cells = self._table.columns[field].cells
        names = {cell: _WHOLE_NUMBER.sub(r"\1", cell) for cell in dict.fromkeys(cells)}
        names = {cell: spellings.setdefault(name.casefold(), name) for cell, name in names.items()}
        return [names[cell] for cell in cells]

    def _part(self, tank_id: str, batch_id: str) -> BatchPart | None:
        """Return one batch's usable rows and reject its others, or return None if it has no usable row."""
        timeline = self._timelines[tank_id, batch_id]
        self._refuse_mixed_devices(timeline)
        ids = {"tank_id": tank_id, "batch_id": batch_id}
        for row, reason in timeline.faults.items():
            if self._holds_anything(row):
                self._reject(row, reason, **ids)
        rows, entries = self._measured_rows(timeline, ids), self._entries(timeline, ids)
        if not rows.times and all(isinstance(row.entry, BatchEnded) for row in entries):
            return None
        if timeline.start_fault:
            row, reason = timeline.start_fault
            self._reject(row, reason, **ids)
        undated = (row for row in self._rows[tank_id, batch_id] if row not in timeline.times)
        details = self._details(list(chain(timeline.times, undated)), ids)
        return BatchPart(tank_id, batch_id, timeline.pitch, details, rows, entries)

    def _measured_rows(self, timeline: Timeline, ids: dict[str, str]) -> Rows:
        """Return the rows that have a usable measurement, and reject the faulty cells."""
        numbers = np.fromiter(timeline.times, np.intp)
        is_measured = np.zeros(len(numbers), dtype=bool)
        measures = {field: measure for field, measure in self._measures.items() if field in MEASURED}
        for measure in measures.values():
            is_measured |= np.isfinite(measure.values[numbers])
            for row in filter(measure.faults.__contains__, timeline.times):
                self._reject(row, measure.faults[row], time=timeline.times[row], **ids)
        numbers = numbers[is_measured]
        times = list(compress(timeline.times.values(), is_measured))
        values = {field: measure.values[numbers] for field, measure in measures.items()}
        return Rows(times, values, numbers, [self._rejections] * len(times))

    def _entries(self, timeline: Timeline, ids: dict[str, str]) -> list[EntryRow]:
        """Return the batch's additions and notes, and its end if its last row says that it is over."""
        table, tank_id = self._table, ids["tank_id"]
        entries = []
        last_note = None
        for row, time in timeline.times.items() if self._has_entries else ():
            faults: list[str] = []
            addition, note = addition_in(table, row, faults), note_in(table, row)
            by = table.cell("by", row)[:MAX_NAME_LENGTH] or None
            common = {"tank_id": tank_id, "time": time, "note": note, "by": by}
            if addition:
                entries.append(EntryRow(Addition.model_validate(common | addition), row, self._rejections))
            elif note and (self._by_hand or note != last_note):  # A logger repeats its comment until it is changed.
                entries.append(EntryRow(Note.model_validate(common), row, self._rejections))
            last_note = note
            for reason in faults:
                self._reject(row, reason, time=time, **ids)
        if self._has_batch_status and timeline.times:
            row, time = next(reversed(timeline.times.items()))
            if key_of(table.cell("status", row)) in _ENDED:
                entries.append(EntryRow(BatchEnded(tank_id=tank_id, time=time), row, self._rejections))
        return entries

    def _details(self, rows: list[int], ids: dict[str, str]) -> dict[str, object]:
        """Return what holds for the whole batch, such as its brand and volume: the earliest usable value of each."""
        details: dict[str, object] = {}
        table = self._table
        for field in filter(table.columns.__contains__, ("brand", "style", "product", "yeast_strain")):
            if text := next(filter(None, (table.cell(field, row) for row in rows)), None):
                if field == "product" and text.lower() in get_args(Product):
                    details[field] = text.lower()
                else:  # Brewery software calls a brand a product.
                    details.setdefault("brand" if field == "product" else field, text[:MAX_NAME_LENGTH])
        for field, measure in self._measures.items():
            if field in MEASURED:
                continue
            values = measure.values[rows]
            if np.isfinite(values).any():
                details[field] = values[np.isfinite(values)].item(0)
            if faulty := [row for row in rows if row in measure.faults]:
                self._reject(faulty[0], measure.faults[faulty[0]], **ids)  # Once is enough, though rows repeat it.
        for field, read in (("yeast_generation", generation_in), ("pitch_rate", pitch_rate_in)):
            first = next((row for row in rows if table.cell(field, row)), None) if field in table.columns else None
            if first is not None:
                faults: list[str] = []
                details |= read(table, first, faults)
                for reason in faults:
                    self._reject(first, reason, **ids)
        return details

    def _why_mixed(self, timeline: Timeline) -> str | None:
        if self._shares_a_tank:
            return None
        return why_mixed(self._table, self._measures, timeline.times, self._has_time_of_day)

    def _refuse_mixed_devices(self, timeline: Timeline) -> None:
        """Raise `InputError` if hydrometers take turns in the log, since they are most likely in different tanks."""
        column = self._table.columns.get("device")
        if column is None or self._by_hand or self._table.columns.keys() & {"tank_id", "batch_id"}:
            return
        devices = [column.cells[row] for row in timeline.times if column.cells[row]]
        changes = sum(earlier != later for earlier, later in pairwise(devices))
        if changes > len(set(devices)):
            raise InputError(
                f"column {column.header!r} shows several devices at once: give --column batch_id={column.header!r} "
                "to keep them apart, or --column device= if they share a tank"
            )
