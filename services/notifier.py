"""Tells people of alerts, through Apprise.

It looks at what stands rather than at what was raised, and each delivery is itself an input. So a restart or a
rebuild sends nothing old, and a notice that failed stays due until it gets through.
"""

import hashlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import apprise

from fermtwin.control.notices import MAX_CHANNELS, REMIND_AFTER, Notice
from fermtwin.services.stream.link import Link
from fermtwin.services.stream.worker import KAFKA, Worker
from fermtwin.twin.alerts.names import headline
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.events import Delivery

CURRENT_SECONDS = 30  # an older sight may be that of a worker which has lost its partition
BLIND_SECONDS = 300  # without Kafka, before people are told
_TYPES = {
    "info": apprise.NotifyType.INFO,
    "warning": apprise.NotifyType.WARNING,
    "critical": apprise.NotifyType.FAILURE,
}


class Channel:
    def __init__(self, number: int, url: str) -> None:
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise InputError(f"notify: address {number} is not one that Apprise knows, such as ntfys://ntfy.sh/TOPIC")
        # The address is a secret, and the name goes in the log.
        self.name = f"{self._apprise[0].service_name} {hashlib.sha256(url.encode()).hexdigest()[:4]}"

    def send(self, title: str, body: str, severity: str = "info") -> None:
        if not self._apprise.notify(body, title, _TYPES[severity], body_format=apprise.NotifyFormat.TEXT):
            raise FermtwinError(f"{self.name} refused the notice, or did not answer")


def channels_of(urls: list[str]) -> list[Channel]:
    if len(urls) > MAX_CHANNELS:
        raise InputError(f"notify: at most {MAX_CHANNELS} addresses")
    return [Channel(number, url) for number, url in enumerate(dict.fromkeys(urls), 1)]


class Notifier:
    """One channel's, so that a dead one holds up no other. Each worker speaks for its own partitions."""

    def __init__(self, channel: Channel, worker: Worker, link: Link) -> None:
        self._channel, self._worker, self._link = channel, worker, link
        self._sent_at: dict[str, float] = {}  # lately, since a delivery takes a moment to come back through the log
        self._blind_at: float | None = None

    def run(self) -> Iterator[float]:
        """A duty."""
        while True:
            self._watch_the_service()
            failure, failures = None, 0
            for partition, notice in self._due():
                try:
                    self._deliver(partition, notice)
                except FermtwinError as error:  # perhaps only this one, so the next gets its chance
                    failure, failures = error, failures + 1
                    if failures > 2:
                        break
            if failure:
                raise failure
            yield 1.0

    def _due(self) -> list[tuple[int, Notice]]:
        """The gravest first, and among those, the ones that have not yet failed."""
        now, name, due = datetime.now(UTC), self._channel.name, []
        for number, seat in self._worker.seats.items():
            if time.monotonic() - seat.current_at < CURRENT_SECONDS:
                notices = [*seat.sight.notices, *(one for tank in seat.sight.tanks for one in tank.notices)]
                due += [(number, notice) for notice in notices if notice.is_due(name, now)]
        return sorted(due, key=lambda pair: (name in pair[1].errors, pair[1].alert.severity != "critical"))

    def _deliver(self, partition: int, notice: Notice) -> None:
        alert, name, now = notice.alert, self._channel.name, time.monotonic()
        lately_s = REMIND_AFTER.total_seconds() - 60
        self._sent_at = {key: at for key, at in self._sent_at.items() if now - at < lately_s}
        key = alert.id if alert.tank_id else alert.kind  # every partition has the same clock, and the same backup
        try:
            if key not in self._sent_at:
                title = " ".join(filter(None, [alert.tank_id and f"{alert.tank_id}:", headline(alert)]))
                again = " Nobody has acknowledged this yet." * (name in notice.delivered)
                self._channel.send(title, f"{alert.message} {alert.advice}{again}".strip(), alert.severity)
                self._sent_at[key] = now
                self._worker.post.metrics.notices.labels("ok").inc()
        except FermtwinError as error:
            self._worker.post.metrics.notices.labels("failed").inc()
            if name not in notice.errors:
                self._record(partition, notice, str(error))
            raise
        self._record(partition, notice, None)

    def _record(self, partition: int, notice: Notice, error: str | None) -> None:
        about = {"tank_id": notice.alert.tank_id, "alert_id": notice.alert.id, "channel": self._channel.name}
        with self._link.writer() as writer:
            writer.send_input(Delivery.model_validate(about | {"time": datetime.now(UTC), "error": error}), partition)
            writer.flush()

    def _watch_the_service(self) -> None:
        """With no Kafka there are no alerts, which is itself the gravest."""
        now = time.monotonic()
        if self._worker.post.outages.lasted_s(KAFKA) < BLIND_SECONDS:
            if self._blind_at is not None:
                self._channel.send("fermtwin is watching again", "It has reached Kafka.")
            self._blind_at = None
        elif self._blind_at is None or now - self._blind_at > REMIND_AFTER.total_seconds():
            body = "It cannot use Kafka, so it raises no alerts and sends no setpoints. Watch the tanks by hand."
            self._channel.send("fermtwin is not watching your tanks", body, "critical")
            self._blind_at = now
