"""Several tanks on one chiller: its load, its alerts, and how its capacity is shared."""

from datetime import timedelta

import numpy as np
import pytest

from fermtwin.control import Cellar
from fermtwin.control.cooling import sharing
from fermtwin.control.cooling.response import Recent, learnt_wall_per_h
from fermtwin.simulators import Brew, Scenario, draw_batches
from fermtwin.simulators.live import LiveCellar
from fermtwin.twin import Acknowledgement, ChillerSet, CrashApproval, ModeSet, Note, Reading, TankBooked, Tick
from fermtwin.twin.schema.events import Allocation
from helpers import PITCH, alerts, at, lines, only, s_curve, started, tick

TANKS = ["FV1", "FV2", "FV3"]
ALE = {"temp_c": 20, "min_c": 16, "max_c": 24, "jacket": "cooling-only"}
CRASHED = ALE | {"steps": [{"kind": "hold", "temp_c": 20, "hours": 1}, {"kind": "crash", "temp_c": 2}]}
BRISK = s_curve(midpoint_h=24, per_h=0.14)
KWH_PER_C = 10_000 * 4.1 / 3600  # of one tank


def chiller(capacity_kw, hours=0, **fields):
    return ChillerSet(time=at(hours), capacity_kw=capacity_kw, **{"chiller_id": "Glycol", "tanks": TANKS} | fields)


class Rig:
    """Three tanks of 100 hL, each of which is always at the setpoint that it was last sent."""

    def __init__(self, *events, recipe=ALE, mode="automatic", curve=BRISK):
        self.cellar, self.hours, self.curve, self.inputs, self.outputs = Cellar(), 0.0, curve, [], []
        self.setpoints_c = {tank_id: [20.0] for tank_id in TANKS}
        facts = {"style": "Pale ale", "og_plato": 12, "volume_l": 10_000, "recipe": recipe}
        self.send(tick(0), *events, *(started(tank_id=one, batch_id=one, **facts) for one in TANKS))
        self.run(0.5)
        self.send(*(ModeSet(tank_id=tank_id, time=at(0.5), mode=mode) for tank_id in TANKS))

    @property
    def plan(self):
        return self.cellar.chillers.plans["Glycol"]

    def send(self, *events):
        self.inputs += events
        outputs = self.cellar.process(events)
        self.outputs += outputs
        for command in only("setpoint", outputs):
            self.setpoints_c[command.tank_id].append(command.setpoint_c)
        return outputs

    def run(self, until_h, warmer_c=lambda hours: 0):
        while self.hours < until_h:
            self.hours += 0.5
            plato = round(self.curve(self.hours) + 0.01 * (self.hours % 1.5), 2)
            for tank_id, (*_, setpoint_c) in self.setpoints_c.items():
                temp_c = round(setpoint_c + warmer_c(self.hours) + 0.02 * (self.hours % 1), 2)
                self.send(
                    Reading(tank_id=tank_id, time=at(self.hours), plato=plato, temp_c=temp_c, setpoint_c=setpoint_c)
                )
            self.send(tick(self.hours))
        return self


@pytest.fixture(scope="module")
def short():
    return Rig(chiller(7)).run(24)


def test_the_load_forecast_is_the_heat_of_the_sugar_that_is_left():
    rig = Rig(chiller(100, room_c=20), mode="off").run(22)
    load = rig.plan.load
    steps_h = np.diff([(time - rig.plan.time) / timedelta(hours=1) for time in load.times])
    heat_kwh = 3 * KWH_PER_C * 1.19 * (BRISK((rig.plan.time - PITCH) / timedelta(hours=1)) - 2.4)
    assert steps_h.sum() > 71 and steps_h @ load.low_kw < heat_kwh < steps_h @ load.high_kw
    assert steps_h @ load.median_kw == pytest.approx(heat_kwh, rel=0.2)
    assert not alerts(rig.outputs, "chiller_overload")


def test_a_shortage_is_announced_with_its_hours_and_tanks_and_planned_around(short):
    alert = alerts(short.outputs, "chiller_overload")[0]
    assert alert.tank_id is None and alert.time < at(12) and "FV2" in alert.message and "Wed" in alert.message
    assert max(short.plan.load.planned_kw) <= 7 < max(short.plan.load.median_kw)
    assert all(np.ptp(row) > 0.5 and 16 <= min(row) <= max(row) <= 24 for row in short.setpoints_c.values())
    assert all(np.abs(np.diff(row)).max() <= 0.25 + 1e-6 for row in short.setpoints_c.values())
    assert "chiller" in only("proposal", short.outputs)[-1].reason


def test_a_load_that_hovers_about_the_capacity_raises_one_alert(short):
    assert [one.state for one in only("alert", short.outputs) if one.kind == "chiller_overload"] == ["raised"]


def test_the_plans_are_the_same_however_the_log_is_cut_and_restored(short):
    half = len(short.inputs) // 2
    cellar = Cellar()
    outputs = cellar.process(short.inputs[:half])
    assert outputs + Cellar.restore(cellar.snapshot()).process(short.inputs[half:]) == short.outputs


