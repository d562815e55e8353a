"""CPU for each span, acknowledgement latency and peak memory of `serve`, beside two references.

    python -m benchmarks.sidecar.speed [--traffic DIR] [--spans N]

The floor decodes each request, reads every attribute, parses those that hold JSON and encodes again.
The Collector runs with groupbytrace and a queue on disk; `python tests/integration/peers.py otelcol`
builds it.
"""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.sidecar import traffic
from benchmarks.sidecar.harness import Counting, Sender, Usage, parser, percentile, sidecar
from benchmarks.sidecar.traffic import Message
from tests.integration import peers
from tests.support.sink import eventually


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


def measure(name: str, sender: Sender, usage: Usage, messages: list[Message], spans: int) -> None:
    stream = traffic.replay(messages)
    each_round = sum(message.spans for message in messages)
    rounds = max(1, spans // each_round)
    sender.send(next(stream) for _ in range(len(messages) * max(1, rounds // 10)))
    sender.drain()
    # A shared machine's speed swings within seconds, so the floor is taken all through the run.
    floors, latencies = [], []
    before = usage.cpu()
    with usage.watching():
        for _ in range(rounds):
            latencies += sender.send(next(stream) for _ in messages)
            floors.append(floor(messages))
        while not sender.is_drained():
            time.sleep(0.5)
            floors.append(floor(messages))
        time.sleep(2)  # The spool is erased just after the export.
    own, workers = (
        (now - then) / (rounds * each_round) for now, then in zip(usage.cpu(), before, strict=True)
    )
    reference = fmean(floors)
    print(
        f"{name}: {1 / (own + workers):,.0f} spans per CPU second, {(own + workers) * 1e6:.0f} us a span"
        f" ({workers * 1e6:.0f} in workers) = {(own + workers) / reference:.1f} x the floor of"
        f" {reference * 1e6:.1f} us; acknowledgement p50 {percentile(latencies, 0.5) * 1e3:.1f} ms,"
        f" p99 {percentile(latencies, 0.99) * 1e3:.1f} ms; peak memory {usage.peak[0]:.0f} MB"
        f" + {usage.peak[1]:.0f} MB in workers"
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--spans", type=int, default=100_000)
    options.add_argument("--spans-per-request", type=int, default=traffic.SPANS_PER_REQUEST)
    options.add_argument("--no-collector", action="store_true")
    arguments = options.parse_args()
    messages = traffic.load(arguments.traffic, arguments.spans_per_request)
    spans, size = sum(m.spans for m in messages), sum(len(m.body) for m in messages)
    traces = len(frozenset().union(*(message.trace_ids for message in messages)))
    print(f"traffic: {size / spans:,.0f} bytes a span, {spans / traces:.1f} spans a trace")
    with sidecar() as (_, sender, usage, _):
        measure("otel-paef", sender, usage, messages, arguments.spans)
    if arguments.no_collector:
        return
    if binary := peers.find("otelcol"):
        with collector(binary) as (sender, usage):
            measure("Collector", sender, usage, messages, arguments.spans)
    else:
        print("Collector: not built. Run: python tests/integration/peers.py otelcol")


if __name__ == "__main__":
    main()
