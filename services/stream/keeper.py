"""Saves a partition's state, and brings it back: from Redis, else from a snapshot in Kafka, else from the inputs."""

import logging
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from confluent_kafka import KafkaException
from redis import RedisError

from fermtwin.control import Cellar
from fermtwin.services.stream.checkpoints import Checkpoints, States
from fermtwin.services.stream.clients import Writer
from fermtwin.services.stream.health import Outages
from fermtwin.services.stream.log import Log, Position
from fermtwin.services.stream.partition import Partition
from fermtwin.services.stream.shelf import Shelf
from fermtwin.services.stream.sights import with_statuses
from fermtwin.services.stream.snapshots import Snapshots
from fermtwin.services.stream.topics import SNAPSHOTS
from fermtwin.twin.events import InputsLost

# Between checkpoints: with news, with none (Redis may have been emptied), and under a backlog.
SOON_SECONDS, IDLE_SECONDS, BEHIND_SECONDS = 0.5, 5.0, 120.0
SECONDS_PER_TANK = 0.01  # in a large partition, so that a reading and its tick mostly share one

log = logging.getLogger(__name__)


class Keeper:
    def __init__(self, number: int, inputs: Log, writer: Writer, checkpoints: Checkpoints, outages: Outages) -> None:
        self._number, self._inputs, self._writer = number, inputs, writer
        self._checkpoints, self._outages = checkpoints, outages
        self._snapshots = Snapshots(Shelf(inputs, writer, SNAPSHOTS, number))
        self._saved: Position | None = None  # what Redis held when this last wrote to it or read from it
        self._tried, self._tried_at = Position(), 0.0
        self.doubted_below = 0  # the offset at which the log learns of its latest gap

    def open(self, restore: Callable[[States], Cellar]) -> Partition:
        """From the latest state that belongs to this log, and can be read."""
        foreign = []
        if not self._inputs.holds(self._number, published := self._inputs.published(self._number)):
            foreign, published = [published], Position()
        source, position, cellar = "the first input", Position(), restore({})
        for name, at, load in sorted(self._saves(), key=lambda save: -save[1].offset):
            if not self._inputs.holds(self._number, at):
                foreign.append(at)
                continue
            try:
                source, position, cellar = name, at, restore(load())
                break
            except (ValueError, KeyError) as error:
                log.warning("The state in %s cannot be read: %.200s", name, error, extra={"partition": self._number})
        if foreign:
            self._report_restore(max(foreign))
        if source == "Redis":
            self._saved = position
        self._snapshots.is_wanted |= position.offset < self._snapshots.offset  # that one was of no use
        log.info("Resuming from %s", source, extra={"partition": self._number, "offset": position.offset})
        return Partition(self._number, self._writer.partitions, cellar, position, published.offset)

    def report_loss(self, cause: str) -> None:
        """Through the log, so that every replay meets it. A snapshot follows, so that none finds the loss anew."""
        log.error("%s", cause, extra={"partition": self._number})
        event = InputsLost(time=datetime.now(UTC), cause=f"Partition {self._number}: {cause}")
        self._writer.send_input(event, self._number)
        self._writer.flush()
        self._snapshots.is_wanted, self.doubted_below = True, self._writer.ends[self._number]

    def is_due(self, partition: Partition, behind: bool) -> bool:
        wait_s = BEHIND_SECONDS if behind else IDLE_SECONDS if partition.position == self._tried else SOON_SECONDS
        wait_s = max(wait_s, min(SECONDS_PER_TANK * partition.cellar.tank_count, 2 * IDLE_SECONDS))
        return time.monotonic() >= self._tried_at + wait_s

    def save(self, partition: Partition, behind: bool) -> None:
        """Its outputs must be in Kafka already."""
        cellar, position = partition.cellar, partition.position
        self._tried, self._tried_at = position, time.monotonic()
        if not self._outages.wait_s("Redis"):
            with self._outages.attempt("Redis", RedisError):
                self._save_in_redis(cellar, position)
        if self._snapshots.is_due(cellar, position) and not behind and not self._outages.wait_s("snapshots"):
            self._writer.flush()
            with self._outages.attempt("snapshots", KafkaException):  # tanks can do without them
                self._snapshots.take(cellar, position)

    def _save_in_redis(self, cellar: Cellar, position: Position) -> None:
        def states(whole: bool) -> States:
            return with_statuses(cellar, cellar.checkpoint(whole))

        since, self._saved = self._saved, None
        if since is None:
            self._drop_foreign()
        if self._checkpoints.save(self._number, position, since, states):
            self._saved = position

    def _drop_foreign(self) -> None:
        """Another log's checkpoint might stay ahead for ever. Redis may have been away when the partition opened."""
        if not self._inputs.holds(self._number, stored := self._checkpoints.position(self._number)):
            if not self.doubted_below:
                self._report_restore(stored)
            self._checkpoints.clear(self._number)

    def _report_restore(self, known: Position) -> None:
        self.report_loss(f"Kafka no longer has input {known.offset - 1:,} as it was, as after a restore from a backup")

    def _saves(self) -> Iterator[tuple[str, Position, Callable[[], States]]]:
        if not self._outages.wait_s("Redis"):
            with self._outages.attempt("Redis", RedisError):
                position, states = self._checkpoints.load(self._number)
                if position.offset:
                    yield "Redis", position, lambda: states
        if latest := self._snapshots.latest():
            yield "a snapshot", *latest
