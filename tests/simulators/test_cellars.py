"""Simulated batches obey physics, end as their styles should, and show the faults that they are given."""

from functools import cache

import numpy as np
import pytest

from fermtwin.simulators import Brew, Scenario, draw_batches, simulate
from fermtwin.simulators.faults import PROCESS_FAULTS, SENSOR_FAULTS
from fermtwin.simulators.fermenters import Fermenters
from fermtwin.simulators.plants import PLANTS
from fermtwin.twin.chemistry.units import abv_percent
from fermtwin.twin.profiles.styles import FAMILIES

ALE = {"style": "ale", "plant": "fuzzy", "og_plato": 13.0, "temp_c": 20.0, "sensor": "inline"}
ATTENUATIONS = {  # of the families that do not end as an ordinary beer does
    "alcohol-free": (0.08, 0.3),
    "white-wine": (1, 1.1),
    "red-wine": (1, 1.1),
    "wash": (0.9, 1.1),
    "mead": (0.8, 1.1),
    "seltzer": (1, 1.2),
    "mixed-culture": (0.8, 1.1),
}


@cache
def runs(count=12, days=None, **brew):
    return list(simulate(draw_batches(Scenario(seed=4, days=days, tank=[Brew(count=count, **brew)]))))


def truths(name, **brew):
    shortest = min(len(run.truth_hours) for run in runs(**brew))
    return np.array([run.truth[name][:shortest] for run in runs(**brew)])


def attenuations(**brew):
    return np.array([1 - run.truth["plato"][-1] / run.truth["plato"][0] for run in runs(**brew)])


@pytest.mark.parametrize("plant", PLANTS)
def test_mass_is_conserved_and_nothing_is_negative(plant):
    tanks = Fermenters(draw_batches(Scenario(seed=3, tank=[Brew(count=80, plant=plant, fault="random")])))
    for _ in range(600):
        tanks.step(0.5)
        parts = np.array([tanks.sugar, tanks.unfermentable, tanks.ethanol, tanks.co2, tanks.lees])
        assert parts.min() >= 0
        assert np.allclose(parts.sum(axis=0), tanks.start_extract + tanks.added_so_far)
    assert np.median(tanks.ethanol) > 20


@pytest.mark.parametrize("plant", PLANTS)
def test_a_warmer_tank_ferments_faster(plant):
    low_c, high_c = max(PLANTS[plant].range_c[0], 9), PLANTS[plant].range_c[1]
    brew = {"plant": plant, "jacket": "heating-and-cooling", "days": 2.5}
    cold, warm = (truths("ethanol_g_l", temp_c=temp_c, **brew)[:, -1] for temp_c in (low_c, high_c))
    assert (warm > cold).all()


def test_alcohol_agrees_with_ballings_formula():
    plato, ethanol = truths("plato", **ALE), truths("ethanol_g_l", **ALE)
    assert ethanol[:, -1] / 7.89 == pytest.approx(abv_percent(plato[:, 0], plato[:, -1]), rel=0.04)


def test_an_uncooled_tank_warms_about_1_2_kelvin_a_degree_plato():
    rises = []
    for run in runs(style="wash", plant="washback"):
        plato, temp_c = run.truth["plato"], run.truth["temp_c"]
        half = np.argmax(plato < plato[0] / 2)
        rises.append((temp_c[half] - temp_c[0]) / (plato[0] - plato[half]))
    assert 1.0 < np.median(rises) < 1.3
    assert 28 < np.median(truths("temp_c", style="wash", plant="washback").max(axis=1)) < 37


def test_a_crash_is_limited_by_the_chiller():
    temp_c = truths("temp_c", crash_hours=100, **ALE)
    assert (temp_c[:, 199] > 17).all() and np.median(temp_c[:, -1]) < 5
    assert np.diff(temp_c).min() >= -2.5 / 2 - 0.1


def test_a_tank_that_only_cools_needs_sugar_to_warm():
    rest = ALE | {"temp_c": 19.0, "rest_c": 30.0, "rest_from_percent": 97}
    assert truths("temp_c", jacket="cooling-only", **rest).max() < 26
    assert np.median(truths("temp_c", jacket="heating-and-cooling", **rest)[:, -1]) > 29


