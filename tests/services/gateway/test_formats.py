"""One contract for every format, and the faults that people have met with these devices."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermtwin.services.gateway.formats import FORMATS, NotAMeasurement
from fermtwin.services.gateway.intake import parse_json, readings_in
from fermtwin.services.storage.registry import Device
from fermtwin.twin import InputError
from helpers import alerts, kinds, only, run

NOW = datetime(2026, 3, 14, 17, tzinfo=UTC)
# Each says 19 °C and 10 °P, at NOW, in its own way. G and T stand for those two values.
BODIES = {
    "ispindel": ({"name": "a", "ID": 51, "gravity": "G", "temperature": "T", "temp_units": "K"}, 1.040, 292.15),
    "gravitymon": ({"ID": "a4", "gravity": "G", "gravity-unit": "P", "temperature": "T", "temp-units": "F"}, 10, 66.2),
    "tilt": ({"Timepoint": "46095.75", "Temp": "T", "SG": "G", "Color": "RED", "Beer": "Pale,12"}, "1.040", "66.2"),
    "tiltbridge": (
        {"tilts": {"Red": {"color": "Red", "temp": "T", "tempUnit": "C", "gravity": "G"}}},
        "1.0400",
        "19.0",
    ),
    "rapt": ({"device_id": "3f", "temperature": "T", "gravity": "G", "created_date": "2026-03-14T17:00:00Z"}, 1.04, 19),
    "brewfather": ({"name": "a", "temp": "T", "gravity": "G", "ph": 0, "bpm": 0}, 1.040, 19),
    "brewers-friend": ({"name": "a", "temp": "T", "temp_unit": "F", "gravity": "G", "gravity_unit": "P"}, 10, 66.2),
    "thingsboard": ([{"ts": 1773507600000, "values": {"TT101": "T", "sg": "G", "door": {"open": True}}}], 1.040, 19),
    "json": ({"plato": "G", "temp_c": "T"}, 10, 19),
    "ispindel-mqtt": ({"gravity": "G", "temperature": "T", "temp_units": "F"}, "1.040", "66.2"),
    "tiltbridge-mqtt": ({"Color": "Red", "timeStamp": 812, "SG": "G", "Temp": "T", "tempunits": "F"}, "1.040", "66.2"),
    "thingsboard-mqtt": ([{"values": {"temp_f": "T", "brix": "G"}}], 10, 66.2),
}


def device(format, **fields):
    usual = {
        "name": "D",
        "tanks": {"red" if FORMATS[format].by_colour else "": "FV1"},
        "key_map": {"TT101": "temperature"},
    }
    usual |= {"gravity_unit": "sg", "temp_unit": "c", "time_zone": "Europe/Berlin", "token_hash": None}
    return Device(format=format, time=NOW, by="test", **usual | fields)


def decoded(format, gravity, temp, arrived=NOW, **fields):
    text = json.dumps(BODIES[format][0]).replace('"G"', json.dumps(gravity)).replace('"T"', json.dumps(temp))
    return readings_in(json.loads(text), device(format, **fields), arrived)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "spectrum"])
def test_every_format_gives_the_same_reading(format):
    [reading], problems = decoded(format, *BODIES[format][1:])
    assert (reading.tank_id, reading.time, reading.ph, problems) == ("FV1", NOW, None, [])
    assert (reading.plato, reading.temp_c) == (pytest.approx(10, abs=0.01), 19)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "spectrum"])
@pytest.mark.parametrize("bad", ["NaN", float("inf"), 10**400, "warm", True, [1]])
def test_a_bad_field_is_named_and_costs_no_other(format, bad):
    [reading], [problem] = decoded(format, BODIES[format][1], bad)
    assert reading.temp_c is None and reading.plato and problem.startswith("temp")
    assert decoded(format, None, "") in (
        ([], ["the message holds no measurement"]),
        ([], ["it sent door, which need a key map"]),
    )


KEYS = ["tilts", "values", "ts", "time", "Timepoint", "created_date", "Color", "gravity", "SG", "plato", "temp", "ID"]
KEYS += ["temp_unit", "gravity-unit", "pressure", "pressure_unit", "remote", "tank_id", "sensor_id", "name", "type"]
LEAVES = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=5)
    | st.sampled_from(["Red", "0001-01-01"])
)


@given(
    st.recursive(
        LEAVES, lambda one: st.lists(one, max_size=2) | st.dictionaries(st.sampled_from(KEYS), one), max_leaves=12
    )
)
def test_any_body_gives_readings_for_its_own_tank_or_a_reason(body):
    for format in FORMATS:
        try:
            readings, _ = readings_in(body, device(format), NOW)
        except InputError:
            continue
        assert {reading.tank_id for reading in readings} <= {"FV1"}


def test_with_no_unit_in_the_message_the_registered_one_holds():
    body = {"name": "fv1", "temperature": 66.2, "gravity": 1.05}
    [reading], _ = readings_in(body, device("ispindel", temp_unit="f", gravity_unit="plato"), NOW)
    assert (reading.temp_c, reading.plato) == (19, 1.05)
    assert "is that its unit?" in readings_in(body | {"gravity": 12.1}, device("ispindel"), NOW)[1][0]


def test_the_hour_that_autumn_repeats_gives_two_readings():
    body = {"Timepoint": "46320.1041667", "Temp": "66", "SG": "1.040", "Color": "RED"}
    arrivals = [datetime(2026, 10, 25, hour, 30, tzinfo=UTC) for hour in (0, 1)]
    assert [readings_in(body, device("tilt"), at + timedelta(seconds=2))[0][0].time for at in arrivals] == arrivals


def test_a_clock_that_was_never_set_counts_only_for_a_live_post():
    unset = {"ts": 1773507600, "values": {"sg": 1.04}}  # seconds, taken as milliseconds
    assert readings_in(unset, device("thingsboard"), NOW)[0][0].time == NOW
    readings, [problem] = readings_in([unset, unset], device("thingsboard"), NOW)
    assert not readings and "1970" in problem


def test_a_waking_tilt_moves_nothing():
    def posts(*pairs):
        times = [NOW + timedelta(minutes=15 * number) for number in range(len(pairs))]
        return [decoded("tiltbridge-mqtt", sg, temp_f, at)[0][0] for at, (temp_f, sg) in zip(times, pairs, strict=True)]

    outputs = run(posts(*[(65, 1.046)] * 3, (999, 1.005), *[(65, 1.046)] * 4))
    assert len(only("rejected", outputs)) == 1 and not alerts(outputs)
    assert all(abs(forecast.plato.median[0] - 11.4) < 0.2 for forecast in only("forecast", outputs))


def test_tilts_are_told_apart_by_token_and_colour():
    both = {"tilts": {colour: {"color": colour, "gravity": "1.05"} for colour in ("Red", "Blue")}}
    [red], [problem] = readings_in(both, device("tiltbridge"), NOW)
    [again], _ = readings_in(both, device("tiltbridge", name="other bridge"), NOW)
    assert red == again and "Blue has no tank" in problem


def test_two_tilts_of_one_colour_in_one_tank_are_two_sensors():
    def heard(colour, sg, minutes):
        both = device("tilt", tanks={"red:aa": "FV1", "red:bb": "FV1"})
        return readings_in({"Color": colour, "SG": sg}, both, NOW + timedelta(minutes=minutes))[0][0]

    twins = [heard(*one, minutes) for minutes in range(0, 180, 15) for one in (("RED:AA", 1.060), ("RED:BB", 1.012))]
    assert kinds(outputs := run(twins)) == ["sensor_fault"] and only("forecast", outputs)[-1].plato.median[0] > 14


@pytest.mark.parametrize("format", ["gravitymon", "brewfather", "brewers-friend"])
@pytest.mark.parametrize("key", ["temperature-unit", "temperature_units", "temp-unit", "temp_units", "tempUnit"])
def test_a_stated_unit_counts_however_its_key_is_spelt(format, key):
    [reading], problems = readings_in({"temp": 50, "temperature": 50, key: "F"}, device(format), NOW)
    assert (reading.temp_c, problems) == (10, [])


def test_only_a_trailing_comma_outside_text_is_dropped():
    assert parse_json(b'{"a": [1, 2 ,\n], "b\\", }": ",]", }') == {"a": [1, 2], 'b", }': ",]"}
    with pytest.raises(InputError, match="not JSON"):
        parse_json(b'{"a": 1,, }')


@pytest.mark.parametrize("body", [{"type": "mode_set", "mode": "automatic"}, {"tank_id": "FV2", "plato": 3}])
def test_a_device_sends_only_measurements_of_its_own_tank(body):
    with pytest.raises(NotAMeasurement):
        readings_in(body, device("json"), NOW)


def test_a_tiltbridge_with_no_tilt_in_range_is_no_fault():
    assert readings_in({"tilts": None}, device("tiltbridge"), NOW) == ([], [])


def test_brewfathers_target_is_the_setpoint():
    body = {"name": "a", "temp": 66.2, "temp_target": 68, "temp_unit": "F"}
    assert readings_in(body, device("brewfather"), NOW)[0][0].setpoint_c == 20


@pytest.mark.parametrize("format", ["ispindel", "ispindel-mqtt", "brewfather", "brewers-friend", "rapt"])
def test_a_battery_is_passed_on_and_an_unusable_one_is_no_problem(format):
    field = "battery_percent" if format == "rapt" else "battery_v"
    for sent, expected in (("3.4", 3.4), ("@battery", None), (None, None)):
        body = {"name": "a", "temp": 19, "temperature": 19, "battery": sent}
        [reading], problems = readings_in(body, device(format), NOW)
        assert (getattr(reading, field), problems) == (expected, [])
