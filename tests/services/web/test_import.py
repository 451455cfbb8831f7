"""Importing a sheet through the page, and importing it again once it has changed."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from fermtwin.services.commands.records import change_record
from fermtwin.services.commands.sender import Commands, raise_refusal
from fermtwin.services.imports.apply import apply_plan
from fermtwin.services.imports.plan import plan_import
from fermtwin.services.imports.sameness import Calendar
from fermtwin.services.imports.sheet import Sheet
from fermtwin.services.presentation.batch_csv import csv_lines
from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.twin.logs import LogOptions
from fermtwin.twin.schema.events import (
    Addition,
    Amendment,
    BatchStarted,
    Note,
    Reading,
    ReadingStruck,
    Sample,
    Transfer,
    Withdrawal,
)
from helpers import wait_for

HEADER = "Date,Tank,Batch,Plato,Temp (C)"
NOW = datetime.now(UTC).replace(minute=7, second=0, microsecond=0) - timedelta(hours=1)


def ago(days):
    return NOW - timedelta(days=days)


def rows(tank, batch, *values):
    """Each value is a row's age in days, and then its cells."""
    return [",".join([ago(days).isoformat(), tank, batch, *map(str, cells)]) for days, *cells in values]


class Importer:
    """Imports sheets as the page's script does, and looks at the records."""

    def __init__(self, site):
        self.site, self.queries = site, CellarQueries(site.storage, Settings())

    def post(self, lines, header=HEADER, name="cellar.csv", **fields):
        files = {"file": (name, "\n".join([header, *lines]))}
        return self.site.post(
            "/do/import_log", data=fields, files=files, headers={"X-Requested-With": "fermtwin"}
        ).json()

    def preview(self, lines, **more):
        return self.post(lines, preview="yes", **more)

    def confirm(self, lines, **more):
        """Import a sheet, check that importing it again would change nothing, and return the preview's words."""
        shown = self.preview(lines, **more)
        reply = self.post(lines, confirm=shown["confirm"], **more)
        assert reply["complete"] and "Refused" not in str(reply), reply
        again = self.preview(lines, **more)
        assert again["confirm"] is None, words(again)
        return words(shown)

    def record(self, batch_id):
        [found] = self.queries.archive.named(batch_id)
        return self.queries.record(found.record_id)

    def samples(self, batch_id, name="plato"):
        return [getattr(event, name) for event in self.record(batch_id).events() if event.type == "sample"]

    def held(self, tank_id):
        batch = self.queries.summary(tank_id).batch
        return batch and batch.started.batch_id

    def send(self, *events):
        with self.site.storage.open_writer() as writer:
            named = [event.model_copy(update={"event_id": event.event_id or uuid4().hex}) for event in events]
            raise_refusal(Commands(self.queries, writer).submit(named))

    def correct(self, batch_id, plato, **changes):
        """Amend the sample with this gravity as a person does or, with no changes, withdraw it."""
        record = self.record(batch_id)
        [entry_id] = [key for key, entry in record.entries.items() if getattr(entry.event, "plato", None) == plato]
        about = {
            "tank_id": record.stay.tank_id,
            "time": NOW,
            "event_id": uuid4().hex,
            "by": "ana",
            "entry_id": entry_id,
        }
        with self.site.storage.open_writer() as writer:
            event = Amendment(**about, changes=changes) if changes else Withdrawal(**about)
            raise_refusal(change_record(Commands(self.queries, writer), record.id, [event]))


def words(reply):
    return " ".join([reply["message"], *(" ".join([one["title"], *one["lines"]]) for one in reply["sections"])])


@pytest.fixture(scope="module")
def importer(site):
    return Importer(site)


