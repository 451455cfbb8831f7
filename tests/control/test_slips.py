"""One wrong gravity, or a weekend with none, must not leave a commanded tank at the wrong temperature."""

import numpy as np
import pytest

from fermtwin.control import Cellar
from fermtwin.control.supervision.recipe_progress import RecipeProgress
from fermtwin.twin import Addition, Amendment, Approval, CrashApproval, ModeSet, Note, Reading, Sample
from fermtwin.twin.formats.recipe_file import load_recipe
from fermtwin.twin.schema.events import Allocation
from helpers import TANK, alerts, at, in_order, lines, only, readings, started, tick, unadvised

LAGER = lines((0, 12), (24, 11.6), (72, 10.2), (240, 2.4))


def sample(hours, plato):
    return Sample(tank_id=TANK, time=at(hours), plato=plato, temp_c=11)


def steps_begun(until_h, *streams):
    cellar = Cellar()
    pitch = unadvised(style="Pils", og_plato=12, volume_l=1000, recipe=load_recipe("lager"))
    cellar.process([*pitch, *in_order(*streams, [tick(hours) for hours in range(until_h + 1)])])
    return len(cellar.tank(TANK).supervisor.recipe_progress.began_h)


def daily(*gravities):
    return [sample(24 * day, plato) for day, plato in enumerate(gravities, 1)]


@pytest.mark.parametrize("mistyped_plato", [1.0, 6.2])
def test_a_retest_beside_a_mistyped_sample_leaves_no_step_begun(mistyped_plato):
    assert steps_begun(80, daily(11.6, 11, mistyped_plato), [sample(73, 10.1)]) == 1


def test_a_step_that_the_earlier_samples_led_up_to_stands_against_one_that_is_too_high():
    assert steps_begun(125, daily(11.2, 9.6, 7.8, 6.2, 8.4)) == 2


def test_a_step_is_taken_back_if_the_next_sample_contradicts_the_one_that_began_it():
    assert steps_begun(80, daily(11.6, 11, 6.2)) == 2
    assert steps_begun(100, daily(11.6, 11, 6.2, 8.9)) == 1


def test_a_step_stands_once_a_later_sample_has_agreed():
    assert steps_begun(125, daily(11.6, 9, 6.2, 5.4, 8.0)) == 2


def test_a_step_stands_when_logged_sugar_has_raised_the_gravity():
    sugar = Addition(tank_id=TANK, time=at(80), kind="sugar", extract_kg=40)
    assert steps_begun(100, daily(11.6, 9, 6.2, 9.3), [sugar]) == 2


def test_steps_that_a_floats_glitch_began_are_taken_back_when_it_is_over():
    stream = readings(74, lambda hours: 3 if 60 < hours <= 65 else LAGER(hours), 11)
    assert steps_begun(65, [one for one in stream if one.time <= at(65)]) > 1
    assert steps_begun(74, stream) == 1


def commanded(until_h, gravities, recipe, events=(), off_c=lambda hours: 0, cellar=None):
    """Run a tank in automatic, with samples by hour and a plant that is at each command by the next quarter hour."""
    cellar, setpoint_c = cellar or Cellar(), 19
    outputs = cellar.process([started(style="Pale Ale", og_plato=12, recipe=recipe)])
    due = [*events, ModeSet(tank_id=TANK, time=at(0.5), mode="automatic")]
    due += [Sample(tank_id=TANK, time=at(hours), plato=plato) for hours, plato in gravities.items()]
    for hours in np.arange(0.25, until_h, 0.25):
        report = Reading(tank_id=TANK, time=at(hours), temp_c=setpoint_c + off_c(hours), setpoint_c=setpoint_c)
        given = cellar.process([report, *(one for one in due if one.time == at(hours)), tick(hours)])
        setpoint_c = next((one.setpoint_c for one in only("setpoint", given)), setpoint_c)
        outputs += given
    return outputs


def ale(*steps):
    return {"temp_c": 19, "min_c": 17, "max_c": 23, "steps": list(steps)}


