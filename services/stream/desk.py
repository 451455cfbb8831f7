"""A person's line to the running service: reads a tank's state, sends an event, and hears what became of it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import from_json

from fermtwin.services.stream.checkpoints import Checkpoints
from fermtwin.services.stream.clients import Reader, Writer
from fermtwin.services.stream.topics import partition_of
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.events import TankInput, to_json
from fermtwin.twin.outputs import Rejected

PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Desk:
    writer: Writer
    rejections: Reader
    checkpoints: Checkpoints

    def tank(self, tank_id: str) -> dict[str, Any]:
        """Its checkpoint, as plain JSON, which spares loading the models."""
        state = self._state(tank_id, f"tank:{tank_id}")
        if not state.get("batch"):
            raise InputError(f"no batch is running in tank {tank_id}")
        return state

    def running(self, tank_id: str) -> dict[str, Any] | None:
        """The `batch_started` of its batch."""
        return (self._state(tank_id, f"tank:{tank_id}").get("batch") or {}).get("started")

    def send(self, events: Sequence[TankInput]) -> None:
        """One at a time. Raises the reason for the first that the worker rejects."""
        for event in events:
            self.writer.write([event])
            partition, deadline = (
                partition_of(event.tank_id, self.writer.partitions),
                time.monotonic() + PATIENCE_SECONDS,
            )
            while not self._has_taken(event, partition):
                if time.monotonic() > deadline:
                    raise FermtwinError(
                        "Kafka has it, but no worker has taken it yet. It is not lost: do not send it again"
                    )
                time.sleep(0.1)
            for rejected in map(Rejected.model_validate_json, self.rejections.drain()):
                if rejected.raw and to_json(event).startswith(rejected.raw):
                    raise InputError(f"{event.tank_id}: {rejected.reason}")

    def _has_taken(self, event: TankInput, partition: int) -> bool:
        if self.checkpoints.position(partition).offset < self.writer.ends[partition]:
            return False
        waiting = self._state(event.tank_id, f"tank:{event.tank_id}").get("waiting", [])
        return all(one["event_id"] != event.event_id for one in waiting)

    def clock(self, tank_id: str) -> datetime | None:
        now = self._state(tank_id, "clock").get("now")
        return datetime.fromisoformat(now) if now else None

    def _state(self, tank_id: str, name: str) -> dict[str, Any]:
        return from_json(self.checkpoints.state(partition_of(tank_id, self.writer.partitions), name) or b"{}")
