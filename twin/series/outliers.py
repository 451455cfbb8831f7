"""Removes one sensor's spikes, its frozen values, and what it read out of the beer, from its grid.

Each verdict uses only that slot and earlier ones, so none is ever revised.
"""

from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.series.grid import PH, PLATO, SLOT_H, TEMP, measured_slots

Mask = NDArray[np.bool_]

# Per channel: the jump that noise can explain, and the fastest true fall and rise per hour.
PLAUSIBLE = {PLATO: (0.9, 1.0, 0.0), TEMP: (3.0, 5.0, 3.0), PH: (0.4, 0.1, 0.05)}
OUTLIER_WINDOW = 5  # earlier values that a new one is compared with
MIN_AGREEING = 2  # so the third value after a lasting step is accepted
MAX_COMPARED_AGE_H = 4.0  # an older value is no evidence against a new one

FROZEN_AFTER_H = 3.0
FROZEN_MISSED_PLATO = 1.0  # four steps of the coarsest hydrometer
# The fall before a freeze is measured over these slots, which must be enough and close enough together to show one.
TREND_SLOTS = 9
MIN_TREND_SLOTS = 6
MAX_TREND_SPAN_H = 12
# A sensor that was this noisy cannot repeat itself by chance. A smooth or coarse one can.
NOISY_JITTER_PLATO = 0.015  # the mean second difference
NOISY_TEMP_CHANGES = 2

WATER_PLATO = 0.8  # A float in water or sanitiser reads within this of zero.
WIDEST_WATER_PLATO = 2.0  # Once it is there, it has not left until it reads this, or half of the beer's gravity.
SUDDEN_FALL_PLATO = 0.5  # The beer must have been this far above any water's reading, besides the float's noise.
BEER_SLOTS = 96  # The beer's gravity and its rate of fall are taken from this many of the float's latest values.
SLOWEST_FLOAT_H = 3.0  # Values that are usually further apart than this were read by hand.
LONGEST_ABSENCE_H = 24.0  # After a longer gap, any fall may be real.
RATE_SPANS_H = (3.0, 12.0)
RATE_MARGIN = 2.0  # Gravity may have gone on falling this many times as fast as it did,
UNSEEN_PLATO_PER_H = 0.03  # and faster by this, since a coarse float hides a slow fall.
# A ferment may yet speed up until it is under this gravity, or under this share of its first.
SLOWING_PLATO = 6.0
SLOWING_SHARE = 0.5
MEDIAN_LAG_SLOTS = OUTLIER_WINDOW // 2  # A running median lags by half its window.
RETURN_SLOTS = 3  # It takes up to this many values of the beer to show that the float is back in it.


def clean(grid: Array, frozen_slots: Mask, water_slots: Mask | None = None) -> Array:
    """Return a copy of the grid with NaN for its spikes, and for the slots that `frozen` and `in_water` mark."""
    if water_slots is None:
        water_slots = in_water(grid)
    cleaned = grid.copy()
    for channel, limits in PLAUSIBLE.items():
        if len(spikes := _spikes(grid[:, channel], *limits)):
            cleaned[spikes, channel] = np.nan
    if len(unsound := (frozen_slots | water_slots).nonzero()[0]):
        cleaned[unsound, : PH + 1] = np.nan
    return cleaned


def _spikes(series: Array, noise: float, fall_per_h: float, rise_per_h: float) -> NDArray[np.intp]:
    """Return the slots that too few recent values agree with: a spike, a lift-out, or the start of a step."""
    slots = measured_slots(series)
    values = series[slots]
    [jumps] = (abs(values[1:] - values[:-1]) > noise / MIN_AGREEING).nonzero()
    if not len(jumps):
        return jumps
    # Any other value agrees with the two before it.
    doubted = (jumps[:, None] + np.arange(1, MIN_AGREEING + 1)).ravel()
    doubted = doubted[doubted < len(slots), None]
    earlier = doubted - np.arange(1, OUTLIER_WINDOW + 1)
    age_h = (slots[doubted] - slots.take(earlier, mode="clip")) * SLOT_H
    recent = (earlier >= 0) & (age_h <= MAX_COMPARED_AGE_H)
    change = values[doubted] - values.take(earlier, mode="clip")
    agrees = recent & (change >= -noise - fall_per_h * age_h) & (change <= noise + rise_per_h * age_h)
    return slots[doubted[agrees.sum(axis=1) < np.minimum(recent.sum(axis=1), MIN_AGREEING), 0]]


def frozen(grid: Array) -> Mask:
    """Mark the slots in which a noisy sensor repeats both gravity and temperature, although gravity was falling.

    A finished beer also reads the same for days, but it slows down first.
    """
    slots = measured_slots(grid[:, PLATO])
    plato, temp_c = grid[:, PLATO][slots], grid[:, TEMP][slots]
    temp_c[np.isnan(temp_c)] = 0
    # A run is a series of identical values.
    is_edge = np.ones(len(slots) + 1, dtype=bool)
    is_edge[1:-1] = (plato[1:] != plato[:-1]) | (temp_c[1:] != temp_c[:-1])
    [edges] = is_edge.nonzero()
    verdict = np.zeros(len(grid), dtype=bool)
    for run in (edges[1:] - edges[:-1] > FROZEN_AFTER_H / SLOT_H).nonzero()[0].tolist():
        start, end = edges[run : run + 2].tolist()
        before = slice(max(start - TREND_SLOTS, 0), start)  # The run's own first slot may be part live.
        fall_per_h = _fall_per_h(slots[before].tolist(), plato[before].tolist())
        if fall_per_h * int(slots[end - 1] - slots[start]) * SLOT_H <= FROZEN_MISSED_PLATO:
            continue
        jitter_plato = np.abs(np.diff(plato[before], 2)).mean()
        noisy = jitter_plato > NOISY_JITTER_PLATO or np.count_nonzero(np.diff(temp_c[before])) > NOISY_TEMP_CHANGES
        still_h = (slots[start:end] - slots[start]) * SLOT_H
        verdict[slots[start:end]] = noisy & (still_h >= FROZEN_AFTER_H) & (fall_per_h * still_h > FROZEN_MISSED_PLATO)
    return verdict


