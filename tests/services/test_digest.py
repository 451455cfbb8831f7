"""What the morning digest says, and that it comes once a day."""

from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest

from fermtwin.control import Cellar
from fermtwin.services.notify import digest
from fermtwin.services.observability.outages import Outages
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.settings import Settings
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.registry import Registry
from fermtwin.twin import Acknowledgement, FermtwinError, Reading, Sample
from helpers import ALE, alerts, at, in_order, started, unadvised


def test_it_says_what_stands_what_has_happened_and_what_is_due_to_finish():
    def battery(tank_id, *levels):
        about = {"tank_id": tank_id, "temp_c": 20}
        return [Reading(**about, time=at(58 + 2 * step), battery_v=volts) for step, volts in enumerate(levels)]

    snooze = Acknowledgement(tank_id="FV2", time=at(62), kind="low_battery", until=at(70), note="It is on order")
    events = in_order(
        [started(57, f"FV{number}") for number in (1, 2, 3)],
        unadvised("FV4", brand="Pale"),
        *(battery("FV1", 3.4, 3.4, 3.4), battery("FV2", 3.4, 3.4, 3.4), battery("FV3", 3.4, 3.4, 4.1), [snooze]),
        [Sample(tank_id="FV4", time=at(hours), plato=ALE(hours), temp_c=20) for hours in (0, 24, 48, 62)],
    )
    cellar = Cellar()
    history = alerts(cellar.process(events), state=None)
    lines = digest.compose_digest([PartitionStatus.of(cellar)], history, at(50), at(62), DisplayUnits()).body
    *of_alerts, finish = lines.splitlines()
    assert of_alerts == [
        *("Not yet acknowledged:", "- Low battery (1): FV1", "Snoozed:", "- Low battery (1): FV2"),
        *("Raised since Fri 3 May, 02:00:", "- Low battery (3): FV1, FV2, FV3"),
        *("Over since then:", "- Low battery (1): FV3", "Due to finish:"),
    ]
    assert finish.endswith("May: FV4 (Pale)")


class Installation:
    """An empty cellar in Berlin with one phone, which stands in for the service's queries."""

    def __init__(self, monkeypatch, start, digest_time):
        self.time, self.rang, self.is_broken, stored = datetime.fromisoformat(start), [], False, Registry()
        self.settings = Settings(time_zone="Europe/Berlin", digest_time=digest_time)
        self.display_units = DisplayUnits.of(self.settings)
        self.channels = [SimpleNamespace(name="phone", min_severity="warning", send=self.ring)]
        self.registry = SimpleNamespace(current=stored, refresh=lambda: None)
        self.registry.register = lambda record: stored.apply([record.model_dump_json().encode()])
        self.partition_statuses = self.recent_alerts = list
        monkeypatch.setattr(digest, "time", SimpleNamespace(monotonic=lambda: self.time.timestamp()))

    def now(self):
        return self.time

    def ring(self, title, body, severity):
        if self.is_broken:
            raise FermtwinError("phone refused the notice")
        self.rang.append(f"{self.time:%d %H:%M}")

    def run(self, hours):
        """Start a worker that knows only what is stored, and run it."""
        steps = digest.DigestSender(self, Outages()).run()
        for _ in range(4 * hours):
            next(steps)
            self.time += timedelta(minutes=15)


@pytest.mark.parametrize(
    ("start", "digest_time", "utc_times"),
    [
        ("2026-03-28T00:00Z", "07:00", ["28 06:00", "29 05:00"]),
        ("2026-03-28T00:00Z", "02:30", ["28 01:30", "29 01:00"]),  # The second night has no 02:30.
        ("2026-10-24T00:00Z", "02:30", ["24 00:30", "25 00:30"]),  # The second night has two.
        ("2026-10-24T00:00Z", None, []),
    ],
)
def test_it_comes_once_a_day_through_restarts_and_daylight_saving(monkeypatch, start, digest_time, utc_times):
    site = Installation(monkeypatch, start, digest_time)
    for _ in range(44):
        site.run(1)
    assert site.rang == utc_times


def test_one_that_was_refused_comes_later_that_day_but_never_to_a_phone_for_critical_alerts(monkeypatch):
    site = Installation(monkeypatch, "2026-01-05T05:00Z", "07:00")
    site.is_broken = True
    site.run(2)
    site.is_broken = False
    site.run(2)
    site.channels[0].min_severity = "critical"
    site.run(24)
    assert site.rang == ["05 07:00"]
