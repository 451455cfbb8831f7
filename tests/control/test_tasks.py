"""A recipe's tasks: when they fall due, what does them, and how they are announced."""

import pytest
from pydantic import ValidationError

from fermtwin.control import Cellar
from fermtwin.twin import Recipe
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.schema.events import Acknowledgement, Addition, Amendment, Note, Sample, Transfer, Withdrawal
from fermtwin.twin.tasks.schedule import with_tasks
from helpers import ALE, TANK, alerts, at, lines, only, readings, tick, unadvised

CITRA = {"action": "dry_hop", "name": "Citra"}


def recipe(*tasks):
    return Recipe(temp_c=20, min_c=17, max_c=23, tasks=list(tasks))


def cellar_with(*tasks):
    cellar = Cellar()
    cellar.process(unadvised(og_plato=12, style="ale", recipe=recipe(*tasks)))
    return cellar


def entry(kind, hours, /, **fields):
    return kind(**{"tank_id": TANK, "time": at(hours)} | fields)


def sample(hours, **fields):
    return entry(Sample, hours, **{"plato": round(ALE(hours), 1), "temp_c": 20} | fields)


def hops(hours, name=None, **fields):
    return entry(Addition, hours, kind="dry_hop", name=name, **fields)


def states(cellar, tank_id=TANK):
    return [task.state for task in cellar.status(tank_id).batch.tasks]


def announced(outputs):
    return [(alert.state, alert.message.removeprefix("FV1: ")) for alert in alerts(outputs, "task_due", state=None)]


def test_a_gravity_is_foretold_with_an_interval_and_falls_due_once_it_is_measured():
    cellar = cellar_with({"action": "spund", "plato": 5}, CITRA | {"attenuation_percent": 70})
    spund, dry_hop = only("forecast", cellar.process([sample(20), sample(36)]))[-1].tasks
    assert 36 < spund.due_hours.low < spund.due_hours.median < spund.due_hours.high
    assert dict(spund.due_hours) == cellar.tank(TANK).batch.arrival(5)._asdict()
    assert dry_hop.due_hours.median > spund.due_hours.median
    assert cellar.status(TANK).batch.tasks[0].due.median == at(spund.due_hours.median)

    assert announced(cellar.process([sample(56)])) == [("raised", "It is time to spund.")]
    cellar.process([entry(Acknowledgement, 57, kind="task_due")])
    assert announced(cellar.process([sample(70)])) == [("raised", "It is time to spund and dry hop (Citra).")]

    outputs = cellar.process([entry(Note, 70.1, note="Set to 1 bar", operation="spund")])
    assert announced(outputs) == [] and [task.state for task in only("forecast", outputs)[-1].tasks] == ["done", "due"]
    [notice] = [one for one in cellar.status(TANK).notices if one.alert.kind == "task_due"]
    assert notice.alert.message == "FV1: It is time to dry hop (Citra)." and not notice.acknowledged


def test_a_mistyped_gravity_makes_a_task_due_only_until_it_is_corrected():
    mistaken, right = (cellar_with({"action": "spund", "plato": 8}) for _ in range(2))
    mistaken.process([sample(20), sample(36, plato=7.5, event_id="typo")])
    assert states(mistaken) == ["due"]
    outputs = mistaken.process([entry(Amendment, 37, entry_id="typo", changes={"plato": round(ALE(36), 1)})])
    right.process([sample(20), sample(36), tick(37)])
    assert [state for state, _ in announced(outputs)] == ["cleared"]
    assert mistaken.status(TANK).batch.tasks == right.status(TANK).batch.tasks


def test_a_floats_noise_about_the_level_announces_a_task_once():
    cellar = cellar_with({"action": "spund", "plato": 11})
    hovering = readings(22, plato=lines((0, 12), (8, 10.9), (16, 10.9), (17, 11.1)), every_h=1)
    assert [state for state, _ in announced(cellar.process(hovering))] == ["raised"]


def test_a_day_falls_due_with_no_measurements_and_a_withdrawn_entry_opens_it_again():
    cellar = cellar_with(CITRA | {"day": 1})
    assert announced(cellar.process([tick(23)])) == []
    cellar = Cellar.restore(cellar.snapshot())
    [alert] = alerts(cellar.process([tick(25), tick(26)]), "task_due")
    assert (alert.hours, alert.severity) == (24, "info")
    assert [state for state, _ in announced(cellar.process([hops(20, event_id="late")]))] == ["cleared"]
    assert cellar.status(TANK).batch.tasks[0].done == at(20)
    [again] = alerts(cellar.process([tick(27), entry(Withdrawal, 27, entry_id="late")]), "task_due")
    assert again.hours == 27 and again.id != alert.id and states(cellar) == ["due"]


