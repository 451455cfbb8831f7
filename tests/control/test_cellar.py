"""Outputs are a function of the inputs, and bad input harms nothing else."""

from datetime import UTC, datetime
from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fermtwin.control import Cellar
from fermtwin.twin import BatchEnded, InputError, ModeSet, Reading, Sample, Tick, parse_output
from helpers import TANK, alerts, at, in_order, kinds, only, readings, run, s_curve, started, tick, unadvised


@cache
def busy_cellar():
    recipe = {"temp_c": 19, "min_c": 17, "max_c": 22, "aim": "speed"}
    events = in_order(
        [started(recipe=recipe), started(1, "FV3", style="Chardonnay")],
        readings(14, s_curve(midpoint_h=12), every_h=0.3, ph=4.8),
        readings(6, tank_id="FV2", temp_c=33.0),
        readings(14, 22.0, from_h=1, tank_id="FV3", co2_ppm=800.0),
        [tick(hours / 4 - 0.01) for hours in range(8, 58)],
        [Sample(tank_id=TANK, time=at(9), plato=9.0), BatchEnded(tank_id="FV2", time=at(12))],
    )
    return events, run(events)


@settings(max_examples=6)
@given(st.sets(st.integers(0, 140), max_size=8))
def test_neither_chunks_nor_restarts_change_an_answer(cuts):
    (events, expected), saved, outputs = busy_cellar(), {}, []
    for start, end in pairwise([0, *sorted(cuts), len(events)]):
        cellar = Cellar.restore(saved)
        outputs += cellar.process(events[start:end])
        saved |= cellar.checkpoint()
    assert outputs == expected


def test_a_tank_does_not_depend_on_its_neighbours():
    events, together = busy_cellar()
    alone = run(event for event in events if getattr(event, "tank_id", TANK) == TANK)
    assert alone == [output for output in together if output.tank_id == TANK] != []


def test_outputs_have_unique_ids_and_survive_json():
    _, outputs = busy_cellar()
    assert {output.type for output in outputs} == {"forecast", "alert", "proposal"}
    assert len({output.id for output in outputs}) == len(outputs)
    assert [parse_output(output.model_dump_json()) for output in outputs] == outputs


def test_a_reading_heard_twice_counts_once():
    once = readings(6, every_h=0.2)
    assert run(in_order(once, once[::3])) == run(once) != []


def test_a_first_reading_starts_a_batch_and_cleaning_water_does_not():
    ended = BatchEnded(tank_id=TANK, time=at(3))
    outputs = run(readings(3, 2.5), [ended], readings(9, 0.1, from_h=4), readings(12, 13.0, from_h=10))
    assert {one.batch_id for one in only("forecast", outputs)} == {"FV1-20240501-0000", "FV1-20240501-1000"}


def test_a_batch_announced_late_keeps_its_readings():
    late = only("forecast", run(readings(8), [started(2)], readings(10, from_h=8.5)))[-1]
    assert late == only("forecast", run([started(2)], readings(10, from_h=2)))[-1]


def test_a_reading_ahead_of_the_clock_waits_for_the_next_tick():
    assert run([tick(0)], readings(5)) == []
    assert len(only("forecast", run([tick(0)], readings(5), [tick(5.1)]))) == 10


@pytest.mark.parametrize("ticking", [False, True])
def test_a_reading_from_2036_is_set_aside_and_makes_nothing_late(ticking):
    stream = in_order(readings(6), [tick(hours / 2 + 0.01) for hours in range(13)] * ticking)
    future = Reading(tank_id=TANK, time=datetime(2036, 1, 1, tzinfo=UTC), plato=3)
    outputs = run(stream[:7], [future], stream[7:])
    assert len(only("rejected", outputs)) == 1
    assert only("forecast", outputs) == only("forecast", run(stream))


def test_a_host_that_boots_in_1970_raises_one_alarm_and_moves_nothing():
    lost = [Tick(time=datetime(1970, 1, 1, 0, minute, tzinfo=UTC)) for minute in range(3)]
    outputs = run(readings(3), [tick(3)], lost, readings(5, from_h=3.5), [tick(5.1)])
    assert [(alert.kind, alert.state) for alert in only("alert", outputs)] == [
        ("clock_fault", "raised"),
        ("clock_fault", "cleared"),
    ]
    assert len(only("forecast", outputs)) == 10


def test_a_leap_of_months_needs_a_person():
    outputs = run(readings(3), [tick(3), tick(2_000)])
    assert kinds(outputs) == ["clock_fault"]
    outputs = run(readings(3), [tick(3), tick(2_000), tick(2_000, accepted=True)])
    assert alerts(outputs, "clock_fault", "cleared") and alerts(outputs, "sensor_silent")


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (Reading(tank_id=TANK, time=at(-1), plato=12), "before the pitch"),
        (ModeSet(tank_id="FV9", time=at(2), mode="off"), "no batch is running"),
        (Sample(tank_id=TANK, time=at(-1), plato=12), "before the pitch"),
    ],
)
def test_an_event_that_cannot_apply_is_rejected_alone(event, reason):
    stream = readings(4)
    outputs = run(unadvised(), stream[:5], [event], stream[5:])
    [rejected] = only("rejected", outputs)
    assert reason in rejected.reason and rejected.tank_id == event.tank_id
    assert only("forecast", outputs) == only("forecast", run(unadvised(), stream))


def test_a_transfer_never_displaces_an_announced_batch():
    outputs = run([started(5)], [started(batch_id="other", moved_in=at(7))], readings(9, from_h=8))
    assert only("rejected", outputs) and only("forecast", outputs)[-1].batch_id == "B1"


@pytest.mark.parametrize("temp_c", [-9.0, 7.9, 49.5, 54.9])
def test_any_temperature_leaves_a_checkpoint_that_opens(temp_c):
    cellar = Cellar()
    cellar.process(readings(2, temp_c=temp_c))
    assert Cellar.restore(cellar.checkpoint()).statuses() == cellar.statuses()


def test_anything_but_an_event_is_refused_before_any_is_applied():
    cellar = Cellar()
    with pytest.raises(InputError, match="parse_input"):
        cellar.process([started(), {"tank_id": TANK, "plato": 12}])
    assert cellar.tank_count == 0
