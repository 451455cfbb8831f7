import pytest

from fermtwin.control import Cellar
from fermtwin.twin import Acknowledgement, Addition, Fill, ReadingStruck, Sample, Transfer
from fermtwin.twin.schema.references import Reference
from helpers import (
    ALE,
    TANK,
    alerts,
    at,
    in_order,
    kinds,
    lines,
    only,
    readings,
    run,
    s_curve,
    started,
    tick,
    unadvised,
)

RECIPE = {"temp_c": 20, "min_c": 18, "max_c": 22}


def hourly(*arguments, **fields):
    return readings(*arguments, every_h=1, **fields)


def test_a_healthy_ale_raises_only_finished():
    outputs = run(unadvised(), hourly(200, temp_c=lines((150, 20), (180, 2))))
    [finished] = alerts(outputs)
    assert (finished.kind, finished.severity) == ("finished", "info")
    assert ALE(finished.hours) < 2.45 and finished.hours < 125
    assert not alerts(outputs, state="cleared")


def test_a_long_lag_is_neither_finished_nor_stuck():
    assert kinds(run(unadvised(), hourly(66, s_curve(midpoint_h=100)))) == []


def test_a_batch_that_stops_short_is_stuck_until_it_moves():
    curve = lines((12, 12), (50, 7), (130, 7), (150, 5))
    outputs = run(unadvised(), hourly(150, curve))
    raised, cleared = alerts(outputs, "stuck", None)
    assert kinds(outputs) == ["sluggish", "stuck"] and alerts(outputs)[0].hours < 50 + 30
    assert "?" in raised.message and cleared.hours > 130


def test_a_crash_is_no_evidence_of_a_finish():
    assert "finished" not in kinds(
        run(unadvised(), hourly(170, lines((12, 12), (60, 4.2), (66, 3.9)), temp_c=lines((60, 20), (80, 3))))
    )


def test_silence_raises_an_alarm_and_is_no_evidence():
    outputs = run(unadvised(), readings(60, every_h=0.25), [tick(60), tick(61), tick(200)])
    [silent] = alerts(outputs)
    assert silent.kind == "sensor_silent" and 60.75 <= silent.hours <= 61
    assert only("forecast", outputs)[-1].hours <= 61
    assert "finished" not in kinds(run(unadvised(), hourly(75), hourly(135, from_h=125)))


def test_a_wine_is_not_finished_at_a_beers_attenuation():
    def raised(final):
        return alerts(run(unadvised(product="wine"), hourly(220, s_curve(22, final, 60, 0.09), temp_c=22.0)))

    assert {alert.kind for alert in raised(2.0)} - {"sluggish"} == {"stuck"}
    assert "residual sugar" in raised(-1.8)[0].advice


@pytest.mark.parametrize(("temp_c", "kind"), [(24.0, "temperature_high"), (15.0, "temperature_low")])
def test_a_temperature_alarm_is_raised_and_cleared_once(temp_c, kind):
    curve = lines((10, 20), (11, temp_c), (16, temp_c), (17, 20))
    raised, cleared = alerts(run(unadvised(recipe=RECIPE), readings(24, temp_c=curve)), kind, None)
    assert 10 < raised.hours <= 12 and 16 < cleared.hours <= 18


def test_a_temperature_that_hovers_at_its_limit_does_not_chatter():
    def states(peak_c):
        """Two hours a little inside the limit and two a little past it, by turns, after one peak."""
        stream = readings(30, temp_c=lambda hours: peak_c if 8 <= hours < 10 else 22.3 if hours % 4 < 2 else 21.7)
        return [alert.state for alert in alerts(run(unadvised(recipe=RECIPE), stream), "temperature_high", None)]

    assert states(peak_c=22.3) == [] and states(peak_c=23) == ["raised", "cleared"]


def test_an_alert_is_acknowledged_once_and_keeps_that_through_a_restart():
    ack = Acknowledgement(tank_id=TANK, time=at(5), kind="temperature_high", by="cellar")
    cellar = Cellar()
    outputs = cellar.process([*unadvised(recipe=RECIPE), *readings(5, temp_c=25.0), ack])
    outputs += Cellar.restore(cellar.checkpoint()).process(
        [ack, *readings(9, from_h=5.5), ack.model_copy(update={"time": at(9)})]
    )
    assert [alert.state for alert in only("alert", outputs)] == ["raised", "acknowledged", "cleared"]
    assert "no temperature_high alert stands" in only("rejected", outputs)[0].reason


def test_a_cooling_failure_is_announced_before_the_limit_is_crossed():
    def temp_c(hours):
        return 20 + 1.1 * max(ALE(30) - ALE(hours), 0)

    [alert] = alerts(run(unadvised(recipe=RECIPE | {"max_c": 25}), readings(50, temp_c=temp_c, setpoint_c=20.0)))
    assert alert.kind == "temperature_high" and temp_c(alert.hours) < 24


