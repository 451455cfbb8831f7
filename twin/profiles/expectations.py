"""What is normal for a batch: its limits and its final gravity, from its recipe, else its brand, else its style."""

from dataclasses import dataclass, field
from functools import cached_property

from fermtwin.twin.profiles.profile import Profile
from fermtwin.twin.profiles.styles import Family, family_of, product_of
from fermtwin.twin.schema.events import BatchStarted
from fermtwin.twin.schema.references import Reference

RECIPE_MARGIN_PERCENT = 6.0  # A batch may end this many points short of its recipe's attenuation.
BEER_LEFT_SHARE = 0.36  # A beer should end with no more than this share of its original gravity.
ALCOHOL_FREE_LEFT_SHARE = 0.93  # An alcohol-free beer should end with no more than this share.
DRY_LEFT_SHARE = 0.1  # A mead or a wash should end with no more than this share.
STRONGEST_USUAL_BEER_PLATO = 19.0  # So should a stronger batch than this with no product, since it may be a wine.
DRY_WINE_PLATO = -0.9  # A wine should end at or below this.
CIDER_PLATO_PER_PLATO = 0.18  # A weaker must has less alcohol to make it light, and ends this much higher for each °P.
CIDER_ENDS_AT_ZERO_PLATO = 15.0  # By that rule, a must of this original gravity ends at zero.
MOST_START_FALL_PLATO = 1.0  # A fall of this shows yeast at work.
LEAST_START_FALL_PLATO = 0.3  # A batch that has less than that to fall in all must still fall by this.
SOUR_START_PH = 4.6  # A wort that goes in below this was meant to be sour, whatever its style is called.

# The default limits are wide, by family or else by product.
_LIMITS_C: dict[Family | str | None, tuple[float, float]] = {
    "ale": (11, 29),
    "ipa": (11, 27),
    "lager": (5, 23),
    "kettle-sour": (11, 46),
    "mixed-culture": (10, 35),
    "white-wine": (8, 24),
    "red-wine": (12, 33),
    "wine": (8, 33),
    "wash": (12, 35),
    None: (7, 30),
}
_LIMITS_PH: dict[Family | str | None, tuple[float, float]] = {
    "kettle-sour": (2.9, 6.2),
    "mixed-culture": (2.9, 6.2),
    "white-wine": (2.7, 4.0),
    "red-wine": (2.9, 4.2),
    "mead": (2.7, 5.5),
    "seltzer": (2.6, 8.0),
    "wine": (2.7, 4.2),
    "wash": (3.2, 6.2),
    None: (3.5, 6.2),
}
# A batch is sluggish if its pace would need this many more days to reach its expected range.
_MAX_DAYS_TO_FINISH: dict[Family | str | None, float] = {
    "lager": 21,
    "mixed-culture": 60,
    "white-wine": 35,
    "mead": 60,
    "wine": 35,
    "wash": 5,
    None: 12,
}


@dataclass(frozen=True)
class Expectations:
    """The limits that the alert rules and the controller hold one batch to."""

    started: BatchStarted
    step_limits_c: tuple[float, float] | None = None  # of the step that its recipe has reached
    profile: Profile = field(default_factory=Profile)

    @property
    def band(self) -> Reference | None:
        """The reference band that it was given, or else the one that the cellar has learnt for its brand."""
        return self.started.reference or self.profile.band

    @cached_property
    def family(self) -> Family | None:
        return family_of(self.started.style, self.started.product)

    @property
    def product(self) -> str | None:
        if self.family is None:
            return self.started.product
        return product_of(self.family)

    @property
    def is_meant_dry(self) -> bool:
        """Whether it may be a wine that should ferment all its sugar."""
        recipe = self.started.recipe
        return self.product in ("wine", None) and self.family != "mead" and not (recipe and recipe.attenuation_percent)

    @property
    def is_uncooled(self) -> bool:
        if self.started.recipe:
            return self.started.recipe.jacket == "none"
        return self.product == "wash"

    @property
    def limits_c(self) -> tuple[float, float]:
        if self.started.recipe:
            return self.step_limits_c or (self.started.recipe.min_c, self.started.recipe.max_c)
        return _LIMITS_C.get(self.family or self.product, _LIMITS_C[None])

    @property
    def max_days_to_finish(self) -> float:
        if self.family is not None and self.family in _MAX_DAYS_TO_FINISH:
            return _MAX_DAYS_TO_FINISH[self.family]
        return _MAX_DAYS_TO_FINISH.get(self.product, _MAX_DAYS_TO_FINISH[None])

    def limits_ph(self, start_ph: float) -> tuple[float, float]:
        """Return the lowest and the highest normal pH, for a wort or must that went in at `start_ph`."""
        usual = _LIMITS_PH["kettle-sour" if start_ph < SOUR_START_PH else None]
        low, high = _LIMITS_PH.get(self.family or self.product or "", usual)
        if recipe := self.started.recipe:
            return recipe.min_ph or low, recipe.max_ph or high
        return low, high

    def highest_final_plato(self, og_plato: float) -> float:
        """Return the top of the batch's expected range. A batch that settles above it has stopped short."""
        recipe, reference = self.started.recipe, self.band
        if recipe and recipe.attenuation_percent:
            return og_plato * (1 - (recipe.attenuation_percent - RECIPE_MARGIN_PERCENT) / 100)
        if reference and reference.highest_final_plato is not None:
            return reference.highest_final_plato
        if self.family == "alcohol-free":
            return og_plato * ALCOHOL_FREE_LEFT_SHARE
        if self.product == "wine" and self.family != "mead":
            return max(DRY_WINE_PLATO, CIDER_PLATO_PER_PLATO * (CIDER_ENDS_AT_ZERO_PLATO - og_plato))
        if self.product in ("wine", "wash") or (self.product is None and og_plato > STRONGEST_USUAL_BEER_PLATO):
            return og_plato * DRY_LEFT_SHARE
        return og_plato * BEER_LEFT_SHARE

    def started_after_plato(self, og_plato: float) -> float:
        """Return the fall of gravity that shows yeast at work."""
        whole_fall_plato = og_plato - self.highest_final_plato(og_plato)
        return min(MOST_START_FALL_PLATO, max(LEAST_START_FALL_PLATO, whole_fall_plato))
