"""A sender, a counting backend, and readings of a process tree. All of it stays on loopback."""

import argparse
import shlex
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import urllib3

from benchmarks.sidecar.services import among_services
from benchmarks.sidecar.traffic import FIXTURES, SPANS_PER_REQUEST, Message, load
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar.protocol import PROTOBUF
from tests.support.sidecar import COMMAND, Serve
from tests.support.sink import Received, Sink, eventually

MB = 10**6


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--traffic", type=Path, default=FIXTURES, help="a trace file, or a folder of *.otlp.*"
    )
    parser.add_argument(
        "--mix", action="store_true", help="add nine HTTP and database spans to each of those"
    )
    return parser


def chosen_traffic(
    arguments: argparse.Namespace, spans_per_request: int = SPANS_PER_REQUEST
) -> list[Message]:
    messages = load(arguments.traffic, spans_per_request)
    return among_services(messages, spans_per_request) if arguments.mix else messages


class Counting(Sink):
    def __init__(self) -> None:
        super().__init__(self._count, keep=False)
        self.count = 0
        self.last_at = 0.0
        self.awaited: dict[bytes, float | None] = {}
        """By trace id, when it arrived."""
        self._lock = threading.Lock()

    def _count(self, received: Received) -> None:
        if received.signal is Signal.TRACES:
            with self._lock:
                for trace_id, at in list(self.awaited.items()):
                    if at is None and trace_id in received.body:
                        self.awaited[trace_id] = received.at
                self.count += count_items(received.body)
                self.last_at = received.at


class Sender:
    def __init__(self, url: str, backend: Counting) -> None:
        self.sent = 0
        self._url = url
        self._backend = backend
        self._pool = urllib3.PoolManager(maxsize=32, retries=False, timeout=120)

    def send(self, messages: Iterable[Message]) -> list[float]:
        """One after another. Returns each acknowledgement's latency."""
        latencies = []
        for message in messages:
            self.sent += message.spans
            latencies.append(self._post(message, time.monotonic()))
        return latencies

    def pace(self, messages: Iterable[Message], spans_per_second: float) -> list[tuple[float, float]]:
        """On a schedule that slow answers do not delay. Returns (planned time, latency from then)."""
        planned, posts = time.monotonic(), []
        with ThreadPoolExecutor(32) as threads:
            for message in messages:
                time.sleep(max(0, planned - time.monotonic()))
                self.sent += message.spans
                posts.append((planned, threads.submit(self._post, message, planned)))
                planned += message.spans / spans_per_second
        return [(at, post.result()) for at, post in posts]

    def is_drained(self) -> bool:
        return self._backend.count >= self.sent

    def drain(self) -> None:
        eventually(self.is_drained, timeout=1800)

    def _post(self, message: Message, since: float) -> float:
        url = f"{self._url}/v1/{message.signal}"
        response = self._pool.request("POST", url, body=message.body, headers={"Content-Type": PROTOBUF})
        assert response.status == 200, response.status
        return time.monotonic() - since


class Usage:
    """CPU seconds and resident memory of a process, then of its children together."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self.peak = (0.0, 0.0)

    def cpu(self) -> tuple[float, float]:
        own = self._process.cpu_times()
        running = sum(sum(child.cpu_times()[:2]) for child in self._process.children())
        return own.user + own.system, running + own.children_user + own.children_system

    def memory(self) -> tuple[float, float]:
        children = self._process.children()
        return self._process.memory_info().rss / MB, sum(child.memory_info().rss for child in children) / MB

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.25):
                with suppress(psutil.Error):
                    own, children = self.memory()
                    self.peak = max(self.peak[0], own), max(self.peak[1], children)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def command_of(build: str) -> list[str]:
    """`build` is a command that runs otel-paef, or a folder that holds the package `otel_paef`."""
    if Path(build).is_dir():
        return ["env", f"PYTHONPATH={Path(build).resolve()}", sys.executable, "-P", *COMMAND[1:]]
    return shlex.split(build)


@contextmanager
def sidecar(
    *flags: object, command: Sequence[str] = COMMAND
) -> Iterator[tuple[Serve, Sender, Usage, Counting]]:
    """With default settings, but for `flags`. Fails if any trace went out without its annotations."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Counting() as backend,
        Serve(folder, "--export", backend.http_url, *flags, command=command) as serve,
    ):
        yield serve, Sender(serve.http_url, backend), Usage(serve.process.pid), backend
        assert "without annotations" not in serve.output, serve.output


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[min(int(share * len(ordered)), len(ordered) - 1)]
