"""A service frees what it has kept for long and then let go."""

import asyncio
import gc
import math
import sys
import weakref

import pytest

from fermtwin.services import serve


class Twin:
    def __init__(self, blocks):
        self.itself, self.values = self, [float(number) for number in range(blocks)]


@pytest.mark.parametrize(("time_share", "is_due"), [(math.inf, True), (0.0001, False)])
def test_an_old_cycle_is_collected_once_memory_has_grown_if_there_is_time(monkeypatch, time_share, is_due):
    async def is_freed():
        twin = Twin(blocks=1)
        serve._collect_periodically()
        old, twin = weakref.ref(twin), Twin(sys.getallocatedblocks() // 10)
        await asyncio.sleep(0.02)
        return old() is None

    monkeypatch.setattr(serve, "COLLECT_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(serve, "FULL_COLLECTION_TIME_SHARE", time_share)
    gc.disable()
    try:
        assert asyncio.run(is_freed()) == is_due
    finally:
        gc.enable()
