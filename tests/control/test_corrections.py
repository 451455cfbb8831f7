"""What a person entered can be amended or withdrawn, and both the entry and its correction take effect at once."""

import pytest

from fermtwin.control import Cellar
from fermtwin.twin import (
    Addition,
    Amendment,
    BatchEnded,
    CrashApproval,
    ModeSet,
    Note,
    Reading,
    ReadingStruck,
    Sample,
    Transfer,
    Withdrawal,
)
from fermtwin.twin.formats.recipe_file import load_recipe
from helpers import TANK, alerts, at, lines, only, readings, s_curve, started, tick, unadvised


def sample(hours, plato, event_id=None, **fields):
    return Sample(tank_id=TANK, time=at(hours), plato=plato, event_id=event_id, **fields)


def amend(hours, entry_id, **changes):
    return Amendment(tank_id=TANK, time=at(hours), entry_id=entry_id, changes=changes, by="cellar")


def withdraw(hours, entry_id):
    return Withdrawal(tank_id=TANK, time=at(hours), entry_id=entry_id, by="cellar")


def ipa(*more, **facts):
    """A 15 °P IPA with three samples, at hour 96 and then after some more events, with what those gave."""
    cellar = Cellar()
    facts = {"og_plato": 15, "volume_l": 1000, "event_id": "pitch"} | facts
    cellar.process([tick(96.2), *unadvised(**facts), sample(24, 13.1, "a"), sample(48, 9.4, "b"), sample(72, 6.3, "c")])
    return cellar, cellar.process(more)


def said(cellar):
    standing = {notice.alert.kind for notice in cellar.status(TANK).notices if notice.stands}
    return cellar.tank(TANK).batch.forecast.model_dump(exclude={"id"}), standing


def refusals(outputs):
    return [rejected.reason for rejected in only("rejected", outputs)]


def test_a_sample_gets_its_one_forecast_at_once():
    cellar, outputs = ipa(sample(96.1, 4.5))
    [forecast] = only("forecast", outputs)
    assert forecast.hours == 96.5 and forecast.abv_percent == pytest.approx(5.8, abs=0.1) and forecast.outlook
    saved = cellar.checkpoint()
    assert not only("forecast", cellar.process([tick(96.6), tick(98)]))
    assert Cellar.restore(saved | cellar.checkpoint()).snapshot() == cellar.snapshot()


@pytest.mark.parametrize(
    "put_right",
    [
        [ReadingStruck(tank_id=TANK, time=at(96.2), reading_time=at(96.1)), sample(96.1, 4.5)],
        [ReadingStruck(tank_id=TANK, time=at(96.3), reading_time=at(96.1)), sample(96.1, 4.5), tick(96.3)],
        [withdraw(96.2, "slip"), sample(96.1, 4.5)],
        [amend(96.2, "slip", plato=4.5)],
    ],
    ids=["struck", "struck by a fast clock", "withdrawn", "amended"],
)
def test_a_slip_that_is_put_right_leaves_no_trace_in_the_forecast(put_right):
    cellar, outputs = ipa(sample(96.1, 1.5, "slip"), *put_right)
    assert said(cellar) == said(ipa(sample(96.1, 4.5))[0])
    forecasts = only("forecast", outputs)
    assert forecasts[0].abv_percent > 7 and forecasts[-1].abv_percent < 6
    assert len({forecast.id for forecast in forecasts}) == len(forecasts)


def test_the_record_shows_who_changed_what():
    cellar, _ = ipa(amend(96.1, "c", plato=6.1, note="misread"), withdraw(96.2, "c"), amend(96.2, "c"))
    entry = Cellar.restore(cellar.snapshot()).tank(TANK).batch.record.entries["c"]
    assert [(one.action, one.by) for one in entry.revisions] == [
        (action, "cellar") for action in ("amended", "withdrawn", "restored")
    ]
    assert entry.revisions[0].changes == {"plato": (6.3, 6.1), "note": (None, "misread")} and not entry.is_withdrawn


