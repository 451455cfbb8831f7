"""A batch's gravities as the estimate weighs them: thinned, in thermal time, and each with its instrument's noise."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Self

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import pace_at
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO, SLOT_H, TEMP, slot_of

TIMED_WITHIN_DAYS = 0.025  # A time of day is right to about half an hour.
# A date alone leaves the pitch's hour unknown within the working day. Samples are taken on a daily round.
PITCH_DATED_WITHIN_DAYS, SAMPLE_DATED_WITHIN_DAYS = 0.2, 0.06
SHORTEST_BLOCK_H = 6.0  # A sensor's gravities are taken as medians over at least this long.
MOST_GRAVITIES = 20  # Blocks grow longer with their age, so that there are about this many.
LATEST_TEMP_SLOTS = 4
LEAST_SWEETENING_PLATO = 0.5  # An addition that raises gravity by this much sets a batch going again.
SLOWED_WITHIN_PLATO = 0.5  # Before it, the batch had slowed while its gravity was this near to the last one.


@dataclass(frozen=True)
class Gravities:
    """A batch's gravities so far, as if every addition had been in its wort from the start."""

    days: Array  # from the pitch
    thermal_days: Array
    plato: Array
    noise_plato: Array
    by_hand: bool
    has_only_dates: bool
    og_plato: float  # as stated, or else as first seen
    is_og_stated: bool
    now_days: float
    now_thermal_days: float
    temp_c: float  # the latest, or else the usual one

    @classmethod
    def of(cls, record: BatchRecord, series: CleanedSeries) -> Self:
        """Gather them from a series that has a gravity."""
        assert series.og_plato is not None
        hours = series.slot_hours()
        temp_c = _temperatures(hours, series.grid[:, TEMP], Expectations(record.started))
        has_gravity = np.isfinite(series.grid[:, PLATO])
        pace, soaked_h = pace_at(temp_c), 0.0
        if series.soaked_plato is not None and series.yeast_h:  # Its ferment began with its yeast.
            soaked_h = float(hours[has_gravity & (hours <= series.yeast_h + SLOT_H)][-1])
            pace[hours <= series.yeast_h] = 0
            has_gravity &= hours >= soaked_h
        for from_h, to_h in _waits_for_sugar(record, series, hours):
            is_waiting = (hours > from_h) & (hours <= to_h)
            pace[is_waiting] = 0
            has_gravity &= ~is_waiting
        thermal_days = (pace.cumsum() * SLOT_H + pace[0] * (hours[0] - SLOT_H)) / 24  # The grid may begin late.
        at_h, plato = hours[has_gravity], series.grid[has_gravity, PLATO]
        by_hand = not record.history.is_sensed("plato", slot_of(series.hours))
        has_only_dates = by_hand and bool(((at_h % 24 == 0) | (at_h == SLOT_H)).all())
        if len(record.course.balances) > 1 and (pitched_plato := series.stated_og_plato or series.first_plato):
            then_plato = [record.course.balance_at(one_h).enriched(pitched_plato) for one_h in at_h.tolist()]
            plato = plato + series.enriched(pitched_plato) - np.array(then_plato)
        at_h, plato, noise_plato = block_medians(at_h, plato, series.gravity_noise_plato()[has_gravity])
        return cls(
            days=at_h / 24,
            thermal_days=np.interp(at_h, hours, thermal_days),
            plato=plato,
            noise_plato=noise_plato,
            by_hand=by_hand,
            has_only_dates=has_only_dates,
            og_plato=series.og_plato,
            is_og_stated=series.stated_og_plato is not None or soaked_h > 0,
            now_days=series.hours / 24,
            now_thermal_days=float(thermal_days[-1]),
            temp_c=median(temp_c[-LATEST_TEMP_SLOTS:].tolist()),
        )

    @property
    def timing_days(self) -> float:
        """How far each gravity's time may be out."""
        return SAMPLE_DATED_WITHIN_DAYS if self.has_only_dates else TIMED_WITHIN_DAYS

    @property
    def pitch_timing_days(self) -> float:
        return PITCH_DATED_WITHIN_DAYS if self.has_only_dates else TIMED_WITHIN_DAYS


def _waits_for_sugar(record: BatchRecord, series: CleanedSeries, hours: Array) -> Iterator[tuple[float, float]]:
    """Yield the spans in which a batch was running out of sugar before more was added, which its curve leaves out.

    Had the sugar been in its wort from the start, it would not have slowed there.
    """
    plato, pitched_plato = series.grid[:, PLATO], series.stated_og_plato or series.first_plato or 0
    for (_, before), (added_h, after) in pairwise(record.course.balances):
        rise_plato = after.enriched(pitched_plato) - before.enriched(pitched_plato)
        earlier = np.flatnonzero(np.isfinite(plato) & (hours < added_h))
        if rise_plato < LEAST_SWEETENING_PLATO or not len(earlier) or added_h > series.hours:
            continue
        falling = earlier[plato[earlier] > plato[earlier[-1]] + SLOWED_WITHIN_PLATO]
        if not len(falling):
            continue
        slowed = earlier[earlier > falling[-1]]
        if len(slowed) > 1:
            yield float(hours[slowed[0]]) - SLOT_H, added_h - SLOT_H


def _temperatures(hours: Array, temp_c: Array, expected: Expectations) -> Array:
    """Return each slot's temperature. With none measured, the recipe's or the usual one stands."""
    measured = np.isfinite(temp_c)
    if measured.any():
        return np.interp(hours, hours[measured], temp_c[measured])
    recipe = expected.started.recipe
    return np.full(len(hours), recipe.temp_c if recipe else expected.style.usual_c)


def block_medians(hours: Array, *columns: Array) -> Array:
    """Return the medians of blocks of time that count back from the latest gravity. Few samples share a block."""
    span_h = hours[-1] - hours[0]
    edges_h = np.arange(MOST_GRAVITIES + 1) * SHORTEST_BLOCK_H
    if span_h > edges_h[-1]:
        edges_h = edges_h + (span_h - edges_h[-1]) * (np.arange(MOST_GRAVITIES + 1) / MOST_GRAVITIES) ** 2
    blocks = np.searchsorted(edges_h[1:], hours[-1] - hours + SLOT_H / 2)
    later_starts = 1 + (blocks[1:] != blocks[:-1]).nonzero()[0]
    spans = list(pairwise([0, *later_starts.tolist(), len(hours)]))
    lists = [column.tolist() for column in (hours, *columns)]
    return np.array([[median(values[start:end]) for start, end in spans] for values in lists])
