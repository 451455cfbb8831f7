"""Describes a tank's events, alerts, modes and expected finish in sentences, for the page and the commands."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.twin.alerts.names import NAMES, headline
from fermtwin.twin.schema import events
from fermtwin.twin.schema.outputs import Alert, AlertKind, TeachableKind

if TYPE_CHECKING:
    from fermtwin.control.cellar.status import Span, TankStatus
    from fermtwin.services.storage.registry import RegisteredTank

# A finish is given to the hour if it is so soon that weekdays are unambiguous, and it is a wash's or is this certain.
_WEEKDAYS_WITHIN = timedelta(days=6)
_HOURLY_SPREAD = timedelta(hours=24)
# A message that names its alert within this many characters of its start needs no headline.
_HEADLINE_SLACK = 6

# Each mode has a label, and a sentence on what it means.
MODES = {
    "off": ("Off", "No advice, and no setpoints."),
    "advise": ("Advise", "fermtwin suggests temperatures. Only you change them."),
    "approve": ("Ask me", "fermtwin sets the temperature, but only by a plan that you approve."),
    "automatic": ("Automatic", "fermtwin sets the temperature, within the recipe's limits."),
}
ADDITION_KINDS = {
    "dry_hop": "Dry hops",
    "sugar": "Sugar",
    "fruit": "Fruit",
    "nutrient": "Nutrient",
    "yeast": "Yeast",
    "water": "Water",
    "other": "Other",
}
OPERATIONS = {"spund": "Spunding", "harvest_yeast": "Yeast harvest", "crash": "Cold crash", "press": "Pressing"}
AMOUNT_UNITS = {
    "g": "g",
    "kg": "kg",
    "oz": "oz",
    "lb": "lb",
    "ml": "mL",
    "l": "L",
    "gal": "US gal",
    "g_per_l": "g/L",
    "g_per_hl": "g/hL",
    "lb_per_bbl": "lb/bbl",
    "lb_per_1000_gal": "lb/1000 gal",
}
PITCH_RATE_UNITS = {
    "million_cells_per_ml_per_plato": "million cells/mL/°P",
    "million_cells_per_ml": "million cells/mL",
    "g_per_hl": "g/hL",
}


def natural_sort_key(name: str) -> list[tuple[int, str]]:
    """Return a key that sorts the numbers in names by value, so that FV2 comes before FV10."""
    return [(int(part), "") if part.isdecimal() else (-1, part.casefold()) for part in re.split(r"(\d+)", name)]


def as_sentence(text: str) -> str:
    """Begin a text with a capital, unless its first word has one already, as "pH" and "iSpindel" do."""
    first_word = text.partition(" ")[0]
    if first_word != first_word.lower():
        return text
    return text[:1].upper() + text[1:]


def describe_tank(tank: "RegisteredTank | None", display: DisplayUnits) -> str:
    """Word what the register says of a tank, as "bright tank, 20 hL"."""
    if tank is None:
        return ""
    kind = tank.kind.replace("_", " ") if tank.kind else ""
    volume = display.volume(tank.volume_l) if tank.volume_l else ""
    return ", ".join(part for part in (kind, volume) if part)


def describe_yeast(started: events.BatchStarted) -> str:
    """Word what is known of a batch's yeast, as "W-34/70, generation 3, 1.5 million cells/mL/°P"."""
    parts = [started.yeast_strain] if started.yeast_strain else []
    if started.yeast_generation is not None:
        parts.append(f"generation {started.yeast_generation}")
    if started.pitch_rate is not None:
        unit = PITCH_RATE_UNITS[started.pitch_rate_unit or "million_cells_per_ml_per_plato"]
        parts.append(f"{started.pitch_rate:g} {unit}")
    return ", ".join(parts)


def normal_note(kind: AlertKind) -> str:
    """Return the text of the note by which a person calls an alert's cause normal."""
    return f"Called normal: {NAMES[kind].rstrip('?').lower()}."


def stage_note(stage: str) -> str:
    return f"It is now in the stage {stage}."


def can_be_normal(alert: Alert, started: events.BatchStarted) -> bool:
    """Return whether calling an alert's cause normal would end it. A recipe's limits are changed only in the recipe."""
    is_by_recipe = started.recipe is not None and alert.kind in ("temperature_high", "temperature_low")
    return alert.kind in get_args(TeachableKind) and not is_by_recipe


def describe_finish(
    tank: "TankStatus", times: "Span | None", past: str, now: datetime, display: DisplayUnits
) -> tuple[str, str]:
    """Word when something is expected, as a short answer and a remark.

    `past` is the answer once it has happened. Only the `finished` alert, and never a forecast, can establish that.
    """
    kinds = {notice.alert.kind for notice in tank.notices if notice.stands}
    if tank.batch and tank.batch.stops_short:
        return "–", "it has stopped short" if "stuck" in kinds else "it may stop short"
    if not (times and tank.batch):
        return "–", ""
    if times.median <= now and "finished" in kinds:
        return past, "confirm by a sample"
    if times.median <= now:
        return "Due", "not yet confirmed" if "plato" in tank.batch.levels_at(now) else "it needs a gravity"
    low, median, high = (time.astimezone(display.zone) for time in (max(times.low, now), times.median, times.high))
    if high - now < _WEEKDAYS_WITHIN and (tank.batch.product == "wash" or high - low < _HOURLY_SPREAD):
        return f"{median:%a %H}:00", f"{low:%a %H}:00 to {high + timedelta(minutes=59):%a %H}:00"
    return display.day(median), f"{display.day(low)[4:]} to {display.day(high)[4:]}"


