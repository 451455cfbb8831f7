"""Situations that brewers, winemakers and distillers have reported, each with the right judgement."""

from datetime import timedelta

import pytest

from fermtwin.control import Cellar
from fermtwin.twin import Addition, BatchEnded, Note, Sample, Withdrawal
from fermtwin.twin.formats.recipe_file import load_recipe
from fermtwin.twin.profiles.expectations import batch_style
from fermtwin.twin.profiles.styles import style_of
from fermtwin.twin.schema.events import TankBooked
from fermtwin.twin.schema.references import Reference
from helpers import TANK, alerts, at, in_order, kinds, lines, only, readings, run, s_curve, started, tick, unadvised


def two_hourly(*arguments, **fields):
    return readings(*arguments, every_h=2, **fields)


def samples(until_h, plato, temp_c=None, every_h=24, from_h=1, step=0.1, pitched_h=0, **more):
    made = []
    for hours in range(from_h, until_h + 1, every_h):
        values = {"temp_c": temp_c, **more}
        values = {name: round(value(hours), 2) if callable(value) else value for name, value in values.items()}
        gravity = round(round(plato(hours) / step) * step, 2)
        made.append(Sample(tank_id=TANK, time=at(pitched_h + hours), plato=gravity, **values))
    return [*made, tick(pitched_h + until_h + 1)]


def warnings(outputs):
    return [alert.kind for alert in alerts(outputs) if alert.severity != "info"]


def stages(outputs):
    return list(dict.fromkeys(forecast.stage for forecast in only("forecast", outputs)))


def advice(outputs, from_h=0, to_h=1e9):
    return [one.reason for one in only("proposal", outputs) if from_h <= one.hours <= to_h]


@pytest.mark.parametrize("facts", [{"style": "Kveik Pale Ale"}, {"style": "NEIPA", "yeast_strain": "Voss"}])
def test_kveik_works_hot_and_fast(facts):
    stream = two_hourly(96, lines((2, 13.5), (20, 6), (40, 2.9)), temp_c=lines((0, 34), (20, 36.5), (60, 34)))
    outputs = run([started(og_plato=13.5, **facts)], stream)
    assert kinds(outputs) == ["finished"] and not [one for one in advice(outputs) if one.startswith("Cool")]


def test_a_saison_that_pauses_is_stuck_and_finishes_only_at_its_end():
    curve = lines((10, 13.8), (70, 4.4), (240, 4.4), (320, 1.0))
    outputs = run(unadvised(style="Saison", og_plato=13.8), samples(500, curve, lines((240, 21), (250, 28))))
    [finished] = alerts(outputs, "finished")
    assert "stuck" in kinds(outputs) and curve(finished.hours) == 1.0


def test_a_chiller_that_fails_during_conditioning_is_noticed_within_a_few_degrees():
    temp_c, setpoint_c = lines((110, 20), (130, 0.5), (150, 0.5), (190, 14.5)), lines((110, 20), (110.1, 0.5))
    outputs = run(unadvised(), two_hourly(170, temp_c=temp_c, setpoint_c=setpoint_c))
    assert temp_c(alerts(outputs, "temperature_high")[0].hours) < 5
    assert stages(outputs) == ["lag", "fermenting", "resting", "crashing", "conditioning"]


def test_a_cold_soak_is_no_fault_and_its_sugar_counts():
    curve = lines((0, 24), (110, 25.6), (140, 25.6), (260, -1.5))
    yeast = Addition(tank_id=TANK, time=at(122), kind="yeast")
    stream = in_order(samples(340, curve, lines((118, 9), (140, 25)), every_h=12), [yeast])
    outputs = run([started(style="Pinot noir", og_plato=24)], stream)
    assert warnings(outputs) == [] and advice(outputs, to_h=121) == []
    assert stages(outputs) == ["soaking", "lag", "fermenting", "conditioning"]
    assert only("forecast", outputs)[-1].attenuation_percent == pytest.approx(100 * (1 + 1.5 / 25.6), abs=0.2)


def test_a_red_that_is_chilled_while_it_ferments_is_not_taken_for_a_soak():
    stream = samples(100, lines((10, 24), (60, 12)), lines((60, 26), (70, 8)), every_h=12)
    assert "temperature_low" in kinds(run(unadvised(style="Syrah", og_plato=24), stream))


