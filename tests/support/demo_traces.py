"""The demo agent's runs as the real SDK encodes them, without a sidecar."""

from itertools import count

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator

from otel_paef.demo.agent import run_agent
from otel_paef.otlp.json_codec import to_json
from otel_paef.otlp.wire import Signal


class _CountingIds(IdGenerator):
    def __init__(self):
        self._numbers = count(0xA000)

    def generate_span_id(self):
        return next(self._numbers)

    generate_trace_id = generate_span_id


def record(scenarios, service="shop"):
    """The trace ids, and one request that holds all the spans."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider(
        resource=Resource({"service.name": service}), shutdown_on_exit=False, id_generator=_CountingIds()
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace_ids = [run_agent(provider.get_tracer("test"), scenario) for scenario in scenarios]
    return trace_ids, encode_spans(exporter.get_finished_spans())


def write(path, scenarios, service="shop"):
    """Saves the runs as OTLP/JSON, and returns their trace ids."""
    trace_ids, sent = record(scenarios, service)
    path.write_bytes(to_json(Signal.TRACES, sent.SerializeToString()) + b"\n")
    return trace_ids
