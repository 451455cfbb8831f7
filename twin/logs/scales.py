"""Decides the unit of a gravity or temperature column, from its header, the user's options and its values.

Values decide only where a ferment leaves no doubt. Otherwise the file is refused, with the option to give.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.errors import InputError
from fermtwin.twin.logs.table import Column
from fermtwin.twin.schema.ranges import HEAVIEST_USUAL_PLATO, RANGES

SG_RANGE = (0.9, 1.25)  # Every ferment's specific gravity lies in this range.
LOWEST_WORT_PLATO = 2  # From here up, a value cannot be an SG.
STRONGEST_USUAL_PLATO = 32.0
MOST_GRAVITY_POINTS = 200.0  # No must is heavier than this, in gravity points or °Oechsle.
MOST_FAULTY_SHARE = 0.1  # Up to this many impossibly high values for each possible one are taken as faults.
LOST_DECIMAL_FACTOR = 3  # A lone value this many times the highest gravity has lost its decimal point.
MID_FERMENT_PLATO = 10  # A ferment in °P passes through several values between 2 and this on its way to 1.
FEWEST_MID_FERMENT_VALUES = 3
LEAST_SG_SHARE = 0.7  # An SG column has at least this share of its values near 1.
MOST_STRAYS_PER_SG = 0.02  # An SG column may hold this many larger values for each SG.
MOST_STRAYS_PER_TYPED_SG = 0.34  # It may hold more if its SGs are written with three decimals.
ROUNDING_ERROR = 1e-6

COLDEST_TANK_F = 28  # A lower value must be in °C.
LETHAL_C = 46  # This kills yeast, so values from here up suggest °F.
HOTTEST_COLUMN_F = 131
PROBE_POWER_ON_C = 85  # A digital probe reports this before its first measurement.
WARMEST_USUAL_C = 32  # In °F this is freezing, so a column that stays under it is in °C.
STALLING_F = 42  # Yeast stalls at this, so a batch that ferments under it is logged in °C.
FERMENT_SPAN_PLATO = 3  # A gravity that moves by more than this shows a ferment.
STRAY_TEMP_SHARE = 0.02  # This share of a column's temperatures may be a sensor's faults.
LEAST_HOT_SHARE = 0.25  # A column in °F has more than this share of its values at `LETHAL_C` or above.

_DEGREES = re.compile(r"[°º˚] ?(?![CF]\b)[^\W\d]+", re.IGNORECASE)  # Matches any scale but those of temperature.


def as_sg(values: Array) -> Array:
    """Return specific gravities near 1. Many people, and meters that show kg/m³, write 1050 for 1.050."""
    return np.where(_between(values / 1000, *SG_RANGE), values / 1000, values)


def typed_as_sg(cells: Sequence[str], values: Array) -> NDArray[np.bool_]:
    """Mark the values with an SG's three decimals, such as 1.012, in a column whose larger values have fewer."""
    has_three_decimals = np.array([cell[-4:-3] in (".", ",") and cell[-3:].isdigit() for cell in cells])
    is_finer_than_hundredths = np.abs(values * 100 - np.round(values * 100)) > ROUNDING_ERROR
    wort_is_as_precise = (
        (has_three_decimals | is_finer_than_hundredths) & _between(values, LOWEST_WORT_PLATO, HEAVIEST_USUAL_PLATO)
    ).any()
    return has_three_decimals & _between(values, *SG_RANGE) & ~wort_is_as_precise


def settle_gravity_unit(column: Column, values: Array, chosen: str | None) -> str:
    """Return a gravity column's unit, or raise `InputError` if it cannot be told.

    The header decides unless the values contradict it. Next comes the user's choice, and then the values. Values can
    show that a column is in SG, or that it is not. They cannot tell the other scales apart for certain, so a refusal
    offers every unit that they allow.
    """
    evident = evident_gravity_unit(column.cells, values)
    too_high = _too_high_for_plato(values)
    is_sg = evident == "sg"
    # A float that is out of the wort gives high values too, among its specific gravities.
    has_sg = np.mean(_between(as_sg(values[np.isfinite(values)]), *SG_RANGE)) > 0.5
    is_not_sg = evident == "plato" or (not has_sg and (too_high or _may_be_points(values)))
    contradicted = is_not_sg if column.unit == "sg" else is_sg
    if column.unit and not contradicted:
        return column.unit
    if chosen:
        return chosen
    if not column.unit and not is_sg and (scale := _DEGREES.search(column.header)):
        raise InputError(f"column {column.header!r} is in {scale[0]}, which is not read: convert it to °P or SG")
    if evident and not column.unit:
        return evident
    if is_sg:
        units = "sg"
    elif too_high:
        units = f"oechsle or points, or plato if the values over {HEAVIEST_USUAL_PLATO:g} are a sensor's faults"
    elif is_not_sg:
        units = "plato, brix, baume, oechsle or points"
    else:
        units = "plato, brix, sg, baume, oechsle or points"
    if column.unit:
        cause = f"the values of column {column.header!r} ({_examples(column)}) do not fit the unit in its header"
    else:
        cause = f"cannot tell the unit of column {column.header!r} ({_examples(column)})"
    raise InputError(f"{cause}: give --gravity-unit {units}")