@pytest.mark.parametrize("og_plato", [41, 50])
def test_an_ice_wine_may_be_stopped_at_its_target(og_plato):
    recipe = {"temp_c": 16, "min_c": 13, "max_c": 19, "attenuation_percent": 50}
    stream = samples(620, lines((24, og_plato), (480, og_plato / 2)), lines((482, 16), (500, -1)))
    outputs = run([started(product="wine", og_plato=og_plato, recipe=recipe)], stream)
    assert warnings(outputs) == [] and not only("rejected", outputs) and advice(outputs, from_h=500) == []
    assert stages(outputs)[-1] == "conditioning"


def test_a_low_alcohol_beer_finishes_and_has_its_alcohol():
    outputs = run(unadvised(style="Low Alcohol Pale Ale"), two_hourly(80, lines((6, 3.4), (24, 2.3))))
    assert kinds(outputs) == ["finished"] and only("forecast", outputs)[-1].abv_percent == pytest.approx(0.55, abs=0.1)


def test_a_fast_fall_between_samples_and_two_equal_readings_of_a_coarse_hydrometer_are_normal():
    def curve(hours):
        return s_curve(21, -1.8, 70, 0.05)(min(hours, 120) if hours < 128 else hours)

    assert warnings(run(unadvised(style="Riesling"), samples(260, curve, 16, every_h=6, step=0.5))) == []


def test_a_sugar_wash_is_no_washback_and_must_end_below_zero():
    def outputs_at(final_plato):
        stream = samples(330, s_curve(26, final_plato, 70, 0.06), 22)
        return run([started(product="wash", style="Sugar wash", og_plato=26)], stream)

    dry, sweet = outputs_at(-3), outputs_at(2)
    assert kinds(dry) == ["finished"] and not [one for one in advice(dry) if "peak" in one]
    assert "stuck" in kinds(sweet) and "finished" not in kinds(sweet)


def test_a_molasses_wash_keeps_its_solids():
    assert kinds(run(unadvised(style="Molasses rum wash"), samples(200, s_curve(22, 8, 30, 0.12), 31))) == ["finished"]


@pytest.mark.parametrize(
    ("style", "product", "is_like"),
    [
        ("Alcohol-free IPA", None, "alkoholfrei"),
        ("White IPA", None, "IPA"),
        ("Bourbon barrel imperial stout", None, "barley wine"),
        ("Sour mash", "wash", "corn mash"),
        ("Hard Seltzer", "beer", "seltzer"),
        ("Grenache", "wine", "Merlot"),
        ("Red IPA", "beer", "IPA"),
        ("Rose petal wheat", "beer", "porter"),
    ],
)
def test_a_styles_name_finds_its_row(style, product, is_like):
    assert style_of(style, product) == style_of(is_like) != style_of(None)


def test_a_sample_that_corrects_a_fouled_float_raises_no_fault():
    def fouled(hours):
        return s_curve()(hours) + lines((50, 0), (70, 2))(hours)

    stream = in_order(two_hourly(110, fouled), [Sample(tank_id=TANK, time=at(100), plato=2.4)])
    assert "sensor_fault" not in kinds(run(unadvised(og_plato=12), stream))


def test_a_floats_short_gaps_are_no_silence():
    stream = [one for number, one in enumerate(readings(12, every_h=1 / 12)) if number % 24 > 9]
    assert kinds(run(unadvised(), stream)) == []


def test_a_lager_that_is_raised_for_its_rest_is_not_told_to_cool():
    recipe = {"temp_c": 11, "min_c": 9, "max_c": 18}
    stream = samples(200, s_curve(12, 2.4, 90, 0.04), lines((120, 11), (130, 16)), every_h=12)
    outputs = run([started(style="Pils", recipe=recipe)], stream)
    assert advice(outputs, from_h=125) == [] and stages(outputs)[-1] == "resting" and warnings(outputs) == []


def test_advice_is_silent_while_nothing_need_change():
    recipe = {"temp_c": 20, "min_c": 17, "max_c": 23}
    assert advice(run([started(recipe=recipe)], two_hourly(20))) == []
    assert advice(run([started(recipe=recipe)], two_hourly(20, temp_c=18.0)))[-1].startswith("Warm")


