"""`otel-paef queues`: lists or discards what waits for each backend."""

import json
from typing import Annotated

import typer

from otel_paef.cli.options import AsJson, ConfigFile, DataDir, settings_from
from otel_paef.common.errors import InputError
from otel_paef.common.text import counted, printable


def queues(
    discard: Annotated[
        str | None, typer.Option(metavar="BACKEND", help="Drop what is queued for this backend, for good.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Show what waits in the spool for each backend, or discard one backend's queue."""
    from otel_paef.sidecar.queues import inspect_queues

    folder = settings_from(config, serve={"data_dir": data_dir}).serve.data_dir
    found = inspect_queues(folder)
    if discard is not None:
        names = [queue.backend for queue in found]
        if discard not in names:
            raise InputError(f"no queue is named {discard}. There are: {', '.join(names) or 'none'}")
        found = inspect_queues(folder, discard)
        typer.echo(f"Discarded the queue of {printable(discard)}.", err=True)
    if as_json:
        typer.echo(json.dumps({"queues": [queue.model_dump() for queue in found]}))
        return
    for queue in found:
        held = (
            counted(queue.spans, "span"),
            counted(queue.logs, "log record"),
            counted(queue.metrics, "metric"),
        )
        note = "" if queue.named else " (no longer configured; kept in case it returns)"
        typer.echo(f"{printable(queue.backend)}: {', '.join(held)}{note}")