@pytest.mark.parametrize(
    ("correction", "reason"),
    [
        (amend(96.1, "c", plato=99), "plato"),
        (amend(96.1, "c", platto=5), "platto: unknown field"),
        (amend(96.1, "c", plato=None), "needs a value"),
        (amend(96.1, "c", tank_id="FV2"), "cannot be amended"),
        (amend(96.1, "c", time=at(-1).isoformat()), "before the pitch"),
        (amend(96.1, "c", time=at(120).isoformat()), "in the future"),
        (withdraw(96.1, "d"), "no batch in this tank has an entry"),
    ],
)
def test_a_correction_that_cannot_be_made_says_why_and_changes_nothing(correction, reason):
    cellar, outputs = ipa(correction)
    assert reason in refusals(outputs)[0]
    assert cellar.tank(TANK).batch.record.entries == ipa()[0].tank(TANK).batch.record.entries


def test_a_corrected_reading_is_not_taken_for_a_jump_from_the_struck_one():
    def rows(*gravities, from_day=0):
        return [Reading(tank_id=TANK, time=at(24 * day), plato=plato) for day, plato in enumerate(gravities, from_day)]

    cellar = Cellar()
    strike = ReadingStruck(tank_id=TANK, time=at(72), reading_time=at(72))
    cellar.process([*unadvised(), *rows(16, 13, 9.5, 17.1), strike, *rows(7.1, 5.8, from_day=3)])
    assert cellar.tank(TANK).batch.series().values(0, 200).tolist() == [16, 13, 9.5, 7.1, 5.8]


def test_an_addition_of_400_kg_for_40_can_be_amended():
    def sugar(extract_kg):
        return Addition(tank_id=TANK, time=at(30), kind="sugar", extract_kg=extract_kg, event_id="sugar")

    cellar, outputs = ipa(sugar(400), amend(96.1, "sugar", extract_kg=40))
    assert said(cellar) == said(ipa(sugar(40))[0])
    wrong, right = only("forecast", outputs)
    assert wrong.abv_percent > right.abv_percent + 5


def test_a_dry_hop_widens_the_forecast_at_once_and_a_note_changes_nothing():
    cellar, outputs = ipa(Note(tank_id=TANK, time=at(90), note="Smells of\npeach"))
    before = cellar.tank(TANK).batch.forecast
    [hopped] = only("forecast", cellar.process([Addition(tank_id=TANK, time=at(96), kind="dry_hop", event_id="hop")]))
    assert outputs == [] and hopped.final_plato.low < before.final_plato.low - 1
    [undone] = only("forecast", cellar.process([withdraw(96.1, "hop")]))
    assert undone.final_plato == before.final_plato


@pytest.mark.parametrize("wrong_h", [60, 60.2, -720])
@pytest.mark.parametrize("by_start", [True, False])
def test_a_wrong_pitch_date_loses_nothing(wrong_h, by_start):
    def repitch(hours):
        if by_start:
            return started(hours, og_plato=15, volume_l=1000)
        return amend(96.1, "pitch", time=at(hours).isoformat())

    probe = [*readings(96, None, every_h=4), tick(96.2)]
    cellar, _ = ipa(*probe, repitch(wrong_h), repitch(0), tick(96.2))
    clean, _ = ipa(*probe)
    for one in (cellar, clean):
        one.process([sample(96.1, 4.5)])
    assert said(cellar) == said(clean) and cellar.status(TANK).batch.pitched == at(0)


