"""The one limit alarm, with delay and deadband, that temperature, pH and a brand's band all go through."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.series.grid import SLOT_H

LONGEST_GAP_H = 12.0  # A slow sensor's last two values count together if they are no further apart than this.

Side = Literal["above", "below", "inside", "near"]


class Recent(NamedTuple):
    """The few values that must agree before an alarm changes, oldest first, and the batch hour of each."""

    hours: list[float]
    values: list[float]

    @property
    def latest(self) -> float:
        return self.values[-1]


class LimitAlarm(NamedTuple):
    """It is raised once a channel has been a deadband past a limit throughout a delay, and cleared once inside."""

    channel: int
    delay_h: float
    deadband: float

    def recent(self, obs: BatchObservation) -> Recent | None:
        """Return a person's latest value or a sensor's over the delay, or None if this slot adds nothing to go by."""
        series = obs.series
        if not series.has(self.channel):
            return None
        ages_h = series.ages_h(self.channel)
        count = 1
        if self.channel in obs.sensed:
            count = max(int(ages_h.searchsorted(self.delay_h)), 2)
            if len(ages_h) < count or ages_h[count - 1] > LONGEST_GAP_H or ages_h[-1] < self.delay_h - SLOT_H:
                return None
        hours = [series.hours - age_h for age_h in reversed(ages_h[:count].tolist())]
        return Recent(hours, series.all_values(self.channel)[-count:].tolist())

    def side(self, recent: Recent, limits: Iterable[tuple[float, float]]) -> Side:
        """Return where the values lie, each against its low and high limit. If `near`, the alarm stays as it is."""
        sides = {self._side(value, *pair) for value, pair in zip(recent.values, limits, strict=False)}
        return sides.pop() if len(sides) == 1 else "near"

    def _side(self, value: float, low: float, high: float) -> Side:
        if value > high + self.deadband:
            return "above"
        if value < low - self.deadband:
            return "below"
        return "inside" if low <= value <= high else "near"
