"""The `batch` commands, against the real worker on its own clock."""

import asyncio
import io
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from fermtwin.services.worker import ticker, worker
from fermtwin.services.worker.context import WorkerContext
from fermtwin.services.worker.embedded import drive
from fermtwin.twin import BatchStarted, ModeSet, Reading, Tick
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from helpers import only, wait_for
from storages import empty_storage


def with_service(monkeypatch, job):
    with empty_storage() as storage, storage.exclusive():
        monkeypatch.setenv("FERMTWIN_DATA", str(storage.database.path.parent))
        context = WorkerContext(Models(), Units("sg", "f"), uses_wall_clock=True, storage=storage)
        return asyncio.run(drive(worker.Worker(context), job))


def test_a_batch_from_its_pitch_to_another_tank(fermtwin, monkeypatch):
    def batch(words, *more):
        result = fermtwin("batch", *words.split(), *more)
        return result.stdout if result.returncode == 0 else f"refused: {result.stderr}"

    def job(session):
        pitch = (datetime.now(UTC) - timedelta(hours=156)).astimezone(ZoneInfo("Asia/Tokyo")).strftime("%Y-%m-%d %H:%M")
        monkeypatch.setenv("FERMTWIN_TIME_ZONE", "Asia/Tokyo")
        assert "2041 pitched at 12.9 °P" in batch("start FV1 2041 --sg 1.052 --volume-l 1000 --recipe ale --at", pitch)
        assert any("sample_due" in batch("show FV1") or session.ended.wait(0.2) for _ in range(100))
        assert "still running" in batch("start FV1 2042") and "at 12.9 °P" in batch("start fv1 2041 --style IPA")
        assert "Acknowledged" in batch("ack FV1 sample_due")
        assert "sample_due (acknowledged)" in batch("show FV1")
        assert "use --sg" in batch("sample FV1 --plato 1.050")
        assert "no batch is running in tank FV7. These have one: FV1" in batch("sample FV7 --sg 1.02")
        assert "Sample: 5.1 °P, 18.9 °C" in batch("sample FV1 --sg 1.020 --temp-f 66")
        warm = "--sg 1.020 --hydrometer-temp-f 86 --calibration-temp-f 60"
        assert "Sample: 5.9 °P (read as 5.1 °P at 30.0 °C)" in batch(f"sample FV1 {warm}")
        refracted = "--brix 8.3 --method refractometer --wort-correction-factor 1.04"
        assert "(wort correction factor 1.04), sugar 0 g/L" in batch(f"sample FV1 {refracted} --sugar-g-l -0.9")
        assert "refused: fermtwin: FV1: commands need a read-back" in batch("mode FV1 automatic")
        assert "diacetyl" in batch("crash FV1") and "Added: dry hop" in batch("add FV1 dry_hop")
        assert "nothing to strike" in batch("strike FV1 --at", pitch)
        assert "holds 1,000 L" in batch("transfer FV1 FV2 --volume-l 1500")
        assert "Moved all to FV2" in batch("transfer FV1 FV2")
        assert "batch 2041, day 6.5" in batch("show FV2") and "no batch is running" in batch("end FV1")
        assert "FV2" in (cellar := batch("show")) and "FV1" not in cellar

    with_service(monkeypatch, job)


