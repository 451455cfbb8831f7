"""Conversions into the system's own units: apparent °P and °C."""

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
BAR_PER = {"bar": 1.0, "psi": 0.0689476, "kpa": 0.01}
UNFERMENTABLE_G_L = 25.0  # a wine's acids, glycerol and ash


def plato_from_sg(sg: Number) -> Number:
    """The ASBC cubic, for specific gravity at 20 °C / 20 °C."""
    return ((135.997 * sg - 630.272) * sg + 1111.14) * sg - 616.868


def sg_from_plato(plato: Number) -> Number:
    """Lincoln's equation: the cubic's inverse to 0.03 °P up to 30 °P."""
    return 1 + plato / (258.6 - plato / 258.2 * 227.1)


def plato_from_baume(baume: Number) -> Number:
    return plato_from_sg(145 / (145 - baume))


def to_plato(value: Number, unit: GravityUnit) -> Number:
    """°Bx and °P both mean per cent sucrose by weight, and differ by less than any hydrometer shows."""
    return plato_from_sg(value) if unit == "sg" else value


def to_celsius(value: Number, unit: TempUnit) -> Number:
    return (value - 32) / 1.8 if unit == "f" else value


def plato_from_real_extract(real_plato: float, og_plato: Number) -> Number:
    """Balling's relation: alcohol makes a ferment lighter than what is dissolved in it."""
    return (real_plato - 0.1808 * og_plato) / 0.8192


def plato_from_sugar(sugar_g_l: float, og_plato: float | None) -> float:
    """For a wine, to about 1 °P. With no `og_plato`, the must has not begun to ferment."""
    real_plato = plato_from_extract(sugar_g_l + UNFERMENTABLE_G_L)
    return plato_from_real_extract(real_plato, max(og_plato or 0, real_plato))


def abv_percent(og_plato: Number, plato: Number) -> Number:
    """Alcohol by volume, by Balling's formula."""
    by_weight = 0.8192 * (og_plato - plato) / (2.0665 - 0.010665 * og_plato)
    return by_weight * sg_from_plato(plato) / 0.7907


def plato_from_refractometer(brix: float, og_plato: float | None) -> float:
    """Alcohol raises a refractometer's reading. This is the gravity at which Balling's alcohol agrees with the
    alcohol that the two instruments imply together (VinoCalc's formula, in °Bx and °Baumé)."""
    if og_plato is None or brix >= og_plato:
        return brix
    plato = np.linspace(-8, 42, 501)
    baume = 145 - 145 / sg_from_plato(plato)
    implied_brix = (abv_percent(np.full_like(plato, og_plato), plato) + 2.703 * baume + 1.794) / 1.646
    return float(np.interp(brix, implied_brix, plato))


def extract_g_l(plato: Number) -> Number:
    return 10 * plato * sg_from_plato(plato)


def plato_from_extract(grams_per_l: float) -> float:
    plato = np.linspace(0, 80, 801)
    return float(np.interp(grams_per_l, extract_g_l(plato), plato))


@dataclass(frozen=True)
class Units:
    """Words a value in the units that a cellar's people use."""

    gravity_unit: GravityUnit = "plato"
    temp_unit: TempUnit = "c"

    def gravity(self, plato: float) -> str:
        return f"SG {sg_from_plato(plato):.3f}" if self.gravity_unit == "sg" else self.gravity_change(plato)

    def gravity_change(self, plato: float) -> str:
        if self.gravity_unit == "sg":
            return f"{4.1 * plato:.0f} gravity points"
        return f"{round(plato, 1) + 0:.1f} {'°P' if self.gravity_unit == 'plato' else '°Bx'}"

    def temp(self, temp_c: float) -> str:
        return f"{temp_c:.1f} °C" if self.temp_unit == "c" else f"{1.8 * temp_c + 32:.1f} °F"
