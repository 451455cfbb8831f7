"""A batch's latest value of each quantity, with the time at which that very value was measured."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import CHANNELS, SETPOINT, SLOT_H, closing_hour, slot_of
from fermtwin.twin.series.outliers import PLAUSIBLE
from fermtwin.twin.series.track import Track

LATE_AFTER = timedelta(hours=2)  # An older value than this is marked as old wherever it is shown.


class Level(NamedTuple):
    """The latest value of one quantity, and when it was measured."""

    value: float
    time: datetime

    def is_late(self, now: datetime) -> bool:
        return now - self.time > LATE_AFTER


class LevelSource(NamedTuple):
    """Where a level is read: a half hour of the instrument that the twin goes by, and cleaning's correction to it."""

    channel: int
    track: Track
    slot: int
    median: float
    correction: float
    is_newest: bool  # Cleaning has dropped no later half hour.

    @property
    def noise(self) -> float:
        return math.inf if self.channel == SETPOINT else PLAUSIBLE[self.channel][0]  # A setpoint steps.

    def level(self, pitched: datetime) -> Level:
        """Return the latest reading that is no spike, corrected as its half hour was."""
        readings = _latest_readings(self.track, self.slot)
        latest = next(readings)
        plausible = (one for one in chain([latest], readings) if abs(one[1] - self.median) <= self.noise)
        hours, value = next(plausible, latest)
        return Level(value + self.correction, pitched + timedelta(hours=hours))

    def moved_on(self, newest_h: float) -> "LevelSource | None":
        """Return it at the half hour of the newest reading, or None if only cleaning can say whether that counts."""
        slot = slot_of(newest_h)
        if not self.is_newest or slot > self.slot + 1 or self.track.last_h != newest_h:
            return None
        median = _median(self.track, slot)
        if not abs(median - self.median) <= self.noise:
            return None
        return LevelSource(self.channel, self.track, slot, median, self.correction, is_newest=True)


def latest_levels(batch: BatchTwin, series: CleanedSeries) -> dict[str, Level]:
    """Return the latest reading of each quantity, from the last half hour that cleaning has kept."""
    return levels_from(level_sources(batch, series), batch)


def levels_from(sources: dict[str, LevelSource], batch: BatchTwin) -> dict[str, Level]:
    pitched = batch.started.time
    return {name: source.level(pitched) for name, source in sources.items()}


def level_sources(batch: BatchTwin, series: CleanedSeries) -> dict[str, LevelSource]:
    """Return the source of each quantity that cleaning has kept any of."""
    sources = {}
    for channel, name in enumerate(CHANNELS):
        ages_h = series.ages_h(channel)
        if not len(ages_h):
            continue
        slot = slot_of(series.hours - float(ages_h[0]) - SLOT_H / 2)
        tracks = [track for track in batch.history.tracks_of(name) if math.isfinite(_median(track, slot))]
        if not tracks:
            continue
        if channel == SETPOINT:  # It has no offset.
            track, correction = max(tracks, key=lambda one: next(_latest_readings(one, slot))), 0.0
        else:
            cleaned = float(series.values(channel, SLOT_H, ages_h[0])[0])
            track = min(tracks, key=lambda one: abs(_median(one, slot) - cleaned))
            correction = cleaned - _median(track, slot)
        is_newest = slot == slot_of(batch.history.last_h(name) or 0)
        sources[name] = LevelSource(channel, track, slot, _median(track, slot), correction, is_newest)
    return sources


def sources_after_readings(sources: dict[str, LevelSource], batch: BatchTwin) -> dict[str, LevelSource] | None:
    """Return the sources moved on to the newest readings, or None if the series must be cleaned again to find them."""
    moved = {}
    for name in CHANNELS:
        if (newest_h := batch.history.last_h(name)) is None:
            continue
        source = sources[name].moved_on(newest_h) if name in sources else None
        if source is None:
            return None
        moved[name] = source
    return moved


def _median(track: Track, slot: int) -> float:
    return float(track.medians[slot - track.first_slot]) if track.first_slot <= slot < track.end_slot else math.nan


def _latest_readings(track: Track, slot: int) -> Iterator[tuple[float, float]]:
    """Yield a half hour's hours and values, the latest first. Where they are no longer kept, their median stands in."""
    positions = track.positions_in(slot)
    for position in reversed(positions):
        yield track.hours[position], track.values[position]
    if not positions:
        yield closing_hour(slot) - SLOT_H / 2, _median(track, slot)
