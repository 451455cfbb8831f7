"""A brand's process and its tasks, through the page, the API and the commands of one service in °F and SG."""

import html
import json
import re
from datetime import UTC, datetime

import pytest

from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.services.storage.registry import ApiToken, store, token_hash
from fermtwin.services.storage.sqlite.storage import SqliteStorage
from helpers import wait_for

LIMITS = {"temp_c": "66", "min_c": "60", "max_c": "72"}
HOPS = {"tasks.0.action": "dry_hop", "tasks.0.name": "<Citra>", "tasks.0.day": "0"}
RECIPE_FILE = {
    "name": "Imported",
    "batchSize": 20,
    "og": 1.0534,
    "fg": 1.0111,
    "fermentation": {"steps": [{"stepTemp": 18.123, "stepTime": 5}, {"stepTemp": 2, "stepTime": 2}]},
}


def queries(site):
    return CellarQueries(site.storage, Settings())


def recipe_in(site, tank_id):
    return queries(site).running_batch(tank_id).recipe


def process_of(site, brand):
    process = queries(site).read_registry().process(brand)
    return process and process.recipe


def form_at(site, path, **query):
    """Return what the page's form would post, if nothing were changed."""
    page = site.get(path, **query).text
    fields = dict(re.findall(r'<input (?:type="hidden" )?name="([^"]+)" value="([^"]*)"', page))
    for name, options in re.findall(r'<select name="([^"]+)"(.*?)</select>', page, re.DOTALL):
        fields[name] = next(iter(re.findall(r'value="([^"]*)" selected', options)), "")
    return {name: html.unescape(value) for name, value in fields.items()}


def opened_draft(site, action, **more):
    return form_at(site, site.post(f"/do/{action}", headers={"X-Requested-With": "fermtwin"}, **more).json()["go"])


def save(site, brand, **fields):
    assert site.do("save_process", **form_at(site, "/process", brand=brand) | LIMITS | fields) == (200, "Saved.")


@pytest.fixture
def command(site, fermtwin, monkeypatch):
    """Runs a command against the site's data folder."""
    monkeypatch.setenv("FERMTWIN_DATA", str(site.storage.database.path.parent))
    monkeypatch.setattr(SqliteStorage, "is_stopped", lambda _: False)

    def run(*words):
        result = fermtwin(*words)
        return result.stdout if result.returncode == 0 else f"refused: {result.stderr}"

    return run


def test_a_new_batch_gets_a_copy_however_it_is_started_and_nothing_is_armed(site, command):
    save(site, "Pale", **HOPS)
    first = process_of(site, "Pale")
    with site.storage.open_writer() as writer:
        store(writer, ApiToken(name="erp", role="operator", token_hash=token_hash("t"), time=datetime.now(UTC), by=""))
    bearer = {"Authorization": "Bearer t"}
    wait_for(lambda: site.get("/api/tanks", bearer).ok)
    posted = {"type": "batch_started", "tank_id": "A3", "batch_id": "3", "brand": "Pale", "time": site.ago(30)}

    assert site.do("start", tank="A1", batch="1", brand="pale")[0] == 200
    assert "pitched" in command("batch", "start", "A2", "2", "--brand", "PALE")
    assert site.post("/api/events", json=posted, headers=bearer).ok
    sheet = f"Time,Tank,Batch,Brand,Plato\n{site.ago(9)},A4,4,Pale,12\n{site.ago(1)},A4,4,Pale,11.5\n"
    assert site.do("import_log", file=("log.csv", sheet))[0] == 200
    assert site.do("start", tank="A5", batch="5", brand="Pale", recipe="lager")[0] == 200

    save(site, "Pale", temp_c="68")
    assert site.post("/api/events", json=posted | {"style": "IPA"}, headers=bearer).ok
    assert [recipe_in(site, f"A{number}") == first for number in range(1, 6)] == [True, True, True, True, False]
    tank = site.get("/api/tanks/A3", bearer).json()
    assert tank["mode"] == "advise"
    assert "TaskStatus" in site.get("/api/openapi.json", bearer).json()["components"]["schemas"]
    assert [(one["task"]["name"], one["done"]) for one in tank["batch"]["tasks"]] == [("<Citra>", None)]


def test_a_corrected_brand_brings_its_own_process_unless_a_recipe_was_chosen(site, command):
    save(site, "Wrong")
    save(site, "Right", temp_c="62")
    site.do("start", tank="B1", batch="11", brand="Wrong")
    command("batch", "start", "B1", "11", "--brand", "Right")
    assert recipe_in(site, "B1") == process_of(site, "Right")
    command("batch", "amend", "B1", queries(site).summary("B1").batch.pitch_id, "brand=Other")
    assert recipe_in(site, "B1") is None
    command("batch", "start", "B1", "11", "--recipe", "lager")
    command("batch", "start", "B1", "11", "--brand", "Right")
    assert recipe_in(site, "B1").temp_c == 11