@pytest.mark.parametrize(
    ("added", "done"),
    [
        ([(1, None)], [1, 2]),
        ([(1, "citra")], [1]),
        ([(1, "Mosaic"), (2, "Simcoe")], [1, 2]),
        ([(1, "Galaxy"), (2, "Nelson"), (3, "Strata")], [1, 2]),
        ([(1, None), (30, None)], [1, 2, 3]),
    ],
)
def test_the_hops_of_one_dry_hop_do_not_do_the_next(added, done):
    cellar = cellar_with(CITRA | {"day": 3}, CITRA | {"name": "Mosaic", "day": 3}, CITRA | {"day": 7})
    cellar.process([tick(31), *(hops(*one) for one in reversed(added))])
    assert [task.number for task in cellar.status(TANK).batch.tasks if task.state == "done"] == done


def test_only_a_passed_test_does_a_diacetyl_task():
    cellar = cellar_with({"action": "test_diacetyl", "day": 0})
    cellar.process([entry(Sample, 1, diacetyl_mg_l=0.3)])
    assert states(cellar) == ["due"]
    cellar.process([entry(Sample, 2, diacetyl_passed=True)])
    assert states(cellar) == ["done"]


def test_a_cold_tank_does_a_crash_but_chilling_the_wort_does_not():
    cellar = cellar_with({"action": "crash", "day": 1})
    cellar.process([entry(Sample, hours, temp_c=temp_c) for hours, temp_c in ((1, 18), (12, 8), (30, 8), (40, 14))])
    assert states(cellar) == ["due"]
    cellar.process([entry(Sample, 60, temp_c=2)])
    assert states(cellar) == ["done"]


def test_tasks_move_with_the_batch_and_nobody_is_told_twice():
    cellar = cellar_with(CITRA | {"day": 0}, {"action": "press", "plato": 11.8})
    cellar.process([hops(1), sample(12), tick(13), entry(Acknowledgement, 13, kind="task_due")])
    cellar.process([tick(14), entry(Transfer, 14, to_tank_id="FV2"), tick(15)])
    assert states(cellar, "FV2") == ["done", "due"]
    assert [(one.alert.kind, one.acknowledged) for one in cellar.status("FV2").notices] == [("task_due", True)]


def test_a_stage_is_foretold_by_the_finish_and_is_due_in_any_later_stage():
    cellar = cellar_with({"action": "test_diacetyl", "stage": "resting"})
    cellar.process([sample(20), sample(36)])
    batch = cellar.tank(TANK).batch

    def task_in(stage):
        staged = batch.forecast.model_copy(update={"stage": stage})
        return with_tasks(staged, batch.record, batch.series(), batch.estimate, batch.alerts).tasks[0]

    assert dict(task_in("fermenting").due_hours) == dict(batch.forecast.finish_hours)
    assert [task_in(stage).state for stage in ("fermenting", "resting", "crashing")] == ["upcoming", "due", "due"]


def test_the_calendar_asks_for_no_crash_of_a_stalled_beer():
    cellar = cellar_with({"action": "crash", "day": 9})
    stalled = lines((10, 12), (60, 6.5))
    outputs = cellar.process(
        [*(sample(hours, plato=round(stalled(hours), 1)) for hours in range(1, 240, 24)), tick(240)]
    )
    assert alerts(outputs, "stuck") and not announced(outputs) and states(cellar) == ["upcoming"]
    cellar.process([entry(Note, 241, note="It is meant to be sweet.", normal="stuck"), tick(242)])
    assert states(cellar) == ["due"]


def test_an_ingredients_name_stays_text():
    cellar = cellar_with(CITRA | {"name": "{tasks} <b>", "day": 0})
    cellar.process([tick(1)])
    assert cellar.status(TANK, Units("sg", "f")).notices[0].alert.message.endswith("dry hop ({tasks} <b>).")


@pytest.mark.parametrize("trigger", [{}, {"day": 3, "plato": 4}])
def test_a_task_has_exactly_one_trigger(trigger):
    with pytest.raises(ValidationError, match="exactly one"):
        recipe(CITRA | trigger)


def test_a_recipe_without_tasks_is_written_as_the_release_wrote_it():
    written = '{"temp_c":20.0,"min_c":17.0,"max_c":23.0,"max_ramp_c_per_h":0.5,"aim":"follow","steps":[]}'
    assert Recipe.model_validate_json(written).model_dump_json(exclude_none=True) == written
