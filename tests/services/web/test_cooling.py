"""Chillers and bookings in a running service, through the API, the command line and the page."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from fermtwin.control import Cellar
from fermtwin.services import cooling
from fermtwin.services.presentation.cooling import parse_prices, prices_text
from fermtwin.services.storage.position import Position
from fermtwin.services.storage.registry import ApiToken, store, token_hash
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, partition_of
from fermtwin.services.worker.partition import Partition
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import parse_input
from fermtwin.twin.schema.outputs import parse_output
from helpers import wait_for

TOKEN = {"Authorization": "Bearer secret"}
RECIPE = {"temp_c": 19, "min_c": 15, "max_c": 24, "jacket": "heating-and-cooling"}
WAIT_S = 10


@pytest.fixture(scope="module")
def site(running):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cooling, "LOOK_EVERY_SECONDS", 0.05)
        with running() as visitor:
            token = ApiToken(
                name="erp", role="operator", token_hash=token_hash("secret"), by="test", time=datetime.now(UTC)
            )
            with visitor.storage.open_writer() as writer:
                store(writer, token)
            yield visitor


@pytest.fixture
def cli(site, fermtwin, monkeypatch):
    monkeypatch.setenv("FERMTWIN_DATA", str(site.storage.database.path.parent))
    for name, value in {
        "GRAVITY_UNIT": "sg",
        "TEMP_UNIT": "f",
        "VOLUME_UNIT": "bbl",
        "TIME_ZONE": "America/Denver",
    }.items():
        monkeypatch.setenv(f"FERMTWIN_{name}", value)
    return fermtwin


def post(site, *events):
    """Return each event's status, or its reason if it was not applied."""
    answer = site.post("/api/events", json=[{"time": site.ago(0)} | event for event in events], headers=TOKEN).json()
    return [one["reason"] or one["status"] for one in answer["items"]] if "items" in answer else answer["error"]


def get(site, path):
    return site.get(f"/api/{path}", TOKEN).json()


def chiller(site, name):
    return next((one for one in get(site, "chillers")["items"] if one["chiller_id"] == name), None)


def setting(name, tanks, capacity_kw=0.2):
    return {"type": "chiller_set", "chiller_id": name, "capacity_kw": capacity_kw, "tanks": tanks}


def fermenting(tank_id, site):
    started = {"type": "batch_started", "batch_id": f"in {tank_id}", "style": "ale", "og_plato": 16, "volume_l": 4000}
    readings = [
        {"time": site.ago(hours), "plato": 9 + hours / 4, "temp_c": 19.0, "setpoint_c": 19.0}
        for hours in (half_hours / 2 for half_hours in range(50, -1, -1))
    ]
    sample = {"type": "sample", "plato": 9}  # A person's entry has the tank judged at once.
    events = [started | {"time": site.ago(30), "recipe": RECIPE}, *readings, sample]
    return [{"tank_id": tank_id} | event for event in events]


def logged(site, number):
    with site.storage.open_partition_reader() as reader:
        return reader.read(INPUTS, number, 0, 100_000)


def inputs(site, kind, chiller_id):
    """Return a chiller's inputs of one type, each with its partition."""
    events = [(number, parse_input(record.value)) for number in range(PARTITIONS) for record in logged(site, number)]
    return [(number, event) for number, event in events if event.type == kind and event.chiller_id == chiller_id]


def test_tanks_in_different_partitions_are_allocated_once_through_the_log_and_a_replay_agrees(site):
    partitions = {name: partition_of(name, PARTITIONS) for name in ("FV1", "FV2")}
    assert len(set(partitions.values())) == 2
    booked = {"type": "tank_booked", "tank_id": "FV3", "booking_id": "b", "needed_at": site.ago(-9)}
    glycol = setting("Glycol", ["fv1", "FV2", "FV3", "Spare"], 0.1)
    events = [*fermenting("FV1", site), *fermenting("FV2", site), booked, glycol]
    assert set(post(site, *events)) == {"applied"}
    assert chiller(site, "Glycol")["time_zone"] == "America/Denver"

    def advised():
        return all("chiller" in (get(site, f"tanks/{name}")["proposal"] or {}).get("reason", "") for name in partitions)

    wait_for(lambda: advised() and chiller(site, "Glycol")["alerts"], WAIT_S)
    assert chiller(site, "Glycol")["shortage"]["peak_kw"] > 1
    assert {event.tank_id: number for number, event in inputs(site, "allocation", "Glycol")} == partitions
    plans = inputs(site, "chiller_planned", "Glycol")
    assert {number for number, _ in plans} == {partition_of("Glycol", PARTITIONS)}
    assert len({plan.basis for _, plan in plans}) == len(plans)
    metrics = site.get("/metrics").text
    assert 'capacity_watts{chiller_id="Glycol"} 100\n' in metrics and 'peak_watts{chiller_id="Glycol"}' in metrics
    assert '"Capacity"' in site.get("/cooling").text

    assert post(site, {"type": "acknowledgement", "tank_id": "glycol", "kind": "chiller_overload"}) == ["applied"]
    assert chiller(site, "Glycol")["alerts"][0]["state"] == "acknowledged"
    assert not {"Glycol", "Spare"} & {tank["tank_id"] for tank in get(site, "tanks")["items"]}

    with site.storage.open_reader(OUTPUTS.values()) as reader:
        published = {output.id: output for output in map(parse_output, reader.drain())}
    replayed = {
        output.id: output
        for number in range(PARTITIONS)
        for output in Partition(number, PARTITIONS, Cellar(), Position(), 0).process(logged(site, number))
    }
    assert published and {key: replayed.get(key) for key in published} == published


