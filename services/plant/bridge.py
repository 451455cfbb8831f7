"""What both bridges do: keep each tank's live lease, beat for it, and report what the plant says."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from pydantic import ValidationError
from redis import RedisError

from fermtwin.services.duties import Duty
from fermtwin.services.plant.leases import Leases
from fermtwin.services.stream.clients import reading
from fermtwin.services.stream.link import Link
from fermtwin.services.stream.sights import Sight
from fermtwin.services.stream.topics import SETPOINTS, partition_of
from fermtwin.services.stream.worker import Worker
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.events import Reading
from fermtwin.twin.outputs import Setpoint

BEAT_SECONDS, READ_BACK_SECONDS = 1.0, 60.0
WATCHDOG_SECONDS = 50.0  # a little less than a plant waits before it goes back to local control
TAKE_OVER_SECONDS = 90.0  # a plant reports at least once a minute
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
        self.leases = Leases()
        self._told: dict[str, tuple[float, object]] = {}
        self._beaten_at: dict[str, float] = {}  # by the wall clock, since the next worker goes by it too
        self._withheld_at: dict[str, float] = {}  # since when a live command has had no heartbeat
        self._knows_leases = False  # until it has read the topic, no lease does not mean no command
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
            try:
                while True:
                    for value in reversed(values):  # or each older lease would be live for an instant
                        with suppress(ValidationError):
                            self.leases.offer(Setpoint.model_validate_json(value), datetime.now(UTC))
                    self._knows_leases = True
                    self._pass_on_read_backs()
                    yield 0
                    values = commands.poll(0.3)
            finally:
                self._knows_leases = False

    def _pass_on_read_backs(self) -> None:
        if self._link.is_up and (readings := list(self._read_back.copy())):
            with self._link.writer() as writer:
                writer.write(readings)
            for _ in readings:
                self._read_back.popleft()

    def _beat(self) -> Iterator[float]:
        """When it stops, so does the heartbeat, and the plant's watchdog does the rest."""
        outages, part = self._worker.post.side_outages, f"{self._name}'s tanks"
        key = f"fermtwin:v1:beats:{self._name}"
        with self._connect() as plant:
            self._beaten_at |= json.loads(self._in_redis(lambda redis: redis.get(key)) or "{}")
            while True:
                heartbeat, sights, failures = int(time.time() / BEAT_SECONDS) % LAST_HEARTBEAT + 1, self._sights(), []
                for tank_id in self._tank_ids:
                    try:
                        self._tend(plant, tank_id, heartbeat, sights.get(tank_id))
                    except TankTrouble as error:  # one wrong tag must not cost the other tanks their heartbeat
                        failures.append(f"{tank_id}: {error}")
                self._in_redis(lambda redis: redis.set(key, json.dumps(self._beaten_at), ex=int(WATCHDOG_SECONDS)))
                outages.failed(part, FermtwinError("; ".join(failures[:3]))) if failures else outages.works(part)
                yield BEAT_SECONDS

    def _tend(self, plant: Plant, tank_id: str, heartbeat: int, sight: Sight | None) -> None:
        """A plant that may have gone back to its own setpoint is taken over only as it says that is ours."""
        command, worker = self.leases.live(tank_id, datetime.now(UTC), sight), self._worker
        beating = 0 <= time.time() - self._beaten_at.get(tank_id, 0) < WATCHDOG_SECONDS
        if command is None:
            self._withheld_at.pop(tank_id, None)
            # A worker that is cut off may have a successor, whose heartbeat it must not undo.
            if self._knows_leases and worker.is_connected and worker.post.inbox.assigned is not None:
                plant.send(tank_id, None, heartbeat)
                self._beaten_at.pop(tank_id, None)
        elif beating:
            self._command(plant, command, heartbeat)
        told, batch = plant.read(tank_id), sight.tanks[0].batch if sight and sight.tanks else None
        if told and (batch or command):  # an empty tank's reading would begin a batch
            self._report(tank_id, told, batch.batch_id if batch else None)
        if command is None or beating:
            return
        if told and told.remote and self.leases.agrees(tank_id, told.setpoint_c):
            self._command(plant, command, heartbeat)
        elif self._withheld_at.setdefault(tank_id, time.monotonic()) + TAKE_OVER_SECONDS <= time.monotonic():
            raise TankTrouble("it gets no heartbeat until it reports Remote, and a setpoint that is ours")

    def _command(self, plant: Plant, command: Setpoint, heartbeat: int) -> None:
        plant.send(command.tank_id, command, heartbeat)
        self._beaten_at[command.tank_id] = time.time()
        self._withheld_at.pop(command.tank_id, None)

    def _report(self, tank_id: str, told: ReadBack, batch_id: str | None) -> None:
        state, (at, before) = (told[:2], batch_id), self._told.get(tank_id, (0, None))
        if state != before or time.monotonic() >= at + READ_BACK_SECONDS:
            self._told[tank_id] = time.monotonic(), state
            news = Reading(tank_id=tank_id, time=datetime.now(UTC), sensor_id="plant", **told._asdict())
            self._read_back.append(news)

    def _in_redis(self, request: Callable[[Any], Any]) -> Any:
        """None without Redis, which must not hold up a heartbeat."""
        post = self._worker.post
        with suppress(RedisError):
            return None if post.outages.lasted_s("Redis") else request(post.checkpoints.redis)
        return None

    def _sights(self) -> Mapping[str, Sight]:
        """From Redis or, without it, as far as this worker has the tanks itself."""
        post, count = self._worker.post, self._link.partitions
        homes = {tank_id: partition_of(tank_id, count) for tank_id in self._tank_ids if count}
        stored = self._in_redis(
            lambda _: {tank_id: Sight.stored(post.checkpoints, home, tank_id) for tank_id, home in homes.items()}
        )
        if stored is not None:
            return stored
        seats = self._worker.seats
        own = {tank_id: seats[home].sight for tank_id, home in homes.items() if home in seats}
        return {name: Sight(one.now, [tank for tank in one.tanks if tank.tank_id == name]) for name, one in own.items()}
