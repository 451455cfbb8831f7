"""Phones hear of the service's own troubles: a log that is down from the start, and backups that keep failing."""

import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import servers
from fermtwin.services.app import real_service
from fermtwin.services.backup import rotation
from fermtwin.services.notify import notifier, watchdog
from fermtwin.services.settings import Settings
from fermtwin.services.storage.backends import storage_of
from fermtwin.services.storage.errors import StorageError
from fermtwin.services.storage.registry import Phone, store
from fermtwin.services.storage.sqlite.storage import SqliteStorage
from fermtwin.twin.batch.models import Models
from helpers import wait_for
from plc import phone


def set_phone(settings, **fields):
    storage = storage_of(settings)
    storage.prepare()
    with closing(storage.database), storage.open_writer() as writer:
        store(writer, Phone(name="pocket", by="ann", time=datetime.now(UTC), **fields))


def serve_until(settings, condition, and_then_s=0):
    async def serve():
        async with real_service(settings, Models(), True).listening():
            wait_for(condition, 5)
            time.sleep(and_then_s)

    asyncio.run(serve())


def failing(cause):
    def fail(*_, **__):
        raise StorageError(cause)

    return fail


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr(notifier, "LOOK_EVERY_SECONDS", 0.02)
    monkeypatch.setattr("fermtwin.services.tasks.SUBJECTS_SECONDS", 0.02)
    return Settings(data=tmp_path / "cellar", port=0)


@pytest.fixture
def pocket(settings):
    with phone() as pocket:
        set_phone(settings, address=pocket.url)
        yield pocket


def test_a_phone_from_the_page_hears_of_a_log_that_is_down_from_the_start(settings, pocket, monkeypatch):
    known = settings.data / "phones.json"
    serve_until(settings, known.exists)
    assert known.stat().st_mode & 0o777 == 0o600
    with monkeypatch.context() as outage:
        outage.setattr(SqliteStorage, "open_reader", failing("the log is down"))
        outage.setattr(watchdog, "GRACE_SECONDS", 0.1)
        serve_until(settings, lambda: pocket.rang)
    assert pocket.rang == ["fermtwin is not watching your tanks"]
    set_phone(settings, address="", removed=True)
    serve_until(settings, lambda: not known.exists())


def test_a_phone_hears_once_of_backups_that_keep_failing(settings, pocket, monkeypatch):
    monkeypatch.setattr(rotation, "back_up", failing("the copy is damaged"))
    monkeypatch.setattr(rotation, "LOOK_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(rotation, "LASTING_FAILURE_SECONDS", 0.1, raising=False)
    serve_until(settings, lambda: pocket.rang, and_then_s=0.2)
    assert pocket.rang == ["fermtwin cannot make its daily backup"]
    assert "the copy is damaged" in pocket.posts[0]["message"]


def test_a_lookout_tells_a_phone_that_was_added_on_the_page_after_it_began(settings, fermtwin, monkeypatch):
    def pause(seconds):
        if pocket.rang or len(pauses) > 5:
            raise KeyboardInterrupt
        if not pauses:
            set_phone(settings, address=pocket.url)
            serve_until(settings, (settings.data / "phones.json").exists)
            monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0)
        pauses.append(seconds)

    pauses = []
    monkeypatch.setenv("FERMTWIN_DATA", str(settings.data))
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pause))
    with phone() as pocket:
        assert "nobody to tell yet" in fermtwin("lookout", f"http://127.0.0.1:{servers.free_port()}").stderr
    assert pocket.rang == ["fermtwin is not watching your tanks"]
