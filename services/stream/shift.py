"""A worker's partitions, for as long as its connection to Kafka lasts.

In each round it sends the outputs, waits until Kafka has them, marks their inputs as published, and only then saves
the state. So state is exactly-once, and output at-least-once.
"""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from confluent_kafka import KafkaException

from fermtwin.control import Cellar
from fermtwin.control.clock import TOLERANCE
from fermtwin.services.stream.agent import Inbox
from fermtwin.services.stream.checkpoints import Checkpoints
from fermtwin.services.stream.clients import Writer
from fermtwin.services.stream.health import Outages
from fermtwin.services.stream.keeper import Keeper
from fermtwin.services.stream.log import Log, Message
from fermtwin.services.stream.metrics import Metrics
from fermtwin.services.stream.model_store import ModelStore
from fermtwin.services.stream.partition import Partition
from fermtwin.services.stream.shelf import Shelf
from fermtwin.services.stream.sights import Sight
from fermtwin.services.stream.ticker import Ticker
from fermtwin.services.stream.topics import INPUTS, MODELS, OUTPUTS
from fermtwin.twin.events import SettingsChanged
from fermtwin.twin.models import Models
from fermtwin.twin.outputs import Output, Setpoint
from fermtwin.twin.units import Units

SLICE_MESSAGES = 2_000  # a partition's turn
ASK_ENDS_SECONDS, BRIEF_SECONDS = 1.0, 0.02


@dataclass(frozen=True)
class Post:
    """What a worker keeps from one connection to the next."""

    models: Models
    units: Units | None  # with these, it puts its settings in the log of each partition that it takes over
    own_clock: bool
    checkpoints: Checkpoints
    inbox: Inbox = field(default_factory=Inbox)
    outages: Outages = field(default_factory=Outages)
    side_outages: Outages = field(default_factory=Outages)  # of devices, plants and phones, which leave it ready
    metrics: Metrics = field(default_factory=Metrics)


@dataclass
class Seat:
    partition: Partition
    keeper: Keeper
    end: int  # of the log, as far as is known
    ticker: Ticker = field(default_factory=Ticker)
    settled: bool = False  # its settings are this worker's
    sight: Sight = field(default_factory=Sight)
    current_at: float = -math.inf  # when `sight` was taken, if it was up to date then
    done: int = 0  # inputs below this offset have their outputs in Kafka

    @property
    def lag(self) -> int:
        return max(self.end - self.partition.position.offset, 0)

    @property
    def behind(self) -> bool:
        return self.lag > SLICE_MESSAGES