def _too_high_for_plato(values: Array) -> bool:
    """Return whether the values run higher than °P can, as gravity points and °Oechsle do.

    A value that has only lost its decimal point lies further from the others, and does not count.
    """
    values = as_sg(values)
    most_plato = HEAVIEST_USUAL_PLATO
    wort = values[_between(values, LOWEST_WORT_PLATO, most_plato)]
    possible = _between(values, RANGES["plato"][0], HEAVIEST_USUAL_PLATO) & (values != 0)
    above = values[(values > most_plato) & (values <= MOST_GRAVITY_POINTS)]
    if len(above) <= MOST_FAULTY_SHARE * possible.sum():
        return False
    return bool(above.min() < LOST_DECIMAL_FACTOR * wort.max(initial=0) or len(above) > 1)


def _may_be_points(values: Array) -> bool:
    """Return whether values that are possible in °P are likelier to be gravity points.

    A ferment that starts at 38 and is read in whole numbers is more likely SG 1.038 than 38 °P.
    """
    values = values[np.isfinite(values)]
    return bool((values % 1 == 0).all() and _between(values, STRONGEST_USUAL_PLATO + 1, HEAVIEST_USUAL_PLATO).any())


def evident_gravity_unit(cells: Sequence[str], values: Array) -> str | None:
    """Return "sg" or "plato" if the values alone show which the column is in, and otherwise None.

    SG stays near 1. So may a dry beer in °P, but it has come down from wort to get there.
    """
    if _too_high_for_plato(values) or _may_be_points(values):
        return None
    typed = typed_as_sg(cells, values).any()
    values = as_sg(values)
    near_one = values[_between(values, *SG_RANGE)]
    wort = values[_between(values, LOWEST_WORT_PLATO, HEAVIEST_USUAL_PLATO)]
    possible = _between(values, RANGES["plato"][0], HEAVIEST_USUAL_PLATO) & (values != 0)
    if not len(near_one):
        return "plato" if possible.any() else None
    passes_mid_ferment = len(np.unique(wort[wort < MID_FERMENT_PLATO])) >= FEWEST_MID_FERMENT_VALUES
    if len(wort) >= len(near_one) or (not typed and passes_mid_ferment):
        return "plato"
    # One decimal is too coarse to be an SG.
    hundredths = (np.abs(near_one * 10 - np.round(near_one * 10)) > ROUNDING_ERROR).any()
    few_strays = len(wort) <= (MOST_STRAYS_PER_TYPED_SG if typed else MOST_STRAYS_PER_SG) * len(near_one)
    mostly_near_one = len(near_one) >= LEAST_SG_SHARE * possible.sum()
    return "sg" if (typed or hundredths) and few_strays and mostly_near_one else None


def evident_temp_unit(values: Array) -> str | None:
    """Return "c" or "f" if the values would be impossible in the other unit, and otherwise None."""
    values = _possible_temperatures(values)
    if not len(values):
        return None
    cold_share = float(np.mean(values < COLDEST_TANK_F))
    hot_share = float(np.mean(values >= LETHAL_C))
    if hot_share > LEAST_HOT_SHARE:
        return "f" if cold_share <= STRAY_TEMP_SHARE else None
    return "c" if cold_share > max(hot_share, STRAY_TEMP_SHARE) else None


def likely_temp_unit(values: Array, plato: Array) -> str | None:
    """Return "c" if values that are possible in both units are much likelier in °C, and otherwise None.

    Between 28 and 46 lie both a warm ferment in °C and a resting lager in °F.
    """
    values = _possible_temperatures(values)
    plato = plato[np.isfinite(plato)]
    if not len(values):
        return "c"  # Nothing is left that the unit could change.
    if np.mean(values < COLDEST_TANK_F) > STRAY_TEMP_SHARE:
        return None
    if values.max() <= WARMEST_USUAL_C:
        return "c"
    ferments = len(plato) > 1 and np.ptp(np.quantile(plato, [0.05, 0.95])) > FERMENT_SPAN_PLATO
    return "c" if ferments and np.quantile(values, 1 - STRAY_TEMP_SHARE) <= STALLING_F else None


def settle_temp_unit(column: Column, evident: str | None, chosen: str | None, likely: str | None) -> str:
    """Return a temperature column's unit, or raise `InputError` if it cannot be told.

    The header decides unless the values contradict it. Next comes the user's choice, and then the values.
    """
    option = "--temp-unit c or f"
    if column.unit and evident in (None, column.unit):
        return column.unit
    if chosen:
        return chosen
    if column.unit:
        cause = f"column {column.header!r} says {column.unit}, but its values look like {evident}"
        raise InputError(f"{cause}: give {option}")
    if unit := evident or likely:
        return unit
    raise InputError(f"cannot tell the unit of column {column.header!r} ({_examples(column)}): give {option}")


def _examples(column: Column) -> str:
    """Return the column's first few distinct cells, for an error message."""
    return ", ".join(list(dict.fromkeys(filter(None, column.cells)))[:4])[:60]


def _possible_temperatures(values: Array) -> Array:
    """Return the values that are evidence of a unit. A 0 is not, since it often means "not measured"."""
    return values[
        _between(values, RANGES["temp_c"][0], HOTTEST_COLUMN_F) & (values != 0) & (values != PROBE_POWER_ON_C)
    ]


def _between(values: Array, low: float, high: float) -> NDArray[np.bool_]:
    return (low <= values) & (values <= high)
