"""Sends traffic through `serve` to two backends while things break, then looks for every span.

    python -m benchmarks.sidecar.faults [--mix] [--rounds N] [--seed N] [--small-disk DIR]

Each round brings every fault once, in random order. A full disk is imitated with a file size limit
(Linux). With --small-disk, a folder on a file system of at most 1 GB, that one is really filled.
Exits 1 if more acknowledged spans are missing than were counted as `overflow` or `damaged`, or if a scrape
does not balance.
"""

import os
import random
import resource
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import psutil
import urllib3

from benchmarks.sidecar import traffic
from benchmarks.sidecar.harness import chosen_traffic, parser
from benchmarks.sidecar.traffic import Message
from otel_paef.core.screening import are_plain
from otel_paef.otlp.records import SpanRecord
from otel_paef.otlp.wire import Signal, attribute_keys, split_spans
from tests.support.sidecar import Serve
from tests.support.sink import Answer, Received, Sink, eventually

_CODES = {
    503: grpc.StatusCode.UNAVAILABLE,
    401: grpc.StatusCode.UNAUTHENTICATED,
    400: grpc.StatusCode.INVALID_ARGUMENT,
}
_STATUSES = {"flapping": 503, "refusing our key": 401, "refusing every payload": 400}
_EXCUSED = ("overflow", "damaged")


def _lacks_annotations(span: SpanRecord) -> bool:
    return b"paef." not in span.data and not are_plain(attribute_keys([span]), [span.origin.scope])


class Backend:
    def __init__(self, protocol: str) -> None:
        self.protocol = protocol
        self.mode = "up"
        self.received: set[bytes] = set()
        self.latest_fault = "none"
        self.repeats: Counter[str] = Counter()
        """Spans that came again, by the latest fault that had begun."""
        self.bare: dict[bytes, str] = {}
        """Likewise, the spans that came without annotations."""
        self.excused_earlier = 0.0
        """Drops that were counted before damage reset the counters."""
        self._sink = Sink(self._answer, keep=False).__enter__()
        self.url = self._sink.grpc_url if protocol == "grpc" else self._sink.http_url

    def become(self, mode: str) -> None:
        was, self.mode = self.mode, mode
        if mode == "down":
            self._sink.__exit__()
        elif was == "down":
            self._sink = Sink(self._answer, ports=self._sink.ports, keep=False).__enter__()

    def _answer(self, received: Received) -> Answer | None:
        if self.mode == "down":  # A connection that outlived the listener.
            return Answer(_CODES[503] if self.protocol == "grpc" else None)
        if (status := _STATUSES.get(self.mode)) and (self.mode != "flapping" or random.random() < 0.5):
            return Answer(_CODES[status] if self.protocol == "grpc" else status)
        if self.mode == "slow":
            time.sleep(2)
        if received.signal is Signal.TRACES:
            spans = split_spans(received.body).spans
            ids = {span.trace_id + span.span_id for span in spans}
            self.repeats += Counter({self.latest_fault: len(spans) - len(ids - self.received)})
            self.received |= ids
            self.bare |= {s.trace_id + s.span_id: self.latest_fault for s in spans if _lacks_annotations(s)}
        return None


