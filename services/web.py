"""The one HTTP port: `/metrics`, health, and whatever pages the command adds."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from fermtwin.services.stream.worker import Worker
from fermtwin.twin.errors import FermtwinError


@asynccontextmanager
async def serving(worker: Worker, host: str, port: int, pages: Iterable[web.RouteDef] = ()) -> AsyncIterator[str]:
    """Yields the address. Port 0 takes any free one."""

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(body=await asyncio.to_thread(worker.metrics), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="alive\n") if worker.is_alive else web.Response(status=503, text="hung\n")

    async def readiness(request: web.Request) -> web.Response:
        causes = worker.unready()
        return web.Response(status=503 if causes else 200, text="\n".join(causes or ["ready"]) + "\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", readiness), *pages])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise FermtwinError(f"cannot listen on {host}:{port}: {error.strerror}. Set FERMTWIN_PORT") from None
        yield f"http://{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
