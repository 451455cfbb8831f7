"""One worker, which runs every `Cellar` in one thread, and has its back end deliver inputs on the event loop.

On Kafka, the Faust agent delivers them. Either part starts again if it fails.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Mapping
from datetime import datetime

from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.prefetch import PrefetchBuffer
from fermtwin.services.worker.assigned_partition import MESSAGES_PER_TURN, AssignedPartition
from fermtwin.services.worker.context import WorkerContext
from fermtwin.services.worker.processor import PartitionProcessor
from fermtwin.services.worker.transactions import COMMITTED_INPUT

GROUP = "The consumer group"  # This names it in outages.

IDLE_SECONDS = 0.2
GATHER_SECONDS = 0.05  # After a wakeup, the worker waits this long for more inputs to process with the first.
HUNG_SECONDS = 600  # A worker that has not finished a poll for this long counts as hung.
STEADY_SECONDS = 5  # An outage counts as over only after this long, since a broker comes back in stages.
LEAVE_GROUP_SECONDS = 60  # After failing for this long, it gives up its partitions, as another worker might do better.

log = logging.getLogger(__name__)


class Worker:
    """Serves its share of the partitions. Any thread may ask it about its health and its tanks.

    `context` and `partitions` are for this package. The rest of the service uses the other members.
    """

    def __init__(self, context: WorkerContext) -> None:
        self.context = context
        self._storage = context.storage
        self._prefetched = PrefetchBuffer()
        self._processor: PartitionProcessor | None = None
        self._polled_at = time.monotonic()
        self._is_leader = False

    @property
    def partitions(self) -> Mapping[int, AssignedPartition]:
        """A copy of the mapping of its open partitions."""
        processor = self._processor
        return processor.partitions.copy() if processor else {}

    @property
    def assignment(self) -> frozenset[int] | None:
        """The partitions that the consumer group has given it, or None during a rebalance or outside the group."""
        return self._prefetched.assigned

    @property
    def uses_wall_clock(self) -> bool:
        """False if the stream is old or sped up, and so brings its own clock."""
        return self.context.uses_wall_clock

    @property
    def is_connected(self) -> bool:
        return self._processor is not None

    @property
    def is_alive(self) -> bool:
        """False if the processing thread has hung."""
        return time.monotonic() < self._polled_at + HUNG_SECONDS

    @property
    def has_backlog(self) -> bool:
        """Whether more is waiting, in all its partitions together, than one turn can process."""
        return sum(assigned.lag for assigned in self.partitions.values()) > MESSAGES_PER_TURN

    @property
    def is_held_up(self) -> bool:
        """Whether a producer's open transaction is keeping inputs from it."""
        return COMMITTED_INPUT in self.context.outages.causes

    @property
    def is_leader(self) -> bool:
        """Whether it does the jobs that only one worker may do.

        They fall to the owner of the first partition, and stay with it during a rebalance.
        """
        if (assignment := self.assignment) is not None:
            self._is_leader = 0 in assignment
        return self._is_leader

    def statuses(self) -> dict[int, PartitionStatus]:
        """Return the status of each of its open partitions, as of the last save."""
        return {number: assigned.status for number, assigned in self.partitions.items()}

    def current_statuses(self, max_age_s: float) -> dict[int, PartitionStatus]:
        """Return the statuses of those partitions that were up to date within the last `max_age_s` seconds."""
        partitions = self.partitions
        now = time.monotonic()
        return {
            number: assigned.status
            for number, assigned in partitions.items()
            if now - assigned.status_current_at < max_age_s
        }

    def stream_time(self) -> datetime | None:
        """Return the latest time that any of its partitions has reached."""
        clocks = [assigned.partition.cellar.now for assigned in self.partitions.values()]
        return max((clock for clock in clocks if clock), default=None)

    def not_ready_reasons(self) -> list[str]:
        """Return why its tanks are not being served in full, or an empty list if they are."""
        assignment, partitions = self.assignment, self.partitions
        if causes := self.context.outages.causes:
            return list(causes.values())
        if assignment is None:
            return ["joining the consumer group" if self._storage.is_shared else "starting"]
        late = sorted(number for number in assignment if number not in partitions or partitions[number].has_backlog)
        return [f"catching up on partitions {late}"] if late else []

    def outage_causes(self) -> dict[str, str]:
        """Return why each failing part is failing, including the parts that leave the worker ready."""
        return self.context.outages.causes | self.context.side_outages.causes

    def metrics(self) -> bytes:
        """Return the page that Prometheus scrapes."""
        partitions = self.partitions
        lags = {number: assigned.lag for number, assigned in partitions.items()}
        statuses = {number: assigned.status for number, assigned in partitions.items()}
        return self.context.metrics.render(statuses, lags, not self.not_ready_reasons(), self.outage_causes())

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set. Then save the state, and only after that give up the partitions."""
        halt = threading.Event()
        processing = asyncio.create_task(asyncio.to_thread(self._connect_and_process, halt))
        membership = asyncio.create_task(self._stay_in_group())
        stopping = asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([processing, membership, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            halt.set()
            await asyncio.wait([processing])
            membership.cancel()
            stopping.cancel()
            await asyncio.wait([membership])
        processing.result()

    async def _stay_in_group(self) -> None:
        """Have inputs delivered while the processing thread can use the log, and start that again when it fails."""
        outages = self.context.outages
        while True:
            # The agent needs the topics, which the processing thread makes as it connects.
            while not self.is_connected or outages.wait_s(GROUP):
                await asyncio.sleep(IDLE_SECONDS)
            agent = asyncio.create_task(self._storage.deliver_inputs(self._prefetched))
            try:
                while not agent.done() and not self._has_lost_the_log():
                    await asyncio.wait([agent], timeout=1)
            finally:
                agent.cancel()
                await asyncio.wait([agent])
            error = None if agent.cancelled() else agent.exception()
            if error and self.is_connected:
                outages.record_failure(GROUP, error)

    def _has_lost_the_log(self) -> bool:
        return not self.is_connected and self.context.outages.lasted_s(self._storage.name) >= LEAVE_GROUP_SECONDS

    def _connect_and_process(self, halt: threading.Event) -> None:
        """Run a processor on each connection to the log, and reconnect with back-off."""
        while not halt.wait(self.context.outages.wait_s(self._storage.name)):
            self._polled_at = time.monotonic()
            try:
                warnings = self._storage.prepare()
                with (
                    self._storage.open_writer() as writer,
                    self._storage.open_writer(compressed=True) as blob_writer,
                    self._storage.open_partition_reader() as reader,
                ):
                    self._processor = PartitionProcessor(self.context, self._prefetched, reader, writer, blob_writer)
                    for warning in warnings:
                        log.warning("%s", warning)
                    self._poll_until_halted(self._processor, halt)
            except Exception as error:
                self._processor = None
                self._prefetched.clear()
                self.context.outages.record_failure(self._storage.name, error)

    def _poll_until_halted(self, processor: PartitionProcessor, halt: threading.Event) -> None:
        outages, wakeup = self.context.outages, self._prefetched.wakeup
        connected_at = time.monotonic()
        while not halt.is_set():
            wakeup.clear()
            has_more = processor.poll_once(halt)
            self._polled_at = time.monotonic()
            if self._polled_at > connected_at + STEADY_SECONDS:
                outages.record_success(self._storage.name)
            if self.assignment is not None:
                outages.record_success(GROUP)
            if not has_more and wakeup.wait(IDLE_SECONDS):
                halt.wait(GATHER_SECONDS)
        for number in list(processor.partitions):
            processor.release(number)
