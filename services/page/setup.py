"""Devices, what has lately been refused, and a trial of the notifications."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from fermtwin.services.gateway.formats import FORMATS, THINGSBOARD_KEYS
from fermtwin.services.page.forms import Form, Reply, in_plain_words
from fermtwin.services.page.office import Office
from fermtwin.services.registry import ANY_SENDER, Device, token_hash
from fermtwin.services.stream.desk import spelt
from fermtwin.services.telling import by_name
from fermtwin.twin.errors import FermtwinError, InputError

SHOWN_REFUSALS, MAX_DEVICES = 20, 20_000
# With no date, whose form and zone RAPT does not document: a webhook comes at once.
_RAPT = '{"device_id": "@device_id", "device_name": "@device_name", "temperature": "@temperature", '
RAPT_TEMPLATES = [
    f'For a Pill: {_RAPT}"gravity": "@gravity"}}',
    f'For a controller: {_RAPT}"target_temperature": "@target_temperature"}}',
]
_TOPICS = {
    "ispindel-mqtt": "ispindel/{}/…",
    "tiltbridge-mqtt": "{}/tilt_…",
    "thingsboard-mqtt": "v1/gateway/telemetry, as {}",
}


def setup_view(office: Office, query: Mapping[str, str]) -> dict[str, Any]:
    now = office.now()
    latest = {(one.source.partition(" offset")[0], one.reason): one for one in office.link.rejections()}
    refusals = sorted(latest.values(), key=lambda one: min(one.time or now, now), reverse=True)
    return {
        "devices": sorted(office.link.registry.devices.values(), key=lambda device: by_name(device.name)),
        "formats": FORMATS,
        "tank_ids": office.tank_ids(),
        "refusals": refusals[:SHOWN_REFUSALS],
        "channels": [(one.name, office.worker.troubles().get(one.name)) for one in office.channels],
    }


def add_device(form: Form) -> Reply:
    devices, name = form.office.link.registry.devices, form["name"]
    if name.casefold() in devices or len(devices) >= MAX_DEVICES:
        raise InputError(
            f"There is already a device named {name}" if name.casefold() in devices else "Too many devices"
        )
    if (kind := FORMATS.get(form["format"])) is None:
        raise InputError("Choose the kind of device")
    if not (gravity_unit := kind.gravity_unit or form["gravity_unit"]):
        raise InputError("Say which gravity unit it sends, since its messages may not")
    token = None if kind.carrier == "mqtt" else secrets.token_hex(16)  # an iSpindel has room for 40 characters
    fields = {
        "name": name,
        "format": form["format"],
        "token_hash": token and token_hash(token),
        "key_map": _keys(form["keys"]),
    }
    fields |= {"gravity_unit": gravity_unit, "temp_unit": kind.temp_unit or form["temp_unit"]}
    _register(form, fields | {"time_zone": form["time_zone"], "tanks": _placing(form, form["format"])})
    if token is None:
        broker = "Have it publish to" if form.office.settings.mqtt else "Set FERMTWIN_MQTT, and have it publish to"
        return Reply(f"Added. {broker} {_TOPICS[form['format']].format(name)}")
    path = f"/api/v1/{token}/telemetry" if form["format"] == "thingsboard" else f"/in/{token}"
    lines = [form["origin"] + path, *(RAPT_TEMPLATES if form["format"] == "rapt" else [])]
    return Reply("Added. Give it this address now, since it is shown only once:", lines)


def place_device(form: Form) -> Reply:
    """Moves it to another tank, or gives another of its senders one."""
    device = _device(form)
    tanks = {sender: tank for sender, tank in device.tanks.items() if sender != form["sender"].casefold()}
    if not (tanks := tanks | (_placing(form, device.format) if form["tank"] else {})):
        raise InputError("A device needs a tank")
    _register(form, dict(device) | {"tanks": tanks})
    return Reply("Saved.")


def remove_device(form: Form) -> Reply:
    _register(form, dict(_device(form)) | {"removed": True, "token_hash": None})
    return Reply("Removed. Its address no longer works.")


def try_notices(form: Form) -> Reply:
    lines = []
    for channel in form.office.channels:
        try:
            channel.send("fermtwin: a test", f"Alerts will arrive here. This was sent by {form.by}.")
            lines.append(f"{channel.name}: sent")
        except FermtwinError as error:
            lines.append(str(error))
    return Reply("Tried each channel:", lines, complete=all(line.endswith(": sent") for line in lines))


def _device(form: Form) -> Device:
    if (device := form.office.link.registry.devices.get(form["name"].casefold())) is None:
        raise InputError("That device has been removed")
    return device


def _placing(form: Form, format: str) -> dict[str, str]:
    if not form["tank"]:
        raise InputError("Say which tank it is in")
    if FORMATS[format].by_colour and not form["sender"]:
        raise InputError("Say which colour of Tilt is in that tank")
    return {form["sender"].casefold()[:60] or ANY_SENDER: spelt(form["tank"], form.office.tank_ids())}


def _keys(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in re.split(r"[,;\n]", text) if pair.strip()]
    keys = {theirs.strip()[:60]: ours.strip().lower() for theirs, _, ours in pairs}
    if not set(keys.values()) <= set(THINGSBOARD_KEYS):
        raise InputError(f"Write keys as TT101=temperature, with one of: {', '.join(THINGSBOARD_KEYS)}")
    return keys


def _register(form: Form, fields: Mapping[str, Any]) -> None:
    try:
        form.office.link.register(Device.model_validate({**fields, "time": form.now, "by": form.by}))
    except ValidationError as error:
        raise in_plain_words(error) from None
