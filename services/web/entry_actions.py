"""Handles the forms that add an entry to a batch's record, and those that correct, withdraw or restore one."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from fermtwin.services.commands import batches
from fermtwin.services.commands.records import change_record
from fermtwin.services.commands.sender import raise_refusal
from fermtwin.services.queries import canonical_tank_id
from fermtwin.services.web.entry_forms import (
    NewEntry,
    ask_about_slips,
    changed_values,
    new_entry,
    save_entries,
    shown_record,
    typed_values,
)
from fermtwin.services.web.floats import move_floats, tank_with_beer
from fermtwin.services.web.forms import Form, Reply
from fermtwin.services.web.views.entry import NO_RECIPE, page_of, record_with_entry, tank_page
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.recipe_file import recipe_named
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.checks import WHOLE_WITHIN
from fermtwin.twin.schema import events
from fermtwin.twin.schema.recipe import Recipe

Correction = TypeVar("Correction", events.Amendment, events.Withdrawal)


def start(form: Form) -> Reply:
    """Start a batch, or say what the one is that a sensor began."""
    tank_id = canonical_tank_id(form["tank"], form.queries.tank_ids())
    plans = {"recipe": _recipe(form), "reference": form.queries.brand_bands().of(form["brand"])}
    facts = typed_values(form, "batch_started") | plans
    asked = form.make(events.BatchStarted, tank_id=tank_id, **facts)
    ask_about_slips(form, None, asked)
    with form.commands() as commands:
        batches.start(commands, asked, states_time=bool(form["at"]), adopt=bool(form["adopt"]))
    return Reply("Started.", go=tank_page(tank_id))


def transfer(form: Form) -> Reply:
    """Move a batch, split a volume from it, or blend it into another, and move the floats that go with it."""
    if not form["to"]:
        raise InputError("Say which tank it goes to")
    to_tank_id = canonical_tank_id(form["to"], form.queries.tank_ids())
    values = typed_values(form, "transfer") | {"to_tank_id": to_tank_id, "to_batch_id": form["to_batch"] or None}
    leaving = form.make(events.Transfer, batch_id=form["batch"], **values)
    record = shown_record(form.queries, form["tank"], form["batch"])
    if _is_a_part(leaving, record) and not (form["to_batch"] or form["blend"]):
        leaving = leaving.model_copy(update={"to_batch_id": form["suggested_batch"] or None})
    ask_about_slips(form, record, leaving)
    with form.commands() as commands:
        batches.transfer(commands, leaving, blends=bool(form["blend"]))
    move_floats(form, form["tank"], to_tank_id)
    return Reply("Moved.", go=tank_page(to_tank_id))


def end(form: Form) -> Reply:
    with form.commands() as commands:
        batches.end(commands, form.make(events.BatchEnded, batch_id=form["batch"], **typed_values(form, "batch_ended")))
    return Reply("The batch has ended.")


def sample(form: Form) -> Reply:
    values = typed_values(form, "sample")
    if not values.keys() & events.SAMPLED:
        raise InputError("Enter at least one value")
    return _enter(form, events.Sample, values, "The sample is saved.")


def add(form: Form) -> Reply:
    """Log an addition, such as dry hops or sugar."""
    return _enter(form, events.Addition, typed_values(form, "addition"), "The addition is saved.")


def fill(form: Form) -> Reply:
    """Log a top-up with more wort or must."""
    return _enter(form, events.Fill, typed_values(form, "fill"), "The top-up is saved.")


def note(form: Form) -> Reply:
    """Write a note on any batch, running or ended."""
    record = form.queries.record(form["record"])
    if record is None:
        raise InputError("There is no such batch")
    about = {"tank_id": record.stay.tank_id, "batch_id": record.started.batch_id}
    event = form.make(events.Note, **about, **typed_values(form, "note"))
    with form.commands() as commands:
        raise_refusal(change_record(commands, record.id, [event]))
    return Reply("The note is saved.")


def correct(form: Form) -> Reply:
    """Amend the fields of an entry that the person has changed."""
    record, entry = record_with_entry(form.queries, form["record"], form["entry"])
    if entry.is_withdrawn:
        raise InputError("That entry has been withdrawn since. Restore it first")
    values = changed_values(form, entry.event.type)
    if values.get("to_tank_id"):
        values["to_tank_id"] = canonical_tank_id(values["to_tank_id"], form.queries.tank_ids())
    if isinstance(entry.event, events.BatchStarted):
        values |= _changed_plans(form, entry.event, values)
    if not values:
        raise InputError("Nothing has been changed")
    amendment = _correction(form, record, events.Amendment, changes=to_jsonable_python(values))
    corrected = entry.amended(amendment.changes, amendment).event
    ask_about_slips(form, record, corrected.model_copy(update={"event_id": form["entry"]}))
    return Reply("Corrected.", go=page_of(_apply(form, record, amendment)))


def withdraw(form: Form) -> Reply:
    record, _ = record_with_entry(form.queries, form["record"], form["entry"])
    after = _apply(form, record, _correction(form, record, events.Withdrawal))
    return Reply("Withdrawn.", go=_next_page(form, record, after))


def restore(form: Form) -> Reply:
    record, _ = record_with_entry(form.queries, form["record"], form["entry"])
    after = _apply(form, record, _correction(form, record, events.Amendment))
    return Reply("Restored.", go=_next_page(form, record, after))


def _enter(form: Form, event_type: type[NewEntry], values: dict[str, Any], confirmation: str) -> Reply:
    event = new_entry(form, event_type, form["tank"], form["batch"], values)
    with form.commands() as commands:
        refusals = save_entries(form, commands, [event])
    if refusals:
        raise InputError(f"{event.tank_id}: {refusals[event.tank_id]}")
    return Reply(confirmation)


def _correction(form: Form, record: BatchRecord, event_type: type[Correction], **fields: Any) -> Correction:
    """Make a change to the form's entry. Its id counts the earlier ones, so that a change can be made a second time."""
    tank_id, entry_id = record.stay.tank_id, form["entry"]
    changes_so_far = len(record.entries[entry_id].revisions)
    identity = form.event_id(tank_id, event_type.__name__, entry_id, changes_so_far, fields)
    return form.make(event_type, tank_id=tank_id, time=form.now, event_id=identity, entry_id=entry_id, **fields)


