"""A connection to the cellar's MQTT broker, driven by the thread that uses it."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage, error_string
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from fermtwin.services.settings import Settings
from fermtwin.twin.errors import FermtwinError

PATIENCE_SECONDS = 10


class Mqtt:
    def __init__(self, client: Client, place: str) -> None:
        self.client, self._place = client, place
        self._messages: deque[MQTTMessage] = deque()
        self._answers: list[Any] = []
        client.on_message = lambda _, __, message: self._messages.append(message)
        client.on_connect = lambda _, __, ___, code, ____: self._answers.append(code)
        client.on_subscribe = lambda _, __, ___, codes, ____: self._answers.extend(codes)

    def poll(self, seconds: float) -> list[MQTTMessage]:
        deadline = time.monotonic() + seconds
        while not self._messages and (left_s := deadline - time.monotonic()) > 0:
            self._loop(left_s)
        for _ in range(1_000):  # each pass reads one packet
            count = len(self._messages)
            self._loop(0)
            if len(self._messages) == count:
                break
        return [self._messages.popleft() for _ in range(len(self._messages))]

    def wait_for_answers(self, count: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self._answers) < count:
            if time.monotonic() > deadline:
                raise self.trouble("it does not answer")
            self._loop(0.1)

    def trouble(self, cause: object) -> FermtwinError:
        return FermtwinError(f"cannot use MQTT at {self._place}: {cause}")

    def _loop(self, seconds: float) -> None:
        code = self.client.loop(seconds)
        if refusals := [answer for answer in self._answers if answer.is_failure]:
            raise self.trouble(refusals[0])
        if code != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise self.trouble(error_string(code))


@contextmanager
def subscribed(settings: Settings, topics: Sequence[str], lasting: str = "") -> Iterator[Mqtt]:
    """Under a `lasting` name, the broker keeps each QoS 1 message until the caller has acknowledged it."""
    try:
        url = urlsplit(settings.mqtt.get_secret_value() if settings.mqtt else "")
        host, port = url.hostname or "", url.port or {"mqtt": 1883, "mqtts": 8883}[url.scheme]
    except (ValueError, KeyError):
        raise FermtwinError(
            "FERMTWIN_MQTT must be mqtt[s]://[USER:PASSWORD@]HOST[:PORT], with a / in it as %2F"
        ) from None
    client = Client(CallbackAPIVersion.VERSION2, lasting, clean_session=not lasting, manual_ack=bool(lasting))
    mqtt = Mqtt(client, f"{host}:{port}")
    if url.username:
        client.username_pw_set(unquote(url.username), unquote(url.password or ""))
    try:
        if url.scheme == "mqtts":
            client.tls_set(str(settings.mqtt_ca) if settings.mqtt_ca else None)
        client.connect(host, port, keepalive=60)
    except (OSError, ValueError) as error:
        raise mqtt.trouble(error) from None
    try:
        mqtt.wait_for_answers(1)
        client.subscribe([(topic, 1 if lasting else 0) for topic in topics])
        mqtt.wait_for_answers(1 + len(topics))
        yield mqtt
    finally:
        client.disconnect()