@pytest.mark.parametrize("undoing", [withdraw(96.1, "end"), started(og_plato=15, volume_l=1000)])
def test_a_batch_that_was_ended_by_mistake_comes_back_with_what_was_read_meanwhile(undoing):
    floating = readings(96, 5.0, from_h=80, every_h=1)
    cellar, outputs = ipa(BatchEnded(tank_id=TANK, time=at(79), event_id="end"), *floating)
    assert cellar.status(TANK).batch is None and "has ended" in refusals(outputs)[0]
    cellar = Cellar.restore(cellar.snapshot())
    cellar.process([undoing])
    assert cellar.tank(TANK).batch.series().grid.tobytes() == ipa(*floating)[0].tank(TANK).batch.series().grid.tobytes()


def test_a_start_in_the_wrong_tank_is_withdrawn_and_the_batch_that_it_replaced_comes_back():
    cellar, _ = ipa(started(90, batch_id="B2", event_id="wrong"), sample(95, 4.5), withdraw(96.1, "wrong"))
    assert said(cellar) == said(ipa(sample(95, 4.5))[0])


def test_an_end_is_not_withdrawn_from_under_the_next_batch():
    end = BatchEnded(tank_id=TANK, time=at(80), event_id="end")
    cellar, outputs = ipa(end, started(90, batch_id="B2"), withdraw(96.1, "end"))
    assert "B2 is still running" in refusals(outputs)[0]
    assert [record.is_running for record in cellar.tank(TANK).occupancy.records()] == [True, False]


def test_late_entries_go_to_the_batch_that_the_tank_held_at_their_time():
    late_end = BatchEnded(tank_id=TANK, time=at(80))
    cellar, outputs = ipa(sample(91, 12.0), late_end, started(90, batch_id="B2"), sample(78, 5.9))
    gravities = [
        [event.plato for event in record.events() if event.type == "sample"]
        for record in cellar.tank(TANK).occupancy.records()
    ]
    assert gravities == [[12.0], [13.1, 9.4, 6.3, 5.9]] and not refusals(outputs)


def test_a_wine_may_rest_for_months_and_its_first_days_can_still_be_corrected():
    def wine(first_plato, *more):
        cellar = Cellar()
        samples = [sample(0, first_plato, "first"), sample(72, 9), sample(200, -1.0), sample(3_000, -1.2)]
        outputs = cellar.process([tick(3_001), *unadvised(product="wine"), *samples, *more])
        assert not refusals(outputs)
        return cellar

    corrected = wine(12.0, amend(3_001, "first", plato=22.0))
    assert said(corrected) == said(wine(22.0)) and said(corrected)[0]["abv_percent"] == pytest.approx(13, abs=0.6)


def test_todays_reading_is_taken_in_a_lager_that_was_last_measured_32_days_ago():
    rows = [Reading(tank_id=TANK, time=at(hours), plato=plato) for hours, plato in ((0, 12), (200, 2.9), (968, 2.7))]
    outputs = Cellar().process([tick(969), *unadvised(), *rows, tick(969.1)])
    assert not refusals(outputs) and only("forecast", outputs)[-1].hours == 968


def after_an_end(plato, until_h):
    cellar = Cellar()
    cellar.process([*unadvised(og_plato=12), *readings(4, 2.5), BatchEnded(tank_id=TANK, time=at(4))])
    cellar.process(readings(until_h, plato, None, from_h=5, every_h=1))
    return cellar.status(TANK).batch


def test_a_float_that_lies_in_an_emptied_tank_starts_no_batch_but_a_heavy_wort_does_once_it_ferments():
    assert after_an_end(28.0, 60) is None
    assert after_an_end(lines((20, 28), (40, 25)), 40).pitched == at(5)
    assert after_an_end(lambda hours: 28 if hours < 20 else 12, 22).pitched == at(20)


def test_an_end_that_is_entered_late_keeps_the_sanitiser_out_of_the_record():
    cellar = Cellar()
    stream = readings(60, lambda hours: 2.5 if hours <= 40 else 0.0, every_h=2)
    cellar.process([*unadvised(), *stream, BatchEnded(tank_id=TANK, time=at(41))])
    [record] = cellar.tank(TANK).occupancy.records()
    assert record.history.last_h() == 40


