"""A recorded trace as it would have been saved by the Python SDK, Zipkin, Phoenix or Langfuse."""

import io
import json
from contextlib import closing

from opentelemetry import trace as api
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from opentelemetry.sdk.util import ns_to_iso_str
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_paef.otlp.span import decode_span
from otel_paef.otlp.trace_store import TraceStore


def load(path):
    """The traces of a file, and the places that could not be read."""
    with closing(TraceStore()) as store:
        store.read(path)
        return list(store), [f"{problem.place}: {problem.cause}" for problem in store.problems]


def sdk_spans(trace):
    def context(span_id):
        return api.SpanContext(int.from_bytes(trace.trace_id), int(span_id, 16), is_remote=False)

    for span in map(decode_span, trace.spans):
        yield ReadableSpan(
            span.name,
            context(span.span_id),
            context(span.parent_id) if span.parent_id else None,
            Resource(span.resource),
            span.attributes,
            [Event(event.name, event.attributes, span.end_ns) for event in span.events],
            [api.Link(context(span_id)) for span_id in span.links],
            api.SpanKind(max(trace_pb2.Span.FromString(span.record.data).kind - 1, 0)),
            status=api.Status(api.StatusCode.ERROR, span.status_message) if span.failed else api.Status(),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=InstrumentationScope(span.scope_name, "1"),
        )


def console(trace):
    out = io.StringIO()
    ConsoleSpanExporter(out=out).export(list(sdk_spans(trace)))
    return out.getvalue()


def span_list(trace):
    return json.dumps([json.loads(span.to_json()) for span in sdk_spans(trace)]) + "\n"


def zipkin(trace):
    from opentelemetry.exporter.zipkin.json.v2 import JsonV2Encoder
    from opentelemetry.exporter.zipkin.node_endpoint import NodeEndpoint

    return JsonV2Encoder(max_tag_value_length=None).serialize(list(sdk_spans(trace)), NodeEndpoint()) + "\n"


def phoenix(trace):
    """A page of its REST API. The UI's download has the same objects, one a line."""
    rows = []
    for span in map(decode_span, trace.spans):
        events = [{"name": event.name, "attributes": event.attributes} for event in span.events]
        rows.append(
            {
                "id": "U3Bhbjox",
                "name": span.name,
                "context": {"trace_id": trace.trace_id.hex(), "span_id": span.span_id},
                "span_kind": span.attributes.pop("openinference.span.kind", "UNKNOWN"),
                "parent_id": span.parent_id or None,
                "start_time": ns_to_iso_str(span.start_ns),
                "end_time": ns_to_iso_str(span.end_ns),
                "status_code": "ERROR" if span.failed else "OK",
                "status_message": span.status_message,
                "attributes": span.attributes,
                "events": [event | {"timestamp": ns_to_iso_str(span.end_ns)} for event in events],
            }
        )
    return json.dumps({"data": rows, "next_cursor": None}) + "\n"


def langfuse(trace):
    """The UI's download, for spans from its own SDK."""
    observations = []
    for span in map(decode_span, trace.spans):
        sent = {key.removeprefix("langfuse.observation."): value for key, value in span.attributes.items()}
        metadata = {key[9:]: value for key, value in sent.items() if key.startswith("metadata.")}
        observations.append(
            {
                "id": span.span_id,
                "traceId": trace.trace_id.hex(),
                "parentObservationId": span.parent_id or None,
                "type": sent.get("type", "span").upper(),
                "name": span.name,
                "startTime": ns_to_iso_str(span.start_ns)[:-4] + "Z",
                "endTime": ns_to_iso_str(span.end_ns)[:-4] + "Z",
                "level": "ERROR" if span.failed else sent.get("level", "DEFAULT"),
                "statusMessage": sent.get("status_message", span.status_message),
                "model": sent.get("model.name"),
                "input": sent.get("input"),
                "output": sent.get("output"),
                "metadata": json.dumps(metadata | {"resourceAttributes": span.resource}),
            }
        )
    return json.dumps({"trace": {"id": trace.trace_id.hex()}, "observations": observations}, indent=2) + "\n"
