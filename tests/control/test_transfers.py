"""A transfer takes a batch's whole record to another tank, in one cellar and across partitions alike."""

import pytest

from fermtwin.control import Cellar
from fermtwin.twin import (
    Acknowledgement,
    Addition,
    Amendment,
    BatchEnded,
    ModeSet,
    Reading,
    ReadingStruck,
    Sample,
    Transfer,
    Withdrawal,
)
from fermtwin.twin.chemistry.units import extract_g_l
from fermtwin.twin.schema.events import Handover
from helpers import TANK, alerts, at, only, readings, started, tick, unadvised
from partitions import Partitions

TANKS = (TANK, "FV2", "BT1", "BT2")


@pytest.fixture(scope="module")
def stuck_beer():
    """A stuck beer with added sugar in FV1, at hour 130."""
    gravities = {0: 12, 24: 9, 48: 7.5, 72: 7.5, 96: 7.5, 120: 7.5, 128: 7.5}
    samples = [Sample(tank_id=TANK, time=at(h), plato=plato, event_id=f"at {h}") for h, plato in gravities.items()]
    sugar = Addition(tank_id=TANK, time=at(10), kind="sugar", extract_kg=10, event_id="sugar")
    cellar = Cellar()
    cellar.process([tick(130), *unadvised(og_plato=12, volume_l=1000, brand="Pils", event_id="pitch"), sugar, *samples])
    return cellar.snapshot()


@pytest.fixture(params=["one cellar", "partitions"])
def cellar(request, stuck_beer):
    if request.param == "one cellar":
        return Cellar.restore(stuck_beer)
    partitions = Partitions(*TANKS)
    partitions.process([tick(130)])
    partitions.cellars[TANK] = partitions.open(TANK, stuck_beer)
    return partitions


def transfer(to_tank_id, hours=129, tank_id=TANK, event_id="move", **fields):
    return Transfer(tank_id=tank_id, time=at(hours), to_tank_id=to_tank_id, event_id=event_id, **fields)


def withdraw(tank_id, entry_id):
    return Withdrawal(tank_id=tank_id, time=at(130), entry_id=entry_id)


def held(cellar):
    batches = {name: tank.batch for name in TANKS if (tank := cellar.tank(name))}
    return {name: batch.started.batch_id for name, batch in batches.items() if batch}


def record_in(cellar, tank_id):
    return cellar.tank(tank_id).batch.record


def forecast_in(cellar, tank_id):
    return cellar.tank(tank_id).batch.forecast.model_dump(exclude={"id", "tank_id", "batch_id"})


def extract_kg(record):
    return extract_g_l(record.og_plato) * record.volume_l / 1000


def refusals(outputs):
    return [rejected.reason for rejected in only("rejected", outputs)]


def test_a_batch_takes_its_entries_forecast_and_alerts_and_none_of_its_new_tanks_past(cellar):
    earlier = [
        started(-99, "BT1", "Old"),
        Sample(tank_id="BT1", time=at(5), plato=2),
        BatchEnded(tank_id="BT1", time=at(9)),
    ]
    cellar.process([*earlier, Acknowledgement(tank_id=TANK, time=at(129), kind="stuck")])
    forecast, entries = forecast_in(cellar, TANK), set(record_in(cellar, TANK).entries)
    outputs = cellar.process([transfer("BT1")])
    assert held(cellar) == {"BT1": "B1"} and forecast_in(cellar, "BT1") == forecast
    assert set(record_in(cellar, "BT1").entries) == entries | {"move"}
    assert [(one.tank_id, one.state) for one in alerts(outputs, "stuck", None)] == [
        (TANK, "cleared"),
        ("BT1", "raised"),
    ]
    assert [notice.acknowledged for notice in cellar.status("BT1").notices] == [True]


