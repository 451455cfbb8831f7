"""`Estimate`, what the twin makes of a batch at one moment. Forecasts, alerts and the controller all read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.draws import PATHS
from fermtwin.twin.estimate.gravities import Gravities
from fermtwin.twin.estimate.pace import lagging_probability
from fermtwin.twin.estimate.paths import OUTLOOK_DAYS, Foresight, Futures, Paths
from fermtwin.twin.estimate.prior import draw_prior
from fermtwin.twin.formats.serialization import Vector
from fermtwin.twin.profiles.expectations import Expectations
from fermtwin.twin.profiles.memory import CellarMemory, Relatives
from fermtwin.twin.profiles.scores import Widening
from fermtwin.twin.profiles.stays import usual_stay_h
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.outputs import Interval, PlanPoint
from fermtwin.twin.series.cleaned import CleanedSeries

LATER_DAYS = (2, 4, 7, 14, 21, OUTLOOK_DAYS)
_LEVELS = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
_LEVEL_RANKS = (_LEVELS * PATHS).astype(int)
_LOW_RANK, _HIGH_RANK = round(0.05 * PATHS), round(0.95 * PATHS) - 1
# Each percentile is the mean of two ranks, which differ only for the median.
_RANKS = np.array([_LOW_RANK, _LOW_RANK, PATHS // 2 - 1, PATHS // 2, _HIGH_RANK, _HIGH_RANK])


class Arrival(NamedTuple):
    """Percentiles of the batch hour at which a gravity is reached. One that is over six weeks away is None."""

    low: float | None
    median: float | None
    high: float | None


@dataclass(frozen=True)
class Estimate:
    """Where a batch's paths go from `hours` on. Each list or row of three holds the 5th, 50th and 95th percentiles."""

    hours: float
    lessons: int  # the checksum of what the cellar had learnt by then
    at_h: Vector  # batch hours
    plato: Vector  # the true gravity at each of those, in rows of three
    measured_plato: Vector  # what a measurement would show
    final_plato: list[float]
    finish: list[float]  # how long until gravity is within 0.3 °P of that, on the scale of `FINISH_SCALE_H`
    later_plato: Vector  # for each of `LATER_DAYS`, the true gravity at each of `_LEVELS`
    lagging_probability: float  # that it has been far slower than its brand
    stay_hours: Interval | None  # when the cellar's habits would have it leave its tank
    widening: Widening  # of its intervals, by the cellar's own errors
    foresight: Foresight | None  # None for a batch that is sampled by hand

    @classmethod
    def of(
        cls,
        record: BatchRecord,
        series: CleanedSeries,
        memory: CellarMemory,
        foresight: Foresight | None,
        plan: Sequence[PlanPoint] = (),
    ) -> Self:
        """Estimate a batch from a series that has a gravity, and from the batches that had ended by then."""
        time = record.time_at(series.hours)
        seen, relatives, futures = _futures(record, series, memory, foresight, OUTLOOK_DAYS)
        paths = futures.paths(plan)
        widening = memory.widening_at(time, seen.by_hand)
        plato, ends = np.sort(paths.plato), _percentiles(np.sort(paths.ends()))
        later_plato = plato[paths.ahead_days.searchsorted(LATER_DAYS)[:, None], _LEVEL_RANKS]
        return cls(
            hours=series.hours,
            lessons=memory.checksum_at(time),
            at_h=series.hours + 24 * paths.ahead_days,
            plato=widened(_percentiles(plato), widening.outlook).round(3).ravel(),
            measured_plato=widened(_measured_percentiles(paths), widening.outlook).round(3).ravel(),
            final_plato=ends[0].round(3).tolist(),
            finish=ends[1].round(4).tolist(),
            later_plato=later_plato.astype(float).round(3).ravel(),
            lagging_probability=lagging_probability(seen, relatives.curves_of_brand),
            stay_hours=usual_stay_h(relatives, record.started.time, series.hours),
            widening=widening,
            foresight=foresight,
        )

    def plato_at(self, hours: Array) -> Array:
        """Return the percentiles of the true gravity at some batch hours, as rows."""
        return _interpolated(hours, self.at_h, self.plato)

    def measured_at(self, hours: Array) -> Array:
        """Return the percentiles of what a measurement would show at some batch hours, as rows."""
        return _interpolated(hours, self.at_h, self.measured_plato)

    def probability_above(self, plato: float, hours: float) -> float:
        """Return the probability that gravity will be above a level at a batch hour, two days or more ahead."""
        row = float(np.interp((hours - self.hours) / 24, LATER_DAYS, range(len(LATER_DAYS))))
        before, after = self.later_plato.reshape(len(LATER_DAYS), -1)[[math.floor(row), math.ceil(row)]]
        levels = before + row % 1 * (after - before)
        return 1 - float(np.interp(plato, levels, _LEVELS, left=0, right=1))

    def arrival(self, plato: float, now_h: float, now_plato: float) -> Arrival:
        """Return when gravity will come down to a level, from where it stands now.

        No path rises, so each percentile of that time is where the same percentile of gravity crosses the level.
        """
        later = self.at_h > now_h
        at_h = np.append(now_h, self.at_h[later])
        hours: list[float | None] = []
        for line in self.plato.reshape(-1, 3)[later].T:
            falling = np.minimum.accumulate(np.append(now_plato, line))
            if falling[-1] > plato:
                hours.append(None)
                continue
            after = int(np.argmax(falling <= plato))
            span = [after, max(after - 1, 0)]
            hours.append(round(float(np.interp(plato, falling[span], at_h[span])), 1))
        return Arrival(*hours)


def unwidened_outlook(
    record: BatchRecord, series: CleanedSeries, memory: CellarMemory, foresight: Foresight | None, ahead_h: Array
) -> Array:
    """Return an estimate's `measured_at` for a few days ahead, before any widening, at a fraction of its cost."""
    *_, futures = _futures(record, series, memory, foresight, ahead_h.max() / 24)
    paths = futures.paths(())
    return _interpolated(ahead_h, 24 * paths.ahead_days, _measured_percentiles(paths).ravel())


def widened(quantiles: Array, factor: float) -> Array:
    """Return rows of three percentiles, with the outer two `factor` times as far from the median."""
    median = quantiles[..., 1:2]
    return median + factor * (quantiles - median)


def _futures(
    record: BatchRecord, series: CleanedSeries, memory: CellarMemory, foresight: Foresight | None, days: float
) -> tuple[Gravities, Relatives, Futures]:
    """Return a batch's gravities, its relatives, and its curves followed through those gravities."""
    seen, relatives = Gravities.of(record, series), memory.relatives(record.started, record.time_at(series.hours))
    return seen, relatives, Futures(draw_prior(Expectations(record.started), seen, relatives), seen, foresight, days)


def _interpolated(hours: Array, at_h: Array, rows: Array) -> Array:
    """Return the percentiles at some hours, from flattened rows of three at others."""
    return np.array([np.interp(hours, at_h, rows[column::3]) for column in range(3)]).T


def _measured_percentiles(paths: Paths) -> Array:
    """Return what a measurement would show at each knot. Its noise must not make the median rise."""
    measured = _percentiles(np.sort(paths.measured_plato()))
    measured[1:, 1] = np.minimum.accumulate(measured[1:, 1])
    return np.sort(measured)


def _percentiles(in_order: Array) -> Array:
    """Return the 5th, 50th and 95th percentiles of each row of sorted paths."""
    return in_order[:, _RANKS].astype(float).reshape(-1, 3, 2).sum(axis=-1) / 2
