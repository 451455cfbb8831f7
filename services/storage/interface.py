"""The storage interface, through which the worker, the page, the bridges and the commands use either back end.

A back end keeps a log of messages, in topics and partitions, which is the truth. Beside it lie the checkpoints and
some expiring values, which can be lost without harm.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Protocol

from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.prefetch import PrefetchBuffer
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, partition_of
from fermtwin.twin.schema.events import ChillerPlanned, Input, TankEvent, to_json
from fermtwin.twin.schema.outputs import Output

KEYS_PER_READ = 500

States = Mapping[str, bytes]  # It maps the name of each part of a cellar, such as a tank, to its serialized state.


class Writer(ABC):
    """Appends messages to the log. Threads may share one writer, and each waits only for its own messages."""

    partition_count: int
    log_id: str  # It tells this installation's log from any other.
    ends: dict[int, int]  # For each partition, this is the offset after the last input that this writer has stored.

    @abstractmethod
    def send(self, topic: str, value: bytes, key: bytes | None = None, partition: int = -1) -> None:
        """Queue a message, which `flush` waits for. Without a partition, the key chooses one."""

    @abstractmethod
    def flush(self) -> list[int]:
        """Wait until all that this thread has sent would outlive a power cut, and return the messages' offsets."""

    def send_input(self, event: Input, partition: int) -> None:
        """Queue an input for one partition, keyed by its tank if it has one."""
        key = event.tank_id.encode() if isinstance(event, TankEvent) else None
        self.send(INPUTS, to_json(event).encode(), key, partition)

    def send_output(self, output: Output, key: str | None = None) -> None:
        """Queue an output on the topic of its type, keyed by its tank unless a key is given."""
        if key is None:
            key = output.tank_id or ""
        self.send(OUTPUTS[output.type], output.model_dump_json().encode(), key.encode())

    def write(self, events: Iterable[Input]) -> None:
        """Send inputs, and wait until all are stored. One with no tank goes to every partition, unless it is a plan."""
        for event in events:
            if isinstance(event, TankEvent):
                self.send_input(event, partition_of(event.tank_id, self.partition_count))
            elif isinstance(event, ChillerPlanned):  # One partition raises a chiller's alerts.
                self.send_input(event, partition_of(event.chiller_id, self.partition_count))
            else:
                for partition in range(self.partition_count):
                    self.send_input(event, partition)
        self.flush()


class Reader(Protocol):
    """Follows every partition of some topics."""

    def poll(self, seconds: float) -> list[bytes]:
        """Return the messages that have arrived, after waiting up to `seconds` for the first."""

    def drain(self) -> list[bytes]:
        """Return every unread message that has been written so far."""


class PartitionReader(Protocol):
    """Reads any partition by offset, and keeps the mark of how far outputs have been published.

    It sees only what is committed, so offsets may have gaps.
    """

    def span(self, topic: str, number: int) -> range:
        """Return the offsets that are still held, up to the first open transaction."""

    def committed_ends(self, numbers: Iterable[int]) -> dict[int, int]:
        """Return how far each partition's inputs can be read, which is up to its first open transaction."""

    def written_ends(self, numbers: Iterable[int]) -> dict[int, int]:
        """Return how far each partition's inputs reach, whether or not they can be read yet."""

    def read(self, topic: str, number: int, start: int, limit: int, may_skip_ticks: bool = False) -> list[LogRecord]:
        """Return up to `limit` messages from an offset on. There are fewer only at the end of the partition.

        With `may_skip_ticks`, a back end may give a run of steady ticks as its first, its last and a few a day.
        """

    def values_with_key(self, topic: str, number: int, key: bytes, arrived_since: datetime | None) -> Iterator[bytes]:
        """Yield the messages with one key. It may leave out those that arrived before `arrived_since`."""

    def inputs_with_key(self, number: int, key: bytes, start: int) -> Iterator[bytes]:
        """Yield the inputs with one key from an offset on, even those that an open transaction holds up."""

    def contains_position(self, number: int, position: Position) -> bool:
        """Return whether the inputs are the ones that led to that position, as far as they are still held."""

    def last_position(self, number: int) -> Position:
        """Return the position at the end of a partition's inputs, or the first if its last offset holds no message."""

    def published(self, number: int) -> Position:
        """Return the position up to which a partition's inputs have had their outputs published."""

    def mark_published(self, number: int, position: Position) -> None:
        """Record that position."""


