"""Each value that a status shows was measured at the time that is shown with it."""

import pytest

from fermtwin.control import Cellar
from fermtwin.services.cli.cellar_table import cellar_table
from fermtwin.services.observability.metrics import Metrics
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.twin import Reading, ReadingStruck, Sample
from helpers import TANK, at, unadvised


def cellar_after(*more, **last):
    """A reading each minute for 20 minutes, of which the last has other values."""
    usual, cellar = {"plato": 12.0, "temp_c": 18.0, "ph": 5.0, "setpoint_c": 18.0}, Cellar()
    steady = [Reading(tank_id=TANK, time=at(minute / 60), **usual) for minute in range(1, 20)]
    cellar.process([*unadvised(), *steady, Reading(tank_id=TANK, time=at(20 / 60), **usual | last), *more])
    return cellar


def level(cellar, name):
    value, time = cellar.status(TANK).batch.levels[name]
    return round(value, 6), round((time - at(0)).total_seconds() / 60)


@pytest.mark.parametrize(("name", "value"), [("setpoint_c", 12), ("temp_c", 16.5), ("plato", 11.8), ("ph", 4.9)])
def test_a_level_is_the_latest_reading_and_not_its_half_hours_median(name, value):
    assert level(cellar_after(**{name: value}), name) == (value, 20)


def test_metrics_give_the_setpoint_in_force():
    metrics = Metrics().render({0: PartitionStatus.of(cellar_after(setpoint_c=12))}, {}, True, []).decode()
    assert f'fermtwin_tank_setpoint_celsius{{tank_id="{TANK}"}} 12.0' in metrics


def test_a_spike_or_a_struck_reading_lends_its_time_to_no_other_value():
    assert level(cellar_after(temp_c=25), "temp_c") == (18, 19)
    strike = ReadingStruck(tank_id=TANK, time=at(0.4), reading_time=at(20 / 60))
    assert level(cellar_after(strike, setpoint_c=12), "setpoint_c") == (18, 19)


def test_a_level_keeps_a_samples_correction():
    assert level(cellar_after(Sample(tank_id=TANK, time=at(0.1), plato=13)), "plato")[0] == pytest.approx(13, abs=0.02)


def test_the_terminal_gives_an_old_value_its_age():
    def gravity_at(hours):
        return next(iter(cellar_table(cellar_after().statuses(), at(hours), DisplayUnits()).columns[3].cells)).plain

    assert [gravity_at(1), gravity_at(40.3)] == ["12.0 °P", "12.0 °P\n40 h ago"]