def _fall_per_h(slots: list[int], plato: list[float]) -> float:
    """Return how fast some gravities fell, or 0 if they are too few or too far apart to tell."""
    if len(slots) < MIN_TREND_SLOTS or (slots[-1] - slots[0]) * SLOT_H > MAX_TREND_SPAN_H:
        return 0.0
    # The slower half sets the rate, so that a beer which was finishing is not taken for a frozen sensor.
    middle = len(slots) // 2
    return min(
        (plato[0] - plato[middle]) / ((slots[middle] - slots[0]) * SLOT_H),
        (plato[middle] - plato[-1]) / ((slots[-1] - slots[middle]) * SLOT_H),
    )


def in_water(grid: Array) -> Mask:
    """Mark the slots in which a float lies in water or sanitiser, after a fall to about 0 °P that was too sudden.

    A wine also passes 0 °P, but at the rate at which it was falling.
    """
    verdict = np.zeros(len(grid), dtype=bool)
    if not np.count_nonzero(abs(grid[:, PLATO]) <= WATER_PLATO):
        return verdict
    slots = measured_slots(grid[:, PLATO])
    values = grid[slots, PLATO]
    like_water = np.abs(values) <= WATER_PLATO
    arrivals = 1 + np.flatnonzero(like_water[1:] & ~like_water[:-1])
    first_plato = median(values[:OUTLIER_WINDOW].tolist())
    is_beer = np.ones(len(slots), dtype=bool)
    judged_until = 0
    for arrival in arrivals.tolist():
        if arrival < judged_until:
            continue
        before = np.flatnonzero(is_beer[:arrival])[-BEER_SLOTS:]
        if len(before) < MIN_TREND_SLOTS:
            continue
        hours = slots[before].astype(float) * SLOT_H
        beer = _beer_gravity(values[before])
        if beer[-1] <= WATER_PLATO:  # It has truly come this far, which holds as long as those values are the latest.
            judged_until = arrival + BEER_SLOTS // 2
        elif _is_too_sudden(hours, values[before], beer, slots[arrival] * SLOT_H, first_plato):
            stay = _stay_in_water(values[arrival:], float(beer[-1]))
            judged_until = arrival + len(stay)
            is_beer[arrival:judged_until] = ~stay
    if is_beer.all():
        return verdict
    # The verdict holds for a slot in which only the temperature got through.
    for later in range(OUTLIER_WINDOW):
        following = slots[~is_beer] + later
        verdict[following[following < np.append(slots[1:], len(grid))[~is_beer]]] = True
    return verdict


def _beer_gravity(values: Array) -> Array:
    """Return the lowest steady gravity up to each value, which neither a spike nor hours spent lifted out can raise."""
    padded = np.concatenate([np.full(OUTLIER_WINDOW - 1, np.inf), values])
    return np.minimum.accumulate(np.median(sliding_window_view(padded, OUTLIER_WINDOW), axis=1))


def _is_too_sudden(hours: Array, values: Array, beer: Array, now_h: float, first_plato: float) -> bool:
    """Return whether the beer, which a float read as `values`, cannot have fallen to water's gravity by `now_h`."""
    step_h = np.median(np.diff(hours))
    noise_plato = np.median(np.abs(np.diff(values)))
    in_beer_h = hours[values <= beer[-1] + PLAUSIBLE[PLATO][0] + noise_plato]  # The others were higher, or lifted out.
    last_h = in_beer_h[-1 - MEDIAN_LAG_SLOTS]
    if step_h > SLOWEST_FLOAT_H or now_h - last_h > LONGEST_ABSENCE_H:
        return False
    if beer[-1] > max(SLOWING_PLATO, SLOWING_SHARE * first_plato):
        fall_per_h = PLAUSIBLE[PLATO][1]
    else:
        earlier = np.interp(last_h - np.array(RATE_SPANS_H), hours[:-MEDIAN_LAG_SLOTS], beer[MEDIAN_LAG_SLOTS:])
        falls = (earlier - beer[-1]) / RATE_SPANS_H
        fall_per_h = RATE_MARGIN * max(falls) + UNSEEN_PLATO_PER_H
    return bool(beer[-1] - fall_per_h * (now_h - last_h) > WATER_PLATO + SUDDEN_FALL_PLATO + noise_plato)


def _stay_in_water(values: Array, beer_plato: float) -> Mask:
    """Mark the values that are water's, from the first of them until the float is back in the beer."""
    is_water = np.abs(values) <= np.clip(beer_plato / 2, WATER_PLATO, WIDEST_WATER_PLATO)
    is_beer = ~is_water & (values > 0) & (values <= beer_plato + WIDEST_WATER_PLATO)
    evidence = 0
    for index, (water, beer) in enumerate(zip(is_water.tolist(), is_beer.tolist(), strict=True)):
        evidence = min(evidence + water - beer, RETURN_SLOTS)
        if not evidence:
            return is_water[:index]
    return is_water
