"""What an operator can do to a tank. Each action is one event, with the name of who did it."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fermtwin.services.page.forms import Form, Reply
from fermtwin.services.page.words import number
from fermtwin.services.settings import Settings
from fermtwin.twin import events
from fermtwin.twin.errors import InputError
from fermtwin.twin.recipe_file import SHIPPED, load_recipe
from fermtwin.twin.references import load_references


def recipes_of(settings: Settings) -> dict[str, Path]:
    folders = filter(None, (SHIPPED, settings.recipes))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def start(form: Form) -> Reply:
    tank_id, words, settings = form.office.spelt(form["tank"]), form.words, form.office.settings
    if (tank := form.office.alone(tank_id).tank(tank_id)) and tank.batch and tank.announced:
        raise InputError(f"Batch {tank.batch.started.batch_id} is still in {tank_id}. End it first")
    if form["recipe"] and form["recipe"] not in recipes_of(settings):
        raise InputError("That recipe is no longer there")
    facts: dict[str, Any] = {name: form[name] or None for name in ("product", "brand", "style")}
    facts |= {"og_plato": words.to_plato(form["gravity"]), "volume_l": words.to_litres(form["volume"])}
    facts["recipe"] = load_recipe(str(recipes_of(settings)[form["recipe"]])) if form["recipe"] else None
    facts["reference"] = load_references(settings.references).of(form["brand"]) if settings.references else None
    if tank and tank.batch and form["adopt"] and not form["at"]:  # its sensor has already begun it
        facts["time"] = tank.batch.started.time
    form.send(form.make(events.BatchStarted, tank_id=tank_id, batch_id=form["batch"], **facts), "")
    return Reply("Started.", go=f"/tank?{urlencode({'id': tank_id})}")


def end(form: Form) -> Reply:
    _check_batch(form)
    return form.send(form.make(events.BatchEnded), "The batch has ended.")


def measured(form: Form, suffix: str = "") -> dict[str, Any]:
    """A sample's fields, or none if all were left empty."""
    passed = {"passed": True, "failed": False}.get(form[f"diacetyl{suffix}"])
    fields = {
        "plato": form.words.to_plato(form[f"gravity{suffix}"]),
        "temp_c": form.words.to_celsius(form[f"temp{suffix}"]),
        "ph": number(form[f"ph{suffix}"], "pH", thousands=False),
        "diacetyl_passed": passed,
    }
    return {name: value for name, value in fields.items() if value is not None}


def sample(form: Form) -> Reply:
    _check_batch(form)
    fields = measured(form)
    if (brix := number(form["brix"], "Refractometer", thousands=False)) is not None:
        if "plato" in fields:
            raise InputError("Give the gravity or the refractometer's reading, not both")
        fields |= {"plato": brix, "method": "refractometer"}
    if not fields:
        raise InputError("Enter at least one value")
    return form.send(form.make(events.Sample, **fields), "The sample is saved.")


def add(form: Form) -> Reply:
    _check_batch(form)
    amounts = {"extract_kg": form.words.to_kg(form["sugar"]), "volume_l": form.words.to_litres(form["volume"])}
    return form.send(form.make(events.Addition, kind=form["kind"], **amounts), "The addition is saved.")


def acknowledge(form: Form) -> Reply:
    """Only the very alert that was on the screen, and not a graver one of its kind."""
    tank = form.office.alone(form["tank"]).tank(form["tank"])
    for kind, notice in tank.diary.board.notices.items() if tank else ():
        if notice.alert.id == form["alert"]:
            return form.send(form.make(events.Acknowledgement, kind=kind), "Acknowledged.")
    raise InputError("That alert has changed, or is over")


def strike(form: Form) -> Reply:
    if (first := form.time("from")) is None:
        raise InputError("Say when the wrong reading was taken")
    last = form.time("until") or first
    if not form["exact"]:
        last = last.replace(second=59, microsecond=999_999)
    only = "Struck. The forecast follows with the next reading."
    return form.send(form.make(events.ReadingStruck, reading_time=first, until=last), only)


def mode(form: Form) -> Reply:
    _check_batch(form)
    return form.send(form.make(events.ModeSet, mode=form["mode"]), "The mode is set.")


def approve(form: Form) -> Reply:
    """Only the very plan that was on the screen."""
    _check_batch(form)
    tank = form.office.alone(form["tank"]).tank(form["tank"])
    if not (tank and (proposal := tank.supervisor.open_proposal) and proposal.id == form["proposal"]):
        raise InputError("The advice has changed since. Look at it again")
    until = form.now + events.LONGEST_APPROVAL - timedelta(minutes=1)
    event = form.make(events.Approval, plan=proposal.plan, proposal_id=proposal.id, until=until)
    return form.send(event, f"Approved until {form.words.moment(until)}.")


def decline(form: Form) -> Reply:
    return form.send(form.make(events.Decline, proposal_id=form["proposal"]), "Declined.")


def crash(form: Form) -> Reply:
    _check_batch(form)
    return form.send(form.make(events.CrashApproval, waive_diacetyl=bool(form["waive"])), "The crash is approved.")


def accept(form: Form) -> Reply:
    """The alerts that are about no one tank."""
    about = {"time": form.now, "accepted": True, "by": form.by}
    event = (events.Tick if form["kind"] == "clock_fault" else events.InputsLost).model_validate(about)
    with form.office.link.writer() as writer:
        writer.write([event])
    return Reply("Accepted.")


def _check_batch(form: Form) -> None:
    """A page left open must not act on the tank's next batch."""
    tank = form.office.alone(form["tank"]).tank(form["tank"])
    if not (tank and tank.batch and tank.batch.started.batch_id == form["batch"]):
        raise InputError("That batch is no longer in this tank")


ACTIONS: dict[str, Callable[[Form], Reply]] = {
    action.__name__: action
    for action in (start, end, sample, add, acknowledge, strike, mode, approve, decline, crash, accept)
}
