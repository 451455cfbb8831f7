"""The `fermtwin batch` commands that list a batch's entries, and that correct or withdraw one."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from fermtwin.services.cli import console
from fermtwin.services.cli.entries import (
    Entry,
    Sure,
    cellar_queries,
    entry_for,
    gravity,
    in_cellar_zone,
    parse_amount_unit,
    parse_decimal,
    parse_plato,
    parse_sg,
    parse_time,
    temperature,
)
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.schema import events
from fermtwin.twin.schema.outputs import output_id

if TYPE_CHECKING:
    from fermtwin.services.presentation.diary import DiaryLine
    from fermtwin.services.queries import CellarQueries
    from fermtwin.twin.record.batch_record import BatchRecord

SHORT_ID = 8  # `log` prints this many characters for an id.

TankOrBatch = Annotated[str, typer.Argument(metavar="TANK", help="A tank, for its latest batch, or a batch's name.")]
EntryId = Annotated[str, typer.Argument(metavar="ENTRY", help="Its id, as `batch log` prints it.")]


def log(tank: TankOrBatch) -> None:
    """Print a batch's entries from every tank that it has been in, with their ids and who has changed what."""
    from fermtwin.services.presentation.diary import diary_lines

    queries = cellar_queries()
    record = _record(queries, tank)
    where = "in" if record.is_running else "last in"
    console.out.print(f"Batch {record.started.batch_id}, {where} {record.stay.tank_id}")
    for line in diary_lines(record, queries.display_units):
        _print(queries, record, line)
    for other in queries.archive.named(record.started.batch_id):
        if other.record_id != record.id:
            pitched = f"{other.pitched.astimezone(queries.display_units.zone):%Y-%m-%d}"
            about = f"Another batch of this name, pitched on {pitched} and last in {other.tank_ids[-1]}"
            console.out.print(f"{about}, has the id {other.record_id}.", soft_wrap=True)


def note(tank: TankOrBatch, text: str) -> None:
    """Write a note on a batch."""
    from fermtwin.services.commands.records import change_record
    from fermtwin.services.commands.sender import raise_refusal

    with entry_for(tank) as entry:
        record = _record(entry.queries, tank)
        event = entry.make(events.Note, tank_id=record.stay.tank_id, note=text)
        raise_refusal(change_record(entry.commands, record.id, [event]))
        entry.report([event])


def amend(
    tank: TankOrBatch,
    entry_id: EntryId,
    changes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FIELD=VALUE]...", help="Named as the options are: plato=4.5, at='2026-05-01 08:30'."),
    ] = None,
    sure: Sure = False,
) -> None:
    """Correct an entry. An empty value empties its field. With no changes, restore an entry that was withdrawn."""
    with entry_for(tank) as entry:
        record = _record(entry.queries, tank)
        entry_id = _full_id(record, entry_id)
        before = record.entries[entry_id]
        if not changes and not before.is_withdrawn:
            raise InputError("say what changes, such as plato=4.5")
        values = dict(_change(entry, before.event, change) for change in changes or ())
        amendment = entry.make(events.Amendment, tank_id=record.stay.tank_id, entry_id=entry_id, changes=values)
        if not sure:
            corrected = before.amended(values, amendment).event.model_copy(update={"event_id": entry_id})
            entry.check_room(corrected, record)
            entry.ask_about_slip(corrected, record)
        _apply(entry, record, amendment)


def withdraw(tank: TankOrBatch, entry_id: EntryId) -> None:
    """Take an entry back. Withdrawing an end or a transfer brings the batch back to its tank."""
    with entry_for(tank) as entry:
        record = _record(entry.queries, tank)
        withdrawal = entry.make(events.Withdrawal, tank_id=record.stay.tank_id, entry_id=_full_id(record, entry_id))
        _apply(entry, record, withdrawal)


