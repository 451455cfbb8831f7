"""Passes a change to a batch's record on to the batches that share its past, by a split or a blend."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.entries import Changes, Entry, id_of, stated_fields
from fermtwin.twin.record.portions import child_id
from fermtwin.twin.schema.events import (
    Action,
    Addition,
    Amendment,
    Fill,
    Note,
    ReadingStruck,
    RecordInput,
    Relay,
    Sample,
    Withdrawal,
)
from fermtwin.twin.schema.outputs import output_id

SHARED_PITCH_FIELDS = ("time", "og_plato", "volume_l")  # A child may have a name, a yeast and a recipe of its own.
SHARED_TRANSFER_FIELDS = ("time", "volume_l")


def is_addressed(record: BatchRecord, event: Action, relay: Relay) -> bool:
    """Return whether a relayed event is meant for a record."""
    if relay.to_record_id is not None:
        return record.id == relay.to_record_id
    if relay.undo is not None:  # It is about the transfer itself, whose beer may have been blended.
        parent = record.parents.get(getattr(event, "entry_id", ""))
        return parent is not None and parent.record_id == relay.record_id and not record.is_withdrawn
    return record.is_split_from(relay.record_id) and not record.is_withdrawn


def shared_changes(record: BatchRecord, before: BatchRecord, cause: Action) -> Iterator[RecordInput]:
    """Yield the events that tell a batch's relatives what an action has changed in its record.

    A transfer between two batches is an entry of both. Children also hear of all that is dated before theirs,
    and a parent hears of corrections to that.
    """
    portions = before.portions()
    relay = Relay(record_id=record.id, tank_id=cause.tank_id)
    if isinstance(cause, ReadingStruck):
        for entry_id, transfer in portions.items():
            if cause.reading_time < transfer.time:
                until = min(cause.until or cause.reading_time, transfer.time)
                sent = {"tank_id": transfer.to_tank_id, "event_id": output_id(id_of(cause), entry_id), "batch_id": None}
                yield cause.model_copy(update={**sent, "until": until, "relay": relay})
        return
    for entry_id, entry in record.entries.items():
        earlier = before.entries.get(entry_id)
        if entry is earlier:
            continue
        if earlier and cause.relay is None and (entry_id in portions or entry_id in record.parents):
            yield from _to_other_party(record, entry_id, earlier, cause)
        identity = output_id(id_of(cause), record.id, record.revision, entry_id)
        for portion_id, transfer in portions.items():
            if portion_id != entry_id and not _comes_from(cause, child_id(record, portion_id)):
                about = _envelope(cause, transfer.to_tank_id, entry_id) | {"event_id": identity, "relay": relay}
                yield from _shared_change(record, entry_id, earlier, transfer.time, about)
        if earlier and _may_correct_parent(record, entry_id, cause):
            yield from _to_parent(record, entry_id, earlier, cause, identity)


def undoing(record: BatchRecord, entry_id: str, before: Entry | None, cause: Action) -> Amendment | Withdrawal:
    """Return the correction that puts an entry back as it was. A tank sends it if it cannot take the batch."""
    about = _undoing_envelope(cause, Relay(record_id=record.id, tank_id=cause.tank_id), entry_id)
    if before is None or before.is_withdrawn:
        return Withdrawal.model_validate(about)
    return Amendment.model_validate({**about, "changes": _changes(record.entries[entry_id], before)})


def refusal_to_sender(event: RecordInput) -> list[RecordInput]:
    """Return what undoes a change to a transfer in the batch where it was made, when the other batch cannot follow."""
    if not isinstance(event, Amendment | Withdrawal) or event.relay is None or event.relay.undo is None:
        return []
    about = _undoing_envelope(event, event.relay, event.entry_id)
    return [Amendment.model_validate({**about, "changes": event.relay.undo})]


def _to_other_party(record: BatchRecord, entry_id: str, earlier: Entry, cause: Action) -> Iterator[RecordInput]:
    """Yield a change to a split or a blend, under its cause's own id, so that the person gets the other's answer."""
    entry, parent = record.entries[entry_id], record.parents.get(entry_id)
    changes = {name: value for name, value in _changes(earlier, entry).items() if name in SHARED_TRANSFER_FIELDS}
    relay = Relay(
        record_id=record.id,
        tank_id=cause.tank_id,
        to_record_id=parent and parent.record_id,
        undo=_changes(entry, earlier),
    )
    tank_id = parent.tank_id if parent else getattr(entry.event, "to_tank_id", None)
    about = _envelope(cause, tank_id, entry_id) | {"event_id": id_of(cause), "relay": relay}
    if entry.is_withdrawn:
        yield Withdrawal.model_validate(about)
    elif changes or earlier.is_withdrawn:
        yield Amendment.model_validate({**about, "changes": changes})


def _comes_from(cause: Action, record_id: str) -> bool:
    return cause.relay is not None and cause.relay.record_id == record_id


def _may_correct_parent(record: BatchRecord, entry_id: str, cause: Action) -> bool:
    """Return whether a correction to a child's entry is passed on to its parent.

    One of the pitch is not, since a child's may be restated as the beer arrived. Nor is an imported one, since a sheet
    states each of its batches separately.
    """
    is_shareable = isinstance(record.entries[entry_id].event, Sample | Addition | Fill | Note)
    return is_shareable and entry_id not in record.parents and not cause.imported


def _to_parent(
    record: BatchRecord, entry_id: str, earlier: Entry, cause: Action, identity: str
) -> Iterator[RecordInput]:
    """Yield a correction for the batch that this one was split from, which ignores one of an entry that it lacks."""
    splits = {record.entries[key].event.time: parent for key, parent in record.parents.items() if not parent.is_blended}
    if not splits:
        return
    split_at = max(splits)
    parent = splits[split_at]
    if _comes_from(cause, parent.record_id):
        return
    relay = Relay(record_id=record.id, tank_id=cause.tank_id, to_record_id=parent.record_id)
    about = _envelope(cause, parent.tank_id, entry_id) | {"event_id": identity, "relay": relay}
    for event in _shared_change(record, entry_id, earlier, split_at, about):
        if isinstance(event, Amendment | Withdrawal):
            yield event


def _shared_change(
    record: BatchRecord, entry_id: str, earlier: Entry | None, split_at: datetime, about: dict[str, Any]
) -> Iterator[RecordInput]:
    entry = record.entries[entry_id]
    if entry_id == record.pitch_id and earlier:
        changes = {name: value for name, value in _changes(earlier, entry).items() if name in SHARED_PITCH_FIELDS}
        if changes:
            yield Amendment.model_validate({**about, "changes": changes})
        return
    was_shared, is_shared = (
        bool(one and not one.is_withdrawn and one.event.time < split_at) for one in (earlier, entry)
    )
    if is_shared and not was_shared:
        fields = {"tank_id": about["tank_id"], "relay": about["relay"], "event_id": entry_id, "batch_id": None}
        yield entry.event.model_copy(update=fields)
    if is_shared and earlier:  # The other batch may have an earlier version, even a withdrawn one.
        changes = {name: value for name, value in stated_fields(entry.event).items() if name != "batch_id"}
        yield Amendment.model_validate({**about, "changes": changes})
    elif was_shared and not is_shared:
        yield Withdrawal.model_validate(about)


def _envelope(cause: Action, tank_id: str | None, entry_id: str) -> dict[str, Any]:
    return {"tank_id": tank_id, "time": cause.time, "by": cause.by, "imported": cause.imported, "entry_id": entry_id}


def _undoing_envelope(cause: Action, sender: Relay, entry_id: str) -> dict[str, Any]:
    relay = Relay(record_id=sender.record_id, tank_id=sender.tank_id, to_record_id=sender.record_id)
    identity = output_id(id_of(cause), cause.time, "undone")
    return {"tank_id": sender.tank_id, "time": cause.time, "event_id": identity, "entry_id": entry_id, "relay": relay}


def _changes(entry: Entry, wanted: Entry) -> Changes:
    """Return the changes that make one version of an entry into another."""
    fields = stated_fields(entry.event)
    return {name: value for name, value in stated_fields(wanted.event).items() if fields[name] != value}