def describe_event(entry: events.TankInput | Alert, display: DisplayUnits) -> str:
    """Return a sentence about an alert or a person's action, and an empty text for a sensor's reading."""
    units = display.units
    match entry:
        case Alert():
            return _describe_alert(entry)
        case events.Sample():
            return f"{'Spectrum' if entry.method == 'nir' else 'Sample'}: {', '.join(_sample_phrases(entry, display))}."
        case events.Addition():
            sugar = f", {display.weight(entry.extract_kg)} of sugar" if entry.extract_kg else ""
            volume = f", {display.volume(entry.volume_l)}" if entry.volume_l else ""
            name = f" ({entry.name})" if entry.name else ""
            amount = f", {entry.amount:,.10g} {AMOUNT_UNITS[entry.amount_unit]}" if entry.amount_unit else ""
            return f"Added: {entry.kind.replace('_', ' ')}{name}{amount}{sugar}{volume}."
        case events.Fill():
            return f"Topped up with {display.volume(entry.volume_l)} at {units.gravity(entry.og_plato)}."
        case events.Transfer():
            amount = display.volume(entry.volume_l) if entry.volume_l else "all"
            into = f", into batch {entry.to_batch_id}" if entry.to_batch_id else ""
            return f"Moved {amount} to {entry.to_tank_id or 'elsewhere'}{into}."
        case events.BatchStarted():
            at = f" at {units.gravity(entry.og_plato)}" if entry.og_plato else ""
            moved = f", and moved in on {display.moment(entry.moved_in)}" if entry.moved_in else ""
            yeast = describe_yeast(entry)
            return f"Batch {entry.batch_id} pitched{at}{moved}." + (f" Yeast: {yeast}." if yeast else "")
        case events.Acknowledgement():
            what = f"Snoozed until {display.moment(entry.until)}" if entry.until else "Acknowledged"
            return f"{what}: {NAMES[entry.kind]}" + (f" ({entry.note})" if entry.note else "")
        case events.ReadingStruck():
            first, last = display.moment(entry.reading_time), display.moment(entry.until or entry.reading_time)
            span = first if first == last else f"{first} to {last}"
            return f"Struck the readings of {span}."
        case events.ModeSet():
            return f"Mode set to {MODES[entry.mode][0]}."
        case events.Approval():
            return f"Approved a plan from {units.temp(entry.plan[0].setpoint_c)}, until {display.moment(entry.until)}."
        case events.CrashApproval():
            return "Approved the crash, with no diacetyl test." if entry.waive_diacetyl else "Approved the crash."
        case events.Decline():
            return "Declined the advice."
        case events.BatchEnded():
            return "Batch ended."
        case events.Note():
            return f"{OPERATIONS[entry.operation] if entry.operation else 'Note'}: {entry.note}"
        case events.Amendment():
            return "Corrected an entry."
        case events.Withdrawal():
            return "Withdrew an entry."
        case events.TankBooked():
            return f"Booked for {describe_booking(entry, display)}." if entry.needed_at else "Cancelled a booking."
        case events.Reading() | events.Handover() | events.Allocation():
            return ""


def describe_booking(booking: events.TankBooked, display: DisplayUnits) -> str:
    """Word when a tank is needed and what for, as "Mon 4 May, 09:30, to fill with 20 hL of Pale at 12.0 °P"."""
    text = display.moment(booking.needed_at or booking.time)
    if brew := booking.brew:
        beer = f" of {brew.brand or brew.style}" if brew.brand or brew.style else ""
        text += f", to fill with {display.volume(brew.volume_l)}{beer} at {display.units.gravity(brew.og_plato)}"
    return f"{text} ({booking.note})" if booking.note else text


def _describe_alert(alert: Alert) -> str:
    name = headline(alert).rstrip("?")
    message = alert.message.removeprefix(f"{alert.tank_id}: ")
    if name.casefold() in message[: len(name) + _HEADLINE_SLACK].casefold():
        return message
    if alert.state == "cleared" and alert.kind != "finished":
        return f"{name} is over. {message}"
    return f"{name}. {message}"


def _gravity_read(sample: events.Sample, display: DisplayUnits, plato: float) -> str:
    """Say what the instrument showed, and how that was corrected."""
    if sample.method == "refractometer":
        factor = sample.wort_correction_factor
        return f"{plato:g} °Bx by refractometer" + (f" (wort correction factor {factor:g})" if factor else "")
    units = display.units
    if sample.hydrometer_temp_c is None or sample.corrected_plato is None:
        return units.gravity(plato)
    read_as = f"{units.gravity(plato)} at {units.temp(sample.hydrometer_temp_c)}"
    return f"{units.gravity(sample.corrected_plato)} (read as {read_as})"


def _sample_phrases(sample: events.Sample, display: DisplayUnits) -> list[str]:
    """Return a phrase for each value that a sample holds."""
    parts: list[tuple[Any, Callable[[Any], str]]] = [
        (sample.plato, partial(_gravity_read, sample, display)),
        (sample.temp_c, display.units.temp),
        (sample.ph, "pH {:.2f}".format),
        (sample.diacetyl_mg_l, "diacetyl {:g} mg/L".format),
        (sample.diacetyl_passed, lambda passed: f"diacetyl test {'passed' if passed else 'failed'}"),
        (sample.nitrogen_mg_l, "nitrogen {:g} mg/L".format),
        (sample.abv_percent, "alcohol {:.2f} %".format),
        (sample.real_extract_plato, "real extract {:.2f} %".format),
        (sample.og_plato, lambda plato: f"original gravity {display.units.gravity(plato)}"),
        (sample.sugar_g_l, "sugar {:g} g/L".format),
    ]
    return [describe(value) for value, describe in parts if value is not None]
