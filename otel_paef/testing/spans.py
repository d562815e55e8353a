"""A span that a test can write and change before it is encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.otlp.files.values import attributes
from otel_paef.otlp.records import PARENT_REMOTENESS_KNOWN, Origin, SpanRecord

TRACE_ID = bytes(range(1, 17))
SECOND = 10**9


@dataclass(eq=False)
class ScriptedSpan:
    id: str
    parent: str
    attributes: dict[str, Any]
    """Those that are None are left out."""
    start: int
    end: int
    error: str | None = None
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    links: list["ScriptedSpan"] = field(default_factory=list)
    dropped: int = 0
    """How many attributes the SDK dropped."""
    flags: int = PARENT_REMOTENESS_KNOWN
    name: str = "span"
    scope: str = ""
    service: str = ""

    def record(self) -> SpanRecord:
        span = trace_pb2.Span(
            trace_id=TRACE_ID,
            span_id=bytes.fromhex(self.id),
            parent_span_id=bytes.fromhex(self.parent),
            name=self.name,
            start_time_unix_nano=self.start,
            end_time_unix_nano=self.end,
            attributes=_encoded(self.attributes),
            dropped_attributes_count=self.dropped,
            flags=self.flags,
        )
        if self.error is not None:
            span.status.code, span.status.message = trace_pb2.Status.STATUS_CODE_ERROR, self.error
        for name, values in self.events:
            span.events.add(name=name, attributes=_encoded(values))
        for linked in self.links:
            span.links.add(trace_id=TRACE_ID, span_id=bytes.fromhex(linked.id))
        resource, scope = trace_pb2.ResourceSpans(), trace_pb2.ScopeSpans()
        if self.service:
            resource.resource.attributes.extend(_encoded({"service.name": self.service}))
        if self.scope:
            scope.scope.name = self.scope
        origin = Origin(resource.SerializeToString(), scope.SerializeToString())
        return SpanRecord(
            TRACE_ID, span.span_id, span.parent_span_id, self.flags, origin, span.SerializeToString()
        )


def _encoded(values: Mapping[str, Any]) -> list[KeyValue]:
    listed = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
    return [ParseDict(pair, KeyValue()) for pair in attributes(listed)]
