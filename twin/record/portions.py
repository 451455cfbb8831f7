"""Splits a part from a batch, and blends one batch into another, so that volumes and extract add up."""

from copy import deepcopy
from dataclasses import replace

from fermtwin.twin.errors import InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.course import Parent
from fermtwin.twin.record.entries import Entry
from fermtwin.twin.schema.events import BatchEnded, BatchStarted, Fill, Note, Transfer
from fermtwin.twin.schema.outputs import output_id
from fermtwin.twin.schema.ranges import OG_RANGE


def child_id(parent: BatchRecord, entry_id: str) -> str:
    """Return the id of the record that one of a batch's transfers splits off."""
    return output_id("record", parent.id, entry_id)


def split_off(parent: BatchRecord, entry_id: str) -> BatchRecord:
    """Return the record of the beer that one of a batch's transfers took, with its parent's past up to then."""
    transfer = parent.portions()[entry_id]
    child = deepcopy(parent)
    child.id = child_id(parent, entry_id)
    child.give_up_readings(parent.hours_at(transfer.time))
    child.give_up(
        key
        for key, entry in parent.entries.items()
        if key != parent.pitch_id and (key == entry_id or _is_after(entry, transfer))
    )
    child.parents = {key: known for key, known in child.parents.items() if key in child.entries}
    pitch = parent.entries[parent.pitch_id]
    assert isinstance(pitch.event, BatchStarted)
    named = pitch.event.model_copy(update={"batch_id": transfer.to_batch_id or pitch.event.batch_id})
    child.entries[parent.pitch_id] = replace(pitch, event=named)
    origin = Parent(parent.id, parent.started.batch_id, parent.stay.tank_id)
    child.take_over({entry_id: parent.entries[entry_id]}, {entry_id: origin})
    return child


def blend_in(record: BatchRecord, portion: BatchRecord, entry_id: str) -> None:
    """Add a portion that was split off to a running batch, as a fill of the wort that it was made from."""
    transfer = portion.entries[entry_id].event
    og_plato = portion.og_plato
    for part, part_plato in ((portion, og_plato), (record, record.og_plato)):
        if part.volume_l is None or (part_plato or 0) < OG_RANGE[0]:
            name = portion.parents[entry_id].batch_id if part is portion else part.started.batch_id
            raise InputError(f"a blend needs the volume and the original gravity of batch {name}: state them first")
    if transfer.time < record.stay.since:
        raise InputError(f"dated before batch {record.started.batch_id} came into this tank")
    if entry_id in record.entries:
        raise InputError(f"batch {record.started.batch_id} already has an entry with the id {entry_id}")
    assert og_plato is not None and portion.volume_l is not None
    fill = Fill(
        **transfer.model_dump(include={"time", "event_id", "by", "imported", "note"}),
        tank_id=record.stay.tank_id,
        volume_l=portion.volume_l,
        og_plato=min(round(og_plato, 3), OG_RANGE[1]),
    )
    parent = replace(portion.parents[entry_id], is_blended=True, is_unmeasured=portion.course.balance_at().unmeasured)
    record.take_over({entry_id: Entry(fill)}, {entry_id: parent})


def _is_after(entry: Entry, transfer: Transfer) -> bool:
    """Return whether an entry is the parent's alone. Of those at the very time, the ones that empty its tank are."""
    event = entry.event
    if event.time != transfer.time:
        return event.time > transfer.time
    return isinstance(event, BatchEnded | Transfer | Note)