def test_a_tap_logs_one_task_once_and_withdrawing_the_entry_opens_it_again(site, command):
    again = {"tasks.1.action": "dry_hop", "tasks.1.name": "<Citra>", "tasks.1.day": "5"}
    save(site, "Hazy", **HOPS, **again, **{"tasks.2.action": "spund", "tasks.2.plato": "1.020"})
    site.do("start", tank="C1", batch="21", brand="Hazy", at=site.ago(30))
    assert "Dry hop (&lt;Citra&gt;) on day 0 Due since" in site.tank("C1")
    assert "Spund at SG 1.020" in site.tank("C1")
    tap = {"tank": "C1", "batch": "21", "task_action": "dry_hop", "number": "1"}
    assert site.do("do_task", **tap, nonce="one") == (200, "Logged.")
    assert site.do("do_task", **tap, nonce="another phone") == (200, "That has been logged already.")
    assert site.do("do_task", **tap | {"batch": "20"}) == (400, "Batch 20 is no longer in this tank")
    hopped, later, _ = queries(site).load_tank("C1").status("C1").batch.tasks
    assert (hopped.state, later.state) == ("done", "upcoming")

    site.do("withdraw", record=queries(site).summary("C1").batch.id, entry=hopped.entry_id)
    assert "Task 1: Dry hop (<Citra>) on day 0. Due since" in command("batch", "show", "C1")
    assert "Spunding: Spunded." in command("batch", "done", "C1", "spund")
    assert "logged already" in command("batch", "done", "C1", "spund")
    assert "no such task" in command("batch", "done", "C1", "press")

    exported = site.get("/export", id=queries(site).summary("C1").batch.id).content
    site.do("import_log", file=("log.csv", exported))
    assert "Spund at 5.1 °P. Done on" in command("batch", "show", "C1")


def test_a_draft_applies_only_once_it_is_saved_and_saving_rounds_nothing(site):
    form = opened_draft(site, "import_process", files={"file": ("recipe.json", json.dumps(RECIPE_FILE))})
    assert (form["temp_c"], form["og_plato"], form["final_plato"]) == ("64.62", "1.053", "1.011")
    assert process_of(site, "Imported") is None
    assert site.do("save_process", **form) == site.do("save_process", **form) == (200, "Saved.")
    assert process_of(site, "Imported").model_dump_json() == form["shown"]

    rest = {"steps.2.kind": "rest", "steps.2.temp_c": "68", "steps.2.hours": "2", "tasks.0.action": ""}
    edited = form_at(site, "/process", brand="imported") | rest | {"final_plato": "1.008"}
    assert site.do("save_process", **edited)[0] == 200
    recipe = process_of(site, "Imported")
    assert [(step.kind, step.hours) for step in recipe.steps] == [("hold", 120), ("rest", 48), ("crash", 48)]
    assert recipe.tasks == [] and recipe.final_plato == pytest.approx(2.05, abs=0.02)
    assert "Not saved, since brewer saved" in site.do("save_process", **edited | {"yeast_strain": "stale"})[1]


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"temp_c": "80"}, "Temperature (°F): 80.0 °F must lie between 60.0 °F and 72.0 °F"),
        ({"tasks.0.action": "spund"}, "Task 1: say when it falls due"),
        ({"tasks.0.day": "3"}, "Task 1: choose what kind"),
        ({"final_plato": "1.010"}, "A final gravity needs the original gravity"),
        ({"brand": " "}, "Say which brand"),
    ],
)
def test_a_mistake_in_the_form_is_named_in_the_cellars_units(site, typed, reason):
    status, message = site.do("save_process", **{"brand": "Bad"} | LIMITS | typed)
    assert status == 400 and message.startswith(reason)


def test_a_draft_from_history_is_saved_by_command_and_survives_a_backup(site, command, monkeypatch, tmp_path):
    assert "nothing to draft from" in command("process", "draft", "Old")
    rows = "".join(f"{site.ago(900 - 48 * n)},D1,31,Old,{plato},19\n" for n, plato in enumerate((12, 6, 3, 3)))
    site.do("import_log", file=("log.csv", f"Time,Tank,Batch,Brand,Plato,Temperature (°C)\n{rows}"))
    assert site.do("end", tank="D1", batch="31")[0] == 200
    assert opened_draft(site, "draft_process", data={"brand": "old"})["attenuation_percent"] == "75"
    assert "nothing is saved" in command("process", "draft", "Old") and process_of(site, "Old") is None
    assert "Saved." in command("process", "draft", "Old", "--save")

    command("backup", tmp_path / "cellar.backup")
    monkeypatch.setenv("FERMTWIN_DATA", str(tmp_path / "restored"))
    command("restore", tmp_path / "cellar.backup")
    assert "Old: 19.0 °C, within 16.0 °C to 22.0 °C; from 12.0 °P to 3.0 °P" in command("process", "list")
    command("process", "remove", "old")
    assert "has no process" in command("process", "show", "Old")