def test_tanks_that_only_advise_get_advice_and_a_warning_but_no_command():
    rig = Rig(chiller(7), mode="advise").run(20)
    assert [one.severity for one in alerts(rig.outputs, "chiller_overload")][-1] == "warning"
    assert any("chiller" in one.reason for one in only("proposal", rig.outputs)) and not only("setpoint", rig.outputs)
    assert max(rig.plan.load.planned_kw) > 7

    [seen] = rig.send(Acknowledgement(tank_id="Glycol", time=at(20), kind="chiller_overload"))
    assert seen.state == "acknowledged" and rig.cellar.tank("Glycol") is None
    assert [one.state for one in only("alert", rig.send(chiller(7, 20, tanks=[])))] == ["cleared"]


def test_each_tank_goes_back_to_its_recipe_when_the_solver_fails(monkeypatch):
    rig = Rig(chiller(7)).run(24)
    assert all(row[-1] > 20.5 for row in rig.setpoints_c.values())
    monkeypatch.setattr(sharing, "share", lambda *_: None)
    rig.run(32)
    assert all(abs(row[-1] - 20) < 0.2 for row in rig.setpoints_c.values()) and not alerts(rig.outputs, "control_fault")
    assert alerts(rig.outputs, "chiller_overload")[-1].severity == "warning"


def allocation(rig, setpoint_c, **fields):
    tank = rig.cellar.tank("FV1")
    usual = {"basis": tank.supervisor.allocation_basis(tank.batch), "until": at(rig.hours + 12)}
    plan = [{"hours": rig.hours + ahead_h, "setpoint_c": setpoint_c} for ahead_h in (1, 9)]
    return Allocation(tank_id="FV1", time=at(rig.hours), chiller_id="Glycol", plan=plan, **usual | fields)


@pytest.mark.parametrize(("asked_c", "reached_c"), [(-5, 17), (60, 24)])
def test_no_allocation_takes_a_tank_past_its_limits_and_a_stale_one_lapses(asked_c, reached_c):
    rig = Rig().run(2)
    rig.send(allocation(rig, asked_c))
    assert rig.run(13).setpoints_c["FV1"][-1] == reached_c
    assert abs(rig.run(17).setpoints_c["FV1"][-1] - reached_c) > 1


def test_an_allocation_for_a_course_that_the_tank_has_left_is_dropped():
    rig = Rig().run(2)
    planned = allocation(rig, 17)
    rig.send(ModeSet(tank_id="FV1", time=at(2), mode="advise"))
    assert rig.send(planned) == []


def test_a_stalled_batch_is_never_cooled_for_the_chillers_sake():
    rig = Rig(chiller(100), curve=lines((2, 12), (14, 8))).run(54)
    assert alerts(rig.outputs, "stuck") or alerts(rig.outputs, "sluggish")
    before_c = rig.setpoints_c["FV1"][-1]
    assert rig.send(allocation(rig, 17)) == [] and rig.run(56).setpoints_c["FV1"][-1] >= before_c


def test_cooling_moves_to_the_cheap_hours_of_the_chillers_own_time_zone():
    prices = [10] * 8 + [30] * 16  # The cheap hours are from 15:00 to 23:00 UTC.
    rig = Rig(chiller(100, prices=prices, time_zone="Asia/Tokyo")).run(36)
    setpoints_c = rig.setpoints_c["FV1"]
    assert setpoints_c[2 * 23] < min(setpoints_c[2 * 15], setpoints_c[2 * 35]) - 1
    assert "cheap" in only("proposal", rig.outputs)[-1].reason and not alerts(rig.outputs)


def test_three_crashes_that_the_chiller_cannot_run_at_once_go_in_turn():
    rig = Rig(chiller(100), recipe=CRASHED, curve=lines((0, 12), (2, 12), (2.1, 11.9))).run(2)
    rig.send(chiller(12, 2), *(CrashApproval(tank_id=one, time=at(2), waive_diacetyl=True) for one in TANKS))
    falls_c = -np.diff(list(rig.run(14).setpoints_c.values()))[:, -12:]
    assert 0.3 * 12 < 2 * KWH_PER_C * falls_c.sum(axis=0).max() <= 12 and falls_c.min() >= 0
    assert falls_c.sum(axis=1).max() > 3 * falls_c.sum(axis=1).min()


@pytest.mark.parametrize(("c_per_h", "kinds"), [(0.35, ["chiller_fault"]), (0.1, [])])
def test_a_chiller_that_has_stopped_is_told_from_one_that_is_too_small(c_per_h, kinds):
    rig = Rig(chiller(100), mode="advise").run(28, lambda hours: c_per_h * max(hours - 18, 0))
    assert [one.kind for one in alerts(rig.outputs, "chiller_fault")] == kinds


def test_a_planned_brew_counts_as_load_from_its_day():
    brew = {"volume_l": 10_000, "og_plato": 14, "style": "IPA"}
    cellar = Cellar()
    cellar.process([tick(0), TankBooked(tank_id="FV1", time=at(0), booking_id="Tuesday", needed_at=at(24), brew=brew)])
    [alert] = cellar.process([chiller(2)])
    load = cellar.chillers.plans["Glycol"].load
    assert "FV1" in alert.message and max(load.high_kw[: load.times.index(at(24))]) == 0 < 2 < max(load.median_kw)


