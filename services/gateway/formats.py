"""Decodes each wire format that devices send. A decoder only renames: `conversion` checks the values and the time."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fermtwin.services.gateway.senders import NO_NAME, sender_of
from fermtwin.services.storage.registry import Device, DeviceGravity
from fermtwin.twin.chemistry.units import TempUnit
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.ranges import RANGES

BATTERY_FIELDS = ("battery_v", "battery_percent")
_READING_KEYS = (*RANGES, "remote", *BATTERY_FIELDS)


@dataclass(frozen=True)
class RawMeasurement:
    """One measurement, in the sender's own units and spelling."""

    # These are `gravity`, `temp`, `setpoint` and `pressure` in the units below, or a reading's own fields.
    values: Mapping[str, Any]
    sender: str = NO_NAME  # It is what the device calls the instrument, and it chooses the tank.
    instrument: str | None = None  # It tells the instrument from another in the same tank.
    gravity_unit: Any = None
    temp_unit: Any = None
    pressure_unit: Any = None
    time: tuple[Literal["serial", "epoch_ms", "iso"], Any] | None = None
    ignored: list[str] = field(default_factory=list)  # These keys of the message mean nothing to us.
    tank_id: str | None = None  # If the message states its tank, the sender does not choose.


class NotAMeasurement(InputError):
    """A device sent something that it may not, such as a command or another tank's reading."""


