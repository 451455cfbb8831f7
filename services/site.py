"""Everything around a worker: its one HTTP port, and its duties to devices, phones and the plant."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from fermtwin.services.channels import channels_of
from fermtwin.services.duties import Duty, performing
from fermtwin.services.gateway.http import gateway_routes
from fermtwin.services.gateway.intake import Intake
from fermtwin.services.gateway.mqtt import MqttGateway
from fermtwin.services.nir.sensors import SoftSensors
from fermtwin.services.notifier import Notifier
from fermtwin.services.page.access import Access
from fermtwin.services.page.office import Office
from fermtwin.services.page.routes import Page
from fermtwin.services.plant.bridge import Bridge
from fermtwin.services.plant.mqtt import mqtt_plant
from fermtwin.services.settings import Settings
from fermtwin.services.stream.link import Link
from fermtwin.services.stream.worker import Worker
from fermtwin.twin.errors import FermtwinError


@asynccontextmanager
async def serving(worker: Worker, settings: Settings) -> AsyncIterator[str]:
    """Yields the address. Port 0 takes any free one."""
    link, post = Link(worker.kafka), worker.post
    office = Office(worker, link, settings, channels_of(settings))
    intake, access = Intake(link, office.now, post.metrics), Access(link, post.checkpoints.redis, settings.host)
    duties, app = list(_duties(office, intake)), web.Application()
    app.add_routes(gateway_routes(intake, SoftSensors.of(settings)))
    app.add_routes([*_health_routes(office, access), *Page(office, access).routes()])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)  # a path may hold a token
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            place = f"{settings.host}:{settings.port}"
            raise FermtwinError(f"cannot listen on {place}: {error.strerror}. Set FERMTWIN_PORT") from None
        with performing(duties, post.side_outages):
            yield f"http://{settings.host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _duties(office: Office, intake: Intake) -> Iterator[Duty]:
    worker, link, settings = office.worker, office.link, office.settings
    yield Duty("Devices and users", link.keep_open, lambda: worker.is_connected)
    if settings.mqtt:
        yield Duty("MQTT", MqttGateway(settings, intake).run, lambda: worker.leads and link.is_up)
    if not worker.post.own_clock:  # an old or sped-up stream must reach neither phones nor the plant
        return
    for channel in office.channels:
        yield Duty(f"The notifier for {channel.name}", Notifier(channel, worker, link).run)
    if settings.mqtt_tanks:
        yield from Bridge("The MQTT bridge", partial(mqtt_plant, settings), settings.mqtt_tanks, worker, link).duties()
    if opcua := settings.opcua:
        try:
            from fermtwin.services.plant.opcua import opcua_plant
        except ImportError:
            raise FermtwinError("OPC UA needs an extra: pip install 'fermtwin[opcua]'") from None
        yield from Bridge("The OPC UA bridge", partial(opcua_plant, opcua), list(opcua.tanks), worker, link).duties()


def _health_routes(office: Office, access: Access) -> list[web.RouteDef]:
    worker, token = office.worker, office.settings.metrics_token

    async def metrics(request: web.Request) -> web.Response:
        given = request.headers.get("Authorization", "").removeprefix("Bearer ").encode(errors="replace")
        if not (
            access.is_local(request) or (token and secrets.compare_digest(given, token.get_secret_value().encode()))
        ):
            return web.Response(status=401, text="Beyond loopback, send FERMTWIN_METRICS_TOKEN as a bearer token.\n")
        return web.Response(body=await asyncio.to_thread(worker.metrics), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="alive\n") if worker.is_alive else web.Response(status=503, text="hung\n")

    async def readiness(request: web.Request) -> web.Response:
        causes = worker.unready() or ([] if office.link.is_up else ["reading the devices and users"])
        return web.Response(status=503 if causes else 200, text="\n".join(causes or ["ready"]) + "\n")

    return [web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", readiness)]
