"""Decides which new alerts share a message, so that a failed chiller does not ring a phone once for each tank.

It only ever delays an alert. What it remembers is lost in a restart, after which all that is still due goes at once.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fermtwin.control.cellar.deliveries import AlertDelivery
from fermtwin.services.notify.messages import NAMES_CHARACTERS
from fermtwin.twin.alerts.names import headline
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.schema.outputs import Alert

GROUP_WAIT_SECONDS = 3  # A new alert waits this long for those that other partitions raise at the same tick.
# While a channel has carried the same alert for this many tanks within this time, further tanks wait for one another.
FLOOD_TANKS = 2
FLOOD_SECONDS = 600
CRITICAL_WAIT_SECONDS = 60  # A critical alert waits only this long, even then.

Subject = tuple[str | None, str]  # a tank, and a kind of alert


class PendingNotice(NamedTuple):
    """An alert with its deliveries so far, and the partition whose log must record the next."""

    partition: int
    delivery: AlertDelivery

    @property
    def alert(self) -> Alert:
        return self.delivery.alert

    @property
    def subject(self) -> Subject:
        """What stays the same when its alert is raised anew."""
        return self.alert.tank_id, self.alert.kind

    def in_units(self, units: Units) -> "PendingNotice":
        return PendingNotice(self.partition, self.delivery.in_units(units))

    @property
    def group(self) -> tuple[str, str]:
        """Alerts may share a message if this is the same. So no critical one waits behind a warning."""
        return headline(self.alert), self.alert.severity


class Grouping:
    """Groups the new alerts of one channel. Its times are seconds on a monotonic clock."""

    def __init__(self) -> None:
        self._seen_at: dict[str, float] = {}  # by alert id
        self._sent: list[tuple[float, tuple[str, str]]] = []  # one entry for each tank that was named lately
        self._held: dict[str, PendingNotice] = {}  # by alert id, those that a flood has held back and that are not sent

    def next_message(self, new: Sequence[PendingNotice], now: float) -> list[PendingNotice]:
        """Return the first of these notices that may go now, with those that share its message."""
        self._seen_at = {notice.alert.id: self._seen_at.get(notice.alert.id, now) for notice in new}
        self._sent = [(at, group) for at, group in self._sent if now - at < FLOOD_SECONDS]
        tanks_named = Counter(group for _, group in self._sent)
        for notice in new:
            wait_s = GROUP_WAIT_SECONDS
            if tanks_named[notice.group] >= FLOOD_TANKS:
                self._held[notice.alert.id] = notice
                if notice.alert.severity != "critical":
                    continue
                wait_s = CRITICAL_WAIT_SECONDS
            if notice.delivery.errors or now - self._seen_at[notice.alert.id] >= wait_s:
                return _as_many_as_fit([other for other in new if other.group == notice.group])
        return []

    def note_sent(self, notices: Sequence[PendingNotice], now: float, is_whole_group: bool) -> None:
        """Count a message that got through. One that could not name all its tanks must not hold back the rest."""
        for notice in notices:
            self._held.pop(notice.alert.id, None)
            if is_whole_group and notice.alert.tank_id is not None:
                self._sent.append((now, notice.group))

    def over_while_held(self, standing: Mapping[int, Mapping[Subject, Sequence[PendingNotice]]]) -> list[PendingNotice]:
        """Return the alerts that a flood held back until they were over. People must still hear of them.

        `standing` has the notices of each partition that this worker serves, by subject.
        """
        over = []
        for alert_id, held in list(self._held.items()):
            same = standing.get(held.partition, {}).get(held.subject, ())
            if held.partition in standing and not same:
                alert = held.alert.model_copy(update={"message": f"{held.alert.message} It is over by now."})
                over.append(PendingNotice(held.partition, AlertDelivery(alert)))
            elif not any(one.alert.id == alert_id and not one.delivery.acknowledged for one in same):
                del self._held[alert_id]  # It has been seen or raised anew, or is now another worker's.
        return over


def _as_many_as_fit(notices: Sequence[PendingNotice]) -> list[PendingNotice]:
    fitting, characters = [], 0
    for notice in notices:
        characters += len(f"{notice.alert.tank_id}, ")
        if characters > NAMES_CHARACTERS and notice.alert.tank_id is not None:
            break
        fitting.append(notice)
    return fitting