@pytest.mark.parametrize("start_is_first", [False, True])
@pytest.mark.parametrize(
    "facts",
    [
        {"moved_in": at(129)},
        {"moved_in": at(129), "og_plato": 12.87, "volume_l": 1006.2},
        {"og_plato": 12},
        {"hours": 129},
        {"hours": 129, "batch_id": "B1 bright"},
    ],
    ids=["moved in", "as it arrived", "as it was pitched", "dated as the move", "renamed"],
)
def test_a_start_in_the_new_tank_corrects_only_what_it_states(cellar, facts, start_is_first):
    before = forecast_in(cellar, TANK)
    events = [transfer("BT1"), started(tank_id="BT1", yeast_strain="W-34/70", **facts)]
    assert not refusals(cellar.process(events[::-1] if start_is_first else events))
    pitch = record_in(cellar, "BT1").started
    assert (pitch.batch_id, pitch.brand, pitch.yeast_strain) == (facts.get("batch_id", "B1"), "Pils", "W-34/70")
    assert forecast_in(cellar, "BT1") == before


def test_entries_that_wait_for_one_tick_find_a_batch_that_has_moved_twice():
    cellar = Cellar()
    hops = Addition(tank_id="BT2", time=at(3), kind="dry_hop")
    moves = [transfer("BT2", 3, "BT1", "second"), transfer("BT1", 2)]
    outputs = cellar.process([started(), tick(1), hops, *moves, tick(4)])
    assert (
        held(cellar) == {"BT2": "B1"} and not refusals(outputs) and cellar.tank("BT2").batch.mass_balance.hopped_h == 3
    )


def test_what_was_measured_before_a_late_transfer_was_entered_goes_to_the_right_batch(cellar):
    old_tank = [Reading(tank_id=TANK, time=at(hours), temp_c=temp_c) for hours, temp_c in ((128.5, 20), (129.5, 45))]
    new_tank = Reading(tank_id="BT1", time=at(129.9), temp_c=19, sensor_id="probe")
    late_sample = Sample(tank_id=TANK, time=at(100), plato=7.4, event_id="late")
    assert not refusals(cellar.process([*old_tank, new_tank, transfer("BT1"), late_sample]))
    record = record_in(cellar, "BT1")
    assert record.series().values(1, 200).tolist() == [20, 19] and "late" in record.entries


def test_the_old_tanks_probe_is_not_missed_and_its_mode_stays_behind(cellar):
    cellar.process([*readings(129, None, from_h=126), transfer("BT1")])
    assert not alerts(cellar.process([tick(140)]), "sensor_silent") and cellar.status("BT1").batch.mode == "advise"


def test_a_tank_that_is_full_sends_the_batch_back(cellar):
    before = forecast_in(cellar, TANK)
    outputs = cellar.process([started(tank_id="BT1", batch_id="Other"), transfer("BT1")])
    assert refusals(outputs) == ["batch Other is still running in BT1: end it first"]
    assert held(cellar) == {TANK: "B1", "BT1": "Other"} and forecast_in(cellar, TANK) == before
    assert [notice.alert.kind for notice in cellar.status(TANK).notices] == ["stuck"]


def test_a_beer_that_was_pitched_a_minute_before_is_not_taken_for_the_one_that_comes(cellar):
    outputs = cellar.process([started(128.98, "BT1", "Other"), transfer("BT1")])
    assert refusals(outputs) and held(cellar) == {TANK: "B1", "BT1": "Other"}


def test_an_end_that_is_sent_to_the_old_tank_does_not_end_the_batch_in_its_new_one(cellar):
    outputs = cellar.process([transfer("BT1"), BatchEnded(tank_id=TANK, time=at(130), batch_id="B1")])
    assert refusals(outputs) == ["batch B1 has moved to BT1"] and held(cellar) == {"BT1": "B1"}


def test_a_commanded_batch_that_is_sent_back_says_that_control_has_stopped():
    cellar, recipe = Cellar(), {"temp_c": 20, "min_c": 18, "max_c": 22}
    armed = [started(recipe=recipe), *readings(1, setpoint_c=20), ModeSet(tank_id=TANK, time=at(1), mode="automatic")]
    outputs = cellar.process([*armed, started(tank_id="BT1", batch_id="Other"), transfer("BT1", 1)])
    assert [alert.tank_id for alert in alerts(outputs, "control_fault")] == [TANK]


