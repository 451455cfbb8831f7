"""`Archive`, which finds any batch that the cellar has ever had, and keeps itself up to date with the log."""

import logging
import math
import re
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fermtwin.services.archive.curves import GravityCurve
from fermtwin.services.archive.file import open_file
from fermtwin.services.archive.groups import BatchGroup, Grouping
from fermtwin.services.archive.parts import microseconds
from fermtwin.services.archive.projection import LoggedDay, Projection
from fermtwin.services.archive.replay import PartitionReplay
from fermtwin.services.archive.summary import ArchivedBatch
from fermtwin.services.progress import ShowProgress, unshown
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.interface import PartitionReader, Storage
from fermtwin.twin.batch.models import Models
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.schema.events import Reading

PAGE_SIZE = 50
MAX_PAGE_SIZE = 1_000
MAX_WORDS = 20  # in the text of a search
QUERY_WAIT_S = 2.0  # A service's query catches up for this long at most, and then answers with what there is.
CATCH_UP_EVERY_S = 60.0
LOOK_EVERY_S = 0.5  # The embedded broker keeps only its latest inputs, so a stream with its own clock is read so often.
# The tanks and the page come first. So a fill rests after each step, and goes on resting while other threads are busy.
FILL_STEP_S = 0.1
REST_S = 0.01
MOST_RESTS = 50  # in a row, so that the fill ends even in a service that is never idle
BUSY_SHARE = 0.1  # of a core, during a rest
LOG_FILL_EVERY_S = 15.0
FILLING = "Filling the archive"
# What is not saved is read from the log again. So it saves once that would take this long, which spares an SD card.
SAVE_AFTER_WORK_S = 5.0
WORK_PER_SAVE = 10  # A save of many tanks is slow, and waits for this many times the work that the last one was.

_CURSOR = re.compile(r"([0-9]{1,18})-(.+)")

log = logging.getLogger(__name__)


class _StaleError(Exception):
    """The archive reflects a log that has since been restored or replaced, or its file cannot be used."""


