"""Stores one field from one instrument: its half-hour medians, its latest readings, and how often it reports."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from statistics import median

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.formats.serialization import Floats, Vector
from fermtwin.twin.series.grid import SLOT_H, closing_hour, slot_of

KEPT_READINGS = 400  # of which a late or struck one corrects its slot exactly
KEPT_WHILE_FILLING = 20_000  # while old readings fill a gap
MAX_PER_SLOT = 1_800
KEPT_INTERVALS = 15  # from which the usual one is found
MIN_INTERVALS = 3  # before there is a usual one
SLOWEST_SENSOR_H = 4.0  # what reports less often is taken for a person
ALWAYS_KEPT_SLOTS = 2  # before the one being filled, so that a fast sensor's late readings still count
OLDER_EVERY_H = 3.0  # Of the slots that have been forgotten, one value is kept for each span of this length.


@dataclass(slots=True)
class Track:
    """The values of one field from one instrument. Readings may come late, out of order, or twice."""

    first_slot: int
    medians: Vector = field(default_factory=lambda: np.empty(0))
    # The readings of the latest slots, oldest first. Packed, since they are most of a tank's memory.
    hours: Floats = field(default_factory=lambda: array("d"))
    values: Floats = field(default_factory=lambda: array("d"))
    last_h: float | None = None
    intervals_h: list[float] = field(default_factory=list)
    every_h: float | None = None  # the usual interval, if this is a sensor; None if it looks like a person
    # A thinned copy of the forgotten slots, for the batch's curves.
    older_hours: Floats = field(default_factory=lambda: array("d"))
    older_values: Floats = field(default_factory=lambda: array("d"))

    def is_full(self, hours: float) -> bool:
        """Return whether the slot of this hour already holds as many readings as it may."""
        return len(self.hours) >= MAX_PER_SLOT and len(self.positions_in(slot_of(hours))) >= MAX_PER_SLOT

    def add(self, slot: int, hours: float, value: float) -> None:
        """Store a reading and update its slot's median. A repeat is ignored."""
        if slot < self.first_slot:
            self._add_older(hours, value)
            return
        times = self.hours
        # Most readings are the newest, and join the slot of the one before.
        if times and slot * SLOT_H < times[-1] < hours and times[-1] == self.last_h:
            times.append(hours)
            self.values.append(value)
            start = bisect_right(times, slot * SLOT_H) if slot > 0 else 0
            self.medians[slot - self.first_slot] = median(self.values[start:])
            self._record_latest(hours)
            return
        kept = self.positions_in(slot)
        position = bisect_right(times, hours)
        if not kept and math.isfinite(self.span(slot, slot + 1)[0]):
            return  # The slot's readings are long gone, so this one cannot be told from a repeat.
        if value in self.values[bisect_left(times, hours, hi=position) : position]:
            return
        times.insert(position, hours)
        self.values.insert(position, value)
        self._update_median(slot, range(kept.start, kept.stop + 1))
        if self.last_h is None or hours > self.last_h:
            self._record_latest(hours)
        elif position >= len(times) - KEPT_INTERVALS:  # It splits one of the latest intervals in two.
            self._set_intervals([later - earlier for earlier, later in pairwise(times[-KEPT_INTERVALS - 1 :])])
        limit = KEPT_READINGS if hours == self.last_h else KEPT_WHILE_FILLING
        if not kept and len(times) > limit:
            self._drop_readings_before(min(slot_of(times[-limit - 1]) + 1, slot - ALWAYS_KEPT_SLOTS))

    def strike(self, from_h: float, to_h: float) -> bool:
        """Remove the readings between two hours, and return whether there were any.

        A slot whose readings are no longer kept goes whole.
        """
        older = slice(bisect_left(self.older_hours, from_h), bisect_right(self.older_hours, to_h))
        found = older.start < older.stop
        del self.older_hours[older], self.older_values[older]
        last_slot = slot_of(min(to_h, closing_hour(self.end_slot)))
        for slot in range(max(slot_of(from_h), self.first_slot), min(last_slot + 1, self.end_slot)):
            kept = self.positions_in(slot)
            start = bisect_left(self.hours, from_h, kept.start, kept.stop)
            stop = bisect_right(self.hours, to_h, kept.start, kept.stop)
            if np.isfinite(self.medians[slot - self.first_slot]) and (start < stop or not kept):
                del self.hours[start:stop], self.values[start:stop]
                self._update_median(slot, self.positions_in(slot))
                found = True
        if found:
            self._find_latest()
        return found

    def timing_at(self, slot: int) -> tuple[float | None, float | None]:
        """Return `last_h` and `every_h` as they were when a slot closed, to the half hour if that is in the past."""
        if self.last_h is None or self.last_h <= closing_hour(slot):
            return self.last_h, self.every_h
        rows = np.flatnonzero(np.isfinite(self.medians[: max(slot + 1 - self.first_slot, 0)]))[-KEPT_INTERVALS - 1 :]
        if not len(rows):
            return None, None
        return closing_hour(self.first_slot + int(rows[-1])), usual_interval_h((np.diff(rows) * SLOT_H).tolist())

    @property
    def end_slot(self) -> int:
        return self.first_slot + len(self.medians)

    def span(self, start: int, end: int) -> Array:
        """Return the medians from slot `start` up to slot `end`, with NaN where there is none."""
        values = np.full(end - start, np.nan)
        known = self.medians[max(start - self.first_slot, 0) : max(end - self.first_slot, 0)]
        offset = max(self.first_slot - start, 0)
        values[offset : offset + len(known)] = known
        return values

    def forget_before(self, slot: int) -> None:
        for hours, value in list(takewhile(lambda point: slot_of(point[0]) < slot, self._recent_points())):
            self._add_older(hours, value)
        self.medians = self.medians[slot - self.first_slot :]
        self.first_slot = slot
        self._drop_readings_before(slot)

    def points(self) -> Iterator[tuple[float, float]]:
        """Yield every known hour and value, oldest first: the readings, or their slot's median where they are gone."""
        yield from zip(self.older_hours, self.older_values, strict=True)
        yield from self._recent_points()

    def _recent_points(self) -> Iterator[tuple[float, float]]:
        for row in np.flatnonzero(np.isfinite(self.medians)).tolist():
            slot = self.first_slot + row
            readings = [(self.hours[position], self.values[position]) for position in self.positions_in(slot)]
            yield from readings or [(closing_hour(slot) - SLOT_H / 2, float(self.medians[row]))]

    def _add_older(self, hours: float, value: float) -> None:
        start = bisect_left(self.older_hours, hours // OLDER_EVERY_H * OLDER_EVERY_H)
        if start == len(self.older_hours) or self.older_hours[start] // OLDER_EVERY_H != hours // OLDER_EVERY_H:
            self.older_hours.insert(start, hours)
            self.older_values.insert(start, value)
        self.last_h = max(hours, self.last_h or 0)

    def _find_latest(self) -> None:
        """Work out the latest hour and the usual interval again, from the readings that are left."""
        if len(self.hours) > KEPT_INTERVALS:
            hours = list(self.hours[-KEPT_INTERVALS - 1 :])
        else:
            hours = [at_h for at_h, _ in self.points()][-KEPT_INTERVALS - 1 :]
        self.last_h = hours[-1] if hours else None
        self._set_intervals(np.diff(hours).tolist())

    def positions_in(self, slot: int) -> range:
        """Return where a slot's readings lie in `hours` and `values`."""
        start = bisect_right(self.hours, slot * SLOT_H) if slot > 0 else 0
        return range(start, bisect_right(self.hours, closing_hour(slot), start))

    def _drop_readings_before(self, slot: int) -> None:
        start = self.positions_in(slot).start
        del self.hours[:start], self.values[:start]

    def _update_median(self, slot: int, kept: range) -> None:
        if slot >= self.end_slot:
            self.medians = self.span(self.first_slot, slot + 1)
        self.medians[slot - self.first_slot] = median(self.values[kept.start : kept.stop]) if kept else np.nan

    def _record_latest(self, latest_h: float) -> None:
        before_h = self.last_h
        self.last_h = latest_h
        if before_h is not None:
            self.intervals_h.append(latest_h - before_h)
            del self.intervals_h[:-KEPT_INTERVALS]
            self.every_h = usual_interval_h(self.intervals_h)

    def _set_intervals(self, intervals_h: list[float]) -> None:
        self.intervals_h = intervals_h
        self.every_h = usual_interval_h(intervals_h)


def usual_interval_h(intervals_h: list[float]) -> float | None:
    """Return the upper quartile, since some sensors send in bursts, or None if that is not a sensor's pace."""
    if len(intervals_h) < MIN_INTERVALS:
        return None
    usual_h = sorted(intervals_h)[len(intervals_h) * 3 // 4]
    return usual_h if usual_h <= SLOWEST_SENSOR_H else None
