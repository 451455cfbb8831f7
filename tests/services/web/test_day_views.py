"""What Today, Cellar, Round and Schedule work out: the day's jobs, the news, a batch's trend, and clashes."""

import re
from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from fermtwin.control import Cellar
from fermtwin.services.presentation.agenda import agenda_of
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.news import news_since
from fermtwin.services.presentation.schedule import Window, tank_schedule
from fermtwin.services.web.views import today
from fermtwin.twin import Addition, Sample, TankBooked, Transfer
from helpers import ALE, TANK, at, lines, tick, unadvised

TASKS = [{"action": action, "day": day} for action, day in (("spund", 1), ("dry_hop", 2), ("harvest_yeast", 3))]
BREW = {"volume_l": 2000, "og_plato": 12, "brand": "Helles"}


def status_at(hours, curve=ALE, *more):
    recipe = {"temp_c": 20, "min_c": 16, "max_c": 24, "tasks": TASKS}
    samples = [Sample(tank_id=TANK, time=at(one), plato=round(curve(one), 1)) for one in range(1, hours, 24)]
    cellar = Cellar()
    cellar.process([tick(0), *unadvised(og_plato=12, style="Pale ale", recipe=recipe), tick(hours), *samples, *more])
    return cellar.status(TANK)


def booked(hours, **fields):
    return TankBooked(tank_id=TANK, time=at(0), booking_id=f"at {hours}", needed_at=at(hours), **fields)


def clashes(status, hours):
    window = Window(at(0), at(500))
    return tank_schedule(status, at(hours), window, lambda _: timedelta(days=10), DisplayUnits()).clashes


@pytest.mark.parametrize(("zone", "counts"), [("UTC", [1, 1, 1]), ("Etc/GMT+1", [2, 1, 0])])
def test_the_days_of_the_agenda_are_the_cellars_own(zone, counts):
    agenda = agenda_of([status_at(50)], at(50), DisplayUnits(zone=ZoneInfo(zone)))
    assert [sum(job.kind == "task" for job in jobs) for jobs in agenda] == counts


def test_a_trend_gives_the_last_days_fall_and_what_the_next_sample_should_show():
    trend = status_at(74).batch.trend
    assert trend.day_fall_plato == pytest.approx(ALE(49) - ALE(73), abs=0.15) and 0.8 < trend.fermented_share <= 1
    low, median, high = trend.expected_at(97)
    assert low < ALE(97) < high and median <= ALE(73) + 0.1 and trend.expected_at(900) is None


def test_a_batch_that_has_stopped_short_shows_no_full_bar_and_clashes_with_any_booking():
    stuck = status_at(170, lines((0, 12), (50, 7)), booked(2_000))
    assert stuck.batch.trend.fermented_share is None and stuck.batch.trend.day_fall_plato == 0
    assert "no foreseen end" in clashes(stuck, 170)[0]


def test_cleaning_and_a_planned_brew_count_towards_a_clash():
    empty = replace(status_at(2), batch=None)
    first = booked(24, brew=BREW)
    assert clashes(replace(empty, bookings=[first, booked(24 + 245)]), 2) == []
    [clash] = clashes(replace(empty, bookings=[first, booked(24 + 245, cleaning_hours=8)]), 2)
    assert "the planned Helles would leave it clean on Sun 12 May, 08:00" in clash


def test_a_task_that_was_done_before_a_split_is_news_once():
    cellar, recipe = Cellar(), {"temp_c": 20, "min_c": 16, "max_c": 24, "tasks": TASKS}
    hops = Addition(tank_id=TANK, time=at(48), kind="dry_hop")
    split = Transfer(tank_id=TANK, time=at(49), to_tank_id="FV2", volume_l=100, to_batch_id="part")
    cellar.process([tick(50), *unadvised(recipe=recipe), hops, split])
    [news] = news_since(at(24), cellar.statuses(), [], DisplayUnits())
    assert news.text == "Done: Dry hop on day 2"


