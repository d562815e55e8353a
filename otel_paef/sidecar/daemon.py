"""Runs the sidecar as a process of its own, until a signal stops it."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable

import uvloop

from otel_paef.common.errors import InputError, locate
from otel_paef.common.interpreter import tune_allocator
from otel_paef.common.text import counted, printable
from otel_paef.config.loading import Settings
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.sidecar.receive.connections import raise_descriptor_limit
from otel_paef.sidecar.server import Sidecar

log = logging.getLogger(__name__)


def run(settings: Settings, read_settings: Callable[[], Settings]) -> None:
    """Serves until a signal stops it. `read_settings` reads the settings again, for SIGHUP."""
    os.umask(0o077)
    raise_descriptor_limit()
    tune_allocator()
    # Each SQLite call gives up the interpreter lock, and must not wait 5 ms to get it back.
    sys.setswitchinterval(0.001)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("otel_paef").setLevel(logging.INFO)
    uvloop.run(_serve(settings, read_settings))


async def _serve(settings: Settings, read_settings: Callable[[], Settings]) -> None:
    stop, hang_up = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hang_up.set)

    def print_failed_run(evaluation: Evaluation) -> None:
        if evaluation.verdict is TraceVerdict.FAILED and not sidecar.backends:
            line = f"FAILED {evaluation.service} trace {evaluation.trace_id}: {evaluation.summary}"
            print(printable(line), flush=True)

    sidecar = Sidecar(settings, print_failed_run)
    async with sidecar:
        gc.freeze()
        log.info("Listening for OTLP on %s (gRPC) and %s (HTTP).", sidecar.grpc_address, sidecar.http_url)
        if sidecar.backends:
            log.info("Exporting to %s.", ", ".join(backend.name for backend in sidecar.backends))
        else:
            log.info(
                "No backend is named (--export URL), so enriched spans are written to files in %s, "
                "at most %s MiB, oldest deleted first. Each failed run is printed here.",
                sidecar.files,
                f"{settings.serve.max_file_bytes / 2**20:g}",
            )
        if age := settings.content.keep:
            log.info("Keeping what was said in failed runs and some others, for %s.", age)
        reloading = asyncio.create_task(_reload_when(hang_up, sidecar, settings, read_settings))
        await sidecar.serve_until(stop)
        reloading.cancel()


async def _reload_when(
    asked: asyncio.Event, sidecar: Sidecar, started_with: Settings, read_settings: Callable[[], Settings]
) -> None:
    while await asked.wait():
        asked.clear()
        try:
            settings = await asyncio.to_thread(read_settings)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError | OSError) else locate(error)
            log.error("The rules and mutes are not reloaded, and the old ones stay: %s", printable(cause))
            continue
        await sidecar.reload(evaluation := settings.evaluation)
        changed = [
            name for name, now in settings if name != "evaluation" and now != getattr(started_with, name)
        ]
        log.info(
            "The rules and mutes are reloaded: %s of your own, and %s.%s",
            counted(len(evaluation.rulebook.rules), "rule"),
            counted(len(evaluation.muted_groups), "muted group"),
            f" The changes under {', '.join(changed)} need a restart." if changed else "",
        )
