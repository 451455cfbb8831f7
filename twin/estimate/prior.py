"""Draws the curves that a batch might follow, before its own gravities are seen."""

from functools import cache, lru_cache

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import ATTENUATION, LOG_FALL_DAYS, LOG_LAG_DAYS, LOG_REACH, bounded
from fermtwin.twin.estimate.draws import choose, draws
from fermtwin.twin.estimate.fitting import fit_curve
from fermtwin.twin.estimate.gravities import Gravities
from fermtwin.twin.estimate.usual_curves import PER_LOG_OG, kinds_of, usual_curve
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.profiles.memory import SAME_BRAND, Relatives
from fermtwin.twin.schema.ranges import OG_RANGE

# Student's t has long tails, so its scale is this share of a kind's spread. A sensor soon tells the curves apart, so it
# loses little by a wider draw, and finds more curves near an unusual batch.
SPREAD_SHARE_BY_HAND, SPREAD_SHARE_BY_SENSOR = 0.62, 0.9
SIBLING_SPREADS = np.array([0.15, 0.18, 0.2, 0.4, 0.08, 0.02])  # How a curve differs from an earlier batch's.
SIBLING_SPREAD_BATCHES = 3  # That guess counts as this many batches, beside the scatter that the cellar has shown,
SCATTER_SHARE = 0.6  # of which each curve is given this share,
SHRINKAGE = 0.2  # after it has been drawn this far towards their mean, as in Liu and West's kernel (2001).
OTHER_OG_SHARE = 0.5  # An original gravity that differs by this share leaves an earlier batch a quarter of its weight.
STOPS_SHORT_SHARE = 0.03  # This share of the curves stops anywhere short of its end.


def draw_prior(expected: Expectations, seen: Gravities, relatives: Relatives) -> Array:
    """Return curves around those of the earlier batches and the usual ones, each as often as its weight says."""
    og_plato = max(seen.og_plato, OG_RANGE[0])
    kinds = kinds_of(expected, og_plato)
    usual, usual_spreads = zip(*(usual_curve(kind, expected, og_plato) for kind in kinds), strict=True)
    earlier, weights = _earlier_curves(expected, seen, relatives, og_plato)
    spread_share = SPREAD_SHARE_BY_HAND if seen.by_hand else SPREAD_SHARE_BY_SENSOR
    middles, spreads = np.array(usual), spread_share * np.array(usual_spreads)
    if len(weights):
        shares = weights / weights.sum()
        count, mean = 1 / (shares @ shares), shares @ earlier
        scatter = SCATTER_SHARE**2 * shares @ (earlier - mean) ** 2
        variance = (SIBLING_SPREAD_BATCHES * SIBLING_SPREADS**2 + count * scatter) / (SIBLING_SPREAD_BATCHES + count)
        middles = np.concatenate([earlier + SHRINKAGE * (mean - earlier), middles])
        spreads = np.concatenate([np.sqrt(variance)[None].repeat(len(earlier), axis=0), spreads])
    chosen = choose(np.concatenate([weights, list(kinds.values())]), draws().source)
    # Each parameter's values lie together in memory, which is what the filters read.
    curves = (middles.T.take(chosen, axis=1) + spreads.T.take(chosen, axis=1) * draws().curves).T
    _stop_some_short(curves)
    return bounded(curves)


def _earlier_curves(
    expected: Expectations, seen: Gravities, relatives: Relatives, og_plato: float
) -> tuple[Array, Array]:
    """Return the earlier curves, scaled to an original gravity, and their weights."""
    curves, their_plato, weights = relatives.curves(kinds_of(expected, og_plato))
    band = expected.started.reference
    if band and not relatives.of_brand and band.median[0] >= OG_RANGE[0]:
        # A band has no temperatures, so its batches are taken to have had this one's.
        curve = _curve_of_band(tuple(band.hours), tuple(band.median)).copy()
        curve[[LOG_FALL_DAYS, LOG_LAG_DAYS]] += np.log(max(seen.now_thermal_days / seen.now_days, 0.1))
        curves, their_plato = np.vstack([curves, curve]), np.append(their_plato, band.median[0])
        weights = np.append(weights, SAME_BRAND)
    weights = weights / (1 + ((their_plato - og_plato) / (OTHER_OG_SHARE * og_plato)) ** 2) ** 2
    curves = curves + PER_LOG_OG * np.log(og_plato / their_plato)[:, None]
    recipe = expected.started.recipe
    if len(weights) and recipe and recipe.attenuation_percent and not relatives.of_brand:
        curves[:, ATTENUATION] = recipe.attenuation_percent / 100  # The recipe knows more than other brands do.
    return curves, weights


@lru_cache(maxsize=256)
def _curve_of_band(hours: tuple[float, ...], plato: tuple[float, ...]) -> Array:
    days, count = np.array(hours) / 24, len(hours)
    seen = Gravities(days, days, np.array(plato), np.zeros(count), True, False, plato[0], True, days[-1], days[-1], 20)
    usual = np.array([0.3, 0, -1.6, 0.9, 0.2, 1 - min(plato) / plato[0]])
    return fit_curve(seen, plato[0], usual, np.array([1, 1, 0.4, 0.8, 0.2, 0.03]))


def _stop_some_short(curves: Array) -> None:
    """Make a few of the curves, in place, fall as the others do and then stop: some abruptly, and some by fading."""
    stopping, reached = _stops()
    curves[stopping, ATTENUATION] *= reached
    curves[stopping, LOG_FALL_DAYS] += np.log(reached)
    curves[stopping[::2], LOG_REACH] += 0.7


@cache
def _stops() -> tuple[np.ndarray, Array]:
    """Return the paths that stop short, and the share of its fall that each makes."""
    stopping = np.flatnonzero(draws().stop < STOPS_SHORT_SHARE)
    return stopping, np.linspace(0.1, 0.95, len(stopping))
