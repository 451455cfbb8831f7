"""Opens the SQLite file, runs its transactions, and explains its failures in words that name the cause."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.sqlite.folder import daily_backups, latest_copy, restore_command

APPLICATION_ID = 0x46524D54  # These are the letters FRMT, by which the file is known to be fermtwin's.
FORMAT_VERSION = 1
BUSY_SECONDS = 20  # A write waits this long for another process's to end.
STEPS_PER_REPORT = 1_000_000  # A long statement reports its progress after this many of SQLite's own steps.
# The write-ahead log is folded into the file at this many pages of 4 kB. A longer one rewrites busy pages less often.
JOURNAL_PAGES = 1_024

_SCHEMA = (
    "CREATE TABLE installation (log_id TEXT NOT NULL, partition_count INTEGER NOT NULL)",
    """CREATE TABLE messages (
        topic TEXT NOT NULL, partition INTEGER NOT NULL, offset INTEGER NOT NULL, repeats INTEGER NOT NULL,
        arrived_s INTEGER NOT NULL, key BLOB, value BLOB NOT NULL, UNIQUE (topic, partition, offset))""",
    "CREATE TABLE published (partition INTEGER PRIMARY KEY, position TEXT NOT NULL)",
    """CREATE TABLE checkpoints (
        partition INTEGER NOT NULL, name TEXT NOT NULL, state BLOB NOT NULL, UNIQUE (partition, name))""",
    "CREATE TABLE expiring (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires_s REAL NOT NULL) WITHOUT ROWID",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class DamagedFileError(StorageError):
    """The file is not as fermtwin wrote it."""

    def __init__(self, path: Path, detail: str, advice: str) -> None:
        super().__init__(f"{path} is damaged ({detail}). {advice}")
        self.detail = detail


class Database:
    """One SQLite file, which any thread may use, and other processes too. It connects on first use.

    Reads have a connection of their own, so that none waits for a write to reach the disk. A process should keep only
    one of these open on a file, since its connections share the index of the write-ahead log, and must reopen together.
    """

    def __init__(self, path: Path, is_read_only: bool = False) -> None:
        self.path = path
        self._is_read_only = is_read_only
        self._is_closed_for_good = False
        self._opened_file: os.stat_result | None = None
        self._opened_journal: dict[Path, os.stat_result] = {}
        self._writing: sqlite3.Connection | None = None
        self._reading: sqlite3.Connection | None = None
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()

    def create(self, partition_count: int) -> None:
        """Make the file, unless it exists. It appears whole or not at all, so an empty one is a damaged one."""
        if self.path.exists():
            return
        draft = self.path.with_name(f"{self.path.name}.{uuid4().hex}.tmp")
        with self.explained():
            self.make_folder()
            try:
                draft.touch(mode=0o600)  # It holds the hashes of passwords and tokens.
                with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                    connection.execute("BEGIN")
                    for statement in _SCHEMA:
                        connection.execute(statement)
                    connection.execute("INSERT INTO installation VALUES (?, ?)", (uuid4().hex, partition_count))
                    connection.execute("COMMIT")
                    connection.execute("PRAGMA journal_mode = WAL")
                draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)

    def make_folder(self) -> None:
        self._check_folder()
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Return the rows of one statement, which sees the file as it was at one moment."""
        if not self._write_lock.locked():  # A write sees to the journal itself, and no read should wait for one.
            self._reopen_if_journal_removed()
        with self._read_lock, self.explained():
            self._check_not_replaced()
            self._reading = self._reading or self._connect_to_keep()
            return self._reading.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, is_durable: bool = True) -> Iterator[sqlite3.Connection]:
        """Write all of a block or none of it. If it `is_durable`, it is on the disk by the time the block ends."""
        self._reopen_if_journal_removed()
        with self._write_lock, self.explained():
            self._check_not_replaced()
            connection = self._writing = self._writing or self._connect_to_keep()
            connection.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                connection.rollback()

    def check(self, with_indexes: bool = False, meanwhile: Callable[[], None] | None = None) -> None:
        """Read the whole file, and raise if it is damaged. `meanwhile` is called now and then, to show progress."""
        with self.explained(), closing(self.connect()) as connection:
            connection.set_progress_handler(meanwhile, STEPS_PER_REPORT)
            [verdict] = connection.execute(f"PRAGMA {'integrity' if with_indexes else 'quick'}_check(1)").fetchone()
        if verdict != "ok":
            raise self.damaged(verdict.splitlines()[-1])

    def is_backup(self) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_schema WHERE name = 'backup'"))

    def set_journal_mode(self, mode: Literal["WAL", "DELETE"]) -> None:
        """Give a draft the write-ahead log that a data file needs, or take it away for a backup. This closes it."""
        self.close()
        with self.explained(), closing(self.connect()) as connection:
            connection.execute(f"PRAGMA journal_mode = {mode}")

    def empty_journal(self) -> None:
        """Fold the write-ahead log into the file and empty it, unless it is in use, so that it keeps no erased row."""
        with self.explained(), closing(self.connect()) as connection:
            connection.execute("PRAGMA busy_timeout = 0")  # Writers would wait for as long as this did.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Close the connections. The last process to do so folds the write-ahead log into the file."""
        with self._write_lock, self._read_lock:
            self._close_connections()
            self._opened_file = None

    def close_for_good(self) -> None:
        """Close, and refuse all later use: a thread that outlives its service must not reach a restored file."""
        self._is_closed_for_good = True
        self.close()

    def connect(self) -> sqlite3.Connection:
        """Return a new connection, having checked that the file is ours and of a version that we know."""
        if self._is_closed_for_good:
            raise StorageError(f"the service on {self.path.parent} has stopped. Nothing was saved: try again shortly")
        if not self.path.exists():
            self._check_folder()
            self.check_not_lost()
            raise StorageError(
                f"there is no cellar in {self.path.parent}: start `fermtwin serve` first, "
                "or set FERMTWIN_DATA or FERMTWIN_KAFKA as the service has it"
            )
        if self.path.stat().st_size == 0:  # SQLite would take it for a new file, and delete its write-ahead log.
            raise self.damaged("it is empty")
        address = f"{self.path.absolute().as_uri()}?mode={'ro' if self._is_read_only else 'rw'}"
        connection = sqlite3.connect(address, BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        try:
            self._check_format(connection)
            connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync leaves data in the drive's cache.
            connection.execute("PRAGMA secure_delete = FAST")  # A row that moves leaves no copy in its old page.
            connection.execute(f"PRAGMA wal_autocheckpoint = {JOURNAL_PAGES}")
            connection.execute(f"PRAGMA journal_size_limit = {2 * 4096 * JOURNAL_PAGES}")
        except BaseException:
            connection.close()
            raise
        return connection

    def check_not_lost(self) -> None:
        """Raise if the file is missing from a folder that has had a cellar, which must not begin again empty."""
        if not self.path.exists() and (copy := latest_copy(self.path.parent)):
            raise StorageError(
                f"{self.path} is missing, but there was a cellar here. "
                f"Bring it back with `{restore_command(copy, self.path.parent)}`, "
                "or give an empty cellar a --data of its own"
            )

    def _check_folder(self) -> None:
        folder = self.path.parent
        if folder.is_dir():
            return
        if folder.is_symlink():
            raise StorageError(f"{folder} is a link to {folder.readlink()}, which is not a folder or is not mounted")
        if folder.exists():
            raise StorageError(f"{folder} is not a folder. The cellar is kept in a folder, which holds several files")

    def _connect_to_keep(self) -> sqlite3.Connection:
        """Return a connection that will stay open, and note which write-ahead log and index it has."""
        connection = self.connect()
        if not self._opened_journal and not self._is_read_only:
            paths = (Path(f"{self.path}{suffix}") for suffix in ("-wal", "-shm"))
            self._opened_journal = {path: found for path in paths if (found := _stat(path))}
        return connection

    def _close_connections(self) -> None:
        for connection in filter(None, (self._reading, self._writing)):
            connection.close()
        self._reading = self._writing = None
        self._opened_journal = {}

    def _is_journal_removed(self) -> bool:
        return any(not is_same_file(path, opened) for path, opened in self._opened_journal.items())

    def _reopen_if_journal_removed(self) -> None:
        """If someone has deleted the open write-ahead log or its index, save what it holds and begin a new one.

        SQLite would go on writing to the deleted file, which no other process sees and which no crash outlasts.
        """
        with self.explained():
            if not self._is_journal_removed():
                return
            with self._write_lock, self._read_lock:
                self._check_not_replaced()
                connection = self._writing or self._reading
                if connection is None or not self._is_journal_removed():
                    return
                named_log = _stat(Path(f"{self.path}-wal"))
                if named_log is None or named_log.st_size == 0:  # Otherwise the named one is the log in use.
                    [is_busy, _, _] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                    if is_busy:
                        raise StorageError(f"{self.path}-wal was deleted, and its writes are not yet saved again")
                self._close_connections()

    def _check_not_replaced(self) -> None:
        """Raise if the open file has lost its name or its end, since what is then written to it would be lost."""
        before = self._opened_file
        named = _stat(self.path)
        if before is not None:
            if named is None or not os.path.samestat(named, before):
                raise StorageError(f"{self.path} has been removed, or replaced by a restore: start this command again")
            if named.st_size < before.st_size:  # SQLite never shrinks it, and notices only when it needs a lost page.
                raise self.damaged("it was cut short or overwritten while it was open")
        self._opened_file = named

    def _check_format(self, connection: sqlite3.Connection) -> None:
        [application_id] = connection.execute("PRAGMA application_id").fetchone()
        [version] = connection.execute("PRAGMA user_version").fetchone()
        if application_id != APPLICATION_ID:
            raise StorageError(f"{self.path} is not a file of fermtwin's")
        if version != FORMAT_VERSION:
            raise StorageError(f"{self.path} has format {version}, which needs a newer fermtwin")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Raise the errors of SQLite and of the file system as the storage interface's."""
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The low byte is the kind of error.
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self.damaged(str(error)) from None
            if code == sqlite3.SQLITE_FULL:
                raise StorageError(f"the disk that holds {self.path} is full, so nothing can be saved") from None
            if code == sqlite3.SQLITE_IOERR:
                raise StorageError(f"cannot use {self.path}: its disk is full or failing ({error})") from None
            raise StorageError(f"cannot use {self.path}: {error}") from None
        except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes.
            raise self.damaged("its list of tables cannot be read") from None
        except OSError as error:
            raise StorageError(f"cannot use {error.filename or self.path}: {error.strerror}") from None

    def damaged(self, detail: str) -> DamagedFileError:
        if self._is_read_only:
            return DamagedFileError(self.path, detail, "Use another backup")
        command = restore_command(max(daily_backups(self.path.parent), default=Path("FILE")), self.path.parent)
        return DamagedFileError(self.path, detail, f"Keep it, and bring back a backup with `{command}`")


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_same_file(path: Path, opened: os.stat_result) -> bool:
    """Return whether a path still leads to the file that was opened by it."""
    named = _stat(path)
    return named is not None and os.path.samestat(named, opened)
