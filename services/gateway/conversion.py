"""Converts a decoded measurement into a reading, in the twin's units and with a time in UTC.

A unit is never guessed from a value's size, and each field is judged alone. A sentinel is passed on as it is, since the
twin counts those towards a sensor fault.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from fermtwin.services.gateway.formats import BATTERY_FIELDS, RawMeasurement
from fermtwin.services.storage.registry import Device
from fermtwin.twin.chemistry.units import BAR_PER, plato_from_sg, to_celsius
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Reading
from fermtwin.twin.schema.ranges import RANGES

LARGEST_VALUE = 1e7  # It is far above any measurement or sentinel.
LARGEST_EPOCH_MS = 7e12  # It and the next both lie late in the 22nd century.
LARGEST_SERIAL_DAYS = 1e5
SERIAL_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 (on the sender's own clock)
CLOCK_SET_AFTER = datetime(2010, 1, 1, tzinfo=UTC)  # An earlier time is uptime, or a clock that was never set.
_SG_DIVISORS = {"g": 1, "sg": 1, "sg1000": 1000}
_KEYS_WITH_UNIT = {"sg": ("gravity", "sg"), "brix": ("gravity", "plato"), "temp_f": ("temp", "f")}
_READING_FIELDS = {"gravity": "plato", "temp": "temp_c", "setpoint": "setpoint_c", "pressure": "pressure_bar"}

FindTank = Callable[[Device, str], str]  # It returns the tank of one of a device's senders.


def to_reading(
    raw: RawMeasurement, device: Device, arrived: datetime, live: bool, find_tank: FindTank
) -> tuple[Reading, list[str]]:
    """Return the reading, and the reason for each value that was left out.

    `live` says that the measurement came alone, and so was taken as it arrived.
    """
    values, problems = {}, []
    units = {"gravity": raw.gravity_unit or device.gravity_unit, "pressure": raw.pressure_unit or "not stated"}
    units |= dict.fromkeys(("temp", "setpoint"), raw.temp_unit or device.temp_unit)
    for key, value in raw.values.items():
        if value is not None and value != "" and key not in BATTERY_FIELDS:
            name, unit = _KEYS_WITH_UNIT.get(key, (key, units.get(key)))
            try:
                values[_READING_FIELDS.get(name, name)] = _converted(name, value, str(unit).lower().strip("° "))
            except InputError as error:
                problems.append(f"{key}: {error}")
    if values.get("ph") == 0:  # Templates fill in a zero where there is no probe.
        del values["ph"]
    if not RANGES["plato"][0] <= values.get("plato", 0) <= RANGES["plato"][1] and "gravity" in raw.values:
        problems.append(f"gravity {raw.values['gravity']!s:.20} was read as {units['gravity']}: is that its unit?")
    if not values:
        if problems:
            raise InputError("; ".join(problems))
        if raw.ignored:
            raise InputError(f"it sent {', '.join(raw.ignored)[:100]}, which need a key map")
        raise InputError("the message holds no measurement")
    time = _time(raw, device, arrived, live)
    # The tank is looked up last, so that an unusable message claims none.
    tank_id = raw.tank_id or find_tank(device, raw.sender)
    fields = {"tank_id": tank_id, "time": time, "sensor_id": raw.instrument}
    return Reading.model_validate(fields | values | _battery(raw)), problems


def _battery(raw: RawMeasurement) -> dict[str, float]:
    """Return what a message says of its battery. Senders that have none fill in anything, so that is no problem."""
    battery = {}
    for name in BATTERY_FIELDS:
        with suppress(InputError):
            battery[name] = _number(raw.values.get(name), LARGEST_VALUE)
    return battery


def _converted(name: str, value: Any, unit: str) -> float | bool:
    if name == "remote":
        if str(value).lower() not in ("true", "false", "1", "0"):
            raise InputError(f"{value!r:.20} is neither true nor false")
        return str(value).lower() in ("true", "1")
    number = _number(value, LARGEST_VALUE)
    if name == "gravity" and unit in ("p", "plato"):
        return number
    if name == "gravity" and unit in _SG_DIVISORS:
        return round(plato_from_sg(number / _SG_DIVISORS[unit]), 3)
    if name in ("temp", "setpoint") and unit == "k":
        return round(number - 273.15, 3)
    if name in ("temp", "setpoint") and unit in ("c", "f"):
        return round(to_celsius(number, "f" if unit == "f" else "c"), 3)
    if name == "pressure" and unit in BAR_PER:
        return round(number * BAR_PER[unit], 4)
    if name in _READING_FIELDS:
        raise InputError(f"unknown unit {unit!r:.20}")
    return number


def _number(value: Any, largest: float) -> float:
    try:
        if not isinstance(value, bool) and abs(number := float(value)) < largest:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{value!r:.20} is not a usable number")


def _time(raw: RawMeasurement, device: Device, arrived: datetime, live: bool) -> datetime:
    """Return when a measurement was taken. A live one with no time, or with an unset clock, was taken on arrival."""
    if raw.time is None or raw.time[1] in (None, ""):
        return arrived
    kind, value = raw.time
    try:
        if kind == "epoch_ms":
            time = datetime.fromtimestamp(_number(value, LARGEST_EPOCH_MS) / 1000, UTC)
        elif kind == "serial":
            time = SERIAL_EPOCH + timedelta(seconds=round(86_400 * _number(value, LARGEST_SERIAL_DAYS)))
        else:
            time = datetime.fromisoformat(value)
        if time.tzinfo is None:  # Of the hour that autumn repeats, take the one nearer to the arrival.
            both = (time.replace(tzinfo=device.time_zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            time = min(both, key=lambda candidate: abs(candidate - arrived))
        is_set = time > CLOCK_SET_AFTER
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"the time {value!r:.40} cannot be read") from None
    if not (is_set or live):
        raise InputError(f"the time {value!r:.40} lies in {time.year}: is the sender's clock set?")
    return time if is_set else arrived