def test_a_batch_that_is_behind_its_brand_is_never_told_to_slow_down():
    hours = list(range(0, 200, 5))
    low, median, high = ([s_curve(midpoint_h=25)(at_h) + shift for at_h in hours] for shift in (-0.5, 0, 0.5))
    band = Reference(batches=9, hours=hours, low=low, median=median, high=high)
    recipe = {"temp_c": 20, "min_c": 17, "max_c": 23, "finish_hours": 200}
    outputs = run([started(recipe=recipe, reference=band)], two_hourly(44))
    behind_h = alerts(outputs, "off_reference")[0].hours
    assert [one for one in advice(outputs, to_h=behind_h - 1) if "ahead" in one]
    assert not [one for one in advice(outputs, from_h=behind_h) if "ahead" in one]


def test_a_wine_that_is_nearly_dry_is_not_told_to_add_nutrient():
    nitrogen = Sample(tank_id=TANK, time=at(0.5), nitrogen_mg_l=90)
    outputs = run(unadvised(product="wine"), [nitrogen], samples(130, s_curve(22, -1.8, 70, 0.06), 22))
    assert [alert.state for alert in alerts(outputs, "low_nitrogen", None)] == ["raised", "cleared"]


def test_a_beer_that_has_been_crashed_is_no_longer_told_to_test_diacetyl():
    cellar = Cellar()
    cellar.process([*unadvised(), *samples(170, s_curve(), 20)])
    assert "diacetyl" in cellar.status(TANK).notices[0].alert.advice
    cellar.process(samples(250, s_curve(), 1, from_h=193))
    [notice] = cellar.status(TANK).notices
    assert "diacetyl" not in notice.alert.advice and cellar.status(TANK).batch.stage == "conditioning"


def test_a_sample_is_asked_for_on_a_working_day_and_only_when_it_would_settle_something():
    def asked(*stream):
        return [alert.time for alert in alerts(run(unadvised(), *stream, [tick(150), tick(300)]), "sample_due")]

    [time] = asked([Sample(tank_id=TANK, time=at(33), plato=12.0)])  # on a Thursday morning
    assert time.strftime("%A") == "Monday" and time - at(33) < timedelta(days=5)
    assert asked(samples(130, s_curve(), lines((100, 20), (110, 2)))) == []


def sweet_brew(number, normal_h=None):
    about = {"tank_id": TANK, "batch_id": f"B{number}"}
    facts = started(400 * number, brand="Dark", product="beer", og_plato=14, **about)
    stream = samples(260, s_curve(14, 7, 40, 0.1), 20, pitched_h=400 * number)
    notes = [Note(**about, time=at(normal_h), note="Lactose", normal="stuck", event_id="tap")] if normal_h else []
    return in_order([facts], stream, notes)


def test_one_tap_makes_a_stop_normal_for_this_batch_and_the_next_and_can_be_taken_back():
    cellar = Cellar()
    outputs = cellar.process(sweet_brew(0, normal_h=255))
    assert "stuck" in kinds(outputs)
    assert {notice.alert.kind for notice in cellar.status(TANK).notices if notice.stands} == {"finished"}
    undone = Cellar.restore(cellar.snapshot())
    undone.process([Withdrawal(tank_id=TANK, time=at(261), entry_id="tap")])
    assert {notice.alert.kind for notice in undone.status(TANK).notices if notice.stands} == {"stuck"}
    assert kinds(cellar.process([BatchEnded(tank_id=TANK, time=at(262)), tick(262), tick(399), *sweet_brew(1)])) == [
        "finished"
    ]


def test_a_brand_that_is_always_soured_hot_stops_alarming():
    cellar, raised = Cellar(), []
    for number in range(4):
        stream = samples(
            200,
            s_curve(12, 3, 80, 0.1),
            lines((40, 40), (48, 20)),
            pitched_h=300 * number,
            ph=lines((0, 5.2), (30, 3.2)),
        )
        pitch = started(300 * number, batch_id=f"B{number}", brand="Cherry", product="beer")
        end = BatchEnded(tank_id=TANK, time=at(300 * number + 201))
        raised.append(
            set(warnings(cellar.process([tick(300 * number), pitch, *stream, end, tick(300 * number + 202)])))
        )
    assert raised[0] == {"temperature_high", "ph_abnormal"} and raised[3] == set()


def test_a_person_can_say_that_a_batch_is_being_crashed_with_sugar_left():
    stream = samples(150, lines((10, 12), (60, 6)), lines((62, 20), (72, 1)))
    said = Note(tank_id=TANK, time=at(62), note="To keep it sweet", stage="crashing")
    assert {"temperature_low", "stuck"} <= set(warnings(run(unadvised(), stream)))
    assert warnings(run(unadvised(), in_order(stream, [said]))) == []


