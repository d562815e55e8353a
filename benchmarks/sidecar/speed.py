"""CPU for each span, acknowledgement latency and peak memory of `serve`, beside its references.

    python -m benchmarks.sidecar.speed [--mix | --runs-per-second N] [--against BUILD] [--traffic DIR]

The floor decodes each request, reads every attribute, parses those that hold JSON and encodes again.
The Collector runs with groupbytrace and a queue on disk; `python tests/integration/peers.py otelcol`
builds it. A shared machine's speed swings within seconds, so all of them take turns on one CPU.
"""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.sidecar import traffic
from benchmarks.sidecar.harness import (
    Counting,
    Sender,
    Usage,
    chosen_traffic,
    command_of,
    parser,
    percentile,
    sidecar,
)
from benchmarks.sidecar.traffic import Message
from tests.integration import peers
from tests.support.sink import eventually

_SPANS_PER_TURN = 1000
_WARM_UP_SECONDS = 15


def floor(messages: list[Message]) -> float:
    """CPU seconds for each span."""
    start = time.thread_time()
    for message in messages:
        if message.spans:
            request = ExportTraceServiceRequest.FromString(message.body)
            for resource in request.resource_spans:
                for scope in resource.scope_spans:
                    for span in scope.spans:
                        _read(span.attributes)
            request.SerializeToString()
    return (time.thread_time() - start) / sum(message.spans for message in messages)


def _read(attributes) -> dict[str, object]:
    values = {}
    for attribute in attributes:
        kind = attribute.value.WhichOneof("value")
        value = getattr(attribute.value, kind) if kind else None
        if kind == "string_value" and value.startswith(("{", "[")):
            try:  # noqa: SIM105 (`suppress` would slow the floor down)
                value = orjson.loads(value)
            except ValueError:
                pass
        values[attribute.key] = value
    return values


