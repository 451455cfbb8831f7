"""The Faust agent: a member of the consumer group, which says whose partitions are whose and delivers live input.

Faust drops what is queued at a rebalance, and restarts a failed agent past the messages that it failed on. So it
commits nothing and always starts at the end, and the worker fetches by offset whatever it has not been handed.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import faust
from aiokafka.errors import KafkaError
from faust.transport.drivers import aiokafka as driver

from fermtwin.services.settings import Settings
from fermtwin.services.storage.kafka.connection import Kafka, tls_context
from fermtwin.services.storage.kafka.topics import WORKERS_GROUP
from fermtwin.services.storage.position import LogRecord
from fermtwin.services.storage.prefetch import PrefetchBuffer
from fermtwin.services.storage.topics import INPUTS
from fermtwin.twin.errors import FermtwinError

BURST_MESSAGES = 250  # When more than this is waiting, the agent skips it and the worker fetches it.
SESSION_SECONDS = 10  # A silent worker loses its partitions after this long.
LEAVE_SECONDS = 5
# The broker gathers live inputs for this long, or up to this size. A fetch costs far more than a message.
GATHER_MS = 200
GATHER_BYTES = 50_000


class _CommittedThread(driver.AIOKafkaConsumerThread):
    logger = logging.getLogger("faust")  # Otherwise its lines would count as fermtwin's own.

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Faust has no settings for these. aiokafka reads them when the consumer starts.
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms, consumer._fetch_min_bytes = GATHER_MS, GATHER_BYTES
        return consumer


class _CommittedConsumer(driver.Consumer):
    """Reads only committed input. Faust's own setting for that would also make it write in transactions."""

    logger = logging.getLogger("faust")

    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[Any]:
        """Give the agent each fetch as one event, whose value has the records of each partition.

        Faust spends as long on an event as the twin does on a reading.
        """
        fetched: dict[Any, list[LogRecord]] = {}  # Faust looks up a key of its own, which a defaultdict would add.
        message = None
        async for partition, message in super().getmany(timeout):
            fetched.setdefault(partition, []).append(LogRecord(message.offset, message.value))
        if message is not None:
            message.value = fetched  # type: ignore[assignment]
            yield message.tp, message


async def run_agent(kafka: Kafka, buffer: PrefetchBuffer) -> None:
    """Stay in the consumer group and fill the buffer, until this is cancelled or Faust gives up."""

    async def cellar(stream: Any) -> None:
        async for event in stream.events():
            for partition, records in event.message.value.items():
                for record in records:
                    buffer.put(partition.partition, record)
                await skip_burst(partition, records[-1].offset)

    async def skip_burst(partition: Any, offset: int) -> None:
        """Jump over a long backlog, which the buffer could not hold, and which the worker will fetch by offset."""
        # These errors are how aiokafka says that a rebalance has just taken the partition.
        with suppress(AssertionError, KafkaError):
            end = app.consumer.highwater(partition) or 0
            if end > offset + BURST_MESSAGES:
                await app.consumer.seek_wait({partition: end})

    async def on_revoked(*_: Any, **__: Any) -> None:
        buffer.assigned = None

    async def on_assigned(_: Any, partitions: Any, **__: Any) -> None:
        buffer.clear()
        buffer.assigned = frozenset(place.partition for place in partitions)
        buffer.wakeup.set()

    with TemporaryDirectory() as folder:  # Faust insists on one, though we keep no tables.
        app: Any = make_app(kafka.settings, kafka.name_of(WORKERS_GROUP), folder)
        app.transport.Consumer = _CommittedConsumer
        app.agent(app.topic(kafka.name_of(INPUTS), acks=False))(cellar)
        app.on_partitions_revoked.connect(on_revoked)
        app.on_partitions_assigned.connect(on_assigned)
        app.finalize()
        try:
            await app.start()
            await app.wait_until_stopped()
            raise app.crash_reason or RuntimeError("it stopped")
        except Exception as error:
            raise FermtwinError(f"cannot stay in Kafka's consumer group: {error!r}") from None
        finally:
            buffer.assigned = None
            with suppress(Exception):
                await asyncio.wait_for(app.stop(), LEAVE_SECONDS)


def make_app(settings: Settings, group: str, folder: str, start_at: str = "latest") -> faust.App:
    """Return a Faust app that only consumes raw bytes, as a member of a consumer group."""
    return faust.App(
        group,
        broker=[f"kafka://{address}" for address in str(settings.kafka).split(",")],
        broker_credentials=_credentials(settings),
        datadir=folder,
        loop=asyncio.get_running_loop(),
        web_enabled=False,  # It would listen on every interface.
        key_serializer="raw",
        value_serializer="raw",  # One message that Faust could not decode would end the stream.
        topic_allow_declare=False,
        topic_disable_leader=True,
        consumer_auto_offset_reset=start_at,
        broker_session_timeout=SESSION_SECONDS,
        broker_heartbeat_interval=1,
        broker_request_timeout=3 * SESSION_SECONDS,
        broker_rebalance_timeout=2 * SESSION_SECONDS,
        broker_max_poll_records=1_000,
        stream_wait_empty=False,
    )


def _credentials(settings: Settings) -> Any:
    """Return what Faust needs to log in: SASL credentials, a TLS context alone, or None."""
    context = tls_context(settings)
    if not (settings.kafka_user and settings.kafka_password):
        return context
    return faust.SASLCredentials(
        username=settings.kafka_user,
        password=settings.kafka_password.get_secret_value(),
        mechanism=settings.kafka_mechanism,
        ssl_context=context,
    )