@pytest.mark.parametrize("sent_to", [TANK, "BT1"])
def test_a_transfer_is_withdrawn_or_redirected_from_either_tank(cellar, sent_to):
    redirection = Amendment(tank_id=sent_to, time=at(130), entry_id="move", changes={"to_tank_id": "BT2"})
    cellar.process([transfer("BT1"), redirection])
    assert held(cellar) == {"BT2": "B1"}
    cellar.process([started(129, batch_id="Next", event_id="next")])
    assert "Next is still running" in refusals(cellar.process([withdraw("BT2", "move")]))[0]
    assert held(cellar) == {TANK: "Next", "BT2": "B1"}
    cellar.process([withdraw(TANK, "next"), Withdrawal(tank_id="BT2", time=at(130), entry_id="move", event_id="again")])
    assert held(cellar) == {TANK: "B1"} and len(record_in(cellar, TANK).course.stays) == 1


def test_a_split_adds_up_and_its_children_share_their_parents_past_and_its_corrections(cellar):
    whole_l, whole_kg = record_in(cellar, TANK).volume_l, extract_kg(record_in(cellar, TANK))
    forecast = forecast_in(cellar, TANK)
    cellar.process([transfer("BT1", volume_l=400, to_batch_id="B1-a")])
    assert held(cellar) == {TANK: "B1", "BT1": "B1-a"} and forecast_in(cellar, "BT1") == forecast
    parts = [record_in(cellar, tank_id) for tank_id in (TANK, "BT1")]
    assert parts[1].volume_l == 400 and sum(part.volume_l for part in parts) == pytest.approx(whole_l)
    assert sum(map(extract_kg, parts)) == pytest.approx(whole_kg)

    late = Sample(tank_id=TANK, time=at(110), plato=7.6, event_id="late")
    volume = Amendment(tank_id="BT1", time=at(130), entry_id="move", changes={"volume_l": 300})
    assert not refusals(cellar.process([withdraw(TANK, "sugar"), late, volume]))
    assert [record_in(cellar, tank_id).volume_l for tank_id in (TANK, "BT1")] == [700, 300]
    assert forecast_in(cellar, "BT1") == forecast_in(cellar, TANK) != forecast

    cellar.process([transfer("BT2", 129.5, event_id="rest", volume_l=700, to_batch_id="B1-b")])
    assert held(cellar) == {"BT1": "B1-a", "BT2": "B1-b"} and record_in(cellar, "BT2").volume_l == 700


@pytest.mark.parametrize("sent_to", [TANK, "BT1"])
@pytest.mark.parametrize("volume_l", [400, None])
def test_a_split_is_withdrawn_from_either_batch(cellar, sent_to, volume_l):
    whole_l = record_in(cellar, TANK).volume_l
    cellar.process([transfer("BT1", volume_l=volume_l, to_batch_id="B1-a"), withdraw(sent_to, "move")])
    assert held(cellar) == {TANK: "B1"} and record_in(cellar, TANK).volume_l == whole_l


def test_a_blend_adds_up_and_can_be_taken_apart(cellar):
    strong = [started(20, "FV2", "B2", og_plato=18, volume_l=500), Sample(tank_id="FV2", time=at(120), plato=4)]
    cellar.process([*strong, Addition(tank_id="FV2", time=at(125), kind="sugar", extract_kg=20, volume_l=0.001)])
    parents = [record_in(cellar, tank_id) for tank_id in (TANK, "FV2")]
    whole_l, whole_kg = sum(one.volume_l for one in parents), sum(map(extract_kg, parents))
    moves = [transfer("BT1", to_batch_id="Blend"), transfer("BT1", 129.2, "FV2", "second", to_batch_id="Blend")]
    assert not refusals(cellar.process([*moves, Sample(tank_id="BT1", time=at(130), plato=6.3)]))
    blend = record_in(cellar, "BT1")
    assert held(cellar) == {"BT1": "Blend"} and [parent.batch_id for parent in blend.parents.values()] == ["B1", "B2"]
    assert (blend.volume_l, extract_kg(blend)) == pytest.approx((whole_l, whole_kg), rel=1e-3)
    cellar.process([withdraw("BT1", "second")])
    assert held(cellar) == {"FV2": "B2", "BT1": "Blend"} and record_in(cellar, "BT1").volume_l == pytest.approx(
        whole_l - 500, abs=0.01
    )


