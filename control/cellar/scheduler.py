"""Runs a stretch of inputs tank by tank, so that the tanks share each call of the LSTM.

Tanks are independent, so each can run through its own events and the ticks as a generator. All are advanced until
they need the network, which then answers them in one call. Their outputs are put back in the order of the inputs.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple, TypeVar

from fermtwin.control.cellar.tank import AT_ONCE, CellarConfig, Emitted, Result, Tank
from fermtwin.twin.batch.forecasting import NeedsInference
from fermtwin.twin.forecast.model import InferenceRequest, InferenceResult, Model
from fermtwin.twin.schema.events import TankInput

Value = TypeVar("Value")
log = logging.getLogger(__name__)


class _Event(NamedTuple):
    position: int  # among the batch's inputs
    ticks_before: int
    event: TankInput
    clock: datetime | None  # the latest tick, if the clock is ticking


class _Tick(NamedTuple):
    position: int
    rewind: bool


class _Placed(NamedTuple):
    position: int  # of the input that caused them
    tank_id: str
    outputs: Sequence[Emitted]


class EventBatch:
    """A stretch of inputs under one configuration, in which the clock only moves forward."""

    def __init__(self, config: CellarConfig) -> None:
        self._config = config
        self._positions = count()
        self._events: dict[str, list[_Event]] = defaultdict(list)
        self._tick_times: list[datetime] = []  # apart from `_ticks`, so that it can be searched
        self._ticks: list[_Tick] = []
        self._placed: list[_Placed] = []

    def add_event(self, event: TankInput, clock: datetime | None) -> None:
        self._events[event.tank_id].append(_Event(next(self._positions), len(self._ticks), event, clock))

    def add_tick(self, time: datetime, rewind: bool = False) -> None:
        self._tick_times.append(time)
        self._ticks.append(_Tick(next(self._positions), rewind))

    def add_outputs(self, outputs: Sequence[Emitted]) -> None:
        """Place outputs that come from no tank after those of the inputs so far."""
        self._placed.append(_Placed(next(self._positions), "", outputs))

    def affected_tanks(self, wakes: Mapping[str, datetime]) -> list[str]:
        """Return the tanks that have events, or that a tick wakes. `wakes` says when each needs a tick."""
        tank_ids = list(self._events)
        if self._tick_times:
            tank_ids += [tank_id for tank_id, wake in wakes.items() if wake <= self._tick_times[-1]]
        return list(dict.fromkeys(tank_ids))

    def run_tank(self, tank_id: str, tank: Tank, wake: datetime | None) -> NeedsInference[bool]:
        """Give a tank its events, and the ticks that it wakes for. Return whether its stored state has changed."""
        events, next_tick = self._events.get(tank_id, ()), 0
        fingerprint = tank.change_fingerprint()
        for position, ticks_before, event, clock in events:
            if next_tick < ticks_before:
                yield from self._run_ticks(tank_id, tank, wake, next_tick, ticks_before)
            tank.note_step(clock, event)
            work = tank.receive(event, clock, self._config)
            yield from self._run(position, tank_id, tank, clock or event.time, work, [event])
            wake, next_tick = tank.wakes_at(self._config.judges), ticks_before
        has_changed = yield from self._run_ticks(tank_id, tank, wake, next_tick, len(self._ticks))
        is_different = fingerprint != tank.change_fingerprint()
        if is_different or not self._config.judges:  # A journal is read by a cellar that judges.
            tank.journal.close()
        return has_changed or is_different or bool(events)

    def release(self, tank_id: str, tank: Tank, until: datetime) -> NeedsInference[bool]:
        """Give a tank its waiting events up to a time, ahead of the tick that all the others are waiting for."""
        work = tank.take_waiting(until, self._config)
        return self._run(next(self._positions), tank_id, tank, until, work, tank.waiting)

    def outputs(self) -> list[Emitted]:
        """Return all outputs in the order of their inputs. Those of one tick are in the order of the tanks' ids."""
        in_order = sorted(self._placed, key=lambda placed: (placed.position, placed.tank_id))
        return [output for placed in in_order for output in placed.outputs]

    def _run_ticks(self, tank_id: str, tank: Tank, wake: datetime | None, start: int, end: int) -> NeedsInference[bool]:
        """Give a tank those of the ticks from `start` to `end` that wake it, and return whether they changed it."""
        has_changed = False
        while wake and (index := bisect_left(self._tick_times, wake, start, end)) < end:
            tick, now = self._ticks[index], self._tick_times[index]
            if tick.rewind:
                tank.journal.close()
            elif wake is AT_ONCE:
                tank.note_step(now)
            work = tank.pass_time(now, self._config, tick.rewind)
            had_outputs = yield from self._run(tick.position, tank_id, tank, now, work, tank.waiting)
            if had_outputs or tick.rewind or wake is AT_ONCE:
                has_changed = True
            wake, start = tank.wakes_at(self._config.judges), index + 1
        return has_changed

    def _run(
        self,
        position: int,
        tank_id: str,
        tank: Tank,
        now: datetime,
        work: NeedsInference[list[Result]],
        in_hand: Sequence[TankInput],
    ) -> NeedsInference[bool]:
        """Run one input through a tank, and return whether it gave outputs. An exception harms only that tank.

        `in_hand` has the events that the work may take.
        """
        batch = tank.batch
        try:
            results = yield from work
        except MemoryError:
            raise  # this machine's trouble, which a replay elsewhere would not have
        except Exception as error:
            log.exception("Tank %s is set aside", tank_id)
            results = tank.quarantine(tank_id, tank.batch or batch, now, error)
            results += tank.results_after_error(in_hand)
        if results:
            tank.journal.close()
            self._placed.append(_Placed(position, tank_id, tank.publish(results, self._config.units)))
        return bool(results)


def run_with_batched_inference(works: Sequence[NeedsInference[Value]], model: Model) -> list[Value]:
    """Run generators to their ends, answering all their requests in one call of the model each time round."""
    values: dict[int, Value] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(works)))  # a generator is started by sending it None
    while answers:
        requests = {}
        for index, answer in answers.items():
            resume = works[index].throw if isinstance(answer, Exception) else works[index].send
            try:
                requests[index] = resume(answer)
            except StopIteration as done:
                values[index] = done.value
        if not requests:
            break
        answers = dict(zip(requests, _infer(list(requests.values()), model), strict=True))
    return [values[index] for index in range(len(works))]


def _infer(requests: Sequence[InferenceRequest], model: Model) -> Sequence[InferenceResult | Exception]:
    """Answer each request. One that the network cannot take gets the error, and the others their results."""
    try:
        return model.run(requests)
    except (ValueError, IndexError) as error:
        if len(requests) == 1:
            return [error]
        return [answer for request in requests for answer in _infer([request], model)]
