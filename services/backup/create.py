"""Writes a backup of an installation, which may be running."""

from datetime import UTC, datetime
from pathlib import Path

from fermtwin.services.backup.copying import copy_log, open_log
from fermtwin.services.backup.files import clone, draft_of, finish_backup, is_backup, rename_durably, require_room
from fermtwin.services.progress import ShowProgress, unshown
from fermtwin.services.storage.interface import Storage
from fermtwin.services.storage.restore_marks import RestoreWatch
from fermtwin.services.storage.sqlite.retention import compact_registry
from fermtwin.services.storage.sqlite.storage import SqliteStorage
from fermtwin.services.storage.topics import REGISTRY
from fermtwin.twin.errors import InputError


def back_up(storage: Storage, path: Path, progress: ShowProgress = unshown) -> None:
    """Write a backup and check it. Only then does it take its name, and replace an earlier backup of that name."""
    _check_destination(storage, path)
    made = datetime.now(UTC)
    with draft_of(path) as draft:
        if isinstance(storage, SqliteStorage):
            require_room(storage.database, path.parent, storage.database.path.parent)
            copy_data_file(storage, draft, progress)
        else:
            _copy_shared_log(storage, draft, progress)
        compact_registry(draft.database)
        finish_backup(draft.database, made, progress)
        rename_durably(draft.database.path, path)


def copy_data_file(source: SqliteStorage, draft: SqliteStorage, progress: ShowProgress) -> None:
    """Copy a data file, with its checkpoints turned into snapshots, which no bridge takes for a tank's status."""
    clone(source.database, draft.database, progress)
    with open_log(draft) as log:
        for number in log.partitions:
            saved = log.latest_state(number)
            if saved and saved.position == log.checkpoints.position(number):
                log.snapshots(number).put(saved.states, saved.position)
            log.checkpoints.clear(number)


def _copy_shared_log(storage: Storage, draft: SqliteStorage, progress: ShowProgress) -> None:
    # A reader raises if there are no topics, whereas a writer would create them.
    with storage.open_reader([REGISTRY], last=0), open_log(storage) as source:
        restores = RestoreWatch(source.reader, source.writer)
        draft.database.create(source.writer.partition_count)
        with open_log(draft) as target:
            copy_log(source, target, progress)
        restores.check()


def _check_destination(storage: Storage, path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    if isinstance(storage, SqliteStorage) and storage.owns(path):
        raise InputError(f"{path} belongs to the cellar's own data file: give the backup another name")
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file, such as {path / 'backup.sqlite'}")
    is_placeholder = path.is_file() and path.stat().st_size == 0  # `mktemp` leaves one.
    if path.exists() and not is_placeholder and not is_backup(path):
        raise InputError(f"{path} exists and is not a backup, so it will not be overwritten")