def test_expectations_come_from_the_style_the_recipe_or_the_brand():
    light = hourly(110, lines((5, 7), (35, 5.6)))
    band = Reference(batches=9, hours=[0, 200], low=[5, 5], median=[7, 5.6], high=[8, 8], highest_final_plato=6.2)
    assert "stuck" in kinds(run(unadvised(), light))
    for known in ({"style": "Alcohol-free"}, {"recipe": RECIPE | {"attenuation_percent": 20}}, {"reference": band}):
        assert kinds(run(unadvised(**known), light)) == ["finished"]


def test_a_sour_ph_is_abnormal_only_in_a_beer_that_is_not_meant_to_be_sour():
    assert kinds(run(unadvised(style="Gose"), hourly(20, ph=3.3))) == []
    assert kinds(run(unadvised(style="Pale ale"), hourly(40, ph=lines((0, 5.2), (30, 3.2))))) == ["ph_abnormal"]


def test_a_batch_behind_its_brand_is_off_reference_until_it_catches_up():
    hours = list(range(0, 200, 5))
    low, median, high = ([ALE(at_h) + shift for at_h in hours] for shift in (-1, 0, 1))
    band = Reference(batches=9, hours=hours, low=low, median=median, high=high)
    assert kinds(run(unadvised(reference=band), hourly(90))) == []
    raised, cleared = alerts(run(unadvised(reference=band), hourly(100, s_curve(midpoint_h=62))), "off_reference", None)
    assert raised.hours < 38 and "behind" in raised.message.lower() and cleared.hours > 75


def sugared(hours):
    """14 °P to 4 °P, then 40 kg of sugar into 1,000 L."""
    return lines((10, 14), (70, 4), (72, 4), (72.01, 7.7), (80, 7.5), (110, 3))(hours)


def test_a_logged_addition_counts_towards_the_alcohol_and_an_unlogged_one_is_asked_about():
    start, stream = unadvised(og_plato=14, volume_l=1_000), readings(118, sugared)
    sugar = Addition(tank_id=TANK, time=at(72), kind="sugar", extract_kg=40)
    logged, unlogged = run(start, in_order(stream, [sugar])), run(start, stream)
    assert kinds(logged) == [] and kinds(unlogged) == ["gravity_step"]
    with_sugar, without = (only("forecast", outputs)[-1].abv_percent for outputs in (logged, unlogged))
    assert with_sugar - without == pytest.approx(40 / 1.025 * 0.484 / 7.89, abs=0.6)
    assert [one.plato.median[0] for one in only("forecast", unlogged) if one.hours == 76] == pytest.approx([7.5], abs=1)


def test_a_second_fill_averages_the_original_gravity():
    fill = Fill(tank_id=TANK, time=at(1), volume_l=1_000, og_plato=16)
    last = only("forecast", run(unadvised(og_plato=12, volume_l=1_000), [fill], readings(9, 7.0, from_h=8)))[-1]
    assert last.attenuation_percent == pytest.approx(50, abs=1.5)


def test_a_dry_hop_reopens_the_finish_until_the_creep_is_over():
    def creeping(hours):
        return s_curve(13, 3.2)(hours) - lines((130, 0), (322, 0.8))(hours)

    outputs = run(unadvised(), in_order(hourly(410, creeping), [Addition(tank_id=TANK, time=at(130), kind="dry_hop")]))
    first, reopened, again = alerts(outputs, state=None)
    assert first.hours < reopened.hours == 130 and again.hours > 322 and again.kind == "finished"
    before, after = (one.final_plato for one in only("forecast", outputs) if one.hours in (129, 131))
    assert after.low < 2.4 and after.high - after.low > 2 * (before.high - before.low)


def test_residual_sugar_overrules_a_wines_gravity():
    stream = in_order(hourly(220, s_curve(22, -1.8, 60, 0.09)), [Sample(tank_id=TANK, time=at(200), sugar_g_l=9)])
    raised, cleared, stuck = alerts(run(unadvised(product="wine"), stream), state=None)
    assert (raised.kind, stuck.kind) == ("finished", "stuck") and "9 g/L" in cleared.message


def test_a_batch_moved_to_another_tank_keeps_its_attenuation():
    moved = [
        Transfer(tank_id=TANK, time=at(70), to_tank_id="FV2"),
        started(tank_id="FV2", og_plato=12, moved_in=at(70)),
    ]
    outputs = run(unadvised(), hourly(70), moved, hourly(135, from_h=71, tank_id="FV2"))
    assert [(alert.tank_id, alert.kind) for alert in alerts(outputs)] == [("FV2", "finished")]


def test_a_finish_goes_with_the_samples_that_it_rested_on():
    strike = ReadingStruck(tank_id=TANK, time=at(200), reading_time=at(96), until=at(192))
    outputs = run(unadvised(), readings(192, every_h=24), [strike])
    assert [alert.state for alert in alerts(outputs, "finished", None)] == ["raised", "cleared"]


def test_announcing_a_batch_late_keeps_its_dry_hop():
    hopped = [*hourly(125), Addition(tank_id=TANK, time=at(125), kind="dry_hop"), *unadvised(batch_id="real")]
    assert len(alerts(run(hopped, hourly(160, from_h=126)), "finished")) == 1
