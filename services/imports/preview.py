"""`Preview`, what an import would do, in plain words: how much of each kind, and the first lines of each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self, get_args

from fermtwin.services.imports.draft import Difference, Draft, ReadingsDifference, Verb
from fermtwin.services.imports.entries import values_of
from fermtwin.services.imports.sheet import Sheet, SheetBatch
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.labels import label_in_sentence
from fermtwin.twin.schema.events import BatchEnded, BatchStarted, EntryInput, Transfer

SHOWN_LINES = 8  # of each kind
SHOWN_TANK_LINES = 100
LONGEST_QUOTE = 60
_TITLES: dict[Verb, str] = {
    "added": "Added",
    "changed": "Changed",
    "removed": "Removed",
    "kept": "Kept as people left it on the page",
    "left out": "Left out",
}


class Section(NamedTuple):
    """A heading that gives a count, and the first of its lines."""

    title: str
    lines: list[str]


class Choice(NamedTuple):
    """A batch of which the sheet does not say whether it is still in its tank, and what the import takes it to be."""

    key: str
    batch_id: str
    label: str
    is_running: bool

    @classmethod
    def of(cls, key: str, batch: SheetBatch, is_running: bool, preview: "Preview") -> Self:
        where = f" in {batch.tank_ids[-1]}" if batch.names_its_tank else ""
        label = f"Batch {batch.batch_id}{where}, last measured on {preview.date(batch.last_time)}"
        return cls(key, batch.batch_id, label, is_running)


@dataclass
class Preview:
    """Counts are of rows. A batch's start, move and end are listed apart from those, since they matter more."""

    display: DisplayUnits
    now: datetime
    ignored_columns: list[str]
    rejected: list[str]
    rejected_count: int
    choices: list[Choice] = field(default_factory=list)
    counts: Counter[Verb] = field(default_factory=Counter)
    known_rows: int = 0
    history_batches: int = 0
    only_adds: bool = True  # It changes no entry, and moves and ends no batch that the cellar has.
    _lines: dict[Verb, list[str]] = field(default_factory=lambda: defaultdict(list))
    _line_counts: Counter[Verb] = field(default_factory=Counter)
    _tank_lines: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, sheet: Sheet, display: DisplayUnits, now: datetime) -> Self:
        latest = [f"{cell.source}: {cell.reason}" for cell in sheet.rejected[-SHOWN_LINES:]]
        preview = cls(display, now, sheet.ignored_columns, latest, len(sheet.rejected))
        for batch_id, times in sheet.future_times.items():
            line = f"Batch {batch_id}: {_rows(len(times))} dated in the future, from {preview.moment(times[0])}"
            preview._count("left out", len(times), line)
        return preview

    def add(self, draft: Draft, is_history: bool) -> None:
        """Count one batch's differences."""
        self.known_rows += draft.known_rows
        if is_history:
            self.history_batches += 1
        batch = f"Batch {draft.record.started.batch_id}"
        for difference in draft.differences:
            verb = difference.verb
            if verb in ("changed", "removed"):
                self.only_adds = False
            if isinstance(difference, ReadingsDifference):
                self._count(verb, difference.rows, f"{batch}: {self._readings(difference)}")
            elif verb == "added" and isinstance(entry := difference.entry, BatchStarted | Transfer | BatchEnded):
                if not draft.is_new:
                    self.only_adds = False
                if not is_history:
                    self._tank_lines.append(f"{batch} {self._step(entry)}, {self.moment(entry.time)}")
            else:
                is_shown = self._line_counts[verb] < SHOWN_LINES
                self._count(verb, 1, f"{batch}, {self._entry(difference)}" if is_shown else "")

    def leave_out(self, batch: SheetBatch, reason: str, verb: Verb = "left out") -> None:
        rows = len(batch.log.readings) + len(batch.log.samples)
        self._count(verb, rows, f"Batch {batch.batch_id} is left out, since {reason}")

    def summary(self) -> str:
        parts = [f"New rows: {self.counts['added']:,}.", f"Already there: {self.known_rows:,}."]
        parts += [f"{_TITLES[verb]}: {self.counts[verb]:,}." for verb in ("changed", "removed") if self.counts[verb]]
        return " ".join(parts)

    def sections(self, verbs: tuple[Verb, ...] = get_args(Verb)) -> list[Section]:
        """Return the lines of some kinds, and then what could not be read."""
        sections = []
        if "added" in verbs and (self._tank_lines or self.history_batches):
            lines = _cut(self._tank_lines[:SHOWN_TANK_LINES], len(self._tank_lines))
            if self.history_batches:
                lines.append(f"Ended batches that go into the archive, and touch no tank: {self.history_batches:,}")
            sections.append(Section("Batches", lines))
        for verb in (verb for verb in verbs if self.counts[verb]):
            lines = _cut(self._lines[verb], self._line_counts[verb])
            sections.append(Section(f"{_TITLES[verb]}: {_rows(self.counts[verb])}", lines))
        if self.rejected:
            sections.append(
                Section(f"Could not be read: {self.rejected_count:,}", _cut(self.rejected, self.rejected_count))
            )
        if self.ignored_columns:
            sections.append(Section("Columns that were ignored", [", ".join(self.ignored_columns)]))
        return sections

    def date(self, time: datetime) -> str:
        year = time.astimezone(self.display.zone).year
        is_this_year = year == self.now.astimezone(self.display.zone).year
        return self.display.day(time) if is_this_year else f"{self.display.day(time)} {year}"

    def moment(self, time: datetime) -> str:
        return f"{self.date(time)}, {time.astimezone(self.display.zone):%H:%M}"

    def _count(self, verb: Verb, rows: int, line: str) -> None:
        self.counts[verb] += rows
        self._line_counts[verb] += 1
        if self._line_counts[verb] <= SHOWN_LINES:
            self._lines[verb].append(line)

    def _readings(self, difference: ReadingsDifference) -> str:
        if difference.since == difference.until:
            text = f"the reading of {self.moment(difference.since)}"
        else:
            text = f"the readings from {self.moment(difference.since)} to {self.moment(difference.until)}"
        if difference.verb == "kept":
            return f"{text}, which a person struck"
        if difference.verb == "left out":
            return f"{text}, from before its pitch or after its end. Correct that, and import again"
        return text

    @staticmethod
    def _step(entry: BatchStarted | Transfer | BatchEnded) -> str:
        if isinstance(entry, BatchStarted):
            return f"starts in {entry.tank_id}"
        if isinstance(entry, BatchEnded):
            return f"ends in {entry.tank_id}"
        if entry.volume_l:
            return f"gives up a part of its volume in {entry.tank_id}"
        return f"moves from {entry.tank_id} to {entry.to_tank_id}" if entry.to_tank_id else f"leaves {entry.tank_id}"

    def _entry(self, difference: Difference) -> str:
        entry = difference.entry
        if difference.new_values:
            word = "and the sheet has" if difference.verb == "kept" else "becomes"
            text = "; ".join(
                f"{label_in_sentence(name)} {self._value(name, getattr(entry, name))} {word} {self._value(name, value)}"
                for name, value in difference.new_values.items()
            )
        else:
            text = self._contents(entry)
        reason = f" ({difference.reason})" if difference.reason else ""
        return f"{self.moment(entry.time)}: {text}{reason}"

    def _contents(self, entry: EntryInput) -> str:
        if isinstance(entry, BatchStarted):
            return "the batch, with all its rows"
        if isinstance(entry, BatchEnded):
            return "its end"
        if isinstance(entry, Transfer):
            return f"its transfer to {entry.to_tank_id or 'no tank'}"
        values = {name: value for name, value in values_of(entry).items() if (name, value) != ("method", "hydrometer")}
        text = ", ".join(f"{label_in_sentence(name)} {self._value(name, value)}" for name, value in values.items())
        return text if entry.type in ("sample", "note") else f"{entry.type} with {text}"

    def _value(self, name: str, value: Any) -> str:
        display = self.display
        if value is None:
            return "empty"
        if isinstance(value, datetime):
            return self.moment(value)
        if name.endswith("plato"):
            gravity = display.gravity_value(value)
            return f"{gravity:.3f}" if display.units.gravity_unit == "sg" else f"{gravity:g} {display.gravity_label}"
        if name.endswith("temp_c"):
            return f"{round(display.temp_value(value), 1):g} {display.temp_label}"
        if name == "volume_l":
            return display.volume(value)
        if name == "extract_kg":
            return display.weight(value)
        if isinstance(value, str):
            text = " ".join(value.split())
            return f"“{text[:LONGEST_QUOTE]}…”" if len(text) > LONGEST_QUOTE else f"“{text}”"
        return f"{value:g}" if isinstance(value, float) else str(value)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _cut(lines: list[str], count: int) -> list[str]:
    return [*lines, f"and {count - len(lines):,} more"] if count > len(lines) else list(lines)
