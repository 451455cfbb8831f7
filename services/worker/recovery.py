"""Saves a partition's state, and brings it back: from its checkpoint, else from a snapshot, else from the inputs."""

import logging
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from fermtwin.control import Cellar
from fermtwin.services.observability.outages import Outages
from fermtwin.services.storage.blobs import BlobStore
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.interface import PartitionReader, States, Storage
from fermtwin.services.storage.partition_status import with_statuses
from fermtwin.services.storage.position import Position
from fermtwin.services.storage.results import store_results
from fermtwin.services.worker.partition import Partition
from fermtwin.services.worker.restores import LossDetector
from fermtwin.services.worker.snapshots import Snapshots

# These are the waits between two checkpoints.
CHANGED_SECONDS = 0.5
AWAITED_SECONDS = 0.05  # A person is waiting for the checkpoint that shows their action.
UNCHANGED_SECONDS = 5.0  # An unchanged state is saved too, since Redis may have been emptied.
BACKLOG_SECONDS = 120.0
TICK_WAIT_SECONDS = 1.0  # A checkpoint that is due waits at most this long for a tick that events are waiting for.
# A large partition waits longer, since its checkpoints cost more.
SECONDS_PER_TANK = 0.01
LARGEST_PARTITION_SECONDS = 10.0

SNAPSHOTS_PART = "snapshots"  # This names them in outages.

log = logging.getLogger(__name__)


class _SavedState(NamedTuple):
    source: str
    position: Position
    load: Callable[[], States]


