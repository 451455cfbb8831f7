"""The one limit alarm, with delay and deadband, that temperature, pH and a brand's band all go through."""

from typing import Literal, NamedTuple

import numpy as np

from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.series.grid import SLOT_H

LONGEST_GAP_H = 12.0  # A slow sensor's last two values count together if they are no further apart than this.

Side = Literal["above", "below", "inside", "near"]


class Recent(NamedTuple):
    """The values that must agree before an alarm changes, oldest first, and the batch hour of each."""

    hours: Array
    values: Array

    @property
    def latest(self) -> float:
        return float(self.values[-1])


class LimitAlarm(NamedTuple):
    """It is raised once a channel has been a deadband past a limit throughout a delay, and cleared once inside."""

    channel: int
    delay_h: float
    deadband: float

    def recent(self, obs: BatchObservation) -> Recent | None:
        """Return a person's latest value or a sensor's over the delay, or None if this slot adds nothing to go by."""
        series = obs.series
        if not np.isfinite(series.grid[-1, self.channel]):
            return None
        ages_h = series.ages_h(self.channel)
        count = 1
        if self.channel in obs.sensed:
            count = max(int((ages_h < self.delay_h).sum()), 2)
            if len(ages_h) < count or ages_h[count - 1] > LONGEST_GAP_H or ages_h[-1] < self.delay_h - SLOT_H:
                return None
        ages_h = ages_h[:count][::-1]
        return Recent(obs.hours - ages_h, series.values(self.channel, float(ages_h[0]) + SLOT_H))

    def side(self, recent: Recent, low: Array | float, high: Array | float) -> Side:
        """Return where the values lie. Where they are `near` a limit, the alarm stays as it is."""
        if (recent.values > high + self.deadband).all():
            return "above"
        if (recent.values < low - self.deadband).all():
            return "below"
        return "inside" if ((low <= recent.values) & (recent.values <= high)).all() else "near"