class Shift:
    def __init__(self, post: Post, log: Log, writer: Writer) -> None:
        self._post, self._log, self._writer = post, log, writer
        self._store = ModelStore(Shelf(log, writer, MODELS, 0))
        if post.units:
            self._store.keep(post.models)
        self.seats: dict[int, Seat] = {}
        self._asked_at = 0.0
        self._has_saved = False  # at length, in this round: the others wait, so that long saves do not add up

    def round(self, halt: threading.Event) -> bool:
        """Gives each partition a turn. Returns whether more is waiting."""
        assigned, outages = self._post.inbox.assigned, self._post.outages
        for number in set(range(self._writer.partitions)) - assigned if assigned is not None else ():
            outages.forget(f"partition {number}")
            self.release(number)
        self._ask_ends()
        self._has_saved = False
        for number in sorted(assigned or ()):
            if halt.is_set() or self._post.inbox.assigned is not assigned:
                break
            if not outages.wait_s(what := f"partition {number}"):
                try:
                    self._turn(self.seats.get(number) or self._open(number))
                except KafkaException:
                    raise
                except Exception as error:  # its state may be half changed, so it starts again from a saved one
                    self.seats.pop(number, None)
                    outages.failed(what, error)
                    continue
                if not self.seats[number].lag:
                    outages.works(what)
        self._writer.flush()
        return bool(assigned) and any(seat.lag for seat in self.seats.values())

    def release(self, number: int) -> None:
        if seat := self.seats.pop(number, None):
            self._save(seat)

    def _ask_ends(self) -> None:
        """Faust says nothing of what came before it joined, or while it was cut off."""
        if time.monotonic() < self._asked_at + ASK_ENDS_SECONDS:
            return
        for number, end in self._log.ends(self.seats or [0]).items():
            if (seat := self.seats.get(number)) and end < seat.partition.position.offset:
                del self.seats[number]  # the log has shrunk, which opening it again reports
                self._post.inbox.clear()
            elif seat:
                seat.end = end
        self._asked_at = time.monotonic()

    def _open(self, number: int) -> Seat:
        post = self._post
        keeper = Keeper(number, self._log, self._writer, post.checkpoints, post.outages)
        partition = keeper.open(partial(Cellar.restore, models=post.models, find_models=self._store.find))
        self.seats[number] = Seat(partition, keeper, self._log.ends([number])[number])
        return self.seats[number]

    def _turn(self, seat: Seat) -> None:
        post, partition, began = self._post, seat.partition, time.monotonic()
        if messages := self._next(seat) if self._may_read(seat) else []:
            if outputs := partition.work(messages):
                self._publish(outputs, commands=post.own_clock and messages[0].offset >= seat.keeper.doubted_below)
                self._mark(partition)
            post.metrics.inputs.inc(len(messages))
            post.metrics.seconds.observe(time.monotonic() - began)
        seat.done = partition.position.offset
        self._write_inputs(seat)
        if not self._has_saved and seat.keeper.is_due(partition, seat.behind):
            self._save(seat)
            self._has_saved = time.monotonic() > began + BRIEF_SECONDS

    def _may_read(self, seat: Seat) -> bool:
        """Backlogs are taken one by one, since after an outage all of one waits in memory for the tick at its end."""
        backlogs = (one for one in self.seats.values() if one.behind)
        return not seat.behind or seat is min(backlogs, key=lambda one: one.lag)

    def _mark(self, partition: Partition) -> None:
        if partition.position.offset > partition.published:
            self._log.mark_published(partition.number, partition.position)
            partition.published = partition.position.offset

    def _save(self, seat: Seat) -> None:
        self._mark(seat.partition)
        seat.keeper.save(seat.partition, seat.behind)
        seat.sight = Sight.of(seat.partition.cellar)
        seat.current_at = -math.inf if seat.lag else time.monotonic()

    def _next(self, seat: Seat) -> list[Message]:
        number, offset, inbox = seat.partition.number, seat.partition.position.offset, self._post.inbox
        seat.end = max(seat.end, inbox.end(number))
        if (messages := inbox.take(number, offset, SLICE_MESSAGES)) or not seat.lag:
            return messages
        earliest = self._log.span(INPUTS, number).start
        if earliest > offset:
            seat.keeper.report_loss(f"Kafka deleted the {earliest - offset:,} inputs from offset {offset} unread")
        if not (messages := self._log.read(INPUTS, number, max(offset, earliest), SLICE_MESSAGES)):
            seat.end = offset  # the rest is a transaction's marker
        return messages

    def _publish(self, outputs: Sequence[Output], commands: bool) -> None:
        """No command from old or doubted input, or on a clock that is not the wall's, may reach a plant."""
        now = datetime.now(UTC)
        outputs = [
            one
            for one in outputs
            if not isinstance(one, Setpoint) or (commands and one.time - TOLERANCE <= now < one.expires_at)
        ]
        for output in outputs:
            self._writer.send(OUTPUTS[output.type], output.model_dump_json().encode(), (output.tank_id or "").encode())
        self._writer.flush()
        self._post.metrics.count(outputs)

    def _write_inputs(self, seat: Seat) -> None:
        post, cellar, number = self._post, seat.partition.cellar, seat.partition.number
        if post.units and not seat.settled and not seat.lag:
            if cellar.settings != (post.units, post.models.names):
                event = SettingsChanged(time=datetime.now(UTC), units=post.units, models=post.models.names)
                self._writer.send_input(event, number)
            seat.settled = True
        if post.own_clock and (tick := seat.ticker.due(cellar.awaited)):
            self._writer.send_input(tick, number)