@contextmanager
def collector(binary: Path) -> Iterator[tuple[Sender, Usage]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening() -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with tempfile.TemporaryDirectory() as folder, Counting() as backend:
        queue = {"storage": "file_storage", "queue_size": 100_000}
        relay = {"receivers": ["otlp"], "exporters": ["otlp_http"]}
        config = {
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": f"127.0.0.1:{port}"}}}},
            "processors": {"groupbytrace": {"wait_duration": "7s"}, "batch": {"send_batch_size": 512}},
            "exporters": {
                "otlp_http": {"endpoint": backend.http_url, "compression": "none", "sending_queue": queue}
            },
            "extensions": {"file_storage": {"directory": folder}},
            "service": {
                "extensions": ["file_storage"],
                "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "error"}},
                "pipelines": {"traces": {**relay, "processors": ["groupbytrace", "batch"]}, "logs": relay},
            },
        }
        Path(folder, "config.yaml").write_text(json.dumps(config))
        with subprocess.Popen([binary, "--config", Path(folder, "config.yaml")]) as process:
            try:
                eventually(listening)
                yield Sender(f"http://127.0.0.1:{port}", backend), Usage(process.pid)
            finally:
                process.kill()


class Contender(NamedTuple):
    name: str
    sender: Sender
    usage: Usage


def take_turns(
    contenders: list[Contender], messages: Iterator[Message], for_floor: Iterator[Message]
) -> tuple[float, dict[str, list[float]]]:
    """Sends each the same messages, and waits for them. Returns the floor, and the latencies by name."""
    floors, latencies = [], {contender.name: [] for contender in contenders}
    while turn := list(traffic.take(messages, _SPANS_PER_TURN)):
        for name, sender, _usage in contenders:
            latencies[name] += sender.send(turn)
        floors.append(floor(list(traffic.take(for_floor, _SPANS_PER_TURN))))
    while not all(contender.sender.is_drained() for contender in contenders):
        time.sleep(0.25)
        floors.append(floor(list(traffic.take(for_floor, _SPANS_PER_TURN))))
    time.sleep(2)  # The spool is erased just after the export.
    return fmean(floors), latencies


def measure(contenders: list[Contender], messages: list[Message], spans: int) -> None:
    stream, for_floor = traffic.replay(messages), cycle(messages)
    # Only whole rounds, since a trace that is cut short waits minutes for its root.
    rounds = max(1, round(spans / sum(message.spans for message in messages)))
    take_turns(contenders, islice(stream, len(messages)), for_floor)
    before = [(sender.sent, usage.cpu()) for _, sender, usage in contenders]
    with ExitStack() as stack:
        for contender in contenders:
            stack.enter_context(contender.usage.watching())
        reference, latencies = take_turns(contenders, islice(stream, rounds * len(messages)), for_floor)
    print(f"floor: {reference * 1e6:.1f} us a span")
    costs = {}
    for (name, sender, usage), (sent, cpu) in zip(contenders, before, strict=True):
        own, workers = (
            (now - then) / (sender.sent - sent) for now, then in zip(usage.cpu(), cpu, strict=True)
        )
        cost = costs[name] = own + workers
        print(
            f"{name}: {1 / cost:,.0f} spans per CPU second, {cost * 1e6:.0f} us a span"
            f" ({workers * 1e6:.0f} in workers) = {cost / reference:.1f} x the floor; acknowledgement"
            f" p50 {percentile(latencies[name], 0.5) * 1e3:.1f} ms,"
            f" p99 {percentile(latencies[name], 0.99) * 1e3:.1f} ms;"
            f" peak memory {usage.peak[0]:.0f} MB + {usage.peak[1]:.0f} MB in workers"
        )
    _compare(costs)


def measure_at_rate(contenders: list[Contender], runs: list[Message], rate: float, seconds: float) -> None:
    """CPU in a steady stream of runs, each in a request of its own. Idle ticks count too."""
    stream = traffic.replay(runs)

    def send_for(seconds: float) -> None:
        began = time.monotonic()
        for number, run in enumerate(islice(stream, round(rate * seconds))):
            for place, contender in enumerate(contenders):
                time.sleep(max(0, began + (number + place / len(contenders)) / rate - time.monotonic()))
                contender.sender.send([run])

    send_for(_WARM_UP_SECONDS)
    before = [contender.usage.cpu() for contender in contenders]
    send_for(seconds)
    costs = {}
    for (name, _, usage), cpu in zip(contenders, before, strict=True):
        own, workers = (
            (now - then) * 1e3 / (rate * seconds) for now, then in zip(usage.cpu(), cpu, strict=True)
        )
        costs[name] = own + workers
        print(f"{name}: {own + workers:.2f} ms a run ({workers:.2f} in workers) at {rate:g} runs a second")
    _compare(costs)


def _compare(costs: dict[str, float]) -> None:
    (ours, cost), *others = costs.items()
    for name, theirs in others:
        print(f"{ours} takes {cost / theirs:.2f} x the CPU of {name}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--against", action="append", default=[], help="another build: its command, or its source folder"
    )
    options.add_argument("--spans", type=int, default=40_000)
    options.add_argument("--spans-per-request", type=int, default=traffic.SPANS_PER_REQUEST)
    options.add_argument("--runs-per-second", type=float, help="a steady trickle, in place of full load")
    options.add_argument("--seconds", type=float, default=40, help="how long that trickle is measured")
    options.add_argument("--no-collector", action="store_true")
    arguments = options.parse_args()
    messages = chosen_traffic(arguments, arguments.spans_per_request)
    spans, size = sum(m.spans for m in messages), sum(len(m.body) for m in messages)
    traces = len(frozenset().union(*(message.trace_ids for message in messages)))
    print(f"traffic: {size / spans:,.0f} bytes a span, {spans / traces:.1f} spans a trace")
    if hasattr(os, "sched_setaffinity"):  # Child processes inherit it.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with ExitStack() as stack:
        contenders = [Contender("otel-paef", *stack.enter_context(sidecar())[1:3])]
        for build in arguments.against:
            contenders.append(Contender(build, *stack.enter_context(sidecar(command=command_of(build)))[1:3]))
        if not arguments.no_collector:
            if binary := peers.find("otelcol"):
                contenders.append(Contender("the Collector", *stack.enter_context(collector(binary))))
            else:
                print("The Collector is not built. Run: python tests/integration/peers.py otelcol")
        if rate := arguments.runs_per_second:
            measure_at_rate(contenders, traffic.one_run_each(messages), rate, arguments.seconds)
        else:
            measure(contenders, messages, arguments.spans)


if __name__ == "__main__":
    main()