def test_the_news_lasts_for_a_visit_and_the_next_visit_starts_afresh(own_site, monkeypatch):
    def news():
        return own_site.get("/").text.partition("Since your last visit")[2]

    monkeypatch.setattr(today, "NOTED_EVERY_S", 0)
    for tank_id, hours in (("Old", 30), ("New", 3)):
        own_site.do("start", tank=tank_id, batch=f"{tank_id}-1", at=own_site.ago(hours))
    assert "Pitched New-1" in news() and "Pitched New-1" in news() and "Old-1" not in news()
    own_site.do("sample", tank="Old", batch="Old-1", ph="4.4")
    monkeypatch.setattr(today, "VISIT_ENDS_AFTER_S", 0)
    assert re.search(r"Old</a></strong> Sampled(?!.*Pitched)", news(), re.DOTALL)


def test_a_sample_that_waited_for_a_signal_keeps_its_time_and_counts_once(site):
    site.do("start", tank="K1", batch="B", gravity="1.050", at=site.ago(40))
    row = {"tank.a": "K1", "batch.a": "B", "gravity.a": "1.040", "nonce": "kept"}
    for age_s in (5 * 3600, 6 * 3600):
        assert site.do("save_round", **row, **{"age_s.a": age_s}) == (200, "Saved 1 sample.")
    assert "Gravity SG 1.040 5 h ago" in site.tank("K1") and site.tank("K1").count("Sample: SG") == 1
    assert "Say when it was" in site.do("save_round", **row | {"nonce": "old", "age_s.a": 40 * 86_400})[1]


def test_acknowledging_several_tanks_leaves_an_alert_that_was_not_on_the_screen(site):
    ticked = {}
    for tank_id in ("S1", "S2"):
        site.do("start", tank=tank_id, batch="B", recipe="ale", at=site.ago(3))
        site.do("sample", tank=tank_id, batch="B", temp="95", sure="yes")
        ticked |= {f"ticked.{tank_id}": "on", f"tank.{tank_id}": tank_id, f"batch.{tank_id}": "B"}
    shown = re.search(r'name="alerts\.[^"]+" value="([^"]+)"', site.get("/cellar", view="table", text="S1").text)[1]
    reply = site.do("acknowledge_tanks", **ticked, **{"alerts.S1": shown, "alerts.S2": "an older one"})
    assert reply == (200, "Acknowledged the alerts of 1 tank.")
    assert ["Acknowledged" in site.tank(tank_id) for tank_id in ("S1", "S2")] == [True, False]
    stale = site.do("note_on_tanks", **ticked | {"batch.S2": "earlier"}, remark="<b>Topped</b>")[1]
    assert (
        stale.startswith("Noted on 1 tank. These are still ticked: S2:")
        and "&lt;b&gt;Topped" in site.get("/tank", id="S1").text
    )


def test_an_addition_to_several_tanks_that_is_changed_after_a_lost_answer_corrects_those_that_were_saved(site):
    site.do("start", tank="A1", batch="B", at=site.ago(3))
    fields = {"kind": "nutrient", "amount_unit": "g", "nonce": "one", "ticked.a": "on", "tank.a": "A1", "batch.a": "B"}
    assert (
        "A2:"
        in site.do("add_to_tanks", **fields, amount="500", **{"ticked.b": "on", "tank.b": "A2", "batch.b": "B"})[1]
    )
    assert site.do("add_to_tanks", **fields, amount="50") == (200, "Logged in 1 tank.")
    assert re.findall(r"Added: nutrient, (\d+) g", site.tank("A1")) == ["50"]


def test_a_form_that_another_person_filled_in_is_not_saved_under_this_ones_name(site):
    assert "guest typed it" in site.do("start", tank="P1", batch="B", shown_person="guest")[1]


def test_a_first_temperature_that_was_typed_in_the_wrong_unit_is_questioned(site):
    site.do("start", tank="C1", batch="B", at=site.ago(3))
    assert "27.0 °F would be frozen" in site.do("sample", tank="C1", batch="B", temp="27")[1]


def test_a_brew_that_cannot_fit_its_tank_is_not_booked(site):
    site.do("save_tank", name="Small", volume="10")
    brew = {"tank": "Small", "needed_at": site.ago(-50), "gravity": "1.050"}
    assert "holds 10 bbl, so 100 bbl" in site.do("book_tank", **brew, volume="100")[1]
    assert site.do("book_tank", **brew) == (200, "Booked.")
