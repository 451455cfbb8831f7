"""One model of measurement: every instrument has noise and a bias, and comparing them tells the biases."""

import numpy as np
import pytest

from fermtwin.twin.series.grid import PLATO
from fermtwin.twin.series.history import ROUGH_SAMPLES, SAMPLES, History
from helpers import ALE


def history_of(*instruments):
    """Each instrument is a name, its hours, and a function of them."""
    history = History()
    for name, hours, plato in instruments:
        for at_h in hours:
            history.add(name, float(at_h), {"plato": plato(at_h)})
    return history


def noisy(spread_plato, bias_plato=0.0):
    random = np.random.default_rng(0)
    return lambda hours: ALE(hours) + bias_plato + random.normal(0, spread_plato)


HALF_HOURS = np.arange(0.5, 120.1, 0.5)


def test_two_samples_at_once_count_alike_and_tell_the_bias_better_than_one():
    sensor = ("float", HALF_HOURS, noisy(0.1, bias_plato=1.0))
    one = history_of(sensor, (SAMPLES, [110], lambda hours: ALE(hours) + 0.1)).merged(240).instruments[0]
    slips = {110: 0.1, 110.5: -0.1}
    two = history_of(sensor, (SAMPLES, slips, lambda hours: ALE(hours) + slips[hours])).merged(240).instruments[0]
    assert abs(two.bias - 1) < abs(one.bias - 1) + 0.05 < 0.25 and two.bias_spread < one.bias_spread
    assert two.noise == pytest.approx(0.1, rel=0.3)


def test_a_float_that_is_knocked_is_corrected_by_the_next_sample():
    sensor = ("float", HALF_HOURS, lambda hours: ALE(hours) + 1.5 * (hours > 100))
    merged = history_of(sensor, (SAMPLES, [70, 80, 90, 95, 110], ALE)).merged(240)
    assert merged.grid[-1, PLATO] == pytest.approx(ALE(120), abs=0.05)


def test_a_refractometers_bias_is_learnt_from_the_hydrometer_and_taken_from_its_later_readings():
    rough = (ROUGH_SAMPLES, [100, 124, 170], lambda hours: ALE(hours) + 0.8)
    merged = history_of((SAMPLES, [72, 96, 120], ALE), rough).merged(340)
    assert merged.grid[-1, PLATO] == pytest.approx(ALE(170), abs=0.15)


def test_a_far_quieter_sensor_leads_though_it_came_later():
    merged = history_of(("float", HALF_HOURS, noisy(0.4)), ("probe", HALF_HOURS[10:], noisy(0.02))).merged(240)
    assert merged.instruments[0].name == "probe" and merged.grid[-48:, PLATO].std() < 0.05


def test_a_coarse_hydrometer_is_noisier_than_a_fine_one():
    def noise_plato(step):
        samples = (SAMPLES, range(12, 90, 12), lambda hours: round(ALE(hours) / step) * step)
        return history_of(samples).merged(200).instruments[0].noise

    assert noise_plato(1.0) > 0.3 > noise_plato(0.5) > noise_plato(0.1)
