"""What both bridges do: keep each tank's live lease, beat for it, and report what the plant says."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from pydantic import ValidationError
from redis import RedisError

from fermtwin.control.clock import TOLERANCE
from fermtwin.control.guard import LEASE
from fermtwin.services.stream.clients import reading
from fermtwin.services.stream.connection import KafkaTrouble
from fermtwin.services.stream.link import Link
from fermtwin.services.stream.sights import Sight
from fermtwin.services.stream.topics import SETPOINTS, partition_of
from fermtwin.services.stream.worker import Worker
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.events import Reading
from fermtwin.twin.outputs import Setpoint

BEAT_SECONDS, READ_BACK_SECONDS = 1.0, 60.0
LAST_HEARTBEAT = 30_000  # fits a 16-bit integer


class ReadBack(NamedTuple):
    setpoint_c: float | None
    remote: bool | None
    temp_c: float | None = None


class Plant(Protocol):
    def send(self, tank_id: str, command: Setpoint | None, heartbeat: int) -> None:
        """With no command, tells the tank to go back to local control."""

    def read(self, tank_id: str) -> ReadBack | None: ...


class Leases:
    def __init__(self) -> None:
        self._latest: dict[str, Setpoint] = {}

    def offer(self, command: Setpoint, now: datetime) -> None:
        """One dated in the future is ignored, since its sequence would shut out every true one."""
        latest = self._latest.get(command.tank_id)
        honest = abs(command.sequence / 1000 - now.timestamp()) <= LEASE.total_seconds() and (
            command.sequence / 1000 <= (now + TOLERANCE).timestamp() and command.expires_at <= now + TOLERANCE + LEASE
        )
        if honest and (latest is None or command.sequence > latest.sequence):
            self._latest[command.tank_id] = command

    def live(self, tank_id: str, now: datetime, sight: Sight | None) -> Setpoint | None:
        """A tank's state, if it is as new as the lease, ends that early when a person or a fault has taken over."""
        command = self._latest.get(tank_id)
        if command is None or not command.expires_at - LEASE - TOLERANCE <= now < command.expires_at:
            return None
        if sight and sight.now and sight.now >= command.time:
            batch = sight.tanks[0].batch if sight.tanks else None
            if batch is None or batch.batch_id != command.batch_id or not batch.commanding:
                return None
        return command


class Bridge:
    def __init__(
        self, connect: Callable[[], AbstractContextManager[Plant]], tank_ids: Sequence[str], worker: Worker, link: Link
    ) -> None:
        self._connect, self._tank_ids, self._worker, self._link = connect, tank_ids, worker, link
        self._leases = Leases()
        self._told: dict[str, tuple[float, object]] = {}

    def follow(self) -> Iterator[float]:
        """A duty, apart from `beat`, so that a lease outlasts a short loss of Kafka."""
        with reading(self._worker.kafka, [SETPOINTS], last=10_000) as commands:
            values = commands.drain()
            while True:
                for value in reversed(values):  # or each older lease would be live for an instant
                    with suppress(ValidationError):
                        self._leases.offer(Setpoint.model_validate_json(value), datetime.now(UTC))
                yield 0
                values = commands.poll(0.5)

    def beat(self) -> Iterator[float]:
        """A duty. When it stops, so does the heartbeat, and the plant's watchdog does the rest."""
        with self._connect() as plant:
            while True:
                heartbeat, sights, readings = int(time.time() / BEAT_SECONDS) % LAST_HEARTBEAT + 1, self._sights(), []
                failures = []
                for tank_id in self._tank_ids:
                    now, sight = datetime.now(UTC), sights.get(tank_id)
                    try:
                        plant.send(tank_id, self._leases.live(tank_id, now, sight), heartbeat)
                        readings += self._news(tank_id, plant.read(tank_id), sight)
                    except TankTrouble as error:  # one wrong tag must not cost the other tanks their heartbeat
                        failures.append(f"{tank_id}: {error}")
                self._report(readings, failures)
                yield BEAT_SECONDS

    def _sights(self) -> Mapping[str, Sight]:
        post = self._worker.post
        with suppress(RedisError):
            if self._link.partitions and not post.outages.lasted_s("Redis"):
                homes = {tank_id: partition_of(tank_id, self._link.partitions) for tank_id in self._tank_ids}
                return {tank_id: Sight.stored(post.checkpoints, home, tank_id) for tank_id, home in homes.items()}
        return {}

    def _news(self, tank_id: str, told: ReadBack | None, sight: Sight | None) -> list[Reading]:
        """On a change, and once a minute. An empty tank's would begin a batch."""
        batch = sight.tanks[0].batch if sight and sight.tanks else None
        if told is None or told == (None, None, None) or (sight and batch is None):
            return []
        state, (at, before) = (told[:2], batch and batch.batch_id), self._told.get(tank_id, (0, None))
        if state == before and time.monotonic() < at + READ_BACK_SECONDS:
            return []
        self._told[tank_id] = time.monotonic(), state
        return [Reading(tank_id=tank_id, time=datetime.now(UTC), sensor_id="plant", **told._asdict())]

    def _report(self, readings: Sequence[Reading], failures: Sequence[str]) -> None:
        outages, part = self._worker.post.side_outages, f"Tags of {self._tank_ids[0]} and its neighbours"
        outages.failed(part, FermtwinError("; ".join(failures[:3]))) if failures else outages.works(part)
        try:
            with self._link.writer() as writer:
                writer.write(readings)
        except KafkaTrouble:
            self._told.clear()


class TankTrouble(FermtwinError):
    pass
