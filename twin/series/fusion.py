"""Merges a tank's instruments into one grid: it cleans each, removes its bias, and weighs it by its noise."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.series.grid import PLATO, SETPOINT, SLOT_H, TEMP, empty_grid, measured_slots
from fermtwin.twin.series.instruments import (
    MAX_OFFSET,
    NEAR_SLOTS,
    Instrument,
    Kind,
    comparisons,
    roughness,
    with_biases,
)
from fermtwin.twin.series.outliers import LONGEST_ABSENCE_H, WIDEST_WATER_PLATO, Mask, clean, frozen, in_water

OVERLAP_SLOTS = 24  # over which two sensors' difference is averaged
MAX_APART = {TEMP: 3.0, PLATO: 4.0}  # two sound sensors in one tank differ by less
COMPARED_SLOTS = round(30 / SLOT_H)  # so that a sensor which is a day late is still compared with the others
CONFLICT_WINDOW = 5  # the latest slots that both sensors measured
CONFLICT_SLOTS = 2  # of those, so that one stray value raises no conflict
IN_WATER_WINDOW = 10  # a float's latest slots
IN_WATER_SLOTS = 8  # of those, so that a rinse raises no alert
STEADY_PROBE_SLOTS = 2  # measured in the two hours up to a sample, for a probe to count as reporting
ROOM_C = (15.0, 25.0)  # A sample that waits to be measured comes to the room's temperature, which is in this range.
THERMOMETER_STANDS_SLOTS = round(48 / SLOT_H)  # for which a sample's temperature is compared with the probe's
QUIETER_BY = 3.0  # A later sensor leads once it is this many times quieter than an earlier one,
SHOWS_NOISE_SLOTS = 24  # over at least this many slots.
LEAST_NOISE_PLATO = 0.03  # All sensors that are quieter than this are alike.


@dataclass(frozen=True)
class Merged:
    """The merged grid, and the signs of sensor trouble that merging found."""

    grid: Array
    frozen: bool  # a gravity sensor's latest value is frozen
    disagreement_plato: float | None  # the latest sample less the sensor, where that is too much for an offset
    conflict: tuple[int, float, float] | None  # a channel, and two sensors' latest values, too far apart for one tank
    in_water: bool  # a float seems to lie in water or sanitiser
    instruments: tuple[Instrument, ...]  # of gravity. The sensors count as one, which has the name of their leader
    thermometer_conflict_c: tuple[float, float] | None  # the latest sample's and the probe's, if far apart


def merge(
    slots: int, sensors: Mapping[str, Array], by_hand: Mapping[Kind, Array], disagreement_plato: float | None
) -> Merged:
    """Merge the grids of a tank's instruments, which have `slots` rows.

    The sensors are in the order in which they began. `disagreement_plato` is that of a sample from before these grids.
    """
    any_frozen = any_in_water = False
    cleaned = {}
    for name, sensor in sensors.items():
        frozen_slots, water_slots = frozen(sensor), in_water(sensor)
        latest = measured_slots(sensor[:, PLATO])[-IN_WATER_WINDOW:]
        any_frozen |= len(latest) > 0 and bool(frozen_slots[latest[-1]])
        if np.count_nonzero(water_slots):
            any_in_water |= bool(water_slots[latest].sum() >= IN_WATER_SLOTS)
            water_slots = water_slots | _on_the_way_to_water(sensor, water_slots)
        cleaned[name] = clean(sensor, frozen_slots, water_slots)

    leader = _leader(cleaned)
    grid, conflict = cleaned.pop(leader) if cleaned else empty_grid(slots), None
    for other in cleaned.values():
        conflict = conflict or _conflict(grid, other)
        _fill_gaps(grid, other)

    of_gravity: tuple[Instrument, ...] = ()
    for channel, limit in MAX_OFFSET.items():
        instruments = [Instrument(leader.strip(), "sensor", channel, grid[:, channel].copy())]
        instruments += [Instrument(kind, kind, channel, values[:, channel]) for kind, values in by_hand.items()]
        instruments = [one for one in instruments if np.count_nonzero(np.isfinite(one.values))]
        compared = comparisons(instruments)
        if compared:
            instruments = with_biases(instruments, compared)
        if instruments:
            grid[:, channel] = _combined(instruments)
        if channel == PLATO:
            of_gravity = tuple(instruments)
            if with_sensor := [one for one in compared if instruments[one.first].kind == "sensor"]:
                latest_plato = -with_sensor[-1].difference
                disagreement_plato = latest_plato if abs(latest_plato) > limit else None
    thermometer_conflict_c = None
    if "sample" in by_hand:
        if sensors:
            thermometer_conflict_c = _thermometer_conflict_c(grid, by_hand["sample"])
        _fill_sampled_temperatures(grid, by_hand["sample"], list(sensors.values()))
    return Merged(grid, any_frozen, disagreement_plato, conflict, any_in_water, of_gravity, thermometer_conflict_c)


def _leader(sensors: Mapping[str, Array]) -> str:
    """Return the sensor whose values stand wherever it has any: the first, unless a later one is far quieter."""
    leader = next(iter(sensors), "")
    if len(sensors) > 1:
        noise_plato = {
            name: max(roughness(grid[:, PLATO]) or 0, LEAST_NOISE_PLATO)
            for name, grid in sensors.items()
            if np.isfinite(grid[:, PLATO]).sum() >= SHOWS_NOISE_SLOTS
        }
        for name, noise in noise_plato.items():
            if noise * QUIETER_BY < noise_plato.get(leader, 0):
                leader = name
    return leader


def _combined(instruments: list[Instrument]) -> Array:
    """Return each slot's value from all the instruments, less their biases.

    An instrument's latest bias is taken from its whole past, so that a correction does not look like an addition.
    """
    first = instruments[0]
    if len(instruments) == 1:
        return first.values
    sensed = first.values - first.bias if first.kind == "sensor" else np.full(len(first.values), np.nan)
    sampled = [one for one in instruments if one.kind != "sensor"]
    values = np.array([one.values - one.bias for one in sampled])
    weights = np.isfinite(values) / np.array([[one.noise**2] for one in sampled])
    # A sample that a sensor was near has already had its say, through that sensor's bias.
    is_near_sensor = np.convolve(np.isfinite(sensed), np.ones(2 * NEAR_SLOTS + 1))[NEAR_SLOTS:-NEAR_SLOTS] > 0
    alone = weights.any(axis=0) & ~is_near_sensor
    sensed[alone] = np.nansum(values * weights, axis=0)[alone] / weights.sum(axis=0)[alone]
    return sensed.round(6)


def _on_the_way_to_water(sensor: Array, water_slots: Mask) -> Mask:
    """Mark the hours before a float reached water in which it read far above the beer, as it does lying on its side.

    Only the water shows that this was no new wort, so unlike cleaning it changes the past, as a sample does.
    """
    lifted = np.zeros(len(sensor), dtype=bool)
    slots = np.flatnonzero(np.isfinite(sensor[:, PLATO]))
    is_water = water_slots[slots]
    for arrival in 1 + np.flatnonzero(is_water[1:] & ~is_water[:-1]):
        dry = slots[:arrival][~is_water[:arrival] & ~lifted[slots[:arrival]]]
        recent = dry[dry >= dry[-1] - 2 * LONGEST_ABSENCE_H / SLOT_H]
        values = sensor[recent, PLATO]
        last_in_beer = recent[values <= np.quantile(values, 0.25) + WIDEST_WATER_PLATO][-1]
        lifted[last_in_beer + 1 : slots[arrival]] = True
    return lifted


def _fill_sampled_temperatures(grid: Array, samples: Array, sensors: list[Array]) -> None:
    """Let a sample's temperature stand in where no probe is reporting steadily.

    It corrects no probe, since the jar may have warmed.
    """
    for slot in np.flatnonzero(np.isfinite(samples[:, TEMP]) & np.isnan(grid[:, TEMP])):
        recent = slice(max(slot - 2 * NEAR_SLOTS, 0), slot + 1)
        if all(np.isfinite(sensor[recent, TEMP]).sum() < STEADY_PROBE_SLOTS for sensor in sensors):
            grid[slot, TEMP] = samples[slot, TEMP]


def _thermometer_conflict_c(sensed: Array, samples: Array) -> tuple[float, float] | None:
    """Return the latest sample's temperature and the probe's, if the room cannot explain their difference."""
    slots = measured_slots(samples[:, TEMP])
    if not len(slots) or len(samples) - slots[-1] > THERMOMETER_STANDS_SLOTS:
        return None
    slot = int(slots[-1])
    near_c = sensed[max(slot - NEAR_SLOTS, 0) : slot + 1, TEMP]
    probed_c = near_c[np.isfinite(near_c)].tolist()
    if len(probed_c) < STEADY_PROBE_SLOTS:
        return None
    sample_c, explained_c = float(samples[slot, TEMP]), [*probed_c, *ROOM_C]
    if min(explained_c) - MAX_APART[TEMP] <= sample_c <= max(explained_c) + MAX_APART[TEMP]:
        return None
    return sample_c, probed_c[-1]


def _conflict(lead: Array, other: Array) -> tuple[int, float, float] | None:
    """Return a channel in which two sensors are too far apart, and their values, or None.

    Two slots apart make a conflict, and it lasts until the sensors have been close for two hours.
    """
    for channel, limit in MAX_APART.items():
        pairs = np.stack([lead[-COMPARED_SLOTS:, channel], other[-COMPARED_SLOTS:, channel]], axis=1)
        pairs = pairs[np.isfinite(pairs).all(axis=1)][-CONFLICT_WINDOW:]
        apart = np.ptp(pairs, axis=1) > limit
        if apart.sum() >= CONFLICT_SLOTS:
            first, second = pairs[apart][-1].tolist()
            return channel, first, second
    return None


def _fill_gaps(grid: Array, other: Array) -> None:
    """Fill the gaps of `grid`, in place, from another sensor, shifted by their mean difference when both last read."""
    for channel in range(grid.shape[1]):
        lead, values = grid[:, channel], other[:, channel]
        both = np.isfinite(lead) & np.isfinite(values) & (channel != SETPOINT)
        totals = np.concatenate([[0], np.cumsum((lead - values)[both])])
        count = np.cumsum(both)
        earlier = np.maximum(count - OVERLAP_SLOTS, 0)
        offset = (totals[count] - totals[earlier]) / np.maximum(count - earlier, 1)
        grid[:, channel] = np.where(np.isfinite(lead), lead, values + offset)
