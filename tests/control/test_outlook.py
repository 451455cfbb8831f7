"""The outlook runs to a batch's end, and learns from the batches that have ended before it."""

import random

import numpy as np
import pytest

from fermtwin.control import Cellar
from fermtwin.control.cellar.state import read_state
from fermtwin.services.playback import with_lessons, with_ticks
from fermtwin.twin import Addition, Amendment, BatchEnded, PlanPoint, Sample, Withdrawal
from fermtwin.twin.batch.models import Models
from fermtwin.twin.profiles.scores import cellar_score
from helpers import TANK, alerts, at, in_order, kinds, only, readings, s_curve, started, tick, unadvised
from partitions import Partitions

# This brand is slower than most ales, and ends sweeter.
PORTER = s_curve(14, 5.0, midpoint_h=96, per_h=0.06)
BREW_H = 400


def brew(number, curve=PORTER, days=13, tank_id=TANK, brand="Porter"):
    pitched_h = number * BREW_H
    facts = {"batch_id": f"{brand} {number}", "brand": brand, "product": "beer", "og_plato": 14}
    events = [one.model_copy(update={"time": at(pitched_h)}) for one in unadvised(tank_id, **facts)]
    for day in range(days + 1):
        about = {"tank_id": tank_id, "time": at(pitched_h + 24 * day + 1), "event_id": f"{number} day {day}"}
        events.append(Sample(**about, plato=round(curve(24 * day + 1), 1), temp_c=19))
    return events


def ended(number, tank_id=TANK, **more):
    end = BatchEnded(tank_id=tank_id, time=at(number * BREW_H + 330), event_id=f"end {number}")
    return [*brew(number, tank_id=tank_id, **more), end]


def outlook_on_day_2(cellar, number, **more):
    return only("forecast", cellar.process(brew(number, days=2, **more)))[-1]


def miss_plato(forecast):
    """Return the mean error of the first four days."""
    truth = [PORTER(forecast.hours + 24 * day) for day in range(1, 5)]
    return np.abs(np.array(forecast.outlook.median[:4]) - truth).mean()


@pytest.fixture(scope="module")
def three_porters():
    cellar = Cellar()
    cellar.process([event for number in range(3) for event in ended(number)])
    return cellar.snapshot()


def test_a_brands_earlier_batches_sharpen_its_outlook_its_final_gravity_and_its_finish(three_porters):
    unknown, known = outlook_on_day_2(Cellar(), 3), outlook_on_day_2(Cellar.restore(three_porters), 3)
    assert miss_plato(known) < min(0.5, miss_plato(unknown) / 2)
    assert known.final_plato.median == pytest.approx(5, abs=0.3) and unknown.final_plato.median < 4
    assert known.finish_hours.low < 152 < known.finish_hours.high < unknown.finish_hours.high


def test_a_stuck_batch_does_not_poison_its_brand(three_porters):
    cellar = Cellar.restore(three_porters)
    cellar.process(ended(3, curve=s_curve(14, 10, 60, 0.08)))
    forecast = outlook_on_day_2(cellar, 4)
    assert miss_plato(forecast) < 0.6 and forecast.final_plato.median == pytest.approx(5, abs=0.5)


def test_a_batch_that_ends_later_teaches_nothing_to_an_earlier_forecast(three_porters):
    earlier = outlook_on_day_2(Cellar.restore(three_porters), 0, tank_id="FV2")
    assert earlier == outlook_on_day_2(Cellar(), 0, tank_id="FV2")


def test_a_lesson_follows_the_corrections_of_its_batch_and_goes_with_its_end():
    def taught(*events):
        cellar = Cellar()
        cellar.process(events)
        return outlook_on_day_2(cellar, 1, tank_id="FV2")

    about = {"tank_id": TANK, "time": at(340)}
    slip = [*brew(0, days=12), Sample(tank_id=TANK, time=at(313), plato=1, event_id="slip"), ended(0)[-1]]
    put_right = Amendment(**about, entry_id="slip", changes={"plato": 5.0, "temp_c": 19})
    assert taught(*slip, put_right) == taught(*ended(0)) != taught(*slip)
    assert taught(*ended(0), Withdrawal(**about, entry_id="end 0")) == taught()