@pytest.mark.parametrize(
    ("style", "is_like"),
    [
        ("Rum barrel stout", "stout"),
        ("Stout aged in port casks", "stout"),
        ("Agave wheat", "wheat"),
        ("Wild ferment Chardonnay", "Chardonnay"),
        ("Sour cherry cider", "cider"),
        ("Sour mash", "corn mash"),
    ],
)
def test_a_stray_word_does_not_change_the_product(style, is_like):
    assert style_of(style) == style_of(is_like)


def brews(cellar, number, curve, og_plato, *more):
    """Brew one batch of a brand to its end, and return the kinds of its alerts."""
    pitch = started(400 * number, batch_id=f"B{number}", brand="Dark", product="beer", og_plato=og_plato)
    stream = in_order([pitch], samples(300, curve, 20, pitched_h=400 * number), more)
    end = BatchEnded(tank_id=TANK, time=at(400 * number + 302))
    return kinds(cellar.process([tick(400 * number), *stream, end, tick(400 * number + 302)]))


def test_a_pause_that_was_wrongly_called_normal_teaches_nothing():
    cellar, tap = Cellar(), Note(tank_id=TANK, time=at(150), note="Fine", normal="stuck")
    brews(cellar, 0, lines((5, 12), (50, 7), (160, 7), (220, 2.4)), 12, tap)
    assert "finished" not in brews(cellar, 1, lines((5, 12), (50, 7)), 12)


def test_a_brands_final_gravity_does_not_count_for_a_much_lighter_wort():
    cellar = Cellar()
    for number in range(3):
        brews(cellar, number, s_curve(20, 5), 20)
    assert "finished" not in brews(cellar, 3, s_curve(12, 5.6), 12)


@pytest.mark.parametrize("stage", ["soaking", "fermenting", "resting"])
def test_a_stage_that_was_set_does_not_hide_a_dead_pitch(stage):
    said = Note(tank_id=TANK, time=at(2), note="Set", stage=stage)
    assert "late_start" in kinds(run(unadvised(), in_order(samples(270, lambda hours: 12, 22), [said])))


def test_a_sour_that_overheats_is_not_taken_to_be_souring():
    facts = {"style": "Fruited sour", "recipe": {"temp_c": 20, "min_c": 17, "max_c": 23}}
    outputs = run(
        unadvised(**facts), samples(2, lambda hours: 12), two_hourly(30, None, lines((4, 20), (24, 33)), 3), [tick(30)]
    )
    assert [alert.state for alert in alerts(outputs, "temperature_high", None)] == ["raised"]


def test_a_note_counts_the_same_whether_the_sample_before_it_came_late_or_on_time():
    def standing(*later):
        cellar = Cellar()
        cellar.process([*unadvised(), *samples(121, lines((5, 12), (45, 7)), 20), tick(170), *later])
        return [notice.alert.kind for notice in cellar.status(TANK).notices if notice.stands]

    first, last = (Sample(tank_id=TANK, time=at(hours), plato=6.5, temp_c=20) for hours in (140, 165))
    tap = Note(tank_id=TANK, time=at(145), note="Fine", normal="stuck")
    assert standing(first, tap, last) == standing(tap, first, last)


def test_how_often_earlier_batches_were_sampled_sets_no_deadline():
    cellar = Cellar()
    for number in range(3):
        pitch = started(600 * number, batch_id=f"B{number}", brand="Pale")
        end = BatchEnded(tank_id=TANK, time=at(600 * number + 405))
        stream = samples(402, s_curve(), 20, every_h=100, pitched_h=600 * number)
        cellar.process([tick(600 * number), pitch, *stream, end, tick(600 * number + 405)])
    pitch = started(1800, brand="Pale", recipe={"temp_c": 20, "min_c": 17, "max_c": 23})
    outputs = cellar.process([tick(1800), pitch, *samples(14, s_curve(), 20, every_h=6, pitched_h=1800)])
    assert cellar.tank(TANK).batch.profile.band and advice(outputs) == []


