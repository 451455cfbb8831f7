"""Writes batches as one CSV table that a spreadsheet opens, and that the log reader takes back without loss."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from fermtwin.services.presentation.descriptions import AMOUNT_UNITS, PITCH_RATE_UNITS
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.spreadsheets import as_text
from fermtwin.twin.chemistry.units import KG_PER_LB, LITRES_PER, plato_from_sg, sg_from_plato
from fermtwin.twin.logs.cells import GUARDED_TEXT
from fermtwin.twin.schema.events import BatchStarted, Reading, RecordInput

BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel does not read a file as UTF-8.
PLATO_PER_SG = 235.0  # The slope of °P against SG, near enough for correcting a close guess.
_ENTRY_WORDS = {
    "batch_started": "pitch",
    "reading": "reading",
    "sample": "sample",
    "addition": "addition",
    "fill": "fill",
    "transfer": "transfer",
    "note": "note",
    "batch_ended": "end",
}
_UNIT_LABELS = AMOUNT_UNITS | PITCH_RATE_UNITS | {"gal": "gal"}  # The log reader knows no "US gal" as an amount.


def csv_lines(batches: Iterable[Iterable[RecordInput]], display: DisplayUnits) -> Iterator[str]:
    """Yield the header, and then a row for each reading and entry, each with its line ending.

    A batch is its events in time order, beginning with its `BatchStarted`. Its entries must be as they now stand,
    since corrections have no rows.
    """
    columns = _columns(display)
    yield BYTE_ORDER_MARK + _line(header for header, _ in columns.values())
    for events in batches:
        batch_id = None
        for event in events:
            if isinstance(event, BatchStarted):
                batch_id = event.batch_id
            if event.type not in _ENTRY_WORDS or (isinstance(event, Reading) and not event.measured()):
                continue
            fields = _fields(event, display) | {"batch_id": batch_id}
            yield _line("" if fields.get(name) is None else write(fields[name]) for name, (_, write) in columns.items())


def _fields(event: RecordInput, display: DisplayUnits) -> dict[str, Any]:
    """Return an event's values, by the names of `_columns`."""
    # A spreadsheet takes a time with an offset for text, and shows one with a fraction as minutes and seconds alone.
    local = event.time.astimezone(display.zone)
    fields = event.__dict__ | {
        "time": f"{local:%Y-%m-%d %H:%M:%S}",
        "utc_offset": (local.utcoffset() or timedelta()) / timedelta(hours=1),
        "microseconds": local.microsecond or None,
        "entry": _ENTRY_WORDS[event.type],
    }
    if isinstance(event, Reading):
        fields["event_id"] = None
    if fields.get("method") == "refractometer":  # Its raw reading is no gravity, and has no SG.
        fields["refractometer"] = fields.pop("plato")
    return fields


def _columns(display: DisplayUnits) -> dict[str, tuple[str, Callable[[Any], str]]]:
    """Return each column's header and the function that writes its cells, in order."""

    def gravity(plato: float) -> str:
        return _sg(plato) if display.units.gravity_unit == "sg" else _number(plato)

    def temp(temp_c: float) -> str:
        return _number(round(1.8 * temp_c + 32, 3) if display.units.temp_unit == "f" else temp_c)

    def volume(litres: float) -> str:
        return _amount(litres / LITRES_PER[display.volume_unit])

    def weight(kg: float) -> str:
        return _amount(kg / KG_PER_LB if display.weight_label == "lb" else kg)

    in_gravity, in_temp = f"({display.gravity_label})", f"({display.temp_label})"
    return {
        "time": ("Time", str),
        "utc_offset": ("UTC offset (h)", _number),
        "tank_id": ("Tank", _text),
        "batch_id": ("Batch", _text),
        "entry": ("Entry", str),
        "plato": (f"Gravity {in_gravity}", gravity),
        "temp_c": (f"Temperature {in_temp}", temp),
        "ph": ("pH", _number),
        "setpoint_c": (f"Setpoint {in_temp}", temp),
        "pressure_bar": ("Pressure (bar)", _number),
        "note": ("Note", _text),
        "by": ("By", _text),
        "sensor_id": ("Sensor", _text),
        "brand": ("Brand", _text),
        "style": ("Style", _text),
        "product": ("Product", str),
        "og_plato": (f"Original gravity {in_gravity}", gravity),
        "volume_l": (f"Volume ({display.volume_label})", volume),
        "yeast_strain": ("Yeast strain", _text),
        "yeast_generation": ("Yeast generation", str),
        "pitch_rate": ("Pitch rate", _amount),
        "pitch_rate_unit": ("Pitch rate unit", _unit),
        "name": ("Addition", _text),
        "kind": ("Addition kind", _words),
        "amount": ("Amount", _amount),
        "amount_unit": ("Amount unit", _unit),
        "extract_kg": (f"Added extract ({display.weight_label})", weight),
        "to_tank_id": ("To tank", _text),
        "to_batch_id": ("To batch", _text),
        "operation": ("Operation", _words),
        "stage": ("Stage", _words),
        "normal": ("Normal for this beer", _words),
        "method": ("Method", _words),
        "refractometer": ("Refractometer (°Bx)", _number),
        "wort_correction_factor": ("Wort correction factor", _number),
        "hydrometer_temp_c": (f"Hydrometer temperature {in_temp}", temp),
        "calibration_temp_c": (f"Calibration temperature {in_temp}", temp),
        "diacetyl_mg_l": ("Diacetyl (mg/L)", _number),
        "diacetyl_passed": ("Diacetyl test", lambda passed: "passed" if passed else "failed"),
        "nitrogen_mg_l": ("Nitrogen (mg/L)", _number),
        "sugar_g_l": ("Residual sugar (g/L)", _number),
        "abv_percent": ("ABV (%)", _number),
        "real_extract_plato": (f"Real extract {in_gravity}", gravity),
        "co2_ppm": ("CO2 (ppm)", _number),
        "ethanol_ppm": ("Ethanol (ppm)", _number),
        "ethanol_g_l": ("Ethanol (g/L)", _number),
        "biomass_g_l": ("Biomass (g/L)", _number),
        "event_id": ("ID", _text),
        "microseconds": ("Microseconds", str),
    }


def _line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()


def _text(text: str) -> str:
    """Guard a user's text. So is text guarded that only looks guarded, or begins with a space, so that it returns."""
    guarded = as_text(text)
    return f"'{text}" if guarded == text and GUARDED_TEXT.match(text) else guarded


def _words(name: str) -> str:
    return name.replace("_", " ")


def _unit(name: str) -> str:
    return _UNIT_LABELS.get(name, name)


def _number(value: float) -> str:
    return f"{value:z.6f}".rstrip("0").rstrip(".")


def _amount(value: float) -> str:
    """Write an amount to seven significant digits, since it may be a gram or a tankful."""
    return np.format_float_positional(value, precision=7, fractional=False, trim="-")


def _sg(plato: float) -> str:
    """Write the SG from which the reader gets this gravity back. The usual formula is over 0.02 °P off that."""
    sg = sg_from_plato(plato)
    for _ in range(3):
        sg -= (plato_from_sg(sg) - plato) / PLATO_PER_SG
    return f"{sg:.5f}"
