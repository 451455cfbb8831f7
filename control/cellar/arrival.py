"""`ArrivalTimes`, the answer to "when will this tank be down to that gravity?"."""

from datetime import datetime
from typing import NamedTuple, Self

from fermtwin.twin.batch.batch_twin import BatchTwin


class ArrivalTimes(NamedTuple):
    """The 5th, 50th and 95th percentiles of the time at which a batch comes down to a gravity.

    One that is not within six weeks is None. If the gravity `is_reached`, all three are the time at which it was.
    """

    plato: float
    is_reached: bool
    low: datetime | None
    median: datetime | None
    high: datetime | None

    @classmethod
    def of(cls, batch: BatchTwin, plato: float) -> Self:
        low, median, high = (None if hours is None else batch.time_at(hours) for hours in batch.arrival(plato))
        latest_plato = batch.series().plato
        return cls(plato, latest_plato is not None and latest_plato <= plato, low, median, high)
