"""Faults that people have met with hydrometers and probes."""

import pytest

from fermtwin.control import Cellar
from fermtwin.twin import Reading, ReadingStruck, Sample, SettingsChanged
from fermtwin.twin.chemistry.units import Units, plato_from_sg, sg_from_plato
from helpers import ALE, PITCH, TANK, alerts, at, in_order, kinds, lines, only, readings, run, started, tick, unadvised

LAGER = {"temp_c": 10, "min_c": 8, "max_c": 14}


@pytest.mark.parametrize(("true_c", "recipe"), [(19.0, None), (10.0, LAGER)])
def test_fahrenheit_is_held_and_raises_no_overheat_alarm(true_c, recipe):
    wrong, right = readings(4, temp_c=true_c * 1.8 + 32), readings(12, temp_c=true_c, from_h=4.5)
    outputs = run([started(recipe=recipe)], wrong, right)
    assert [(alert.kind, alert.state) for alert in only("alert", outputs)] == [
        ("unit_mismatch", "raised"),
        ("unit_mismatch", "cleared"),
    ]
    assert len(only("rejected", outputs)) == len(wrong) and "°F" in only("rejected", outputs)[0].reason
    assert only("proposal", outputs) == []
    assert only("forecast", outputs)[3].plato is not None  # its gravity is still used


@pytest.mark.parametrize("from_h", [0, 40])
def test_sg_sent_as_plato_is_never_called_finished(from_h):
    stream = readings(
        130, lambda hours: sg_from_plato(ALE(hours)) if hours >= from_h else ALE(hours), noise=0, every_h=1
    )
    raised = kinds(run(unadvised(og_plato=12), stream))
    assert raised[0] == "unit_mismatch" and not {"finished", "stuck"} & set(raised)


def test_a_dry_beer_that_falls_through_one_plato_stays_plato():
    outputs = run(
        unadvised(og_plato=13), readings(240, lines((216, 1.3), (228, 1.1), (240, 1.05)), from_h=216, noise=0)
    )
    assert not only("rejected", outputs) and "unit_mismatch" not in kinds(outputs)


@pytest.mark.parametrize("sentinel_c", [537.2, -127, 85, -196.6])
def test_a_sentinel_takes_its_believable_gravity_with_it(sentinel_c):
    clean, junk = readings(8), Reading(tank_id=TANK, time=at(4.1), temp_c=sentinel_c, plato=11.0)
    outputs = run(in_order(clean, [junk]))
    assert len(only("rejected", outputs)) == 1
    assert [output for output in outputs if output.type != "rejected"] == run(clean)


def test_a_probe_that_stays_lost_is_a_sensor_fault():
    assert "sensor_fault" in kinds(run(unadvised(), readings(4), readings(8, temp_c=-127.0, from_h=4.5, noise=0)))


def test_two_hydrometers_under_one_name_are_never_averaged():
    outputs = run(unadvised(), in_order(readings(6, 14.7), readings(6, 3.1, from_h=0.2)))
    assert "two hydrometers" in alerts(outputs, "sensor_fault")[0].message
    assert max(abs(forecast.plato.median[0] - 14.7) for forecast in only("forecast", outputs)) < 0.3


def test_a_lab_sample_corrects_a_float_and_a_refractometer_is_corrected_for_alcohol():
    start, float_plato = unadvised(og_plato=plato_from_sg(1.058)), plato_from_sg(1.009)
    for sample in ({"plato": plato_from_sg(1.016)}, {"plato": 8.0, "method": "refractometer"}):
        stream = in_order(readings(230, float_plato, from_h=200), [Sample(tank_id=TANK, time=at(215), **sample)])
        outputs = run(start, stream)
        assert sg_from_plato(only("forecast", outputs)[-1].plato.median[0]) == pytest.approx(1.016, abs=0.002)
        assert "gravity_step" not in kinds(outputs)


def test_a_frozen_probe_beside_a_climbing_float_pages_someone():
    probe = readings(12, None, 16.0, noise=0, every_h=0.25, sensor_id="probe")
    floating = readings(12, temp_c=lines((8, 16), (10, 25)), from_h=0.1, every_h=0.25, sensor_id="float")
    [alert] = alerts(run(unadvised(), in_order(probe, floating)))
    assert (alert.kind, alert.severity) == ("sensor_fault", "critical") and alert.hours <= 10


