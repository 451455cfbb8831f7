"""Converts gravities, temperatures and amounts to and from the internal units, which are apparent °P and °C."""

from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Number = TypeVar("Number", float, Array)
GravityUnit = Literal["plato", "brix", "sg"]
TempUnit = Literal["c", "f"]
ETHANOL_G_L_PER_ABV = 7.89
LITRES_PER = {"l": 1.0, "hl": 100.0, "gal": 3.785412, "bbl": 117.347765}  # US gallons, and US beer barrels
KG_PER_LB = 0.45359237
BAR_PER = {"bar": 1.0, "psi": 0.0689476, "kpa": 0.01}
UNFERMENTABLE_G_L = 25.0  # a wine's acids, glycerol and ash
POINTS_PER_PLATO = 4.1  # A change of 1 °P is about this many gravity points.


def plato_from_sg(sg: Number) -> Number:
    """Convert a specific gravity at 20 °C / 20 °C to °P, by the ASBC cubic."""
    return ((135.997 * sg - 630.272) * sg + 1111.14) * sg - 616.868


def sg_from_plato(plato: Number) -> Number:
    """Convert °P to specific gravity by Lincoln's equation, which inverts the cubic to 0.03 °P up to 30 °P."""
    return 1 + plato / (258.6 - plato / 258.2 * 227.1)


def plato_from_baume(baume: Number) -> Number:
    return plato_from_sg(145 / (145 - baume))


def plato_from_points(points: Number) -> Number:
    """Convert gravity points or °Oechsle, which both count the thousandths by which specific gravity exceeds 1."""
    return plato_from_sg(1 + points / 1000)


def to_celsius(value: Number, unit: TempUnit) -> Number:
    return (value - 32) / 1.8 if unit == "f" else value


def plato_from_real_extract(real_plato: float, og_plato: Number) -> Number:
    """Return the apparent extract that a hydrometer shows for a real extract, by Balling's relation.

    Alcohol makes a ferment lighter than what is dissolved in it would suggest.
    """
    return (real_plato - 0.1808 * og_plato) / 0.8192


def plato_from_sugar(sugar_g_l: float, og_plato: float | None) -> float:
    """Estimate a wine's gravity from its sugar, to about 1 °P. With no `og_plato`, it has not begun to ferment."""
    real_plato = plato_from_extract(sugar_g_l + UNFERMENTABLE_G_L)
    return plato_from_real_extract(real_plato, max(og_plato or 0, real_plato))


def abv_percent(og_plato: Number, plato: Number) -> Number:
    """Return the alcohol by volume at a gravity, by Balling's formula."""
    by_weight = 0.8192 * (og_plato - plato) / (2.0665 - 0.010665 * og_plato)
    return by_weight * sg_from_plato(plato) / 0.7907


def plato_from_refractometer(brix: float, og_plato: float | None) -> float:
    """Return the gravity that a hydrometer would show, given a refractometer's reading, which alcohol raises.

    The standard cubic reads up to 0.5 °P low before there is any alcohol. So it gives only the fall from the
    original gravity, which makes the result continuous there and keeps it from passing the reading.
    """
    if og_plato is None or brix >= og_plato:
        return brix
    fall_plato = _standard_cubic_plato(og_plato, og_plato) - _standard_cubic_plato(brix, og_plato)
    return og_plato - fall_plato


def _standard_cubic_plato(brix: float, original_brix: float) -> float:
    """Apply Bonham's correlation, as given in S. Terrill, "Refractometer Estimates of Final Gravity" (2010)."""
    from_original = 0.002318474 * original_brix + 7.775e-6 * original_brix**2 + 3.4e-8 * original_brix**3
    from_reading = 0.00574 * brix + 3.344e-5 * brix**2 + 8.6e-8 * brix**3
    return plato_from_sg(1.001843 - from_original + from_reading)


def plato_from_hydrometer(read_plato: float, read_at_c: float, calibrated_at_c: float) -> float:
    """Correct a hydrometer's reading for the sample's temperature, taking the sample to expand as water does."""
    read_sg = sg_from_plato(read_plato)
    true_sg = read_sg * _water_density_kg_m3(calibrated_at_c) / _water_density_kg_m3(read_at_c)
    # Only the difference is converted back, since the two scales' formulas are not exact inverses.
    return read_plato + plato_from_sg(true_sg) - plato_from_sg(read_sg)


def _water_density_kg_m3(temp_c: float) -> float:
    """Apply the formula of Tanaka and others (2001), which was fitted from 0 to 40 °C."""
    return 999.97495 * (1 - (temp_c - 3.983035) ** 2 * (temp_c + 301.797) / (522528.9 * (temp_c + 69.34881)))


def extract_g_l(plato: Number) -> Number:
    """Return the grams of extract in a litre of unfermented wort or must."""
    return 10 * plato * sg_from_plato(plato)


def plato_from_extract(grams_per_l: float) -> float:
    """Return the gravity of unfermented wort or must with this much extract. This inverts `extract_g_l`."""
    plato = np.linspace(0, 80, 801)
    return float(np.interp(grams_per_l, extract_g_l(plato), plato))


@dataclass(frozen=True)
class Units:
    """The units that a cellar's people use, with methods that format a value in them."""

    gravity_unit: GravityUnit = "plato"
    temp_unit: TempUnit = "c"

    def gravity(self, plato: float) -> str:
        return f"SG {sg_from_plato(plato):.3f}" if self.gravity_unit == "sg" else self.gravity_change(plato)

    def gravity_change(self, plato: float) -> str:
        """Format a difference between two gravities."""
        if self.gravity_unit == "sg":
            return f"{POINTS_PER_PLATO * plato:.0f} gravity points"
        symbol = "°P" if self.gravity_unit == "plato" else "°Bx"
        return f"{round(plato, 1) + 0:.1f} {symbol}"  # Adding 0 turns -0.0 into 0.0.

    def temp(self, temp_c: float) -> str:
        return f"{temp_c:.1f} °C" if self.temp_unit == "c" else f"{1.8 * temp_c + 32:.1f} °F"
