"""Stores every measurement of one batch, by instrument and field, in a bounded amount of memory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.errors import InputError
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.fusion import OVERLAP_SLOTS, Merged, merge
from fermtwin.twin.series.grid import CHANNELS, closing_hour, empty_grid, slot_of
from fermtwin.twin.series.instruments import MAX_OFFSET, Kind
from fermtwin.twin.series.track import MAX_PER_SLOT, SLOWEST_SENSOR_H, Track

KEPT_SLOTS = 2_000
FORGET_BY = 200  # slots at a time, since forgetting re-warms the network
MAX_SENSORS = 8  # in one tank
MAX_SENSORS_IN_ALL = 32
# These instruments have no sensor_id. No sensor_id can hold a control character, so their names cannot clash with one.
SAMPLES = "\tsamples"
ROUGH_SAMPLES = "\trefractometer"
UNNAMED = "\tsensor"
SUGARS = "\tsugar analyses"
BY_HAND: dict[str, Kind] = {SAMPLES: "sample", ROUGH_SAMPLES: "refractometer", SUGARS: "sugar"}


class Row(NamedTuple):
    """What one instrument measured at one hour of a batch."""

    hours: float
    instrument: str
    values: dict[str, float]


@dataclass
class History:
    """The tracks of one batch's sensors and samples. Its latest six weeks or so are whole, and the rest is thinned."""

    first_slot: int = 0
    tracks: dict[str, dict[str, Track]] = field(default_factory=dict)  # by instrument, then by field
    first_heard_h: dict[str, float] = field(default_factory=dict)  # by sensor. The earliest one leads the others
    arrived_h: float = 0.0  # when the batch came into its tank. A sensor that is silent since then stayed behind
    # What the forgotten slots have taught: each sensor's error in each field, or that it cannot be trusted.
    offsets: dict[str, dict[str, float]] = field(default_factory=dict)
    disagreement_plato: float | None = None
    forgotten_first_plato: float | None = None  # the batch's first gravity
    forgotten_first_h: float | None = None

    def add(self, instrument: str, hours: float, values: Mapping[str, float]) -> None:
        """Store what an instrument measured at a batch hour, or raise `InputError` if a limit forbids it."""
        slot = slot_of(hours)
        is_sensor = instrument not in BY_HAND
        if is_sensor and instrument not in self.tracks:
            self._check_room_for_a_sensor()
        tracks = self.tracks.setdefault(instrument, {})
        if any(tracks[name].is_full(hours) for name in values if name in tracks):
            raise InputError(f"too many readings: a sensor may send {MAX_PER_SLOT:,} in half an hour")
        if is_sensor and hours < self.first_heard_h.get(instrument, math.inf):
            self.first_heard_h[instrument] = hours
        if slot >= self.first_slot + KEPT_SLOTS + FORGET_BY:
            self._forget_before((slot - KEPT_SLOTS) // FORGET_BY * FORGET_BY)
        for name, value in values.items():
            if name not in tracks:
                tracks[name] = Track(self.first_slot)
            tracks[name].add(slot, hours, value)

    def strike(self, instruments: Iterable[str], from_h: float, to_h: float) -> bool:
        """Remove what some instruments measured between two hours. Return whether there was any."""
        found = False
        for instrument in [name for name in instruments if name in self.tracks]:
            tracks = self.tracks[instrument]
            for name, track in list(tracks.items()):
                found |= track.strike(from_h, to_h)
                if track.last_h is None:
                    del tracks[name]
            if not tracks:
                del self.tracks[instrument]
                self.first_heard_h.pop(instrument, None)
                self.offsets.pop(instrument, None)
        return found

    def rows(self, instruments: Iterable[str]) -> list[Row]:
        """Return all that is kept of some instruments, oldest first."""
        values: dict[tuple[float, str], dict[str, float]] = {}
        rows = []
        for instrument in instruments:
            for name, track in self.tracks[instrument].items():
                for hours, value in track.points():
                    row = values.get((hours, instrument))
                    if row is None or name in row:
                        row = values[hours, instrument] = {}
                        rows.append(Row(hours, instrument, row))
                    row[name] = value
        return sorted(rows, key=lambda row: row.hours)

    def counted_from(self, from_h: float) -> Self:
        """Return a new history of what was measured since an hour, with its hours counted from that one."""
        shifted = type(self)(arrived_h=math.inf)  # so that no sensor counts against a tank's limit again
        for hours, instrument, values in self.rows(self.tracks):
            if hours >= from_h:
                shifted.add(instrument, hours - from_h, values)
        shifted.arrived_h = max(self.arrived_h - from_h, 0) if self.arrived_h else 0
        if self.first_slot and shifted.first_slot and self.sensors():  # Their thinned slots could teach less.
            shifted.offsets = deepcopy(self.offsets)
            shifted.disagreement_plato = self.disagreement_plato
            if self.forgotten_first_h is not None and self.forgotten_first_h >= from_h:
                shifted.forgotten_first_plato = self.forgotten_first_plato
        return shifted

    @property
    def has_forgotten_too_much(self) -> bool:
        """Whether its start was forgotten to make room for measurements that have since been taken away."""
        return self.first_slot > 0 and slot_of(self.last_h() or 0) < self.first_slot + KEPT_SLOTS

    def sensors(self) -> list[str]:
        """Return the sensors in the order in which they began, whatever the order in which their readings came."""
        sensors = [name for name in self.tracks if name not in BY_HAND]
        if len(sensors) > 1:
            sensors.sort(key=lambda name: (self.first_heard_h.get(name, 0), name))
        return sensors

    def tracks_of(self, *names: str) -> Iterator[Track]:
        """Yield every instrument's track of these fields, or of all fields."""
        return (
            track for tracks in self.tracks.values() for name, track in tracks.items() if not names or name in names
        )

    def sensor_timings(self, *names: str) -> list[tuple[float, float]]:
        """Return the latest hour and the usual interval of each track of these fields that reports in this tank."""
        return [
            (track.last_h, track.every_h)
            for instrument, tracks in self.tracks.items()
            if instrument not in BY_HAND
            for name, track in tracks.items()
            if name in names and track.last_h is not None and track.every_h is not None
            if track.last_h > self.arrived_h
        ]

    def is_sensed(self, name: str, slot: int | None = None) -> bool:
        """Return whether a sensor measures this field, and not people who have taken over from one that stopped.

        With a `slot`, it says how that stood when the slot closed.
        """
        latest_h, sensed_h = 0.0, -math.inf
        for instrument, tracks in self.tracks.items():
            if track := tracks.get(name):
                last_h, every_h = (track.last_h, track.every_h) if slot is None else track.timing_at(slot)
                latest_h = max(latest_h, last_h or 0)
                if instrument not in BY_HAND and last_h is not None and every_h is not None:
                    sensed_h = max(sensed_h, last_h)
        return sensed_h + SLOWEST_SENSOR_H >= latest_h

    def last_h(self, *names: str) -> float | None:
        """Return the latest hour at which any of these fields, or any field at all, was measured."""
        latest_h = None
        for tracks in self.tracks.values():
            for name in names or tracks:
                track = tracks.get(name)
                if track and track.last_h is not None and (latest_h is None or track.last_h > latest_h):
                    latest_h = track.last_h
        return latest_h

    def merged(self, end_slot: int) -> Merged:
        """Clean the instruments' tracks, and merge them into one grid that stops before `end_slot`."""
        sensors = {sensor: self._grid(sensor, end_slot) for sensor in self.sensors()}
        by_hand = {kind: self._grid(name, end_slot) for name, kind in BY_HAND.items() if name in self.tracks}
        return merge(end_slot - self.first_slot, sensors, by_hand, self.disagreement_plato)

    def latest(self, names: Sequence[str], slots: int, end_slot: int) -> Array:
        """Return the last slots of some fields, uncleaned, each from the first instrument that measured it."""
        grid = np.full((slots, len(names)), np.nan)
        for column, name in enumerate(names):
            for track in self.tracks_of(name):
                np.copyto(grid[:, column], track.span(end_slot - slots, end_slot), where=np.isnan(grid[:, column]))
        return grid

    def _forget_before(self, slot: int) -> None:
        """Drop the oldest slots, and keep the corrections that their samples have made to the sensors."""
        if self.forgotten_first_plato is None:
            end_slot = max(slot_of(self.last_h() or 0), self.first_slot) + 1
            whole = CleanedSeries(self.merged(end_slot).grid, closing_hour(end_slot - 1), None, None)
            if whole.first_plato is not None:
                self.forgotten_first_plato, self.forgotten_first_h = whole.first_plato, whole.first_h
        merged = self.merged(slot)
        self.disagreement_plato = merged.disagreement_plato
        for sensor in self.sensors():
            errors = merged.grid - self._grid(sensor, slot)
            for channel in MAX_OFFSET:
                known = errors[np.isfinite(errors[:, channel]), channel][-OVERLAP_SLOTS:]
                error = float(np.median(known)) if len(known) else 0.0
                if error:
                    offsets = self.offsets.setdefault(sensor, {})
                    offsets[CHANNELS[channel]] = offsets.get(CHANNELS[channel], 0) + error
        self.first_slot = slot
        for track in self.tracks_of():
            track.forget_before(slot)

    def _check_room_for_a_sensor(self) -> None:
        sensors = self.sensors()
        last_heard_h = (max(track.last_h or 0 for track in self.tracks[name].values()) for name in sensors)
        if sum(hours >= self.arrived_h for hours in last_heard_h) >= MAX_SENSORS:
            raise InputError(f"too many sensors: a batch may have {MAX_SENSORS} in one tank")
        if len(sensors) >= MAX_SENSORS_IN_ALL:
            raise InputError(f"too many sensors: a batch may have {MAX_SENSORS_IN_ALL} in all its tanks")

    def _grid(self, instrument: str, end_slot: int) -> Array:
        """Return one instrument's grid, with the corrections that forgotten samples made to it."""
        grid, tracks = empty_grid(end_slot - self.first_slot), self.tracks[instrument]
        for channel, name in enumerate(CHANNELS):
            if name in tracks:
                medians = tracks[name].medians[: len(grid)]  # Every track begins at the history's first slot.
                grid[: len(medians), channel] = medians
        for name, offset in self.offsets.get(instrument, {}).items():
            grid[:, CHANNELS.index(name)] += offset
        return grid
