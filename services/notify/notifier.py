"""Sends the alerts that are due on one notification channel, and records each delivery in the log.

It looks at which alerts are active rather than at which were raised, and each delivery is itself an input. So a
restart or a rebuild sends nothing old, and a notice that failed stays due until it gets through. So does
one that quiet hours or its group hold back.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import NamedTuple

from fermtwin.control.cellar.clock import TOLERANCE
from fermtwin.control.cellar.deliveries import REMIND_AFTER
from fermtwin.services.alert_subjects import subject_of
from fermtwin.services.backup import rotation
from fermtwin.services.notify.channels import ANSWER_SECONDS, NotificationChannel
from fermtwin.services.notify.grouping import Grouping, PendingNotice, Subject
from fermtwin.services.notify.messages import compose_notification, compose_reminder
from fermtwin.services.notify.policy import NoticePolicy
from fermtwin.services.notify.watchdog import OutageNotice, Watchdog
from fermtwin.services.observability.metrics import Metrics
from fermtwin.services.observability.outages import Outages
from fermtwin.services.storage.optional_cache import OptionalCache
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.shared_writer import SharedWriter
from fermtwin.services.worker.worker import Worker
from fermtwin.twin.errors import FermtwinError
from fermtwin.twin.schema.events import Delivery
from fermtwin.twin.schema.outputs import Alert

LOOK_EVERY_SECONDS = 1.0
CURRENT_SECONDS = 30  # An older status may be that of a worker which has lost its partition.
# The wait before a retry doubles from the first of these up to the second.
FIRST_RESEND_SECONDS = 2
LONGEST_RESEND_SECONDS = 300
DUPLICATE_SECONDS = 60  # Within this time, the same cellar-wide alert from another partition is not sent again.
SETTLE_SECONDS = 10  # An alert about the past waits this long, since the next row of the same log may clear it.
REMEMBER_SENT_SECONDS = REMIND_AFTER.total_seconds() - 60  # A delivery is forgotten before its reminder falls due.


class _Retry(NamedTuple):
    at: float
    wait_s: float


class _Listing(NamedTuple):
    """The notices in one status of a partition."""

    status: PartitionStatus
    by_subject: dict[Subject, list[PendingNotice]]
    unsettled: list[PendingNotice]  # those that this channel has yet to carry, or to carry again


class Notifier:
    """Notifies one channel of the alerts in one worker's partitions.

    Each channel has a notifier of its own, so that a dead one holds up no other.
    """

    def __init__(
        self,
        channel: NotificationChannel,
        *,
        policy: Callable[[], NoticePolicy],
        worker: Worker,
        shared_writer: SharedWriter,
        cache: OptionalCache,
        outages: Outages,
        metrics: Metrics,
    ) -> None:
        self._channel = channel
        self._policy = policy
        self._grouping = Grouping()
        self._worker = worker
        self._shared_writer = shared_writer
        self._cache = cache
        self._outages = outages
        self._metrics = metrics
        self._watchdog = Watchdog(channel)
        self._backup_notice = OutageNotice(
            channel, outages, rotation.OUTAGE, "fermtwin cannot make its daily backup", rotation.LASTING_FAILURE_SECONDS
        )
        self._reminding_key = f"channel:{channel.name}:reminding"
        self._worked_key = f"channel:{channel.name}:worked"
        # A delivery takes a moment to come back through the log, so recent ones are remembered here.
        self._sent_at: dict[str, float] = {}
        # An alert is held while it may yet be cleared, or while the record of its delivery is on its way.
        self._held_until: dict[str, float] = {}
        self._retries: dict[str, _Retry] = {}
        self._listings: dict[int, _Listing] = {}
        self._failed_at: float | None = None  # It is set, by the wall clock, while the latest attempt has failed.
        channel.on_success = self._announce_success

    def run(self) -> Iterator[float]:
        """Send one due message in each step of a background task, and retry failures with back-off."""
        while True:
            self._check_for_success_elsewhere()
            self._report_to_watchdog()
            # Nothing is sent while its delivery could not be recorded.
            ready = self._ready_notices() if self._shared_writer.is_up else []
            did_work = self._send_next(ready)
            if not did_work and self._policy().allows("warning", datetime.now(UTC)):
                self._backup_notice.send_if_due()
            try:
                yield 0 if did_work else LOOK_EVERY_SECONDS
            except GeneratorExit:  # The phone has been removed, so its trouble is no longer anyone's.
                self._outages.forget(self._channel.name)
                raise

    def _current_statuses(self) -> dict[int, PartitionStatus]:
        return self._worker.current_statuses(CURRENT_SECONDS)

    def _listing_of(self, partition: int, status: PartitionStatus) -> _Listing:
        """Return a partition's notices. They are listed again only for a new status, since it may have many tanks."""
        listing, name = self._listings.get(partition), self._channel.name
        if listing is None or listing.status is not status:
            listing = self._listings[partition] = _Listing(status, {}, [])
            for notice in _notices_in({partition: status}):
                delivery = notice.delivery
                listing.by_subject.setdefault(notice.subject, []).append(notice)
                if not delivery.acknowledged and (name not in delivery.delivered or delivery.needs_reminders(name)):
                    listing.unsettled.append(notice)
        return listing

    def _ready_notices(self) -> list[PendingNotice]:
        """Return the notices to send now: those that have not yet failed first, and among them the critical ones."""
        name = self._channel.name
        now = time.monotonic()
        wall_time = datetime.now(UTC)
        policy = self._policy()
        listings = {number: self._listing_of(number, status) for number, status in self._current_statuses().items()}
        over = self._grouping.over_while_held({number: listing.by_subject for number, listing in listings.items()})
        due = [
            notice
            for notice in chain(*(listing.unsettled for listing in listings.values()), over)
            if notice.delivery.is_due(name, wall_time) and policy.allows(notice.alert.severity, wall_time)
        ]
        self._prune({notice.alert.id for notice in due}, now)
        ready = []
        for notice in due:
            alert = notice.alert
            is_first_attempt = name not in notice.delivery.delivered and name not in notice.delivery.errors
            if wall_time - alert.time > TOLERANCE and is_first_attempt:
                self._held_until.setdefault(alert.id, now + SETTLE_SECONDS)
            retry = self._retries.get(alert.id)
            if self._held_until.get(alert.id, 0) <= now and (retry is None or retry.at <= now):
                ready.append(notice.in_units(policy.units))
        return sorted(ready, key=lambda notice: (name in notice.delivery.errors, notice.alert.severity != "critical"))

    def _prune(self, due_ids: set[str], now: float) -> None:
        """Forget old deliveries, and the holds and retries of alerts that are no longer due."""
        self._sent_at = {key: at for key, at in self._sent_at.items() if now - at < REMEMBER_SENT_SECONDS}
        self._held_until = {alert_id: at for alert_id, at in self._held_until.items() if alert_id in due_ids}
        # The page's thread may clear the retries at any moment.
        for alert_id in self._retries.copy().keys() - due_ids:
            self._retries.pop(alert_id, None)

    def _send_next(self, ready: Sequence[PendingNotice]) -> bool:
        """Send or record the most pressing of these notices, and return whether there was anything to do."""
        if unrecorded := [notice for notice in ready if self._was_sent(notice.alert)]:
            self._record(unrecorded, None)
            return True
        name = self._channel.name
        new = [notice for notice in ready if name not in notice.delivery.delivered]
        message = self._grouping.next_message(new, time.monotonic())
        # An alert that waits for its group holds up neither a reminder nor another group.
        first = next((notice for notice in ready if name in notice.delivery.delivered or notice in message[:1]), None)
        if first is None:
            return False
        if name in first.delivery.delivered and self._send_reminder():
            return True
        if self._deliver(message):
            is_whole_group = sum(notice.group == message[0].group for notice in new) == len(message)
            self._grouping.note_sent(message, time.monotonic(), is_whole_group)
        return bool(message)

    def _was_sent(self, alert: Alert) -> bool:
        """Return whether this alert has just been sent, or the same cellar-wide alert from another partition."""
        # Every partition has the same clock and the same backup, and says so at about the same time.
        if (
            subject_of(alert) is None
            and time.monotonic() - self._sent_at.get(alert.kind, -math.inf) < DUPLICATE_SECONDS
        ):
            return True
        return alert.id in self._sent_at

    def _send_reminder(self) -> bool:
        """Send one reminder for the whole cellar, which starts every alert's half hour anew.

        Return False if another worker is sending it. Without Redis, each worker reminds of its own tanks.
        """
        own = self._current_statuses()
        lock_lasts = timedelta(seconds=ANSWER_SECONDS + CURRENT_SECONDS)
        is_taken = self._cache.request(lambda values: not values.claim(self._reminding_key, lock_lasts))
        if is_taken:
            return False
        others = [number for number in range(self._shared_writer.partition_count) if number not in own]
        statuses = (self._cache.partition_statuses(others) or {}) | own
        notices = [notice for notice in _notices_in(statuses) if notice.delivery.needs_reminders(self._channel.name)]
        units = self._policy().units
        if not self._deliver([notice.in_units(units) for notice in notices]):
            self._cache.request(lambda values: values.delete(self._reminding_key))
        return True

    def _deliver(self, notices: Sequence[PendingNotice]) -> bool:
        """Send these as one message, record how that went, and return whether it got through."""
        if not notices:
            return False
        alerts = [notice.alert for notice in notices]
        is_reminder = self._channel.name in notices[0].delivery.delivered
        try:
            self._channel.send(*(compose_reminder(alerts) if is_reminder else compose_notification(alerts)))
        except FermtwinError as error:
            self._back_off(notices, error)
            return False
        self._metrics.notices.labels("ok").inc()
        for alert in alerts:
            self._sent_at[alert.id] = time.monotonic()
            if subject_of(alert) is None:
                self._sent_at[alert.kind] = time.monotonic()
        self._record(notices, None)
        return True

    def _back_off(self, notices: Sequence[PendingNotice], error: FermtwinError) -> None:
        """Schedule the retry of a message that failed, and record the error for the alerts to which it is new."""
        name = self._channel.name
        earlier = self._retries.get(notices[0].alert.id)
        wait_s = min(2 * earlier.wait_s, LONGEST_RESEND_SECONDS) if earlier else FIRST_RESEND_SECONDS
        self._retries.update({notice.alert.id: _Retry(time.monotonic() + wait_s, wait_s) for notice in notices})
        self._failed_at = time.time()
        self._metrics.notices.labels("failed").inc()
        self._outages.record_failure(name, error)
        self._record([notice for notice in notices if notice.delivery.errors.get(name) != str(error)], str(error))

    def _record(self, notices: Sequence[PendingNotice], error: str | None) -> None:
        """Write the outcome of an attempt into the log of each notice's partition."""
        outcome = {"channel": self._channel.name, "time": datetime.now(UTC), "error": error}
        with self._shared_writer.borrow() as writer:
            for notice in notices:
                about = {"tank_id": notice.alert.tank_id, "alert_id": notice.alert.id}
                writer.send_input(Delivery.model_validate(about | outcome), notice.partition)
                if error is None:
                    # By then, the record will be back in the partition's status.
                    self._held_until[notice.alert.id] = time.monotonic() + CURRENT_SECONDS
            writer.flush()

    def _announce_success(self) -> None:
        """End the back-off here and, through Redis, on the other workers: a test may be sent from any one's page."""
        self._end_back_off()
        worked = {self._worked_key: str(time.time())}
        self._cache.request(lambda values: values.put(worked, timedelta(seconds=LONGEST_RESEND_SECONDS)))

    def _check_for_success_elsewhere(self) -> None:
        """End the back-off if another worker has reached the channel since this one failed to."""
        failed_at = self._failed_at
        if failed_at is None:
            return
        worked_at = self._cache.request(lambda values: float(values.get([self._worked_key])[0] or 0))
        if worked_at and worked_at > failed_at:
            self._end_back_off()

    def _end_back_off(self) -> None:
        self._failed_at = None
        self._retries.clear()
        self._outages.record_success(self._channel.name)

    def _report_to_watchdog(self) -> None:
        """Tell the watchdog whether the worker is keeping up, since one that is not raises no alerts at all."""
        worker = self._worker
        assignment = worker.assignment
        is_watching = assignment is not None and worker.is_connected and assignment <= self._current_statuses().keys()
        problem = None if is_watching else "; ".join(worker.not_ready_reasons())
        self._watchdog.report(problem, is_urgent=worker.is_held_up)


def _notices_in(statuses: Mapping[int, PartitionStatus]) -> Iterator[PendingNotice]:
    for partition, status in statuses.items():
        for delivery in status.notices:
            yield PendingNotice(partition, delivery)
        for tank in status.tanks:
            for delivery in tank.notices:
                yield PendingNotice(partition, delivery)
