"""The server of `otel-paef ui`: the live page, and the API that it asks."""

import asyncio
import signal
import socket
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from otel_paef.api.guard import PRIVATE_HEADERS, AccessGuard
from otel_paef.api.routes import PREFIX, ROUTES, api_app
from otel_paef.common.errors import InputError
from otel_paef.common.hosts import is_loopback
from otel_paef.config.loading import Settings
from otel_paef.reports.html.page import about, live_page

_PAGE_ROUTES = {
    ("GET", f"/page/{name}"): f"page.{name}"
    for name in (
        "overview",
        "names",
        "groups",
        "group",
        "runs",
        "review",
        "traces",
        "turns",
        "sidecar",
        "guidelines",
    )
} | {("GET", "/page/content"): "content.for_page"}


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not (token or is_loopback(host)):
        raise InputError(
            f"to listen on {host}, beyond this machine's loopback, set api.token (PAEF_API_TOKEN). "
            "The page then asks for it."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {cause}. Try another --listen.") from None


def ui_app(
    settings: Settings, source: str, trace_url: str | None, link_token: str | None = None
) -> web.Application:
    """The live page and its API as a web application.

    Without `api.token`, it must be served on loopback alone, and content needs `link_token`.
    """
    guard, page = AccessGuard(settings.api.token, local=True, link_token=link_token), live_page()

    async def show_page(_: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html", headers=PRIVATE_HEADERS)

    async def show_about(_: web.Request) -> web.Response:
        return web.json_response(about(source, trace_url)._asdict())

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A browser cannot send a token when it opens a page. The page is empty until its script does.
        if settings.api.token and request.path == "/":
            return await handler(request)
        return await guard.middleware(request, handler)

    app = web.Application(middlewares=[guarded])
    app.add_routes([web.get("/", show_page), web.get("/about", show_about)])
    app.add_subapp(PREFIX, api_app(settings, guard, ROUTES | _PAGE_ROUTES))
    return app


async def serve(app: web.Application, listener: socket.socket, on_ready: Callable[[], object]) -> None:
    """Serves the application until SIGINT or SIGTERM."""
    stop = asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        on_ready()
        await stop.wait()
    finally:
        await runner.cleanup()
