"""The settings and the phones of a running service, which follow what operators store through the page."""

import logging
import threading
from collections.abc import Iterator

from fermtwin.services.notify.channels import NotificationChannel, channels_of
from fermtwin.services.notify.known_phones import KnownPhones
from fermtwin.services.notify.page_addresses import channel_from_page
from fermtwin.services.notify.policy import NoticePolicy
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.settings import Settings
from fermtwin.services.storage.caches import RegistryCache
from fermtwin.services.storage.registry import Phone, Registry
from fermtwin.services.stored_settings import UNIT_SETTINGS, with_stored
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.errors import InputError

SAVE_PHONES_SECONDS = 1.0

log = logging.getLogger(__name__)


class LiveSettings:
    """The settings in force in a running service.

    Until the registry has been read, they are the given ones, and the phones are those that were last known.
    """

    def __init__(self, given: Settings, registry: RegistryCache, known_phones: KnownPhones) -> None:
        self.given = given
        self._registry = registry
        self._known_phones = known_phones
        self._given_channels = channels_of(given)
        self._stored_channels: dict[str, NotificationChannel | None] = {}  # These are keyed by their addresses.
        self._channels_lock = threading.Lock()

    @property
    def current(self) -> Settings:
        return with_stored(self.given, self._stored.preferences)

    @property
    def is_open_to_network(self) -> bool:
        """Whether an operator has let the cellar's network in. It does not count if `host` is given."""
        preferences = self._stored.preferences
        return preferences is not None and preferences.is_open_to_network and not self.given.is_given("host")

    def display_units_of(self, user_name: str) -> DisplayUnits:
        """Return the units in which a user reads and types: their own where they have any, and else the cellar's."""
        user = self._stored.user(user_name)
        own = {name: unit for name in UNIT_SETTINGS if (unit := getattr(user, name, None))}
        return DisplayUnits.of(self.current.model_copy(update=own))

    def units_once_known(self) -> Units | None:
        """Return the units, or None before the registry has been read, so that a restart rewords no alert."""
        return self.current.units if self._registry.is_loaded else None

    @property
    def channels(self) -> list[NotificationChannel]:
        """The channels to which alerts go. Each stays the same object for as long as its address is in use."""
        if self.given.is_given("notify"):
            return self._given_channels
        return [channel for _, channel in self.stored_phones() if channel]

    def policy_for(self, channel: NotificationChannel) -> NoticePolicy:
        settings = self.current
        units = self.display_units_of(channel.user).units
        return NoticePolicy(
            channel.min_severity, channel.quiet_hours or settings.quiet_hours, settings.time_zone, units
        )

    def stored_phones(self) -> list[tuple[Phone, NotificationChannel | None]]:
        """Return each stored phone with its channel, or with None if its address can no longer be used."""
        with self._channels_lock:
            phones = list(self._stored.phones.values()) if self._registry.is_loaded else self._known_phones.phones
            known = self._stored_channels
            self._stored_channels = {
                phone.address: known[phone.address] if phone.address in known else _channel_or_none(phone)
                for phone in phones
            }
            for phone in phones:
                if channel := self._stored_channels[phone.address]:
                    channel.min_severity = phone.min_severity
                    channel.quiet_hours = phone.quiet_hours
                    channel.user = phone.user
            return [(phone, self._stored_channels[phone.address]) for phone in phones]

    def save_phones(self) -> Iterator[float]:
        """Keep the known phones as the registry has them. These are the steps of a background task."""
        while True:
            self._known_phones.save(list(self._registry.current.phones.values()))
            yield SAVE_PHONES_SECONDS

    @property
    def _stored(self) -> Registry:
        return self._registry.current if self._registry.is_loaded else Registry()


def last_known_channels(given: Settings) -> dict[str, NotificationChannel]:
    """Return the channels to which alerts go, for a process that must work when the service and its log do not."""
    if given.is_given("notify"):
        return {str(position): channel for position, channel in enumerate(channels_of(given))}
    return {phone.address: channel for phone in KnownPhones(given.data).phones if (channel := _channel_or_none(phone))}


def _channel_or_none(phone: Phone) -> NotificationChannel | None:
    """Check the address again, since the record may come from a backup or from another version of Apprise."""
    try:
        return channel_from_page(phone.address)
    except InputError as error:
        log.error("The phone %s gets no alerts. %s", phone.name, error)
        return None
