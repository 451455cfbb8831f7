"""Restores a backup, on one machine or into Kafka. Afterwards no tank is commanded until a person arms it."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from fermtwin.services.backup.copying import OpenLog, SavedState, copy_log, is_live_setpoint, open_log
from fermtwin.services.backup.create import copy_data_file
from fermtwin.services.backup.files import FILE_SUFFIXES, draft_of, rename_durably, require_room
from fermtwin.services.backup.handover import requesting_handover
from fermtwin.services.progress import ShowProgress, unshown
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.interface import Storage
from fermtwin.services.storage.position import LogRecord, Position
from fermtwin.services.storage.registry import Registry
from fermtwin.services.storage.restore_marks import BEGUN, ENDED, FRESH_TOPICS, RestoreWatch
from fermtwin.services.storage.sqlite.folder import replaced_path
from fermtwin.services.storage.sqlite.storage import SqliteStorage
from fermtwin.services.storage.topics import INPUTS, MODELS, REGISTRY, SETPOINTS
from fermtwin.services.worker.event_groups import complete_groups
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import (
    BatchLearnt,
    EventGroup,
    Input,
    InputsLost,
    TankEvent,
    TankInput,
    Tick,
    parse_input,
)

SERVICE_STOP_SECONDS = 120  # The service on a data folder gets this long to close its file.
WORKERS_STOP_SECONDS = 3.0  # Workers on Kafka look for a restore once a second.
RECENT_INPUTS = 10_000  # A command that a backup has cut short is among this many of a partition's last inputs.


def restore_data_file(backup: SqliteStorage, target: SqliteStorage, progress: ShowProgress = unshown) -> Path | None:
    """Put a backup in the place of a data file, and return where the old one is now, if there was one.

    The new file is made whole first, so a running service stands aside only while the two are renamed.
    """
    path = target.database.path
    target.database.make_folder()
    _require_owner(path)
    require_room(backup.database, path.parent, path.parent)
    with draft_of(path) as draft:
        copy_data_file(backup, draft, progress)
        backup.database.close()  # It may be the data file itself, and Windows cannot rename an open file.
        with draft.database.transaction() as connection:
            # With a new id, the watermarks of the old file do not apply.
            connection.execute("UPDATE installation SET log_id = ?", (uuid4().hex,))
            connection.create_function("is_live", 1, is_live_setpoint)
            connection.execute("DELETE FROM messages WHERE topic = ? AND is_live(value)", (SETPOINTS,))
        with open_log(draft) as log:
            _stop_commands(log)
        draft.database.set_journal_mode("WAL")
        with requesting_handover(path.parent), target.exclusive(SERVICE_STOP_SECONDS), target.creating():
            target.database.close()
            try:
                kept = _keep_aside(path)
                rename_durably(draft.database.path, path)
            except PermissionError:
                raise StorageError(
                    f"cannot replace {path}, because another fermtwin command, such as `watch`, or another program "
                    "has it open. End that, and restore again"
                ) from None
    return kept


def restore_shared_log(backup: SqliteStorage, target: Storage, progress: ShowProgress = unshown) -> None:
    """Copy a backup into an installation that has no batches, devices or users. Its workers wait meanwhile."""
    with open_log(backup) as source:
        target.prepare(source.writer.partition_count)
        with open_log(target) as log:
            RestoreWatch(log.reader, log.writer)
            _require_unused(log)
            if log.partitions != source.partitions:
                raise StorageError(
                    f"the backup has {len(source.partitions)} partitions and {INPUTS} has {len(log.partitions)}, and "
                    f"tanks cannot change partition. {FRESH_TOPICS}, before any worker starts on them"
                )
            log.blobs(MODELS).put(BEGUN, b"")
            time.sleep(WORKERS_STOP_SECONDS)
            _set_clocks_back(source, log)
            copy_log(source, log, progress)
            _stop_commands(log)
            log.blobs(MODELS).put(ENDED, b"")


def _stop_commands(log: OpenLog) -> None:
    """End each partition with `inputs_lost`, and see that nothing before that is published or shown as a status."""
    _complete_recent_groups(log)  # No worker will, once they count as published.
    forwarded = [event for number in log.partitions for event in _unsent_forwards(log, number)]
    now = datetime.now(UTC)
    for number in log.partitions:
        log.reader.mark_published(number, log.reader.last_position(number))
    log.writer.write([InputsLost(time=now, cause=f"The cellar was restored from a backup at {now:%Y-%m-%d %X} UTC")])
    log.writer.write(forwarded)  # They follow the marks, so that a tank which refuses a batch can send it back.
    with suppress(CacheError):  # A worker prefers the later snapshot, and drops a checkpoint of another log.
        for number in log.partitions:
            log.checkpoints.clear(number)


def _complete_recent_groups(log: OpenLog) -> None:
    """Write the rest of any command of which the backup has only a part."""
    groups: list[EventGroup] = []
    for number in log.partitions:
        for page in log.pages(INPUTS, number, log.reader.span(INPUTS, number)[-RECENT_INPUTS:]):
            groups += [event for event in map(_parsed, page) if isinstance(event, EventGroup)]
    complete_groups(sorted(groups, key=lambda group: group.time), log.reader, log.writer)


def _unsent_forwards(log: OpenLog, number: int) -> list[TankInput | BatchLearnt]:
    """Return what a partition's last inputs send to other partitions, such as a batch that is being transferred.

    The backup may have been made before a worker wrote that. A tank drops whatever it gets twice.
    """
    saved = log.latest_state(number) or SavedState(Position(), {})
    published_offset = max(log.published_offset(number), saved.position.offset)
    end = log.reader.span(INPUTS, number).stop
    if published_offset >= end:
        return []
    # These take seconds to import.
    from fermtwin.control import Cellar
    from fermtwin.services.worker.partition import Partition
    from fermtwin.twin.batch.models import Models

    try:
        cellar = Cellar.restore(saved.states, find_models=lambda names: Models())  # It makes no forecast.
    except InputError:  # A worker, too, would begin again from the first input.
        cellar, saved = Cellar(), SavedState(Position(), {})
    cellar.keep_only_records()
    partition = Partition(number, len(log.partitions), cellar, saved.position, published_offset)
    for page in log.pages(INPUTS, number, range(saved.position.offset, end)):
        partition.process(page)
    return partition.take_forwarded()


def _require_owner(path: Path) -> None:
    """Raise if root would make a file that the service, which runs as another user, could not open."""
    owned = path if path.exists() else path.parent
    if hasattr(os, "geteuid") and os.geteuid() == 0 and (owner := owned.stat().st_uid) != 0:
        raise InputError(f"{owned} belongs to another user. Restore as that one, such as with sudo -u '#{owner}'")


def _keep_aside(path: Path) -> Path | None:
    """Rename a data file and its write-ahead log, without opening them, since they may be damaged."""
    now = datetime.now(UTC)
    while (kept := replaced_path(path.parent, now)).exists():
        now += timedelta(seconds=1)
    # The main file goes first. If this is cut short, the service must not find it without its latest writes.
    present = [suffix for suffix in FILE_SUFFIXES if Path(f"{path}{suffix}").exists()]
    for suffix in present:
        Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
    return kept if "" in present else None


def _require_unused(log: OpenLog) -> None:
    """Raise unless the log has only what a worker writes by itself, such as ticks and settings."""
    registry = Registry()
    for page in log.pages(REGISTRY, 0, log.reader.span(REGISTRY, 0)):
        registry.apply(record.value or b"" for record in page)
    if registry.users or registry.devices or registry.api_tokens:
        raise StorageError(f"Kafka already has users or devices, and a restore cannot replace them. {FRESH_TOPICS}")
    for number in log.partitions:
        for page in log.pages(INPUTS, number, log.reader.span(INPUTS, number)):
            if any(isinstance(_parsed(record), TankEvent) for record in page):
                raise StorageError(f"Kafka already has batches, and a restore cannot replace them. {FRESH_TOPICS}")


def _set_clocks_back(source: OpenLog, log: OpenLog) -> None:
    """Where a worker has ticked, go back to the backup's first input, in case state is ever rebuilt from the start."""
    for number in log.partitions:
        if log.reader.span(INPUTS, number):
            events = (event for record in source.reader.read(INPUTS, number, 0, 100) if (event := _parsed(record)))
            if first := min((event.time for event in events), default=None):
                log.writer.send_input(Tick(time=first, accepted=True), number)
    log.writer.flush()


def _parsed(record: LogRecord) -> Input | None:
    try:
        return parse_input(record.value or b"")
    except InputError:
        return None