class Run:
    def __init__(self, folder: Path, fills_disk: bool, draw: random.Random) -> None:
        self.backends = [Backend("http"), Backend("grpc")]
        self.acknowledged: set[bytes] = set()
        self.tally: Counter[str] = Counter()
        self.done = threading.Event()
        self.starts: list[Serve] = []
        self._folder = folder
        self._fills_disk = fills_disk
        self._draw = draw
        with ExitStack() as stack:
            free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            self._addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in free]
        self._start()

    def _start(self, **settings: int) -> None:
        flags = ["--grpc", self._addresses[0], "--http", self._addresses[1], "--settle", 1]
        flags += _exports(self._draw.sample(self.backends, 2))
        env = {f"PAEF_SERVE_{name.upper()}": str(value) for name, value in settings.items()}
        # The last trace may be cut short, and need not be waited for. Some others leave before they end.
        env |= {"PAEF_SERVE_MAX_AGE": "4", "PAEF_SERVE_MAX_HOLD": "600"}
        self.serve = Serve(
            self._folder / "data", *flags, env=env | {"PAEF_SERVE_MAX_QUIET": "30"}
        ).__enter__()
        self.starts.append(self.serve)

    def send(self, messages: Iterator[Message], over_grpc: bool, rate: float) -> None:
        """As a careful sender does: the same request again, until it is acknowledged."""
        for message in messages:
            while not self.done.wait(message.spans / rate):
                try:
                    (self.serve.call if over_grpc else self.serve.send)(message.body, message.signal)
                except (grpc.RpcError, urllib3.exceptions.HTTPError, AssertionError):
                    self.tally["requests sent again"] += 1
                else:
                    spans = split_spans(message.body).spans if message.spans else ()
                    self.acknowledged.update(span.trace_id + span.span_id for span in spans)
                    break
            else:
                return

    def scrape(self) -> None:
        while not self.done.wait(0.25):
            try:
                self.serve.metrics()
                self.tally["scrapes that balanced"] += 1
            except AssertionError:
                self.tally["scrapes that did not balance"] += 1
            except urllib3.exceptions.HTTPError:
                pass

    def fault(self, name: str) -> None:
        seconds = self._draw.uniform(2, 6)
        assert self.serve.process.poll() is None, self.serve.output
        for backend in self.backends:
            backend.latest_fault = f"{name}, with the backend {backend.mode}"
        if name == "kill -9":
            self.serve.kill()
            self._start()
        elif name == "SIGTERM":
            assert self.serve.stop() == 0, self.serve.output
            self._start()
        elif name == "kill -9 of the worker":
            for worker in psutil.Process(self.serve.process.pid).children():
                worker.kill()
        elif name == "full disk":
            self._fill_disk(seconds)
        elif name.startswith("a start"):
            self._start_without([] if "no backend" in name else [self._draw.choice(self.backends)])
        elif name == "one backend dead until the spool is full":
            self._fill_spool(self._draw.choice(self.backends))
        elif name in ("a flipped bit", "a zeroed page"):
            self._damage(whole_page=name == "a zeroed page")
        else:
            backends = [self._draw.choice(self.backends)] if name.startswith("one") else self.backends
            for backend in backends:
                backend.become(name.removeprefix("one backend ").removeprefix("backends "))
            time.sleep(seconds)
            if self._draw.random() < 0.25:
                self.fault(self._draw.choice(["kill -9", "SIGTERM"]))
            for backend in backends:
                backend.become("up")
        self.tally[name] += 1

    def excused(self, backend: Backend) -> float:
        metrics = self.serve.metrics()
        return sum(metrics("paef_spans_dropped_total", backend=backend.url, reason=why) for why in _EXCUSED)

    def _start_without(self, kept: list[Backend]) -> None:
        """On other ports, so that nothing is accepted which the missing backends would not be owed."""
        self.serve.kill()
        with Serve(self._folder / "data", "--settle", 0, *_exports(kept)) as serve:
            time.sleep(1)
            serve.metrics()
        self._start()

    def _fill_spool(self, dead: Backend) -> None:
        limit = self.serve.metrics()("paef_spool_size_bytes") + (8 << 20)
        self.serve.kill()
        dead.become("down")
        self._start(max_spool_bytes=int(limit))
        before = self.excused(dead)
        eventually(lambda: self.excused(dead) > before, timeout=600)
        dead.become("up")
        self.serve.kill()
        self._start()

    def _damage(self, whole_page: bool) -> None:
        before = [self.excused(backend) for backend in self.backends]
        self.serve.kill()
        files = [path for path in (self._folder / "data").glob("spool.db*") if path.stat().st_size]
        path = self._draw.choice(sorted(files))
        data = bytearray(path.read_bytes())
        pages = [start for start in range(0, len(data), 4096) if any(data[start : start + 4096])]
        start = self._draw.choice(pages)
        page = memoryview(data)[start : start + 4096]
        if whole_page:
            page[:] = bytes(len(page))
        else:
            page[self._draw.choice([at for at, byte in enumerate(page) if byte])] ^= 1
        path.write_bytes(data)
        self._start()
        for backend, count in zip(self.backends, before, strict=True):
            backend.excused_earlier += max(0, count - self.excused(backend))

    def _fill_disk(self, seconds: float) -> None:
        if self._fills_disk:
            with suppress(OSError), open(self._folder / "ballast", "wb", buffering=0) as ballast:
                while ballast.write(bytes(1 << 16)):
                    pass
            time.sleep(seconds)
            os.remove(self._folder / "ballast")
        else:
            before = resource.prlimit(self.serve.process.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(self.serve.process.pid, resource.RLIMIT_FSIZE, (1 << 16, before[1]))
            time.sleep(seconds)
            resource.prlimit(self.serve.process.pid, resource.RLIMIT_FSIZE, before)


def _exports(backends: list[Backend]) -> list[str]:
    return [flag for backend in backends for flag in ("--export", backend.url)]


FAULTS = ["kill -9", "kill -9", "SIGTERM", "kill -9 of the worker", "full disk", "one backend down"]
FAULTS += [f"backends {mode}" for mode in ("down", "slow", *_STATUSES)]
FAULTS += ["a start with one backend", "a start with no backend", "one backend dead until the spool is full"]
FAULTS += ["a flipped bit", "a zeroed page"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--rate", type=float, default=1500, help="the most spans a second")
    options.add_argument("--small-disk", type=Path)
    arguments = options.parse_args()
    if arguments.small_disk and shutil.disk_usage(arguments.small_disk).total > 1 << 30:
        options.error("--small-disk would be filled, so it must be a file system of at most 1 GB")
    draw = random.Random(arguments.seed)
    messages = chosen_traffic(arguments)
    with tempfile.TemporaryDirectory(dir=arguments.small_disk) as folder:
        run = Run(Path(folder), arguments.small_disk is not None, draw)
        threads = [threading.Thread(target=run.scrape)]
        for over_grpc in (False, True):
            sending = traffic.replay(messages, seed=over_grpc), over_grpc, arguments.rate / 2
            threads.append(threading.Thread(target=run.send, args=sending))
        try:
            for thread in threads:
                thread.start()
            for _ in range(arguments.rounds):
                for name in draw.sample(FAULTS, len(FAULTS)):
                    time.sleep(draw.uniform(1, 4))
                    run.fault(name)
            run.done.set()
            for thread in threads:
                thread.join()
            eventually(lambda: run.serve.metrics()("paef_spans_held") == 0, timeout=600)
            metrics = run.serve.metrics()
            excused = {backend: run.excused(backend) + backend.excused_earlier for backend in run.backends}
        finally:
            run.done.set()
            run.serve.kill()
    print(", ".join(f"{name}: {count:,}" for name, count in sorted(run.tally.items())))
    for serve in run.starts:
        sys.stdout.writelines(line for line in serve.output.splitlines(True) if "without annotations" in line)
    print(f"acknowledged: {len(run.acknowledged):,} spans")
    for backend in run.backends:
        counts = {
            "lost": len(run.acknowledged - backend.received),
            "counted as overflow or damaged": excused[backend],
            "repeated": backend.repeats.total(),
            "without annotations": len(backend.bare),
            "accepted": metrics("paef_spans_accepted_total", backend=backend.url),
            "exported": metrics("paef_spans_exported_total", backend=backend.url),
            "dropped": metrics("paef_spans_dropped_total", backend=backend.url),
            "of them duplicates": metrics(
                "paef_spans_dropped_total", backend=backend.url, reason="duplicate"
            ),
        }
        print(f"{backend.protocol} backend: " + ", ".join(f"{name} {n:,.0f}" for name, n in counts.items()))
        for fault, count in backend.repeats.most_common():
            print(f"  {count:,} repeated after {fault}")
        for fault, count in Counter(backend.bare.values()).most_common():
            print(f"  {count:,} without annotations after {fault}")
        run.tally["lost"] += counts["lost"] > excused[backend]
        backend.become("down")
    sys.exit(1 if run.tally["lost"] or run.tally["scrapes that did not balance"] else 0)


if __name__ == "__main__":
    main()