def test_the_record_follows_each_edit_of_its_sheet(importer):
    importer.confirm(rows("A1", "a1", (5, 16, 18), (4, 13, 19), (3, 9.5, 20), (2, 17.1, 20)))
    said = importer.confirm(rows("A1", "a1", (5, 16, 18), (4, 13, 19), (3, 9.5, 20), (2, 7.1, 20), (0.5, 5.8, 21)))
    assert importer.samples("a1") == [16, 13, 9.5, 7.1, 5.8] and "gravity 1.070 becomes 1.028" in said
    # A row is deleted, a gravity is blanked, and the last row gets an earlier date.
    said = importer.confirm(rows("A1", "a1", (5, 16, 18), (3, "", 20), (2, 7.1, 20), (1, 5.8, 21)))
    assert "New rows: 0. Already there: 2. Changed: 2. Removed: 1." in said
    assert importer.samples("a1") == [16, None, 7.1, 5.8] and importer.samples("a1", "time")[-1] == ago(1)
    importer.confirm(rows("A1", "a1", (5, 16, 18), (4, 13, 19), (3, 9.5, 20), (2, 7.1, 20), (1, 5.8, 21)))
    assert importer.samples("a1") == [16, 13, 9.5, 7.1, 5.8]


def test_only_what_was_shown_is_applied_and_only_once_it_is_confirmed(importer):
    sheet = rows("B1", "b1", (3, 12, 18), (2, 9, 19), (1, "nine", 19), (-2, 3, 19))
    shown = importer.preview([f"{row},ana" for row in sheet], header=f"{HEADER},Shift")
    for expected in ("Batch b1 starts in B1", "ignored Shift", "Could not be read: 1", "1 row dated in the future"):
        assert expected in words(shown)
    assert importer.held("B1") is None
    other = rows("B1", "b1", (3, 12, 18), (2, 8, 19))
    assert "out of date" in importer.post(other, confirm=shown["confirm"])["message"] and importer.held("B1") is None
    assert importer.post(other)["message"] == "New rows: 2. Already there: 0."  # A program may add without asking.
    assert not importer.post(sheet)["complete"] and importer.samples("b1") == [12, 8]
    assert "needs dates" in importer.post(["b2,0,12", "b2,1,9"], header="Batch,Day,Plato")["message"]
    assert "no batch in B2" in importer.post(sheet, tank="B2")["message"]


def test_what_people_did_on_the_page_stands(importer):
    sheet = rows("C1", "c1", (4, 14, 18), (3, 11, 19), (2, 18, 19))
    importer.confirm(sheet)
    importer.correct("c1", 11, temp_c=21.0)
    importer.correct("c1", 18)
    importer.send(Sample(tank_id="C1", time=ago(1) + timedelta(minutes=20), plato=6, by="ana"))
    said = importer.confirm([sheet[0], *rows("C1", "c1", (3, 10.5, 19)), sheet[2], *rows("C1", "c1", (1, 6, ""))])
    assert importer.samples("c1") == [14, 10.5, 6] and importer.samples("c1", "temp_c") == [18, 21, None]
    assert "69.8 °F and the sheet has 66.2 °F (amended by ana)" in said and "withdrawn by ana" in said


def test_a_sheet_of_one_week_or_of_the_lab_removes_nothing_else(importer):
    first = rows("D1", "d1", (9, 12, 18), (8, 7, 19), (7, 2.5, 19), (6, 2.5, 19))
    importer.confirm(first)
    importer.confirm([first[-1], *rows("D1", "d1", (2, 2.5, 19), (1, 2.4, 19))])
    lab = {"header": "Date,Tank,Batch,Plato,Diacetyl (mg/L)", "name": "lab.csv"}
    importer.confirm(rows("D1", "d1", (8, 7.2, 0.5), (1.5, "", 0.1)), **lab)
    assert importer.preview(first)["confirm"] is None and importer.record("d1").started.time == ago(9)
    assert importer.samples("d1") == [12, 7, 7.2, 2.5, 2.5, 2.5, None, 2.4]


