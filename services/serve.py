"""The process of `fermtwin serve`: its signals, its log lines and its garbage collector. `app` builds the service."""

import asyncio
import gc
import json
import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from fermtwin.services.app import real_service
from fermtwin.services.backup.handover import is_handover_requested
from fermtwin.services.settings import Settings
from fermtwin.services.web import first_user
from fermtwin.twin.batch.models import Models

LOOK_FOR_RESTORE_SECONDS = 0.5
COLLECT_EVERY_SECONDS = 10
FULL_COLLECTION_GROWTH = 1.03  # A full collection stops every thread, so it waits for this much growth,
FULL_COLLECTION_TIME_SHARE = 0.01  # and takes at most this share of the time, even while thousands of tanks open.
# With the defaults, the collector would walk every tank several times a minute, and stall the worker each time.
GC_THRESHOLDS = (50_000, 20, 100)
# With the default, each large array operation would wait 5 ms during a scrape to get the interpreter back.
THREAD_SWITCH_SECONDS = 0.0005
# Windows sends SIGBREAK for Ctrl-Break, and other systems do not have it.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
# Any other attribute of a log record came from the caller's `extra`.
_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}

log = logging.getLogger(__name__)


def run_service(settings: Settings, models: Models, uses_wall_clock: bool) -> None:
    """Run the service until the process gets a signal to stop."""

    def is_wanted_by_restore() -> bool:
        return not settings.kafka and is_handover_requested(settings.data)

    async def serve_until_interrupted(stop: asyncio.Event) -> None:
        """Serve until a signal or a restore comes. Nothing in memory outlasts this, so none of it can be stale."""
        nonlocal settings
        service = real_service(settings, models, uses_wall_clock)
        async with service.listening() as address:
            # Port 0 is chosen only once, so that devices find the service again after a restore.
            settings = settings.model_copy(update={"port": int(address.rpartition(":")[2])})
            log.info("Listening", extra={"address": address, "kafka": settings.kafka, "model": models.forecaster.name})
            interrupted = asyncio.Event()
            watch = asyncio.create_task(_wait_for(stop, is_wanted_by_restore))
            watch.add_done_callback(lambda _: interrupted.set())
            await service.worker.run(interrupted)

    async def run() -> None:
        _collect_periodically()
        with _stop_on_signals() as stop:
            while not stop.is_set():
                if is_wanted_by_restore():
                    log.info("Waiting for a restore to replace the data file")
                    await _wait_for(stop, lambda: not is_wanted_by_restore())
                else:
                    await serve_until_interrupted(stop)
        log.info("Stopped")

    gc.collect()
    gc.freeze()  # The libraries stay for good, so the collector need not walk them.
    gc.set_threshold(*GC_THRESHOLDS)
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    _set_up_logging()
    asyncio.run(run())


async def _wait_for(stop: asyncio.Event, condition: Callable[[], bool]) -> None:
    """Return as soon as `stop` is set, or soon after the condition holds."""
    while not stop.is_set() and not condition():
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), LOOK_FOR_RESTORE_SECONDS)


@contextmanager
def _stop_on_signals() -> Iterator[asyncio.Event]:
    """Yield an event that a signal to stop sets. The event loop's own signal handlers do not exist on Windows."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    previous = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set)) for number in STOP_SIGNALS
    }
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _collect_periodically(live_blocks: int = 0, full_from: float = 0.0) -> None:
    """Collect young garbage now and every few seconds, and all of it whenever memory has grown past `live_blocks`.

    The collector counts objects, and would let the few cycles that hold Kafka's fetched bytes pile up for weeks. A
    steady service would never reach its count for old garbage either, such as the twins of ended batches. No full
    collection comes before `full_from`, by the monotonic clock.
    """
    gc.collect(1)
    blocks, began = sys.getallocatedblocks(), time.monotonic()
    if blocks > FULL_COLLECTION_GROWTH * live_blocks and began >= full_from:
        gc.collect()
        blocks = live_blocks = sys.getallocatedblocks()
        full_from = began + (time.monotonic() - began) / FULL_COLLECTION_TIME_SHARE
    loop = asyncio.get_running_loop()
    loop.call_later(COLLECT_EVERY_SECONDS, _collect_periodically, min(blocks, live_blocks), full_from)


class _JsonFormatter(logging.Formatter):
    """Formats a log record as one line of JSON, with its `extra` fields and any traceback."""

    def format(self, record: logging.LogRecord) -> str:
        line = {"level": record.levelname, "message": record.getMessage(), **_extra_fields(record)}
        if record.exc_info:
            line["exc_info"] = self.formatException(record.exc_info)
        line["time"] = datetime.fromtimestamp(record.created, UTC).isoformat()
        return json.dumps(line, default=str)


class _TerminalFormatter(logging.Formatter):
    """Formats a log record for a person, who must be able to click or copy a link in it."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        if record.name == first_user.log.name:  # Its lines end in the link to open, which the others must not bury.
            words, _, link = record.getMessage().rpartition(" ")
            return f"\n{words}\n\n    {link}\n"
        fields = [f"{name}={value}" for name, value in _extra_fields(record).items() if value is not None]
        line = "  ".join([self.formatTime(record, "%H:%M:%S"), record.levelname, record.getMessage(), *fields])
        # A line may quote a device's text, which must not steer the terminal.
        return "".join(character if character.isprintable() else " " for character in line)


def _extra_fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}


def _set_up_logging() -> None:
    """Log fermtwin's own lines, and drop the libraries', which repeat an outage at every retry."""
    handler = logging.StreamHandler()
    handler.addFilter(logging.Filter("fermtwin"))
    handler.setFormatter(_TerminalFormatter() if sys.stderr.isatty() else _JsonFormatter())
    logging.basicConfig(level=logging.CRITICAL, handlers=[handler], force=True)
    logging.getLogger("fermtwin").setLevel(logging.INFO)
