"""The read model of a partition. It is saved beside the checkpoint, so that any worker can show the whole cellar."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Self

from pydantic import TypeAdapter

from fermtwin.control.cellar.cellar import Cellar
from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.control.cellar.status import TankStatus
from fermtwin.services.storage.interface import Checkpoints, States
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.formats.serialization import JOURNAL_PREFIX, STATUS_PREFIX, TANK_PREFIX
from fermtwin.twin.profiles.scores import CellarScore

# The partition's own entry begins as its tanks' entries do, so that one scan finds them all.
_PARTITION_ENTRY = STATUS_PREFIX.rstrip(":")
_EMPTY_ENTRY = b"[null, []]"


class ChillerLoad(NamedTuple):
    """What the metrics show of a chiller. The peak is that of its median forecast, if it has one."""

    chiller_id: str
    capacity_kw: float
    peak_kw: float | None


class _OwnEntry(NamedTuple):
    """What is stored of a partition beside its tanks. Release 0.1.0 stored no score."""

    now: datetime | None
    notices: list[AlertDelivery]
    score: CellarScore | None = None
    chillers: Sequence[ChillerLoad] = ()


_TANK_STATUS = TypeAdapter(TankStatus)
_OWN_ENTRY = TypeAdapter(_OwnEntry)


class PartitionStatus(NamedTuple):
    """A partition as people see it: its clock, its tanks, the alerts that are about no one tank, and the score."""

    now: datetime | None = None
    tanks: Sequence[TankStatus] = ()
    notices: Sequence[AlertDelivery] = ()
    score: CellarScore | None = None  # It is the whole cellar's, since every partition learns from every batch.
    chillers: Sequence[ChillerLoad] = ()  # These are the ones whose plans it keeps.

    @classmethod
    def of(cls, cellar: Cellar) -> Self:
        return cls(cellar.now, cellar.statuses(), cellar.notices(), cellar.score(), _chiller_loads(cellar))

    @classmethod
    def stored(cls, checkpoints: Checkpoints, partition: int, tank_id: str | None = None) -> Self:
        """Read a partition's saved status, with all its tanks or with only one."""
        if tank_id is None:
            states = dict(checkpoints.with_prefix(partition, _PARTITION_ENTRY))
        else:
            states = dict(checkpoints.load_some(partition, [_PARTITION_ENTRY, STATUS_PREFIX + tank_id]))
        now, notices, score, chillers = _OWN_ENTRY.validate_json(states.pop(_PARTITION_ENTRY, _EMPTY_ENTRY))
        return cls(
            now, [_TANK_STATUS.validate_json(state) for state in states.values()], notices, score, tuple(chillers)
        )

    def in_units(self, units: Units) -> Self:
        """Return it with every alert worded in a reader's units."""

        def worded(notices: Sequence[AlertDelivery]) -> list[AlertDelivery]:
            return [notice.in_units(units) for notice in notices]

        tanks = [replace(tank, notices=worded(tank.notices)) if tank.notices else tank for tank in self.tanks]
        return self._replace(tanks=tanks, notices=worded(self.notices))


def stored_score(checkpoints: Checkpoints) -> CellarScore | None:
    """Read the cellar's score from the first partition's saved status, without its tanks or its memory."""
    entry = checkpoints.load_some(0, [_PARTITION_ENTRY]).get(_PARTITION_ENTRY, _EMPTY_ENTRY)
    return _OWN_ENTRY.validate_json(entry).score


def with_statuses(cellar: Cellar, states: States) -> States:
    """Return the states of a checkpoint, with the status of each tank in it and of the partition added."""
    tank_ids = {name.partition(":")[2] for name in states if name.startswith((TANK_PREFIX, JOURNAL_PREFIX))}
    statuses = {STATUS_PREFIX + tank_id: _TANK_STATUS.dump_json(cellar.status(tank_id)) for tank_id in tank_ids}
    own = _OwnEntry(cellar.now, cellar.notices(), cellar.score(), _chiller_loads(cellar))
    return {**states, **statuses, _PARTITION_ENTRY: _OWN_ENTRY.dump_json(own)}


def _chiller_loads(cellar: Cellar) -> tuple[ChillerLoad, ...]:
    loads = []
    for chiller in cellar.chillers.in_force():
        plan = cellar.chillers.plans.get(chiller.chiller_id)
        if plan and chiller.tanks:
            peak_kw = max(plan.load.median_kw) if plan.load else None
            loads.append(ChillerLoad(chiller.chiller_id, chiller.capacity_kw, peak_kw))
    return tuple(loads)