class StateManager:
    """Restores and saves one partition."""

    def __init__(
        self,
        number: int,
        reader: PartitionReader,
        snapshot_blobs: BlobStore,
        losses: LossDetector,
        storage: Storage,
        outages: Outages,
    ) -> None:
        self._number = number
        self._reader = reader
        self._losses = losses
        self._checkpoints = storage.checkpoints
        self._values = storage.values
        self._idle_write_s = storage.idle_write_s
        self._outages = outages
        self._snapshots = Snapshots(snapshot_blobs)
        self._stored_position: Position | None = None  # The checkpoint stood here when last written or read.
        self._attempted_position = Position()
        self.attempted_at = 0.0
        self._answered_offset = 0  # The partition stood here when results were last stored.
        self._written_at = -math.inf
        self._due_since = -math.inf
        self.resumed_from_checkpoint = False

    def open(self, partition_count: int, restore: Callable[[States], Cellar]) -> Partition:
        """Restore the partition from the latest saved state that belongs to this log, and can be read."""
        number = self._number
        published = self._reader.published(number)
        has_gone_back = not self._reader.contains_position(number, published)
        if has_gone_back:
            published = Position()
        source = "the first input"
        position = Position()
        cellar = restore({})
        for saved in self._saved_states():
            if not self._reader.contains_position(number, saved.position):
                has_gone_back = True
                continue
            try:
                cellar = restore(saved.load())
            except (ValueError, KeyError) as error:
                log.warning("The state in %s cannot be read: %.200s", saved.source, error, extra={"partition": number})
            else:
                source, position = saved.source, saved.position
                break
        if has_gone_back:
            self._losses.report_restore(number)
        if source == self._checkpoints.name:
            self._stored_position = position
            self.resumed_from_checkpoint = True
        if position.offset < self._snapshots.latest_offset:
            self._snapshots.is_wanted = True  # The latest one was of no use.
        if self._reader.last_position(number).offset:  # A new cellar has nothing to resume.
            log.info("Resuming from %s", source, extra={"partition": number, "offset": position.offset})
        return Partition(number, partition_count, cellar, position, published.offset)

    def is_due(self, partition: Partition, has_backlog: bool) -> bool:
        """Return whether it is time to save again."""
        if not has_backlog and partition.unstored_results and self._is_awaited(partition):
            return time.monotonic() >= self.attempted_at + AWAITED_SECONDS
        if has_backlog:
            wait_s = BACKLOG_SECONDS
        elif partition.position == self._attempted_position:
            wait_s = UNCHANGED_SECONDS
        else:
            wait_s = CHANGED_SECONDS
        wait_for_size_s = min(SECONDS_PER_TANK * partition.cellar.tank_count, LARGEST_PARTITION_SECONDS)
        if time.monotonic() < self.attempted_at + max(wait_s, wait_for_size_s):
            return False
        # A reading shows only after its tick, which is on its way. Waiting for that halves what is written.
        if self._due_since < self.attempted_at:
            self._due_since = time.monotonic()
        return time.monotonic() >= self._due_since + TICK_WAIT_SECONDS or not partition.cellar.awaited()

    def put_off_if_idle(self, partition: Partition) -> bool:
        """Return True, and count that as a save, if only time has passed and the back end wants its disk spared."""
        stored = self._stored_position
        if stored is None or time.monotonic() >= self._written_at + self._idle_write_s:
            return False
        if stored.offset < partition.busy_end_offset or partition.cellar.has_changed_tanks:
            return False
        self._attempted_position = partition.position
        self.attempted_at = time.monotonic()
        return True

    def save(self, partition: Partition, has_backlog: bool) -> None:
        """Write the results, a checkpoint, and a snapshot if one is due. The outputs must be stored already.

        Tanks can do without them, so a failure is only recorded as an outage.
        """
        cellar, position = partition.cellar, partition.position
        self._attempted_position = position
        self.attempted_at = time.monotonic()
        if not self._outages.wait_s(self._checkpoints.name):
            with self._outages.attempt(self._checkpoints.name, CacheError):
                store_results(self._values, list(partition.unstored_results), position.offset)
                if partition.unstored_results:
                    self._answered_offset = position.offset
                partition.unstored_results.clear()
                self._save_checkpoint(cellar, position)
        # A snapshot follows each loss, so that no rebuild finds the loss anew.
        if self._snapshots.latest_offset < self._losses.suppress_commands_before_offset(self._number):
            self._snapshots.is_wanted = True
        if self._snapshots.is_due(cellar, position) and not has_backlog and not self._outages.wait_s(SNAPSHOTS_PART):
            with self._outages.attempt(SNAPSHOTS_PART, StorageError):
                self._snapshots.take(cellar, position)

    def _is_awaited(self, partition: Partition) -> bool:
        """Return whether the results that have yet to be stored are new, and may be those of a person's action."""
        return partition.position != self._attempted_position and partition.action_end_offset > self._answered_offset

    def _save_checkpoint(self, cellar: Cellar, position: Position) -> None:
        def states(whole: bool) -> States:
            return with_statuses(cellar, cellar.checkpoint(whole))

        since = self._stored_position
        self._stored_position = None  # If this save fails, what is stored is unknown.
        if since is None and not self._drop_foreign_checkpoint():
            return
        if self._checkpoints.save(self._number, position, since, states):
            self._stored_position = position
            self._written_at = time.monotonic()

    def _drop_foreign_checkpoint(self) -> bool:
        """Delete another log's checkpoint, which Redis may hold if it was away when the partition opened.

        Return False if that is the first sign of the loss, since the state must then take in the report first.
        """
        if self._reader.contains_position(self._number, self._checkpoints.position(self._number)):
            return True
        if self._losses.suppress_commands_before_offset(self._number):
            self._checkpoints.clear(self._number)
            return True
        self._losses.report_restore(self._number)
        return False

    def _saved_states(self) -> list[_SavedState]:
        """Return the checkpoint and the latest snapshot, where they exist, the later of them first."""
        found = []
        if not self._outages.wait_s(self._checkpoints.name):
            with self._outages.attempt(self._checkpoints.name, CacheError):
                position, states = self._checkpoints.load(self._number)
                if position.offset:
                    found.append(_SavedState(self._checkpoints.name, position, lambda: states))
        if snapshot := self._snapshots.latest():
            found.append(_SavedState("a snapshot", *snapshot))
        return sorted(found, key=lambda saved: -saved.position.offset)
