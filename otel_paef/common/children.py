"""The one way to run our code in a child process: call a module's functions there, with a time limit."""

import gc
import os
import pickle
import resource
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import Any

from otel_paef.common.errors import InputError, locate

_LENGTH_BYTES = 8


class ChildError(Exception):
    """Raised when a call gave no result. The message quotes no content."""


class ChildTimeoutError(ChildError):
    """Raised when a call overran, and its process was ended."""


class _Channel:
    """Carries values over a socket.

    A `multiprocessing` connection reads in small pieces, and waits for a busy interpreter's lock after each.
    """

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)

    def send(self, value: object) -> None:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self._socket.sendall(len(data).to_bytes(_LENGTH_BYTES))
        self._socket.sendall(data)

    def has_value_within(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(max(seconds, 0) * 1000))

    def receive(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))

    def close(self) -> None:
        self._socket.close()

    def _read(self, length: int) -> bytes:
        pieces = []
        while length:  # A signal may cut a call short.
            pieces.append(self._socket.recv(length, socket.MSG_WAITALL))
            if not pieces[-1]:
                raise EOFError
            length -= len(pieces[-1])
        return b"".join(pieces)


def spare_cores() -> int:
    """How many cores this process may use beside the one that it runs on."""
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1) - 1


class Child:
    """A process that has imported `module`. It starts when it is needed, and again after it has ended.

    It takes one call at a time. It ignores Ctrl-C and SIGTERM, and ends when this process does.
    """

    def __init__(self, module: str, niceness: int = 0) -> None:
        self._arguments = module, str(niceness)
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = ThreadPoolExecutor(1, "child")

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Starts the process, and returns while it imports its module."""
        if self.is_running:
            return
        self.stop()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                # `-P` keeps a file in the working folder from standing in for a module.
                [sys.executable, "-P", "-m", __name__, *self._arguments, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                process_group=0,
            )
            self._channel = _Channel(ours.detach())

    def call(self, function: str, *arguments: object, seconds: float) -> Any:
        """The result of the module's function. Raises its InputError, or else ChildError."""
        try:
            self.start()
            self._channel.send((function, arguments))
            if not self._channel.has_value_within(seconds):
                raise ChildTimeoutError("it ran out of time")
            result, error = self._channel.receive()
        except BaseException as cause:
            self.stop()  # Its answer would be taken for that of the next call.
            if isinstance(cause, EOFError | OSError):
                raise ChildError("its process has ended") from None
            raise
        if error:
            raise error
        return result

    def submit(self, function: str, *arguments: object, seconds: float) -> Future[Any]:
        """Like `call`, on a thread of its own, after the calls that were submitted before."""
        return self._thread.submit(self.call, function, *arguments, seconds=seconds)

    async def call_async(self, function: str, *arguments: object, seconds: float) -> Any:
        """Like `submit`. Cancelling it ends the process."""
        import asyncio  # slow to import, and the child has no use for it

        call = self.submit(function, *arguments, seconds=seconds)
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            if call.running() and (process := self._process):
                process.kill()
            raise

    def stop(self) -> None:
        """Ends the process. No call may be under way."""
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()
            self._channel.close()

    def close(self) -> None:
        """Ends the process for good, even during a submitted call."""
        self._thread.shutdown(wait=False, cancel_futures=True)
        if process := self._process:
            process.kill()
        self._thread.shutdown()
        self.stop()


def _serve(module_name: str, niceness: str, descriptor: str) -> None:
    from otel_paef.common.children import ChildError  # The parent knows it by that name, not `__main__`.

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold prompts.
    os.nice(int(niceness))
    gc.disable()  # Modules stay, so searching them for garbage only slows the start.
    module, channel = import_module(module_name), _Channel(int(descriptor))
    gc.freeze()
    gc.enable()
    with suppress(EOFError, ConnectionError):
        while True:
            function, arguments = channel.receive()
            try:
                channel.send((getattr(module, function)(*arguments), None))
            except InputError as error:
                channel.send((None, InputError(str(error))))
            except Exception as error:
                channel.send((None, ChildError(locate(error))))
            del arguments


if __name__ == "__main__":
    try:
        _serve(*sys.argv[1:])
    except Exception as error:
        sys.exit(f"otel-paef: a child process failed ({locate(error)})")