STEPS = [
    {"kind": "hold", "temp_c": 20, "attenuation_percent": 70, "timeout_hours": 200},
    {"kind": "crash", "temp_c": 2},
]


def commanded(steps, correction):
    """Return the step in force and the alerts, after a slip ends the first step of a commanded batch."""
    cellar, recipe = Cellar(), {"temp_c": 20, "min_c": 18, "max_c": 23, "steps": steps}
    cellar.process([started(og_plato=12, recipe=recipe), sample(0, 12), *readings(29, None, from_h=28, setpoint_c=20)])
    cellar.process([ModeSet(tank_id=TANK, time=at(29), mode="automatic"), sample(29, 2.1, "slip")])
    if steps[-1]["kind"] == "crash":
        cellar.process([CrashApproval(tank_id=TANK, time=at(29), waive_diacetyl=True)])
    cellar.process([*readings(30, None, from_h=29.5, setpoint_c=20), tick(30)])
    progress = cellar.tank(TANK).supervisor.recipe_progress
    assert len(progress.began_h) == 2
    outputs = cellar.process([correction])
    return len(progress.began_h), [alert.kind for alert in alerts(outputs)], cellar.status(TANK).batch.commanding


@pytest.mark.parametrize(
    ("next_step", "correction", "expected"),
    [
        ({"kind": "rest", "temp_c": 22}, amend(30, "slip", plato=9.1), (1, [], True)),
        ({"kind": "rest", "temp_c": 22}, amend(30, "slip", plato=2.4), (2, [], True)),
        (STEPS[1], withdraw(30, "slip"), (1, ["control_fault"], False)),
        (STEPS[1], amend(30, "slip", plato=2.4), (2, [], True)),
    ],
)
def test_a_step_that_a_slip_began_is_taken_back_with_the_slip(next_step, correction, expected):
    assert commanded([STEPS[0], next_step], correction) == expected


def test_a_correction_to_the_first_week_of_a_long_batch_is_judged_as_if_it_had_been_right():
    stuck = s_curve(12, 6, 30, 0.15)

    def lager(og_plato, *more):
        cellar = Cellar()
        cellar.process([*unadvised(og_plato=og_plato, event_id="pitch"), *readings(260, stuck, every_h=4), *more])
        return cellar

    standing = [said(cellar)[1] for cellar in (lager(12), lager(24), lager(24, amend(260, "pitch", og_plato=12)))]
    assert standing[0] == standing[2] == {"stuck"} != standing[1]


def test_a_clock_that_is_set_back_cuts_the_record_even_where_only_records_are_kept():
    cellar = Cellar()
    cellar.keep_only_records()
    cellar.process([tick(0), started(), *readings(1), tick(120), *readings(120, from_h=120)])
    [record] = cellar.process_with_results([tick(2, accepted=True)]).records.values()
    assert record.history.last_h() == 1


@pytest.mark.parametrize(
    ("between", "tank_id"),
    [
        (Transfer(tank_id=TANK, time=at(30), to_tank_id="BT1"), "BT1"),
        (Transfer(tank_id=TANK, time=at(30), to_tank_id="BT1", volume_l=10), "BT1"),
        (amend(30, "pitch", batch_id="Renamed"), TANK),
        (amend(30, "pitch", time=at(-2).isoformat()), TANK),
    ],
    ids=["moved", "split", "renamed", "redated"],
)
def test_a_step_is_taken_back_whatever_has_become_of_the_batch_since_the_slip(between, tank_id):
    cellar, recipe = (
        Cellar(),
        {"temp_c": 20, "min_c": 18, "max_c": 23, "steps": [STEPS[0], {"kind": "rest", "temp_c": 22}]},
    )
    cellar.process([*unadvised(og_plato=12, recipe=recipe, event_id="pitch"), sample(29, 2.1, "slip"), between])
    assert len(cellar.tank(tank_id).supervisor.recipe_progress.began_h) == 2
    cellar.process([amend(30, "slip", plato=9.1)])
    assert len(cellar.tank(tank_id).supervisor.recipe_progress.began_h) == 1


