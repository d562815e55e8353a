"""How `serve` behaves at its edges. The timed ones need an otherwise idle machine.

    python -m benchmarks.sidecar.limits RUN... [--against BUILD]

`start`, `idle`, `latency`, `passing` and `scaling` also measure each other build.
"""

import random
import subprocess
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain, product, zip_longest
from pathlib import Path
from statistics import median

import grpc

from benchmarks.sidecar import traffic
from benchmarks.sidecar.harness import (
    MB,
    Counting,
    Sender,
    Usage,
    chosen_traffic,
    command_of,
    parser,
    percentile,
    sidecar,
)
from benchmarks.sidecar.speed import Contender, measure
from benchmarks.sidecar.traffic import Message
from otel_paef.otlp.wire import Signal, join_spans, split_spans
from otel_paef.sidecar.protocol import SERVICES
from otel_paef.sidecar.settings import MIB, ServeSettings
from otel_paef.sidecar.spool import schema
from otel_paef.sidecar.spool.items import row_checksum
from otel_paef.sidecar.spool.records import Top
from otel_paef.sidecar.spool.trace_table import REMEMBERED_SHARE
from tests.sidecar.traffic import agent_run, request, span
from tests.support.sidecar import COMMAND, Serve

SETTLE = 7
_IDLE_SECONDS = 10
_OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


def _builds(arguments: Namespace) -> dict[str, list[str]]:
    return {"otel-paef": COMMAND, **{build: command_of(build) for build in arguments.against}}


def _seconds_to_ready(folder: object, url: str, command: list[str] = COMMAND) -> float:
    began = time.monotonic()
    with Serve(folder, "--export", url, command=command) as serve:
        assert serve.request("GET", "/readyz").status == 200
        return time.monotonic() - began


def start(_: list[Message], arguments: Namespace) -> None:
    helps, starts = defaultdict(list), defaultdict(list)
    with Counting() as backend:
        for _attempt, (name, command) in product(range(5), _builds(arguments).items()):
            began = time.monotonic()
            subprocess.run([*command, "--help"], check=True, stdout=subprocess.DEVNULL)
            helps[name].append(time.monotonic() - began)
            with tempfile.TemporaryDirectory() as folder:
                starts[name].append(_seconds_to_ready(folder, backend.http_url, command))
    for name in starts:
        print(f"start, {name}: ready in {median(starts[name]):.2f} s, --help in {median(helps[name]):.2f} s")


def idle(_: list[Message], arguments: Namespace) -> None:
    """After one run and one scrape, so that all that serving needs is loaded."""
    for name, command in _builds(arguments).items():
        with sidecar(command=command) as (serve, sender, usage, _backend):
            sender.send([traffic.message_of(Signal.TRACES, request(*agent_run(1)))])
            sender.drain()
            serve.metrics()
            before = sum(usage.cpu())
            time.sleep(_IDLE_SECONDS)
            share, (own, worker) = (sum(usage.cpu()) - before) / _IDLE_SECONDS, usage.memory()
        print(f"idle, {name}: {own:.0f} MB + {worker:.0f} MB in the worker, {share:.1%} of a CPU")


def peak_rate(messages: list[Message], workers: int) -> float:
    """Spans a second from first byte in to last byte out, with no settle time to wait out."""
    with sidecar("--workers", workers, "--settle", 0.5) as (_, sender, _, backend):
        stream = traffic.replay(messages)
        sender.send(next(stream) for _ in messages)
        sender.drain()
        began, before = time.monotonic(), sender.sent
        while sender.sent - before < 60_000:
            sender.send(next(stream) for _ in messages)
        sender.drain()
        return (sender.sent - before) / (backend.last_at - began - 0.5)


def workers(messages: list[Message], arguments: Namespace) -> None:
    one, two = peak_rate(messages, 1), peak_rate(messages, 2)
    arguments.peak = arguments.peak or one
    print(f"workers: {one:,.0f} spans/s with one, {two:,.0f} with two ({two / one:.2f} x)")


