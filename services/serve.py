"""The process of `fermtwin serve`: its signals and its log lines. `app` builds the service."""

import asyncio
import gc
import json
import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from fermtwin.services.app import real_service
from fermtwin.services.backup.handover import is_handover_requested
from fermtwin.services.garbage import collect_periodically, collect_seldom
from fermtwin.services.settings import Settings
from fermtwin.services.web import first_user
from fermtwin.twin.batch.models import Models

LOOK_FOR_RESTORE_SECONDS = 0.5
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
        collect_periodically()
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
    collect_seldom()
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
