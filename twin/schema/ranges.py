"""The range of values that each measurement of a ferment can have, and field types that enforce it.

Sensors' error codes (85 °C, -127 °C, SG 0) and a hydrometer lying in air fall outside.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

RANGES = {
    "plato": (-6.0, 52.0),
    "temp_c": (-10.0, 55.0),
    "setpoint_c": (-10.0, 55.0),
    "ph": (2.0, 8.5),
    "pressure_bar": (-1.0, 10.0),
    "co2_ppm": (0.0, 1e6),
    "ethanol_ppm": (0.0, 1e6),
    "ethanol_g_l": (0.0, 200.0),
    "biomass_g_l": (0.0, 200.0),
}
LAB_RANGES = {
    "diacetyl_mg_l": (0.0, 10.0),
    "nitrogen_mg_l": (0.0, 2_000.0),
    "sugar_g_l": (-5.0, 500.0),  # an analyser's error can put a dry wine a little under zero
}
HEAVIEST_USUAL_PLATO = (
    40.0  # Only the must of a sweet wine is heavier. Otherwise it is a wrong unit, or a float in air.
)
OG_RANGE = (2.0, RANGES["plato"][1])


def within(limits: tuple[float, float], **more: Any) -> Any:
    """Return a pydantic field that must lie within the limits."""
    return Field(ge=limits[0], le=limits[1], **more)


def zero_if_negative(sugar_g_l: float) -> float:
    """Return a sugar result, with one under zero taken as no sugar."""
    return max(0.0, sugar_g_l)


Celsius = Annotated[float, within(RANGES["temp_c"])]
Plato = Annotated[float, within(RANGES["plato"])]
Ph = Annotated[float, within(RANGES["ph"])]
OgPlato = Annotated[float, within(OG_RANGE)]
SugarGL = Annotated[float, within(LAB_RANGES["sugar_g_l"]), AfterValidator(zero_if_negative)]
Amount = Annotated[float, Field(gt=0, le=1e8)]
AmountUnit = Literal["g", "kg", "oz", "lb", "ml", "l", "gal", "g_per_l", "g_per_hl", "lb_per_bbl", "lb_per_1000_gal"]
