"""`Trend`, a batch's gravity in a few points, for the views that show a whole cellar at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PLATO

_MEASURED_POINTS = 16
_AHEAD_H = np.array([0.0, 12, 24, 48, 72, 120, 168])
_DAY_LEVEL_H = 3.0  # Each gravity of these last hours is compared with a day before, and the median fall is shown.


@dataclass(frozen=True)
class Trend:
    """Where gravity has been, and where it is going. Hours count from the pitch."""

    measured: list[tuple[float, float]]  # hours, and °P
    expected: list[tuple[float, float, float, float]]  # hours, and the 5th, 50th and 95th percentiles of a measurement
    fermented_share: float | None  # of the fall from the original to the expected final gravity
    day_fall_plato: float | None  # in the 24 hours up to the latest gravity

    @classmethod
    def of(cls, batch: BatchTwin, series: CleanedSeries) -> Self | None:
        """Return a batch's trend, or None until it has a gravity."""
        rows = np.flatnonzero(np.isfinite(series.grid[:, PLATO]))
        if not len(rows):
            return None
        hours, plato = series.slot_hours()[rows], series.grid[rows, PLATO]
        measured = list(zip(*series.thinned(PLATO, _MEASURED_POINTS), strict=True))
        expected = []
        if batch.estimate:
            at_h = hours[-1] + _AHEAD_H
            expected = [
                tuple(row) for row in np.column_stack([at_h, batch.estimate.measured_at(at_h)]).round(2).tolist()
            ]
        return cls(measured, expected, _fermented_share(batch, series, float(plato[-1])), _day_fall_plato(hours, plato))

    def expected_at(self, hours: float) -> tuple[float, float, float] | None:
        """Return the percentiles of what a sample would show at a batch hour, unless that is too far ahead."""
        if not self.expected or hours > self.expected[-1][0]:
            return None
        at_h, *lines = np.array(self.expected).T
        low, median, high = (float(np.interp(hours, at_h, line)) for line in lines)
        return low, median, high


def _fermented_share(batch: BatchTwin, series: CleanedSeries, plato: float) -> float | None:
    """Return the share by the forecast's final gravity. A batch that is stopping short would look done, so has none."""
    forecast, og_plato = batch.forecast, series.og_plato
    if not (forecast and forecast.final_plato and forecast.finish_hours and og_plato):
        return None
    fall_plato = og_plato - forecast.final_plato.median
    return round(min(max((og_plato - plato) / fall_plato, 0), 1), 2) if fall_plato > 0 else None


def _day_fall_plato(hours: np.ndarray, plato: np.ndarray) -> float | None:
    if hours[-1] - hours[0] < 18:  # Two morning samples are seldom a whole day apart.
        return None
    latest = hours > hours[-1] - _DAY_LEVEL_H
    before_h = np.maximum(hours[latest] - 24, hours[0])
    falls_plato = 24 * (np.interp(before_h, hours, plato) - plato[latest]) / (hours[latest] - before_h)
    return round(float(np.median(falls_plato)), 2)
