"""Turns a table's numbers into our units, and says why a cell cannot be used."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fermtwin.twin.logs import scales
from fermtwin.twin.logs.columns import MEASURED, unit_of
from fermtwin.twin.logs.numbers import read_numbers
from fermtwin.twin.logs.options import LogOptions
from fermtwin.twin.logs.table import Table
from fermtwin.twin.ranges import LAB_RANGES, OG_RANGE, RANGES
from fermtwin.twin.units import (
    BAR_PER,
    ETHANOL_G_L_PER_ABV,
    LITRES_PER,
    Array,
    plato_from_baume,
    plato_from_sg,
    to_celsius,
)

_RANGES = (
    RANGES | LAB_RANGES | {"refractometer": (0.0, RANGES["plato"][1]), "og_plato": OG_RANGE, "volume_l": (0.1, 1e8)}
)
_TILT_WAKING = (999.0, 537.2, 537.0)  # 999 °F, and the same in °C
_CONVERSIONS: dict[str, Callable[[Array], Array]] = {
    "sg": lambda sg: plato_from_sg(scales.as_sg(sg)),
    "baume": plato_from_baume,
    "vol": lambda abv: abv * ETHANOL_G_L_PER_ABV,
    "f": lambda fahrenheit: to_celsius(fahrenheit, "f"),
    "ppb": lambda ppb: ppb / 1000,
    **{unit: partial(np.multiply, factor) for unit, factor in (BAR_PER | LITRES_PER).items()},
}
_UNIT_COLUMNS = {"plato": "gravity_unit", "temp_c": "temp_unit", "setpoint_c": "temp_unit"}
# Where these leave their unit open, they share that of the main column.
_FOLLOWS = {"og_plato": "plato", "setpoint_c": "temp_c"}


@dataclass(frozen=True)
class Measure:
    values: Array  # in our units; NaN where there is none to use
    faults: dict[int, str]  # the reason, by row
    unit: str | None  # the file's


def read_measures(table: Table, options: LogOptions, by_hand: bool) -> dict[str, Measure]:
    measures: dict[str, Measure] = {}
    for field in (*MEASURED, "og_plato", "volume_l"):
        if field in table.columns:
            zero_is_blank = _pads_with_zeros(table, field) if field in LAB_RANGES else by_hand or field not in RANGES
            measures[field] = _read(table, field, options, zero_is_blank, measures)
    return measures


def _pads_with_zeros(table: Table, field: str) -> bool:
    """A lab column means its zeros only if, on days without that test, it is more often left empty."""
    others = [table.columns[name].cells for name in MEASURED if name in table.columns]
    empty = sum(not cell and any(row) for cell, *row in zip(table.columns[field].cells, *others, strict=True))
    return empty <= int(np.sum(read_numbers(table, field).values == 0))


def _read(table: Table, field: str, options: LogOptions, zero_is_blank: bool, earlier: dict[str, Measure]) -> Measure:
    column = table.columns[field]
    written, units = read_numbers(table, field)
    if beside := table.columns.get(_UNIT_COLUMNS.get(field, "")):
        spelt = {cell: unit_of(field, cell) for cell in set(beside.cells)}
        units = [unit or spelt[cell] for unit, cell in zip(units, beside.cells, strict=True)]
    faults: dict[int, str] = {}

    def reject(rows: NDArray[np.bool_], reason: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            faults.setdefault(row, f"{column.header} {column.cells[row]!r:.40} {reason}")

    reject(np.isnan(written) & np.array([bool(cell) for cell in column.cells]), "is not a number")
    if zero_is_blank:
        written[written == 0] = np.nan
    bare = np.where([unit is None for unit in units], written, np.nan)
    column_unit = _column_unit(table, field, bare, options, earlier)
    if field == "plato":
        if "temp_c" in table.columns:
            waking = np.isin(read_numbers(table, "temp_c").values.round(1), _TILT_WAKING)
            reject(waking & np.isfinite(written), "is a waking Tilt's firmware number, sent with 999 °F")
        if not np.nan_to_num(written).any():
            reject(written == 0, "never leaves 0: the hydrometer is not calibrated")
        if column_unit == "plato" and (bare > 2).any():
            reject(scales.typed_as_sg(column.cells, bare), "looks like an SG, in a column of °P")

    values = written.copy()
    row_units = np.array([unit or column_unit or "" for unit in units])
    for unit, convert in _CONVERSIONS.items():
        values[row_units == unit] = convert(written[row_units == unit])
    low, high = _RANGES[field]
    reject((values < low) | (values > high), f"is out of range: {field} lies between {low:g} and {high:g}")
    if field == "plato" and not zero_is_blank:
        reject(_out_of_the_wort(values), "is among readings of a hydrometer that is out of the wort")
    values[list(faults)] = np.nan
    return Measure(values.round(6), faults, column_unit)


def _out_of_the_wort(plato: Array) -> NDArray[np.bool_]:
    """A float lying on its side reads around the upper limit, so a few of its readings fall just inside."""
    limit = RANGES["plato"][1]
    around = np.abs(plato - limit) < 5
    return around & (np.sum(around & (plato > limit)) > np.sum(around) / 2)


def _column_unit(table: Table, field: str, bare: Array, options: LogOptions, earlier: dict[str, Measure]) -> str | None:
    """The unit of the `bare` values: those with none in their own cell or row."""
    column = table.columns[field]
    if not np.nan_to_num(bare).any() or column.unit == "baume":  # whose values look like °P
        return column.unit
    main = earlier.get(_FOLLOWS.get(field, ""))
    likely = main.unit if main else None
    if field in ("plato", "og_plato"):
        chosen = "plato" if options.gravity_unit == "brix" else options.gravity_unit
        seen = scales.gravity_unit_seen(column.cells, bare)
        if field == "og_plato":  # often an SG beside readings in °Bx, and never worth refusing a file for
            return seen or column.unit or likely or chosen
        return scales.settle_unit(column, seen, chosen, None, "--gravity-unit plato, brix or sg")
    if field in ("temp_c", "setpoint_c"):
        likely = likely or scales.temp_unit_likely(bare, earlier["plato"].values if "plato" in earlier else bare[:0])
        return scales.settle_unit(column, scales.temp_unit_seen(bare), options.temp_unit, likely, "--temp-unit c or f")
    return column.unit
