"""The loop that reads, processes, publishes and saves a worker's partitions, for one connection to the log.

In each turn it sends the outputs, waits until they are stored, marks their inputs as published, and only then saves
the state. So state is exactly-once, and output at-least-once.
"""

import math
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from fermtwin.control import Cellar
from fermtwin.control.cellar.clock import TOLERANCE
from fermtwin.services.storage.blobs import BlobStore
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.interface import PartitionReader, Writer
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.position import LogRecord
from fermtwin.services.storage.prefetch import PrefetchBuffer
from fermtwin.services.storage.restore_marks import RestoreWatch
from fermtwin.services.storage.topics import INPUTS, MODELS, SNAPSHOTS
from fermtwin.services.worker.assigned_partition import MESSAGES_PER_TURN, AssignedPartition
from fermtwin.services.worker.context import WorkerContext
from fermtwin.services.worker.event_groups import complete_groups
from fermtwin.services.worker.model_store import ModelStore
from fermtwin.services.worker.partition import Partition
from fermtwin.services.worker.recovery import StateManager
from fermtwin.services.worker.restore_checks import RestoreChecks
from fermtwin.services.worker.restores import LossDetector
from fermtwin.services.worker.transactions import TransactionWatch
from fermtwin.services.worker.watermarks import WatermarkFiles
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.schema.events import SettingsChanged, Tick
from fermtwin.twin.schema.outputs import Output, Setpoint

REFRESH_ENDS_SECONDS = 1.0
REFRESH_LOCAL_ENDS_SECONDS = 0.2  # A file does not tell of what another process writes, such as a `batch` command.
# After a turn that saved and took this long, the other partitions save in a later poll, so that delays do not add up.
LONG_SAVE_SECONDS = 0.02


