"""`fermtwin backup`, `fermtwin restore` and the daily backups, and the mistakes that people make with them."""

import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest

from fermtwin.services.backup import copying, files, restore, rotation
from fermtwin.services.backup.create import back_up
from fermtwin.services.backup.files import open_backup
from fermtwin.services.cli import console
from fermtwin.services.observability.outages import Outages
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.position import Position
from fermtwin.services.storage.restore_marks import RestoreWatch
from fermtwin.services.storage.sqlite import database
from fermtwin.services.storage.sqlite.storage import DATA_FILE, SqliteStorage
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, SETPOINTS, partition_of
from fermtwin.services.tasks import BackgroundTask, supervise
from fermtwin.twin import BatchStarted, Delivery, ModeSet, Reading, Tick, parse_input, parse_output
from helpers import alerts, in_order, only, readings, started, tick, wait_for
from storages import empty_storage
from traffic import MINUTE, RECIPE, reading


def write(storage, events):
    with storage.open_writer() as writer:
        writer.write(events)


def read(storage, *topics):
    with storage.open_reader(topics) as reader:
        return reader.drain()


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def batches_in(path):
    with open_backup(Path(path)) as storage:
        events = map(parse_input, read(storage, INPUTS))
        return sorted(event.batch_id for event in events if isinstance(event, BatchStarted))


@pytest.fixture
def folder():
    return Path(os.environ["FERMTWIN_DATA"])


@pytest.fixture
def cellar(folder):
    """The data file that the commands find, with one batch in it."""
    storage = SqliteStorage(folder / DATA_FILE)
    storage.prepare()
    write(storage, [started(), *readings(24)])
    with closing(storage.database):
        yield storage


def test_both_commands_log_their_progress(cellar, fermtwin, monkeypatch):
    monkeypatch.setattr(console, "LOGGED_EVERY_S", 0)
    for module in (files, database):
        monkeypatch.setattr(module, "STEPS_PER_REPORT", 100)
    made, restored = fermtwin("backup", "copy"), fermtwin("restore", "copy", "--data", "elsewhere")
    assert "Taking the checksum: 100 %" in made.stderr
    for result in (made, restored):
        assert result.returncode == 0 and "Copying the cellar: " in result.stderr
        assert "Checking the backup's tables\n" in result.stderr and "backup's checksum: 100 %" in result.stderr


def test_a_backup_deletes_the_draft_that_a_killed_one_left_and_not_that_of_a_running_one(cellar, tmp_path):
    killed, running = tmp_path / "copy[1].0123abcd.draft", tmp_path / "copy[1].4567abcd.draft"
    killed.touch()
    running.touch()
    os.utime(killed, (0, 0))
    back_up(cellar, tmp_path / "copy[1]")
    assert running.exists() and not killed.exists()


def test_a_restore_under_a_running_service_stops_its_commands_and_keeps_its_alerts(fermtwin, launch, folder):
    def status(tank_id):
        with closing((storage := SqliteStorage(folder / DATA_FILE)).database):
            tanks = PartitionStatus.stored(storage.checkpoints, partition_of(tank_id, PARTITIONS), tank_id).tanks
        return tanks[0] if tanks else None

    def is_commanding():
        return (tank := status("FV1")) and tank.batch.commanding

    now, old = datetime.now(UTC), SqliteStorage(folder / DATA_FILE)
    pitch = now - 121 * MINUTE
    history = in_order(
        [BatchStarted(tank_id=tank_id, time=pitch, batch_id=tank_id, recipe=RECIPE) for tank_id in ("FV1", "quiet")],
        [reading("FV1", pitch + step * 5 * MINUTE) for step in range(25)],
        [reading("quiet", pitch + step * 5 * MINUTE) for step in range(4)],
        [ModeSet(tank_id="FV1", time=now - 100 * MINUTE, mode="automatic")],
        [Tick(time=now - minutes * MINUTE) for minutes in range(120, 0, -5)],
    )
    old.prepare()
    write(old, history)
    service = launch("serve")
    address = next(json.loads(line)["address"] for line in service.stdout if "Listening" in line)
    wait_for(lambda: is_commanding() and status("quiet") and read(old, SETPOINTS))
    [silent] = [one.alert for one in status("quiet").notices if one.alert.kind == "sensor_silent"]
    with old.open_writer() as writer:
        told = Delivery(tank_id="quiet", time=now, alert_id=silent.id, channel="phone")
        writer.send_input(told, partition_of("quiet", PARTITIONS))
        writer.flush()
    old.values.put({"session:abc": "a secret"}, timedelta(days=1))
    published = read(old, OUTPUTS["alert"])

    assert fermtwin("backup", "copy").returncode == 0
    write(old, [BatchStarted(tank_id="FV2", time=now, batch_id="later")])
    result = fermtwin("restore", "copy", "--yes")

    assert result.returncode == 0 and b"a secret" not in Path("copy").read_bytes()
    [kept] = folder.glob("replaced-*.sqlite")
    assert str(kept) in result.stdout and batches_in(kept) == ["FV1", "later", "quiet"]
    with pytest.raises(StorageError, match="replaced by a restore"):
        write(old, [reading("FV1", now)])
    assert wait_for(lambda: status("FV1")).batch.commanding is False
    [notice] = [one for one in wait_for(lambda: status("quiet")).notices if one.alert == silent]
    assert notice.stands and not notice.is_due("phone", now)
    assert urlopen(f"{address}/healthz").status == 200 and status("FV2") is None
    with closing((new := SqliteStorage(folder / DATA_FILE)).database):
        outputs = [parse_output(value) for value in read(new, *OUTPUTS.values())]
        assert only("setpoint", outputs) == [] and alerts(outputs, "inputs_lost")
        assert alerts(outputs, "sensor_silent") == alerts(map(parse_output, published), "sensor_silent") != []
        write(new, [ModeSet(tank_id="FV1", time=datetime.now(UTC), mode="automatic")])
        wait_for(is_commanding)


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_backup_under_live_writes_has_all_that_was_acknowledged_before_it(on_kafka, tmp_path):
    acknowledged, over = [], threading.Event()

    def feed():
        with storage.open_writer() as writer:
            while not over.wait(0.002):
                event = Reading(tank_id="FV1", time=datetime.now(UTC), temp_c=20)
                writer.write([event])
                acknowledged.append(event)

    with empty_storage(on_kafka) as storage:
        thread = threading.Thread(target=feed)
        thread.start()
        before = wait_for(lambda: len(acknowledged))
        try:
            back_up(storage, tmp_path / "copy")
            wait_for(lambda: len(acknowledged) > before)
        finally:
            over.set()
            thread.join()
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [("copy", 0o600)]
    with open_backup(tmp_path / "copy") as backup:
        copied = [parse_input(value) for value in read(backup, INPUTS)]
        assert names_in(tmp_path) == ["copy"]  # Reading it wrote nothing, as on a read-only disk.
    assert len(copied) >= before and copied == acknowledged[: len(copied)]


