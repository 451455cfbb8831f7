"""The complete log of one batch, as read from a file or made by a simulator."""

from collections.abc import MutableSequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from fermtwin.twin.schema.events import Addition, BatchEnded, BatchStarted, Fill, Note, Reading, Sample, Transfer
from fermtwin.twin.schema.packed_readings import PackedReadings
from fermtwin.twin.schema.ranges import RANGES
from fermtwin.twin.series.grid import Series

LogEntry = Addition | Fill | Note | Transfer | BatchEnded


@dataclass(frozen=True)
class BatchLog:
    """One batch's start, its readings, its samples, and what else people wrote down about it."""

    started: BatchStarted
    readings: MutableSequence[Reading]  # oldest first, none before the pitch
    samples: list[Sample] = field(default_factory=list)  # lab results, likewise
    entries: list[LogEntry] = field(default_factory=list)  # likewise
    is_record: bool = False  # It comes from a table of typed rows, which states the pitch and every transfer itself.

    @property
    def measurements(self) -> list[Reading | Sample]:
        return [*self.readings, *self.samples]

    @property
    def label(self) -> str:
        """Its id and its first gravities, which tell it from a batch that another log has numbered the same."""
        first = ", ".join(f"{plato:.1f}" for plato in self.series("plato")[1][:3])
        return f"{self.started.batch_id[:100]} ({first})"

    @property
    def last_time(self) -> datetime:
        """The time of the last measurement, or of the pitch if there is none."""
        return max(event.time for event in (self.started, *self.readings[-1:], *self.samples[-1:]))

    @property
    def last_tank_id(self) -> str:
        """The tank that the batch is in after its transfers. One with a volume takes only a part away."""
        moves = (
            entry.to_tank_id for entry in reversed(self.entries) if isinstance(entry, Transfer) and not entry.volume_l
        )
        return next(filter(None, moves), self.started.tank_id)

    def moved_to(self, tank_id: str) -> "BatchLog":
        """Return the same log with every event in another tank."""

        def moved(event: Any) -> Any:
            return event.model_copy(update={"tank_id": tank_id})

        return replace(
            self,
            started=moved(self.started),
            readings=PackedReadings(map(moved, self.readings)),
            samples=list(map(moved, self.samples)),
            entries=list(map(moved, self.entries)),
        )

    def series(self, name: str) -> tuple[list[float], list[float]]:
        """Return the hours from the pitch at which a field was read, and its values."""
        if isinstance(self.readings, PackedReadings):
            return self.readings.series(name, self.started.time)
        measured = [reading for reading in self.readings if getattr(reading, name) is not None]
        hours = [(reading.time - self.started.time).total_seconds() / 3600 for reading in measured]
        return hours, [getattr(reading, name) for reading in measured]

    def arrays(self) -> Series:
        """Return the series of every field that a reading can have, as arrays."""
        arrays = {}
        for name in RANGES:
            hours, values = self.series(name)
            arrays[name] = (np.array(hours), np.array(values))
        return arrays