def test_batches_end_move_and_follow_one_another_as_the_sheet_says(importer):
    sheet = [
        *rows("E1", "e0", (40, 12, 18), (35, 3, 18)),
        *rows("E1", "e1", (12, 12, 18), (10, 5, 18)),
        *rows("E2", "e2", (11, 13, 18), (9, 4, 18)),
    ]
    assert "touch no tank: 1" in importer.confirm(sheet)
    assert importer.record("e0").course.ended == ago(35) and (importer.held("E1"), importer.held("E2")) == ("e1", "e2")
    partition, history_id = importer.queries.partition_of("E2"), importer.record("e0").id.encode()
    wait_for(
        lambda: history_id in importer.site.storage.checkpoints.load_some(partition, ["memory"]).get("memory", b"")
    )
    sheet += [*rows("E2", "e1", (6, 3, 4)), *rows("E1", "e3", (2, 15, 18))]
    sheet += [*rows("E3", "e4", (5, 11, 18)), *rows("E4", "e4", (3, 6, 18))]
    said = importer.confirm(sheet)
    assert "e2 ends in E2" in said and "e1 moves from E1 to E2" in said
    assert [importer.held(f"E{number}") for number in (1, 2, 3, 4)] == ["e3", "e1", None, "e4"]
    assert importer.samples("e1") == [12, 5, 3] and [stay.tank_id for stay in importer.record("e4").course.stays] == [
        "E3",
        "E4",
    ]
    # This week's sheet has neither the batch that left E1, nor the tank that e4 came from.
    importer.confirm([*rows("E1", "e5", (0.5, 16, 18)), *rows("E5", "e4", (0.5, 3, 2))])
    assert [importer.held(tank) for tank in ("E1", "E4", "E5")] == ["e5", None, "e4"] and importer.samples("e3") == [15]


def test_a_resting_batch_is_running_an_old_one_is_not_and_a_person_can_say_otherwise(importer):
    lager, wine = rows("F1", "f1", (45, 12, 10), (32, 3, 10)), rows("F2", "f2", (150, 23, 20), (130, -1, 15))
    sheet = [
        *lager,
        *wine,
        *rows("F3", "f3", (800, 12, 18), (790, 3, 18)),
        *rows("F4", "f4", (70, 12, 18), (60, 3, 18)),
    ]
    choices = {choice["batch_id"]: choice for choice in importer.preview(sheet)["choices"]}
    assert {name: one["is_running"] for name, one in choices.items()} == {
        "f1": True,
        "f2": True,
        "f3": False,
        "f4": False,
    }
    importer.confirm(sheet, **{choices["f2"]["name"]: "no"})
    assert [importer.held(f"F{number}") for number in (1, 2, 3, 4)] == ["f1", None, None, None]
    importer.confirm([*sheet, *rows("F1", "f1", (0, 2.5, 1)), *rows("F4", "f4", (0, 2.8, 18))])
    assert (importer.held("F2"), importer.held("F4")) == (None, "f4")
    assert (importer.samples("f1"), importer.samples("f4")) == ([12, 3, 2.5], [12, 3, 2.8])


def test_a_floats_log_is_put_right_by_the_half_hour_and_what_was_struck_stays_out(importer):
    def log(count, raised=()):
        return [f"{ago(3 - row / 144).isoformat()},{12 - row / 100 + (row in raised):.2f}" for row in range(count)]

    def curve():
        [track] = importer.record("g1").history.tracks_of("plato")
        return {round(hours * 6): value for hours, value in track.points()}

    there = {"header": "Time,Plato", "name": "float.csv", "tank": "G1"}
    importer.send(BatchStarted(tank_id="G1", batch_id="g1", time=ago(3)))
    importer.confirm(log(101, raised=range(31, 37)), **there)
    importer.send(ReadingStruck(tank_id="G1", time=NOW, reading_time=ago(2.58), until=ago(2.5), by="ana"))
    said = importer.confirm(log(200), **there)
    assert "New rows: 99." in said and "Changed: 6." in said and "which a person struck" in said
    assert curve() == {row: round(12 - row / 100, 2) for row in range(200) if not 61 <= row <= 72}