def test_steps_that_only_a_wrong_pitch_date_had_brought_on_come_due_afresh():
    steps = [{"kind": "hold", "temp_c": 12, "hours": 120}, {"kind": "rest", "temp_c": 18}]
    facts = {"recipe": {"temp_c": 12, "min_c": 10, "max_c": 19, "steps": steps}}
    cellar = Cellar()
    cellar.process([started(-168, **facts), ModeSet(tank_id=TANK, time=at(0), mode="off"), tick(1)])
    assert cellar.tank(TANK).supervisor.recipe_progress.began_h == [0, 120]
    cellar.process([started(0, **facts), tick(2)])
    assert cellar.tank(TANK).supervisor.recipe_progress.began_h == [0] and cellar.status(TANK).batch.mode == "off"


@pytest.mark.parametrize("first", [sample(1, 12.0), Reading(tank_id=TANK, time=at(1), plato=12.0)])
def test_a_refractometers_sample_counts_once_the_first_gravity_has_come(first):
    def gravity(*events):
        cellar = Cellar()
        cellar.process([*unadvised(), *events])
        return cellar.status(TANK).batch.levels["plato"].value

    brix = sample(72, 7.5, method="refractometer")
    assert gravity(brix, first) == gravity(first, brix) < 6


def test_an_earlier_brew_of_the_same_name_does_not_overwrite_an_ended_one():
    cellar, _ = ipa(BatchEnded(tank_id=TANK, time=at(80)), started(-1_000), BatchEnded(tank_id=TANK, time=at(-800)))
    assert [record.started.time for record in cellar.tank(TANK).occupancy.records()] == [at(-1_000), at(0)]


def test_a_step_that_time_brought_on_after_a_slip_is_taken_back_with_the_slip():
    steps = [STEPS[0], {"kind": "ramp", "temp_c": 22, "hours": 2}, {"kind": "hold", "temp_c": 22}]
    cellar, recipe = Cellar(), {"temp_c": 20, "min_c": 18, "max_c": 23, "steps": steps}
    cellar.process([*unadvised(og_plato=12, recipe=recipe), sample(29, 2.1, "slip"), tick(30), tick(34)])
    progress = cellar.tank(TANK).supervisor.recipe_progress
    assert len(progress.began_h) == 3
    cellar.process([amend(34, "slip", plato=9.1)])
    assert len(progress.began_h) == 1


@pytest.mark.parametrize(("next_plato", "moves_on"), [(9.2, False), (1.0, True)])
def test_a_fall_that_no_ferment_explains_moves_the_recipe_on_only_once_the_next_sample_agrees(next_plato, moves_on):
    cellar = Cellar()
    pitch = started(style="Lager", og_plato=12, recipe=load_recipe("lager"))
    cellar.process([tick(48.1), pitch, sample(26, 11.4, temp_c=11), sample(48, 1.042, temp_c=11), tick(50)])
    progress = cellar.tank(TANK).supervisor.recipe_progress
    assert len(progress.began_h) == 1  # That was 1.042 SG, sent as °P.
    cellar.process([tick(72.1), sample(72, next_plato, temp_c=11), tick(74)])
    assert (len(progress.began_h) > 1) == moves_on


def test_a_fast_ferment_moves_its_recipe_on_at_its_first_low_sample():
    cellar = Cellar()
    pitch = started(style="Pale Ale", og_plato=12, recipe=load_recipe("ale"))
    cellar.process([tick(48.1), pitch, sample(24, 11, temp_c=19), sample(48, 4, temp_c=19), tick(50)])
    assert len(cellar.tank(TANK).supervisor.recipe_progress.began_h) == 2
