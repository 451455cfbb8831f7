"""A batch's cleaned half-hour grid, and the robust levels that the alerts and the controller read from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.series.grid import PLATO, SLOT_H, closing_hour, measured_slots, slot_of
from fermtwin.twin.series.instruments import Instrument

LATEST_WINDOW_H = 2  # short enough to follow a fast ferment
LEVEL_WINDOW_H = 6  # long enough to outvote a float's bubbles and a sensor's settling
UNFERMENTED_PLATO = 0.5  # less than this is the instrument
GRAVITY_VALID_H = 48  # so that one missed morning sample does not leave a batch without a gravity


class _Measured(NamedTuple):
    """The slots in which one channel was measured, the latest first."""

    ages_h: Array
    values: Array
    latest_age_h: float
    latest: float | None  # the median of the last two hours of them


@dataclass(frozen=True)
class CleanedSeries:
    """One batch's measurements up to now, after outliers are removed and the instruments are merged.

    A `channel` is a column of the grid. Levels are medians, and None where nothing was measured.
    """

    grid: Array  # its last slot closes now
    hours: float
    stated_og_plato: float | None
    forgotten_first_plato: float | None  # in a batch so long that its start has left the grid
    enriched: Callable[[float], float] = float  # the original gravity, with what has been added since
    forgotten_first_h: float | None = None
    instruments: tuple[Instrument, ...] = ()  # of gravity
    yeast_h: float | None = None  # when yeast was first logged
    disagreement_plato: float | None = None  # the latest sample less the sensor, if that is too much for an offset
    _channels: dict[int, _Measured] = field(default_factory=dict, init=False, repr=False, compare=False)

    def values(self, channel: int, within_h: float, ago_h: float = 0) -> Array:
        """Return what was measured during the `within_h` hours that ended `ago_h` ago."""
        window = self._window(channel, within_h, ago_h)
        return window[np.isfinite(window)]

    def level(self, channel: int, within_h: float, ago_h: float = 0) -> float | None:
        """Return the median of the `within_h` hours that ended `ago_h` ago."""
        values = list(filter(math.isfinite, self._window(channel, within_h, ago_h).tolist()))
        return median(values) if values else None

    def has(self, channel: int) -> bool:
        """Return whether the last slot has a value."""
        return math.isfinite(self.grid[-1, channel])

    def slot_hours(self) -> Array:
        """Return the batch hour of each row of the grid."""
        return self.hours - SLOT_H * np.arange(len(self.grid))[::-1]

    def thinned(self, channel: int, most_points: int) -> tuple[list[float], list[float]]:
        """Return the hours and the values of a channel's measured slots, in few enough points to draw."""
        rows = measured_slots(self.grid[:, channel])
        if len(rows) > most_points:
            rows = rows[np.linspace(0, len(rows) - 1, most_points).astype(int)]
        return self.slot_hours()[rows].round(1).tolist(), self.grid[rows, channel].round(2).tolist()

    def ages_h(self, channel: int) -> Array:
        """Return how long ago each measured slot closed, the latest first."""
        return self._measured(channel).ages_h

    def all_values(self, channel: int) -> Array:
        """Return all that was measured, oldest first."""
        return self._measured(channel).values[::-1]

    def latest(self, channel: int, within_h: float) -> float | None:
        """Return the median of the last two hours in which the channel was measured, if that was recent enough."""
        measured = self._measured(channel)
        return measured.latest if measured.latest_age_h <= within_h else None

    def interpolated(self, channel: int, ago_h: float) -> float | None:
        """Return the value `ago_h` ago, interpolated between the measurements before and after."""
        ages_h, values, *_ = self._measured(channel)
        return float(np.interp(ago_h, ages_h, values)) if len(values) else None

    def at(self, channel: int, hours: float) -> float | None:
        """Return the median of the six hours up to a batch hour."""
        return self.level(channel, LEVEL_WINDOW_H, self._ago_h(hours))

    def before(self, channel: int, hours: float) -> float | None:
        """Return the latest value as it stood at a batch hour."""
        ages_h = self.ages_h(channel)
        earlier_h = ages_h[ages_h >= self._ago_h(hours)]
        return self.level(channel, LATEST_WINDOW_H, earlier_h[0]) if len(earlier_h) else None

    def after(self, channel: int, hours: float) -> float | None:
        """Return the first value since a batch hour or, with none, the latest."""
        values = self.values(channel, self._ago_h(hours))
        return float(values[0]) if len(values) else self.latest(channel, math.inf)

    def fell_to_h(self, plato: float) -> float:
        """Return the hour that best splits the gravities above a level from the others, whatever their noise."""
        ages_h, values, *_ = self._measured(PLATO)
        excess_above = np.where(values > plato, 1, -1).cumsum()  # over those below, counting back from the latest
        if not len(values) or excess_above[first_below := excess_above.argmin()] >= 0:
            return self.hours
        return self.hours - float(ages_h[first_below])

    def gravity_noise_plato(self) -> Array:
        """Return the noise of each slot's gravity: that of the quietest instrument that read it."""
        noise_plato = np.full(len(self.grid), np.inf)
        for one in self.instruments:
            noise_plato = np.minimum(noise_plato, np.where(np.isfinite(one.values), one.noise, np.inf))
        return noise_plato

    @property
    def is_sampled(self) -> np.ndarray:
        """Whether a person measured gravity in each slot."""
        sampled = np.zeros(len(self.grid), bool)
        for one in self.instruments:
            if one.kind != "sensor":
                sampled |= np.isfinite(one.values)
        return sampled

    def _window(self, channel: int, within_h: float, ago_h: float) -> Array:
        end = max(len(self.grid) - round(ago_h / SLOT_H), 0)
        return self.grid[max(end - round(within_h / SLOT_H), 0) : end, channel]

    def _measured(self, channel: int) -> _Measured:
        """Return a channel's values. The rules ask for them many times in each slot, so they are kept."""
        if channel not in self._channels:
            newest_first = self.grid[::-1, channel]
            rows = measured_slots(newest_first)
            latest_age_h = SLOT_H * int(rows[0]) if len(rows) else math.inf
            latest = self.level(channel, LATEST_WINDOW_H, latest_age_h) if len(rows) else None
            self._channels[channel] = _Measured(np.multiply(rows, SLOT_H), newest_first[rows], latest_age_h, latest)
        return self._channels[channel]

    def _ago_h(self, hours: float) -> float:
        return max(self.hours - closing_hour(slot_of(hours)), 0)

    @cached_property
    def plato(self) -> float | None:
        """The current gravity."""
        return self.latest(PLATO, within_h=GRAVITY_VALID_H)

    @cached_property
    def first_plato(self) -> float | None:
        """The gravity first seen: a median over six hours, before bubbles lift a float."""
        ages_h = self.ages_h(PLATO)
        if self.forgotten_first_plato is not None or not len(ages_h):
            return self.forgotten_first_plato
        return self.level(PLATO, LEVEL_WINDOW_H, max(float(ages_h[-1]) - LEVEL_WINDOW_H + SLOT_H, 0))

    @cached_property
    def og_plato(self) -> float | None:
        """The original gravity as stated, or else as first seen, with what has been added since."""
        pitched_plato = self.stated_og_plato or self.first_plato
        return None if pitched_plato is None else max(self.enriched(pitched_plato), self.soaked_plato or -math.inf)

    @cached_property
    def soaked_plato(self) -> float | None:
        """The gravity when its yeast went in, if nothing had fermented by then. Skins give up sugar as they soak."""
        if self.yeast_h is None or self.first_plato is None:
            return None
        plato = self.before(PLATO, self.yeast_h)
        return plato if plato is not None and plato > self.first_plato - UNFERMENTED_PLATO else None

    @cached_property
    def first_h(self) -> float:
        """The hour of the first gravity."""
        if self.forgotten_first_h is not None:
            return self.forgotten_first_h
        ages_h = self.ages_h(PLATO)
        return self.hours - float(ages_h[-1]) if len(ages_h) else self.hours