def test_entries_are_listed_corrected_and_withdrawn_and_a_registered_tank_is_not_overfilled(fermtwin, monkeypatch):
    def run(words, *more):
        result = fermtwin(*words.split(), *more)
        return result.stdout if result.returncode == 0 else f"refused: {result.stderr}"

    def id_of(name, words):
        return next(line.split()[0] for line in run(f"batch log {name}").splitlines() if words in line)

    def job(session):
        assert "FV2: unitank, 500 L" in run("tank add FV2 --kind unitank --volume-l 500")
        assert "FV2: unitank, 600 L" in run("tank add fv2 --volume-l 600") == run("tank list")
        pitch = (datetime.now(UTC) - timedelta(hours=30)).isoformat()
        assert "Yeast: US-05" in run("batch start FV1 7 --plato 12 --volume-l 1000 --yeast-strain US-05 --at", pitch)
        assert "(Citra), 40 kg" in run("batch add FV1 dry_hop --name Citra --amount 40 --amount-unit kg")
        hops = id_of("FV1", "Citra")
        assert "amount from 40 to 4" in run(f"batch amend FV1 {hops} amount=4")
        assert "with one of" in run(f"batch amend FV1 {hops} plato=4")
        assert "pitched at 12.9 °P" in run(f"batch amend FV1 {id_of('FV1', 'pitched')} sg=1.052")
        assert "FV2 holds 600 L" in run("batch transfer FV1 FV2")
        assert "into batch 7b" in run("batch transfer FV1 FV2 --volume-l 400 --to-batch 7b")
        assert "ask for a blend" in run("batch transfer FV1 FV2 --volume-l 100")
        assert "Note: Hazy" in run("batch note 7b Hazy") and "From batch 7 in FV1" in run("batch log FV2")
        run("batch end FV1")
        assert "(withdrawn) Batch ended" in run(f"batch withdraw FV1 {id_of('7', 'ended')}")
        assert "Batch 7, in FV1" in run("batch log FV1")
        assert run("tank remove FV2") == run("tank list") == ""

    with_service(monkeypatch, job)


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_a_person_is_asked_about_a_slip_and_can_sample_a_batch_that_has_since_ended(fermtwin, monkeypatch):
    def batch(words, hours_ago=0, typed=None):
        monkeypatch.setattr("sys.stdin", Keyboard(typed) if typed else io.StringIO())
        at = (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat()
        result = fermtwin("batch", *words.split(), "--at", at)
        return result.stdout + result.stderr

    def job(session):
        batch("start T1 7 --product wine --brix 22.5", 30)
        assert "far from the last, 22.5 °P" in batch("sample T1 --brix 2.1", 11, typed="n\n")
        assert "Sample: 21.1 °P, 15.5 °C" in batch("sample T1 --sg 1088 --temp-c 15,5", 10, typed="n\n")
        assert "nothing was saved" in batch("sample T1 --brix 1.6", 8, typed="n\n")
        assert "Sample: 1.7 °P" in batch("sample T1 --brix 1.7", 7, typed="y\n")
        assert "Sample: 19.0 °P" in batch("sample T1 --brix 19", 6)  # A script is not asked.
        nutrient = "add T1 nutrient --amount 30 --amount-unit g/hL"
        assert "30 g/hL" in batch(nutrient, 5) and "already logged" in batch(nutrient, 4.5, typed="n\n")
        assert "Gravity: 19.0 °P" in fermtwin("batch", "show", "T1").stdout
        batch("end T1", 2)
        assert "Sample: 18.0 °P" in batch("sample T1 --brix 18", 3)
        assert "no batch is running" in batch("sample T1 --brix 18", 1)
        batch("start T2 8", 48)
        noted = fermtwin("batch", "stage", "T2", "soaking", "--at", "0:00").stdout
        assert f"{datetime.now(UTC):%b}, 00:00" in noted

    with_service(monkeypatch, job)


def test_a_command_names_a_clock_that_has_jumped(fermtwin, monkeypatch):
    def job(session):
        session.process([Tick(time=datetime.now(UTC) - timedelta(days=days)) for days in (90, 0)])
        wait_for(lambda: "clock_fault" in fermtwin("batch", "show").stdout, 20)
        assert "fermtwin accept-clock" in fermtwin("batch", "start", "FV1", "7").stderr

    monkeypatch.setattr(ticker.Ticker, "due", lambda self, awaited: None)
    with_service(monkeypatch, job)


def test_only_commands_that_are_still_live_reach_the_plant(monkeypatch):
    """The stream is two hours old, as after an outage, and runs up to now."""
    start, recipe = datetime.now(UTC) - timedelta(hours=2), {"temp_c": 19, "min_c": 17, "max_c": 22}
    events = [BatchStarted(tank_id="FV1", time=start, batch_id="B1", recipe=recipe)]
    for time in (start + timedelta(minutes=minutes) for minutes in range(0, 121, 5)):
        events += [Reading(tank_id="FV1", time=time, plato=12, temp_c=19, setpoint_c=19), Tick(time=time)]
        events += [ModeSet(tank_id="FV1", time=time, mode="automatic")] * (time == start)

    monkeypatch.setattr(ticker.Ticker, "due", lambda self, awaited: None)
    commands = only("setpoint", with_service(monkeypatch, lambda session: session.process(events)))
    assert [round(60 * command.hours) for command in commands] == [110, 115, 120]