def test_a_blend_states_no_alcohol_if_a_parent_had_fruit_that_nobody_weighed(cellar):
    fruit, after = Addition(tank_id=TANK, time=at(128), kind="fruit"), Sample(tank_id="FV2", time=at(130), plato=6)
    cellar.process(
        [started(20, "FV2", "B2", og_plato=18, volume_l=500), fruit, transfer("FV2", to_batch_id="B2"), after]
    )
    assert forecast_in(cellar, "FV2")["plato"] and forecast_in(cellar, "FV2")["abv_percent"] is None


def test_a_blend_with_no_volume_is_refused_and_loses_neither_batch(cellar):
    outputs = cellar.process([started(20, "FV2", "B2", og_plato=18), transfer("FV2", to_batch_id="B2")])
    assert "needs the volume and the original gravity of batch B2" in refusals(outputs)[0]
    assert held(cellar) == {TANK: "B1", "FV2": "B2"}


@pytest.mark.parametrize("written", [0, 1, None])
def test_a_long_record_arrives_once_whenever_its_worker_dies(written):
    cellar = Partitions(*TANKS)
    cellar.cellars[TANK].keep_only_records()
    cellar.process([*unadvised(), *readings(1_500, ph=4.2), tick(1_500)])
    grid = record_in(cellar, TANK).series().grid
    cellar.die_during([transfer("BT1", 1_500)], written)
    assert sum(isinstance(event, Handover) and event.parts > 1 for event in cellar.logs["BT1"]) > 1
    assert held(cellar) == {"BT1": "B1"} and record_in(cellar, "BT1").series().grid.tobytes() == grid.tobytes()
    cellar.process(
        [
            BatchEnded(tank_id="BT1", time=at(1_500)),
            *(one for one in cellar.logs["BT1"][:] if isinstance(one, Handover)),
        ]
    )
    assert held(cellar) == {}


def test_a_damaged_handover_is_rejected():
    damaged = Handover(tank_id=TANK, time=at(0), handover_id="h", checksum=1, part=0, parts=1, data="AAAA")
    assert "damaged" in refusals(Cellar().process([damaged]))[0]


def test_a_correction_does_not_reach_another_beers_entry_that_has_the_same_id(cellar):
    stout = started(20, "FV2", "Stout", og_plato=18, volume_l=500, event_id="pitch")
    correction = Amendment(tank_id=TANK, time=at(130), entry_id="pitch", changes={"og_plato": 11})
    cellar.process([stout, transfer("FV2", volume_l=100, to_batch_id="Stout"), correction])
    assert [record_in(cellar, tank_id).started.og_plato for tank_id in (TANK, "FV2")] == [11, 18]


def test_an_id_that_was_used_in_the_old_tank_can_be_used_again_in_the_new_one(cellar):
    cellar.process([transfer("BT1"), Sample(tank_id="BT1", time=at(130), plato=7.3, event_id="at 24")])
    assert cellar.status("BT1").batch.levels["plato"].value == 7.3


def test_a_move_that_is_entered_after_the_tanks_next_pitch_still_takes_the_batch_there(cellar):
    cellar.process([started(129.5, batch_id="Next"), transfer("BT1")])
    assert held(cellar) == {TANK: "Next", "BT1": "B1"}


