"""The table of messages, which holds every topic's partitions as Kafka would.

A clock that ticks steadily would fill the disk, so a run of such ticks shares one row: it has the first tick, and the
number of `repeats`. Readers get every tick back, byte for byte, so a replay is exact.
"""

import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from fermtwin.services.storage.position import LogRecord
from fermtwin.services.storage.prefetch import PrefetchBuffer
from fermtwin.services.storage.sqlite.database import Database
from fermtwin.services.storage.topics import INPUTS

TICK_STEP_SECONDS = 15  # This is part of the file's format. Ticks at any other interval each take a row.
# A long run moves to the table's end this often. The idle partitions' runs then share a page, and a tick writes one.
GATHER_EVERY_TICKS = 60
SPARSE_TICKS = 1_440  # A reader that may skip ticks gets one in this many, so that the clock never seems to leap.
SCAN_OFFSETS = 20_000  # A search for one key covers this many at a time, so that other reads get their turn.

_SECOND = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_STEADY_TICK = re.compile(rb'\{"type":"tick",.*"accepted":false\}')
_IN_PARTITION = "FROM messages WHERE topic = ?1 AND partition = ?2"
_MOVE_TO_END = "UPDATE messages SET rowid = (SELECT max(rowid) + 1 FROM messages) WHERE rowid = ?"


class Message(NamedTuple):
    """A message on its way into the log."""

    topic: str
    partition: int
    key: bytes | None
    value: bytes


class Messages:
    """Appends to the log and reads it. Threads of this process hear of each append at once."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.appended = threading.Condition()
        self.live_inputs: PrefetchBuffer | None = None  # While a worker runs in this process, this is its buffer.

    def append(self, messages: Sequence[Message]) -> list[int]:
        """Store all of the messages or none, and return their offsets once they are on the disk."""
        with self._database.transaction() as connection:
            offsets = [_append(connection, message) for message in messages]
        if buffer := self.live_inputs:
            for message, offset in zip(messages, offsets, strict=True):
                if message.topic == INPUTS:
                    buffer.put(message.partition, LogRecord(offset, message.value))
        with self.appended:
            self.appended.notify_all()
        return offsets

    def span(self, topic: str, partition: int) -> range:
        """Return the offsets that a partition holds."""
        first = f"SELECT min(offset) {_IN_PARTITION}"
        end = f"SELECT offset + repeats {_IN_PARTITION} ORDER BY offset DESC LIMIT 1"
        [(start, stop)] = self._database.query(f"SELECT ({first}), ({end})", (topic, partition))
        return range(start or 0, stop or 0)

    def ends(self, topic: str, partitions: Sequence[int]) -> dict[int, int]:
        """Return the offset at which each partition ends, in one query, since the archive asks before each answer."""
        if not partitions:
            return {}
        end = "(SELECT offset + repeats FROM messages WHERE topic = ? AND partition = ? ORDER BY offset DESC LIMIT 1)"
        values = [value for partition in partitions for value in (topic, partition)]
        [ends] = self._database.query(f"SELECT {', '.join([end] * len(partitions))}", values)
        return {partition: offset or 0 for partition, offset in zip(partitions, ends, strict=True)}

    def read(self, topic: str, partition: int, start: int, limit: int, may_skip_ticks: bool = False) -> list[LogRecord]:
        """Return up to `limit` messages from an offset on."""
        row_with_start = f"coalesce((SELECT max(offset) {_IN_PARTITION} AND offset <= ?3), 0)"
        rows = self._database.query(
            f"SELECT offset, repeats, value, key {_IN_PARTITION} AND offset >= {row_with_start} "
            "ORDER BY offset LIMIT ?4",
            (topic, partition, start, limit + 1),  # The first row may end before `start`, where there is a gap.
        )
        records: list[LogRecord] = []
        for first, repeats, value, key in rows:
            offsets: Sequence[int] = range(max(first, start), first + repeats)
            if may_skip_ticks and len(offsets) > 2 and _STEADY_TICK.fullmatch(value):
                offsets = [*offsets[:-1:SPARSE_TICKS], offsets[-1]]
            for offset in offsets[: limit - len(records)]:
                records.append(LogRecord(offset, _repeated(value, offset - first), key))
            if len(records) == limit:
                break
        return records

    def values_with_key(self, topic: str, partition: int, key: bytes, start: int) -> Iterator[bytes]:
        """Yield the messages with one key, from an offset up to now."""
        span = self.span(topic, partition)
        for low in range(max(start, span.start), span.stop, SCAN_OFFSETS):
            rows = self._database.query(
                f"SELECT value {_IN_PARTITION} AND offset >= ?3 AND offset < ?4 AND key = ?5 ORDER BY offset",
                (topic, partition, low, low + SCAN_OFFSETS, key),
            )
            yield from (value for [value] in rows)

    def offset_before(self, topic: str, partition: int, moment: datetime) -> int:
        """Return the offset of the last row that arrived before a time, or 0 if none did."""
        rows = self._database.query(
            f"SELECT offset {_IN_PARTITION} AND arrived_s < ?3 ORDER BY offset DESC LIMIT 1",
            (topic, partition, int(moment.timestamp())),
        )
        return rows[0][0] if rows else 0

    def last_tick(self, partition: int) -> bytes | None:
        """Return the latest tick among a partition's inputs."""
        rows = self._database.query(
            f"SELECT value, repeats {_IN_PARTITION} AND key IS NULL AND instr(value, ?3) ORDER BY offset DESC LIMIT 1",
            (INPUTS, partition, b'"type":"tick"'),
        )
        return _repeated(rows[0][0], rows[0][1] - 1) if rows else None


def _append(connection: sqlite3.Connection, message: Message) -> int:
    """Add a message to its partition, as a new row or as one more repeat of the last, and return its offset."""
    last = connection.execute(
        f"SELECT rowid, offset, repeats, arrived_s, key IS NULL, iif(key IS NULL, value, NULL) {_IN_PARTITION} "
        "ORDER BY offset DESC LIMIT 1",
        (message.topic, message.partition),
    ).fetchone()
    offset, arrived_s = 0, int(time.time())
    if last:
        row_id, first, repeats, last_arrived_s, has_no_key, first_value = last
        offset = first + repeats
        arrived_s = max(arrived_s, last_arrived_s)  # Searches by time need it to rise, even if the clock goes back.
        may_repeat = message.topic == INPUTS and message.key is None and has_no_key
        if may_repeat and message.value == _repeated(first_value, repeats):
            connection.execute("UPDATE messages SET repeats = repeats + 1 WHERE rowid = ?", (row_id,))
            if repeats % GATHER_EVERY_TICKS == 0:
                connection.execute(_MOVE_TO_END, (row_id,))
            return offset
    row = (message.topic, message.partition, offset, arrived_s, message.key, message.value)
    connection.execute("INSERT INTO messages VALUES (?, ?, ?, 1, ?, ?, ?)", row)
    return offset


def _repeated(value: bytes, steps: int) -> bytes:
    """Return a message with the first time in it moved on by some steps.

    It works on the text, so that a later change to how events are written cannot change what a file holds.
    """
    found = _SECOND.search(value) if steps else None
    if found is None:
        return value
    try:
        moved = datetime.fromisoformat(found[0].decode()) + timedelta(seconds=TICK_STEP_SECONDS * steps)
    except (ValueError, OverflowError):
        return value
    return value[: found.start()] + moved.isoformat().encode() + value[found.end() :]
