import asyncio

from fakeredis import FakeRedis

import servers
from fermtwin.services import notifier
from fermtwin.services.settings import Settings
from fermtwin.services.site import serving
from fermtwin.services.stream.checkpoints import Checkpoints
from fermtwin.services.stream.connection import Kafka
from fermtwin.services.stream.shift import Post
from fermtwin.services.stream.worker import Worker
from fermtwin.twin.models import Models
from helpers import wait_for
from plc import phone


def test_a_phone_hears_once_that_the_service_has_no_kafka(monkeypatch):
    monkeypatch.setattr(notifier, "BLIND_SECONDS", 1)

    async def run(settings):
        worker, stop = Worker(Kafka(settings), Post(Models(), None, True, Checkpoints(FakeRedis()))), asyncio.Event()
        async with serving(worker, settings):
            working = asyncio.create_task(worker.run(stop))
            await asyncio.to_thread(wait_for, lambda: pocket.rang, 30)
            await asyncio.sleep(2.5)
            stop.set()
            await working

    with phone() as pocket:
        asyncio.run(run(Settings(kafka=f"127.0.0.1:{servers.free_port()}", port=0, notify=[pocket.url])))
    assert pocket.rang == ["fermtwin is not watching your tanks"]