def test_one_chillers_failure_is_an_outage_and_two_others_each_get_their_alert(site, cli, monkeypatch):
    plan_chiller = cooling.plan_chiller
    monkeypatch.setattr(
        cooling, "plan_chiller", lambda one, *rest: 1 / 0 if one.chiller_id == "A" else plan_chiller(one, *rest)
    )
    events = [
        *fermenting("T2", site),
        *fermenting("T3", site),
        setting("A", ["T1"]),
        setting("B", ["T2"]),
        setting("C", ["T3"]),
    ]
    assert set(post(site, *events)) == {"applied"}

    def standing():
        return {one["chiller_id"][0]: one for one in get(site, "alerts?kind=chiller_overload")["items"]}

    wait_for(lambda: {"B", "C"} <= standing().keys(), WAIT_S)
    page = site.get("/").text
    assert (
        "the plan for chiller A: division by zero" in page
        and standing()["B"]["id"] in page
        and standing()["C"]["id"] in page
    )
    assert site.do("acknowledge_chiller", alert=standing()["B"]["id"]) == (200, "Acknowledged.")
    assert [standing()[name]["state"] for name in "BC"] == ["acknowledged", "raised"]
    assert "Acknowledged" in cli("chiller", "ack", "c").stdout
    assert "would run short" in cli("chiller", "list").stdout
    assert cli("chiller", "remove", "c").returncode == 0
    wait_for(lambda: "C" not in standing() and chiller(site, "C") is None, WAIT_S)


def test_a_chiller_is_set_in_the_cellars_units_and_a_slip_is_questioned(site, cli):
    site.do("save_tank", name="U1")
    command = ("chiller", "set", "Yard", "--capacity-kw", 9, "--room", 68, "--prices", "7-22=0.3 22-7=0.1", "--tank")
    assert "no tank named UI. If that is right, add --sure" in cli(*command, "UI").stderr
    assert cli(*command, "u1").returncode == cli("chiller", "set", "yard", "--capacity-kw", 12).returncode == 0
    saved = chiller(site, "Yard")
    assert (saved["tanks"], saved["capacity_kw"], saved["room_c"], saved["prices"][6:8]) == (["U1"], 12, 20, [0.1, 0.3])
    assert "dated later" in post(site, setting("Yard", ["U1"]) | {"time": site.ago(1)})[0]
    assert "exists already" in site.do("set_chiller", name="YARD", capacity="3", **{"tank.U1": "yes"})[1]
    assert site.do("set_chiller", name="Yard", exists="yes", capacity="3", **{"tank.U1": "yes"})[0] == 200
    assert chiller(site, "Yard")["capacity_kw"] == 3


@pytest.mark.parametrize("kind", ["allocation", "chiller_planned"])
def test_a_program_cannot_post_a_plan(site, kind):
    assert "not one that can be posted" in post(site, {"type": kind})


def test_a_planned_brew_takes_its_brands_process_and_can_be_cancelled(site, cli):
    site.http.put(f"{site.address}/api/processes/Pale", json=RECIPE, headers=TOKEN)
    site.do("save_tank", name="K1", volume="10")
    needed = (datetime.now(ZoneInfo("America/Denver")) + timedelta(days=2)).replace(
        hour=9, minute=0, second=0, microsecond=0
    )
    typed = f"{needed:%Y-%m-%d %H:%M}"
    assert "no tank named KI" in cli("tank", "book", "KI", typed).stderr
    assert "needs its original gravity" in cli("tank", "book", "k1", typed, "--brand", "Pale").stderr
    assert "10 bbl of pale at" in cli("tank", "book", "k1", typed, "--brand", "pale", "--og", "1.050").stdout
    [booking] = get(site, "tanks/K1")["bookings"]
    assert datetime.fromisoformat(booking["needed_at"]) == needed and booking["brew"]["recipe"]["max_c"] == 24
    assert booking["booking_id"] in cli("tank", "bookings").stdout and "10 bbl of pale" in site.tank("K1")
    assert cli("tank", "unbook", "K1", booking["booking_id"]).returncode == 0
    assert get(site, "tanks/K1")["bookings"] == []

    brew = {"volume_l": 900, "og_plato": 12, "brand": "Pale"}
    booked = {"type": "tank_booked", "tank_id": "K2", "booking_id": "b1", "needed_at": needed.isoformat(), "brew": brew}
    assert post(site, booked) == ["applied"]
    assert get(site, "tanks/K2")["bookings"][0]["brew"]["recipe"]["max_c"] == 24
    assert site.do("cancel_booking", tank="K2", booking="b1")[0] == 200


def test_a_booked_tank_shows_its_chance_of_being_empty_in_time(site):
    by_hand = [event for event in fermenting("K3", site) if "temp_c" not in event]
    post(site, *by_hand)
    assert "Needed at: must lie within" in site.do("book_tank", tank="K3", needed_at=site.ago(1))[1]
    assert site.do("book_tank", tank="K3", needed_at=site.ago(-24)) == (200, "Booked.")
    assert get(site, "tanks/K3")["batch"]["on_time_probability"] < 0.5
    assert "The chance that it is empty in time is" in site.tank("K3")


def test_prices_are_read_back_as_they_are_shown():
    prices = [hour // 5 - 0.25 for hour in range(24)]
    assert parse_prices(prices_text(prices)) == parse_prices(",".join(map(str, prices))) == prices


@pytest.mark.parametrize(
    ("typed", "cause"), [("1 2 3", "24 numbers"), ("7-22=1", "0:00 has none"), ("0-24=1 3-4=2", "3:00 has two")]
)
def test_prices_must_cover_each_hour_once(typed, cause):
    with pytest.raises(InputError, match=cause):
        parse_prices(typed)
