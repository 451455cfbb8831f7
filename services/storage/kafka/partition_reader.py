"""Reads Kafka by offset, and keeps the mark of how far outputs have been published."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError

from fermtwin.services.storage.kafka.clients import CONSUMING, next_offset
from fermtwin.services.storage.kafka.connection import REQUEST_TIMEOUT_MS, REQUEST_TIMEOUT_S, Kafka, as_storage_errors
from fermtwin.services.storage.kafka.topics import PUBLISHED_GROUP
from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.topics import INPUTS

SCAN_MESSAGES = 50_000  # A search for one key fetches this many at a time.
POLL_MS = 20


class KafkaPartitionReader:
    """Reads any partition by offset, and sees only what is committed.

    Offsets have gaps where a transaction was aborted, and at each transaction's marker.
    """

    def __init__(self, kafka: Kafka, consumer: KafkaConsumer, uncommitted: KafkaConsumer) -> None:
        """`uncommitted` sees all that was written. It tells one log from another, and never feeds a tank."""
        self._kafka = kafka
        self._consumer = consumer
        self._uncommitted = uncommitted

    def span(self, topic: str, number: int) -> range:
        return _span(self._consumer, self._place(topic, number))

    def committed_ends(self, numbers: Iterable[int]) -> dict[int, int]:
        return _ends(self._consumer, [self._place(INPUTS, number) for number in numbers])

    def written_ends(self, numbers: Iterable[int]) -> dict[int, int]:
        return _ends(self._uncommitted, [self._place(INPUTS, number) for number in numbers])

    def read(self, topic: str, number: int, start: int, limit: int, may_skip_ticks: bool = False) -> list[LogRecord]:
        return _fetch(self._consumer, self._place(topic, number), start, limit)

    @as_storage_errors()
    def values_with_key(self, topic: str, number: int, key: bytes, arrived_since: datetime | None) -> Iterator[bytes]:
        place = self._place(topic, number)
        span = _span(self._consumer, place)
        start = span.start
        if arrived_since and not self._kafka.embedded:  # The embedded broker cannot seek by time.
            since_ms = max(int(1000 * arrived_since.timestamp()), 0)
            first = self._consumer.offsets_for_times({place: since_ms}, REQUEST_TIMEOUT_MS)[place]
            start = first.offset if first else span.stop
        return _values_with_key(self._consumer, place, key, range(start, span.stop))

    def inputs_with_key(self, number: int, key: bytes, start: int) -> Iterator[bytes]:
        place = self._place(INPUTS, number)
        span = _span(self._uncommitted, place)
        return _values_with_key(self._uncommitted, place, key, range(max(start, span.start), span.stop))

    def contains_position(self, number: int, position: Position) -> bool:
        span = _span(self._uncommitted, self._place(INPUTS, number))
        if not span.start < position.offset <= span.stop:
            return position.offset <= span.start
        return position == self._position_after(number, position.offset - 1)

    def last_position(self, number: int) -> Position:
        span = _span(self._uncommitted, self._place(INPUTS, number))
        return self._position_after(number, span[-1]) if span else Position()

    @as_storage_errors()
    def published(self, number: int) -> Position:
        mark = self._consumer.committed(self._place(INPUTS, number), metadata=True, timeout_ms=REQUEST_TIMEOUT_MS)
        # Release 0.1.0 used librdkafka, which ends the text with a NUL.
        return Position.parse(mark.metadata.rstrip("\0")) if mark and mark.metadata else Position()

    @as_storage_errors()
    def mark_published(self, number: int, position: Position) -> None:
        """Record that position, as a committed offset of a consumer group which nothing joins."""
        mark = OffsetAndMetadata(position.offset, str(position), leader_epoch=-1)
        self._consumer.commit({self._place(INPUTS, number): mark}, REQUEST_TIMEOUT_MS)

    def _position_after(self, number: int, offset: int) -> Position:
        found = _fetch(self._uncommitted, self._place(INPUTS, number), offset, 1)
        return Position.after(found[0]) if found else Position()

    def _place(self, topic: str, number: int) -> TopicPartition:
        return TopicPartition(self._kafka.name_of(topic), number)


@as_storage_errors()
def _span(consumer: KafkaConsumer, place: TopicPartition) -> range:
    start = consumer.beginning_offsets([place], REQUEST_TIMEOUT_MS)[place]
    return range(start, _ends(consumer, [place])[place.partition])


@as_storage_errors()
def _ends(consumer: KafkaConsumer, places: list[TopicPartition]) -> dict[int, int]:
    return {place.partition: end for place, end in consumer.end_offsets(places, REQUEST_TIMEOUT_MS).items()}


def _values_with_key(consumer: KafkaConsumer, place: TopicPartition, key: bytes, offsets: range) -> Iterator[bytes]:
    start = offsets.start
    while start < offsets.stop:
        found = _fetch(consumer, place, start, SCAN_MESSAGES)
        if not found:
            return
        yield from (record.value or b"" for record in found if record.key == key)
        start = found[-1].offset + 1


@as_storage_errors()
def _fetch(consumer: KafkaConsumer, place: TopicPartition, start: int, limit: int) -> list[LogRecord]:
    """Return the messages from an offset on, up to the limit or to the end of the partition."""
    end = _ends(consumer, [place])[place.partition]
    consumer.assign([place])
    consumer.seek(place, start)
    records: list[LogRecord] = []
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while len(records) < limit and next_offset(consumer, place) < end:
        if time.monotonic() > deadline:
            raise KafkaTimeoutError(f"waiting for offset {start} of {place.topic} partition {place.partition}")
        messages = consumer.poll(POLL_MS, limit - len(records)).get(place, [])
        records += [LogRecord(message.offset, message.value, message.key) for message in messages]
    # This drops what was fetched ahead, which a later read must not use: the log may have been restored by then.
    consumer.unsubscribe()
    consumer.poll(0)
    return records


@contextmanager
def open_partition_reader(kafka: Kafka) -> Iterator[KafkaPartitionReader]:
    """Connect a reader that is tuned for short fetches at any offset."""
    options = CONSUMING | {"fetch_max_wait_ms": 5, "enable_incremental_fetch_sessions": False}
    with (
        kafka.connect(KafkaConsumer, **options | {"isolation_level": "read_uncommitted"}) as uncommitted,
        kafka.connect(KafkaConsumer, **options, group_id=kafka.name_of(PUBLISHED_GROUP)) as consumer,
    ):
        yield KafkaPartitionReader(kafka, consumer, uncommitted)
