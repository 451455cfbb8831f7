"""Works out from a batch's entries where it has been, whether it has ended, and what has gone into it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self, TypeGuard

from fermtwin.twin.chemistry.mass_balance import MassBalance
from fermtwin.twin.errors import InputError
from fermtwin.twin.record.entries import Entry
from fermtwin.twin.schema.events import Addition, BatchEnded, BatchStarted, Fill, Transfer

_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Stay:
    """The time that a batch spent in one tank."""

    tank_id: str
    since: datetime
    until: datetime | None = None

    def covers(self, time: datetime) -> bool:
        return self.since <= time and (self.until is None or time <= self.until)


@dataclass(frozen=True)
class Parent:
    """A batch that this one was split from, or that was blended into it."""

    record_id: str
    batch_id: str
    tank_id: str
    is_blended: bool = False
    is_unmeasured: bool = False  # Sugar had gone into the blended beer, and nobody had said how much.


@dataclass
class Course:
    """A batch's stays, oldest first, and its mass balance after each change."""

    stays: list[Stay]
    pitched_l: float | None  # the volume that the balances count from, if any is known
    balances: list[tuple[float, MassBalance]] = field(default_factory=list)  # each with the hour that it holds from
    ended_by: str | None = None  # the id of the end, or of the transfer that took the last of it

    @classmethod
    def of(cls, entries: Mapping[str, Entry], parents: Mapping[str, Parent], opening: MassBalance) -> Self:
        """Follow a record's entries in time, or raise `InputError` if they cannot all be true. The pitch is first."""
        pitch = next(iter(entries.values())).event
        assert isinstance(pitch, BatchStarted)
        course = cls([Stay(pitch.tank_id, max(pitch.moved_in or pitch.time, pitch.time))], pitch.volume_l)
        balance = replace(opening)
        if pitch.hopped_hours is not None and balance.hopped_h is None:
            balance = replace(balance, added_h=pitch.hopped_hours, hopped_h=pitch.hopped_hours)
        course.balances.append((-1.0, balance))
        changes = [
            (entry_id, entry.event)
            for entry_id, entry in entries.items()
            if isinstance(entry.event, Addition | Fill | Transfer | BatchEnded) and not entry.is_withdrawn
        ]
        for entry_id, event in sorted(changes, key=lambda change: change[1].time):
            hours = (event.time - pitch.time) / _HOUR
            if isinstance(event, Transfer | BatchEnded):
                course._check_move(event, pitch)
            elif hours < 0 or course.ended:
                continue  # It stays in the record, and counts again if the pitch or the end is put right.
            balance = replace(balance)
            if isinstance(event, Addition | Fill):
                balance.add(event, hours, course.pitched_l)
                if entry_id in parents and parents[entry_id].is_unmeasured:
                    balance.unmeasured = True
            elif isinstance(event, Transfer) and (entry_id in parents or is_move(event)):
                course._move(event)
                if event.volume_l is not None:
                    course.pitched_l = course.pitched_l or event.volume_l
                    balance.changed_l = event.volume_l - course.pitched_l
            elif isinstance(event, Transfer) and event.volume_l is not None:
                balance.draw_off(event.volume_l, course.pitched_l)
            else:
                course.stays[-1] = replace(course.stays[-1], until=event.time)
                course.ended_by = entry_id
            course.balances.append((hours, balance))
        return course

    @property
    def ended(self) -> datetime | None:
        return self.stays[-1].until

    def tank_at(self, time: datetime) -> str | None:
        return next((stay.tank_id for stay in self.stays if stay.covers(time)), None)

    def balance_at(self, hours: float = math.inf) -> MassBalance:
        return next(balance for from_h, balance in reversed(self.balances) if from_h <= max(hours, 0))

    def volume_l_at(self, hours: float = math.inf) -> float | None:
        return None if self.pitched_l is None else self.pitched_l + self.balance_at(hours).changed_l

    def _check_move(self, event: Transfer | BatchEnded, pitch: BatchStarted) -> None:
        what = "a transfer" if isinstance(event, Transfer) else "the end"
        if event.time < pitch.time:
            raise InputError(f"{what} would come before the pitch of batch {pitch.batch_id}")
        if self.ended:
            raise InputError(f"{what} would come after the end of batch {pitch.batch_id}")

    def _move(self, event: Transfer) -> None:
        assert event.to_tank_id is not None
        if event.to_tank_id == self.stays[-1].tank_id:
            raise InputError("a batch cannot move into its own tank")
        self.stays[-1] = replace(self.stays[-1], until=event.time)
        self.stays.append(Stay(event.to_tank_id, event.time))


def empties_tank(event: object) -> TypeGuard[BatchEnded | Transfer]:
    """Return whether an event leaves none of the batch in its tank: an end, or a transfer of all of it."""
    return isinstance(event, BatchEnded) or (isinstance(event, Transfer) and event.volume_l is None)


def is_move(transfer: Transfer) -> bool:
    """Return whether a transfer takes the whole batch to another tank, as the same batch."""
    return transfer.to_tank_id is not None and transfer.volume_l is None and transfer.to_batch_id is None


def gives_portion(transfer: Transfer) -> bool:
    """Return whether a transfer's beer becomes, or joins, another batch."""
    return transfer.to_tank_id is not None and not is_move(transfer)