def test_rows_that_the_release_imported_are_not_doubled(importer):
    old = [(4, 14), (3, 11), (2, 9), (1, 17)]
    importer.send(BatchStarted(tank_id="H1", batch_id="h1", time=ago(4), by="ana"))
    importer.send(*(Reading(tank_id="H1", time=ago(days), plato=plato, temp_c=18) for days, plato in old))
    importer.send(Sample(tank_id="H1", time=ago(4), nitrogen_mg_l=90, event_id=f"row {int(ago(4).timestamp())} 1"))
    header = f"{HEADER},YAN"
    sheet = rows("H1", "h1", (4, 14, 18, 90), (3, 11, 18, ""), (2, 9, 18, ""), (1, 17, 18, ""))
    assert importer.preview(sheet, header=header)["confirm"] is None
    importer.confirm([*sheet[:3], *rows("H1", "h1", (1, 7, 18, ""))], header=header)
    history = importer.record("h1").history
    assert [row.values["plato"] for row in history.rows(history.tracks)] == [14, 11, 9, 7]


def test_an_export_of_a_split_batch_gives_each_part_its_rows(importer):
    header = "Time,Tank,Batch,Entry,Gravity (°P),Volume (L),To tank,ID"
    shared = rows("M1", "m1", (5, "pitch", "", 900, "", "a"), (4, "sample", 9, "", "", "b"))
    shared += rows("M1", "m1", (3, "transfer", "", 300, "M2", "c"))
    importer.confirm([*shared, *rows("M1", "m1", (2, "sample", 4, "", "", "d")), *shared], header=header)
    records = [importer.queries.record(one.record_id) for one in importer.queries.archive.named("m1")]
    gravities = {one.stay.tank_id: [row.plato for row in one.events() if row.type == "sample"] for one in records}
    assert gravities == {"M1": [9, 4], "M2": [9]}


def test_an_export_just_after_a_split_neither_ends_the_parent_nor_doubles_a_late_addition(importer):
    importer.send(BatchStarted(tank_id="N1", time=ago(3), batch_id="n1", og_plato=12, volume_l=900))
    importer.send(Transfer(tank_id="N1", time=ago(1), to_tank_id="N2", volume_l=300))
    importer.send(Addition(tank_id="N1", time=ago(2), kind="nutrient"))

    def exported():
        return [line for one in ids for line in importer.site.get("/export", id=one).text.splitlines()[1:]]

    ids = [wait_for(lambda tank_id=tank_id: importer.queries.summary(tank_id).batch).id for tank_id in ("N1", "N2")]
    wait_for(lambda: sum("addition" in line for line in exported()) == 2)
    header = importer.site.get("/export", id=ids[0]).content.decode("utf-8-sig").splitlines()[0]
    assert [line.split(",")[2] for line in exported() if "addition" in line] == ["N1", "N1"]
    assert "nothing to change" in importer.preview(exported(), header=header)["message"]


def test_an_export_changes_nothing_until_it_is_edited(importer):
    importer.confirm(rows("I1", "i1", (3, 12, 18), (2, 9, 19)))
    importer.send(Sample(tank_id="I1", time=ago(1), plato=6, method="density_meter", note="=hazy", by="ana"))
    said = {"operation": "harvest_yeast", "stage": "resting", "normal": "late_start"}
    importer.send(Note(tank_id="I1", time=ago(0.5), note="Cropped", **said))
    header, *lines = "".join(csv_lines([importer.record("i1").events()], importer.queries.display_units)).splitlines()
    assert importer.preview(lines, header=header)["message"].endswith(
        "nothing to change. New rows: 0. Already there: 4."
    )
    importer.confirm([line.replace("sample,6,", "sample,5,") for line in lines], header=header)
    assert importer.samples("i1") == [12, 9, 5]


