"""What is normal for a batch: by its recipe, else by what people have said of it and its brand, else by its style."""

import math
from dataclasses import dataclass

from fermtwin.twin.profiles.profile import LIKE_OG_SHARE, STARTED_PLATO, Profile
from fermtwin.twin.profiles.styles import Style, style_of
from fermtwin.twin.schema.events import BatchStarted
from fermtwin.twin.schema.lessons import Normal
from fermtwin.twin.schema.references import Reference

RECIPE_MARGIN_PERCENT = 6.0  # A batch may end this many points short of, or beyond, its recipe's attenuation.
STRONGEST_USUAL_BEER_PLATO = 19.0  # A stronger batch than this with no product may be a wine, and should reach 0 °P.
DRY_WINE_PLATO = -0.9  # A wine should end at or below this.
CIDER_PLATO_PER_PLATO = 0.18  # A weaker must has less alcohol to make it light, and ends this much higher for each °P.
CIDER_ENDS_AT_ZERO_PLATO = 15.0  # By that rule, a must of this original gravity ends at zero.
LEAST_START_FALL_PLATO = 0.3  # A batch that has little to fall in all must still fall by this, to have started.
SOUR_START_PH = 4.6  # A wort that goes in below this was meant to be sour, whatever its style is called.
BRAND_MARGIN_C = 2.0  # A style's limits are widened to this far beyond the temperatures that are normal for a brand.
BRAND_MARGIN_PH = 0.2  # Its limits of pH are widened to this far beyond the brand's.
BRAND_MARGIN_PLATO = 0.5  # A batch may end this far above a final gravity that was called normal.

_NO_PROFILE = Profile()


def batch_style(started: BatchStarted) -> Style:
    """Return a batch's row in the table of styles. Its recipe fills in what its own facts leave open."""
    recipe = started.recipe
    yeast_strain = started.yeast_strain or (recipe and recipe.yeast_strain)
    return style_of(started.style, started.product, yeast_strain, recipe and recipe.product)


@dataclass(frozen=True)
class Expectations:
    """The limits that the alert rules and the controller hold one batch to."""

    started: BatchStarted
    step_limits_c: tuple[float, float] | None = None  # of the step that its recipe has reached
    profile: Profile = _NO_PROFILE
    called_normal: Normal = _NO_PROFILE.called_normal  # by people, of this very batch

    @property
    def style(self) -> Style:
        return batch_style(self.started)

    @property
    def band(self) -> Reference | None:
        """The reference band that it was given, or else the one that the cellar has learnt for its brand."""
        return self.started.reference or self.profile.band

    @property
    def is_meant_dry(self) -> bool:
        """Whether it may be a wine that should ferment all its sugar."""
        recipe = self.started.recipe
        return self.style.may_be_wine and not (recipe and recipe.attenuation_percent)

    def is_uncooled(self, og_plato: float | None) -> bool:
        if self.started.recipe:
            return self.started.recipe.jacket == "none"
        return (og_plato or 1) <= self.style.uncooled_up_to_plato

    @property
    def limits_c(self) -> tuple[float, float]:
        """Its lowest and highest temperature while it ferments. Nothing widens a recipe's, which commands keep to."""
        if self.started.recipe:
            return self.step_limits_c or (self.started.recipe.min_c, self.started.recipe.max_c)
        normal = (self.profile.temp_c, self.profile.called_normal.temp_c, self.called_normal.temp_c)
        return _widened(self.style.limits_c, normal, BRAND_MARGIN_C)

    def limits_ph(self, start_ph: float) -> tuple[float, float]:
        """Return the lowest and the highest normal pH, for a wort or must that went in at `start_ph`."""
        low, high = self.style.limits_ph
        if start_ph < SOUR_START_PH:
            low = min(low, style_of("sour").limits_ph[0])
        normal = (self.profile.ph, self.profile.called_normal.ph, self.called_normal.ph)
        low, high = _widened((low, high), normal, BRAND_MARGIN_PH)
        if recipe := self.started.recipe:
            return recipe.min_ph or low, recipe.max_ph or high
        return low, high

    def highest_final_plato(self, og_plato: float) -> float:
        """Return the top of the batch's expected range. A batch that settles above it has stopped short."""
        recipe, band = self.started.recipe, self.band
        called_plato = _above(self.called_normal, og_plato)
        if recipe and recipe.attenuation_percent:
            return max(og_plato * (1 - (recipe.attenuation_percent - RECIPE_MARGIN_PERCENT) / 100), called_plato)
        usual_plato = self._style_final_plato(og_plato)
        if band and band.highest_final_plato is not None:
            is_that_wort = abs(og_plato - band.median[0]) <= LIKE_OG_SHARE * band.median[0]
            if is_that_wort or self.started.reference:
                usual_plato = band.highest_final_plato
        return max(usual_plato, called_plato, _above(self.profile.called_normal, og_plato))

    def lowest_final_plato(self, og_plato: float) -> float:
        """Return the lowest end that its recipe or its brand gives, or minus infinity if neither says."""
        shares = [self.profile.most_attenuation] if self.profile.most_attenuation else []
        if (recipe := self.started.recipe) and recipe.attenuation_percent:
            shares.append((recipe.attenuation_percent + RECIPE_MARGIN_PERCENT) / 100)
        return og_plato * (1 - max(shares)) if shares else -math.inf

    def started_after_plato(self, og_plato: float) -> float:
        """Return the fall of gravity that shows yeast at work."""
        whole_fall_plato = og_plato - self.highest_final_plato(og_plato)
        return min(STARTED_PLATO, max(LEAST_START_FALL_PLATO, whole_fall_plato))

    def style_at_finish(self, og_plato: float, plato: float) -> Style:
        """Return the style whose advice confirms a finish. An unknown strong batch at 0 °P or less gets wine's."""
        return style_of(None, "wine") if self._may_be_must(og_plato) and plato <= 0 else self.style

    def _may_be_must(self, og_plato: float) -> bool:
        return self.style.product is None and og_plato > STRONGEST_USUAL_BEER_PLATO

    def _style_final_plato(self, og_plato: float) -> float:
        if self.style.ends_dry:
            return max(DRY_WINE_PLATO, CIDER_PLATO_PER_PLATO * (CIDER_ENDS_AT_ZERO_PLATO - og_plato))
        if self._may_be_must(og_plato):
            return 0.0
        return og_plato * (1 - self.style.least_attenuation)


def _above(normal: Normal, og_plato: float) -> float:
    """Return the highest gravity that counts as the end which was called normal."""
    return -math.inf if normal.attenuation is None else og_plato * (1 - normal.attenuation) + BRAND_MARGIN_PLATO


def _widened(
    limits: tuple[float, float], ranges: tuple[tuple[float, float] | None, ...], margin: float
) -> tuple[float, float]:
    low, high = limits
    for lowest, highest in filter(None, ranges):
        low, high = min(low, round(lowest - margin, 2)), max(high, round(highest + margin, 2))
    return low, high