@pytest.mark.parametrize(("end_plato", "verdict"), [(4.5, "stuck"), (2.2, "finished")])
def test_late_sugar_must_ferment_before_a_finish(end_plato, verdict):
    curve = lines((10, 12), (110, 2.6), (192, 2.6), (193, 4.5), (260, end_plato))
    sugar = Addition(tank_id=TANK, time=at(192), kind="sugar", extract_kg=20)
    stream = in_order(samples(440, curve, 20), [sugar])
    outputs = run(unadvised(style="Pale Ale", og_plato=12, volume_l=1000), stream)
    assert {one.kind for one in alerts(outputs) if one.hours > 192} & {"stuck", "finished"} == {verdict}


def test_a_crash_that_was_logged_and_never_came_hides_no_stall():
    crash = Note(tank_id=TANK, time=at(50), note="Crashed.", operation="crash")
    stream = in_order(samples(220, lines((10, 12), (60, 6)), 19), [crash])
    outputs = run(unadvised(style="Pale Ale", og_plato=12), stream)
    assert "stuck" in kinds(outputs) and only("forecast", outputs)[-1].stage == "fermenting"


def test_a_sour_beer_may_be_hot_only_until_its_yeast_works():
    stream = samples(100, lines((10, 11), (70, 3)), lines((10, 19), (70, 40)))
    assert "temperature_high" in kinds(run(unadvised(style="Gose", og_plato=11), stream))


def test_an_imperial_stout_that_stops_half_way_is_not_finished():
    outputs = run(
        unadvised(style="Russian Imperial Stout", og_plato=25), samples(340, lines((10, 25), (130, 11.7)), 18)
    )
    assert "stuck" in kinds(outputs) and "finished" not in kinds(outputs)


def test_a_mead_that_stays_just_above_its_range_is_asked_about():
    curve = lines((20, 26), (144, 14), (240, 8), (408, 3.5), (576, 2.62))
    stream = samples(1200, curve, 19, every_h=168, step=0.01)
    assert "stuck" in kinds(run(unadvised(style="Mead", og_plato=26), stream))


def test_the_forecast_follows_a_beer_down_again_after_late_sugar():
    curve = lines((10, 12), (110, 2.6), (192, 2.6), (193, 4.5), (260, 2.2))
    sugar = Addition(tank_id=TANK, time=at(192), kind="sugar", extract_kg=20)
    outputs = run(unadvised(style="Pale Ale", og_plato=12, volume_l=1000), in_order(samples(220, curve, 20), [sugar]))
    forecast = only("forecast", outputs)[-1]
    assert forecast.final_plato.median < curve(217) and forecast.finish_hours.median > 192


def test_a_fruit_wine_is_a_wine():
    assert style_of("Sour Cherry Wine").product == "wine"


def test_an_alcohol_free_beer_that_has_barely_begun_is_not_finished():
    stream = samples(220, lines((24, 5.5), (100, 5.1)), 18)
    assert "finished" not in kinds(run(unadvised(style="Alcohol-free IPA", og_plato=5.5), stream))


def with_three_earlier(curve, until_h=260):
    """A cellar that has ended three batches of one brand, and the facts of the fourth."""
    cellar = Cellar()
    for number in range(3):
        pitch = started(400 * number, batch_id=f"B{number}", brand="House", style="Amber ale", og_plato=12)
        end = BatchEnded(tank_id=TANK, time=at(400 * number + until_h + 1))
        cellar.process([pitch, *samples(until_h, curve, pitched_h=400 * number), end, tick(400 * number + 300)])
    return cellar, started(1200, brand="House", style="Amber ale", og_plato=12)


@pytest.mark.parametrize(("end_plato", "warned"), [(0.4, ["off_reference"]), (2.6, [])])
def test_a_beer_that_creeps_on_past_its_brands_end_is_questioned_and_not_finished(end_plato, warned):
    cellar, pitch = with_three_earlier(lines((10, 12), (100, 2.6)))
    creeping = lines((10, 12), (100, 2.6), (600, 2.6), (900, end_plato))  # The band covers only the first three weeks.
    outputs = cellar.process([tick(1700), pitch, *samples(880, creeping, pitched_h=1200, step=0.01)])
    assert warnings(outputs) == warned
    assert bool(alerts(outputs, "finished", "cleared")) == bool(warned)


