"""What both bridges do: keep each tank's live lease, beat for it, and report what the plant says."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from pydantic import ValidationError
from redis import RedisError

from fermtwin.control.clock import TOLERANCE
from fermtwin.control.guard import LEASE
from fermtwin.services.duties import Duty
from fermtwin.services.stream.clients import reading
from fermtwin.services.stream.link import Link
from fermtwin.services.stream.sights import Sight
from fermtwin.services.stream.topics import SETPOINTS, partition_of
from fermtwin.services.stream.worker import Worker
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.events import Reading
from fermtwin.twin.outputs import Setpoint

BEAT_SECONDS, READ_BACK_SECONDS = 1.0, 60.0
MAX_UNSENT = 100_000
LAST_HEARTBEAT = 30_000  # fits a 16-bit integer


class TankTrouble(FermtwinError):
    pass


class ReadBack(NamedTuple):
    setpoint_c: float
    remote: bool
    temp_c: float | None = None


class Plant(Protocol):
    def send(self, tank_id: str, command: Setpoint | None, heartbeat: int) -> None:
        """With no command, tells the tank to go back to local control."""

    def read(self, tank_id: str) -> ReadBack | None: ...


class Leases:
    def __init__(self) -> None:
        self._latest: dict[str, Setpoint] = {}
        self._ended: dict[str, int] = {}  # the sequence of a lease that ended early, and must not come back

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
                self._ended[tank_id] = command.sequence
        return None if self._ended.get(tank_id) == command.sequence else command


class Bridge:
    def __init__(
        self,
        name: str,
        connect: Callable[[], AbstractContextManager[Plant]],
        tank_ids: Sequence[str],
        worker: Worker,
        link: Link,
    ) -> None:
        self._name, self._connect, self._tank_ids, self._worker, self._link = name, connect, tank_ids, worker, link
        self._leases = Leases()
        self._told: dict[str, tuple[float, object]] = {}
        self._read_back: deque[Reading] = deque(maxlen=MAX_UNSENT)

    def duties(self) -> list[Duty]:
        """Two, so that Kafka never holds up a heartbeat."""
        worker = self._worker
        return [
            Duty(f"{self._name}'s line to Kafka", self._relay, lambda: worker.leads and worker.is_connected),
            Duty(self._name, self._beat, lambda: worker.leads),
        ]

    def _relay(self) -> Iterator[float]:
        with reading(self._worker.kafka, [SETPOINTS], last=10_000) as commands:
            values = commands.drain()
            while True:
                for value in reversed(values):  # or each older lease would be live for an instant
                    with suppress(ValidationError):
                        self._leases.offer(Setpoint.model_validate_json(value), datetime.now(UTC))
                if self._link.is_up and (readings := list(self._read_back.copy())):
                    with self._link.writer() as writer:
                        writer.write(readings)
                    for _ in readings:
                        self._read_back.popleft()
                yield 0
                values = commands.poll(0.3)

    def _beat(self) -> Iterator[float]:
        """When it stops, so does the heartbeat, and the plant's watchdog does the rest."""
        outages, part = self._worker.post.side_outages, f"{self._name}'s tanks"
        with self._connect() as plant:
            while True:
                heartbeat, sights, failures = int(time.time() / BEAT_SECONDS) % LAST_HEARTBEAT + 1, self._sights(), []
                for tank_id in self._tank_ids:
                    try:
                        self._tend(plant, tank_id, heartbeat, sights.get(tank_id))
                    except TankTrouble as error:  # one wrong tag must not cost the other tanks their heartbeat
                        failures.append(f"{tank_id}: {error}")
                outages.failed(part, FermtwinError("; ".join(failures[:3]))) if failures else outages.works(part)
                yield BEAT_SECONDS

    def _tend(self, plant: Plant, tank_id: str, heartbeat: int, sight: Sight | None) -> None:
        now, worker = datetime.now(UTC), self._worker
        command = self._leases.live(tank_id, now, sight)
        # A worker that is cut off may have a successor, whose heartbeat it must not undo.
        if command or (worker.is_connected and worker.post.inbox.assigned is not None):
            plant.send(tank_id, command, heartbeat)
        told, batch = plant.read(tank_id), sight.tanks[0].batch if sight and sight.tanks else None
        if told is None or not (batch or command):  # an empty tank's reading would begin a batch
            return
        state, (at, before) = (told[:2], batch and batch.batch_id), self._told.get(tank_id, (0, None))
        if state != before or time.monotonic() >= at + READ_BACK_SECONDS:
            self._told[tank_id] = time.monotonic(), state
            self._read_back.append(Reading(tank_id=tank_id, time=now, sensor_id="plant", **told._asdict()))

    def _sights(self) -> Mapping[str, Sight]:
        """From Redis or, without it, as far as this worker has the tanks itself."""
        post, count = self._worker.post, self._link.partitions
        homes = {tank_id: partition_of(tank_id, count) for tank_id in self._tank_ids if count}
        with suppress(RedisError):
            if not post.outages.lasted_s("Redis"):
                return {tank_id: Sight.stored(post.checkpoints, home, tank_id) for tank_id, home in homes.items()}
        seats = self._worker.seats
        own = {tank_id: seats[home].sight for tank_id, home in homes.items() if home in seats}
        return {name: Sight(one.now, [tank for tank in one.tanks if tank.tank_id == name]) for name, one in own.items()}