def test_a_tank_belongs_to_the_chiller_that_named_it_last():
    cellar = Cellar()
    cellar.process([chiller(5), chiller(5, 1, chiller_id="New", tanks=["FV2"]), chiller(9, -1)])
    assert [(one.capacity_kw, one.tanks) for one in cellar.chillers.in_force()] == [(5, ["FV1", "FV3"]), (5, ["FV2"])]


def test_a_tanks_walls_are_learnt_only_while_its_jacket_is_idle():
    idle, per_h = Recent(temp_c=8, above_setpoint_c=-3, rise_c_per_h=0.02 * 12), 0.004
    for _ in range(12):
        per_h = learnt_wall_per_h(per_h, idle, plato_per_h=0, room_c=20, hours=2)
    assert per_h == pytest.approx(0.02, rel=0.02)
    assert learnt_wall_per_h(0.004, idle._replace(above_setpoint_c=0), 0, 20, 2) == 0.004


def degree_hours(is_planned):
    """Simulated wines whose equations the twin does not share. When the glycol warms, the reds take what is left."""
    tanks = [
        Brew(count=count, style=style, plant="coleman", sensor="inline", volume_l=10_000, recipe=recipe)
        for count, style, recipe in (
            (1, "white-wine", {"temp_c": 15, "min_c": 12, "max_c": 18, "jacket": "cooling-only"}),
            (2, "red-wine", {"temp_c": 23, "min_c": 20, "max_c": 29, "jacket": "cooling-only"}),
        )
    ]
    scenario = Scenario(seed=2, days=4, tank=tanks, chiller={"capacity_kw": 11})
    plant, cellar, over_c = LiveCellar(draw_batches(scenario), PITCH, scenario.chiller), Cellar(), []
    while plant.running:
        over_c += [max(plant.truth(name)["temp_c"] - one.recipe.max_c, 0) for name, one in plant.started.items()]
        events = [*plant.step(), Tick(time=plant.now)]
        if plant.now.minute == 0:
            events += [ModeSet(tank_id=tank_id, time=plant.now, mode="automatic") for tank_id in plant.started]
        for command in only("setpoint", cellar.process(events) if is_planned else []):
            plant.command(command)
    return sum(over_c) / 12


def test_in_closed_loop_a_small_chiller_overheats_far_less_than_under_thermostats():
    under_thermostats = degree_hours(is_planned=False)
    assert under_thermostats > 20 and degree_hours(is_planned=True) < 0.2 * under_thermostats


def test_a_stage_that_a_person_sets_does_not_let_the_plan_begin_a_crash():
    recipe = ALE | {"steps": [{"kind": "hold", "temp_c": 20, "hours": 500}, {"kind": "crash", "temp_c": 2}]}
    rig = Rig(chiller(5), recipe=recipe).run(4)
    rig.send(Note(tank_id="FV1", time=at(4), stage="conditioning", note="Done"))
    assert min(rig.run(12).setpoints_c["FV1"][10:]) >= min(rig.setpoints_c["FV1"][:10])


def test_a_failed_chiller_is_not_called_mended_when_its_tanks_fall_silent():
    rig = Rig(chiller(100), mode="advise").run(28, lambda hours: 0.35 * max(hours - 18, 0))
    rig.send(*(tick(hours) for hours in range(29, 40)))
    assert [one.state for one in only("alert", rig.outputs) if one.kind == "chiller_fault"] == ["raised"]


def test_an_idle_chiller_is_planned_again_as_a_booked_brew_comes_near():
    brew = {"volume_l": 10_000, "og_plato": 14, "style": "IPA"}
    booked = TankBooked(tank_id="FV1", time=at(0), booking_id="Friday", needed_at=at(96), brew=brew)
    assert alerts(Cellar().process([tick(0), booked, chiller(2), tick(90)]), "chiller_overload")


def test_a_tank_that_leaves_its_chiller_goes_back_to_its_recipe_at_once(short):
    cellar = Cellar.restore(short.cellar.snapshot())
    cellar.process([chiller(7, 24, tanks=["FV2", "FV3"])])
    assert [cellar.tank(tank_id).supervisor.allocated is not None for tank_id in TANKS] == [False, True, True]


def test_the_loads_interval_allows_for_a_crash_that_people_put_off():
    load = Rig(chiller(100), recipe=CRASHED, mode="advise").run(60).plan.load
    step = int(np.argmax(load.median_kw))
    assert load.low_kw[step] < 0.3 * load.median_kw[step] and load.median_kw[step] > 10


def test_a_shortage_is_never_called_planned_around_when_no_tank_is_commanded():
    rig = Rig(chiller(100), mode="advise").run(4)
    load = rig.plan.load
    assert load.planned_kw == load.median_kw
    rig.send(chiller(0.995 * max(load.median_kw), 4))
    assert [one.severity for one in alerts(rig.outputs, "chiller_overload")] == ["warning"]
