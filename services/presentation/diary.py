"""Words a batch's record as a diary: each entry, whether it counts, and who has changed what in it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from pydantic import JsonValue

from fermtwin.services.presentation.descriptions import describe_event
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.entry_fields import EntryField, entry_fields
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.course import Parent, gives_portion
from fermtwin.twin.record.entries import Entry, Revision
from fermtwin.twin.schema.events import Fill, Note, TankInput, Transfer
from fermtwin.twin.schema.outputs import Alert

_REVISION_VERBS = {"amended": "Corrected", "withdrawn": "Withdrawn", "restored": "Restored"}


@dataclass(frozen=True)
class DiaryLine:
    """One thing that happened to a batch. Only an entry of its record has an `entry_id`, and can be changed."""

    time: datetime
    by: str | None
    text: str
    entry_id: str | None = None
    entry_type: str | None = None
    tank_id: str | None = None  # where the batch then was, if it has been in several tanks
    note: str | None = None
    is_withdrawn: bool = False
    can_be_restored: bool = False
    remark: str | None = None  # why it has no effect, though it stands
    changes: tuple[str, ...] = ()
    parent: Parent | None = None  # the batch whose beer it brought


def diary_lines(
    record: BatchRecord, display: DisplayUnits, activities: Iterable[TankInput | Alert] = ()
) -> list[DiaryLine]:
    """Return a record's entries and strikes, with any alerts and other actions among them, oldest first."""
    lines = [entry_line(record, entry_id, display) for entry_id in record.entries]
    for one in (*record.strikes, *activities):
        lines.append(DiaryLine(one.time, getattr(one, "by", None), describe_event(one, display)))
    return sorted(lines, key=lambda line: line.time)


def entry_line(record: BatchRecord, entry_id: str, display: DisplayUnits) -> DiaryLine:
    entry, parent = record.entries[entry_id], record.parents.get(entry_id)
    event = entry.event
    text = describe_event(event, display)
    if parent and isinstance(event, Fill):
        text = f"Blended in {display.volume(event.volume_l)}, pitched at {display.units.gravity(event.og_plato)}."
    is_split = isinstance(event, Transfer) and gives_portion(event)
    return DiaryLine(
        time=event.time,
        by=event.by,
        text=text,
        entry_id=entry_id,
        entry_type=event.type,
        tank_id=record.course.tank_at(event.time) if len(record.course.stays) > 1 else None,
        note=None if isinstance(event, Note) else event.note,
        is_withdrawn=entry.is_withdrawn,
        can_be_restored=entry.is_withdrawn and not is_split,
        remark=_why_it_does_not_count(record, entry),
        changes=_describe_revisions(entry, display),
        parent=parent,
    )


def _why_it_does_not_count(record: BatchRecord, entry: Entry) -> str | None:
    if entry.is_withdrawn or record.counts(entry):
        return None
    when = "before the pitch" if entry.event.time < record.started.time else "after the end"
    return f"It is dated {when}, so it does not count."


def _describe_revisions(entry: Entry, display: DisplayUnits) -> tuple[str, ...]:
    """Word each change, oldest first, as "Corrected by ana on Mon 4 May, 09:30: gravity from 1.5 °P to 4.5 °P."."""
    sentences = []
    method: JsonValue = getattr(entry.event, "method", None)
    for revision in reversed(entry.revisions):
        # A gravity is in the unit of the instrument that the sample named at that time.
        earlier_method = revision.changes.get("method", (method, method))[0]
        old_fields, new_fields = (_fields(entry, one, display) for one in (earlier_method, method))
        method = earlier_method
        phrases = [
            _describe_change(name, (old_fields.get(name), new_fields.get(name)), old, new, display)
            for name, (old, new) in revision.changes.items()
        ]
        heading = _who_and_when(revision, display)
        sentences.append(f"{heading}: {'; '.join(phrases)}." if phrases else f"{heading}.")
    return tuple(reversed(sentences))


def _fields(entry: Entry, method: JsonValue, display: DisplayUnits) -> dict[str, EntryField]:
    unused = "gravity" if method == "refractometer" else "brix"
    fields = entry_fields(entry.event.type, display, entry.event.time)
    return {field.attribute: field for field in fields if field.name != unused}


def _who_and_when(revision: Revision, display: DisplayUnits) -> str:
    who = f" by {revision.by}" if revision.by else ""
    how = " in an import" if revision.imported else ""
    return f"{_REVISION_VERBS[revision.action]}{who}{how} on {display.moment(revision.time)}"


def _describe_change(
    name: str,
    fields: tuple[EntryField | None, EntryField | None],
    old: JsonValue,
    new: JsonValue,
    display: DisplayUnits,
) -> str:
    old_field, field = fields
    label = name.replace("_", " ")
    if field and name not in ("time", "ph", "kind", "product", "to_tank_id"):
        label = field.label.partition(",")[0].lower()
    label = {"ph": "pH", "to_tank_id": "tank"}.get(name, label)
    if isinstance(old, dict) or isinstance(new, dict):  # A revision does not keep a recipe or a band.
        return f"{label} {'removed' if new is None else 'changed'}"
    if old is None:
        return f"{label} set to {_worded(new, field, display)}"
    if new is None:
        return f"{label} of {_worded(old, old_field, display)} removed"
    return f"{label} from {_worded(old, old_field, display)} to {_worded(new, field, display)}"


def _worded(value: JsonValue, field: EntryField | None, display: DisplayUnits) -> str:
    if field is None:
        return str(value)
    if field.kind == "datetime-local":
        return display.moment(datetime.fromisoformat(str(value)))
    text = field.write(value)
    if field.kind == "note":
        return f"“{text}”"
    if field.unit == "SG":
        return f"SG {text}"
    return f"{field.options.get(text, text)} {field.unit}".rstrip()
