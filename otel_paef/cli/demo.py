"""`otel-paef demo`: shows what a sidecar finds in a scripted agent's runs."""

from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.targets import check_targets
from otel_paef.cli.ui import serve_page
from otel_paef.common.outputs import write_whole


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Keep the enriched spans as OTLP/JSON lines."),
    ] = None,
    ui: Annotated[
        bool, typer.Option("--ui", help="Go on to three days of traffic with a bad release, in a browser.")
    ] = False,
) -> None:
    """Run a small agent through a sidecar and show what it finds.

    It needs no key and no network, and leaves nothing behind.
    """
    check_targets([], [], enriched=output)

    from otel_paef.demo import show
    from otel_paef.demo.run import play
    from otel_paef.otlp.json_codec import to_json
    from otel_paef.otlp.wire import Signal
    from otel_paef.reports import terminal

    console = terminal.console()
    console.width = min(console.width, show.WIDTH)
    show.show_opening(console)
    runs = play()
    show.show_runs(console, runs)
    if output:
        write_whole(output, b"".join(to_json(Signal.TRACES, run.request) + b"\n" for run in runs))
    if ui:
        show.show_traffic_opening(console)
        _serve_traffic()
    show.show_next_steps(console, offer_ui=not ui)


def _serve_traffic() -> None:
    import logging
    from tempfile import TemporaryDirectory

    from otel_paef.api.ui import listen
    from otel_paef.demo.run import record_releases

    logging.getLogger("otel_paef.monitoring").setLevel(logging.ERROR)  # The page shows the alerts.
    with TemporaryDirectory(prefix="otel-paef-demo-") as folder:
        settings = record_releases(Path(folder))
        with listen("127.0.0.1", 0, None) as listener:
            serve_page(settings, listener, "the demo")
    typer.echo()
