"""`low_battery`: a device's battery has stayed low, so that its readings will soon stop."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from fermtwin.twin.alerts.states import AlertStates
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.schema.events import Reading
from fermtwin.twin.wording.phrase import phrase

LOW_V = 3.5  # A lithium-ion cell under this has little charge left.
CHARGED_V = 3.7  # It counts as low until it is back at this.
LOW_PERCENT = 15.0  # A battery that reports its charge is low under this.
CHARGED_PERCENT = 25.0  # It counts as low until it is back at this.
DELAY_H = 2.0  # A battery must stay low for this long, since a cell's voltage dips while its radio sends.
FORGET_AFTER_H = 72.0  # A device that has not reported its battery for this long has been taken out.


class Charge(NamedTuple):
    """What one reading says of its device's battery."""

    text: str
    is_low: bool
    is_charged: bool


@dataclass
class Battery:
    """What is known of one device's battery."""

    reported_at: datetime
    charge: str = ""
    low_since: datetime | None = None
    is_flagged: bool = False  # It has been low for the whole delay, and has not been charged since.

    def follow(self, charge: Charge, time: datetime) -> None:
        self.reported_at, self.charge = time, charge.text
        self.low_since = (self.low_since or time) if charge.is_low else None
        if charge.is_charged:
            self.is_flagged = False
        elif self.low_since and time - self.low_since >= timedelta(hours=DELAY_H):
            self.is_flagged = True


@dataclass
class Batteries:
    """The batteries of the devices that watch one batch. A device with no id has the empty one."""

    by_sensor: dict[str, Battery] = field(default_factory=dict)

    def judge(self, reading: Reading, alerts: AlertStates) -> Iterator[Verdict]:
        """Take in a reading, and yield the verdicts on `low_battery`. One that has been overtaken says nothing."""
        if charge := charge_in(reading):
            battery = self.by_sensor.setdefault(reading.sensor_id or "", Battery(reading.time))
            if reading.time >= battery.reported_at:
                battery.follow(charge, reading.time)
        if not self.by_sensor and "low_battery" not in alerts.active:
            return
        since = reading.time - timedelta(hours=FORGET_AFTER_H)
        self.by_sensor = {name: battery for name, battery in self.by_sensor.items() if battery.reported_at > since}

        flagged = {name: battery for name, battery in self.by_sensor.items() if battery.is_flagged}
        active = alerts.active.get("low_battery")
        if active and set(active.finding.quantities) - flagged.keys():
            yield Clear("low_battery", phrase("battery_charged"))
        if flagged:
            devices = ", ".join(f"{name} at {battery.charge}".strip() for name, battery in flagged.items())
            message = phrase("battery_low", devices=devices)
            yield Raise("low_battery", Finding("warning", message, quantities=tuple(flagged)))


def charge_in(reading: Reading) -> Charge | None:
    """Return a reading's charge. A device with no battery sends zero, or a stray voltage that no cell runs on."""
    percent, volts = reading.battery_percent, reading.battery_v
    if percent is not None and 0 < percent <= 100:
        return Charge(f"{percent:.0f} %", percent < LOW_PERCENT, percent >= CHARGED_PERCENT)
    if volts is not None and volts > 2:
        return Charge(f"{volts:.2f} V", volts < LOW_V, volts >= CHARGED_V)
    return None