def _apply(form: Form, record: BatchRecord, correction: events.Amendment | events.Withdrawal) -> BatchRecord:
    """Send a correction, move the ticked floats to where the beer then is, and return the changed record."""
    with form.commands() as commands:
        after = batches.correct(commands, record, correction)
    was_in, now_in = (tank_with_beer(one, correction.entry_id) for one in (record, after))
    if now_in != was_in:
        move_floats(form, was_in, now_in)
    return after


def _next_page(form: Form, before: BatchRecord, after: BatchRecord) -> str | None:
    """Return where to go after a withdrawal or a restoration. A diary stays open unless its batch is now elsewhere."""
    has_moved = after.is_running and not (before.is_running and before.stay.tank_id == after.stay.tank_id)
    return page_of(after) if has_moved or form["leave"] else None


def _is_a_part(leaving: events.Transfer, record: BatchRecord | None) -> bool:
    held_l = record.volume_l if record else None
    return leaving.volume_l is not None and (held_l is None or leaving.volume_l < (1 - WHOLE_WITHIN) * held_l)


def _changed_plans(form: Form, pitch: events.BatchStarted, values: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe that was chosen, and the band of the brand if that has changed."""
    plans: dict[str, Any] = {}
    if form["recipe"]:
        plans["recipe"] = _recipe(form)
    if "brand" in values and form["brand"].casefold() != (pitch.brand or "").casefold():
        plans["reference"] = form.queries.brand_bands().of(form["brand"])
    return plans


def _recipe(form: Form) -> Recipe | None:
    if form["recipe"] in ("", NO_RECIPE):
        return None
    return recipe_named(form["recipe"], form.queries.settings.recipes)


# Each function's name is the last part of its form's address.
ENTRY_ACTIONS: dict[str, Callable[[Form], Reply]] = {
    action.__name__: action for action in (start, transfer, end, sample, add, fill, note, correct, withdraw, restore)
}
