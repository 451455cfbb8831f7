"""The curves to expect of a kind of ferment, in a cellar that has not yet made it. The figures are round guesses."""

from typing import NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.profiles.expectations import STRONGEST_USUAL_BEER_PLATO, Expectations

# A stronger wort takes longer, starts later, and tires its yeast sooner. Each parameter changes by this much for each
# unit of the log of the original gravity.
PER_LOG_OG = np.array([0.6, 0.3, 0, 0, -0.15, 0])
USUAL_RISE, USUAL_DECLINE = 0.2, 2.5
SHAPE_SPREADS = (0.55, 0.5, 0.4, 0.8, 0.18)  # of the parameters that are logs
STATED_ATTENUATION_SPREAD = 0.03


class UsualCurve(NamedTuple):
    """How a kind of ferment usually goes, at 20 °C and at `og_plato`."""

    og_plato: float
    fall_days: float
    lag_days: float
    reach: float
    attenuation: float  # apparent, as a share. Pure sugar would reach 1.2, since alcohol is lighter than water
    attenuation_spread: float


USUAL_CURVES = {
    "beer": UsualCurve(13, 1.25, 1.0, 1.25, 0.77, 0.06),
    "alcohol-free": UsualCurve(6, 1.2, 0.5, 1.25, 0.17, 0.08),
    "wine": UsualCurve(22, 2.4, 1.4, 1.35, 1.085, 0.025),
    "mead": UsualCurve(24, 4.0, 1.0, 1.35, 1.0, 0.12),
    "seltzer": UsualCurve(16, 2.6, 1.2, 1.35, 1.15, 0.04),
    "wash": UsualCurve(15, 1.4, 0.6, 1.35, 1.02, 0.07),
}


def kinds_of(expected: Expectations, og_plato: float) -> dict[str, float]:
    """Return the kinds of ferment that a batch may be, each with its probability."""
    if expected.style.product:
        return {expected.style.curve: 1}
    beer_share = 0.85 if og_plato <= STRONGEST_USUAL_BEER_PLATO else 0.3
    return {"beer": beer_share, "wine": (1 - beer_share) / 2, "mead": (1 - beer_share) / 2}


def usual_curve(kind_name: str, expected: Expectations, og_plato: float) -> tuple[Array, Array]:
    """Return the middle and the spread of a kind's curves. A recipe's attenuation takes the place of the kind's."""
    kind, recipe = USUAL_CURVES[kind_name], expected.started.recipe
    attenuation, attenuation_spread = kind.attenuation, kind.attenuation_spread
    if expected.style.usual_attenuation and kind_name == expected.style.curve:
        attenuation = expected.style.usual_attenuation
        attenuation_spread = max(attenuation_spread, (attenuation - expected.style.least_attenuation) / 2)
    if recipe and recipe.attenuation_percent:
        attenuation, attenuation_spread = recipe.attenuation_percent / 100, STATED_ATTENUATION_SPREAD
    shape = np.log([kind.fall_days, kind.lag_days, USUAL_RISE, USUAL_DECLINE, kind.reach])
    middle = np.array([*shape, attenuation]) + PER_LOG_OG * np.log(og_plato / kind.og_plato)
    return middle, np.array([*SHAPE_SPREADS, attenuation_spread])
