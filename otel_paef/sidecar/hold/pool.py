"""Worker processes, each replaced when it dies or overruns."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from otel_paef.sidecar.hold.jobs import Conclude, Concluded, Failure, Lessons, Setup

WORKER_MODULE = "otel_paef.sidecar.hold.worker"
_START_SECONDS = 60.0
_GRACE_SECONDS = 2.0
"""A worker interrupts itself at the time limit. After this much more it is stuck in compiled code."""


class WorkerLostError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Worker:
    """Its methods block, and one thread at a time calls them, but for `kill`."""

    def __init__(self, module: str, setup: Setup) -> None:
        self._module = module
        self._setup = setup
        self._killed = False
        self._spawn()

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", self._module, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0,
            )
        self._connection = Connection(ours.detach())
        self._ready = False
        self._lessons: Lessons | None = None

    def prepare(self) -> None:
        if self._process.poll() is not None and not self._killed:
            self._connection.close()
            self._spawn()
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
        self._process.kill()
        self._process.wait()
        raise WorkerLostError(failure)

    def kill(self) -> None:
        self._killed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()


class Pool:
    def __init__(self, size: int, setup: Setup, module: str = WORKER_MODULE) -> None:
        self._workers: Sequence[_Worker] = [_Worker(module, setup) for _ in range(size)]
        self._threads = ThreadPoolExecutor(size, "worker")
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    async def warm_up(self) -> None:
        """Returns when each worker has started or failed to."""
        loop = asyncio.get_running_loop()
        starts = [loop.run_in_executor(self._threads, worker.prepare) for worker in self._workers]
        await asyncio.gather(*starts, return_exceptions=True)

    async def run(self, job: Conclude, lessons: Lessons) -> Concluded:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, job, lessons)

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
            worker.close()
