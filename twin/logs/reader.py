"""Sorts a table's rows into batches of readings."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from fermtwin.twin.batch_log import BatchLog
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.events import BatchStarted, Product
from fermtwin.twin.logs.batches import batch_of
from fermtwin.twin.logs.columns import MEASURED
from fermtwin.twin.logs.measures import read_measures
from fermtwin.twin.logs.options import LogOptions
from fermtwin.twin.logs.table import NoTable, Table, lines_by_sheet, read_table, tidy
from fermtwin.twin.logs.timeline import Clock, Timeline
from fermtwin.twin.message import MAX_NAME_LENGTH
from fermtwin.twin.outputs import Rejected

_WHOLE = re.compile(r"^(\d+)\.0$")  # as a program writes batch 1960 once it has taken it for a number


@dataclass(frozen=True)
class Log:
    batches: list[BatchLog]  # by pitch time
    rejected: list[Rejected]  # by line


def read_log(path: Path | str, options: LogOptions = LogOptions()) -> Log:
    """Read a log, or raise `InputError` with the file's name and the cause."""
    name = tidy((path := Path(path)).name)
    try:
        return _read_sheets(lines_by_sheet(path), name, options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read_sheets(sheets: dict[str, list[str]], name: str, options: LogOptions) -> Log:
    """A sheet of notes is passed over, and one that cannot be read stops no other."""
    tables, errors = {}, dict[str, InputError]()
    for title, lines in sheets.items():
        try:
            tables[title] = read_table(lines, options.columns)
        except InputError as error:
            errors[title] = error
    log = Log([], [])
    for title, table in tables.items():
        source, batch_id = (f"{name}, sheet {title},", title) if len(tables) > 1 else (name, Path(name).stem)
        try:
            part = _Reader(table, source, batch_id[:MAX_NAME_LENGTH].strip() or "log", options).read()
            log = Log(log.batches + part.batches, log.rejected + part.rejected)
        except (InputError, ValidationError) as error:
            errors[title] = InputError(explain(error)) if isinstance(error, ValidationError) else error
    faults = {title: error for title, error in errors.items() if not isinstance(error, NoTable)}
    if not log.batches:
        title, cause = next(iter((faults or errors).items()))
        raise InputError(f"sheet {title}: {cause}" if len(sheets) > 1 else str(cause))
    log.batches.sort(key=lambda batch: (batch.started.time, batch.started.batch_id, batch.started.tank_id))
    log.rejected.extend(Rejected.of(str(cause), "", f"{name}, sheet {title}") for title, cause in faults.items())
    return log


class _Reader:
    def __init__(self, table: Table, name: str, batch_id: str, options: LogOptions) -> None:
        """`batch_id` is for a table with no such column."""
        self._table, self._name, self._batch_id = table, name, batch_id
        self._rejected: list[tuple[int, Rejected]] = []
        self._rows = self._rows_by_batch()
        clock = Clock(table, options)
        self._timelines = {ids: clock.timeline(rows) for ids, rows in self._rows.items()}
        self._by_hand = clock.kept_by_hand(list(self._timelines.values()))
        self._measures = read_measures(table, options, self._by_hand)

    def read(self) -> Log:
        batches = [batch for ids in self._rows if (batch := self._batch(*ids))]
        rejected = [item for _, item in sorted(self._rejected, key=lambda pair: pair[0])]
        if not batches:
            line = self._table.lines[min(row for row, _ in self._rejected)] if rejected else None
            cause = f"line {line}: {rejected[0].reason}" if rejected else "nothing is measured under the header"
            raise InputError(f"no usable readings: {cause}")
        return Log(batches, rejected)

    def _reject(self, row: int, reason: str, **known: object) -> None:
        source = f"{self._name} line {self._table.lines[row]}"
        self._rejected.append((row, Rejected.of(reason, self._table.raw[row], source, **known)))

    def _cell(self, field: str, row: int) -> str:
        return self._table.columns[field].cells[row] if field in self._table.columns else ""

    def _measures_anything(self, row: int) -> bool:
        """Notes and headings do not, and need no rejection."""
        return any(self._cell(field, row) for field in MEASURED)

    def _rows_by_batch(self) -> dict[tuple[str, str], list[int]]:
        """By tank and batch."""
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
                self._reject(row, "the row has more cells than the header: is a decimal comma or a note unquoted?")
            elif batch and tank and max(len(batch), len(tank)) <= MAX_NAME_LENGTH:
                grouped[tank, batch].append(row)
            elif self._measures_anything(row):
                self._reject(row, f"the row needs a batch and a tank, named in 1 to {MAX_NAME_LENGTH} characters")
        return grouped

    def _names(self, field: str, default: str) -> list[str]:
        """FV1 and fv1 are one tank, under the spelling that comes first."""
        if field not in self._table.columns:
            return [default] * len(self._table.lines)
        spellings: dict[str, str] = {}
        cells = (_WHOLE.sub(r"\1", cell) for cell in self._table.columns[field].cells)
        return [spellings.setdefault(cell.casefold(), cell) for cell in cells]

    def _batch(self, tank_id: str, batch_id: str) -> BatchLog | None:
        timeline = self._timelines[tank_id, batch_id]
        self._refuse_mixed_devices(timeline)
        ids = {"tank_id": tank_id, "batch_id": batch_id}
        for row, reason in timeline.faults.items():
            if self._measures_anything(row):
                self._reject(row, reason, **ids)
        rows = [
            (time, values) for row, time in timeline.times.items() if (values := self._values(row, time, timeline, ids))
        ]
        if not rows:
            return None
        if timeline.start_fault:
            row, reason = timeline.start_fault
            self._reject(row, reason, **ids)
        facts = self._facts(list(dict.fromkeys([*timeline.times, *self._rows[tank_id, batch_id]])), ids)
        started = BatchStarted.model_validate({"time": timeline.pitch or rows[0][0], **ids, **facts})
        return batch_of(started, rows)

    def _values(self, row: int, time: datetime, timeline: Timeline, ids: dict[str, str]) -> dict[str, float]:
        if timeline.pitch and time < timeline.pitch:
            if self._measures_anything(row):
                self._reject(row, "the row is from before the pitch", tank_id=ids["tank_id"], time=time)
            return {}
        values = {}
        for field, measure in self._measures.items():
            if field not in MEASURED:
                continue
            if row in measure.faults:
                self._reject(row, measure.faults[row], time=time, **ids)
            elif not math.isnan(value := measure.values.item(row)):
                values[field] = value
        return values

    def _facts(self, rows: list[int], ids: dict[str, str]) -> dict[str, object]:
        """What holds for the whole batch: the earliest usable value of each."""
        facts: dict[str, object] = {}
        for field in ("brand", "style", "product"):
            if text := next(filter(None, (self._cell(field, row) for row in rows)), None):
                if field == "product" and text.lower() in get_args(Product):
                    facts[field] = text.lower()
                else:  # brewery software calls a brand a product
                    facts.setdefault("brand" if field == "product" else field, text[:MAX_NAME_LENGTH])
        for field, measure in self._measures.items():
            if field in MEASURED:
                continue
            for row in rows:
                if not math.isnan(value := measure.values.item(row)):
                    facts.setdefault(field, value)
            if faulty := [row for row in rows if row in measure.faults]:
                self._reject(faulty[0], measure.faults[faulty[0]], **ids)  # once, though every row repeats it
        return facts

    def _refuse_mixed_devices(self, timeline: Timeline) -> None:
        """Hydrometers that take turns in one log are most likely in different tanks."""
        column = self._table.columns.get("device")
        if column is None or self._by_hand or self._table.columns.keys() & {"tank_id", "batch_id"}:
            return
        devices = [column.cells[row] for row in timeline.times if column.cells[row]]
        if sum(a != b for a, b in pairwise(devices)) > len(set(devices)):
            raise InputError(
                f"column {column.header!r} shows several devices at once: give --column batch_id={column.header!r} "
                "to keep them apart, or --column device= if they share a tank"
            )
