"""Sends the agent's traces through a sidecar on loopback, and reads back what the sidecar exported."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_paef.demo.agent import run_agent
from otel_paef.demo.scenarios import SCENARIOS, Scenario
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.otlp.wire import join_spans
from otel_paef.sidecar.embedded import running
from otel_paef.sidecar.settings import ServeSettings


class Played(NamedTuple):
    scenario: Scenario
    spans: list[Span]
    """As the sidecar exported them, in the order in which they started."""
    request: bytes


def play() -> list[Played]:
    with _own_environment(), TemporaryDirectory(prefix="otel-paef-demo-") as folder:
        settings = ServeSettings(grpc="127.0.0.1:0", http="127.0.0.1:0", data_dir=Path(folder))
        with running(settings) as sidecar:
            provider = TracerProvider(resource=Resource({"service.name": "demo-shop"}))
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sidecar.http_url}/v1/traces")))
            tracer = provider.get_tracer("otel_paef.demo")
            scenarios = {run_agent(tracer, scenario): scenario for scenario in SCENARIOS}
            provider.shutdown()
            sidecar.flush()
        with closing(TraceStore()) as store:
            for path in Path(folder, "export").glob("traces-*.jsonl"):
                store.read(path)
            exported = {trace.trace_id.hex(): trace.spans for trace in store}
    played = []
    for trace_id, scenario in scenarios.items():
        spans = [Span.FromString(record.data) for record in exported[trace_id]]
        spans.sort(key=lambda span: span.start_time_unix_nano)
        played.append(Played(scenario, spans, join_spans(exported[trace_id])))
    return played


@contextmanager
def _own_environment() -> Iterator[None]:
    """The user's own sampler, limits, endpoint or proxy would drop, cut or divert the demo's spans."""
    hidden = [name for name in os.environ if name.startswith("OTEL_") or name.lower().endswith("_proxy")]
    saved = {name: os.environ.pop(name) for name in hidden}
    try:
        yield
    finally:
        os.environ.update(saved)
