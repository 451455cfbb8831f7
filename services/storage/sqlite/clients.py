"""The writer and the readers of the storage interface, on the table of messages."""

import threading
import time
from collections.abc import Iterable, Iterator
from datetime import datetime

from fermtwin.services.storage.interface import Writer
from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.sqlite.database import Database
from fermtwin.services.storage.sqlite.messages import Message, Messages
from fermtwin.services.storage.topics import INPUTS, SINGLE_PARTITION, partition_of

ROWS_PER_READ = 5_000
OTHER_PROCESS_SECONDS = 0.25  # A reader looks this often for what another process has written.


class SqliteWriter(Writer):
    """Keeps each thread's messages until it flushes, and then stores them in one transaction."""

    def __init__(self, messages: Messages, log_id: str, partition_count: int) -> None:
        self._messages = messages
        self._per_thread = threading.local()
        self._ends_lock = threading.Lock()
        self.log_id = log_id
        self.partition_count = partition_count
        self.ends = {}

    def send(self, topic: str, value: bytes, key: bytes | None = None, partition: int = -1) -> None:
        if partition < 0:
            partition = partition_of((key or b"").decode(), _partition_count(topic, self.partition_count))
        vars(self._per_thread).setdefault("queued", []).append(Message(topic, partition, key, value))

    def flush(self) -> list[int]:
        queued: list[Message] = vars(self._per_thread).pop("queued", [])
        if not queued:
            return []
        offsets = self._messages.append(queued)
        with self._ends_lock:
            for message, offset in zip(queued, offsets, strict=True):
                if message.topic == INPUTS:
                    self.ends[message.partition] = max(offset + 1, self.ends.get(message.partition, 0))
        return offsets


class SqliteReader:
    """Follows every partition of some topics, beginning with the `last` messages of each."""

    def __init__(self, messages: Messages, topics: Iterable[str], partition_count: int, last: float) -> None:
        self._messages = messages
        self._next_offsets: dict[tuple[str, int], int] = {}
        for topic in topics:
            for number in range(_partition_count(topic, partition_count)):
                span = messages.span(topic, number)
                self._next_offsets[topic, number] = int(max(span.start, span.stop - last))

    def poll(self, seconds: float) -> list[bytes]:
        deadline = time.monotonic() + seconds
        while not (values := self._read_some()) and (left_s := deadline - time.monotonic()) > 0:
            with self._messages.appended:
                self._messages.appended.wait(min(left_s, OTHER_PROCESS_SECONDS))
        return values

    def drain(self) -> list[bytes]:
        values: list[bytes] = []
        while more := self._read_some():
            values += more
        return values

    def _read_some(self) -> list[bytes]:
        values = []
        for place, offset in self._next_offsets.items():
            if records := self._messages.read(*place, offset, ROWS_PER_READ):
                values += [record.value or b"" for record in records]
                self._next_offsets[place] = records[-1].offset + 1
        return values


class SqlitePartitionReader:
    """Reads any partition by offset. No transaction is ever open, since a write is stored whole before it is seen."""

    def __init__(self, database: Database, messages: Messages) -> None:
        self._database = database
        self._messages = messages

    def span(self, topic: str, number: int) -> range:
        return self._messages.span(topic, number)

    def committed_ends(self, numbers: Iterable[int]) -> dict[int, int]:
        return self._messages.ends(INPUTS, list(numbers))

    def written_ends(self, numbers: Iterable[int]) -> dict[int, int]:
        return self.committed_ends(numbers)

    def read(self, topic: str, number: int, start: int, limit: int, may_skip_ticks: bool = False) -> list[LogRecord]:
        return self._messages.read(topic, number, start, limit, may_skip_ticks)

    def values_with_key(self, topic: str, number: int, key: bytes, arrived_since: datetime | None) -> Iterator[bytes]:
        start = self._messages.offset_before(topic, number, arrived_since) if arrived_since else 0
        return self._messages.values_with_key(topic, number, key, start)

    def inputs_with_key(self, number: int, key: bytes, start: int) -> Iterator[bytes]:
        return self._messages.values_with_key(INPUTS, number, key, start)

    def contains_position(self, number: int, position: Position) -> bool:
        return position.offset == 0 or position == self._position_at(number, position.offset)

    def last_position(self, number: int) -> Position:
        return self._position_at(number, self.span(INPUTS, number).stop)

    def published(self, number: int) -> Position:
        rows = self._database.query("SELECT position FROM published WHERE partition = ?", (number,))
        return Position.parse(rows[0][0]) if rows else Position()

    def mark_published(self, number: int, position: Position) -> None:
        # If a power cut loses the mark, some outputs are repeated, which consumers must allow for anyway.
        with self._database.transaction(is_durable=False) as connection:
            connection.execute("REPLACE INTO published VALUES (?, ?)", (number, str(position)))

    def _position_at(self, number: int, offset: int) -> Position:
        found = self.read(INPUTS, number, offset - 1, 1) if offset else []
        return Position.after(found[0]) if found else Position()


def _partition_count(topic: str, input_partitions: int) -> int:
    return 1 if topic in SINGLE_PARTITION else input_partitions
