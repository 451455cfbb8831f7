"""A service frees what it has kept for long and then let go."""

import asyncio
import gc
import math
import sys
import weakref

import pytest

from fermtwin.control import Cellar
from fermtwin.services import garbage
from fermtwin.twin import BatchEnded, Sample
from fermtwin.twin.formats.recipe_file import load_recipe
from helpers import TANK, at, readings, started


class Twin:
    def __init__(self, blocks):
        self.itself, self.values = self, [float(number) for number in range(blocks)]


@pytest.mark.parametrize(("time_share", "is_due"), [(math.inf, True), (0.0001, False)])
def test_an_old_cycle_is_collected_once_memory_has_grown_if_there_is_time(monkeypatch, time_share, is_due):
    async def is_freed():
        twin = Twin(blocks=1)
        garbage.collect_periodically()
        old, twin = weakref.ref(twin), Twin(sys.getallocatedblocks() // 2)
        await asyncio.sleep(0.02)
        return old() is None

    monkeypatch.setattr(garbage, "COLLECT_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(garbage, "FULL_COLLECTION_TIME_SHARE", time_share)
    gc.disable()
    try:
        assert asyncio.run(is_freed()) == is_due
    finally:
        gc.enable()


def test_a_batchs_life_leaves_no_cycle_for_the_collector():
    def brew():
        cellar = Cellar()
        cellar.process([started(og_plato=12, recipe=load_recipe("ale")), *readings(30)])
        cellar.process([Sample(tank_id=TANK, time=at(12), plato=11.5)])
        cellar.statuses()
        cellar.checkpoint()
        cellar.process([BatchEnded(tank_id=TANK, time=at(31))])

    brew()  # The libraries make cycles as they load.
    gc.collect()
    gc.disable()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        brew()
        gc.collect()
        assert not [one for one in gc.garbage if type(one).__module__.startswith("fermtwin.twin")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
