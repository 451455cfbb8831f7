"""The query layer as a running service has it, for the page and the gateway."""

from copy import copy
from datetime import UTC, datetime
from typing import Self

from fermtwin.services.live_settings import LiveSettings
from fermtwin.services.notify.channels import NotificationChannel
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.queries import CellarQueries
from fermtwin.services.settings import Settings
from fermtwin.services.storage.caches import RecentOutputs, RegistryCache
from fermtwin.services.storage.registry import Registry
from fermtwin.services.storage.shared_writer import SharedWriter
from fermtwin.services.worker.worker import Worker
from fermtwin.twin.schema.outputs import Alert, Rejected


class ServiceQueries(CellarQueries):
    """Adds what only a service knows, such as its outages, and uses the connections and caches that it keeps up."""

    def __init__(
        self,
        *,
        live_settings: LiveSettings,
        worker: Worker,
        shared_writer: SharedWriter,
        registry: RegistryCache,
        rejections: RecentOutputs[Rejected],
        alerts: RecentOutputs[Alert],
        is_simulated: bool,
    ) -> None:
        super().__init__(worker.context.storage, live_settings.given)
        self.models = worker.context.models
        self.uses_wall_clock = worker.uses_wall_clock
        self.live_settings = live_settings
        self.shared_writer = shared_writer
        self.registry = registry
        self.rejections = rejections
        self.is_simulated = is_simulated  # It is true of the demo, whose tanks are not real.
        self.person_name = ""  # of whoever is looking
        self._alerts = alerts
        self._worker = worker

    def seen_by(self, person_name: str) -> Self:
        """Return these queries for one person's request, which then word everything in that person's units."""
        queries = copy(self)
        queries.person_name = person_name
        return queries

    @property
    def settings(self) -> Settings:
        return self.live_settings.current

    @property
    def display_units(self) -> DisplayUnits:
        return self.live_settings.display_units_of(self.person_name)

    @property
    def channels(self) -> list[NotificationChannel]:
        return self.live_settings.channels

    def now(self) -> datetime:
        """Return the time by the wall clock, unless the stream brings its own."""
        stream_time = None if self.uses_wall_clock else self._worker.stream_time()
        return stream_time or datetime.now(UTC)

    def partition_count(self) -> int:
        return self.shared_writer.partition_count

    def read_registry(self) -> Registry:
        return self.registry.current

    def recent_alerts(self) -> list[Alert]:
        """Return the latest raisings, acknowledgements and clearings of alerts, each once and in no order."""
        return list({alert.id: alert for alert in self._alerts.latest()}.values())

    def outage_causes(self) -> dict[str, str]:
        """Return why each part of this worker's service is failing, by the name of the part or of the channel."""
        return self._worker.outage_causes()