def test_a_late_move_leaves_the_next_beers_entries_behind_and_takes_its_own(cellar):
    own, wort = (Sample(tank_id=TANK, time=at(h), plato=p, event_id=f"{p}") for h, p in ((129.1, 7.4), (129.6, 16)))
    cellar.process([own, wort, transfer("BT1"), started(129.5, batch_id="Next")])
    assert "7.4" in record_in(cellar, "BT1").entries and "16" in record_in(cellar, TANK).entries
    assert "16" not in record_in(cellar, "BT1").entries


@pytest.mark.parametrize(
    "refused",
    [
        [transfer("BT2", 129.5, "BT1", "on"), withdraw(TANK, "move")],
        [Amendment(tank_id="BT1", time=at(130), entry_id="move", changes={"volume_l": 4000})],
        [withdraw(TANK, "pitch")],
        [Amendment(tank_id=TANK, time=at(130), entry_id="move", changes={"time": at(5).isoformat()})],
    ],
    ids=["the child has moved on", "more than there was", "its parent's pitch", "before the sugar"],
)
def test_a_change_that_one_side_of_a_split_refuses_is_made_on_neither(cellar, refused):
    whole_l = record_in(cellar, TANK).volume_l
    assert refusals(cellar.process([transfer("BT1", volume_l=400, to_batch_id="B1-a"), *refused]))
    assert [record_in(cellar, tank_id).volume_l for tank_id in held(cellar)] == pytest.approx([whole_l - 400, 400])


def test_a_blend_stands_if_its_parent_has_no_tank_to_go_back_to(cellar):
    host = started(20, "FV2", "B2", og_plato=18, volume_l=500, event_id="host")
    cellar.process([host, transfer("FV2", to_batch_id="B2"), started(129.5, batch_id="Next")])
    assert len(refusals(cellar.process([withdraw("FV2", "move"), withdraw("FV2", "host")]))) == 2
    assert record_in(cellar, "FV2").volume_l > 1500


def test_a_batch_of_no_known_volume_is_split_twice():
    cellar = Cellar()
    cellar.process([started(), transfer("BT1", 1, volume_l=500), transfer("BT2", 2, event_id="next", volume_l=500)])
    assert [record_in(cellar, tank_id).volume_l for tank_id in held(cellar)] == [None, 500, 500]


def test_a_child_loses_what_is_struck_or_redated_out_of_its_past_and_gains_what_is_redated_into_it(cellar):
    def redate(entry_id, hours):
        return Amendment(tank_id=TANK, time=at(130), entry_id=entry_id, changes={"time": at(hours).isoformat()})

    later = Sample(tank_id=TANK, time=at(129.5), plato=7.4, event_id="later")
    cellar.process([*readings(102, None, from_h=100), transfer("BT1", volume_l=400, to_batch_id="B1-a"), later])
    strike = ReadingStruck(tank_id=TANK, time=at(130), reading_time=at(100), until=at(102))
    assert not refusals(cellar.process([strike, redate("sugar", 129.7), redate("later", 110)]))
    child = record_in(cellar, "BT1")
    assert child.og_plato == 12 and "later" in child.entries and not child.history.sensors()


def test_a_correction_to_the_shared_past_that_is_made_in_a_child_reaches_the_whole_family(cellar):
    cellar.process([transfer("BT1", volume_l=400, to_batch_id="a")])
    cellar.process([transfer("BT2", 129.2, event_id="second", volume_l=100, to_batch_id="b")])
    slip = Amendment(tank_id="BT1", time=at(130), entry_id="at 96", changes={"plato": 7.6})
    own = Sample(tank_id="BT1", time=at(110), plato=7.6, event_id="own")
    restored = [withdraw("BT1", "own"), Amendment(tank_id="BT1", time=at(130), entry_id="own")]
    assert not refusals(cellar.process([withdraw("BT1", "at 120"), slip, own, *restored]))
    for tank_id in (TANK, "BT1", "BT2"):
        entries = record_in(cellar, tank_id).entries
        assert entries["at 120"].is_withdrawn
        assert (entries["at 96"].event.plato, len(entries["at 96"].revisions)) == (7.6, 1)
        assert ("own" in entries) == (tank_id == "BT1")
