"""Simulates what a plant's equations leave out: slow sugars, additions, cold yeast and an uneven pace."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from fermtwin.simulators.vectors import NEVER, Values, chance, log_uniform, scatter, sigmoid
from fermtwin.twin.chemistry.units import Array, sg_from_plato

SG_PER_EXTRACT_G_L = 0.385e-3
SG_PER_ETHANOL_G_L = -0.18e-3
SG_PER_FERMENTED_G_L = SG_PER_EXTRACT_G_L - 0.484 * SG_PER_ETHANOL_G_L  # with Balling's yield of ethanol
DORMANCY_WIDTH_C = 1.8  # over which the yeast falls asleep
NO_PAUSE_H = -100.0  # so long before the main sugars end that the slow ones never wait


def fermentable_g_l(og_plato: float, attenuation: float) -> float:
    """Return the sugar that must ferment for a wort to reach this apparent attenuation."""
    return (sg_from_plato(og_plato) - sg_from_plato(og_plato * (1 - attenuation))) / SG_PER_FERMENTED_G_L


@dataclass(frozen=True)
class Wort:
    """One batch's wort and yeast, beyond its plant's parameters. `sway` is the size of a slow wobble in its pace."""

    og_plato: Values
    usual_c: Values
    vigour: Values = 1.0
    dormant_c: Values = -20.0
    dormant_share: Values = 1.0  # of the activity that its Q10 would give
    slow_g_l: Values = 0.0  # maltotriose, or what a second organism eats
    slow_per_h: Values = 0.02
    slow_fade: Values = 0.0  # Their rate falls as this power of the share that is left, which draws the tail out.
    slow_after_done_h: Values = NO_PAUSE_H  # positive for a second phase after a pause
    added_g_l: Values = 0.0
    added_at_fraction: Values = NEVER
    sway: Values = 0.0
    sway_period_h: Values = 48.0
    sway_phase: Values = 0.0

    @classmethod
    def draw(cls, rng: Generator, og_plato: float, usual_c: float, slow_g_l: float, slow_per_h: float) -> Self:
        return cls(
            og_plato=og_plato,
            usual_c=usual_c,
            vigour=scatter(rng, 0.18),
            dormant_c=min(usual_c, 22) - rng.uniform(5, 11),
            dormant_share=log_uniform(rng, 0.08, 0.9),
            slow_g_l=slow_g_l,
            slow_per_h=slow_per_h * scatter(rng, 0.5),
            slow_after_done_h=rng.uniform(5, 50) if chance(rng, 0.12) else NO_PAUSE_H,
            added_g_l=rng.uniform(4, 30),
            added_at_fraction=rng.uniform(0.4, 0.99) if chance(rng, 0.05) else NEVER,
            sway=log_uniform(rng, 0.01, 0.18),
            sway_period_h=log_uniform(rng, 20, 120),
            sway_phase=rng.uniform(0, 2 * np.pi),
        )

    def activity(self, temp_c: Array, at_h: float) -> Array:
        """Return the factor on the plant's own pace. Real yeast slows more steeply in the cold than a Q10 predicts."""
        awake = self.dormant_share + (1 - self.dormant_share) * sigmoid((temp_c - self.dormant_c) / DORMANCY_WIDTH_C)
        angle = 2 * np.pi * at_h / self.sway_period_h
        sway = np.sin(angle + self.sway_phase) + 0.5 * np.sin(2.3 * angle + 3 * self.sway_phase)
        return self.vigour * awake * np.exp(self.sway * sway)
