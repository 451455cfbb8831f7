"""A person's line to the running service: reads a tank's state, sends an event, and hears what became of it."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import from_json

from fermtwin.services.stream.checkpoints import Checkpoints
from fermtwin.services.stream.clients import Writer
from fermtwin.services.stream.topics import partition_of
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.events import TankInput, to_json
from fermtwin.twin.outputs import MAX_RAW_LENGTH, Rejected

PATIENCE_SECONDS = 30


class NotYetTaken(FermtwinError):
    pass


@dataclass(frozen=True)
class Desk:
    writer: Writer
    rejections: Callable[[], Iterable[Rejected]]  # at least those since the desk was made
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
            for _, reason in self.submit([event]):
                raise InputError(f"{event.tank_id}: {reason}")

    def submit(self, events: Sequence[TankInput]) -> list[tuple[TankInput, str]]:
        """All at once. Returns those that the worker rejects, with its reasons."""
        self.writer.write(events)
        ends, deadline = dict(self.writer.ends), time.monotonic() + PATIENCE_SECONDS
        for event in {event.tank_id: event for event in sorted(events, key=lambda event: event.time)}.values():
            while not self._has_taken(event, ends):
                if time.monotonic() > deadline:
                    raise NotYetTaken(
                        "Kafka has it, but no worker has taken it yet. It is not lost: do not send it again"
                    )
                time.sleep(0.1)
        reasons = {rejected.raw: rejected.reason for rejected in self.rejections()}
        return [(event, reason) for event in events if (reason := reasons.get(to_json(event)[:MAX_RAW_LENGTH]))]

    def _has_taken(self, event: TankInput, ends: Mapping[int, int]) -> bool:
        partition = partition_of(event.tank_id, self.writer.partitions)
        if self.checkpoints.position(partition).offset < ends[partition]:
            return False
        waiting = self._state(event.tank_id, f"tank:{event.tank_id}").get("waiting", [])
        return all(one["event_id"] != event.event_id for one in waiting)

    def clock(self, tank_id: str) -> datetime | None:
        now = self._state(tank_id, "clock").get("now")
        return datetime.fromisoformat(now) if now else None

    def _state(self, tank_id: str, name: str) -> dict[str, Any]:
        return from_json(self.checkpoints.state(partition_of(tank_id, self.writer.partitions), name) or b"{}")