def latency(messages: list[Message], arguments: Namespace) -> None:
    rate = (arguments.peak or peak_rate(messages, 1)) / 2
    runs = [traffic.long_run(trace, 5000) for trace in range(1, 7)]

    def with_long_runs():
        """One every five seconds, its requests among the others."""
        stream = traffic.replay(messages)
        for run in runs:
            usual = traffic.take(stream, int(5 * rate) - 5000)
            yield from filter(None, chain.from_iterable(zip_longest(usual, run)))
        yield from traffic.take(stream, int((SETTLE + 2) * rate))

    for name, command in _builds(arguments).items():
        with sidecar(command=command) as (_, sender, _, _):
            timed = sender.pace(with_long_runs(), rate)
        times = [seconds * 1e3 for at, seconds in timed if at > timed[0][0] + SETTLE + 2]
        print(
            f"latency, {name}, at {rate:,.0f} spans/s and a long trace every 5 s: p50 "
            f"{percentile(times, 0.5):.1f} ms, p99 {percentile(times, 0.99):.1f} ms, "
            f"longest {max(times):.0f} ms ({len(times):,} requests)"
        )


def _longest_waits(sender: Sender, backend: Counting, pairs: int) -> list[float]:
    """Of HTTP traces and of small agent traces, of which a pair is sent every quarter of a second."""
    sent = {}
    for _ in range(pairs):
        time.sleep(0.25)
        http = span(random.getrandbits(128), attributes={"http.request.method": "GET"})
        for spans in ([http], agent_run(random.getrandbits(128))):
            backend.awaited[spans[0].trace_id] = None
            sender.send([traffic.message_of(Signal.TRACES, request(*spans))])
            sent[spans[0].trace_id] = time.monotonic()
    sender.drain()
    waits = [backend.awaited[trace_id] - at for trace_id, at in sent.items()]
    return [max(waits[::2]), max(waits[1::2])]


def passing(_: list[Message], arguments: Namespace) -> None:
    """Small traces alone, and then in the 12 seconds behind a trace of 8,000 model calls."""
    large = traffic.long_run(1, 16_000)
    for name, command in _builds(arguments).items():
        with sidecar(command=command) as (_, sender, _, backend):
            alone = _longest_waits(sender, backend, 4)
            sender.send(large)
            behind = _longest_waits(sender, backend, 48)
        for kind, first, then in zip(("HTTP traces", "small agent traces"), alone, behind, strict=True):
            print(f"passing, {name}: {kind} take up to {first:.2f} s alone, {then:.2f} s behind")


def scaling(_: list[Message], arguments: Namespace) -> None:
    for name, command in _builds(arguments).items():
        costs: dict[int, list[float]] = {500: [], 5000: []}
        with sidecar("--settle", 0.2, command=command) as (_, sender, usage, _):
            for attempt in range(4):
                for steps, copies in ((500, 10), (5000, 1)):
                    runs = [traffic.long_run(steps + 100 * attempt + copy, steps) for copy in range(copies)]
                    before = sum(usage.cpu())
                    sender.send(chain.from_iterable(runs))
                    sender.drain()
                    time.sleep(1.5)
                    costs[steps].append((sum(usage.cpu()) - before) / copies)
        small, large = median(costs[500][1:]), median(costs[5000][1:])
        print(f"scaling, {name}: 500 steps take {small:.3f} CPU s, 5,000 take {large / small:.1f} x that")


def _without_tops(message: Message) -> Message:
    spans = [span for span in split_spans(message.body).spans if span.parent_id]
    return message._replace(body=join_spans(spans), spans=len(spans))


def holding(messages: list[Message], _: Namespace) -> None:
    stream = traffic.replay([_without_tops(message) for message in messages if message.spans])
    with sidecar() as (serve, sender, usage, backend):
        size = 0
        with usage.watching():
            while size < 1000 * MB:
                sender.send([message := next(stream)])
                size += len(message.body)
        metrics = serve.metrics()
        assert metrics("paef_spans_held", stage="open") == sender.sent, "some traces did not stay open"
        disk = sum(path.stat().st_size for path in Path(serve.data_dir).iterdir()) / MB
        serve.kill()
        again = _seconds_to_ready(serve.data_dir, backend.http_url)
        print(
            f"memory, holding 1 GB ({sender.sent:,} spans, {metrics('paef_traces_open'):,.0f} traces):"
            f" {usage.peak[0]:.0f} MB + {usage.peak[1]:.0f} MB in the worker; {disk:.0f} MB on disk;"
            f" ready {again:.1f} s after a kill"
        )


