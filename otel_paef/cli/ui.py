"""`otel-paef ui`: serves the live page."""

from typing import TYPE_CHECKING, Annotated

import typer

from otel_paef.cli.options import ConfigFile, DataDir, TraceUrl, settings_from
from otel_paef.common.errors import InputError
from otel_paef.common.text import printable

if TYPE_CHECKING:
    from socket import socket

    from otel_paef.config.loading import Settings

ADDRESS = "127.0.0.1:4320"


def ui(
    data_dir: DataDir = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Beyond loopback, it needs PAEF_API_TOKEN.")
    ] = ADDRESS,
    trace_url: TraceUrl = None,
    config: ConfigFile = None,
) -> None:
    """Work through a sidecar's failures and runs in a browser.

    The sidecar may be running or stopped.
    """
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.api import ui as server
    from otel_paef.sidecar.settings import split_address
    from otel_paef.store.history import open_history

    try:
        host, port = split_address(listen)
    except ValueError as error:
        raise InputError(f"--listen: {error}") from None
    with open_history(settings.history_location):
        pass  # A wrong folder is better named here than in the browser.
    with server.listen(host, port, settings.api.token) as listener:
        serve_page(settings, listener, settings.history_name, trace_url)


def serve_page(settings: "Settings", listener: "socket", source: str, trace_url: str | None = None) -> None:
    """Prints the page's address, and serves it until Ctrl-C."""
    import asyncio
    import secrets

    from otel_paef.api.ui import serve, ui_app
    from otel_paef.reports.kept_content import keeps_content
    from otel_paef.sidecar.settings import join_address

    host, port = listener.getsockname()[:2]
    address = join_address("localhost" if host in ("0.0.0.0", "::") else host, port)
    needs_token = not settings.api.token and (
        settings.content.keep or keeps_content(settings.history_location)
    )
    token = secrets.token_urlsafe(24) if needs_token else None
    # A browser sends no fragment to the server, nor to the sites that the page links to.
    link = f"http://{address}/" + (f"#token={token}" if token else "")
    line = f"Open {link} to see {printable(source)}. Ctrl-C stops it."
    asyncio.run(serve(ui_app(settings, source, trace_url, token), listener, lambda: typer.echo(line)))
