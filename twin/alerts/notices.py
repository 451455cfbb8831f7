"""`Notices`, what has been published of a batch's alerts, who has been told of them, and who has seen them.

Unlike the alerts' states, this is history: a correction adds to it, and never rewrites it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from fermtwin.twin.alerts.record import AlertRecord
from fermtwin.twin.alerts.verdicts import Finding
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import MAX_CHANNELS, Acknowledgement, Delivery
from fermtwin.twin.schema.outputs import AlertKind, AlertState, Severity, output_id
from fermtwin.twin.wording.phrase import Phrase

# Takes an hour and what an output is about, and returns that output's id, tank, batch, time and hours.
Header = Callable[..., dict[str, Any]]


@dataclass(frozen=True)
class Snooze:
    """Until when a person has put an alert off, and why."""

    until: datetime
    note: str
    by: str | None


@dataclass
class Notice:
    """An alert that people should hear of, and the notification channels that have carried it to them."""

    record: AlertRecord
    acknowledged: bool = False
    delivered: dict[str, datetime] = field(default_factory=dict)  # the latest time, by channel
    errors: dict[str, str] = field(default_factory=dict)  # of the channels whose latest attempt failed
    snooze: Snooze | None = None  # with one, it is acknowledged only for a time

    def note_delivery(self, event: Delivery) -> None:
        """Record an attempt to send this alert. An attempt to send any other is ignored."""
        if event.alert_id != self.record.id:
            return
        self.errors.pop(event.channel, None)
        if event.error is None:
            self.delivered[event.channel] = event.time
        elif event.error:
            self.errors[event.channel] = event.error
        # Phones may be replaced while an alert stands. Those that were tried longest ago make room.
        if len(self.delivered) > MAX_CHANNELS:
            del self.delivered[min(self.delivered, key=self.delivered.__getitem__)]
        if len(self.errors) > MAX_CHANNELS:
            del self.errors[next(iter(self.errors))]


@dataclass
class Notices:
    """The published alerts of one batch in one tank. An alert is raised once, may be acknowledged, and is cleared."""

    standing: dict[AlertKind, Notice] = field(default_factory=dict)
    withdrawn_finish: Notice | None = None  # people who were told that it had finished must hear that it has not
    raise_count: dict[AlertKind, int] = field(default_factory=dict)  # so that two in one instant get different ids
    # Those that stood when the batch left its last tank, until it has been judged here. Phones do not hear them twice.
    inherited: dict[AlertKind, Notice] | None = None

    def all(self) -> list[Notice]:
        notices = list(self.standing.values())
        return [*notices, self.withdrawn_finish] if self.withdrawn_finish else notices

    def raised(self, kind: AlertKind, finding: Finding, hours: float, header: Header) -> AlertRecord:
        self.raise_count[kind] = self.raise_count.get(kind, 0) + 1
        record = self._record(kind, "raised", finding.severity, finding.message, hours, header)
        earlier = (self.inherited or {}).get(kind)
        if earlier and earlier.record.severity == finding.severity:
            self.standing[kind] = Notice(record, earlier.acknowledged, earlier.delivered, snooze=earlier.snooze)
        else:
            self.standing[kind] = Notice(record)
        if kind == "finished":
            self.withdrawn_finish = None
        return record

    def cleared(self, kind: AlertKind, reason: Phrase, hours: float, header: Header) -> AlertRecord:
        record = self._record(kind, "cleared", self.standing.pop(kind).record.severity, reason, hours, header)
        if kind == "finished":
            self.withdrawn_finish = Notice(record)
        return record

    def withdraw_all(self, time: datetime, reason: Phrase) -> list[AlertRecord]:
        """Clear every alert under the tank and the name that it was raised for, as the batch leaves them."""
        cleared = []
        for notice in self.standing.values():
            raised = notice.record
            hours = round((raised.hours or 0) + (time - raised.time) / timedelta(hours=1), 4)
            identity = output_id(raised.id, "withdrawn")
            cleared.append(replace(raised, id=identity, time=time, hours=hours, state="cleared", message=reason))
        self.standing = {}
        return cleared

    def reword(self, kind: AlertKind, message: Phrase) -> None:
        """Let the page and the reminders give a standing alert's corrected figures."""
        notice = self.standing[kind]
        notice.record = replace(notice.record, message=message)

    def acknowledge(self, event: Acknowledgement, hours: float, header: Header) -> AlertRecord | None:
        """Mark an alert as seen, for good or until a time, and return what to publish unless it already was."""
        kind = event.kind
        notice = self.standing.get(kind)
        if notice is None or header(hours)["time"] < notice.record.time:
            raise InputError(f"no {kind} alert stands at that time")
        snooze = Snooze(event.until, event.note or "", event.by) if event.until else None
        if notice.acknowledged and notice.snooze == snooze:
            return None
        notice.acknowledged, notice.snooze = True, snooze
        record = self._record(kind, "acknowledged", notice.record.severity, notice.record.message, hours, header)
        identity = output_id(record.id, event.until) if snooze else record.id
        return replace(record, id=identity, acknowledged_by=event.by, snoozed_until=event.until)

    def snooze_ends(self) -> list[datetime]:
        return [notice.snooze.until for notice in self.standing.values() if notice.snooze]

    def end_snoozes(self, now: datetime, hours: float, header: Header) -> list[AlertRecord]:
        """Raise again each alert whose snooze is over, so that every channel carries it as a new one."""
        records = []
        for kind, notice in list(self.standing.items()):
            if notice.snooze and notice.snooze.until <= now:
                self.raise_count[kind] += 1
                record = self._record(kind, "raised", notice.record.severity, notice.record.message, hours, header)
                self.standing[kind] = Notice(record)
                records.append(record)
        return records

    def _record(
        self, kind: AlertKind, state: AlertState, severity: Severity, message: Phrase, hours: float, header: Header
    ) -> AlertRecord:
        fields = header(hours, "alert", kind, state, str(self.raise_count[kind]))
        return AlertRecord(**fields, kind=kind, severity=severity, state=state, message=message)
