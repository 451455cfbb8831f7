"""A checkpoint stores a tank's plain readings in place of its whole state, and a status follows them."""

import json

import pytest

from fermtwin.control import Cellar
from fermtwin.twin import Reading, TankBooked
from helpers import TANK, at, tick, unadvised

USUAL = {"plato": 12.0, "temp_c": 18.0, "ph": 5.0, "setpoint_c": 18.0}


def reading(minute, **values):
    return Reading(tank_id=TANK, time=at(minute / 60), **USUAL | values)


def live(minutes, **values):
    """Yield each reading and then its tick, as a worker gets them."""
    for minute in minutes:
        yield reading(minute, **{"plato": 12 - minute / 500} | values)
        yield tick((minute + 0.1) / 60)


def test_a_tank_is_saved_whole_only_as_a_slot_closes_and_always_opens_as_it_was():
    cellar, whole_at = Cellar(), []
    cellar.process([tick(0), *unadvised(), *live(range(1, 32))])
    saved = cellar.checkpoint()
    for event in live(range(32, 65), battery_v=3.9):
        cellar.process([event])
        saved |= (changes := cellar.checkpoint())
        if f"tank:{TANK}" in changes:
            whole_at.append(event.time)
        before, cellar = cellar, Cellar.restore(saved)
        assert cellar.snapshot() == before.snapshot() and cellar.awaited() == before.awaited()
    assert whole_at == [at(60.1 / 60)]


def test_a_late_reading_that_is_judged_again_has_its_tank_saved_whole():
    cellar = Cellar()
    cellar.process([tick(0), *unadvised(), *live(range(2, 40, 2))])
    cellar.checkpoint()
    assert cellar.process([reading(15)]) == []
    assert f"tank:{TANK}" in cellar.checkpoint()


def test_a_fast_sensors_journal_stays_small():
    cellar, sizes = Cellar(), []
    cellar.process([tick(0), *unadvised(), reading(1), tick(0.4)])
    for second in range(300):
        cellar.process([reading(2 + second / 60)])
        sizes.append(len(cellar.checkpoint()[f"journal:{TANK}"]))
    assert 5_000 < max(sizes) < 20_000


def test_a_journal_that_cannot_be_read_is_refused():
    cellar = Cellar()
    cellar.process([tick(0), *unadvised()])
    with pytest.raises(ValueError, match="journal:"):
        Cellar.restore(cellar.checkpoint() | {f"journal:{TANK}": json.dumps([0, None, {"plato": 1}]).encode()})


@pytest.mark.parametrize(
    "later",
    [
        [reading(59.5, temp_c=18.4, remote=False), reading(61, temp_c=18.6)],
        [reading(59.5, setpoint_c=12), reading(59.7, sensor_id="plc", plato=None, ph=None, setpoint_c=11)],
        [reading(59.5, temp_c=30), reading(61, temp_c=30), reading(62), reading(63)],
        [reading(61, plato=None), reading(62, plato=10.2)],
    ],
    ids=["steady", "a second setpoint", "spikes", "a step"],
)
def test_a_status_that_follows_readings_shows_what_a_new_one_would(later):
    cellar = Cellar()
    cellar.process([tick(0), *unadvised(), *live(range(1, 60))])
    for event in later:
        cellar.checkpoint()
        cellar.status(TANK)
        cellar.process([event, tick((event.time - at(0)).total_seconds() / 3600)])
        followed, new = cellar.status(TANK).batch, Cellar.restore(cellar.snapshot()).status(TANK).batch
        assert (followed.levels, followed.read_at, followed.switch) == (new.levels, new.read_at, new.switch)


def test_an_action_that_waited_for_the_clock_is_no_longer_waiting_in_the_next_checkpoint():
    cellar = Cellar()
    cellar.process([tick(0), TankBooked(tank_id=TANK, time=at(2 / 3600), booking_id="b", needed_at=at(200))])
    assert json.loads(cellar.checkpoint()[f"tank:{TANK}"])["waiting"]
    cellar.process([tick(1)])
    assert not json.loads(cellar.checkpoint()[f"tank:{TANK}"]).get("waiting")