def ispindel(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode an iSpindel's message. GravityMon and PressureMon extend it, and GravityMon Gateway relays both."""
    body = _object(body)
    chip_id = _text(body.get("ID", body.get("id")))
    values = {"gravity": body.get("gravity"), "temp": body.get("temperature"), "pressure": body.get("pressure")}
    yield RawMeasurement(
        values | {"battery_v": body.get("battery")},
        sender=sender_of(_text(body.get("name")), chip_id),
        instrument=f"{device.name} {chip_id}".strip(),
        gravity_unit=_unit(body, "gravity"),
        temp_unit=_unit(body, "temp"),
        pressure_unit=_unit(body, "pressure"),
    )


def tilt(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode the form that the Tilt app and Tilt Pi post."""
    colour = _text(_object(body).get("Color"))
    values = {"gravity": body.get("SG"), "temp": body.get("Temp")}
    yield RawMeasurement(
        values, sender_of(colour), _tilt_sensor_id(colour), "sg", "f", time=("serial", body.get("Timepoint"))
    )


def tiltbridge(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode a TiltBridge's message: all Tilts at once from its local target, or one from its custom target."""
    entries = list(_object(body["tilts"] or {}).values()) if "tilts" in _object(body) else [body]
    for entry in map(_object, entries):
        colour = _text(entry.get("color", entry.get("name")))
        values = {"gravity": entry.get("gravity"), "temp": entry.get("temp")}
        yield RawMeasurement(values, sender_of(colour), _tilt_sensor_id(colour), "sg", _unit(entry, "temp"))


def tiltbridge_mqtt(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode a TiltBridge's MQTT message. Its `timeStamp` is uptime, and so is ignored."""
    colour = _text(_object(body).get("Color"))
    values = {"gravity": body.get("SG"), "temp": body.get("Temp")}
    yield RawMeasurement(values, sender_of(colour), _tilt_sensor_id(colour), "sg", _unit(body, "temp"))


def rapt(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode a RAPT webhook that follows our own template. A temperature controller has a target, and no gravity."""
    body = _object(body)
    values = {"gravity": body.get("gravity"), "temp": body.get("temperature")}
    yield RawMeasurement(
        values | {"setpoint": body.get("target_temperature"), "battery_percent": body.get("battery")},
        sender=sender_of(_text(body.get("device_name")), _text(body.get("device_id"))),
        instrument=f"{device.name} {_text(body.get('device_id'))}".strip(),
        temp_unit="c",
        time=("iso", body.get("created_date")),
    )


def brewfather(body: Any, device: Device) -> Iterator[RawMeasurement]:
    name = _text(_object(body).get("name"))
    values = {key: body.get(key) for key in ("gravity", "temp", "ph", "pressure")}
    values |= {"setpoint": body.get("temp_target"), "battery_v": body.get("battery")}
    units = _unit(body, "gravity") or "G", _unit(body, "temp") or "C", _unit(body, "pressure") or "psi"
    yield RawMeasurement(values, sender_of(name), f"{device.name} {name}".strip(), *units)


def brewers_friend(body: Any, device: Device) -> Iterator[RawMeasurement]:
    name = _text(_object(body).get("name"))
    values = {key: body.get(key) for key in ("gravity", "temp", "ph")}
    values |= {"pressure": body.get("psi"), "setpoint": body.get("temp_target"), "battery_v": body.get("battery")}
    units = _unit(body, "gravity"), _unit(body, "temp") or "C", "psi"
    yield RawMeasurement(values, sender_of(name), f"{device.name} {name}".strip(), *units)


# ThingsBoard's keys are anyone's to choose. These need no map, and a map leads to one of them.
THINGSBOARD_KEYS = (*_READING_KEYS, "gravity", "sg", "brix", "temperature", "temp", "temp_f", "setpoint")


def thingsboard(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode ThingsBoard telemetry: an object or a list of them, each with or without `ts` and `values`."""
    for entry in map(_object, body if isinstance(body, list) else [body]):
        given = _object(entry["values"]) if "values" in entry else entry
        named = {device.key_map.get(key, key.lower()): value for key, value in given.items()}
        values = {key.replace("temperature", "temp"): named[key] for key in THINGSBOARD_KEYS if key in named}
        ignored = [key for key in named if key not in THINGSBOARD_KEYS]
        yield RawMeasurement(values, instrument=device.name, time=("epoch_ms", entry.get("ts")), ignored=ignored)


def fermtwin_json(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode a reading as on the inputs topic, or a list of them. Its tank and time may be left out."""
    for entry in map(_object, body if isinstance(body, list) else [body]):
        if entry.get("type", "reading") != "reading":
            raise NotAMeasurement("a device can send only readings")
        if (tank_id := entry.get("tank_id")) is not None and tank_id not in device.tanks.values():
            raise NotAMeasurement("this device is not registered for that tank")
        values = {key: entry[key] for key in _READING_KEYS if key in entry}
        if unknown := entry.keys() - {*values, "type", "v", "tank_id", "time", "sensor_id"}:
            raise InputError(f"{min(unknown)[:40]}: unknown field")
        sensor = _text(entry.get("sensor_id"))
        instrument = f"{device.name} {sensor}".strip()
        yield RawMeasurement(values, sender_of(sensor), instrument, time=("iso", entry.get("time")), tank_id=tank_id)


def no_readings(body: Any, device: Device) -> Iterator[RawMeasurement]:
    """Decode nothing, since a spectrum goes to the calibrations and becomes a sample."""
    return iter(())


class Format(NamedTuple):
    """A kind of device: its name on the page, its decoder, and what must be asked when one is added."""

    label: str
    decode: Callable[[Any, Device], Iterator[RawMeasurement]]
    carrier: Literal["json", "form", "mqtt", "file"] = "json"
    by_colour: bool = False  # One device relays several Tilts, so each needs its own tank.
    gravity_unit: DeviceGravity | None = None  # It is set where the format settles it, or has a default.
    temp_unit: TempUnit | None = None
    sends_local_time: bool = False  # If it does or may, the device needs a time zone.


FORMATS = {
    "ispindel": Format("iSpindel", ispindel),
    "gravitymon": Format("GravityMon, its Gateway, or PressureMon", ispindel),
    "tilt": Format(
        "Tilt app or Tilt Pi", tilt, "form", by_colour=True, gravity_unit="sg", temp_unit="f", sends_local_time=True
    ),
    "tiltbridge": Format("TiltBridge", tiltbridge, "json", by_colour=True, gravity_unit="sg"),
    "rapt": Format("RAPT webhook", rapt, temp_unit="c", sends_local_time=True),
    "brewfather": Format("Brewfather stream", brewfather, gravity_unit="sg", temp_unit="c"),
    "brewers-friend": Format("Brewer's Friend stream", brewers_friend, temp_unit="c"),
    "thingsboard": Format("ThingsBoard telemetry", thingsboard),
    "json": Format("fermtwin JSON", fermtwin_json, gravity_unit="plato", temp_unit="c", sends_local_time=True),
    "spectrum": Format("NIR spectrometer", no_readings, "file", gravity_unit="plato", temp_unit="c"),
    "ispindel-mqtt": Format("iSpindel, GravityMon or PressureMon, by MQTT", ispindel, "mqtt"),
    "tiltbridge-mqtt": Format("TiltBridge, by MQTT", tiltbridge_mqtt, "mqtt", by_colour=True, gravity_unit="sg"),
    "thingsboard-mqtt": Format("ThingsBoard gateway, by MQTT", thingsboard, "mqtt"),
}


def _object(body: Any) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise InputError("expected a JSON object")
    return body


def _unit(body: dict[str, Any], quantity: Literal["gravity", "temp", "pressure"]) -> Any:
    """Return the unit that a message states. Firmwares spell its key `temp_units`, `tempUnit`, `temperature-unit`..."""
    spellings = re.compile(rf"{quantity}(erature)?[-_]?units?", re.IGNORECASE)
    return next((unit for key, unit in body.items() if unit and spellings.fullmatch(key)), None)


def _text(value: Any) -> str:
    """Return a name or id from a message as short, printable text."""
    text = str(value) if isinstance(value, str | int) else ""
    return "".join(filter(str.isprintable, text[:60])).strip()


def _tilt_sensor_id(colour: str) -> str:
    """Return a Tilt's sensor id. It leaves out the bridge, so that a Tilt which two bridges relay is one sensor."""
    return f"Tilt {colour.lower()}"