def test_a_brand_that_always_starts_slowly_is_given_longer():
    slow = lines((100, 12), (190, 2.6))
    cellar, pitch = with_three_earlier(slow, until_h=290)
    assert warnings(cellar.process([pitch, *samples(290, slow, pitched_h=1200)])) == []
    cellar, pitch = with_three_earlier(slow, until_h=290)
    assert "late_start" in kinds(cellar.process([pitch, *samples(240, lines((0, 12)), pitched_h=1200)]))


@pytest.mark.parametrize(("style", "finished_h"), [("Stout", 145), ("NEIPA", 169), ("Helles", 169)])
def test_a_hoppy_or_cold_beer_must_hold_for_three_days(style, finished_h):
    outputs = run(unadvised(style=style, og_plato=12), samples(220, lines((10, 12), (97, 2.4))))
    assert [round(one.hours) for one in alerts(outputs, "finished")] == [finished_h]


@pytest.mark.parametrize(
    ("silent_h", "setpoint_c", "severity"), [(40, None, "warning"), (110, None, "info"), (110, 20, "warning")]
)
def test_silence_is_a_warning_while_a_batch_ferments_or_a_plant_holds_it(silent_h, setpoint_c, severity):
    outputs = run(unadvised(og_plato=12), readings(silent_h, setpoint_c=setpoint_c), [tick(silent_h + 5)])
    assert [one.severity for one in alerts(outputs, "sensor_silent")] == [severity]


def test_a_float_that_takes_hours_to_find_its_level_is_not_at_fault():
    settling = lines((0, 16), (5, 15), (8, 12), (20, 11.8))
    assert warnings(run(unadvised(og_plato=12), readings(20, settling))) == []
    assert warnings(run(unadvised(og_plato=12), readings(20, 15.5))) == ["sensor_fault"]


def test_a_float_that_foam_throws_about_for_an_hour_is_not_taken_for_two():
    def thrown(hours):
        return 12 + 5 * (round(6 * hours) % 2) * (20 < hours < 21.2)

    assert warnings(run(unadvised(og_plato=12), readings(30, thrown, every_h=1 / 6))) == []


@pytest.mark.parametrize(
    ("og_plato", "stops_plato", "facts"),
    [
        (24, 2, {}),
        (24, 0.8, {"brand": "Estate Tannat"}),
        (24, 0, {"recipe": load_recipe("red-wine")}),
        (18, 4, {"recipe": load_recipe("white-wine")}),
    ],
)
def test_a_must_that_stops_sweet_is_stuck_though_nobody_called_it_a_wine(og_plato, stops_plato, facts):
    stream = samples(500, lines((10, og_plato), (150, stops_plato)), 20)
    raised = kinds(run(unadvised(og_plato=og_plato, **facts), stream))
    assert "stuck" in raised and "finished" not in raised


def test_a_strong_batch_of_no_stated_product_that_ends_dry_is_tested_for_sugar_and_not_diacetyl():
    [finished] = alerts(run(unadvised(og_plato=24), samples(400, lines((10, 24), (150, -1.5)), 24)), "finished")
    assert "residual sugar" in finished.advice and "diacetyl" not in finished.advice


def test_a_style_outranks_the_product_of_a_borrowed_recipe():
    facts = {"style": "Kölsch", "og_plato": 12, "recipe": load_recipe("white-wine")}
    assert "finished" in kinds(run(unadvised(**facts), samples(400, lines((10, 12), (120, 2.4)), 15)))


def test_bourbon_is_a_wash_unless_it_flavours_a_beer():
    assert [style_of(name).product for name in ("Bourbon", "Bourbon Stout", "Bourbon County")] == ["wash", "beer", None]


@pytest.mark.parametrize(("later_plato", "stands"), [(2.5, True), (2.3, False)])
def test_a_sample_that_has_fallen_by_more_than_its_error_takes_a_finish_back(later_plato, stands):
    curve = lines((10, 12.4), (97, 2.7), (217, 2.7), (241, later_plato))
    outputs = run(unadvised(style="Pale Ale", og_plato=12.4), samples(242, curve, 19))
    changes = [alert.state for alert in alerts(outputs, "finished", state=None)]
    assert changes == (["raised"] if stands else ["raised", "cleared"])