def test_a_lesson_reaches_the_other_partitions_and_outlasts_a_restart():
    partitions, whole = Partitions(TANK, "FV2"), Cellar()
    saved = whole.checkpoint(whole=True)
    partitions.process(ended(0))
    whole.process(ended(0))
    restored = Cellar.restore(saved | whole.checkpoint())
    assert "memory" not in whole.checkpoint()
    forecasts = [outlook_on_day_2(cellar, 1, tank_id="FV2") for cellar in (partitions, restored, Cellar())]
    assert forecasts[0] == forecasts[1] != forecasts[2]


@pytest.mark.parametrize("days", [0, 3, 6])
def test_a_hand_logs_half_hours_days_final_gravity_and_finish_agree(days):
    forecast = only("forecast", Cellar().process(brew(0, days=days)))[-1]
    hours = forecast.hours + np.concatenate([np.arange(1, 25) / 2, 24 * np.arange(1, len(forecast.outlook.median) + 1)])
    path = np.array([*forecast.plato.median, *forecast.outlook.median])
    assert (np.diff(path) <= 0.01).all() and path[-1] == pytest.approx(forecast.final_plato.median, abs=0.3)
    at_the_finish = np.interp(forecast.finish_hours.median, hours, path)
    assert at_the_finish == pytest.approx(forecast.final_plato.median + 0.3, abs=0.4)


def test_a_sensor_has_an_outlook_every_six_hours_which_goes_on_from_its_twelve():
    stream = [*readings(10), *readings(40, from_h=14.5, every_h=1)]
    forecasts = only("forecast", Cellar().process([*unadvised(og_plato=12), *stream]))
    with_outlook = [one for one in forecasts if one.outlook and one.hours > 2]
    assert [one.hours for one in with_outlook] == [6, 14.5, 18, 24, 30, 36]
    last = with_outlook[-1]
    assert last.outlook.median[0] < last.plato.median[-1] and last.outlook.low[1] < s_curve()(84) < last.outlook.high[1]


def test_the_outlook_answers_to_the_plan_and_a_crashed_batch_hardly_moves():
    cellar = Cellar()
    cellar.process(brew(0, days=4))
    cold, warm = (cellar.what_if(TANK, [PlanPoint(hours=0, setpoint_c=temp_c)]) for temp_c in (15, 23))
    assert warm.outlook.median[0] < cold.outlook.median[0] - 0.3 and warm.finish_hours.median < cold.finish_hours.median
    crashed = [Sample(tank_id=TANK, time=at(hours), plato=8.9, temp_c=1) for hours in (104, 128)]
    assert (
        only("forecast", cellar.process([*crashed, tick(129)]))[-1].outlook.median[3] > 8 > 6.5 > cold.outlook.median[3]
    )


def test_logged_sugar_is_expected_to_ferment():
    sugar = Addition(tank_id=TANK, time=at(170), kind="sugar", extract_kg=30)
    events = [
        one.model_copy(update={"volume_l": 1000}) if one.type == "batch_started" else one for one in brew(0, days=7)
    ]
    forecast = only("forecast", Cellar().process([*events, sugar, Sample(tank_id=TANK, time=at(172), plato=7.9)]))[-1]
    assert forecast.final_plato.low < 5.5 and forecast.final_plato.median < 7


@pytest.mark.parametrize("seed", range(3))
def test_no_gravities_are_too_odd_to_forecast_from_or_to_learn_from(seed):
    draw, cellar = random.Random(seed), Cellar()
    for pitched_h in (0, 20_000):
        facts = {"og_plato": draw.choice([None, 2, 12, 40]), "product": draw.choice([None, "beer", "wine", "wash"])}
        events, hours = [started(pitched_h, batch_id=f"at {pitched_h}", brand="Odd", **facts)], pitched_h
        for _ in range(6):
            hours += draw.choice([0, 0.4, 24, 24, 1_500])
            values = {"plato": draw.choice([-6, 0, 1, 12, 12, 40]), "temp_c": draw.choice([None, -10, 20, 55])}
            events.append(Sample(tank_id=TANK, time=at(hours), **values))
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            outputs = cellar.process([*events, BatchEnded(tank_id=TANK, time=at(hours + 1))])
        assert only("forecast", outputs)[-1].outlook and not alerts(outputs, "tank_fault")


