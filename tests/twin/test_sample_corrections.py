"""A sample's corrections for its instrument, against published figures."""

import json

import numpy as np
import pytest

from fermtwin.twin import InputError, Sample, parse_input
from fermtwin.twin.chemistry.lab_calculations import refractometer_plato
from fermtwin.twin.chemistry.units import plato_from_sg
from helpers import TANK, at, kinds, only, run, tick, unadvised

ORIGINAL_BRIX = range(8, 33, 2)


def standard_cubic_plato(original, final):
    """As printed in http://seanterrill.com/2010/06/11/refractometer-estimates-of-final-gravity/."""
    by_original = np.polyval([-0.000000034, -0.000007775, -0.002318474, 1.001843], original)
    return plato_from_sg(by_original + np.polyval([0.000000086, 0.00003344, 0.00574, 0], final))


def sample(hours=0, **fields):
    return parse_input(json.dumps({"type": "sample", "tank_id": TANK, "time": at(hours).isoformat(), **fields}))


@pytest.mark.parametrize("original", ORIGINAL_BRIX)
def test_a_refractometer_follows_the_published_cubic_from_the_original_gravity_down(original):
    readings = np.linspace(original, 0.36 * original, 60)
    corrected = np.array([refractometer_plato(brix, original) for brix in readings])
    assert corrected == pytest.approx(standard_cubic_plato(original, readings), abs=0.5)
    assert (corrected <= readings).all() and (np.diff(corrected) < 0).all()
    assert refractometer_plato(original - 0.01, original) == pytest.approx(original, abs=0.03)


@pytest.mark.parametrize(("original", "final"), [(10, 5.2), (12, 6.2), (14, 7.2), (16, 8.5)])
def test_a_finished_beer_agrees_with_a_fit_to_measured_beers(original, final):
    """The linear fit in http://seanterrill.com/2011/04/07/refractometer-fg-results/."""
    measured = plato_from_sg(1 - 0.00085683 * original + 0.0034941 * final)
    assert refractometer_plato(final, original) == pytest.approx(measured, abs=0.4)


@pytest.mark.parametrize(("original", "final"), [(20, 6.8), (22, 7.5), (24, 8.2), (26, 9.0)])
def test_a_dry_wine_is_lighter_than_water(original, final):
    assert plato_from_sg(0.990) < refractometer_plato(final, original) < plato_from_sg(0.996)


@pytest.mark.parametrize(
    ("fields", "sg"),
    [
        ({"hydrometer_temp_c": 30}, 1.0226),  # water weighs 998.21 kg/m³ at 20 °C, and 995.65 at 30 °C
        ({"hydrometer_temp_c": 4}, 1.0182),
        ({"hydrometer_temp_c": 20, "calibration_temp_c": 15.56}, 1.0208),
        ({"hydrometer_temp_c": 20}, 1.020),
        ({"temp_c": 30}, 1.020),
    ],
)
def test_a_hydrometer_is_corrected_for_the_samples_temperature_and_not_the_tanks(fields, sg):
    assert sample(plato=plato_from_sg(1.020), **fields).corrected_plato == pytest.approx(plato_from_sg(sg), abs=0.02)


@pytest.mark.parametrize(
    ("stated", "plain"),
    [
        (
            {"plato": 8.32, "method": "refractometer", "wort_correction_factor": 1.04},
            {"plato": 8.0, "method": "refractometer"},
        ),
        ({"plato": 5.08, "hydrometer_temp_c": 30}, {"plato": 5.73}),
    ],
)
def test_a_batch_goes_by_the_corrected_reading(stated, plain):
    def forecast(fields):
        return only("forecast", run(unadvised(og_plato=14), [sample(60, **fields), tick(62)]))[-1].plato.median

    assert forecast(stated) == pytest.approx(forecast(plain), abs=0.02)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"plato": 8, "wort_correction_factor": 1.04}, "needs a refractometer's reading"),
        ({"plato": 8, "method": "refractometer", "wort_correction_factor": 4}, "less than or equal to 1.2"),
        ({"plato": 8, "method": "density_meter", "hydrometer_temp_c": 30}, "needs a hydrometer's reading"),
        ({"ph": 4, "hydrometer_temp_c": 30}, "needs a hydrometer's reading"),
        ({"plato": 8, "temp_c": 30, "calibration_temp_c": 15}, "at which the hydrometer was read"),
        ({"plato": 51.9, "hydrometer_temp_c": 50}, "the corrected gravity"),
        ({"sugar_g_l": -40}, "greater than or equal to -5"),
    ],
)
def test_a_correction_or_a_result_that_cannot_be_right_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        sample(**fields)


def test_a_slightly_negative_sugar_makes_a_wine_dry():
    course = [22, 21, 18, 14, 10, 6, 3, 1, -0.5, *[-1.1] * 9]
    samples = [Sample(tank_id=TANK, time=at(24 * day), plato=plato) for day, plato in enumerate(course)]
    sweet, dry = sample(24 * 9 + 1, sugar_g_l=12), sample(24 * 13 + 1, sugar_g_l=-0.9)
    start = [*unadvised(og_plato=22, product="wine"), *samples[:10], sweet, *samples[10:14]]
    assert dry.sugar_g_l == 0
    assert "finished" not in kinds(run(start, samples[14:]))
    assert "finished" in kinds(run(start, [dry], samples[14:]))
