"""Handles the forms by which an operator answers and steers a tank. Each action is an event that names who did it.

Each event also names the batch that the page showed, so that a page left open cannot act on the tank's next one.
"""

from collections.abc import Callable
from datetime import timedelta
from uuid import uuid4

from fermtwin.services.commands.sender import raise_refusal
from fermtwin.services.presentation.descriptions import normal_note, stage_note
from fermtwin.services.web.forms import Form, Reply
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema import events
from fermtwin.twin.schema.outputs import Alert


def alert_on_screen(form: Form) -> Alert:
    """Return the very alert that a form showed, and never a more severe one of its kind that has come since."""
    for notice in form.queries.notices(form["tank"]):
        if notice.alert.id == form["alert"]:
            return notice.alert
    raise InputError("That alert has changed, or is over")


def acknowledge(form: Form) -> Reply:
    alert = alert_on_screen(form)
    return form.send(form.make(events.Acknowledgement, batch_id=alert.batch_id, kind=alert.kind), "Acknowledged.")


def normal(form: Form) -> Reply:
    """Note that the cause of the alert on the screen is normal for this beer, which its brand learns too."""
    alert = alert_on_screen(form)
    note = form.make(events.Note, batch_id=alert.batch_id, normal=alert.kind, note=normal_note(alert.kind))
    return form.send(note, "Noted as normal. That can be undone in the diary.")


def stage(form: Form) -> Reply:
    note = form.make(events.Note, batch_id=form["batch"], stage=form["stage"], note=stage_note(form["stage"]))
    return form.send(note, "The stage is set.")


def strike(form: Form) -> Reply:
    """Strike the readings of a span of whole minutes."""
    if (first := form.time("from")) is None:
        raise InputError("Say when the wrong reading was taken")
    last = (form.time("until") or first).replace(second=59, microsecond=999_999)
    return form.send(
        form.make(events.ReadingStruck, batch_id=form["batch"] or None, reading_time=first, until=last), "Struck."
    )


def mode(form: Form) -> Reply:
    # Each press is a new event, since someone else may have changed the mode since this form was first sent.
    event = form.make(events.ModeSet, batch_id=form["batch"], mode=form["mode"], event_id=uuid4().hex)
    if event.disarms:
        return form.send(event, "The mode is set.")
    return _give_control(form, event, "The mode is set.")


def approve(form: Form) -> Reply:
    """Approve the very plan that was on the screen, and not one that has replaced it."""
    tank = form.queries.load_tank(form["tank"]).tank(form["tank"])
    proposal = tank.supervisor.open_proposal(form.display.units) if tank else None
    if proposal is None or proposal.id != form["proposal"]:
        raise InputError("The advice has changed since. Look at it again")
    until = form.now + events.LONGEST_APPROVAL - timedelta(minutes=1)
    event = form.make(events.Approval, batch_id=form["batch"], plan=proposal.plan, proposal_id=proposal.id, until=until)
    return _give_control(form, event, f"Approved until {form.display.moment(until)}.")


def decline(form: Form) -> Reply:
    return form.send(form.make(events.Decline, batch_id=form["batch"], proposal_id=form["proposal"]), "Declined.")


def crash(form: Form) -> Reply:
    event = form.make(events.CrashApproval, batch_id=form["batch"], waive_diacetyl=bool(form["waive"]))
    return _give_control(form, event, "The crash is approved.")


def _give_control(form: Form, event: events.TankInput, confirmation: str) -> Reply:
    """Send an event that can move a setpoint, unless earlier actions are stuck: it must not take effect hours later."""

    with form.commands() as commands:
        raise_refusal(commands.run([form["tank"]], lambda: [event]))
    return Reply(confirmation)


def accept(form: Form) -> Reply:
    """Accept a jump of the clock or a loss of inputs, whose alerts are about no one tank."""
    about = {"time": form.now, "accepted": True, "by": form.by}
    event_type = events.Tick if form["kind"] == "clock_fault" else events.InputsLost
    event = event_type.model_validate(about)
    with form.commands() as commands:
        commands.accept(event)
    return Reply("Accepted.")


# Each function's name is the last part of its form's address.
ACTIONS: dict[str, Callable[[Form], Reply]] = {
    action.__name__: action for action in (acknowledge, normal, stage, strike, mode, approve, decline, crash, accept)
}
