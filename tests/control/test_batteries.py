"""A low battery is told once, however its voltage wavers."""

import pytest

from fermtwin.control import Cellar
from fermtwin.twin import Reading
from helpers import TANK, alerts, at, unadvised


def hourly(levels, field="battery_v", sensor_id="float", from_h=0):
    about = {"tank_id": TANK, "sensor_id": sensor_id, "temp_c": 20}
    return [Reading(**about, time=at(from_h + hours), **{field: level}) for hours, level in enumerate(levels)]


def changes(events):
    """The hour and state of each change, in a cellar that is restarted after every event."""
    cellar, outputs = Cellar(), []
    for event in (*unadvised(), *events):
        outputs += cellar.process([event])
        cellar = Cellar.restore(cellar.snapshot())
    return [(alert.hours, alert.state) for alert in alerts(outputs, "low_battery", None)]


@pytest.mark.parametrize(
    ("field", "levels"),
    [
        ("battery_v", [3.4, 3.6, 3.45, 3.45, 3.45, 3.6, 3.45, 4.1]),
        ("battery_percent", [14, 16, 14, 14, 14, 20, 14, 90]),
    ],
)
def test_it_is_raised_after_a_delay_and_cleared_beyond_a_deadband(field, levels):
    assert changes(hourly(levels, field)) == [(4, "raised"), (7, "cleared")]


@pytest.mark.parametrize("field", ["battery_v", "battery_percent"])
def test_a_device_with_no_battery_raises_nothing(field):
    assert changes(hourly([0] * 4, field)) == []


def test_neither_another_device_nor_a_late_reading_clears_it():
    events = [*hourly([3.4] * 3), *hourly([4.1], sensor_id="other", from_h=2), *hourly([4.1], from_h=0.5)]
    assert changes(events) == [(2, "raised")]


def test_it_is_cleared_once_its_device_has_been_gone_for_days():
    assert changes([*hourly([3.4] * 3), *hourly([None], sensor_id="other", from_h=75)])[1:] == [(75, "cleared")]