def test_a_state_keeps_its_place_among_inputs_that_have_gaps_and_have_lost_their_beginning(cellar):
    home = partition_of("FV1", PARTITIONS)
    with cellar.database.transaction() as connection:
        connection.execute("DELETE FROM messages WHERE offset IN (0, 1, 2, 7, 8, 30)")
    with copying.open_log(cellar) as source, empty_storage() as storage, copying.open_log(storage) as target:
        last, following = source.reader.read(INPUTS, home, 19, 2)
        cellar.checkpoints.save(home, Position.after(last), None, lambda _: {"tank:FV1": b"its state"})
        copying.copy_log(source, target)
        position, states = target.latest_state(home)
        assert states == {"tank:FV1": b"its state"}
        assert target.reader.read(INPUTS, home, position.offset, 1)[0].value == following.value
        assert "deleted its first 3 inputs" in parse_input(target.reader.read(INPUTS, home, 0, 1)[0].value).cause


DAMAGE = {
    "empty": lambda data: b"",
    "cut in half": lambda data: data[: len(data) // 2],
    "a changed reading": lambda data: data.replace(b'"temp_c":19', b'"temp_c":39', 1),
    "a page of zeros": lambda data: data[:8192] + bytes(4096) + data[12288:],
    "a changed column": lambda data: data.replace(b"expires_s", b"expirez_s", 1),
    "a garbled table name": lambda data: data.replace(b"expiring", b"ex\xf0iring", 1),
    "text": lambda data: b"hours,plato\n" * 100,
    "another program's": lambda data: data[:68] + bytes(4) + data[72:],
    "from a later release": lambda data: data[:63] + b"\x63" + data[64:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_backup_is_refused_before_anything_changes(fermtwin, cellar, folder, damage):
    fermtwin("backup", "copy")
    Path("bad").write_bytes(DAMAGE[damage](Path("copy").read_bytes()))
    before = set(folder.iterdir())
    result = fermtwin("restore", "bad", "--yes")
    assert result.returncode == 1 and result.stderr.startswith("fermtwin: bad ")
    assert set(folder.iterdir()) == before and batches_in(folder / DATA_FILE) == ["B1"]


def test_a_backup_overwrites_only_a_backup(fermtwin, cellar, folder):
    Path("notes").write_text("mash at 66")
    Path("link").symlink_to(folder / DATA_FILE)
    refusals = {
        "notes": "is not a backup",
        "link": "own data file",
        folder / f"{DATA_FILE}-wal": "own data file",
        folder / "cellar.lock": "own data file",
        folder / "cellar.new.lock": "own data file",
        ".": "is a folder",
        "nowhere/copy": "no folder nowhere",
    }
    for path, cause in refusals.items():
        assert cause in fermtwin("backup", path).stderr
    assert Path("notes").read_text() == "mash at 66"
    assert fermtwin("backup", "copy").returncode == 0
    assert "there is no cellar" in fermtwin("backup", "copy", "--data", "mistyped").stderr
    write(cellar, [started(tank_id="FV2", batch_id="B2")])
    assert fermtwin("backup", "copy").returncode == 0 and batches_in("copy") == ["B1", "B2"]


def test_a_restore_asks_only_before_it_replaces_a_cellar(fermtwin, cellar, folder, monkeypatch):
    fermtwin("backup", "copy")
    write(cellar, [started(tank_id="FV2", batch_id="B2")])
    monkeypatch.setattr("typer.confirm", lambda question: False)
    assert "--yes" in fermtwin("restore", "copy").stderr and batches_in(folder / DATA_FILE) == ["B1", "B2"]
    assert fermtwin("restore", "copy", "--data", "new").returncode == 0 and batches_in(f"new/{DATA_FILE}") == ["B1"]


def test_a_damaged_file_names_the_latest_backup_and_is_kept_with_its_journal(fermtwin, cellar, folder):
    rotation.DailyBackups(cellar).back_up_if_due(datetime.now(UTC))
    [latest] = (folder / "backups").iterdir()
    cellar.database.close()
    (folder / DATA_FILE).write_bytes(b"?" * 9_000)
    assert f"fermtwin restore {latest} --data {folder}`" in fermtwin("user", "list").stderr
    (folder / f"{DATA_FILE}-wal").write_bytes(b"the last writes")
    assert fermtwin("restore", latest, "--yes").returncode == 0 and batches_in(folder / DATA_FILE) == ["B1"]
    [kept] = folder.glob("replaced-*.sqlite")
    assert (kept.read_bytes(), Path(f"{kept}-wal").read_bytes()) == (b"?" * 9_000, b"the last writes")


def test_the_service_begins_neither_an_empty_cellar_beside_backups_nor_on_a_backup(fermtwin, cellar, folder):
    rotation.DailyBackups(cellar).back_up_if_due(datetime.now(UTC))
    [latest] = (folder / "backups").iterdir()
    cellar.database.close()
    (folder / DATA_FILE).unlink()
    with pytest.raises(StorageError, match=f"is missing.*fermtwin restore {latest}"), cellar.serving():
        pass
    shutil.copy(latest, folder / DATA_FILE)
    with pytest.raises(StorageError, match="is a backup"), cellar.serving():
        pass
    assert fermtwin("restore", folder / DATA_FILE, "--yes").returncode == 0
    with cellar.serving(), closing(sqlite3.connect(folder / DATA_FILE)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_daily_backups_begin_with_the_first_tank_and_keep_the_latest_five(tmp_path):
    first = datetime(2026, 3, 1, tzinfo=UTC)
    with empty_storage() as storage:
        backups, daily = storage.database.path.with_name("backups"), rotation.DailyBackups(storage)
        write(storage, [tick(0)])
        daily.back_up_if_due(first)
        assert not backups.exists()
        write(storage, [started()])
        daily.back_up_if_due(first)
        (backups / "mine.sqlite").touch()
        for half_days in range(1, 14):
            daily.back_up_if_due(first + timedelta(hours=12 * half_days))
        expected = [f"cellar-2026-03-0{day}T000000Z.sqlite" for day in range(3, 8)]
        assert names_in(backups) == [*expected, "mine.sqlite"]


def test_a_daily_backup_with_no_room_is_an_outage_and_deletes_nothing(cellar, folder, monkeypatch):
    rotation.DailyBackups(cellar).back_up_if_due(datetime.now(UTC) - timedelta(days=2))
    before, outages = names_in(folder / "backups"), Outages()
    monkeypatch.setattr(rotation, "LOOK_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(rotation, "RETRY_SECONDS", 0.01)
    with monkeypatch.context() as full_disk:
        full_disk.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=50_000_000))
        with supervise([BackgroundTask("backup", rotation.DailyBackups(cellar).run)], outages):
            assert "too full" in wait_for(lambda: outages.causes.get("backup"))
            assert names_in(folder / "backups") == before
            full_disk.undo()
            wait_for(lambda: not outages.causes)
    assert len(names_in(folder / "backups")) == 2


def test_kafka_is_not_restored_over_batches_and_an_interrupted_restore_is_never_served(cellar, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(restore, "WORKERS_STOP_SECONDS", 0)
    monkeypatch.setattr(restore, "_stop_commands", interrupt)
    with empty_storage(on_kafka=True) as kafka, copying.open_log(kafka) as log:
        small = SqliteStorage(tmp_path / DATA_FILE)
        small.prepare(len(log.partitions))
        write(small, [started()])
        write(kafka, [tick(0)])
        with pytest.raises(StorageError, match=r"has 12 partitions and .* has 4"):
            restore.restore_shared_log(cellar, kafka)
        running_worker = RestoreWatch(log.reader, log.writer)
        with pytest.raises(KeyboardInterrupt):
            restore.restore_shared_log(small, kafka)
        for use in running_worker.check, lambda: back_up(kafka, tmp_path / "copy"):
            with pytest.raises(StorageError, match="has not ended"):
                use()
        log.blobs(restore.MODELS).put(restore.ENDED, b"")
        with pytest.raises(StorageError, match="already has batches"):
            restore.restore_shared_log(small, kafka)