def test_todays_row_is_entered_in_the_morning_and_is_no_change_in_the_afternoon(importer, tmp_path):
    zone, day = ZoneInfo("UTC"), ago(2).replace(hour=0)
    path = tmp_path / "cellar.csv"
    path.write_text(
        "\n".join([HEADER, f"{day:%Y-%m-%d},J1,j1,12,18", f"{day + timedelta(days=1):%Y-%m-%d},J1,j1,9,18"])
    )

    def plan_at(hour):
        calendar = Calendar(day.replace(hour=hour), zone)
        return plan_import(importer.queries, Sheet.read(path, LogOptions(), [], calendar), calendar, "ana")

    with importer.site.storage.open_writer() as writer:
        assert apply_plan(plan_at(7), importer.queries, writer) == []
    assert importer.samples("j1", "time") == [day.replace(hour=7)] and not plan_at(9).steps and not plan_at(15).steps


def test_the_command_shows_a_preview_and_saves_nothing_unless_it_is_confirmed(importer, fermtwin, monkeypatch):
    monkeypatch.setenv("FERMTWIN_DATA", str(importer.site.storage.database.path.parent))
    Path("cellar.csv").write_text("\n".join([HEADER, *rows("K1", "k1", (70, 12, 18), (60, 3, 18))]))
    monkeypatch.setattr("typer.confirm", lambda question: False)
    declined = fermtwin("batch", "import", "cellar.csv")
    assert declined.returncode == 1 and "New rows: 2." in declined.stdout and not importer.queries.archive.named("k1")
    assert fermtwin("batch", "import", "cellar.csv", "--running", "k1", "--yes").returncode == 0
    assert importer.held("K1") == "k1" and importer.samples("k1") == [12, 3]


def test_in_a_browser_an_import_waits_to_be_confirmed_whatever_starts_meanwhile(importer, browser, tmp_path):
    (path := tmp_path / "cellar.csv").write_text("\n".join([HEADER, *rows("L1", "<b>l1", (70, 12, 18), (60, 3, 18))]))
    with browser.new_context() as context:
        address = importer.site.address
        context.add_cookies(
            [{"name": one.name, "value": one.value, "url": address} for one in importer.site.http.cookies]
        )
        page = context.new_page()
        page.goto(f"{address}/round")
        page.evaluate("document.getElementById('import').closest('details').open = true")
        page.get_by_label("File").set_input_files(path)
        page.get_by_role("button", name="Preview").click()
        page.get_by_label("Batch <b>l1 in L1, last measured").select_option("Still in its tank")
        page.get_by_text("Batch <b>l1 starts in L1").wait_for()
        importer.confirm(rows("L2", "l2", (2, 12, 18), (1, 10, 18)))  # which gives the round a new row
        wait_for(lambda: "L2" in importer.site.http.get(f"{address}/round").text)
        page.evaluate("refresh()")
        page.wait_for_timeout(300)  # for any reload to begin
        assert importer.held("L1") is None
        page.get_by_role("button", name="Import this").click()
        page.get_by_role("button", name="Import this").wait_for(state="hidden")
    assert importer.held("L1") == "<b>l1"