@pytest.mark.parametrize("family", FAMILIES)
def test_each_style_ends_as_it_should(family):
    low, high = ATTENUATIONS.get(family, (0.65, 0.9))
    assert low < np.median(attenuations(style=family)) < high
    acidic = family in ("kettle-sour", "mixed-culture", "white-wine", "red-wine")
    assert np.median(truths("ph", style=family)[:, -1]) < (4.1 if acidic else 5)


def test_an_addition_raises_gravity_and_is_fermented():
    plato = truths("plato", addition_g_l=30.0, **ALE)
    assert (np.diff(plato).max(axis=1) > 2).all()
    assert (plato[:, -1] < truths("plato", **ALE)[:, -1]).all()


@pytest.mark.parametrize("fault", PROCESS_FAULTS + SENSOR_FAULTS)
def test_a_fault_changes_nothing_before_its_onset(fault):
    for healthy, faulty in zip(runs(**ALE), runs(fault=fault, fault_hours=30, **ALE), strict=True):
        assert (healthy.fault_onset_h, faulty.fault_onset_h) == (None, 30)
        assert faulty.truth["plato"][:60] == pytest.approx(healthy.truth["plato"][:60])


def test_each_process_fault_does_what_its_name_says():
    healthy = attenuations(**ALE)
    assert np.median(attenuations(fault="no-start", **ALE)) < 0.05
    for fault in ("stuck-cold", "stuck-nitrogen"):
        assert np.median(attenuations(fault=fault, **ALE) - healthy) < -0.15
    for fault in ("infection", "hop-creep"):
        assert np.median(attenuations(fault=fault, **ALE) - healthy) > 0.04
    assert (truths("plato", fault="sluggish", **ALE).mean(axis=1) > truths("plato", **ALE).mean(axis=1)).all()
    assert np.median(truths("temp_c", fault="cooling-failure", **ALE).max(axis=1)) > 24
    assert np.median(truths("temp_c", fault="stuck-cold", **ALE)[:, -1]) < 10


def test_each_sensor_fault_does_what_its_name_says():
    def late(fault, name="plato"):
        return [run.readings[name][run.hours > 40] for run in runs(fault=fault, fault_hours=30, **ALE)]

    assert all(np.ptp(values) == 0 for values in late("sensor-frozen"))
    assert all(len(values) == 0 for values in late("sensor-silent"))
    assert all(np.median(values) > 60 for values in late("wrong-unit", "temp_c"))
    drifts = [values[-1] for values in late("sensor-drift")] - truths("plato", **ALE)[:, -1]
    assert np.median(np.abs(drifts)) > 1.5


def test_a_float_is_rougher_than_a_probe_and_people_sample_daily():
    def error(sensor):
        found = runs(**ALE | {"sensor": sensor})
        return np.median(
            [np.std(r.readings["plato"] - np.interp(r.hours, r.truth_hours, r.truth["plato"])) for r in found]
        )

    assert 0.02 < error("inline") < error("floating") < 1
    assert all(20 < np.median(np.diff(run.hours)) < 50 for run in runs(**ALE | {"sensor": "hand"}))


def test_a_seed_fixes_each_batch_whatever_runs_beside_it():
    for few, many in zip(runs(count=3), runs(count=9), strict=False):
        assert few.readings["plato"].tolist() == many.readings["plato"].tolist()
    assert len({run.batch.wort.og_plato for run in runs(count=9)}) == 9


def test_batches_of_one_brand_are_alike_and_not_the_same():
    def half_way_h(**brew):
        plato = truths("plato", style="ale", days=8, **brew)
        return np.argmax(plato < (plato[:, :1] + plato[:, -1:]) / 2, axis=1) / 2

    assert 0 < half_way_h(brand="Pale").std() < half_way_h().std() / 2


def test_a_dated_sheet_has_whole_days_and_often_no_temperatures():
    sheets = runs(style="seltzer", sensor="dated")
    assert all((run.hours % 24 == 0).all() for run in sheets)
    assert 0 < sum("temp_c" in run.readings for run in sheets) < len(sheets)


def test_some_reds_are_dry_in_four_days_and_some_floats_fall_for_weeks():
    assert sum(run.truth["plato"][2 * 96] < 0 for run in runs(count=24, style="red-wine")) >= 3
    long = [run.truth["plato"] for run in runs(count=24, style="ale", sensor="floating") if run.batch.hours > 600]
    assert sum(plato[2 * 168] - plato[-1] > 0.3 for plato in long) >= 2