def _record(queries: "CellarQueries", name: str) -> "BatchRecord":
    """Return the record of a tank's running or last batch, or else of the latest batch with that name or id."""
    from fermtwin.services.queries import canonical_tank_id

    tank_id = canonical_tank_id(name, queries.tank_ids())
    tank = queries.summary(tank_id)
    if record_id := tank.batch.id if tank.batch else tank.last_departed_id:
        record_ids = [record_id]
    else:
        found = queries.archive.search(tank_id=tank_id, limit=1)[0] or queries.archive.named(name)
        if len(running_in := [batch.tank_ids[-1] for batch in found if batch.ended is None]) > 1:
            raise InputError(f"batch {name} is running in {' and '.join(sorted(running_in))}: give its tank")
        record_ids = [batch.record_id for batch in found] or [name]
    record = queries.record(record_ids[0]) if record_ids else None
    if record is None:
        raise InputError(f"{name} is neither a batch nor a tank that has had one")
    return record


def _full_id(record: "BatchRecord", typed: str) -> str:
    if typed in record.entries:
        return typed
    matches = [key for key in record.entries if key.startswith(typed) or output_id(key)[:SHORT_ID] == typed]
    if len(matches) != 1:
        how_many = "several entries" if matches else "no entry"
        raise InputError(f"batch {record.started.batch_id} has {how_many} with the id {typed}: see `batch log`")
    return matches[0]


def _short_id(record: "BatchRecord", entry_id: str) -> str:
    """Return one word that names an entry: how its id begins or, if that will not do, a hash of the id."""
    beginning = entry_id[:SHORT_ID]
    is_unique = sum(key.startswith(beginning) for key in record.entries) == 1
    return beginning if is_unique and re.fullmatch(r"\w[\w.-]*", beginning) else output_id(entry_id)[:SHORT_ID]


def _change(entry: Entry, event: events.EntryInput, change: str) -> tuple[str, Any]:
    """Turn FIELD=VALUE into the event's field and its value in JSON."""
    from fermtwin.services.queries import canonical_tank_id
    from fermtwin.twin.record.entries import stated_fields

    typed_name, equals, text = change.partition("=")
    typed_name = typed_name.removeprefix("--").replace("-", "_")
    fields = type(event).model_fields
    gravity_field = "plato" if "plato" in fields else "og_plato"
    aliases = {"at": "time", "temp_f": "temp_c", **dict.fromkeys(("plato", "brix", "sg"), gravity_field)}
    name = aliases.get(typed_name, typed_name)
    if not equals or name not in stated_fields(event):
        raise InputError(f"write a change as FIELD=VALUE, with one of: {', '.join(stated_fields(event))}")
    if not text:
        return name, None
    value: Any
    if name == "time":
        value = in_cellar_zone(parse_time(text), entry.queries)
    elif name == "to_tank_id":
        value = canonical_tank_id(text, entry.queries.tank_ids())
    elif typed_name == "sg":
        value = gravity(None, parse_sg(text))
    elif name in ("plato", "og_plato"):
        value = parse_plato(text)
    elif typed_name == "temp_f":
        value = temperature(None, parse_decimal(text))
    elif name in ("temp_c", "ph"):
        value = parse_decimal(text)
    elif name == "amount_unit":
        value = parse_amount_unit(text)
    else:
        try:
            value = TypeAdapter(fields[name].annotation or str).validate_python(text)
        except ValidationError as error:
            raise InputError(f"{typed_name}: {explain(error)}") from None
    return name, to_jsonable_python(value)


def _apply(entry: Entry, record: "BatchRecord", correction: events.Amendment | events.Withdrawal) -> None:
    from fermtwin.services.commands import batches
    from fermtwin.services.presentation.diary import entry_line

    after = batches.correct(entry.commands, record, correction)
    _print(entry.queries, after, entry_line(after, correction.entry_id, entry.queries.display_units))


def _print(queries: "CellarQueries", record: "BatchRecord", line: "DiaryLine") -> None:
    entry_id = _short_id(record, line.entry_id) if line.entry_id else ""
    about = ", ".join(part for part in (queries.display_units.moment(line.time), line.tank_id, line.by) if part)
    mark = "(withdrawn) " if line.is_withdrawn else ""
    console.out.print(f"{entry_id:{SHORT_ID}}  {about}. {mark}{line.text}", soft_wrap=True)
    origin = f"From batch {line.parent.batch_id} in {line.parent.tank_id}." if line.parent else None
    for detail in (origin, line.note, line.remark, *line.changes):
        if detail:
            console.out.print(f"{'':{SHORT_ID}}  {detail}", soft_wrap=True)
