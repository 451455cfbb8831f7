"""The one model of measurement: how each kind of instrument errs, and what comparing them says of their biases.

A reading is the true value, plus its instrument's bias, plus noise. A bias drifts as a random walk. Wherever two
instruments measured the same beer, their difference updates a Kalman filter over all the biases.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.series.grid import PH, PLATO, SLOT_H, measured_slots
from fermtwin.twin.series.track import SLOWEST_SENSOR_H

Kind = Literal["sensor", "sample", "refractometer", "sugar"]


class Errors(NamedTuple):
    """The standard deviations of one kind of instrument's errors."""

    noise: float
    bias: float  # before it has been compared with anything
    drift: float  # of that bias, over one day


# A sample defines the scale. A refractometer depends on a formula for alcohol, and a sugar analysis leaves out the
# extract that is no sugar. A sensor's noise is the least that it is taken to have, and is otherwise measured.
ERRORS: dict[tuple[Kind, int], Errors] = {
    ("sample", PLATO): Errors(0.1, 0.0, 0.0),
    ("refractometer", PLATO): Errors(0.2, 0.6, 0.15),
    ("sugar", PLATO): Errors(0.15, 1.0, 0.05),
    ("sensor", PLATO): Errors(0.05, 1.5, 0.4),
    ("sample", PH): Errors(0.02, 0.0, 0.0),
    ("sensor", PH): Errors(0.01, 0.3, 0.08),
}
MAX_OFFSET = {PLATO: 4.0, PH: 1.0}  # more than this is a typing error or a broken sensor, not a bias
NEAR_SLOTS = 2  # either side of a sample, in which a sensor is compared with it
COMPARED_WITHIN_H = 24.0  # Two instruments that people read are compared across at most this long.
UNKNOWN_PLATO_PER_DAY = 3.0  # how fast gravity may be falling, until two samples have shown it
LEAST_PLATO_PER_DAY = 0.2
RESOLUTIONS_PLATO = (1.0, 0.5, 0.25)  # of coarse hydrometers. Finer steps are lost in the noise
SHOWS_RESOLUTION = 5  # It takes this many values to show one.
ROUGHNESS_SLOTS = 96  # the latest of a sensor's values, from which its noise is measured


@dataclass(frozen=True)
class Instrument:
    """One instrument's values of one channel, and what is known of its errors."""

    name: str
    kind: Kind
    channel: int
    values: Array  # by slot, as it read them
    bias: float = 0.0
    bias_spread: float | None = None  # None until it has been compared with another

    @property
    def resolution(self) -> float:
        """The step in which it reads, or 0 if that is fine."""
        values = set(self.values[np.isfinite(self.values)].tolist())
        if self.channel != PLATO or len(values) < SHOWS_RESOLUTION:
            return 0.0
        return next((step for step in RESOLUTIONS_PLATO if not any(value % step for value in values)), 0.0)

    @cached_property
    def noise(self) -> float:
        """The standard deviation of one slot's value."""
        if self.kind == "sensor" and (measured := roughness(self.values)) is not None:
            return max(measured, ERRORS[self.kind, self.channel].noise)
        kind = "sample" if self.kind == "sensor" else self.kind  # What reports so seldom is read by a person.
        return math.hypot(ERRORS[kind, self.channel].noise, self.resolution / math.sqrt(12))


class Comparison(NamedTuple):
    """How much higher one instrument read than another, in one slot."""

    slot: int
    first: int  # positions among the instruments
    second: int
    difference: float
    variance: float


def roughness(values: Array) -> float | None:
    """Return the noise of a sensor's latest values, from their second differences, or None if they are far apart."""
    slots = measured_slots(values)[-ROUGHNESS_SLOTS:]
    latest = values[slots]
    changes = latest[1:] - latest[:-1]
    bends = (changes[1:] - changes[:-1])[slots[2:] - slots[:-2] <= 2 * SLOWEST_SENSOR_H / SLOT_H]
    return float(abs(bends).sum()) / len(bends) * math.sqrt(math.pi / 2 / 6) if len(bends) else None


def comparisons(instruments: Sequence[Instrument]) -> list[Comparison]:
    """Return every comparison between two of the instruments, oldest first. Only the first may be a sensor."""
    found = []
    for first, one in enumerate(instruments):
        for second, other in enumerate(instruments[first + 1 :], first + 1):
            noise_variance = one.noise**2 + other.noise**2
            pairs = _beside_sensor(one, other) if one.kind == "sensor" else _between_samples(one, other)
            found += [Comparison(slot, first, second, by, noise_variance + more) for slot, by, more in pairs]
    return sorted(found)


def with_biases(instruments: Sequence[Instrument], compared: Sequence[Comparison]) -> list[Instrument]:
    """Return the instruments with their biases as of the latest believable comparison."""
    errors = [ERRORS[one.kind, one.channel] for one in instruments]
    mean, covariance = np.zeros(len(errors)), np.diag([one.bias**2 for one in errors])
    drift_per_slot = np.diag([one.drift**2 for one in errors]) * SLOT_H / 24
    slot, positions = 0, set()
    for one in compared:
        if abs(one.difference) > MAX_OFFSET[instruments[0].channel]:
            continue
        covariance = covariance + drift_per_slot * (one.slot - slot)
        slot = one.slot
        positions |= {one.first, one.second}
        signs = np.zeros(len(errors))
        signs[[one.first, one.second]] = 1, -1
        surprise = one.difference - signs @ mean
        if instruments[one.first].kind == "sensor":  # A knock or foam moves a sensor's bias at once.
            covariance[one.first, one.first] += surprise**2
        shared = covariance @ signs
        gain = shared / (signs @ shared + one.variance)
        mean, covariance = mean + gain * surprise, covariance - np.outer(gain, shared)
    spreads = np.sqrt(np.maximum(np.diag(covariance), 0)).tolist()
    return [
        Instrument(one.name, one.kind, one.channel, one.values, float(mean[at]), spreads[at])
        if at in positions
        else one
        for at, one in enumerate(instruments)
    ]


def _beside_sensor(sensor: Instrument, sampled: Instrument) -> Iterator[tuple[int, float, float]]:
    """Yield the slot of each sample that the sensor read near to, how much higher it read, and no more variance."""
    for slot in np.flatnonzero(np.isfinite(sampled.values)).tolist():
        near = sensor.values[max(slot - NEAR_SLOTS, 0) : slot + NEAR_SLOTS + 1]
        if read := near[np.isfinite(near)].tolist():
            yield slot, median(read) - float(sampled.values[slot]), 0.0


def _between_samples(one: Instrument, other: Instrument) -> Iterator[tuple[int, float, float]]:
    """Yield each slot of `other` that is near one of `one`'s, how much higher `one` read, and the gap's variance."""
    slots = np.flatnonzero(np.isfinite(one.values))
    days, values = slots * SLOT_H / 24, one.values[slots]
    for slot in np.flatnonzero(np.isfinite(other.values)).tolist():
        day = slot * SLOT_H / 24
        gap_days = float(np.abs(days - day).min())
        if gap_days > COMPARED_WITHIN_H / 24:
            continue
        per_day = UNKNOWN_PLATO_PER_DAY
        if len(slots) > 1:
            after = int(np.clip(days.searchsorted(day), 1, len(slots) - 1))
            per_day = abs(values[after] - values[after - 1]) / (days[after] - days[after - 1])
        difference = float(np.interp(day, days, values) - other.values[slot])
        yield slot, difference, (max(per_day, LEAST_PLATO_PER_DAY) * gap_days) ** 2