CRASH = {"kind": "crash", "temp_c": 2}


@pytest.mark.parametrize(("next_plato", "crashes"), [(4.6, False), (3.3, True)])
def test_the_sample_that_ends_a_stall_starts_no_crash_until_the_next_agrees(next_plato, crashes):
    gravities = {0.25: 12, 24: 8, 48: 4.9} | dict.fromkeys(range(72, 217, 24), 4.6) | {240: 3.6, 264: next_plato}
    approval = CrashApproval(tank_id=TANK, time=at(220), waive_diacetyl=True)
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 230}, CRASH)
    outputs = commanded(272, gravities, recipe, [approval])
    assert alerts(outputs, "stuck")[0].hours < 220
    assert min(one.setpoint_c for one in only("setpoint", outputs) if one.hours < 264) >= 19
    assert (only("setpoint", outputs)[-1].setpoint_c < 19) == crashes


def test_a_weekend_with_no_sample_follows_the_recipe_and_a_longer_gap_asks_for_one():
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 80}, {"kind": "hold", "temp_c": 21})
    outputs = commanded(125, {0.25: 12, 24: 10}, recipe)
    [fault] = alerts(outputs, "control_fault")
    assert 120 <= fault.hours <= 122 and "No gravity" in fault.message
    assert only("setpoint", outputs)[-1].setpoint_c == 21


def test_a_crash_needs_no_more_samples():
    approval = CrashApproval(tank_id=TANK, time=at(50), waive_diacetyl=True)
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 49}, CRASH)
    outputs = commanded(160, {0.25: 12, 24: 6, 48: 2.6}, recipe, [approval])
    assert not alerts(outputs, "control_fault") and only("setpoint", outputs)[-1].setpoint_c == 2


def test_a_tank_that_is_too_warm_is_not_warmed_by_its_recipe_while_a_sample_is_lacking():
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 90}, {"kind": "hold", "temp_c": 22})
    outputs = commanded(100, {0.25: 12, 24: 10}, recipe, off_c=lambda hours: 6 * (hours > 80))
    assert max(one.setpoint_c for one in only("setpoint", outputs) if one.hours > 80) == 19
    assert alerts(outputs, "control_fault")


def test_a_crash_keeps_to_its_chillers_plan_while_a_sample_is_lacking():
    cellar = Cellar()
    approval = CrashApproval(tank_id=TANK, time=at(50), waive_diacetyl=True)
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 49}, CRASH | {"max_ramp_c_per_h": 0.2})
    last = only("setpoint", commanded(105, {0.25: 12, 24: 6, 48: 2.6}, recipe, [approval], cellar=cellar))[-1]
    tank, held_c = cellar.tank(TANK), last.setpoint_c
    basis, plan = tank.supervisor.allocation_basis(tank.batch), [{"hours": 104, "setpoint_c": held_c}]
    allocation = Allocation(tank_id=TANK, time=at(104.75), until=at(108), basis=basis, plan=plan, chiller_id="C")
    reports = readings(107, None, held_c, from_h=105, every_h=0.25, setpoint_c=held_c)
    outputs = cellar.process([allocation, *in_order(reports, [tick(hours / 4) for hours in range(420, 429)])])
    assert only("setpoint", outputs)[-1].setpoint_c == pytest.approx(held_c, abs=0.01)


def test_a_stall_is_not_held_above_its_steps_limit():
    recipe = ale({"kind": "hold", "temp_c": 23, "hours": 200}, {"kind": "hold", "temp_c": 18, "max_c": 20})
    outputs = commanded(215, {0.25: 12, 24: 8} | dict.fromkeys(range(48, 215, 24), 6.5), recipe)
    assert alerts(outputs, "stuck")[0].hours < 200 and only("setpoint", outputs)[-1].setpoint_c == 20


def test_a_tank_that_is_armed_before_its_first_sample_follows_its_recipe():
    outputs = commanded(26, {24: 11}, ale({"kind": "hold", "temp_c": 20}))
    assert not alerts(outputs, "control_fault") and only("setpoint", outputs)[-1].setpoint_c == 20


