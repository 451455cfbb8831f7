"""The Faust agent in a worker, and the setting that names its topic."""

import asyncio
import time

import pytest
from pydantic import ValidationError

from fermtwin.services.settings import Settings
from fermtwin.services.storage.kafka.agent import run_agent
from fermtwin.services.storage.kafka.clients import open_producer
from fermtwin.services.storage.prefetch import PrefetchBuffer
from fermtwin.services.storage.topics import INPUTS
from fermtwin.services.worker.embedded import drive, embedded_kafka, embedded_worker
from fermtwin.twin import BatchEnded, BatchStarted
from fermtwin.twin.batch.models import Models
from helpers import TANK, at, only, readings, tick, wait_for


def test_live_input_reaches_the_tanks_through_the_faust_agent(monkeypatch):
    """What the agent hands over is relabelled, so a forecast of the new batch can have come no other way."""
    put = PrefetchBuffer.put

    def relabel(buffer, number, record):
        put(buffer, number, record._replace(value=record.value.replace(b'"by offset"', b'"by agent"')))

    def job(session):
        deadline = time.monotonic() + 60
        for number in range(1_000):  # The worker may fetch an input before the agent has it, so this tries again.
            start = BatchStarted(tank_id=TANK, time=at(2 * number), batch_id="by offset")
            events = [start, *readings(2 * number + 1, from_h=2 * number), tick(2 * number + 1.1)]
            outputs = session.process([*events, BatchEnded(tank_id=TANK, time=at(2 * number + 1.1))])
            batches = {forecast.batch_id for forecast in only("forecast", outputs)}
            if "by agent" in batches or time.monotonic() > deadline:
                break
        return batches

    monkeypatch.setattr(PrefetchBuffer, "put", relabel)
    with embedded_kafka() as kafka:
        assert asyncio.run(drive(embedded_worker(kafka, Models()), job)) == {"by agent"}


@pytest.mark.parametrize("prefix", ["North", "a b", "a:b", "a*", "north.", "x" * 65, "fermtwin.published", "north\n"])
def test_a_prefix_that_kafka_would_refuse_or_confuse_is_refused(prefix):
    assert Settings(kafka="127.0.0.1:1", kafka_prefix="acme.north-2").kafka_prefix == "acme.north-2"
    with pytest.raises(ValidationError, match="kafka_prefix"):
        Settings(kafka="127.0.0.1:1", kafka_prefix=prefix)


def test_the_agent_hands_over_one_fetch_after_another():
    """The worker fetches whatever the agent misses, so an agent that failed would show only as a delay."""

    def send_one_at_a_time(kafka, buffer):
        def deliver(seconds):
            writer.send(INPUTS, b"{}", partition=0)
            [offset] = writer.flush()
            time.sleep(seconds)
            return buffer.end_offset(0) == offset + 1

        with open_producer(kafka) as writer:
            wait_for(lambda: deliver(0.5))  # The agent starts at the end, once it has joined its group.
            return [deliver(1) for _ in range(6)]

    async def run(kafka):
        buffer = PrefetchBuffer()
        agent = asyncio.create_task(run_agent(kafka, buffer))
        try:
            return await asyncio.to_thread(send_one_at_a_time, kafka, buffer)
        finally:
            agent.cancel()
            await asyncio.wait([agent])

    with embedded_kafka() as kafka:
        assert all(asyncio.run(run(kafka)))
