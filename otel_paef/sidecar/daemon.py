"""Runs the sidecar as a process of its own, until a signal stops it."""

import asyncio
import gc
import logging
import os
import signal
import sys

import uvloop

from otel_paef.common.interpreter import tune_allocator
from otel_paef.common.text import printable
from otel_paef.config.loading import Settings
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.sidecar.receive.connections import raise_descriptor_limit
from otel_paef.sidecar.server import Sidecar

log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    os.umask(0o077)
    raise_descriptor_limit()
    tune_allocator()
    # Each SQLite call gives up the interpreter lock, and must not wait 5 ms to get it back.
    sys.setswitchinterval(0.001)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("otel_paef").setLevel(logging.INFO)
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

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
        await sidecar.serve_until(stop)
