"""How a batch's readings are stored, cleaned and merged into one grid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermtwin.twin import InputError
from fermtwin.twin.forecast.features import Context, make_inputs
from fermtwin.twin.series.grid import PLATO
from fermtwin.twin.series.history import FORGET_BY, KEPT_SLOTS, ROUGH_SAMPLES, SAMPLES, History
from fermtwin.twin.series.outliers import clean, frozen
from helpers import ALE, lines


def history_of(curve, until_h, sensor="float", from_h=0.5, history=None):
    history = history or History()
    for hours in np.arange(from_h, until_h + 0.1, 0.5).tolist():
        history.add(sensor, hours, {"plato": curve(hours), "temp_c": 20 + 0.1 * np.sin(hours)})
    return history


def gravity(history, until_h):
    return history.merged(round(2 * until_h)).grid[:, PLATO]


def rough_grid(seed):
    """Return an ale's grid with spikes, gaps and a frozen stretch."""
    rng = np.random.default_rng(seed)
    grid = np.array([[ALE(slot / 2), 20, 4.5, 20] for slot in range(160)]) + rng.standard_cauchy((160, 4)) * 0.05
    grid[rng.random(grid.shape) < rng.random()] = np.nan
    grid[90:120] = grid[90]
    return grid


@given(st.integers(0, 10_000), st.integers(1, 159))
def test_cleaning_and_features_use_only_the_past(seed, cut):
    grid = rough_grid(seed)
    whole, part = clean(grid, frozen(grid)), clean(grid[:cut], frozen(grid[:cut]))
    np.testing.assert_array_equal(whole[:cut], part)
    long, short = make_inputs(whole, Context()), make_inputs(part, Context())
    assert np.isfinite(long.features).all()
    np.testing.assert_allclose(long.features[:cut], short.features, atol=1e-9)
    np.testing.assert_allclose(long.anchors[:cut], short.anchors, atol=1e-9)
    np.testing.assert_array_equal(long.setpoint_c[:cut], short.setpoint_c)


def test_a_lift_out_is_dropped_and_a_lasting_step_accepted():
    def plato(hours):
        if 10 <= hours < 11:
            return 25
        return 8 if hours < 20 else 11.5

    cleaned = gravity(history_of(plato, 30), 30)
    assert np.nanmax(cleaned[:39]) == 8
    assert (cleaned[41:] == 11.5).all()


def test_a_sensor_that_freezes_in_mid_fall_is_ignored():
    history = history_of(ALE, 44)
    for slot in range(89, 120):
        history.add("float", slot / 2, {"plato": 7.1, "temp_c": 20.0})
    assert history.merged(119).frozen and np.isnan(gravity(history, 59.5)[-12:]).all()


def test_a_second_sensor_takes_over_without_a_step():
    history = history_of(lambda hours: ALE(hours) + 1.2, 60, "probe", history=history_of(ALE, 40))
    assert gravity(history, 60) == pytest.approx([ALE(slot / 2) for slot in range(1, 121)])


def test_a_sample_shifts_the_whole_past_and_counts_for_more_than_a_refractometer():
    history = history_of(lines((0, 2.3), (30, 2.3)), 30)
    history.add(SAMPLES, 20, {"plato": 4.1})
    history.add(ROUGH_SAMPLES, 21, {"plato": 3.2})
    assert gravity(history, 30) == pytest.approx([4.05] * 60, abs=0.08)


def test_a_sample_far_from_the_sensor_is_reported_and_not_used():
    history = history_of(lambda hours: 3.0, 30)
    history.add(SAMPLES, 20, {"plato": 30.0})
    assert history.merged(60).disagreement_plato == 27 and (gravity(history, 30) == 3).all()


def test_state_is_bounded():
    history = history_of(ALE, 3_000)
    track = history.tracks["float"]["plato"]
    assert KEPT_SLOTS <= len(track.medians) <= KEPT_SLOTS + FORGET_BY and len(track.hours) <= 400
    assert len(track.older_values) == pytest.approx(history.first_slot / 6, abs=1) and next(track.points())[0] < 1
    with pytest.raises(InputError, match="too many sensors"):
        for number in range(9):
            history.add(f"extra {number}", 3_000, {"plato": 3})