class PartitionProcessor:
    """Runs the partitions that have been given to this worker. Only one thread may call it."""

    def __init__(
        self,
        context: WorkerContext,
        prefetched: PrefetchBuffer,
        reader: PartitionReader,
        writer: Writer,
        blob_writer: Writer,
    ) -> None:
        """`blob_writer` compresses, and is for the snapshots and models, which no other program reads."""
        self._context = context
        self._prefetched = prefetched
        self._reader = reader
        self._writer = writer
        self._blob_writer = blob_writer
        self.partitions: dict[int, AssignedPartition] = {}
        self._restore_watch = RestoreWatch(reader, blob_writer)
        watermarks = WatermarkFiles(context.data_folder, writer.log_id, context.side_outages)
        self._losses = LossDetector(reader, writer, context.storage.checkpoints, watermarks)
        # Every partition is checked, whoever owns it, since its next owner may know less.
        for number in range(writer.partition_count):
            self._losses.check(number)
        self._transactions = TransactionWatch(context.outages)
        self._model_store = ModelStore(BlobStore(reader, blob_writer, MODELS, 0))
        if context.units:
            self._model_store.save(context.models)
        self._restore_checks = RestoreChecks(context, reader, self._losses, on_restore=self._discard)
        self._ends_refreshed_at = 0.0
        self._awaits_own_input = False  # The next poll then fetches it, without waiting for live delivery.
        self._has_made_long_save = False
        self._units: Units | None = None  # It is asked for once in each poll.

    def poll_once(self, halt: threading.Event) -> bool:
        """Give each partition a turn, and return whether more work is waiting."""
        owned = self._prefetched.assigned
        if owned is not None:
            for number in set(range(self._writer.partition_count)) - owned:
                self._context.outages.forget(_outage_name(number))
                self.release(number)
        self._refresh_ends()
        if owned is not None:
            self._restore_checks.advance_watermarks_if_due(self._writer.partition_count, owned, self.partitions)
        self._has_made_long_save = False
        self._units = self._context.current_units()
        for number in sorted(owned or (), key=self._saved_at):
            if halt.is_set() or self._prefetched.assigned is not owned:
                break
            self._try_partition(number)
        self._writer.flush()
        has_lag = bool(owned) and any(assigned.lag for assigned in self.partitions.values())
        return has_lag or self._awaits_own_input or self._has_made_long_save

    def release(self, number: int) -> None:
        """Save a partition for its next owner and close it, if it is open."""
        if assigned := self.partitions.pop(number, None):
            self._save(assigned, is_last=True)

    def _saved_at(self, number: int) -> tuple[float, int]:
        """Return a key that sorts partitions by their last saves, so that slow saves cannot shut out the others."""
        assigned = self.partitions.get(number)
        return assigned.state_manager.attempted_at if assigned else -math.inf, number

    def _refresh_ends(self) -> None:
        """Ask where each partition ends, since live delivery misses what came earlier, or from another process."""
        is_shared = self._context.storage.is_shared
        every_s = REFRESH_ENDS_SECONDS if is_shared else REFRESH_LOCAL_ENDS_SECONDS
        if time.monotonic() < self._ends_refreshed_at + every_s and not self._awaits_own_input:
            return
        self._restore_watch.check()
        numbers = list(self.partitions) or [0]
        written_ends = self._reader.written_ends(numbers)
        committed_ends = self._reader.committed_ends(numbers) if is_shared else written_ends
        self._transactions.update({number: written_ends[number] for number in self.partitions}, committed_ends)
        for number, assigned in list(self.partitions.items()):
            if written_ends[number] < assigned.next_offset:
                self._losses.report_restore(number)
                self._discard(number)
            elif is_shared and not self._awaits_own_input:  # A fetch by offset costs far more than live delivery.
                assigned.end_offset = max(assigned.end_offset, assigned.undelivered_end)
                assigned.undelivered_end = committed_ends[number]
            else:
                assigned.end_offset = committed_ends[number]
        self._ends_refreshed_at = time.monotonic()
        self._awaits_own_input = False

    def _discard(self, number: int) -> None:
        """Drop a state that came from a log which has since gone back. The partition is opened again."""
        self.partitions.pop(number, None)
        self._prefetched.clear()

    def _try_partition(self, number: int) -> None:
        """Give one partition its turn. Unless the log itself has failed, an error stops only this partition."""
        outages, name = self._context.outages, _outage_name(number)
        if outages.wait_s(name):
            return
        try:
            assigned = self.partitions.get(number) or self._open(number)
            self._process_partition(assigned)
        except StorageError:
            raise
        except Exception as error:
            # Its state may be half changed, so it starts again from a saved one.
            self.partitions.pop(number, None)
            outages.record_failure(name, error)
            return
        if not assigned.lag:
            outages.record_success(name)

    def _open(self, number: int) -> AssignedPartition:
        """Restore a partition from its latest saved state."""
        context = self._context
        snapshots = BlobStore(self._reader, self._blob_writer, SNAPSHOTS, number)
        self._losses.check(number)
        manager = StateManager(number, self._reader, snapshots, self._losses, context.storage, context.outages)
        restore = partial(Cellar.restore, models=context.models, find_models=self._model_store.find)
        partition = manager.open(self._writer.partition_count, restore)
        assigned = AssignedPartition(partition, manager, self._reader.committed_ends([number])[number])
        self.partitions[number] = assigned
        self._restore_checks.after_opening(assigned)
        return assigned

    def _process_partition(self, assigned: AssignedPartition) -> None:
        """Process a partition's next inputs, publish their outputs, and save its state if that is due."""
        context, partition = self._context, assigned.partition
        began = time.monotonic()
        records = self._read_next(assigned) if self._may_read(assigned) else []
        outputs = partition.process(records) if records else []
        # These are written before their inputs count as published, so a crash repeats them and never loses them.
        complete_groups(partition.take_groups(), self._reader, self._writer)
        if forwarded := partition.take_forwarded():
            self._writer.write(forwarded)
            self._awaits_own_input = True
        self._restore_checks.after_processing(assigned)
        if outputs:
            precedes_loss = records[0].offset < self._losses.suppress_commands_before_offset(partition.number)
            self._publish(outputs, may_command=context.uses_wall_clock and not precedes_loss)
            self._mark_published(partition)
        if records:
            context.metrics.inputs.inc(len(records))
            context.metrics.processing_seconds.observe(time.monotonic() - began)
        assigned.processed_offset = partition.position.offset
        # A tick would hide the pause that the check of a cold start looks for.
        if not assigned.unchecked_start:
            self._write_settings(assigned)
            self._write_tick(assigned, has_read=bool(records))
        if self._has_made_long_save or self._restore_checks.is_in_doubt(assigned):
            return
        if assigned.state_manager.is_due(partition, assigned.has_backlog):
            self._save(assigned)
            self._has_made_long_save = time.monotonic() > began + LONG_SAVE_SECONDS

    def _may_read(self, assigned: AssignedPartition) -> bool:
        """Return whether a partition may read now: of those with a backlog, only the one with the shortest may.

        After an outage, the whole of a backlog waits in memory for the tick at its end.
        """
        if not assigned.has_backlog:
            return True
        with_backlog = (other for other in self.partitions.values() if other.has_backlog)
        return assigned is min(with_backlog, key=lambda other: other.lag)

    def _read_next(self, assigned: AssignedPartition) -> list[LogRecord]:
        """Return a partition's next inputs: those that were delivered live, or else a fetch by offset."""
        number, offset = assigned.partition.number, assigned.next_offset
        assigned.end_offset = max(assigned.end_offset, self._prefetched.end_offset(number))
        records = self._prefetched.take(number, offset, MESSAGES_PER_TURN)
        if records or not assigned.lag:
            return records
        span = self._reader.span(INPUTS, number)
        assigned.end_offset = max(assigned.end_offset, span.stop)
        if span.start > offset:
            self._losses.report(number, f"Kafka deleted the {span.start - offset:,} inputs from offset {offset} unread")
        records = self._reader.read(INPUTS, number, max(offset, span.start), MESSAGES_PER_TURN)
        if len(records) < MESSAGES_PER_TURN:
            assigned.scanned_offset = span.stop  # The rest was aborted, or is a transaction's marker.
        return records

    def _publish(self, outputs: Sequence[Output], may_command: bool) -> None:
        """Send the outputs, and wait until they are stored.

        No command from old or doubted input, or on a clock that is not the wall's, may reach a plant.
        """
        now = datetime.now(UTC)
        allowed = [
            output
            for output in outputs
            if not isinstance(output, Setpoint) or (may_command and output.time - TOLERANCE <= now < output.expires_at)
        ]
        for output in allowed:
            self._writer.send_output(output)
        self._writer.flush()
        self._context.metrics.count_outputs(allowed)

    def _mark_published(self, partition: Partition) -> None:
        if partition.position.offset > partition.published_offset:
            self._reader.mark_published(partition.number, partition.position)
            partition.published_offset = partition.position.offset

    def _write_settings(self, assigned: AssignedPartition) -> None:
        """Once a partition has caught up, write this worker's units and models into its log, if they differ."""
        units, model_names = self._units, self._context.models.names
        if not units or units == assigned.logged_units or assigned.lag:
            return
        # After a change, the cellar may not yet show the one before it.
        if assigned.logged_units or assigned.partition.cellar.settings != (units, model_names):
            event = SettingsChanged(time=datetime.now(UTC), units=units, models=model_names)
            self._writer.send_input(event, assigned.partition.number)
        assigned.logged_units = units

    def _write_tick(self, assigned: AssignedPartition, has_read: bool) -> None:
        """Write a tick if one is due. A person's action gets one at once, since they are waiting for its result."""
        if not self._context.uses_wall_clock:
            return
        partition = assigned.partition
        if has_read and partition.has_new_waiting_action:
            self._writer.send_input(Tick(time=datetime.now(UTC)), partition.number)
            self._awaits_own_input = True
        elif tick := assigned.ticker.due(partition.cellar.awaited):
            self._writer.send_input(tick, partition.number)

    def _save(self, assigned: AssignedPartition, is_last: bool = False) -> None:
        """Save a partition's state unless it is in doubt, and take the status that the service shows of it."""
        partition = assigned.partition
        if not self._restore_checks.before_saving(assigned, is_last):
            return
        if not is_last and assigned.state_manager.put_off_if_idle(partition):
            self._take_status(assigned)
            return
        self._mark_published(partition)
        assigned.state_manager.save(partition, assigned.has_backlog)
        if self._restore_checks.is_in_doubt(assigned):
            # Redis has come back, with a checkpoint of another log.
            assigned.status = PartitionStatus()
            return
        self._take_status(assigned)

    def _take_status(self, assigned: AssignedPartition) -> None:
        partition = assigned.partition
        assigned.status = PartitionStatus.of(partition.cellar)
        is_current = not assigned.lag and partition.number not in self._transactions.held_up_partitions
        assigned.status_current_at = time.monotonic() if is_current else -math.inf


def _outage_name(number: int) -> str:
    return f"partition {number}"