def test_a_tank_that_a_person_calls_crashing_is_not_warmed_on():
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 30.5}, {"kind": "hold", "temp_c": 22})
    note = Note(tank_id=TANK, time=at(30), note="Stop it here", stage="crashing")
    outputs = commanded(34, {0.25: 12, 24: 10}, recipe, [note])
    [fault] = alerts(outputs, "control_fault")
    assert "crashing" in fault.message and only("setpoint", outputs)[-1].setpoint_c == pytest.approx(19, abs=0.3)


def test_an_approved_plan_keeps_to_the_limits_of_the_step_that_a_correction_goes_back_to():
    rise = {"kind": "hold", "temp_c": 19, "max_c": 20, "attenuation_percent": 45, "timeout_hours": 120}
    events = [
        ModeSet(tank_id=TANK, time=at(47), mode="approve"),
        Sample(tank_id=TANK, time=at(48), plato=6.4, event_id="slip"),
        Approval(tank_id=TANK, time=at(49), until=at(60), plan=[{"hours": 49, "setpoint_c": 22}]),
        Amendment(tank_id=TANK, time=at(50), entry_id="slip", changes={"plato": 8.4}),
    ]
    outputs = commanded(56, {0.25: 12, 24: 10}, ale(rise, {"kind": "hold", "temp_c": 22}), events)
    last = only("setpoint", outputs)[-1]
    assert last.hours > 55 and last.setpoint_c == 20


def test_a_cold_soak_does_not_use_up_the_first_step():
    cellar = Cellar()
    soak = [Sample(tank_id=TANK, time=at(hours), plato=24, temp_c=10) for hours in range(1, 170, 24)]
    yeast = Addition(tank_id=TANK, time=at(175), kind="yeast")
    pitch = started(style="Merlot", og_plato=24, recipe=load_recipe("red-wine"))
    cellar.process([pitch, *in_order(soak, [yeast], [tick(hours) for hours in range(0, 300, 2)])])
    assert len(cellar.tank(TANK).supervisor.recipe_progress.began_h) == 1
    assert cellar.tank(TANK).supervisor.recipe_progress.until(200).began_h == [169]  # for a part that is split off
    assert cellar.tank(TANK).supervisor.recipe_progress.counted_from(1, pitch.recipe).began_h == [168]
    cellar.process([tick(340)])
    assert len(cellar.tank(TANK).supervisor.recipe_progress.began_h) == 2


def test_a_first_ramp_that_began_after_a_soak_does_not_reach_back_into_it():
    recipe = started(recipe=ale({"kind": "ramp", "temp_c": 23, "hours": 24})).recipe
    assert [RecipeProgress([100]).target_c(recipe, hours) for hours in (50, 112)] == [19, 21]


@pytest.mark.parametrize(("logged_h", "approved_h"), [(50, 49), (53, 55)])
def test_logging_the_crash_that_the_recipe_is_about_to_make_does_not_stop_it(logged_h, approved_h):
    events = [
        Note(tank_id=TANK, time=at(logged_h), note="Crash", operation="crash"),
        CrashApproval(tank_id=TANK, time=at(approved_h), waive_diacetyl=True),
    ]
    recipe = ale({"kind": "hold", "temp_c": 19, "hours": 52}, CRASH)
    outputs = commanded(60, {0.25: 12, 24: 6, 48: 2.6, 52.5: 2.5}, recipe, events)
    assert not alerts(outputs, "control_fault") and only("setpoint", outputs)[-1].setpoint_c < 18


def test_a_stalled_batch_stays_warm_over_a_weekend():
    gravities = {0.25: 12, 24: 8} | dict.fromkeys(range(48, 145, 24), 6.5)
    outputs = commanded(215, gravities, ale({"kind": "hold", "temp_c": 19}))
    assert alerts(outputs, "stuck") and not alerts(outputs, "control_fault")
    assert only("setpoint", outputs)[-1].setpoint_c == 22
