"""What a worker knows about one partition for as long as it owns it."""

import math
from dataclasses import dataclass, field

from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.worker.partition import Partition
from fermtwin.services.worker.recovery import StateManager
from fermtwin.services.worker.restores import ColdStart
from fermtwin.services.worker.ticker import Ticker
from fermtwin.twin.chemistry.units import Units

MESSAGES_PER_TURN = 2_000


@dataclass
class AssignedPartition:
    """An open partition, with how far it has been read and what was last saved of it."""

    partition: Partition
    state_manager: StateManager
    end_offset: int  # The log ends here, as far as is known.
    undelivered_end: int = 0  # It ended here when last asked. Live delivery gets until the next time to bring that.
    ticker: Ticker = field(default_factory=Ticker)
    logged_units: Units | None = None  # The log has these, or will once what this worker wrote has come back.
    status: PartitionStatus = field(default_factory=PartitionStatus)  # It is taken at each save.
    status_current_at: float = -math.inf  # This is when `status` was taken, if it was up to date then.
    processed_offset: int = 0  # Inputs below it have had their outputs stored.
    scanned_offset: int = 0  # No committed input lies between the partition's position and this offset.
    watermarked_offset: int = 0  # The partition stood here when its watermark was last written.
    unchecked_start: ColdStart | None = None  # It is kept until the log has been replayed and checked for a restore.

    @property
    def next_offset(self) -> int:
        return max(self.partition.position.offset, self.scanned_offset)

    @property
    def lag(self) -> int:
        """The number of inputs that are waiting."""
        return max(self.end_offset - self.next_offset, 0)

    @property
    def has_backlog(self) -> bool:
        """Whether more is waiting than one turn can process."""
        return self.lag > MESSAGES_PER_TURN
