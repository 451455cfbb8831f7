"""The checkpoints and the expiring values, in the same file as the log.

Neither waits for the disk, since both can be lost without harm. A power cut never keeps a later write and loses an
earlier one, so no checkpoint is ever ahead of the log.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from fermtwin.services.storage.compression import compress, decompress
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.interface import States
from fermtwin.services.storage.position import Position
from fermtwin.services.storage.sqlite.database import Database
from fermtwin.services.storage.sqlite.messages import Messages
from fermtwin.twin.schema.events import parse_input

_POSITION = "position"  # This is the name of the row that holds a checkpoint's position.


@contextmanager
def _as_cache_errors() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise CacheError(str(error)) from None


class SqliteCheckpoints:
    """One compressed row for each state of each partition."""

    name = "the checkpoint"

    def __init__(self, database: Database, messages: Messages) -> None:
        self._database = database
        self._messages = messages

    @_as_cache_errors()
    def position(self, partition: int) -> Position:
        rows = self._database.query(_SELECT_POSITION, (partition,))
        return _parse_position(rows[0][0] if rows else b"")

    def load(self, partition: int) -> tuple[Position, States]:
        states = dict(self.with_prefix(partition, ""))
        position = states.pop(_POSITION, None)
        return _parse_position(position or b""), states

    def load_some(self, partition: int, names: Sequence[str]) -> States:
        return self._states(f"name IN ({', '.join('?' * len(names))})", partition, *names)

    def with_prefix(self, partition: int, prefix: str) -> States:
        return self._states("substr(name, 1, ?) = ?", partition, len(prefix), prefix)

    @_as_cache_errors()
    def latest_tick(self, partition: int) -> datetime | None:
        tick = self._messages.last_tick(partition)
        return parse_input(tick).time if tick else None

    @_as_cache_errors()
    def clear(self, partition: int) -> None:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM checkpoints WHERE partition = ?", (partition,))

    @_as_cache_errors()
    def save(
        self, partition: int, position: Position, since: Position | None, states: Callable[[bool], States]
    ) -> bool:
        stored = self.position(partition)
        if stored.offset > position.offset:
            return False
        whole = stored != since
        # This is done first, so that no reading waits to be written while the states are being made.
        entries = {_POSITION: str(position).encode(), **states(whole)}
        rows = [(partition, name, compress(state)) for name, state in entries.items()]
        with self._database.transaction(is_durable=False) as connection:
            found = connection.execute(_SELECT_POSITION, (partition,)).fetchone()
            if _parse_position(found[0] if found else b"") != stored:
                return False  # Another process has cleared it meanwhile.
            if whole:
                connection.execute("DELETE FROM checkpoints WHERE partition = ?", (partition,))
            upsert = "INSERT INTO checkpoints VALUES (?, ?, ?) ON CONFLICT (partition, name) DO UPDATE SET state = ?3"
            connection.executemany(upsert, rows)
        return True

    @_as_cache_errors()
    def _states(self, condition: str, partition: int, *parameters: object) -> States:
        sql = f"SELECT name, state FROM checkpoints WHERE partition = ? AND {condition}"
        return {name: decompress(state) for name, state in self._database.query(sql, (partition, *parameters))}


_SELECT_POSITION = f"SELECT state FROM checkpoints WHERE partition = ? AND name = '{_POSITION}'"


def _parse_position(stored: bytes) -> Position:
    """Return a stored position. A missing or damaged one is the log's start, so that the next save replaces it."""
    try:
        return Position.parse(decompress(stored))
    except (CacheError, ValueError):
        return Position()


class SqliteValues:
    """The expiring values, with the wall clock's time at which each ends."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @_as_cache_errors()
    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        sql = f"SELECT key, value FROM expiring WHERE expires_s > ? AND key IN ({', '.join('?' * len(keys))})"
        found = dict(self._database.query(sql, (time.time(), *keys)))
        return [found.get(key) for key in keys]

    @_as_cache_errors()
    def put(self, values: Mapping[str, str], lasts: timedelta) -> None:
        expires_s = time.time() + lasts.total_seconds()
        with self._database.transaction(is_durable=False) as connection:
            rows = [(key, value.encode(), expires_s) for key, value in values.items()]
            connection.executemany("REPLACE INTO expiring VALUES (?, ?, ?)", rows)

    @_as_cache_errors()
    def claim(self, key: str, lasts: timedelta) -> bool:
        now_s = time.time()
        expires_s = now_s + lasts.total_seconds()
        with self._database.transaction(is_durable=False) as connection:
            # One that ends later than a new one would is from before the clock was set back.
            stale = "DELETE FROM expiring WHERE key = ? AND expires_s NOT BETWEEN ? AND ?"
            connection.execute(stale, (key, now_s, expires_s + lasts.total_seconds()))
            taken = connection.execute("INSERT OR IGNORE INTO expiring VALUES (?, x'', ?)", (key, expires_s))
            return taken.rowcount == 1

    @_as_cache_errors()
    def delete(self, key: str) -> None:
        with self._database.transaction() as connection:  # A power cut must not bring a session back.
            connection.execute("DELETE FROM expiring WHERE key = ?", (key,))
