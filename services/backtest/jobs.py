"""Cuts a backtest into jobs that can run in any order, in any process.

Batches affect one another only by their lessons, and a lesson follows from its batch's record and the earlier lessons.
So the lessons are drawn first, in the order in which the batches ended. A job is then some batches' events, with the
whole cellar's ticks and lessons among them.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from operator import attrgetter
from typing import Annotated, NamedTuple

from pydantic import Field

from fermtwin.control import Cellar
from fermtwin.services.playback import records_of, tank_events, with_ticks
from fermtwin.services.progress import Advance
from fermtwin.twin.batch.estimating import context_of
from fermtwin.twin.batch.lessons import learn_from
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.forecast.precomputed import PrecomputedModel, WholeGrid
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.events import BatchLearnt, Input, SettingsChanged, TankInput, Tick
from fermtwin.twin.schema.outputs import Output
from fermtwin.twin.series.grid import slot_of

SHARE_OF_THE_REST = 0.15  # Jobs take this share of the work that is left, so that the last are short.
FEWEST_SLOTS, MOST_SLOTS = 100, 2_000  # of measurements in a job, unless one batch has more
EVENTS_PER_STEP = 2_000  # Progress is reported once for this many.

_time = attrgetter("time")


@dataclass
class Job:
    """The inputs of a cellar that runs only some of the batches."""

    events: list[Annotated[Input, Field(discriminator="type")]]
    grids: list[WholeGrid]  # of those batches
    share: float  # of the whole backtest

    def run(self, models: Models, progress: Advance) -> list[Output]:
        cellar = Cellar(replace(models, forecaster=PrecomputedModel(models.forecaster, self.grids)))
        outputs = []
        for start in range(0, len(self.events), EVENTS_PER_STEP):
            events = self.events[start : start + EVENTS_PER_STEP]
            outputs += cellar.process(events)
            progress(self.share * len(events) / len(self.events))
        return outputs


class _Batch(NamedTuple):
    position: int  # among the logs
    events: list[TankInput]
    slots: int  # in which it was measured, which is about the number of its forecasts


class JobMaker:
    """Makes the jobs of one backtest. The logs must be oldest first, and must not overlap in any tank."""

    def __init__(self, logs: Sequence[BatchLog], units: Units) -> None:
        batches = [_batch(position, log) for position, log in enumerate(logs)]
        in_order = sorted((event for batch in batches for event in batch.events), key=_time)
        self.slots = sum(batch.slots for batch in batches)
        self._batches = sorted(batches, key=lambda batch: batch.events[-1].time)
        self._ticks = [event for event in with_ticks(in_order) if isinstance(event, Tick)]
        self._units = units
        self._lessons: list[BatchLearnt] = []
        self._remembered: list[list[BatchLearnt]] = [[]]  # before each of those, and after the last

    def jobs(self, models: Models) -> Iterator[Job]:
        """Yield each job as soon as the lessons that it needs have been drawn. `models.memory` learns them all."""
        batches, grids, slots, slots_left = [], [], 0, self.slots
        for batch in self._batches:
            for record in records_of([Tick(time=batch.events[-1].time), *batch.events]).values():
                self._lessons.append(learn_from(record, models))
                self._remembered.append(list(models.memory.batches.values()))
                grids.append(WholeGrid(context_of(record), record.series().grid.ravel()))
            batches.append(batch)
            slots += batch.slots
            if slots == slots_left or slots >= min(max(SHARE_OF_THE_REST * slots_left, FEWEST_SLOTS), MOST_SLOTS):
                yield Job(self._events(batches), grids, slots / self.slots)
                batches, grids, slots, slots_left = [], [], 0, slots_left - slots

    def _events(self, batches: list[_Batch]) -> list[Input]:
        events = sorted((event for batch in sorted(batches) for event in batch.events), key=_time)
        first_tick, *ticks = self._ticks_around(events[0].time, events[-1].time)
        known = bisect_left(self._lessons, events[0].time, key=_time)
        settings = SettingsChanged(time=first_tick.time, units=self._units)
        later = heapq.merge(self._lessons[known:], events, ticks, key=_time)
        return [settings, first_tick, *self._remembered[known], *later]

    def _ticks_around(self, first: datetime, last: datetime) -> list[Tick]:
        """Return the ticks from the last before one time to the first that lets the events of another through."""
        start = max(bisect_left(self._ticks, first, key=_time) - 1, 0)
        return self._ticks[start : bisect_right(self._ticks, last, key=_time) + 1]


def _batch(position: int, log: BatchLog) -> _Batch:
    events = tank_events([log])
    pitch = log.started.time
    return _Batch(position, events, len({slot_of((one.time - pitch).total_seconds() / 3600) for one in events}))
