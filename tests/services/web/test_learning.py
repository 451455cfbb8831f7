"""The time to a gravity, the running score and a batch's profile, on the page, in the API and on the command line."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from fermtwin.control.cellar.arrival import ArrivalTimes
from fermtwin.services.commands import records, teaching
from fermtwin.services.commands.sender import Commands
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.outlook import describe_arrival
from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.services.storage.registry import ApiToken, store, token_hash
from fermtwin.twin import BatchEnded, BatchStarted, ModeSet, Reading, Sample
from fermtwin.twin.chemistry.units import POINTS_PER_PLATO
from helpers import ALE, at, wait_for
from manual import ROOT

NOW = datetime.now(UTC).replace(microsecond=0)
BRAND = "<i>Pale</i>"


def brew(batch_id, days_ago, days):
    """A batch in FV1 that is sampled daily. Beside each sample, a float reads 1 °P too high."""
    pitched = NOW - timedelta(days=days_ago, hours=2)
    events = [BatchStarted(tank_id="FV1", time=pitched, batch_id=batch_id, brand=BRAND, og_plato=12)]
    for day in range(days + 1):
        about, plato = {"tank_id": "FV1", "time": pitched + timedelta(days=day, hours=1)}, round(ALE(24 * day + 1), 1)
        events += [Sample(**about, plato=plato, temp_c=20, ph=4.5), Reading(**about, plato=plato + 1, sensor_id="red")]
    return events


def ended(batch_id, days_ago):
    return batch_id, [*brew(batch_id, days_ago, 7), BatchEnded(tank_id="FV1", time=NOW - timedelta(days=days_ago - 8))]


def queries_of(site):
    return CellarQueries(site.storage, Settings())


def api(site, path, **query):
    return site.get(f"/api/{path}", headers={"Authorization": "Bearer secret"}, **query)


@pytest.fixture(scope="module")
def cellar(running):
    """A service whose archive held three batches that had taught it nothing, and which now runs a fourth."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "teach", lambda *_: None)
        patch.setattr(teaching, "WAIT_S", 0.05)
        has_history = []
        teach = teaching.teach_missed_batches
        patch.setattr("fermtwin.services.app.teach_missed_batches", lambda one: teach(one) if has_history else iter(()))
        with running() as site:
            queries = queries_of(site)
            with site.storage.open_writer() as writer:
                store(writer, ApiToken(name="erp", role="viewer", token_hash=token_hash("secret"), by="test", time=NOW))
                histories = [ended(f"B{number}", 50 - 10 * number) for number in range(3)]
                records.add_histories(Commands(queries, writer), histories)
            site.before = api(site, "score").json(), site.get("/metrics").text
            has_history.append(True)
            wait_for(lambda: len(queries.learnt_record_ids()) == 3, 20)
            start, *measured = brew("B3", 2, 2)
            with site.storage.open_writer() as writer:
                writer.write([start, ModeSet(tank_id="FV1", time=start.time, mode="off"), *measured])
            wait_for(lambda: (api(site, "tanks/FV1").json().get("forecast") or {"hours": 0})["hours"] > 48, 20)
            yield site
            queries.archive.close()


def test_batches_that_taught_nothing_are_taught_once(cellar):
    queries = queries_of(cellar)
    assert queries.learnt_record_ids() == {"B0", "B1", "B2"}
    steps = teaching.teach_missed_batches(queries)
    assert teaching.REST_S not in iter(steps.__next__, teaching.IDLE_S)  # It rests after each lesson that it draws.
    queries.archive.close()


def test_the_score_is_on_the_page_in_the_api_and_in_every_query_of_its_panel(cellar):
    unscored, metrics = cellar.before
    assert (unscored["batches"], unscored["error_plato"]) == (0, None) and "\nfermtwin_score_batches 0\n" in metrics
    score = api(cellar, "score").json()
    assert score["batches"] == 3 and score["compared_error_plato"] < score["error_plato"]
    page = cellar.get("/accuracy").text
    assert "latest 3 batches" in page and f"off by {POINTS_PER_PLATO * score['error_plato']:.1f} gravity points" in page
    gauges = dict(re.findall(r"^fermtwin_score_(\w+) (\S+)$", cellar.get("/metrics").text, re.MULTILINE))
    charted = re.findall(r"fermtwin_score_(\w+)", (ROOT / "deploy/grafana/dashboards/cellar.json").read_text())
    assert len(charted) == 3 and all(float(gauges[name]) == score[name] for name in charted)


