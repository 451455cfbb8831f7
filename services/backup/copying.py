"""Copies a log from one back end to another, through the storage interface and a few thousand messages at a time.

Kafka's offsets have gaps, so the copy has offsets of its own, and whatever names an offset is written anew.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import ValidationError

from fermtwin.services.progress import Advance, ShowProgress, unshown
from fermtwin.services.storage.blobs import BlobStore
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.interface import Checkpoints, PartitionReader, States, Storage, Writer
from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.restore_marks import BEGUN, ENDED
from fermtwin.services.storage.topics import INPUTS, MODELS, OUTPUTS, REGISTRY, SETPOINTS, SNAPSHOTS
from fermtwin.services.worker.snapshots import Snapshots
from fermtwin.twin.schema.events import InputsLost
from fermtwin.twin.schema.outputs import Setpoint

MESSAGES_PER_READ = 5_000


class SavedState(NamedTuple):
    """A partition's whole state, and the position in its inputs that the state reflects."""

    position: Position
    states: States


class OpenLog(NamedTuple):
    """The clients of one back end."""

    reader: PartitionReader
    writer: Writer
    checkpoints: Checkpoints

    @property
    def partitions(self) -> range:
        return range(self.writer.partition_count)

    def blobs(self, topic: str, number: int = 0) -> BlobStore:
        return BlobStore(self.reader, self.writer, topic, number)

    def snapshots(self, number: int) -> Snapshots:
        return Snapshots(self.blobs(SNAPSHOTS, number))

    def pages(self, topic: str, number: int, offsets: range) -> Iterator[list[LogRecord]]:
        """Yield the messages at these offsets, some at a time."""
        start = offsets.start
        while start < offsets.stop:
            found = self.reader.read(topic, number, start, MESSAGES_PER_READ)
            page = [record for record in found if record.offset < offsets.stop]
            if not page:
                return
            yield page
            start = page[-1].offset + 1

    def published_offset(self, number: int) -> int:
        """Return the offset below which a worker has written all that a partition's inputs sent to other partitions."""
        published = self.reader.published(number)
        return published.offset if self.reader.contains_position(number, published) else 0

    def latest_state(self, number: int) -> SavedState | None:
        """Return the later of a partition's checkpoint and snapshot, leaving out one that belongs to another log."""
        found = []
        with suppress(CacheError):  # The snapshot and the inputs give the same state.
            position, states = self.checkpoints.load(number)
            if position.offset:
                found.append(SavedState(position, states))
        if snapshot := self.snapshots(number).latest():
            position, load = snapshot
            found.append(SavedState(position, load()))
        usable = [saved for saved in found if self.reader.contains_position(number, saved.position)]
        return max(usable, key=lambda saved: saved.position.offset, default=None)


@contextmanager
def open_log(storage: Storage) -> Iterator[OpenLog]:
    with storage.open_writer() as writer, storage.open_partition_reader() as reader:
        yield OpenLog(reader, writer, storage.checkpoints)


def copy_log(source: OpenLog, target: OpenLog, progress: ShowProgress = unshown) -> None:
    """Append all that a log holds now to another, with each partition's latest state as a snapshot.

    The source may be in use. Its outputs, states and marks are taken before its inputs, and its models after them, so
    that the copy has the cause of everything in it. Live setpoints are left out.
    """
    output_spans = {
        (topic, number): source.reader.span(topic, number) for topic in OUTPUTS.values() for number in source.partitions
    }
    states = {number: source.latest_state(number) for number in source.partitions}
    published = {number: source.published_offset(number) for number in source.partitions}
    ends = source.reader.committed_ends(source.partitions)
    input_count = sum(ends[number] - source.reader.span(INPUTS, number).start for number in source.partitions)
    with progress("Copying the inputs", input_count) as advance:
        for number in source.partitions:
            _copy_inputs(source, target, number, ends[number], states.pop(number), published[number], advance)
    _copy_models(source.blobs(MODELS), target.blobs(MODELS))
    with progress("Copying the outputs", sum(map(len, output_spans.values()))) as advance:
        for (topic, number), span in output_spans.items():
            _copy_messages(source, target, topic, number, span, advance)
    # This goes last, since the devices and users in it may write to the target as soon as it knows them.
    _copy_messages(source, target, REGISTRY, 0, source.reader.span(REGISTRY, 0), lambda count: None)


def is_live_setpoint(value: bytes) -> bool:
    """Return whether a message is a lease that has not expired, which a plant would still obey."""
    try:
        return Setpoint.model_validate_json(value).expires_at > datetime.now(UTC)
    except ValidationError:
        return False


def _copy_inputs(
    source: OpenLog,
    target: OpenLog,
    number: int,
    end: int,
    saved: SavedState | None,
    published_offset: int,
    advance: Advance,
) -> None:
    """Copy a partition's inputs up to an offset, and its state and published mark with their positions in the copy."""
    start = source.reader.span(INPUTS, number).start
    if start > 0:
        # The copy begins at offset 0, so nothing else would tell a rebuild from the inputs that some are missing.
        cause = f"Partition {number}: Kafka had deleted its first {start:,} inputs before the backup"
        target.writer.send_input(InputsLost(time=datetime.now(UTC), cause=cause), number)
        target.writer.flush()
    position = published = target.reader.last_position(number)
    next_offset = position.offset
    # An empty state makes a worker skip whatever the target held before.
    saved = saved or SavedState(Position(), {})
    for page in source.pages(INPUTS, number, range(start, end)):
        offsets = _append(target.writer, INPUTS, number, page)
        if offsets != list(range(next_offset, next_offset + len(page))):
            raise StorageError(f"another program wrote to {INPUTS} meanwhile, so the copy is not whole")
        next_offset += len(page)
        position = _copied_position(page, offsets, saved.position.offset) or position
        published = _copied_position(page, offsets, published_offset) or published
        advance(len(page))
    if position.offset:
        target.snapshots(number).put(saved.states, position)
    if published.offset:
        target.reader.mark_published(number, published)


def _copied_position(page: list[LogRecord], copied_offsets: list[int], offset: int) -> Position | None:
    """Return the position in the copy after the last of a page's messages that lies below an offset, if any does."""
    below = sum(record.offset < offset for record in page)
    return Position.after(LogRecord(copied_offsets[below - 1], page[below - 1].value)) if below else None


def _copy_models(source: BlobStore, target: BlobStore) -> None:
    skipped = {BEGUN, ENDED, *(manifest.name for manifest in target.manifests())}
    for manifest in reversed(list(source.manifests())):
        if manifest.name not in skipped:
            target.put(manifest.name, source.get(manifest))


def _copy_messages(source: OpenLog, target: OpenLog, topic: str, number: int, offsets: range, advance: Advance) -> None:
    # Retention may have deleted the first of them while the inputs were being copied.
    held = range(source.reader.span(topic, number).start, offsets.stop) if offsets else offsets
    for page in source.pages(topic, number, held):
        kept = [record for record in page if not (topic == SETPOINTS and is_live_setpoint(record.value or b""))]
        _append(target.writer, topic, number, kept)
        advance(len(page))


def _append(writer: Writer, topic: str, number: int, records: list[LogRecord]) -> list[int]:
    for record in records:
        writer.send(topic, record.value or b"", record.key, number)
    return writer.flush()
