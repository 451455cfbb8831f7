"""The cooling page, and the forms that set chillers, answer their alerts and book tanks."""

from collections.abc import Mapping
from typing import Any

from fermtwin.services.commands import cooling
from fermtwin.services.presentation.chiller_chart import chillers_figure
from fermtwin.services.presentation.cooling import parse_prices
from fermtwin.services.presentation.descriptions import natural_sort_key
from fermtwin.services.presentation.parse import parse_celsius, parse_number, parse_plato, parse_time
from fermtwin.services.web.forms import Form, Reply
from fermtwin.services.web.queries import ServiceQueries
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.recipe_file import recipe_named
from fermtwin.twin.schema.events import Acknowledgement, TankBooked


def cooling_view(queries: ServiceQueries, query: Mapping[str, str]) -> dict[str, Any]:
    chillers = queries.chillers()
    cooled_by = {tank_id: one.setting.chiller_id for one in chillers for tank_id in one.setting.tanks}
    return {
        "chillers": chillers,
        "cooled_by": cooled_by,
        "tank_ids": sorted({*queries.tank_ids(), *cooled_by}, key=natural_sort_key),
        "channels": [channel.name for channel in queries.channels],
        "figure": chillers_figure(chillers, queries.display_units),
    }


def set_chiller(form: Form) -> Reply:
    """Add a chiller or, from its own form, change it."""
    queries = form.queries
    if not form["exists"] and (known := cooling.find_chiller(queries, form["name"])):
        raise InputError(f"{known.setting.chiller_id} exists already: change it in its own form")
    ticked = form.row_keys("tank")
    if not ticked:
        raise InputError("Tick the tanks that it cools")
    fields = {
        "capacity_kw": parse_number(form["capacity"], "Capacity"),
        "tanks": cooling.tanks_named(queries, ticked, is_sure=bool(form["sure"])),
        "prices": parse_prices(form["prices"]),
    }
    if form["room"]:
        fields["room_c"] = parse_celsius(form["room"], form.display)
    setting = cooling.chiller_setting(queries, form["name"], form.by, **fields)
    with form.commands() as commands:
        cooling.set_chiller(commands, setting)
    return Reply("", go="")


def remove_chiller(form: Form) -> Reply:
    with form.commands() as commands:
        cooling.remove_chiller(commands, form["name"], form.by)
    return Reply("", go="")


def acknowledge_chiller(form: Form) -> Reply:
    """Acknowledge the very alert that was on the screen, and not a graver one that has replaced it."""
    for setting, _, notices in form.queries.chillers():
        for alert in (notice.alert for notice in notices if notice.alert.id == form["alert"]):
            event_id = form.event_id(setting.chiller_id, alert.id)
            event = form.make(Acknowledgement, tank_id=setting.chiller_id, kind=alert.kind, event_id=event_id)
            return form.send(event, "Acknowledged.")
    raise InputError("That alert has changed, or is over")


def book_tank(form: Form) -> Reply:
    queries, display = form.queries, form.display
    [tank_id] = cooling.tanks_named(queries, [form["tank"]], is_sure=bool(form["sure"]))
    needed_at = parse_time(form["needed_at"], display)
    if needed_at is None:
        raise InputError("Say when the tank is needed")
    brew = cooling.planned_brew(
        queries,
        tank_id,
        brand=form["brand"] or None,
        style=form["style"] or None,
        og_plato=parse_plato(form["gravity"], display),
        volume_l=form.litres("volume"),
        recipe=recipe_named(form["recipe"], queries.settings.recipes) if form["recipe"] else None,
    )
    booking_id = cooling.booking_id_for(needed_at)
    return form.send(
        form.make(TankBooked, tank_id=tank_id, booking_id=booking_id, needed_at=needed_at, brew=brew), "Booked."
    )


def cancel_booking(form: Form) -> Reply:
    return form.send(form.make(TankBooked, booking_id=form["booking"]), "The booking is cancelled.")


COOLING_FORMS = {
    form.__name__: form for form in (set_chiller, remove_chiller, acknowledge_chiller, book_tank, cancel_booking)
}
