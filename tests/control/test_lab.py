"""What a laboratory's analysis does to a batch."""

import pytest

from fermtwin.twin import Addition, ReadingStruck, Sample
from helpers import TANK, alerts, at, in_order, kinds, only, readings, run, tick, unadvised


def analysed(hours, **found):
    return [Sample(tank_id=TANK, time=at(hours), method="nir", **found)]


# A 12 °P wort at 2.4 °P holds 5.18 % of alcohol and 4.15 % of real extract.
@pytest.mark.parametrize(
    ("og_plato", "found"),
    [
        (12, {"abv_percent": 5.18}),
        (12, {"real_extract_plato": 4.15}),
        (None, {"abv_percent": 5.18, "real_extract_plato": 4.15}),
    ],
)
def test_alcohol_and_extract_correct_a_float_that_reads_high(og_plato, found):
    outputs = run(in_order(unadvised(og_plato=og_plato), readings(4, plato=3.6), analysed(2, **found)))
    assert only("forecast", outputs)[-1].plato.median[0] == pytest.approx(2.4, abs=0.15) and not alerts(outputs)


def test_alcohol_alone_with_no_original_gravity_is_refused_and_the_rest_is_kept():
    outputs = run(unadvised(), analysed(1, abv_percent=0.2, nitrogen_mg_l=90))
    assert "original gravity" in only("rejected", outputs)[0].reason and kinds(outputs) == ["low_nitrogen"]


def test_an_original_wort_that_is_not_the_batchs_is_questioned_until_it_is_struck():
    assert not alerts(run(unadvised(og_plato=12), analysed(50, og_plato=12.5)), "og_mismatch")
    struck = ReadingStruck(tank_id=TANK, time=at(51), reading_time=at(50))
    outputs = run(unadvised(og_plato=12), analysed(50, og_plato=15), [struck])
    assert [alert.state for alert in alerts(outputs, "og_mismatch", None)] == ["raised", "cleared"]


def test_low_nitrogen_warns_in_wort_until_it_is_fed_and_not_once_yeast_has_taken_it_up():
    fed = Addition(tank_id=TANK, time=at(3), kind="nutrient")
    outputs = run(unadvised(), analysed(1, nitrogen_mg_l=110), [fed], analysed(70, nitrogen_mg_l=60), [tick(71)])
    raised, cleared = alerts(outputs, "low_nitrogen", None)
    assert "sluggish" in raised.message and (cleared.state, cleared.hours) == ("cleared", 3)
