"""Worker processes, each replaced when it dies or overruns."""

import asyncio
import time
from typing import Any

from otel_paef.common.children import Child
from otel_paef.sidecar.workers.jobs import Lessons, Setup

WORKER_MODULE = "otel_paef.sidecar.workers.worker"
_START_SECONDS = 60.0
_IDLE_SECONDS = 60.0
_GRACE_SECONDS = 2.0
"""A worker interrupts itself at the time limit. After this much more it is stuck in compiled code."""


class _Worker(Child):
    setup: Setup | None = None
    lessons: Lessons | None = None


class Pool:
    """Workers that start when a job needs them, or else at `start`."""

    def __init__(self, setup: Setup, module: str = WORKER_MODULE) -> None:
        self.setup = setup
        """Assign another, and each worker is replaced before its next job."""
        self._workers = [_Worker(module) for _ in range(setup.serve.workers)]
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        for worker in self._workers:
            self._idle.put_nowait(worker)
        self._last_job_at = 0.0

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    async def call(self, function: str, lessons: Lessons, *arguments: object) -> Any:
        """Runs a function of the worker's module. Raises ChildError if the worker dies or overruns."""
        worker, setup = await self._idle.get(), self.setup
        try:
            if worker.setup is not setup or not worker.is_running:
                if worker.setup:
                    worker.stop()
                worker.setup = worker.lessons = None
                await worker.call_async("set_up", setup, seconds=_START_SECONDS)
                worker.setup = setup
            if worker.lessons is not lessons:
                await worker.call_async("learn", lessons, seconds=_START_SECONDS)
                worker.lessons = lessons
            seconds = setup.serve.evaluation_timeout + _GRACE_SECONDS
            return await worker.call_async(function, *arguments, seconds=seconds)
        finally:
            self._last_job_at = time.monotonic()
            self._idle.put_nowait(worker)

    def retire_if_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        """Gives the workers' memory back if there has been no job for this long."""
        if self._idle.qsize() == len(self._workers) and time.monotonic() - self._last_job_at >= seconds:
            for worker in self._workers:
                worker.stop()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
