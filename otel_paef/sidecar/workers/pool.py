"""Worker processes, each replaced when it dies or overruns."""

import asyncio
import socket
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import LifoQueue
from typing import Any

from otel_paef.common.children import child_environment, module_command
from otel_paef.sidecar.workers.jobs import Conclude, Concluded, Failure, Lessons, Setup

WORKER_MODULE = "otel_paef.sidecar.workers.worker"
_START_SECONDS = 60.0
_IDLE_SECONDS = 60.0
_GRACE_SECONDS = 2.0
"""A worker interrupts itself at the time limit. After this much more it is stuck in compiled code."""


class WorkerLostError(Exception):
    """A worker died or overran during a job."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Worker:
    """Its methods block, and one thread at a time calls them, but for `kill`."""

    def __init__(self, module: str, setup: Setup) -> None:
        self._module = module
        self._setup = setup
        self._killed = False
        self._process: subprocess.Popen[bytes] | None = None

    def spawn(self) -> None:
        self.retire()
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                module_command(self._module, theirs.fileno()),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=child_environment(),
                process_group=0,
            )
        self._connection = Connection(ours.detach())
        self._ready = False
        self._lessons: Lessons | None = None

    def prepare(self) -> None:
        if not self._killed and (self._process is None or self._process.poll() is not None):
            self.spawn()
        if self._process is None:
            raise ProcessLookupError
        if not self._ready:
            self._ask(self._setup, _START_SECONDS)
            self._ready = True

    def run(self, job: Conclude, lessons: Lessons) -> Concluded:
        self.prepare()
        changed, self._lessons = lessons is not self._lessons, lessons
        seconds = self._setup.timeout + _GRACE_SECONDS
        concluded: Concluded = self._ask((job, lessons if changed else None), seconds)
        return concluded

    def _ask(self, message: object, seconds: float) -> Any:
        try:
            self._connection.send(message)
            if self._connection.poll(seconds):
                return self._connection.recv()
            failure = Failure("timeout", "it ran out of time")
        except (EOFError, OSError):
            failure = Failure("crash", "its worker died")
        self.retire()
        raise WorkerLostError(failure)

    def kill(self) -> None:
        self._killed = True
        if process := self._process:
            process.kill()

    def retire(self) -> None:
        """Ends the process. The next job starts another."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._connection.close()
            self._process = None


class Pool:
    """Workers that start when a job needs them, or else at `start`."""

    def __init__(self, size: int, setup: Setup, module: str = WORKER_MODULE) -> None:
        self._workers: Sequence[_Worker] = [_Worker(module, setup) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size, "worker")
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._jobs = 0
        self._last_job_at = 0.0

    def start(self) -> None:
        for worker in self._workers:
            worker.spawn()

    async def warm_up(self) -> None:
        """Returns when each worker has started or failed to."""
        loop = asyncio.get_running_loop()
        starts = [loop.run_in_executor(self._threads, worker.prepare) for worker in self._workers]
        await asyncio.gather(*starts, return_exceptions=True)

    async def run(self, job: Conclude, lessons: Lessons) -> Concluded:
        self._jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, job, lessons)
        finally:
            self._jobs -= 1
            self._last_job_at = time.monotonic()

    async def retire_if_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        """Gives the workers' memory back if there has been no job for this long."""
        if not self._jobs and time.monotonic() - self._last_job_at >= seconds:
            for worker in self._workers:
                worker.retire()

    def _run(self, job: Conclude, lessons: Lessons) -> Concluded:
        worker = self._idle.get()
        try:
            return worker.run(job, lessons)
        except OSError:
            raise WorkerLostError(Failure("crash", "no worker could be started")) from None
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.retire()
