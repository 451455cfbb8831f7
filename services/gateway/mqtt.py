"""Receives devices' messages by MQTT. The broker checks logins, and the topic names the device."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from fermtwin.services.gateway import thingsboard_rpc
from fermtwin.services.gateway.intake import MAX_BODY_BYTES, Intake, parse_json, readings_in
from fermtwin.services.mqtt import MqttConnection, subscribed
from fermtwin.services.settings import Settings
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.outputs import output_id

THINGSBOARD = "v1/gateway/telemetry"
TILT_COLOURS = ("Red", "Green", "Black", "Purple", "Orange", "Blue", "Yellow", "Pink")
TOPICS = (
    "ispindel/+/+",
    "pressuremon/+/+",
    THINGSBOARD,
    f"{thingsboard_rpc.REQUESTS}+",
    *(f"+/tilt_{colour}" for colour in TILT_COLOURS),
)
BURST_SECONDS = 3.0  # An iSpindel sends each value on its own topic, so its values are gathered for this long.
STALE_SECONDS = 300  # After this, a burst that could not be stored can no longer pass for new.
_BURST_KEY = re.compile(r"(gravity|temp|temperature|pressure|battery)([-_]units?)?")


class _Burst(NamedTuple):
    """The values that one iSpindel has sent since it woke."""

    began_s: float
    values: dict[str, str]


class MqttGateway:
    """Subscribes to the devices' topics, and passes each message to the intake."""

    def __init__(self, settings: Settings, intake: Intake) -> None:
        self._settings = settings
        self._intake = intake
        self._bursts: dict[str, _Burst] = {}

    def run(self) -> Iterator[float]:
        """Receive messages as a background task, acknowledging each after it has been handled."""
        with self._intake.shared_writer.borrow() as writer:
            # Under one client id, two installations would take turns at the messages.
            client_id = f"fermtwin{output_id(writer.log_id)[:12]}"
        with subscribed(self._settings, TOPICS, lasting=client_id) as mqtt:
            while True:
                for message in mqtt.poll(0.2):
                    if not message.retain:  # A retained message may be of any age.
                        self._on_message(mqtt, message.topic, bytes(message.payload))
                    mqtt.client.ack(message.mid, message.qos)
                self._flush_bursts()
                yield 0

    def _flush_bursts(self) -> None:
        """Store each burst that is complete. One that cannot be stored stays, to be tried again."""
        for name, burst in list(self._bursts.items()):
            age_s = time.monotonic() - burst.began_s
            if age_s > BURST_SECONDS:
                if age_s < STALE_SECONDS:
                    self._accept(name, "ispindel-mqtt", burst.values.copy, json.dumps(burst.values))
                del self._bursts[name]

    def _on_message(self, mqtt: MqttConnection, topic: str, payload: bytes) -> None:
        parts = topic.split("/")
        text = payload[:MAX_BODY_BYTES].decode(errors="replace")
        if len(payload) > MAX_BODY_BYTES:
            self._intake.reject(None, f"a message may have {MAX_BODY_BYTES:,} bytes", topic)
        elif topic.startswith(thingsboard_rpc.REQUESTS):
            if answer := thingsboard_rpc.answer_to(topic, payload):
                mqtt.client.publish(*answer, qos=1)
        elif topic == THINGSBOARD:
            try:
                if not isinstance(body := parse_json(payload), dict):
                    raise InputError("expected a JSON object")
            except InputError as error:
                self._intake.reject(None, f"{topic}: {error}", text)
                return
            for name in body:
                self._accept(name, "thingsboard-mqtt", partial(body.get, name), text)
        elif len(parts) == 2:
            self._accept(
                parts[0], "tiltbridge-mqtt", partial(parse_json, payload), text, parts[1].removeprefix("tilt_")
            )
        elif _BURST_KEY.fullmatch(parts[-1]):
            burst = self._bursts.setdefault(parts[1], _Burst(time.monotonic(), {}))
            burst.values[parts[-1]] = text[:40]

    def _accept(self, name: str, format: str, body: Callable[[], Any], shown: str, sender: str = "") -> None:
        """Store a named device's message. `body` is called inside the intake, which reports its errors."""
        device = self._intake.registry.current.devices.get(name.casefold())
        if device is None or device.format != format:
            self._intake.hold_unregistered(name, format, sender, shown)
            return
        with suppress(InputError):  # The intake has published the rejection.
            self._intake.accept(device, lambda *about: readings_in(body(), *about), shown)