def test_columns_are_chosen_on_a_phone_and_remembered(importer, browser, tmp_path, fermtwin, monkeypatch):
    header = "Date,Tank,Batch,<i>Spindle north,Float 1 Brix,Float 2 Brix,Temp (C)"
    lines = rows("CC1", "cc1", (3, 1, 14, 12, 18), (2, 1, 13, 9, 18))
    (path := tmp_path / "floats.csv").write_text("\n".join([header, *lines]))
    with browser.new_context(viewport={"width": 375, "height": 700}) as context:
        address = importer.site.address
        context.add_cookies(
            [{"name": one.name, "value": one.value, "url": address} for one in importer.site.http.cookies]
        )
        page = context.new_page()
        page.goto(f"{address}/round")
        page.evaluate("document.getElementById('import').closest('details').open = true")
        form = page.locator("#import")
        form.get_by_label("File").set_input_files(path)
        form.get_by_role("button", name="Preview").click()
        form.get_by_text("could each hold “Gravity”: say which column holds what").wait_for()
        assert not form.locator("i").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        form.locator("[name=column_plato]").select_option(label="Float 2 Brix: 12; 9")
        form.get_by_role("button", name="Import this").wait_for()
        form.get_by_role("button", name="Import this").click()
        form.get_by_role("button", name="Import this").wait_for(state="hidden")
    assert importer.samples("cc1") == [12, 9]
    importer.confirm([*lines, *rows("CC1", "cc1", (1, 1, 12, 6, 18))], header=header, name="later.csv")
    assert importer.samples("cc1") == [12, 9, 6]
    assert not importer.preview(lines, header=header.replace("north", "south"))["is_read"]
    monkeypatch.setenv("FERMTWIN_DATA", str(importer.site.storage.database.path.parent))
    assert "could each hold" not in fermtwin("batch", "import", path).stderr


def test_correcting_a_mistyped_batch_name_in_the_last_row_brings_the_batch_back(importer):
    earlier = rows("TY1", "typo1", (4, 12, 18), (3, 10, 18), (2, 7, 18))
    importer.confirm(earlier)
    importer.confirm([*earlier, *rows("TY1", "typo11", (1, 4, 18))])
    assert importer.held("TY1") == "typo11"
    said = importer.confirm([*earlier, *rows("TY1", "typo1", (1, 4, 18))])
    assert importer.held("TY1") == "typo1" and importer.samples("typo1") == [12, 10, 7, 4]
    assert "typo11" in said and not importer.queries.archive.named("typo11")


def test_a_batch_that_a_person_has_worked_on_is_not_taken_for_a_mistyped_name(importer):
    earlier = rows("TY2", "typo2", (4, 12, 18), (3, 10, 18), (2, 7, 18))
    importer.confirm(earlier)
    importer.confirm([*earlier, *rows("TY2", "typo22", (1, 4, 18))])
    importer.send(Note(tank_id="TY2", time=NOW, note="Smells fine"))
    importer.confirm([*earlier, *rows("TY2", "typo2", (1, 4, 18))])
    assert importer.held("TY2") == "typo22"


def test_correcting_a_name_that_was_another_tanks_batch_puts_both_back(importer):
    importer.confirm(rows("TY3", "typo3", (6, 12, 18), (5, 9, 18), (2.5, 7, 18)), name="three.csv")
    earlier = rows("TY4", "typo4", (4, 14, 18), (3, 10, 18), (2, 7, 18))
    importer.confirm(earlier)
    importer.confirm([*earlier, *rows("TY4", "typo3", (1, 4, 18))])
    assert (importer.held("TY3"), importer.held("TY4")) == (None, "typo3")
    importer.confirm([*earlier, *rows("TY4", "typo4", (1, 4, 18))])
    assert (importer.held("TY3"), importer.held("TY4")) == ("typo3", "typo4")
    assert (importer.samples("typo3"), importer.samples("typo4")) == ([12, 9, 7], [14, 10, 7, 4])


def test_a_late_row_of_a_tanks_earlier_batch_does_not_withdraw_the_next(importer):
    earlier = rows("TY5", "typo5", (9, 12, 18), (7, 6, 18), (5, 2.5, 18))
    importer.confirm(earlier, name="five.csv")
    importer.confirm([*earlier, *rows("TY5", "next5", (3, 14, 18))])
    importer.confirm([*earlier, *rows("TY5", "typo5", (2, 2.4, 2))], name="five.csv")
    assert importer.held("TY5") == "next5" and importer.samples("next5") == [14]
