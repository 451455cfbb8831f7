"""`Projection`, which follows the inputs into an open archive file, and answers queries from it."""

import logging
import sqlite3
import zlib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import chain as concatenated
from typing import Any, NamedTuple

from fermtwin.services.archive.assembly import end_in_transit, joined, with_past_events
from fermtwin.services.archive.figures import summarize
from fermtwin.services.archive.groups import FIGURES, BatchGroup, Grouping, batch_groups
from fermtwin.services.archive.parts import Part, Parts, microseconds, packed, unpacked
from fermtwin.services.archive.replay import PartitionReplay, day_of
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.storage.interface import PartitionReader
from fermtwin.services.storage.topics import partition_of
from fermtwin.twin.batch.models import Models
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.course import Stay
from fermtwin.twin.schema.events import PastBatch, Reading, Sample
from fermtwin.twin.series.grid import slot_of

log = logging.getLogger(__name__)


class LoggedDay(NamedTuple):
    """The stretch of a partition that holds the readings of one day of a stay, among other inputs."""

    stay: Stay
    day: int
    partition: int
    offsets: range


class Projection:
    """The archive's tables, and a replay of each partition that they reflect. One thread at a time may use it."""

    def __init__(self, connection: sqlite3.Connection, partition_count: int, models: Models | None) -> None:
        self._db = connection
        self._parts = Parts(connection)
        self.replays = [
            PartitionReplay(number, partition_count, self._saved_states(number), models)
            for number in range(partition_count)
        ]
        self._saved_offsets = [replay.position.offset for replay in self.replays]
        self._summarized_slots: dict[str, int] = {}  # by running batch, the last half hour that its summary has
        self._has_new_inputs = True  # since the running batches were last looked over

    # Following the log.

    def take_turn(self, replay: PartitionReplay, reader: PartitionReader, end_offset: int) -> None:
        """Apply some of a partition's inputs."""
        self._has_new_inputs = True
        changed: set[str] = set()
        for given in replay.take_turn(reader, end_offset):
            if isinstance(given, PastBatch):
                self._parts.add_past(given, replay.number)
                if self._may_show(given):
                    changed.add(given.record_id)
            else:
                changed |= self._parts.put(given, replay.number, replay.serves(given.stay.tank_id))
        sql = "INSERT INTO logged_days VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET last_offset = ?4"
        self._db.executemany(sql, replay.take_logged())
        for part_id in changed:
            self._remove(part_id)
        for record_id in {self._parts.shown_id(part_id) for part_id in changed}:
            self._list(record_id)

    def update_running(self) -> None:
        """Summarize again each running batch that has been measured in a further half hour."""
        if not self._has_new_inputs:  # One view makes many queries, and each would look over every tank.
            return
        slots = {}
        for part in self._parts.listed_as_running():
            if record := self._in_tank(part):
                slots[part.id] = slot_of(record.history.last_h() or 0)
                if slots[part.id] != self._summarized_slots.get(part.id):
                    self._list(part.id)
        self._summarized_slots = slots
        self._has_new_inputs = False

    def save(self) -> None:
        """Commit the tables, together with the states and the positions that they reflect."""
        for replay in self.replays:
            if replay.position.offset != self._saved_offsets[replay.number]:
                rows = ((replay.number, name, zlib.compress(state, 1)) for name, state in replay.checkpoint().items())
                self._db.executemany("REPLACE INTO states VALUES (?, ?, ?)", rows)
        self._db.commit()
        self._saved_offsets = [replay.position.offset for replay in self.replays]

    # Queries.

    def summaries(self, conditions: Iterable[str], order: str, values: Mapping[str, Any]) -> list[ArchivedBatch]:
        """Return the summaries that some conditions select, which may name `values`, such as its `limit`."""
        sql = f"SELECT summary FROM batches WHERE {' AND '.join(conditions) or 'true'} ORDER BY {order} LIMIT :limit"
        rows = self._db.execute(sql, {"limit": -1, **values}).fetchall()
        return [self._with_relatives(ArchivedBatch.model_validate_json(summary)) for [summary] in rows]

    def groups(self, by: Grouping, brand: str | None) -> list[BatchGroup]:
        return batch_groups(self._db, by, brand)

    def shown_id(self, any_id: str) -> str:
        return self._parts.shown_id(any_id)

    def record(self, any_id: str) -> BatchRecord | None:
        """Return a copy of a batch's whole record, even if it was withdrawn."""
        record_id = self.shown_id(any_id)
        if row := self._db.execute("SELECT body FROM assembled WHERE id = ?", (record_id,)).fetchone():
            return unpacked(row[0])
        record, is_assembled = self._assemble(record_id)
        return deepcopy(record) if record and record.is_running and not is_assembled else record

    def logged_days(self, stay: Stay) -> list[LoggedDay]:
        rows = self._db.execute(
            "SELECT day, first_offset, last_offset FROM logged_days "
            "WHERE tank_id = ? AND day >= ? AND coalesce(day <= ?, true) ORDER BY day",
            (stay.tank_id, day_of(stay.since), stay.until and day_of(stay.until)),
        )
        partition = partition_of(stay.tank_id, len(self.replays))
        return [LoggedDay(stay, day, partition, range(first, last + 1)) for day, first, last in rows]

    def past_readings(self, record_id: str) -> list[Reading]:
        events = self._parts.past_events(self._parts.all_ids(record_id))
        return [event for event in events if isinstance(event, Reading)]

    def _with_relatives(self, batch: ArchivedBatch) -> ArchivedBatch:
        sql = "SELECT child_id FROM parents WHERE parent_id = ?"
        children = [row[0] for one in self._parts.all_ids(batch.record_id) for row in self._db.execute(sql, (one,))]
        parents = [self.shown_id(parent_id) for parent_id in batch.parent_ids]
        return batch.model_copy(update={"parent_ids": parents, "child_ids": sorted(set(children))})

    # From parts to batches.

    def _may_show(self, past: PastBatch) -> bool:
        """Return whether an input may change the list. A long history comes in many, and is listed only by its end."""
        is_listed = self._db.execute("SELECT 1 FROM batches WHERE id = ?", (self.shown_id(past.record_id),)).fetchone()
        return bool(is_listed) or not all(isinstance(event, Reading | Sample) for event in past.events)

    def _assemble(self, record_id: str) -> tuple[BatchRecord | None, bool]:
        """Return a batch's record, and whether that is more than what one tank gave, which must not be changed."""
        chain = self._parts.chain(record_id)
        records = [self._in_tank(part) or self._parts.record(part.id) for part in chain]
        events = self._parts.past_events(self._parts.all_ids(record_id))
        first = next(events, None)
        if first is None and len(chain) == 1 and not chain[0].is_in_transit:
            return records[0], False
        record = joined(records) if records else None
        if record and record.is_running and chain[-1].is_in_transit:
            end_in_transit(record)
        record = with_past_events(record, record_id, concatenated([first] if first else [], events))
        if record and record.is_running and not chain:
            return None, True  # The rest of its history has not come yet.
        return record, True

    def _in_tank(self, part: Part) -> BatchRecord | None:
        record = self.replays[part.partition].running(part.tank_id) if part.is_running else None
        return record if record and record.id == part.id else None

    def _remove(self, record_id: str) -> None:
        for table, column in (("batches", "id"), ("assembled", "id"), ("parents", "child_id")):
            self._db.execute(f"DELETE FROM {table} WHERE {column} = ?", (record_id,))

    def _list(self, record_id: str) -> None:
        """Work out a batch's summary again, and put it where searches find it."""
        self._remove(record_id)
        try:
            record, is_assembled = self._assemble(record_id)
            if record is None or record.is_withdrawn:
                return
            batch = summarize(record)
        except (ArithmeticError, LookupError, ValueError, FermtwinError):  # One batch must not stop all the others.
            log.exception("The archive cannot list the record %s", record_id)
            return
        if is_assembled and not record.is_running:
            self._db.execute("INSERT INTO assembled VALUES (?, ?)", (record_id, packed(record)))
        row = _row(record_id, batch)
        self._db.execute(f"INSERT INTO batches ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
        self._db.executemany("INSERT INTO parents VALUES (?, ?)", ((record_id, one) for one in batch.parent_ids))

    def _saved_states(self, partition: int) -> dict[str, bytes]:
        rows = self._db.execute("SELECT name, value FROM states WHERE partition = ?", (partition,))
        return {name: zlib.decompress(value) for name, value in rows}


def _row(record_id: str, batch: ArchivedBatch) -> dict[str, Any]:
    """Return a batch's row in the table `batches`: its summary, and what it is searched and grouped by."""
    names = (batch.batch_id, batch.brand, batch.style, batch.product, batch.yeast_strain, *batch.tank_ids)
    return {
        "id": record_id,
        "pitched": microseconds(batch.pitched),
        "is_running": batch.ended is None,
        "brand": (batch.brand or "").casefold(),
        "tanks": "\n".join(["", *batch.tank_ids, ""]).casefold(),  # No name can hold a line break.
        "words": "\n".join(filter(None, names)).casefold(),
        "brand_name": batch.brand or None,
        "first_tank_id": batch.tank_ids[0],
        **batch.model_dump(include={"batch_id", "yeast_generation", *FIGURES}),
        "summary": batch.model_dump_json(exclude_defaults=True),
    }
