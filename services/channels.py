"""The ways to reach people, through Apprise."""

import hashlib

import apprise

from fermtwin.services.settings import Settings
from fermtwin.twin.errors import FermtwinError, InputError
from fermtwin.twin.events import MAX_CHANNELS

_TYPES = {
    "info": apprise.NotifyType.INFO,
    "warning": apprise.NotifyType.WARNING,
    "critical": apprise.NotifyType.FAILURE,
}


class Channel:
    def __init__(self, service: apprise.NotifyBase) -> None:
        self._apprise = apprise.Apprise(service)
        # The address is a secret, and the name goes in the log.
        self.name = f"{service.service_name} {hashlib.sha256(service.url().encode()).hexdigest()[:4]}"

    def send(self, title: str, body: str, severity: str = "info") -> None:
        if not self._apprise.notify(body, title, _TYPES[severity], body_format=apprise.NotifyFormat.TEXT):
            raise FermtwinError(f"{self.name} refused the notice, or did not answer")


def channels_of(settings: Settings) -> list[Channel]:
    """One for each service, so that a dead one never makes a live one hear a notice twice."""
    channels: dict[str, Channel] = {}
    for number, url in enumerate(settings.notify, 1):
        if not (services := apprise.Apprise()).add(url.get_secret_value()):
            raise InputError(f"notify: address {number} is not one that Apprise knows, such as ntfys://ntfy.sh/TOPIC")
        channels |= {channel.name: channel for channel in map(Channel, services)}
    if len(channels) > MAX_CHANNELS:
        raise InputError(f"notify: at most {MAX_CHANNELS} addresses")
    return list(channels.values())