def test_every_face_says_when_a_gravity_is_reached_or_that_it_will_not_be(cellar, fermtwin, monkeypatch):
    soon, passed, never = (api(cellar, "when", tank_id="fv1", plato=plato).json() for plato in (3, 11.5, -1))
    low, median, high = (datetime.fromisoformat(soon[name]) for name in ("low", "median", "high"))
    assert low < NOW + timedelta(hours=18.6) < high and low < median < high  # The curve crosses 3 °P then.
    assert passed["is_reached"] and not soon["is_reached"] and never["median"] is None
    assert api(cellar, "when", tank_id="FV9", plato=3).status_code == 404
    assert [api(cellar, "when", tank_id="FV1", plato=bad).status_code for bad in (None, "nan", 99)] == [400] * 3
    operation = api(cellar, "openapi.json").json()["paths"]["/api/when"]["get"]
    assert all(one["required"] for one in operation["parameters"]) and "404" in operation["responses"]

    assert "FV1 should reach SG 1.012 around" in cellar.tank("FV1", when="1012")
    assert "FV1 was already down to SG 1.046" in cellar.tank("FV1", when="1.046")
    assert "Gravity: &lt;b&gt; is not a number." in cellar.tank("FV1", when="<b>")

    monkeypatch.setenv("FERMTWIN_DATA", str(cellar.storage.database.path.parent))
    assert f"around {DisplayUnits().moment(median)}." in fermtwin("when", "fv1", "3").stdout
    assert fermtwin("when", "FV1", "-1").stdout == "FV1 is not expected to reach -1.0 °P within six weeks.\n"
    assert "These have one: FV1" in fermtwin("when", "FV9", "3").stderr


@pytest.mark.parametrize(
    ("hours", "said"),
    [
        ((30, None, None), "not expected to reach 3.0 °P within six weeks. It still might, on Thu 2 May, 06:00"),
        ((30, 40, None), "as early as Thu 2 May, 06:00, but it may also stop short"),
        ((20, 30, 40), "between now and Thu 2 May, 16:00"),
        ((10, 20, 40), "should have reached 3.0 °P around Wed 1 May, 20:00. A sample would confirm it"),
    ],
)
def test_a_doubtful_or_overdue_time_is_called_so(hours, said):
    arrival = ArrivalTimes(3, False, *(one and at(one) for one in hours))
    assert said in describe_arrival("FV1", arrival, DisplayUnits(), now=at(24))


def test_a_running_batch_shows_its_brands_habits_and_its_instruments_errors(cellar):
    batch = api(cellar, "batches/B3").json()
    assert (batch["profile"]["batches"], batch["profile"]["temp_c"]) == (3, {"low": 20, "high": 20})
    assert batch["profile"]["final_plato"] == pytest.approx(2.4, abs=0.2)
    sensor, samples = batch["instruments"]
    assert (sensor["sensor_id"], samples["kind"]) == ("red", "sample")
    assert (sensor["bias_plato"], sensor["usual"]["bias_plato"]) == pytest.approx((1, 1), abs=0.1)
    for page in (cellar.get("/tank", id="FV1").text, cellar.get("/batch", id=batch["record_id"]).text):
        assert "3 earlier batches of &lt;i&gt;Pale" in page and "ferment at 68.0 °F." in page
        assert "It reads 4.1 gravity points high" in page
    assert api(cellar, "batches/B0").json()["profile"] is None


def test_a_what_if_goes_by_the_earlier_batches_as_the_forecast_does(cellar):
    assert "and settle no sooner" in cellar.tank("FV1", **{"try": "68"})


def test_a_batch_that_is_not_yet_measured_does_not_deny_its_brands_earlier_batches(cellar):
    with cellar.storage.open_writer() as writer:
        writer.write([BatchStarted(tank_id="FV2", time=datetime.now(UTC), batch_id="B4", brand=BRAND)])
    wait_for(lambda: "B4" in api(cellar, "tanks/FV2").text)  # The archive may have it before the tank's page does.
    page = cellar.tank("FV2")
    assert "No batch of" not in page and "has not compared this batch with any earlier batch of &lt;i&gt;Pale" in page
    with cellar.storage.open_writer() as writer:
        writer.write([Sample(tank_id="FV2", time=datetime.now(UTC), plato=12)])
    wait_for(lambda: "3 earlier batches of &lt;i&gt;Pale" in cellar.tank("FV2"))
