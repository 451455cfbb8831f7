"""`CellarNow`, what the views of the whole cellar share: every tank, and whatever makes them doubtful."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.control.cellar.status import TankStatus
from fermtwin.services.alert_subjects import cellar_wide_notices
from fermtwin.services.plant.authority import Authority
from fermtwin.services.presentation.attention import needs_a_look
from fermtwin.services.presentation.descriptions import natural_sort_key
from fermtwin.services.queries import clock_has_stopped
from fermtwin.services.web.queries import ServiceQueries

EMPTY_SHOWN_FOR = timedelta(days=60)  # A tank that is in no register is listed for this long after it was emptied.


@dataclass(frozen=True)
class CellarNow:
    """The cellar at one moment. Its tanks are in the order of their names, and include the empty ones."""

    now: datetime
    tanks: list[TankStatus]
    notices: list[AlertDelivery]  # about no one tank
    troubles: list[str]
    authorities: dict[str, Authority]

    @classmethod
    def of(cls, queries: ServiceQueries) -> Self:
        partitions, now, registry = queries.partition_statuses(), queries.now(), queries.read_registry()
        known = {tank.name for tank in registry.tanks.values()}
        known |= {tank_id for device in registry.devices.values() for tank_id in device.tanks.values()}
        tanks = {tank_id: TankStatus(tank_id, None, None, []) for tank_id in known}
        for tank in (tank for partition in partitions for tank in partition.tanks):
            was_used_lately = tank.emptied is not None and now - tank.emptied < EMPTY_SHOWN_FOR
            if tank.batch or tank.bookings or was_used_lately or tank.tank_id in known:
                tanks[tank.tank_id] = tank
        troubles = list(queries.outage_causes().values())
        clocks = (queries.watched_until(number, partition.now) for number, partition in enumerate(partitions))
        if queries.uses_wall_clock and any(clock_has_stopped(clock, now) for clock in clocks):
            troubles.insert(0, "Some tanks are not being watched just now, and may be missing or out of date here")
        in_order = [tanks[tank_id] for tank_id in sorted(tanks, key=natural_sort_key)]
        authorities = queries.authorities([tank for tank in in_order if tank.batch], now)
        return cls(now, in_order, cellar_wide_notices(partitions), troubles, authorities)

    @property
    def running(self) -> list[TankStatus]:
        return [tank for tank in self.tanks if tank.batch]

    @property
    def empty(self) -> list[TankStatus]:
        return [tank for tank in self.tanks if not tank.batch]

    def is_not_following(self, tank: TankStatus) -> bool:
        """Return whether fermtwin is commanding a tank whose plant may not be obeying."""
        return tank.tank_id in self.authorities and not self.authorities[tank.tank_id].is_ours

    def needs_a_look(self, tank: TankStatus) -> bool:
        return self.is_not_following(tank) or needs_a_look(tank, self.now)

    @property
    def needing_count(self) -> int:
        return sum(map(self.needs_a_look, self.tanks))
