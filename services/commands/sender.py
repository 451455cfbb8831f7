"""`Commands`, which stores a command's events in the log as one piece, and waits for each one's result."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime

from fermtwin.services.commands.locks import locked
from fermtwin.services.queries import CellarQueries
from fermtwin.services.storage.errors import CacheError, StorageError
from fermtwin.services.storage.interface import Writer
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.schema.events import (
    MAX_INPUT_BYTES,
    Action,
    ChillerSet,
    Event,
    EventGroup,
    InputsLost,
    ModeSet,
    Reading,
    TankInput,
    Tick,
    to_json,
)
from fermtwin.twin.schema.results import EventResult

RESULT_TIMEOUT_S = 30
CATCH_UP_SECONDS = 12  # A running worker checkpoints at least every ten seconds.
SHORTEST_POLL_SECONDS = 0.02
LONGEST_POLL_SECONDS = 0.5
_NOT_LOST = "It is not lost: do not send it again"

_Results = dict[tuple[str, str], EventResult]  # The key is a tank's id and an event's.


class CommandPending(FermtwinError):
    """A command is safely in the log, but its result is not known yet."""


class Commands:
    """Sends people's commands. A command is some events, each with an `event_id`.

    An event whose id has a result already is not sent again, and gets that result. Any error but `CommandPending` or a
    failure of the log itself means that nothing was sent.
    """

    def __init__(self, queries: CellarQueries, writer: Writer) -> None:
        self.queries = queries
        self._storage = queries.storage
        self._writer = writer

    def submit(self, events: Sequence[TankInput]) -> list[EventResult]:
        """Send events that each tank can judge by itself, and return their results in the same order."""
        if all(isinstance(event, ModeSet) and event.disarms for event in events):
            # Neither a lock nor a lost Redis may hold up a person who is taking a tank out of the twin's control.
            self._writer.write(events)
            return self._await_results(events, {})
        with locked(self._storage.values, {event.tank_id for event in events}):
            known = self._store(events)
        return self._await_results(events, known)

    def run(self, tank_ids: Collection[str], decide: Callable[[], Sequence[TankInput]]) -> list[EventResult]:
        """Send the events that `decide` makes from what some tanks hold, and return their results in the same order.

        Its queries show all that people have sent for those tanks, and no other command comes between it and the write.
        """
        with locked(self._storage.values, tank_ids) as check_locks:
            self._await_earlier_actions(tank_ids)
            events = decide()
            check_locks()
            # The locks are held until a batch that is moving has arrived, since until then its new tank looks empty.
            return self._await_results(events, self._store(events))

    def accept(self, event: Tick | InputsLost) -> None:
        """Tell every partition that a person accepts a jump of the clock, or a loss of inputs."""
        self._writer.write([event])

    def broadcast(self, event: ChillerSet) -> None:
        """Send an event to every partition, and wait until the queries of each show it."""
        _check_size(event)
        self._writer.write([event])
        ends, began = dict(self._writer.ends), time.monotonic()
        try:
            while any(self.queries.saved_offset(number) < end for number, end in ends.items()):
                if not self._pause(began, RESULT_TIMEOUT_S):
                    raise CommandPending(f"It is saved, but no worker has taken it yet. {_NOT_LOST}")
        except CacheError as error:
            raise CommandPending(f"It is saved, but its result cannot be read ({error}). {_NOT_LOST}") from None

    def _store(self, events: Sequence[TankInput]) -> _Results:
        """Write the events that have no result yet, and return the results of the others."""
        for event in events:
            _check_size(event)
        known: _Results = {}
        for tank_id, tank_events in _by_tank(events).items():
            known |= self._stored_results(tank_id, tank_events)
        new = [event for event in events if _key(event) not in known]
        group = self._group_of(new)
        if group is None:
            self._write_ungrouped(new)
            return known
        self._writer.send_input(group, self.queries.partition_of(new[0].tank_id))
        self._writer.flush()
        try:
            # The worker writes them too, but perhaps only after the next command's events.
            self._writer.write(group.events)
        except StorageError as error:
            raise CommandPending(f"It is saved, but has no result yet ({error}). {_NOT_LOST}") from None
        return known

    def _write_ungrouped(self, events: Sequence[TankInput]) -> None:
        try:
            self._writer.write(events)
        except StorageError as error:
            if len(events) > 1 and self._storage.is_shared:
                raise StorageError(f"only a part of this may be saved ({error}). Send it again for the rest") from None
            raise

    def _group_of(self, events: list[TankInput]) -> EventGroup | None:
        """Return the one message that must go before these events, in case only some of them get stored.

        A file needs none, since it stores all or nothing. Events that are too many for a message get none.
        """
        if len(events) < 2 or not self._storage.is_shared:
            return None
        marked = [
            event.model_copy(update={"in_group": True}) if isinstance(event, Action) else event for event in events
        ]
        group = EventGroup(time=datetime.now(UTC), events=marked)
        return group if len(to_json(group).encode()) <= MAX_INPUT_BYTES else None

    def _await_earlier_actions(self, tank_ids: Collection[str]) -> None:
        began = time.monotonic()
        while tank_ids := self.queries.tanks_with_pending_actions(tank_ids):
            if not self._pause(began, CATCH_UP_SECONDS):
                raise FermtwinError(
                    f"no worker has taken an earlier entry for {min(tank_ids)} yet. Nothing was saved: try again"
                )

    def _await_results(self, events: Sequence[TankInput], known: _Results) -> list[EventResult]:
        ends, began = dict(self._writer.ends), time.monotonic()
        try:
            for tank_id, unanswered in _by_tank(event for event in events if _key(event) not in known).items():
                end = ends[self.queries.partition_of(tank_id)]
                while unanswered:
                    known |= self._new_results(tank_id, unanswered, end)
                    unanswered = [event for event in unanswered if _key(event) not in known]
                    if unanswered and not self._pause(began, RESULT_TIMEOUT_S):
                        raise self._pending_error(unanswered[0])
        except CacheError as error:
            raise CommandPending(f"It is saved, but its result cannot be read ({error}). {_NOT_LOST}") from None
        return [known[_key(event)] for event in events]

    def _pending_error(self, event: TankInput) -> CommandPending:
        if event.time > self.queries.now():
            return CommandPending(f"It is saved, and will be judged when its time has come. {_NOT_LOST}")
        return CommandPending(f"It is saved, but no worker has taken it yet. {_NOT_LOST}")

    def _new_results(self, tank_id: str, events: Sequence[TankInput], end: int) -> _Results:
        """Return the results that there are so far, for a tank's events that were written below the offset `end`.

        Readings are too many to keep a result for each. One that its tank has taken without a refusal was applied.
        """
        taken: _Results = {}
        if readings := [event for event in events if isinstance(event, Reading)]:
            if self.queries.saved_offset(self.queries.partition_of(tank_id)) < end:
                return {}
            tank = self.queries.load_tank(tank_id).tank(tank_id)
            waiting = {event.event_id for event in tank.waiting} if tank else set()
            taken = {_key(event): EventResult(*_key(event)) for event in readings if event.event_id not in waiting}
        return taken | self._stored_results(tank_id, events)

    def _stored_results(self, tank_id: str, events: Sequence[TankInput]) -> _Results:
        found = self.queries.results(tank_id, [_key(event)[1] for event in events])
        return {(tank_id, event_id): result for event_id, result in found.items()}

    def _pause(self, began: float, limit_s: float) -> bool:
        """Sleep for a tenth of the wait so far. Return False at once if further waiting is of no use."""
        waited_s = time.monotonic() - began
        if waited_s > limit_s or self._storage.is_stopped():
            return False
        time.sleep(min(max(waited_s / 10, SHORTEST_POLL_SECONDS), LONGEST_POLL_SECONDS))
        return True


def raise_refusal(results: Iterable[EventResult]) -> None:
    """Raise the reason for the first event that was refused, if any was."""
    for result in results:
        if result.refusal:
            raise InputError(f"{result.tank_id}: {result.refusal}")


def _check_size(event: Event) -> None:
    if (size := len(to_json(event).encode())) > MAX_INPUT_BYTES:
        raise InputError(f"message too large: {size:,} bytes, and the limit is {MAX_INPUT_BYTES:,}")


def _by_tank(events: Iterable[TankInput]) -> dict[str, list[TankInput]]:
    by_tank = defaultdict(list)
    for event in events:
        by_tank[event.tank_id].append(event)
    return by_tank


def _key(event: TankInput) -> tuple[str, str]:
    if event.event_id is None:
        raise InputError("each event of a command needs an event_id")
    return event.tank_id, event.event_id
