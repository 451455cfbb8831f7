"""What only a file can suffer: a second service, a full disk, damage, and wear."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.partition_status import PartitionStatus
from fermtwin.services.storage.sqlite.storage import SqliteStorage
from fermtwin.services.storage.topics import INPUTS, OUTPUTS, PARTITIONS, partition_of
from fermtwin.services.worker import recovery, ticker
from fermtwin.services.worker.context import WorkerContext
from fermtwin.services.worker.embedded import drive
from fermtwin.services.worker.worker import Worker
from fermtwin.twin import BatchStarted, ModeSet, Reading, Tick
from fermtwin.twin.batch.models import Models
from helpers import wait_for
from storages import empty_storage

NOW = datetime.now(UTC).replace(second=0, microsecond=0)
QUARTER = timedelta(seconds=15)
READINGS = [Reading(tank_id="FV1", time=NOW + number * QUARTER, plato=12) for number in range(1_000)]


@pytest.fixture
def storage(monkeypatch):
    with empty_storage() as storage:
        monkeypatch.setenv("FERMTWIN_DATA", str(storage.database.path.parent))
        yield storage


def write(storage, events):
    with storage.open_writer() as writer:
        writer.write(events)


def inputs(storage):
    with storage.open_reader([INPUTS]) as reader:
        return reader.drain()


def test_a_second_service_is_refused_until_the_first_has_stopped(storage):
    second = SqliteStorage(storage.database.path)
    with storage.serving():
        with pytest.raises(StorageError, match="another fermtwin is already serving"), second.serving():
            pass
        write(storage, READINGS[:1])
    with second.serving():
        assert len(inputs(second)) == 1


def test_a_full_disk_refuses_a_write_whole_and_takes_the_next_once_there_is_room(storage):
    write(storage, READINGS[:10])
    with storage.database.transaction() as connection:
        connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match=r"the disk that holds .* is full"):
        write(storage, READINGS[10:])
    assert len(inputs(storage)) == 10
    connection.execute("PRAGMA max_page_count = 100000")
    write(storage, READINGS[10:20])
    assert len(inputs(storage)) == 20


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"not a database" * 9 + data[126:],
        lambda data: data[:-20_000] + b"\xff" * 10_000 + data[-10_000:],
    ],
    ids=["emptied", "cut short", "header", "middle"],
)
def test_a_damaged_file_is_refused_and_left_as_it_is(storage, damage):
    write(storage, READINGS)
    storage.database.close()
    path = storage.database.path
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(StorageError, match=r"is damaged .*fermtwin restore"), storage.serving():
        pass
    assert path.read_bytes() == damaged


def test_a_newer_format_is_refused(storage):
    with closing(sqlite3.connect(storage.database.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StorageError, match="needs a newer fermtwin"), storage.serving():
        pass


def test_a_command_does_not_begin_a_cellar_in_the_wrong_folder(fermtwin, monkeypatch, tmp_path):
    monkeypatch.setenv("FERMTWIN_DATA", str(tmp_path / "elsewhere"))
    assert "there is no cellar in" in fermtwin("batch", "start", "FV1", "B1").stderr
    assert not (tmp_path / "elsewhere").exists()


def test_a_day_of_the_real_tickers_ticks_takes_no_room(storage, monkeypatch):
    clock, seconds = ticker.Ticker(), 0.0
    monkeypatch.setattr(ticker, "datetime", SimpleNamespace(now=lambda zone: NOW + timedelta(seconds=seconds)))
    ticks = []
    while (seconds := seconds + 1.37) < 86_400:
        ticks += filter(None, [clock.due(list)])
    [(pages,)] = storage.database.query("PRAGMA page_count")
    with storage.open_writer() as writer:
        for tick in ticks:
            writer.send_input(tick, 0)
        writer.flush()
    assert storage.database.query("PRAGMA page_count") == [(pages,)]
    assert len(inputs(storage)) == len(ticks) == 5_760


def test_a_tick_writes_a_page_or_two_even_after_the_partitions_were_busy_at_different_times(storage):
    with storage.open_writer() as writer:
        for number in range(PARTITIONS):
            writer.send_input(Tick(time=NOW), number)
            writer.send(OUTPUTS["forecast"], bytes(3_900), b"FV1")
        writer.write(Tick(time=NOW + number * QUARTER) for number in range(1, 70))
        storage.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
        writer.write([Tick(time=NOW + 70 * QUARTER)])
    [(_, written_pages, _)] = storage.database.query("PRAGMA wal_checkpoint")
    assert 1 <= written_pages <= 2


def test_idle_ticks_get_no_checkpoint_but_what_they_let_through_does(storage, monkeypatch):
    monkeypatch.setattr(recovery, "CHANGED_SECONDS", 0)
    home, checkpoints = partition_of("FV1", PARTITIONS), storage.checkpoints

    def saved():
        return PartitionStatus.stored(checkpoints, home)

    def job(session):
        session.process([Tick(time=NOW), BatchStarted(tank_id="FV1", time=NOW, batch_id="B1")])
        wait_for(lambda: saved().tanks)
        session.process([Tick(time=NOW + QUARTER), Tick(time=NOW + 2 * QUARTER)])
        wait_for(lambda: worker.statuses()[home].now == NOW + 2 * QUARTER)
        assert saved().now == NOW and CellarQueries(storage, Settings()).watched_until(home, NOW) == NOW + 2 * QUARTER
        session.process([ModeSet(tank_id="FV1", time=NOW + 3 * QUARTER, mode="off")])  # It waits for the clock.
        wait_for(lambda: saved().now == NOW + 2 * QUARTER)
        session.process([Tick(time=NOW + 3 * QUARTER)])
        wait_for(lambda: saved().tanks[0].batch.mode == "off", 10)

    worker = Worker(WorkerContext(Models(), None, False, storage))
    asyncio.run(drive(worker, job))