def test_a_stated_original_gravity_is_checked_against_the_sensor():
    outputs = run(unadvised(og_plato=16), readings(110, lines((12, 10), (50, 5.4)), every_h=1))
    assert "given as 16.0 °P, but the sensor began at 10.0 °P" in alerts(outputs, "sensor_fault")[0].message
    assert "finished" not in kinds(outputs)


def test_bubbles_that_lift_a_float_in_the_first_hours_raise_nothing():
    assert (
        kinds(run(unadvised(og_plato=12), readings(40, lambda h: ALE(h) + lines((4, 0), (14, 1.2), (30, 0))(h)))) == []
    )


def test_a_hydrometer_that_always_reads_zero_is_never_finished():
    assert kinds(run(unadvised(og_plato=12), readings(90, 0.0, noise=0, every_h=1))) == ["sensor_fault"]


def test_a_tank_sampled_by_hand_is_due_a_sample_and_not_silent():
    assert kinds(run(unadvised(), readings(48, every_h=24), [tick(48), tick(160)])) == ["sample_due"]


def test_people_hear_their_own_units_and_no_setpoint_moves():
    recipe, stream = {"temp_c": 19, "min_c": 17, "max_c": 22}, readings(9, temp_c=25.0)
    theirs = run([SettingsChanged(time=PITCH, units=Units("sg", "f")), started(recipe=recipe)], stream)
    assert "above the limit of 71.6 °F" in alerts(theirs)[0].message and "°C" not in only("proposal", theirs)[0].reason
    ours = run([started(recipe=recipe)], stream)
    assert [one.plan for one in only("proposal", theirs)] == [one.plan for one in only("proposal", ours)]


def test_a_dead_gas_probe_or_a_struck_sample_leaves_the_gravity_alarms_on():
    stalled = lines((6, 12), (30, 7))
    nose = readings(90, stalled, every_h=1, co2_ppm=lambda hours: 900.0 if hours < 8 else None)
    assert "stuck" in kinds(run(unadvised(), nose))
    slip = [
        Sample(tank_id=TANK, time=at(12.2), plato=30),
        ReadingStruck(tank_id=TANK, time=at(15), reading_time=at(12.2)),
    ]
    assert "stuck" in kinds(run(unadvised(og_plato=14), in_order(readings(90, stalled, every_h=1), slip)))


def test_a_second_silence_does_not_hide_behind_the_first():
    streams = readings(3, temp_c=None, sensor_id="float"), readings(10, None, sensor_id="probe")
    first, second = alerts(run(unadvised(), in_order(*streams), [tick(14)]))
    assert "temperature" not in first.message and "temperature" in second.message


def test_samples_take_over_from_a_float_that_was_removed():
    samples = [Sample(tank_id=TANK, time=at(hours), plato=ALE(hours)) for hours in range(48, 200, 24)]
    outputs = run(unadvised(), readings(30, temp_c=None), samples, [tick(200)])
    assert kinds(outputs) == ["sensor_silent", "finished"] and only("forecast", outputs)[-1].outlook


def test_a_samples_temperature_counts_in_a_tank_with_no_probe():
    samples = [Sample(tank_id=TANK, time=at(hours), plato=12 - hours / 12, temp_c=35) for hours in (1, 24)]
    recipe = {"temp_c": 19, "min_c": 17, "max_c": 22}
    assert "temperature_high" in kinds(run([started(recipe=recipe)], samples, [tick(25)]))
    assert "temperature_high" not in kinds(run(in_order([started(recipe=recipe)], samples, readings(25))))


def test_an_alert_and_advice_that_stand_follow_a_change_of_units():
    cellar = Cellar()
    cellar.process([started(recipe={"temp_c": 19, "min_c": 17, "max_c": 22}), *readings(4, temp_c=25.0)])
    cellar = Cellar.restore(cellar.snapshot())
    assert "limit of 22.0 °C" in cellar.status(TANK).notices[0].alert.message
    assert "limit of 71.6 °F" in cellar.status(TANK, Units("sg", "f")).notices[0].alert.message
    assert "°F" in cellar.tank(TANK).supervisor.open_proposal(Units("sg", "f")).reason
    cellar.process([SettingsChanged(time=at(4), units=Units("sg", "f"))])
    assert "limit of 71.6 °F" in cellar.status(TANK).notices[0].alert.message