def test_a_replay_on_partitions_that_drift_apart_learns_as_one_cellar_does():
    events = list(with_ticks(in_order(ended(0), brew(1, days=2, tank_id="FV2"))))
    ahead = Partitions(TANK, "FV2").process(with_lessons(events, Models()), writes=False)
    last = [only("forecast", outputs)[-1] for outputs in (ahead, Cellar().process(events))]
    assert last[0] == last[1] != outlook_on_day_2(Cellar(), 1, tank_id="FV2")


def test_the_time_of_a_gravity_agrees_with_the_outlook_and_one_out_of_reach_has_none(three_porters):
    cellar = Cellar.restore(three_porters)
    forecast = outlook_on_day_2(cellar, 3)
    batch = cellar.tank(TANK).batch
    half_way = batch.arrival(9.5)
    assert half_way.low < 96 < half_way.high and half_way.median == pytest.approx(96, abs=8)
    assert batch.arrival(forecast.outlook.median[2]).median == pytest.approx(forecast.hours + 72, abs=2)
    assert batch.arrival(1.0) == (None, None, None) and batch.arrival(13.9).high <= forecast.hours


def test_a_batch_that_is_stopping_short_has_no_finish():
    forecasts = only("forecast", Cellar().process(brew(0, curve=s_curve(14, 9, 40, 0.12), days=7)))
    assert forecasts[1].finish_hours and forecasts[-1].finish_hours is None
    assert forecasts[-1].final_plato.median == pytest.approx(9, abs=0.3)


def test_a_wine_is_forecast_to_end_where_its_sugar_runs_out():
    fall = [23.0, 22.0, 15.0, 7.0, 1.5]
    samples = [Sample(tank_id=TANK, time=at(24 * day + 1), plato=plato) for day, plato in enumerate(fall)]
    forecast = only("forecast", Cellar().process([*unadvised(style="Syrah"), *samples]))[-1]
    assert -2.6 < forecast.final_plato.median < -1 and forecast.finish_hours.median < 8 * 24


def test_one_odd_sample_is_doubted_and_a_second_that_agrees_is_believed():
    def next_day_plato(*later):
        samples = [Sample(tank_id=TANK, time=at(313 + 24 * day), plato=plato) for day, plato in enumerate(later)]
        return only("forecast", Cellar().process([*brew(0, days=12), *samples]))[-1].outlook.median[0]

    assert next_day_plato(3.0) > 4.3 and next_day_plato(3.0, 3.0) < 3.4 and next_day_plato(3.0, 5.0) > 4.7


def test_a_brand_learns_its_band_its_temperature_and_its_days_in_the_tank(three_porters):
    cellar = Cellar.restore(three_porters)
    outputs = cellar.process(brew(3, curve=s_curve(14, 5, midpoint_h=150, per_h=0.06), days=5))
    batch, free = cellar.tank(TANK).batch, cellar.status(TANK).batch.free
    assert "off_reference" in kinds(outputs) and batch.profile.temp_c == (19, 19) and batch.profile.batches == 3
    assert free.low < at(3 * BREW_H + 330) < free.high and abs(free.median - at(3 * BREW_H + 330)).days < 1
    assert "stuck" not in kinds(Cellar.restore(three_porters).process(brew(3, curve=s_curve(14, 5.5, 96, 0.06))))


def test_intervals_widen_in_an_erratic_cellar_and_the_score_shows_it():
    def after(slips_plato):
        cellar, draw = Cellar(), random.Random(1)
        for number in range(4):
            cellar.process(ended(number, curve=lambda hours: PORTER(hours) + draw.uniform(-1, 1) * slips_plato, days=9))
        outlook_on_day_2(cellar, 4)
        lessons = read_state(cellar.snapshot()).memory.lessons
        return cellar.tank(TANK).batch.estimate.widening.outlook, cellar_score(lessons)

    (steady, score), (erratic, worse) = after(0), after(1.5)
    assert steady < 1.1 and erratic > steady + 0.3
    assert score.batches == 4 and score.compared_error_plato < score.error_plato < worse.error_plato
    assert score.golden_error_plato < 0.3 < worse.golden_error_plato


def test_a_sensors_forecast_is_the_same_whether_its_estimate_was_kept_or_made_again():
    stream = [*unadvised(og_plato=12), *readings(40)]
    late = [one for one in stream if one.time != at(30)] + [one for one in stream if one.time == at(30)]
    on_time, mended = (only("forecast", Cellar().process([*one, *readings(41, from_h=40.5)])) for one in (stream, late))
    assert on_time[-1] == mended[-1] and on_time[-1].hours == 40.5
