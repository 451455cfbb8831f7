"""The backup file: a data file with no write-ahead log, and with a table that has its date and its checksum."""

import glob
import hashlib
import math
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from uuid import uuid4

from fermtwin.services.progress import ShowProgress, unshown
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.sqlite.database import STEPS_PER_REPORT, DamagedFileError, Database
from fermtwin.services.storage.sqlite.storage import SqliteStorage

DRAFT_SUFFIX = ".draft"
FILE_SUFFIXES = ("", "-wal", "-shm", "-journal")  # SQLite keeps these files for one database, the main one first.
ABANDONED_AFTER_S = 12 * 3_600  # A draft that has not been written to for this long belongs to no running command.
ROWS_PER_DIGEST = 100  # A row may have half a megabyte.
RESERVED_BYTES = 200_000_000  # A copy leaves this much free on the disk that the cellar is on.

# SQLite checks only its own structure, and would not notice a changed byte inside a message.
_CHECKSUMMED = (
    "SELECT CAST(sql AS BLOB), x'' FROM sqlite_schema WHERE sql NOT NULL AND name != 'backup' ORDER BY name",
    "SELECT CAST(printf('%s %s', log_id, partition_count) AS BLOB), x'' FROM installation",
    """SELECT CAST(printf('%s %s %s %s %s %s %s', topic, partition, offset, repeats, arrived_s, hex(key), length(value))
        AS BLOB), coalesce(CAST(value AS BLOB), x'') FROM messages ORDER BY rowid""",
)


@contextmanager
def open_backup(path: Path, progress: ShowProgress = unshown) -> Iterator[SqliteStorage]:
    """Check the whole of a backup, and open it for reading. A data file, which has no checksum, serves as one."""
    if not path.is_file():
        raise StorageError(f"{path} is not a file")
    backup = SqliteStorage(path, is_read_only=True)
    with closing(backup.database) as database:
        with progress("Checking the backup's tables", None) as advance:
            database.check(with_indexes=True, meanwhile=lambda: advance(0))
        if database.is_backup():
            checksum = _checksum(database, progress, "Checking the backup's checksum")
            if database.query("SELECT checksum FROM backup") != [(checksum,)]:
                raise database.damaged("its checksum is wrong")
        yield backup


def made_at(backup: Database) -> datetime | None:
    """Return when a backup was made, or None for a data file."""
    if backup.is_backup():
        with suppress(ValueError, TypeError):
            return datetime.fromisoformat(backup.query("SELECT made FROM backup")[0][0])
    return None


def is_backup(path: Path) -> bool:
    with suppress(StorageError), closing(Database(path, is_read_only=True)) as database:
        return path.is_file() and database.is_backup()
    return False


def finish_backup(draft: Database, made: datetime, progress: ShowProgress) -> None:
    """Turn a draft into a backup, as one plain file."""
    checksum = _checksum(draft, progress, "Taking the checksum")
    with draft.transaction() as connection:
        connection.execute("CREATE TABLE backup (made TEXT NOT NULL, checksum TEXT NOT NULL)")
        connection.execute("INSERT INTO backup VALUES (?, ?)", (made.astimezone(UTC).isoformat(), checksum))
    draft.set_journal_mode("DELETE")
    try:
        with open_backup(draft.path, progress):
            pass
    except DamagedFileError as error:
        raise StorageError(f"the copy is damaged ({error.detail}), so the data file or a disk is at fault") from None


@contextmanager
def draft_of(path: Path) -> Iterator[SqliteStorage]:
    """Yield a storage whose file is yet to be made, beside `path`. It is deleted unless the block renames it."""
    _delete_abandoned_drafts(path)
    draft = SqliteStorage(path.with_name(f"{path.name}.{uuid4().hex[:8]}{DRAFT_SUFFIX}"))
    try:
        yield draft
    finally:
        draft.database.close()
        for suffix in FILE_SUFFIXES:
            with suppress(OSError):
                Path(f"{draft.database.path}{suffix}").unlink()


def clone(source: Database, draft: Database, progress: ShowProgress) -> None:
    """Copy a file as it is at one moment, without its sessions, heartbeats and locks. No writer has to wait."""
    with draft.explained():
        draft.path.touch(mode=0o600)  # It holds the hashes of passwords and tokens.
    with (
        source.explained(),
        closing(source.connect()) as connection,
        progress("Copying the cellar", _used_bytes(source)) as advance,
    ):
        copied_bytes = 0

        def show_size() -> None:
            nonlocal copied_bytes
            size_bytes = draft.path.stat().st_size
            advance(size_bytes - copied_bytes)
            copied_bytes = size_bytes

        connection.set_progress_handler(show_size, STEPS_PER_REPORT)
        try:
            connection.execute("VACUUM INTO ?", (str(draft.path.absolute()),))
        except sqlite3.OperationalError as error:
            raise StorageError(f"cannot copy {source.path} into {draft.path.parent}: {error}") from None
    with draft.transaction() as connection:
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("DELETE FROM expiring")
        connection.execute("DROP TABLE IF EXISTS backup")


def missing_bytes(source: Database, folder: Path, data_folder: Path) -> int:
    """Return how much more room a folder needs for a copy of a file, which must not leave the cellar a full disk."""
    size_bytes = _used_bytes(source)
    if folder.stat().st_dev == data_folder.stat().st_dev:
        size_bytes += RESERVED_BYTES
    return max(size_bytes - shutil.disk_usage(folder).free, 0)


def require_room(source: Database, folder: Path, data_folder: Path) -> None:
    if missing := missing_bytes(source, folder, data_folder):
        raise StorageError(f"the disk that holds {folder} is too full: free {math.ceil(missing / 1e6):,} MB more")


def rename_durably(draft: Path, path: Path) -> None:
    """Give a file its name, so that after a power cut the name has either the old file or the whole new one."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)
    with suppress(OSError):  # Windows and some network drives cannot flush a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _delete_abandoned_drafts(path: Path) -> None:
    """Delete what killed commands have left of this file. Each may be as large as the cellar."""
    with suppress(OSError):
        for draft in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}{DRAFT_SUFFIX}*"):
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_S:
                draft.unlink()


def _used_bytes(database: Database) -> int:
    pages, free_pages, page_bytes = (
        int(database.query(f"PRAGMA {name}")[0][0]) for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free_pages) * page_bytes


def _checksum(database: Database, progress: ShowProgress, stage: str) -> str:
    digest = hashlib.sha256()
    [(row_count,)] = database.query("SELECT count(*) FROM messages")
    with database.explained(), closing(database.connect()) as connection, progress(stage, row_count) as advance:
        for sql in _CHECKSUMMED:
            cursor = connection.execute(sql)
            while rows := cursor.fetchmany(ROWS_PER_DIGEST):
                digest.update(b"".join(chain.from_iterable(rows)))
                advance(len(rows))
    return digest.hexdigest()
