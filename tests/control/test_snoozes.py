"""A snoozed alert always comes back."""

from dataclasses import replace

import pytest
from pydantic import ValidationError

from fermtwin.control import Cellar
from fermtwin.twin import Acknowledgement, Addition, Sample, Transfer
from fermtwin.twin.alerts.verdicts import Raise
from helpers import TANK, alerts, at, readings, tick, unadvised


def snooze(hours, until_h, kind="low_nitrogen"):
    return Acknowledgement(
        tank_id=TANK, time=at(hours), kind=kind, until=at(until_h), note="Nutrient is on order", by="ann"
    )


def temperatures(from_h, until_h, **more):
    return readings(until_h, from_h=from_h, plato=None, **more)


@pytest.fixture
def snoozed():
    """A cellar, restarted since, whose must is short of nitrogen. That is snoozed from hour 2 to hour 5."""
    cellar = Cellar()
    outputs = cellar.process(
        [*unadvised(), Sample(tank_id=TANK, time=at(0), nitrogen_mg_l=60), *temperatures(0, 2), snooze(2, 5)]
    )
    [seen] = alerts(outputs, "low_nitrogen", "acknowledged")
    assert (seen.severity, seen.snoozed_until) == ("warning", at(5))
    return Cellar.restore(cellar.snapshot())


def is_due(cellar, hours, tank_id=TANK):
    return any(notice.is_due("phone", at(hours)) for notice in cellar.status(tank_id).notices)


def test_it_comes_back_once_when_the_time_is_up(snoozed):
    assert alerts(snoozed.process(temperatures(2.5, 4.5))) == [] and not is_due(snoozed, 4.5)
    [again] = alerts(snoozed.process(temperatures(5, 7)))
    assert (again.kind, again.time) == ("low_nitrogen", at(5)) and is_due(snoozed, 7)


def test_it_comes_back_at_once_if_it_turns_critical(snoozed):
    batch = snoozed.tank(TANK).batch
    batch.apply([Raise("low_nitrogen", replace(batch.alerts.active["low_nitrogen"].finding, severity="critical"))])
    assert is_due(snoozed, 2) and batch.notices.snooze_ends() == []


def test_it_does_not_come_back_if_it_is_over(snoozed):
    assert alerts(snoozed.process([Addition(tank_id=TANK, time=at(2.1), kind="nutrient"), *temperatures(2.5, 7)])) == []


def test_it_comes_back_in_the_tank_that_the_batch_has_moved_to(snoozed):
    move = Transfer(tank_id=TANK, time=at(2.1), to_tank_id="BT1")
    snoozed.process([move, *temperatures(2.5, 4.5, tank_id="BT1")])
    assert not is_due(snoozed, 4.5, "BT1")
    snoozed.process(temperatures(5, 5.5, tank_id="BT1"))
    assert is_due(snoozed, 5.5, "BT1")


def test_it_comes_back_in_a_tank_that_has_been_set_aside(snoozed):
    tank = snoozed.tank(TANK)
    tank.quarantine(TANK, tank.batch, at(2), ValueError("a bug"))
    snoozed.process([snooze(2, 3, "tank_fault")])
    assert [alert.kind for alert in alerts(snoozed.process([tick(3)]))] == ["tank_fault"]


def test_a_later_answer_replaces_it(snoozed):
    assert alerts(snoozed.process([snooze(2, 6), *temperatures(2.5, 5.5)])) == []
    for_good = Acknowledgement(tank_id=TANK, time=at(5.5), kind="low_nitrogen")
    assert alerts(snoozed.process([for_good, *temperatures(6, 7)])) == []


@pytest.mark.parametrize("fields", [{"until": at(2)}, {"until": at(0), "note": "x"}, {"until": at(170), "note": "x"}])
def test_it_needs_a_reason_and_an_end_within_a_week(fields):
    with pytest.raises(ValidationError, match="a snooze needs"):
        Acknowledgement(tank_id=TANK, time=at(1), kind="stuck", **fields)
