"""Plans the chillers from the saved state of their tanks, which lie in any partitions, and logs each plan as inputs."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from fermtwin.control.cooling.planner import basis_of, is_due, plan_chiller
from fermtwin.control.cooling.sharing import ALLOCATION_STANDS
from fermtwin.services.observability.outages import Outages
from fermtwin.services.queries import clock_has_stopped
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.saved_chillers import saved_chillers
from fermtwin.services.web.queries import ServiceQueries
from fermtwin.twin.schema.events import ChillerPlanned, ChillerSet

LOOK_EVERY_SECONDS = 20.0
STREAM_LOOK_EVERY_SECONDS = 0.5  # A stream with a clock of its own may pass hours in a second.
LOST_AFTER_SECONDS = 300  # A plan that has not shown by then is made again, since a restore may have taken it.


class _SentPlan(NamedTuple):
    time: datetime
    basis: int
    sent_at: float  # on the monotonic clock


class CoolingPlanner:
    """Plans each chiller when that is due. Only the leading worker runs it."""

    def __init__(self, queries: ServiceQueries, outages: Outages) -> None:
        self._queries = queries
        self._outages = outages
        self._awaited: dict[str, _SentPlan] = {}  # by chiller, the plans that the saved state does not show yet
        self._outage_names: set[str] = set()

    def run(self) -> Iterator[float]:
        """Plan the chillers that are due, in each step of a background task."""
        try:
            while True:
                self._plan_all()
                yield LOOK_EVERY_SECONDS if self._queries.uses_wall_clock else STREAM_LOOK_EVERY_SECONDS
        finally:  # The next leader reports its own failures.
            while self._outage_names:
                self._outages.forget(self._outage_names.pop())

    def _plan_all(self) -> None:
        checkpoints = self._queries.storage.checkpoints
        if not saved_chillers(checkpoints, [0]).settings:
            return
        chillers = saved_chillers(checkpoints, range(self._queries.partition_count()))
        for chiller in chillers.in_force():
            name = f"the plan for chiller {chiller.chiller_id}"
            self._outage_names.add(name)
            if self._outages.wait_s(name):
                continue
            try:
                self._plan_if_due(chiller, chillers.plans.get(chiller.chiller_id))
            except (StorageError, CacheError):
                raise  # That is no fault of this chiller's.
            except Exception as error:
                self._outages.record_failure(name, error)
            else:
                self._outages.record_success(name)

    def _plan_if_due(self, chiller: ChillerSet, last: ChillerPlanned | None) -> None:
        if self._awaits_last_plan(chiller.chiller_id, last):
            return
        queries = self._queries
        # The plan goes to the partition of the chiller's own name, which must be keeping up too.
        statuses = {name: queries.partition_status_with(name) for name in [chiller.chiller_id, *chiller.tanks]}
        now = self._time_of([(queries.partition_of(name), status) for name, status in statuses.items()])
        bases = {tank.tank_id: tank.cooling_basis for name in chiller.tanks for tank in statuses[name].tanks}
        basis = basis_of(chiller, bases)
        if now is None or not is_due(last, basis, now):
            return
        tanks = {tank_id: tank for tank_id in bases if (tank := queries.load_tank(tank_id).tank(tank_id))}
        events = plan_chiller(chiller, tanks, last, basis, now)
        with queries.shared_writer.borrow() as writer:
            writer.write(events)
        self._awaited[chiller.chiller_id] = _SentPlan(now, basis, time.monotonic())

    def _awaits_last_plan(self, chiller_id: str, saved: ChillerPlanned | None) -> bool:
        sent = self._awaited.get(chiller_id)
        if sent is None:
            return False
        has_shown = saved is not None and (saved.time, saved.basis) == (sent.time, sent.basis)
        if has_shown or time.monotonic() > sent.sent_at + LOST_AFTER_SECONDS:
            del self._awaited[chiller_id]
        return chiller_id in self._awaited

    def _time_of(self, statuses: Sequence[tuple[int, PartitionStatus]]) -> datetime | None:
        """Return the time to plan from, or None if the saved state of any of these partitions is out of date."""
        queries, now = self._queries, self._queries.now()
        if queries.uses_wall_clock:
            saved_clocks = {number: status.now for number, status in statuses}
            clocks = [queries.watched_until(number, clock) for number, clock in saved_clocks.items()]
            return None if any(clock_has_stopped(clock, now) for clock in clocks) else now
        # A fast stream is always ahead of what is saved, and a plan is of use for as long as its allocations stand.
        oldest = min((status.now for _, status in statuses if status.now), default=None)
        return oldest if oldest and now - oldest < ALLOCATION_STANDS else None
