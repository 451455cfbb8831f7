"""Tunes Python's garbage collector, whose defaults suit a program that holds far fewer objects than fermtwin does."""

import asyncio
import atexit
import gc
import sys
import time

# With the defaults, the collector would walk every tank, or every forecast of a backtest, several times a minute.
THRESHOLDS = (50_000, 20, 100)
COLLECT_EVERY_SECONDS = 10
FULL_COLLECTION_GROWTH = 1.2  # A full collection stops every thread, so it waits for this much growth,
FULL_COLLECTION_TIME_SHARE = 0.01  # and takes at most this share of the time, even while thousands of tanks open.


def collect_seldom() -> None:
    """Have this process look for cycles seldom, and not as it exits. The twin itself makes none.

    A process that runs for days must also `collect_periodically`.
    """
    gc.set_threshold(*THRESHOLDS)
    atexit.register(gc.freeze)  # Python collects once more as it exits, and skips what is frozen.


def collect_periodically(live_blocks: int = 0, full_from: float = 0.0) -> None:
    """Collect young garbage now and every few seconds, and all of it whenever memory has grown past `live_blocks`.

    The collector counts objects, and would let the few cycles that hold Kafka's fetched bytes pile up for weeks. A
    steady service would never reach its count for old garbage either, such as a closed connection. No full
    collection comes before `full_from`, by the monotonic clock.
    """
    gc.collect(1)
    blocks, began = sys.getallocatedblocks(), time.monotonic()
    if blocks > FULL_COLLECTION_GROWTH * live_blocks and began >= full_from:
        gc.collect()
        blocks = live_blocks = sys.getallocatedblocks()
        full_from = began + (time.monotonic() - began) / FULL_COLLECTION_TIME_SHARE
    loop = asyncio.get_running_loop()
    loop.call_later(COLLECT_EVERY_SECONDS, collect_periodically, min(blocks, live_blocks), full_from)