@pytest.mark.parametrize(
    ("name", "recipe", "product", "ends_dry"),
    [
        ("Chardonnay wild ferment", None, "wine", True),
        ("Cider, wild yeast", None, "wine", True),
        ("Mixed reds", "red-wine", "wine", True),
        ("Port Phillip Pinot Noir", None, "wine", True),
        ("Zinfandel Port Lot 3", None, "wine", False),
        ("Port 2024", None, "wine", False),
        ("Chardonnay Wild Ale", None, "beer", False),
        ("American Wild", None, "beer", False),
    ],
)
def test_a_word_that_fits_any_drink_does_not_decide_the_product(name, recipe, product, ends_dry):
    style = batch_style(started(style=name, recipe=recipe and load_recipe(recipe)))
    assert (style.product, style.ends_dry) == (product, ends_dry)


@pytest.mark.parametrize(
    ("probe_c", "sample_c", "warns"), [(19, 33, True), (19, 9, True), (19, 21, False), (8, 19, False)]
)
def test_a_thermometer_that_no_standing_jar_explains_puts_the_probe_in_doubt(probe_c, sample_c, warns):
    taken = [Sample(tank_id=TANK, time=at(hours), temp_c=temp_c) for hours, temp_c in ((10, sample_c), (14, probe_c))]
    outputs = run(unadvised(), in_order(readings(16, temp_c=probe_c), taken))
    assert [one.state for one in alerts(outputs, "sensor_fault", None)] == (["raised", "cleared"] if warns else [])


def test_a_thermometer_and_a_float_that_began_off_do_not_hide_each_other():
    hot = [Sample(tank_id=TANK, time=at(20), temp_c=35)]
    outputs = run(unadvised(og_plato=15), in_order(readings(72), hot))
    assert ["probe" in one.message for one in alerts(outputs, "sensor_fault")] == [False, True, False]


@pytest.mark.parametrize("other_probe_c", [20, 25])
def test_a_sample_far_from_the_float_takes_its_finish_back(other_probe_c):
    probe = readings(210, None, other_probe_c, from_h=180, sensor_id="probe")
    stream = in_order(two_hourly(210), probe, [Sample(tank_id=TANK, time=at(200), plato=7)])
    outputs = run(unadvised(style="Pale Ale", og_plato=12), stream)
    assert [one.state for one in alerts(outputs, "finished", None)] == ["raised", "cleared"]


def test_a_float_that_holds_is_no_finish_while_the_samples_fall():
    taken = [Sample(tank_id=TANK, time=at(hours), plato=plato) for hours, plato in ((100, 3.3), (124, 2.9), (148, 2.4))]
    stream = in_order(readings(170, lambda hours: max(s_curve()(hours), 4)), taken)
    assert alerts(run(unadvised(style="Pale Ale", og_plato=12), stream), "finished", None)[-1].state == "cleared"


def test_a_logged_crash_is_no_finish_though_no_temperature_shows_it():
    crash = Note(tank_id=TANK, time=at(75), note="crash", operation="crash")
    stream = in_order(samples(220, lines((1, 12), (25, 10), (73, 4.2), (97, 4.1))), [crash])
    assert "finished" not in kinds(run(unadvised(style="Pale Ale", og_plato=12), stream))


@pytest.mark.parametrize(
    ("style", "temp_c", "kind"), [("Merlot", 9, "temperature_low"), ("Gose", 38, "temperature_high")]
)
def test_a_batch_whose_pitch_rate_is_stated_has_its_yeast_and_is_not_soaking(style, temp_c, kind):
    stream = samples(125, lambda hours: 20, temp_c)
    assert not warnings(run(unadvised(style=style, og_plato=20), stream))
    assert warnings(run(unadvised(style=style, og_plato=20, pitch_rate=0.75), stream)) == [kind, "late_start"]


def test_a_finished_beer_that_is_still_in_its_tank_at_its_booking_is_reported():
    booked = TankBooked(tank_id=TANK, time=at(0.5), booking_id="next", needed_at=at(260))
    outputs = run([started(style="Pale Ale", og_plato=12), booked], samples(290, s_curve(), 19))
    assert alerts(outputs, "finished")[0].hours < 256 < alerts(outputs, "deadline_at_risk")[0].hours


def test_a_soak_that_a_person_declares_counts_though_the_pitch_rate_is_stated():
    notes = [
        Note(tank_id=TANK, time=at(hours), note="Stage", stage=stage)
        for hours, stage in ((0.5, "soaking"), (146, "lag"))
    ]
    stream = in_order(samples(170, lambda hours: 24, lines((125, 9), (140, 24))), notes)
    assert not warnings(run(unadvised(style="Merlot", og_plato=24, pitch_rate=0.75), stream))
