"""Runs a sidecar on a thread of the calling program."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from otel_paef.chat.client import Connect
from otel_paef.config.loading import Settings
from otel_paef.sidecar.observing import OnEvaluation
from otel_paef.sidecar.server import Sidecar
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.workers.pool import WORKER_MODULE

T = TypeVar("T")


class RunningSidecar:
    def __init__(self, sidecar: Sidecar, loop: asyncio.AbstractEventLoop) -> None:
        self.http_url = sidecar.http_url
        self.grpc_address = sidecar.grpc_address
        self.files = sidecar.files
        """Where spans go when no backend is named."""
        self._sidecar = sidecar
        self._loop = loop

    def flush(self, timeout: float = 60.0) -> None:
        """Releases every open trace and waits until its spans are exported."""
        _wait(asyncio.wait_for(self._sidecar.flush(), timeout), self._loop)


@contextmanager
def running(
    settings: Settings | ServeSettings,
    on_evaluation: OnEvaluation | None = None,
    worker_module: str = WORKER_MODULE,
    connect_judge: Connect | None = None,
) -> Iterator[RunningSidecar]:
    """Runs a sidecar for a block.

    `on_evaluation` is called on another thread, for each evaluation of a run.
    """
    if isinstance(settings, ServeSettings):
        settings = Settings.model_construct(serve=settings)
    sidecar = Sidecar(settings, on_evaluation, worker_module, connect_judge)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="sidecar", daemon=True)
    thread.start()
    try:
        _wait(sidecar.__aenter__(), loop)
        try:
            yield RunningSidecar(sidecar, loop)
        finally:
            _wait(sidecar.__aexit__(), loop)
    finally:
        _wait(loop.shutdown_default_executor(), loop)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _wait(step: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    return asyncio.run_coroutine_threadsafe(step, loop).result()