class Archive:
    """Every batch, running or ended. Any thread may ask it, and it first catches up with the log.

    In a service, which `run`s it, a query never waits long: while the archive `is_filling`, its answers lack batches.
    """

    def __init__(
        self,
        storage: Storage,
        folder: Path | None,
        models: Models | None,
        is_in_service: bool,
        progress: ShowProgress = unshown,
    ) -> None:
        """Open nothing yet. With no `folder`, nothing is kept from one run to the next."""
        self._storage = storage
        self._progress = progress
        self._folder = folder
        self._models = models
        self.is_in_service = is_in_service
        self._lock = threading.RLock()
        self._opened = ExitStack()
        self._projection: Projection | None = None
        self._reader: PartitionReader | None = None
        self._is_stale = False
        self._unsaved_work_s = 0.0
        self._save_after_work_s = SAVE_AFTER_WORK_S
        self._ends: dict[int, int] = {}  # of the log, when last asked
        self._behind_since: float | None = None
        self.is_filling = False  # It has been behind for longer than a query waits.
        self.filled_share = 0.0  # of the log

    # Queries.

    def search(
        self,
        *,
        text: str | None = None,
        brand: str | None = None,
        tank_id: str | None = None,
        running: bool | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: str | None = None,
        limit: int = PAGE_SIZE,
    ) -> tuple[list[ArchivedBatch], str | None]:
        """Return a page of batches, newest first, and the cursor to give as `after` for the next page, if any.

        Each word of `text` must be in a batch's name, brand, style, product, yeast or tanks. Case never matters.
        A batch must have been pitched at or after `since`, and before `until`.
        """
        words = (text or "").casefold().split()
        if len(words) > MAX_WORDS:
            raise InputError(f"a search may have {MAX_WORDS} words")
        if not 1 <= limit <= MAX_PAGE_SIZE:
            raise InputError(f"limit: must lie between 1 and {MAX_PAGE_SIZE:,}")
        filters: dict[str, tuple[str, Any]] = {
            "brand": ("brand = :brand", brand.casefold() if brand else None),
            "tank": ("instr(tanks, :tank)", f"\n{tank_id.casefold()}\n" if tank_id else None),
            "running": ("is_running = :running", running),
            "since": ("pitched >= :since", since and microseconds(since)),
            "until": ("pitched < :until", until and microseconds(until)),
            **{f"word{index}": (f"instr(words, :word{index})", word) for index, word in enumerate(words)},
        }
        values = {name: _storable(value) for name, (_, value) in filters.items() if value is not None}
        conditions = [filters[name][0] for name in values]
        if after:
            if not (cursor := _CURSOR.fullmatch(after)):
                raise InputError("after: that is not a cursor which a search has given")
            conditions.append("(pitched, id) < (:pitched, :id)")
            values |= {"pitched": int(cursor[1]), "id": _storable(cursor[2])}
        with self._current() as projection:
            found = projection.summaries(conditions, "pitched DESC, id DESC", values | {"limit": limit + 1})
        if len(found) <= limit:
            return found, None
        return found[:limit], f"{microseconds(found[limit - 1].pitched)}-{found[limit - 1].record_id}"

    def find_all(self, **filters: Any) -> Iterator[ArchivedBatch]:
        """Yield every batch that `search` finds with these filters, from page to page."""
        batches, cursor = self.search(**filters)
        yield from batches
        while cursor:
            batches, cursor = self.search(**filters, after=cursor)
            yield from batches

    def named(self, batch_id: str) -> list[ArchivedBatch]:
        """Return the batches with a name: those that are running, and then the others, newest first."""
        order = "is_running DESC, pitched DESC, id DESC"
        with self._current() as projection:
            return projection.summaries(["batch_id = :name"], order, {"name": _storable(batch_id)})

    def groups(self, by: Grouping, brand: str | None = None) -> list[BatchGroup]:
        """Return the usual figures of each brand, tank or yeast generation, among one brand's batches or among all.

        A batch counts for the tank that it was pitched in. The group with the latest pitch comes first.
        """
        with self._current() as projection:
            return projection.groups(by, brand and _storable(brand.casefold()))

    def summary(self, record_id: str) -> ArchivedBatch | None:
        with self._current() as projection:
            found = projection.summaries(["id = :id"], "id", {"id": projection.shown_id(_storable(record_id))})
        return found[0] if found else None

    def record(self, record_id: str) -> BatchRecord | None:
        """Return a copy of a batch's record. One that was withdrawn is found only here, so that it can be restored."""
        with self._current() as projection:
            return projection.record(_storable(record_id))

    def gravity_curves(self, record_ids: Iterable[str]) -> dict[str, GravityCurve]:
        """Return the curve of each of these batches that the archive has."""
        with self._current() as projection:
            records = {record_id: projection.record(_storable(record_id)) for record_id in record_ids}
        return {record_id: GravityCurve.of(record) for record_id, record in records.items() if record}

    def logged_days(self, record: BatchRecord) -> list[LoggedDay]:
        """Return where the log holds the readings of a batch's stays, oldest first."""
        with self._current() as projection:
            return [day for stay in record.course.stays for day in projection.logged_days(stay)]

    def past_readings(self, record_id: str) -> list[Reading]:
        """Return the readings that came to a batch as history, and through no tank."""
        with self._current() as projection:
            return projection.past_readings(record_id)

    def require_whole(self) -> None:
        """Raise an error if the answers so far may have lacked something."""
        if self.is_filling:
            raise FermtwinError(
                f"The archive is still being filled from the log, and is {100 * self.filled_share:.0f} % done. "
                "Try again later"
            )

    # Following the log.

    def catch_up(self, limit_s: float = math.inf, checks_all: bool = False) -> bool:
        """Read what the log holds now, and return whether that was all of it.

        A service stops after about `limit_s`. Elsewhere nothing else fills the archive, so it reads to the end.
        """
        with self._lock:
            if self.is_in_service:
                return self._read_for(limit_s, checks_all)
            if not self._read_for(QUERY_WAIT_S, checks_all):
                self._fill_with_progress()
            return True

    def run(self, uses_wall_clock: bool) -> Iterator[float]:
        """Keep up with the log in the background, so that a query has little to read. These are a task's steps."""
        due_at = 0.0
        with self._keeping_reader():
            while True:
                if self._behind_since or time.monotonic() >= due_at:
                    if not self.catch_up(FILL_STEP_S, checks_all=uses_wall_clock):
                        yield from self._fill_in_steps()
                    due_at = time.monotonic() + (CATCH_UP_EVERY_S if uses_wall_clock else 0)
                yield LOOK_EVERY_S

    def close(self) -> None:
        """Save what has been read, and let go of the file. Later queries work on a copy."""
        with self._lock:
            if self._projection and self.is_in_service:
                with suppress(StorageError, _StaleError), self._guarded():  # The next start reads it again.
                    self._projection.save()
            self._drop()
            self.is_in_service = False

    @contextmanager
    def _current(self) -> Iterator[Projection]:
        with self._lock:
            self.catch_up(0 if self.is_filling else QUERY_WAIT_S)
            assert self._projection is not None
            try:
                with self._guarded():
                    yield self._projection
            except _StaleError as error:
                raise StorageError(f"the archive is being filled again ({error}). Try again shortly") from None

    @contextmanager
    def _keeping_reader(self) -> Iterator[None]:
        """Read through one connection for the length of the block, and not through a new one each time."""
        with self._storage.open_partition_reader() as reader:
            self._reader = reader
            try:
                yield
            finally:
                with self._lock:
                    self._reader = None

    def _fill_in_steps(self) -> Iterator[float]:
        """Read to the end of the log, yielding each rest. A fill that takes long is logged."""
        began = logged_at = time.monotonic()
        yield from _rests()
        while not self._fill_step():
            if time.monotonic() >= logged_at + LOG_FILL_EVERY_S:
                log.info("%s: %.1f %%", FILLING, 100 * self.filled_share)
                logged_at = time.monotonic()
            yield from _rests()
        if logged_at > began:
            log.info("The archive is whole, after %.0f s", time.monotonic() - began)

    def _fill_step(self) -> bool:
        """Read on towards where the log ended before. A busy log would never be caught, if its end were asked again."""
        with self._lock:
            return self._read_for(FILL_STEP_S, checks_all=False, keeps_ends=True)

    def _fill_with_progress(self) -> None:
        with self._keeping_reader(), self._progress(FILLING, 1) as advance:
            shown_share = 0.0
            while not self._fill_step():
                advance(self.filled_share - shown_share)
                shown_share = self.filled_share

    def _read_for(self, limit_s: float, checks_all: bool, keeps_ends: bool = False) -> bool:
        began = time.monotonic()
        deadline = began + limit_s
        try:
            is_done = self._read_until(deadline, checks_all, keeps_ends)
        except _StaleError as error:
            log.info("The archive is being filled again: %s", error)
            is_done = self._read_until(deadline, checks_all, keeps_ends=False)
        behind_since = self._behind_since or began
        self._behind_since = None if is_done else behind_since
        self.is_filling = not is_done and time.monotonic() >= behind_since + QUERY_WAIT_S
        return is_done

    def _read_until(self, deadline: float, checks_all: bool, keeps_ends: bool) -> bool:
        opening = nullcontext(self._reader) if self._reader else self._storage.open_partition_reader()
        with opening as reader:
            checks_all = checks_all or self._projection is None
            projection = self._projection or self._open()
            if checks_all or not keeps_ends:
                self._ends = reader.committed_ends(range(len(projection.replays)))
                for replay in projection.replays:
                    if checks_all or self._ends[replay.number] < replay.read_offset:
                        self._require_same_log(replay, reader)
            ends = self._ends
            # Partitions take turns, so that a fill goes through the years once.
            while behind := [replay for replay in projection.replays if replay.is_behind(ends[replay.number])]:
                replay = min(behind, key=lambda one: one.position.offset / max(ends[one.number], 1))
                if not replay.has_unapplied:  # Its turn reads from the log.
                    self._require_same_log(replay, reader)
                with self._guarded():
                    self._take_turn(projection, replay, reader, ends[replay.number])
                read_count = sum(min(one.position.offset, ends[one.number]) for one in projection.replays)
                self.filled_share = read_count / max(sum(ends.values()), 1)
                if time.monotonic() > deadline and any(one.is_behind(ends[one.number]) for one in behind):
                    return False
            with self._guarded():
                projection.update_running()
        return True

    def _require_same_log(self, replay: PartitionReplay, reader: PartitionReader) -> None:
        if not reader.contains_position(replay.number, replay.position):
            self._drop(is_stale=True)
            raise _StaleError("the log has been restored or replaced")

    def _take_turn(self, projection: Projection, replay: PartitionReplay, reader: PartitionReader, end: int) -> None:
        began_s = time.thread_time()
        projection.take_turn(replay, reader, end)
        self._unsaved_work_s += time.thread_time() - began_s
        if self.is_in_service and self._unsaved_work_s >= self._save_after_work_s:
            began_s = time.thread_time()
            projection.save()
            self._save_after_work_s = max(SAVE_AFTER_WORK_S, WORK_PER_SAVE * (time.thread_time() - began_s))
            self._unsaved_work_s = 0.0

    def _open(self) -> Projection:
        with self._storage.open_writer() as writer:
            log_id, partition_count = writer.log_id, writer.partition_count
        with self._guarded():
            file = open_file(self._folder, log_id, self.is_in_service, self._is_stale)
            connection = self._opened.enter_context(file)
            self._is_stale = False
            self._projection = Projection(connection, partition_count, self._models)
        return self._projection

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Go back to what was last saved after any error, since the tables and the replays may no longer agree."""
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            self._drop()
            raise StorageError(f"the archive cannot be used: {error}") from None
        except (sqlite3.DatabaseError, zlib.error, ValidationError, InputError) as error:
            self._drop(is_stale=True)
            raise _StaleError(f"its file is damaged: {error}") from None
        except BaseException:
            self._drop()
            raise

    def _drop(self, is_stale: bool = False) -> None:
        self._projection = None
        self._is_stale |= is_stale
        self._opened.close()


def _rests() -> Iterator[float]:
    """Yield one short rest, and more for as long as the process's other threads make use of them."""
    for _ in range(MOST_RESTS):
        used_s = time.process_time()
        yield REST_S
        if time.process_time() - used_s < BUSY_SHARE * REST_S:
            return


def _storable(value: Any) -> Any:
    """Return a value that SQLite can be given. Text from a request may hold half of a surrogate pair."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
