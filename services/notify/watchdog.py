"""Tells people when the service is not watching their tanks, or when a part of it keeps failing.

A running service reports on itself. A dead one cannot, so `fermtwin lookout` polls it from a second process.
"""

import math
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException
from typing import NoReturn
from urllib.request import ProxyHandler, build_opener

from fermtwin.services.notify.channels import NotificationChannel
from fermtwin.services.observability.outages import Outages
from fermtwin.twin.errors import FermtwinError

GRACE_SECONDS = 300  # A restart or a rebalance is over by then.
URGENT_GRACE_SECONDS = 60  # This is for a problem that will not pass by itself.
REMIND_SECONDS = 1_800
PROBE_SECONDS = 15
RESEND_SECONDS = 300


class Watchdog:
    """Warns one channel once a problem has lasted, reminds it, and tells it when the problem is over."""

    def __init__(self, channel: NotificationChannel) -> None:
        self._channel = channel
        self._healthy_at = time.monotonic()
        self._warned_at = -math.inf

    def report(self, problem: str | None, is_urgent: bool = False) -> None:
        """Take in the service's current problem, or None. A notice that fails is tried again at the next call."""
        now = time.monotonic()
        grace_s = URGENT_GRACE_SECONDS if is_urgent else GRACE_SECONDS
        if problem is None:
            self._healthy_at = now
            if self._warned_at > -math.inf:
                self._channel.send("fermtwin is watching again", "Check the cellar for what happened meanwhile.")
                self._warned_at = -math.inf
        elif now - self._healthy_at > grace_s and now - self._warned_at > REMIND_SECONDS:
            body = f"It may raise no alerts and send no setpoints, so watch by hand. {problem}"
            self._channel.send("fermtwin is not watching your tanks", body, "critical")
            self._warned_at = now


class OutageNotice:
    """Tells one channel, once for each outage, that a part of the service has been failing for some time."""

    def __init__(self, channel: NotificationChannel, outages: Outages, part: str, title: str, after_s: float) -> None:
        self._channel = channel
        self._outages = outages
        self._part = part
        self._title = title
        self._after_s = after_s
        self._send_at = -math.inf

    def send_if_due(self) -> None:
        """Send the notice if it is due. One that fails is tried again later, and holds up no alert meanwhile."""
        cause = self._outages.causes.get(self._part)
        if cause is None:
            self._send_at = -math.inf
        elif self._outages.lasted_s(self._part) > self._after_s and time.monotonic() >= self._send_at:
            try:
                self._channel.send(self._title, cause, "warning")
            except FermtwinError as error:
                self._outages.record_failure(self._channel.name, error)
                self._send_at = time.monotonic() + RESEND_SECONDS
            else:
                self._send_at = math.inf


def watch_service(
    address: str, find_channels: Callable[[], Mapping[str, NotificationChannel]], on_error: Callable[[str], None]
) -> NoReturn:
    """Poll a service for ever, and warn the channels when it has died. `on_error` gets each failure to notify.

    The channels are looked up at each poll, since people add phones. Each must keep its key.
    """
    watchdogs: dict[str, Watchdog] = {}
    while True:
        watchdogs = {key: watchdogs.get(key) or Watchdog(channel) for key, channel in find_channels().items()}
        problem = _probe(address)
        for watchdog in watchdogs.values():
            try:
                watchdog.report(problem)
            except FermtwinError as error:
                on_error(str(error))
        time.sleep(PROBE_SECONDS)


def _probe(address: str) -> str | None:
    """Return why the service seems dead, or None if it is alive. A live one reports its other problems itself."""
    try:
        build_opener(ProxyHandler({})).open(f"{address.rstrip('/')}/healthz", timeout=PROBE_SECONDS).close()
    except (OSError, HTTPException) as error:
        return f"It does not answer at {address}: {getattr(error, 'reason', error)}"
    return None
