from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fermtwin.control.planning import advisor, mpc
from fermtwin.twin.formats.recipe_file import load_recipe
from helpers import lines, only, readings, run, s_curve, started

SPEED = {"temp_c": 20, "min_c": 17, "max_c": 25, "aim": "speed"}


def proposals_of(recipe, stream, **facts):
    return only("proposal", run([started(recipe=recipe, **facts)], stream))


@settings(max_examples=15)
@given(st.floats(0, 4), st.floats(0, 6), st.floats(0.05, 2), st.sampled_from(["follow", "speed"]), st.floats(15, 27))
def test_a_plan_is_solved_and_keeps_inside_the_limits_and_the_ramp(below_c, above_c, ramp, aim, temp_c):
    recipe = {"temp_c": 20, "min_c": 20 - below_c, "max_c": 20 + above_c, "max_ramp_c_per_h": ramp, "aim": aim}
    proposals = proposals_of(recipe | {"finish_hours": 60}, readings(9, s_curve(midpoint_h=15), temp_c))
    assert proposals or aim == "follow"  # which says nothing while nothing need change
    for proposal in proposals:
        points = [(proposal.hours, proposal.from_c), *((point.hours, point.setpoint_c) for point in proposal.plan)]
        assert proposal.status != "failed"
        assert all(recipe["min_c"] <= point.setpoint_c <= recipe["max_c"] for point in proposal.plan)
        assert all(abs(b_c - a_c) <= ramp * (b_h - a_h) + 1e-3 for (a_h, a_c), (b_h, b_c) in pairwise(points))


def test_speed_cools_the_peak_and_warms_the_tail():
    proposal = proposals_of(SPEED, readings(30))[-1]
    assert min(point.setpoint_c for point in proposal.plan) < 20 and proposal.plan[-1].setpoint_c > 22
    assert proposal.status == "solved" and proposal.finish_hours > 50 and proposal.recipe_finish_hours > 50


def test_a_tank_that_only_cools_rises_while_sugar_remains():
    def rise_after_finish_c(jacket):
        proposal = proposals_of(
            SPEED | {"jacket": jacket, "temp_c": 12, "min_c": 10, "max_c": 18}, readings(44, temp_c=12.0)
        )[-1]
        return proposal.plan[-1].setpoint_c - proposal.at(proposal.finish_hours), proposal.at(56)

    (unheated_c, early_c), (heated_c, heated_early_c) = map(
        rise_after_finish_c, ("cooling-only", "heating-and-cooling")
    )
    assert unheated_c < min(1.2, heated_c) and early_c > 12.5 and early_c > heated_early_c


def test_follow_warms_a_late_batch_cools_an_early_one_and_leaves_a_usual_one():
    def mean_c(finish_hours):
        proposals = proposals_of(SPEED | {"aim": "follow", "finish_hours": finish_hours}, readings(28))
        return proposals[-1].at(40) if proposals and proposals[-1].hours > 24 else 20

    assert mean_c(55) > 21 and mean_c(180) < 19 and mean_c(None) == pytest.approx(20, abs=0.1)


def test_a_failed_solve_holds_and_says_so(monkeypatch):
    monkeypatch.setattr(mpc, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(mpc, "_functions", mpc._functions.__wrapped__)
    [proposal] = proposals_of(SPEED | {"temp_c": 18}, readings(1, noise=0))
    assert proposal.status == "failed" and {point.setpoint_c for point in proposal.plan} == {20}


def test_a_model_that_the_lstm_contradicts_falls_back_to_the_recipe(monkeypatch):
    kinetics_of = advisor.kinetics_of

    def wrong(*arguments):
        found = kinetics_of(*arguments)
        return replace(found, thermal_time_h=found.thermal_time_h - 25)

    monkeypatch.setattr(advisor, "kinetics_of", wrong)
    proposal = proposals_of(SPEED, readings(30, noise=0))[-1]
    assert proposal.status == "fallback" and "disagree" in proposal.reason
    assert all(point.setpoint_c == pytest.approx(20, abs=0.01) for point in proposal.plan)


def test_a_sluggish_wine_is_never_chilled():
    stream = readings(200, lines((24, 22), (130, 9), (200, 8.6)), 17.0, every_h=1, setpoint_c=17.0)
    proposals = proposals_of({"temp_c": 15, "min_c": 12, "max_c": 20, "aim": "speed"}, stream, style="Riesling")
    late = [proposal for proposal in proposals if proposal.hours > 170]
    assert late and all(point.setpoint_c >= 17 for proposal in late for point in proposal.plan)


def test_a_washback_is_told_what_temperature_to_fill_at():
    [light], [strong] = (
        proposals_of(load_recipe("wash"), readings(6, og, 18.0), product="wash") for og in (13.0, 17.0)
    )
    assert 14 <= strong.setpoint_c < light.setpoint_c < 22 and light.reason.startswith("Fill at")


def test_with_no_recipe_advice_stays_near_the_tanks_own_temperature():
    proposals = only("proposal", run(readings(90, lines((12, 12), (45, 7)), 17.0, every_h=1)))
    assert len(proposals) > 3 and "no recipe" in proposals[-1].reason
    assert all(abs(point.setpoint_c - 17) <= 1.1 for proposal in proposals for point in proposal.plan)


@pytest.mark.parametrize("recipe", [None, {"temp_c": 20, "min_c": 18, "max_c": 23}])
def test_a_batch_that_is_being_crashed_is_never_warmed(recipe):
    temp_c = lines((75, 20), (105, 4))  # It has stalled by then, and is being advised to warm.
    stream = readings(120, lines((12, 12), (35, 7)), temp_c, every_h=1)
    proposals = only("proposal", run([started(recipe=recipe)], stream))
    assert proposals[-1].hours > 70
    assert [one for one in proposals if one.setpoint_c > temp_c(one.hours) + 0.1 < 19.5] == []


def test_a_stalling_batch_is_warmed():
    recipe = {"temp_c": 19, "min_c": 17, "max_c": 23}
    last = only("proposal", run([started(recipe=recipe)], readings(90, lines((12, 12), (45, 7)), 19.0)))[-1]
    assert max(point.setpoint_c for point in last.plan) > 21.5 and "stopping short" in last.reason


def test_a_solve_that_does_not_converge_is_a_failure_and_prints_nothing(monkeypatch, capfd):
    monkeypatch.setattr(mpc, "MAX_ITERATIONS", 0)
    monkeypatch.setattr(mpc, "_functions", cache(mpc._functions.__wrapped__))
    outputs = run([started(recipe={"temp_c": 20, "min_c": 17, "max_c": 22, "aim": "speed"})], readings(3))
    assert {proposal.status for proposal in only("proposal", outputs)} == {"failed"} and not any(capfd.readouterr())
