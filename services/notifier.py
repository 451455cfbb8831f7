"""Tells people of alerts.

It looks at what stands rather than at what was raised, and each delivery is itself an input. So a restart or a
rebuild sends nothing old, and a notice that failed stays due until it gets through.
"""

import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from fermtwin.control.clock import TOLERANCE
from fermtwin.control.notices import REMIND_AFTER, Notice
from fermtwin.services.channels import Channel
from fermtwin.services.lookout import Lookout
from fermtwin.services.stream.link import Link
from fermtwin.services.stream.sights import Sight
from fermtwin.services.stream.worker import Worker
from fermtwin.twin.alerts.names import headline
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.events import Delivery

CURRENT_SECONDS = 30  # an older sight may be that of a worker which has lost its partition
LONGEST_WAIT_SECONDS, ECHO_SECONDS, NOTICES_PER_PASS = 300, 60, 5
SETTLE_SECONDS = 10


class Notifier:
    """One channel's, so that a dead one holds up no other. Each worker speaks for its own partitions."""

    def __init__(self, channel: Channel, worker: Worker, link: Link) -> None:
        self._channel, self._worker, self._link = channel, worker, link
        self._sent_at: dict[str, float] = {}  # lately, since a delivery takes a moment to come back through the log
        self._retries: dict[str, tuple[float, float]] = {}  # of each failed notice: when, and after how long a wait
        self._lookout = Lookout(channel)

    def run(self) -> Iterator[float]:
        """A duty."""
        while True:
            now, due = time.monotonic(), self._due() if self._link.is_up else []  # or it could not be recorded
            self._sent_at = {
                key: at for key, at in self._sent_at.items() if now - at < REMIND_AFTER.total_seconds() - 60
            }
            self._retries = {
                one.alert.id: self._retries[one.alert.id] for _, one in due if one.alert.id in self._retries
            }
            self._watch_the_service()
            for _, notice in due:  # one about the past may be cleared by the next row of the same log
                if datetime.now(UTC) - notice.alert.time > TOLERANCE:
                    self._retries.setdefault(notice.alert.id, (now + SETTLE_SECONDS, 1))
            ready = [pair for pair in due if self._retries.get(pair[1].alert.id, (0, 0))[0] <= now]
            for partition, notice in ready[:NOTICES_PER_PASS]:
                self._deliver(partition, notice)
            yield 1.0

    def _current(self) -> dict[int, Sight]:
        seats, now = self._worker.seats, time.monotonic()
        return {number: seat.sight for number, seat in seats.items() if now - seat.current_at < CURRENT_SECONDS}

    def _due(self) -> list[tuple[int, Notice]]:
        """Those that have not yet failed first, and among them the gravest."""
        now, name, due = datetime.now(UTC), self._channel.name, []
        for number, sight in self._current().items():
            notices = [*sight.notices, *(one for tank in sight.tanks for one in tank.notices)]
            due += [(number, notice) for notice in notices if notice.is_due(name, now)]
        return sorted(due, key=lambda pair: (name in pair[1].errors, pair[1].alert.severity != "critical"))

    def _deliver(self, partition: int, notice: Notice) -> None:
        alert, name, now, post = notice.alert, self._channel.name, time.monotonic(), self._worker.post
        # Every partition has the same clock and the same backup, and says so at about the same time.
        echo = alert.tank_id is None and now - self._sent_at.get(alert.kind, -math.inf) < ECHO_SECONDS
        if alert.id not in self._sent_at and not echo:
            title = f"{alert.tank_id}: {headline(alert)}" if alert.tank_id else headline(alert)
            message = alert.message.removeprefix(f"{alert.tank_id}: ")
            again = " Nobody has acknowledged this yet." * (name in notice.delivered)
            try:
                self._channel.send(title, f"{message} {alert.advice}{again}".strip(), alert.severity)
            except FermtwinError as error:
                wait_s = min(2 * self._retries.get(alert.id, (0, 1))[1], LONGEST_WAIT_SECONDS)
                self._retries[alert.id] = time.monotonic() + wait_s, wait_s
                post.metrics.notices.labels("failed").inc()
                post.side_outages.failed(name, error)
                if name not in notice.errors:
                    self._record(partition, notice, str(error))
                return
            post.metrics.notices.labels("ok").inc()
            post.side_outages.works(name)
            self._sent_at |= {alert.id: now} | ({} if alert.tank_id else {alert.kind: now})
        self._retries[alert.id] = now + CURRENT_SECONDS, 1  # by when its record will be back
        self._record(partition, notice, None)

    def _record(self, partition: int, notice: Notice, error: str | None) -> None:
        about = {"tank_id": notice.alert.tank_id, "alert_id": notice.alert.id, "channel": self._channel.name}
        with self._link.writer() as writer:
            writer.send_input(Delivery.model_validate(about | {"time": datetime.now(UTC), "error": error}), partition)
            writer.flush()

    def _watch_the_service(self) -> None:
        """A worker that is not keeping up raises no alerts, which is itself the gravest."""
        worker, assigned = self._worker, self._worker.post.inbox.assigned
        watching = assigned is not None and worker.is_connected and assigned <= self._current().keys()
        self._lookout.sees(None if watching else "; ".join(worker.unready()))
