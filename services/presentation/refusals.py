"""Words a refusal for a reader of the page: in their units, and with the page's labels for fields and options.

A refusal travels as plain text, in the terms of the API and the command line. Only known sentences are reworded, and
never a bare quantity, so that a tank named "500 L" keeps its name.
"""

import re
from collections.abc import Callable, Mapping

from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.labels import CHOOSABLE_FIELDS, LABELS
from fermtwin.twin.chemistry.units import to_celsius

_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TEMP = rf"({_NUMBER}) °([CF])"
_LIMIT_WORDS = {
    "greater than or equal to": "at least",
    "greater than": "more than",
    "less than or equal to": "at most",
    "less than": "less than",
}
# These sentences name a field or an option, and no quantity.
_REPLACEMENTS = {
    r"to_batch_id needs to_tank_id": "say which tank that part goes to",
    r"give both amount and amount_unit, or neither": "give both the amount and its unit, or neither",
    r"until must not come before reading_time": "the last reading to strike must not come before the first",
    r"give one in batch_started": "give the batch one by correcting its pitch in the diary",
    r"a sample needs a value in one of [\w, ]+": "a sample needs at least one value",
    r", or ask for a blend": ", or tick the box for a blend",
    r"give --gravity-unit (?:sg|oechsle|plato)[^\n]*": "choose its unit under “Its gravity”",
    r"give --tank, or name their column .*": "choose “Tank” under “Its columns”, or use its tank's page",
    r"give --temp-unit c or f": "choose its unit under “Its temperature”",
    r"give --day-first or --month-first": "choose which comes first under “Its dates”",
    r"(?:save it as CSV with a header, or name the columns with|name it with|choose one with|give) "
    rf"--column (?:{'|'.join(CHOOSABLE_FIELDS)})=.*": "say which column holds what under “Its columns”",
    r"give --column hours=HEADER": "head that column Hours",
}


def reworded(reason: str, display: DisplayUnits, labels: Mapping[str, str] = LABELS) -> str:
    """Return a refusal as the page shows it. Any other text comes back as it is."""
    for pattern, replacement in _REPLACEMENTS.items():
        reason = re.sub(pattern, replacement, reason)
    for pattern, reword in _WITH_QUANTITIES.items():
        reason = _with_quantities(reason, pattern, reword, display)
    reason = re.sub(r"(?<=could each hold )\w+", lambda field: f"“{labels.get(field[0], field[0])}”", reason)
    return re.sub(r"(?:^|(?<=[:;] ))\w+(?=: )", lambda field: labels.get(field[0], field[0]), reason)


_Reword = Callable[[re.Match[str], DisplayUnits], str]


def _with_quantities(reason: str, pattern: str, reword: _Reword, display: DisplayUnits) -> str:
    return re.sub(pattern, lambda found: reword(found, display), reason)


def _quantity(field: str, number: str, display: DisplayUnits) -> str:
    """Word a value of a field, whose name ends in its unit."""
    value = float(number)
    if field in ("plato", "og_plato"):
        return display.units.gravity(value)
    if field.endswith("_c"):
        return display.units.temp(value)
    if field == "volume_l":
        return display.volume(value)
    if field == "extract_kg":
        return display.weight(value)
    return f"{value:,g}"


def _beyond_limit(found: re.Match[str], display: DisplayUnits) -> str:
    field, comparison, limit = found.groups()
    return f"{field}: it must be {_LIMIT_WORDS[comparison]} {_quantity(field, limit, display)}"


def _outside_range(found: re.Match[str], display: DisplayUnits) -> str:
    field = found[1]
    value, low, high = (_quantity(field, number, display) for number in found.groups()[1:])
    return f"{LABELS.get(field, field)} {value} lies outside {low} to {high}"


def _cell_outside_range(found: re.Match[str], display: DisplayUnits) -> str:
    field, low, high = found.groups()
    return (
        f"is out of range: it must lie between {_quantity(field, low, display)} and {_quantity(field, high, display)}"
    )


def _wrong_unit(found: re.Match[str], display: DisplayUnits) -> str:
    """Keep the number as the device sent it, since its unit is the very thing in doubt."""
    field, value, looks_like = found.groups()
    return f"{LABELS[field]} {value} looks like {looks_like}, but was sent as {'°P' if field == 'plato' else '°C'}"


def _more_than_held(found: re.Match[str], display: DisplayUnits) -> str:
    held = display.volume(float(found[1].replace(",", "")))
    return f"the tank holds {held}: to move it all, leave the volume empty"


def _corrected_gravity(found: re.Match[str], display: DisplayUnits) -> str:
    value, low, high = (display.units.gravity(float(number)) for number in found.groups())
    return f"the corrected gravity, {value}, must lie between {low} and {high}"


def _setpoints(found: re.Match[str], display: DisplayUnits) -> str:
    """Convert the temperatures of a sentence that the twin has worded in the cellar's units."""

    def converted(temp: re.Match[str]) -> str:
        return display.units.temp(to_celsius(float(temp[1]), "f" if temp[2] == "F" else "c"))

    return re.sub(_TEMP, converted, found[0])


_WITH_QUANTITIES: dict[str, _Reword] = {
    rf"\b(\w+): Input should be ({'|'.join(_LIMIT_WORDS)}) ({_NUMBER})(?: \(got [^)]*\))?": _beyond_limit,
    rf"\b(\w+) ({_NUMBER}) lies outside ({_NUMBER}) to ({_NUMBER})": _outside_range,
    rf"is out of range: (\w+) lies between ({_NUMBER}) and ({_NUMBER})": _cell_outside_range,
    rf"\b(plato|temp_c|setpoint_c) ({_NUMBER}) looks like (°F|a specific gravity)": _wrong_unit,
    r"the tank holds (-?[\d,]+) L: to move it all, leave out volume_l": _more_than_held,
    rf"the corrected gravity, ({_NUMBER}) °P, must lie between ({_NUMBER}) and ({_NUMBER})(?![\d.]| °)": (
        _corrected_gravity
    ),
    rf"a setpoint must lie between {_TEMP} and {_TEMP}": _setpoints,
    rf"the setpoint in force, {_TEMP}, lies outside the limits of {_TEMP} to {_TEMP}": _setpoints,
}
