"""Handles the forms that act on all the tanks which are ticked in the cellar's table. A refusal stops no other tank."""

from collections.abc import Callable, Sequence
from urllib.parse import urlencode

from fermtwin.services.commands.slips import LikelySlip
from fermtwin.services.presentation.descriptions import stage_note
from fermtwin.services.web.entry_forms import new_entry, save_entries, typed_values
from fermtwin.services.web.forms import Form, Reply
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema import events


def sample_tanks(form: Form) -> Reply:
    """Open the round for only these tanks."""
    return Reply("", go="/round?" + urlencode({"tanks": "\n".join(row["tank"] for row in _ticked(form))}))


def acknowledge_tanks(form: Form) -> Reply:
    """Acknowledge the alerts that the table showed, and none that has come since."""

    def acknowledgements(row: Form) -> list[events.Acknowledgement]:
        notices = row.queries.notices(row["tank"])
        shown = [one.alert for one in notices if one.alert.id in row["alerts"].split() and not one.acknowledged]
        return [row.make(events.Acknowledgement, batch_id=alert.batch_id, kind=alert.kind) for alert in shown]

    return _send(form, acknowledgements, "Acknowledged the alerts of")


def add_to_tanks(form: Form) -> Reply:
    """Log the same addition in each tank."""
    values = typed_values(form, "addition")
    return _send(form, lambda row: [new_entry(row, events.Addition, row["tank"], row["batch"], values)], "Logged in")


def note_on_tanks(form: Form) -> Reply:
    if not form["remark"]:
        raise InputError("Write the note")
    return _send(form, lambda row: [row.make(events.Note, batch_id=row["batch"], note=form["remark"])], "Noted on")


def stage_tanks(form: Form) -> Reply:
    if not form["stage"]:
        raise InputError("Choose the stage")
    about = {"stage": form["stage"], "note": stage_note(form["stage"])}
    return _send(form, lambda row: [row.make(events.Note, batch_id=row["batch"], **about)], "Set the stage of")


def _ticked(form: Form) -> list[Form]:
    if rows := [form.row(key) for key in form.row_keys("ticked")]:
        return rows
    raise InputError("Tick some tanks first")


def _send(form: Form, events_of: Callable[[Form], Sequence[events.TankInput]], done: str) -> Reply:
    sent: list[events.TankInput] = []
    problems: dict[str, str] = {}
    asks = False
    for row in _ticked(form):
        try:
            sent += events_of(row)
        except InputError as error:
            problems[row["tank"]] = str(error)
            asks = asks or isinstance(error, LikelySlip)
    with form.commands() as commands:
        additions = [event for event in sent if isinstance(event, events.Addition)]
        if additions:  # A form that is changed and sent again after a lost answer corrects those that it has saved.
            problems |= save_entries(form, commands, additions)
        else:
            problems |= {result.tank_id: result.refusal for result in commands.submit(sent) if result.refusal}
    count = len({event.tank_id for event in sent} - problems.keys())
    lines = [f"{tank_id}: {problem}" for tank_id, problem in problems.items()]
    message = f"{done} {count} {'tank' if count == 1 else 'tanks'}."
    rows = {tank_id: Reply(problem, complete=False) for tank_id, problem in problems.items()}
    return Reply(
        f"{message} These are still ticked:" if rows else message, lines, complete=not rows, asks=asks, rows=rows
    )


SEVERAL_TANKS_FORMS = {
    form.__name__: form for form in (sample_tanks, acknowledge_tanks, add_to_tanks, note_on_tanks, stage_tanks)
}
