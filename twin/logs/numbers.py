"""Reads numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from array import array
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.logs.cells import MOST_SHARED_CELLS
from fermtwin.twin.logs.columns import unit_of
from fermtwin.twin.logs.table import Table
from fermtwin.twin.schema.ranges import LAB_RANGES

# Only these reach the thousands. In the others a point and a comma both mean decimals.
_FIELDS_IN_THOUSANDS = ("hours", "co2_ppm", "ethanol_ppm", "volume_l", "extract_kg")
_MAX_CELL_LENGTH = 50  # Longer text is no number, and would make the patterns slow.
_MAX_MAGNITUDE = 1e15  # A larger value is no measurement, and could overflow in a conversion.
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(\D*(?:/ ?1,?000 ?gal)?)", re.IGNORECASE)
_THOUSANDS_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(?![\d,])"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(?![\d.])"),
}


class Numbers(NamedTuple):
    """A column's numbers as written, each with the unit that its own cell states."""

    values: Array  # NaN where a cell is empty or no number
    units: list[str | None]  # as in "68 °F"


def read_numbers(table: Table, field: str) -> Numbers:
    """Parse a field's column, without converting its units."""
    cells = table.columns[field].cells
    thousands = _THOUSANDS_BY_DECIMAL_MARK[table.decimal_mark] if field in _FIELDS_IN_THOUSANDS else None
    parse = lru_cache(MOST_SHARED_CELLS)(partial(_parse, field=field, thousands=thousands))
    values, units = array("d"), []
    for value, unit in map(parse, cells):
        values.append(value)
        units.append(unit)
    return Numbers(np.array(values), units)


def read_amount(table: Table, text: str) -> tuple[float, str | None]:
    """Parse an addition's amount and its unit, or return NaN."""
    return _parse(text, "amount", _THOUSANDS_BY_DECIMAL_MARK[table.decimal_mark])


def _parse(cell: str, field: str, thousands: re.Pattern[str] | None) -> tuple[float, str | None]:
    """Return a cell's number and unit, or NaN if it is no number. `thousands` matches digits in groups of three."""
    text = unicodedata.normalize("NFKC", cell.replace("º", "°")).replace("−", "-").replace("–", "-")
    if field in LAB_RANGES:  # A lab writes "<0.5" for a result under its method's limit.
        text = text.lstrip("<≤ ")
    if len(text) > _MAX_CELL_LENGTH:
        return math.nan, None
    if thousands and (whole := thousands.match(text)):
        text = re.sub("[., ']", "", whole[0]) + text[whole.end() :]
    if match := _NUMBER.fullmatch(text):
        value = float(match[1].replace(",", "."))
        suffix = match[2]
        unit = unit_of(field, suffix) if suffix else None
        if abs(value) < _MAX_MAGNITUDE and (unit or suffix in ("", "°")):
            return value, unit
    return math.nan, None
