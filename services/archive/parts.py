"""`Parts`, the stored records as their tanks last gave them, and the inputs for batches that no tank holds.

Most batches are one part. Partitions may be read in any order, so nothing here depends on which came first.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pydantic import TypeAdapter

from fermtwin.control.cellar.clock import TOLERANCE
from fermtwin.control.cellar.lifecycle import MOVED_WITHIN
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import PastBatch, RecordInput, to_json
from fermtwin.twin.schema.outputs import output_id

RESTARTED_WITHIN = timedelta(days=1)  # A start with a moved batch's name may be dated this long after its transfer.

_RECORD = TypeAdapter(BatchRecord)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEXT_PART = """
SELECT part_id FROM stays
WHERE tank_id = :tank_id AND part_id != :id AND since <= :since + :restarted AND coalesce(until > :since, true) AND (
    abs(since - :since) <= iif(has_moved_in, :moved, :tolerance) OR (batch_id = :batch_id AND since >= :pitched)
)
ORDER BY abs(since - :since), part_id LIMIT 1
"""
_SAME_PART = "SELECT alias FROM aliases JOIN stays ON stays.part_id = alias WHERE aliases.part_id = :id ORDER BY alias"


class Part(NamedTuple):
    """Where a stored record stands. One that is in transit was last given by a tank that it had left."""

    id: str
    pitch_id: str
    revision: int
    partition: int
    tank_id: str
    is_running: bool
    is_in_transit: bool
    continued_by: str | None


class Parts:
    """Reads and writes the tables of parts, stays, aliases and past inputs."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def get(self, part_id: str) -> Part | None:
        row = self._db.execute(f"SELECT {', '.join(Part._fields)} FROM parts WHERE id = ?", (part_id,)).fetchone()
        return Part(*row) if row else None

    def listed_as_running(self) -> list[Part]:
        sql = f"SELECT {', '.join(Part._fields)} FROM parts WHERE id IN (SELECT id FROM batches WHERE is_running)"
        return [Part(*row) for row in self._db.execute(sql)]

    def record(self, part_id: str) -> BatchRecord:
        [body] = self._db.execute("SELECT body FROM parts WHERE id = ?", (part_id,)).fetchone()
        record = unpacked(body)
        record.id = part_id
        return record

    def shown_id(self, any_id: str) -> str:
        """Return the id under which the archive shows the batch that has this id, or had it in one of its tanks."""
        part = self.get(any_id)
        if part is None:
            row = self._db.execute("SELECT part_id FROM aliases WHERE alias = ?", (any_id,)).fetchone()
            part = self.get(row[0]) if row else None
        seen = set()
        while part and part.continued_by and part.id not in seen:
            seen.add(part.id)
            part = self.get(part.continued_by)
        return part.id if part else any_id

    def chain(self, last_id: str) -> list[Part]:
        """Return a batch's parts, oldest first."""
        chain: list[Part] = []
        part = self.get(last_id)
        while part and part not in chain:
            chain.insert(0, part)
            row = self._db.execute("SELECT min(id) FROM parts WHERE continued_by = ?", (part.id,)).fetchone()
            part = self.get(row[0])
        return chain

    def all_ids(self, last_id: str) -> list[str]:
        """Return every id by which another record may name a batch."""
        ids = [part.id for part in self.chain(last_id)]
        sql = "SELECT alias FROM aliases WHERE part_id = ? AND alias NOT IN (SELECT id FROM parts WHERE id = alias)"
        return [alias for part_id in ids for [alias] in self._db.execute(sql, (part_id,))] + (ids or [last_id])

    def past_events(self, record_ids: Sequence[str]) -> Iterator[RecordInput]:
        marks = ", ".join("?" * len(record_ids))
        sql = f"SELECT rowid FROM past_inputs WHERE record_id IN ({marks}) ORDER BY sent, rowid"
        for [row_id] in self._db.execute(sql, record_ids).fetchall():
            [body] = self._db.execute("SELECT body FROM past_inputs WHERE rowid = ?", (row_id,)).fetchone()
            yield from PastBatch.model_validate_json(zlib.decompress(body)).events

    def add_past(self, event: PastBatch, partition: int) -> None:
        """Keep an input. Its time orders it among those of other partitions, and never among its own partition's."""
        sql = "SELECT coalesce(max(sent), 0) FROM past_inputs WHERE record_id = ? AND partition = ?"
        [latest] = self._db.execute(sql, (event.record_id, partition)).fetchone()
        body = zlib.compress(to_json(event).encode())
        row = (event.record_id, event.event_id, partition, max(microseconds(event.time), latest), body)
        self._db.execute("INSERT OR IGNORE INTO past_inputs VALUES (?, ?, ?, ?, ?)", row)

    def put(self, record: BatchRecord, partition: int, is_in_its_tank: bool) -> set[str]:
        """Keep a record unless a later copy is stored, and return the ids of the parts whose batches have changed."""
        part_id, changed = record.id, set()
        aside_id = output_id(record.id, record.pitch_id)
        stored = self.get(part_id)
        if stored and stored.pitch_id != record.pitch_id and self.get(aside_id):
            part_id, stored = aside_id, self.get(aside_id)
        elif stored and (stored.pitch_id != record.pitch_id or _has_begun_again(stored, record, partition)):
            changed.add(self._set_aside(stored))
            stored = None
        if stored and (record.revision, is_in_its_tank) < (stored.revision, not stored.is_in_transit):
            return set()
        self._write(part_id, record, partition, is_in_transit=record.is_running and not is_in_its_tank)
        return {part_id, *changed, *self._link(part_id, record), *filter(None, [stored and stored.continued_by])}

    def _set_aside(self, stored: Part) -> str:
        """Give a part another id, since a new batch has been started with the very facts that made its own."""
        new_id = output_id(stored.id, stored.pitch_id)
        while self.get(new_id):
            new_id = output_id(new_id)
        for table, column in (
            ("parts", "id"),
            ("parts", "continued_by"),
            ("stays", "part_id"),
            ("aliases", "part_id"),
            ("past_inputs", "record_id"),
            ("parents", "parent_id"),
        ):
            self._db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new_id, stored.id))
        return new_id

    def _write(self, part_id: str, record: BatchRecord, partition: int, is_in_transit: bool) -> None:
        started, stay = record.started, record.stay
        identity = (part_id, record.pitch_id, record.revision, partition, started.batch_id, microseconds(started.time))
        place = (stay.tank_id, microseconds(stay.since), record.is_running, is_in_transit)
        row = (*identity, *place, packed(record))
        self._db.execute("REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)", row)
        self._db.execute("DELETE FROM stays WHERE part_id = ?", (part_id,))
        if record.is_withdrawn:
            return
        splits = [record.entries[key].event.time for key, parent in record.parents.items() if not parent.is_blended]
        for index, one in enumerate(record.course.stays[:-1] if is_in_transit else record.course.stays):
            if not splits or one.since > max(splits):  # The others are its parent's.
                until = microseconds(one.until) if one.until else None
                has_moved_in = index > 0 or one.since > started.time
                own = (part_id, started.batch_id, one.tank_id, microseconds(one.since), until, has_moved_in)
                self._db.execute("INSERT INTO stays VALUES (?, ?, ?, ?, ?, ?)", own)
        # A tank that release 0.1.0 saved has made its record's id from the facts as they stood then.
        if (alias := BatchRecord.begin(started).id) != part_id:
            self._db.execute("REPLACE INTO aliases VALUES (?, ?)", (alias, part_id))

    def _link(self, part_id: str, record: BatchRecord) -> set[str]:
        """Find again what continues each part in transit that this record may bear on. Return the ids that changed."""
        columns = "SELECT id, batch_id, pitched, tank_id, since, continued_by FROM parts"
        known_as = "SELECT ?1 UNION SELECT part_id FROM aliases WHERE alias = ?1"
        candidates = set(self._db.execute(f"{columns} WHERE id IN ({known_as}) AND is_in_transit", (part_id,)))
        candidates.update(self._db.execute(f"{columns} WHERE continued_by = ?", (part_id,)))
        for stay in record.course.stays:
            span = (microseconds(stay.since - RESTARTED_WITHIN), microseconds(stay.until) if stay.until else None)
            sql = f"{columns} WHERE is_in_transit AND tank_id = ? AND since >= ? AND coalesce(since <= ?, true)"
            candidates.update(self._db.execute(sql, (stay.tank_id, *span)))
        limits = {"restarted": RESTARTED_WITHIN, "moved": MOVED_WITHIN, "tolerance": TOLERANCE}
        limits_us = {name: limit // timedelta.resolution for name, limit in limits.items()}
        changed: set[str] = set()
        for earlier_id, batch_id, pitched, tank_id, since, before in candidates:
            facts = {"id": earlier_id, "batch_id": batch_id, "pitched": pitched, "tank_id": tank_id, "since": since}
            next_part = self._db.execute(_NEXT_PART, facts | limits_us).fetchone()
            # Its transfer may have been withdrawn by a tank that knows it under another id.
            [after] = next_part or self._db.execute(_SAME_PART, facts).fetchone() or [None]
            if after != before:
                self._db.execute("UPDATE parts SET continued_by = ? WHERE id = ?", (after, earlier_id))
                changed.update(filter(None, (earlier_id, before, after)))
        return changed


def _has_begun_again(stored: Part, record: BatchRecord, partition: int) -> bool:
    """Return whether a record is a new one. One partition never gives an earlier copy after a later one."""
    return stored.partition == partition and record.revision < stored.revision


def packed(record: BatchRecord) -> bytes:
    return zlib.compress(_RECORD.dump_json(record), level=1)


def unpacked(body: bytes) -> BatchRecord:
    return _RECORD.validate_json(zlib.decompress(body))


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta.resolution
