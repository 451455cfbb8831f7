from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from fakeredis import FakeRedis, FakeServer

from fermtwin.services.plant.bridge import Bridge, ReadBack
from fermtwin.services.plant.leases import Leases
from fermtwin.services.stream.sights import Sight
from fermtwin.twin import Setpoint
from helpers import TANK, at


def command(hours, setpoint_c=19, minutes=15):
    about = {"id": "x", "tank_id": TANK, "batch_id": "B1", "time": at(hours), "hours": hours}
    lease = {"sequence": round(1000 * at(hours).timestamp()), "expires_at": at(hours) + timedelta(minutes=minutes)}
    return Setpoint(**about, **lease, setpoint_c=setpoint_c)


def test_a_lease_holds_until_it_expires_and_no_other_command_displaces_it():
    leases = Leases()
    for one in (command(1), command(0.9, 5), command(1, 5), command(48, 5), command(1.01, 5, minutes=600)):
        leases.offer(one, at(1.02))
    assert [leases.live(TANK, at(hours), None) for hours in (1.02, 1.24, 1.25, -9)] == [
        command(1),
        command(1),
        None,
        None,
    ]


@pytest.mark.parametrize(("batch_id", "commanding"), [("B2", True), ("B1", False)])
def test_a_lease_ends_for_good_with_its_batch_or_its_mode_but_not_for_an_older_state(batch_id, commanding):
    leases, tanks = Leases(), [SimpleNamespace(batch=SimpleNamespace(batch_id=batch_id, commanding=commanding))]
    leases.offer(command(1), at(1))
    assert leases.live(TANK, at(1.1), Sight(at(0.9), tanks)) and not leases.live(TANK, at(1.1), Sight(at(1.05), tanks))
    assert not leases.live(TANK, at(1.1), None)
    leases.offer(command(1.1), at(1.1))
    assert leases.live(TANK, at(1.1), None)


def test_a_takeover_is_not_judged_by_the_last_batchs_crash():
    leases = Leases()
    leases.offer(command(1, 2), at(1))
    leases.offer(command(90, 19), at(90))
    leases.offer(command(90.1, 19.5), at(90.1))
    assert leases.agrees(TANK, 19.2)
    leases.offer(command(400, 12), at(400))
    assert leases.agrees(TANK, 12) and not leases.agrees(TANK, 16)


@pytest.mark.parametrize(
    ("assigned", "has_read", "sent"), [(frozenset({0}), True, [None]), (None, True, []), (frozenset({0}), False, [])]
)
def test_a_worker_undoes_no_heartbeat_that_may_be_anothers_or_whose_command_it_has_yet_to_read(
    monkeypatch, assigned, has_read, sent
):
    monkeypatch.setattr("fermtwin.services.plant.bridge.reading", lambda *_, **__: nullcontext(Mock(drain=list)))
    worker, plant = Mock(is_connected=True, leads=True), Mock()
    worker.post.outages.lasted_s.return_value = 1  # of Redis
    worker.post.inbox.assigned, plant.read.return_value = assigned, None
    bridge = Bridge("bridge", lambda: nullcontext(plant), [TANK], worker, Mock(partitions=0))
    relay, beat = (duty.steps() for duty in bridge.duties())
    if has_read:
        next(relay)
    next(beat)
    assert [call.args[1] for call in plant.send.call_args_list] == sent


def beats(redis, *read_backs, outages=None):
    """What a bridge that has just started sends in each pass, given a live lease at 19 °C and what the plant says."""
    worker, plant, now = Mock(is_connected=True, leads=True), Mock(), datetime.now(UTC)
    worker.post.side_outages = outages or Mock()
    worker.post.outages.lasted_s.return_value, worker.post.checkpoints.redis = 0, redis
    bridge = Bridge("bridge", lambda: nullcontext(plant), [TANK], worker, Mock(partitions=0))
    bridge.leases.offer(command((now - at(0)) / timedelta(hours=1)), now)
    steps, sent = bridge.duties()[1].steps(), []
    for plant.read.return_value in read_backs:
        plant.send.reset_mock()
        next(steps)
        sent.append(plant.send.called and plant.send.call_args.args[1].setpoint_c)
    return sent


def test_after_a_power_cut_no_heartbeat_goes_out_until_the_plant_says_that_its_setpoint_is_ours():
    local, switched_off, ours = ReadBack(16.5, True), ReadBack(19, False), ReadBack(19.1, True)
    assert beats(FakeRedis(server=FakeServer()), None, local, switched_off, ours, None, None) == [False] * 3 + [19] * 3


def test_a_heartbeat_that_stays_withheld_is_reported(monkeypatch):
    monkeypatch.setattr("fermtwin.services.plant.bridge.TAKE_OVER_SECONDS", 0)
    assert beats(FakeRedis(server=FakeServer()), None, outages=(outages := Mock())) == [False]
    assert f"{TANK}: it gets no heartbeat" in str(outages.failed.call_args.args[1])


def test_a_quick_restart_keeps_the_heartbeat_going():
    beats(redis := FakeRedis(server=FakeServer()), ReadBack(19, True), None)
    assert beats(redis, None) == [19]
