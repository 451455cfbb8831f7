"""Wires the service's parts together: the worker, its one HTTP port, and the tasks for devices, phones and the plant.

`real_service` runs on the back end that the settings name, and `embedded_service` on a Kafka inside this process.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial

from aiohttp import web

from fermtwin.services.api.routes import READING_THREADS, WRITING_THREADS, Api
from fermtwin.services.archive.archive import Archive
from fermtwin.services.backup import rotation
from fermtwin.services.commands.teaching import teach_missed_batches
from fermtwin.services.cooling import CoolingPlanner
from fermtwin.services.gateway.http import GATEWAY_THREADS, gateway_routes
from fermtwin.services.gateway.intake import Intake
from fermtwin.services.gateway.mqtt import MqttGateway
from fermtwin.services.gateway.soft_sensors import SoftSensors
from fermtwin.services.live_settings import LiveSettings
from fermtwin.services.notify.channels import NotificationChannel
from fermtwin.services.notify.digest import DigestSender
from fermtwin.services.notify.known_phones import KnownPhones
from fermtwin.services.notify.notifier import Notifier
from fermtwin.services.observability.health import HealthRoutes
from fermtwin.services.plant.bridge import Bridge
from fermtwin.services.plant.links import Link, links_of
from fermtwin.services.settings import Settings
from fermtwin.services.storage.backends import storage_of
from fermtwin.services.storage.caches import KEPT_ALERTS, KEPT_REJECTIONS, RecentOutputs, RegistryCache, keep_connected
from fermtwin.services.storage.optional_cache import OptionalCache
from fermtwin.services.storage.shared_writer import SharedWriter
from fermtwin.services.storage.sqlite.storage import SqliteStorage
from fermtwin.services.storage.topics import SETPOINTS
from fermtwin.services.tasks import BackgroundTask, supervise, supervise_each, thread_pool
from fermtwin.services.web.auth import Access
from fermtwin.services.web.first_user import FirstUser
from fermtwin.services.web.network import LOOPBACK_FOR_WILDCARD, Listener
from fermtwin.services.web.queries import ServiceQueries
from fermtwin.services.web.routes import THREADS, Page
from fermtwin.services.worker.context import WorkerContext
from fermtwin.services.worker.worker import Worker
from fermtwin.twin.batch.models import Models
from fermtwin.twin.schema.outputs import Alert, Rejected

RECENT_SETPOINTS = 10_000  # A bridge that starts reads this many of each partition, to find the live commands.


class Service:
    """A worker and everything around it. Run `worker` inside `listening()`."""

    def __init__(self, settings: Settings, context: WorkerContext, needs_login: bool = True) -> None:
        """Build the parts, without connecting to anything. Only a simulated cellar may do without a login."""
        self.storage = storage = context.storage
        self._shared_writer = SharedWriter(storage.name)
        self._registry = RegistryCache(self._shared_writer)
        self._live = LiveSettings(settings, self._registry, KnownPhones(context.data_folder))
        if context.units:
            context = replace(context, units=self._live.units_once_known)
        self.worker = Worker(context)
        self._settings = settings
        self._context = context
        self._needs_login = needs_login
        self._cache = OptionalCache(storage.checkpoints, storage.values, context.outages)
        self._rejections = RecentOutputs(Rejected, KEPT_REJECTIONS)
        self._alerts = RecentOutputs(Alert, KEPT_ALERTS)
        self._queries = ServiceQueries(
            live_settings=self._live,
            worker=self.worker,
            shared_writer=self._shared_writer,
            registry=self._registry,
            rejections=self._rejections,
            alerts=self._alerts,
            is_simulated=not needs_login,
        )
        self._queries.archive = Archive(storage, context.data_folder, context.models, is_in_service=True)

        self._intake = Intake(self._shared_writer, self._registry, self._cache, self._queries.now, context.metrics)
        self._access = Access(self._registry, storage.values, settings.host, needs_login)
        self._first_user = FirstUser(self._registry, storage.values)
        self._listener = Listener(self._live, context.side_outages)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        """Serve the HTTP port and run the background tasks, and yield the address. Port 0 takes any free one."""
        host = self._settings.host
        tasks = list(self._background_tasks())
        async with AsyncExitStack() as stack:
            stack.enter_context(self.storage.serving())
            stack.callback(self._queries.archive.close)
            port = await stack.enter_async_context(self._listener.serving(self._routes(stack)))
            if self._needs_login:
                offer = partial(self._first_user.offer, _address_to_open(host, port))
                tasks.append(BackgroundTask("The first-user link", offer, lambda: self._shared_writer.is_up))
            with supervise(tasks, self._context.side_outages):
                yield f"http://{host}:{port}"

    def _routes(self, stack: AsyncExitStack) -> list[web.AbstractRouteDef]:
        """Return the routes, whose threads end with `stack`. Devices have their own, so a slow page holds none up."""
        page_threads = stack.enter_context(thread_pool(THREADS, "page"))
        gateway_threads = stack.enter_context(thread_pool(GATEWAY_THREADS, "gateway"))
        trial_thread = stack.enter_context(thread_pool(1, "trial"))
        health = HealthRoutes(
            render_metrics=self.worker.metrics,
            is_alive=lambda: self.worker.is_alive,
            not_ready_reasons=self._not_ready_reasons,
            metrics_token=self._settings.metrics_token,
            is_local=self._access.is_local,
        )
        gateway = gateway_routes(
            self._intake, SoftSensors.of(self._settings), self._queries.reasons_to_refuse, gateway_threads, trial_thread
        )
        page = Page(self._queries, self._access, self._first_user, self._listener, page_threads)
        api = Api(
            self._queries,
            stack.enter_context(thread_pool(READING_THREADS, "API reader")),
            stack.enter_context(thread_pool(WRITING_THREADS, "API writer")),
        )
        return [*gateway, *health.routes(), *api.routes(), *page.routes()]

    def _not_ready_reasons(self) -> list[str]:
        if reasons := self.worker.not_ready_reasons():
            return reasons
        return [] if self._shared_writer.is_up else ["reading the devices and users"]

    def _background_tasks(self) -> Iterator[BackgroundTask]:
        worker, shared_writer = self.worker, self._shared_writer
        connect = partial(keep_connected, self.storage, shared_writer, self._registry, self._rejections, self._alerts)
        # A file needs no connecting to, and a write that fails can then say why, such as a full disk.
        yield BackgroundTask("Devices and users", connect, lambda: worker.is_connected or not self.storage.is_shared)
        follow = partial(self._queries.archive.run, worker.uses_wall_clock)
        yield BackgroundTask("The archive", follow, self._may_follow_with_archive)
        teach = partial(teach_missed_batches, self._queries)
        yield BackgroundTask(
            "Learning from the archive", teach, lambda: worker.is_leader and not self._not_ready_reasons()
        )
        planner = CoolingPlanner(self._queries, self._context.side_outages)
        yield BackgroundTask(
            "The cooling planner", planner.run, lambda: worker.is_leader and not self._not_ready_reasons()
        )
        if isinstance(self.storage, SqliteStorage):
            yield BackgroundTask(rotation.OUTAGE, rotation.DailyBackups(self.storage).run)
        if self._settings.mqtt:
            gateway = MqttGateway(self._settings, self._intake)
            yield BackgroundTask("MQTT", gateway.run, lambda: worker.is_leader and shared_writer.is_up)
        # An old or sped-up stream must reach neither phones nor the plant.
        if worker.uses_wall_clock:
            notify = partial(
                supervise_each, lambda: self._live.channels, self._notifier_task, self._context.side_outages
            )
            yield BackgroundTask("The notifiers", notify)
            yield BackgroundTask(
                "The digest",
                DigestSender(self._queries, self._context.side_outages).run,
                lambda: worker.is_leader and not self._not_ready_reasons(),
            )
            yield BackgroundTask("The list of phones", self._live.save_phones, lambda: self._registry.is_loaded)
            for link in links_of(self._settings):
                yield from self._bridge(link).tasks()

    def _may_follow_with_archive(self) -> bool:
        """The tanks' backlog goes first, unless the broker is the demo's, which keeps only its latest inputs."""
        must_wait = self.worker.has_backlog and not self._queries.is_simulated
        return self.worker.is_connected and self._shared_writer.is_up and not must_wait

    def _notifier_task(self, channel: NotificationChannel) -> BackgroundTask:
        notifier = Notifier(
            channel,
            policy=partial(self._live.policy_for, channel),
            worker=self.worker,
            shared_writer=self._shared_writer,
            cache=self._cache,
            outages=self._context.side_outages,
            metrics=self._context.metrics,
        )
        return BackgroundTask(f"The notifier for {channel.name}", notifier.run, lambda: channel in self._live.channels)

    def _bridge(self, link: Link) -> Bridge:
        return Bridge(
            link,
            worker=self.worker,
            open_setpoints=partial(self.storage.open_reader, [SETPOINTS], last=RECENT_SETPOINTS),
            shared_writer=self._shared_writer,
            cache=self._cache,
            outages=self._context.side_outages,
        )


def real_service(settings: Settings, models: Models, uses_wall_clock: bool) -> Service:
    """Build the service on the back end that the settings name."""
    context = WorkerContext(models, settings.units, uses_wall_clock, storage_of(settings), settings.data)
    return Service(settings, context)


@contextmanager
def embedded_service(settings: Settings, models: Models) -> Iterator[tuple[Service, ServiceQueries]]:
    """Build the service for a simulated cellar, and yield it with the queries by which that cellar is set up.

    It listens on loopback, needs no login, and touches nothing real.
    """
    from fermtwin.services.worker.embedded import embedded_context, embedded_kafka  # A real service needs neither.

    isolated = settings.model_copy(update={"host": "127.0.0.1", "notify": [], "mqtt": None, "metrics_token": None})
    with embedded_kafka() as kafka:
        service = Service(isolated, embedded_context(kafka, models), needs_login=False)
        yield service, service._queries


def _address_to_open(host: str, port: int) -> str:
    """Return an address for a browser on this machine, which cannot open one that means "every interface"."""
    host = LOOPBACK_FOR_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