def _fill_with_remembered_traces(path: Path) -> int:
    """As many plain traces of four spans as a default spool keeps. Returns their number."""
    seen, now = random.randbytes(48), time.time()
    traces = int(REMEMBERED_SHARE * ServeSettings().max_spool_bytes) // (80 + len(seen))
    with closing(schema.connect(path)) as db:
        db.executescript("PRAGMA cache_size = -1000000; PRAGMA journal_mode = OFF; BEGIN")
        row = now, Top.ROOT.value, seen, None, row_checksum(seen, None)
        rows = ((random.randbytes(16), *row) for _ in range(traces))
        db.executemany("INSERT INTO released VALUES (?, ?, ?, ?, ?, ?, 0)", rows)
        db.commit()
    return traces


def remembering(messages: list[Message], _: Namespace) -> None:
    """A sidecar that has run until it remembers all the traces that it may, beside a new one."""
    with tempfile.TemporaryDirectory() as folder, Counting() as backend:
        traces = _fill_with_remembered_traces(Path(folder, "spool.db"))
        seconds = median(_seconds_to_ready(folder, backend.http_url) for _attempt in range(3))
        print(f"remembering {traces:,} traces: ready in {seconds:.1f} s")
        with (
            Serve(folder, "--export", backend.http_url) as serve,
            sidecar() as (_serve, sender, usage, _sink),
        ):
            full = Contender("that sidecar", Sender(serve.http_url, backend), Usage(serve.process.pid))
            measure([full, Contender("a new one", sender, usage)], messages, 60_000)


def _is_taken(serve: Serve, protocol: str, body: bytes) -> bool:
    """False if the sender is told to retry."""
    if protocol == "HTTP":
        status = serve.post(body).status
        assert status in (200, 503), status
        return status == 200
    try:
        with grpc.insecure_channel(serve.grpc_address, _OWN_CONNECTION) as channel:
            channel.unary_unary(f"/{SERVICES[Signal.TRACES].name}/Export")(body, timeout=120)
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.UNAVAILABLE:
            raise
        return False
    return True


def _send_until_taken(serve: Serve, protocol: str, text: str, trace: int) -> None:
    body = request(*(span(trace, number, name=text) for number in range(1, 17)))
    deadline = time.monotonic() + 120
    while not _is_taken(serve, protocol, body):
        if time.monotonic() > deadline:
            raise TimeoutError(f"a request over {protocol} was refused for two minutes")
        time.sleep(1)


def flood(_: list[Message], __: Namespace) -> None:
    """64 senders at once, each with a request of 16 MiB."""
    text = random.Random(0).randbytes(MIB // 2).hex()
    for protocol in ("HTTP", "gRPC"):
        with (
            sidecar("--settle", 600) as (serve, _sender, _usage, _backend),
            ThreadPoolExecutor(64) as senders,
        ):
            list(senders.map(partial(_send_until_taken, serve, protocol, text), range(1, 65)))
            status = Path(f"/proc/{serve.process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB
            print(f"memory, 64 requests of 16 MiB over {protocol}: {peak:.0f} MB at the peak", flush=True)


def soak(messages: list[Message], arguments: Namespace) -> None:
    with sidecar() as (serve, sender, usage, _):
        stream = traffic.replay(messages)
        for minute in range(1, arguments.minutes + 1):
            sender.pace(traffic.take(stream, 60 * arguments.rate), arguments.rate)
            metrics = serve.metrics()
            own, worker = usage.memory()
            print(
                f"soak, minute {minute}: {own:.0f} MB + {worker:.0f} MB, {sender.sent:,} spans sent,"
                f" disk {metrics('paef_spool_size_bytes') / MB:.0f} MB",
                flush=True,
            )


def main() -> None:
    every = start, idle, workers, latency, passing, scaling, holding, remembering, flood, soak
    runs = {run.__name__: run for run in every}
    options = parser(__doc__)
    options.add_argument("runs", nargs="+", choices=runs)
    options.add_argument("--peak", type=float, help="latency: peak spans a second, if already measured")
    options.add_argument("--against", action="append", default=[], help="another build, as for speed")
    options.add_argument("--minutes", type=int, default=10, help="soak: how long")
    options.add_argument("--rate", type=int, default=1000, help="soak: spans a second")
    arguments = options.parse_args()
    messages = chosen_traffic(arguments)
    for name in arguments.runs:
        runs[name](messages, arguments)


if __name__ == "__main__":
    main()
