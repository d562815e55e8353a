"""The demo agent's runs as the real SDK encodes them, without a sidecar."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_paef.demo.agent import run_agent


def record(scenes, service="shop"):
    """The trace ids, and one request that holds all the spans."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": service}), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace_ids = [run_agent(provider.get_tracer("test"), scene) for scene in scenes]
    return trace_ids, encode_spans(exporter.get_finished_spans())