class Checkpoints(Protocol):
    """The latest saved state of every partition, which workers write and the page and the commands read.

    State is a function of the inputs, so any two workers agree on it at one position. Checkpoints therefore need no
    lock: a write only has to be whole, and never to go back.
    """

    name: str  # This names them in outages and log lines.

    def position(self, partition: int) -> Position:
        """Return the position that a partition's checkpoint reflects, or the log's start if it has none."""

    def load(self, partition: int) -> tuple[Position, States]:
        """Return a partition's whole checkpoint."""

    def load_some(self, partition: int, names: Sequence[str]) -> States:
        """Return those of the named states that a partition's checkpoint has."""

    def with_prefix(self, partition: int, prefix: str) -> States:
        """Return the states whose names begin with a prefix."""

    def latest_tick(self, partition: int) -> datetime | None:
        """Return the time of a partition's latest tick, if this back end leaves idle ticks out of its checkpoints."""

    def clear(self, partition: int) -> None:
        """Delete a partition's checkpoint."""

    def save(
        self, partition: int, position: Position, since: Position | None, states: Callable[[bool], States]
    ) -> bool:
        """Write a checkpoint atomically. Return False, having written nothing, if another worker is ahead.

        If the stored one is still at `since`, `states(False)` gives what has changed. Otherwise `states(True)` gives
        the whole.
        """


class ExpiringValues(Protocol):
    """Small values that all of an installation's processes share, such as sessions, heartbeats and locks."""

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        """Return the value of each key, or None where there is none or it has expired."""

    def put(self, values: Mapping[str, str], lasts: timedelta) -> None:
        """Store values for a time."""

    def claim(self, key: str, lasts: timedelta) -> bool:
        """Take a lock for a time, and return False if someone has it already."""

    def delete(self, key: str) -> None:
        """Delete a value, or give up a lock."""


def read_values(values: ExpiringValues, keys: Sequence[str]) -> dict[str, bytes]:
    """Return those of any number of keys that have a value, with it."""
    found: dict[str, bytes] = {}
    for start in range(0, len(keys), KEYS_PER_READ):
        some = keys[start : start + KEYS_PER_READ]
        found |= {key: value for key, value in zip(some, values.get(some), strict=True) if value}
    return found


class Storage(Protocol):
    """One installation's back end. Making one connects to nothing."""

    name: str  # This names it in outages and messages.
    is_shared: bool  # Whether it is a server that several workers use, and not one machine's own file.
    idle_write_s: float  # A partition in which only time passes is written to no more often than this.

    @property
    def checkpoints(self) -> Checkpoints: ...

    @property
    def values(self) -> ExpiringValues: ...

    def serving(self) -> AbstractContextManager[None]:
        """Hold whatever a service needs to itself while it runs. Raise for a fault that waiting would not mend."""

    def is_stopped(self) -> bool:
        """Return whether it is certain that no service is running, so that waiting for one is of no use."""

    def prepare(self, partition_count: int = PARTITIONS) -> list[str]:
        """Create what is missing. Raise if a worker cannot run on it, and return warnings about what it can run on.

        `partition_count` is for a new log. One that exists keeps its own.
        """

    async def deliver_inputs(self, buffer: PrefetchBuffer) -> None:
        """Tell the buffer which partitions this worker has, and fill it with live inputs, until cancelled."""

    def open_writer(self, compressed: bool = False) -> AbstractContextManager[Writer]:
        """Connect a writer. `compressed` suits large messages that no other program reads."""

    def open_reader(self, topics: Iterable[str], last: float = math.inf) -> AbstractContextManager[Reader]:
        """Connect a reader of these topics, which begins with the `last` messages of each partition."""

    def open_partition_reader(self) -> AbstractContextManager[PartitionReader]:
        """Connect a reader for short reads at any offset."""
